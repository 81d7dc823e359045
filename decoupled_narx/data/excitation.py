"""What records cannot tell, for want of variety in their inputs or because of feedback."""

from collections.abc import Iterator, Sequence

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.excerpts import take_excerpts
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale, spread_of

_SAMPLES = 20_000
_ALIKE = 0.005  # the part of an input's variance that the others leave unexplained
_LINES, _LINE_BINS, _IN_LINES = 2, 2, 0.98  # lines, bins on each side, and their part of the power
_INPUT_ORDER, _OUTPUT_ORDER = 12, 4  # of the test for feedback
_FED_BACK = 0.8  # the part of an input's innovations that is left once past outputs are known
_PREDICTABLE = 1e-8  # an input with a smaller part of innovations follows a formula


def describe_poor_inputs(records: Sequence[Record], *, has_dynamics: bool) -> Iterator[str]:
    """A sentence for each weakness. Spectrum and feedback matter if the model `has_dynamics`."""
    names, records = records[0].input_names, take_excerpts(records, _SAMPLES)
    inputs = [interpolate(record.inputs) for record in records]
    u = np.vstack(inputs)
    varies = spread_of(u) > 0 if names else np.zeros(0, dtype=bool)
    alike = []
    for channel, name in enumerate(names):
        if not varies[channel]:
            yield f"The input {name} is constant, so the data cannot tell what it does."
            continue
        if _unexplained(u[:, channel], np.delete(u, channel, axis=1)) < _ALIKE:
            alike.append(name)
        if has_dynamics and _has_few_lines([own[:, channel] for own in inputs]):
            yield (
                f"The input {name} has little but one or two frequencies, so the data cannot tell "
                "the response at others."
            )
        elif has_dynamics and _follows_outputs(records, channel):
            yield (
                f"The input {name} follows past outputs, as in closed loop, so the data cannot "
                "wholly tell the plant from its controller."
            )
    if alike:
        yield f"The inputs {', '.join(alike)} move together, so the data cannot tell which acts."


def _has_few_lines(signals: Sequence[Array]) -> bool:
    """Whether a few spectral lines hold nearly all the power of the `signals` together."""
    size = max(map(len, signals))
    windowed = ((own - own.mean()) * np.hanning(len(own)) for own in signals)
    power = np.sum([np.abs(np.fft.rfft(own, size)) ** 2 for own in windowed], axis=0)
    total = power.sum()
    for _ in range(_LINES):
        peak = int(np.argmax(power))
        power[max(peak - _LINE_BINS, 0) : peak + _LINE_BINS + 1] = 0
    return bool(power.sum() < (1 - _IN_LINES) * total)


def _follows_outputs(records: Sequence[Record], channel: int) -> bool:
    """Granger's test: whether past outputs tell more of an input than the past inputs do."""
    lags = Lags.for_record(records[0], _OUTPUT_ORDER, _INPUT_ORDER)
    blocks = (
        lags.gather(lags.side_by_side(r.inputs, r.outputs), np.arange(lags.longest, len(r)))
        for r in records
    )
    z = np.vstack(list(blocks))
    z = z[~np.isnan(z).any(axis=1)]
    if len(z) < 10 * len(lags):
        return False
    is_past = lags.delay > 0
    present = z[:, ~is_past][:, channel]
    by_inputs = _unexplained(present, z[:, is_past & lags.is_input])
    return by_inputs > _PREDICTABLE and _unexplained(present, z[:, is_past]) < _FED_BACK * by_inputs


def _unexplained(signal: Array, regressors: Array) -> float:
    """The part of the variance of `signal` that is left by a straight fit to `regressors`."""
    centred, z = signal - signal.mean(), regressors - regressors.mean(axis=0)
    if z.shape[1]:
        z = z / output_scale(z)
        centred = centred - z @ np.linalg.lstsq(z, centred)[0]
    return float(centred.var() / (signal.var() or 1))
