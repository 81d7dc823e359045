"""The squared error along a tape, and its exact normal equations.

The unknowns are the map's parameters θ, then optionally the state of each window: the outputs in
its given rows, as offsets from the measured ones. The sensitivities obey
``J_t = ∂f/∂θ + Σ_l ∂f/∂y(t−l) · J_{t−l}``, with the errors e in place of y for a noise model.
They are computed in blocks of rows, and J is never stored.

A window that continues another is tied to it by `continuity` times the squared mismatch of their
states. That makes the state block of JᵀJ banded, so multiple shooting stays linear in the rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled
from decoupled_narx.model.recursion import Packed, Run, run
from decoupled_narx.model.tape import Tape
from decoupled_narx.optimize.equations import BorderedEquations, NormalEquations
from decoupled_narx.optimize.solver import Point

_BLOCK_ENTRIES = 1 << 17  # a block of J stays in the cache
_MOST_STATES = 1000  # a longer history stays as it was measured

# Given the signals and the tape row at which a block begins, fills J (rows, n, ≥ columns) with the
# first columns of ∂f/∂θ, and returns ∂f/∂z (rows, n, fed back). f is in units of the output scale.
Differentiator = Callable[[Array, int, Array], Array]


class Parameters(Protocol):
    """A static map as a function of a vector θ."""

    @property
    def scale(self) -> Array:
        """The unit in which each output's error is measured."""

    def __len__(self) -> int: ...

    def pack(self, theta: Array) -> Packed:
        """The map at `theta`, laid out for the recursion."""

    def differentiator(self, theta: Array, columns: int, tape: Tape) -> Differentiator:
        """The derivatives at `theta`, in the first `columns` of θ and in what `tape` feeds back."""


