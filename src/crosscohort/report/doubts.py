"""What speaks against a result in more than one kind of report."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from crosscohort.report.lookup import site_scores
from crosscohort.report.words import METRIC_NAMES, chance_of, number
from crosscohort.validation.findings import Findings
from crosscohort.validation.lookup import of_trial
from crosscohort.wording import count

FEW_SITES = 3
ONLY_WITHIN = "It was tested only within the cohort that trained it. Another site or cohort is a harder test."
CALIBRATION = {"oe_ratio": ("too high", "too low"), "calibration_slope": ("too extreme", "too close together")}


def miscalibrated(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows of a metric in `CALIBRATION` whose interval excludes 1, each with what its risks are as `fault`."""
    off = scores[scores["metric"].isin(CALIBRATION) & ((scores["high"] < 1) | (scores["low"] > 1))]
    faults = ["no guide at all" if row.value < 0 else CALIBRATION[row.metric][row.low > 1] for row in off.itertuples()]
    return off.assign(fault=faults)


def of_few_sites(findings: Findings, row: Any) -> Iterator[str]:
    if row.scheme == "leave-site-out" and (n_sites := len(site_scores(findings, row))) <= FEW_SITES:
        yield f"With only {count(n_sites, 'site')} scored, intervals are wide: how much sites differ is hardly known."


def of_subgroups(findings: Findings, row: Any) -> Iterator[str]:
    subgroups = of_trial(findings.tables["subgroups"], row).dropna(subset="low")
    for (name, metric), own in subgroups.groupby(["subgroup", "metric"], sort=False):
        highest, lowest = next(own.nlargest(1, "low").itertuples()), next(own.nsmallest(1, "high").itertuples())
        is_deciding = metric.startswith(row.metric.partition("_")[0]) and len(own) > 1
        if is_deciding and own["value"].max() - chance_of(metric) < (row.value - chance_of(metric)) / 3:
            yield (
                f"Within each {name}, the {METRIC_NAMES[metric]} is at most {number(own['value'].max())}, so the "
                "model may do no more than tell those groups apart."
            )
        if highest.low > lowest.high:
            yield (
                f"The {METRIC_NAMES[metric]} differs by {name}: {number(highest.value, metric)} for {highest.level}, "
                f"{number(lowest.value, metric)} for {lowest.level}."
            )
