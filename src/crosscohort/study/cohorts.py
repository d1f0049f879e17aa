"""One cohort of a study, from its files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crosscohort.data.atlas import Atlas, read_atlas
from crosscohort.data.cohort import Cohort, Exclusion, exclusions, scan_scope
from crosscohort.data.connectomes import Storage, read_connectomes, stream_connectomes
from crosscohort.data.edges import Layout, mark_missing_nodes
from crosscohort.data.filters import Rule, reasons_to_leave_out, wording
from crosscohort.data.named_atlases import is_named, named_atlas
from crosscohort.data.outcomes import event_flags, event_times, value_keys
from crosscohort.data.people import People
from crosscohort.data.population import Population, pieces
from crosscohort.data.tables import USUAL_ID, Table, column_key
from crosscohort.errors import InputError, Problems, listed
from crosscohort.models.routing import covariates_named
from crosscohort.stats.splits import codes
from crosscohort.study.file import CohortSpec, Study
from crosscohort.study.schema import Outcome


class Source:
    """A cohort's tables and connectomes, as they are read. `reasons` says why each row is left out, or ''."""

    def __init__(self, study: Study, name: str, expected: Sequence[str]) -> None:
        self.study, self.name, self.data, self.problems = study, name, study.cohorts[name].data, Problems()
        data, self.folder = self.data, study.path.parent
        expected = [data.id or USUAL_ID, *filter(None, [data.session]), *expected]
        self.tables = [Table.read(self.folder / table, expected, data.missing, data.rename) for table in data.table]
        needs_ids = len(self.tables) > 1 or data.connectomes or data.session or USUAL_ID in self.tables[0]
        self.people = People(self.tables, data.id or (USUAL_ID if needs_ids else None), data.session)
        self.files, self.origin = [table.path for table in self.tables], str(self.tables[0].path.resolve())
        self.reasons = self.leave_out(study.cohorts[name].filters)
        self.atlas: Atlas | None = None

    def is_site(self, column: str) -> bool:
        return self.data.site is not None and column_key(column) == column_key(self.data.site)

    def read(self, column: str | None, reader: str = "values") -> Any:
        """None if no column is named, or there was a problem with it."""
        with self.problems.gather():
            if column is not None and self.is_site(column):
                return self.people.column(column, "labels", na_is_a_name=True)
            return None if column is None else self.people.column(column, reader)
        return None

    def leave_out(self, filters: Iterable[tuple[str, Rule, bool]], key: str = "") -> np.ndarray:
        reasons = np.full(len(self.people.ids), "", dtype=object)
        for column, rule, keep in filters:
            with self.problems.gather(f"{self.study.path}: {key or ('keep' if keep else 'drop')}"):
                own = reasons_to_leave_out(self.people, column, rule, keep, self.is_site(column))
                reasons = np.where(reasons == "", own, reasons)
        return reasons

    def scans(self, read: Any = read_connectomes) -> Any:
        """The connectomes of those who are in, or None. All problems so far are raised here."""
        data, scans = self.data, None
        if (self.reasons != "").all():
            why = "; ".join(f"{reason}: {n}" for reason, n in pd.Series(self.reasons).value_counts().items())
            self.problems.add(f"{self.study.path}: the filters leave nobody in cohort '{self.name}' ({why}).")
        elif data.connectomes:
            with self.problems.gather():
                self.atlas = self._read_atlas(data.atlas) if data.atlas else None
            with self.problems.gather():
                storage = Storage(data.values, data.edge_order, tuple(self.atlas.nodes["name"]) if self.atlas else None)
                scans = read(self.folder, data.connectomes, self.people, self.reasons == "", storage)
                self.reasons[(self.reasons == "") & ~scans.found] = "no connectome"
                self.files += scans.files
        self.problems.raise_any()
        return scans

    def _read_atlas(self, name: str) -> Atlas:
        if is_named(name, self.folder):
            return replace(named_atlas(name), name=name.casefold())
        self.files.append(self.folder / name)
        return Atlas(read_atlas(self.folder / name, self.data.missing), name=Path(name).stem)

    def eligibility(self) -> str:
        """The filters in words."""
        rules = [
            f"{column} is {'not ' * (not keep)}{wording(self.people, column, rule, self.is_site(column))}"
            for column, rule, keep in self.study.cohorts[self.name].filters
        ]
        return f"People whose {listed(rules)}." * bool(rules)

    def exclusions(self) -> list[Exclusion]:
        """People with no row left, and the lost scans of the others. A session that is not wanted is no loss."""
        people, filters = self.people, self.study.cohorts[self.name].filters
        found = [Exclusion(self.name, f"line {line}", "no id") for line in people.lines_without_id]
        unwanted = self.leave_out(own for own in filters if people.is_session(own[0])) != ""
        stays = np.isin(people.ids, people.ids[self.reasons == ""])
        gone = pd.Series(self.reasons, people.ids).iloc[np.argsort(unwanted, kind="stable")]
        gone = gone[~gone.index.duplicated()][pd.unique(people.ids[~stays])]
        found += exclusions(self.name, gone.index, gone.to_numpy())
        for row in np.flatnonzero(stays & ~unwanted & (self.reasons != "")):
            scope = scan_scope(np.asarray(people.sessions)[row])
            found += exclusions(self.name, [people.ids[row]], self.reasons[row], scope)
        return found


