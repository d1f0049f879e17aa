"""Writing and reading a model file. See docs/model-files.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from crosscohort.errors import InputError
from crosscohort.models import container, manifest, storage
from crosscohort.models.base.model import BaseModel
from crosscohort.models.kinds import KINDS
from crosscohort.models.risk.published import Formula
from crosscohort.wording import some


@dataclass(frozen=True, repr=False)
class ModelFile:
    """What a model file holds: a fitted estimator, and a manifest of what it was trained on.

    bases : the models that a stack builds on; pattern : (n_edges,) the training people's mean connectome, coarsely
    """

    estimator: Any
    manifest: dict[str, Any]
    bases: Sequence["ModelFile"] = ()
    pattern: np.ndarray | None = None
    _stored_as: str = ""  # the checksum of the file that it came from

    @property
    def is_formula(self) -> bool:
        return isinstance(self.estimator, Formula)

    @property
    def not_storable(self) -> str:
        """Why no model file can hold this model; empty if one can."""
        for name, base in zip(getattr(self.estimator, "of", ()), self.bases, strict=False):
            if base.not_storable:
                return f"it stacks {name}, of which no file can be written"
        if self.manifest["kind"] is None:
            return "it is not one of this package's own kinds"
        if not isinstance(getattr(storage.inner(self.estimator), "base_", BaseModel([], 0)), BaseModel):
            return "its base is a function"
        return str(getattr(self.estimator, "not_storable", ""))

    def _content(self) -> tuple[dict[str, Any], container.Arrays]:
        if self.not_storable:
            raise InputError(f"{self!r} cannot be saved as a model file: {self.not_storable}.")
        options, arrays = storage.take_apart(self.estimator)
        arrays |= {} if self.pattern is None else {"pattern": self.pattern}
        bases = []
        for place, base in enumerate(self.bases):
            about, own = base._content()
            bases.append(about)
            arrays |= {f"bases.{place}.{name}": array for name, array in own.items()}
        return self.manifest | {"format": manifest.FORMAT, "options": options, "bases": bases}, arrays

    @cached_property
    def checksum(self) -> str:
        """What tells this model from any other, and stays the same in every release."""
        if self.is_formula:  # its arithmetic alone, wherever it was typed or tested
            source = self.estimator.source
            lines = sorted([own.link, round(float(own.intercept_), 9)] for own in source.by_time().values())
            return container.checksum(
                {"terms": {k: float(v) for k, v in source.coefficients.items()}, "lines": lines}, {}
            )
        return self._stored_as or container.checksum(*self._content())

    def to_bytes(self) -> bytes:
        """The content of its `.safetensors` file."""
        about, arrays = self._content()
        return container.to_bytes(container.MODEL, about | {"checksum": container.checksum(about, arrays)}, arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        with container.opened(path, container.MODEL, manifest.FORMAT) as (about, arrays):
            stated, found = about.pop("checksum", None), container.checksum(about, arrays)
            if stated != found and (stated or about["format"] >= 3):
                raise ValueError("its content does not match its checksum")
            if unknown := {own["kind"] for own in (about, *about.get("bases", ()))} - KINDS.keys():
                raise InputError(f"{path} holds a kind of model that is new: {some(unknown)}. Upgrade to open it.")
            return cls._of_content(about, arrays, found)

    @classmethod
    def _of_content(cls, about: dict[str, Any], arrays: container.Arrays, checksum: str = "") -> Self:
        nested, options = enumerate(about.pop("bases", ())), about.pop("options")
        bases = [cls._of_content(own, storage.under(f"bases.{place}.", arrays)) for place, own in nested]
        stated = {key: own for key, own in about.items() if own is not None or key not in manifest.UNKNOWN}
        about = manifest.UNKNOWN | stated
        return cls(storage.put_together(about, options, arrays), about, bases, arrays.get("pattern"), checksum)
