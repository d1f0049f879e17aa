"""CPM for many outcomes and partitions at once."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from crosscohort.models.contract import UNINFORMED, Answers
from crosscohort.models.cpm.lanes import WIDE, aligned_zeros
from crosscohort.models.cpm.pearson import screen_edges, screen_space, settle_edges
from crosscohort.models.cpm.plain import Recipe, best_threshold, fit_line, network_weights
from crosscohort.models.cpm.plan import Partitions, group_people, plan_pearson, plan_spearman
from crosscohort.models.cpm.spearman import rank_edges
from crosscohort.models.cpm.strengths import add_strengths
from crosscohort.models.cpm.tiles import empty_tile, find_fills, pack
from crosscohort.stats.splits import ABSENT, each_split, inner_folds, shared_partitions

MOST_RUNS, MOST_CELLS = 256, 2**21  # in one pass over the edges


@dataclass(frozen=True)
class CPMSolver:
    """edges : (n_people, n_edges), C-contiguous."""

    edges: np.ndarray
    recipe: Recipe

    def __call__(self, outcomes: np.ndarray, folds: np.ndarray) -> Answers:
        predicted, sizes, slopes = self._at_every_threshold(outcomes, folds)
        best = np.zeros(slopes[:, 0].shape, dtype=int)
        if len(self.recipe.thresholds) > 1:
            best = self._tune(outcomes, folds)
        runs, fold_numbers = np.arange(len(folds))[:, None], np.arange(folds.max() + 1)
        sizes = sizes[runs, best, fold_numbers]
        artefacts = {
            UNINFORMED: slopes[runs, best, fold_numbers] == 0,
            "positive_edges": sizes[..., 0],
            "negative_edges": sizes[..., 1],
        }
        if self.recipe.masks is None:
            artefacts["threshold"] = self.recipe.thresholds[best]
        return Answers(predicted[runs, best[runs, folds.clip(min=0)], np.arange(folds.shape[1])], artefacts)

    def _tune(self, outcomes: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Each fold's best threshold (n_runs, n_folds), from inner runs in which its test people are absent."""
        best = np.zeros((len(folds), folds.max() + 1), dtype=int)
        bounds, cases, partitions = shared_partitions(folds), [], []
        for first, stop in pairwise(bounds):
            for fold, train, _ in each_split(folds[first]):
                inner = np.full(folds.shape[1], ABSENT, dtype=np.int32)
                inner[train] = inner_folds(train, self.recipe.families, self.recipe.sites, self.recipe.seed)
                cases += [(run, fold) for run in range(first, stop)]
                partitions += [inner] * (stop - first)
        for start in range(0, len(cases), MOST_RUNS):
            runs, fold_numbers = np.transpose(cases[start : start + MOST_RUNS])
            inner = np.array(partitions[start : start + MOST_RUNS])
            predicted = self._at_every_threshold(outcomes[runs], inner)[0]
            best[runs, fold_numbers] = best_threshold(outcomes[runs], predicted, inner)
        return best

    def _at_every_threshold(self, outcomes: np.ndarray, folds: np.ndarray) -> list[np.ndarray]:
        """Predictions (n_runs, n_thresholds, n_people), network sizes (n_runs, n_thresholds, n_folds, 2)
        and slopes (n_runs, n_thresholds, n_folds)."""
        n_folds = folds.max() + 1
        depth = len(self.recipe.thresholds) + self.recipe.covariates.shape[1] + 1
        step = int(np.clip(MOST_CELLS // (n_folds * folds.shape[1] * depth), 1, MOST_RUNS))
        pieces = [
            self._fit(outcomes[start : start + step], folds[start : start + step], n_folds)
            for start in range(0, len(folds), step)
        ]
        return [np.concatenate(field) for field in zip(*pieces, strict=True)]

    def _fit(self, outcomes: np.ndarray, folds: np.ndarray, n_folds: int) -> tuple[np.ndarray, ...]:
        parts = group_people(folds, n_folds)
        sums, sizes = self._sum_networks(outcomes, parts)
        sums = sums[..., :-1, : len(self.edges)] + sums[..., -1:, : len(self.edges)]
        sizes = sizes.swapaxes(2, 3)
        strengths = np.einsum("rtsfp,rtfs->rtfp", sums, network_weights(sizes, self.recipe.network))
        slopes, intercepts = fit_line(strengths, outcomes[:, None, None], parts.trains[parts.of_run, None])
        fitted = strengths * slopes[..., None] + intercepts[..., None]
        predicted = np.take_along_axis(fitted, folds.clip(min=0)[:, None, None], axis=2)[:, :, 0]
        return np.where(folds[:, None] >= 0, predicted, np.nan), sizes, slopes

    def _sum_networks(self, outcomes: np.ndarray, parts: Partitions) -> tuple[np.ndarray, np.ndarray]:
        edges, recipe = self.edges, self.recipe
        n_runs, n_folds, n_thresholds = len(outcomes), parts.trains.shape[1], len(recipe.thresholds)
        tile = empty_tile(parts, edges.shape[1])
        chosen = np.zeros((len(tile.unit), n_runs, n_folds, n_thresholds, 3), dtype=np.uint32)
        sums = aligned_zeros(n_runs, n_thresholds, 2, n_folds + 1, tile.rows.shape[1])
        sizes = np.zeros((n_runs, n_thresholds, 2, n_folds), dtype=np.int64)
        if recipe.masks is None and recipe.ranked:
            exact = plan_spearman(outcomes, recipe.covariates, parts, recipe.thresholds)
        elif recipe.masks is None:
            exact, screen = plan_pearson(outcomes, recipe.covariates, parts, recipe.thresholds)
            space = screen_space(parts, screen)
        for start in range(0, edges.shape[1], len(tile.rows)):
            pack(edges, start, tile)
            find_fills(tile, parts)
            if recipe.masks is not None:
                given = _as_bits(recipe.masks[:, start : start + len(tile.rows)], len(tile.unit))
                chosen[:, :, :, 0, :2] = tile.known[:, parts.of_run, :, None] & given[:, None, None]
            elif recipe.ranked:
                rank_edges(edges, start, parts, exact, chosen)
            else:
                screen_edges(tile, parts, screen, space, chosen)
                settle_edges(edges, start, parts, exact, chosen)
            add_strengths(tile, parts, chosen, sums, sizes)
        return sums, sizes


def _as_bits(masks: np.ndarray, n_blocks: int) -> np.ndarray:
    """Two masks (2, at most n_blocks × WIDE) as (n_blocks, 2) sets of edges."""
    padded = np.pad(masks, ((0, 0), (0, n_blocks * WIDE - masks.shape[1])))
    return (padded.reshape(2, n_blocks, WIDE) @ (1 << np.arange(WIDE))).T
