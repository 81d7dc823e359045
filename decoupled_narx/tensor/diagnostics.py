"""Signs that the branches of a decoupled map should not be read one by one."""

import math
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import spread_of
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.tensor.terms import unit_rows

_PARALLEL = 0.99  # the correlation of two branches' variables
_CANCELLING = 10.0  # a branch's size over that of a sum that it is part of
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Diagnostics:
    """How far the branches are determined. They are counted from 0, as the columns of V are.

    Attributes
    ----------
    uniqueness_bound : int
        Up to this many branches, the unstructured CPD of a generic tensor of this shape is
        unique. The condition is sufficient only, and constrained fits are often unique past it.
    parallel : tuple of (int, int)
        Pairs of branches whose variables x_i have a correlation above 0.99 in size.
    cancelling : tuple of int
        Branches whose nonlinear part is over ten times that of the whole map, or that of its sum
        with one other branch.
    quadratic : tuple of int
        Branches with a constant second derivative. Several of them that act on the same mixture
        of outputs can be traded for others.
    unused : tuple of int
        Branches that are zero, since fewer were enough.
    """

    uniqueness_bound: int
    parallel: tuple[tuple[int, int], ...]
    cancelling: tuple[int, ...]
    quadratic: tuple[int, ...]
    unused: tuple[int, ...]

    @classmethod
    def of(cls, f: DecoupledFunction, points: Array, order: int) -> Diagnostics:
        """Examine `f` over `points` (N, m), as found from derivatives of `order`."""
        unused = tuple(i for i, g in enumerate(f.branches) if not g.pieces.any())
        return cls(
            uniqueness_bound(f.n_inputs, f.n_outputs, order),
            parallel=tuple(
                pair for pair in _find_parallel(f, points) if not set(pair) & set(unused)
            ),
            cancelling=_find_cancelling(f, points),
            quadratic=_find_quadratic(f, points),
            unused=unused,
        )


def _find_parallel(f: DecoupledFunction, points: Array) -> list[tuple[int, int]]:
    """The pairs i < j whose variables x_i and x_j are nearly perfectly correlated."""
    x = unit_rows(f.V.T @ (points - points.mean(axis=0)).T)
    is_parallel = np.abs(x @ x.T) > _PARALLEL
    return [(int(i), int(j)) for i, j in np.argwhere(np.triu(is_parallel, 1))]


def _find_cancelling(f: DecoupledFunction, points: Array) -> tuple[int, ...]:
    """The branches whose nonlinear part is far larger than its sum with one other, or with all."""
    centered = points - points.mean(axis=0)
    affine = np.column_stack([np.ones(len(points)), unit_rows(centered.T).T])
    g = f.branch_values(points)
    g -= affine @ np.linalg.lstsq(affine, g)[0]
    spread = spread_of(f(points))
    w = f.W / np.where(spread > 0, spread, np.inf)[:, None]

    products = g.T @ g * (w.T @ w) / len(points)
    alone = products.diagonal()  # mean squares, like the sums below
    in_pairs = alone[:, None] + alone + 2 * products
    smallest_sum = in_pairs.min(axis=1, initial=products.sum())
    is_cancelling = alone > _CANCELLING**2 * smallest_sum + _NEGLIGIBLE**2
    return tuple(np.flatnonzero(is_cancelling).tolist())


def _find_quadratic(f: DecoupledFunction, points: Array) -> tuple[int, ...]:
    """The branches whose second derivative is a constant other than zero."""
    curvature = f.branch_values(points, 2)
    is_quadratic = curvature.std(axis=0) < _NEGLIGIBLE * np.abs(curvature.mean(axis=0))
    return tuple(np.flatnonzero(is_quadratic).tolist())


def uniqueness_bound(m: int, n: int, order: int) -> int:
    """The largest r for which the 2 × 2 minors of r generic terms can be independent.

    For Jacobians that is m(m−1)n(n−1) ≥ 2r(r−1) (De Lathauwer 2006). In general, there must be
    as many quadratic equations that hold for every term w ⊗ v ⊗ … as there are pairs of terms.
    """
    entries = n * math.comb(m + order - 1, order)
    products = math.comb(n + 1, 2) * math.comb(m + 2 * order - 1, 2 * order)
    equations = math.comb(entries + 1, 2) - products
    return (1 + math.isqrt(1 + 8 * equations)) // 2
