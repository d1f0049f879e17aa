"""Tasks that predict a trial's partitions, with true and with permuted outcomes, in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from crosscohort.data.tables import column_key
from crosscohort.errors import InputError
from crosscohort.models.contract import Artefacts, Solver, join_artefacts
from crosscohort.stats.heldout import HeldOut
from crosscohort.stats.linear import least_squares
from crosscohort.stats.splits import ABSENT, exchanges
from crosscohort.tasks.plan import Once, Task
from crosscohort.validation.protocol import Protocol
from crosscohort.validation.solvers import Solving, solve_derived
from crosscohort.validation.trials import PERMUTATIONS, Trial, generator

NULL_PARTITIONS = 20  # permutations that share a partition share much of the work
SPLITS_PER_PERMUTATION = 10  # one split tests so few people that its score alone makes too wide a null
BATCH = 250
SHARES = 16  # of a set of runs, whatever the number of workers, which so changes no task and no result

Held = TypeVar("Held", bound=HeldOut)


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


def batches(partition: np.ndarray, solving: Solving) -> list[slice]:
    """Stretches of runs, given each one's partition. Those on one partition are parted only if they are too many."""
    n_runs, (fewest, most) = len(partition), solving.together
    size = n_runs / np.ceil(n_runs / np.clip(n_runs / SHARES, fewest, most))
    place = np.arange(n_runs) - partition.searchsorted(partition)
    cuts = np.flatnonzero(place % most == 0)
    firsts = np.unique(cuts // size, return_index=True)[1]
    return [slice(start, stop) for start, stop in pairwise([*cuts[firsts].tolist(), n_runs])]


@dataclass(frozen=True)
class Engine:
    """adjustment : (n_people, n_columns) to take out of the outcome in each fold, or None."""

    trial: Trial
    protocol: Protocol
    adjustment: np.ndarray | None
    seed: int

    @cached_property
    def y(self) -> np.ndarray:
        """(n_people,), or (n_people, n_tests) if all took one battery. Otherwise each cohort has its own component."""
        batteries = {tuple(map(column_key, cohort.tests)) for cohort in self.trial.cohorts}
        return self.trial.joined("battery" if len(batteries) == 1 and all(batteries) else "y")

    def blank(self) -> HeldOut:
        """Predictions of nothing, which show what the real ones will be scored by."""
        zeros = np.zeros(self.trial.folds.shape)
        return HeldOut(zeros, zeros, self.trial.folds, self.trial.sites, self.trial.families)

    def predict(self, solver: Solver, present: np.ndarray | bool = True) -> tuple[HeldOut, Artefacts]:
        """At once, for a solver that takes no time, and only with those who are `present`."""
        folds = np.where(present, self.trial.folds, ABSENT)
        return join_batches([_true_runs(solver, self._solve, self.y, own, _both) for own in _in_batches(folds)])

    def predicting(self, solving: Solving, step: str = "") -> Task:
        """The true outcome on every partition: the predictions, and the fits' artefacts."""
        return Task(join_batches, self.each_batch(solving, _both, step), place="here")

    def each_batch(self, solving: Solving, digest: Callable[..., Any], step: str) -> list[Task]:
        """The same, as what `digest` makes of each batch's predictions and artefacts."""
        given = solving.solver, Once(self._solve), Once(self.y)
        parts = self._partitions_for(solving)
        return [Task(_true_runs, *given, own, digest, place=solving.place, step=step, size=len(own)) for own in parts]

    def _partitions_for(self, solving: Solving) -> list[np.ndarray]:
        """The trial's, in batches (n_runs, n_people) of the size that suits the solver."""
        return [self.trial.folds[runs] for runs in batches(np.arange(len(self.trial.folds)), solving)]

    def frozen_null(self, held: HeldOut, score: Callable[[Any], np.ndarray]) -> np.ndarray:
        """The predictions of one run stay, and the tested people's outcomes move: (n_permutations, 1, n_scores)."""
        rng = generator(self.seed, PERMUTATIONS)
        orders = exchanges(self.protocol.permutations, held.families, held.sites, rng)
        parts = _in_batches(orders)
        permuted = (replace(held.runs(np.zeros(len(own), int)), observed=held.observed[0][own]) for own in parts)
        return np.concatenate(list(map(score, permuted)))[:, None]

    def permuting(
        self, solving: Solving, score: Callable[[Any], np.ndarray], step: str = "", size: int = 1
    ) -> Task | None:
        """`score`, which gives (n_runs, n_scores), for permuted outcomes: (n_permutations, n_each, n_scores)."""
        if not self.protocol.permutations:
            return None
        schedule = null_schedule(self.trial, self.protocol)
        queue = schedule.argsort(axis=None, kind="stable")
        permutation, partition = queue // schedule.shape[1], schedule.ravel()[queue]
        given = solving.solver, Once(self._solve), self._shuffles, Once(score), self._moves_folds(solving)
        task = partial(Task, _null_runs, *given, place=solving.place, step=step)
        parts = batches(partition, solving)
        tasks = [task(permutation[runs], partition[runs], size=size * len(queue[runs])) for runs in parts]
        return Task(_in_schedule, tasks, queue.argsort().reshape(schedule.shape), place="here")

    def _moves_folds(self, solving: Solving) -> bool:
        return False

    @cached_property
    def _shuffles(self) -> Once:
        return Once(self.shuffles(self.protocol.permutations))

    def shuffles(self, n_permutations: int) -> "Shuffles":
        n_moved, rng = len(self.trial.cohorts[0]), generator(self.seed, PERMUTATIONS)
        orders, fitted = exchanges(n_permutations, self.trial.families[:n_moved], self.trial.sites[:n_moved], rng), None
        if self.adjustment is not None:
            fitted = least_squares(self.adjustment[:n_moved], self.y[:n_moved].T, np.ones(n_moved, dtype=bool)).T
        return Shuffles(self.y, fitted, orders, self.trial.folds)

    @property
    def _solve(self) -> Any:
        return _Solve(self.adjustment, self.trial.sites, self.trial.families)


@dataclass(frozen=True)
class Shuffles:
    """orders : (n_permutations, n_moved) of the first cohort; fitted : what the adjustment explains of its outcome."""

    y: np.ndarray
    fitted: np.ndarray | None
    orders: np.ndarray
    folds: np.ndarray

    def outcomes(self, permutations: np.ndarray | slice = slice(None)) -> np.ndarray:
        """An external cohort keeps its own. Residuals move."""
        orders, fitted = self.orders[permutations], self.fitted
        outcomes, own = self.y[None].repeat(len(orders), axis=0), self.y[: orders.shape[1]]
        outcomes[:, : len(own)] = own[orders] if fitted is None else fitted + (own - fitted)[orders]
        return outcomes


def _in_batches(runs: np.ndarray) -> list[np.ndarray]:
    return np.split(runs, range(BATCH, len(runs), BATCH))


def _true_runs(solver: Solver, solve: Any, y: np.ndarray, folds: np.ndarray, digest: Callable[..., Any]) -> Any:
    return digest(*solve(solver, y[None].repeat(len(folds), axis=0), folds))


def _null_runs(
    solver: Any,
    solve: Any,
    shuffles: Shuffles,
    score: Callable[[Any], np.ndarray],
    moves_folds: bool,
    permutations: np.ndarray,
    partitions: np.ndarray,
) -> np.ndarray:
    folds = shuffles.folds[partitions]
    folds = np.take_along_axis(folds, shuffles.orders[permutations], axis=1) if moves_folds else folds
    return score(solve(solver, shuffles.outcomes(permutations), folds)[0])


def _both(held: HeldOut, artefacts: Artefacts) -> tuple[HeldOut, Artefacts]:
    return held, artefacts


def join_batches(parts: Sequence[tuple[Held, Artefacts]]) -> tuple[Held, Artefacts]:
    """The runs of all the batches."""
    helds, artefacts = zip(*parts, strict=True)
    return type(helds[0]).stack(helds), join_artefacts(artefacts, axis=0)


def _in_schedule(scores: Sequence[np.ndarray], places: np.ndarray) -> np.ndarray:
    return np.concatenate(scores)[places]


@dataclass(frozen=True)
class _Solve:
    """One batch. It holds no features, so that little is copied to other processes."""

    adjustment: np.ndarray | None
    sites: np.ndarray
    families: np.ndarray

    def __call__(self, solver: Solver, outcomes: np.ndarray, folds: np.ndarray) -> tuple[HeldOut, Artefacts]:
        if self.adjustment is None and outcomes.ndim == 2:
            answers = solver(outcomes, folds)
        else:
            outcomes, answers = solve_derived(solver, self.adjustment, outcomes, folds)
        require_finite(answers.predicted[folds >= 0])
        return HeldOut(outcomes, answers.predicted, folds, self.sites, self.families), answers.artefacts
