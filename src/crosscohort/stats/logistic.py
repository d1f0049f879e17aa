"""Weighted logistic regression, for many penalties at once."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from crosscohort.stats.newton import Optimum, minimise


def fit_logistic(X: np.ndarray, y: np.ndarray, weights: np.ndarray, penalties: Sequence[float] = (0,)) -> Optimum:
    """Minimise the weighted log loss + ½ penalty |slopes|². The intercept is the first coefficient.

    X : (n_people, n_features), of about unit scale; y : (n_people,) from 0 to 1; weights : (n_people,)
    """
    design = np.column_stack([np.ones(len(X)), X])

    def derivatives(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        log_odds = coefficients @ design.T
        risk = expit(log_odds)
        loss = (np.logaddexp(0, log_odds) - y * log_odds) @ weights
        return loss, (weights * (risk - y)) @ design, (design.T * (weights * risk * (1 - risk))[:, None]) @ design

    return minimise(derivatives, design, np.outer(penalties, np.arange(design.shape[1]) > 0))


def logistic_influence(X: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """How far each person moves the coefficients of an unweighted fit: (n_people, 1 + n_features)."""
    design = np.column_stack([np.ones(len(X)), X])
    risk = expit(design @ coefficients)
    return (design * (y - risk)[:, None]) @ np.linalg.pinv((design.T * (risk * (1 - risk))) @ design)
