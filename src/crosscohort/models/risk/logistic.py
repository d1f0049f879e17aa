"""Plain and ridge logistic regression."""

from collections.abc import Sequence

import numpy as np

from crosscohort.models.contract import candidates, check_choice
from crosscohort.models.risk.sample import Sample
from crosscohort.models.risk.table import RESCUE_PENALTY, Assess, Linear, Setting, TableModel
from crosscohort.stats.logistic import fit_logistic

CS = tuple(2.0**power for power in range(-6, 5))


class Logistic(TableModel):
    """Minimise the log loss of the event by the horizon + |weights|² / 2C, with both classes weighted alike.

    People lost before the horizon are made up for by weights. Risks are calibrated by inner cross-validation.

    Parameters
    ----------
    penalty : str
        `"ridge"`, or `"none"` for plain logistic regression.
    C : float or list of float
        The inverse of the ridge penalty. A list is tuned by inner 5-fold cross-validation on the AUC.
    cutoff : float or str, optional
        The risk from which someone is high-risk. `"adaptive"` is a percentile of risk, chosen by inner
        cross-validation on balanced accuracy. By default, the training people's mean risk.
    oversample : bool
        Add ADASYN's synthetic cases of the rarer class.
    impute : str
        How a missing predictor is filled. `"conditional"` takes its mean given the person's other predictors, and
        `"neighbours"` the median of the 7 nearest training people, which no model file can hold.
    horizon : float, optional
        By when the risk is asked. By default the cohort's, and outside a validation the median time.
    random_state : int
        Seeds the inner folds and the synthetic cases.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        Calibrated log odds ratios, per unit of each predictor.
    cutoff_ : float
        The risk from which someone is high-risk.
    """

    def __init__(
        self,
        penalty: str = "ridge",
        C: float | Sequence[float] = CS,
        cutoff: float | str | None = None,
        oversample: bool = False,
        impute: str = "conditional",
        horizon: float | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.cutoff = cutoff
        self.oversample = oversample
        self.impute = impute
        self.horizon = horizon
        self.random_state = random_state

    def check_options(self) -> None:
        super().check_options()
        check_choice(self, "penalty", ["ridge", "none"])
        if not np.array_equal(candidates(self.C, "C"), CS) and self.penalty == "none":
            raise ValueError('C sets the penalty, so drop it or penalty = "none".')

    @property
    def tuned(self) -> tuple[str, ...]:
        return ("C",) if self.penalty == "ridge" else ()

    def _search(self, assess: Assess) -> Setting:
        return assess([(C,) for C in candidates(self.C, "C")] if self.tuned else [()])

    def _scorers(self, sample: Sample, settings: Sequence[Setting]) -> list[Linear]:
        return logistic_scorers(sample, [1 / setting[0] if setting else 0 for setting in settings])


def logistic_scorers(sample: Sample, penalties: Sequence[float]) -> list[Linear]:
    data = sample.X, sample.status.happened, sample.balanced_weights
    coefficients, converged = fit_logistic(*data, penalties)
    if not converged.all():
        coefficients[~converged] = fit_logistic(*data, [RESCUE_PENALTY]).coefficients
    return [Linear(own[1:], is_settled) for own, is_settled in zip(coefficients, converged, strict=True)]
