"""Standard errors of whatever is computed from a model, and confidence bands on its branches.

Data cannot fix the scale of v_i or w_i, nor tell a straight line in g_i from the same line in c
and A. Uncertainty is therefore stated for quantities that none of this changes. Nor can data fix
the basis of hidden states, which `state_basis` holds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.analysis.branch_derivatives import BranchDerivatives
from decoupled_narx.analysis.complexity import Information, measure_information
from decoupled_narx.analysis.correlations import normal_quantile
from decoupled_narx.analysis.covariance import covariance_root
from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Records
from decoupled_narx.fitting.parameters import DecoupledParameters
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.narx import Model

_POINTS = 1000
_GRID = 101
_STEP = 1e-5


class Band(NamedTuple):
    """A branch's `value` at each `x`, with the `lower` and `upper` limits of its shape."""

    x: Array
    value: Array
    lower: Array
    upper: Array


@dataclass(frozen=True, eq=False, repr=False)
class Uncertainty:
    """How well the training data fix a model. `uncertainty` gives one.

    Attributes
    ----------
    model : Model
    points : ndarray of shape (N, m)
        A sample of the training regressors.
    """

    model: Model
    points: Array
    _known: Information
    _root: Array

    def __repr__(self) -> str:
        return f"Uncertainty({self.model!r})"

    def standard_error(self, quantity: Callable[[Model], ArrayLike]) -> Array:
        """The standard error of ``quantity(model)``, to first order and in the quantity's shape.

        The quantity must be real and smooth, and must not depend on how the branches are scaled:
        a simulated output, a pole's size or an equilibrium, for example. Hidden states are taken
        in the basis that `estimates` describes.
        """
        theta, (axes, sizes) = self._known.theta, self._principal_axes

        def at(values: Array) -> Array:
            f = self._known.parameters.function(values)
            return np.asarray(quantity(replace(self.model, function=f)))

        variance = np.zeros(at(theta).shape)
        for step, size in zip(_STEP * axes.T, sizes, strict=True):
            change = np.abs(at(theta + step) - at(theta - step))  # poles are complex
            variance += (change * size / (2 * _STEP)) ** 2
        return np.sqrt(variance)

    @cached_property
    def estimates(self) -> dict[str, Array]:
        """The parameters to which `standard_errors` belong.

        For a coupled model they are its "coefficients". For a decoupled one they are "c" and "A",
        with each branch's best straight line moved into them, and "V" and "W", whose columns are
        scaled to have 1 as their largest entry.

        With hidden states they hold in this model's basis only. Their errors compare them with the
        true system in that basis whose states come closest to this model's on the training data.
        """
        return self._parameters(self.model.function)

    @cached_property
    def standard_errors(self) -> dict[str, Array]:
        """The standard errors of `estimates`."""
        f = self.model.function
        if f.kind == "decoupled":
            changes = self._derivatives.of_parameters(f, self._root)
            return {name: np.linalg.norm(own, axis=-1) for name, own in changes.items()}
        # The coefficients are linear in θ, so differences of any length are exact.
        function, theta = self._known.parameters.function, self._known.theta
        at_theta, variance = self._parameters(function(theta))["coefficients"], np.zeros(())
        for step in self._root.T:
            change = self._parameters(function(theta + step))["coefficients"] - at_theta
            variance = variance + change**2
        return {"coefficients": np.sqrt(variance)}

    def bands(self, level: float = 0.95) -> list[Band]:
        """A band for each branch, which holds its true shape at each x with probability `level`.

        The shape is what is left of g_i without its best straight line through the training data,
        as a function of x_i with the same mean and spread.
        """
        f = self.model.function
        if f.kind == "coupled":
            raise ValueError("a coupled model has no branches; see `standard_errors`")
        quantile = normal_quantile(level)
        return [self._band(f, i, quantile) for i in range(len(f.branches))]

    def _band(self, f: DecoupledFunction, i: int, quantile: float) -> Band:
        x = self.points @ f.V[:, i]
        grid = np.linspace(x.min(), x.max(), _GRID)
        changes = self._derivatives.of_shape(i, (grid - x.mean()) / (x.std() or 1), self._root)
        # θ holds the branch for a column of W of unit length, or of ones for a single output.
        size = np.linalg.norm(f.W[:, i] / self._known.parameters.scale) or np.inf
        value, width = f.branches[i](grid), quantile * np.linalg.norm(changes, axis=1) / size
        return Band(grid, value, value - width, value + width)

    @cached_property
    def _derivatives(self) -> BranchDerivatives:
        parameters = self._known.parameters
        assert isinstance(parameters, DecoupledParameters)
        return BranchDerivatives(parameters, self._known.theta, self.points)

    @cached_property
    def _principal_axes(self) -> tuple[Array, Array]:
        """The axes (p, k) of θ's covariance, and the standard deviation along each."""
        axes, sizes, _ = np.linalg.svd(self._root, full_matrices=False)
        return axes, sizes

    def _parameters(self, f: StaticMap) -> dict[str, Array]:
        return f.identifiable_parameters(self.points, like=self.model.function)


def uncertainty(model: Model, records: Records) -> Uncertainty:
    """How well `records`, the data that `model` was fitted to, fix that model.

    This is the uncertainty that noise causes, white or coloured. It leaves out the bias of a wrong
    structure, and takes no credit for shrinkage. The memory elements' own parameters count as
    known.
    """
    matched = model.matched(records)
    known, segments = measure_information(model, matched), model.trace(matched)
    points = segments.regressors(segments.sample(_POINTS))
    return Uncertainty(model, points, known, covariance_root(known, model, matched))
