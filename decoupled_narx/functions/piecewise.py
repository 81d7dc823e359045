"""The one shape that every branch has: polynomial pieces between two tails.

In the branch's own variable s, the pieces split [-1, 1] evenly and the outer ones continue to
±edge. At a distance d past the edge the function is ``p(edge) + p′(edge)·d`` while d ≤ stretch,
and then levels off as ``p(edge) + p′(edge)·(stretch + tanh(d − stretch))``. An infinite edge
leaves a plain polynomial or spline. With no edge and no stretch, only a tanh unit is left.
"""

import math

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.compilation import compiled, inlined


@inlined
def locate(s: float, edge: float, stretch: float, count: int) -> tuple[int, float, float, float]:
    """The piece, the nearest point within the edges, the tail's length, and its tanh."""
    inside = min(max(s, -edge), edge)
    tail, bend = s - inside, 0.0
    if abs(tail) > stretch:
        bend = math.copysign(1 - 2 / (math.exp(2 * (abs(tail) - stretch)) + 1), tail)
        tail = math.copysign(stretch, tail) + bend
    position = (inside + 1) * 0.5 * count
    return int(min(position, count - 1)) if position > 0 else 0, inside, tail, bend


@compiled
def _evaluate(table: Array, s: Array, edge: float, stretch: float, order: int) -> Array:
    count, powers, functions = table.shape
    values = np.zeros((len(s), functions))
    for k in range(len(s)):
        piece, inside, tail, bend = locate(s[k], edge, stretch, count)
        slope = 1 - bend * bend
        # The result is a multiple of the piece's own derivative plus a multiple of its slope.
        own = 1.0 if order == 0 or (inside == s[k] and edge > 0) else 0.0
        of_slope = (tail, slope, -2 * bend * slope, slope * (6 * bend * bend - 2))[order]
        if order > 0 and (own or (order > 1 and abs(tail) < stretch)):
            of_slope = 0.0
        for first, weight in ((order, own), (1, of_slope)):
            for power in range(first, powers if weight else 0):
                factor = weight
                for i in range(first):
                    factor *= power - i
                for j in range(functions):
                    values[k, j] += factor * table[piece, power, j]
                weight *= inside
    return values


def evaluate(table: Array, s: Array, edge: float, stretch: float, order: int) -> Array:
    """Derivative `order` (0–3) of the functions in `table` (pieces, powers, functions) at `s`."""
    if order not in range(4):
        raise ValueError(f"the order of a derivative must be 0, 1, 2 or 3, not {order!r}")
    flat = np.array(s, dtype=np.float64).ravel()
    values = _evaluate(np.array(table, order="C"), flat, float(edge), float(stretch), order)
    return values.reshape(*np.shape(s), table.shape[2])
