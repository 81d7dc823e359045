"""Physical coordinates: modal states, and branches in the units of their main terms.

Each real pole p becomes a state with ``x⁺ = p x + …``. Each pair of poles 1 + μ and its conjugate
becomes a position and its step,

    x₁⁺ = x₁ + x₂ + …,    x₂⁺ = −|μ|² x₁ + (1 + 2 Re μ) x₂ + ….

A mode's first state is its share of the output that shows it most, so it has that output's unit. A
mode that the outputs hardly show is scaled in the same way by the branch that reads it.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.fitting.state_basis import change_basis
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.pattern import count_parameters
from decoupled_narx.model.stability import is_stable
from decoupled_narx.model.terms import fewest_terms

_HARDLY = 0.02  # a mode's share of an output, relative to its share of a branch's input
_ILL_CONDITIONED = 1e6


def put_in_modes(f: DecoupledFunction, lags: Lags, z: Array) -> DecoupledFunction:
    """`f`, which sees the regressors `z`, in modal states from the slowest to the fastest.

    It stays as it is if poles coincide, since it then has no such basis.
    """
    s = lags.states
    poles, right = np.linalg.eig(f.A[:s, :s])
    if np.linalg.cond(right / output_scale(z[:, :s])[:, None]) > _ILL_CONDITIONED:
        return f
    left = np.linalg.inv(right)
    readers = np.vstack([f.A[s:, :s], f.V[:s].T])
    spreads = np.concatenate([output_scale(f(z)[:, s:]), output_scale(z @ f.V) / _HARDLY])
    rows, blocks, chosen = [], [], []
    for k in sorted(np.flatnonzero(poles.imag >= 0), key=lambda k: abs(poles[k] - 1)):
        reader = int(np.argmax(np.abs(readers @ right[:, k]) / spreads))
        share, mu = readers[reader] @ right[:, k] * left[k], poles[k] - 1
        if mu.imag == 0:
            rows.append(share.real)
            blocks.append([[poles[k].real]])
        else:
            rows += [2 * share.real, 2 * (mu * share).real]
            blocks.append([[1, 1], [-(abs(mu) ** 2), 1 + 2 * mu.real]])
        chosen += [(reader, 1.0), (reader, 0.0)][: len(blocks[-1])]
    if not np.linalg.norm(rows, axis=1).all():  # nothing reads that mode
        return f
    modal = change_basis(f, lags, np.array(rows), np.zeros(s))
    A, V = modal.A.copy(), modal.V.copy()
    A[:s, :s] = block_diag(*blocks)
    for state, (reader, weight) in enumerate(chosen):  # exactly, not just to rounding
        if reader < lags.n_outputs:
            A[s + reader, state] = weight
        else:
            V[state, reader - lags.n_outputs] = weight
    return DecoupledFunction(V, modal.W, modal.branches, A, modal.c)


def move_out_tangent(f: DecoupledFunction, i: int, lags: Lags) -> DecoupledFunction:
    """`f` with the tangent of branch `i` in c and A, as far as that keeps it small and stable.

    The slope is that at the centre. With hidden states, the branch is left with g(0) = 0 if its
    range holds that point, so that the states need no constants to be zero at rest.
    """
    g, w, v = f.branches[i], f.W[:, i], f.V[:, i]
    if g.family == "tanh" or g.degree == 0:
        return f
    best, (lower, upper) = f, g.range
    for slope in 0.0, g.tangent[1]:
        constant = g.tangent[0]
        if lags.states and g.center != 0 and lower < 0 < upper:
            constant = float(g(0.0)) + slope * g.center / g.scale
        pieces = g.pieces.copy()
        pieces[:, :2] -= constant, slope
        branches = [*f.branches[:i], replace(g, pieces=pieces), *f.branches[i + 1 :]]
        A = f.A + slope / g.scale * np.outer(w, v)
        c = f.c + w * (constant - slope * g.center / g.scale)
        moved = DecoupledFunction(f.V, f.W, branches, A, c)
        is_as_stable = is_stable(A, lags) or not is_stable(f.A, lags)
        if is_as_stable and count_parameters(moved, lags) <= count_parameters(best, lags):
            best = moved
    return best


def normalize_branches(f: DecoupledFunction, lags: Lags, z: Array) -> DecoupledFunction:
    """The same map, with weight 1 on the largest term of each v_i and w_i at the regressors `z`."""
    inner, outer = np.ones(len(f.branches)), np.ones(len(f.branches))
    spread = output_scale(f(z))
    for i, (v, w) in enumerate(zip(f.V.T, f.W.T, strict=True)):
        terms = fewest_terms(v, lags)
        if terms and w.any():
            sizes = {term: np.std(z @ term.weights(len(v)) * own) for term, own in terms.items()}
            inner[i] = terms[max(sizes, key=sizes.__getitem__)]
            outer[i] = w[np.argmax(np.abs(w) / spread)]
    branches = [g.rescaled(1 / a, b) for g, a, b in zip(f.branches, inner, outer, strict=True)]
    return replace(f, V=f.V / inner, W=f.W / outer, branches=tuple(branches))
