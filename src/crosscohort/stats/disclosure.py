"""What may be said of a group of people without singling out a few of them."""

from collections.abc import Iterable
from itertools import product

import numpy as np

FEWEST = 5  # a count from 1 up to below this is withheld
FEW_VALUES = 8  # with no more distinct values than this, their counts might be solved from a few exact figures


def any_small(counts: Iterable[float]) -> bool:
    return any(0 < own < FEWEST for own in counts)


def n_groups(chosen: np.ndarray, groups: np.ndarray) -> int:
    """Rows of one family may be one person's visits, so it is families that count."""
    return len(np.unique(groups[chosen]))


def would_reveal(values: np.ndarray, groups: np.ndarray, are_categories: bool = False) -> bool:
    """Whether the mean and SD, or the shares, of known values (n_people,) could give away a small count."""
    distinct, counts = np.unique(values, return_counts=True)
    sets = [np.ones(len(values), dtype=bool), values != distinct[counts.argmax()]]
    sets += [values == own for own in distinct if are_categories or len(distinct) <= FEW_VALUES]
    return any_small(n_groups(own, groups) for own in sets)


def reveal_together(flags: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Which columns of yes and no (n_people, n_columns) leave a small count when their shares are added or subtracted.

    That is so for the dummies of one variable, which exclude or imply each other.
    """
    found = np.zeros(flags.shape[1], dtype=bool)
    for first, column in enumerate(flags.T):
        members, taken = [first], column
        for other in range(first + 1, flags.shape[1]):
            cells = [
                n_groups((column == a) & (flags[:, other] == b), groups) for a, b in product((True, False), repeat=2)
            ]
            found[[first, other]] |= 0 in cells and any_small(cells)
            if not (taken & flags[:, other]).any():
                members, taken = [*members, other], taken | flags[:, other]
        found[members] |= any_small([n_groups(~taken, groups)])
    return found


def coarse(value: float, figures: int = 3) -> float:
    return float(f"{value:.{figures}g}")


def rounded_range(values: np.ndarray) -> list[float]:
    """Rounded outward, so that it gives no person's value away."""
    step = 10 ** np.floor(np.log10(np.ptp(values) / 2 or 1))
    ends = np.floor(values.min() / step + 1e-9), np.ceil(values.max() / step - 1e-9)
    return [coarse(own * step, 12) for own in ends]
