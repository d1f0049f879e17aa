"""`run` and `validate`: a study, then its report."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crosscohort.analyses import parse_analyses
from crosscohort.data.cohort import Cohort
from crosscohort.errors import InputError
from crosscohort.models.kinds import kind_of
from crosscohort.study import outputs
from crosscohort.study.file import read_study
from crosscohort.study.folder import publish, require_room
from crosscohort.study.loading import load
from crosscohort.validation.engine import Progress, silently
from crosscohort.validation.evaluate import Evaluation
from crosscohort.validation.findings import Findings
from crosscohort.validation.options import require_file_names
from crosscohort.validation.protocol import Protocol


@dataclass(repr=False)
class Results(Findings):
    """`summary`, `metrics`, `predictions` and `exclusions` are DataFrames, and `tables` holds the others.

    `models[name, cohort]` is that model, fitted on the whole cohort. A notebook shows the report.
    """

    title: str = ""
    record: dict[str, Any] = field(default_factory=dict)
    jobs: int = 1

    def save(self, folder: str | Path) -> Path:
        """Write the results folder, and return the report's path."""
        from crosscohort.report.page import render  # Matplotlib is slow to import

        require_file_names(*(dict.fromkeys(names) for names in zip(*self.models, strict=True)))
        publish(
            Path(folder),
            outputs.result_files(self) | render(self, self.title, self.jobs),
            outputs.provenance(self) | self.record,
        )
        return Path(folder) / "report.html"

    def __repr__(self) -> str:
        table = self.summary.drop(columns="design").to_string(index=False, float_format="{:.3f}".format)
        return "Simulated data\n" * self.simulated + table

    def _repr_html_(self) -> str:
        from crosscohort.report.page import render

        page = html.escape(render(self, self.title, self.jobs)["report.html"].decode())
        return f'<iframe sandbox srcdoc="{page}" title="Report" style="width:100%;height:50em;border:0"></iframe>'


def run(
    study: str | Path, output: str | Path | None = None, *, jobs: int = -1, progress: Progress = silently
) -> Results:
    """Run a study file, on all cores unless `jobs` says how many. Files are written only if `output` is given."""
    spec = read_study(Path(study))
    if output is not None:
        require_room(Path(output), outputs.expected_files(spec, Path(output)))
    evaluation, inputs = load(spec)
    record = outputs.study_record(spec, evaluation.protocol, inputs)
    findings = evaluation.run(jobs, progress, list(spec.analyses.values()))
    results = Results(**vars(findings), title=spec.title, record=record, jobs=jobs)
    if output is not None:
        results.record["study_file"] = outputs.relative(spec.path, Path(output))
        advance = progress("writing the report", 1)
        results.save(output)
        advance(1)
    return results


def validate(
    model: Any,
    cohort: Cohort,
    *others: Cohort,
    adjust_for: Sequence[str] = (),
    seed: int = 0,
    jobs: int = -1,
    title: str = "",
    analyses: Mapping[str, Mapping[str, Any]] | None = None,
    **validation: Any,
) -> Results:
    """Validate a scikit-learn estimator, or a dict of them by name, in one or more cohorts.

    `validation` takes the keys of a study's `[validation]` table, such as `folds`, `repeats` and `confounds`,
    and `analyses` its `[analyses.NAME]` tables.
    """
    cohorts = [cohort, *others]
    if not all(isinstance(each, Cohort) for each in cohorts):
        raise InputError("Put the data in a cohort: validate(model, Cohort(X, y)).")
    models = model if isinstance(model, Mapping) else {kind_of(model) or type(model).__name__: model}
    adjust_for = [adjust_for] if isinstance(adjust_for, str) else adjust_for
    evaluation = Evaluation(models, cohorts, Protocol.parse(validation, "validate"), adjust_for, seed)
    findings = evaluation.run(jobs, analyses=list(parse_analyses(analyses or {}).values()))
    return Results(**vars(findings), title=title or f"Predicting {cohort.outcome}", jobs=jobs)
