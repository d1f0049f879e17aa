"""The report as one HTML file, and its figures as files of their own."""

import base64
import warnings
from dataclasses import dataclass, field
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from crosscohort.errors import count
from crosscohort.report import figures, words
from crosscohort.report.flow import flows
from crosscohort.report.lookup import hardest, of_trial
from crosscohort.report.methods import methods
from crosscohort.report.verdict import verdicts
from crosscohort.report.words import trial_name
from crosscohort.validation.findings import Findings


@dataclass
class Gallery:
    simulated: bool
    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, name: str, figure: Figure) -> str:
        """Keep the figure's files, and return it as a data URL."""
        formats = figures.to_files(figure, self.simulated)
        self.files |= {f"figures/{name}.{suffix}": content for suffix, content in formats.items()}
        return "data:image/svg+xml;base64," + base64.b64encode(formats["svg"]).decode()


def render(findings: Findings, title: str) -> dict[str, bytes]:
    """`report.html` and `figures/`, by relative name."""
    gallery, summary = Gallery(findings.simulated), list(findings.summary.itertuples())
    leading = {row.Index for row in hardest(findings)}
    with matplotlib.style.context(["default", figures.STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts that Matplotlib lacks
        overview = gallery.add("overview", figures.overview(findings))
        sections = [_section(findings, row, gallery, row.Index in leading) for row in summary]
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    paragraphs, references = methods(findings)
    one_cohort = len(findings.tables["cohorts"]) == 1
    page = environment.get_template("report.html").render(
        title=title,
        findings=findings,
        verdicts=verdicts(findings),
        overview=overview,
        summary=summary,
        comparisons=list(findings.tables["comparisons"].itertuples()),
        flows=flows(findings.tables["cohorts"], findings.exclusions),
        sections=sections,
        paragraphs=paragraphs,
        references=references,
        words=words,
        count=count,
        trial_name=lambda row: trial_name(row, one_cohort),
    )
    return {"report.html": page.encode()} | gallery.files


def _section(findings: Findings, row: Any, gallery: Gallery, is_leading: bool) -> dict[str, Any]:
    """One model in one trial. The checks get figures in the hardest test, and tables in all."""
    name = f"{row.model}-{row.train}-{f'to-{row.test}' if row.scheme == 'external' else row.scheme}"
    tables = {key: of_trial(findings.tables[key], row) for key in ("baselines", "confounds", "subgroups", "fits")}
    metrics, external = of_trial(findings.metrics, row), of_trial(findings.tables["external_sites"], row)
    drawn = {"predictions": figures.predictions(findings, row)}
    if row.scheme == "leave-site-out":
        by_site = metrics[metrics["metric"] == row.metric]
        drawn["sites"] = figures.sites(by_site, by_site["test"])
    elif len(by_site := external[external["metric"] == "pearson"]):
        drawn["sites"] = figures.sites(by_site, by_site["site"])
    for key, draw in (("confounds", figures.confounds), ("subgroups", figures.subgroups)):
        if is_leading and len(tables[key]):
            drawn[key] = draw(tables[key])
    tables["metrics"] = metrics[metrics["test"] == row.test]
    images = {key: gallery.add(f"{name}-{key}", figure) for key, figure in drawn.items()}
    return {"row": row, "images": images} | {key: list(table.itertuples()) for key, table in tables.items()}
