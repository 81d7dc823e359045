"""How large a model's output can become: the number behind ``model.is_bounded``.

A bounded model is a stable linear filter, driven by its inputs and by terms of bounded size. Each
of those adds at most its size times the summed magnitude of the filter's response to it.
"""

import numpy as np
from numpy.polynomial import polynomial as power_series
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, real_array
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.narx import Model
from decoupled_narx.model.state_space import StateSpace, as_vector

_SUMMED_ENTRIES = 1 << 21
_NEGLIGIBLE = 1e-30


def output_bound(model: Model, input_bound: ArrayLike = 0.0) -> Array:
    """A size that no output of a free run from rest can pass.

    Parameters
    ----------
    model : Model
    input_bound : float or array_like of shape (inputs,)
        The largest size of the inputs.

    Returns
    -------
    ndarray of shape (outputs,)
        A guarantee, usually far above what happens. Infinite where `model.is_bounded` is false.

    Examples
    --------
    >>> from decoupled_narx import Lags
    >>> output_bound(Model(Lags.of(1, [1]), DecoupledFunction.affine([[0.5, 1.0]])), 3.0)
    array([6.])
    """
    lags, given = model.lags, real_array(input_bound, "input_bound")
    inputs = np.full(lags.n_inputs, given) if given.ndim == 0 else given
    if (as_vector(inputs, "input_bound", lags.n_inputs) < 0).any():
        raise ValueError(f"input_bound cannot be negative, but is {given}")
    n, form = lags.n_outputs, StateSpace(model)
    if not model.is_bounded:
        return np.full(n, np.inf)
    reach = np.concatenate([np.zeros(n), inputs, np.zeros(n)])[lags.channel]
    slopes, terms = _split(model.function, reach, lags.is_output.astype(float))
    A, B, C, D, K = form.matrices(slopes)
    into_state = np.hstack([B * inputs, (K * form.layout.is_output[:, None]) @ terms])
    return np.abs(D) @ inputs + np.abs(terms).sum(axis=1) + _summed_response(A, into_state, C)


def _split(f: StaticMap, reach: Array, fed_back: Array) -> tuple[Array, Array]:
    """The linear part, and the other terms (n, terms) at their largest for inputs in `reach`."""
    if isinstance(f, DecoupledFunction):
        sizes = [
            0.0 if not w.any() else g.bound if np.abs(v) @ fed_back else _peak(g, np.abs(v) @ reach)
            for g, v, w in zip(f.branches, f.V.T, f.W.T, strict=True)
        ]
        return f.A, np.column_stack([f.c, f.W * sizes])
    slopes, curved = f.jacobian(f.center), f.exponents.sum(axis=1) > 1
    largest = np.prod((reach + np.abs(f.center)) ** f.exponents[curved], axis=1)
    others = np.diag(np.abs(f.coefficients[:, curved]) @ largest)
    return slopes, np.column_stack([f(f.center) - slopes @ f.center, others])


def _peak(g: Branch, reach: float) -> float:
    """The largest size of a branch over -reach ≤ x ≤ reach."""
    turns = [power_series.polyroots(power_series.polyder(piece)).real for piece in g.pieces]
    s = np.concatenate([*turns, np.linspace(-1, 1, len(g.pieces) + 1), [-np.inf, np.inf]])
    return float(np.abs(g(np.clip(g.center + g.scale * s, -reach, reach))).max())


def _summed_response(A: Array, B: Array, C: Array) -> Array:
    """Σ_k |C Aᵏ B| summed over B's columns, with an upper bound for what is too long to sum."""
    responses, power = B, A
    while 0 < responses.size < _SUMMED_ENTRIES and np.abs(power).max() > _NEGLIGIBLE:
        responses, power = np.hstack([responses, power @ responses]), power @ power
    total, summed = np.abs(C @ responses).sum(axis=1), np.abs(responses).sum(axis=1)
    while _NEGLIGIBLE < np.abs(power).max(initial=0) < np.inf:
        total += np.abs(C @ power) @ summed
        summed, power = summed + np.abs(power) @ summed, power @ power
    return total
