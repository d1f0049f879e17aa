"""The manual's examples run, and it lists every key."""

import re
from pathlib import Path

import numpy as np

from crosscohort import run
from crosscohort.models.kinds import KINDS
from crosscohort.study.schema import Data, Outcome
from crosscohort.validation.protocol import Protocol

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
    assert run("study.toml").summary["scheme"].tolist() == ["leave-site-out", "cv"]


def test_every_key_is_in_the_manual():
    manual = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("study-file.md", "models.md"))
    keys = {key for table in (Data, Outcome, Protocol) for key in table.model_fields}
    keys |= {key for kind in KINDS.values() for key in kind().get_params()} - {"random_state"}
    assert {key for key in keys if f"`{key}" not in manual} == set()
