"""Proposals with fewer hidden states, by balanced truncation along the data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.state_basis import change_basis, find_whitening
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.simplification.draft import Draft, Proposal

_RADIUS = 0.999  # slower poles count as this slow


def propose_fewer_states(draft: Draft) -> Iterator[Proposal]:
    """The map without the state, or the two states, that the outputs see least.

    Two go together where they make a resonance. A state that goes is replaced by its least-squares
    estimate from the other regressors.
    """
    lags = draft.lags
    s = lags.states
    if s == 0:
        return
    whitening, mean = find_whitening(draft.function, draft.seen)
    z = draft.points.copy()
    z[:, :s] = (z[:, :s] - mean) @ whitening.T
    white = change_basis(draft.function, lags, whitening, mean)
    _, axes = np.linalg.eigh(_observability(white, lags, z, draft.trained.problem.output_scale))
    z[:, :s] = z[:, :s] @ axes
    f = change_basis(white, lags, axes.T, np.zeros(s))
    for count in (s // 2, 1, 2) if s > 8 else (1, 2):
        if count <= s and count < len(lags):
            yield Proposal(_truncate(f, z, count), replace(lags, states=s - count))


def _observability(f: DecoupledFunction, lags: Lags, z: Array, scale: Array) -> Array:
    """The Gramian ``Q = mean(Aᵀ Q A + Cᵀ C)`` of the Jacobians A and C in the states at `z`.

    How far they vary about their means is added to first order.
    """
    s = lags.states
    jacobians = f.jacobian(z)[:, :, :s]
    A, C = jacobians[:, :s], jacobians[:, s:] / scale[:, None]
    mean = A.mean(axis=0)
    varying = A - mean
    mean *= _RADIUS / max(np.abs(np.linalg.eigvals(mean)).max(), _RADIUS)
    seen = np.einsum("toi,toj->ij", C, C) / len(z)
    gramian = solve_discrete_lyapunov(mean.T, seen)
    seen += np.einsum("toi,toj->ij", varying, gramian @ varying) / len(z)
    return np.asarray(solve_discrete_lyapunov(mean.T, seen))


def _truncate(f: DecoupledFunction, z: Array, count: int) -> DecoupledFunction:
    """`f` without its first states, which are estimated from the other regressors in `z`."""
    mean, spread = z.mean(axis=0), output_scale(z)
    standard = (z - mean) / spread
    weights = np.linalg.lstsq(standard[:, count:], z[:, :count], rcond=1e-6)[0].T / spread[count:]
    matrix = np.vstack([weights, np.eye(z.shape[1] - count)])
    g = f.substitute(matrix, mean - matrix @ mean[count:])
    return DecoupledFunction(g.V, g.W[count:], g.branches, g.A[count:], g.c[count:])
