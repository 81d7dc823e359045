"""Fixing the basis of the hidden states, which the data leave free.

Any ``x′ = T (x − origin)`` gives the same outputs. Training works with white states, so that a
step or a penalty weighs all of them alike.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import LARGE_TABLE
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.parameters import DecoupledParameters
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.equilibrium import NEAR
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import estimate_initial_states
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments, free_run

_MANY_STATES = 10
_STILL_SAMPLES = 8  # beyond the longest lag, from which the state at rest is estimated
_NARROWEST = 1e-6  # a direction with less spread than this, relative to the widest, is not blown up


def change_basis(f: DecoupledFunction, lags: Lags, T: Array, origin: Array) -> DecoupledFunction:
    """The same model as `f`, in the states ``T (x − origin)``."""
    s = lags.states
    inner, outer, offset = np.eye(len(lags)), np.eye(lags.n_computed), np.zeros(len(lags))
    inner[:s, :s], outer[:s, :s], offset[:s] = np.linalg.inv(T), T, origin
    g = f.substitute(inner, offset)
    c = g.c - np.pad(origin, (0, lags.n_outputs))
    return DecoupledFunction(g.V, outer @ g.W, g.branches, outer @ g.A, outer @ c)


def find_whitening(f: StaticMap, segments: Segments) -> tuple[Array, Array]:
    """The T and the origin that give the states of `f` along `segments` unit covariance."""
    count, done = segments.lags.states, run(pack(f), segments)
    if done.diverged is not None:
        return np.eye(count), np.zeros(count)
    states = done.signals[segments.sample(4000), :count]
    mean = states.mean(axis=0)
    _, spreads, axes = np.linalg.svd((states - mean) / np.sqrt(len(states)), full_matrices=False)
    if len(spreads) < count or spreads[0] == 0:
        return np.eye(count), np.zeros(count)
    return axes.T / np.maximum(spreads, _NARROWEST * spreads[0]) @ axes, mean


def move_states(segments: Segments, T: Array, origin: Array) -> Segments:
    """`segments` with the states ``T (x − origin)`` in all their rows."""
    count, signals = segments.lags.states, segments.signals.copy()
    for states in np.array_split(signals[:, :count], 1 + signals.size // LARGE_TABLE):
        states[:] = (states - origin) @ T.T
    return replace(segments, signals=signals)


def put_origin_at_rest(
    f: DecoupledFunction, records: Sequence[Record], seen: Segments, slight: float = 0.0
) -> tuple[DecoupledFunction, Segments]:
    """Shift the hidden states to be zero at rest, if the `records` came near it.

    Rest is the state that best explains a history in which all inputs and outputs are zero. A shift
    of less than `slight` times each state's spread is not made.
    """
    lags = seen.lags
    signals = np.vstack([np.hstack([record.inputs, record.outputs]) for record in records])
    lower, upper = np.nanmin(signals, axis=0), np.nanmax(signals, axis=0)
    margin = NEAR * (upper - lower)
    if (lower > margin).any() or (upper < -margin).any():
        return f, seen
    samples = lags.longest + max(_STILL_SAMPLES, 2 * lags.states)
    still = Record(np.zeros((samples, lags.n_inputs)), np.zeros((samples, lags.n_outputs)))
    states = seen.regressors(seen.sample(2000))[:, lags.is_state]
    scale = np.concatenate([output_scale(states), output_scale(seen.targets)])
    history = free_run([still], lags).starting_at(states.mean(axis=0))
    history = estimate_initial_states(f, history, scale, samples)
    done = run(pack(f), history)
    rest = done.signals[-1, : lags.states]
    if done.diverged is not None or (np.abs(rest) < slight * scale[: lags.states]).all():
        return f, seen
    shift = np.eye(lags.states), rest
    return change_basis(f, lags, *shift), move_states(seen, *shift)


def pin_basis(parameters: DecoupledParameters, theta: Array, lags: Lags) -> DecoupledParameters:
    """`parameters` with s² entries of the linear part held, which fixes the basis of s states.

    The basis ``I + X`` changes the linear part by ``δA = X A − A X`` (with X padded by zeros). The
    held entries are those that such changes move most independently, by a pivoted QR factorisation.
    With many states this spares most of a step's work; with few, steps do better without it.
    """
    s, frame = lags.states, parameters.frame
    if s < _MANY_STATES:
        return parameters
    A = parameters.pack(theta).inner[: lags.n_computed, :-1]
    changes = np.zeros((s, s, *A.shape))
    for i in range(s):
        changes[i, :, i] += A[:s]
        changes[:, i, :, i] -= A[:, :s].T
    to_whitened = np.linalg.pinv(frame.whitening.matrix).T
    in_theta = np.zeros((s * s, lags.n_computed, len(frame)))
    in_theta[:, :, :-1] = changes.reshape(s * s, *A.shape) @ to_whitened / frame.scale[:, None]
    _, order = scipy.linalg.qr(in_theta.reshape(s * s, -1), mode="r", pivoting=True)
    return replace(parameters, pinned=tuple(order[: s * s].tolist()))
