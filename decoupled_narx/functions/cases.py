"""A branch as a list of plain formulas in x, from which every written form of it is made."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.polynomial import Polynomial as PowerSeries

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.piecewise import horner


class Piecewise(Protocol):
    """The numbers that define a branch; `Branch` describes them."""

    @property
    def pieces(self) -> Array: ...
    @property
    def center(self) -> float: ...
    @property
    def scale(self) -> float: ...
    @property
    def edge(self) -> float: ...
    @property
    def stretch(self) -> float: ...


class Case(NamedTuple):
    """A power series in w that holds from the end of the case before up to x = `end`.

    w is ``x − origin``, or ``tanh(rate·(x − origin))`` if there is a rate.
    """

    coefficients: Array
    origin: float
    end: float
    rate: float = 0.0


def branch_cases(branch: Piecewise, *, tails: bool, local: bool = True) -> list[Case]:
    """The cases of `branch` from left to right: its pieces, and its `tails` if asked for.

    With `local`, a piece is expanded about the point that makes it easiest to read and safest to
    round: the start of a spline's piece, or zero if that is near the center.
    Without, it is expanded about the center.
    """
    center, scale = branch.center, branch.scale
    if branch.edge == branch.stretch == 0:  # a tanh unit, whose one formula holds everywhere
        return _tail_cases(branch, 1)
    knots = center + scale * np.linspace(-1, 1, len(branch.pieces) + 1)
    if math.isfinite(branch.edge):
        knots[0] = center - branch.edge * scale
    origins = np.full(len(branch.pieces), center)
    if local and len(branch.pieces) > 1:
        origins = knots[:-1]
    elif local and abs(center) <= scale / 4:
        origins = np.zeros(1)
    ends = [*knots[1:-1], center + scale * branch.edge]
    cases = [
        Case(_shift_piece(piece, origin - center, scale), origin, end)
        for piece, origin, end in zip(branch.pieces, origins, ends, strict=True)
    ]
    if tails and math.isfinite(branch.edge):
        return _tail_cases(branch, -1)[::-1] + cases + _tail_cases(branch, 1)
    return cases


def _shift_piece(piece: Array, shift: float, scale: float) -> Array:
    """The coefficients in w of a `piece` in s = (w + shift) / scale."""
    return PowerSeries(piece)(PowerSeries([shift, 1]) / scale).coef.astype(np.float64)


def _tail_cases(branch: Piecewise, side: int) -> list[Case]:
    """The straight and the levelling part of the left (-1) or right (1) tail, outwards."""
    s = side * branch.edge
    outer_piece = 0 if side < 0 else len(branch.pieces) - 1
    value, slope = horner(branch.pieces[None], 0, outer_piece, s)
    edge = branch.center + branch.scale * s
    bend = edge + side * branch.stretch * branch.scale
    cases = []
    if branch.stretch > 0:
        cases.append(Case(np.array([value, slope / branch.scale]), edge, max(edge, bend)))
    if math.isfinite(bend):
        level = np.array([value + side * branch.stretch * slope, slope])
        cases.append(Case(level, bend, bend if side < 0 else math.inf, 1 / branch.scale))
    return cases
