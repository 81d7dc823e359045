"""The free coefficients of a decoupled map, in blocks with orthonormal directions."""

import math
from typing import Literal, NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions import piecewise
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.pattern import Coefficient, Pattern
from decoupled_narx.model.terms import Terms

type Kind = Literal["linear", "shape", "filter", "weights"]
KINDS: tuple[Kind, ...] = ("linear", "shape", "filter", "weights")

_POINTS = 1000
_NULL = 1e-9  # a direction with less spread than this, relative to the widest, is left as it is


class Block(NamedTuple):
    """The free coefficients of one equation's linear part, or of one part of a branch."""

    kind: Kind
    owner: int  # the equation or the branch
    terms: Array  # (coefficients, numbers of the map that they set)
    values: Array  # the coefficients
    directions: Array  # (coefficients, entries of θ)
    is_removable: Mask  # which of them may be set to zero, one at a time
    roughness: Array | None = None  # of each direction of a spline


def list_blocks(
    f: DecoupledFunction, lags: Lags, pattern: Pattern, points: Array, scale: Array
) -> list[Block]:
    """What `pattern` leaves free in `f`, in the order of `KINDS`.

    A unit step in a direction moves an output by about its `scale`, or a branch's variable by 1,
    at the regressors `points`.
    """
    points = points[:: 1 + len(points) // max(_POINTS, 8 * len(lags))]
    z, each = np.column_stack([points, np.ones(len(points))]), range(len(f.branches))
    return [
        *(_linear_block(f, lags, pattern, o, z, scale[o]) for o in range(f.n_outputs)),
        *(_shape_block(f, pattern, i, points, scale) for i in each),
        *(_filter_block(f, lags, pattern, i, z) for i in each),
        *(_weights_block(f, pattern, i, points, scale) for i in each),
    ]


def _linear_block(
    f: DecoupledFunction, lags: Lags, pattern: Pattern, row: int, z: Array, unit: float
) -> Block:
    constant = f.c[row] if pattern.is_free(Coefficient("c", row, 0), f.c[row]) else None
    terms, values = _as_arrays(pattern.linear_terms(f, lags, row), constant, len(lags))
    directions = unit * _orthonormalize(z @ terms.T)
    return Block("linear", row, terms, values, directions, np.ones(len(values), dtype=bool))


def _filter_block(f: DecoupledFunction, lags: Lags, pattern: Pattern, i: int, z: Array) -> Block:
    """The weights of [z, 1] in s. Its scale and offset are free only if they place the tails."""
    g, free = f.branches[i], pattern.filter_terms(f, lags, i)
    moves_tails = (math.isfinite(g.edge) or len(g.pieces) > 1) and not pattern.holds_shape(i)
    has_offset = moves_tails and (g.center != 0 or not pattern.keeps_zeros)
    terms, values = _as_arrays(free, -g.center if has_offset else None, len(lags))
    sizes = np.abs(values) * (z @ terms.T).std(axis=0)
    is_lead = np.arange(len(values)) == (np.argmax(sizes[: len(free)]) if free else -1)
    is_removable = ~is_lead & (np.arange(len(values)) < len(free))
    has_scale = any(
        own.part == "V" and own.column == i and f.V[own.row, i] for own in pattern.fixed
    )
    keep = ~is_lead | moves_tails | has_scale
    terms, values = terms[keep], values[keep] / g.scale
    return Block("filter", i, terms, values, _orthonormalize(z @ terms.T), is_removable[keep])


def _shape_block(
    f: DecoupledFunction, pattern: Pattern, i: int, points: Array, scale: Array
) -> Block:
    """The powers of a polynomial, or the members of a spline, beside its constant and slope."""
    g, unit = f.branches[i], 1 / (np.linalg.norm(f.W[:, i] / scale) or 1.0)
    if len(g.pieces) > 1:
        terms, values, roughness = _split_spline(g)
        is_free = np.full(len(values), Coefficient("g", i, 0) not in pattern.fixed)
        is_free[:2] &= pattern.frees_lines & (values[:2] != 0)
        directions, is_constant = unit * np.eye(is_free.sum()), np.arange(len(values)) == 0
        parts = terms[is_free], values[is_free], directions, is_constant[is_free]
        return Block("shape", i, *parts, roughness[is_free])
    lowest = 1 if g.family == "tanh" else 0 if pattern.frees_lines else 2
    powers = range(lowest, g.degree + 1)
    free = [k for k in powers if pattern.is_free(Coefficient("g", i, k), g.pieces[0, k])]
    terms, s = np.eye(g.degree + 1)[free], (points @ f.V[:, i] - g.center) / g.scale
    directions = unit * _orthonormalize(piecewise.evaluate(terms.T[None], s, g.edge, g.stretch, 0))
    is_removable = np.full(len(free), g.family != "tanh")
    return Block("shape", i, terms, g.pieces[0, free], directions, is_removable)


def _split_spline(g: Branch) -> tuple[Array, Array, Array]:
    """1, s and the members of the basis of `g` as rows of pieces; their weights; their roughness.

    The members have lost their tangents at the centre, so the first two weights are that of `g`.
    """
    basis = Basis("spline", max(g.degree, 2), len(g.pieces) - 1)
    table = basis.table.copy()
    table[:, :2] -= table[len(table) // 2, :2].copy()
    line = np.broadcast_to(np.eye(basis.degree + 1, 2), (*table.shape[:2], 2))
    terms = np.concatenate([line, table], axis=2)[:, : g.degree + 1].reshape(g.pieces.size, -1).T
    weights = np.linalg.lstsq(terms[2:].T, g.pieces.ravel() - g.tangent @ terms[:2])[0]
    return terms, np.append(g.tangent, weights), np.append([0, 0], basis.roughness)


def _weights_block(
    f: DecoupledFunction, pattern: Pattern, i: int, points: Array, scale: Array
) -> Block:
    """The entries of w_i. The largest is held, unless a fixed one gives the scale."""
    w = f.W[:, i]
    is_free = np.array([pattern.is_free(Coefficient("W", o, i), own) for o, own in enumerate(w)])
    if is_free[w != 0].all():
        is_free[np.argmax(np.abs(w) / scale)] = False
    spread = output_scale(f.branches[i](points @ f.V[:, i]))
    directions = np.diag(scale[is_free] / spread)
    terms = np.eye(len(w))[is_free]
    return Block("weights", i, terms, w[is_free], directions, np.ones(len(terms), dtype=bool))


def _as_arrays(terms: Terms, constant: float | None, size: int) -> tuple[Array, Array]:
    """The `terms` and any `constant` as weights (k, size + 1) of [z, 1], and their values."""
    rows, values = [term.weights(size + 1) for term in terms], list(terms.values())
    if constant is not None:
        rows.append(np.eye(size + 1)[-1])
        values.append(constant)
    return np.reshape(rows, (len(rows), size + 1)), np.array(values, dtype=np.float64)


def _orthonormalize(samples: Array) -> Array:
    """Combinations (k, q) of the columns of `samples` that are orthogonal, of unit RMS."""
    sizes = np.linalg.norm(samples, axis=0)
    inverse = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    triangle = np.linalg.qr(samples * inverse, mode="r")
    _, widths, axes = np.linalg.svd(triangle, full_matrices=False)
    keep = widths > _NULL
    return inverse[:, None] * axes[keep].T / widths[keep] * math.sqrt(len(samples))
