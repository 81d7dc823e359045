"""The CPD whose last factor H, with one row per point, is free.

H is linear, so it is eliminated (variable projection), and Levenberg–Marquardt runs over W and V
alone. A Hessian's two V factors are one unknown. ALS can take its place, or give it its start.
"""

from typing import Literal, get_args

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import NormalEquations, solve_gram
from decoupled_narx.optimize.solver import Solution
from decoupled_narx.tensor.als import run_als
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.descent import Iterate, descend
from decoupled_narx.tensor.terms import Terms, add_ridge, unit_rows

Solver = Literal["lm", "als", "als-lm"]
SOLVERS: tuple[Solver, ...] = get_args(Solver)


def fit_unstructured(
    tensor: Compressed, w: Array, v: Array, max_iterations: int, solver: Solver = "lm"
) -> tuple[Terms, Solution]:
    """Improve the terms with rows `w` (r, n) and `v` (r, m). The cost is relative to `tensor`."""
    if solver == "lm" or tensor.size == 0:  # a zero tensor has an empty core, which ALS refuses
        return _fit_by_lm(tensor, w, v, max_iterations)
    terms, solution = _fit_by_als(tensor, w, v, max_iterations)
    if solver == "als":
        return terms, solution
    return _fit_by_lm(tensor, terms.w, terms.v, max_iterations)


def _fit_by_als(
    tensor: Compressed, w: Array, v: Array, max_iterations: int
) -> tuple[Terms, Solution]:
    start = Terms(unit_rows(w), unit_rows(v), tensor.order)
    terms, costs, status = run_als(tensor, start, free_factor(tensor, start), max_iterations)
    final = _evaluate(tensor, terms, 0.0)  # with the V factors tied, which may raise the cost
    return terms, Solution(final.x, status, (*costs[:-1], final.misfit), damping=0.0)


def _fit_by_lm(
    tensor: Compressed, w: Array, v: Array, max_iterations: int
) -> tuple[Terms, Solution]:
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
    """The least-squares last factor of the core, ``(K Kᵀ)⁻¹ K coreᵀ`` for terms K, as (r, p)."""
    return solve_gram(add_ridge(terms.gram, ridge), terms.rows @ tensor.rows.T)


def _evaluate(tensor: Compressed, terms: Terms, ridge: float) -> Iterate:
    """The misfit of `terms` with their best last factor, and its Gauss–Newton equations."""
    h = free_factor(tensor, terms, ridge)
    residual, products = tensor.rows - h.T @ terms.rows, h @ h.T
    x = np.hstack([terms.w, terms.v]).ravel()

    def linearize(ridge: float) -> NormalEquations:
        gram = terms.tangent_gram(add_ridge(products, ridge))
        # Take away what a change of H can do as well, which includes every change of length.
        mixed = (terms.mixed * add_ridge(np.ones_like(products), ridge)[:, None]).reshape(
            len(x), -1
        )
        absorbed = mixed @ solve_gram(add_ridge(terms.gram, ridge), mixed.T)
        gram -= products[:, None, :, None] * absorbed.reshape(gram.shape)
        by_w, by_v = np.hsplit(terms.pull_back(h @ residual), [terms.w.shape[1]])
        gradient = np.hstack([_project_out(by_w, terms.w), _project_out(by_v, terms.v)])
        metric = np.full(len(x), products.diagonal().mean())
        return NormalEquations(gram.reshape(len(x), -1), gradient.ravel(), metric)

    return Iterate(x, float(np.vdot(residual, residual)), float(products.trace()), linearize)


def _project_out(rows: Array, units: Array) -> Array:
    """Each row without its component along the same row of `units`."""
    return rows - units * np.sum(rows * units, axis=1, keepdims=True)
