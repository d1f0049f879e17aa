"""Further analyses of a study's models: `[analyses.NAME]`."""

from collections.abc import Mapping
from typing import Any

from crosscohort.analyses.events_per_variable import EventsPerVariable
from crosscohort.analyses.maps import Maps
from crosscohort.errors import InputError, Problems, suggest
from crosscohort.validation.options import Options

ANALYSES: dict[str, type[Options]] = {"events_per_variable": EventsPerVariable, "maps": Maps}


def parse_analyses(given: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    problems, found = Problems(), {}
    for name, options in given.items():
        with problems.gather():
            if name not in ANALYSES:
                raise InputError(f"There is no analysis '{name}'. {suggest(name, ANALYSES)}")
            found[name] = ANALYSES[name].parse(options, f"[analyses.{name}]")
    problems.raise_any()
    return found