@dataclass(frozen=True, eq=False)
class SquaredError:
    """The sum of squared errors along a tape, as a problem for the solver."""

    tape: Tape
    parameters: Parameters
    free_states: bool = False
    continuity: float = 1.0

    @cached_property
    def _state(self) -> tuple[Indices, Indices]:
        """The delay and the output channel of each entry of a window's state."""
        channels = self.tape.lags.outputs if self.free_states else ()
        if sum(max(lags, default=0) for lags in channels) > _MOST_STATES:
            channels = ()
        pairs = [(k + 1, o) for o, lags in enumerate(channels) for k in range(max(lags, default=0))]
        delay, channel = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return delay, channel

    @cached_property
    def _state_rows(self) -> Indices:
        return self.tape.bounds[:-1, None] + self.tape.lags.longest - self._state[0]

    @cached_property
    def _ties(self) -> tuple[Indices, Indices]:
        """The windows that continue another, and the rows in which that one left its state."""
        tied = np.flatnonzero(self.tape.continues)
        return tied, self.tape.bounds[tied, None] - self._state[0]

    @cached_property
    def _state_cells(self) -> tuple[Indices, Indices, Array]:
        """Where each state lies in the flat signals and in the flat outputs, and its unit."""
        rows, channel = self._state_rows.ravel(), np.tile(self._state[1], len(self._state_rows))
        widths = self.tape.signals.shape[1], self.tape.lags.n_outputs
        return (
            rows * widths[0] + channel,
            rows * widths[1] + channel,
            self.parameters.scale[channel],
        )

    @cached_property
    def _layout(self) -> "_Layout":
        tape, lags = self.tape, self.tape.lags
        entry = np.full(tape.targets.shape, -1, dtype=np.int32)
        entry[self._state_rows, self._state[1]] = np.arange(len(self._state[0]))
        delay, source = lags.delay[tape.fed_back], lags.source[tape.fed_back]
        gain = self.parameters.scale[source] * (tape.fading**delay if tape.free else -1)
        return _Layout(tape.active, entry, delay, source, gain, tape.free)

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
        signals = self.tape.signals.copy()
        signals.ravel()[cells] = states = signals.take(cells) + x[p:] * unit
        signals.ravel()[cells + signals.shape[1] - self.tape.lags.n_outputs] = -x[p:] * unit
        done = run(self.parameters.pack(x[:p]), self.tape, signals)
        done.outputs.put(outputs, states)
        return done

    def errors(self, done: Run) -> Array:
        """The scaled errors (rows, n) of a run; NaN where they do not count."""
        return (self.tape.targets - done.outputs) / self.parameters.scale

    def __call__(self, x: Array) -> Point[BorderedEquations]:
        """The cost at the unknowns `x`."""
        done = self.run(x)
        cost = np.inf
        if done.diverged is None:
            cost = _sum_of_squares(self.tape.targets, done.outputs, self.parameters.scale)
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
        windows, s, _ = local.shape
        # Each window's columns of the state block: its own states, then the next window's.
        blocks = np.zeros((windows, 3 * s, s))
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
            band.reshape(2 * s, windows * s),
            local[:, :, :p].reshape(windows * s, p),
            local[:, :, -1].ravel(),
        )

    def blocks(self, theta: Array, done: Run, p: int) -> Iterator[tuple[int, Array]]:
        """Each block's first row, and K = [J, errors] there, with `p` columns of θ in J.

        K has shape (rows, n, columns), and is overwritten by the next block.
        """
        layout, errors = self._layout, self.errors(done)
        differentiate = self.parameters.differentiator(theta, p, self.tape)
        (rows, n), width = errors.shape, p + len(self._state[0]) + 1
        memory = int(layout.delay.max(initial=0))
        block = min(max(_BLOCK_ENTRIES // (n * width), 2 * width // n, memory), rows)
        K = np.empty((memory + block, n, width))
        for first in range(0, rows, block):
            new = K[memory : memory + min(block, rows - first)]
            _propagate(K, differentiate(done.signals, first, new), errors, first, p, *layout)
            K[:memory] = K[len(new) : len(new) + memory]
            yield first, new

    def _accumulate(self, theta: Array, done: Run, p: int) -> tuple[Array, Array, Array]:
        """KᵀK, its state rows for each window, and J where a window hands on its state."""
        (windows, s), (tied, left), bounds = self._state_rows.shape, self._ties, self.tape.bounds
        n, width = self.tape.lags.n_outputs, p + s + 1
        gram, local = np.zeros((width, width)), np.zeros((windows, s, width))
        handed_on = np.zeros((len(tied), s, p + s))
        for first, new in self.blocks(theta, done, p):
            if len(tied):
                stop = first + len(new)
                near = slice(*np.searchsorted(bounds[tied], [first, stop + s + 1]))
                tie, state = np.nonzero((left[near] >= first) & (left[near] < stop))
                row = left[near][tie, state] - first
                handed_on[near][tie, state] = new[row, self._state[1][state], :-1]
            flat, window = new.reshape(-1, width), int(bounds.searchsorted(first, "right")) - 1
            counted, window = _keep_counted(flat, local, bounds, window, first, n, p)
            product = counted.T @ counted
            gram += product
            if window >= 0:
                local[window] += product[p:-1]
        return gram, local, handed_on


class _Layout(NamedTuple):
    """What the sensitivities need to know about a tape."""

    active: Mask
    entry: NDArray[np.int32]  # (rows, n): which state of its window each output is, or -1
    delay: Indices  # of each regressor that is fed back
    source: Indices  # the output that it belongs to
    gain: Array  # its change when that output changes by one unit of its scale
    free: bool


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


@compiled
def _propagate(
    K: Array,
    slopes: Array,
    errors: Array,
    first: int,
    p: int,
    active: Mask,
    entry: NDArray[np.int32],
    delay: Indices,
    source: Indices,
    gain: Array,
    free: bool,
) -> None:
    """Turn the direct derivatives in a block of K, after its remembered rows, into [J, errors]."""
    flat, (n, width), count = K.reshape(-1), K.shape[1:], len(delay)
    memory = 0
    for lag in delay:
        memory = max(memory, lag)
    # Terms are added three at a time, which saves stores. Unsigned indices let loops vectorise.
    weight, back = np.zeros(count + 2), np.empty(count + 2, dtype=np.uint64)
    for i in range(len(slopes)):
        t = first + i
        for o in range(n):
            here = np.uint64(((memory + i) * n + o) * width)
            for k in range(p if active[t] else 0, width):
                flat[here + np.uint64(k)] = 0.0
            if entry[t, o] >= 0:
                K[memory + i, o, p + entry[t, o]] = 1.0
            for j in range(count if active[t] else 0):
                # The error of a missing sample is zero whatever θ is.
                felt = free or not np.isnan(errors[t - delay[j], source[j]])
                weight[j] = slopes[i, o, j] * gain[j] if felt else 0.0
                back[j] = back[j + 1] = back[j + 2] = (
                    (memory + i - delay[j]) * n + source[j]
                ) * width
            for j in range(0, count if active[t] else 0, 3):
                a, b, c = weight[j], weight[j + 1], weight[j + 2]
                one, two, three = back[j], back[j + 1], back[j + 2]
                for k in range(np.uint64(width - 1)):
                    flat[here + k] += a * flat[one + k] + b * flat[two + k] + c * flat[three + k]
            for k in range(p, width - 1):  # a state that has died out would crawl as a denormal
                if abs(flat[here + np.uint64(k)]) < 1e-60:
                    flat[here + np.uint64(k)] = 0.0
            K[memory + i, o, width - 1] = errors[t, o]


@compiled
def _keep_counted(
    K: Array, local: Array, bounds: Indices, window: int, first: int, n: int, p: int
) -> tuple[Array, int]:
    """Close up the rows of a block whose errors count, and say which window they lie in.

    If that is more than one, their state rows are added to `local` here and the answer is -1.
    """
    kept = 0
    alone = first + len(K) // n <= bounds[window + 1]
    for i in range(len(K)):
        while bounds[window + 1] <= first + i // n:
            window += 1
        if np.isnan(K[i, -1]):
            continue
        for state in range(0 if alone else local.shape[1]):
            weight = K[i, p + state]
            for k in range(K.shape[1]):
                local[window, state, k] += weight * K[i, k]
        for k in range(K.shape[1] if kept < i else 0):
            K[kept, k] = K[i, k]
        kept += 1
    return K[:kept], window if alone else -1
