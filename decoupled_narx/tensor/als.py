"""The CPD by alternating least squares (ALS), computed by TensorLy's `parafac`.

Each sweep solves for one factor after another while the others are held. It runs on the compressed
core, so its cost does not depend on the number of points. ALS treats the two V factors of a
Hessian tensor as separate unknowns, so they are averaged at the end.
"""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.solver import Status
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.terms import Terms, unit_rows

_EXACT = 1e-24  # a relative sum of squares at which only rounding and the ridge are left
_PROGRESS = 1e-6  # the relative gain per sweep below which a start has converged
_RIDGE = 1e-14  # keeps a sweep solvable when the rank is higher than the tensor needs


def run_als(
    tensor: Compressed, start: Terms, h: Array, max_sweeps: int
) -> tuple[Terms, list[float], Status]:
    """Improve the terms `start`, whose last factor is `h` (r, p).

    Returns the terms, the relative sum of squares at the start and after each sweep, and why the
    sweeps stopped. A sweep that is singular or gains nothing ends them, and is discarded.
    """
    from tensorly.cp_tensor import cp_normalize, cp_to_tensor
    from tensorly.decomposition import parafac

    best = [h.T, start.w.T, *[start.v.T] * tensor.order]
    costs: list[float] = []
    status = Status.ITERATION_LIMIT

    def record_sweep(decomposition: tuple[Array, list[Array]], _error: float) -> bool:
        # TensorLy's own error is a difference of squared norms, which is noise below 1e-8.
        nonlocal best, status
        cost = float(np.sum((cp_to_tensor(decomposition) - tensor.core) ** 2))
        previous = costs[-1] if costs else np.inf
        if cost < previous:
            _, factors = decomposition
            best = [factor.copy() for factor in factors]
            costs.append(cost)
        keeps_gaining = _EXACT < cost < (1 - _PROGRESS) * previous
        if not keeps_gaining:
            status = Status.CONVERGED
        return not keeps_gaining

    try:
        with np.errstate(all="ignore"):
            parafac(
                tensor.core,
                len(h),
                n_iter_max=max_sweeps,
                init=(None, list(best)),
                l2_reg=_RIDGE,
                tol=-1.0,  # never met, so that `record_sweep` alone decides when to stop
                callback=record_sweep,
            )
    except np.linalg.LinAlgError:
        status = Status.DIVERGED

    sizes, (_, W, *copies_of_V) = cp_normalize((None, best))
    V = sum(_align_signs(copy, copies_of_V[0]) for copy in copies_of_V)
    has_vanished = (sizes == 0)[:, None]  # such a term has no direction, so it keeps its first one
    w = np.where(has_vanished, start.w, W.T)
    v = np.where(has_vanished, start.v, np.transpose(V))
    return Terms(w, unit_rows(v), tensor.order), costs, status


def _align_signs(factor: Array, reference: Array) -> Array:
    """`factor`, with each column negated if it points away from that of `reference`."""
    return np.where(np.sum(factor * reference, axis=0) < 0, -factor, factor)
