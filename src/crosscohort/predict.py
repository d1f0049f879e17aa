"""Risks for the people of a table, from a built-in calculator or a model file."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from crosscohort.data.outcomes import Duration
from crosscohort.data.tables import USUAL_ID, Table
from crosscohort.errors import InputError, Problems, nearest, some
from crosscohort.models.files import FittedModel, load_model
from crosscohort.models.kinds import BUILT_IN
from crosscohort.models.risk.published import Published

ID_COLUMNS = (USUAL_ID, "id", "subject_id")


class Prediction(NamedTuple):
    rows: pd.DataFrame
    notes: list[str]


def predict_table(model: str, path: Path, id_column: str | None = None) -> Prediction:
    """A row per person, in the table's order."""
    if model.casefold() in BUILT_IN:
        return _of_formula(BUILT_IN[model.casefold()](), path, id_column)
    if not Path(model).exists() and not Path(model).suffix:
        mend = (
            f"Did you mean '{match}'?" if (match := nearest(model, BUILT_IN)) else f"Name a file, or {some(BUILT_IN)}."
        )
        raise InputError(f"There is no model '{model}'. {mend}")
    fitted = load_model(model)
    if not fitted.is_clinical:
        raise InputError(f"{model} reads connectomes, not a table. In Python, use load_model(...).predict(...).")
    return _of_file(fitted, path, id_column)


def _read(path: Path, readers: dict[str, str], id_column: str | None) -> pd.DataFrame:
    """These columns, each read by that method of `Table`, with the ids as index."""
    table = Table.read(path, [id_column or USUAL_ID, *readers])
    id_column = id_column or next((name for name in ID_COLUMNS if name in table), None)
    ids, problems, columns = table.text(id_column) if id_column else table.ids(None), Problems(), {}
    for name, reader in readers.items():
        with problems.gather():
            columns[name] = getattr(table, reader)(name)
    problems.raise_any()
    return pd.DataFrame(columns).set_axis(pd.Index(ids, name="id"))


def _of_formula(formula: Published, path: Path, id_column: str | None) -> Prediction:
    people, problems = _read(path, dict.fromkeys(formula.inputs, "labels"), id_column), Problems()
    with problems.gather(str(path)):
        risks = formula.risks(people).assign(extrapolated=formula.extrapolated(people).to_numpy())
    problems.raise_any()
    return Prediction(risks.reset_index(), [formula.caution, *formula.suspicions(people)])


def _of_file(model: FittedModel, path: Path, id_column: str | None) -> Prediction:
    manifest, problems = model.manifest, Problems()
    people = _read(path, {name: "labels" if own else "numbers" for name, own in manifest["columns"].items()}, id_column)
    with problems.gather(str(path)):
        if (is_empty := people.isna().all(axis=1)).any():
            raise InputError(f"every predictor is missing for id {some(people.index[is_empty])}.")
        risks = model.predict(people)
    problems.raise_any()
    marks = {"filled": people.isna(), "extrapolated": model.overshoot(people) > 0}
    named = {key: [" ".join(own.columns[row]) for row in own.to_numpy(dtype=bool)] for key, own in marks.items()}
    by_when = f" within {Duration(manifest['horizon'], manifest['time_unit'])}" if manifest["horizon"] else ""
    notes = [f"The risk of {manifest['outcome']}{by_when}."] + ["The model was trained on simulated data."] * manifest[
        "simulated"
    ]
    return Prediction(pd.DataFrame({"id": people.index, "risk": risks} | named), notes)
