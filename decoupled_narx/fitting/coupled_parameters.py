"""The coefficients of a coupled polynomial as a well-conditioned vector θ."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.functions.monomials import monomials
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.pattern import Coefficient
from decoupled_narx.simulation.evaluator import PackedMap, pack
from decoupled_narx.simulation.recursion import read_block
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import MapDerivatives


@dataclass(frozen=True, eq=False)
class CoupledParameters:
    """Changes to the non-zero coefficients of `start`, so θ = 0 is `start` itself.

    `directions` holds, per output, the change (terms, p) of its coefficients for a unit step in
    each of its entries of θ. They are orthonormal at typical regressors.
    """

    start: Polynomial
    directions: tuple[Array, ...]
    scale: Array
    pinned: ClassVar[tuple[int, ...]] = ()  # a coefficient that stays is not part of θ

    @classmethod
    def of(
        cls, start: Polynomial, points: Array, scale: Array, fixed: Iterable[Coefficient] = ()
    ) -> CoupledParameters:
        """The parameters of `start` at the regressors `points`, for outputs of this `scale`.

        The `fixed` coefficients stay, as the zeros do.
        """
        terms = monomials(start.factors, points - start.center)
        sizes = np.linalg.norm(terms, axis=0)
        is_free = (start.coefficients != 0) & (sizes > 0)
        for _, row, column in fixed:
            is_free[row, column] = False
        directions = []
        for used, unit in zip(is_free, scale, strict=True):
            triangle = np.linalg.qr(terms[:, used] / sizes[used], mode="r")
            _, widths, axes = np.linalg.svd(triangle, full_matrices=False)
            keep = widths > 1e-10
            steps = np.zeros((len(used), keep.sum()))
            steps[used] = axes[keep].T / widths[keep] / sizes[used, None]
            directions.append(steps * unit * np.sqrt(len(points)))
        return cls(start, tuple(directions), scale)

    def __len__(self) -> int:
        return sum(steps.shape[1] for steps in self.directions)

    @property
    def n_linear(self) -> int:
        """How many leading entries of θ the map is linear in: all of them."""
        return len(self)

    @property
    def _blocks(self) -> list[slice]:
        ends = np.cumsum([0, *(steps.shape[1] for steps in self.directions)])
        return [slice(*ends[o : o + 2]) for o in range(len(self.directions))]

    def function(self, theta: Array) -> Polynomial:
        """The map at `theta`."""
        change = [
            steps @ theta[at] for steps, at in zip(self.directions, self._blocks, strict=True)
        ]
        return Polynomial(self.start.exponents, self.start.coefficients + change, self.start.center)

    def pack(self, theta: Array) -> PackedMap:
        """The map at `theta`, laid out for the recursion."""
        return pack(self.function(theta))

    def priors(self, *, linear: bool) -> tuple[Array, Array]:
        """No groups and no fixed weights: a coupled map does not shrink, `linear` or not."""
        return np.empty((0, len(self))), np.zeros(len(self))

    def inactive(self, theta: Array) -> Mask:
        """None of `theta`: the errors depend on every coefficient."""
        return np.zeros(len(theta), dtype=bool)

    def derivatives(self, theta: Array, columns: int, segments: Segments) -> MapDerivatives:
        """The derivatives at `theta`, in all of θ and in what is fed back."""
        f = self.function(theta)
        steps = np.hstack(
            [own / unit for own, unit in zip(self.directions, self.scale, strict=True)]
        )
        counts = [own.shape[1] for own in self.directions]

        def evaluate(signals: Array, first: int, direct: Array) -> Array:
            centred = read_block(segments, signals, first, len(direct), f.center)[:, :-1]
            direct[:, :columns] = monomials(f.factors, centred) @ steps
            slopes = f.jacobian(centred + f.center)
            return slopes.compress(segments.fed_back, 2) / self.scale[:, None]

        return MapDerivatives(np.repeat(np.eye(f.n_outputs), counts, axis=1), evaluate)
