"""Findings as the files of a results folder."""

import os
import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from crosscohort.data.edges import SIDES, mask_text
from crosscohort.data.images.files import is_image
from crosscohort.data.text import checksum
from crosscohort.errors import InputError
from crosscohort.study.file import Study
from crosscohort.study.folder import last_record
from crosscohort.tasks.keys import LIBRARIES
from crosscohort.validation.findings import COLUMNS, MAIN_TABLES, Findings
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.trials import PUBLISHED

TRIPOD = "tables/tripod.csv"
FORMULA = re.compile(r"(?!-?\d+\.?\d*$)[=+\-@\t\r]")


def table_path(name: str) -> str:
    return f"{name}.csv" if name in MAIN_TABLES else f"tables/{name}.csv"


def model_path(model: str, cohort: str) -> str:
    return f"models/{model}-{cohort}.safetensors"


def base_path(name: str, cohort: str) -> str:
    return model_path(f"base-{name}", cohort)


def mask_path(model: str, cohort: str, sign: str) -> str:
    return f"networks/{model}-{cohort}-{sign}.txt"


def expected_files(study: Study, folder: Path) -> list[str]:
    """What a run may write, as far as is known before it starts."""
    models = [model_path(model, cohort) for model in study.models for cohort in (*study.cohorts, PUBLISHED)]
    models += [base_path(name, options.cohort) for name, options in study.base_models.items()]
    earlier = last_record(folder).get("crosscohort_files", ())
    drawn = [name for name in earlier if name.startswith(("figures/", "networks/"))]
    return ["report.html", TRIPOD, *map(table_path, COLUMNS), *models, *drawn]


def default_folder(study: Path) -> Path:
    """Studies in different folders often have one name, and must not replace each other's results."""
    folder = Path(f"{study.stem}-results")
    if (theirs := last_record(folder).get("study_file")) not in (None, relative(study, folder)):
        raise InputError(
            f"{folder} holds the results of another study, {os.path.normpath(folder / theirs)}. "
            f"Choose a folder with -o, or replace them with -o {folder}."
        )
    return folder


def relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def result_files(findings: Findings) -> dict[str, bytes]:
    """The tables, and the models of this package's own kinds."""
    tables = {name: getattr(findings, name) for name in MAIN_TABLES}
    tables |= {name: table for name, table in findings.tables.items() if len(table)}
    files = {table_path(name): to_csv(table) for name, table in tables.items()}
    models = {names: model for names, model in findings.models.items() if not model.not_storable}
    if findings.site_summary:  # the model came from a file
        return files
    files |= {base_path(name, base.about["cohort"]): base.to_bytes() for name, base in findings.base_models.items()}
    for names, networks in findings.networks.items():
        files |= {
            mask_path(*names, sign): mask_text(own) for sign, own in zip(SIDES, networks, strict=True) if own.any()
        }
    return files | {model_path(*names): model.to_bytes() for names, model in models.items()}


def to_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].replace({own: f"'{own}" for own in table[name].unique() if FORMULA.match(str(own))})
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\n").encode()


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES}


def provenance(findings: Findings) -> dict[str, Any]:
    models = {name: repr(model.estimator) for (name, _), model in findings.models.items()}
    study = {"models": models, "adjust_for": findings.adjust_for, "validation": findings.protocol.model_dump()}
    return {"study": study, "seed": findings.seed, "simulated": findings.simulated, "versions": versions()}


def study_record(study: Study, protocol: Protocol, inputs: Iterable[Path]) -> dict[str, Any]:
    """Paths are relative to the study file."""
    has_images = any(spec.data.images for spec in study.cohorts.values())
    sums = {
        relative(path, study.path.parent): study.cache.checksum(path)
        if has_images and is_image(path)
        else checksum(path)
        for path in inputs
    }
    return {"study": study.resolved(protocol), "inputs": sums}