def _covariates_wanted(study: Study, spec: CohortSpec) -> dict[str, str]:
    """Each column that the models, checks and analyses name, and how to read it."""
    protocol, trains, has_sessions = study.protocol, spec.data.role is None, spec.data.session is not None
    names = [name for analysis in study.analyses.values() for name in analysis.columns(trains, has_sessions)]
    if spec.outcome:
        names += [*spec.outcome.adjust_for, *protocol.confounds, *protocol.subgroups]
        names += [name for model in study.models.values() for name in covariates_named(model) * trains]
        names += [name for model in study.models.values() for name in getattr(model, "inputs", ())]
    readers = dict.fromkeys(names, "values")
    return readers | ({protocol.fold_column: "labels"} if trains and protocol.fold_column else {})


def read_cohort(study: Study, name: str, files: list[Path]) -> tuple[Cohort, frozenset[str]]:
    """The cohort, and the values that its event was coded with."""
    spec = study.cohorts[name]
    data, outcome, readers = spec.data, spec.outcome or Outcome.model_construct(), _covariates_wanted(study, spec)
    source = Source(study, name, [*outcome.columns, *data.features, *readers])
    is_event = outcome.positive is not None or outcome.event is not None
    columns = {
        own: source.read(own, "labels" if is_event and own != outcome.time else "numbers") for own in outcome.columns
    }
    families, sites = source.read(data.family, "labels"), source.read(data.site)
    covariates = {column: source.read(column, reader) for column, reader in readers.items()}
    features = {column: source.read(column) for column in data.features if data.role != "retest"}
    for column in filter(source.people.is_session, (*readers, *features)):
        source.problems.add(
            f"{study.path}: '{column}' is the session, and a person's scans are averaged, so it is no covariate. For "
            "one session, `keep` it in [data], or list it under `session` in [analyses.multiverse]."
        )
    for column in features:
        if source.people.is_id(column) or column_key(column) in map(column_key, outcome.columns):
            source.problems.add(
                f"{study.path}: '{column}' is the id or the outcome, so it cannot be one of `features`."
            )
    centring = [(*item, True) for item in study.protocol.centre_on.items() if spec.outcome]
    centre_on = source.leave_out(centring, "centre_on") == ""
    scans = source.scans()
    files += source.files

    rows = np.flatnonzero(source.reasons == "")
    X = scans.edges if scans else np.empty((len(rows), 0))
    if scans and any(too_sparse := _too_sparse(X, scans.layout, data.max_missing_nodes)):
        source.reasons[rows], X, rows = too_sparse, X[too_sparse == ""], rows[too_sparse == ""]
    ids, table = source.people.ids[rows], pd.DataFrame(columns, index=range(len(source.reasons))).iloc[rows]
    y = None if not columns else table if outcome.components else table.iloc[:, 0].to_numpy()
    with source.problems.gather(str(source.files[0]) if len(source.tables) == 1 else ""):
        y = event_flags(y, outcome.positive, outcome.columns[0]) if is_event else y
        y = event_times(np.asarray(y), table[outcome.time].to_numpy(), ids, outcome.time) if outcome.time else y
        cohort = Cohort(
            X,
            y,
            ids=ids,
            sessions=None if source.people.sessions is None else source.people.sessions[rows],
            every_session=data.every_session,
            sites=None if sites is None else sites.to_numpy()[rows],
            families=None if families is None else families.to_numpy()[rows],
            covariates=pd.DataFrame(covariates, index=range(len(source.reasons))).iloc[rows],
            name=name,
            outcome=outcome.label if columns else "",
            role="test" if data.role else None,
            source=source.origin,
            simulated=study.simulated,
            layout=scans.layout if scans else None,
            exclusions=source.exclusions(),
            features=pd.DataFrame(features).iloc[rows] if features else None,
            positive=1 if is_event else None,
            horizon=outcome.horizon,
            time_unit=outcome.time_unit or "",
            centre_on=centre_on[rows] if centring else None,
            higher_is_better=outcome.higher_is_better,
            atlas=source.atlas,
            population=data.population or source.eligibility(),
        )
    source.problems.raise_any()
    return cohort, frozenset(value_keys(table.iloc[:, 0]) if is_event else ())


