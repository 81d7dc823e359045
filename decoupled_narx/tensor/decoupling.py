"""`decouple`: from a coupled map f(z) to ``c + A z + W g(Vᵀ z)``.

    map → derivatives at points → whitened tensors → CPD → V, W and branches → readable form

f has m variables and n outputs, there are r branches, and the tensors hold N points.
"""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import one_of, whole_number
from decoupled_narx.base.choices import FAMILIES, Family
from decoupled_narx.base.limits import MAX_BRANCHES, MAX_PARAMETERS, check_limit
from decoupled_narx.functions.basis import Basis
from decoupled_narx.tensor.constrained import ConstrainedProblem
from decoupled_narx.tensor.derivatives import NAMES
from decoupled_narx.tensor.knee import count_generic_rank
from decoupled_narx.tensor.readable import make_readable
from decoupled_narx.tensor.result import Decoupling
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.search import EXACT_TOLERANCE, Search
from decoupled_narx.tensor.sources import Source, read_source
from decoupled_narx.tensor.unstructured import SOLVERS, Solver

# The orders of derivative that each method fits, and whether it constrains the last factor.
_METHODS = {
    "jacobian": ((1,), False),
    "jacobian-polynomial": ((1,), True),
    "hessian": ((2,), False),
    "hessian-polynomial": ((2,), True),
    "joint": ((0, 1, 2), True),
}
METHODS = tuple(_METHODS)

_DEGREE, _KNOTS = 7, 10  # where the map does not say
_JOINT_ENTRIES, _HESSIAN_ENTRIES = 2_000_000, 25_000_000  # the largest Hessians used by default
_MAX_SEARCHED_RANK = 50


