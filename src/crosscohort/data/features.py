"""Columns of a table, numbers or categories, as the matrix that a clinical model reads."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from crosscohort.data.tables import column_key
from crosscohort.data.text import plain_name
from crosscohort.errors import InputError
from crosscohort.stats.disclosure import any_small, coarse, reveal_together, rounded_range, would_reveal
from crosscohort.wording import some

COMMON = 0.1  # a category that so many have in one cohort, and nobody in the other, is likely spelt differently


def _spelt(column: pd.Series) -> pd.Series:
    """The categories that are not missing, without regard to letter case and spacing."""
    return column.dropna().astype(object).map(_level)


def _level(value: object) -> str:
    """One gap turns a column of whole numbers into floats, so 1.0 is '1'."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", plain_name(value))


def shares(column: pd.Series) -> pd.Series:
    return _spelt(column).value_counts(normalize=True)


def is_among(column: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """Who has one of these categories: (n_people,)."""
    return column.astype(object).map(_level, na_action="ignore").isin(list(map(_level, levels))).to_numpy()


def columns_of(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns, whatever their letter case in the table."""
    own = {column_key(name): name for name in table.columns} | {str(name): name for name in table.columns}
    found = [own.get(name, own.get(column_key(name))) for name in names]
    if lacking := [name for name, match in zip(names, found, strict=True) if match is None]:
        raise InputError(f"The table lacks the column {some(lacking, most=10)}.")
    return table[found].set_axis(list(names), axis=1)


@dataclass(frozen=True)
class Encoding:
    """Each column's categories, or none for numbers. The first category is the reference, and gets no column."""

    categories: Mapping[str, Sequence[str]]

    @classmethod
    def of(cls, tables: Sequence[pd.DataFrame]) -> Self:
        """The commonest category goes first. No outcome is looked at."""
        categories: dict[str, list[str]] = {}
        for name in map(str, tables[0].columns):
            columns = [own for table in tables if len(own := columns_of(table, [name])[name].dropna())]
            categories[name] = []
            if not all(map(is_numeric_dtype, columns)):
                column = pd.concat([own.astype(str) for own in columns], ignore_index=True)
                groups = column.groupby(_spelt(column)).agg(["first", "size"])
                categories[name] = groups.sort_values("size", ascending=False, kind="stable")["first"].tolist()
        return cls(categories)

    @property
    def names(self) -> list[str]:
        """Of the matrix's columns."""
        nested = (
            [f"{name}: {own}" for own in levels[1:] or levels] or [name] for name, levels in self.categories.items()
        )
        return [name for names in nested for name in names]

    def _known(self, table: pd.DataFrame, are_categories: bool) -> dict[str, pd.Series]:
        """The numeric columns, or else the others, without what is missing."""
        names = [name for name, levels in self.categories.items() if bool(levels) == are_categories]
        return {str(name): column.dropna() for name, column in columns_of(table, names).items()}

    def ranges(self, table: pd.DataFrame) -> dict[str, list[float]]:
        """Of the numeric columns that have values."""
        return {name: rounded_range(own.to_numpy(float)) for name, own in self._known(table, False).items() if len(own)}

    def codes(self, table: pd.DataFrame) -> dict[str, list[int]]:
        """The two values of each numeric column that is a code, such as 0 and 1."""
        counts = {
            name: own.astype(float).value_counts().sort_index() for name, own in self._known(table, False).items()
        }
        are_codes = (name for name, own in counts.items() if len(own) == 2 and not (own.index % 1).to_numpy().any())
        return {name: list(map(int, counts[name].index)) for name in are_codes if not any_small(counts[name])}

    def unseen(self, table: pd.DataFrame) -> dict[str, list[str]]:
        """The categories that nobody in the table has."""
        had = {name: set(_spelt(own)) for name, own in self._known(table, True).items()}
        found = {
            name: [level for level in self.categories[name] if _level(level) not in own] for name, own in had.items()
        }
        return {name: levels for name, levels in found.items() if levels}

    def case_mix(self, table: pd.DataFrame, families: np.ndarray | None = None) -> dict[str, dict[str, Any] | None]:
        """Each column's mean and SD, or its categories' shares, coarsely; None where that could single people out."""
        found: dict[str, dict[str, Any] | None] = dict.fromkeys(self.categories)
        table, groups = table.reset_index(drop=True), np.arange(len(table)) if families is None else families
        numbers = {name: own.astype(float) for name, own in self._known(table, False).items() if len(own)}
        numbers = {name: own for name, own in numbers.items() if not would_reveal(own.to_numpy(), groups[own.index])}
        flags = pd.DataFrame({name: own == own.max() for name, own in numbers.items() if own.nunique() == 2}).dropna()
        hidden = set(
            flags.columns[reveal_together(flags.to_numpy(dtype=bool), groups[flags.index.to_numpy(dtype=int)])]
        )
        for name, own in numbers.items():
            if name not in hidden:
                decimals = 2 - int(np.floor(np.log10(own.std() or 1)))
                found[name] = {"mean": round(float(own.mean()), decimals), "sd": coarse(own.std())}
        for name, own in self._known(table, True).items():
            if len(own) and not would_reveal(_spelt(own).to_numpy(dtype=str), groups[own.index], are_categories=True):
                levels = self.categories[name]
                found[name] = {"shares": {level: round(float(is_among(own, [level]).mean()), 2) for level in levels}}
        return found

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """(n_people, len(names)), NaN where missing."""
        table, columns = columns_of(table, list(self.categories)).reset_index(drop=True).infer_objects(), []
        for name, levels in self.categories.items():
            if levels:
                spelt, known = _spelt(table[name]), list(map(_level, levels))
                if len(unknown := spelt[~spelt.isin(known)]):
                    raise InputError(f"'{name}' is {some(unknown.unique())}, but the model knows only {some(levels)}.")
                columns += [(spelt == level).astype(float).reindex(table.index) for level in known[1:] or known]
            elif is_numeric_dtype(table[name]) or table[name].isna().all():
                columns.append(table[name].astype("Float64").to_numpy(dtype=float, na_value=np.nan))
            else:
                raise InputError(f"'{name}' should hold numbers, but has {some(table[name].dropna().unique())}.")
        return np.array(columns, dtype=float).reshape(len(columns), len(table)).T


def design_matrix(covariates: pd.DataFrame) -> np.ndarray:
    """Numbers as they are and a column per category, (n_people, n_columns); 0 where missing."""
    if covariates.columns.empty:
        return np.empty((len(covariates), 0))
    return pd.get_dummies(covariates, dtype=float).to_numpy(dtype=float, na_value=0)
