"""Connectomes as vectors of edges. Inside the package: upper-triangle order, Fisher z, NaN where missing."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from math import isqrt

import numpy as np
from scipy.spatial.distance import squareform

from crosscohort.errors import InputError
from crosscohort.stats.missing import column_means

SIDES = ("positive", "negative")  # of a network of edges
R_NOT_Z = 'A diagonal of 1 and no value beyond it mean r, not z. Set values = "r".'
Z_OF_ONE = np.arctanh(1 - np.r_[10.0 ** -np.arange(2, 16), 2.0 ** -np.r_[22:25, 50:54]])  # once clipped or rounded


@dataclass(frozen=True)
class Layout:
    """How a cohort's connectomes were stored. `edge_order` is None for square matrices.

    `store` names the stack or template, where an id alone says whose a connectome is. `method` says how they were
    made, if that was done here.
    """

    n_nodes: int
    values: str
    edge_order: str | None = None
    node_names: tuple[str, ...] | None = None
    store: str | None = None
    method: str = ""


def fills_triangle(n_edges: int) -> bool:
    return n_edges >= 3 and isqrt(1 + 8 * n_edges) ** 2 == 1 + 8 * n_edges


def count_nodes(n_edges: int) -> int:
    if not fills_triangle(n_edges):
        raise InputError(
            f"{n_edges:,} edges do not fill the triangle of a matrix. Store one triangle, without the diagonal."
        )
    return (1 + isqrt(1 + 8 * n_edges)) // 2


def to_upper(edges: np.ndarray, edge_order: str) -> np.ndarray:
    """Edges (..., n_edges) in the order of NumPy's `triu_indices`."""
    if edge_order == "upper":
        return edges
    rows, columns = np.triu_indices(count_nodes(edges.shape[-1]), 1)
    return np.take(edges, columns * (columns - 1) // 2 + rows, axis=-1)


def from_matrix(matrix: np.ndarray) -> np.ndarray:
    """The edges of a square matrix that is symmetric, or holds one triangle only."""
    rows, columns = np.triu_indices(len(matrix), 1)
    upper, lower = matrix[rows, columns], matrix[columns, rows]
    if not np.nan_to_num(lower).any():
        return upper
    if not np.nan_to_num(upper).any():
        return lower
    differs = ~np.isclose(upper, lower, rtol=2e-3, atol=1e-5, equal_nan=True)
    if differs.any():
        edge = differs.argmax()
        raise InputError(
            f"the matrix is not symmetric: row {rows[edge] + 1}, column {columns[edge] + 1} holds {upper[edge]:g}, "
            f"and its mirror image {lower[edge]:g}. Connections must have no direction."
        )
    return upper


def mask_text(mask: np.ndarray) -> bytes:
    """A network (n_edges,) bool as a symmetric text matrix of 0 and 1, which BioImage Suite and `masks` read."""
    text = io.BytesIO()
    np.savetxt(text, squareform(mask), fmt="%d")
    return text.getvalue()


def has_unit_diagonal(matrix: np.ndarray) -> bool:
    """Whether the diagonal is 1, but for nodes that are missing."""
    diagonal = np.nan_to_num(matrix.diagonal().astype(float), posinf=2, neginf=2)
    return bool(diagonal.any() and np.allclose(diagonal[diagonal != 0], 1, atol=1e-3))


def scale_of(matrix: np.ndarray) -> str | None:
    """What the diagonal shows: "r" if it is 1, and "z" if it is what Fisher's transform makes of 1."""
    diagonal = matrix.diagonal().astype(float)
    diagonal = diagonal[np.abs(diagonal) > 0]
    is_z = np.isposinf(diagonal) | (np.abs(diagonal[:, None] - Z_OF_ONE) < 0.005).any(axis=1)
    return "z" if len(diagonal) and is_z.all() else "r" if has_unit_diagonal(matrix) else None


def refuse_r_as_z(matrices: Iterable[np.ndarray]) -> None:
    usable = [matrix for matrix in matrices if np.nan_to_num(matrix).any()]
    if usable and all(has_unit_diagonal(matrix) and not (np.abs(matrix) > 1.001).any() for matrix in usable):
        raise InputError(R_NOT_Z)


def to_model_scale(edges: np.ndarray, values: str) -> np.ndarray:
    """A float32 copy, with r as Fisher z, and NaN in place of what is infinite."""
    edges = np.array(edges, dtype=np.float32, order="C")
    edges[np.isinf(edges)] = np.nan
    if values == "r":
        if (largest := np.fmax.reduce(np.abs(edges), axis=None, initial=0)) > 1.001:
            raise InputError(f'values reach {largest:.3g}, so they are not r. If they are Fisher z, set values = "z".')
        edges[np.abs(edges) >= 1] = np.nan
        np.arctanh(edges, out=edges)
    return edges


def absent_nodes(absent: np.ndarray) -> np.ndarray:
    """The nodes (n_nodes,) all of whose edges are `absent` (n_edges,)."""
    n_nodes = count_nodes(len(absent))
    ends = np.concatenate([end[absent] for end in np.triu_indices(n_nodes, 1)])
    return np.bincount(ends, minlength=n_nodes) == n_nodes - 1


def mark_missing_nodes(edges: np.ndarray, values: str) -> np.ndarray:
    """Set to NaN, in place, the nodes whose correlations are all zero; count each person's missing nodes."""
    n_nodes = count_nodes(edges.shape[1])
    rows, columns = np.triu_indices(n_nodes, 1)
    counts = np.zeros(len(edges), dtype=int)
    for person, own in enumerate(edges):
        absent = np.isnan(own) if values == "other" else np.isnan(own) | (own == 0)
        if absent.sum() >= n_nodes - 1:
            nodes = absent_nodes(absent)
            own[nodes[rows] | nodes[columns]] = np.nan
            counts[person] = nodes.sum()
    return counts


def too_sparse(edges: np.ndarray, layout: Layout, most: float) -> np.ndarray:
    """Why each connectome is of no use, or ''. Nodes of zeros are marked as missing on the way."""
    lacking = mark_missing_nodes(edges, layout.values) / layout.n_nodes
    gaps = np.array([np.isnan(own).mean() for own in edges])
    most_edges = max(0.5, 1 - (1 - most) ** 2)
    reasons = [f"more than {100 * most:g}% of nodes are missing", f"more than {most_edges:.0%} of edges are missing"]
    return np.select([lacking > most, gaps > most_edges], reasons, "")


def refuse_z_twice(edges: np.ndarray) -> None:
    """Fisher's transform of a z beyond 1 is NaN, so a second one leaves gaps at the strongest edges."""
    sample = edges[:: -(-len(edges) // 100)]
    rows, columns = np.triu_indices(count_nodes(edges.shape[1]), 1)
    gaps, means = np.isnan(sample), column_means(sample)
    for own in gaps:
        nodes = absent_nodes(own)
        own &= ~(nodes[rows] | nodes[columns] | np.isnan(means))
    if gaps.sum() >= 20 and 2 * gaps.any(axis=1).sum() >= len(sample):
        strength = np.nan_to_num(means, nan=-np.inf)
        if np.median(strength[np.nonzero(gaps)[1]]) > np.nanquantile(means, 0.8):
            raise InputError(
                "most people lack some of the strongest edges, as when Fisher z is applied twice: a z above 1 then "
                'becomes NaN. Save the correlations as they were, and set values = "r".'
            )


def refuse_wrong_order(missing: Iterable[np.ndarray], edge_order: str) -> None:
    """Gaps come in whole nodes, which shows the order of edges. `missing` is (n_edges,) bool for each who has any."""
    other = "lower" if edge_order == "upper" else "upper"
    gaps = list(islice(missing, 50))
    stated, alternative = (
        sum(absent_nodes(to_upper(absent, order)).sum() for absent in gaps) for order in (edge_order, other)
    )
    if alternative > 2 * stated and count_nodes(len(gaps[0])) > 10:
        raise InputError(
            f'the missing edges form whole nodes in "{other}" order, not in "{edge_order}" order. '
            f'Set edge_order = "{other}".'
        )
