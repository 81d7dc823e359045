"""Any model in innovations form: ``x⁺ = F(x, u, e)`` and ``y = h(x, u) + e``.

The state x lists the model's hidden states, and then a shift register: the past outputs, inputs,
memory elements and one-step errors e, channel by channel, each from t-1 back to that channel's
longest lag. An element and the input that drives it are always there at t-1.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, Indices, plain_sample, real_array
from decoupled_narx.base.limits import check_limit
from decoupled_narx.data.lags import ChannelLags, Lags
from decoupled_narx.data.memory import NUMBERS, Operations
from decoupled_narx.data.record import Record
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.equilibrium import default_start
from decoupled_narx.model.stability import MAX_DENSE_STATES
from decoupled_narx.simulation.element_steps import pack_elements
from decoupled_narx.simulation.evaluator import arrange_for_simd, arrange_outputs, pack
from decoupled_narx.simulation.running import Simulator
from decoupled_narx.simulation.state_step import complete_sample


class Matrices(NamedTuple):
    """A linear model in innovations form: ``x⁺ = A x + B u + K e`` and ``y = C x + D u + e``."""

    A: Array
    B: Array
    C: Array
    D: Array
    K: Array


class _Cells(NamedTuple):
    """Places in the state followed by the channels of the present sample."""

    state: slice
    outputs: slice
    inputs: slice
    errors: slice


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
        """The `channel` of [x, y, u, m, e] and the `delay` of each entry of the state."""
        lags = self.model.lags
        drivers = {element.input for element in lags.elements}
        inputs = [(*own, 1) if i in drivers else own for i, own in enumerate(lags.inputs)]
        return replace(
            lags,
            outputs=_fill_lags(lags.outputs),
            inputs=_fill_lags(inputs),
            memory=_fill_lags([(*own, 1) for own in lags.memory]),
            noise=_fill_lags(lags.noise),
        )

    @property
    def names(self) -> list[str]:
        """What each entry of the state is, such as ``x1(t)`` or ``y(t-1)``."""
        return self.layout.labels(self.model.input_names, self.model.output_names)

    @cached_property
    def regressor_sources(self) -> Indices:
        """Where each regressor lies in [x, u, m]: the state, the present inputs and elements."""
        lags = self.model.lags
        past = np.searchsorted(self.layout.channel, lags.channel) + lags.delay - 1
        present = len(self) + lags.channel - lags.input_columns.start
        return np.where(lags.delay > 0, past, present)

    @cached_property
    def regressor_cells(self) -> Indices:
        """Where each regressor lies in the state followed by the channels of the present sample."""
        lags = self.model.lags
        return np.where(lags.delay > 0, self.regressor_sources, len(self) + lags.channel)

    @cached_property
    def state_sources(self) -> Indices:
        """Where each entry of x⁺ lies in the state followed by the channels of the present sample.

        Those are the next hidden states, y, u, m and e.
        """
        older = np.arange(len(self)) - 1
        return np.where(self.layout.delay > 1, older, len(self) + self.layout.channel)

    def step_elements(self, x: Any, u: Any, using: Operations = NUMBERS) -> list[Any]:
        """The present value of each memory element, from the state `x` and the inputs `u`.

        Their entries are of the kind that the operations in `using` take.
        """
        pairs = zip(self.layout.elements, self._element_sources, strict=True)
        return [own.step(x[value], x[last], u[own.input], using) for own, (value, last) in pairs]

    def advance(
        self,
        f: Callable[[Array], ArrayLike],
        x: Array,
        u: Array,
        e: Array,
        using: Operations = NUMBERS,
    ) -> tuple[Array, Array]:
        """The next state and the outputs, where `f` stands for the model's map.

        The entries of `x`, `u` and `e` are numbers, or symbols that the operations in `using` take.
        """
        m = np.fromiter(self.step_elements(x, u, using), dtype=x.dtype)
        return self._advance_with(f, x, u, m, e)

    def output(self, x: ArrayLike, u: ArrayLike = ()) -> Array:
        """h: the outputs (n,) that the state `x` and the present inputs `u` predict."""
        return self._complete_sample(x, u, None)[self._cells.outputs].copy()

    def step(self, x: ArrayLike, u: ArrayLike = (), e: ArrayLike | None = None) -> Array:
        """F: the state after `x`, given the present inputs `u` and the innovations `e`, if any."""
        return self._complete_sample(x, u, e)[self.state_sources]

    def initial_state(self, u: ArrayLike | None = None) -> Array:
        """The state from which ``model.simulate`` starts without `y_init`, if `u` comes first.

        It is zero unless training never came near zero. `u` is by default the training mean.
        Memory elements start virgin, with their input at its origin.
        """
        inputs = None if u is None else as_vector(u, "u", self.layout.n_inputs)
        return default_start(self.model, inputs).signals[self.layout.channel]

    def state_after(self, record: Record) -> Array:
        """The state from which ``model.simulate`` goes on when `record` holds its first rows.

        Hidden states are estimated from the end of the record. Memory elements follow all of it.
        """
        model, longest = self.model, self.layout.longest
        (record,) = model.matched([record])
        if np.isnan(record.inputs[len(record) - longest :]).any():
            raise ValueError(f"the record lacks some of its last {longest} inputs")
        simulator = Simulator(model)
        signals = simulator.state_after(simulator.with_start(record))
        return signals[-self.layout.delay, self.layout.channel]

    def matrices(self, slopes: Array, memory_gains: Array | None = None) -> Matrices:
        """The linear form in which the map's Jacobian is `slopes` (n, m).

        The memory elements are ``memory_gains @ u``; without `memory_gains` they stand still.
        """
        s, n, k = len(self), self.layout.n_outputs, self.layout.n_inputs
        check_limit(s, MAX_DENSE_STATES, "states", "use shorter lags")
        # Each row is a signal as a combination of [x, u, e].
        x, u, e = np.split(np.eye(s + k + n), [s, s + k])
        if memory_gains is None:
            memory_gains = np.zeros((len(self.layout.elements), k))
        following, y = self._advance_with(lambda z: slopes @ z, x, u, memory_gains @ u, e)
        A, B, K = np.split(following, [s, s + k], axis=1)
        return Matrices(A, B, y[:, :s], y[:, s : s + k], K)

    @cached_property
    def _element_sources(self) -> list[list[int]]:
        """Where each element and its input lie in the state, at t-1."""
        layout = self.layout
        newest = np.searchsorted(layout.channel, np.arange(layout.n_channels)).tolist()
        inputs, values = newest[layout.input_columns], newest[layout.memory_columns]
        return [[at, inputs[own.input]] for at, own in zip(values, layout.elements, strict=True)]

    def _advance_with(
        self, f: Callable[[Array], ArrayLike], x: Array, u: Array, m: Array, e: Array
    ) -> tuple[Array, Array]:
        """`advance` with the present elements `m`. The entries may also be rows of a matrix."""
        computed = np.asarray(f(np.concatenate([x, u, m])[self.regressor_sources]))
        hidden, y = computed[: self.layout.states], computed[self.layout.output_columns] + e
        return np.concatenate([x, hidden, y, u, m, e])[self.state_sources], y

    def _complete_sample(self, x: ArrayLike, u: ArrayLike, e: ArrayLike | None) -> Array:
        """The state `x`, followed by all the channels of the present sample."""
        at = self._cells
        cells, given = np.zeros(at.errors.stop), [(x, "x", at.state), (u, "u", at.inputs)]
        if e is not None:
            given.append((e, "e", at.errors))
        for values, name, where in given:
            size = where.stop - where.start
            sample = plain_sample(values, size)
            cells[where] = as_vector(values, name, size) if sample is None else sample
        if not complete_sample(cells, *self._step_arguments):
            for _, name, where in given:
                real_array(cells[where], name)  # raises, naming the value that is not finite
        return cells

    @cached_property
    def _cells(self) -> _Cells:
        size, layout = len(self), self.layout
        outputs, inputs = layout.output_columns, layout.input_columns
        end = size + layout.n_channels
        return _Cells(
            slice(0, size),
            slice(size + outputs.start, size + outputs.stop),
            slice(size + inputs.start, size + inputs.stop),
            slice(end - layout.n_outputs, end),
        )

    @cached_property
    def _step_arguments(self) -> tuple[Any, ...]:
        """All that `complete_sample` takes after the cells."""
        f, lags = pack(self.model.function), self.model.lags
        return (
            len(self),
            lags.n_outputs,
            self.regressor_cells,
            np.array(self._element_sources, dtype=np.int64).reshape(-1, 2),
            *pack_elements(lags.elements).rules,
            f.center,
            *arrange_for_simd(f.inner, f.pieces, f.shapes),
            arrange_outputs(f.W),
            f.W,
            f.pieces,
            f.shapes,
            f.factors,
            f.coefficients,
        )


def _fill_lags(channels: Sequence[tuple[int, ...]]) -> ChannelLags:
    """Every lag from 1 to the longest of each of `channels`."""
    return tuple(tuple(range(1, max(own, default=0) + 1)) for own in channels)


def as_vector(values: ArrayLike, name: str, size: int) -> Array:
    """Check that `values` are `size` real numbers; one may be given bare."""
    vector = np.atleast_1d(real_array(values, name))
    if vector.shape != (size,):
        raise ValueError(f"{name} must have shape ({size},), not {vector.shape}")
    return vector
