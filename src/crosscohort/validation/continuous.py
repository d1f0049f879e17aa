"""The models of a continuous outcome in one trial: their tasks, and then their rows of the findings."""

from collections.abc import Mapping
from typing import Any

from crosscohort.models import routing
from crosscohort.validation.assessment import Assessment, baselines, companion_rows, comparisons
from crosscohort.validation.confounds import confounds_of
from crosscohort.validation.engine import Engine
from crosscohort.validation.findings import Ledger
from crosscohort.validation.solvers import solving


def testing(engine: Engine, name: str, model: Any) -> dict[str, Any]:
    """Tasks for its predictions, for its companions', and for its "null" unless the tested people's outcomes move."""
    trial, step = engine.trial, f"{name}: {engine.trial.label}"
    metadata = routing.metadata_for(model, trial.training_covariates, trial.families, trial.sites)
    solver = solving(model, trial.features, metadata)
    companions: dict[str, Any] = getattr(model, "companions", dict)()
    found: dict[str, Any] = {"predicted": engine.predicting(solver, step)}
    if trial.kind != "external" or not getattr(routing.final_step(model), "has_given_features", False):
        found["null"] = engine.permuting(solver, Assessment(engine, engine.blank(), {}).null_score, step)
    found["companions"] = {
        label: engine.predicting(solving(other, trial.features, metadata), step) for label, other in companions.items()
    }
    return found


def record(engine: Engine, answered: Mapping[str, dict[str, Any]], ledger: Ledger) -> None:
    """`answered` has by model the results of `testing`."""
    trial, assessments = engine.trial, {}
    ledger.add("baselines", trial.names, baselines(engine))
    confounds = confounds_of(engine, Assessment.of_confound)
    for name, own in answered.items():
        assessments[name] = assessment = Assessment(engine, *own["predicted"])
        found = assessment.tables(own["null"] if "null" in own else assessment.external_null())
        for table, rows in (found | assessment.checks(confounds) | {"fits": assessment.fits()}).items():
            ledger.add(table, trial.names | {"model": name}, rows)
        for label, predicted in own["companions"].items():
            rows = companion_rows(assessment, Assessment(engine, *predicted))
            ledger.add("companions", trial.names | {"model": name, "companion": label}, rows)
    ledger.add("comparisons", trial.names, comparisons(assessments, trial, among=list(assessments)))
