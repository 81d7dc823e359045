"""Where a model can rest, and the linear model that holds near such a point."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decoupled_narx.base.arrays import Array, real_array
from decoupled_narx.base.console import for_console
from decoupled_narx.model import stability
from decoupled_narx.model.equilibrium import Balance
from decoupled_narx.model.response import close_loop, filter_response, input_gains, memory_gains
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import Matrices, StateSpace, as_vector


@dataclass(frozen=True, eq=False, repr=False)
class Linearization:
    """A model near constant inputs and outputs, in deviations from them.

    Its innovations form is ``x⁺ = A x + B u + K e`` and ``y = C x + D u + e``, where K is the
    Kalman gain and x is the state of `StateSpace`.

    Hysteresis has one slope for each direction. This is the one after a reversal: the inputs have
    come straight from their origins to `u`, and turn back by a little. Stops then stick, Bouc-Wen
    elements have their unloading slope, and peaks and path lengths are held.

    Attributes
    ----------
    model : Model
        The model that was linearised.
    u, y : ndarray of shapes (inputs,) and (outputs,)
        The operating point.
    states : ndarray of shape (states,)
        The hidden states there, if the model has any.
    """

    model: Model
    u: Array
    y: Array
    states: Array = field(default_factory=lambda: np.empty(0))

    def __repr__(self) -> str:
        names, values = self.model.input_names + self.model.output_names, (*self.u, *self.y)
        point = ", ".join(f"{name}={value:.6g}" for name, value in zip(names, values, strict=True))
        verdict = "stable" if self.is_stable else "not stable"
        return for_console(f"Linearization({point}, {verdict})")

    @cached_property
    def slopes(self) -> Array:
        """The map's Jacobian (hidden states + outputs, regressors): the linear coefficients."""
        return self.model.function.jacobian(self._signals[self.model.lags.channel])

    @property
    def drift(self) -> Array:
        """How far the outputs move from `y` in one step; zero at an equilibrium."""
        lags = self.model.lags
        return self.model.function(self._signals[lags.channel])[lags.output_columns] - self.y

    @property
    def x(self) -> Array:
        """The state of `StateSpace` at the operating point: `states`, then the past samples."""
        return self._signals[StateSpace(self.model).layout.channel]

    @property
    def memory(self) -> Array:
        """The values of the memory elements at the operating point, if the model has any."""
        return self._signals[self.model.lags.memory_columns].copy()

    @cached_property
    def _signals(self) -> Array:
        return _balance(self.model, self.u).signals(np.concatenate([self.states, self.y]))

    @cached_property
    def matrices(self) -> Matrices:
        """A, B, C, D and K as a named tuple."""
        gains = memory_gains(self.model.lags, self.memory)
        return StateSpace(self.model).matrices(self.slopes, gains)

    A = property(lambda self: self.matrices.A, doc="The transition matrix (states, states).")
    B = property(lambda self: self.matrices.B, doc="The input matrix (states, inputs).")
    C = property(lambda self: self.matrices.C, doc="The output matrix (outputs, states).")
    D = property(lambda self: self.matrices.D, doc="The feedthrough (outputs, inputs).")
    K = property(lambda self: self.matrices.K, doc="The Kalman gain (states, outputs).")

    @cached_property
    def poles(self) -> NDArray[np.complex128]:
        """The poles in the z-plane, largest first, without those that only delay a signal."""
        lags = self.model.lags
        found = stability.poles(self.slopes, lags)
        count = lags.states + sum(max(own, default=0) for own in lags.outputs)
        return found[np.argsort(-np.abs(found), kind="stable")][:count]

    @property
    def is_stable(self) -> bool:
        """Whether small deviations die out. Along a continuum of equilibria they do not."""
        return stability.is_stable(self.slopes, self.model.lags)

    @property
    def integrates(self) -> bool:
        """Whether there is a pole at 1, as there is along a continuum of equilibria."""
        return bool((np.abs(self.poles - 1) <= stability.MARGIN).any())

    def frequency_response(self, frequencies: ArrayLike) -> NDArray[np.complex128]:
        """The complex gains (frequencies, outputs, inputs); NaN at a pole.

        `frequencies` are in cycles per unit of the model's `dt`, or per sample if it has none.
        """
        lags = self.model.lags
        cycles = real_array(frequencies, "frequencies").ravel() * (self.model.dt or 1)
        gains = close_loop(filter_response(lags, self.slopes, cycles))
        return input_gains(lags, gains, self.memory)[:, lags.output_columns]


