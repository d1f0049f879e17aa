"""What may be said of a group of people without singling out a few of them."""

from collections.abc import Iterable

import numpy as np

FEWEST = 5  # a count from 1 up to below this is withheld
FEW_VALUES = 8  # with no more distinct values than this, their counts might be solved from a few exact figures


def any_small(counts: Iterable[float]) -> bool:
    return any(0 < own < FEWEST for own in counts)


def would_reveal(values: np.ndarray) -> bool:
    """Whether the mean and SD of these values (n_people,) could give away a small count, or those few's values."""
    counts = np.unique(values, return_counts=True)[1]
    return any_small(
        [len(values), len(values) - counts.max(initial=0), *counts[: FEW_VALUES * (len(counts) <= FEW_VALUES)]]
    )


def coarse(value: float, figures: int = 3) -> float:
    return float(f"{value:.{figures}g}")


def rounded_range(values: np.ndarray) -> list[float]:
    """Rounded outward, so that it gives no person's value away."""
    step = 10 ** np.floor(np.log10(np.ptp(values) / 2 or 1))
    ends = np.floor(values.min() / step + 1e-9), np.ceil(values.max() / step - 1e-9)
    return [coarse(own * step, 12) for own in ends]
