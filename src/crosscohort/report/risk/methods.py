"""The methods text for risk models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from crosscohort.data.outcomes import Duration
from crosscohort.errors import count, listed
from crosscohort.models.risk import adasyn
from crosscohort.models.risk.calibration import PERCENTILES
from crosscohort.models.risk.impute import N_NEIGHBOURS
from crosscohort.validation.findings import Findings
from crosscohort.validation.risk.carried import BASELINE_FOLDS

CALIBRATED = "A logistic line through its held-out predictions in five inner folds gave the risks."


def outcome(row: Any, horizon: Duration | None) -> str:
    if not horizon:
        return f"{count(row.n_events)} had the event ({row.outcome}; {row.mean:.1%})"
    return (
        f"within {horizon}, {row.n_events:,} had the event ({row.outcome}) and {row.n_lost:,} were lost to "
        f"follow-up, for a Kaplan-Meier risk of {row.mean:.1%}"
    )


def _tuned(model: Any) -> str:
    grids = {name: np.unique(getattr(model, name)) for name in model.tuned}
    parts = [
        f"{name} = {own[0]:g}" if len(own) == 1 else f"{name} tuned from {own[0]:.2g} to {own[-1]:.2g}"
        for name, own in grids.items()
    ]
    return f", with {listed(parts)}" * bool(parts)


def _options(model: Any) -> str:
    text = (
        f", after ADASYN oversampling (He et al. 2008; balance {adasyn.BALANCE}, {adasyn.N_DENSITY} and "
        f"{adasyn.N_PARTNERS} neighbours)"
    ) * model.oversample
    if model.cutoff == "adaptive":
        text += f", with an adaptive cut-off (a percentile of risk from {PERCENTILES[0]} to {PERCENTILES[-1]})"
    elif model.cutoff:
        text += f", with a cut-off of {model.cutoff:g}"
    return (
        text + f", with gaps filled by the median of {N_NEIGHBOURS} neighbours" * (model.impute == "neighbours") + "."
    )


def _svm(model: Any) -> str:
    kind = "radial-basis" if model.kernel == "rbf" else f"linear {model.loss.replace('_', ' ')}-loss"
    return f"a {kind} support-vector machine{_tuned(model)}{_options(model)}"


def _stack(model: Any) -> str:
    learner = "ridge logistic regression" if model.learner == "logistic" else "linear support-vector machine"
    return f"a {learner} on the inner held-out scores of {listed(list(model.of))}{_options(model)}"


def _formula(name: str) -> Any:
    return lambda model: f"{name}, as published" + (f", with a cut-off of {model.cutoff:.3g}." if model.cutoff else ".")


DESCRIPTIONS: dict[str, Any] = {
    "cox": lambda model: f"a Cox regression with Efron's ties{_options(model)}",
    "logistic": lambda model: (
        f"a {'ridge ' * (model.penalty == 'ridge')}logistic regression{_tuned(model)}{_options(model)}"
    ),
    "svm": _svm,
    "stack": _stack,
    "published": _formula("the formula typed into the study"),
    "napls2": _formula("the NAPLS-2 calculator (Cannon et al. 2016)"),
    "napls2-short": _formula("the short form of the NAPLS-2 calculator (Cannon et al. 2016)"),
}


def training(findings: Findings) -> Iterator[str]:
    """What the models have in common."""
    trained = [model.estimator for model in findings.models.values() if hasattr(model.estimator, "impute")]
    if any(model.reads == "table" and model.impute == "conditional" for model in trained):
        yield "Predictors were standardised, and a missing one took its conditional mean among the training people."
    if any(model.link == "logit" for model in trained):
        yield (
            "Logistic regressions and support-vector machines weighted both outcomes alike, and were tuned on the AUC "
            "in five inner folds (Koutsouleris et al. 2021). Every risk but that of a plain Cox model came from a "
            "logistic line through the inner held-out scores."
        )
    if any(
        getattr(model.estimator, "cutoff", 0) is None and hasattr(model.estimator, "deciles_")
        for model in findings.models.values()
    ):
        yield "Unless stated otherwise, the cut-off was the training people's mean risk."


def tests(findings: Findings) -> Iterator[str]:
    schemes = set(findings.summary["scheme"])
    if "cv" in schemes and not findings.protocol.fold_column and findings.protocol.folds != "loo":
        yield "The splits were stratified on the outcome."
    if "cv" in schemes and not findings.protocol.uses_splits:
        yield "For ranking, risks were z-scored in each test fold of five or more people before pooling."
    if findings.horizon:
        yield (
            f"Harrell's C used all follow-up. The other scores were taken at {findings.horizon}, with people lost "
            "before then made up for by inverse probability weights or Kaplan-Meier estimates, in training and in "
            "scoring; this assumes that loss to follow-up is unrelated to risk."
        )
    if findings.summary["metric"].str.endswith("within_site").any():
        yield "Where people came from several sites, the deciding score counted only pairs from one site."
    if "leave-site-out" in schemes:
        yield (
            "Left-out sites' rankings were pooled in a random-effects model (restricted maximum likelihood), with "
            "intervals widened because the sites share training data; their other scores were taken over all people."
        )
    chosen = "the new cohort's chosen people" if findings.protocol.centre_on else "the new cohort"
    updates = {
        "centre": f"shifting the predictors so that {chosen} had the derivation means",
        "centre_all": "shifting them so that the whole new cohort had those means",
        "percentile": "moving the cut-off to the same percentile of the new cohort's risks",
        "baseline": f"refitting the baseline risk in up to {BASELINE_FOLDS} folds of the new cohort",
    }
    if tried := [text for update, text in updates.items() if f"external+{update}" in schemes]:
        yield f"The updates were: {'; '.join(tried)}."
    if len(findings.tables["algorithms"]):
        yield "Across sites, models were compared by Quade's test, with Greenhouse and Geisser's correction."
    if findings.tables["coefficients"]["p_proportional"].notna().any():
        yield "Proportional hazards were checked by a score test against the rank of time (Grambsch and Therneau 1994)."
    if len(findings.tables["events_per_variable"]):
        yield "For the events-per-variable curve, models were refitted on random samples, stratified on the outcome."
