"""Progress bars, and results and plans as text."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table

from crosscohort.errors import count, listed, some
from crosscohort.progress import Advance, Progress
from crosscohort.report.cpm.summaries import in_brief
from crosscohort.report.flow import flows
from crosscohort.report.quality import Quality, qualities
from crosscohort.report.risk.lookup import untouched
from crosscohort.report.risk.methods import outcome
from crosscohort.report.verdict import verdicts
from crosscohort.report.words import Verdict, interval, number, p_value, short_name, trial_name
from crosscohort.study.loading import Loaded
from crosscohort.validation.evaluate import Evaluation
from crosscohort.validation.findings import COLUMNS, TRIAL, Findings
from crosscohort.validation.gathering import describe

SIMULATED = "These data are simulated."
MOST_BARS, MOST_ROWS = 12, 20


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """On standard error. A log file, where bars cannot move, gets a line as each step starts."""
    console, label = Console(stderr=True), progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bars:
        started = time.monotonic()

        def start(name: str, n_runs: int) -> Advance:
            if not console.is_terminal:
                console.out(f"[{time.monotonic() - started:4.0f} s] {name}", highlight=False)
            for task in bars.tasks[: max(len(bars.tasks) - MOST_BARS + 1, 0)]:
                bars.update(task.id, visible=False)
            return partial(bars.advance, bars.add_task(name, total=n_runs))

        yield start


def show_results(findings: Findings) -> None:
    console, tests = _console(), untouched(findings.summary)
    score = "r" if findings.outcome_kind == "continuous" else short_name(tests["metric"].iloc[0])
    is_long = len(tests) > MOST_ROWS and tests["model"].nunique() > 1
    table = Table("model", "test", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("n", f"median {score}", "range") if is_long else ("n", score, "95% interval", "p"):
        table.add_column(heading, justify="right", no_wrap=True)
    for _, own in tests.groupby(TRIAL if is_long else tests.index, sort=False):
        row, values = next(own.itertuples()), own["value"].astype(float)
        name = trial_name(row, len(findings.tables["cohorts"]) == 1)
        if is_long:
            figures = [number(values.median()), f"{number(values.min())} to {number(values.max())}" * (len(own) > 1)]
        else:
            name += " (within sites)" * row.metric.endswith("within_site")
            figures = [number(row.value), interval(row), p_value(row.p)]
        table.add_row(row.model if len(own) == 1 else count(len(own), "model"), name, f"{row.n:,}", *figures)
    if len(tests) or findings.base_models:
        console.print(table if len(tests) else f"Trained {listed(list(findings.base_models))}.")
    lines = [SIMULATED] * findings.simulated + findings.notes
    for verdict in verdicts(findings):
        lines += [verdict.headline, *verdict.evidence * tests.empty, *(f"  - {doubt}" for doubt in verdict.doubts)]
    lines += [f"{title}: {text}" for _, title, text in in_brief(findings)]
    console.print("\n".join(lines), soft_wrap=True)


def show_verdict(verdict: Verdict, simulated: bool) -> None:
    lines = [SIMULATED] * simulated + [
        verdict.headline,
        *verdict.evidence,
        *(f"  - {doubt}" for doubt in verdict.doubts),
    ]
    _console().print("\n".join(lines), soft_wrap=True)


def show_plan(loaded: Loaded) -> None:
    evaluation = loaded.evaluation
    cohorts: list[Any] = [*(base.population for base in loaded.bases), *evaluation.cohorts, *evaluation.retests]
    lines = [SIMULATED] * any(cohort.simulated for cohort in cohorts)
    for base in loaded.bases:
        people, out = base.population, pd.DataFrame(base.population.exclusions, columns=COLUMNS["exclusions"])
        lines.append(f"Base model {base.name}: {count(len(people))} of cohort {people.name} are in.")
        lines += [f"  {len(own):,} out, as {reason}: {some(own['id'])}" for reason, own in out.groupby("reason")]
        lines += [f"  {name}: {_describe(column)}" for name, column in people.phenotypes.items()]
    _console().print("\n".join(lines + _plan_lines(evaluation)), soft_wrap=True)


def _plan_lines(evaluation: Evaluation) -> list[str]:
    plan, tables, lines = evaluation.plan, describe(evaluation.plan), []
    described = flows(tables["cohorts"], tables["exclusions"]), tables["cohorts"].itertuples()
    out, cohorts = tables["exclusions"], [*(people.cohort for people in plan.cohorts), *plan.retests]
    checked = qualities(tables)
    for flow, row, cohort in zip(*described, cohorts, strict=True):
        sites = f", at {flow.n_sites} sites" * (flow.n_sites > 1)
        lines.append(f"Cohort {flow.cohort}: {flow.n:,} of {count(flow.n_listed)} are in{sites}.")
        for (scope, reason), own in out[out["cohort"] == flow.cohort].groupby(["scope", "reason"], sort=False):
            lines.append(f"  {len(own):,} out of the {scope}, as {reason}: {some(own['id'])}")
        if cohort.layout:
            origin = f". {cohort.layout.method}" if cohort.layout.method else f", stored as {cohort.layout.values}"
            lines.append(f"  connectomes: {cohort.layout.n_nodes} nodes{origin}")
            lines += _quality_lines(checked[cohort.name])
        if cohort.by_session:
            scans = "; ".join(f"{name}: {count(len(own), 'scan')}" for name, own in cohort.by_session.items())
            lines.append(f"  sessions{', averaged for each person' * (cohort.role != 'retest')}: {scans}")
        columns = dict(cohort.covariates.items()) | ({} if cohort.features is None else dict(cohort.features.items()))
        lines += [f"  {name}: {_describe(column)}" for name, column in columns.items()]
        if cohort.role == "retest":
            continue
        if cohort.tests:
            lines += [
                f"  {name}: {_describe(pd.Series(own))}"
                for name, own in zip(cohort.tests, cohort.battery.T, strict=True)
            ]
            lines.append(f"  outcome: their first component, which rises with {cohort.tests[0]}")
        elif cohort.kind == "continuous":
            lines.append(f"  outcome {cohort.outcome}: {_describe(pd.Series(cohort.y))}")
        else:
            lines.append(f"  outcome: {outcome(row, cohort.follow_up)}")
    for cohort_name, first, other_name, second, r in plan.twins:
        lines.append(f"Taken for one person: {first} of {cohort_name} and {second} of {other_name} (r = {r:.2f}).")
    lines += plan.notes
    permutations = count(evaluation.protocol.permutations, "permutation")
    lines += [f"Ready to run {listed(list(evaluation.models)) or 'the analyses'}, with {permutations}:"] * bool(cohorts)
    lines += [f"  {trial.names['train']}: {trial.design}" for trial in plan.trials]
    return lines + [f"  {job.description}" for job in evaluation.further]


def _quality_lines(quality: Quality) -> list[str]:
    outlying = quality.people.query("is_outlier").sort_values("likeness")["id"]
    lines = [f"    {topic.lower()}: {text}" for topic, text in quality.sentences.items()]
    return lines + [f"    outlying: {some(outlying, most=10)}"] * bool(len(outlying))


def _describe(column: pd.Series) -> str:
    missing = f"; {column.isna().sum():,} missing" * bool(column.isna().any())
    if pd.api.types.is_numeric_dtype(column):
        return f"numbers from {column.min():.4g} to {column.max():.4g}, mean {column.mean():.4g}{missing}"
    return f"categories {some(sorted(column.dropna().unique()), most=10)}{missing}"
