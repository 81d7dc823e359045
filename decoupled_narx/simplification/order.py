"""Proposals of lower order: with fewer hidden states, or with shorter lags.

A regressor that goes is replaced by its least-squares estimate from those that stay.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.state_basis import change_basis, find_whitening
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.simplification.draft import Draft, Proposal

_MANY = 8
_RADIUS = 0.999  # slower poles count as this slow


def propose_fewer_states(draft: Draft) -> Iterator[Proposal]:
    """The map without the state, or the two states, that the outputs see least.

    This is balanced truncation along the data. Two states go together where they make a resonance.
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
    for count in _list_counts(s):
        if count < len(lags):
            g = _keep_regressors(f, z, np.arange(len(lags)) >= count)
            g = DecoupledFunction(g.V, g.W[count:], g.branches, g.A[count:], g.c[count:])
            yield Proposal(g, replace(lags, states=s - count))


def propose_shorter_lags(draft: Draft) -> Iterator[Proposal]:
    """The map without the oldest lags of all its signals at once. Each keeps at least one.

    That cancels a pole against a zero, which the loss of no single weight can do.
    """
    lags = draft.lags
    place = np.arange(len(lags))
    after = np.searchsorted(lags.channel, lags.channel, side="right") - place - 1
    is_newest = np.diff(lags.channel, prepend=-1) > 0
    for count in _list_counts(after[lags.is_output].max(initial=0)):
        keep = is_newest | (after >= count)
        yield Proposal(_keep_regressors(draft.function, draft.points, keep), lags.keeping(keep))


def _list_counts(most: int) -> list[int]:
    """By how much to try to lower an order that can fall by at `most` so much."""
    counts = [most // 2, 1, 2] if most > _MANY else [1, 2]
    return [count for count in counts if count <= most]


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


def _keep_regressors(f: DecoupledFunction, z: Array, keep: Mask) -> DecoupledFunction:
    """`f` in the regressors that it is to `keep`, from which the others in `z` are estimated."""
    mean, spread = z.mean(axis=0), output_scale(z)
    standard = ((z - mean) / spread)[:, keep]
    matrix = np.eye(len(keep))[:, keep]
    matrix[~keep] = np.linalg.lstsq(standard, z[:, ~keep], rcond=1e-7)[0].T / spread[keep]
    return f.substitute(matrix, mean - matrix @ mean[keep])
