"""A node table: what each row of a connectome stands for."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from crosscohort.data.tables import Table
from crosscohort.errors import InputError

LABELS, COORDINATES = ("name", "network", "hemisphere"), ("x", "y", "z")


def read_atlas(path: Path, missing: Sequence[object] = ()) -> pd.DataFrame:
    """A row per node, in order of `index`: `name`, and what there is of network, hemisphere and x, y, z."""
    table = Table.read(path, expected=("index", *LABELS, *COORDINATES), missing=missing)
    nodes = pd.DataFrame({"name": table.text("name")})
    for name in filter(table.__contains__, LABELS[1:]):
        nodes[name] = table.labels(name)
    for name in filter(table.__contains__, COORDINATES):
        nodes[name] = table.numbers(name)
    if "index" in table:
        nodes.index = index = table.numbers("index")
        if index.isna().any() or index.duplicated().any():
            line = (index.isna() | index.duplicated()).idxmax()
            raise InputError(f"{path}, line {line}: each node needs an index of its own.")
    return nodes.sort_index().reset_index(drop=True)
