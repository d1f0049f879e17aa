"""Any scikit-learn estimator as a solver: by its own batched method where it has one, or else fit by fit."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosscohort.models.contract import Answers, Solver
from crosscohort.models.routing import artefacts_of, fit, offers_batched, rows_of
from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import ABSENT, TRAIN_ONLY, each_split, one_fold


def solver_for(model: Any, X: np.ndarray, metadata: dict[str, Any]) -> Solver:
    return model.batched(X, **metadata) if offers_batched(model) else FitByFit(model, X, metadata)


@dataclass(frozen=True)
class FitByFit:
    model: Any
    X: np.ndarray
    metadata: dict[str, Any]
    one_by_one = True

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> Answers:
        predicted = np.full(outcomes.shape, np.nan)
        artefacts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(folds), folds.max() + 1)))
        for run, (y, partition) in enumerate(zip(outcomes, folds, strict=True)):
            for fold, train, test in each_split(partition):
                fitted = fit(self.model, self.X[train], y[train], rows_of(self.metadata, train))
                predicted[run, test] = np.ravel(fitted.predict(self.X[test]))
                for name, value in artefacts_of(fitted).items():
                    artefacts[name][run, fold] = value
        return Answers(predicted, dict(artefacts))


@dataclass(frozen=True)
class LeastSquares:
    """A linear model of `columns` (n_people, n_columns); with none, the training mean."""

    columns: np.ndarray

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> Answers:
        predicted = np.full(outcomes.shape, np.nan)
        for fold in range(folds.max() + 1):
            fitted = least_squares(self.columns, outcomes, (folds != fold) & (folds != ABSENT))
            np.copyto(predicted, fitted, where=folds == fold)
        return Answers(predicted, {})


def solve_adjusted(
    solver: Solver, columns: np.ndarray, outcomes: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, Answers]:
    """Predict what each fold's training people say is left of the outcome after `columns`; return that too."""
    observed, predicted, artefacts = np.zeros(outcomes.shape), np.full(outcomes.shape, np.nan), []
    for fold in range(folds.max() + 1):
        alone = one_fold(folds, fold)
        residuals = outcomes - least_squares(columns, outcomes, alone == TRAIN_ONLY)
        answers = solver(residuals, alone)
        np.copyto(observed, residuals, where=alone == 0)
        np.copyto(predicted, answers.predicted, where=alone == 0)
        artefacts.append(answers.artefacts)
    return observed, Answers(predicted, {name: np.hstack([own[name] for own in artefacts]) for name in artefacts[0]})
