"""Times to an event, where some people are lost before it (censored).

`y` is an array (n_people,) of `EVENTS`. At one and the same time, events come before losses.
"""

from typing import NamedTuple

import numpy as np

EVENTS = np.dtype([("event", bool), ("time", float)])
AT_ONCE = 1.0  # the time, and the horizon, of a binary outcome


def to_events(event: np.ndarray, time: np.ndarray | float) -> np.ndarray:
    y = np.empty(np.broadcast(event, time).shape, EVENTS)
    y["event"], y["time"] = event, time
    return y


def as_events(y: np.ndarray) -> np.ndarray:
    """A binary outcome is the case in which everyone is seen once, at the horizon."""
    return y if y.dtype == EVENTS else to_events(y == 1, AT_ONCE)


class Status(NamedTuple):
    """Who had the event by the horizon, and how many people each stands for: 0 if lost before it."""

    happened: np.ndarray
    weights: np.ndarray

    @property
    def has_both(self) -> bool:
        return bool(self.weights[self.happened].any() and self.weights[~self.happened].any())

    @property
    def is_known(self) -> bool:
        """False if follow-up ends with a loss before the horizon, so that nobody stands for the lost."""
        return bool(self.weights.sum() > len(self.weights) - 0.5)


def by_horizon(y: np.ndarray, horizon: float) -> np.ndarray:
    return y["event"] & (y["time"] <= horizon)


def status_at(y: np.ndarray, horizon: float) -> Status:
    """Weights are the inverse probability of not being lost. Whoever is followed to the horizon is not lost."""
    order = np.lexsort((~y["event"], y["time"]))
    lost = (~y["event"] & (y["time"] < horizon))[order]
    still_followed = np.cumprod(1 - lost / np.arange(len(y), 0, -1))
    weights = np.zeros(len(y))
    weights[order[~lost]] = 1 / still_followed[~lost]
    return Status(by_horizon(y, horizon), weights)


def event_rate(y: np.ndarray, horizon: float, weights: np.ndarray) -> np.ndarray:
    """The Kaplan-Meier risk by the horizon, for each weighting (n_people, n_weightings): (n_weightings,)."""
    order = np.lexsort((~y["event"], y["time"]))
    happened, weights = by_horizon(y, horizon)[order], weights[order]
    at_risk = weights[::-1].cumsum(axis=0)[::-1][happened]
    return 1 - (1 - weights[happened] / at_risk.clip(min=1e-300)).prod(axis=0)


def overall_rate(y: np.ndarray, horizon: float) -> float:
    return float(event_rate(y, horizon, np.ones((len(y), 1)))[0])


def excess_events(y: np.ndarray, horizon: float) -> np.ndarray:
    """Each person's event less the events expected in their time at risk, up to the horizon: (n_people,).

    These martingale residuals let a regression stand in for a Cox model. For a binary outcome they are y - mean(y).
    """
    happened = by_horizon(y, horizon)
    _, moment, n_leaving = np.unique(y["time"], return_inverse=True, return_counts=True)
    hazard = np.bincount(moment, happened) / n_leaving[::-1].cumsum()[::-1]
    return happened - hazard.cumsum()[moment]
