"""Reading people's connectomes, from one stack or from a text matrix each."""

import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crosscohort.data import edges, ids
from crosscohort.data.edges import Layout
from crosscohort.data.matrices import Matrix, read_matrix
from crosscohort.data.people import People
from crosscohort.data.population import AT_A_TIME, StreamedEdges
from crosscohort.data.templates import FIELD, find_files
from crosscohort.data.text import require_file
from crosscohort.errors import InputError, Problems, some


class Connectomes(NamedTuple):
    found: np.ndarray  # (n_people,) bool
    edges: Any  # (n_found, n_edges)
    layout: Layout
    files: list[Path]


class Storage(NamedTuple):
    """What the study says of its connectomes."""

    values: str | None
    edge_order: str | None
    node_names: tuple[str, ...] | None


def read_connectomes(folder: Path, source: str, people: People, wanted: np.ndarray, storage: Storage) -> Connectomes:
    """`source` is a stack or a path template, relative to `folder`; `wanted` is (n_people,) bool."""
    is_stack = source.lower().endswith(".npz") and "{" not in source
    found = (_read_stack if is_stack else _read_files)(folder, source, people, wanted, storage)
    store = str((folder / source).resolve()) if set(FIELD.findall(source)) <= {"id", "session"} else None
    return _with_names(found._replace(layout=replace(found.layout, store=store)), source, storage)


def stream_connectomes(folder: Path, source: str, people: People, wanted: np.ndarray, storage: Storage) -> Connectomes:
    """The same, but the edges of an uncompressed stack of vectors stay on disk."""
    path, streamed = folder / source, None
    if storage.values and storage.edge_order and path.is_file() and people.sessions is None:
        with suppress(zipfile.BadZipFile, KeyError, ValueError):  # reading it whole will say what is wrong
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stack:
                stack_ids = [name.strip() for name in stack["ids"].astype(str).ravel().tolist()]
            streamed = StreamedEdges.of(path, len(set(stack_ids)), storage.values, storage.edge_order)
    if (
        streamed is None
        or not (found := wanted & ((rows := ids.find(people.ids.tolist(), stack_ids, path)) >= 0)).any()
    ):
        return read_connectomes(folder, source, people, wanted, storage)
    streamed = streamed.take(rows[found])
    edges.refuse_wrong_order(streamed.stored(np.arange(min(found.sum(), AT_A_TIME))), str(storage.edge_order))
    return _with_names(Connectomes(found, streamed, streamed.layout, [path]), source, storage)


def _with_names(result: Connectomes, source: str, storage: Storage) -> Connectomes:
    layout, names = result.layout, storage.node_names
    if names and len(names) != layout.n_nodes:
        raise InputError(f"The atlas has {len(names)} nodes, but the connectomes of {source} have {layout.n_nodes}.")
    return result._replace(layout=replace(layout, node_names=layout.node_names or names))


def _read_stack(folder: Path, source: str, people: People, wanted: np.ndarray, storage: Storage) -> Connectomes:
    path = require_file(folder / source)
    stack_ids, sessions, stored = _open_stack(path)
    rows = _rows_in_stack(people, stack_ids, sessions, path)
    found = wanted & (rows >= 0)
    if len(set(rows[found])) < found.sum():
        raise InputError(f"{path} has one connectome a person, but the table has several scans. Add 'sessions' to it.")
    if not found.any():
        raise InputError(
            f"{path} holds nobody of this cohort. Its ids look like {some(stack_ids, 2)}; "
            f"the table's like {some(people.ids[wanted], 2)}."
        )
    if stored.ndim == 3:
        places = [f"id {own}" + (f", session {sessions[row]}" if sessions else "") for row, own in enumerate(stack_ids)]
        matrices = {f"{path}, {places[row]}": Matrix(stored[row], None) for row in rows[found]}
        return Connectomes(found, *_from_matrices(matrices, source, storage), [path])
    problems = Problems()
    if storage.edge_order is None:
        problems.add(f'{path} holds vectors of edges: say which triangle, with edge_order = "upper" or "lower".')
    if storage.values is None:
        problems.add(_ask_for_values(path))
    problems.raise_any()
    assert storage.edge_order and storage.values
    with problems.gather(str(path)):
        layout = Layout(edges.count_nodes(stored.shape[1]), storage.values, storage.edge_order)
        own = edges.to_model_scale(stored[rows[found]], storage.values)
        edges.refuse_wrong_order(own, storage.edge_order)
    problems.raise_any()
    return Connectomes(found, edges.to_upper(own, storage.edge_order), layout, [path])


