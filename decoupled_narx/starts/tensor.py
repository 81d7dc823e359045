"""The published start: coupled polynomial → derivative tensor → CPD → V and the branches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from decoupled_narx.base.choices import Init
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.structure import Structure, start_states
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.recursion import run
from decoupled_narx.starts.linear import change_lags, measured_segments
from decoupled_narx.starts.polynomial import coupled_start
from decoupled_narx.tensor.decoupling import decouple

_SAMPLING_POINTS = 500
_RESTARTS = 4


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


def decouple_along(
    coupled: Polynomial,
    lags: Lags,
    records: Sequence[Record],
    target: Structure,
    init: Init,
    seed: int,
) -> DecoupledFunction:
    """A given `coupled` map on `lags`, decoupled where it goes on `records`.

    Hidden states come from its free run, or from short runs if that diverges. The method is `init`
    if that names one, and otherwise the constrained CPD of the Jacobians.
    """
    if lags.states:
        _, segments = start_states(coupled, records, FREE_RUN.segments(records, lags), None)
        segments = replace(segments, signals=run(pack(coupled), segments).signals)
    else:
        segments = measured_segments(records, lags)
    basis = target.basis
    found = decouple(
        coupled,
        branches=target.branches,
        points=segments.regressors(segments.sample(_SAMPLING_POINTS)),
        method="jacobian-polynomial" if init in ("greedy", "random") else init,
        basis=basis.family,
        degree=basis.degree if basis.family == "polynomial" else None,
        knots=basis.knots or None,
        restarts=_RESTARTS,
        max_iterations=50,
        seed=seed,
    )
    return found.function
