"""Any model in innovations form: ``x⁺ = F(x, u, e)`` and ``y = h(x, u) + e``.

The state x lists the model's hidden states, and then a shift register: the past outputs, inputs and
one-step errors e, channel by channel, each from t-1 back to that channel's longest lag.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, Indices, real_array
from decoupled_narx.base.limits import check_limit
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.equilibrium import default_start
from decoupled_narx.model.stability import MAX_DENSE_STATES
from decoupled_narx.simulation.running import Simulator


class Matrices(NamedTuple):
    """A linear model in innovations form: ``x⁺ = A x + B u + K e`` and ``y = C x + D u + e``."""

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array


@dataclass(frozen=True, eq=False)
class StateSpace:
    """A model's state, and the two functions of its innovations form.

    With e = 0 they give the free run. With e = measured y − h(x, u) they are the one-step
    predictor.

    Attributes
    ----------
    model : Model

    Examples
    --------
    >>> from decoupled_narx import DecoupledFunction, Model
    >>> form = StateSpace(Model(Lags.of(1, [2]), DecoupledFunction.affine([[0.5, 1.0]])))
    >>> form.names
    ['y(t-1)', 'u(t-1)', 'u(t-2)']
    >>> form.step([2.0, 3.0, 4.0], 5.0)
    array([5., 5., 3.])
    """

    model: Definition

    def __len__(self) -> int:
        return len(self.layout)

    @cached_property
    def layout(self) -> Lags:
        """The `channel` of [x, y, u, e] and the `delay` of each entry of the state."""
        lags = self.model.lags
        outputs, inputs, noise = (
            tuple(tuple(range(1, max(own, default=0) + 1)) for own in channels)
            for channels in (lags.outputs, lags.inputs, lags.noise)
        )
        return replace(lags, outputs=outputs, inputs=inputs, noise=noise)

    @property
    def names(self) -> list[str]:
        """What each entry of the state is, such as ``x1(t)`` or ``y(t-1)``."""
        return self.layout.labels(self.model.input_names, self.model.output_names)

    @cached_property
    def regressor_sources(self) -> Indices:
        """Where each regressor lies in the state followed by the present inputs, [x, u]."""
        lags = self.model.lags
        past = np.searchsorted(self.layout.channel, lags.channel) + lags.delay - 1
        present = len(self) + lags.channel - lags.input_columns.start
        return np.where(lags.delay > 0, past, present)

    @cached_property
    def state_sources(self) -> Indices:
        """Where each entry of x⁺ lies in the state followed by the channels of the present sample.

        Those are the next hidden states, y, u and e.
        """
        older = np.arange(len(self)) - 1
        return np.where(self.layout.delay > 1, older, len(self) + self.layout.channel)

    def advance(
        self, f: Callable[[Array], ArrayLike], x: Array, u: Array, e: Array
    ) -> tuple[Array, Array]:
        """The next state and the outputs, where `f` stands for the model's map.

        The entries of `x`, `u` and `e` may be numbers, rows of a matrix or symbols.
        """
        computed = np.asarray(f(np.concatenate([x, u])[self.regressor_sources]))
        hidden, y = computed[: self.layout.states], computed[self.layout.output_columns] + e
        return np.concatenate([x, hidden, y, u, e])[self.state_sources], y

    def output(self, x: ArrayLike, u: ArrayLike = ()) -> Array:
        """h: the outputs (n,) that the state `x` and the present inputs `u` predict."""
        return self._advance_numbers(x, u, None)[1]

    def step(self, x: ArrayLike, u: ArrayLike = (), e: ArrayLike | None = None) -> Array:
        """F: the state after `x`, given the present inputs `u` and the innovations `e`, if any."""
        return self._advance_numbers(x, u, e)[0]

    def initial_state(self, u: ArrayLike | None = None) -> Array:
        """The state from which ``model.simulate`` starts without `y_init`, if `u` comes first.

        It is zero unless training never came near zero. `u` is by default the training mean.
        """
        inputs = None if u is None else as_vector(u, "u", self.layout.n_inputs)
        return default_start(self.model, inputs).signals[self.layout.channel]

    def state_after(self, record: Record) -> Array:
        """The state from which ``model.simulate`` goes on when `record` holds its first rows.

        Hidden states are estimated from the end of the record.
        """
        model, longest = self.model, self.layout.longest
        (record,) = model.matched([record])
        if np.isnan(record.inputs[len(record) - longest :]).any():
            raise ValueError(f"the record lacks some of its last {longest} inputs")
        simulator = Simulator(model)
        signals = simulator.state_after(simulator.with_start(record))
        return signals[-self.layout.delay, self.layout.channel]

    def matrices(self, slopes: Array) -> Matrices:
        """The linear form in which the map's Jacobian is `slopes` (n, m)."""
        s, n, k = len(self), self.layout.n_outputs, self.layout.n_inputs
        check_limit(s, MAX_DENSE_STATES, "states", "use shorter lags")
        # Each row is a signal as a combination of [x, u, e].
        x, u, e = np.split(np.eye(s + k + n), [s, s + k])
        following, y = self.advance(lambda z: slopes @ z, x, u, e)
        A, B, K = np.split(following, [s, s + k], axis=1)
        return Matrices(A, B, y[:, :s], y[:, s : s + k], K)

    def _advance_numbers(
        self, x: ArrayLike, u: ArrayLike, e: ArrayLike | None
    ) -> tuple[Array, Array]:
        n = self.layout.n_outputs
        state, inputs = as_vector(x, "x", len(self)), as_vector(u, "u", self.layout.n_inputs)
        errors = np.zeros(n) if e is None else as_vector(e, "e", n)
        return self.advance(self.model.function, state, inputs, errors)


def as_vector(values: ArrayLike, name: str, size: int) -> Array:
    """Check that `values` are `size` real numbers; one may be given bare."""
    vector = np.atleast_1d(real_array(values, name))
    if vector.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},), not {vector.shape}")
    return vector
