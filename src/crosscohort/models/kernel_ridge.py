"""Kernel ridge regression on the correlation between people's connectomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from crosscohort.models.contract import Answers, ConnectomeRegressor, Solver, candidates, group_codes
from crosscohort.stats.splits import each_split, inner_folds, shared_partitions

ALPHAS = (1e-5, 1e-4, 0.001, 0.004, 0.007, 0.01, 0.04, 0.07, 0.1, 0.4, 0.7, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 10, 15, 20)
STRETCH = 4096  # edges held in float64 at a time


class KernelRidge(ConnectomeRegressor):
    """Minimise |y - mean(y) - K a|² + alpha a'K a, where K is the correlation between two people's edges.

    A missing edge (NaN) takes that person's own mean edge, so K does not depend on who else is there.

    Parameters
    ----------
    alpha : float or list of float
        A list is tuned by inner 5-fold cross-validation on R².
    random_state : int
        Seeds the inner folds.

    Attributes
    ----------
    weights_ : (n_edges,) applied to a person's edges once they are centred and of unit length
    intercept_, alpha_ : float
    """

    __metadata_request__fit: ClassVar = {"families": True, "sites": True}
    learned = ("weights_", "intercept_", "alpha_")

    def __init__(self, alpha: float | Sequence[float] = ALPHAS, random_state: int | None = 0) -> None:
        self.alpha = alpha
        self.random_state = random_state

    def fit(self, X: Any, y: Any, families: Any = None, sites: Any = None) -> Self:
        """X : (n_people, n_edges); y, families, sites : (n_people,)."""
        X, y = self._check_training(X, y)
        duals, alphas = self._solver(X, families, sites).duals(y[:, None], np.arange(len(y)))
        self.weights_ = np.concatenate([duals[:, 0] @ stretch for stretch in _unit_stretches(X)])
        self.intercept_, self.alpha_ = float(y.mean()), float(alphas[0])
        self.artefacts_ = {"alpha": self.alpha_}
        return self

    def predict(self, X: Any) -> np.ndarray:
        X = self._check_new(X)
        weights = np.split(self.weights_, range(STRETCH, len(self.weights_), STRETCH))
        return self.intercept_ + np.sum(list(map(np.matmul, _unit_stretches(X), weights)), axis=0)

    def batched(self, X: Any, families: Any = None, sites: Any = None) -> Solver:
        return self._solver(self._check_features(X), families, sites)

    def check_options(self) -> None:
        candidates(self.alpha, "alpha")

    def _solver(self, X: np.ndarray, families: Any, sites: Any) -> "RidgeSolver":
        alphas = candidates(self.alpha, "alpha")
        families, sites = group_codes(families, "families", len(X)), group_codes(sites, "sites", len(X))
        kernel = np.zeros((len(X), len(X)))
        for stretch in _unit_stretches(X):
            kernel += stretch @ stretch.T
        return RidgeSolver(kernel, alphas, families, sites, self.random_state)


def _unit_stretches(X: np.ndarray) -> Iterator[np.ndarray]:
    """Each person's edges, centred on their own mean and of unit length, in pieces (n_people, STRETCH)."""
    stretches = np.split(X, range(STRETCH, X.shape[1], STRETCH), axis=1)
    counts = np.sum([(~np.isnan(stretch)).sum(axis=1) for stretch in stretches], axis=0)
    means = np.sum([np.nansum(stretch, axis=1, dtype=float) for stretch in stretches], axis=0) / counts.clip(min=1)
    squares = np.sum([np.nansum((stretch - means[:, None]) ** 2, axis=1) for stretch in stretches], axis=0)
    scale = np.divide(1, np.sqrt(squares), out=np.zeros(len(X)), where=squares > 1e-24 * counts * means**2)
    for stretch in stretches:
        yield np.where(np.isnan(stretch), 0, (stretch - means[:, None]) * scale[:, None])


@dataclass(frozen=True)
class RidgeSolver:
    """One eigendecomposition per training set serves every alpha and every outcome."""

    kernel: np.ndarray  # (n_people, n_people)
    alphas: np.ndarray
    families: np.ndarray | None
    sites: np.ndarray | None
    seed: int | None

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> Answers:
        predicted, alphas = np.full(outcomes.shape, np.nan), np.empty((len(folds), folds.max() + 1))
        for first, stop in pairwise(shared_partitions(folds)):
            for fold, train, test in each_split(folds[first]):
                y = outcomes[first:stop, train].T
                duals, alphas[first:stop, fold] = self.duals(y, train)
                predicted[first:stop, test] = (self.kernel[np.ix_(test, train)] @ duals + y.mean(axis=0)).T
        return Answers(predicted, {"alpha": alphas})

    def duals(self, y: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients (n_train, n_outcomes) for outcomes `y` of that shape, and each one's alpha."""
        kernel = self.kernel[np.ix_(train, train)]
        alphas = self._tune(kernel, y, train) if len(self.alphas) > 1 else self.alphas.repeat(y.shape[1])
        duals = y - y.mean(axis=0)
        for alpha in np.unique(alphas):
            duals[:, alphas == alpha] = np.linalg.solve(kernel + alpha * np.eye(len(y)), duals[:, alphas == alpha])
        return duals, alphas

    def _tune(self, kernel: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
        """The alpha with the least squared error over the inner folds, which is the highest R²."""
        errors = np.zeros((len(self.alphas), y.shape[1]))
        for _, inner, test in each_split(inner_folds(train, self.families, self.sites, self.seed)):
            values, vectors = np.linalg.eigh(kernel[np.ix_(inner, inner)])
            centred = y - y[inner].mean(axis=0)
            rotated, crossed = vectors.T @ centred[inner], kernel[np.ix_(test, inner)] @ vectors
            for place, alpha in enumerate(self.alphas):
                errors[place] += ((crossed / (values + alpha) @ rotated - centred[test]) ** 2).sum(axis=0)
        return self.alphas[(errors <= errors.min(axis=0) * (1 + 1e-9)).argmax(axis=0)]
