"""How large a model's output can become: the number behind ``model.is_bounded``.

A bounded model is a stable linear filter, driven by its inputs and by terms of bounded size. Each
of those adds at most its size times the summed magnitude of the filter's response to it. A memory
element is such a term.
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
    if not model.is_bounded:
        return np.full(lags.n_outputs, np.inf)
    sizes = np.zeros(lags.n_channels)
    sizes[: lags.n_computed], sizes[lags.input_columns] = np.inf, inputs
    sizes[lags.memory_columns] = [own.reach(inputs[own.input]) for own in lags.elements]
    inputs = sizes[lags.input_columns]
    for element in lags.elements:  # at rest, the earlier inputs are at the origin
        if any(lags.inputs[element.input]):
            inputs[element.input] = max(inputs[element.input], abs(element.origin))
    reach = sizes[lags.channel]
    memory_terms = model.function.A[:, lags.is_memory] * reach[lags.is_memory]
    terms = np.hstack([model.function.nonlinear_bound(reach), memory_terms])
    form = StateSpace(model)
    A, B, C, D, _ = form.matrices(model.function.A)
    # Each result of the map enters the state as the newest sample of its channel.
    is_newest = form.layout.is_computed & (form.layout.delay == 1)
    terms_into_state = np.zeros((len(form), terms.shape[1]))
    terms_into_state[is_newest] = terms[form.layout.channel[is_newest]]
    direct = np.abs(D) @ inputs + np.abs(terms[lags.output_columns]).sum(axis=1)
    return direct + _summed_response(A, np.hstack([B * inputs, terms_into_state]), C)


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
