"""The keys of a study file, table by table."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from crosscohort.data.outcomes import unit_of_time
from crosscohort.validation.options import Columns, Filters, OneOrMore, Options

OF_TIMES = ("time", "event", "horizon", "time_unit")


class Outcome(Options):
    unsupported = {"components": "the outcome must be one column, or a time and an event"}

    column: str | None = None
    positive: Any = None
    time: str | None = None
    event: str | None = None
    horizon: float | None = Field(None, gt=0, strict=True)
    time_unit: Annotated[str, AfterValidator(unit_of_time)] | None = None
    name: str | None = None
    adjust_for: Columns = []

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        lacking = [key for key in OF_TIMES if getattr(self, key) is None]
        if self.column is not None and len(lacking) < len(OF_TIMES):
            raise ValueError("give either `column`, or `time`, `event`, `horizon` and `time_unit`")
        if self.column is None and len(lacking) == len(OF_TIMES):
            raise ValueError("`column` is needed, or else `time`, `event`, `horizon` and `time_unit`")
        if self.column is None and lacking:
            raise ValueError(f"a time to an event also needs {' and '.join(f'`{key}`' for key in lacking)}")
        if not isinstance(self.positive, str | int | float | None):
            raise ValueError(f"`positive` must be the one value that is the event; got {self.positive!r}")
        return self

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.event, self.time) if name is not None]

    @property
    def label(self) -> str:
        """What the report calls it."""
        speaks_for_itself = str(self.positive).casefold() in ("none", "1", "1.0", "true", "yes")
        return self.name or self.columns[0] + f" = {self.positive}" * (not speaks_for_itself)


class Data(Options):
    """`[data]`, or one of `[cohorts]`."""

    unsupported = {
        "timeseries": "correlate the time series first, and name the matrices in `connectomes`",
        "session": "keep one scan per person, or give each scan an id and name the person as its `family`",
    }

    table: Annotated[list[str], OneOrMore] = []
    id: str | None = None
    site: str | None = None
    family: str | None = None
    keep: Filters = {}
    drop: Filters = {}
    missing: Annotated[list[Any], OneOrMore] = []
    rename: dict[str, str] = {}
    features: Columns = []
    connectomes: str | None = None
    values: Literal["r", "z", "other"] | None = None
    edge_order: Literal["upper", "lower"] | None = None
    atlas: str | None = None
    max_missing_nodes: float = Field(0.1, ge=0, le=1)
    role: Literal["test"] | None = None
    outcome: dict[str, Any] | None = None


class Top(Options):
    title: str = ""
    seed: int = Field(0, ge=0, lt=2**32)
    simulated: bool = False
    data: dict[str, Any] = {}
    cohorts: dict[str, dict[str, Any]] = {}
    outcome: dict[str, Any] | None = None
    models: dict[str, dict[str, Any]] = {}
    validation: dict[str, Any] = {}
    analyses: dict[str, dict[str, Any]] = {}


class ModelFiles(Options):
    """The options of a model that name columns and files; its estimator checks the others."""

    partial: Columns | None = None
    masks: dict[Literal["positive", "negative"], str] | None = None
