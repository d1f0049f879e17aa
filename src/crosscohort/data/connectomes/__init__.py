"""Reading people's connectomes: from one stack, or from each person's matrices, time series or images."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from crosscohort.data.connectomes.files import read_files
from crosscohort.data.connectomes.matrices import read_matrix
from crosscohort.data.connectomes.runs import Run, align, assemble
from crosscohort.data.connectomes.stacks import read_stack
from crosscohort.data.connectomes.storage import Connectomes, Storage
from crosscohort.data.edges import Layout, from_matrix
from crosscohort.data.fisher import refuse_z_twice
from crosscohort.data.nodes import are_renamed, first_conflict
from crosscohort.data.people import People
from crosscohort.data.templates import FIELD
from crosscohort.errors import InputError, located


def read_connectomes(storage: Storage, people: People, wanted: np.ndarray) -> Connectomes:
    """`wanted` is (n_people,) bool."""
    fields = set(FIELD.findall(storage.source))
    is_stack = storage.key == "connectomes" and not fields and "*" not in storage.source
    found = (read_stack if is_stack else read_files)(storage, people, wanted)
    if found.layout.values == "z" and isinstance(found.edges, np.ndarray):
        with located(storage.source):
            refuse_z_twice(found.edges)
    store = str((storage.folder / storage.source).resolve()) if fields <= {"id", "session"} else None
    return found._replace(layout=replace(found.layout, store=store, node_names=_names(found.layout, storage)))


def _names(layout: Layout, storage: Storage) -> tuple[str, ...] | None:
    own, names = layout.node_names, storage.atlas and storage.atlas.names
    if names and len(names) != layout.n_nodes:
        raise InputError(
            f"The atlas has {len(names)} nodes, but the connectomes of {storage.source} have {layout.n_nodes}."
        )
    if own and names and (conflict := first_conflict(own, names)):
        raise InputError(f"The atlas and the labels of {storage.source} differ: {conflict}. Name the matching `atlas`.")
    return names if names and (not own or are_renamed(own, names)) else own


def read_connectome(path: Path) -> tuple[np.ndarray, Layout]:
    """One person's edges (1, n_edges), from a matrix that shows whether it holds r or z."""
    return assemble([[Run.of(str(path), read_matrix(path))]], Storage(path.parent, path.name))


def read_mask(path: Path, layout: Layout) -> np.ndarray:
    """A published network (n_edges,) bool, from a square matrix that is 0 outside it."""
    matrix = read_matrix(path)
    names = layout.node_names if set(matrix.labels or ()) & set(layout.node_names or ()) else None
    with located(str(path)):
        if not names and len(matrix.values) != layout.n_nodes:
            raise InputError(f"the mask has {len(matrix.values)} nodes, but the connectomes have {layout.n_nodes}.")
        mask = np.nan_to_num(align(from_matrix(matrix.values), matrix.labels, names, layout.n_nodes))
        if len(np.unique(mask[mask != 0])) != 1:
            raise InputError("a mask must hold 1 for the edges of its network, and 0 for the others.")
    return mask != 0
