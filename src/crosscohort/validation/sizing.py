"""How many people an external validation of each model would need, to go by its hardest test so far."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from crosscohort.stats import sample_size
from crosscohort.validation.findings import COLUMNS
from crosscohort.validation.lookup import hardest, of_trial, pick, tested_cohort, untouched


def validation_sizes(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each model and training cohort."""
    rows = [
        test._asdict() | (_of_correlation(test) if test.metric.startswith("pearson") else _of_risks(test, tables))
        for test in _typical_tests(tables["summary"])
    ]
    return pd.DataFrame(rows, columns=COLUMNS["validation_size"]).dropna(subset="n_for_score")


def _typical_tests(summary: pd.DataFrame) -> Iterator[Any]:
    """Of several that are equally hard, the middle one, or the worse of the middle two."""
    for _, own in untouched(summary).dropna(subset="value").groupby(["model", "train"], sort=False):
        tests = list(hardest(own).sort_values("value", kind="stable").itertuples())
        yield tests[(len(tests) - 1) // 2]


def _of_correlation(test: Any) -> dict[str, Any]:
    return {
        "n_to_detect": sample_size.to_detect_correlation(test.value),
        "n_to_detect_low": sample_size.to_detect_correlation(test.low),
        "n_for_score": sample_size.to_pin_correlation(test.value),
    }


def _of_risks(test: Any, tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    """The event by the horizon is taken as binary, and those who will be lost before it are added on."""
    auc = pick(of_trial(tables["metrics"], test), test=test.test, metric=test.metric.replace("c_index", "auc"))
    cohort = pick(tables["cohorts"], cohort=tested_cohort(test))
    risk, lost = cohort.mean, cohort.n_lost / cohort.n
    if auc is None or not 0 < risk < 1:
        return {}
    sizes = {
        "n_to_detect": sample_size.to_detect_auc(auc.value, risk),
        "n_to_detect_low": sample_size.to_detect_auc(auc.low, risk),
        "n_for_score": sample_size.to_pin_auc(auc.value, risk),
        "n_for_oe_ratio": sample_size.to_pin_oe_ratio(risk),
        "n_for_slope": sample_size.to_pin_slope(of_trial(tables["predictions"], test)["predicted"].to_numpy(float)),
    }
    return auc._asdict() | {"risk": risk, "lost": lost} | {key: np.ceil(n / (1 - lost)) for key, n in sizes.items()}
