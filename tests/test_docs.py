"""The manual's examples run, and it lists every key."""

import re
from pathlib import Path

import numpy as np

from crosscohort import run
from crosscohort.analyses import ANALYSES
from crosscohort.demo import write_demo
from crosscohort.models.kinds import KINDS
from crosscohort.study.file import read_study
from crosscohort.study.loading import load
from crosscohort.study.schema import BaseOptions, Data, Outcome
from crosscohort.validation.protocol import Protocol

PAGES = (
    "study-file.md",
    "models.md",
    "risk-models.md",
    "risk-validation.md",
    "meta-matching.md",
    "maps.md",
    "cpm-analyses.md",
)
ROOT = Path(__file__).parents[1]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_readme_study_and_the_python_examples_run(lab, monkeypatch):
    monkeypatch.chdir(lab.folder)
    lab.write_matrices("matrices/{id}.tsv")
    lab.table.rename(columns={"motion": "mean_fd"}).to_csv("participants.tsv", sep="\t", index=False)
    Path("study.toml").write_text(examples("README.md", "toml")[0])
    names = {"matrices": np.array([lab.matrix(0)]), "vectors": lab.edges}
    for example in examples("docs/python.md", "python"):
        exec(example, names)
    assert names["model"].manifest["outcome"] == "score"
    exec(examples("docs/sharing.md", "python")[0], names)
    assert Path("calculator.html").exists()
    assert run("study.toml").summary["scheme"].tolist() == ["leave-site-out", "cv"]


def test_the_clinical_study_of_the_manual_runs(clinic):
    study, parts = (
        clinic.write(),
        [*examples("docs/risk-models.md", "toml"), *examples("docs/risk-validation.md", "toml")],
    )
    study.write_text("\n".join([*parts, "[validation]\nrepeats = 1\npermutations = 0"]))
    results = run(study, jobs=1)
    assert set(results.summary["model"]) == {"cox", "logistic", "both", "theirs"}
    assert (results.summary["value"] > 0.7).all()
    assert set(results.tables["events_per_variable"]["model"]) == {"cox", "logistic"}


def test_the_analyses_of_the_manual_suit_the_default_demo(tmp_path):
    study = write_demo("attention", tmp_path)
    for page, n_analyses in (("README.md", 3), ("docs/cpm-analyses.md", 4)):
        analyses = next(example for example in examples(page, "toml") if "analyses" in example)
        text = study.read_text(encoding="utf-8").partition("[analyses")[0].replace('role = "retest"', "")
        text = re.sub(r"\[cohorts.retest\]\n.*", "", text)
        (tmp_path / "own.toml").write_text(text + analyses, encoding="utf-8")
        assert len(load(read_study(tmp_path / "own.toml")).evaluation.further) == n_analyses


def test_every_key_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in PAGES)
    keys = {key for table in (Data, Outcome, Protocol, BaseOptions, *ANALYSES.values()) for key in table.model_fields}
    keys |= {key for kind in KINDS.values() for key in kind().get_params()} - {"random_state"}
    assert {key for key in keys if f"`{key}" not in manual} == set()
