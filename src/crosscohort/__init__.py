"""Build a prediction model and find out whether it holds in other people."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosscohort.api import Results, run, validate
    from crosscohort.data.cohort import Cohort
    from crosscohort.errors import InputError
    from crosscohort.models.cpm import CPM
    from crosscohort.models.files import load_model
    from crosscohort.models.kernel_ridge import KernelRidge

__all__ = ["CPM", "Cohort", "InputError", "KernelRidge", "Results", "load_model", "run", "validate"]

# Imported on first use, so that importing the package is quick.
_HOMES = {
    "CPM": "models.cpm",
    "Cohort": "data.cohort",
    "InputError": "errors",
    "KernelRidge": "models.kernel_ridge",
    "Results": "api",
    "load_model": "models.files",
    "run": "api",
    "validate": "api",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
