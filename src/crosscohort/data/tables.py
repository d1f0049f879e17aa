"""Tables of people. Cells stay text until a study says what a column is for."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from crosscohort.data import ids
from crosscohort.data.scans import spelt_alike
from crosscohort.data.sheets import Sheet, read_sheets
from crosscohort.data.text import MISSING, file_and_part, plain_name, to_numbers
from crosscohort.errors import InputError
from crosscohort.limits import MOST_ROWS
from crosscohort.wording import some, suggest

USUAL_ID = "participant_id"
NUMERAL = r"[-+−]?[.,]?\d[\d.,\s%]*(?:[eE][-+]?\d+)?"  # meant as a number, even if it cannot be read as one
NO_FRACTION = "[.,]00?"  # as when one gap has made floats of whole numbers
TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|median|sd|std|min|max|count):?", re.IGNORECASE)
SENTINEL, NEIGHBOUR = r"-?(?:9{2,}|8{3,}|7{3,})", r"-?9+[5-8]"
NO_ANSWER = r"(?i)missing|refused|unknown|n/a|no answer|do(n.t| not) know|not (applicable|answered|asked|done|known)"


def column_key(name: object) -> str:
    return re.sub(r"[ _-]", "_", plain_name(name))


def sentinels(numbers: pd.Series) -> pd.Series:
    """The values such as -999 that lie far outside the others. Beside one of those, 997 or 998 is a code too."""
    spelt = numbers.map("{:.15g}".format).astype(str)
    suspect = spelt.str.fullmatch(SENTINEL)
    suspect |= spelt.str.fullmatch(NEIGHBOUR) & suspect.any()
    low, high = numbers[~suspect].min(), numbers[~suspect].max()
    reach = 3 * (high - low)
    return numbers[suspect & ((numbers > high + reach) | (numbers < low - reach) | ((numbers < 0) & (low >= 0)))]


def _find_header(rows: dict[int, list[str]], wanted: set[str]) -> tuple[int, int]:
    """The first row with the most wanted names, and how many it has. What stands above it is a title."""
    hits = {line: len(wanted & set(map(column_key, cells))) for line, cells in islice(rows.items(), 30)}
    top = max(
        hits,
        key=lambda line: (hits[line], sum(not re.fullmatch(f"{NUMERAL}|", cell) for cell in rows[line])),
        default=0,
    )
    return top, hits.get(top, 0)


def _without_totals(body: dict[int, list[str]]) -> dict[int, list[str]]:
    """Last rows that begin with a word such as "Total", which begins no other row, are nobody."""
    firsts = {line: next(filter(None, cells)) for line, cells in body.items()}
    last = list(takewhile(lambda line: TOTAL.fullmatch(firsts[line]), reversed(body)))
    times = Counter(firsts.values())
    return {line: cells for line, cells in body.items() if line not in last or times[firsts[line]] > 1}


def _choose_sheet(path: Path, part: str, wanted: set[str]) -> Sheet:
    """The one that is named, or else the one with the most wanted columns. Its empty rows are dropped."""
    sheets = {
        name: sheet._replace(rows={line: cells for line, cells in sheet.rows.items() if any(cells)})
        for name, sheet in read_sheets(path).items()
    }
    if part:
        if not (named := [own for name, own in sheets.items() if plain_name(name) == plain_name(part)]):
            raise InputError(f"{path} has no sheet '{part}'. {suggest(part, sheets)}")
        return named[0]
    hits = {name: (_find_header(sheet.rows, wanted)[1], bool(sheet.rows)) for name, sheet in sheets.items()}
    first, *others = (name for name in sheets if hits[name] == max(hits.values()))
    if others and hits[first][1]:
        raise InputError(
            f'{path}: the sheets {some([first, *others])} suit equally well. Name one, as in "{path.name}#{first}".'
        )
    return sheets[first]


@dataclass(frozen=True)
class Table:
    """cells : text, with the file's line numbers as index; missing : the user's own spellings of it.

    `meanings` are the labels of coded columns, by `column_key`. The `ordered` ones stay numbers as predictors.
    """

    path: Path
    cells: pd.DataFrame
    separator: str
    missing: tuple[str, ...] = ()
    meanings: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    ordered: Collection[str] = ()

    @classmethod
    def read(
        cls,
        path: Path,
        expected: Iterable[str],
        missing: Iterable[object] = (),
        rename: Mapping[str, str] | None = None,
    ) -> Self:
        """`path` may end in #SHEET. The `expected` names show which sheet is meant, and where its header is."""
        new_names = {column_key(old): new for old, new in (rename or {}).items()}
        wanted = {column_key(name) for name in expected} | set(new_names)
        path, part = file_and_part(Path(), str(path))
        rows, separator, meanings, ordered = _choose_sheet(path, part, wanted)
        if len(rows) > MOST_ROWS + 30:
            raise InputError(f"{path} has {len(rows):,} rows, and the limit is {MOST_ROWS:,}.")
        top = _find_header(rows, wanted)[0]
        header = rows.get(top, [])
        body = {line: cells for line, cells in rows.items() if line > top and cells != header}
        body = _without_totals(body)
        if not body:
            raise InputError(f"{path} has no rows below its header.")
        if separator != "," and all(len(cells) == len(header) + 1 and cells[-1] for cells in body.values()):
            header = ["", *header]  # R leaves its row names without a heading
        for line, cells in body.items():
            if any(cells[len(header) :]) or (1 < len(cells) < len(header) and any(cells[1:])):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells, but the header has {len(header)}. "
                    "Look for a missing cell, or for a separator inside one."
                )
        padded = [(cells + [""] * len(header))[: len(header)] for cells in body.values()]
        columns = [new_names.get(column_key(name), name) for name in header]
        keys = dict(zip(header, map(column_key, columns), strict=True))
        coding = {keys[name]: own for name, own in meanings.items()}, [keys[name] for name in ordered]
        table = pd.DataFrame(padded, list(body), columns, dtype=str)
        return cls(path, table, separator, tuple(map(plain_name, missing)), *coding)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.cells.columns)

    def text(self, name: str) -> pd.Series:
        """The column as it was typed."""
        matches = self.cells.columns == name
        if not matches.any():
            matches = self.cells.columns.map(column_key) == column_key(name)
        if not matches.any():
            raise InputError(f"{self.path} has no column '{name}'. {suggest(name, filter(None, self.cells))}")
        if matches.sum() > 1:
            raise InputError(f"{self.path} has {matches.sum()} columns called '{name}'. Rename all but one.")
        return self.cells.iloc[:, matches.argmax()]

    def ids(self, name: str | None, session: str | None = None) -> pd.Series:
        """The ids of the rows that have one; with no column named, the rows' numbers from 1."""
        if name is None:
            return pd.Series(range(1, len(self.cells) + 1), self.cells.index, dtype=str)
        found = replace(self, missing=tuple(own for own in self.missing if not own.isdecimal()))._present(name, ("",))
        if found.empty:
            raise InputError(f"{self.path}: the id column '{name}' is empty.")
        keys = found if session is None else found + "\n" + self.sessions(session, found.index)
        if len(repeated := found[keys.duplicated(keep=False)]):
            mend = " a session" if session else ". For a row per scan, name the column of sessions in `session`"
            lines = " and ".join(map(str, repeated.index[repeated == repeated.iloc[0]][:5]))
            raise InputError(
                f"{self.path}: duplicate id {some(repeated.unique())} in '{name}' (lines {lines}). "
                f"Each person needs exactly one row{mend}."
            )
        if session and (spellings := found.groupby(found.map(ids.canonical)).unique()).str.len().max() > 1:
            alike = some(max(spellings, key=len))
            raise InputError(f"{self.path}: the ids {alike} may be one person's scans. Spell them alike, or far apart.")
        return found

    def sessions(self, name: str, lines: pd.Index) -> pd.Series:
        """The session on each of these lines, in its commonest spelling."""
        found = self._present(name, MISSING)
        if len(lacking := lines.difference(found.index)):
            raise InputError(f"{self.path}, line {lacking[0]}: '{name}' is empty. Each scan needs a session.")
        return spelt_alike(found)[lines]

    def labels(self, name: str, na_is_a_name: bool = False) -> pd.Series:
        """Categories, each in its commonest spelling; NaN where missing. If all are whole numbers, 1.0 is 1."""
        found = self._present(name, MISSING, keep="NA" if na_is_a_name else None)
        found = found.replace(dict(self.meanings.get(column_key(name), {})))
        if found.str.fullmatch(rf"-?\d+(?:{NO_FRACTION})?").all():
            found = found.str.replace(f"{NO_FRACTION}$", "", regex=True)
        keys = found.map(plain_name).astype(str).str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True).str.rstrip(".")
        return found.groupby(keys).transform(lambda same: same.mode()[0]).reindex(self.cells.index)

    def numbers(self, name: str) -> pd.Series:
        found = self._present(name, MISSING)
        numbers = to_numbers(found)
        if len(odd := found[~np.isfinite(numbers)]):
            raise InputError(
                f"{self.path}, line {odd.index[0]}: '{name}' should hold numbers, but has {some(odd.unique())}. "
                "Correct that, or list it under `missing` in [data]."
            )
        self._refuse_thousands(name, found)
        self._refuse_sentinels(name, numbers)
        for code, label in self.meanings.get(column_key(name), {}).items():
            if re.fullmatch(NO_ANSWER, label) and (found == code).any():
                raise InputError(
                    f"{self.path}: {code} in '{name}' means '{label}'. Add `missing = [{code}]` to [data]."
                )
        return numbers.reindex(self.cells.index)

    def values(self, name: str) -> pd.Series:
        """Numbers if most cells are numbers, and otherwise categories."""
        found = self._present(name, MISSING)
        is_numeric = 2 * found.str.fullmatch(NUMERAL).sum() >= len(found)
        is_coded = (
            found.isin(list(self.meanings.get(column_key(name), ()))).all() and column_key(name) not in self.ordered
        )
        return self.numbers(name) if is_numeric and not (is_coded and len(found)) else self.labels(name)

    def _present(self, name: str, spellings: Sequence[str], keep: str | None = None) -> pd.Series:
        text = self.text(name)
        plain = text.map({cell: plain_name(cell) for cell in text.unique()})
        codes = to_numbers(pd.Series(self.missing, dtype=str)).dropna()
        declared = plain.isin(self.missing) | (len(codes) > 0 and to_numbers(text).isin(codes))
        return text[~(declared | (plain.isin(spellings) & (text != keep)))]

    def _refuse_thousands(self, name: str, found: pd.Series) -> None:
        """Where the mark in 1,234 or 1.234 may group thousands, say so."""
        for mark, other in (",.", ".,"):
            marked = found[found.str.contains(mark, regex=False)]
            grouped = marked.str.fullmatch(rf"-?[1-9]\d{{0,2}}[{mark}]\d{{3}}")
            if not (len(marked) and grouped.all()):
                continue
            others_decimal = self.cells.stack().str.fullmatch(rf"-?\d+[{other}]\d+").any()
            if others_decimal or (mark == "," and self.separator != ";"):
                raise InputError(
                    f"{self.path}, line {marked.index[0]}: '{marked.iloc[0]}' in '{name}' may be a decimal or "
                    "thousands. Save the table with decimal points and no thousands separator."
                )

    def _refuse_sentinels(self, name: str, numbers: pd.Series) -> None:
        if len(found := sentinels(numbers)):
            low, high = numbers.drop(found.index).agg(["min", "max"])
            raise InputError(
                f"{self.path}, line {found.index[0]}: {found.iloc[0]:.15g} in '{name}' is far outside the other "
                f"values ({low:g} to {high:g}). If it means missing, add `missing = [{found.iloc[0]:.15g}]` to [data]."
            )
