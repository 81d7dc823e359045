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

from decoupled_narx.analysis.complexity import Information, measure_information
from decoupled_narx.analysis.correlations import normal_quantile
from decoupled_narx.analysis.covariance import covariance_root
from decoupled_narx.base.arrays import Array
from decoupled_narx.data.record import Records
from decoupled_narx.fitting.parameters import DecoupledParameters, Parts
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
        return self._spread(lambda f: np.asarray(quantity(replace(self.model, function=f))))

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
        flat = self._spread(lambda f: np.concatenate([*self._parameters(f).values()], axis=None))
        parts = np.split(flat, np.cumsum([values.size for values in self.estimates.values()]))
        named = zip(self.estimates.items(), parts, strict=False)
        return {name: part.reshape(values.shape) for (name, values), part in named}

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
        """A branch's shape depends on its own entries of θ alone, so only they are varied."""
        parameters, theta = self._known.parameters, self._known.theta
        assert isinstance(parameters, DecoupledParameters)
        a, C, U, W = parameters.split(np.arange(len(theta), dtype=np.float64))
        alone, entries = parameters.with_branches(Parts(a, C[[i]], U[[i]], W[:, [i]]))
        own = entries[a.size :].astype(np.int64)
        x = self.points @ f.V[:, [i]]
        grid = np.linspace(x.min(), x.max(), _GRID)
        standard = (grid[:, None] - x.mean()) / _spread_or_one(x)
        weights = f.W[:, i] / parameters.scale**2
        weights /= weights @ f.W[:, i] or 1

        def shape(values: Array) -> Array:
            other = alone.function(np.concatenate([theta[: a.size], values]))
            return weights @ other.W * branch_shapes(other, self.points, standard)[:, 0]

        value = f.branches[i](grid)
        width = quantile * _deviation(shape, theta[own], self._root[own])
        return Band(grid, value, value - width, value + width)

    def _spread(self, quantity: Callable[..., Array]) -> Array:
        """The standard deviation of a function of the map."""
        function = self._known.parameters.function
        return _deviation(lambda theta: quantity(function(theta)), self._known.theta, self._root)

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


def branch_shapes(f: DecoupledFunction, points: Array, standard: Array) -> Array:
    """Each branch less its best line at `points`, `standard` (N, r) spreads from the mean x_i."""
    x = points @ f.V
    intercepts, slopes = f.branch_lines(points)
    grid = x.mean(axis=0) + _spread_or_one(x) * standard
    values = [g(at) for g, at in zip(f.branches, grid.T, strict=True)]
    return np.reshape(values, grid.T.shape).T - intercepts - slopes * grid


def _deviation(quantity: Callable[[Array], Array], theta: Array, root: Array) -> Array:
    """The standard deviation of ``quantity(theta)``, where ``root @ root.T`` is θ's covariance."""
    axes, sizes, _ = np.linalg.svd(root, full_matrices=False)
    variance = np.zeros(np.shape(quantity(theta)))
    for step, size in zip(_STEP * axes.T, sizes, strict=True):
        change = np.abs(quantity(theta + step) - quantity(theta - step))  # poles are complex
        variance += (change * size / (2 * _STEP)) ** 2
    return np.sqrt(variance)


def _spread_or_one(x: Array) -> Array:
    spread = x.std(axis=0)
    return np.where(spread > 0, spread, 1)
