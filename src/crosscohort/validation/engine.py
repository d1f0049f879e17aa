"""Predictions for a trial's partitions, with true and with permuted outcomes, in batches on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from crosscohort.errors import InputError
from crosscohort.models.contract import Solver
from crosscohort.stats.heldout import HeldOut
from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import ABSENT, exchanges
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.solvers import solve_adjusted
from crosscohort.validation.trials import PERMUTATIONS, Trial, generator

NULL_PARTITIONS = 20  # permutations that share a partition share much of the work
SPLITS_PER_PERMUTATION = 10  # one split tests so few people that its score alone makes too wide a null
BATCH = 250

Advance = Callable[[int], None]  # is told how many runs have just been finished
Progress = Callable[[str, int], Advance]  # starts a step, given its name and its number of runs


def silently(name: str, n_runs: int) -> Advance:
    return lambda _: None


def require_finite(predicted: np.ndarray) -> np.ndarray:
    if not np.isfinite(predicted).all():
        raise InputError("The model predicted NaN or infinity for someone, so it cannot be scored.")
    return predicted


def null_schedule(trial: Trial, protocol: Protocol) -> np.ndarray:
    """The partitions that each permutation is run on: (n_permutations, n_each)."""
    n_repeats = len(trial.folds)
    n_each = n_repeats if protocol.null == "matched" else SPLITS_PER_PERMUTATION if trial.kind == "splits" else 1
    n_each = min(n_each, n_repeats)
    in_turn = np.arange(protocol.permutations)[:, None] * n_each + np.arange(n_each)
    return in_turn % min(n_repeats, NULL_PARTITIONS * n_each)


@dataclass(frozen=True)
class Engine:
    """adjustment : (n_people, n_columns) to take out of the outcome in each fold, or None."""

    trial: Trial
    protocol: Protocol
    adjustment: np.ndarray | None
    seed: int
    jobs: int

    @cached_property
    def y(self) -> np.ndarray:
        return self.trial.joined("y")

    def predict(
        self, solver: Solver, advance: Advance = lambda _: None, present: np.ndarray | None = None
    ) -> tuple[HeldOut, dict[str, np.ndarray]]:
        """The true outcome on every partition, and the fits' artefacts; only with `present` people if given."""
        folds = self.trial.folds if present is None else np.where(present, self.trial.folds, ABSENT)
        tasks = [
            (np.tile(self.y, (stop - start, 1)), folds[start:stop])
            for start, stop in self._batches(np.arange(len(folds)), solver)
        ]
        helds, artefacts = zip(*self._map(self._solve, solver, iter(tasks), advance), strict=True)
        joined = {name: np.concatenate([own[name] for own in artefacts]) for name in artefacts[0]}
        return HeldOut.stack(helds), joined

    def null_scores(self, solver: Any, score: Callable[[Any], np.ndarray], advance: Advance) -> np.ndarray:
        """`score`, which gives (n_runs, n_scores), for permuted outcomes: (n_permutations, n_each, n_scores)."""
        schedule = null_schedule(self.trial, self.protocol)
        queue = schedule.argsort(axis=None, kind="stable")
        permutation, partition = queue // schedule.shape[1], schedule.ravel()[queue]
        tasks = (
            (self._permuted[permutation[start:stop]], self.trial.folds[partition[start:stop]])
            for start, stop in self._batches(partition, solver)
        )
        solve = self._solve
        scores = np.concatenate(list(self._map(lambda *task: score(solve(*task)[0]), solver, tasks, advance)))
        return scores[queue.argsort()].reshape(*schedule.shape, -1)

    @cached_property
    def _permuted(self) -> np.ndarray:
        """Outcomes (n_permutations, n_people). An external cohort keeps its own; residuals move as in Freedman-Lane."""
        n_moved = len(self.trial.cohorts[0])
        y, rng = self.y[:n_moved], generator(self.seed, PERMUTATIONS)
        orders = exchanges(self.protocol.permutations, self.trial.families[:n_moved], self.trial.sites[:n_moved], rng)
        outcomes = np.tile(self.y, (len(orders), 1))
        if self.adjustment is None:
            outcomes[:, :n_moved] = y[orders]
        else:
            fitted = least_squares(self.adjustment[:n_moved], y, np.ones(n_moved, dtype=bool))
            outcomes[:, :n_moved] = fitted + (y - fitted)[orders]
        return outcomes

    @property
    def _solve(self) -> "_Solve":
        return _Solve(self.adjustment, self.trial.sites, self.trial.families)

    def _batches(self, partition: np.ndarray, solver: Any) -> list[tuple[int, int]]:
        """Stretches of runs. Those on one partition are cut at fixed places only, so `jobs` changes no result."""
        n_runs = len(partition)
        if getattr(solver, "one_by_one", False):
            return list(pairwise(range(n_runs + 1)))
        n_jobs = effective_n_jobs(self.jobs)
        size = n_runs / (n_jobs * np.ceil(n_runs / (n_jobs * BATCH)))
        place = np.arange(n_runs) - partition.searchsorted(partition)
        cuts = np.flatnonzero(place % BATCH == 0)
        firsts = np.unique(cuts // size, return_index=True)[1]
        return list(pairwise([*cuts[firsts], n_runs]))

    def _map(
        self, work: Callable[..., Any], solver: Any, tasks: Iterator[tuple[np.ndarray, np.ndarray]], advance: Advance
    ) -> Iterator[Any]:
        """Batched solvers release the interpreter's lock, so threads will do; others get processes."""
        prefer = "processes" if getattr(solver, "one_by_one", False) else "threads"
        calls = (delayed(_counted)(work, solver, outcomes, folds) for outcomes, folds in tasks)
        for n_runs, result in Parallel(self.jobs, prefer=prefer, return_as="generator", mmap_mode="c")(calls):
            advance(n_runs)
            yield result


def _counted(work: Callable[..., Any], solver: Solver, outcomes: np.ndarray, folds: np.ndarray) -> tuple[int, Any]:
    return len(folds), work(solver, outcomes, folds)


@dataclass(frozen=True)
class _Solve:
    """One batch. It holds no features, so that little is copied to other processes."""

    adjustment: np.ndarray | None
    sites: np.ndarray
    families: np.ndarray

    def __call__(
        self, solver: Solver, outcomes: np.ndarray, folds: np.ndarray
    ) -> tuple[HeldOut, dict[str, np.ndarray]]:
        if self.adjustment is None:
            answers = solver(outcomes, folds)
        else:
            outcomes, answers = solve_adjusted(solver, self.adjustment, outcomes, folds)
        require_finite(answers.predicted[folds >= 0])
        return HeldOut(outcomes, answers.predicted, folds, self.sites, self.families), answers.artefacts
