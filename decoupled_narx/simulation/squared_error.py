"""The squared error along segments, and its exact normal equations.

The unknowns are the map's parameters θ, then optionally the initial state of each segment: the
hidden states and fed-back outputs in its given rows, as offsets from the values that stand there.
JᵀJ is summed over blocks of rows, and J is never stored.

A segment that continues another is tied to it by `continuity` times the squared mismatch of their
states. That makes the state block of JᵀJ banded, so multiple shooting stays linear in the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from decoupled_narx.base import simd
from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled
from decoupled_narx.base.limits import LARGE_TABLE
from decoupled_narx.optimize.equations import BorderedEquations, NormalEquations
from decoupled_narx.optimize.solver import Point
from decoupled_narx.simulation.evaluator import PackedMap
from decoupled_narx.simulation.linear_runs import Stretches, find_stretches, sum_over_spectrum
from decoupled_narx.simulation.recursion import Run, run
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import (
    Layout,
    MapDerivatives,
    add_state_products,
    propagate,
)

_BLOCK_ENTRIES = 1 << 16  # a block of J and its direct derivatives stay in the cache
_MOST_STATES = 1000  # a longer history stays as it was measured


class Parameters(Protocol):
    """A static map as a function of a vector θ.

    For a map without branches or coupled terms, θ is a flat matrix whose rows, one for each output,
    weigh the same signals.
    """

    @property
    def scale(self) -> Array:
        """The unit of each of the map's outputs, hidden states first."""

    def __len__(self) -> int: ...

    def pack(self, theta: Array) -> PackedMap:
        """The map at `theta`, laid out for the recursion."""

    def derivatives(self, theta: Array, columns: int, segments: Segments) -> MapDerivatives:
        """The derivatives at `theta`, in the first `columns` of θ and in what is fed back."""


class Block(NamedTuple):
    """Rows [J, error], and the place of each error among the flattened errors (rows, n)."""

    K: Array
    cells: Indices


