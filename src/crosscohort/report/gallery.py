"""The report's figures as files, drawn on all cores where there are many."""

import base64
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import matplotlib.style
from joblib import delayed
from matplotlib.figure import Figure

from crosscohort.report.drawing import STYLE, to_files
from crosscohort.tasks.local import workers

WORTH_WORKERS = 8  # figures


@dataclass
class Gallery:
    simulated: bool
    _wanted: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def add(self, name: str, draw: Callable[..., Figure], *arguments: Any) -> str:
        """Order a figure, and return the name by which `url` will know it."""
        self._wanted[name] = partial(draw, *arguments)
        return name

    def draw_all(self, jobs: int) -> None:
        calls = [delayed(_draw)(draw, self.simulated) for draw in self._wanted.values()]
        for name, formats in zip(self._wanted, workers(jobs)(calls), strict=True):
            self.files |= {f"figures/{name}.{suffix}": content for suffix, content in formats.items()}

    def __len__(self) -> int:
        return len(self._wanted)

    def url(self, name: str) -> str:
        return "data:image/svg+xml;base64," + base64.b64encode(self.files[f"figures/{name}.svg"]).decode()


def _draw(draw: Callable[[], Figure], simulated: bool) -> dict[str, bytes]:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has fonts that Matplotlib lacks
        return to_files(draw(), simulated)
