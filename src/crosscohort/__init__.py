"""Build a prediction model and find out whether it holds in other people."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosscohort.api import Results, run, train_base_model, validate
    from crosscohort.data.cohort import Cohort
    from crosscohort.errors import InputError
    from crosscohort.models.base.ukbb import load_base_model
    from crosscohort.models.cpm import CPM
    from crosscohort.models.fitted import load_model
    from crosscohort.models.kernel_ridge import KernelRidge
    from crosscohort.models.meta_matching import MetaMatching
    from crosscohort.models.risk.cox import Cox
    from crosscohort.models.risk.logistic import Logistic
    from crosscohort.models.risk.napls import Napls2, Napls2Short
    from crosscohort.models.risk.published import Published
    from crosscohort.models.risk.stack import Stack
    from crosscohort.models.risk.svm import SVM
    from crosscohort.travel.sites import calculator, pool, validate_at_site

__all__ = [
    "CPM",
    "SVM",
    "Cohort",
    "Cox",
    "InputError",
    "KernelRidge",
    "Logistic",
    "MetaMatching",
    "Napls2",
    "Napls2Short",
    "Published",
    "Results",
    "Stack",
    "calculator",
    "load_base_model",
    "load_model",
    "pool",
    "run",
    "train_base_model",
    "validate",
    "validate_at_site",
]

# Imported on first use, so that importing the package is quick.
_HOMES = {
    "CPM": "models.cpm",
    "Cohort": "data.cohort",
    "InputError": "errors",
    "KernelRidge": "models.kernel_ridge",
    "Cox": "models.risk.cox",
    "Logistic": "models.risk.logistic",
    "SVM": "models.risk.svm",
    "Stack": "models.risk.stack",
    "Published": "models.risk.published",
    "Napls2": "models.risk.napls",
    "Napls2Short": "models.risk.napls",
    "MetaMatching": "models.meta_matching",
    "load_base_model": "models.base.ukbb",
    "train_base_model": "api",
    "Results": "api",
    "load_model": "models.fitted",
    "run": "api",
    "validate": "api",
    "validate_at_site": "travel.sites",
    "pool": "travel.sites",
    "calculator": "travel.sites",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
