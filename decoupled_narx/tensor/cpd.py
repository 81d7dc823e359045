"""`cpd`: the unstructured decomposition of a derivative tensor, with no branches fitted to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, one_of, real_array, whole_number
from decoupled_narx.base.limits import MAX_BRANCHES, MAX_PARAMETERS, check_limit
from decoupled_narx.optimize.solver import Status
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.starts import pencil_start, random_start
from decoupled_narx.tensor.unstructured import SOLVERS, Solver, fit_unstructured, free_factor

if TYPE_CHECKING:
    from tensorly.cp_tensor import CPTensor

_EXACT = 1e-20  # a relative sum of squares that ends the restarts


@dataclass(frozen=True, eq=False)
class Decomposition:
    """The factors (W, V, H) of a Jacobian tensor, or (W, V, V, H) of a Hessian tensor.

    Attributes
    ----------
    W, V : ndarray of shape (n, r) and (m, r)
        With columns of unit length.
    H : ndarray of shape (N, r)
        The last factor, with its largest column first.
    order : int
        How many times V is a factor.
    error : float
        The norm of what the factors leave of the tensor, relative to the tensor's.
    status : Status
        Why the best start stopped.
    """

    W: Array
    V: Array
    H: Array
    order: int
    error: float
    status: Status

    @property
    def factors(self) -> CPTensor:
        """The same factors for TensorLy."""
        return cp_tensor(self.W, self.V, self.H, self.order)


def cpd(
    tensor: ArrayLike,
    rank: int,
    *,
    solver: Solver = "lm",
    restarts: int = 10,
    max_iterations: int = 100,
    seed: int = 0,
) -> Decomposition:
    """Write a tensor as a sum of `rank` terms of rank one.

    Parameters
    ----------
    tensor : array_like of shape (n, m, N) or (n, m, m, N)
        As from `jacobian_tensor` or `hessian_tensor`. The two axes of length m share one factor.
    rank : int
        The number of terms, which may exceed any side of the tensor.
    solver : {"lm", "als", "als-lm"}
        Levenberg–Marquardt, TensorLy's alternating least squares, or the first started from the
        result of the second.
    restarts : int
        The most starts. An exact fit ends them.
    max_iterations : int
        The most steps, or sweeps of ALS, from each start.
    seed : int
        Decides the starts.

    Returns
    -------
    Decomposition
    """
    array = real_array(tensor, "tensor")
    if array.ndim not in (3, 4) or array.size == 0 or array.shape[1] != array.shape[-2]:
        raise ValueError(f"tensor must have shape (n, m, N) or (n, m, m, N), not {array.shape}")
    (n, m), rank = array.shape[:2], whole_number(rank, "rank", 1, MAX_BRANCHES)
    check_limit(rank * (n + m), MAX_PARAMETERS, "unknowns", "use a lower rank")
    one_of(solver, "solver", SOLVERS)
    max_iterations = whole_number(max_iterations, "max_iterations")
    rng = np.random.default_rng(whole_number(seed, "seed"))

    peak = max(array.max(), -array.min()) or 1.0
    slices = np.divide(np.moveaxis(array, -1, 0), peak, order="C")
    total = float(np.vdot(slices, slices))
    skew = 0.0
    if array.ndim == 4:  # no choice of factors can fit the part that is not symmetric
        antisymmetric = (slices - slices.swapaxes(2, 3)) / 2
        slices -= antisymmetric
        skew = float(np.vdot(antisymmetric, antisymmetric))
    compressed = Compressed.of(slices)

    fits = []
    for attempt in range(whole_number(restarts, "restarts", 1)):
        if attempt == 0 and compressed.size > 0:
            w, v = pencil_start(compressed, rank, rng)
        else:
            w, v = random_start(n, m, rank, rng)
        terms, solution = fit_unstructured(compressed, w, v, max_iterations, solver)
        fits.append((terms, solution))
        if solution.cost <= _EXACT:
            break
    terms, solution = min(fits, key=lambda fit: fit[1].cost)

    h = free_factor(compressed, terms)
    misfit = compressed.size**2 * np.sum((compressed.rows - h.T @ terms.rows) ** 2) + skew
    error = float(np.sqrt(misfit / total)) if total > 0 else 0.0
    by_size = np.argsort(-np.linalg.norm(h, axis=1), kind="stable")
    W, V = terms.w[by_size].T, terms.v[by_size].T
    H = peak * compressed.size * compressed.span @ h[by_size].T
    return Decomposition(W, V, H, terms.order, error, solution.status)


def cp_tensor(W: Array, V: Array, H: Array, order: int) -> CPTensor:
    """TensorLy's form of the factors, with V repeated `order` times."""
    from tensorly.cp_tensor import CPTensor

    return CPTensor((None, [factor.copy() for factor in (W, *[V] * order, H)]))