def _rows_in_stack(people: People, stack_ids: list[str], sessions: list[str] | None, path: Path) -> np.ndarray:
    by_scan = list(zip(stack_ids, map(ids.canonical_session, sessions), strict=True)) if sessions else []
    keys = by_scan if by_scan and people.sessions is not None else [(name, "") for name in stack_ids]
    if repeated := [name for (name, _), times in Counter(keys).items() if times > 1]:
        mend = "Keep one connectome per person and session, and name the table's column of sessions in `session`."
        raise InputError(
            f"{path}: duplicate id {some(repeated)}. {mend if sessions else 'Keep one connectome per person.'}"
        )
    rows = people.among(stack_ids, sessions, path)
    if sessions and people.sessions is not None:
        ours, theirs = set(people.sessions.tolist()), set(sessions)
        if not set(map(ids.canonical_session, ours)) & set(map(ids.canonical_session, theirs)):
            raise InputError(f"{path} has the sessions {some(sorted(theirs))}, but the table {some(sorted(ours))}.")
    return rows


def _open_stack(path: Path) -> tuple[list[str], list[str] | None, np.ndarray]:
    """Ids, any sessions, and edges (n_scans, n_edges) or matrices (n_scans, n_nodes, n_nodes)."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stack:
            kinds = [kind for kind in ("edges", "matrices") if kind in stack]
            held, arrays = list(stack), [stack[name] for name in ("ids", *kinds) if name in stack]
            sessions = stack["sessions"].astype(str).ravel().tolist() if "sessions" in stack else None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are not safe to open. Save ids as np.array(ids, dtype=str)."
            ) from None
        raise InputError(f"{path} is not a whole .npz file ({error}). Save or copy it again.") from None
    if "ids" not in held or len(kinds) != 1:
        raise InputError(f"{path} must hold 'ids' and either 'edges' or 'matrices', but holds {some(held)}.")
    stack_ids, stored = [name.strip() for name in arrays[0].astype(str).ravel().tolist()], arrays[1]
    if stored.ndim > 1 and stored.shape[-1] == len(stack_ids):  # people last?
        n_people_first = len(stored) == len(stack_ids)
        if not n_people_first or (stored.ndim == 3 and _asymmetry(stored[..., 0]) < _asymmetry(stored[0])):
            stored = np.moveaxis(stored, -1, 0)
    is_square = stored.ndim == 2 or (stored.ndim == 3 and stored.shape[1] == stored.shape[2] > 2)
    if not is_square or len(stored) != len(stack_ids) or stored.dtype.kind not in "fiub":
        raise InputError(
            f"{path}: '{kinds[0]}' must hold a vector or square matrix of numbers for each of {len(stack_ids)} "
            f"ids, but has shape {stored.shape} and type {stored.dtype}."
        )
    if sessions is not None and len(sessions) != len(stack_ids):
        raise InputError(f"{path} has {len(stack_ids)} ids, but {len(sessions)} sessions. Each scan needs both.")
    return stack_ids, sessions, stored


def _asymmetry(matrix: np.ndarray) -> int:
    return int((~np.isclose(matrix, matrix.T, equal_nan=True)).sum())


def _read_files(folder: Path, source: str, people: People, wanted: np.ndarray, storage: Storage) -> Connectomes:
    problems, owners = Problems(), dict[Path, str]()
    matches = find_files(folder, source, people)
    found = wanted & np.array([bool(paths) for paths in matches])
    if not found.any():
        raise InputError(f"No file matches {folder / source} for any id, such as {some(people.ids[wanted], 2)}.")
    matrices = {}
    for row in np.flatnonzero(found):
        identifier, (path, *others) = people.ids[row], matches[row]
        if others:
            problems.add(f"Id {identifier} matches both {path} and {others[0]}. Make `connectomes` more specific.")
        elif owners.get(path) == identifier:
            problems.add(f"Two scans of id {identifier} match {path}. Put {{session}} into `connectomes`.")
        elif owners.setdefault(path, identifier) != identifier:
            problems.add(f"Ids {owners[path]} and {identifier} both match {path}. Each needs a file of their own.")
        else:
            with problems.gather():
                matrix = read_matrix(path)
                matrices[str(path)] = matrix._replace(values=matrix.values.astype(np.float32))
    problems.raise_any()
    return Connectomes(found, *_from_matrices(matrices, source, storage), list(owners))


def _from_matrices(matrices: dict[str, Matrix], source: str, storage: Storage) -> tuple[np.ndarray, Layout]:
    names = _node_names(list(matrices.values()), storage.node_names)
    n_nodes = len(names) if names else Counter(len(m.values) for m in matrices.values()).most_common(1)[0][0]
    is_r = [edges.has_unit_diagonal(m.values) for m in matrices.values() if np.nan_to_num(m.values).any()]
    values = storage.values or ("r" if all(is_r) else None)
    if values is None and any(is_r):
        odd = [place for place, matrix in matrices.items() if not edges.has_unit_diagonal(matrix.values)]
        raise InputError(f"Some matrices have 1 on the diagonal, but not {some(odd, 3)}. {_ask_for_values(source)}")
    if values is None:
        raise InputError(_ask_for_values(source))
    problems, stacked = Problems(), np.empty((len(matrices), n_nodes * (n_nodes - 1) // 2), dtype=np.float32)
    for row, (place, matrix) in enumerate(matrices.items()):
        with problems.gather(place):
            stacked[row] = edges.to_model_scale(edges.from_matrix(_align(matrix, names, n_nodes)), values)
    if values == "z":
        with problems.gather(source):
            edges.refuse_r_as_z(matrix.values for matrix in matrices.values())
    problems.raise_any()
    return stacked, Layout(n_nodes, values, None, names)


def _node_names(matrices: list[Matrix], atlas: tuple[str, ...] | None) -> tuple[str, ...] | None:
    """The order that labelled matrices are brought into: the atlas's if it has their labels, else the fullest's."""
    labelled = [matrix.labels for matrix in matrices if matrix.labels]
    if not labelled:
        return None
    if atlas and set().union(*labelled) <= set(atlas):
        return atlas
    times = Counter(labelled)
    fullest = max(times, key=lambda labels: (len(labels), times[labels]))
    return fullest if len(fullest) >= np.median([len(matrix.values) for matrix in matrices]) else None


def _align(matrix: Matrix, names: tuple[str, ...] | None, n_nodes: int) -> np.ndarray:
    """The matrix (n_nodes, n_nodes) in the order of `names`, with NaN for the nodes that it lacks."""
    if not (matrix.labels and names):
        if len(matrix.values) != n_nodes:
            raise InputError(
                f"{len(matrix.values)} nodes, but the other connectomes have {n_nodes}. "
                "Use one atlas, and write a missing node as NaN."
            )
        return matrix.values
    if unknown := [name for name in matrix.labels if name not in names]:
        raise InputError(f"the other connectomes have no node {some(unknown)}. Give an `atlas` that names every node.")
    places = [names.index(name) for name in matrix.labels]
    rows, columns = np.take(places, np.triu_indices(len(places), 1))
    aligned = np.full((n_nodes, n_nodes), np.nan, dtype=np.float32)
    aligned[rows, columns] = aligned[columns, rows] = edges.from_matrix(matrix.values)
    return aligned


def read_connectome(path: Path) -> tuple[np.ndarray, Layout]:
    """One person's edges (1, n_edges), from a text matrix of r."""
    return _from_matrices({str(path): read_matrix(path)}, str(path), Storage(None, None, None))


def read_mask(path: Path, layout: Layout) -> np.ndarray:
    """A published network (n_edges,) bool, from a square matrix that is 0 outside it."""
    problems, matrix = Problems(), read_matrix(path)
    names = layout.node_names if set(matrix.labels or ()) & set(layout.node_names or ()) else None
    with problems.gather(str(path)):
        if not names and len(matrix.values) != layout.n_nodes:
            raise InputError(f"the mask has {len(matrix.values)} nodes, but the connectomes have {layout.n_nodes}.")
        mask = np.nan_to_num(edges.from_matrix(_align(matrix, names, layout.n_nodes)))
        if len(np.unique(mask[mask != 0])) != 1:
            raise InputError("a mask must hold 1 for the edges of its network, and 0 for the others.")
    problems.raise_any()
    return mask != 0


def _ask_for_values(source: object) -> str:
    return f'Say what {source} holds: values = "r", "z" (Fisher z) or "other".'
