"""The one recursion: evaluate the static map row by row along a tape."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled, inlined
from decoupled_narx.base.simd import WIDTH, clip, differ, load, multiply_add, repeat, store, zeros
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.functions.piecewise import locate
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.tape import Tape

OVERFLOW = 1e150


class DivergenceError(ArithmeticError):
    """A run left all reasonable bounds. `sample` is where, counted from 0."""

    def __init__(self, sample: int) -> None:
        super().__init__(sample)
        self.sample = sample

    def __str__(self) -> str:
        return (
            f"the model diverged at sample {self.sample}; keep the input within the range that "
            "it was fitted on, or use a decoupled model whose output is bounded"
        )


class Packed(NamedTuple):
    """Either kind of static map as plain arrays; the part that a map lacks is empty.

    ``inner @ [z − center, 1]`` gives the n linear parts, then the r branch variables s.
    """

    center: Array
    inner: Array
    W: Array
    pieces: Array  # (r, pieces, powers), padded with zeros
    shapes: Array  # (r, 3): each branch's edge, stretch and number of pieces
    factors: Indices = np.empty((0, 1), dtype=np.int64)  # the coupled terms
    coefficients: Array = np.empty((0, 0))  # (terms, n)


def pack(f: StaticMap) -> Packed:
    """Lay out a static map for the recursion."""
    n, m = f.n_outputs, f.n_inputs
    if isinstance(f, Polynomial):
        no_branches = np.empty((n, 0)), np.empty((0, 1, 1)), np.empty((0, 3))
        terms = f.factors, f.coefficients.T.copy()
        return Packed(f.center.copy(), np.zeros((n, m + 1)), *no_branches, *terms)
    sizes = np.reshape([g.pieces.shape for g in f.branches], (-1, 2)).astype(int)
    pieces = np.zeros((len(sizes), *sizes.max(axis=0, initial=1)))
    for padded, g in zip(pieces, f.branches, strict=True):
        padded[: len(g.pieces), : g.degree + 1] = g.pieces
    shapes = np.reshape([(g.edge, g.stretch, len(g.pieces)) for g in f.branches], (-1, 3))
    inner = np.ascontiguousarray(np.column_stack(f.inner_map(np.zeros(m))))
    return Packed(np.zeros(m), inner, f.W.copy(), pieces, shapes)


@dataclass(frozen=True, eq=False)
class Run:
    """What the recursion computed: its own copy of the tape's signals, and the outputs.

    `outputs` is NaN in the given rows. `diverged` is the row where the run was abandoned.
    """

    signals: Array
    outputs: Array
    diverged: int | None


def run(f: Packed, tape: Tape, signals: Array | None = None, limit: float = OVERFLOW) -> Run:
    """Run along `tape`, or along `signals` in place, until an output's size passes `limit`."""
    signals = tape.signals.copy() if signals is None else signals
    outputs = np.empty(tape.targets.shape)
    outputs.fill(np.nan)
    row = _recur(
        signals.ravel(), outputs, tape.active, tape.free, tape.offsets, tape.pull, limit, *f
    )
    return Run(signals, outputs, None if row < 0 else row)


@inlined
def read_regressors(
    z: Array, signals: Array, row: int, offsets: Indices, center: Array, pull: Array, errors: int
) -> None:
    """Fill in z − center for the `row` of flat `signals`, where e lies `errors` cells after y."""
    for j in range(len(center)):
        z[j] = signals[np.uint64(row + offsets[j])] - center[j]
    for j in range(len(pull)):
        z[j] += pull[j] * signals[np.uint64(row + offsets[j] + errors)]


@inlined
def _lay_out_for_simd(inner: Array, pieces: Array, shapes: Array) -> tuple[Array, Array, Array]:
    """The filters, the first pieces, and the edges and stretches, with a column per row of `inner`.

    The linear parts pass for branches g(s) = s.
    """
    n, size = len(inner) - len(pieces), len(inner)
    filters, tails = zeros(inner.shape[1], size), zeros(2, size)
    table = zeros(max(pieces.shape[2], 2), size)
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
def _branch(s: float, pieces: Array, shapes: Array, i: np.uint64) -> float:
    piece, inside, tail, _ = locate(s, shapes[i, 0], shapes[i, 1], int(shapes[i, 2]))
    value = slope = 0.0
    for power in range(pieces.shape[2] - 1, -1, -1):
        slope = slope * inside + value
        value = value * inside + pieces[i, np.uint64(piece), np.uint64(power)]
    return value + slope * tail


@compiled
def _recur(
    signals: Array,
    outputs: Array,
    active: Mask,
    free: bool,
    offsets: Indices,
    pull: Array,
    limit: float,
    center: Array,
    inner: Array,
    W: Array,
    pieces: Array,
    shapes: Array,
    factors: Indices,
    coefficients: Array,
) -> int:
    (n, r), m = W.shape, len(center)
    width = len(signals) // max(len(active), 1)
    filters, table, tails = _lay_out_for_simd(inner, pieces, shapes)
    size, knotted = filters.shape[1], pieces.shape[1] > 1
    z, x = np.ones(m + 1), zeros(1, n + r)[0]
    for t in range(len(active)):
        if not active[t]:
            continue
        row = t * width
        read_regressors(z, signals, row, offsets, center, pull, width - n)
        for at in range(0, size, WIDTH):
            s = load(filters, m * size + at)
            for j in range(m - 1, -1, -1):  # the output that was just computed is needed last
                s = multiply_add(load(filters, j * size + at), repeat(z[np.uint64(j)]), s)
            inside = clip(s, load(tails, at))
            beyond = multiply_add(inside, repeat(-1.0), s)
            # Knots and tails that bend take the branches one by one.
            if r == 0 or knotted or differ(beyond, clip(beyond, load(tails, size + at))):
                store(x, at, s)
                for i in range(max(at - n, 0), min(at + WIDTH - n, r)):
                    x[np.uint64(n + i)] = _branch(x[np.uint64(n + i)], pieces, shapes, np.uint64(i))
            else:
                value = slope = repeat(0.0)
                for power in range(len(table) - 1, -1, -1):
                    slope = multiply_add(slope, inside, value)
                    value = multiply_add(value, inside, load(table, power * size + at))
                store(x, at, multiply_add(slope, beyond, value))
        for k in range(len(factors)):
            term = 1.0
            for j in range(factors.shape[1]):
                term *= z[np.uint64(factors[k, j])]
            for o in range(n):
                x[o] += coefficients[k, o] * term
        for o in range(n):
            y = x[o]
            for i in range(r):
                y += W[o, i] * x[np.uint64(n + i)]
            if not abs(y) <= limit:
                return t
            outputs[t, o] = y
            error = signals[row + o] - y
            unused = np.isnan(error) or (free and len(pull) == 0)
            signals[row + width - n + o] = 0.0 if unused else error
            if free:
                signals[row + o] = y
    return -1
