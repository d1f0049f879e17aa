"""A table's file as rows of text, whichever program saved it."""

import datetime
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from crosscohort.data.text import read_rows, reading, require_file


class Sheet(NamedTuple):
    """rows : cells by line number; meanings : for a column of codes, the label of each; ordered : such columns that
    are scales all the same."""

    rows: dict[int, list[str]]
    separator: str = "\t"
    meanings: Mapping[str, Mapping[str, str]] = {}
    ordered: tuple[str, ...] = ()


def read_sheets(path: Path) -> dict[str, Sheet]:
    """By name. Only a workbook has several."""
    return READERS.get(path.suffix.casefold(), _text)(require_file(path))


def _text(path: Path) -> dict[str, Sheet]:
    return {"": Sheet(*read_rows(path))}


def _workbook(path: Path) -> dict[str, Sheet]:
    from python_calamine import CalamineWorkbook

    sheets, can_merge = {}, path.suffix.casefold() != ".ods"
    with reading(path, "a workbook"), CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=can_merge)
            rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():  # such as one site's name over its people
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            sheets[name] = Sheet(dict(enumerate(rows, 1)))
    return sheets


def _spss(path: Path) -> dict[str, Sheet]:
    import pyreadstat

    with reading(path, "an SPSS file"):
        columns, about = pyreadstat.read_sav(path, output_format="dict")
    rows = [list(columns), *(list(map(_cell, row)) for row in zip(*columns.values(), strict=True))]
    meanings = {
        name: {_cell(code): label.strip() for code, label in labels.items()}
        for name, labels in about.variable_value_labels.items()
    }
    ordered = tuple(name for name, measure in about.variable_measure.items() if measure == "ordinal")
    return {"": Sheet(dict(enumerate(rows)), meanings=meanings, ordered=ordered)}


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else repr(float(value)).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()


READERS: dict[str, Callable[[Path], dict[str, Sheet]]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _workbook),
    **dict.fromkeys([".sav", ".zsav"], _spss),
}
