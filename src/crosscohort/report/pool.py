"""The report of several sites' summaries."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from crosscohort.data.tables import column_key
from crosscohort.errors import count, listed
from crosscohort.report.drawing import INK, forest, rows_figure, short
from crosscohort.report.gallery import Gallery
from crosscohort.report.risk.doubts import ENOUGH_EVENTS
from crosscohort.report.risk.lookup import USEFUL
from crosscohort.report.templating import templates
from crosscohort.report.words import METRIC_NAMES, Verdict, chance_of, interval, number, percent
from crosscohort.sharing.pooling import WITHIN, Pool
from crosscohort.sharing.summary import Predictor, Summary
from crosscohort.stats.significance import LEVEL

FEW_SITES = 5
FAULTS = {"oe_ratio": ("too high", "too low"), "calibration_slope": ("too extreme", "too close together")}


def render(pool: Pool) -> dict[str, bytes]:
    first, simulated = pool.summaries[0], any(own.simulated for own in pool.summaries)
    gallery, rows = Gallery(simulated), list(pool.pooled.itertuples())
    drawn = [row for row in rows if row.metric + WITHIN not in set(pool.pooled["metric"])]
    images = {
        row.metric: gallery.add(
            f"forest-{row.metric}",
            _forest,
            pool.sites[pool.sites["metric"] == row.metric],
            pool.pooled.loc[[row.Index]],
        )
        for row in drawn
    }
    gallery.draw_all(1)
    page = (
        templates()
        .get_template("pool.html")
        .render(
            title=f"{first.model.name} at {len(pool.summaries)} sites",
            simulated=simulated,
            verdicts=[verdict(pool)],
            rows=rows,
            images=images,
            summaries=pool.summaries,
            case_mix=_case_mix(pool.summaries),
            next_site=_next_site,
            paragraphs=[" ".join(_methods(pool))],
            references=[],
            url=gallery.url,
        )
    )
    return {"report.html": page.encode()} | gallery.files


def _next_site(row: Any) -> str:
    if np.isnan(row.next_low):
        return "–"
    return f"{number(row.next_low)} to {number(row.next_high) if row.next_high < 1000 else 'over 1,000'}"


def verdict(pool: Pool) -> Verdict:
    row, model = next(pool.pooled.itertuples()), pool.summaries[0].model
    chance, sites = chance_of(row.metric), pool.sites[pool.sites["metric"] == row.metric]
    outcome = listed(list(dict.fromkeys(own.outcome.name for own in pool.summaries))[:2]).replace(" and ", " or ")
    outcome += f" (adjusted for {listed(model.adjust_for)})" * bool(model.adjust_for)
    predicts, n_clear, is_off = f"{model.name} predicts {outcome}", (sites["low"] > chance).sum(), _is_off(pool)
    if row.low <= chance and n_clear < len(sites):
        tone, headline = ("no", f"No evidence of prediction: {model.name} is not shown to predict {outcome} elsewhere.")
    elif chance and row.value < USEFUL:
        tone, headline = "no", f"Little carries over: {predicts} barely better than chance at other sites."
    elif row.low <= chance:
        tone, headline = ("mixed", f"{predicts} at each of {len(sites)} sites, which cannot speak for others.")
    elif is_off or row.next_low <= chance:
        but = (
            ("its risks are miscalibrated" if chance else "its errors are large")
            if is_off
            else "it may not at the next one"
        )
        tone, headline = "mixed", f"{predicts} at other sites on average, but {but}."
    else:
        tone, headline = "yes", f"{predicts} at other sites."
    evidence = (
        f"Over {row.n_sites} sites and {count(row.n)}, the pooled {METRIC_NAMES[row.metric]} is {number(row.value)} "
        f"(95% interval {interval(row)}), where chance gives {number(chance)}. A site's own interval lies above chance "
        f"at {n_clear} of {len(sites)}."
    )
    if not np.isnan(row.next_low):
        evidence += f" At a next site like these, expect {_next_site(row)}."
    calibration = [
        f"The pooled {METRIC_NAMES[own.metric]} is {number(own.value)} ({interval(own)}); ideally it is 1."
        for own in pool.pooled.itertuples()
        if own.metric in FAULTS
    ]
    return Verdict(tone, headline, [evidence, *[" ".join(calibration)] * bool(calibration)], list(_doubts(pool, row)))


def _missing_widely(pool: Pool) -> list[str]:
    """The sites where guessing their own mean would do better."""
    return [own.site for own in pool.summaries if "r2" in own.metrics and own.metrics["r2"].value < 0]


def _is_off(pool: Pool) -> bool:
    """Whether predictions are off on average, or at half of the sites."""
    pooled, sites = (
        own[own["metric"].isin(FAULTS) & ((own["high"] < 1) | (own["low"] > 1))] for own in (pool.pooled, pool.sites)
    )
    return (
        len(pooled) > 0 or 2 * max(sites["site"].nunique(), len(_missing_widely(pool))) >= pool.sites["site"].nunique()
    )


def _doubts(pool: Pool, deciding: Any) -> Iterator[str]:
    for row in pool.pooled.itertuples():
        if row.metric in FAULTS:
            sites = pool.sites[pool.sites["metric"] == row.metric]
            (below, above), is_contrary = FAULTS[row.metric], (sites["value"] < 0) & (sites["high"] < 1)
            faults = {
                below: (sites["high"] < 1) & ~is_contrary,
                "no guide at all": is_contrary,
                above: sites["low"] > 1,
            }
            for fault, is_off in faults.items():
                if is_off.any():
                    yield f"The risks are {fault} at {listed(list(sites.loc[is_off, 'site']))}."
        if row.p_heterogeneity < LEVEL and (row.metric in FAULTS or row == deciding):
            yield f"Sites differ in the {METRIC_NAMES[row.metric]} by more than chance (I² = {percent(row.i_squared)})."
    if wide := _missing_widely(pool):
        yield f"R² is negative at {listed(wide)}: predictions miss by more than the site's own mean would."
    for own in (own for own in pool.summaries if own.lacking):
        yield f"At {own.site}, most people lacked {listed(own.lacking)}, which was filled in."
    if deciding.n_sites < FEW_SITES:
        next_one = "there is no interval for the next one" if deciding.n_sites == 2 else "the intervals are wide"
        yield f"With {deciding.n_sites} sites, how much sites differ is hardly known, so {next_one}."
    scored = set(pool.sites.loc[pool.sites["metric"] == deciding.metric, "site"])
    if left_out := [own.site for own in pool.summaries if own.site not in scored]:
        yield f"There is no score from {listed(left_out)}. Leaving out sites with lopsided counts can bias the rest."
    if 0 < (n_events := sum(own.events or 0 for own in pool.summaries if own.site in scored)) < ENOUGH_EVENTS:
        yield f"The scores rest on few events ({n_events}); a precise validation takes about {ENOUGH_EVENTS}."
    made_for = pool.summaries[0].model.outcome
    if names := list(
        {
            key: own.outcome.name
            for own in pool.summaries
            if (key := column_key(own.outcome.name)) != column_key(made_for)
        }.values()
    ):
        yield f"The model was made for {made_for}, and tested on {listed(names)}. Check that they are the same thing."
    yield "A summary cannot show whether its people also trained the model, or are in another summary."


def _forest(sites: pd.DataFrame, pooled: pd.DataFrame) -> Figure:
    row = next(pooled.itertuples())
    rows = pd.concat([sites, pooled], ignore_index=True)
    labels = [f"{short(own.site, 28)} (n = {own.n:,}; weight {percent(own.weight)})" for own in sites.itertuples()]
    has_next = not np.isnan(row.next_low)
    figure = rows_figure(len(rows) + has_next)
    axes = figure.subplots()
    if row.metric == "oe_ratio":
        axes.set_xscale("log", base=2)
        axes.xaxis.set(major_formatter=FuncFormatter(lambda ratio, _: f"{ratio:.3g}"), minor_formatter=NullFormatter())
    forest(axes, rows, [*labels, "Pooled"], rows.index == len(sites), reference=chance_of(row.metric))
    if has_next:  # it may be far wider than all else, and then runs off the axis
        axes.set(xlim=axes.get_xlim(), ylim=(len(rows) + 0.6, -0.6))
        axes.hlines(len(rows), row.next_low, row.next_high, color=INK, linewidth=1.5, linestyle=(0, (3, 1.5)))
        axes.set_yticks(range(len(rows) + 1), [*labels, "Pooled", "A next site"])
        axes.text(1.02, len(rows), _next_site(row), transform=axes.get_yaxis_transform(), va="center", size=9)
    name = METRIC_NAMES[row.metric]
    axes.set_xlabel(
        f"{name if name.startswith('r ') or name == 'r' else name[0].upper() + name[1:]}, with 95% interval"
    )
    return figure


def _case_mix(summaries: list[Summary]) -> dict[str, list[str]]:
    """A cell for each site, by row."""

    def cell(own: Predictor | None) -> str:
        if own is None or own.shares:
            return (
                ", ".join(f"{level} {percent(share)}" for level, share in own.shares.items())
                if own and own.shares
                else "withheld"
            )
        return f"{number(own.mean or 0, 'mae')} ({number(own.sd or 0, 'mae')})"

    return {name: [cell(own.predictors.get(name)) for own in summaries] for name in summaries[0].predictors}


def _methods(pool: Pool) -> Iterator[str]:
    model, outcome = pool.summaries[0].model, pool.summaries[0].outcome
    trained = f", trained on {count(model.n_trained)}," if model.n_trained else ""
    yield f"The model {model.name} (checksum {model.checksum[:12]}){trained} was tested as it stood at each site."
    if model.risk_within:
        yield f"Risks were those within {model.risk_within}."
    scales = (
        "Correlations were pooled as Fisher z"
        if outcome.kind == "continuous"
        else "Rankings were pooled as logits, observed over expected events as a logarithm, and the slope as it is"
    )
    yield (
        f"{scales}, in random-effects models fitted by restricted maximum likelihood. Intervals were Hartung and "
        "Knapp's, or the usual ones where those were wider. From three sites, the interval for a next site used t with "
        "two degrees of freedom fewer than there were sites."
    )
    yield f"The analysis ran in crosscohort {version('crosscohort')}."
