"""Simulated cohorts with a known answer, a module for each demo."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Simulation(NamedTuple):
    people: pd.DataFrame
    edges: np.ndarray  # (n_people, n_edges) Fisher z, upper triangle
    nodes: pd.DataFrame
