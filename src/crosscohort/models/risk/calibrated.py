"""Any regressor or classifier as a risk model: its predictions are scores, calibrated by inner cross-validation."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from crosscohort.models import routing
from crosscohort.models.contract import NUMBER, RUNS_TOGETHER, UNINFORMED, Answers, Solver, group_codes
from crosscohort.models.risk.base import CUTOFF, RiskModel
from crosscohort.models.risk.calibration import calibrate, choose_cutoff, from_risk, to_risk
from crosscohort.stats.splits import ABSENT, TRAIN_ONLY, each_split, inner_folds, shared_partitions
from crosscohort.stats.survival import AT_ONCE, Status, as_events, excess_events, status_at


class Calibrated(RiskModel):
    """A regressor learns each person's excess of events; a classifier, the event by the horizon.

    A logistic line then leads from its predictions in five inner folds to the risk. A line fitted to its
    predictions of its own training people would be far too steep.
    """

    __metadata_request__fit: ClassVar = {"covariates": True, "families": True, "sites": True}
    learned = RiskModel.learned | {"centre_": NUMBER}
    reads = "X"

    def __init__(
        self,
        estimator: Any,
        cutoff: float | str | None = None,
        horizon: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cutoff = cutoff
        self.horizon = horizon
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: Any, covariates: Any = None, families: Any = None, sites: Any = None) -> Self:
        y, horizon = self._events(y)
        metadata = routing.metadata_for(self.estimator, covariates, families, sites)
        status, excess, everyone = status_at(y, horizon), excess_events(y, horizon), np.arange(len(y))
        groups = group_codes(families, sites, len(y))
        # A regressor's inner folds ignore the outcome, so that permutations can share them.
        classes = status.happened if is_classifier(self.estimator) else None
        self.inner_scores_ = np.zeros(len(y))
        for _, train, test in each_split(inner_folds(everyone, *groups, self.random_state, classes)):
            self.inner_scores_[test] = _scores(*self._fit_rows(X, status, excess, metadata, train), X[test])
        self.estimator_, self.centre_ = self._fit_rows(X, status, excess, metadata, everyone)
        self._settle(calibrate(self.inner_scores_, status), self.inner_scores_, status)
        self.artefacts_ = routing.artefacts_of(self.estimator_) | {CUTOFF: self.cutoff_}
        self.artefacts_.setdefault(UNINFORMED, not status.has_both)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return _scores(self.estimator_, self.centre_, X)

    def check_options(self) -> None:
        super().check_options()
        getattr(self.estimator, "check_options", lambda: None)()

    @property
    def can_batch(self) -> bool:
        return routing.offers_batched(self.estimator) and not is_classifier(self.estimator)

    @property
    def runs_together(self) -> tuple[int, int]:
        return getattr(self.estimator, "runs_together", RUNS_TOGETHER)

    def working_memory(self, n_people: int, n_features: int) -> float:
        return 4 * n_people * n_features + getattr(self.estimator, "working_memory", lambda *_: 0)(n_people, n_features)

    def batched(self, X: np.ndarray, covariates: Any = None, families: Any = None, sites: Any = None) -> Solver:
        solver = self.estimator.batched(X, **routing.metadata_for(self.estimator, covariates, families, sites))
        groups = group_codes(families, sites, len(X))
        return CalibratedSolver(solver, *groups, self.cutoff, self.horizon or AT_ONCE, self.random_state)

    def _fit_rows(
        self, X: np.ndarray, status: Status, excess: np.ndarray, metadata: dict[str, Any], rows: np.ndarray
    ) -> tuple[Any, float]:
        """The fitted estimator, or None if there is nothing to learn; and its score for an average person."""
        if not is_classifier(self.estimator):
            fitted = routing.fit(self.estimator, X[rows], excess[rows], routing.rows_of(metadata, rows))
            return fitted, float(excess[rows].mean())
        rows = rows[status.weights[rows] > 0]
        if len(np.unique(status.happened[rows])) < 2:
            return None, 0
        takes_weights = np.ptp(status.weights) > 0 and has_fit_parameter(self.estimator, "sample_weight")
        weights = {"sample_weight": status.weights[rows]} if takes_weights else {}
        labels, own = status.happened[rows].astype(int), routing.rows_of(metadata, rows)
        fitted = routing.fit(self.estimator, X[rows], labels, own, **weights)
        return fitted, float(_scores(fitted, 0, X[rows]).mean())


def _scores(fitted: Any, centre: float, X: Any) -> np.ndarray:
    if fitted is None:
        return np.zeros(len(X))
    if is_classifier(fitted) and hasattr(fitted, "decision_function"):
        return _less(np.ravel(fitted.decision_function(X)), centre)
    if hasattr(fitted, "predict_proba"):
        return _less(from_risk(fitted.predict_proba(X)[:, 1].clip(0.001, 0.999), "logit"), centre)
    return _less(np.ravel(fitted.predict(X)), centre)


def _less(scores: np.ndarray, centre: np.ndarray | float) -> np.ndarray:
    """Exactly 0 where they differ by rounding alone."""
    return np.where(np.abs(scores - centre) < 1e-12, 0, scores - centre)


@dataclass(frozen=True)
class CalibratedSolver:
    """`Calibrated` around a regressor's own solver, for partitions with one tested fold."""

    solver: Solver
    families: np.ndarray | None
    sites: np.ndarray | None
    cutoff: float | str | None
    horizon: float
    seed: int | None

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> Answers:
        y, trains = as_events(outcomes), folds == TRAIN_ONLY
        excess, inner = np.zeros(folds.shape), np.full(folds.shape, ABSENT)
        for run, rows in enumerate(trains):
            excess[run, rows] = excess_events(y[run, rows], self.horizon)
        for first, stop in pairwise(shared_partitions(folds)):
            rows = np.flatnonzero(trains[first])
            inner[first:stop, rows] = inner_folds(rows, self.families, self.sites, self.seed)
        final = self.solver(excess, folds)
        scores = np.where(trains, self.solver(excess, inner).predicted, final.predicted)
        for fold in range(inner.max() + 1):
            centre = excess.mean(axis=1, where=trains & (inner != fold), keepdims=True)
            scores = np.where(inner == fold, _less(scores, centre), scores)
        scores = _less(scores, 0)  # the excess of all training people averages 0

        risks, cutoffs, lacks_a_class = np.empty(folds.shape), np.empty((len(y), 1)), np.empty((len(y), 1), bool)
        for run, rows in enumerate(trains):
            status = status_at(y[run, rows], self.horizon)
            intercept, slope = calibrate(scores[run, rows], status)
            risks[run], lacks_a_class[run] = to_risk(intercept + slope * scores[run], "logit"), not status.has_both
            cutoffs[run] = choose_cutoff(self.cutoff, risks[run, rows], scores[run, rows], status).risk
        artefacts = {UNINFORMED: lacks_a_class} | final.artefacts | {CUTOFF: cutoffs}
        return Answers(np.where(folds == 0, risks, np.nan), artefacts, scores)
