"""Columns of a table, numbers or categories, as the matrix that a clinical model reads."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from crosscohort.data.tables import column_key
from crosscohort.data.text import plain_name
from crosscohort.errors import InputError, some


def _spelt(column: pd.Series) -> pd.Series:
    """The categories that are not missing, without regard to letter case and spacing."""
    return column.dropna().astype(object).map(_level)


def _level(value: object) -> str:
    """One gap turns a column of whole numbers into floats, so 1.0 is '1'."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", plain_name(value))


def shares(column: pd.Series) -> pd.Series:
    return _spelt(column).value_counts(normalize=True)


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

    def ranges(self, table: pd.DataFrame) -> dict[str, list[float]]:
        """Of the numeric columns that have values, rounded outward so that they give no person's value away."""
        found = {}
        for name, column in columns_of(table, [name for name, levels in self.categories.items() if not levels]).items():
            if len(values := column.dropna().to_numpy(dtype=float)):
                step = 10 ** np.floor(np.log10(np.ptp(values) / 2 or 1))
                found[str(name)] = [
                    float(f"{own * step:.12g}")
                    for own in (np.floor(values.min() / step + 1e-9), np.ceil(values.max() / step - 1e-9))
                ]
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
