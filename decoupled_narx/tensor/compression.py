"""A derivative tensor with its long axis, that of the N points, compressed without loss."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array

_ROUNDING = 1e-14
_NOISE = 1e-7  # a remainder this small that has stopped shrinking is rounding error too
_FIRST_BLOCK = 16
_BLOCK_ENTRIES = 1 << 17


@dataclass(frozen=True, eq=False)
class Compressed:
    """The tensor ``size · Σ_p span[:, p] ⊗ core[p]``.

    Attributes
    ----------
    span : ndarray of shape (N, p)
        Orthonormal columns, the most important first. A zero tensor has none.
    core : ndarray of shape (p, n), (p, n, m) or (p, n, m, m)
        Of unit norm.
    size : float
        The tensor's norm.
    """

    span: Array
    core: Array
    size: float

    @classmethod
    def of(cls, tensor: Array, reference: float = 0.0) -> "Compressed":
        """Compress `tensor` (N, ...), overwriting it. Rounding is judged beside `reference` too."""
        rest = tensor.reshape(len(tensor), -1)
        left = float(np.linalg.norm(rest))
        reference = max(reference, left)
        span, rows = np.empty((len(rest), 0)), np.empty((0, rest.shape[1]))
        rng = np.random.default_rng(0)  # the result does not depend on the sketch
        while left > _ROUNDING * reference and (room := min(rest.shape) - len(rows)):
            width = min(max(len(rows), _FIRST_BLOCK), room)
            block = rest @ rng.standard_normal((rest.shape[1], width))
            block = np.linalg.qr(np.hstack([span, block]))[0][:, len(rows) :]
            found = block.T @ rest
            for part in row_blocks(*rest.shape):
                rest[part] -= block[part] @ found
            span, rows = np.hstack([span, block]), np.vstack([rows, found])
            before, left = left, float(np.linalg.norm(rest))
            if before / 4 < left < _NOISE * reference:
                break
        turn, sizes, _ = np.linalg.svd(rows, full_matrices=False)
        turn = turn[:, sizes > max(_ROUNDING * reference, left)]
        # Fixed signs keep the random starts that are drawn from the core reproducible.
        turn = turn * np.where(rng.standard_normal(len(span)) @ span @ turn < 0, -1, 1)
        core = (turn.T @ rows).reshape(turn.shape[1], *tensor.shape[1:])
        size = float(np.linalg.norm(core))
        return cls(span @ turn, core / (size or 1.0), size)

    @property
    def order(self) -> int:
        """The order of the derivatives."""
        return self.core.ndim - 2

    @property
    def rows(self) -> Array:
        """The core as a matrix with p rows."""
        return self.core.reshape(len(self.core), np.prod(self.core.shape[1:]))

    def least_rank(self, error: float) -> int:
        """No CPD of a lower rank than this comes within the relative `error`."""
        return max((int(np.sum(tail > error)) for tail in self._tails), default=0)

    @cached_property
    def _tails(self) -> list[Array]:
        """For each way to unfold the core to a matrix, the error of its best fit of each rank."""
        if self.size == 0:
            return []
        n = self.core.shape[1]
        matrices = [self.rows, np.moveaxis(self.core, 1, 0).reshape(n, -1)]
        if self.order:
            m = self.core.shape[-1]
            matrices += [self.core.reshape(-1, m), np.moveaxis(self.core, 0, -1).reshape(n * m, -1)]
        spectra = [np.linalg.svd(matrix, compute_uv=False) for matrix in matrices]
        return [np.sqrt(np.cumsum(spectrum[::-1] ** 2)) for spectrum in spectra]


def row_blocks(rows: int, width: int) -> list[slice]:
    """Slices that split a matrix into blocks of a few megabytes."""
    step = max(_BLOCK_ENTRIES // max(width, 1), 256)
    return [slice(first, first + step) for first in range(0, rows, step)]
