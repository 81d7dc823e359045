"""Linear least squares on the terms of a polynomial, in blocks of rows."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from decoupled_narx.base.arrays import Array, Indices

_BLOCK_ROWS = 2048


def triangle(columns: Callable[[Indices], Array], rows: Indices) -> Array:
    """The square R of the QR factorisation of the matrix whose `rows` are given by `columns`."""
    width = columns(rows[:1]).shape[1]
    R = np.zeros((width, width), order="F")
    for block in np.array_split(rows, 1 + len(rows) // _BLOCK_ROWS):
        R = lapack.dtpqrt(0, min(32, width), R, columns(block), overwrite_a=True)[0]
    return R


def truncated_solution(R: Array, right: Array, rank: int | None = None) -> Array:
    """The least-squares solution from the `rank` largest singular values, or from all."""
    left, sigma, directions = np.linalg.svd(R, full_matrices=False)
    kept = min(np.count_nonzero(sigma > 1e-13 * sigma.max(initial=0)), rank or len(sigma))
    return (directions[:kept].T / sigma[:kept]) @ (left[:, :kept].T @ right)
