"""How large a model's output can become: the number behind ``model.is_bounded``.

A bounded model is a stable linear filter, driven by its inputs and by terms of bounded size. Each
of those adds at most its size times the summed magnitude of the filter's response to it.
"""

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, real_array
from decoupled_narx.narx import Model
from decoupled_narx.simulation.state_space import StateSpace, as_vector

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
    >>> from decoupled_narx import DecoupledFunction, Lags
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
    reach = np.concatenate([np.full(n, np.inf), inputs, np.zeros(n)])[lags.channel]
    terms = model.function.nonlinear_bound(reach)
    A, B, C, D, K = form.matrices(model.function.A)
    into_state = np.hstack([B * inputs, np.where(form.layout.is_output[:, None], K, 0) @ terms])
    return np.abs(D) @ inputs + np.abs(terms).sum(axis=1) + _summed_response(A, into_state, C)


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
