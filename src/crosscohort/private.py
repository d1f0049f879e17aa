"""Caches hold participants' data, so only their owner may read them, and git ignores them."""

import os
import tempfile
from pathlib import Path

CACHE = "crosscohort-cache"


def write_privately(path: Path, content: bytes) -> None:
    """Whole or not at all. `path` lies in a folder of its own inside a `CACHE`."""
    try:
        if not path.parent.is_dir():
            cache = path.parents[1]
            cache.parent.mkdir(parents=True, exist_ok=True)
            cache.mkdir(mode=0o700, exist_ok=True)
            (cache / ".gitignore").write_text("*\n")
            path.parent.mkdir(mode=0o700, exist_ok=True)
        handle, part = tempfile.mkstemp(".part", f"{path.name}.", path.parent)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(content)
            Path(part).replace(path)
        finally:
            Path(part).unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path.parent)) from None
