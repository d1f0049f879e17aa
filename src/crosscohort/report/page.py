"""The report as one HTML file, and its figures as files of their own."""

from functools import partial
from types import SimpleNamespace
from typing import Any

from crosscohort.report import figures, words
from crosscohort.report.cpm import cpm_sections
from crosscohort.report.cpm.lookup import edge_set_name, variant_name
from crosscohort.report.cpm.summaries import in_brief
from crosscohort.report.flow import flows
from crosscohort.report.gallery import WORTH_WORKERS, Gallery
from crosscohort.report.lookup import hardest, of_trial, outcome_of, tested_cohort, with_outcome
from crosscohort.report.maps import map_sections
from crosscohort.report.methods import methods
from crosscohort.report.quality import qualities
from crosscohort.report.quality_figure import quality_figure
from crosscohort.report.risk.content import risk_content
from crosscohort.report.templating import templates
from crosscohort.report.verdict import verdicts
from crosscohort.validation.findings import Findings

MOST_DRAWN = 24  # tests; with more, the external ones get no scatter plot


def render(findings: Findings, title: str, jobs: int = 1) -> dict[str, bytes]:
    """`report.html` and `figures/`, by relative name."""
    gallery, is_continuous = Gallery(findings.simulated), findings.outcome_kind == "continuous"
    content = (_content if is_continuous else risk_content)(findings, gallery)
    content["maps"] = map_sections(findings, gallery)
    content["cpm"], content["in_brief"] = cpm_sections(findings, gallery), in_brief(findings)
    content["qualities"] = checked = qualities(findings.tables)
    content["quality_images"] = {
        cohort: gallery.add(f"quality-{cohort}", quality_figure, own.people.drop(columns="id"), own.nodes, own.qc_fc)
        for cohort, own in checked.items()
        if own.nodes["n_missing"].any() or own.people["is_outlier"].any() or len(own.qc_fc)
    }
    gallery.draw_all(jobs if len(gallery) >= WORTH_WORKERS else 1)
    paragraphs, references = methods(findings)
    page = (
        templates()
        .get_template("continuous.html" if is_continuous else "risk.html")
        .render(
            title=title,
            findings=findings,
            simulated=findings.simulated,
            verdicts=verdicts(findings),
            flows=flows(findings.tables["cohorts"], findings.exclusions),
            paragraphs=paragraphs,
            references=references,
            url=gallery.url,
            variant_name=variant_name,
            edge_set_name=edge_set_name,
            trial_name=partial(words.trial_name, one_cohort=len(findings.tables["cohorts"]) == 1),
            **content,
        )
    )
    return {"report.html": page.encode()} | gallery.files


def _content(findings: Findings, gallery: Gallery) -> dict[str, Any]:
    summary, leading = list(findings.summary.itertuples()), {row.Index for row in hardest(findings)}
    is_hardest, n_cohorts = findings.summary.index.isin(leading), len(with_outcome(findings))
    has_matrix = (findings.summary["scheme"] == "external").any() and n_cohorts > 2
    return {
        "overview": summary and gallery.add("overview", figures.overview, findings.summary, is_hardest, n_cohorts == 1),
        "matrix": has_matrix and gallery.add("cohort-to-cohort", figures.cohort_to_cohort, findings.summary),
        "companions": list(findings.tables["companions"].itertuples()),
        "summary": summary,
        "comparisons": list(findings.tables["comparisons"].itertuples()),
        "sections": [_section(findings, row, gallery, row.Index in leading) for row in summary],
    }


def _section(findings: Findings, row: Any, gallery: Gallery, is_leading: bool) -> dict[str, Any]:
    """One model in one trial. The checks get figures in the hardest test, and tables in all."""
    tables = {key: of_trial(findings.tables[key], row) for key in ("baselines", "confounds", "subgroups", "fits")}
    metrics, external = of_trial(findings.metrics, row), of_trial(findings.tables["external_sites"], row)
    drawn: dict[str, Any] = {}
    if len(findings.summary) <= MOST_DRAWN or row.scheme != "external":
        tested = findings.tables["participants"].loc[lambda own: own["cohort"] == tested_cohort(row)]
        people = of_trial(findings.predictions, row).merge(tested[["id", "site"]]).drop(columns="id")
        null = of_trial(findings.tables["null"], row)["value"].dropna()
        outcome = outcome_of(findings, tested_cohort(row))
        drawn["predictions"] = figures.predictions, people, null, outcome, SimpleNamespace(**row._asdict())
    if row.scheme == "leave-site-out":
        by_site = metrics[metrics["metric"] == row.metric]
        drawn["sites"] = figures.sites, by_site, by_site["test"]
    elif len(by_site := external[external["metric"] == "pearson"]):
        drawn["sites"] = figures.sites, by_site, by_site["site"]
    for key, draw in (("confounds", figures.confounds), ("subgroups", figures.subgroups)):
        if is_leading and len(tables[key]):
            drawn[key] = draw, tables[key]
    tables["metrics"] = metrics[metrics["test"] == row.test]
    images = {key: gallery.add(f"{row.model}-{words.trial_slug(row)}-{key}", *order) for key, order in drawn.items()}
    return {"row": row, "images": images} | {key: list(table.itertuples()) for key, table in tables.items()}
