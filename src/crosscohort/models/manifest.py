"""What a model file says of a model besides its options and arrays. See docs/model-files.md."""

from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from crosscohort.data.cohort import Cohort
from crosscohort.data.features import Encoding
from crosscohort.data.outcomes import Duration
from crosscohort.stats.disclosure import coarse, rounded_range

FORMAT = 3

# What a file of an earlier format lacks, and a formula has not.
UNKNOWN: dict[str, Any] = {
    "outcome_kind": "continuous",
    "time_unit": "",
    "battery": [],
    "adjust_for": [],
    "labels": [],
    "validation": [],
    "name": "",
    "population": "",
    "simulated": False,
} | dict.fromkeys(("horizon", "cohort", "n_people", "n_events", "outcome_mean", "outcome_range"))
UNKNOWN |= dict.fromkeys(("columns", "values", "edge_order", "atlas"))
UNKNOWN |= {name: {} for name in ("ranges", "codes", "unseen", "case_mix")}
VALIDATED = ("oe_ratio", "calibration_slope", "r2", "mae")  # besides the deciding score


def of_outcome(kind: str | None, outcome: str, follow_up: Duration | None, outcome_kind: str) -> dict[str, Any]:
    horizon, time_unit = follow_up or (None, "")
    own = {"format": FORMAT, "crosscohort": version("crosscohort"), "kind": kind, "outcome": outcome}
    return own | UNKNOWN | {"outcome_kind": outcome_kind, "horizon": horizon, "time_unit": time_unit}


def of_training(cohort: Cohort, y: np.ndarray) -> dict[str, Any]:
    """`y` is what the model learned: the outcome after any adjustment."""
    found = {
        "cohort": cohort.name,
        "population": cohort.population,
        "n_people": len(cohort),
        "battery": list(cohort.tests),
    }
    if cohort.kind == "continuous":
        found |= {"outcome_mean": float(y.mean()), "outcome_range": rounded_range(y)}
    else:
        found |= {"n_events": int(cohort.happened.sum()), "outcome_mean": cohort.risk}
    return found | {"simulated": cohort.simulated}


def of_table(encoding: Encoding, table: pd.DataFrame) -> dict[str, Any]:
    described = {name: getattr(encoding, name)(table) for name in ("ranges", "codes", "unseen", "case_mix")}
    return {
        "n_features": len(encoding.names),
        "labels": encoding.names,
        "columns": dict(encoding.categories),
    } | described


def of_edges(cohort: Cohort) -> dict[str, Any]:
    found: dict[str, Any] = {"n_features": cohort.X.shape[1], "labels": list(cohort.feature_order)}
    if layout := cohort.layout:
        atlas = {"name": cohort.atlas.name if cohort.atlas else "", "n_nodes": layout.n_nodes}
        found |= {"values": layout.values, "edge_order": layout.edge_order, "atlas": atlas}
    return found


def of_validation(tests: pd.DataFrame, metrics: pd.DataFrame) -> list[dict[str, Any]]:
    """A model's untouched `tests`, each with its deciding score, and from `metrics` its calibration and error."""
    keys, found = ["scheme", "test"], []
    for _, test in tests.dropna(subset="value").iterrows():
        own = metrics[(metrics[keys] == test[keys]).all(axis=1) & metrics["metric"].isin(VALIDATED)]
        rows = pd.concat([test.to_frame().T, own]).set_index("metric")[["value", "low", "high"]].astype(float)
        scores = {
            name: [coarse(figure) if np.isfinite(figure) else None for figure in row] for name, row in rows.iterrows()
        }
        p = None if np.isnan(test["p"]) else coarse(test["p"])
        found.append({"scheme": test["scheme"], "test": test["test"], "n": int(test["n"]), "p": p, "scores": scores})
    return found
