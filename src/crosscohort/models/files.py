"""A fitted model as one safetensors file: what it learned as arrays, and a JSON manifest. See docs/results.md."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from crosscohort.data import edges
from crosscohort.data.cohort import Cohort
from crosscohort.data.features import Encoding, columns_of
from crosscohort.data.text import require_file
from crosscohort.errors import InputError, some
from crosscohort.models.base.model import BaseModel
from crosscohort.models.kinds import KINDS, kind_of
from crosscohort.models.risk.base import RiskModel
from crosscohort.models.risk.calibrated import Calibrated
from crosscohort.models.risk.published import Formula

FORMAT = 2
MOST_OVERSHOOT = 3  # lengths of the training range; a value further out is a code or a slip


@dataclass(frozen=True, repr=False)
class FittedModel:
    """An estimator, and a manifest of what it was trained on. `bases` are the models that a stack builds on."""

    estimator: Any
    manifest: dict[str, Any]
    bases: Sequence["FittedModel"] = ()

    @classmethod
    def of(
        cls,
        estimator: Any,
        cohort: Cohort,
        adjust_for: list[str],
        encoding: Encoding | None = None,
        bases: Sequence["FittedModel"] = (),
    ) -> "FittedModel":
        """`encoding` is for a model that reads the cohort's table."""
        layout = None if encoding else cohort.layout
        manifest = {
            "format": FORMAT,
            "crosscohort": version("crosscohort"),
            "kind": kind_of(_named(estimator)),
            "outcome": cohort.outcome,
            "outcome_kind": cohort.kind,
            "battery": list(cohort.tests),
            "horizon": cohort.horizon,
            "time_unit": cohort.time_unit,
            "adjust_for": adjust_for,
            "cohort": cohort.name,
            "n_people": len(cohort),
            "n_features": len(bases) or (len(encoding.names) if encoding else cohort.X.shape[1]),
            "labels": encoding.names if encoding else list(cohort.feature_order),
            "columns": encoding and dict(encoding.categories),
            "ranges": encoding and encoding.ranges(cohort.table),
            "values": layout and layout.values,
            "edge_order": layout and layout.edge_order,
            "simulated": cohort.simulated,
        }
        return cls(estimator, manifest, bases)

    @classmethod
    def of_formula(cls, formula: Formula, cohort: Cohort) -> "FittedModel":
        own = {"kind": kind_of(formula.source), "outcome": cohort.outcome, "outcome_kind": cohort.kind}
        return cls(formula, own | {"horizon": cohort.horizon, "time_unit": cohort.time_unit, "values": None})

    def __repr__(self) -> str:
        if isinstance(self.estimator, Formula):
            return f"<Published formula '{self.manifest['kind']}'>"
        trained = "{outcome}, from {n_people} people of cohort '{cohort}'".format(**self.manifest)
        return f"<{type(_named(self.estimator)).__name__} of {trained}{' (simulated)' * self.manifest['simulated']}>"

    def predict(
        self, X: Any, values: str | None = None, edge_order: str | None = None, features: Any = None
    ) -> np.ndarray:
        """Predictions, or risks, (n_people,) from edges (n_people, n_edges) or matrices (n_people, n_nodes, n_nodes).

        A clinical model takes a DataFrame, and finds its columns by name. A stack of both kinds takes the
        connectomes as X and the table as `features`.

        `values` and `edge_order` say how X is stored, as in a study file. They may be left out only where
        the training data were stored as the model sees them: Fisher z, in "upper" order.
        """
        return self.estimator.predict(self._inputs(X, values, edge_order, features))

    def _inputs(self, X: Any, values: str | None, edge_order: str | None, features: Any) -> np.ndarray:
        table = X if features is None else features
        if self.bases:
            scores = [
                base.estimator.decision_function(base._inputs(X, values, edge_order, features)) for base in self.bases
            ]
            return np.column_stack(scores)
        if isinstance(self.estimator, Formula):
            return self.estimator.source.terms(pd.DataFrame(table))
        if columns := self.manifest.get("columns"):
            if not isinstance(table, pd.DataFrame) and np.shape(table)[1:] != (len(columns),):
                raise InputError(f"The model takes a table with the columns {some(columns, most=20)}.")
            named = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, columns=list(columns))
            encoded = Encoding(columns).encode(named)
            for name, reach in self.overshoot(named).items():
                if len(wild := named.index[(reach > MOST_OVERSHOOT).to_numpy()]):
                    low, high = self.manifest["ranges"][name]
                    raise InputError(
                        f"'{name}' is far outside the training range, {low:g} to {high:g}, for id {some(wild)}."
                    )
            return encoded
        return self._edges(X, values, edge_order)

    def overshoot(self, table: pd.DataFrame) -> pd.DataFrame:
        """How far each numeric predictor lies outside the training range, in lengths of that range."""
        ranges = {name: own for name, own in self.manifest["ranges"].items() if own[0] < own[1]}
        values, (low, high) = (
            columns_of(table, list(ranges)).astype(float),
            np.reshape(list(ranges.values()), (-1, 2)).T,
        )
        return np.maximum(low - values, values - high).clip(lower=0) / (high - low)

    def _edges(self, X: Any, values: str | None, edge_order: str | None) -> np.ndarray:
        trained_on, labels = self.manifest["values"], self.manifest["labels"]
        if trained_on is None:
            if values or edge_order:
                raise InputError("This model was fitted on arrays as they were given: pass X in that same form.")
            if labels and hasattr(X, "columns"):
                if lacking := set(labels) - set(map(str, X.columns)):
                    raise InputError(f"X lacks the column {some(sorted(lacking))}.")
                X = X.rename(columns=str)[labels]
            return np.asarray(X)
        X, allowed = np.asarray(X, dtype=np.float32), ["other"] if trained_on == "other" else ["r", "z"]
        values = values or (None if trained_on == "r" else trained_on)
        if values not in allowed:
            raise InputError(f"Say what X holds, with values= one of {some(allowed)}.")
        if X.ndim == 3 and X.shape[1] == X.shape[2]:
            if values == "z":
                edges.refuse_r_as_z(X)
            X, edge_order = np.array([edges.from_matrix(matrix) for matrix in X]), "upper"
        if X.ndim != 2 or X.shape[1] != self.manifest["n_features"]:
            raise InputError(f"The model takes {self.manifest['n_features']:,} edges a person; got shape {X.shape}.")
        edge_order = edge_order or ("upper" if self.manifest["edge_order"] == "upper" else None)
        if edge_order not in ("upper", "lower"):
            raise InputError("Say which triangle X holds, with edge_order='upper' or 'lower'.")
        X = edges.to_upper(edges.to_model_scale(X, values), edge_order)
        edges.mark_missing_nodes(X, values)
        if np.isnan(X).all(axis=1).any():
            raise InputError(f"Row {np.isnan(X).all(axis=1).argmax()} of X has no edges to predict from.")
        return X

    @property
    def is_clinical(self) -> bool:
        """Whether it reads columns of a table."""
        return isinstance(self.estimator, Formula) or bool(self.manifest.get("columns"))

    @property
    def not_storable(self) -> str:
        """Why no model file can hold this model; empty if one can."""
        if self.manifest["kind"] is None:
            return "it is not one of this package's own kinds"
        if not isinstance(getattr(_fitted(self.estimator), "base_", BaseModel([], 0)), BaseModel):
            return "its base is a function"
        return str(getattr(self.estimator, "not_storable", ""))

    def to_bytes(self) -> bytes:
        if self.not_storable:
            raise InputError(f"{self!r} cannot be saved as a model file: {self.not_storable}.")
        named = _fitted(self.estimator)
        options, arrays = named.get_params(), {name: getattr(named, name) for name in named.learned}
        if named is not self.estimator:
            arrays |= {f"risk.{name}": getattr(self.estimator, name) for name in self.estimator.learned}
        arrays |= {f"masks.{side}": mask for side, mask in (options.pop("masks", None) or {}).items()}
        if "base" in options:
            base_arrays, options["base"] = named.base_.parts()
            arrays |= base_arrays
        manifest = json.dumps(self.manifest | {"options": options}, default=lambda value: value.tolist())
        # safetensors scrambles an array that is not contiguous.
        return save({name: np.array(array, order="C") for name, array in arrays.items()}, {"crosscohort": manifest})


