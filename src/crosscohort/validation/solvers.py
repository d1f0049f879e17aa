"""Any scikit-learn estimator as a solver: by its own batched method where it has one, or else fit by fit."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object

from crosscohort.models.contract import Answers, Solver
from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import ABSENT, TRAIN_ONLY, each_split


def covariates_named(model: Any) -> list[str]:
    """The columns in the `partial` option of the estimator, or of any inside it."""
    options = [value for name, value in model.get_params().items() if name.rpartition("__")[2] == "partial"]
    lists = [[names] if isinstance(names, str) else names for names in options]
    return list(dict.fromkeys(name for names in lists if isinstance(names, list | tuple) for name in names))


def seeded(model: Any, seed: int) -> Any:
    """A copy in which every `random_state` that was left open has the seed."""
    states = {name: value for name, value in model.get_params().items() if name.endswith("random_state")}
    return clone(model).set_params(**{name: seed for name, value in states.items() if value is None})


def metadata_for(model: Any, covariates: pd.DataFrame, families: np.ndarray, sites: np.ndarray) -> dict[str, Any]:
    """What the estimator requests for `fit`, of what there is."""
    offered: dict[str, Any] = {"families": families, "groups": families, "sites": sites}
    if names := covariates_named(model):
        offered["covariates"] = covariates[names]
    with config_context(enable_metadata_routing=True):
        requested = get_routing_for_object(model).consumes("fit", offered)
    return {name: values for name, values in offered.items() if name in requested}


def rows_of(metadata: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    return {name: values.take(rows, axis=0) for name, values in metadata.items()}


def fit(model: Any, X: np.ndarray, y: np.ndarray, metadata: dict[str, Any]) -> Any:
    with config_context(enable_metadata_routing=bool(metadata)):
        return clone(model).fit(X, y, **metadata)


def offers_batched(model: Any) -> bool:
    """A subclass that changes `fit` or `predict` cannot inherit the batched method of what it changed."""
    for ancestor in type(model).__mro__:
        if "batched" in vars(ancestor):
            return True
        if {"fit", "predict"} & vars(ancestor).keys():
            break
    return False


def solver_for(model: Any, X: np.ndarray, metadata: dict[str, Any]) -> Solver:
    return model.batched(X, **metadata) if offers_batched(model) else FitByFit(model, X, metadata)


@dataclass(frozen=True)
class FitByFit:
    model: Any
    X: np.ndarray
    metadata: dict[str, Any]

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> Answers:
        predicted = np.full(outcomes.shape, np.nan)
        artefacts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(folds), folds.max() + 1)))
        for run, (y, partition) in enumerate(zip(outcomes, folds, strict=True)):
            for fold, train, test in each_split(partition):
                fitted = fit(self.model, self.X[train], y[train], rows_of(self.metadata, train))
                predicted[run, test] = np.ravel(fitted.predict(self.X[test]))
                for name, value in _artefacts(fitted).items():
                    artefacts[name][run, fold] = value
        return Answers(predicted, dict(artefacts))


def _artefacts(fitted: Any) -> dict[str, float]:
    """Those of the estimator that makes the prediction, also at the end of a pipeline or inside a search."""
    inner = fitted.steps[-1][1] if hasattr(fitted, "steps") else getattr(fitted, "best_estimator_", None)
    return getattr(fitted, "artefacts_", {}) if inner is None else _artefacts(inner)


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
        alone = np.select([folds == fold, folds == ABSENT], [0, ABSENT], TRAIN_ONLY)
        residuals = outcomes - least_squares(columns, outcomes, alone == TRAIN_ONLY)
        answers = solver(residuals, alone)
        np.copyto(observed, residuals, where=alone == 0)
        np.copyto(predicted, answers.predicted, where=alone == 0)
        artefacts.append(answers.artefacts)
    return observed, Answers(predicted, {name: np.hstack([own[name] for own in artefacts]) for name in artefacts[0]})
