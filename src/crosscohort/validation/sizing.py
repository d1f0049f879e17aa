"""How many people an external validation of each model would need, to go by its hardest test so far."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from crosscohort.data.cohort import Cohort
from crosscohort.stats import sample_size
from crosscohort.validation.findings import COLUMNS
from crosscohort.validation.lookup import hardest, of_trial, pick, tested_cohort, untouched


def validation_sizes(tables: dict[str, pd.DataFrame], cohorts: Sequence[Cohort]) -> pd.DataFrame:
    """A row for each model and training cohort."""
    by_name, rows = {cohort.name: cohort for cohort in cohorts}, []
    for test in _typical_tests(tables["summary"]):
        cohort = by_name[tested_cohort(test)]
        sizes = _of_correlation(test) if cohort.kind == "continuous" else _of_risks(test, tables, cohort)
        rows.append(test._asdict() | sizes)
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


def _of_risks(test: Any, tables: dict[str, pd.DataFrame], cohort: Cohort) -> dict[str, Any]:
    """For the event by the horizon, with the loss to follow-up of the tested cohort."""
    auc = pick(of_trial(tables["metrics"], test), test=test.test, metric=test.metric.replace("c_index", "auc"))
    if auc is None or not (cohort.happened.any() and cohort.spared.any()):
        return {}
    people = sample_size.FollowUp.of(cohort.events, cohort.risk_horizon)
    risks = of_trial(tables["predictions"], test)["predicted"].to_numpy(float)
    return auc._asdict() | {
        "risk": people.risk,
        "lost": np.mean(~(cohort.happened | cohort.spared)),
        "n_to_detect": sample_size.to_detect_auc(auc.value, people),
        "n_to_detect_low": sample_size.to_detect_auc(auc.low, people),
        "n_for_score": sample_size.to_pin_auc(auc.value, people),
        "n_for_oe_ratio": sample_size.to_pin_oe_ratio(people),
        "n_for_slope": sample_size.to_pin_slope(risks, people),
    }
