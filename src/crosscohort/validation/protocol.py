"""How models are validated: the `[validation]` table of a study."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from crosscohort.errors import InputError, Problems, some, suggest

MOST_REPEATS, MOST_PERMUTATIONS, MOST_MATCHED_RUNS = 10_000, 100_000, 10**7


def _as_list(given: Any) -> Any:
    return list(given) if isinstance(given, list | tuple) else [given]


def _without_repeats(given: Any) -> Any:
    names = _as_list(given)
    return [name for place, name in enumerate(names) if name not in names[:place]]


def _not_true_or_false(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"must be a whole number; got {given}")
    return given


Count = Annotated[int, BeforeValidator(_not_true_or_false)]
OneOrMore = BeforeValidator(_as_list)
Columns = Annotated[list[str], BeforeValidator(_without_repeats)]


class Options(BaseModel):
    """Options that refuse an unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    unsupported: ClassVar[Mapping[str, str]] = {}  # keys that users may expect, and the limit that they meet

    @classmethod
    def refuse_unknown(cls, given: Mapping[str, Any], place: str) -> None:
        if unknown := [key for key in given if key not in cls.model_fields]:
            lead = f"{place}: " * bool(place)
            raise InputError(*(lead + cls._unknown(key) for key in unknown))

    @classmethod
    def _unknown(cls, key: str) -> str:
        if key in cls.unsupported:
            return f"`{key}` is not supported: {cls.unsupported[key]}."
        return f"unknown key '{key}'. {suggest(key, cls.model_fields)}"

    @classmethod
    def parse(cls, given: Mapping[str, Any], place: str) -> Self:
        """The options, or an InputError with each mistake in the user's terms."""
        problems = Problems()
        with problems.gather():
            cls.refuse_unknown(given, place)
        try:
            options = cls(**{key: value for key, value in given.items() if key in cls.model_fields})
        except ValidationError as failure:
            for error in failure.errors():
                key = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
                problems.add(f"{place} {key}".strip() + f": {_reword(error)}")
        problems.raise_any()
        return options


def _reword(error: Mapping[str, Any]) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"]).rstrip(".") + "." * (not error["msg"].endswith("?"))
    if error["type"] == "missing":
        return "this key is needed."
    wanted = error["msg"].replace("Input should be", "must be").partition(", unable")[0]
    for theirs, ours in {"string": "text in quotes", "integer": "a whole number", "dictionary": "a table"}.items():
        wanted = wanted.replace(f"a valid {theirs}", ours)
    return f"{wanted}; got {error['input']!r}."


def require_file_names(models: Collection[str], cohorts: Collection[str]) -> None:
    """Names of models and cohorts become parts of file names."""
    if odd := [name for name in (*models, *cohorts) if not re.fullmatch(r"\w[\w.+ -]{0,59}", name)]:
        raise InputError(f"Name models and cohorts with up to 60 letters, digits, _ and -; got {some(odd)}.")
    files = [f"{model}-{cohort}".casefold() for model in models for cohort in cohorts]
    if len(set(files)) < len(files):
        raise InputError(f"Two model files would be called '{max(files, key=files.count)}'. Rename a model or cohort.")


class Protocol(Options):
    folds: int | str = 10
    test_size: float | None = Field(None, gt=0, lt=1)
    train_size: Count | None = Field(None, ge=5)
    repeats: Count = Field(100, ge=1, le=MOST_REPEATS)
    permutations: Count = Field(1000, ge=0, le=MOST_PERMUTATIONS)
    null: Literal["single", "matched"] = "single"
    confounds: Columns = []
    subgroups: Columns = []

    @field_validator("folds", mode="wrap")
    @classmethod
    def _check_folds(cls, given: Any, handler: Any) -> int | str:
        if isinstance(given, str):
            return "loo" if given.casefold() == "loo" else given
        if not hasattr(given, "__index__") or given < 2:
            raise ValueError(f'must be a whole number from 2, "loo" or a column name; got {given!r}')
        return int(given)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        given = ["folds"] * ("folds" in self.model_fields_set)
        given += [name for name in ("test_size", "train_size") if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each say how to split people; keep one")
        if self.null == "matched" and self.repeats * self.permutations > MOST_MATCHED_RUNS:
            raise ValueError(f"a matched null allows at most {MOST_MATCHED_RUNS:,} repeats × permutations")
        return self

    @property
    def fold_column(self) -> str | None:
        return self.folds if isinstance(self.folds, str) and self.folds != "loo" else None

    @property
    def uses_splits(self) -> bool:
        return bool(self.test_size or self.train_size)
