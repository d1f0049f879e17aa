"""The named arrays in a NumPy, MATLAB or HDF5 file. None of these readers runs code from it."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from crosscohort.data.text import reading, require_file
from crosscohort.errors import InputError, some, suggest
from crosscohort.limits import require_memory

USUAL = ("edges", "matrices")
IDS = ("ids", "id", "participant_id", "participant_ids", "subject_id", "subject_ids", "subjects")
BESIDE = (*IDS, "sessions", "labels", "names", "names2")

Choose = Callable[[Mapping[str, int]], list[str]]  # from each array's size in bytes to the names worth loading


class Arrays:
    """The one array that is meant, and the lists that describe it. `part` names that array where there are several."""

    def __init__(self, path: Path, part: str = "") -> None:
        self.path, self.part = require_file(path), part
        self.held = READERS[path.suffix.casefold()](path, self._choose)

    def _choose(self, sizes: Mapping[str, int]) -> list[str]:
        meant = [self.part, self.part.partition(".")[0]] if self.part else USUAL
        if not (chosen := [name for name in sizes if name in meant]) and self.part:
            raise InputError(f"{self.path} holds no '{self.part}'. {suggest(self.part, sizes)}")
        chosen = [name for name in sizes if name in chosen or not chosen or _leaf(name) in BESIDE]
        mend = "An uncompressed .npz or .npy file of float32 vectors takes the least."
        require_memory(sum(sizes[name] for name in chosen), f"Opening {self.path}", mend)
        return chosen

    @property
    def is_conn(self) -> bool:
        return {"Z", "names", "names2"} <= set(self.held) and self.part in ("", "Z")

    def numbers(self) -> tuple[np.ndarray, list[str] | None]:
        """The array, and any labels of its nodes."""
        if self.is_conn:
            return _sources_by_sources(self), self.text("names")
        large = [name for name, own in self.held.items() if own.ndim > 1 and min(own.shape) > 1]
        meant = [self.part] if self.part else [name for name in self.held if name in USUAL] or large
        if len(meant) != 1 or meant[0] not in self.held:
            raise InputError(
                f"{self.path} must hold one array of numbers, but holds {some(self.held, 10) or 'nothing'}. "
                f'Name the one that is meant after a #, as in "{self.path.name}#{(large or ["NAME"])[0]}".'
            )
        if (array := self.held[meant[0]]).dtype.kind == "c":
            raise InputError(f"{self.path} holds complex numbers, as when Fisher z is applied twice. Save r or z.")
        if array.dtype.kind not in "fiub":
            raise InputError(f"{self.path}: '{meant[0]}' must hold numbers, but has type {array.dtype}.")
        return array, self.text("labels")

    def text(self, *names: str) -> list[str] | None:
        """The first of these lists that the file has."""
        held = {_leaf(name): own for name, own in self.held.items()}
        if (found := next((held[name] for name in names if name in held), None)) is None:
            return None
        return [text.strip() for text in found.astype(str).ravel().tolist()]


def _leaf(name: str) -> str:
    return name.replace("/", ".").rpartition(".")[2].casefold()


def _sources_by_sources(arrays: Arrays) -> np.ndarray:
    """CONN's Z is sources × targets (× people), and the sources are some of the targets."""
    sources, targets, Z = arrays.text("names") or [], arrays.text("names2") or [], arrays.held["Z"]
    if Z.shape[:2] != (len(sources), len(targets)) or not set(sources) <= set(targets):
        raise InputError(f"{arrays.path}: Z must have a row for each of 'names', and each of those among 'names2'.")
    return Z[:, list(map(targets.index, sources))]


def _npz(path: Path, choose: Choose) -> dict[str, np.ndarray]:
    with reading(path, "a whole .npz file"), ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        sizes = {name: own.file_size * bool(own.compress_type) for name, own in members.items()}
        return {
            name: _mapped(path, archive, members[name])
            if name in USUAL and not sizes[name]
            else np.lib.format.read_array(archive.open(members[name]))
            for name in choose(sizes)
        }


def _mapped(path: Path, archive: ZipFile, member: ZipInfo) -> np.ndarray:
    """An uncompressed array, left on disk."""
    with archive.open(member) as file:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first else np.lib.format.read_array_header_2_0
        (shape, is_fortran, dtype), header_size = read(file), file.tell()
        while file.read(2**20):  # at the end, the archive's checksum is tested
            pass
    if dtype.hasobject:
        raise ValueError("Python objects")
    name_and_extra = np.fromfile(path, "<u2", 2, offset=member.header_offset + 26)  # the lengths in its local header
    offset = member.header_offset + 30 + int(name_and_extra.sum()) + header_size
    return np.memmap(path, dtype, "r", offset, shape, "F" if is_fortran else "C")


def _npy(path: Path, choose: Choose) -> dict[str, np.ndarray]:
    with reading(path, "a whole .npy file"):
        return {"array": np.lib.format.open_memmap(path, mode="r")}


def _matlab(path: Path, choose: Choose) -> dict[str, np.ndarray]:
    import pymatreader

    with reading(path, "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        sizes = {name: prod(shape) * (4 if kind == "single" else 8) for name, shape, kind in pymatreader.whosmat(path)}
        return dict(_fields(pymatreader.read_mat(path, choose(sizes))))


def _fields(structure: Mapping[str, Any], lead: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """A cell array of like matrices counts as one array. MATLAB's tables and strings cannot be read."""
    for name, value in structure.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{lead}{name}.")
        is_array = isinstance(value, np.ndarray) or (isinstance(value, list) and len(set(map(np.shape, value))) == 1)
        if is_array and (array := np.asarray(value)).dtype.kind not in "OV":
            yield lead + name, array


def _hdf5(path: Path, choose: Choose) -> dict[str, np.ndarray]:
    import h5py

    with reading(path, "an HDF5 file"), h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        sets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
        chosen = {name: sets[name] for name in choose({name: own.nbytes for name, own in sets.items()})}
        return {
            name: np.asarray(own.asstr()[()], dtype=str) if h5py.check_string_dtype(own.dtype) else np.asarray(own)
            for name, own in chosen.items()
        }


READERS = {".npz": _npz, ".npy": _npy, ".mat": _matlab, ".h5": _hdf5, ".hdf5": _hdf5}
