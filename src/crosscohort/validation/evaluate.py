"""Every model through every trial."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from threadpoolctl import threadpool_limits

from crosscohort.data.cohort import Cohort, design_matrix
from crosscohort.errors import InputError
from crosscohort.models.files import FittedModel
from crosscohort.stats.significance import q_values
from crosscohort.stats.splits import TRAIN_ONLY
from crosscohort.validation import solvers
from crosscohort.validation.assessment import Assessment, Row, baselines, confounds_of, row
from crosscohort.validation.engine import Advance, Engine, null_schedule
from crosscohort.validation.enrolment import Enrolled, adjusted_outcome
from crosscohort.validation.estimates import difference, metric_names
from crosscohort.validation.findings import COLUMNS, MAIN_TABLES, Findings
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.trials import Plan, Trial, make_plan

HARDEST_FIRST = ["external", "leave-site-out", "cv"]

Progress = Callable[[str, int], Advance]  # starts a step, given its name and its number of runs


def silently(name: str, n_runs: int) -> Advance:
    return lambda _: None


@dataclass(frozen=True)
class Evaluation:
    models: Mapping[str, Any]
    cohorts: Sequence[Cohort]
    protocol: Protocol
    adjust_for: Sequence[str] = ()
    seed: int = 0

    @cached_property
    def plan(self) -> Plan:
        if not self.models:
            raise InputError("There is no model to validate.")
        for name, model in self.models.items():
            if not (isinstance(model, BaseEstimator) and hasattr(model, "predict")) or is_classifier(model):
                raise InputError(f"Model '{name}' must be a scikit-learn regressor; got {model!r}.")
            try:
                getattr(model, "check_options", lambda: None)()
            except ValueError as error:
                raise InputError(f"Model '{name}': {error}") from None
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**32:
            raise InputError(f"seed must be a whole number from 0; got {self.seed!r}.")
        to_train = [name for model in self.models.values() for name in solvers.covariates_named(model)]
        return make_plan(self.cohorts, self.protocol, to_train, self.adjust_for, self.seed)

    def run(self, jobs: int = -1, progress: Progress = silently) -> Findings:
        if jobs == 0 or jobs < -1:
            raise InputError(f"jobs must be a number of cores, or -1 for all; got {jobs}.")
        plan = self.plan
        models = {name: solvers.seeded(model, self.seed) for name, model in self.models.items()}
        rows: dict[str, list[Row]] = defaultdict(list)
        with threadpool_limits(1):  # the cores are shared out by batch, and sums keep one order
            fitted = {
                (name, people.cohort.name): self._fit_whole(model, people)
                for people in plan.cohorts
                for name, model in models.items()
                if people.cohort.role != "test"
            }
            for trial in sorted(plan.trials, key=lambda trial: HARDEST_FIRST.index(trial.names["scheme"])):
                adjustment = design_matrix(trial.covariates[list(self.adjust_for)]) if self.adjust_for else None
                engine = Engine(trial, self.protocol, adjustment, self.seed, jobs)
                for table, found in _run_trial(engine, models, progress).items():
                    rows[table] += [trial.names | own for own in found]
        tables = {name: pd.DataFrame(rows[name], columns=columns) for name, columns in COLUMNS.items()}
        tables |= describe(plan)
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
        )

    def _fit_whole(self, model: Any, people: Enrolled) -> FittedModel:
        cohort, y = people.cohort, adjusted_outcome(people.cohort, self.adjust_for)
        metadata = solvers.metadata_for(model, cohort.covariates, people.families, people.sites)
        return FittedModel.of(solvers.fit(model, cohort.X, y, metadata), cohort, list(self.adjust_for))


def _run_trial(engine: Engine, models: Mapping[str, Any], progress: Progress) -> dict[str, list[Row]]:
    trial, assessments = engine.trial, {}
    rows: dict[str, list[Row]] = defaultdict(list, baselines=list(baselines(engine)))
    X, confounds = trial.joined("X"), confounds_of(engine)
    n_runs = len(trial.folds) + null_schedule(trial, engine.protocol).size
    for name, model in models.items():
        advance = progress(f"{name}: {_label(trial)}", n_runs)
        solver = solvers.solver_for(
            model, X, solvers.metadata_for(model, _covariates(trial), trial.families, trial.sites)
        )
        assessments[name] = assessment = Assessment(engine, *engine.predict(solver, advance))
        metrics, null = assessment.metrics(solver, advance)
        found = {
            "metrics": metrics,
            "summary": [metrics[0] | {"design": trial.design}],
            "null": [{"test": metrics[0]["test"], "metric": metrics[0]["metric"], "value": value} for value in null],
            "predictions": assessment.predictions().to_dict("records"),
            "fits": assessment.fits(),
            "external_sites": assessment.external_sites(),
            "confounds": assessment.confounds(confounds),
            "subgroups": assessment.subgroups(),
        }
        for table, own in found.items():
            rows[table] += [{"model": name} | each for each in own]
    test_to_train = (trial.folds >= 0).sum() / max((trial.folds == TRAIN_ONLY).sum(), 1)
    for (name, ours), (other, theirs) in combinations(assessments.items(), 2):
        metric = metric_names(ours.across_sites.held, trial.kind)[0]
        lead = difference(ours.across_sites, theirs.across_sites, metric, test_to_train)
        rows["comparisons"].append(row(metric, lead, model=name, other=other))
    return rows


def _covariates(trial: Trial) -> pd.DataFrame:
    """A model sees only its training people's covariates; an external cohort's rows are mere placeholders."""
    own = trial.cohorts[0].covariates
    return own.iloc[np.arange(len(trial.sites)) % len(own)].reset_index(drop=True)


def _label(trial: Trial) -> str:
    train, test, scheme = trial.names.values()
    return f"{train} to {test}" if scheme == "external" else f"{scheme} in {train}"


def describe(plan: Plan) -> dict[str, pd.DataFrame]:
    """The tables that need no model."""
    cohorts, participants = [], []
    for people in plan.cohorts:
        cohort = people.cohort
        sizes = len(cohort), people.families.max() + 1, people.sites.max() + 1, cohort.X.shape[1]
        n_incomplete = np.isnan(cohort.X).any(axis=1).sum()
        role = cohort.role or "train and test"
        cohorts.append((cohort.name, role, cohort.outcome, *sizes, n_incomplete, cohort.y.mean(), cohort.y.std(ddof=1)))
        sites = [""] * len(cohort) if cohort.sites is None else cohort.sites
        participants += [(cohort.name, str(i), str(site)) for i, site in zip(cohort.ids, sites, strict=True)]
    found = {"cohorts": cohorts, "participants": participants, "exclusions": plan.exclusions, "twins": plan.twins}
    return {name: pd.DataFrame(rows, columns=COLUMNS[name]) for name, rows in found.items()}
