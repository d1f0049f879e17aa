"""Every risk model through every trial: first all the fits, and then all the scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from crosscohort.models import routing
from crosscohort.models.fitted import FittedModel
from crosscohort.stats.heldrisks import HeldRisks
from crosscohort.tasks.plan import Once, Task
from crosscohort.tasks.runner import Runner
from crosscohort.validation.assessment import score_groups
from crosscohort.validation.confounds import confounds_of
from crosscohort.validation.findings import Ledger
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.risk import scoring
from crosscohort.validation.risk.algorithms import compare_algorithms
from crosscohort.validation.risk.assessment import RiskAssessment, baselines
from crosscohort.validation.risk.carried import Carried
from crosscohort.validation.risk.cohorts import compare_cohorts
from crosscohort.validation.risk.engine import RiskEngine
from crosscohort.validation.risk.finished import Finished, finishing
from crosscohort.validation.risk.lineup import Lineup
from crosscohort.validation.risk.panel import members_of, panel_of, seatings
from crosscohort.validation.trials import PUBLISHED, Plan, Trial
from crosscohort.wording import count

Answered = dict[str, list[Any]]  # by model: its predictions and artefacts, and the scores of its permutations; or tasks


def run_risks(
    lineup: Lineup, plan: Plan, protocol: Protocol, seed: int, runner: Runner
) -> tuple[Ledger, dict[tuple[str, str], FittedModel]]:
    engines, ledger = [RiskEngine(trial, protocol, None, seed) for trial in plan.trials], Ledger()
    held_out = [
        None if own.trial.kind == "external" else holding_out(lineup, own, _step(lineup.trained, own.trial))
        for own in engines
    ]
    finished = Finished(lineup, plan, runner.gather([finishing(lineup, plan), held_out])[0])
    ledger.add("coefficients", {}, finished.coefficients())
    scored = []
    for engine, answered in zip(engines, held_out, strict=True):
        ledger.add("baselines", engine.trial.names, baselines(engine))
        cases = [(engine, answered)] if answered else _carried(finished, engine)
        scored += [_Scoring.of(finished, *case) for case in cases]
    runner.gather([[own.by_model, own.comparisons] for own in scored])
    for own in scored:
        own.add_to(ledger)
    for table, rows in compare_cohorts(plan, protocol.fold_column).items():
        ledger.add(table, {}, rows)
    ledger.add("algorithms", {}, compare_algorithms(ledger.table("metrics"), ledger.table("external_sites"), plan))
    return ledger, finished.models()


def holding_out(lineup: Lineup, engine: RiskEngine, step: str = "") -> Answered:
    members, nulls = members_of(lineup, lineup.trained, engine.trial), dict[str, Task]()
    predicted, blank = engine.predicting_each(lineup, members, step), RiskAssessment(engine, engine.blank(), {})
    for names in seatings(lineup):
        score = partial(_score_panel, groups=blank.groups, names=blank.null_names)
        panel = panel_of(lineup, names, members)
        if null := engine.permuting(panel, score, step, len(names) * engine.n_folds):
            columns = np.arange(len(names) * len(blank.groups) * len(blank.null_names)).reshape(len(names), -1)
            nulls |= {name: Task(_columns, null, own, place="here") for name, own in zip(names, columns, strict=True)}
    return {name: [predicted[name], nulls.get(name)] for name in lineup.trained}


def _step(names: Sequence[str], trial: Trial) -> str:
    return f"{names[0] if len(names) == 1 else count(len(names), 'model')}: {trial.label}"


def _carried(finished: Finished, engine: RiskEngine) -> Iterator[tuple[RiskEngine, Answered]]:
    """As they are, and after each update."""
    trial, lineup, fitted = engine.trial, finished.lineup, finished.estimators[engine.trial.names["train"]]
    names = lineup.published if trial.is_test_only else lineup.trained
    carried = Carried(lineup, fitted, trial, engine.seed)
    for update in ("", *engine.protocol.recalibrate):
        own = replace(engine, trial=replace(trial, update=update))
        forecasts, answered = carried.after(update), Answered()
        for name in (name for name in names if name in forecasts):
            artefacts = {key: np.array(value)[None, None] for key, value in routing.artefacts_of(fitted[name]).items()}
            answered[name] = [(own.fixed(*forecasts[name]), artefacts), None]
        yield own, answered


@dataclass(frozen=True)
class _Scoring:
    """The tasks of one trial, or of one update of it."""

    trial: Trial
    by_model: dict[str, Task]
    comparisons: Task | None

    @classmethod
    def of(cls, finished: Finished, engine: RiskEngine, answered: Answered) -> "_Scoring":
        trial, lineup, light = engine.trial, finished.lineup, Once(scoring.for_scoring(engine))
        confounds = Once([] if trial.update else confounds_of(engine, RiskAssessment.of_confound))
        step = f"scoring: {trial.label}"
        by_model = {
            name: Task(scoring.score, light, *own, confounds, lineup.feature_names(name), step=step)
            for name, own in answered.items()
        }
        if trial.update:
            return cls(trial, by_model, None)
        formulas = Carried(lineup, finished.estimators[PUBLISHED], trial, engine.seed).after("")
        rivals = {name: own[0] for name, own in answered.items()}
        rivals |= {name: (engine.fixed(*own), {}) for name, own in formulas.items()}
        comparing = Task(scoring.compare, light, rivals, list(answered), step=step) if len(rivals) > 1 else None
        return cls(trial, by_model, comparing)

    def add_to(self, ledger: Ledger) -> None:
        for name, task in self.by_model.items():
            for table, rows in task.result.items():
                ledger.add(table, self.trial.names | {"model": name}, rows)
        ledger.add("comparisons", self.trial.names, self.comparisons.result if self.comparisons else [])


def _score_panel(helds: Mapping[str, HeldRisks], **what: Any) -> np.ndarray:
    return np.hstack([score_groups(held, **what) for held in helds.values()])


def _columns(scores: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return scores[..., columns]
