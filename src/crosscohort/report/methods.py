"""The methods text, written from what ran."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from crosscohort.analyses.maps.haufe import FITS_PER_PERMUTATION, MOST_FITS
from crosscohort.errors import count, listed
from crosscohort.models.fitted import FittedModel
from crosscohort.models.risk.calibrated import Calibrated
from crosscohort.report.cpm import methods as cpm
from crosscohort.report.lookup import permutes_tested, with_outcome
from crosscohort.report.risk import methods as risk
from crosscohort.validation.engine import SPLITS_PER_PERMUTATION
from crosscohort.validation.estimates import N_RESAMPLES
from crosscohort.validation.findings import Findings

REFERENCES = {
    "Cannon et al. 2016": "Cannon TD, et al. (2016). An individualized risk calculator for research in prodromal "
    "psychosis. American Journal of Psychiatry 173.",
    "Chopra et al. 2022": "Chopra S, et al. (2022). Reliable and generalizable brain-based predictions of "
    "cognitive functioning across common psychiatric illness.",
    "Grambsch and Therneau 1994": "Grambsch PM, Therneau TM (1994). Proportional hazards tests and diagnostics based "
    "on weighted residuals. Biometrika 81.",
    "He et al. 2008": "He H, et al. (2008). ADASYN: adaptive synthetic sampling approach for imbalanced learning.",
    "Horien et al. 2023": "Horien C, et al. (2023). A generalizable connectome-based marker of in-scan sustained "
    "attention in neurodiverse youth.",
    "Koutsouleris et al. 2021": "Koutsouleris N, et al. (2021). Toward generalizable and transdiagnostic tools for "
    "psychosis prediction. Biological Psychiatry 90.",
    "Nadeau and Bengio 2003": "Nadeau C, Bengio Y (2003). Inference for the generalization error. Machine Learning 52.",
}


def methods(findings: Findings) -> tuple[list[str], list[str]]:
    """Paragraphs, and the references that they cite."""
    models = {name: model for (name, _), model in findings.models.items() if name in set(findings.summary["model"])}
    trained, tested = [*_bases(findings), *(_model(name, model) for name, model in models.items())], []
    if findings.outcome_kind != "continuous":
        trained += risk.training(findings)
        tested = [*_tests(findings), *risk.tests(findings)]
    elif models:
        tested = [*_tests(findings), *_of_correlations(findings)]
    software = f"The analysis ran in crosscohort {version('crosscohort')}, with seed {findings.seed}."
    inference = [*(_inference(findings) if models else ()), software]
    parts = list(_people(findings)), trained, tested, [*cpm.analyses(findings), *_maps(findings)], inference
    paragraphs = [" ".join(sentences) for sentences in parts if sentences]
    return paragraphs, [entry for key, entry in REFERENCES.items() if key in " ".join(paragraphs)]


def _people(findings: Findings) -> Iterator[str]:
    if findings.simulated:
        yield "The data were simulated."
    for row in findings.tables["cohorts"].itertuples():
        subject = "The sample" if row.cohort == "all" else f"Cohort {row.cohort}"
        sites = f" from {row.n_sites} sites" * (row.n_sites > 1)
        families = f" in {row.n_families:,} families" * (row.n_families < row.n)
        incomplete = f" ({row.n_incomplete:,} lacked some)" * bool(row.n_incomplete)
        features = f", with {count(row.n_features, 'feature')} each{incomplete}" * bool(row.n_features)
        if row.role == "retest":
            yield f"{subject} had {count(row.n)}{sites}{features}, and was only fingerprinted."
            continue
        outcome = f"{row.outcome} had a mean of {row.mean:.4g} (SD {row.sd:.3g})"
        outcome = outcome if findings.outcome_kind == "continuous" else risk.outcome(row, findings.horizon)
        yield f"{subject} had {count(row.n)}{families}{sites}{features}; {outcome}."
        if row.n_sessions > 1:
            yield f"Each person's connectomes and numbers were means over their scans of {row.n_sessions} sessions."
    made = findings.tables["quality"].query("method != ''")
    for method, own in made.groupby("method", sort=False):
        yield f"For {listed(list(own['cohort']))}: " * (len(own) < len(findings.tables["cohorts"])) + method
    if any(model.manifest["values"] in ("r", "z") for model in findings.models.values()):
        yield "The features were connectome edges, as Fisher z."
    batteries = {
        cohort: own for (_, cohort), model in findings.models.items() if (own := model.manifest.get("battery"))
    }
    for cohort, tests in batteries.items():
        yield f"In {cohort}, the outcome was the first principal component of {listed(tests)}, from each training set."
    if len(set(map(tuple, batteries.values()))) > 1:
        yield "Between cohorts with different batteries, each one's own component was used, with an SD of 1."
    if findings.adjust_for:
        people = "these people" if findings.site_summary else "each training set"
        yield f"The outcome was adjusted for {listed(findings.adjust_for)} by a linear model of {people}."


def _model(name: str, model: FittedModel) -> str:
    is_wrapped = isinstance(model.estimator, Calibrated)
    estimator = model.estimator.estimator if is_wrapped else model.estimator
    describe = ({"cpm": _cpm, "kernel_ridge": _kernel_ridge, "meta_matching": _meta_matching} | risk.DESCRIPTIONS).get(
        model.manifest["kind"]
    )
    what = describe(estimator) if describe else f"the estimator {' '.join(repr(estimator).split())}."
    return f"Model {name} was {what}" + f" {risk.CALIBRATED}" * is_wrapped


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


def _penalty(model: Any) -> str:
    alphas = np.unique(model.alpha)
    penalty = f"a penalty of {alphas[0]:g}"
    if len(alphas) > 1:
        penalty = f"a penalty tuned by inner 5-fold cross-validation among {len(alphas)} values"
        penalty += f" from {alphas[0]:g} to {alphas[-1]:g}"
    return penalty


def _kernel_ridge(model: Any) -> str:
    return (
        "kernel ridge regression (Chopra et al. 2022) on the correlation between people's features, with "
        f"{_penalty(model)}. A missing edge took that person's mean edge."
    )


def _meta_matching(model: Any) -> str:
    name = getattr(model.base, "about", {}).get("name", model.base if isinstance(model.base, str) else "")
    without = f" but {listed(np.ravel(model.leave_out).tolist())}" if model.leave_out else ""
    return (
        "meta-matching (Chopra et al. 2022): kernel ridge regression on the correlation between people's outputs of "
        f"the frozen base model {name}".strip()
        + f", all{without}" * bool(without)
        + f", with {_penalty(model)}."
        + " Its prediction was averaged with those of the best single output and of kernel ridge on the edges."
        * model.blend
    )


def _bases(findings: Findings) -> Iterator[str]:
    for name, base in findings.base_models.items():
        about, how = base.about, "a tuned kernel ridge regression for each"
        if network := about.get("network"):
            how = (
                f"one network for all (hidden layers of {listed(list(map(str, network['hidden'])))} units), at the "
                f"best of {count(len(about['losses']), 'epoch')} for a held-out fifth of them"
            )
        people = count(about["n_people"])
        yield f"Base model {name} learned {len(base.outputs)} z-scored phenotypes of {people}, with {how}."


def _maps(findings: Findings) -> Iterator[str]:
    if len(findings.tables["map_blocks"]):
        yield (
            "Brain maps were Haufe weights: each edge's covariance with the predictions for the training people, "
            f"averaged over up to {MOST_FITS} training sets. Network blocks and the agreement between cohorts were "
            f"tested against maps from permuted outcomes, on up to {FITS_PER_PERMUTATION} such sets; a block also had "
            "to pass a permutation of the predictions."
        )
    if findings.tables["map_similarity"]["p_spin"].notna().any():
        yield "The spin test rotated the cortical nodes, mirrored between hemispheres, and matched them one to one."


def _tests(findings: Findings) -> Iterator[str]:
    summary, cohorts, protocol = findings.summary, with_outcome(findings), findings.protocol
    trials = summary.drop_duplicates(["train", "test", "design"]).sort_values("scheme", kind="stable")
    designs = [
        row.design + f" in {row.train}" * (row.scheme != "external" and len(cohorts) > 1) for row in trials.itertuples()
    ]
    yield f"The tests were: {'; '.join(designs)}."
    if "cv" not in summary["scheme"].to_numpy():
        return
    yield (
        "Everything was learned on training people alone"
        + ", and all models saw the same splits." * (summary["model"].nunique() > 1)
        + "." * (summary["model"].nunique() == 1)
    )
    if (cohorts["n_families"] < cohorts["n"]).any() and not protocol.fold_column:
        yield "Families, and connectomes taken for one person, were never split."
    if protocol.uses_splits:
        yield "Scores are means over the splits."
    elif isinstance(protocol.folds, int) and protocol.repeats > 1:
        yield "Cross-validated scores are medians over the repeats."


def _of_correlations(findings: Findings) -> Iterator[str]:
    summary, protocol = findings.summary, findings.protocol
    cv = set(findings.metrics.loc[findings.metrics["scheme"] == "cv", "metric"])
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
    protocol, cohorts = findings.protocol, with_outcome(findings)
    related = (cohorts["n_families"] < cohorts["n"]).any()
    if protocol.permutations:
        what = "the training outcome's residuals (Freedman-Lane)" if findings.adjust_for else "the outcome"
        limits = " within sites" * bool((cohorts["n_sites"] > 1).any()) + ", moving families whole" * bool(related)
        each = "one partition"
        if protocol.null == "matched" or protocol.uses_splits:
            n_each = protocol.repeats if protocol.null == "matched" else min(protocol.repeats, SPLITS_PER_PERMUTATION)
            each = count(n_each, "split") if protocol.uses_splits else "every repeat"
        schemes, how = set(findings.summary["scheme"]), []
        how += [f"each refitted everything on {each}"] * ("cv" in schemes)
        frozen = [name for name in findings.summary["model"].unique() if permutes_tested(findings, name)]
        if frozen and "external" in schemes:
            which = "the finished model" if len(frozen) == findings.summary["model"].nunique() else listed(frozen)
            how.append(f"in an external cohort its own outcomes were permuted against {which}")
        permutations = count(protocol.permutations, "permutation")
        yield f"One-sided p-values came from {permutations} of {what}{limits}; {', and '.join(how)}."
    yield (
        f"The 95% intervals came from {N_RESAMPLES} resamples of {'families' if related else 'people'}, widened for "
        "cross-validated scores by factors calibrated on simulations."
    )
    if findings.outcome_kind != "continuous":
        yield "For shares and rankings they were Wilson's, at the sample size that resamples or counts implied."
    if findings.tables["comparisons"]["p"].notna().any():
        corrected = "the corrected resampled t-test on random splits (Nadeau and Bengio 2003), and otherwise by "
        yield (
            f"Models were compared by {corrected * protocol.uses_splits}paired resampling, with Benjamini-Hochberg "
            "q-values."
        )
    if protocol.confounds:
        yield (
            f"For {listed(protocol.confounds)}, a linear model of the confound alone was scored on the same splits, "
            "and the model was scored again with the confound held fixed."
        )
