"""Random-effects pooling of estimates from several sites."""

from typing import NamedTuple

import numpy as np
from scipy import stats

# Left-out sites share their training data, which the usual interval takes no account of.
SHARED_TRAINING = 1.6


class Pooled(NamedTuple):
    """Each field is (...,): the pooled mean, its standard error, and how much the sites disagree."""

    mean: np.ndarray
    standard_error: np.ndarray
    between_variance: np.ndarray
    hartung_knapp: np.ndarray


def reml(estimates: np.ndarray, variances: np.ndarray) -> Pooled:
    """Pool `estimates` (..., n_sites) with known `variances` (n_sites,) by restricted maximum likelihood."""
    between = estimates.var(axis=-1, keepdims=True)
    for _ in range(1000):
        weights = 1 / (variances + between)
        total = weights.sum(axis=-1, keepdims=True)
        mean = (weights * estimates).sum(axis=-1, keepdims=True) / total
        squares = (estimates - mean) ** 2
        excess = np.average(squares - variances, weights=weights**2, axis=-1, keepdims=True)
        previous, between = between, np.maximum(excess + 1 / total, 0)
        if not (np.abs(between - previous) > 1e-12).any():
            break
    scale = (weights * squares).sum(axis=-1) / (estimates.shape[-1] - 1)
    return Pooled(mean[..., 0], total[..., 0] ** -0.5, between[..., 0], scale)


def leave_site_out_half_width(pooled: Pooled, n_sites: int) -> np.ndarray:
    """Half the width of a 95% interval for the mean of sites that were left out in turn."""
    hartung_knapp = stats.t.ppf(0.975, n_sites - 1) * np.sqrt(np.maximum(pooled.hartung_knapp, 1))
    return pooled.standard_error * np.maximum(1.96 * SHARED_TRAINING, hartung_knapp)
