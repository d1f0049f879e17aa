"""Whether a model can be carried from one cohort to another: their features and columns must mean the same."""

from collections.abc import Sequence

import pandas as pd
from pandas.api.types import is_numeric_dtype

from crosscohort.data.cohort import Cohort
from crosscohort.data.text import plain_name
from crosscohort.data.twins import misalignment
from crosscohort.errors import InputError, some


def _both(*pair: Cohort) -> str:
    return "Cohorts '{}' and '{}'".format(*sorted(cohort.name for cohort in pair))


def refuse_misaligned(*pair: Cohort) -> None:
    (first, second), both = sorted(pair, key=lambda cohort: cohort.name), _both(*pair)
    if first.X.shape[1] != second.X.shape[1]:
        raise InputError(f"{both} have {first.X.shape[1]:,} and {second.X.shape[1]:,} features. Use one atlas.")
    shared = set(first.feature_order) & set(second.feature_order)
    if any(a != b and {a, b} & shared for a, b in zip(first.feature_order, second.feature_order, strict=False)):
        raise InputError(f"{both} have their labels in different orders. Give them one order, or one `atlas`.")
    if first.layout and second.layout and (first.layout.values == "other") != (second.layout.values == "other"):
        raise InputError(f'{both} hold different things: only one has values = "other".')
    if (r := misalignment(first.X, second.X)) is not None:
        raise InputError(
            f"{both} do not line up: their mean connectomes correlate at {r:.2f}. The likely cause is another "
            "edge order (`edge_order`) or node order in one of them."
        )


def respelt(covariates: pd.DataFrame, model: pd.DataFrame) -> pd.DataFrame:
    """The covariates, with each category spelt as in `model` where they differ only in case or spacing."""
    covariates = covariates.copy()
    for name in covariates.columns.intersection(model.columns):
        if not is_numeric_dtype(covariates[name]):
            spelling = {plain_name(level): level for level in model[name].dropna().unique()}
            known = {level: spelling.get(plain_name(level), level) for level in covariates[name].dropna().unique()}
            covariates[name] = covariates[name].astype(object).map(known)
    return covariates


def refuse_unlike_columns(train: Cohort, test: Cohort, adjust_for: Sequence[str], checked: Sequence[str]) -> None:
    """An adjustment learned on one coding would silently do nothing on another. New sites are to be expected."""
    theirs = respelt(test.covariates, train.covariates)
    for name in (*adjust_for, *checked):
        ours, own = train.covariates[name].dropna(), theirs[name].dropna()
        if len(ours) and len(own) and is_numeric_dtype(ours) != is_numeric_dtype(own):
            raise InputError(
                f"{_both(train, test)}: '{name}' holds numbers in one and text in the other. Code it alike."
            )
        is_site = test.sites is not None and own.astype(str).tolist() == test.sites.tolist()
        if name in adjust_for and not is_numeric_dtype(own) and not is_site and (new := set(own) - set(ours)):
            raise InputError(
                f"adjust_for: '{name}' is {some(sorted(map(str, new)))} in cohort '{test.name}', but only "
                f"{some(sorted(map(str, set(ours))))} in '{train.name}'. Code it alike, or drop those people."
            )
