"""Derivatives by differences, also where each record has a block of unknowns to itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices

Function = Callable[[Array], Array]

_STEP, _FORWARD_STEP = 1e-4, 1e-6  # of central differences, and of forward ones


def differentiate(function: Function, x: Array, directions: Array | None = None) -> Array:
    """The slopes (directions, values) of `function` at `x`; by default along each unknown."""
    steps = _STEP * (np.eye(len(x)) if directions is None else directions)
    return np.array([function(x + h) - function(x - h) for h in steps]) / (2 * _STEP)


@dataclass(frozen=True, eq=False)
class BlockSlopes:
    """The slopes S (unknowns, values) where `count` blocks of unknowns follow the shared ones.

    A value depends on the `shared` unknowns, and on the block that `owners` names, or on none if
    that is `count`. So `own` (block size, values) holds all the rest of S.
    """

    shared: Array
    own: Array
    owners: Indices
    count: int

    @classmethod
    def of(
        cls, function: Function, x: Array, size: int, owners: Indices, count: int, *, central: bool
    ) -> BlockSlopes:
        """Those of `function` at `x`, for blocks of this `size`. One difference serves all blocks.

        Differences that are not `central` cost half as much.
        """
        shared = len(x) - count * size
        directions = np.eye(shared + size, len(x))
        directions[shared:, shared:] = np.tile(np.eye(size), count)
        if central:
            slopes = differentiate(function, x, directions)
        else:
            moved = np.array([function(x + h) for h in _FORWARD_STEP * directions])
            slopes = (moved - function(x)) / _FORWARD_STEP
        return cls(slopes[:shared], slopes[shared:], owners, count)

    @cached_property
    def block_grams(self) -> Array:
        """The blocks (count, size, size) on the diagonal of S Sᵀ."""
        return self._sum_blocks(self.own)

    def times(self, rows: Array) -> Array:
        """``S rowsᵀ`` for `rows` (k, values)."""
        return np.vstack([self.shared @ rows.T, self._sum_blocks(rows).reshape(-1, len(rows))])

    def gram(self) -> Array:
        """S Sᵀ."""
        first, left = len(self.shared), self.times(self.shared)
        gram = np.zeros((len(left), len(left)))
        gram[:, :first], gram[:first] = left, left.T
        places = np.arange(first, len(left)).reshape(self.count, len(self.own))
        gram[places[:, :, None], places[:, None, :]] = self.block_grams
        return gram

    def eliminate(self, rows: Array) -> tuple[Array, Array]:
        """What the blocks' slopes leave of `rows` (k, values), and the weights (count, size, k)."""
        weights = np.linalg.pinv(self.block_grams, hermitian=True) @ self._sum_blocks(rows)
        padded = np.pad(weights, ((0, 1), (0, 0), (0, 0)))
        return rows - np.einsum("it,tik->kt", self.own, padded[self.owners]), weights

    def _sum_blocks(self, rows: Array) -> Array:
        """The products (count, size, k) of each block's slopes with `rows` (k, values)."""
        sums = np.empty((self.count, len(self.own), len(rows)))
        for i, k in np.ndindex(sums.shape[1:]):
            products = self.own[i] * rows[k]
            sums[:, i, k] = np.bincount(self.owners, products, self.count)[: self.count]
        return sums
