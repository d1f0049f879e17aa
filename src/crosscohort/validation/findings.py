"""What a validation found: all that the report and the results folder are made from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from crosscohort.data.atlas import Atlas
from crosscohort.data.outcomes import Duration, OutcomeKind
from crosscohort.models.base.model import BaseModel
from crosscohort.models.files import FittedModel
from crosscohort.validation.protocol import Protocol

TRIAL = ["train", "test", "scheme"]
_ESTIMATE = ["metric", "value", "low", "high"]
_COUNTS = ["tp", "tn", "fp", "fn", "lost"]
_SIZES = ["n", "n_families", "n_sites", "n_features", "n_incomplete"]
_SAMPLES = ["events_per_variable", "n_train", "n_samples"]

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
    "companions": ["model", "companion", *TRIAL, *_ESTIMATE, "lead", "p", "n"],
    "base_models": ["base_model", "output", "n_trained", "r", "n_held_out"],
    "external_sites": ["model", *TRIAL, "site", *_ESTIMATE, "n"],
    "fits": ["model", *TRIAL, "artefact", "n_fits", "mean", "min", "median", "max"],
    "cohorts": ["cohort", "role", "outcome", *_SIZES, "mean", "sd", "n_events", "n_lost"],
    "participants": ["cohort", "id", "site"],
    "twins": ["cohort", "id", "other_cohort", "other_id", "r"],
    # For brain maps.
    "map_edges": ["model", "cohort", "node", "other_node", "weight"],
    "map_regions": ["model", "cohort", "node", "name", "network", "positive", "negative"],
    "map_blocks": ["model", "cohort", "network", "other_network", "mean", "positive", "negative", "p", "q"],
    "map_conjunction": ["model", "network", "other_network", "mean", "q_largest", "q_smallest", "in_all", "in_any"],
    "map_similarity": ["model", "cohort", "other", "scale", "r", "p_permuted", "r_cortex", "p_spin"],
    "map_signs": ["model", "cohort", "other", "scale", "r_positive", "r_negative", "z", "p", "n"],
    "map_hierarchy": ["model", "cohort", "edges", "mean"],
    "map_outputs": ["model", "cohort", "output", "weight"],
    "map_adjustment": ["model", "cohort", "r"],
    # For binary and time-to-event outcomes alone.
    "classification": ["model", *TRIAL, *_COUNTS, "cutoff", "observed_risk", "expected_risk"],
    "curves": ["model", *TRIAL, "curve", "x", "y", "low", "high"],
    "relevance": ["model", "train", "feature", "mean", "sd", "same_sign", "n_fits"],
    "coefficients": ["model", "cohort", "feature", "scale", "value", "low", "high", "p_proportional", "q_proportional"],
    "algorithms": ["model", "train", "scheme", "metric", "mean", "sd", "mean_rank", "statistic", "p", "n_blocks"],
    "characteristics": ["cohort", "group", "variable", "n", "missing", "mean", "sd", "is_share"],
    "differences": ["cohort", "other", "variable", "difference", "p", "q"],
    "survival": ["cohort", "time", "at_risk", "survival", "low", "high"],
    "events_per_variable": ["model", "train", "test", *_SAMPLES, "metric", "value", "p10", "p90"],
}


class Ledger:
    """The tables of `COLUMNS`, as they fill."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Any]] = defaultdict(list)

    def add(self, table: str, labels: Mapping[str, Any], rows: Iterable[Mapping[str, Any]] | pd.DataFrame) -> None:
        """`labels` go into every row that does not have them."""
        if isinstance(rows, pd.DataFrame):
            self._parts[table] += [rows.assign(**{k: v for k, v in labels.items() if k not in rows})] * (len(rows) > 0)
        else:
            self._parts[table] += [{**labels, **row} for row in rows]

    def table(self, name: str) -> pd.DataFrame:
        parts = self._parts[name]
        if parts and isinstance(parts[0], pd.DataFrame):
            return pd.concat(parts, ignore_index=True).reindex(columns=COLUMNS[name])
        return pd.DataFrame(parts, columns=COLUMNS[name])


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
    outcome_kind: OutcomeKind
    horizon: Duration | None
    atlas: Atlas | None = None
    base_models: dict[str, BaseModel] = field(default_factory=dict)

    @property
    def summary(self) -> pd.DataFrame:
        """The deciding metric of each model in each test, hardest test first."""
        return self.tables["summary"]
