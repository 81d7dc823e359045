"""The squared error along a tape, and its exact normal equations.

The unknowns are the map's parameters θ, then optionally the state of each window: the outputs in
its given rows, as offsets from the measured ones. The sensitivities obey
``J_t = ∂f/∂θ + Σ_l ∂f/∂y(t−l) · J_{t−l}``, with the errors e in place of y for a noise model.
They are computed in blocks of rows, and J is never stored.

A window that continues another is tied to it by `continuity` times the squared mismatch of their
states. That makes the state block of JᵀJ banded, so multiple shooting stays linear in the rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from decoupled_narx.base.arrays import Array, Indices, Mask
from decoupled_narx.base.compilation import compiled
from decoupled_narx.model.recursion import Packed, Run, run
from decoupled_narx.model.tape import Tape
from decoupled_narx.optimize.equations import BorderedEquations, NormalEquations
from decoupled_narx.optimize.solver import Point

_BLOCK_ENTRIES = 1 << 17  # a block of J stays in the cache

# Given regressors z (rows, m), fills J (rows, n, ≥ columns) with the first columns of ∂f/∂θ, and
# returns ∂f/∂z (rows, n, fed back). Both measure f in units of the output scale.
Differentiator = Callable[[Array, Array], Array]


class Parameters(Protocol):
    """A static map as a function of a vector θ."""

    @property
    def scale(self) -> Array:
        """The unit in which each output's error is measured."""

    def __len__(self) -> int: ...

    def pack(self, theta: Array) -> Packed:
        """The map at `theta`, laid out for the recursion."""

    def differentiator(self, theta: Array, columns: int, fed_back: Mask) -> Differentiator:
        """The derivatives at `theta`, in the first `columns` of θ and the `fed_back` of z."""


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

    @property
    def n_states(self) -> int:
        """The number of unknowns after θ."""
        return self._state_rows.size

    def run(self, x: Array) -> Run:
        """The recursion at the unknowns `x`."""
        theta, states = x[: len(self.parameters)], x[len(self.parameters) :]
        signals, where = self.tape.signals.copy(), (self._state_rows, self._state[1])
        signals[where] += states.reshape(where[0].shape) * self.parameters.scale[where[1]]
        done = run(self.parameters.pack(theta), self.tape, signals)
        done.outputs[where] = signals[where]
        return done

    def errors(self, done: Run) -> Array:
        """The scaled errors (rows, n) of a run; NaN where they do not count."""
        return (self.tape.targets - done.outputs) / self.parameters.scale

    def __call__(self, x: Array) -> Point[BorderedEquations]:
        """The cost at the unknowns `x`."""
        done = self.run(x)
        cost = np.inf
        if done.diverged is None:
            errors = self.errors(done).ravel()
            errors[np.isnan(errors)] = 0
            cost = errors @ errors + (self._mismatch(done) ** 2).sum()
        return Point(x, float(cost), lambda: self.equations(x, done))

    def _mismatch(self, done: Run) -> Array:
        (tied, left), channel = self._ties, self._state[1]
        gap = done.signals[self._state_rows[tied], channel] - done.signals[left, channel]
        return gap * (np.sqrt(self.continuity) / self.parameters.scale[channel])

    def equations(self, x: Array, done: Run, columns: int | None = None) -> BorderedEquations:
        """The normal equations at `x` in the first `columns` of θ, and in the states."""
        p = len(self.parameters) if columns is None else columns
        gram, local, handed_on = self._accumulate(x[: len(self.parameters)], done, p)
        windows, s, _ = local.shape
        # Each window's columns of the state block: its own states, then the next window's.
        blocks = np.zeros((windows, 3 * s, s))
        tied, root = self._ties[0], np.sqrt(self.continuity)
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

    def _accumulate(self, theta: Array, done: Run, p: int) -> tuple[Array, Array, Array]:
        """With K = [J, errors]: KᵀK, its state rows per window, and J where windows are tied."""
        tape, lags, scale = self.tape, self.tape.lags, self.parameters.scale
        n, (windows, s) = lags.n_outputs, self._state_rows.shape
        fed_back = lags.is_output if tape.free else lags.is_noise
        delay, source = lags.delay[fed_back], lags.source[fed_back]
        gain = scale[source] if tape.free else -scale[source]
        differentiate = self.parameters.differentiator(theta, p, fed_back)
        errors = self.errors(done)
        entry = np.full(errors.shape, -1, dtype=np.int32)
        entry[self._state_rows, self._state[1]] = np.arange(s)

        width, memory = p + s + 1, int(delay.max(initial=0))
        block = min(max(_BLOCK_ENTRIES // (n * width), 2 * width // n, memory), len(errors))
        K = np.zeros((memory + block, n, width))
        gram, local = np.zeros((width, width)), np.zeros((windows, s, width))
        tied, left = self._ties
        handed_on = np.zeros((len(tied), s, p + s))
        for first in range(0, len(errors), block):
            rows = np.arange(first, min(first + block, len(errors)))
            here, new = slice(first, rows[-1] + 1), K[memory : memory + len(rows)]
            slopes = differentiate(lags.gather(done.signals, rows), new) * gain
            if not tape.free:  # the error of a missing sample is zero whatever θ is
                slopes *= ~np.isnan(errors[rows[:, None] - delay, source])[:, None]
            _propagate(K, slopes, tape.active[here], entry[here], delay, source, memory, p)
            if len(tied):
                near = slice(*np.searchsorted(tape.bounds[tied], [first, here.stop + memory + 1]))
                tie, state = np.nonzero((left[near] >= first) & (left[near] < here.stop))
                row = left[near][tie, state] - first
                handed_on[near][tie, state] = new[row, self._state[1][state], :-1]
            K[:memory] = K[len(rows) : len(rows) + memory]
            new[:, :, -1] = errors[here]
            counted = ~np.isnan(errors[here]).ravel()
            flat = new.reshape(-1, width) if counted.all() else new.reshape(-1, width)[counted]
            product = flat.T @ flat
            gram += product
            window = np.searchsorted(tape.bounds, rows, side="right") - 1
            if window[0] == window[-1]:
                local[window[0]] += product[p:-1]
            elif s:
                _add_by_window(local, flat, np.repeat(window, n)[counted], p)
        return gram, local, handed_on


@compiled
def _propagate(
    K: Array,
    slopes: Array,
    active: Mask,
    entry: Indices,
    delay: Indices,
    source: Indices,
    memory: int,
    p: int,
) -> None:
    """Turn the direct derivatives in K[memory:] into sensitivities."""
    width = K.shape[2] - 1
    for t in range(len(active)):
        for o in range(K.shape[1]):
            row = K[memory + t, o]
            for k in range(p if active[t] else 0, width):
                row[np.uint64(k)] = 0.0
            if not active[t]:
                if entry[t, o] >= 0:
                    row[p + entry[t, o]] = 1.0
                continue
            for j in range(0, len(delay), 2):  # two at a time halves the stores
                i = min(j + 1, len(delay) - 1)
                a, b = slopes[t, o, j], slopes[t, o, i] if i > j else 0.0
                one, other = (
                    K[memory + t - delay[j], source[j]],
                    K[memory + t - delay[i], source[i]],
                )
                for k in range(width):
                    row[k] += a * one[k] + b * other[k]
            for k in range(p, width):  # a state that has died out would slow down as a denormal
                if abs(row[k]) < 1e-60:
                    row[k] = 0.0


@compiled
def _add_by_window(local: Array, K: Array, window: Indices, p: int) -> None:
    for t in range(len(K)):
        for state in range(local.shape[1]):
            total, weight = local[window[t], state], K[t, p + state]
            for k in range(K.shape[1]):
                total[k] += weight * K[t, k]
