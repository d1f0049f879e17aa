"""Progress bars, and results and plans as text."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd
from rich import box, progress
from rich.console import Console
from rich.table import Table

from crosscohort.errors import count, some
from crosscohort.report.flow import flows
from crosscohort.report.verdict import verdicts
from crosscohort.report.words import interval, listed, number, p_value, trial_name
from crosscohort.validation.evaluate import Evaluation, Progress, describe
from crosscohort.validation.findings import Findings

SIMULATED = "These data are simulated."


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    label = progress.TextColumn("{task.description}", markup=False)
    columns = label, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True)) as bars:
        yield lambda name, n_runs: partial(bars.advance, bars.add_task(name, total=n_runs))


def show_results(findings: Findings) -> None:
    console, one_cohort = _console(), len(findings.tables["cohorts"]) == 1
    table = Table("model", "test", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in ("n", "r", "95% interval", "p"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in findings.summary.itertuples():
        name = trial_name(row, one_cohort) + " (within sites)" * (row.metric == "pearson_within_site")
        table.add_row(row.model, name, f"{row.n:,}", number(row.value), interval(row), p_value(row.p))
    console.print(table)
    lines = [SIMULATED] * findings.simulated + findings.notes
    for verdict in verdicts(findings):
        lines += [verdict.headline, *(f"  - {doubt}" for doubt in verdict.doubts)]
    console.print("\n".join(lines), soft_wrap=True)


def show_plan(evaluation: Evaluation) -> None:
    plan, tables = evaluation.plan, describe(evaluation.plan)
    lines = [SIMULATED] * any(cohort.simulated for cohort in evaluation.cohorts)
    for flow, people in zip(flows(tables["cohorts"], tables["exclusions"]), plan.cohorts, strict=True):
        cohort, out = people.cohort, tables["exclusions"]
        sites = f", at {flow.n_sites} sites" * (flow.n_sites > 1)
        lines.append(f"Cohort {flow.cohort}: {flow.n:,} of {count(flow.n_listed)} are in{sites}.")
        for (scope, reason), own in out[out["cohort"] == flow.cohort].groupby(["scope", "reason"], sort=False):
            lines.append(f"  {len(own):,} out of the {scope}, as {reason}: {some(own['id'])}")
        if cohort.layout:
            lines.append(f"  connectomes: {cohort.layout.n_nodes} nodes, stored as {cohort.layout.values}")
        lines += [f"  {name}: {_describe(column)}" for name, column in cohort.covariates.items()]
        lines.append(f"  outcome {cohort.outcome}: {_describe(pd.Series(cohort.y))}")
    for cohort_name, first, other_name, second, r in plan.twins:
        lines.append(f"Taken for one person: {first} of {cohort_name} and {second} of {other_name} (r = {r:.2f}).")
    lines += plan.notes
    permutations = count(evaluation.protocol.permutations, "permutation")
    lines.append(f"Ready to run {listed(list(evaluation.models))}, with {permutations}:")
    lines += [f"  {trial.cohorts[0].name}: {trial.design}" for trial in plan.trials]
    _console().print("\n".join(lines), soft_wrap=True)


def _describe(column: pd.Series) -> str:
    if pd.api.types.is_numeric_dtype(column):
        return f"numbers from {column.min():.4g} to {column.max():.4g}, mean {column.mean():.4g}"
    return f"categories {some(sorted(column.dropna().unique()), most=10)}"
