"""One univariate branch g(x), where x = vᵀz and s = (x − center) / scale."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.polynomial import polynomial as power_series
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, one_of, real_array, set_fields
from decoupled_narx.base.choices import FAMILIES, Family
from decoupled_narx.functions import piecewise
from decoupled_narx.functions.cases import branch_cases

if TYPE_CHECKING:
    import sympy


@dataclass(frozen=True, eq=False)
class Branch:
    """A polynomial, a cubic spline or a tanh unit, with tails that level off.

    Attributes
    ----------
    pieces : ndarray of shape (pieces, powers)
        Coefficients of 1, s, s², … on each of the pieces that split -1 ≤ s ≤ 1 evenly. One row
        may be given as a plain list.
    center, scale : float
        The branch's own variable is s = (x − center) / scale, with scale > 0.
    edge : float
        The pieces hold for \\|s\\| ≤ edge. By default they hold everywhere.
    stretch : float
        Past the edge the branch goes straight on for this far in s, then levels off as a tanh.
    family : {"polynomial", "spline", "tanh"}
        A tanh unit a·tanh(s) has the piece [0, a], no edge and no stretch.

    Examples
    --------
    >>> cubic = Branch([0, -1, 0, 1])
    >>> float(cubic(2.0)), float(cubic(2.0, order=1))
    (6.0, 11.0)
    """

    pieces: Array
    center: float = 0.0
    scale: float = 1.0
    edge: float = math.inf
    stretch: float = 0.0
    family: Family = "polynomial"

    def __post_init__(self) -> None:
        pieces = np.atleast_2d(real_array(self.pieces, "a branch's coefficients"))
        one_of(self.family, "a branch's family", FAMILIES)
        if pieces.ndim != 2 or pieces.size == 0:
            raise ValueError(f"a branch's pieces need shape (pieces, powers), not {pieces.shape}")
        if not (math.isfinite(self.center) and 0 < self.scale < math.inf):
            raise ValueError("a branch needs a finite center and a positive scale")
        if not (self.edge >= 0 and self.stretch >= 0):
            raise ValueError("a branch's edge and stretch cannot be negative")
        if len(pieces) > 1 and self.edge < 1:
            raise ValueError("a branch with knots needs an edge of at least 1")
        numbers = ("center", "scale", "edge", "stretch")
        set_fields(self, pieces=pieces, **{name: float(getattr(self, name)) for name in numbers})

    def __call__(self, x: ArrayLike, order: int = 0) -> Array:
        """The branch, or its derivative of `order` 1, 2 or 3, at `x`."""
        s = (np.asarray(x, dtype=np.float64) - self.center) / self.scale
        values = piecewise.evaluate(self.pieces[:, :, None], s, self.edge, self.stretch, order)
        return values[..., 0] / self.scale**order

    @property
    def degree(self) -> int:
        """The degree of the pieces."""
        return self.pieces.shape[1] - 1

    @property
    def range(self) -> tuple[float, float]:
        """The values of x between which the pieces hold; everywhere for a tanh unit."""
        reach = self.edge * self.scale if self.edge > 0 else math.inf
        return self.center - reach, self.center + reach

    @property
    def tangent(self) -> Array:
        """The value and the slope in s at the centre."""
        return np.append(self.pieces[len(self.pieces) // 2], 0.0)[:2]

    def levels_off_at(self, x: ArrayLike) -> bool:
        """Whether any of `x` lies where a tail has begun to level off."""
        return bool(
            (np.abs(np.subtract(x, self.center)) > self.scale * (self.edge + self.stretch)).any()
        )

    @property
    def n_parameters(self) -> int:
        """How many numbers shape the branch and place its tails, less its constant and slope.

        A polynomial's zeros do not count.
        """
        for_tails = 2 if math.isfinite(self.edge) else 0
        if self.family == "tanh":
            return for_tails + 1
        knots = len(self.pieces) - 1
        if knots == 0:
            return for_tails + int(np.count_nonzero(self.pieces[0, 2:]))
        return for_tails + max(self.degree - 1 + knots, 0)

    @property
    def bound(self) -> float:
        """The largest \\|g(x)\\| over all x; infinite unless the tails level off."""
        return self.largest_size(-math.inf, math.inf)

    def largest_size(self, low: float, high: float) -> float:
        """The largest \\|g(x)\\| for x from `low` to `high`, either of which may be infinite.

        Over an infinite interval it is infinite, unless the tails level off or g is constant.
        """
        if not low <= high:
            raise ValueError(f"low must be at most high, but they are {low} and {high}")
        levels_off = math.isfinite(self.edge + self.stretch)
        if not levels_off and (math.isinf(low) or math.isinf(high)):
            is_constant = not self.pieces[:, 1:].any()
            return float(np.abs(self.pieces).max()) if is_constant else math.inf
        # The tails are monotonic, so an extreme lies at a stationary point, a knot or an end.
        stationary = [power_series.polyroots(power_series.polyder(p)).real for p in self.pieces]
        knots = np.linspace(-1, 1, len(self.pieces) + 1)
        x = self.center + self.scale * np.concatenate([*stationary, knots])
        return float(np.abs(self([low, *np.clip(x, low, high), high])).max())

    def plus_line(self, intercept: float, slope: float) -> Branch:
        """This branch with ``intercept + slope·x`` added to its pieces."""
        pieces = np.pad(self.pieces, [(0, 0), (0, max(1 - self.degree, 0))])
        pieces[:, :2] += [intercept + slope * self.center, slope * self.scale]
        return replace(self, pieces=pieces)

    def rescaled(self, inner: float = 1.0, outer: float = 1.0) -> Branch:
        """The branch h with ``h(inner·x) = outer·g(x)``; `inner` may be negative."""
        pieces = outer * self.pieces
        if inner < 0:
            pieces = pieces[::-1] * (-1.0) ** np.arange(self.degree + 1)
        return replace(
            self, pieces=pieces, center=self.center * inner, scale=self.scale * abs(inner)
        )

    def to_sympy(self, x: sympy.Expr | None = None, *, tails: bool = False) -> sympy.Expr:
        """The branch as an expression in `x`: what holds over `range`, or all with `tails`."""
        from decoupled_narx.functions import symbolic

        return symbolic.branch_expression(branch_cases(self, tails=tails), x)
