"""The coefficients of a coupled polynomial as a well-conditioned vector θ."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.monomials import monomials
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.recursion import Packed, pack
from decoupled_narx.model.sensitivity import Differentiator
from decoupled_narx.model.tape import Tape


@dataclass(frozen=True, eq=False)
class CoupledParameters:
    """Changes to the non-zero coefficients of `start`, so θ = 0 is `start` itself.

    `directions` holds, per output, the change (terms, p) of its coefficients for a unit step in
    each of its entries of θ. They are orthonormal at typical regressors.
    """

    start: Polynomial
    directions: tuple[Array, ...]
    scale: Array

    @classmethod
    def of(cls, start: Polynomial, points: Array, scale: Array) -> "CoupledParameters":
        """The parameters of `start` at the regressors `points`, for outputs of this `scale`."""
        terms = monomials(start.factors, points - start.center)
        directions = []
        for coefficients, unit in zip(start.coefficients, scale, strict=True):
            sizes = np.linalg.norm(terms, axis=0)
            used = (coefficients != 0) & (sizes > 0)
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

    def pack(self, theta: Array) -> Packed:
        """The map at `theta`, laid out for the recursion."""
        return pack(self.function(theta))

    def differentiator(self, theta: Array, columns: int, tape: Tape) -> Differentiator:
        """The derivatives at `theta`, in all of θ and in what `tape` feeds back."""
        f = self.function(theta)

        def differentiate(signals: Array, first: int, J: Array) -> Array:
            z = tape.lags.gather(signals, first + np.arange(len(J)))
            terms = monomials(f.factors, z - f.center)
            J[:, :, :columns] = 0
            for o, (steps, at) in enumerate(zip(self.directions, self._blocks, strict=True)):
                J[:, o, at] = terms @ steps / self.scale[o]
            return f.jacobian(z).compress(tape.fed_back, 2) / self.scale[:, None]

        return differentiate
