"""How many new, unrelated people a test of a finished model needs.

To detect is to reach a one-sided p below 0.05 four times in five. To pin down is to get a 95% interval of a given
width; the widths for risks are those of Riley et al. (2021). Where no number of people would do, the answer is NaN.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special, stats

from crosscohort.stats.significance import LEVEL, wilson

POWER = 0.8
WIDTHS = {"pearson": 0.2, "auc": 0.1, "oe_ratio": 0.2, "calibration_slope": 0.2, "identification_rate": 0.2}
FEWEST, MOST = 10, 1e9

_CRITICAL, _POWER, _INTERVAL = stats.norm.isf([LEVEL, 1 - POWER, LEVEL / 2])


def _smallest(surplus: Callable[[float], float]) -> float:
    """The fewest people for whom `surplus`, which grows with their number, is not negative."""
    if not surplus(MOST) > 0:
        return np.nan
    return FEWEST if surplus(FEWEST) >= 0 else np.ceil(optimize.brentq(surplus, FEWEST, MOST))


def _fisher_z(r: float) -> float:
    return np.arctanh(np.clip(r, -0.999, 0.999))


def to_detect_correlation(r: float) -> float:
    return _smallest(lambda n: _fisher_z(r) * np.sqrt(n - 3) - _CRITICAL - _POWER)


def to_pin_correlation(r: float) -> float:
    def width(n: float) -> float:
        return np.ptp(np.tanh(_fisher_z(r) + np.array([-1, 1]) * _INTERVAL / np.sqrt(n - 3)))

    return _smallest(lambda n: WIDTHS["pearson"] - width(n))


def to_pin_identification(rate: float) -> float:
    return _smallest(lambda n: WIDTHS["identification_rate"] - np.ptp(wilson(rate, n)))


def _auc_error(auc: float, risk: float, n: float) -> float:
    """Newcombe's standard error, where a share `risk` of n people have the event."""
    pairs_in_common = (n / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return np.sqrt(auc * (1 - auc) * (1 + pairs_in_common) / (n**2 * risk * (1 - risk)))


def _with_both_outcomes(n: float, risk: float) -> float:
    """A near-perfect AUC has no error by the formula, but the test still needs a few of the rarer outcome."""
    return np.maximum(n, np.ceil(FEWEST / 2 / min(risk, 1 - risk)))


def to_detect_auc(auc: float, risk: float) -> float:
    def lead(n: float) -> float:
        return auc - 0.5 - _CRITICAL * _auc_error(0.5, risk, n) - _POWER * _auc_error(auc, risk, n)

    return _with_both_outcomes(_smallest(lead), risk)


def to_pin_auc(auc: float, risk: float) -> float:
    return _with_both_outcomes(_smallest(lambda n: WIDTHS["auc"] - 2 * _INTERVAL * _auc_error(auc, risk, n)), risk)


def to_pin_oe_ratio(risk: float) -> float:
    """For a ratio near 1, whose interval is symmetric on the log scale."""
    return _smallest(lambda n: WIDTHS["oe_ratio"] - 2 * np.sinh(_INTERVAL * np.sqrt((1 - risk) / (n * risk))))


def to_pin_slope(risks: np.ndarray) -> float:
    """If new people's risks are spread like these (n_people,), and are right."""
    risks = risks.clip(1e-9, 1 - 1e-9)
    weights, log_odds = risks * (1 - risks), special.logit(risks)
    information = np.mean(weights * (log_odds - np.average(log_odds, weights=weights)) ** 2)
    return _smallest(lambda n: WIDTHS["calibration_slope"] * np.sqrt(n * information) - 2 * _INTERVAL)
