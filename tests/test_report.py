"""The report says what was found, names nobody, and keeps users' text as text."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from crosscohort import CPM, Cohort, run, validate
from crosscohort.report.verdict import verdicts
from crosscohort.report.words import number, p_value

NASTY = r"=1+1 <script>alert(1)</script> $\bad{ & 北京"


def test_users_text_stays_text_and_no_id_is_shown(lab):
    lab.table["participant_id"] = lab.ids = [f"person{number}x" for number in range(60)]
    lab.table["site"] = lab.table["site"].replace("Leeds", NASTY)
    lab.edges[1] = lab.edges[0]
    study = lab.write(
        'site = "site"\ndrop = { participant_id = "person9x" }',
        validation='repeats = 2\npermutations = 20\nsubgroups = "site"\nconfounds = ["sex", "motion"]',
        replace={"[data]": f"title = '{NASTY}'\n[data]"},
    )
    run(study, lab.folder / "out")
    page = (lab.folder / "out/report.html").read_text(encoding="utf-8")
    figures = [path.read_text(encoding="utf-8") for path in (lab.folder / "out").glob("figures/*.svg")]
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert any(NASTY in "".join(ElementTree.fromstring(figure).itertext()) for figure in figures)
    assert not any(re.search(r"person\d+x", text) for text in (page, *figures))
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert len(figures) == len(list((lab.folder / "out").glob("figures/*.png"))) == page.count("<img")
    assert f"'{NASTY}" in pd.read_csv(lab.folder / "out/metrics.csv")["test"].tolist()


def two_cohorts(carried_over, shift=0):
    rng = np.random.default_rng(0)
    for name, signal, offset in (("a", 1, 0), ("b", carried_over, shift)):
        X, y = rng.normal(size=(80, 100)), rng.normal(size=80)
        X[:, :10] += signal * y[:, None]
        yield Cohort(X, y + offset, name=name, outcome="mood", role="test" if name == "b" else None)


def test_the_hardest_test_leads_even_when_an_easier_one_flatters():
    (verdict,) = verdicts(validate(CPM(), *two_cohorts(-0.1), repeats=2, permutations=99))
    assert verdict.headline == "No evidence of prediction: cpm is not shown to predict mood in another cohort."
    assert "An easier test did find prediction" in verdict.doubts[-1]


def test_a_negative_r2_beside_a_positive_r_is_explained():
    (verdict,) = verdicts(validate(CPM(), *two_cohorts(1, shift=5), repeats=2, permutations=99))
    assert verdict.headline == "cpm predicts mood in another cohort."
    assert "R² is negative" in verdict.doubts[0]


@pytest.mark.parametrize("permutations", [0, 19])
def test_too_few_permutations_decide_nothing(permutations):
    assert verdicts(validate(CPM(), *two_cohorts(1), repeats=2, permutations=permutations))[0].tone == "open"


def test_the_methods_tell_what_ran(lab):
    study = lab.write(
        outcome='adjust_for = "sex"',
        model='statistic = "spearman"',
        validation="test_size = 0.25\nrepeats = 7\npermutations = 0",
    )
    page = run(study)._repr_html_()
    for phrase in ("7 random splits into 45 training and 15 test people", "Spearman correlation", "adjusted for sex"):
        assert phrase in page
    assert "p-values came from" not in page


def test_rounding_does_not_mislead():
    assert [p_value(p) for p in (0.04996, 0.05, 0.0001, 1 / 1001)] == ["0.0499", "0.050", "< 0.001", "0.001"]
    assert [number(-0.001), number(0.00123, "mae"), number(12345.6, "rmse")] == ["0.00", "0.00123", "12,346"]


def test_another_outcome_in_the_test_cohort_is_named():
    first, second = two_cohorts(1)
    second.outcome = "anxiety"
    (verdict,) = verdicts(validate(CPM(), first, second, repeats=2, permutations=99))
    assert verdict.headline == "cpm predicts anxiety in another cohort."
    assert "trained on mood" in verdict.evidence[0]


def test_a_test_that_gave_no_score_does_not_lead():
    cohort, _ = two_cohorts(1)
    sites = np.arange(80) < 15
    results = validate(CPM(), Cohort(cohort.X, np.where(sites, 0, cohort.y), sites=sites), repeats=2, permutations=39)
    (verdict,) = verdicts(results)
    assert verdict.headline == "cpm predicts the outcome in held-out people."
    assert any("Leave-site-out gave no score" in doubt for doubt in verdict.doubts)
    assert "gave no score" in results._repr_html_()


def test_a_confound_known_at_one_site_is_checked_in_the_easier_test():
    cohort, _ = two_cohorts(1)
    sites = np.arange(80) % 2
    table = pd.DataFrame({"motion": np.where(sites, cohort.y + 0.05 * cohort.X[:, 50], np.nan)})
    cohort = Cohort(cohort.X, cohort.y, sites=sites, covariates=table)
    (verdict,) = verdicts(validate(CPM(), cohort, folds=4, repeats=2, permutations=39, confounds="motion"))
    assert any("motion alone does as well (cross-validation)" in doubt for doubt in verdict.doubts)


@pytest.mark.parametrize("is_by_group", [True, False])
def test_a_model_that_only_tells_subgroups_apart_is_doubted(is_by_group):
    rng, group = np.random.default_rng(0), np.arange(200) % 2
    signal = 4 * group if is_by_group else rng.normal(0, 2, 200)
    cohort = Cohort(
        rng.normal(size=(200, 20)) + signal[:, None], signal + rng.normal(size=200), covariates={"group": group}
    )
    (verdict,) = verdicts(validate(CPM(), cohort, repeats=2, permutations=39, subgroups="group"))
    assert any("tell those groups apart" in doubt for doubt in verdict.doubts) == is_by_group
