"""From a study to the cohorts and models that it describes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from crosscohort.data.atlas import read_atlas
from crosscohort.data.cohort import Cohort, Exclusion, exclusions
from crosscohort.data.connectomes import Connectomes, Storage, read_connectomes, read_mask
from crosscohort.data.edges import Layout, mark_missing_nodes
from crosscohort.data.filters import reasons_to_leave_out
from crosscohort.data.tables import People, Table, column_key
from crosscohort.errors import InputError, Problems
from crosscohort.study.file import CohortSpec, Study
from crosscohort.validation.evaluate import Evaluation
from crosscohort.validation.solvers import covariates_named


def load(study: Study) -> tuple[Evaluation, list[Path]]:
    """The evaluation, with its plan made and nothing fitted yet, and the files that were read."""
    problems, cohorts, models, files = Problems(), [], {}, [study.path]
    for name, spec in study.cohorts.items():
        with problems.gather():
            cohorts.append(_read_cohort(study, name, spec, files))
    for name, model in study.models.items():
        if cohorts and (layout := cohorts[0].layout):
            with problems.gather(f"[models.{name}]"):
                models[name] = _with_masks(model, study.path.parent, layout, files)
    problems.raise_any()
    evaluation = Evaluation(models, cohorts, study.protocol, study.adjust_for, study.seed)
    with problems.gather(str(study.path)):
        _ = evaluation.plan
    problems.raise_any()
    return evaluation, list(dict.fromkeys(files))


def _with_masks(model: Any, folder: Path, layout: Layout, files: list[Path]) -> Any:
    if not (masks := getattr(model, "masks", None)):
        return model
    files += [folder / name for name in masks.values()]
    return clone(model).set_params(masks={side: read_mask(folder / name, layout) for side, name in masks.items()})


def _covariates_wanted(study: Study, spec: CohortSpec) -> dict[str, str]:
    """Each column that the models and checks name, and how to read it."""
    protocol, names = study.protocol, list(spec.outcome.adjust_for)
    if trains := spec.data.role != "test":
        names += [name for model in study.models.values() for name in covariates_named(model)]
    readers = dict.fromkeys([*names, *protocol.confounds, *protocol.subgroups], "values")
    return readers | ({protocol.fold_column: "labels"} if trains and protocol.fold_column else {})


def _read_cohort(study: Study, name: str, spec: CohortSpec, files: list[Path]) -> Cohort:
    data, folder, problems = spec.data, study.path.parent, Problems()
    readers = _covariates_wanted(study, spec)
    expected = [data.id, spec.outcome.column, *readers]
    tables = [Table.read(folder / table, expected, data.missing, data.rename) for table in data.table]
    people = People(tables, data.id)
    files += [table.path for table in tables]

    def read(column: str | None, reader: str, **options: bool) -> pd.Series | None:
        with problems.gather():
            return None if column is None else people.column(column, reader, **options)
        return None

    def is_site(column: str) -> bool:
        return data.site is not None and column_key(column) == column_key(data.site)

    y, families = read(spec.outcome.column, "numbers"), read(data.family, "labels")
    sites = read(data.site, "labels", na_is_a_name=True)
    covariates = {column: sites if is_site(column) else read(column, reader) for column, reader in readers.items()}
    reasons = np.full(len(people.ids), "", dtype=object)
    for column, rule, keep in spec.filters:
        with problems.gather(f"{study.path}: {'keep' if keep else 'drop'}"):
            reasons = np.where(
                reasons == "", reasons_to_leave_out(people, column, rule, keep, is_site(column)), reasons
            )
    if (reasons != "").all():
        why = "; ".join(f"{reason}: {n}" for reason, n in pd.Series(reasons).value_counts().items())
        raise InputError(*problems.found, f"{study.path}: the filters leave nobody in cohort '{name}' ({why}).")
    node_names = None
    if data.atlas:
        with problems.gather():
            node_names = tuple(read_atlas(folder / data.atlas, data.missing)["name"])
            files.append(folder / data.atlas)
    with problems.gather():
        storage = Storage(data.values, data.edge_order, node_names)
        scans = read_connectomes(folder, str(data.connectomes), people, reasons == "", storage)
    problems.raise_any()
    files += scans.files

    reasons[(reasons == "") & ~scans.found] = "no connectome"
    rows = np.flatnonzero(scans.found)
    left_out = [Exclusion(name, f"line {line}", "no id") for line in people.lines_without_id]
    left_out += exclusions(name, people.ids[~scans.found].tolist(), reasons[~scans.found])
    too_sparse = _too_sparse(scans, data.max_missing_nodes)
    cohort = Cohort(
        scans.edges,
        np.asarray(y)[rows],
        ids=people.ids[rows],
        sites=None if sites is None else sites.to_numpy()[rows],
        families=None if families is None else families.to_numpy()[rows],
        covariates=pd.DataFrame(covariates, index=range(len(reasons))).iloc[rows],
        name=name,
        outcome=spec.outcome.column,
        role=data.role,
        source=str(tables[0].path.resolve()),
        simulated=study.simulated,
        layout=scans.layout,
        exclusions=left_out,
    )
    return cohort.without(too_sparse)


def _too_sparse(scans: Connectomes, most: float) -> np.ndarray:
    """Why each connectome is of no use, or ''. Nodes of zeros are marked as missing on the way."""
    lacking = mark_missing_nodes(scans.edges, scans.layout.values) / scans.layout.n_nodes
    gaps = np.isnan(scans.edges).mean(axis=1)
    most_edges = max(0.5, 1 - (1 - most) ** 2)
    reasons = [f"more than {100 * most:g}% of nodes are missing", f"more than {most_edges:.0%} of edges are missing"]
    return np.select([lacking > most, gaps > most_edges], reasons, "")
