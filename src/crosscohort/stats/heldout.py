"""Predictions for people whom the model did not see: what every score is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.stats import rankdata

from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import codes

SMALLEST_FOLD = 5


@dataclass(frozen=True)
class HeldOut:
    """observed, predicted, folds : (n_runs, n_people); a negative fold marks someone untested in that run.

    sites, families : (n_people,) codes
    """

    observed: np.ndarray
    predicted: np.ndarray
    folds: np.ndarray
    sites: np.ndarray
    families: np.ndarray

    @classmethod
    def stack(cls, batches: Sequence[Self]) -> Self:
        """The runs of several batches on the same people."""
        by_run = zip(*((batch.observed, batch.predicted, batch.folds) for batch in batches), strict=True)
        observed, predicted, folds = map(np.concatenate, by_run)
        return replace(batches[0], observed=observed, predicted=predicted, folds=folds)

    @cached_property
    def tested(self) -> np.ndarray:
        return self.folds >= 0

    @property
    def n_people(self) -> int:
        return int(self.tested.any(axis=0).sum())

    @property
    def n_families(self) -> int:
        return len(np.unique(self.families[self.tested.any(axis=0)]))

    @property
    def has_sites(self) -> bool:
        return bool(self.sites.max() > 0)

    @property
    def has_small_folds(self) -> bool:
        """Whether the folds are too small, on average, to be standardised one by one."""
        folds = self.folds[0, self.tested[0]]
        return len(folds) < SMALLEST_FOLD * len(np.unique(folds))

    def take(self, people: np.ndarray) -> Self:
        observed, predicted, folds = (a[:, people] for a in (self.observed, self.predicted, self.folds))
        return type(self)(observed, predicted, folds, codes(self.sites[people]), codes(self.families[people]))

    def first_runs(self, n_runs: int) -> Self:
        if len(self.folds) <= n_runs:
            return self
        observed, predicted, folds = (a[:n_runs] for a in (self.observed, self.predicted, self.folds))
        return replace(self, observed=observed, predicted=predicted, folds=folds)

    def without_training_mean(self) -> Self:
        """Predictions less the mean outcome of the other folds, which a shrunken model mostly repeats.

        That mean is low where a fold's outcomes are high, and biases a pooled correlation downward. Taking all of
        it out errs upward, if at all.
        """
        observed, n_tested = self.centred(self.observed), self.tested.sum(axis=1, keepdims=True)
        sizes = self._group_sums(self.tested, self.folds)
        others = -self._group_sums(observed, self.folds) / (n_tested - sizes).clip(min=1)
        return replace(self, predicted=self.predicted - others)

    def holding_fixed(self, columns: np.ndarray) -> Self:
        """What is left of outcome and prediction after the sites and `columns` (n_people, n_columns)."""
        columns = np.hstack([columns, np.eye(self.sites.max() + 1)[self.sites]])
        tested = self.tested[:1] if (self.tested == self.tested[0]).all() else self.tested

        def left_over(values: np.ndarray) -> np.ndarray:
            values = self.centred(values)
            rest = values - least_squares(columns, values, tested)
            return np.where(np.abs(rest) > 1e-9 * np.abs(values).max(), rest, 0)

        return replace(self, observed=left_over(self.observed), predicted=left_over(self.predicted))

    def centred(self, values: np.ndarray, groups: np.ndarray | int = 0) -> np.ndarray:
        """`values` less their group's mean in each run; exactly 0 where untested, or constant in a group."""
        means = self._group_means(values, groups)
        rest = np.where(self.tested, values - means, 0)
        return np.where(np.abs(rest) > 1e-12 * np.abs(means), rest, 0)

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """Values that differ by rounding alone are tied."""
        values = self.centred(values)
        values = (values / np.abs(values).max(axis=1, keepdims=True).clip(min=1e-300)).round(12)
        return rankdata(np.where(self.tested, values, np.inf), axis=1)

    @cached_property
    def within_folds(self) -> tuple[np.ndarray, np.ndarray]:
        """The outcome centred, and the prediction z-scored, in each test fold."""
        predicted = self.centred(self.predicted, self.folds)
        spread = np.sqrt(self._group_means(predicted**2, self.folds))
        scores = np.divide(predicted, spread, out=np.zeros_like(predicted), where=spread > 0)
        return self.centred(self.observed, self.folds), scores

    @cached_property
    def errors(self) -> np.ndarray:
        return np.where(self.tested, self.predicted - self.observed, 0)

    def _group_means(self, values: np.ndarray, groups: np.ndarray | int) -> np.ndarray:
        return self._group_sums(values, groups) / self._group_sums(self.tested, groups).clip(min=1)

    def _group_sums(self, values: np.ndarray, groups: np.ndarray | int) -> np.ndarray:
        """For each person, the sum over the tested people of their group in that run."""
        groups = np.where(self.tested, groups + 1, 0)
        cells = groups + (groups.max() + 1) * np.arange(len(groups))[:, None]
        return np.bincount(cells.ravel(), np.where(self.tested, values, 0).ravel())[cells]
