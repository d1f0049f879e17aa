"""From a finished model's test to a summary that singles nobody out."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from crosscohort.data.cohort import Cohort, named_columns
from crosscohort.data.features import Encoding, columns_of
from crosscohort.errors import InputError, count
from crosscohort.models.files import FittedModel
from crosscohort.sharing.summary import ModelCard, Outcome, ScaleName, Score, Summary
from crosscohort.stats.disclosure import FEW_VALUES, FEWEST, any_small, coarse
from crosscohort.stats.heldrisks import HeldRisks
from crosscohort.stats.metrics import FISHER_Z, IDENTITY, LOG, UNEXPLAINED, Scale
from crosscohort.stats.risk_metrics import CLASSES
from crosscohort.validation.estimates import METRICS, Scores
from crosscohort.validation.frozen import Frozen
from crosscohort.validation.risk.estimates import RiskScores

QUARTILES, DECILES = [25, 50, 75], list(range(10, 100, 10))
FEWEST_PEOPLE = 4 * FEWEST  # so that so many lie between any two quantiles
SCALE_NAMES: dict[Scale, ScaleName] = {
    IDENTITY: "identity",
    LOG: "log",
    FISHER_Z: "fisher_z",
    UNEXPLAINED: "log_unexplained",
}
EVENTS, SCORES, CLASSIFICATION = "events", "every score", "the scores at the cut-off"


def summarise(frozen: Frozen) -> Summary:
    model, scores, (cohort,) = frozen.model, frozen.assessment.across_sites, frozen.assessment.engine.trial.cohorts
    if len(cohort) < FEWEST_PEOPLE:
        raise InputError(
            f"{count(len(cohort))} are too few for a summary that singles nobody out; {FEWEST_PEOPLE} are needed."
        )
    withheld = _withheld(scores.held, cohort) if isinstance(scores.held, HeldRisks) else []
    names = [
        name for name in scores.names if SCORES not in withheld and not (CLASSIFICATION in withheld and name in CLASSES)
    ]
    levels, predictors = DECILES if len(cohort) >= 10 * FEWEST else QUARTILES, case_mix(model, named_columns(cohort))
    about = model.manifest
    return Summary(
        crosscohort=version("crosscohort"),
        site=cohort.name,
        simulated=cohort.simulated,
        model=ModelCard(
            name=next(iter(frozen.findings.models))[0],
            checksum=model.checksum,
            kind=about["kind"],
            outcome=about["outcome"],
            trained_on=about["cohort"],
            n_trained=about["n_people"],
        ),
        outcome=Outcome.model_validate(
            {"name": cohort.outcome, "kind": cohort.kind, "horizon": cohort.horizon, "time_unit": cohort.time_unit}
        ),
        n=len(cohort),
        n_sites=scores.held.sites.max() + 1,
        events=None if cohort.kind == "continuous" or EVENTS in withheld else cohort.happened.sum(),
        predictors=predictors,
        quantiles=dict(zip(levels, map(coarse, np.percentile(scores.held.predicted, levels)), strict=True)),
        metrics={name: _score(scores, name) for name in names if np.isfinite(scores.value(name))},
        withheld=withheld + [f"predictor {name}" for name, own in predictors.items() if own is None],
    )


def numeric_where_asked(model: FittedModel, table: pd.DataFrame) -> pd.DataFrame:
    """The model's columns, with a formula's yes and no as numbers."""
    parts = [part.estimator.source.values(table) for part in model.parts if part.is_formula]
    table = columns_of(table, list(model.columns))
    return table.assign(**{name: own for part in parts for name, own in part.items() if not model.columns[name]})


def case_mix(model: FittedModel, table: pd.DataFrame) -> dict[str, Any]:
    return Encoding(model.columns).case_mix(numeric_where_asked(model, table))


def _withheld(held: HeldRisks, cohort: Cohort) -> list[str]:
    """Every score depends on the number of events, and those at the cut-off on the four counts on either side of it."""
    happened, spared, risks = cohort.happened, cohort.spared, held.predicted[0].round(12)
    if any_small([happened.sum(), spared.sum()]):
        return [EVENTS, SCORES]
    by_risk = [
        (group & (risks == own)).sum() for own in np.unique(risks)[: FEW_VALUES + 1] for group in (happened, spared)
    ]
    if len(np.unique(risks)) <= FEW_VALUES and any_small(by_risk):
        return [SCORES]
    cells = [(group & side).sum() for group in (happened, spared) for side in (held.flagged[0], ~held.flagged[0])]
    return [CLASSIFICATION] * any_small(cells)


def off_the_ends(share: float, n_people: int) -> float:
    """A share of 0 or 1 has no logit, and moves by half a person."""
    return float(np.clip(share, 0.5 / n_people, 1 - 0.5 / n_people))


def _score(scores: Scores, name: str) -> Score:
    """Standard errors are those behind a study's intervals; a correlation has Fisher's."""
    estimate, scale = scores.estimate(name), SCALE_NAMES[METRICS[name].scale]
    error: Any = scores.standard_error(name)
    if isinstance(scores, RiskScores) and METRICS[name].size:
        share = off_the_ends(estimate.value, estimate.n)
        scale, error = "logit", (scores.size(name) * share * (1 - share)) ** -0.5
    elif isinstance(scores, RiskScores) and name == "oe_ratio":
        share = off_the_ends(scores.value("observed_risk"), estimate.n)
        error = np.sqrt((1 - share) / (share * scores.size("observed_risk")))
    elif scale == "fisher_z":
        n_spare = scores.n_families - 3 - scores.held.sites.max() * name.endswith("within_site")
        error = np.sqrt((1.06 if name == "spearman" else 1) / max(n_spare, 1))
    low, high, error = (coarse(own, 8) if np.isfinite(own) else None for own in (estimate.low, estimate.high, error))
    return Score(value=coarse(estimate.value, 8), low=low, high=high, standard_error=error or None, scale=scale)