class _StateCells(NamedTuple):
    """Where the entries of all the initial states lie, one segment after another."""

    in_signals: Indices
    unit: Array
    is_measured: Mask
    in_errors: Indices  # of the measured ones, in the flat signals
    in_outputs: Indices  # of the measured ones, in the flat outputs


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The sum of squared errors along segments, as a problem for the solver."""

    segments: Segments
    parameters: Parameters
    free_states: bool = False
    continuity: float = 1.0

    @property
    def n_states(self) -> int:
        """The number of unknowns after θ."""
        return self._state_rows.size

    @property
    def output_scale(self) -> Array:
        """The unit in which each measured output's error is counted."""
        return self.parameters.scale[self.segments.lags.states :]

    @property
    def is_measured(self) -> Mask:
        """Which of the unknowns after θ are outputs, and not hidden states."""
        return self._state_cells.is_measured

    def run(self, x: Array) -> Run:
        """The recursion at the unknowns `x`."""
        p, cells = len(x) - self.n_states, self._state_cells
        signals, offsets = self.segments.signals.copy(), x[p:] * cells.unit
        states = signals.take(cells.in_signals) + offsets
        signals.put(cells.in_signals, states)
        signals.put(cells.in_errors, -offsets[cells.is_measured])
        done = run(self.parameters.pack(x[:p]), self.segments, signals)
        done.outputs.put(cells.in_outputs, states[cells.is_measured])
        return done

    def errors(self, done: Run) -> Array:
        """The scaled errors (rows, n) of a run; NaN where they do not count."""
        return (self.segments.targets - done.outputs) / self.output_scale

    def __call__(self, x: Array) -> Point[BorderedEquations]:
        """The cost at the unknowns `x`."""
        done = self.run(x)
        cost = np.inf
        if done.diverged is None:
            cost = _sum_of_squares(self.segments.targets, done.outputs, self.output_scale)
            if len(self._tied):
                cost += np.sum(self.mismatch(done) ** 2)
        if done.signals.size > LARGE_TABLE:  # the solver holds several points at a time
            return Point(x, float(cost), lambda: self.equations(x, self.run(x)))
        return Point(x, float(cost), lambda: self.equations(x, done))

    def mismatch(self, done: Run) -> Array:
        """The weighted gaps (tied segments, states) to where the segment before each one ended."""
        tied, (delay, source) = self._tied, self._state
        ends = done.signals[self.segments.bounds[tied, None] - delay, source]
        gaps = done.signals[self._state_rows[tied], source] - ends
        return gaps * (np.sqrt(self.continuity) / self.parameters.scale[source])

    def equations(self, x: Array, done: Run, columns: int | None = None) -> BorderedEquations:
        """The normal equations at `x` in the first `columns` of θ, and in the states."""
        theta = x[: len(x) - self.n_states]
        size = len(theta) if columns is None else columns
        derivatives = self.parameters.derivatives(theta, size, self.segments)
        gram, local, final_states = self._sum_products(theta, derivatives, done)
        p = derivatives.mixing.shape[1]
        count, s, _ = local.shape
        # Each segment's columns of the state block: its own states, then the next segment's.
        blocks = np.zeros((count, 3 * s, s))
        tied, root = self._tied, self.continuity**0.5
        if len(tied) and s:
            gaps = self.mismatch(done)[:, :, None]
            ties = np.concatenate([root * final_states[tied - 1], gaps], axis=2)
            gram += np.tensordot(ties, ties, ([0, 1], [0, 1]))
            local[tied - 1] += ties[:, :, p:-1].transpose(0, 2, 1) @ ties
            blocks[tied - 1, s : 2 * s] = -root * ties[:, :, p:-1]
            ties[:, :, p:-1] = -root * np.eye(s)
            local[tied] -= root * ties
        blocks[:, :s] = local[:, :, p:-1]
        state = np.arange(s)
        band = blocks[:, np.arange(2 * s)[:, None] + state, state].transpose(1, 0, 2)
        equations = BorderedEquations(
            NormalEquations(gram[:p, :p], gram[:p, -1]),
            band.reshape(2 * s, count * s),
            local[:, :, :p].reshape(count * s, p),
            local[:, :, -1].ravel(),
        )
        return (
            equations if derivatives.columns is None else equations.among(derivatives.columns, size)
        )

    def blocks(
        self,
        derivatives: MapDerivatives,
        done: Run,
        final_states: Array | None = None,
        states: Array | None = None,
    ) -> Iterator[Block]:
        """The errors that count, with J in the p columns of `derivatives` and in the state.

        Each block is overwritten by the next. `final_states` (segments, states, p + states) is
        filled with J of the state in which each segment ends. Given errors of the hidden `states`
        (rows, states), those count as the first outputs.
        """
        errors, lags, layout = self.errors(done), self.segments.lags, self._layout
        if states is not None:
            errors = np.hstack([states, errors])
        p = derivatives.mixing.shape[1]
        (rows, n), width = errors.shape, p + len(self._state[0]) + 1
        length = min(max(_BLOCK_ENTRIES // (n * width), 2 * width // n, 1), rows)
        direct, K = simd.zeros(length, width), simd.zeros(length * n, width)
        mixing = simd.zeros(lags.n_computed, width)
        mixing[:, :p] = derivatives.mixing
        ring = simd.zeros((lags.longest + 1) * len(mixing), width).reshape(-1, *mixing.shape)
        cells = np.empty(len(K), dtype=np.int64)
        finals = np.empty((0, 0, 0)) if final_states is None else final_states
        for first in range(0, rows, length):
            slopes = derivatives.evaluate(done.signals, first, direct[: rows - first])
            segment = int(self.segments.bounds.searchsorted(first, "right")) - 1
            count = propagate(
                K, cells, ring, finals, direct, mixing, slopes, errors, first, segment, p, layout
            )
            if count:
                yield Block(K[:count, :width], cells[:count])

    def _sum_products(
        self, theta: Array, derivatives: MapDerivatives, done: Run
    ) -> tuple[Array, Array, Array]:
        """What `_accumulate` gives, by way of the spectrum if that suits a linear map."""
        if self._stretches is not None:
            f = self.parameters.pack(theta)
            if len(f.pieces) == 0 and len(f.factors) == 0 and done.diverged is None:
                errors = self.errors(done)
                sums = sum_over_spectrum(
                    self._stretches, derivatives, len(theta), self._layout, done.signals, errors
                )
                if sums is not None:
                    return *sums, np.empty((0, 0, 0))
        return self._accumulate(derivatives, done)

    def _accumulate(self, derivatives: MapDerivatives, done: Run) -> tuple[Array, Array, Array]:
        """KᵀK, its rows of the state for each segment, and J of each segment's final state."""
        (count, s), p = self._state_rows.shape, derivatives.mixing.shape[1]
        gram, local = np.zeros((p + s + 1, p + s + 1)), np.zeros((count, s, p + s + 1))
        final_states = np.zeros((count if len(self._tied) else 0, s, p + s))
        first_cells = self.segments.bounds[1:] * self.segments.lags.n_outputs
        for K, cells in self.blocks(derivatives, done, final_states):
            product = K.T @ K
            gram += product
            first, last = first_cells.searchsorted(cells[[0, -1]], "right")
            if first == last:
                local[first] += product[p:-1]
            elif s:
                add_state_products(local, K, first_cells.searchsorted(cells, "right"), p)
        return gram, local, final_states

    @cached_property
    def _stretches(self) -> Stretches | None:
        return find_stretches(self.segments, len(self.parameters))

    @cached_property
    def _state(self) -> tuple[Indices, Indices]:
        """The delay and the channel of each entry of a segment's initial state."""
        lags = self.segments.lags
        orders = [1] * lags.states
        if self.segments.free:
            orders += [max(own, default=0) for own in lags.outputs]
        if not self.free_states or sum(orders) > _MOST_STATES:
            orders = []
        pairs = [(k + 1, channel) for channel, order in enumerate(orders) for k in range(order)]
        delay, channel = np.array(pairs, dtype=np.int64).reshape(-1, 2).T.copy()
        return delay, channel

    @cached_property
    def _state_rows(self) -> Indices:
        return self.segments.bounds[:-1, None] + self.segments.lags.longest - self._state[0]

    @cached_property
    def _tied(self) -> Indices:
        """The segments that continue another."""
        return np.flatnonzero(self.segments.continues)

    @cached_property
    def _state_cells(self) -> _StateCells:
        lags = self.segments.lags
        rows, channel = self._state_rows.ravel(), np.tile(self._state[1], len(self._state_rows))
        in_signals, is_measured = rows * lags.n_channels + channel, channel >= lags.states
        return _StateCells(
            in_signals,
            self.parameters.scale[channel],
            is_measured,
            in_signals[is_measured] + lags.n_channels - lags.n_computed,
            (rows * lags.n_outputs + channel - lags.states)[is_measured],
        )

    @cached_property
    def _layout(self) -> Layout:
        segments, lags, fed_back = self.segments, self.segments.lags, self.segments.fed_back
        gain = np.ones(len(lags))
        gain[lags.is_output] = (1 - segments.observer_gain) ** lags.delay[lags.is_output]
        gain[lags.is_noise] = -1
        source = lags.source[fed_back]
        return Layout(
            segments.active,
            segments.bounds,
            lags.delay[fed_back],
            source,
            gain[fed_back] * self.parameters.scale[source],
            lags.is_noise[fed_back],
            *self._state,
        )


@compiled
def _sum_of_squares(targets: Array, outputs: Array, scale: Array) -> float:
    total = 0.0
    for o in range(len(scale)):
        own = 0.0
        for t in range(len(targets)):
            error = targets[t, o] - outputs[t, o]
            own += 0.0 if np.isnan(error) else error * error
        total += own / scale[o] ** 2
    return total
