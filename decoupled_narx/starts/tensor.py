"""The published start: coupled polynomial → derivative tensor → CPD → V and the branches."""

from collections.abc import Sequence

import numpy as np

from decoupled_narx.base.choices import Init
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.structure import Structure
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.starts.linear import change_lags, measured_segments
from decoupled_narx.starts.polynomial import coupled_start
from decoupled_narx.tensor.decoupling import decouple

_SAMPLING_POINTS = 500


def tensor_start(
    records: Sequence[Record], structure: Structure, method: Init, seed: int
) -> DecoupledFunction:
    """The coupled fit on the lags of `structure`, decoupled by `method` at points of the data."""
    lags = structure.lags
    plain = lags.keeping(~lags.is_noise)
    segments = measured_segments(records, plain)
    coupled = coupled_start(segments, structure.basis.degree)
    rows = np.random.default_rng(seed).permutation(segments.rows)[:_SAMPLING_POINTS]
    found = decouple(
        coupled,
        branches=structure.branches,
        points=segments.regressors(rows),
        method=method,
        restarts=1,
        max_iterations=30,
        seed=seed,
    )
    return change_lags(found.function, plain, lags, records)
