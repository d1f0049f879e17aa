"""Handing any scikit-learn estimator the metadata and settings that it asks for."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object


def covariates_named(model: Any) -> list[str]:
    """The columns in the `partial` option of the estimator, or of any inside it."""
    options = [value for name, value in model.get_params().items() if name.rpartition("__")[2] == "partial"]
    lists = [[names] if isinstance(names, str) else names for names in options]
    return list(dict.fromkeys(name for names in lists if isinstance(names, list | tuple) for name in names))


def with_default(model: Any, option: str, value: object) -> Any:
    """A copy in which that option has the value wherever it was left open, also in an estimator inside."""
    options = model.get_params()
    open_ones = [name for name in options if name.rpartition("__")[2] == option and options[name] is None]
    return clone(model).set_params(**dict.fromkeys(open_ones, value))


def metadata_for(
    model: Any, covariates: pd.DataFrame | None, families: Any, sites: Any, for_stack: bool = False
) -> dict[str, Any]:
    """What the estimator requests for `fit`, of what there is."""
    offered: dict[str, Any] = {"families": families, "groups": families, "sites": sites, "for_stack": for_stack or None}
    if (names := covariates_named(model)) and covariates is not None:
        offered["covariates"] = covariates[names]
    with config_context(enable_metadata_routing=True):
        requested = get_routing_for_object(model).consumes("fit", offered)
    return {name: values for name, values in offered.items() if name in requested and values is not None}


def rows_of(metadata: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
    return {name: values if values is True else values.take(rows, axis=0) for name, values in metadata.items()}


def fit(model: Any, X: np.ndarray, y: np.ndarray, metadata: dict[str, Any], **more: Any) -> Any:
    with config_context(enable_metadata_routing=bool(metadata)):
        return clone(model).fit(X, y, **metadata, **more)


def offers_batched(model: Any) -> bool:
    """A subclass that changes `fit` or `predict` cannot inherit the batched method of what it changed."""
    for ancestor in type(model).__mro__:
        if "batched" in vars(ancestor):
            return bool(getattr(model, "can_batch", True))
        if {"fit", "predict"} & vars(ancestor).keys():
            break
    return False


def final_step(model: Any) -> Any:
    """The estimator that makes the prediction, also at the end of a pipeline or inside a search."""
    if hasattr(model, "steps"):
        return final_step(model.steps[-1][1])
    return final_step(getattr(model, "best_estimator_", model.estimator)) if hasattr(model, "refit") else model


def artefacts_of(fitted: Any) -> dict[str, Any]:
    """Behind a pipeline's other steps, a value per feature may not be about the features of X, and is left out."""
    last = final_step(fitted)
    return {name: own for name, own in getattr(last, "artefacts_", {}).items() if last is fitted or not np.ndim(own)}
