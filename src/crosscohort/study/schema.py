"""The keys of a study file, table by table."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from crosscohort.data.outcomes import unit_of_time
from crosscohort.data.text import plain_name
from crosscohort.errors import listed
from crosscohort.models.base.training import Network
from crosscohort.validation.options import Columns, Count, Filters, OneOrMore, Options

USUAL = Network()
SOURCES = ("connectomes", "timeseries", "images")
OF_TIMES = ("time", "event", "horizon", "time_unit")


class Outcome(Options):
    column: str | None = None
    positive: Any = None
    components: Columns = []
    higher_is_better: str | None = None
    time: str | None = None
    event: str | None = None
    horizon: float | None = Field(None, gt=0, strict=True)
    time_unit: Annotated[str, AfterValidator(unit_of_time)] | None = None
    name: str | None = None
    adjust_for: Columns = []

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        lacking = [key for key in OF_TIMES if getattr(self, key) is None]
        if self.components or self.higher_is_better:
            if self.column or self.positive is not None or len(lacking) < len(OF_TIMES):
                raise ValueError("give either `components`, or `column`, or a time and an event")
            if len(self.components) < 2 or self.higher_is_better not in self.components:
                raise ValueError("a battery needs two or more `components`, and one of them as `higher_is_better`")
            return self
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
        return [name for name in (self.column, self.event, self.time, *self.components) if name is not None]

    @property
    def label(self) -> str:
        """What the report calls it."""
        if self.components:
            return self.name or "the battery's first component"
        speaks_for_itself = str(self.positive).casefold() in ("none", "1", "1.0", "true", "yes")
        return self.name or self.columns[0] + f" = {self.positive}" * (not speaks_for_itself)


class Data(Options):
    """`[data]`, or one of `[cohorts]`."""

    table: Annotated[list[str], OneOrMore] = []
    id: str | None = None
    site: str | None = None
    family: str | None = None
    session: str | None = None
    every_session: bool = True
    keep: Filters = {}
    drop: Filters = {}
    missing: Annotated[list[Any], OneOrMore] = []
    rename: dict[str, str] = {}
    features: Columns = []
    connectomes: str | None = None
    timeseries: str | None = None
    images: str | None = None
    in_table_order: bool = False
    average_runs: bool = False
    time_axis: Literal["rows", "columns"] | None = None
    parcellation: str | None = None
    denoising: Annotated[Literal["horien", "chopra", "none"], BeforeValidator(plain_name)] = "horien"
    repetition_time: float | None = Field(None, ge=0.05, le=10)
    motion: str | None = None
    max_motion: float | None = Field(None, gt=0)
    values: Literal["r", "z", "other"] | None = None
    edge_order: Literal["upper", "lower"] | None = None
    atlas: str | None = None
    max_missing_nodes: float = Field(0.1, ge=0, le=1)
    population: str = ""
    role: Literal["test", "retest", "base"] | None = None
    outcome: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if len(given := [f"`{key}`" for key in SOURCES if getattr(self, key)]) > 1:
            raise ValueError(f"{listed(given)} each say where the connectomes come from; keep one")
        return self

    @property
    def source_key(self) -> str | None:
        return next((key for key in SOURCES if getattr(self, key)), None)


class Top(Options):
    title: str = ""
    seed: int = Field(0, ge=0, lt=2**32)
    simulated: bool = False
    cache: str = "."
    data: dict[str, Any] = {}
    cohorts: dict[str, dict[str, Any]] = {}
    outcome: dict[str, Any] | None = None
    models: dict[str, dict[str, Any]] = {}
    validation: dict[str, Any] = {}
    base_models: dict[str, dict[str, Any]] = {}
    analyses: dict[str, dict[str, Any]] = {}


class BaseOptions(Options):
    """One of `[base_models]`."""

    cohort: str = "all"
    phenotypes: Columns = Field(min_length=1)
    kind: Literal["ridge", "network"] = "ridge"
    hidden: Annotated[list[Annotated[Count, Field(ge=1, le=4096)]], OneOrMore] = list(USUAL.hidden)
    dropout: float = Field(USUAL.dropout, ge=0, lt=1)
    learning_rate: float = Field(USUAL.learning_rate, gt=0)
    epochs: Count = Field(USUAL.epochs, ge=1)
    patience: Count = Field(USUAL.patience, ge=1)

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.kind == "ridge" and (given := self.model_fields_set & set(Network._fields)):
            raise ValueError(f'`{min(given)}` belongs to kind = "network"')
        return self

    @property
    def network(self) -> Network | None:
        network = Network(tuple(self.hidden), self.dropout, self.learning_rate, self.epochs, self.patience)
        return network if self.kind == "network" else None


class ModelFiles(Options):
    """The options of a model that name columns and files; its estimator checks the others."""

    partial: Columns | None = None
    leave_out: Columns | None = None
    base: str | None = None
    masks: dict[Literal["positive", "negative"], str] | None = None
