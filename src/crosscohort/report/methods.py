"""The methods text, written from what ran."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from crosscohort.errors import count
from crosscohort.models.files import FittedModel
from crosscohort.report.words import listed
from crosscohort.validation.engine import SPLITS_PER_PERMUTATION
from crosscohort.validation.estimates import N_RESAMPLES
from crosscohort.validation.findings import Findings

REFERENCES = {
    "Chopra et al. 2022": "Chopra S, et al. (2022). Reliable and generalizable brain-based predictions of "
    "cognitive functioning across common psychiatric illness.",
    "Horien et al. 2023": "Horien C, et al. (2023). A generalizable connectome-based marker of in-scan sustained "
    "attention in neurodiverse youth.",
    "Nadeau and Bengio 2003": "Nadeau C, Bengio Y (2003). Inference for the generalization error. Machine Learning 52.",
}


def methods(findings: Findings) -> tuple[list[str], list[str]]:
    """Paragraphs, and the references that they cite."""
    models = {name: model for (name, _), model in findings.models.items()}
    parts = [_people(findings), (_model(name, model) for name, model in models.items()), _tests(findings)]
    paragraphs = [" ".join(sentences) for sentences in (*parts, _inference(findings))]
    return paragraphs, [entry for key, entry in REFERENCES.items() if key in " ".join(paragraphs)]


def _people(findings: Findings) -> Iterator[str]:
    if findings.simulated:
        yield "The data were simulated."
    for row in findings.tables["cohorts"].itertuples():
        subject = "The sample" if row.cohort == "all" else f"Cohort {row.cohort}"
        sites = f" from {row.n_sites} sites" * (row.n_sites > 1)
        families = f" in {row.n_families:,} families" * (row.n_families < row.n)
        incomplete = f" ({row.n_incomplete:,} lacked some)" * bool(row.n_incomplete)
        yield (
            f"{subject} had {count(row.n)}{families}{sites}, with {row.n_features:,} features each{incomplete}; "
            f"{row.outcome} had a mean of {row.mean:.4g} (SD {row.sd:.3g})."
        )
    if any(model.manifest["values"] in ("r", "z") for model in findings.models.values()):
        yield "The features were connectome edges, as Fisher z."
    if findings.adjust_for:
        yield f"The outcome was adjusted for {listed(findings.adjust_for)} by a linear model of each training set."


def _model(name: str, model: FittedModel) -> str:
    describe = {"cpm": _cpm, "kernel_ridge": _kernel_ridge}.get(model.manifest["kind"])
    what = describe(model.estimator) if describe else f"the estimator {' '.join(repr(model.estimator).split())}."
    return f"Model {name} was {what}"


def _cpm(model: Any) -> str:
    thresholds = [f"{value:g}" for value in np.unique(model.threshold)]
    statistic = "partial " * bool(model.partial) + model.statistic.capitalize() + " correlation with the outcome"
    statistic += f", holding {listed(np.ravel(model.partial).tolist())} fixed," if model.partial else ""
    limit = thresholds[0]
    if len(thresholds) > 1:
        limit = f"a threshold tuned by inner 5-fold cross-validation among {listed(thresholds)}"
    selection = f"edges whose {statistic} had a two-sided p below {limit} formed a positive and a negative network"
    strength = "the positive less the negative" if model.network == "combined" else f"the {model.network}"
    return (
        "connectome-based predictive modelling (Horien et al. 2023): "
        f"{'given masks served as networks' if model.masks else selection}, and a least-squares line led from the "
        f"mean edge of {strength} network to the outcome. A missing edge took its training mean."
    )


def _kernel_ridge(model: Any) -> str:
    alphas = np.unique(model.alpha)
    penalty = f"a penalty of {alphas[0]:g}"
    if len(alphas) > 1:
        penalty = f"a penalty tuned by inner 5-fold cross-validation among {len(alphas)} values"
        penalty += f" from {alphas[0]:g} to {alphas[-1]:g}"
    return (
        f"kernel ridge regression (Chopra et al. 2022) on the correlation between people's features, with {penalty}. "
        "A missing edge took that person's mean edge."
    )


def _tests(findings: Findings) -> Iterator[str]:
    summary, cohorts, protocol = findings.summary, findings.tables["cohorts"], findings.protocol
    trials = summary.drop_duplicates(["train", "test", "scheme"]).sort_values("scheme", kind="stable")
    designs = [
        row.design + f" in {row.train}" * (row.scheme != "external" and len(cohorts) > 1) for row in trials.itertuples()
    ]
    yield f"The tests were: {'; '.join(designs)}."
    yield (
        "Everything was learned on training people alone"
        + ", and all models saw the same splits." * (summary["model"].nunique() > 1)
        + "." * (summary["model"].nunique() == 1)
    )
    if (cohorts["n_families"] < cohorts["n"]).any() and not protocol.fold_column:
        yield "Families, and connectomes taken for one person, were never split."
    cv = set(findings.metrics.loc[findings.metrics["scheme"] == "cv", "metric"])
    if protocol.uses_splits:
        yield "Scores are means over the splits."
    elif isinstance(protocol.folds, int) and protocol.repeats > 1:
        yield "Cross-validated scores are medians over the repeats."
    if "pearson" in cv and not protocol.uses_splits:
        yield "For r and rho, predictions were z-scored and outcomes centred in each test fold before pooling."
    if "pearson_within_site" in summary["metric"].to_numpy():
        yield "Where people came from several sites, the deciding score was r with each site's means removed."
    if "leave-site-out" in summary["scheme"].to_numpy():
        yield (
            "Left-out sites' correlations and R² were pooled in a random-effects model (restricted maximum "
            "likelihood), and their errors averaged over people; intervals were widened because the sites share "
            "training data."
        )


def _inference(findings: Findings) -> Iterator[str]:
    protocol, cohorts = findings.protocol, findings.tables["cohorts"]
    related = (cohorts["n_families"] < cohorts["n"]).any()
    if protocol.permutations:
        what = "the training outcome's residuals (Freedman-Lane)" if findings.adjust_for else "the outcome"
        limits = " within sites" * bool((cohorts["n_sites"] > 1).any()) + ", moving families whole" * bool(related)
        each = "one partition"
        if protocol.null == "matched" or protocol.uses_splits:
            n_each = protocol.repeats if protocol.null == "matched" else min(protocol.repeats, SPLITS_PER_PERMUTATION)
            each = count(n_each, "split") if protocol.uses_splits else "every repeat"
        yield (
            f"One-sided p-values came from {count(protocol.permutations, 'permutation')} of {what}{limits}; each "
            f"refitted everything on {each}."
        )
    yield (
        f"The 95% intervals came from {N_RESAMPLES} resamples of {'families' if related else 'people'}, widened for "
        "cross-validated scores by factors calibrated on simulations."
    )
    if findings.tables["comparisons"]["p"].notna().any():
        corrected = "the corrected resampled t-test on random splits (Nadeau and Bengio 2003), and otherwise by "
        yield (
            f"Models were compared by {corrected * protocol.uses_splits}paired resampling, with Benjamini-Hochberg "
            "q-values."
        )
    if protocol.confounds:
        yield (
            f"For {listed(protocol.confounds)}, a linear model of the confound alone was scored on the same splits, "
            "and prediction and outcome were correlated with the confound held fixed."
        )
    yield f"The analysis ran in crosscohort {version('crosscohort')}, with seed {findings.seed}."
