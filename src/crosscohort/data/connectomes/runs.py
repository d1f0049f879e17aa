"""From single runs, with or without labels, to one array of everyone's edges."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from crosscohort.data.atlas import Atlas
from crosscohort.data.connectomes.matrices import Matrix
from crosscohort.data.connectomes.storage import Storage
from crosscohort.data.edges import Layout, by_labels, count_nodes, from_matrix
from crosscohort.data.fisher import R_NOT_Z, scale_of, to_model_scale
from crosscohort.data.gaps import too_sparse
from crosscohort.data.nodes import Labels, are_renamed
from crosscohort.errors import InputError, Problems, located
from crosscohort.limits import require_nodes
from crosscohort.stats.missing import column_means
from crosscohort.wording import some


class Run(NamedTuple):
    """edges : (n_edges,) as stored; scale : "r" or "z" if the file shows it; unfit : why it is of no use, if so."""

    place: str
    edges: np.ndarray
    labels: Labels | None = None
    scale: str | None = None
    motion: float = np.nan
    unfit: str = ""

    @classmethod
    def of(cls, place: str, matrix: Matrix) -> Self:
        with located(place):
            require_nodes(len(matrix.values))
            own = from_matrix(matrix.values).astype(np.float32)
            return cls(place, own, matrix.labels, matrix.scale or scale_of(matrix.values))


def assemble(people: list[list[Run]], storage: Storage) -> tuple[np.ndarray, Layout]:
    """Each person's mean (n_people, n_edges) on the models' scale. The lists are emptied as the array fills."""
    values = _scale([run for own in people for run in own], storage)
    by_number = _by_number([run.labels for own in people for run in own if run.labels], storage.atlas)
    for own in people:
        own[:] = [run._replace(labels=by_number.get(run.labels or (), run.labels)) for run in own]
    names, n_nodes = _nodes([run for own in people for run in own], storage.atlas)
    problems, stacked = Problems(), np.empty((len(people), n_nodes * (n_nodes - 1) // 2), dtype=np.float32)
    for row, own in enumerate(people):
        scaled = np.empty((len(own), stacked.shape[1]), dtype=np.float32)
        for place, run in enumerate(own):
            with problems.gather(run.place):
                scaled[place] = to_model_scale(align(run.edges, run.labels, names, n_nodes), values)
        if not problems.found:
            stacked[row] = scaled[0] if len(own) == 1 else _mean(scaled, Layout(n_nodes, values), storage)
        own.clear()
    problems.raise_any()
    only_count = names == tuple(map(str, range(1, n_nodes + 1)))
    return stacked, Layout(n_nodes, values, None, None if only_count else names)


def _mean(runs: np.ndarray, layout: Layout, storage: Storage) -> np.ndarray:
    """Over the runs that cover enough. If none does, one of them stands for all, and is left out in its turn."""
    enough = too_sparse(runs, layout, storage.max_missing_nodes) == ""
    return column_means(runs[enough]) if enough.any() else runs[0]


def _scale(runs: Sequence[Run], storage: Storage) -> str:
    """What the runs hold, by the study's word and by their own diagonals."""
    if storage.key != "connectomes":
        return "r"
    runs, said = [run for run in runs if np.nan_to_num(run.edges).any()], storage.values
    shown = {scale: [run.place for run in runs if run.scale == scale] for scale in ("r", "z", None)}
    if said == "r" and shown["z"]:
        raise InputError(f'{shown["z"][0]} holds Fisher z already, which would be applied twice. Set values = "z".')
    if said == "z" and shown["r"]:
        bounded = [run.place for run in runs if run.scale == "r" and not (np.abs(run.edges) > 1.001).any()]
        if len(bounded) == len(runs):
            raise InputError(f"{storage.source}: {R_NOT_Z}")
        if bounded and len(shown["r"]) < len(runs):
            raise InputError(
                f"Unlike the other connectomes, {some(bounded, 3)} seem to hold r. Store all as r, or as z."
            )
    if said or (said := next((scale for scale in ("r", "z") if len(shown[scale]) == len(runs)), None)):
        return said
    odd = some([*shown["z"], *shown[None]], 3)
    raise storage.ask_for_values(f"Some matrices have 1 on the diagonal, but not {odd}. " * bool(shown["r"]))


def _by_number(labelled: list[Labels], atlas: Atlas | None) -> dict[Labels, Labels]:
    """The atlas's names for labels that are its nodes' numbers."""
    names, lists = dict(zip(map(str, atlas.numbers), atlas.names, strict=True)) if atlas else {}, set(labelled)
    used = set().union(*lists)
    are_numbers = used <= set(names) and not used <= set(names.values())
    return {labels: tuple(map(names.__getitem__, labels)) for labels in lists} if are_numbers else {}


def _nodes(runs: Sequence[Run], atlas: Atlas | None) -> tuple[Labels | None, int]:
    """The order that labelled runs are brought into: the atlas's if it has their labels, else the fullest run's."""
    sizes = [count_nodes(len(run.edges)) for run in runs]
    times = Counter(run.labels for run in runs if run.labels)
    used, names = set().union(*times), None
    if used and atlas and all(set(own) <= set(atlas.names) or are_renamed(own, atlas.names) for own in times):
        names = atlas.names
    elif used:
        names = max(times, key=lambda labels: (len(labels), times[labels]))
        if len(used) > len(names) and all(map(str.isdecimal, used)):
            names = tuple(sorted(used, key=int))
        counted = tuple(map(str, range(1, max(sizes) + 1)))
        names = counted if used <= set(counted) else names
        names = names if len(names) >= np.median(sizes) else None
    return names, len(names) if names else Counter(sizes).most_common(1)[0][0]


def align(own: np.ndarray, labels: Labels | None, names: Labels | None, n_nodes: int) -> np.ndarray:
    """Edges (n_edges,) in the order of `names`, with NaN for the nodes that they lack."""
    if labels and names and labels != names and not are_renamed(labels, names):
        return by_labels(own.astype(np.float32, copy=False), labels, names)
    if (n_own := count_nodes(len(own))) != n_nodes:
        raise InputError(
            f"{n_own} nodes, but the other connectomes have {n_nodes}. Use one atlas and one layout, and write a "
            "missing node as NaN."
        )
    return own
