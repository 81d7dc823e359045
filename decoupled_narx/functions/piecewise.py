"""The one shape that every branch has: polynomial pieces between two tails.

In the branch's own variable s, the pieces split [-1, 1] evenly and the outer ones continue to
±edge. At a distance d past the edge the function is ``p(edge) + p′(edge)·t(d)``, where the tail
``t(d) = d`` while d ≤ stretch, and then levels off as ``t(d) = stretch + tanh(d − stretch)``. An
infinite edge leaves a plain polynomial or spline. With no edge and no stretch, only a tanh unit is
left.

Branches are evaluated here and nowhere else. The compiled functions take `pieces` of shape
(functions, pieces, powers), which holds the coefficients of 1, s, s², ….
"""

import math

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.compilation import compiled, inlined

Index = int | np.uint64  # an unsigned index spares compiled code the test for a negative one


@inlined
def locate(s: float, edge: float, stretch: float, count: int) -> tuple[int, float, float, float]:
    """Where `s` lies among `count` pieces and the tails.

    Returns the piece, the nearest point within ±edge, the signed tail t(d), and the signed
    ``tanh(d − stretch)``, which is zero until the tail bends.
    """
    inside = min(max(s, -edge), edge)
    tail, bend = s - inside, 0.0
    if abs(tail) > stretch:
        bend = math.copysign(1 - 2 / (np.exp(2 * (abs(tail) - stretch)) + 1), tail)
        tail = math.copysign(stretch, tail) + bend
    position = (inside + 1) * 0.5 * count
    piece = int(min(position, count - 1)) if position > 0 else 0
    return piece, inside, tail, bend


def horner(pieces: Array, i: Index, piece: int, s: float) -> tuple[float, float]:
    """p(s) and p′(s) for one `piece` of function `i`, by Horner's scheme."""
    value = slope = 0.0
    for power in range(pieces.shape[2] - 1, -1, -1):
        slope = slope * s + value
        value = value * s + pieces[i, np.uint64(piece), np.uint64(power)]
    return value, slope


_horner = inlined(horner)  # `horner` stays plain Python, so writing a formula compiles nothing


@inlined
def _tail_derivative(tail: float, bend: float, stretch: float, order: int) -> float:
    """The derivative of t(d) of `order` 1, 2 or 3, from what `locate` returns."""
    slope = 1 - bend * bend
    if order == 1:
        return slope
    if abs(tail) < stretch:
        return 0.0
    if order == 2:
        return -2 * bend * slope
    return slope * (6 * bend * bend - 2)


@inlined
def value_and_slope(s: float, pieces: Array, shapes: Array, i: Index) -> tuple[float, float]:
    """g(s) and dg/ds of branch `i`, for use inside compiled loops.

    `pieces` may be padded with zeros. Row i of `shapes` holds the branch's edge, its stretch and
    its number of pieces.
    """
    edge, stretch, count = shapes[i, 0], shapes[i, 1], int(shapes[i, 2])
    piece, inside, tail, bend = locate(s, edge, stretch, count)
    value, slope = _horner(pieces, i, piece, inside)
    return value + slope * tail, slope * _tail_derivative(tail, bend, stretch, 1)


@compiled
def _evaluate(pieces: Array, s: Array, edge: float, stretch: float, order: int) -> Array:
    functions, count, powers = pieces.shape
    derived = np.empty((functions, count, max(powers - order, 0)))
    for power in range(order, powers):
        factor = 1.0
        for step in range(order):
            factor *= power - step
        for i in range(functions):
            for piece in range(count):
                derived[i, piece, power - order] = factor * pieces[i, piece, power]

    values = np.empty((len(s), functions))
    for k in range(len(s)):
        piece, inside, tail, bend = locate(s[k], edge, stretch, count)
        if inside == s[k] and edge > 0:
            for i in range(functions):
                values[k, i] = _horner(derived, i, piece, inside)[0]
        else:
            for i in range(functions):
                value, slope = _horner(pieces, i, piece, inside)
                if order == 0:
                    values[k, i] = value + slope * tail
                else:
                    values[k, i] = slope * _tail_derivative(tail, bend, stretch, order)
    return values


def evaluate(table: Array, s: Array, edge: float, stretch: float, order: int) -> Array:
    """Derivative `order` (0–3) of the functions in `table` (pieces, powers, functions) at `s`.

    The result has shape (*s.shape, functions).
    """
    if order not in range(4):
        raise ValueError(f"the order of a derivative must be 0, 1, 2 or 3, not {order!r}")
    pieces = np.array(table.transpose(2, 0, 1), order="C")
    flat = np.array(s, dtype=np.float64).ravel()
    values = _evaluate(pieces, flat, float(edge), float(stretch), order)
    return values.reshape(*np.shape(s), len(pieces))


def evaluate_polynomials(coefficients: Array, s: Array, order: int) -> Array:
    """Derivative `order` of plain polynomials (functions, powers) at `s` (r, N).

    The result has shape (r, functions, N). With one piece and no tails it is a product with the
    Vandermonde matrix, which is several times faster than `evaluate`.
    """
    factors = [math.perm(power, order) for power in range(coefficients.shape[1])]
    derived = (coefficients * factors)[:, order:]
    vandermonde = np.ones((len(s), derived.shape[1], s.shape[1]))
    for power in range(1, derived.shape[1]):
        np.multiply(vandermonde[:, power - 1], s, out=vandermonde[:, power])
    return derived @ vandermonde