def read_population(study: Study, name: str, phenotypes: Sequence[str], files: list[Path]) -> Population:
    """Its edges stay on disk if they are an uncompressed stack."""
    source = Source(study, name, phenotypes)
    columns, families = {own: source.read(own) for own in phenotypes}, source.read(source.data.family, "labels")
    scans = source.scans(stream_connectomes)
    files += source.files
    rows, table, most = np.flatnonzero(source.reasons == ""), pd.DataFrame(columns), source.data.max_missing_nodes
    reasons = np.concatenate([_too_sparse(own, scans.layout, most) for _, own in pieces(scans.edges)])
    source.reasons[rows] = np.where(table.iloc[rows].isna().all(axis=1), "every phenotype is missing", reasons)
    kept = np.flatnonzero(source.reasons[rows] == "")
    X, rows = scans.edges.take(kept, axis=0), rows[kept]
    if isinstance(X, np.ndarray):
        mark_missing_nodes(X, scans.layout.values)
    ids = source.people.ids[rows]
    if len(set(ids)) < len(ids):
        raise InputError(f"Cohort '{name}' trains a base model, which takes one scan a person. `keep` one session.")
    labels = None if families is None else families.fillna("").to_numpy(dtype=str)[rows]
    groups = codes(ids if labels is None else np.where(labels == "", np.char.add("\n", ids), labels))
    about = name, scans.layout, source.origin, labels, study.simulated, source.exclusions()
    return Population(X, table.iloc[rows].reset_index(drop=True), ids, groups, *about)


def _too_sparse(edges: np.ndarray, layout: Layout, most: float) -> np.ndarray:
    """Why each connectome is of no use, or ''. Nodes of zeros are marked as missing on the way."""
    lacking = mark_missing_nodes(edges, layout.values) / layout.n_nodes
    gaps = np.isnan(edges).mean(axis=1)
    most_edges = max(0.5, 1 - (1 - most) ** 2)
    reasons = [f"more than {100 * most:g}% of nodes are missing", f"more than {most_edges:.0%} of edges are missing"]
    return np.select([lacking > most, gaps > most_edges], reasons, "")
