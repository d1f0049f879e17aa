"""Finding things for a set of `tests`: rows of the summary, each a model in a trial."""

import numpy as np
import pandas as pd
from scipy import stats

from crosscohort.report.lookup import has_permutations, with_outcome
from crosscohort.stats.significance import LEVEL
from crosscohort.validation.findings import TRIAL, Findings
from crosscohort.validation.lookup import untouched
from crosscohort.validation.trials import PUBLISHED
from crosscohort.wording import listed

CHANCE = 0.5
USEFUL = 0.6  # below this, a ranking is called barely better than chance
MOST_APART = 2  # trained models that each get a verdict of their own


def verdict_groups(findings: Findings) -> list[pd.DataFrame]:
    """The untouched tests of each published model, and of the trained ones: singly if few, and else together."""
    tests = untouched(findings.summary)
    is_trained = ~tests["model"].isin([name for name, cohort in findings.models if cohort == PUBLISHED])
    is_joint = is_trained & (tests.loc[is_trained, "model"].nunique() > MOST_APART)
    return [own for _, own in tests.groupby(tests["model"].mask(is_joint, ""), sort=False)]


def trial_keys(tests: pd.DataFrame) -> list[str]:
    """The columns that tell these tests' trials apart. For left-out sites, `test` is not the same in every table."""
    return ["train", "scheme"] if (tests["scheme"] == "leave-site-out").all() else TRIAL


def of_tests(table: pd.DataFrame, tests: pd.DataFrame, **values: str) -> pd.DataFrame:
    """The table's rows from these tests that have these values. Of scores by site, only the pooled ones."""
    keys = ["model", *(TRIAL if "p" in table else trial_keys(tests))]
    keys = [key for key in keys if key in table and key not in values]
    for key, value in values.items():
        table = table[table[key] == value]
    return table.merge(tests[keys].drop_duplicates(), on=keys)


def chance_of_chance(findings: Findings, tests: pd.DataFrame) -> np.ndarray:
    """The permutation p; without one, the level at which the interval would just reach chance. It is never shown.

    A p that beat every permutation is only a bound, which no correction could pass, so the interval may lower it.
    """
    lead, reach = tests["value"] - CHANCE, (tests["value"] - tests["low"]).clip(lower=1e-9)
    p = 2 * stats.norm.sf(stats.norm.isf(LEVEL / 2) * lead / reach)
    if has_permutations(findings):
        p = np.where(tests["p"] < 1.5 / (1 + findings.protocol.permutations), np.fmin(p, tests["p"]), tests["p"])
    return np.where(lead > 0, np.nan_to_num(p, nan=1), 1)


def outcome_name(findings: Findings, cohorts: pd.Series) -> str:
    table = with_outcome(findings)
    return listed(list(table.loc[table["cohort"].isin(cohorts), "outcome"].unique()))


def tested_cohorts(tests: pd.DataFrame) -> pd.Series:
    return tests["test"].where(tests["scheme"].str.startswith("external"), tests["train"])


def left_out_for_gaps(findings: Findings) -> pd.Series:
    """How many people of each cohort lacked a value that the study needs."""
    out = findings.exclusions.loc[lambda own: (own["scope"] == "study") & own["reason"].str.endswith(" is missing")]
    return out.groupby("cohort").size().reindex(findings.tables["cohorts"]["cohort"], fill_value=0)


def by_when(findings: Findings) -> str:
    return f" within {findings.horizon}" * bool(findings.horizon)
