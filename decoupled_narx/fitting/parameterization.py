"""From a static map of either kind to the vector θ that the solver works on."""

from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import MAX_PARAMETERS, check_limit
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.coupled_parameters import CoupledParameters
from decoupled_narx.fitting.frame import Frame
from decoupled_narx.fitting.parameters import DecoupledParameters
from decoupled_narx.fitting.sparse_parameters import SparseParameters
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.model.stability import find_integrators
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments

MapParameters = DecoupledParameters | SparseParameters | CoupledParameters

_TYPICAL_ROWS = 4000


def parameterize(
    f: StaticMap,
    segments: Segments,
    basis: Basis | None = None,
    integrators: tuple[int, ...] | None = None,
    pattern: Pattern | None = None,
) -> tuple[MapParameters, Array]:
    """Parameters that suit `segments`, and the θ of `f`. By default they keep the form of `f`.

    With a `pattern`, they are only the coefficients that it leaves free.
    """
    if f.kind == "decoupled" and pattern is None:
        return parameterize_decoupled(f, segments, basis, integrators)
    check_size(f.n_parameters)
    points, scale = _sample(f, segments)
    if f.kind == "decoupled" and pattern:
        return SparseParameters.of(f, segments.lags, pattern, points, scale)
    assert f.kind == "coupled"
    parameters = CoupledParameters.of(f, points, scale, pattern.fixed if pattern else ())
    return parameters, np.zeros(len(parameters))


def parameterize_decoupled(
    f: DecoupledFunction,
    segments: Segments,
    basis: Basis | None = None,
    integrators: tuple[int, ...] | None = None,
) -> tuple[DecoupledParameters, Array]:
    """`parameterize`, with branches from `basis` and a pole at 1 for each of `integrators`."""
    if integrators is None:
        integrators = find_integrators(f, segments.lags)
    points, scale = _sample(f, segments)
    frame = Frame.of(points, segments.lags, scale, integrators)
    parameters = DecoupledParameters(frame, basis or Basis.containing(f.branches), len(f.branches))
    check_size(len(parameters))
    return parameters, parameters.encode(f)


def check_size(parameters: int) -> None:
    """Refuse a model with too many parameters to fit."""
    check_limit(parameters, MAX_PARAMETERS, "parameters", "use fewer lags or branches")


def _sample(f: StaticMap, segments: Segments) -> tuple[Array, Array]:
    """Typical regressors, with the states and errors that `f` gives, and its outputs' spread."""
    scale = output_scale(segments.targets[segments.active])
    lags = segments.lags
    if lags.is_noise.any() or lags.states:
        segments = replace(segments, signals=run(pack(f), segments).signals)
    points = segments.regressors(segments.sample(max(_TYPICAL_ROWS, 2 * f.n_parameters)))
    # In a free run, the given rows may lack inputs that no computed row needs.
    points = np.where(np.isnan(points), np.nanmean(points, axis=0), points)
    return points, np.concatenate([output_scale(points[:, lags.is_state]), scale])
