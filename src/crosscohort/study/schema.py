"""The keys of a study file, table by table."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from crosscohort.data.filters import BOUNDS
from crosscohort.errors import suggest
from crosscohort.validation.protocol import Columns, OneOrMore, Options


def _check_rule(rule: Any) -> Any:
    if isinstance(rule, dict) and rule:
        for bound, limit in rule.items():
            if bound not in BOUNDS:
                raise ValueError(f"unknown key '{bound}'. {suggest(bound, BOUNDS)}")
            if isinstance(limit, bool) or not isinstance(limit, int | float):
                raise ValueError(f"{bound} must be a number; got {limit!r}")
        return rule
    values = rule if isinstance(rule, list) else [rule]
    if not values or not all(isinstance(value, str | int | float) for value in values):
        raise ValueError(f"must be a value, a list, or limits such as {{ below = 0.2 }}; got {rule!r}")
    return rule


Filters = dict[str, Annotated[Any, PlainValidator(_check_rule)]]


class Outcome(Options):
    unsupported = dict.fromkeys(
        ("positive", "time", "event", "components"), "the outcome must be one continuous column"
    )

    column: str
    adjust_for: Columns = []


class Data(Options):
    """`[data]`, or one of `[cohorts]`."""

    unsupported = {
        "features": "the models read connectomes",
        "timeseries": "correlate the time series first, and name the matrices in `connectomes`",
        "session": "keep one scan per person, or give each scan an id and name the person as its `family`",
    }

    table: Annotated[list[str], OneOrMore] = []
    id: str = "participant_id"
    site: str | None = None
    family: str | None = None
    keep: Filters = {}
    drop: Filters = {}
    missing: Annotated[list[Any], OneOrMore] = []
    rename: dict[str, str] = {}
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


class ModelFiles(Options):
    """The options of a model that name columns and files; its estimator checks the others."""

    partial: Columns | None = None
    masks: dict[Literal["positive", "negative"], str] | None = None
