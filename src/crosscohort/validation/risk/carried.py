"""Finished models applied to a new cohort: as they are, and after each update."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crosscohort.data.cohort import Cohort
from crosscohort.models.risk.calibration import from_risk, shift_to, to_risk
from crosscohort.models.routing import final_step
from crosscohort.stats.missing import column_means
from crosscohort.stats.splits import ABSENT, codes, deal_folds, each_split
from crosscohort.stats.survival import overall_rate
from crosscohort.validation.engine import require_finite
from crosscohort.validation.risk.lineup import Lineup
from crosscohort.validation.trials import PARTITIONS, Trial, generator

BASELINE_FOLDS = 10


class Forecast(NamedTuple):
    """scores, risks : (n_people,) of the new cohort."""

    scores: np.ndarray
    risks: np.ndarray
    cutoff: float | np.ndarray


@dataclass(frozen=True)
class Carried:
    """`fitted` has the models of the trial's first cohort, or the published ones; bases come first."""

    lineup: Lineup
    fitted: Mapping[str, Any]
    trial: Trial
    seed: int

    @property
    def _new(self) -> Cohort:
        return self.trial.cohorts[-1]

    def after(self, update: str) -> dict[str, Forecast]:
        """For the models that the update suits; "" is none."""
        if update.startswith("centre"):
            chosen = self._new.centre_on if update == "centre" else None
            return self._forecasts(np.ones(len(self._new), dtype=bool) if chosen is None else chosen)
        change = {"percentile": self._at_percentile, "baseline": self._with_new_baseline}.get(update)
        changed = {
            name: change(final_step(self.fitted[name]), own) if change else own for name, own in self._untouched.items()
        }
        return {name: own for name, own in changed.items() if own is not None}

    @cached_property
    def _untouched(self) -> dict[str, Forecast]:
        return self._forecasts(None)

    def _forecasts(self, centre_on: np.ndarray | None) -> dict[str, Forecast]:
        found: dict[str, Forecast] = {}
        for name, model in self.fitted.items():
            if bases := self.lineup.bases(name):
                X = np.column_stack([found[base].scores for base in bases])
            else:
                X = self.lineup.inputs(name, self._new)
                if centre_on is not None:
                    X = X + np.nan_to_num(self._derivation_means(name) - column_means(X[centre_on])).astype(X.dtype)
            scores, last = model.decision_function(X), final_step(model)
            found[name] = Forecast(require_finite(scores), last.risk_of(scores), last.cutoff_)
        return found

    def _derivation_means(self, name: str) -> np.ndarray:
        if self.trial.is_test_only:
            source = self.fitted[name].source
            return np.array([source.known_means[term] for term in source.coefficients])
        return column_means(self.lineup.inputs(name, self.trial.cohorts[0]))

    def _at_percentile(self, model: Any, forecast: Forecast) -> Forecast | None:
        """A published formula comes with no distribution of risks, so its cut-off is at no known percentile."""
        if np.isnan(model.percentile_):
            return None
        return forecast._replace(cutoff=float(np.percentile(forecast.risks, model.percentile_)))

    def _with_new_baseline(self, model: Any, forecast: Forecast) -> Forecast:
        """Each person's risk is shifted by what the other folds of the new cohort call for."""
        own = slice(-len(self._new), None)
        families, tested, y = codes(self.trial.families[own]), self.trial.scored[own], self._new.events
        n_folds, rng = min(BASELINE_FOLDS, families.max() + 1), generator(self.seed, PARTITIONS)
        folds = deal_folds(n_folds, 1, families, codes(self.trial.sites[own]), rng, self._new.happened)[0]
        predictor, risks = from_risk(forecast.risks, model.link), forecast.risks.copy()
        cutoffs, is_fixed = np.full(len(risks), forecast.cutoff), model.cutoff not in (None, "adaptive")
        for _, train, test in each_split(np.where(tested, folds, ABSENT)):
            rate = overall_rate(y[train], self._new.risk_horizon)
            shift = shift_to(rate, predictor[train], model.link)
            risks[test] = to_risk(predictor[test] + shift, model.link)
            if not is_fixed:  # it marks a place among the risks, and moves with them
                cutoffs[test] = to_risk(from_risk(cutoffs[test], model.link) + shift, model.link)
        return Forecast(forecast.scores, risks, cutoffs)
