"""The families of functions from which a branch is fitted, in its own variable s."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre
from numpy.polynomial import polynomial as power_series

from decoupled_narx.base.arrays import Array, one_of, whole_number
from decoupled_narx.base.choices import FAMILIES, Family
from decoupled_narx.base.limits import MAX_DEGREE, MAX_KNOTS
from decoupled_narx.functions import piecewise
from decoupled_narx.functions.branch import Branch


@dataclass(frozen=True)
class Basis:
    """The nonlinear members of a family of branches; 1 and s complete it.

    On -1 ≤ s ≤ 1 the members are orthonormal, orthogonal to 1 and s, and sorted by `roughness`.
    Their second derivatives are orthogonal too, so a curvature penalty is diagonal.

    Attributes
    ----------
    family : {"polynomial", "spline", "tanh"}
    degree : int
        The degree of a polynomial. Splines are cubic.
    knots : int
        The number of evenly spaced inner knots of a spline.
    """

    family: Family = "polynomial"
    degree: int = 3
    knots: int = 0

    def __post_init__(self) -> None:
        one_of(self.family, "basis", FAMILIES)
        whole_number(self.degree, "degree", 2, MAX_DEGREE)
        fewest_knots = 1 if self.family == "spline" else 0
        whole_number(self.knots, "knots", fewest_knots, MAX_KNOTS)

    @classmethod
    def containing(cls, branches: tuple[Branch, ...]) -> Basis:
        """The smallest basis from which all of `branches` can be made."""
        families = {branch.family for branch in branches} or {"polynomial"}
        if families == {"spline", "polynomial"} and max(g.degree for g in branches) <= 3:
            families = {"spline"}
        if len(families) > 1:
            raise ValueError(f"the branches must be of one family, not {sorted(families)}")
        degree = max((branch.degree for branch in branches), default=3)
        knots = max((len(branch.pieces) - 1 for branch in branches), default=0)
        (family,) = families
        return cls(family, max(degree, 2) if family == "polynomial" else 3, knots)

    def __len__(self) -> int:
        return self.table.shape[2]

    def __str__(self) -> str:
        if self.family == "polynomial":
            return f"polynomial, degree {self.degree}"
        if self.family == "spline":
            return "spline, 1 knot" if self.knots == 1 else f"spline, {self.knots} knots"
        return self.family

    @property
    def table(self) -> Array:
        """The members' coefficients, of shape (pieces, powers of s, members)."""
        return _members(self)[0]

    @property
    def roughness(self) -> Array:
        """Each member's mean squared second derivative, relative to the first member's."""
        return _members(self)[1]

    def tails(self, edge: float = math.inf, stretch: float = math.inf) -> tuple[float, float]:
        """The edge and stretch of a branch that asks for these; a tanh unit has neither."""
        return (0.0, 0.0) if self.family == "tanh" else (edge, stretch)

    def matrix(self, s: Array, order: int = 0, *, edge: float = math.inf) -> Array:
        """The members, or their derivative of `order`, at `s`: shape (*s.shape, members)."""
        return piecewise.evaluate(self.table, s, *self.tails(edge), order)

    def rows(self, s: Array, order: int, factor: float) -> Array:
        """`factor` times `matrix` at `s` (r, N), with the points last: shape (r, members, N)."""
        if self.family == "polynomial":
            return piecewise.evaluate_polynomials(factor * self.table[0].T, s, order)
        return np.multiply(self.matrix(s, order).swapaxes(1, 2), factor, order="C")

    def branch(
        self, weights: Array, center: float = 0.0, scale: float = 1.0, *, edge: float = math.inf
    ) -> Branch:
        """The branch with these `weights` of the members, going straight on past `edge`."""
        return Branch(self.table @ weights, center, scale, *self.tails(edge), self.family)


@cache
def _members(basis: Basis) -> tuple[Array, Array]:
    """The `table` and the `roughness` of a basis: its Demmler–Reinsch form.

    Gauss–Legendre quadrature on each piece makes the inner products exact. A QR factorisation
    orthonormalises the generators, of which the first two, 1 and s, are dropped. The SVD of the
    second derivatives then gives the rotation that makes those orthogonal too.
    """
    if basis.family == "tanh":
        return np.array([[[0.0], [1.0]]]), np.ones(1)
    table = _generators(basis.degree, basis.knots)
    nodes, weights = legendre.leggauss(basis.degree + 1)
    count = len(table)
    s = (2 * np.arange(count)[:, None] + 1 + nodes) / count - 1
    root_weights = np.sqrt(weights / (2 * count))[:, None]

    def sample(table: Array, order: int) -> Array:
        derivative = power_series.polyder(table, order, axis=1)
        values = power_series.polyvander(s, basis.degree - order) @ derivative
        return (root_weights * values).reshape(s.size, -1)

    triangle = np.linalg.qr(sample(table, 0), mode="r")
    table = (table @ np.linalg.inv(triangle))[:, :, 2:]
    _, curvature, rotation = np.linalg.svd(sample(table, 2), full_matrices=False)
    table = table @ rotation[::-1].T
    values_at_one = table[-1].sum(axis=0)
    table = np.ascontiguousarray(table * np.sign(values_at_one))
    return table, (curvature[::-1] / curvature[-1]) ** 2


def _generators(degree: int, knots: int) -> Array:
    """Chebyshev polynomials up to `degree`, and a truncated power at each knot."""
    table = np.zeros((knots + 1, degree + 1, degree + 1 + knots))
    for power in range(degree + 1):
        table[:, : power + 1, power] = chebyshev.cheb2poly([0] * power + [1])
    for index, knot in enumerate(np.linspace(-1, 1, knots + 2)[1:-1], start=1):
        outward = slice(index, None) if knot > 0 else slice(index)
        table[outward, :, degree + index] = power_series.polypow([-knot, 1], degree)
    return table
