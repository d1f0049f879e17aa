"""A site's summary as a file. See docs/sharing.md."""

import json
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from crosscohort.data.outcomes import Duration, OutcomeKind
from crosscohort.data.text import read_text
from crosscohort.errors import InputError

FORMAT, TYPE = 1, "crosscohort site summary"
NOTICE = "Aggregate-only: no rows, ids, extremes or event times. That is not a formal guarantee of privacy."

ScaleName = Literal["identity", "log", "logit", "fisher_z", "log_unexplained"]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class ModelCard(Part):
    name: str
    checksum: str
    kind: str
    outcome: str
    adjust_for: list[str]
    risk_within: str
    trained_on: str | None
    n_trained: int | None


class Outcome(Part):
    name: str
    kind: OutcomeKind
    horizon: Annotated[float, Field(gt=0)] | None
    time_unit: Literal["", "hours", "days", "weeks", "months", "years"]

    @property
    def follow_up(self) -> Duration | None:
        return Duration(self.horizon, self.time_unit) if self.horizon else None


class Score(Part):
    """`standard_error` is on `scale`; the others are as the metric is read."""

    value: float
    low: float | None
    high: float | None
    standard_error: Annotated[float, Field(gt=0)] | None
    scale: ScaleName


class Predictor(Part):
    mean: float | None = None
    sd: float | None = None
    shares: dict[str, float] | None = None


class Summary(Part):
    """A predictor that is withheld is None. `quantiles` are of the predictions, by percentage.

    `lacking` are the predictors that most people had no value of.
    """

    type: str = TYPE
    format: int = FORMAT
    notice: str = NOTICE
    crosscohort: str
    site: str
    simulated: bool
    model: ModelCard
    outcome: Outcome
    n: int = Field(gt=0)
    n_sites: int = Field(gt=0)
    events: Annotated[int, Field(ge=0)] | None
    predictors: dict[str, Predictor | None]
    quantiles: dict[Annotated[int, Field(gt=0, lt=100)], float] = Field(min_length=2)
    metrics: dict[str, Score]
    lacking: list[str]
    withheld: list[str]

    def to_json(self) -> str:
        content = self.model_dump()
        content["predictors"] = {
            name: own and own.model_dump(exclude_none=True) for name, own in self.predictors.items()
        }
        return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def read_summary(path: Path) -> Summary:
    try:
        content = json.loads(read_text(path))
        if not isinstance(content, dict) or content.get("type") != TYPE:
            raise InputError(f"{path} is not a site's summary. Those are written by `crosscohort validate`.")
        if isinstance(content.get("format"), int) and content["format"] > FORMAT:
            raise InputError(
                f"{path} was written by a later crosscohort, in format {content['format']}. Upgrade to open it."
            )
        return Summary(**content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} is not a whole summary: it is no JSON from line {error.lineno}. Ask for it again."
        ) from None
    except ValidationError as failure:
        first = failure.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is not a whole summary ({place}: {first['msg']}). Ask for it again.") from None
