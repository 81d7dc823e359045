"""The CPD whose last factor H, with one row per point, is free.

H is linear, so it is eliminated, and Levenberg–Marquardt runs over W and V alone. A Hessian's two
V factors are one unknown.
"""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Solution
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.descent import Fit, descend
from decoupled_narx.tensor.terms import Terms, ridged, unit_rows


def fit_unstructured(
    tensor: Compressed, w: Array, v: Array, max_iterations: int
) -> tuple[Terms, Solution]:
    """Improve the terms with rows `w` (r, n) and `v` (r, m). The cost is relative to `tensor`."""
    rank, n = w.shape

    def terms_at(x: Array) -> Terms:
        rows = x.reshape(rank, -1)
        return Terms(unit_rows(rows[:, :n]), unit_rows(rows[:, n:]), tensor.order)

    start = np.hstack([w, v]).ravel()
    solution = descend(
        lambda x, ridge: _evaluate(tensor, terms_at(x), ridge), start, max_iterations
    )
    return terms_at(solution.value), solution


def free_factor(tensor: Compressed, terms: Terms, ridge: float = 0.0) -> Array:
    """The best last factor of the core, as (r, p)."""
    return solve_gram(ridged(terms.gram, ridge), terms.rows @ tensor.rows.T)


def _evaluate(tensor: Compressed, terms: Terms, ridge: float) -> Fit:
    h = free_factor(tensor, terms, ridge)
    residual, products = tensor.rows - h.T @ terms.rows, h @ h.T
    x = np.hstack([terms.w, terms.v]).ravel()

    def linearize(ridge: float) -> NormalEquations:
        gram = terms.tangent_gram(ridged(products, ridge))
        # Take away what a change of H can do as well, which includes every change of length.
        mixed = (terms.mixed * ridged(np.ones_like(products), ridge)[:, None]).reshape(len(x), -1)
        absorbed = mixed @ solve_gram(ridged(terms.gram, ridge), mixed.T)
        gram -= products[:, None, :, None] * absorbed.reshape(gram.shape)
        by_w, by_v = np.hsplit(terms.pull_back(h @ residual), [terms.w.shape[1]])
        gradient = np.hstack([_across(by_w, terms.w), _across(by_v, terms.v)])
        metric = np.full(len(x), products.diagonal().mean())
        return NormalEquations(gram.reshape(len(x), -1), gradient.ravel(), metric)

    return Fit(x, float(np.vdot(residual, residual)), float(products.trace()), linearize)


def _across(rows: Array, units: Array) -> Array:
    """Each row without its component along the same row of `units`."""
    return rows - units * np.sum(rows * units, axis=1, keepdims=True)
