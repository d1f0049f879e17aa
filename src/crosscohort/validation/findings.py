"""What a validation found: all that the report and the results folder are made from."""

from dataclasses import dataclass

import pandas as pd

from crosscohort.models.files import FittedModel
from crosscohort.validation.protocol import Protocol

TRIAL = ["train", "test", "scheme"]
_ESTIMATE = ["metric", "value", "low", "high"]

MAIN_TABLES = ("metrics", "predictions", "exclusions")
COLUMNS = {
    "metrics": ["model", *TRIAL, *_ESTIMATE, "p", "n"],
    "predictions": ["model", *TRIAL, "id", "observed", "predicted"],
    "exclusions": ["cohort", "id", "reason", "scope"],
    "summary": ["model", *TRIAL, *_ESTIMATE, "p", "n", "design"],
    "null": ["model", *TRIAL, "metric", "value"],
    "baselines": ["baseline", *TRIAL, *_ESTIMATE, "n"],
    "confounds": ["model", *TRIAL, "confound", "quantity", *_ESTIMATE, "n"],
    "subgroups": ["model", *TRIAL, "subgroup", "level", *_ESTIMATE, "n"],
    "comparisons": ["model", "other", *TRIAL, *_ESTIMATE, "p", "q", "n"],
    "external_sites": ["model", *TRIAL, "site", *_ESTIMATE, "n"],
    "fits": ["model", *TRIAL, "artefact", "n_fits", "mean", "min", "median", "max"],
    "cohorts": ["cohort", "role", "outcome", "n", "n_families", "n_sites", "n_features", "n_incomplete", "mean", "sd"],
    "participants": ["cohort", "id", "site"],
    "twins": ["cohort", "id", "other_cohort", "other_id", "r"],
}


@dataclass(repr=False)
class Findings:
    """`tables` has a DataFrame for every other name in `COLUMNS`; `models` are fitted, by (model, cohort)."""

    metrics: pd.DataFrame
    predictions: pd.DataFrame
    exclusions: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    models: dict[tuple[str, str], FittedModel]
    notes: list[str]
    protocol: Protocol
    adjust_for: list[str]
    seed: int
    simulated: bool

    @property
    def summary(self) -> pd.DataFrame:
        """The deciding metric of each model in each test, hardest test first."""
        return self.tables["summary"]
