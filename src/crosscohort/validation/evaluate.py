"""Every model through every trial."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from threadpoolctl import threadpool_limits

from crosscohort.data.cohort import Cohort, design_matrix
from crosscohort.errors import InputError, Problems
from crosscohort.models import routing
from crosscohort.models.files import FittedModel
from crosscohort.models.risk.published import Published
from crosscohort.stats.significance import q_values
from crosscohort.stats.survival import AT_ONCE, as_events, overall_rate, status_at
from crosscohort.validation.assessment import Assessment, baselines, companion_rows, comparisons, confounds_of
from crosscohort.validation.engine import Engine, Progress, null_schedule, silently
from crosscohort.validation.enrolment import Enrolled, adjusted_outcome
from crosscohort.validation.findings import COLUMNS, MAIN_TABLES, Findings, Ledger
from crosscohort.validation.pairing import refuse_unlike_outcomes
from crosscohort.validation.planning import make_plan
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.risk.checks import check_updates, notes
from crosscohort.validation.risk.evaluate import RiskRun
from crosscohort.validation.risk.lineup import Lineup, with_some_input
from crosscohort.validation.solvers import solver_for
from crosscohort.validation.trials import Plan

RISK_RUNS = {"repeats": 10, "permutations": 200}  # the defaults for an event, where every fit has inner folds


@dataclass(frozen=True)
class Evaluation:
    models: Mapping[str, Any]
    cohorts: Sequence[Cohort]
    asked: Protocol
    adjust_for: Sequence[str] = ()
    seed: int = 0

    @cached_property
    def protocol(self) -> Protocol:
        """As asked, with lower defaults for risk models."""
        if self.cohorts[0].kind == "continuous":
            return self.asked
        limits = [
            RISK_RUNS,
            *(getattr(routing.final_step(model), "default_runs", {}) for model in self.models.values()),
        ]
        open_keys = RISK_RUNS.keys() - self.asked.model_fields_set
        return self.asked.model_copy(update={key: min(own.get(key, np.inf) for own in limits) for key in open_keys})

    @property
    def plan(self) -> Plan:
        return self._prepared[0]

    @property
    def lineup(self) -> Lineup | None:
        """None for a continuous outcome."""
        return self._prepared[1]

    @cached_property
    def _prepared(self) -> tuple[Plan, Lineup | None]:
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be a whole number from 0; got {self.seed!r}.")
        refuse_unlike_outcomes(self.cohorts)
        self._check_models()
        cohorts, formulas = list(map(copy, self.cohorts)), [isinstance(m, Published) for m in self.models.values()]
        for place, cohort in enumerate(cohorts):
            cohort.role = "test" if all(formulas) else cohort.role
            cohorts[place] = with_some_input(cohort, self.models)
        if all(cohort.role == "test" for cohort in cohorts) and not all(formulas):
            raise InputError('No cohort is left to train on. Take role = "test" from one.')
        to_train = [name for model in self.models.values() for name in routing.covariates_named(model)]
        plan = make_plan(cohorts, self.protocol, to_train, self.adjust_for, self.seed, any(formulas))
        problems = Problems()
        for (name, model), people in product(self.models.items(), plan.cohorts):
            with problems.gather(f"Model '{name}'" + f" in cohort '{people.cohort.name}'" * (len(cohorts) > 1)):
                if people.cohort.X.shape[1]:
                    getattr(model, "check_cohort", lambda _: None)(people.cohort)
        problems.raise_any()
        if cohorts[0].kind == "continuous":
            return plan, None
        lineup = Lineup.of(self.models, [people.cohort for people in plan.cohorts], self.seed)
        check_updates(lineup, plan, self.protocol)
        plan.notes += notes(lineup, plan, self.protocol)
        return plan, lineup

    def _check_models(self) -> None:
        is_continuous = self.cohorts[0].kind == "continuous"
        if not self.models:
            raise InputError("There is no model to validate.")
        for name, model in self.models.items():
            if not (isinstance(model, Published) or (isinstance(model, BaseEstimator) and hasattr(model, "predict"))):
                raise InputError(f"Model '{name}' must be a scikit-learn regressor or classifier; got {model!r}.")
            if is_continuous and (is_classifier(model) or hasattr(routing.final_step(model), "reads")):
                raise InputError(
                    f"Model '{name}' predicts an event. For a binary outcome, say which value is the event with "
                    "`positive`; for a continuous one, the model must be a scikit-learn regressor."
                )
            if is_continuous and not all(cohort.X.shape[1] for cohort in self.cohorts):
                raise InputError(f"Model '{name}': for a continuous outcome X must hold numbers, such as connectomes.")
            try:
                getattr(model, "check_options", lambda: None)()
            except ValueError as error:
                raise InputError(f"Model '{name}': {error}") from None
        if is_continuous and self.cohorts[0].features is not None:
            raise InputError("`features` are for clinical models, which need a binary or time-to-event outcome.")
        if is_continuous and self.asked.recalibrate:
            raise InputError("`recalibrate` updates risks, so it needs a binary or time-to-event outcome.")
        if self.adjust_for and not is_continuous:
            raise InputError(
                "`adjust_for` needs a continuous outcome. For an event, name those columns in `confounds`."
            )

    def run(self, jobs: int = -1, progress: Progress = silently, analyses: Sequence[Any] = ()) -> Findings:
        if jobs == 0 or jobs < -1:
            raise InputError(f"jobs must be a number of cores, or -1 for all; got {jobs}.")
        plan, first = self.plan, self.cohorts[0]
        for analysis in analyses:
            analysis.check(self)
        with threadpool_limits(1):  # the cores are shared out by batch, and sums keep one order
            if self.lineup:
                ledger, fitted = RiskRun(self.lineup, plan, self.protocol, self.seed, jobs, progress).run()
            else:
                ledger, fitted = self._run_continuous(jobs, progress)
            tables = {name: ledger.table(name) for name in COLUMNS} | describe(plan)
            for analysis in analyses:
                tables |= analysis.run(self, jobs, progress)
        tables["comparisons"]["q"] = q_values(tables["comparisons"]["p"].to_numpy())
        return Findings(
            **{name: tables.pop(name) for name in MAIN_TABLES},
            tables=tables,
            models=fitted,
            notes=plan.notes,
            protocol=self.protocol,
            adjust_for=list(self.adjust_for),
            seed=self.seed,
            simulated=any(cohort.simulated for cohort in self.cohorts),
            outcome_kind=first.kind,
            horizon=first.follow_up,
            atlas=next((cohort.atlas for cohort in self.cohorts if cohort.atlas), None),
        )

    def _run_continuous(self, jobs: int, progress: Progress) -> tuple[Ledger, dict[tuple[str, str], FittedModel]]:
        models = {name: routing.with_default(model, "random_state", self.seed) for name, model in self.models.items()}
        ledger = Ledger()
        fitted = {
            (name, people.cohort.name): self._fit_whole(model, people)
            for people in self.plan.cohorts
            for name, model in models.items()
            if people.cohort.role != "test"
        }
        for trial in self.plan.trials:
            adjustment = design_matrix(trial.covariates[list(self.adjust_for)]) if self.adjust_for else None
            _run_trial(Engine(trial, self.protocol, adjustment, self.seed, jobs), models, progress, ledger)
        return ledger, fitted

    def _fit_whole(self, model: Any, people: Enrolled) -> FittedModel:
        cohort, y = people.cohort, adjusted_outcome(people.cohort, self.adjust_for)
        metadata = routing.metadata_for(model, cohort.covariates, people.families, people.sites)
        return FittedModel.of(routing.fit(model, cohort.X, y, metadata), cohort, list(self.adjust_for))


def _run_trial(engine: Engine, models: Mapping[str, Any], progress: Progress, ledger: Ledger) -> None:
    trial, assessments = engine.trial, {}
    ledger.add("baselines", trial.names, baselines(engine))
    X, confounds = trial.joined("X"), confounds_of(engine, Assessment.of_confound)
    n_runs = len(trial.folds) + null_schedule(trial, engine.protocol).size
    for name, model in models.items():
        advance = progress(f"{name}: {trial.label}", n_runs)
        metadata = routing.metadata_for(model, trial.training_covariates, trial.families, trial.sites)
        solver = solver_for(model, X, metadata)
        assessments[name] = assessment = Assessment(engine, *engine.predict(solver, advance))
        found = assessment.tables(assessment.permuted(solver, advance)) | assessment.checks(confounds)
        for table, rows in (found | {"fits": assessment.fits()}).items():
            ledger.add(table, trial.names | {"model": name}, rows)
        for label, other in getattr(model, "companions", dict)().items():
            beside = Assessment(engine, *engine.predict(solver_for(other, X, metadata)))
            ledger.add(
                "companions", trial.names | {"model": name, "companion": label}, companion_rows(assessment, beside)
            )
    ledger.add("comparisons", trial.names, comparisons(assessments, trial, among=list(assessments)))


def describe(plan: Plan) -> dict[str, pd.DataFrame]:
    """The tables that need no model."""
    cohorts, participants = [], []
    for people in plan.cohorts:
        cohort = people.cohort
        sizes = len(cohort), people.families.max() + 1, people.sites.max() + 1, cohort.n_features
        incomplete = np.isnan(cohort.X).any(axis=1)
        incomplete |= False if cohort.features is None else cohort.features.isna().any(axis=1).to_numpy()
        role = cohort.role or "train and test"
        cohorts.append((cohort.name, role, cohort.outcome, *sizes, incomplete.sum(), *_of_outcome(cohort)))
        sites = [""] * len(cohort) if cohort.sites is None else cohort.sites
        participants += [(cohort.name, str(i), str(site)) for i, site in zip(cohort.ids, sites, strict=True)]
    found = {"cohorts": cohorts, "participants": participants, "exclusions": plan.exclusions, "twins": plan.twins}
    return {name: pd.DataFrame(rows, columns=COLUMNS[name]) for name, rows in found.items()}


def _of_outcome(cohort: Cohort) -> tuple[float, ...]:
    """Mean, SD, and the numbers with the event and lost by the horizon. An event's mean is its risk."""
    if cohort.kind == "continuous":
        return 0 if cohort.tests else cohort.y.mean(), cohort.y.std(ddof=1), np.nan, np.nan
    y, horizon = as_events(cohort.y), cohort.horizon or AT_ONCE
    return overall_rate(y, horizon), np.nan, cohort.happened.sum(), np.sum(status_at(y, horizon).weights == 0)
