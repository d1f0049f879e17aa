"""The cohorts themselves: who they are, how their events unfold, and how they differ."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from crosscohort.data.cohort import Cohort, named_columns
from crosscohort.data.features import Encoding, columns_of
from crosscohort.data.tables import column_key
from crosscohort.stats.significance import q_values
from crosscohort.validation.assessment import Row
from crosscohort.validation.trials import Plan

MOST_VARIABLES = 60
FOLLOW_UP, SURVIVAL = "follow-up", "time to the event (log-rank)"


def _variables(cohorts: Sequence[Cohort], hidden: str | None) -> list[pd.DataFrame]:
    """For each cohort, the named columns that all have, with a column for each category."""
    tables = [named_columns(cohort).rename(columns=str) for cohort in cohorts]
    shared = set.intersection(*(set(map(column_key, table)) for table in tables))
    names = [name for name in tables[0] if column_key(name) in shared and name != hidden][:MOST_VARIABLES]
    encoding = Encoding.of([columns_of(table, names) for table in tables])
    found = [pd.DataFrame(encoding.encode(table), columns=encoding.names) for table in tables]
    if cohorts[0].kind == "time-to-event":
        found = [table.assign(**{FOLLOW_UP: cohort.y["time"]}) for table, cohort in zip(found, cohorts, strict=True)]
    return found


def compare_cohorts(plan: Plan, fold_column: str | None) -> dict[str, pd.DataFrame]:
    cohorts = [people.cohort for people in plan.cohorts]
    tables = dict(zip((cohort.name for cohort in cohorts), _variables(cohorts, fold_column), strict=True))
    is_share = {
        name: all(own[name].dropna().isin((0, 1)).all() for own in tables.values()) for name in tables[cohorts[0].name]
    }
    characteristics: list[Row] = []
    contrasts: list[Row] = []
    for cohort in cohorts:
        table, event = tables[cohort.name], cohort.events["event"]
        for group, own in (("all", table), ("no event", table[~event]), ("event", table[event])):
            characteristics += [
                {"cohort": cohort.name, "group": group, "variable": name, "n": len(own), "missing": column.isna().sum()}
                | {"mean": column.mean(), "sd": np.nan if is_share[name] else column.std(), "is_share": is_share[name]}
                for name, column in own.items()
            ]
        predictors = table.drop(columns=FOLLOW_UP, errors="ignore")
        contrasts += _differences(predictors[event], predictors[~event], cohort=cohort.name, other="")
    for ours, theirs in combinations(cohorts, 2):
        if frozenset((ours.name, theirs.name)) not in plan.overlaps:
            contrasts += _differences(tables[ours.name], tables[theirs.name], cohort=ours.name, other=theirs.name)
            contrasts.append({"cohort": ours.name, "other": theirs.name} | _of_outcomes(ours, theirs))
    differences = pd.DataFrame(contrasts, columns=["cohort", "other", "variable", "difference", "p"])
    found = {
        "characteristics": pd.DataFrame(characteristics),
        "differences": differences.assign(q=q_values(differences["p"])),
    }
    if cohorts[0].kind == "time-to-event":
        found["survival"] = pd.concat(map(_kaplan_meier, cohorts))
    return found


def _differences(ours: pd.DataFrame, theirs: pd.DataFrame, **labels: str) -> Iterator[Row]:
    """In SDs, with Welch's p."""
    for name in ours:
        first, second = ours[name].dropna(), theirs[name].dropna()
        difference, p, spread = np.nan, np.nan, np.sqrt((first.var() + second.var()) / 2)
        if spread > 0:
            summaries = [figure for own in (first, second) for figure in (own.mean(), own.std(), len(own))]
            difference = (first.mean() - second.mean()) / spread
            p = stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue
            if pd.concat([first, second]).isin((0, 1)).all():  # Welch's test fails for a rare yes in a small group
                p = stats.fisher_exact([[own.sum(), len(own) - own.sum()] for own in (first, second)]).pvalue
        yield labels | {"variable": name, "difference": difference, "p": p}


def _of_outcomes(*pair: Cohort) -> Row:
    if pair[0].kind == "binary":
        return next(_differences(*(pd.DataFrame({pair[0].outcome: cohort.y}) for cohort in pair)))
    return {"variable": SURVIVAL, "p": stats.logrank(*map(_censored, pair)).pvalue}


def _censored(cohort: Cohort) -> stats.CensoredData:
    return stats.CensoredData.right_censored(cohort.y["time"], ~cohort.y["event"])


def _kaplan_meier(cohort: Cohort) -> pd.DataFrame:
    curve = stats.ecdf(_censored(cohort)).sf
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # there is no interval at 0 or 1
        low, high = curve.confidence_interval(method="log-log")
    at_risk = len(cohort) - np.sort(cohort.y["time"]).searchsorted(curve.quantiles)
    columns = {"survival": curve.probabilities, "low": low.probabilities, "high": high.probabilities}
    return pd.DataFrame({"cohort": cohort.name, "time": curve.quantiles, "at_risk": at_risk} | columns)
