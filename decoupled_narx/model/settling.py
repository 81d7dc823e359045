"""Estimating the state at which free runs start, for a map that is held fixed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.recursion import Packed, pack
from decoupled_narx.model.sensitivity import Differentiator, SquaredError
from decoupled_narx.model.tape import Tape
from decoupled_narx.optimize.solver import levenberg_marquardt


@dataclass(frozen=True, eq=False)
class _Fixed:
    """A map with no free parameters."""

    function: StaticMap
    scale: Array

    def __len__(self) -> int:
        return 0

    @cached_property
    def _packed(self) -> Packed:
        return pack(self.function)

    def pack(self, theta: Array) -> Packed:
        return self._packed

    def differentiator(self, theta: Array, columns: int, tape: Tape) -> Differentiator:
        def differentiate(signals: Array, first: int, J: Array) -> Array:
            z = tape.lags.gather(signals, first + np.arange(len(J)))
            return self.function.jacobian(z).compress(tape.fed_back, 2) / self.scale[:, None]

        return differentiate


def settle(f: StaticMap, tape: Tape, scale: Array, samples: int) -> Tape:
    """`tape` with each window's first state fitted to the window's first `samples` rows.

    Noise in the measured state would otherwise excite the model's slow modes.
    """
    if samples <= tape.lags.longest or not tape.lags.is_output.any():
        return tape
    lengths = np.diff(tape.bounds)
    early = np.arange(len(tape.active)) - np.repeat(tape.bounds[:-1], lengths) < samples
    bounds = np.concatenate([[0], np.cumsum(np.minimum(lengths, samples))])
    heads = replace(
        tape,
        signals=tape.signals[early],
        targets=tape.targets[early],
        active=tape.active[early],
        bounds=bounds,
    )
    error = SquaredError(heads, _Fixed(f, scale), free_states=True)
    if error.n_states == 0:
        return tape
    states = levenberg_marquardt(
        error, np.zeros(error.n_states), max_iterations=3, damping=1e-10
    ).value
    signals = tape.signals.copy()
    signals[early & ~tape.active] = error.run(states).signals[~heads.active]
    return replace(tape, signals=signals)
