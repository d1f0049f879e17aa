"""The engine's partitions and permutations, for a panel of risk models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from crosscohort.models.contract import Answers, Artefacts, join_artefacts
from crosscohort.models.risk.base import CUTOFF
from crosscohort.stats.heldrisks import HeldRisks
from crosscohort.stats.splits import one_fold
from crosscohort.tasks.plan import Once, Task
from crosscohort.validation.engine import Engine, join_batches, require_finite
from crosscohort.validation.risk.lineup import Lineup
from crosscohort.validation.risk.panel import Member, Panel
from crosscohort.validation.solvers import ONE_BY_ONE, Solving


class RiskEngine(Engine):
    @property
    def horizon(self) -> float:
        return self.trial.cohorts[0].risk_horizon

    @property
    def n_folds(self) -> int:
        return int(self.trial.folds.max()) + 1

    def blank(self) -> HeldRisks:
        return self.fixed(np.zeros(1), np.zeros(1), 0)

    def predicting_each(self, lineup: Lineup, members: Mapping[str, Solving], step: str) -> dict[str, Task]:
        """Each model's predictions of the true outcome, and artefacts. In each fold a stack waits for its bases."""
        y, fits, found = Once(self.y), dict[str, list[list[Task]]](), {}
        for name, member in members.items():
            parts, fits[name] = self._partitions_for(member), []
            answer = partial(Task, _answer, member.solver, y, place=member.place, step=step)
            for part, folds in enumerate(parts):
                earlier = [
                    {base: fits[base][part][fold] for base in lineup.bases(name)} for fold in range(self.n_folds)
                ]
                fits[name].append(
                    [answer(one_fold(folds, fold), own, size=len(folds)) for fold, own in enumerate(earlier)]
                )
            found[name] = Task(_joined, self._solve, y, parts, fits[name], place="here")
        return found

    def _moves_folds(self, solving: Solving) -> bool:
        """Folds that were stratified on the outcome move with it, but for a batched solver, which must share them."""
        return solving.together == ONE_BY_ONE and isinstance(self.protocol.folds, int)

    def fixed(self, scores: np.ndarray, risks: np.ndarray, cutoff: float | np.ndarray) -> HeldRisks:
        """Predictions that no partition changes, for the last people of the trial, as if held out in each."""
        folds, padding = self.trial.folds, (len(self.y) - scores.shape[-1], 0)
        parts = np.broadcast_arrays(scores, risks, cutoff)
        scores, risks, cutoffs = (np.broadcast_to(np.pad(own, padding), folds.shape) for own in parts)
        return self.holding(scores, risks, cutoffs, folds)

    def holding(self, scores: np.ndarray, risks: np.ndarray, cutoffs: np.ndarray, folds: np.ndarray) -> HeldRisks:
        observed = np.broadcast_to(self.y, folds.shape)
        return HeldRisks(observed, risks, folds, self.trial.sites, self.trial.families, scores, cutoffs, self.horizon)

    @property
    def _solve(self) -> "_Solve":
        return _Solve(self.trial.sites, self.trial.families, self.horizon)


@dataclass(frozen=True)
class _Solve:
    sites: np.ndarray
    families: np.ndarray
    horizon: float

    def __call__(self, panel: Panel, outcomes: np.ndarray, folds: np.ndarray) -> tuple[dict[str, HeldRisks], None]:
        by_fold = [panel(outcomes, one_fold(folds, fold)) for fold in range(folds.max() + 1)]
        return {name: self.join([own[name] for own in by_fold], outcomes, folds)[0] for name in panel.asked}, None

    def join(self, by_fold: Sequence[Answers], outcomes: np.ndarray, folds: np.ndarray) -> tuple[HeldRisks, Artefacts]:
        risks, scores, cutoffs = np.full((3, *folds.shape), np.nan)
        for fold, answers in enumerate(by_fold):
            tested = folds == fold
            np.copyto(risks, answers.predicted, where=tested)
            np.copyto(scores, answers.scores, where=tested)
            np.copyto(cutoffs, answers.artefacts[CUTOFF], where=tested)
        require_finite(risks[folds >= 0])
        held = HeldRisks(outcomes, risks, folds, self.sites, self.families, scores, cutoffs, self.horizon)
        return held, join_artefacts([answers.artefacts for answers in by_fold], axis=1)


def _answer(member: Member, y: np.ndarray, folds: np.ndarray, earlier: Mapping[str, Answers]) -> Answers:
    return member.answer(np.broadcast_to(y, folds.shape), folds, earlier)


def _joined(
    solve: _Solve, y: np.ndarray, parts: Sequence[np.ndarray], answers: Sequence[Sequence[Answers]]
) -> tuple[HeldRisks, Artefacts]:
    pairs = zip(answers, parts, strict=True)
    return join_batches([solve.join(own, np.broadcast_to(y, folds.shape), folds) for own, folds in pairs])
