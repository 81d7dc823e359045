"""A static map of either kind as plain arrays, and its one compiled evaluator.

The filters of all branches are applied side by side in SIMD registers, and so are polynomial and
cubic spline branches while their tails are straight. Other branches go one by one.
"""

from typing import NamedTuple

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled, inlined
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.piecewise import value_and_slope

_FEWEST_SPLINES = 4  # fewer are faster one by one
_EDGE, _STRETCH, _HALF_COUNT, _LAST_PIECE = range(4)  # the rows of the limits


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


@compiled
def arrange_for_simd(inner: Array, pieces: Array, shapes: Array) -> tuple[Array, Array, Array]:
    """The filters, the table of pieces and the limits, with a column for each row of `inner`.

    The linear parts pass for branches g(s) = s. For splines that go side by side, the table has a
    row for each instead, with the pieces end to end.
    """
    n, size = len(inner) - len(pieces), len(inner)
    filters, limits = simd.zeros(inner.shape[1], size), simd.zeros(4, size)
    for i in range(size):
        for j in range(len(filters)):
            filters[j, i] = inner[i, j]
        if i < n:
            limits[_EDGE, i] = np.inf
        else:
            limits[_EDGE, i], limits[_STRETCH, i] = shapes[i - n, 0], shapes[i - n, 1]
            count = shapes[i - n, 2]
            limits[_HALF_COUNT, i], limits[_LAST_PIECE, i] = count / 2, count - 1
    if _are_many_cubic_splines(pieces.shape):
        table = simd.zeros(filters.shape[1], 4 * pieces.shape[1])
        for o in range(n):
            table[o, 1] = 1.0
        for i in range(len(pieces)):
            for k in range(4 * pieces.shape[1]):
                table[n + i, k] = pieces[i, k // 4, k % 4]
    else:
        table = simd.zeros(max(pieces.shape[2], 2), size)
        for o in range(n):
            table[1, o] = 1.0
        for i in range(len(pieces)):
            for power in range(pieces.shape[2]):
                table[power, n + i] = pieces[i, 0, power]
    return filters, table, limits


@compiled
def arrange_outputs(W: Array) -> Array:
    """``[I, W]``, padded for `output`."""
    n, r = W.shape
    outer = simd.zeros(n, n + r)
    for o in range(n):
        outer[o, o] = 1.0
        for i in range(r):
            outer[o, n + i] = W[o, i]
    return outer


@inlined
def evaluate(
    values: Array,
    z: Array,
    filters: Array,
    table: Array,
    limits: Array,
    W: Array,
    pieces: Array,
    shapes: Array,
    factors: Indices,
    coefficients: Array,
) -> None:
    """For `z` = [regressors − center, 1], set `values` to the n parts outside g, then the r g_i.

    `filters`, `table` and `limits` come from `arrange_for_simd`, and `values` from `simd.zeros`.
    """
    (n, r), m, size = W.shape, len(z) - 1, filters.shape[1]
    has_knots = pieces.shape[1] > 1
    one_by_one = r == 0 or (has_knots and not _are_many_cubic_splines(pieces.shape))
    for at in range(0, size, simd.WIDTH):
        s = simd.load(filters, m * size + at)
        for j in range(m - 1, -1, -1):  # the output that was just computed is needed last
            weights = simd.load(filters, j * size + at)
            s = simd.multiply_add(weights, simd.repeat(z[np.uint64(j)]), s)
        inside = simd.clip(s, simd.load(limits, _EDGE * size + at))
        beyond = simd.multiply_add(inside, simd.repeat(-1.0), s)
        straight = simd.clip(beyond, simd.load(limits, _STRETCH * size + at))
        if one_by_one or simd.differ(beyond, straight):
            simd.store(values, at, s)
            for i in range(max(at - n, 0), min(at + simd.WIDTH - n, r)):
                place = np.uint64(n + i)
                values[place] = value_and_slope(values[place], pieces, shapes, np.uint64(i))[0]
        elif has_knots:
            half = simd.load(limits, _HALF_COUNT * size + at)
            last = simd.load(limits, _LAST_PIECE * size + at)
            c0, c1, c2, c3 = simd.look_up(table, at, simd.multiply_add(s, half, half), last)
            value = simd.multiply_add(c3, inside, c2)
            slope = simd.multiply_add(c3, inside, value)
            value = simd.multiply_add(value, inside, c1)
            slope = simd.multiply_add(slope, inside, value)
            value = simd.multiply_add(value, inside, c0)
            simd.store(values, at, simd.multiply_add(slope, beyond, value))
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
def output(values: Array, outer: Array, o: int) -> float:
    """Output `o` from the `values` of `evaluate`, and the `outer` weights of `arrange_outputs`."""
    size = len(values)
    sums = simd.multiply_add(simd.load(outer, o * size), simd.load(values, 0), simd.repeat(0.0))
    at = simd.WIDTH
    while at < size:  # a range would be set up even where one vector holds all the values
        sums = simd.multiply_add(simd.load(outer, o * size + at), simd.load(values, at), sums)
        at += simd.WIDTH
    return simd.total(sums)


@inlined
def _are_many_cubic_splines(shape: tuple[int, ...]) -> bool:
    """Whether pieces of this `shape` are splines that go side by side."""
    branches, count, powers = shape
    return count > 1 and powers == 4 and branches >= _FEWEST_SPLINES
