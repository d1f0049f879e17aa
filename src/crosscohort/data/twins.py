"""One person entered twice, as their connectomes reveal."""

import numpy as np
from scipy import stats

from crosscohort.stats.missing import column_blocks, column_means

ONE_PERSON, IDENTICAL = 0.8, 0.9999
FEWEST_FEATURES = 45  # with fewer, strangers reach ONE_PERSON by chance
MOST_SCANS = 10  # whoever resembles more shares a site or a pattern with them, not a brain
AT_A_TIME = 5000  # people
LIKELIER = 3  # than chance: two labs may both number their patients first, and so pair alike strangers


def _resemblance(X: np.ndarray, others: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Correlations (n_rows, n_others) of those rows of X with `others`, each less its cohort's mean; 0 in gaps."""
    is_square = others is X and len(rows) == len(X)
    products = np.zeros((len(rows), len(others)), dtype=np.float32)
    moments = [np.zeros((2, size)) for size in products.shape]
    for block in column_blocks(max(X, others, key=len)):
        theirs = _deviations(others[:, block])
        ours = theirs if others is X else _deviations(X[:, block])
        ours = ours if is_square else ours[rows]
        products += ours @ theirs.T
        for moment, own in zip(moments, (ours, theirs), strict=True):
            moment += [own.sum(axis=1), np.vecdot(own, own)]
    sums, lengths = zip(
        *((first, np.sqrt((second - first**2 / X.shape[1]).clip(min=1e-30))) for first, second in moments), strict=True
    )
    for row, own in enumerate(products):
        own[:] = (own - sums[0][row] * sums[1] / X.shape[1]) / (lengths[0][row] * lengths[1])
    return products


def _deviations(X: np.ndarray) -> np.ndarray:
    rest = (X - column_means(X, 0).astype(X.dtype)).astype(np.float32, copy=False)
    rest[np.isnan(rest)] = 0
    return rest


def find_twins(X: np.ndarray, others: np.ndarray | None = None) -> list[tuple[int, int, float]]:
    """Pairs of rows taken for one person, with their correlation: within X, or between X and `others`."""
    if X.shape[1] < FEWEST_FEATURES:
        return []
    pairs = []
    for start in range(0, len(X), AT_A_TIME):
        rows = np.arange(start, min(start + AT_A_TIME, len(X)))
        for row, alike in enumerate(_resemblance(X, X if others is None else others, rows), start):
            bar = ONE_PERSON if (alike > ONE_PERSON).sum() <= MOST_SCANS else IDENTICAL
            found = np.flatnonzero(alike > bar)
            pairs += [(row, int(j), min(float(alike[j]), 1)) for j in found if others is not None or j > row]
    return pairs


def identify_each_other(X: np.ndarray, others: np.ndarray, rows: np.ndarray, other_rows: np.ndarray) -> bool:
    """Whether those rows have their namesakes among `others` as nearest neighbours too often for chance."""
    if not len(rows) or X.shape[1] != others.shape[1] or X.shape[1] < FEWEST_FEATURES:
        return False
    n_found = np.sum(_resemblance(X, others, rows).argmax(axis=1) == other_rows)
    return bool(stats.binom.sf(n_found - 1, len(rows), min(LIKELIER / len(others), 1)) < 1e-4)
