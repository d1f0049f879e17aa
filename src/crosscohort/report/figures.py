"""The figures. Colours are Okabe and Ito's, and no meaning rests on colour alone."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from crosscohort.report.lookup import hardest, of_trial, outcome_of, tested_cohort
from crosscohort.report.words import METRIC_NAMES, number, p_phrase, trial_name, with_interval
from crosscohort.validation.enrolment import POOLED
from crosscohort.validation.findings import Findings

BLUE, ORANGE, GREY, INK = "#0072B2", "#D55E00", "#8A8F98", "#1F2430"
WIDTH = 8.6
STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.edgecolor": GREY,
    "text.parse_math": False,  # a $ in a column name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "crosscohort",
}


def to_files(figure: Figure, simulated: bool) -> dict[str, bytes]:
    """The figure as "svg" and "png"."""
    if simulated:
        figure.suptitle("Simulated data", x=0.995, ha="right", size=8, color=ORANGE)
    files = {}
    for suffix, options in (("png", {"dpi": 300}), ("svg", {"metadata": {"Date": None}})):
        buffer = io.BytesIO()
        figure.savefig(buffer, format=suffix, **options)
        figure.set_layout_engine("none")
        files[suffix] = buffer.getvalue()
    return files


def _short(label: object, width: int = 44) -> str:
    text = "".join(filter(str.isprintable, " ".join(str(label).split())))
    return text if len(text) <= width else text[: width - 1] + "…"


def _rows_figure(n_rows: int) -> Figure:
    return Figure(figsize=(WIDTH, 0.95 + 0.25 * n_rows), layout="constrained")


def _forest(axes: Axes, rows: pd.DataFrame, labels: Sequence[str], emphasis: Any, annotate: bool = True) -> None:
    """A line per row, from the top down; `emphasis` (n_rows,) marks those drawn as diamonds."""
    places, emphasis = np.arange(len(rows)), np.broadcast_to(emphasis, len(rows))
    axes.axvline(0, color=GREY, linewidth=0.8)
    for chosen, colour, marker in ((~emphasis, BLUE, "o"), (emphasis, ORANGE, "D")):
        axes.hlines(places[chosen], rows["low"][chosen], rows["high"][chosen], color=colour, linewidth=1.5)
        axes.plot(rows["value"][chosen], places[chosen], marker, color=colour, markersize=5.5)
    axes.set_yticks(places, labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#E6E8EC")
    axes.set_axisbelow(True)
    for place, row in enumerate(rows.itertuples() if annotate else ()):
        axes.text(1.02, place, with_interval(row), transform=axes.get_yaxis_transform(), va="center", size=9)


def overview(findings: Findings) -> Figure:
    summary, one_cohort = findings.summary, len(findings.tables["cohorts"]) == 1
    figure = _rows_figure(len(summary))
    axes = figure.subplots()
    labels = [f"{_short(row.model, 20)}: {_short(trial_name(row, one_cohort))}" for row in summary.itertuples()]
    _forest(axes, summary, labels, summary.index.isin([row.Index for row in hardest(findings)]))
    axes.set_xlabel("r, with 95% interval")
    return figure


def predictions(findings: Findings, row: Any) -> Figure:
    """Predicted against observed; the same within sites, if there are any; and the null distribution."""
    people = of_trial(findings.predictions, row)
    everyone = findings.tables["participants"]
    tested = everyone[everyone["cohort"] == tested_cohort(row)]
    sites = people["id"].map(tested.set_index("id")["site"])
    null = of_trial(findings.tables["null"], row)["value"].dropna()
    n_panels = 1 + (sites.nunique() > 1) + bool(len(null))
    figure = Figure(figsize=(WIDTH if n_panels > 1 else 4.3, 3.1 if n_panels == 3 else 3.6), layout="constrained")
    panels = list(figure.subplots(1, n_panels, squeeze=False)[0])
    values = people[["observed", "predicted"]]
    outcome = _short(outcome_of(findings, tested_cohort(row)), 26)
    _scatter(panels[0], values, "Predicted against observed", f"Observed {outcome}", "Predicted")
    if sites.nunique() > 1:
        within = values - values.groupby(sites).transform("mean")
        _scatter(panels[1], within, "Within sites", "Observed, less site mean", "Predicted, less site mean")
    if len(null):
        _null(panels[-1], null, row)
    return figure


def _scatter(axes: Axes, values: pd.DataFrame, title: str, x_label: str, y_label: str) -> None:
    low, high = values.min(axis=None), values.max(axis=None)
    limits = (low - 0.04 * (high - low), high + 0.04 * (high - low))
    axes.plot(limits, limits, "--", color=GREY, linewidth=0.9)
    size, alpha = np.interp(len(values), [50, 1000], [18, 7]), np.interp(len(values), [50, 1000], [0.8, 0.45])
    observed, predicted = values.to_numpy().T
    axes.scatter(observed, predicted, s=size, alpha=alpha, color=BLUE, linewidths=0, rasterized=len(values) > 3000)
    axes.set(xlim=limits, ylim=limits, title=title, xlabel=x_label, ylabel=y_label)


def _null(axes: Axes, null: pd.Series, row: Any) -> None:
    heights = axes.hist(null, bins=25, range=(null.min() - 0.005, null.max() + 0.005), color=GREY)[0]
    axes.set(title=f"Against {len(null):,} permutations", xlabel=METRIC_NAMES[row.metric], ylabel="Permutations")
    axes.set_ylim(0, 1.3 * np.max(heights))
    if not np.isnan(row.value):
        axes.axvline(row.value, color=ORANGE, linewidth=2)
        side = -1 if row.value > np.mean(axes.get_xlim()) else 1
        axes.annotate(
            f"Observed {number(row.value)}\n{p_phrase(row.p)}",
            (row.value, 0.98),
            (5 * side, 0),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="top",
            color=INK,
        )


def sites(rows: pd.DataFrame, names: pd.Series) -> Figure:
    """`names` says which site each row is; `pooled` goes last, and the others by size."""
    rows = rows.assign(name=names, last=names == POOLED).sort_values(["last", "n"], ascending=[True, False])
    figure = _rows_figure(len(rows))
    axes = figure.subplots()
    labels = [f"{'Pooled' if row.last else _short(row.name)} (n = {row.n:,})" for row in rows.itertuples()]
    _forest(axes, rows, labels, rows["last"])
    axes.set_xlabel("r at a site that the model has not seen, with 95% interval")
    return figure


def confounds(rows: pd.DataFrame) -> Figure:
    """The model's own score is repeated only where a confound's people differ."""
    is_model = rows["quantity"] == "model"
    rows = rows[~(is_model & rows.duplicated(["quantity", "value", "n"]))]
    wording = {"model": "The model (n = {n:,})", "confound alone": "{name} alone"}
    labels = [
        wording.get(row.quantity, "The model, {name} held fixed").format(name=_short(row.confound, 24), n=row.n)
        for row in rows.itertuples()
    ]
    figure = _rows_figure(len(rows))
    axes = figure.subplots()
    _forest(axes, rows, labels, rows["quantity"] == "model")
    axes.set_xlabel(f"{METRIC_NAMES[rows['metric'].iloc[0]]}, with 95% interval")
    return figure


def subgroups(rows: pd.DataFrame) -> Figure:
    errors = {"mae": "Mean absolute error", "mean_error": "Predicted less observed"}
    panels = {"r": rows[~rows["metric"].isin(errors)]}
    panels |= {title: rows[rows["metric"] == metric] for metric, title in errors.items()}
    labels = [f"{_short(f'{row.subgroup}: {row.level}', 30)} (n = {row.n:,})" for row in panels["r"].itertuples()]
    figure = _rows_figure(len(labels))
    for axes, (title, own) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        _forest(axes, own, labels, False, annotate=False)
        axes.set_xlabel(title)
    return figure