def _fitted(estimator: Any) -> Any:
    return getattr(estimator, "estimator_", estimator)


def _named(estimator: Any) -> Any:
    """The estimator that the user named."""
    return getattr(estimator, "source", estimator.estimator if isinstance(estimator, Calibrated) else estimator)


def load_model(path: str | Path) -> FittedModel:
    """Open a model file. It holds numbers and text only, so no code is run."""
    try:
        with safe_open(require_file(Path(path)), "numpy") as file:
            if "crosscohort_base" in (metadata := file.metadata() or {}):
                raise InputError(f"{path} is a base model. Name it in `base`, or open it with load_base_model.")
            manifest = json.loads(metadata["crosscohort"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if manifest["format"] > FORMAT or manifest["kind"] not in KINDS:
            raise InputError(f"{path} was written by crosscohort {manifest['crosscohort']}. Upgrade to open it.")
        return FittedModel(_restore(manifest, arrays), manifest)
    except InputError:
        raise
    except (SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole crosscohort model file ({error}). Copy it again.") from None


def _restore(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    masks = {name.removeprefix("masks."): array for name, array in arrays.items() if name.startswith("masks.")}
    estimator: Any = KINDS[manifest["kind"]](**manifest.pop("options") | ({"masks": masks} if masks else {}))
    if hasattr(estimator, "base"):
        estimator.base = estimator.base_ = BaseModel.from_parts(arrays, estimator.base)
    estimator.check_options()
    _set_learned(estimator, arrays, "", manifest["n_features"])
    if manifest.get("outcome_kind", "continuous") == "continuous" or isinstance(estimator, RiskModel):
        return estimator
    calibrated = Calibrated(estimator, horizon=manifest["horizon"])
    calibrated.estimator_ = estimator
    _set_learned(calibrated, arrays, "risk.", manifest["n_features"])
    return calibrated


def _set_learned(estimator: Any, arrays: dict[str, np.ndarray], prefix: str, n_features: int) -> None:
    estimator.n_features_in_ = n_features
    for name in estimator.learned:
        array = arrays[prefix + name]
        shape = {"deciles_": (9,), "correlation_": (n_features, n_features)}.get(name, (n_features,) * bool(array.ndim))
        shape = (estimator.n_outputs,) if name in ("output_weights_", "single_weights_") else shape
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} is damaged")
        setattr(estimator, name, array[()])
