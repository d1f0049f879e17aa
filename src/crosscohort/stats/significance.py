"""p-values and q-values."""

import numpy as np
from scipy import stats

TIE = 1e-6  # scores this close, relative to their size, differ by rounding alone


def permutation_p(observed: float, null: np.ndarray, higher_is_better: bool = True) -> float:
    """(1 + null scores at least as good) / (1 + permutations). Ties and undefined null scores count against."""
    if not len(null) or np.isnan(observed):
        return np.nan
    lead = observed - null if higher_is_better else null - observed
    beaten = lead > TIE * np.nanmax(np.abs(np.r_[null, observed]))
    return float((1 + (~beaten).sum()) / (1 + len(null)))


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> tuple[float, float]:
    """Nadeau and Bengio's test of score differences (n_splits,): their mean's standard error, and p."""
    n_splits = len(differences)
    if n_splits < 2:
        return np.nan, np.nan
    error = float(np.sqrt(differences.var(ddof=1) * (1 / n_splits + test_to_train)))
    return error, two_sided_p(differences.mean(), error, n_splits - 1)


def two_sided_p(difference: float, error: float, degrees_of_freedom: float = np.inf) -> float:
    if abs(difference) < TIE:
        return 1.0
    return float(2 * stats.t.sf(abs(difference) / error, degrees_of_freedom)) if error > 0 else np.nan


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Benjamini-Hochberg q-values of a family of tests; NaN stays NaN, and is not counted."""
    q = np.array(p_values, dtype=float)
    known = ~np.isnan(q)
    q[known] = stats.false_discovery_control(q[known])
    return q
