"""From a study to the cohorts and models that it describes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from crosscohort.data.atlas import read_atlas
from crosscohort.data.cohort import Cohort, Exclusion, exclusions
from crosscohort.data.connectomes import Connectomes, Storage, read_connectomes, read_mask
from crosscohort.data.edges import Layout, mark_missing_nodes
from crosscohort.data.filters import Rule, reasons_to_leave_out
from crosscohort.data.outcomes import event_flags, event_times, value_keys
from crosscohort.data.tables import USUAL_ID, People, Table, column_key
from crosscohort.errors import InputError, Problems
from crosscohort.models.routing import covariates_named
from crosscohort.study.file import CohortSpec, Study
from crosscohort.study.schema import Data
from crosscohort.validation.evaluate import Evaluation


def load(study: Study) -> tuple[Evaluation, list[Path]]:
    """The evaluation, with its plan made and nothing fitted yet, and the files that were read."""
    problems, cohorts, models, files = Problems(), [], {}, [study.path]
    codings: dict[frozenset[str], str] = {}
    for name, spec in study.cohorts.items():
        with problems.gather():
            cohort, codes = _read_cohort(study, name, spec, files)
            cohorts.append(cohort)
            codings |= (
                {codes: name} if spec.inherits_positive and len(codes) == 2 and all(map(str.isdigit, codes)) else {}
            )
    if len(codings) > 1:
        ways = " and ".join(f"{'/'.join(sorted(codes))} in '{name}'" for codes, name in codings.items())
        problems.add(
            f"{study.path}: the event is coded {ways}. Give one of them its own outcome = {{ positive = ... }}."
        )
    for name, model in study.models.items():
        models[name] = model
        if cohorts and (layout := cohorts[0].layout):
            with problems.gather(f"[models.{name}]"):
                models[name] = _with_masks(model, study.path.parent, layout, files)
    problems.raise_any()
    evaluation = Evaluation(models, cohorts, study.protocol, study.adjust_for, study.seed)
    with problems.gather(str(study.path)):
        _ = evaluation.plan
        for analysis in study.analyses.values():
            analysis.check(evaluation)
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
    names += [name for model in study.models.values() for name in getattr(model, "inputs", ())]
    readers = dict.fromkeys([*names, *protocol.confounds, *protocol.subgroups], "values")
    return readers | ({protocol.fold_column: "labels"} if trains and protocol.fold_column else {})


def _read_cohort(study: Study, name: str, spec: CohortSpec, files: list[Path]) -> tuple[Cohort, frozenset[str]]:
    """The cohort, and the values that its event was coded with."""
    data, outcome, folder, problems = spec.data, spec.outcome, study.path.parent, Problems()
    readers = _covariates_wanted(study, spec)
    expected = [data.id or USUAL_ID, *outcome.columns, *data.features, *readers]
    tables = [Table.read(folder / table, expected, data.missing, data.rename) for table in data.table]
    needs_ids = len(tables) > 1 or data.connectomes or USUAL_ID in tables[0]
    people = People(tables, data.id or (USUAL_ID if needs_ids else None))
    files += [table.path for table in tables]

    def read(column: str | None, reader: str, **options: bool) -> pd.Series | None:
        with problems.gather():
            return None if column is None else people.column(column, reader, **options)
        return None

    def is_site(column: str) -> bool:
        return data.site is not None and column_key(column) == column_key(data.site)

    def leave_out(filters: Iterable[tuple[str, Rule, bool]], key: str = "") -> np.ndarray:
        reasons = np.full(len(people.ids), "", dtype=object)
        for column, rule, keep in filters:
            with problems.gather(f"{study.path}: {key or ('keep' if keep else 'drop')}"):
                own = reasons_to_leave_out(people, column, rule, keep, is_site(column))
                reasons = np.where(reasons == "", own, reasons)
        return reasons

    is_continuous = outcome.column is not None and outcome.positive is None
    y, times = read(outcome.columns[0], "numbers" if is_continuous else "labels"), read(outcome.time, "numbers")
    families, sites = read(data.family, "labels"), read(data.site, "labels", na_is_a_name=True)
    covariates = {column: sites if is_site(column) else read(column, reader) for column, reader in readers.items()}
    features = {column: sites if is_site(column) else read(column, "values") for column in data.features}
    for column in data.features:
        if people.is_id(column) or column_key(column) in map(column_key, outcome.columns):
            problems.add(f"{study.path}: '{column}' is the id or the outcome, so it cannot be one of `features`.")
    reasons = leave_out(spec.filters)
    centre_on = leave_out([(*item, True) for item in study.protocol.centre_on.items()], "centre_on") == ""
    if (reasons != "").all():
        why = "; ".join(f"{reason}: {n}" for reason, n in pd.Series(reasons).value_counts().items())
        raise InputError(*problems.found, f"{study.path}: the filters leave nobody in cohort '{name}' ({why}).")
    with problems.gather():
        scans = _read_scans(data, folder, people, reasons == "", files)
    problems.raise_any()

    if scans:
        reasons[(reasons == "") & ~scans.found] = "no connectome"
    rows, ids = np.flatnonzero(reasons == ""), people.ids[reasons == ""]
    left_out = [Exclusion(name, f"line {line}", "no id") for line in people.lines_without_id]
    left_out += exclusions(name, people.ids[reasons != ""].tolist(), reasons[reasons != ""])
    too_sparse = _too_sparse(scans, data.max_missing_nodes) if scans else reasons[rows]
    with problems.gather(str(tables[0].path) if len(tables) == 1 else ""):
        values = np.asarray(y)[rows]
        values = values if is_continuous else event_flags(values, outcome.positive, outcome.columns[0])
        values = values if times is None else event_times(values, times.to_numpy()[rows], ids, str(outcome.time))
    problems.raise_any()
    cohort = Cohort(
        scans.edges if scans else np.empty((len(rows), 0)),
        values,
        ids=ids,
        sites=None if sites is None else sites.to_numpy()[rows],
        families=None if families is None else families.to_numpy()[rows],
        covariates=pd.DataFrame(covariates, index=range(len(reasons))).iloc[rows],
        name=name,
        outcome=outcome.label,
        role=data.role,
        source=str(tables[0].path.resolve()),
        simulated=study.simulated,
        layout=scans.layout if scans else None,
        exclusions=left_out,
        features=pd.DataFrame(features).iloc[rows] if features else None,
        positive=None if is_continuous else 1,
        horizon=outcome.horizon,
        time_unit=outcome.time_unit or "",
        centre_on=centre_on[rows] if study.protocol.centre_on else None,
    )
    return cohort.without(too_sparse), frozenset(() if is_continuous else value_keys(pd.Series(np.asarray(y)[rows])))


def _read_scans(data: Data, folder: Path, people: People, wanted: np.ndarray, files: list[Path]) -> Connectomes | None:
    if not data.connectomes:
        return None
    problems, node_names = Problems(), None
    if data.atlas:
        with problems.gather():
            node_names = tuple(read_atlas(folder / data.atlas, data.missing)["name"])
            files.append(folder / data.atlas)
    with problems.gather():
        scans = read_connectomes(
            folder, data.connectomes, people, wanted, Storage(data.values, data.edge_order, node_names)
        )
    problems.raise_any()
    files += scans.files
    return scans


def _too_sparse(scans: Connectomes, most: float) -> np.ndarray:
    """Why each connectome is of no use, or ''. Nodes of zeros are marked as missing on the way."""
    lacking = mark_missing_nodes(scans.edges, scans.layout.values) / scans.layout.n_nodes
    gaps = np.isnan(scans.edges).mean(axis=1)
    most_edges = max(0.5, 1 - (1 - most) ** 2)
    reasons = [f"more than {100 * most:g}% of nodes are missing", f"more than {most_edges:.0%} of edges are missing"]
    return np.select([lacking > most, gaps > most_edges], reasons, "")
