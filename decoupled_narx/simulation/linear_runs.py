"""Which segments `spectral_gram` suits, and their normal equations, stretch by stretch."""

from itertools import pairwise

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.data.gaps import find_runs
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.simulation.sensitivities import Layout, MapDerivatives
from decoupled_narx.simulation.spectral_gram import LinearRun

# With less than any of these, the sum over errors is as quick.
_FEWEST_OUTPUTS, _FEWEST_PARAMETERS, _FEWEST_ERRORS = 4, 150, 2000
_MOST_ENTRIES = 5_000_000  # of one stretch's signals w, whose spectrum is held whole
_LONG_GAP = 16  # rows without errors that make a stretch of their own
_BLOCK_ROWS = 128

Stretches = list[list[range]]  # the computed rows of each segment


def find_stretches(segments: Segments, parameters: int) -> Stretches | None:
    """The segments, cut at each long gap in the targets; None unless the spectrum would pay.

    That takes a map with many outputs and `parameters`, and long stretches that lack few errors.
    """
    lags, bounds = segments.lags, segments.bounds
    if lags.n_outputs < _FEWEST_OUTPUTS or parameters < _FEWEST_PARAMETERS:
        return None
    if segments.continues.any() or segments.count < _FEWEST_ERRORS * len(segments.origins):
        return None
    stretches, missing = [], 0
    for start, stop in zip(bounds[:-1] + lags.longest, bounds[1:], strict=True):
        is_missing = np.isnan(segments.targets[start:stop])
        if start >= stop or (lags.is_noise.any() and is_missing.any()):  # it breaks the feedback
            return None
        gaps = np.transpose(find_runs(is_missing.all(axis=1)))
        gaps = gaps[gaps[:, 1] - gaps[:, 0] >= _LONG_GAP]
        cuts = np.unique([start, *(start + gaps.ravel()), stop]).tolist()
        stretches.append([range(*ends) for ends in pairwise(cuts)])
        missing += is_missing.sum() - lags.n_outputs * np.diff(gaps).sum()
    lengths = [len(rows) for own in stretches for rows in own]
    are_long = min(lengths) > lags.longest and segments.count >= _FEWEST_ERRORS * len(lengths)
    if are_long and max(lengths) * len(lags) <= _MOST_ENTRIES and 4 * missing <= parameters:
        return stretches
    return None


def sum_over_spectrum(
    stretches: Stretches,
    derivatives: MapDerivatives,
    size: int,
    layout: Layout,
    signals: Array,
    errors: Array,
) -> tuple[Array, Array] | None:
    """KᵀK and its rows of each segment's state, for a linear map with `size` parameters.

    It is None if a transient lasts too long. `signals` and `errors` are those of the run.
    """
    (c, p), s = derivatives.mixing.shape, len(layout.state_delay)
    columns = np.arange(p) if derivatives.columns is None else derivatives.columns
    delays = layout.delay.max(initial=0)
    gram, local = np.zeros((p + s + 1, p + s + 1)), np.zeros((len(stretches), s, p + s + 1))
    for segment, own in enumerate(stretches):
        state = np.zeros((delays * c, p + s + 1))
        state[(layout.state_delay - 1) * c + layout.state_source, p + np.arange(s)] = 1
        for rows in own:
            w, slopes = _read_signals(derivatives, columns, size // c, signals, rows)
            feedback = np.zeros((delays, c, c))
            feedback[layout.delay - 1, :, layout.source] = (slopes * layout.gain).T
            passed = LinearRun(w, errors[rows.start : rows.stop], feedback).follow(columns, state)
            if passed is None:
                return None
            product, state = passed
            gram += product
            local[segment] += product[p:-1]
        K = _initial_rows(layout, errors, own[0].start, c - errors.shape[1])
        gram[p:, p:] += K.T @ K
        local[segment, :, p:] += K[:, :-1].T @ K
    return gram, local


def _initial_rows(layout: Layout, errors: Array, start: int, hidden: int) -> Array:
    """[J, error] of the outputs in the state before the row `start`, in that state's entries."""
    outputs = np.flatnonzero(layout.state_source >= hidden)
    own = errors[start - layout.state_delay[outputs], layout.state_source[outputs] - hidden]
    return np.column_stack([np.eye(len(layout.state_delay))[outputs], own])[~np.isnan(own)]


def _read_signals(
    derivatives: MapDerivatives, columns: Indices, q: int, signals: Array, rows: range
) -> tuple[Array, Array]:
    """w (rows, q), and the constant slopes in what is fed back.

    The `derivatives` are in these `columns` of the flat θ.
    """
    entries, chosen = np.unique(columns % q, return_index=True)
    w, direct = np.zeros((len(rows), q)), np.empty((_BLOCK_ROWS, len(columns)))
    for done in range(0, len(rows), _BLOCK_ROWS):
        block = direct[: len(rows) - done]
        slopes = derivatives.evaluate(signals, rows[done], block)
        w[done : done + len(block), entries] = block[:, chosen]
    return w, slopes[0]
