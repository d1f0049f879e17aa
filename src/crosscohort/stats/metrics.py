"""Scores of held-out predictions, for many runs and many weightings of the people at once.

Each takes a `HeldOut` and weights (n_people, n_weightings), and returns (n_runs, n_weightings).
A score that the people at hand cannot define is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from crosscohort.stats.heldout import HeldOut


@dataclass(frozen=True)
class Scale:
    """An increasing map onto a scale where a score is about normal, and its inverse."""

    forward: Callable[[np.ndarray], np.ndarray]
    back: Callable[[np.ndarray], np.ndarray]


FISHER_Z = Scale(lambda r: np.arctanh(np.clip(r, -1 + 1e-9, 1 - 1e-9)), np.tanh)
UNEXPLAINED = Scale(lambda r2: -np.log(np.maximum(1 - r2, 1e-18)), lambda z: 1 - np.exp(-z))
LOG = Scale(lambda error: np.log(np.maximum(error, 1e-300)), np.exp)
IDENTITY = Scale(np.asarray, np.asarray)


class Widening(NamedTuple):
    """Factors on an interval's half-width, by the kind of test. `benchmarks/calibration.py` checks them."""

    folds: float
    splits: float
    pooled_sites: float


OF_CORRELATION, OF_R2, OF_ERROR = Widening(2.1, 2.1, 1), Widening(1.85, 2.6, 1.9), Widening(1.5, 1.55, 1.45)


@dataclass(frozen=True)
class Metric:
    name: str
    score: Callable[[Any, np.ndarray], np.ndarray]
    scale: Scale
    widening: Widening
    higher_is_better: bool = True
    power: int | None = None  # for an error: this power of it is a mean over people
    size: Callable[[Any], float] | None = None  # for a share: how many independent tries it rests on


def ratio(above: np.ndarray, below: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(above, below, out=np.full(above.shape, otherwise, dtype=float), where=below > 0)


def _mean(held: HeldOut, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return ratio(values @ weights, held.tested @ weights)


def _spread(values: np.ndarray, weights: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted sum, and the sum of squares about the mean: 0 where only rounding is left."""
    total, squares = values @ weights, values**2 @ weights
    spread = squares - total**2 / size
    return total, spread * (spread > 1e-12 * squares)


def _correlation(held: HeldOut, observed: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A constant prediction scores 0. Both inputs are centred, and 0 where untested."""
    size = np.maximum(held.tested @ weights, 1)
    observed_sum, observed_spread = _spread(observed, weights, size)
    predicted_sum, predicted_spread = _spread(predicted, weights, size)
    products = (observed * predicted) @ weights - observed_sum * predicted_sum / size
    r = ratio(products, np.sqrt(observed_spread * predicted_spread), otherwise=0)
    return np.where((observed_spread > 0) & (size > 2), r.clip(-1, 1), np.nan)


def pearson(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    return _correlation(held, *held.within_folds, weights)


def spearman(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    observed, predicted = (held.centred(held.ranks(values)) for values in held.within_folds)
    return _correlation(held, observed, predicted, weights)


def pearson_pooled(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    return _correlation(held, held.centred(held.observed), held.centred(held.predicted), weights)


def spearman_pooled(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    observed, predicted = (held.centred(held.ranks(values)) for values in (held.observed, held.predicted))
    return _correlation(held, observed, predicted, weights)


def pearson_within_site(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    """`pearson` once the sites' means are out. Those are taken anew for each weighting."""
    observed, predicted = (held.centred(values, held.sites) for values in (held.observed, held.predicted))
    if not held.has_small_folds:
        observed, predicted = replace(held, observed=observed, predicted=predicted).within_folds
    sums = np.zeros((4, len(observed), weights.shape[1]))
    for site in range(held.sites.max() + 1):
        rows = held.sites == site
        ours, theirs, own_weights = observed[:, rows], predicted[:, rows], weights[rows]
        size = np.maximum(held.tested[:, rows] @ own_weights, 1)
        (our_sum, our_spread), (their_sum, their_spread) = (_spread(v, own_weights, size) for v in (ours, theirs))
        sums += our_spread, their_spread, (ours * theirs) @ own_weights - our_sum * their_sum / size, size - 1
    observed_spread, predicted_spread, products, degrees_of_freedom = sums
    r = ratio(products, np.sqrt(observed_spread * predicted_spread), otherwise=0)
    return np.where((observed_spread > 0) & (degrees_of_freedom > 1), r.clip(-1, 1), np.nan)


def r2(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    _, total = _spread(held.centred(held.observed), weights, np.maximum(held.tested @ weights, 1))
    return 1 - ratio(held.errors**2 @ weights, total)


def rmse(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean(held, held.errors**2, weights))


def mae(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    return _mean(held, np.abs(held.errors), weights)


def mean_error(held: HeldOut, weights: np.ndarray) -> np.ndarray:
    return _mean(held, held.errors, weights)


CONTINUOUS_METRICS = {
    metric.name: metric
    for metric in (
        Metric("pearson", pearson, FISHER_Z, OF_CORRELATION),
        Metric("spearman", spearman, FISHER_Z, OF_CORRELATION),
        Metric("pearson_pooled", pearson_pooled, FISHER_Z, OF_CORRELATION),
        Metric("spearman_pooled", spearman_pooled, FISHER_Z, OF_CORRELATION),
        Metric("pearson_within_site", pearson_within_site, FISHER_Z, OF_CORRELATION),
        Metric("r2", r2, UNEXPLAINED, OF_R2),
        Metric("rmse", rmse, LOG, OF_ERROR, higher_is_better=False, power=2),
        Metric("mae", mae, LOG, OF_ERROR, higher_is_better=False, power=1),
        Metric("mean_error", mean_error, IDENTITY, OF_ERROR),
    )
}