def equilibria(model: Model, u: ArrayLike = ()) -> list[Linearization]:
    """The outputs at which a model rests under constant inputs, from the lowest up.

    They are found by Newton's method from 256 starts, in and far around the training range. Memory
    elements stand where a straight move from their origins to `u` leaves them.

    Parameters
    ----------
    model : Model
    u : float or array_like of shape (inputs,)
        The inputs; nothing for a time series.

    Returns
    -------
    list of Linearization
        One for each equilibrium; see its `y`, `states` and `is_stable`. A continuum is represented
        by its point nearest the training mean, and there `integrates` is true.
    """
    inputs = as_vector(u, "u", model.lags.n_inputs)
    found = [_linearize_at(model, inputs, rest) for rest in _balance(model, inputs).solutions()]
    return sorted(found, key=lambda point: (*point.y, *point.states))


def linearize(
    model: Model, u: ArrayLike | None = None, y: ArrayLike | None = None
) -> Linearization:
    """The linear model that holds near an operating point.

    Parameters
    ----------
    model : Model
    u : float or array_like of shape (inputs,), optional
        The constant inputs. A linear model needs none.
    y : float or array_like of shape (outputs,), optional
        The constant outputs, which need not be an equilibrium (see `Linearization.drift`). By
        default they are the only equilibrium, or the only stable one. An output that integrates
        is put at its training mean, since its level changes nothing. Hidden states are put where
        the model moves least in one step.

    Examples
    --------
    >>> from decoupled_narx import DecoupledFunction, Lags
    >>> lag = linearize(Model(Lags.of(1, [1]), DecoupledFunction.affine([[0.5, 1.0]])))
    >>> lag.poles, lag.frequency_response(0.0).item()
    (array([0.5+0.j]), (2+0j))
    """
    f, lags = model.function, model.lags
    if u is None and lags.n_inputs and (lags.elements or not f.is_affine):
        raise ValueError("a nonlinear model needs an operating point: give its inputs as u")
    inputs = np.zeros(lags.n_inputs) if u is None else as_vector(u, "u", lags.n_inputs)
    if y is not None:
        outputs = as_vector(y, "y", lags.n_outputs)
        return Linearization(model, inputs, outputs, _solve_states(model, inputs, outputs))
    found = equilibria(model, inputs)
    found = [point for point in found if point.is_stable] or found
    if len(found) == 1:
        return found[0]
    if not found and (f.is_affine or stability.find_integrators(f, lags)):
        return _linearize_at(model, inputs, _balance(model, inputs).search()[0])
    levels = "; ".join(", ".join(f"{value:.6g}" for value in point.y) for point in found[:10])
    reason = f"several equilibria ({levels})" if found else "no equilibrium"
    raise ValueError(f"the model has {reason} at this input, so give the outputs as y")


def _linearize_at(model: Model, u: Array, computed: Array) -> Linearization:
    """The linearisation where the map's outputs, hidden states first, are `computed`."""
    lags = model.lags
    return Linearization(model, u, computed[lags.output_columns], computed[: lags.states])


def _solve_states(model: Model, u: Array, y: Array) -> Array:
    """The hidden states with which the model comes closest to resting at `u` and `y`."""
    if model.lags.states == 0:
        return np.empty(0)
    return _balance(model, u, held=y).minimize_drift()[: model.lags.states]


def _balance(model: Model, u: Array, held: Array | None = None) -> Balance:
    return Balance(model.function, model.lags, model.coverage, u, held)
