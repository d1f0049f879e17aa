"""The answer in plain words: how well, how sure, against which baseline, and what speaks against it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosscohort.errors import count
from crosscohort.models.contract import UNINFORMED
from crosscohort.report.words import (
    METRIC_NAMES,
    interval,
    listed,
    number,
    of_trial,
    p_phrase,
    pick,
    trial_name,
    with_interval,
)
from crosscohort.stats.significance import q_values
from crosscohort.validation.enrolment import POOLED
from crosscohort.validation.findings import Findings

LEVEL = 0.05
WHERE = {"external": "in another cohort", "leave-site-out": "at sites it has not seen", "cv": "in held-out people"}


@dataclass(frozen=True)
class Verdict:
    """`tone` is "yes", "mixed", "no" or "open"."""

    model: str
    tone: str
    headline: str
    evidence: list[str]
    doubts: list[str]


def predicts(row: Any) -> bool:
    return bool(row.p < LEVEL and row.value > 0)


def hardest(findings: Findings) -> list[Any]:
    """The summary's rows from the hardest scheme that was run."""
    summary = findings.summary
    return list(summary[summary["scheme"] == summary["scheme"].iloc[0]].itertuples())


def outcome_of(findings: Findings, cohort: str) -> str:
    outcome = pick(findings.tables["cohorts"], cohort=cohort).outcome
    return outcome + f" (adjusted for {listed(findings.adjust_for)})" * bool(findings.adjust_for)


def verdicts(findings: Findings) -> list[Verdict]:
    rows = hardest(findings)
    q = dict(zip((row.Index for row in rows), q_values(np.array([row.p for row in rows])), strict=True))
    models = dict.fromkeys(row.model for row in rows)
    return [_verdict(findings, [row for row in rows if row.model == model], q) for model in models]


def _verdict(findings: Findings, rows: list[Any], q: dict[int, float]) -> Verdict:
    model, scheme, passed = rows[0].model, rows[0].scheme, sum(map(predicts, rows))
    outcome = listed(list(dict.fromkeys(outcome_of(findings, row.train) for row in rows)))
    if 1 / (1 + findings.protocol.permutations) >= LEVEL:
        tone, headline = (
            "open",
            f"Whether {model} predicts {outcome} is open: too few permutations were run to test it.",
        )
    elif not passed:
        tone, headline = (
            "no",
            f"No evidence of prediction: {model} is not shown to predict {outcome} {WHERE[scheme]}.",
        )
    elif passed < len(rows):
        tone, headline = ("mixed", f"{model} predicts {outcome} {WHERE[scheme]} in {passed} of {len(rows)} tests.")
    else:
        tone, headline = "yes", f"{model} predicts {outcome} {WHERE[scheme]}."
    doubts = []
    for row in rows:
        lead = f"{trial_name(row, False)}: " * (len(rows) > 1)
        doubts += [lead + doubt for doubt in _doubts(findings, row, q[row.Index], len(q))]
    doubts += _doubts_of_sites(findings, model)
    doubts += _doubts_of_design(findings, model, scheme, tone)
    return Verdict(model, tone, headline, [_evidence(findings, row) for row in rows], doubts)


def _score(findings: Findings, row: Any, metric: str) -> Any:
    return pick(of_trial(findings.metrics, row), test=row.test, metric=metric)


def _baseline(findings: Findings, row: Any, name: str = "training mean") -> Any:
    return pick(of_trial(findings.tables["baselines"], row), baseline=name, metric="mae")


def _sites(findings: Findings, row: Any) -> Any:
    own = of_trial(findings.metrics, row)
    return own[(own["metric"] == row.metric) & (own["test"] != POOLED)].dropna(subset="value")


def _evidence(findings: Findings, row: Any) -> str:
    if row.scheme == "external":
        setting = f"Trained on {row.train} and tested on {count(row.n)} of {row.test}"
    elif row.scheme == "cv":
        setting = f"In {count(row.n)}" + f" of {row.train}" * (row.train != "all") + f", with {row.design}"
    else:
        cohort = f" of {row.train}" * (row.train != "all")
        setting = f"Over {len(_sites(findings, row))} sites{cohort}, each left out in turn ({count(row.n)})"
    sureness = [f"95% interval {interval(row)}"] * (interval(row) != "–")
    sureness += [f"permutation {p_phrase(row.p)}"] * bool(findings.protocol.permutations)
    within = " within sites" * (row.metric == "pearson_within_site")
    error, guess = _score(findings, row, "mae"), _baseline(findings, row)
    return (
        f"{setting}, prediction and outcome correlate{within} at r = {number(row.value)}"
        + f" ({'; '.join(sureness)})" * bool(sureness)
        + f". A prediction is off by {number(error.value, 'mae')} on average, "
        f"against {number(guess.value, 'mae')} for guessing the training mean."
    )


