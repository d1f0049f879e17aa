"""Running a loaded study: its base models, and then its models."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from crosscohort.progress import Progress
from crosscohort.study.bases import PlannedBase, with_bases
from crosscohort.study.file import Study
from crosscohort.study.loading import Loaded
from crosscohort.validation.findings import COLUMNS, Findings


def run_study(study: Study, loaded: Loaded, folder: Path | None, jobs: int, progress: Progress) -> Findings:
    """A network's checkpoints go into `folder`."""
    with threadpool_limits(jobs if jobs > 0 else None):
        bases = {base.name: base.train(study.seed, folder, progress) for base in loaded.bases}
    evaluation = loaded.evaluation
    if bases:
        evaluation = replace(evaluation, models=with_bases(evaluation.models, study.models, bases))
    findings = evaluation.run(jobs, progress)
    if bases:
        rows = [
            (name, *row)
            for name, base in bases.items()
            for row in zip(base.outputs, *map(base.about.__getitem__, COLUMNS["base_models"][2:]), strict=True)
        ]
        findings.tables["base_models"] = pd.DataFrame(rows, columns=COLUMNS["base_models"]).astype({"r": float})
        left_out = [
            *findings.exclusions.itertuples(index=False),
            *(own for base in loaded.bases for own in base.population.exclusions),
        ]
        findings.exclusions = pd.DataFrame(map(tuple, left_out), columns=COLUMNS["exclusions"]).drop_duplicates()
    return replace(findings, base_models=bases, simulated=study.simulated)


def drop_checkpoints(bases: Sequence[PlannedBase], folder: Path) -> None:
    for base in bases:
        base.checkpoint(folder).unlink(missing_ok=True)
        with suppress(OSError):  # it is absent, or holds something else
            base.checkpoint(folder).parent.rmdir()
