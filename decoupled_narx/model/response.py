"""The frequency response of linear combinations of the regressors, open and in the loop."""

import numpy as np
from numpy.typing import NDArray

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags

Gains = NDArray[np.complex128]


def filter_response(lags: Lags, weights: Array, cycles: Array) -> Gains:
    """The gains (frequencies, filters, channels) of ``weights @ z``, at `cycles` per sample."""
    delays = np.exp(-2j * np.pi * np.outer(cycles, lags.delay))
    own = [lags.channel == channel for channel in range(lags.n_channels)]
    return np.stack([delays[:, at] @ weights[:, at].T for at in own], axis=2)


def memory_gains(lags: Lags, memory: Array) -> Array:
    """The small-signal gains (elements, inputs) of the elements, at their values `memory`."""
    gains = np.zeros((len(lags.elements), lags.n_inputs))
    for row, element, value in zip(gains, lags.elements, memory, strict=True):
        row[element.input] = element.slope(value)
    return gains


def input_gains(lags: Lags, gains: Gains, memory: Array) -> Gains:
    """Those `gains` that start at the inputs, directly or through elements at `memory`."""
    through_memory = gains[:, :, lags.memory_columns] @ memory_gains(lags, memory)
    return gains[:, :, lags.input_columns] + through_memory


def return_difference(gains: Gains) -> Gains:
    """``I − A(ω)``, where the k filters of `gains` compute the first k channels, and A is those."""
    count = gains.shape[1]
    return np.eye(count) - gains[:, :, :count]


def close_loop(gains: Gains) -> Gains:
    """``(I − A(ω))⁻¹ gains``: the gains once the filters' results are fed back; NaN at a pole."""
    loop = return_difference(gains)
    regular = np.linalg.slogdet(loop).sign != 0
    response = np.full(gains.shape, np.nan, dtype=np.complex128)
    response[regular] = np.linalg.solve(loop[regular], gains[regular])
    return response
