"""Summaries of a matrix with gaps."""

import numpy as np


def column_means(X: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    """Each column's mean over the people who have it, or `otherwise`: (n_people, n_columns) to (n_columns,)."""
    known = ~np.isnan(X)
    counts = known.sum(axis=0)
    sums = X.sum(axis=0, where=known, dtype=float)
    return np.divide(sums, counts, out=np.full(len(counts), float(otherwise)), where=counts > 0)
