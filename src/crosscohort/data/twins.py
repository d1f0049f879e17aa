"""What connectomes reveal of each other: one person entered twice, or cohorts whose edges do not line up."""

import numpy as np
from scipy import stats

from crosscohort.stats.missing import column_means

ONE_PERSON, IDENTICAL = 0.8, 0.9999
FEWEST_FEATURES = 45  # with fewer, strangers reach ONE_PERSON by chance
MOST_SCANS = 10  # whoever resembles more shares a site or a pattern with them, not a brain
ALIGNED = 0.3
LIKELIER = 3  # than chance: two labs may both number their patients first, and so pair alike strangers


def _deviations(X: np.ndarray) -> np.ndarray:
    """Each row less the mean row, centred and of unit length; 0 where missing."""
    rest = (X - _mean(X)).astype(np.float32, copy=False)
    rest[np.isnan(rest)] = 0
    rest -= rest.mean(axis=1, keepdims=True)
    rest /= np.sqrt(np.vecdot(rest, rest)).clip(min=1e-30)[:, None]
    return rest


def _mean(X: np.ndarray) -> np.ndarray:
    return column_means(X, 0).astype(X.dtype)


def find_twins(X: np.ndarray, others: np.ndarray | None = None) -> list[tuple[int, int, float]]:
    """Pairs of rows taken for one person, with their correlation: within X, or between X and `others`."""
    if X.shape[1] < FEWEST_FEATURES:
        return []
    ours = _deviations(X)
    theirs = ours if others is None else _deviations(others)
    pairs = []
    for start in range(0, len(ours), 1024):
        for row, alike in enumerate(ours[start : start + 1024] @ theirs.T, start):
            bar = ONE_PERSON if (alike > ONE_PERSON).sum() <= MOST_SCANS else IDENTICAL
            found = np.flatnonzero(alike > bar)
            pairs += [(row, int(j), min(float(alike[j]), 1)) for j in found if others is not None or j > row]
    return pairs


def identify_each_other(X: np.ndarray, others: np.ndarray, rows: np.ndarray, other_rows: np.ndarray) -> bool:
    """Whether those rows have their namesakes among `others` as nearest neighbours too often for chance."""
    if not len(rows) or X.shape[1] != others.shape[1] or X.shape[1] < FEWEST_FEATURES:
        return False
    n_found = np.sum((_deviations(X)[rows] @ _deviations(others).T).argmax(axis=1) == other_rows)
    return bool(stats.binom.sf(n_found - 1, len(rows), min(LIKELIER / len(others), 1)) < 1e-4)


def pattern(X: np.ndarray) -> np.ndarray | None:
    """The mean connectome, if it stands clear of the noise."""
    if X.shape[1] < FEWEST_FEATURES:
        return None
    mean = _mean(X)
    return mean if mean.var() > 5 * np.nanmean((X - mean) ** 2) / len(X) else None


def misalignment(ours: np.ndarray | None, theirs: np.ndarray | None) -> float | None:
    """The correlation of two patterns, if both are there and they are not the same."""
    r = 1.0 if ours is None or theirs is None else float(np.corrcoef(ours, theirs)[0, 1])
    return r if r < ALIGNED else None
