"""Every risk model through every trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from crosscohort.errors import count
from crosscohort.models import routing
from crosscohort.models.files import FittedModel
from crosscohort.progress import Advance, Progress
from crosscohort.stats.heldrisks import HeldRisks
from crosscohort.validation.assessment import comparisons, confounds_of, score_groups
from crosscohort.validation.engine import null_schedule
from crosscohort.validation.findings import Ledger
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.risk.algorithms import compare_algorithms
from crosscohort.validation.risk.assessment import RiskAssessment, baselines
from crosscohort.validation.risk.carried import Carried
from crosscohort.validation.risk.cohorts import compare_cohorts
from crosscohort.validation.risk.engine import RiskEngine
from crosscohort.validation.risk.finished import Finished
from crosscohort.validation.risk.lineup import Lineup
from crosscohort.validation.risk.panel import Panel, seatings
from crosscohort.validation.trials import PUBLISHED, Plan, Trial

Assessed = dict[str, tuple[RiskAssessment, np.ndarray | None]]  # by model, with the scores of its permutations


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
        self.ledger.add("coefficients", {}, self._finished.coefficients())
        for trial in self.plan.trials:
            engine = RiskEngine(trial, self.protocol, None, self.seed, self.jobs)
            self.ledger.add("baselines", trial.names, baselines(engine))
            if trial.kind == "external":
                self._carry(engine)
            else:
                self._record(engine, self.hold_out(engine))
        for table, rows in compare_cohorts(self.plan, self.protocol.fold_column).items():
            self.ledger.add(table, {}, rows)
        metrics, sites = self.ledger.table("metrics"), self.ledger.table("external_sites")
        self.ledger.add("algorithms", {}, compare_algorithms(metrics, sites, self.plan))
        return self.ledger, self._finished.models()

    @cached_property
    def _finished(self) -> Finished:
        return Finished.of(self.lineup, self.plan, self.jobs, self.progress)

    def _step(self, names: Sequence[str], trial: Trial, n_parts: int) -> Advance:
        return self.progress(f"{names[0] if len(names) == 1 else count(len(names), 'model')}: {trial.label}", n_parts)

    def hold_out(self, engine: RiskEngine) -> Assessed:
        trial = engine.trial
        found: Assessed = {}
        n_fits = (len(trial.folds) + null_schedule(trial, self.protocol).size) * engine.n_folds
        for names in seatings(self.lineup):
            advance = self._step(names, trial, n_fits)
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
        fitted = self._finished.estimators[trial.names["train"]]
        names = self.lineup.published if trial.is_test_only else self.lineup.trained
        carried, updates = Carried(self.lineup, fitted, trial, self.seed), ["", *self.protocol.recalibrate]
        advance = self._step(names, trial, len(updates))
        for update in updates:
            own, forecasts, assessed = replace(engine, trial=replace(trial, update=update)), carried.after(update), {}
            for name in (name for name in names if name in forecasts):
                artefacts = {
                    key: np.array(value)[None, None] for key, value in routing.artefacts_of(fitted[name]).items()
                }
                assessment = RiskAssessment(own, own.fixed(*forecasts[name]), artefacts)
                assessed[name] = assessment, assessment.external_null()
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
        forecasts = Carried(self.lineup, self._finished.estimators[PUBLISHED], engine.trial, self.seed).after("")
        return {name: RiskAssessment(engine, engine.fixed(*own), {}) for name, own in forecasts.items()}


def _times(advance: Advance, factor: int) -> Advance:
    return lambda n_runs: advance(factor * n_runs)


def _score_panel(helds: Mapping[str, HeldRisks], models: Sequence[str], **what: Any) -> np.ndarray:
    return np.hstack([score_groups(helds[name], **what) for name in models])
