"""A cohort: people, their features and outcome, and a record of who was left out."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from crosscohort.data.edges import Layout
from crosscohort.data.ids import in_order
from crosscohort.errors import InputError, some


class Exclusion(NamedTuple):
    """`scope` is "study", or the one test or check that goes without this person."""

    cohort: str
    id: str
    reason: str
    scope: str = "study"


@dataclass(eq=False, repr=False)
class Cohort:
    """People to build or test a model on. They are kept in order of id.

    Parameters
    ----------
    X : (n_people, n_features)
        NaN where missing. Connectomes go in as vectors of edges, in Fisher z.
    y : (n_people,)
        A continuous outcome. People without it are left out, and listed.
    ids : (n_people,), optional
        By default the index of the pandas inputs, or the row number. Pandas inputs are joined by their index.
    sites, families : (n_people,) labels, optional
        Someone without a family label has no relatives.
    covariates : DataFrame, optional
        The columns that `partial`, `adjust_for`, `confounds`, `subgroups` and `folds` may name.
    role : "test", optional
        For a cohort that is only ever tested on.
    source : str, optional
        Ids and family labels mean the same in cohorts of one source, such as one table.
    simulated : bool
        Makes the report and the model files say so.
    """

    X: Any
    y: Any
    ids: Any = None
    sites: Any = None
    families: Any = None
    covariates: Any = None
    name: str = "all"
    outcome: str = ""
    role: Literal["test"] | None = None
    source: str | None = None
    simulated: bool = False
    layout: Layout | None = None
    exclusions: list[Exclusion] = field(default_factory=list)
    feature_order: tuple[str, ...] = field(default=(), init=False)  # the names of X's columns, or of its nodes

    def __post_init__(self) -> None:
        if self.role not in (None, "test"):
            raise InputError(f"role must be 'test' or None; got {self.role!r}.")
        self.outcome = self.outcome or str(getattr(self.y, "name", None) or "the outcome")
        node_names = self.layout.node_names if self.layout else None
        self.feature_order = node_names or tuple(map(str, getattr(self.X, "columns", ())))
        if isinstance(self.covariates, Mapping) and any(hasattr(own, "iloc") for own in self.covariates.values()):
            self.covariates = pd.DataFrame(self.covariates)
        index = self._join_by_index()
        self.X, self.y = _floats(self.X, "X", ndim=2), _floats(self.y, "y", ndim=1).astype(float)
        n_people = len(self.X)
        if self.ids is None:
            self.ids = np.arange(n_people) if index is None else index
        self.ids = np.array([str(identifier) for identifier in self.ids], dtype=str)
        table = pd.DataFrame(index=range(n_people)) if self.covariates is None else pd.DataFrame(self.covariates)
        self.covariates = table.reset_index(drop=True).infer_objects()
        self.sites, self.families = _labels(self.sites), _labels(self.families)
        for name in ("y", "ids", "sites", "families", "covariates"):
            if (given := getattr(self, name)) is not None and len(given) != n_people:
                raise InputError(f"X has {n_people} rows, but {name} has {len(given)}.")
        if (repeated := pd.Index(self.ids).duplicated()).any():
            raise InputError(f"Duplicate id {some(np.unique(self.ids[repeated]))}. Each person needs one row.")
        order = in_order(self.ids.tolist())
        if (np.diff(order) < 0).any():
            vars(self).update(vars(self.take(order)))

    def _join_by_index(self) -> pd.Index | None:
        inputs = {name: given for name, given in vars(self).items() if isinstance(given, pd.Series | pd.DataFrame)}
        if not inputs:
            return None
        first, index = next((name, given.index) for name, given in inputs.items())
        has_arrays = any(vars(self)[name] is not None for name in {"X", "y", "ids", "sites", "families"} - set(inputs))
        for name, given in inputs.items():
            if given.index.equals(index):
                continue
            if has_arrays or index.has_duplicates or not given.index.sort_values().equals(index.sort_values()):
                raise InputError(f"The index of {name} differs from that of {first}. Give both the same rows.")
            setattr(self, name, given.loc[index])
        return index

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Cohort '{self.name}': {len(self):,} people, {self.X.shape[1]:,} features>"

    def take(self, rows: np.ndarray) -> Self:
        taken = copy(self)
        for name in ("X", "y", "ids", "sites", "families"):
            if (values := getattr(self, name)) is not None:
                setattr(taken, name, values[rows])
        taken.covariates = self.covariates.iloc[rows].reset_index(drop=True)
        return taken

    def without(self, reasons: np.ndarray) -> Self:
        """The cohort less those whose reason (n_people,) is not '', who go on its record."""
        out = reasons != ""
        if not out.any():
            return self
        rest = self.take(np.flatnonzero(~out))
        rest.exclusions = [*self.exclusions, *exclusions(self.name, self.ids[out], reasons[out])]
        return rest


def exclusions(cohort: str, ids: Sequence[str], reasons: Any, scope: str = "study") -> list[Exclusion]:
    """`reasons` is one for all, or one each."""
    pairs = zip(ids, np.broadcast_to(reasons, len(ids)), strict=True)
    return [Exclusion(cohort, str(identifier), str(reason), scope) for identifier, reason in pairs]


def design_matrix(covariates: pd.DataFrame) -> np.ndarray:
    """Numbers as they are and a column per category, (n_people, n_columns); 0 where missing."""
    if covariates.columns.empty:
        return np.empty((len(covariates), 0))
    return pd.get_dummies(covariates, dtype=float).to_numpy(dtype=float, na_value=0)


def _floats(given: Any, name: str, ndim: int) -> np.ndarray:
    try:
        values = np.asarray(given)
        if values.dtype == object:
            values = np.where(pd.isna(values), np.nan, values)
        values = values.astype(np.float32 if values.dtype in (np.float16, np.float32) else float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if values.ndim != ndim:
        shape = ("(n_people,)", "(n_people, n_features)")[ndim - 1]
        raise InputError(f"{name} must have shape {shape}; got {values.shape}.")
    if np.isinf(values).any():
        raise InputError(f"{name} has infinite values. Use NaN for what is missing.")
    return values


def _labels(given: Any) -> np.ndarray | None:
    """As text, with '' for missing. One gap turns a column of whole numbers into floats, so 1.0 is '1'."""
    if given is None:
        return None
    text = [f"{label:.15g}" if isinstance(label, float | np.floating) else str(label) for label in given]
    return np.where(pd.isna(np.array(list(given), dtype=object)), "", np.array(text, dtype=str))
