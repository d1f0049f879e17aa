"""The questions that a calculator asks, and which answers it takes."""

from typing import Any

from crosscohort.models.files import FittedModel
from crosscohort.models.inputs import MOST_OVERSHOOT
from crosscohort.models.risk.napls import Napls2
from crosscohort.report.calculator import napls

Field = dict[str, Any]

# `choices` are (value, label) pairs. Outside `usual`, or among `unusual` choices, a risk is an extrapolation.
PLAIN: Field = {
    "hint": "",
    "choices": [],
    "unusual": [],
    "usual": None,
    "possible": None,
    "whole": False,
    "needed": False,
}


def fields(model: FittedModel) -> list[Field]:
    """Where the models of a stack share a column, a formula's limits go before learned ones."""
    found: dict[str, Field] = {}
    for part in sorted(model.parts, key=lambda part: part.is_formula):
        for name in part.columns:
            own = _field(part, name)
            if part.is_formula and model.columns[name]:
                own.pop("choices", None)
            found[name] = found.get(name, PLAIN | {"name": name, "label": name}) | own
    return list(found.values())


def _field(model: FittedModel, name: str) -> Field:
    about = model.manifest
    if model.is_formula:
        return {"needed": True} | (napls.field(name) if isinstance(model.estimator.source, Napls2) else {})
    if levels := model.columns[name] or about["codes"].get(name):
        return {"choices": [(own, str(own)) for own in sorted(levels)], "unusual": about["unseen"].get(name, [])}
    low, high = about["ranges"].get(name, (0, 0))
    if low == high:
        return {"hint": "The model learned nothing from this"}
    reach = MOST_OVERSHOOT * (high - low)
    return {
        "usual": [low, high],
        "possible": [low - reach, high + reach],
        "hint": f"Trained within {low:g} to {high:g}",
    }
