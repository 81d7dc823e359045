"""One univariate branch g(x), where x = vᵀz and s = (x − center) / scale."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.polynomial import polynomial as power_series
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, one_of, real_array, set_fields
from decoupled_narx.functions import piecewise

if TYPE_CHECKING:
    import sympy

Family = Literal["polynomial", "spline", "tanh"]
FAMILIES: tuple[Family, ...] = get_args(Family)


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
        reach = self.edge * self.scale or math.inf
        return self.center - reach, self.center + reach

    @property
    def n_parameters(self) -> int:
        """How many numbers shape the branch and place its tails, less its constant and slope."""
        placing = 2 * math.isfinite(self.edge)
        return placing + (
            1 if self.family == "tanh" else max(self.degree + len(self.pieces) - 2, 0)
        )

    @property
    def bound(self) -> float:
        """The largest \\|g(x)\\| over all x; infinite unless the tails level off."""
        if math.isinf(self.edge + self.stretch):
            return math.inf if self.pieces[:, 1:].any() else float(np.abs(self.pieces).max())
        turns = [power_series.polyroots(power_series.polyder(p)).real for p in self.pieces]
        far = self.edge + self.stretch + 40
        s = np.concatenate([*turns, np.linspace(-1, 1, len(self.pieces) + 1), [-far, far]])
        return float(np.abs(self(self.center + self.scale * s)).max())

    def plus_line(self, intercept: float, slope: float) -> "Branch":
        """This branch with ``intercept + slope·x`` added to its pieces."""
        pieces = np.pad(self.pieces, [(0, 0), (0, max(1 - self.degree, 0))])
        pieces[:, :2] += [intercept + slope * self.center, slope * self.scale]
        return replace(self, pieces=pieces)

    def rescaled(self, inner: float = 1.0, outer: float = 1.0) -> "Branch":
        """The branch h with ``h(inner·x) = outer·g(x)``; `inner` may be negative."""
        pieces = outer * self.pieces
        if inner < 0:
            pieces = pieces[::-1] * (-1.0) ** np.arange(self.degree + 1)
        return replace(
            self, pieces=pieces, center=self.center * inner, scale=self.scale * abs(inner)
        )

    def to_sympy(self, x: "sympy.Expr | None" = None, *, tails: bool = False) -> "sympy.Expr":
        """The branch as an expression in `x`: what holds over `range`, or all with `tails`."""
        from decoupled_narx.functions.symbolic import branch_expression

        return branch_expression(self, x, tails=tails)
