"""ABIDE, against values from an independent float64 implementation."""

import numpy as np
import pytest

from crosscohort import CPM, run
from crosscohort.data.connectomes import read_mask
from crosscohort.data.edges import Layout, to_upper
from crosscohort.data.twins import find_twins, misalignment
from crosscohort.stats.splits import each_split
from crosscohort.study.file import read_study
from crosscohort.study.loading import load

METRICS = ["pearson", "pearson_pooled", "spearman_pooled", "rmse"]
REFERENCE = {
    ("cpm", "nyu", 169): [0.5716, 0.5630, 0.6066, 5.3372],
    ("cpm_partial", "nyu", 169): [0.5179, 0.4965, 0.4954, 5.6189],
    ("kernel_ridge", "nyu", 169): [0.6540, 0.6471, 0.7034, 5.3969],
    ("cpm", "um", 113): [0.3159],
}


def test_fixed_folds_give_the_reference_values(shared):
    values = run(shared / "studies/abide-fixed-folds.toml").metrics.set_index(["model", "test", "n", "metric"])["value"]
    for case, expected in REFERENCE.items():
        assert [values[*case, metric] for metric in METRICS[: len(expected)]] == pytest.approx(expected, abs=0.002)


def test_fast_equals_plain_with_missing_nodes_and_a_covariate(shared):
    trial = load(read_study(shared / "studies/abide-age.toml"))[0].plan.trials[0]
    (cohort,), model = trial.cohorts, CPM(partial=["mean_fd"])
    assert (len(cohort), len(set(cohort.sites)), np.isnan(cohort.X).any(axis=1).sum()) == (881, 20, 32)
    fast = model.batched(cohort.X, covariates=cohort.covariates)(cohort.y[None], trial.folds[:1])
    for fold, train, test in list(each_split(trial.folds[0]))[:2]:
        model.fit(cohort.X[train], cohort.y[train], covariates=cohort.covariates.iloc[train])
        assert fast.artefacts["positive_edges"][0, fold] == model.positive_.sum()
        assert fast.predicted[0, test] == pytest.approx(model.predict(cohort.X[test]), abs=1e-3)


def test_the_two_repeated_people_and_the_wrong_triangle_are_found(shared):
    with np.load(shared / "data/abide/edges.npz") as stack:
        ids, edges = stack["ids"], stack["edges"].astype(np.float32)
    assert [{ids[i], ids[j]} for i, j, _ in find_twins(edges)] == [{"50279", "50286"}, {"50578", "50602"}]
    assert misalignment(edges[:30], edges[-30:]) is None
    assert abs(misalignment(edges[:30], to_upper(edges[-30:], "lower"))) < 0.1


def test_a_published_mask_is_read(shared):
    path = shared / "data/corr/attention-positive.txt"
    matrix = np.loadtxt(path)
    assert np.array_equal(read_mask(path, Layout(len(matrix), "z")), matrix[np.triu_indices(len(matrix), 1)] != 0)
