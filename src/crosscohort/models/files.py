"""A fitted model as one safetensors file: what it learned as arrays, and a JSON manifest. See docs/results.md."""

import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from crosscohort.data import edges
from crosscohort.data.cohort import Cohort
from crosscohort.data.text import require_file
from crosscohort.errors import InputError, some
from crosscohort.models.kinds import KINDS, kind_of

FORMAT = 1


@dataclass(frozen=True, repr=False)
class FittedModel:
    """An estimator, and a manifest of what it was trained on. Neither holds any person's row."""

    estimator: Any
    manifest: dict[str, Any]

    @classmethod
    def of(cls, estimator: Any, cohort: Cohort, adjust_for: list[str]) -> "FittedModel":
        layout = cohort.layout
        manifest = {
            "format": FORMAT,
            "crosscohort": version("crosscohort"),
            "kind": kind_of(estimator),
            "outcome": cohort.outcome,
            "adjust_for": adjust_for,
            "cohort": cohort.name,
            "n_people": len(cohort),
            "n_features": cohort.X.shape[1],
            "labels": list(cohort.feature_order),
            "values": layout and layout.values,
            "edge_order": layout and layout.edge_order,
            "simulated": cohort.simulated,
        }
        return cls(estimator, manifest)

    def __repr__(self) -> str:
        trained = "{outcome}, from {n_people} people of cohort '{cohort}'".format(**self.manifest)
        return f"<{type(self.estimator).__name__} of {trained}{' (simulated)' * self.manifest['simulated']}>"

    def predict(self, X: Any, values: str | None = None, edge_order: str | None = None) -> np.ndarray:
        """Predictions (n_people,) from edges (n_people, n_edges) or matrices (n_people, n_nodes, n_nodes).

        `values` and `edge_order` say how X is stored, as in a study file. They may be left out only where
        the training data were stored as the model sees them: Fisher z, in "upper" order.
        """
        trained_on, labels = self.manifest["values"], self.manifest["labels"]
        if trained_on is None:
            if values or edge_order:
                raise InputError("This model was fitted on arrays as they were given: pass X in that same form.")
            if labels and hasattr(X, "columns"):
                if lacking := set(labels) - set(map(str, X.columns)):
                    raise InputError(f"X lacks the column {some(sorted(lacking))}.")
                X = X.rename(columns=str)[labels]
            return self.estimator.predict(np.asarray(X))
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
        return self.estimator.predict(X)

    def to_bytes(self) -> bytes:
        if self.manifest["kind"] is None:
            raise InputError(f"Only {some(KINDS)} can be saved as a model file; got {self.estimator!r}.")
        options = self.estimator.get_params()
        arrays = {name: getattr(self.estimator, name) for name in self.estimator.learned}
        arrays |= {f"masks.{side}": mask for side, mask in (options.pop("masks", None) or {}).items()}
        manifest = json.dumps(self.manifest | {"options": options}, default=lambda value: value.tolist())
        # safetensors scrambles an array that is not contiguous.
        return save({name: np.array(array, order="C") for name, array in arrays.items()}, {"crosscohort": manifest})


def load_model(path: str | Path) -> FittedModel:
    """Open a model file. It holds numbers and text only, so no code is run."""
    try:
        with safe_open(require_file(Path(path)), "numpy") as file:
            manifest = json.loads((file.metadata() or {})["crosscohort"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if manifest["format"] > FORMAT or manifest["kind"] not in KINDS:
            raise InputError(f"{path} was written by crosscohort {manifest['crosscohort']}. Upgrade to open it.")
        return FittedModel(_restore(manifest, arrays), manifest)
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole crosscohort model file ({error}). Copy it again.") from None


def _restore(manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    masks = {name.removeprefix("masks."): array for name, array in arrays.items() if name.startswith("masks.")}
    estimator: Any = KINDS[manifest["kind"]](**manifest.pop("options") | ({"masks": masks} if masks else {}))
    estimator.check_options()
    estimator.n_features_in_ = manifest["n_features"]
    for name in estimator.learned:
        if arrays[name].shape not in ((), (manifest["n_features"],)) or not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} is damaged")
        setattr(estimator, name, arrays[name][()])
    return estimator
