"""Risk models that are fitted together on a split, so that a base model serves all the stacks that use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosscohort.models import routing
from crosscohort.models.contract import Answers, Solver
from crosscohort.stats.splits import TRAIN_ONLY
from crosscohort.validation.risk.lineup import Lineup
from crosscohort.validation.trials import Trial


@dataclass(frozen=True)
class Member:
    """A model with a `solver` of its own, with inputs X (n_people, n_features), or with the `bases` that it stacks."""

    model: Any
    metadata: dict[str, Any]
    X: np.ndarray | None = None
    solver: Solver | None = None
    bases: Sequence[str] = ()

    def answer(self, outcomes: np.ndarray, folds: np.ndarray, earlier: Mapping[str, Answers]) -> Answers:
        if self.solver:
            return self.solver(outcomes, folds)
        risks, scores, artefacts = np.full(folds.shape, np.nan), np.full(folds.shape, np.nan), []
        for run, (y, partition) in enumerate(zip(outcomes, folds, strict=True)):
            X = np.column_stack([earlier[base].scores[run] for base in self.bases]) if self.X is None else self.X
            train, test = np.flatnonzero(partition == TRAIN_ONLY), partition == 0
            fitted = routing.fit(self.model, X[train], y[train], routing.rows_of(self.metadata, train))
            last = routing.final_step(fitted)
            scores[run, train], scores[run, test] = last.inner_scores_, fitted.decision_function(X[test])
            risks[run, test] = last.risk_of(scores[run, test])
            artefacts.append(routing.artefacts_of(fitted))
        return Answers(
            risks, {name: np.array([own[name] for own in artefacts])[:, None] for name in artefacts[0]}, scores
        )


@dataclass(frozen=True)
class Panel:
    """Like a `Solver`, for partitions with one tested fold, but it answers for each member. Bases come first."""

    members: dict[str, Member]

    @classmethod
    def of(cls, lineup: Lineup, names: Sequence[str], trial: Trial) -> "Panel":
        members = {}
        for name in lineup.with_bases(names):
            model = lineup.models[name]
            metadata = lineup.metadata(name, trial.training_covariates, trial.families, trial.sites)
            if bases := lineup.bases(name):
                members[name] = Member(model, metadata, bases=bases)
                continue
            parts = [lineup.inputs(name, cohort) for cohort in trial.cohorts]
            X = parts[0] if len(parts) == 1 else np.concatenate(parts)
            is_batched = routing.offers_batched(model)
            members[name] = (
                Member(model, {}, solver=model.batched(X, **metadata)) if is_batched else Member(model, metadata, X)
            )
        return cls(members)

    @property
    def one_by_one(self) -> bool:
        return any(member.solver is None for member in self.members.values())

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> dict[str, Answers]:
        answers: dict[str, Answers] = {}
        for name, member in self.members.items():
            answers[name] = member.answer(outcomes, folds, answers)
        return answers


def seatings(lineup: Lineup) -> list[list[str]]:
    """The trained models, by panel. A batched model that no stack uses sits alone, and is spared the others' pace."""
    batched = [name for name in lineup.trained if routing.offers_batched(lineup.models[name])]
    alone = [name for name in batched if name not in lineup.stacked]
    together = [name for name in lineup.trained if name not in alone]
    return [[name] for name in alone] + [together] * bool(together)
