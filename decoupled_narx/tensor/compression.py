"""A derivative tensor with its long axis, that of the N points, compressed without loss."""

import math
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
    def of(cls, tensor: Array, reference: float = 0.0) -> Compressed:
        """Compress `tensor` (N, ...), overwriting it. Rounding is judged beside `reference` too.

        This is a blocked randomised range finder. Random mixtures of the remainder's columns
        extend the span, which doubles each round, until only rounding error remains. An SVD of
        the coordinates then sorts the span and truncates it.
        """
        rest = tensor.reshape(len(tensor), -1)
        remainder = float(np.linalg.norm(rest))
        reference = max(reference, remainder)
        span, rows = np.empty((len(rest), 0)), np.empty((0, rest.shape[1]))
        full_rank = min(rest.shape)
        rng = np.random.default_rng(0)  # the result does not depend on the sketch
        while remainder > _ROUNDING * reference and len(rows) < full_rank:
            width = min(max(len(rows), _FIRST_BLOCK), full_rank - len(rows))
            block = rest @ rng.standard_normal((rest.shape[1], width))
            block = np.linalg.qr(np.hstack([span, block]))[0][:, len(rows) :]
            coordinates = block.T @ rest
            for part in row_blocks(*rest.shape):
                rest[part] -= block[part] @ coordinates
            span, rows = np.hstack([span, block]), np.vstack([rows, coordinates])
            previous, remainder = remainder, float(np.linalg.norm(rest))
            has_stalled = remainder > previous / 4
            if has_stalled and remainder < _NOISE * reference:
                break
        rotation, singular_values, _ = np.linalg.svd(rows, full_matrices=False)
        rotation = rotation[:, singular_values > max(_ROUNDING * reference, remainder)]
        # Fixed signs keep the random starts that are drawn from the core reproducible.
        signs = np.where(rng.standard_normal(len(span)) @ span @ rotation < 0, -1, 1)
        rotation = rotation * signs
        core = (rotation.T @ rows).reshape(rotation.shape[1], *tensor.shape[1:])
        size = float(np.linalg.norm(core))
        return cls(span @ rotation, core / (size or 1.0), size)

    @property
    def order(self) -> int:
        """The order of the derivatives."""
        return self.core.ndim - 2

    @property
    def rows(self) -> Array:
        """The core as a matrix with p rows."""
        return self.core.reshape(len(self.core), math.prod(self.core.shape[1:]))

    def least_rank(self, error: float) -> int:
        """No CPD of a lower rank than this comes within the relative `error`.

        A CPD of rank r unfolds to matrices of rank r, which cannot beat their truncated SVD.
        """
        ranks = [int(np.count_nonzero(errors > error)) for errors in self._truncation_errors]
        return max(ranks, default=0)

    @cached_property
    def _truncation_errors(self) -> list[Array]:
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
