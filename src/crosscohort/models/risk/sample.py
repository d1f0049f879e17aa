"""The people that one fit learns from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from crosscohort.stats.survival import Status, status_at


@dataclass(frozen=True)
class Sample:
    """X : (n_people, n_features); y : (n_people,) events and times."""

    X: np.ndarray
    y: np.ndarray
    status: Status

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, horizon: float) -> Self:
        return cls(X, y, status_at(y, horizon))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.X[rows], self.y[rows], Status(*(part[rows] for part in self.status)))

    @cached_property
    def known(self) -> Self:
        """Those who were not lost before the horizon."""
        return self.take(np.flatnonzero(self.status.weights))

    @cached_property
    def balanced_weights(self) -> np.ndarray:
        """Weights that average 1, and give those with and those without the event half of the total each."""
        happened, weights = self.status
        return weights * len(weights) / (2 * np.bincount(happened, weights)[happened.astype(int)])
