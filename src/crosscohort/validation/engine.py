"""Predictions for a trial's partitions, with true and with permuted outcomes, in batches on all cores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from crosscohort.data.tables import column_key
from crosscohort.errors import InputError
from crosscohort.models.contract import Solver
from crosscohort.progress import Advance
from crosscohort.stats.heldout import HeldOut
from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import ABSENT, exchanges
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.solvers import solve_derived
from crosscohort.validation.trials import PERMUTATIONS, Trial, generator

NULL_PARTITIONS = 20  # permutations that share a partition share much of the work
SPLITS_PER_PERMUTATION = 10  # one split tests so few people that its score alone makes too wide a null
BATCH = 250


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
        """(n_people,), or (n_people, n_tests) if all took one battery. Otherwise each cohort has its own component."""
        batteries = {tuple(map(column_key, cohort.tests)) for cohort in self.trial.cohorts}
        return self.trial.joined("battery" if len(batteries) == 1 and all(batteries) else "y")

    def predict(
        self, solver: Solver, advance: Advance = lambda _: None, present: np.ndarray | None = None
    ) -> tuple[HeldOut, dict[str, np.ndarray]]:
        """The true outcome on every partition, and the fits' artefacts; only with `present` people if given."""
        helds, artefacts = zip(*self.each_batch(solver, lambda *answer: answer, advance, present), strict=True)
        joined = {name: np.concatenate([own[name] for own in artefacts]) for name in artefacts[0]}
        return HeldOut.stack(helds), joined

    def each_batch(
        self, solver: Solver, digest: Callable[..., Any], advance: Advance, present: np.ndarray | None = None
    ) -> Iterator[Any]:
        """The same, as what `digest` makes of each batch's predictions and artefacts."""
        folds, solve = self.trial.folds if present is None else np.where(present, self.trial.folds, ABSENT), self._solve
        tasks = (
            (self.y[None].repeat(stop - start, axis=0), folds[start:stop])
            for start, stop in self._batches(np.arange(len(folds)), solver)
        )
        return self._map(lambda *task: digest(*solve(*task)), solver, tasks, advance)

    def frozen_null(self, held: HeldOut, score: Callable[[Any], np.ndarray]) -> np.ndarray:
        """The predictions of one run stay, and the tested people's outcomes move: (n_permutations, 1, n_scores)."""
        rng = generator(self.seed, PERMUTATIONS)
        orders = exchanges(self.protocol.permutations, held.families, held.sites, rng)
        batches = np.split(orders, range(BATCH, len(orders), BATCH))
        permuted = (replace(held.runs(np.zeros(len(own), int)), observed=held.observed[0][own]) for own in batches)
        return np.concatenate(list(map(score, permuted)))[:, None]

    def null_scores(self, solver: Any, score: Callable[[Any], np.ndarray], advance: Advance) -> np.ndarray:
        """`score`, which gives (n_runs, n_scores), for permuted outcomes: (n_permutations, n_each, n_scores)."""
        schedule, orders = null_schedule(self.trial, self.protocol), self.orders(self.protocol.permutations)
        queue = schedule.argsort(axis=None, kind="stable")
        permutation, partition = queue // schedule.shape[1], schedule.ravel()[queue]
        tasks = (
            self._null_task(solver, orders[permutation[start:stop]], self.trial.folds[partition[start:stop]])
            for start, stop in self._batches(partition, solver)
        )
        solve = self._solve
        scores = np.concatenate(list(self._map(lambda *task: score(solve(*task)[0]), solver, tasks, advance)))
        return scores[queue.argsort()].reshape(*schedule.shape, -1)

    def _null_task(self, solver: Any, orders: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.permuted(orders), folds

    def permuted(self, orders: np.ndarray) -> np.ndarray:
        """Outcomes for each order of the first cohort. An external one keeps its own. Residuals move."""
        outcomes, (fitted, rest) = self.y[None].repeat(len(orders), axis=0), self._fitted_and_rest
        outcomes[:, : orders.shape[1]] = rest[orders] if fitted is None else fitted + rest[orders]
        return outcomes

    def orders(self, n_permutations: int) -> np.ndarray:
        n_moved, rng = len(self.trial.cohorts[0]), generator(self.seed, PERMUTATIONS)
        return exchanges(n_permutations, self.trial.families[:n_moved], self.trial.sites[:n_moved], rng)

    @cached_property
    def _fitted_and_rest(self) -> tuple[np.ndarray | None, np.ndarray]:
        y = self.y[: len(self.trial.cohorts[0])]
        if self.adjustment is None:
            return None, y
        fitted = least_squares(self.adjustment[: len(y)], y.T, np.ones(len(y), dtype=bool)).T
        return fitted, y - fitted

    @property
    def _solve(self) -> "_Solve":
        return _Solve(self.adjustment, self.trial.sites, self.trial.families)

    def _batches(self, partition: np.ndarray, solver: Any) -> list[tuple[int, int]]:
        """Stretches of runs. Those on one partition are cut at fixed places only, so `jobs` changes no result."""
        n_runs = len(partition)
        if getattr(solver, "one_by_one", False):
            return list(pairwise(range(n_runs + 1)))
        n_jobs, most = effective_n_jobs(self.jobs), getattr(solver, "batch", BATCH)
        size = n_runs / (n_jobs * np.ceil(n_runs / (n_jobs * most)))
        place = np.arange(n_runs) - partition.searchsorted(partition)
        cuts = np.flatnonzero(place % most == 0)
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
        if self.adjustment is None and outcomes.ndim == 2:
            answers = solver(outcomes, folds)
        else:
            outcomes, answers = solve_derived(solver, self.adjustment, outcomes, folds)
        require_finite(answers.predicted[folds >= 0])
        return HeldOut(outcomes, answers.predicted, folds, self.sites, self.families), answers.artefacts
