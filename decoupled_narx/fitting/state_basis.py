"""Fixing the basis of the hidden states, which the data leave free.

Any ``x′ = T (x − origin)`` gives the same outputs. Training works with white states, so that a
step or a penalty weighs all of them alike.
"""

from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments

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
    signals[:, :count] = (signals[:, :count] - origin) @ T.T
    return replace(segments, signals=signals)
