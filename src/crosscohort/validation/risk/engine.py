"""The engine's partitions and permutations, for a panel of risk models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from crosscohort.models.contract import Answers
from crosscohort.models.risk.base import CUTOFF
from crosscohort.progress import Advance
from crosscohort.stats.heldrisks import HeldRisks
from crosscohort.stats.splits import one_fold
from crosscohort.stats.survival import AT_ONCE
from crosscohort.validation.engine import Engine, require_finite
from crosscohort.validation.risk.panel import Panel

Artefacts = dict[str, np.ndarray]


class RiskEngine(Engine):
    @property
    def horizon(self) -> float:
        return self.trial.cohorts[0].horizon or AT_ONCE

    @property
    def n_folds(self) -> int:
        return int(self.trial.folds.max()) + 1

    def predict_panel(self, panel: Panel, advance: Advance) -> dict[str, tuple[HeldRisks, Artefacts]]:
        """The true outcome on every partition, a task per fold. `advance` is told of fits."""
        folds, outcomes = self.trial.folds, np.broadcast_to(self.y, self.trial.folds.shape)
        batches = [slice(*batch) for batch in self._batches(np.arange(len(folds)), panel)]
        tasks = ((outcomes[runs], one_fold(folds[runs], fold)) for runs, fold in product(batches, range(self.n_folds)))
        answers = list(self._map(Panel.__call__, panel, tasks, advance))
        by_batch = [answers[first : first + self.n_folds] for first in range(0, len(answers), self.n_folds)]
        found = {}
        for name in panel.members:
            joined = [
                self._solve.join([own[name] for own in by_fold], outcomes[runs], folds[runs])
                for by_fold, runs in zip(by_batch, batches, strict=True)
            ]
            found[name] = HeldRisks.stack([held for held, _ in joined]), _concatenate([own for _, own in joined], 0)
        return found

    def _null_task(self, solver: Panel, orders: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Folds that were stratified on the outcome move with it, but for a batched solver, which must share them."""
        is_moved = solver.one_by_one and isinstance(self.protocol.folds, int)
        return self.permuted(orders), np.take_along_axis(folds, orders, axis=1) if is_moved else folds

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
    def _solve(self) -> "_Solve":  # type: ignore[override]
        return _Solve(self.trial.sites, self.trial.families, self.horizon)


@dataclass(frozen=True)
class _Solve:
    sites: np.ndarray
    families: np.ndarray
    horizon: float

    def __call__(self, panel: Panel, outcomes: np.ndarray, folds: np.ndarray) -> tuple[dict[str, HeldRisks], None]:
        by_fold = [panel(outcomes, one_fold(folds, fold)) for fold in range(folds.max() + 1)]
        return {name: self.join([own[name] for own in by_fold], outcomes, folds)[0] for name in panel.members}, None

    def join(self, by_fold: Sequence[Answers], outcomes: np.ndarray, folds: np.ndarray) -> tuple[HeldRisks, Artefacts]:
        risks, scores, cutoffs = np.full((3, *folds.shape), np.nan)
        for fold, answers in enumerate(by_fold):
            for whole, part in (
                (risks, answers.predicted),
                (scores, answers.scores),
                (cutoffs, answers.artefacts[CUTOFF]),
            ):
                np.copyto(whole, part, where=folds == fold)
        require_finite(risks[folds >= 0])
        held = HeldRisks(outcomes, risks, folds, self.sites, self.families, scores, cutoffs, self.horizon)
        return held, _concatenate([answers.artefacts for answers in by_fold], 1)


def _concatenate(parts: Sequence[Mapping[str, Any]], axis: int) -> Artefacts:
    """The artefacts that every fit has."""
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts], axis) for name in shared}
