"""The squared error along segments, and its exact normal equations.

The unknowns are the map's parameters θ, then optionally the state of each segment: the outputs in
its given rows, as offsets from the measured ones. The sensitivities obey
``J_t = ∂f/∂θ + Σ_l ∂f/∂y(t−l) · J_{t−l}``, with the errors e in place of y for a noise model.
They are computed in blocks of rows, and J is never stored.

A segment that continues another is tied to it by `continuity` times the squared mismatch of their
states. That makes the state block of JᵀJ banded, so multiple shooting stays linear in the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.base.compilation import compiled
from decoupled_narx.optimize.equations import BorderedEquations, NormalEquations
from decoupled_narx.optimize.solver import Point
from decoupled_narx.simulation.evaluator import PackedMap
from decoupled_narx.simulation.recursion import Run, run
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import (
    Differentiator,
    Feedback,
    keep_counted,
    propagate,
)

_BLOCK_ENTRIES = 1 << 17  # a block of J stays in the cache
_MOST_STATES = 1000  # a longer history stays as it was measured


class Parameters(Protocol):
    """A static map as a function of a vector θ."""

    @property
    def scale(self) -> Array:
        """The unit in which each output's error is measured."""

    def __len__(self) -> int: ...

    def pack(self, theta: Array) -> PackedMap:
        """The map at `theta`, laid out for the recursion."""

    def differentiator(self, theta: Array, columns: int, segments: Segments) -> Differentiator:
        """The derivatives at `theta`, in the first `columns` of θ and in what is fed back."""


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The sum of squared errors along segments, as a problem for the solver."""

    segments: Segments
    parameters: Parameters
    free_states: bool = False
    continuity: float = 1.0

    @cached_property
    def _state(self) -> tuple[Indices, Indices]:
        """The delay and the output channel of each entry of a segment's state."""
        channels = self.segments.lags.outputs if self.free_states else ()
        if sum(max(lags, default=0) for lags in channels) > _MOST_STATES:
            channels = ()
        pairs = [(k + 1, o) for o, lags in enumerate(channels) for k in range(max(lags, default=0))]
        delay, channel = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return delay, channel

    @cached_property
    def _state_rows(self) -> Indices:
        return self.segments.bounds[:-1, None] + self.segments.lags.longest - self._state[0]

    @cached_property
    def _ties(self) -> tuple[Indices, Indices]:
        """The segments that continue another, and the rows in which that one left its state."""
        tied = np.flatnonzero(self.segments.continues)
        return tied, self.segments.bounds[tied, None] - self._state[0]

    @cached_property
    def _state_cells(self) -> tuple[Indices, Indices, Array]:
        """Where each state lies in the flat signals and in the flat outputs, and its unit."""
        rows, channel = self._state_rows.ravel(), np.tile(self._state[1], len(self._state_rows))
        widths = self.segments.signals.shape[1], self.segments.lags.n_outputs
        return (
            rows * widths[0] + channel,
            rows * widths[1] + channel,
            self.parameters.scale[channel],
        )

    @cached_property
    def _layout(self) -> Feedback:
        segments, lags = self.segments, self.segments.lags
        entry = np.full(segments.targets.shape, -1, dtype=np.int32)
        entry[self._state_rows, self._state[1]] = np.arange(len(self._state[0]))
        delay, source = lags.delay[segments.fed_back], lags.source[segments.fed_back]
        gain = self.parameters.scale[source] * (
            (1 - segments.observer_gain) ** delay if segments.free else -1
        )
        return Feedback(segments.active, entry, delay, source, gain, segments.free)

    @property
    def n_states(self) -> int:
        """The number of unknowns after θ."""
        return self._state_rows.size

    def at_states(self, values: Array) -> Array:
        """The entries of `values` (rows, n) in whose places the states lie."""
        return values.take(self._state_cells[1])

    def run(self, x: Array) -> Run:
        """The recursion at the unknowns `x`."""
        p, (cells, outputs, unit) = len(x) - self.n_states, self._state_cells
        signals = self.segments.signals.copy()
        signals.ravel()[cells] = states = signals.take(cells) + x[p:] * unit
        signals.ravel()[cells + signals.shape[1] - self.segments.lags.n_outputs] = -x[p:] * unit
        done = run(self.parameters.pack(x[:p]), self.segments, signals)
        done.outputs.put(outputs, states)
        return done

    def errors(self, done: Run) -> Array:
        """The scaled errors (rows, n) of a run; NaN where they do not count."""
        return (self.segments.targets - done.outputs) / self.parameters.scale

    def __call__(self, x: Array) -> Point[BorderedEquations]:
        """The cost at the unknowns `x`."""
        done = self.run(x)
        cost = np.inf
        if done.diverged is None:
            cost = _sum_of_squares(self.segments.targets, done.outputs, self.parameters.scale)
            cost += np.sum(self._mismatch(done) ** 2) if len(self._ties[0]) else 0
        return Point(x, float(cost), lambda: self.equations(x, done))

    def _mismatch(self, done: Run) -> Array:
        (tied, left), channel = self._ties, self._state[1]
        gap = done.signals[self._state_rows[tied], channel] - done.signals[left, channel]
        return gap * (np.sqrt(self.continuity) / self.parameters.scale[channel])

    def equations(self, x: Array, done: Run, columns: int | None = None) -> BorderedEquations:
        """The normal equations at `x` in the first `columns` of θ, and in the states."""
        theta = x[: len(x) - self.n_states]
        p = len(theta) if columns is None else columns
        gram, local, handed_on = self._accumulate(theta, done, p)
        count, s, _ = local.shape
        # Each segment's columns of the state block: its own states, then the next segment's.
        blocks = np.zeros((count, 3 * s, s))
        tied, root = self._ties[0], self.continuity**0.5
        if len(tied) and s:
            ties = np.concatenate([root * handed_on, self._mismatch(done)[:, :, None]], axis=2)
            gram += np.tensordot(ties, ties, ([0, 1], [0, 1]))
            local[tied - 1] += ties[:, :, p:-1].transpose(0, 2, 1) @ ties
            blocks[tied - 1, s : 2 * s] = -root * ties[:, :, p:-1]
            ties[:, :, p:-1] = -root * np.eye(s)
            local[tied] -= root * ties
        blocks[:, :s] = local[:, :, p:-1]
        state = np.arange(s)
        band = blocks[:, np.arange(2 * s)[:, None] + state, state].transpose(1, 0, 2)
        return BorderedEquations(
            NormalEquations(gram[:p, :p], gram[:p, -1]),
            band.reshape(2 * s, count * s),
            local[:, :, :p].reshape(count * s, p),
            local[:, :, -1].ravel(),
        )

    def blocks(self, theta: Array, done: Run, p: int) -> Iterator[tuple[int, Array]]:
        """Each block's first row, and K = [J, errors] there, with `p` columns of θ in J.

        K has shape (rows, n, columns), and is overwritten by the next block.
        """
        layout, errors = self._layout, self.errors(done)
        differentiate = self.parameters.differentiator(theta, p, self.segments)
        (rows, n), width = errors.shape, p + len(self._state[0]) + 1
        memory = int(layout.delay.max(initial=0))
        block = min(max(_BLOCK_ENTRIES // (n * width), 2 * width // n, memory), rows)
        K = np.empty((memory + block, n, width))
        for first in range(0, rows, block):
            new = K[memory : memory + min(block, rows - first)]
            propagate(K, differentiate(done.signals, first, new), errors, first, p, *layout)
            K[:memory] = K[len(new) : len(new) + memory]
            yield first, new

    def _accumulate(self, theta: Array, done: Run, p: int) -> tuple[Array, Array, Array]:
        """KᵀK, its state rows for each segment, and J where a segment hands on its state."""
        (count, s), (tied, left), bounds = self._state_rows.shape, self._ties, self.segments.bounds
        n, width = self.segments.lags.n_outputs, p + s + 1
        gram, local = np.zeros((width, width)), np.zeros((count, s, width))
        handed_on = np.zeros((len(tied), s, p + s))
        for first, new in self.blocks(theta, done, p):
            if len(tied):
                stop = first + len(new)
                near = slice(*np.searchsorted(bounds[tied], [first, stop + s + 1]))
                tie, state = np.nonzero((left[near] >= first) & (left[near] < stop))
                row = left[near][tie, state] - first
                handed_on[near][tie, state] = new[row, self._state[1][state], :-1]
            flat, segment = new.reshape(-1, width), int(bounds.searchsorted(first, "right")) - 1
            counted, segment = keep_counted(flat, local, bounds, segment, first, n, p)
            product = counted.T @ counted
            gram += product
            if segment >= 0:
                local[segment] += product[p:-1]
        return gram, local, handed_on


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
