"""A trial's confounds: who has them, and what they predict alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from crosscohort.data.features import design_matrix
from crosscohort.stats.heldout import HeldOut
from crosscohort.validation.engine import Engine
from crosscohort.validation.enrolment import FEWEST_TO_TEST
from crosscohort.validation.trials import Trial

ALL_CONFOUNDS = "all confounds"


@dataclass(frozen=True)
class Confound:
    """columns : (n_people, n_columns); present : (n_people,) who has them; alone : their linear model, if any."""

    name: str
    columns: np.ndarray
    present: np.ndarray
    alone: HeldOut | None


def confounds_of(engine: Engine, predict: Callable[[Engine, np.ndarray, np.ndarray], HeldOut]) -> list[Confound]:
    """Each confound, and all together, where enough people have them."""
    trial, names, found = engine.trial, engine.protocol.confounds, []
    sets = {name: [name] for name in names} | ({ALL_CONFOUNDS: names} if len(names) > 1 else {})
    for name, members in sets.items():
        table = trial.covariates[members]
        present = table.notna().all(axis=1).to_numpy()
        folds = trial.folds[:, present]
        n_train = present.sum() - max(np.bincount(own[own >= 0], minlength=1).max() for own in folds)
        n_train = np.inf if trial.is_test_only else n_train
        if min(n_train, (trial.scored & present).sum()) >= FEWEST_TO_TEST and (folds >= 0).any(axis=1).all():
            columns = design_matrix(table)
            alone = None
            if not trial.is_test_only and _can_predict(trial, columns, present):
                alone = predict(engine, columns, present)
            found.append(Confound(name, columns, present, alone))
    return found


def _can_predict(trial: Trial, columns: np.ndarray, present: np.ndarray) -> bool:
    """Whether some column varies both in the training cohort and within a tested site."""
    table, tested = pd.DataFrame(columns), present & trial.scored
    in_training = table[present & (np.arange(len(table)) < len(trial.cohorts[0]))].nunique() > 1
    return bool((in_training & (table[tested].groupby(trial.sites[tested]).nunique() > 1).any()).any())
