"""A large cohort with many phenotypes, on which a base model is trained."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from crosscohort.data import edges
from crosscohort.data.cohort import Exclusion
from crosscohort.data.edges import Layout
from crosscohort.errors import InputError

AT_A_TIME = 256  # people


@dataclass(frozen=True)
class StreamedEdges:
    """Rows of an uncompressed stack, read from disk when they are asked for, as the models see edges."""

    path: Path
    offset: int
    dtype: np.dtype
    layout: Layout
    rows: np.ndarray  # (n_people,) in the file

    @classmethod
    def of(cls, path: Path, n_people: int, values: str, edge_order: str) -> Self | None:
        """All rows, or None if the stack's `edges` cannot be read a person at a time."""
        with zipfile.ZipFile(path) as archive:
            if "edges.npy" not in archive.namelist() or (member := archive.getinfo("edges.npy")).compress_type:
                return None
            with archive.open(member) as file:
                is_first = np.lib.format.read_magic(file) == (1, 0)
                read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
                (shape, is_fortran, dtype), header_size = read(file), file.tell()
        if len(shape) != 2 or shape[0] != n_people or is_fortran or dtype.kind != "f":
            return None
        name_and_extra = np.fromfile(
            path, "<u2", 2, offset=member.header_offset + 26
        )  # the lengths in its local header
        offset = member.header_offset + 30 + int(name_and_extra.sum()) + header_size
        return cls(path, offset, dtype, Layout(edges.count_nodes(shape[1]), values, edge_order), np.arange(n_people))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.layout.n_nodes * (self.layout.n_nodes - 1) // 2

    def take(self, people: np.ndarray, axis: int = 0) -> Self:
        return replace(self, rows=self.rows[people])

    def stored(self, people: np.ndarray) -> np.ndarray:
        stored = np.empty((len(people), self.shape[1]), self.dtype)
        with self.path.open("rb") as file:
            for own, row in zip(stored, self.rows[people].tolist(), strict=True):
                file.seek(self.offset + row * own.nbytes)
                if file.readinto(own) != own.nbytes:
                    raise InputError(f"{self.path} is not a whole .npz file. Save or copy it again.")
        return edges.to_model_scale(stored, self.layout.values)

    def __getitem__(self, people: np.ndarray) -> np.ndarray:
        own = edges.to_upper(self.stored(people), str(self.layout.edge_order))
        edges.mark_missing_nodes(own, self.layout.values)
        return own


@dataclass(frozen=True)
class Population:
    """X : (n_people, n_edges), in memory or streamed; phenotypes : a row each, NaN for a gap; families : codes."""

    X: Any
    phenotypes: pd.DataFrame
    ids: np.ndarray
    families: np.ndarray
    name: str = "base"
    layout: Layout | None = None
    source: str | None = None
    family_labels: np.ndarray | None = None
    simulated: bool = False
    exclusions: list[Exclusion] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)


def pieces(X: Any, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time, with their edges."""
    rows = np.arange(X.shape[0]) if rows is None else rows
    return ((own, X[own]) for own in np.array_split(rows, -(-len(rows) // AT_A_TIME)))
