"""Parcel signals and checksums of images, kept so that a second run reads none of them."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crosscohort.data.text import checksum, stamp
from crosscohort.errors import InputError
from crosscohort.private import write_privately

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ImageCache:
    folder: Path

    def checksum(self, path: Path) -> str:
        """The file is read again only if it was written to since."""
        key = "checksum", *stamp(path)
        return str(self.recall(key, lambda: {"sum": np.array(checksum(path))})["sum"])

    def recall(self, key: tuple[object, ...], make: Callable[[], Arrays]) -> Arrays:
        path = self.folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()}.npz"
        with (
            suppress(OSError, ValueError, EOFError, zipfile.BadZipFile),
            path.open("rb") as file,
            np.load(file) as kept,
        ):
            return dict(kept)
        arrays, buffer = make(), io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        try:
            write_privately(path, buffer.getvalue())
        except OSError as error:
            raise InputError(
                f"The cache {self.folder} cannot be written ({error.strerror}). Name another folder in `cache`, at the "
                "top of the study file."
            ) from None
        return arrays
