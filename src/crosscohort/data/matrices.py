"""A square matrix in a text file: with or without labels, whole or one triangle."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from crosscohort.data.text import MISSING, read_rows
from crosscohort.errors import InputError


class Matrix(NamedTuple):
    values: np.ndarray  # (n_nodes, n_nodes)
    labels: tuple[str, ...] | None


def read_matrix(path: Path) -> Matrix:
    rows = read_rows(path)[0]
    width = max(map(len, rows.values()))
    # Above the numbers may stand a title, and then the nodes' labels.
    header = max((line for line in list(rows)[:-1][:10] if _n_words(rows[line]) > max(width / 2, 1)), default=0)
    labels = rows.get(header, [])
    rows = {line: cells for line, cells in rows.items() if line > header}
    while not header and len(rows) > 1 and _is_title(rows[min(rows)], width):
        del rows[min(rows)]
    firsts = [cells[0] for cells in rows.values() if any(cells)]
    if firsts and not any(map(_is_number, firsts)):
        rows = {line: cells for line, cells in rows.items() if any(cells)}
        labels, rows = firsts, {line: cells[1:] or cells for line, cells in rows.items()}
    values = _trim(_to_grid(path, rows))
    if len(values) < 3 or values.shape[0] != values.shape[1]:
        raise InputError(
            f"{path} has {values.shape[0]} rows and {values.shape[1]} columns of numbers, but a connectome is "
            "square. If these are time series, correlate them first."
        )
    named = tuple(" ".join(label.split()) for label in labels if label)[-len(values) :]
    return Matrix(values, named if len(set(named)) == len(values) else None)


def _number(cell: str) -> float:
    return np.nan if cell.casefold() in MISSING else float(cell.replace(",", ".").replace("−", "-"))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _n_words(cells: list[str]) -> int:
    return sum(not _is_number(cell) for cell in cells)


def _is_title(cells: list[str], width: int) -> bool:
    filled = list(filter(None, cells))
    return _n_words(filled) > 0 and (2 * len(filled) < width or 2 * _n_words(filled) > len(filled))


def _to_grid(path: Path, rows: dict[int, list[str]]) -> np.ndarray:
    lengths = [len(cells) for cells in rows.values()]
    is_staircase = lengths == list(range(1, len(rows) + 1)) and len({cells[-1] for cells in rows.values()}) == 1
    width = max(lengths)
    grid = np.full((len(rows), width), np.nan)
    for row, (line, cells) in enumerate(rows.items()):
        try:
            numbers = list(map(_number, cells))
        except ValueError:
            odd = next(cell for cell in cells if not _is_number(cell))
            raise InputError(f"{path}, line {line}: '{odd}' is not a number.") from None
        if row == 0 and len(cells) == width - 1 and _counts(np.array(numbers)):
            numbers = [np.nan, *numbers]  # numbered columns, with no cell above the rows' numbers
        elif len(cells) < width and any(cells) and not is_staircase:
            raise InputError(f"{path}, line {line}: {len(cells)} values, but other lines have {width}.")
        grid[row, : len(numbers)] = numbers
    return grid


def _counts(numbers: np.ndarray) -> bool:
    return len(numbers) > 2 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _trim(grid: np.ndarray) -> np.ndarray:
    """Without row and column numbers, nor the empty margins that keep it from being square."""
    if grid.size and (_counts(grid[0]) or (_counts(grid[0, 1:]) and _counts(grid[1:, 0]))):
        grid = grid[1:]
    if grid.size and _counts(grid[:, 0]):
        grid = grid[:, 1:]
    if grid.shape[0] == grid.shape[1]:
        return grid
    empty = np.isnan(grid)
    if grid.shape[1] == grid.shape[0] + 1 and empty[:, -1].all() and not empty[:, 0].all():
        return grid[:, :-1]
    return grid[~empty.all(axis=1)][:, ~empty.all(axis=0)]
