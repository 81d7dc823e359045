"""The CPD whose last factor H, with one row per point, is free.

H is linear, so it is eliminated, and Levenberg–Marquardt runs over W and V alone. A Hessian's two
V factors are one unknown.
"""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Point, Solution, levenberg_marquardt
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.terms import Terms, unit_rows

EXACT = 1e-28  # a relative sum of squares at which only rounding is left
PROGRESS = 1e-4  # the relative gain per step below which a start has converged
DAMPING = 0.1


def fit_unstructured(
    tensor: Compressed, w: Array, v: Array, max_iterations: int
) -> tuple[Terms, Solution]:
    """Improve the terms with rows `w` (r, n) and `v` (r, m). The cost is relative to `tensor`."""
    rank, n = w.shape

    def terms_at(x: Array) -> Terms:
        rows = x.reshape(rank, -1)
        return Terms(unit_rows(rows[:, :n]), unit_rows(rows[:, n:]), tensor.order)

    solution = levenberg_marquardt(
        lambda x: _evaluate(tensor, terms_at(x)),
        np.hstack([w, v]).ravel(),
        max_iterations=max_iterations,
        tolerance=PROGRESS,
        target=EXACT,
        damping=DAMPING,
    )
    return terms_at(solution.value), solution


def free_factor(tensor: Compressed, terms: Terms) -> Array:
    """The best last factor for the core, as (r, p)."""
    return solve_gram(terms.gram, terms.rows @ tensor.rows.T)


def _evaluate(tensor: Compressed, terms: Terms) -> Point:
    h = free_factor(tensor, terms)
    residual = tensor.rows - h.T @ terms.rows
    x = np.hstack([terms.w, terms.v]).ravel()

    def linearize() -> NormalEquations:
        energy = h @ h.T
        gram = terms.tangent_gram(energy)
        mixed = terms.mixed.reshape(len(x), -1)
        absorbed = mixed @ solve_gram(terms.gram, mixed.T)  # what a change of H can do as well
        gram -= energy[:, None, :, None] * absorbed.reshape(gram.shape)
        metric = np.full(len(x), energy.diagonal().mean())
        gradient = terms.pull_back(h @ residual).ravel()
        return NormalEquations(gram.reshape(len(x), -1), gradient, metric)

    return Point(x, float(np.vdot(residual, residual)), linearize)
