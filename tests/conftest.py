import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from crosscohort.study.file import read_study
from crosscohort.study.loading import load

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.register_profile("thorough", max_examples=2000, deadline=None, database=None)
settings.load_profile("quick")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference values that sits beside the checkout."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("../shared is absent")
    return SHARED


STUDY = """
[data]
table = "people.csv"
connectomes = "edges.npz"
edge_order = "upper"
values = "z"
{data}
[outcome]
column = "score"
{outcome}
[models.cpm]
{model}
[validation]
{validation}
"""


class Lab:
    """A folder with a small simulated study, whose table and edges a test may change before it is written."""

    def __init__(self, folder):
        rng = np.random.default_rng(0)
        self.folder, n_people = folder, 60
        self.ids = [f"{number:04}" for number in range(1, n_people + 1)]
        score = rng.normal(50, 10, n_people).round(2)
        self.table = pd.DataFrame(
            {
                "participant_id": self.ids,
                "site": np.repeat(["Zürich", "NA", "Leeds"], 20),
                "sex": np.resize(["F", "M"], n_people),
                "motion": rng.uniform(0.02, 0.3, n_people).round(3),
                "score": score,
            }
        )
        self.edges = rng.normal(0, 0.1, (n_people, 66)) + np.linspace(-0.4, 0.8, 66)
        self.edges[:, :8] += (score[:, None] - 50) / 120

    def write(self, data="", outcome="", model="", validation="repeats = 3\npermutations = 39", replace=None):
        self.table.to_csv(self.folder / "people.csv", index=False)
        np.savez(self.folder / "edges.npz", ids=self.ids, edges=self.edges)
        text = STUDY.format(data=data, outcome=outcome, model=model, validation=validation)
        for old, new in (replace or {}).items():
            text = text.replace(old, new)
        (self.folder / "study.toml").write_text(text, encoding="utf-8")
        return self.folder / "study.toml"

    def matrix(self, row):
        """A person's connectome as a square matrix of r."""
        upper = np.zeros((12, 12))
        upper[np.triu_indices(12, 1)] = np.tanh(self.edges[row])
        return upper + upper.T + np.eye(12)

    def write_matrices(self, template="{id}.txt", data="", name=str):
        for row, identifier in enumerate(self.ids):
            path = self.folder / template.replace("*", "rest").format(id=name(identifier))
            path.parent.mkdir(exist_ok=True)
            np.savetxt(path, self.matrix(row))
        return self.write(data, replace={"edges.npz": template, 'edge_order = "upper"\nvalues = "z"': ""})

    def cohort(self):
        """The first cohort of the study as it stands on disk."""
        return load(read_study(self.folder / "study.toml"))[0].plan.cohorts[0].cohort


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
