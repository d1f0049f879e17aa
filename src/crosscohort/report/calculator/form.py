"""The questions that a calculator asks, and which answers it takes."""

from typing import Any

from crosscohort.models.fitted import FittedModel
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
            if part.is_formula and model.columns[name]:  # another model has it as categories
                own = {"needed": True}
            found[name] = found.get(name, PLAIN | {"name": name, "label": name}) | own
    return list(found.values())


def _field(model: FittedModel, name: str) -> Field:
    about, found = model.manifest, {"needed": model.is_formula}
    if isinstance(getattr(model.estimator, "source", None), Napls2):
        return found | napls.field(name)
    if levels := model.columns[name] or about["codes"].get(name):
        return found | {
            "choices": [(own, str(own)) for own in sorted(levels)],
            "unusual": about["unseen"].get(name, []),
        }
    low, high = about["ranges"].get(name, (0, 0))
    if low == high:
        return found | {"hint": "The model learned nothing from this" * (not model.is_formula)}
    reach, hint = (
        MOST_OVERSHOOT * (high - low),
        f"{'Tested' if model.is_formula else 'Trained'} within {low:g} to {high:g}",
    )
    limits = {
        "usual": [low, high],
        "possible": [low - reach, high + reach],
        "refusal": "This is far outside what the model has seen.",
    }
    return found | limits | {"hint": hint}