def decouple(
    f: Any,
    branches: int | None = None,
    *,
    variables: Sequence[Any] | None = None,
    points: ArrayLike | None = None,
    method: str | None = None,
    solver: Solver = "lm",
    basis: Family = "polynomial",
    degree: int | None = None,
    knots: int | None = None,
    smoothing: float = 1e-10,
    tolerance: float | None = None,
    restarts: int | None = None,
    max_iterations: int = 100,
    seed: int = 0,
) -> Decoupling:
    """Write a map as ``c + A z + W g(Vᵀ z)``, with one univariate function g_i per branch.

    Parameters
    ----------
    f : Polynomial, DecoupledFunction, SymPy expressions, fitted model or Derivatives
        The map. Expressions, one per output, must be polynomials unless `basis` is another.
    branches : int, optional
        The number of branches; by default the fewest that meet `tolerance`, or reach the knee.
    variables : sequence of sympy.Symbol, optional
        The variables in order; by default the symbols of the expressions, sorted by name.
    points : array_like of shape (N, m), optional
        Where the result must hold. By default a model's points are typical of its training data,
        and other points fill the cube from -1 to 1 (about the center of a `Polynomial`).
    method : str, optional
        "jacobian" or "hessian" decomposes that tensor freely, and fits the branches afterwards.
        "jacobian-polynomial" and "hessian-polynomial" hold the last factor to the branches
        throughout, whatever the `basis`. "joint" does so for values, Jacobians and Hessians at
        once, and is the default unless the tensors are large.
    solver : {"lm", "als", "als-lm"}
        How a tensor is decomposed freely, as in `cpd`. That is the whole fit for "jacobian" and
        "hessian". The other methods begin some of their starts with it.
    basis : {"polynomial", "spline", "tanh"}
        The family of the branches.
    degree : int, optional
        The degree of polynomial branches; by default that of `f`, or 7 if it has none.
    knots : int, optional
        The number of inner knots of spline branches; 10 by default.
    smoothing : float
        The weight of the penalty on the curvature of spline branches. Try 0.1 for noisy data.
    tolerance : float, optional
        The relative error that decides the number of branches: by default 1e-8 for polynomial
        branches and 1e-2 for the others. A fitted model is not exact, so its default is a tenth of
        the error without branches. If no tolerance is given, a map that is not a formula may
        carry noise, and the search also stops at a knee of error against rank: where one branch
        at least halves the error, and the next three gain little.
    restarts : int, optional
        The most starts for one number of branches; by default 40, and fewer for large problems.
        An exact fit ends them.
    max_iterations : int
        The most steps of each decomposition.
    seed : int
        Decides the points and the starts.

    Returns
    -------
    Decoupling

    Examples
    --------
    >>> from decoupled_narx import Polynomial
    >>> f = Polynomial([[3, 0], [2, 1], [1, 2], [0, 3]], [1, 6, 12, 8])  # (z₁ + 2 z₂)³
    >>> decouple(f).function.V
    array([[1.],
           [2.]])
    """
    one_of(method, "method", (None, *METHODS))
    one_of(solver, "solver", SOLVERS)
    one_of(basis, "basis", FAMILIES)
    for name, value in (("tolerance", tolerance or 0), ("smoothing", smoothing)):
        if not (isinstance(value, Real) and 0 <= value < np.inf):
            raise ValueError(f"{name} must be a number of at least 0, not {value!r}")
    rank = None if branches is None else whole_number(branches, "branches", 0, MAX_BRANCHES)
    restarts = None if restarts is None else whole_number(restarts, "restarts", 1)
    max_iterations = whole_number(max_iterations, "max_iterations")
    seed = whole_number(seed, "seed")

    source = read_source(f, points, variables, polynomial=basis == "polynomial", seed=seed)
    members = _make_basis(basis, degree, knots, source)
    per_branch = source.n_outputs + source.points.shape[1] + 1 + len(members)
    unknowns = (rank or 1) * per_branch
    check_limit(unknowns, MAX_PARAMETERS, "unknowns", "use fewer branches or variables")
    method = method or _default_method(source)
    wanted, constrained = _METHODS[method]
    orders = [order for order in wanted if order in source.orders]
    if not orders:
        raise ValueError(
            f"method={method!r} needs {NAMES[wanted[0]]}, which this map does not provide"
        )
    if solver != "lm" and orders == [0]:
        raise ValueError(f"solver={solver!r} needs jacobians or hessians, not values alone")

    sample = Sample.of(source.points, source.derivative, min(source.orders), orders)
    penalty = smoothing if basis == "spline" else 0.0
    problem = ConstrainedProblem(sample.points, sample.targets, members, penalty)
    rng = np.random.default_rng([seed, 1])
    search = Search(sample, problem, constrained, solver, restarts, max_iterations, rng)
    may_stop_at_knee = rank is None and tolerance is None and not source.formula
    generic_rank = _generic_rank(source, members, sample) if may_stop_at_knee else None
    if rank is None:
        if tolerance is None:
            tolerance = _default_tolerance(source, basis, search)
        max_rank = min(_MAX_SEARCHED_RANK, MAX_PARAMETERS // per_branch)
        best, curve = search.find_rank(tolerance, max_rank, generic_rank)
    else:
        best, curve = search.fit_rank(rank)
    spare = 0 if rank is None else rank - best.rank
    return Decoupling(
        function=make_readable(best, spare, sample, source.points, members, rng),
        error=best.error,
        status=best.status,
        history=tuple(np.sqrt(best.costs).tolist()),
        curve=curve,
        method=method,
        order=max(orders),
        points=source.points,
        variables=source.variables,
        at_knee=best.at_knee,
        may_fit_noise=generic_rank is not None and best.rank >= generic_rank > 1,
    )


def _make_basis(family: Family, degree: int | None, knots: int | None, source: Source) -> Basis:
    for name, value, owner in (("degree", degree, "polynomial"), ("knots", knots, "spline")):
        if value is not None and family != owner:
            raise ValueError(f"{name} is a setting of basis={owner!r}, not of basis={family!r}")
    if family == "tanh":
        return Basis(family)
    if family == "spline":
        return Basis(family, knots=_KNOTS if knots is None else knots)
    if degree is None:
        degree = _DEGREE if source.degree is None else max(source.degree, 2)
    return Basis(family, degree)


def _default_tolerance(source: Source, family: Family, search: Search) -> float:
    if source.fitted:
        return max(0.1 * search.fit_affine().error, EXACT_TOLERANCE)
    return EXACT_TOLERANCE if family == "polynomial" else 1e-2


def _generic_rank(source: Source, members: Basis, sample: Sample) -> float:
    """The rank that fits any map of this size exactly; infinite if no rank does."""
    if members.family != "polynomial" or source.degree is None or members.degree < source.degree:
        return math.inf
    return count_generic_rank(sample.points.shape[1], source.n_outputs, max(source.degree, 2))


def _default_method(source: Source) -> str:
    """All known derivatives if the Hessians are small, else Hessians, else Jacobians."""
    count, m = source.points.shape
    entries = count * source.n_outputs * m * m
    if source.orders == (0,) or (len(source.orders) > 1 and entries <= _JOINT_ENTRIES):
        return "joint"
    if 2 in source.orders and (entries <= _HESSIAN_ENTRIES or 1 not in source.orders):
        return "hessian-polynomial"
    return "jacobian-polynomial"
