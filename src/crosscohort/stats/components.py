"""The first principal component of a battery of tests."""

import numpy as np


def first_component(battery: np.ndarray, trains: np.ndarray) -> np.ndarray:
    """Everyone's score (..., n_people), from the training people's means, SDs and correlations.

    It has an SD of 1 among them, and rises with the first column.

    battery : (..., n_people, n_tests); trains : (..., n_people) bool
    """
    share = trains / trains.sum(axis=-1, keepdims=True)
    centred = battery - np.vecmat(share, battery)[..., None, :]
    spread = np.sqrt(np.vecmat(share, centred**2))[..., None, :]
    varies = spread > 1e-12 * np.abs(battery).max(axis=-2, keepdims=True)
    scaled = np.divide(centred, spread, out=np.zeros_like(centred), where=varies)
    variances, directions = np.linalg.eigh((scaled * share[..., None]).mT @ scaled)
    loadings = directions[..., -1] / np.sqrt(variances[..., -1:].clip(min=1e-300))
    return np.matvec(scaled, np.where(loadings[..., :1] < 0, -loadings, loadings))
