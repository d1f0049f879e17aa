"""Every risk model through every trial."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

from crosscohort.errors import Problems, count, some
from crosscohort.models import routing
from crosscohort.models.files import FittedModel
from crosscohort.stats.heldrisks import HeldRisks
from crosscohort.stats.significance import q_values
from crosscohort.validation.assessment import Row, comparisons, confounds_of, score_groups
from crosscohort.validation.engine import Progress, null_schedule
from crosscohort.validation.enrolment import Enrolled
from crosscohort.validation.findings import Ledger
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.risk.algorithms import compare_algorithms
from crosscohort.validation.risk.assessment import RiskAssessment, baselines
from crosscohort.validation.risk.carried import Carried
from crosscohort.validation.risk.cohorts import compare_cohorts
from crosscohort.validation.risk.engine import RiskEngine
from crosscohort.validation.risk.lineup import Lineup, named_columns
from crosscohort.validation.risk.panel import Member, Panel, fit_whole, seatings
from crosscohort.validation.trials import PUBLISHED, Plan

Assessed = dict[str, tuple[RiskAssessment, np.ndarray | None]]  # by model, with the scores of its permutations


def check_updates(lineup: Lineup, plan: Plan, protocol: Protocol) -> None:
    """Refuse an update that cannot be made, and note what the formulas and updates met with."""
    problems, updates = Problems(), protocol.recalibrate
    external = [trial for trial in plan.trials if trial.kind == "external"]
    if updates and not external:
        plan.notes.append("No update was tried: updates are for external cohorts, and there was none.")
    for cohort in {trial.cohorts[-1].name: trial.cohorts[-1] for trial in external}.values():
        if protocol.centre_on and cohort.centre_on is None:
            problems.add("In Python, centre_on belongs to the cohort: Cohort(..., centre_on=mask).")
        elif "centre" in updates and cohort.centre_on is not None and not cohort.centre_on.any():
            problems.add(f"centre_on picks nobody in cohort '{cohort.name}'.")
    for name in lineup.published:
        source = lineup.models[name].source
        lacking = [term for term in source.coefficients if term not in source.known_means]
        if lacking and any(update.startswith("centre") for update in updates):
            problems.add(
                f"Model '{name}': centring needs the means of the cohort that it came from, and lacks those of "
                f"{some(lacking, most=10)}. Give them in its `means`, such as means = {{ {lacking[0]} = ... }}."
            )
        if "percentile" in updates:
            plan.notes.append(f"{name} got no percentile update: a formula comes with no distribution of risks.")
        for people in plan.cohorts:
            table, where = named_columns(people.cohort), f"In cohort {people.cohort.name}, "
            plan.notes += [where + own[0].lower() + own[1:] for own in source.suspicions(table)]
            for column, n_people in source.extrapolated(table).value_counts().drop("", errors="ignore").items():
                plan.notes.append(
                    f"{where}{name} is an extrapolation for {count(n_people)}, because of their {column}."
                )
            if n_filled := source.values(table).isna().any(axis=1).sum():
                plan.notes.append(
                    f"{where}{name} took a missing value from the nearest neighbours for {count(n_filled)}."
                )
    problems.raise_any()


@dataclass
class RiskRun:
    lineup: Lineup
    plan: Plan
    protocol: Protocol
    seed: int
    jobs: int
    progress: Progress
    ledger: Ledger = field(default_factory=Ledger)

    def run(self) -> tuple[Ledger, dict[tuple[str, str], FittedModel]]:
        models = self._finished_models()
        for trial in self.plan.trials:
            engine = RiskEngine(trial, self.protocol, None, self.seed, self.jobs)
            self.ledger.add("baselines", trial.names, baselines(engine))
            if trial.kind == "external":
                self._carry(engine)
            else:
                self._record(engine, self._hold_out(engine))
        for table, rows in compare_cohorts(self.plan, self.protocol.fold_column).items():
            self.ledger.add(table, {}, rows)
        metrics, sites = self.ledger.table("metrics"), self.ledger.table("external_sites")
        self.ledger.add("algorithms", {}, compare_algorithms(metrics, sites, self.plan))
        return self.ledger, models

    @cached_property
    def _fitted(self) -> dict[str, dict[str, Any]]:
        """By training cohort, and `PUBLISHED`, each model as fitted on everyone."""
        lineup, cohorts = self.lineup, [people for people in self.plan.cohorts if people.cohort.role != "test"]
        any_cohort = self.plan.cohorts[0].cohort
        fitted = {
            PUBLISHED: {name: lineup.models[name].fit(lineup.inputs(name, any_cohort)) for name in lineup.published}
        }
        if cohorts:
            advance = self.progress("fitting on whole cohorts", len(cohorts))
            calls = (delayed(fit_whole)(self._members(people), people.cohort.y) for people in cohorts)
            finished = Parallel(self.jobs if len(cohorts) > 1 else 1, return_as="generator", mmap_mode="c")(calls)
            for people, models in zip(cohorts, finished, strict=True):
                fitted[people.cohort.name] = models
                advance(1)
        return fitted

    def _members(self, people: Enrolled) -> dict[str, Member]:
        members = {}
        for name in self.lineup.with_bases(self.lineup.trained):
            model, bases = self.lineup.models[name], self.lineup.bases(name)
            metadata = self.lineup.metadata(name, people.cohort.covariates, people.families, people.sites)
            members[name] = Member(
                model, metadata, None if bases else self.lineup.inputs(name, people.cohort), bases=bases
            )
        return members

    def _finished_models(self) -> dict[tuple[str, str], FittedModel]:
        lineup, found = self.lineup, {}
        for name, formula in self._fitted[PUBLISHED].items():
            found[name, PUBLISHED] = FittedModel.of_formula(formula, self.plan.cohorts[0].cohort)
        for cohort in (people.cohort for people in self.plan.cohorts if people.cohort.role != "test"):
            for name in (name for name in self._fitted[cohort.name] if name in lineup.trained):
                model = self._fitted[cohort.name][name]
                bases = [
                    found[base, PUBLISHED if base in lineup.published else cohort.name] for base in lineup.bases(name)
                ]
                reads_table = not bases and lineup.inputs(name, cohort) is not cohort.X
                found[name, cohort.name] = FittedModel.of(
                    model, cohort, [], lineup.encoding if reads_table else None, bases
                )
                if lineup.reads(name) == "table" and hasattr(model, "coef_"):
                    rows = _coefficients(model, lineup.feature_names(name), lineup.inputs(name, cohort), cohort.y)
                    self.ledger.add("coefficients", {"model": name, "cohort": cohort.name}, rows)
        return dict(sorted(found.items(), key=lambda item: list(lineup.models).index(item[0][0])))

    def _hold_out(self, engine: RiskEngine) -> Assessed:
        trial = engine.trial
        found: Assessed = {}
        n_fits = (len(trial.folds) + null_schedule(trial, self.protocol).size) * engine.n_folds
        for names in seatings(self.lineup):
            advance = self.progress(
                f"{names[0] if len(names) == 1 else count(len(names), 'model')}: {trial.label}", n_fits
            )
            panel = Panel.of(self.lineup, names, trial)
            predictions = engine.predict_panel(panel, advance)
            assessments = {name: RiskAssessment(engine, *predictions[name]) for name in names}
            nulls: Sequence[np.ndarray | None] = [None] * len(names)
            if self.protocol.permutations:
                first = assessments[names[0]]
                score = partial(_score_panel, models=names, groups=first.groups, names=first.null_names)
                nulls = np.split(engine.null_scores(panel, score, _times(advance, engine.n_folds)), len(names), axis=2)
            found |= {name: (assessments[name], null) for name, null in zip(names, nulls, strict=True)}
        return {name: found[name] for name in self.lineup.trained}

    def _carry(self, engine: RiskEngine) -> None:
        trial = engine.trial
        fitted = self._fitted[trial.names["train"]]
        names = self.lineup.published if trial.is_of_published else self.lineup.trained
        carried, updates = Carried(self.lineup, fitted, trial, self.seed), ["", *self.protocol.recalibrate]
        advance = self.progress(
            f"{names[0] if len(names) == 1 else count(len(names), 'model')}: {trial.label}", len(updates)
        )
        for update in updates:
            own, forecasts, assessed = replace(engine, trial=replace(trial, update=update)), carried.after(update), {}
            for name in (name for name in names if name in forecasts):
                artefacts = {
                    key: np.array(value)[None, None] for key, value in routing.artefacts_of(fitted[name]).items()
                }
                assessment = RiskAssessment(own, own.fixed(*forecasts[name]), artefacts)
                assessed[name] = assessment, assessment.external_null() if self.protocol.permutations else None
            self._record(own, assessed)
            advance(1)

    def _record(self, engine: RiskEngine, assessed: Assessed) -> None:
        trial = engine.trial
        confounds = [] if trial.update else confounds_of(engine, RiskAssessment.of_confound)
        for name, (assessment, null) in assessed.items():
            found = assessment.tables(null) | {"classification": assessment.classification()}
            if not trial.update:
                features = self.lineup.feature_names(name)
                found |= assessment.checks(confounds) | {"curves": assessment.curves()}
                found["fits"] = [*assessment.fits(), *assessment.constant_features(features)]
                found["relevance"] = assessment.relevance(features) if trial.names["scheme"] == "cv" else []
            for table, rows in found.items():
                self.ledger.add(table, trial.names | {"model": name}, rows)
        if not trial.update:
            rivals = {name: assessment for name, (assessment, _) in assessed.items()} | self._formulas_in(engine)
            self.ledger.add("comparisons", trial.names, comparisons(rivals, trial, among=list(assessed)))

    def _formulas_in(self, engine: RiskEngine) -> dict[str, RiskAssessment]:
        """The published models on a trial's people and folds, for the trained ones to be set against."""
        forecasts = Carried(self.lineup, self._fitted[PUBLISHED], engine.trial, self.seed).after("")
        return {name: RiskAssessment(engine, engine.fixed(*own), {}) for name, own in forecasts.items()}


def _times(advance: Any, factor: int) -> Any:
    return lambda n_runs: advance(factor * n_runs)


def _score_panel(helds: Mapping[str, HeldRisks], models: Sequence[str], **what: Any) -> np.ndarray:
    return np.hstack([score_groups(helds[name], **what) for name in models])


def _coefficients(model: Any, features: Sequence[str], X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    inference = model.inference(X, y) if hasattr(model, "inference") else {}
    unknown = np.full(len(features), np.nan)
    reach, drifts = stats.norm.ppf(0.975) * inference.get("error", unknown), inference.get("p_proportional", unknown)
    for feature, value, own, p, q in zip(features, model.coef_, reach, drifts, q_values(drifts), strict=True):
        scale = "log odds" if model.link == "logit" else "log hazard"
        found = {"feature": feature, "scale": scale, "value": value, "low": value - own, "high": value + own}
        yield found | {"p_proportional": p, "q_proportional": q}
