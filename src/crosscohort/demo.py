"""Simulated studies to try the product on."""

import io
import os
from pathlib import Path

import numpy as np

from crosscohort.data.simulate import simulate_sites
from crosscohort.errors import InputError, some, suggest

SITES_STUDY = """\
# These data are simulated: nobody in them is a real person.
title = "Symptom severity from simulated connectomes"
simulated = true

[data]
table = "data/simulated-participants.tsv"
site = "site"
connectomes = "data/simulated-edges.npz"
edge_order = "upper"
values = "z"
atlas = "data/simulated-atlas.tsv"
keep = { mean_fd = { below = 0.3 } }

[cohorts.discovery]
drop = { site = "Harbour" }

[cohorts.replication]
keep = { site = "Harbour" }
role = "test"

[outcome]
column = "symptoms"

[models.cpm]
partial = ["mean_fd"]

[models.kernel_ridge]

[validation]
repeats = 20
confounds = ["mean_fd", "age"]
subgroups = ["sex"]
"""


def _sites() -> dict[str, bytes]:
    sizes = {"North": 70, "East": 45, "South": 60, "West": 35, "Central": 50, "Harbour": 110}
    people, edges, nodes = simulate_sites(sizes, np.random.default_rng(0))
    stack = io.BytesIO()
    np.savez(stack, ids=people["participant_id"].to_numpy(dtype=str), edges=edges)
    return {
        "study.toml": SITES_STUDY.encode(),
        "data/simulated-participants.tsv": people.to_csv(sep="\t", index=False, na_rep="n/a").encode(),
        "data/simulated-atlas.tsv": nodes.to_csv(sep="\t", index=False).encode(),
        "data/simulated-edges.npz": stack.getvalue(),
    }


DEMOS = {"sites": _sites}


def write_demo(name: str, folder: Path) -> Path:
    """Write a demo's study and data, and return the study's path. Other files of those names are not touched."""
    if name not in DEMOS:
        raise InputError(f"There is no demo '{name}'. {suggest(name, DEMOS)}")
    files = {folder / name: content for name, content in DEMOS[name]().items()}
    present = [path for path in files if os.path.lexists(path)]
    if changed := [path for path in present if not path.is_file() or path.read_bytes() != files[path]]:
        raise InputError(f"The demo would overwrite {some(changed)}. Choose another folder with -o.")
    for path in files.keys() - present:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[path])
    return folder / "study.toml"