def _doubts(findings: Findings, row: Any, q: float, n_tests: int) -> Iterator[str]:
    empty = pick(of_trial(findings.tables["fits"], row), artefact=UNINFORMED)
    if empty and empty.mean:
        yield (
            f"In {round(empty.mean * empty.n_fits):,} of {count(empty.n_fits, 'fit')} the model had nothing to go "
            "on, such as an empty network, and predicted the training mean."
        )
    if not row.value > 0 or row.p >= LEVEL:
        if row.high > 0.2:
            yield f"That does not rule prediction out: the interval reaches r = {number(row.high)}."
        return
    if row.low <= 0:
        yield "The interval includes zero, so the correlation in new people may be negligible."
    if predicts(row) and q >= LEVEL:
        yield f"It does not survive correction for the {n_tests} tests at this level ({p_phrase(q, 'q')})."
    if (r2 := _score(findings, row, "r2")).value < 0:
        own = "a site's" if row.scheme == "leave-site-out" else "the test people's"
        yield (
            f"R² is negative ({number(r2.value)}) although r is positive: predictions tend to rise with the outcome, "
            f"but are shifted or too spread out, and miss by more than {own} own mean would."
        )
    if row.scheme == "leave-site-out" and (failed := (_sites(findings, row)["value"] <= 0).sum()):
        yield f"At {failed} of {len(_sites(findings, row))} sites the correlation is zero or negative."
    yield from _doubts_of_checks(findings, row)


def _doubts_of_checks(findings: Findings, row: Any) -> Iterator[str]:
    confounds = of_trial(findings.tables["confounds"], row)
    for name in findings.protocol.confounds:
        if name not in confounds["confound"].to_numpy():
            yield f"Too few people have {name} to check it as a confound."
    for name, own in confounds.groupby("confound", sort=False):
        model, alone, fixed = own.itertuples()
        if alone.value >= model.value:
            yield f"A model of {name} alone does as well (r = {number(alone.value)})."
        if fixed.value < 0.75 * model.value or fixed.low <= 0 < model.low:
            yield f"With {name} held fixed, r goes from {number(model.value)} to {with_interval(fixed)}."
    subgroups = of_trial(findings.tables["subgroups"], row)
    for (name, metric), own in subgroups.dropna(subset="low").groupby(["subgroup", "metric"], sort=False):
        highest, lowest = (next(own.nlargest(1, "low").itertuples()), next(own.nsmallest(1, "high").itertuples()))
        if highest.low > lowest.high:
            yield (
                f"The {METRIC_NAMES[metric]} differs by {name}: {number(highest.value, metric)} for {highest.level}, "
                f"{number(lowest.value, metric)} for {lowest.level}."
            )


def _doubts_of_sites(findings: Findings, model: str) -> Iterator[str]:
    """What may mislead in the cross-validated scores of a cohort with sites."""
    for row in findings.summary.itertuples():
        if (row.model, row.scheme, row.metric) != (model, "cv", "pearson_within_site"):
            continue
        setting = "In cross-validation" + f" in {row.train}" * (row.train != "all")
        overall = _score(findings, row, "pearson") or _score(findings, row, "pearson_pooled")
        if overall.value > max(row.value, 0) + 0.1:
            yield (
                f"{setting}, r is {number(overall.value)} over everyone but {number(row.value)} within sites: "
                "the rest is differences between sites."
            )
        error, guess = _score(findings, row, "mae"), _baseline(findings, row, "site mean")
        if predicts(row) and guess.value < error.value:
            yield (
                f"{setting}, guessing each site's mean is more accurate than the model: it is off by "
                f"{number(guess.value, 'mae')}, against {number(error.value, 'mae')}."
            )


def _doubts_of_design(findings: Findings, model: str, scheme: str, tone: str) -> Iterator[str]:
    own = findings.summary[findings.summary["model"] == model]
    one_cohort = len(findings.tables["cohorts"]) == 1
    for row in own[own["scheme"] != scheme].itertuples():
        result = f"{trial_name(row, one_cohort)}: r = {number(row.value)}, {p_phrase(row.p)}"
        if tone == "no" and predicts(row):
            yield f"An easier test did find prediction, which did not carry over ({result})."
        elif tone == "yes" and not predicts(row):
            yield f"An easier test found no evidence ({result})."
    if tone in ("yes", "mixed") and scheme == "cv":
        yield "It was tested only within the cohort that trained it. Another site or cohort is a harder test."
    if tone in ("yes", "mixed") and not findings.protocol.confounds:
        yield "No confound, such as head motion, was checked."
