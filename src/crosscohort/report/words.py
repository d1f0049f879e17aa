"""Numbers and names as a reader should see them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

METRIC_NAMES = {
    "pearson": "r",
    "spearman": "Spearman's rho",
    "pearson_pooled": "r pooled over folds",
    "spearman_pooled": "rho pooled over folds",
    "pearson_within_site": "r within sites",
    "r2": "R²",
    "rmse": "root mean squared error",
    "mae": "mean absolute error",
    "mean_error": "mean error",
}
IN_OUTCOME_UNITS = ("rmse", "mae", "mean_error")


def number(value: float, metric: str = "pearson") -> str:
    """Two decimals, or three figures for what is in the outcome's units."""
    if np.isnan(value):
        return "–"
    text = f"{round(value, 2) + 0:.2f}"
    if metric in IN_OUTCOME_UNITS:
        text = f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
    return text.replace("-", "−")


def interval(row: Any) -> str:
    return "–" if np.isnan(row.low) else f"{number(row.low, row.metric)} to {number(row.high, row.metric)}"


def with_interval(row: Any) -> str:
    return number(row.value, row.metric) + f" ({interval(row)})" * (not np.isnan(row.low))


def p_value(p: float) -> str:
    """Never rounded across 0.05, nor to 0."""
    if np.isnan(p):
        return "–"
    if p < 0.0005:
        return "< 0.001"
    return f"{np.floor(p * 1e4) / 1e4:.4f}" if 0.0495 <= p < 0.05 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_phrase(p: float, letter: str = "p") -> str:
    return f"{letter} = {p_value(p)}".replace("= <", "<")


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def trial_name(row: Any, one_cohort: bool) -> str:
    if row.scheme == "external":
        return f"External, {row.train} to {row.test}"
    return ("Cross-validation" if row.scheme == "cv" else "Leave-site-out") + f", {row.train}" * (not one_cohort)
