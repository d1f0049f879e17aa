"""Any scikit-learn estimator as a solver: by its own batched method where it has one, or else fit by fit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from crosscohort.models.contract import RUNS_TOGETHER, Answers, Solver, join_artefacts
from crosscohort.models.routing import artefacts_of, fit, offers_batched, rows_of
from crosscohort.stats.components import first_component
from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import TRAIN_ONLY, each_split, one_fold
from crosscohort.tasks.plan import Built, Once, Place

ONE_BY_ONE = (1, 1)


class Solving(NamedTuple):
    """A solver as tasks know it, before it is built. together : the fewest and most runs to ask of it at a time."""

    solver: Built
    together: tuple[int, int] = ONE_BY_ONE

    @property
    def place(self) -> Place:
        """Batched solvers release the interpreter's lock, so threads will do."""
        return "process" if self.together == ONE_BY_ONE else "thread"


def pace_of(model: Any) -> tuple[int, int]:
    return getattr(model, "runs_together", RUNS_TOGETHER) if offers_batched(model) else ONE_BY_ONE


def solving(
    model: Any, parts: Sequence[np.ndarray], metadata: dict[str, Any], edges: np.ndarray | None = None
) -> Solving:
    """`parts` are the features of each cohort, and `edges` (n_edges,) bool those of them that the model may use."""
    return Solving(Built(_solver, [Once(model), list(map(Once, parts)), Once(metadata), edges]), pace_of(model))


def _solver(model: Any, parts: Sequence[np.ndarray], metadata: dict[str, Any], edges: np.ndarray | None) -> Solver:
    X = joined(parts if edges is None else [own[:, edges] for own in parts])
    return model.batched(X, **metadata) if offers_batched(model) else FitByFit(model, X, metadata)


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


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
            fitted = least_squares(self.columns, outcomes, one_fold(folds, fold) == TRAIN_ONLY)
            np.copyto(predicted, fitted, where=folds == fold)
        return Answers(predicted, {})


def targets_of(outcomes: np.ndarray, columns: np.ndarray | None, trains: np.ndarray) -> np.ndarray:
    """What the training people make of everyone's outcome (n_runs, n_people): a battery's component, less `columns`."""
    y = first_component(outcomes, trains) if outcomes.ndim == 3 else outcomes
    if columns is None:
        return y
    return y - least_squares(columns, y, trains[:1] if (trains == trains[0]).all() else trains)


def solve_derived(
    solver: Solver, columns: np.ndarray | None, outcomes: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, Answers]:
    """Predict each fold's own targets, and return those too."""
    observed, artefacts = np.zeros(folds.shape), []
    for fold in range(folds.max() + 1):
        alone = one_fold(folds, fold)
        targets = targets_of(outcomes, columns, alone == TRAIN_ONLY)
        answers = solver(targets, alone)
        np.copyto(observed, targets, where=alone == 0)
        if not fold:
            predicted = np.full(answers.predicted.shape, np.nan)
        predicted[alone == 0] = answers.predicted[alone == 0]
        artefacts.append(answers.artefacts)
    return observed, Answers(predicted, join_artefacts(artefacts, axis=1))
