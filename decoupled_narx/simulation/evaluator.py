"""A static map of either kind as plain arrays, and its one compiled evaluator.

The filters of all branches are applied side by side in SIMD registers, and so are the branches
themselves while they are single polynomials or straight tails. Otherwise they go one by one.
"""

from typing import NamedTuple

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import inlined
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.piecewise import value_and_slope


class PackedMap(NamedTuple):
    """A map with n outputs and r branches; the part that its kind lacks is empty.

    ``inner @ [z − center, 1]`` gives the n linear parts, then the r branch variables s.
    """

    center: Array
    inner: Array
    W: Array
    pieces: Array  # (r, pieces, powers), padded with zeros
    shapes: Array  # (r, 3): each branch's edge, stretch and number of pieces
    factors: Indices = np.empty((0, 1), dtype=np.int64)  # the coupled terms
    coefficients: Array = np.empty((0, 0))  # (terms, n)


def pack(f: StaticMap) -> PackedMap:
    """Lay out a static map for the evaluator."""
    sizes = np.reshape([g.pieces.shape for g in f.branches], (-1, 2)).astype(int)
    pieces = np.zeros((len(sizes), *sizes.max(axis=0, initial=1)))
    for padded, g in zip(pieces, f.branches, strict=True):
        padded[: len(g.pieces), : g.degree + 1] = g.pieces
    shapes = np.reshape([(g.edge, g.stretch, len(g.pieces)) for g in f.branches], (-1, 3))
    center, W = np.array(f.center), np.array(f.W)
    if f.kind == "coupled":
        inner = np.zeros((f.n_outputs, f.n_inputs + 1))
        return PackedMap(center, inner, W, pieces, shapes, f.factors, f.coefficients.T.copy())
    inner = np.ascontiguousarray(np.column_stack(f.inner_map(center)))
    return PackedMap(center, inner, W, pieces, shapes)


@inlined
def arrange_for_simd(inner: Array, pieces: Array, shapes: Array) -> tuple[Array, Array, Array]:
    """The filters, the first pieces, and the edges and stretches, with a column per row of `inner`.

    The linear parts pass for branches g(s) = s.
    """
    n, size = len(inner) - len(pieces), len(inner)
    filters, tails = simd.zeros(inner.shape[1], size), simd.zeros(2, size)
    table = simd.zeros(max(pieces.shape[2], 2), size)
    for i in range(size):
        for j in range(len(filters)):
            filters[j, i] = inner[i, j]
        if i < n:
            table[1, i], tails[0, i] = 1.0, np.inf
        else:
            tails[0, i], tails[1, i] = shapes[i - n, 0], shapes[i - n, 1]
            for power in range(pieces.shape[2]):
                table[power, i] = pieces[i - n, 0, power]
    return filters, table, tails


@inlined
def evaluate(
    values: Array,
    z: Array,
    filters: Array,
    table: Array,
    tails: Array,
    W: Array,
    pieces: Array,
    shapes: Array,
    factors: Indices,
    coefficients: Array,
) -> None:
    """For `z` = [regressors − center, 1], set `values` to the n parts outside g, then the r g_i.

    `filters`, `table` and `tails` come from `arrange_for_simd`, and `values` from `simd.zeros`.
    """
    (n, r), m, size = W.shape, len(z) - 1, filters.shape[1]
    has_knots = pieces.shape[1] > 1
    for at in range(0, size, simd.WIDTH):
        s = simd.load(filters, m * size + at)
        for j in range(m - 1, -1, -1):  # the output that was just computed is needed last
            weights = simd.load(filters, j * size + at)
            s = simd.multiply_add(weights, simd.repeat(z[np.uint64(j)]), s)
        inside = simd.clip(s, simd.load(tails, at))
        beyond = simd.multiply_add(inside, simd.repeat(-1.0), s)
        straight = simd.clip(beyond, simd.load(tails, size + at))
        if r == 0 or has_knots or simd.differ(beyond, straight):
            simd.store(values, at, s)
            for i in range(max(at - n, 0), min(at + simd.WIDTH - n, r)):
                place = np.uint64(n + i)
                values[place] = value_and_slope(values[place], pieces, shapes, np.uint64(i))[0]
        else:
            value = slope = simd.repeat(0.0)
            for power in range(len(table) - 1, -1, -1):
                slope = simd.multiply_add(slope, inside, value)
                value = simd.multiply_add(value, inside, simd.load(table, power * size + at))
            simd.store(values, at, simd.multiply_add(slope, beyond, value))
    for k in range(len(factors)):
        term = 1.0
        for j in range(factors.shape[1]):
            term *= z[np.uint64(factors[k, j])]
        for o in range(n):
            values[o] += coefficients[k, o] * term


@inlined
def output(values: Array, W: Array, o: int) -> float:
    """Output `o` from the `values` of `evaluate`: its own part, plus the weighted branches."""
    n, r = W.shape
    total = values[o]
    for i in range(r):
        total += W[o, i] * values[np.uint64(n + i)]
    return total
