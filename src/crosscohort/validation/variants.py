"""Variants of a model in one trial. Those that can share one pass over the data do."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from crosscohort.data.cohort import Cohort
from crosscohort.models import routing
from crosscohort.models.contract import UNINFORMED, Solver
from crosscohort.progress import Advance, silently
from crosscohort.stats.heldout import HeldOut
from crosscohort.validation.assessment import Assessment, Row, comparisons, row, score_groups
from crosscohort.validation.engine import Engine
from crosscohort.validation.estimates import Estimate
from crosscohort.validation.risk.assessment import RiskAssessment
from crosscohort.validation.risk.carried import Carried
from crosscohort.validation.risk.engine import RiskEngine
from crosscohort.validation.risk.evaluate import RiskRun
from crosscohort.validation.risk.lineup import Lineup
from crosscohort.validation.solvers import solver_for
from crosscohort.validation.trials import Plan

NAME = "variant"


class Variant(NamedTuple):
    """edges : (n_edges,) bool, the columns of X that the model may use; None for all."""

    model: Any
    edges: np.ndarray | None = None


class Tested(NamedTuple):
    """`estimate` is of the deciding metric, with its permutation p."""

    assessment: Assessment
    estimate: Estimate

    @property
    def rank_correlation(self) -> str | None:
        """The score of Horien et al.: Spearman's rho over everyone who was tested."""
        return next((name for name in ("spearman_pooled", "spearman") if name in self.assessment.names), None)

    def row(self) -> Row:
        found, value = row(self.assessment.names[0], self.estimate), self.assessment.across_sites.value
        found["empty_fits"] = self.assessment.artefacts.get(UNINFORMED, np.zeros(1)).mean()
        return found | ({"rho": value(name), "rmse": value("rmse")} if (name := self.rank_correlation) else {})

    def change_from(self, other: "Tested") -> Row:
        """The paired comparison with another variant of the same trial."""
        pair = {NAME: self.assessment, "other": other.assessment}
        lead = next(comparisons(pair, self.assessment.engine.trial, [NAME]))
        return {"change": lead["value"], "change_low": lead["low"], "change_high": lead["high"], "p_change": lead["p"]}


def assess_variants(engine: Engine, variants: Sequence[Variant], advance: Advance = lambda _: None) -> list[Tested]:
    """In cross-validation, or in an external cohort, whose own outcomes are permuted. `advance` counts variants."""
    variants = [own._replace(model=_seeded(own.model, engine.seed)) for own in variants]
    found: dict[int, Tested] = {}
    for place, (model, _) in enumerate(variants):
        if place in found:
            continue
        shares = getattr(model, "shares_work_with", lambda _: False)
        group = [place] + [other for other in range(place + 1, len(variants)) if shares(variants[other].model)]
        if isinstance(engine, RiskEngine):
            group, found[place] = [place], _of_event(engine, variants[place])
        else:
            found |= dict(zip(group, _together(engine, [variants[own] for own in group]), strict=True))
        advance(len(group))
    return [found[place] for place in range(len(variants))]


def _seeded(model: Any, seed: int) -> Any:
    """Not a copy where none is needed, so that variants keep their common masks."""
    return (
        model if getattr(model, "random_state", None) is not None else routing.with_default(model, "random_state", seed)
    )


def _together(engine: Engine, variants: Sequence[Variant]) -> list[Tested]:
    trial, (model, edges) = engine.trial, variants[0]
    X, metadata = trial.joined("X"), routing.metadata_for(model, trial.training_covariates, trial.families, trial.sites)
    solver: Solver
    if len(variants) > 1:
        solver = model.batched_variants(variants, X, **metadata)
    else:
        solver = solver_for(model, X if edges is None else X[:, edges], metadata)

    def each(values: np.ndarray) -> list[np.ndarray]:
        return list(np.ascontiguousarray(np.moveaxis(values, -1, 0))) if len(variants) > 1 else [values]

    def apart(held: HeldOut) -> list[HeldOut]:
        return [replace(held, predicted=own) for own in each(held.predicted)]

    held, artefacts = engine.predict(solver)
    by_name = {name: each(values) for name, values in artefacts.items()}
    assessments = [
        Assessment(engine, own, {name: values[place] for name, values in by_name.items()})
        for place, own in enumerate(apart(held))
    ]
    if trial.kind == "external" or not engine.protocol.permutations:
        return [Tested(own, own.deciding(own.external_null())) for own in assessments]
    groups, names = assessments[0].groups, assessments[0].names[:1]
    null = engine.null_scores(
        solver, lambda batch: np.hstack([score_groups(own, groups, names) for own in apart(batch)]), lambda _: None
    )
    return [Tested(own, own.deciding(null[..., [place]])) for place, own in enumerate(assessments)]


def _of_event(engine: RiskEngine, variant: Variant) -> Tested:
    trial = replace(engine.trial, cohorts=tuple(_with_edges(cohort, variant.edges) for cohort in engine.trial.cohorts))
    engine, lineup = replace(engine, trial=trial), Lineup.of({NAME: variant.model}, trial.cohorts, engine.seed)
    if trial.kind != "external":
        run = RiskRun(lineup, Plan(), engine.protocol, engine.seed, engine.jobs, silently)
        assessment, null = run.hold_out(engine)[NAME]
        return Tested(assessment, assessment.deciding(null))
    train, n_train = trial.cohorts[0], len(trial.cohorts[0])
    metadata = lineup.metadata(NAME, train.covariates, trial.families[:n_train], trial.sites[:n_train])
    fitted = routing.fit(lineup.models[NAME], train.X, train.y, metadata)
    forecast = Carried(lineup, {NAME: fitted}, trial, engine.seed).after("")[NAME]
    assessment = RiskAssessment(engine, engine.fixed(*forecast), {})
    return Tested(assessment, assessment.deciding(assessment.external_null()))


def _with_edges(cohort: Cohort, edges: np.ndarray | None) -> Cohort:
    if edges is not None:
        cohort = copy(cohort)
        cohort.X, cohort.feature_order = cohort.X[:, edges], ()
    return cohort
