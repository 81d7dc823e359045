"""From a fit in whitened coordinates to the form of it that a person would write down."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import polynomial as power_series

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.search import Candidate
from decoupled_narx.tensor.starts import random_start
from decoupled_narx.tensor.terms import Terms

_CLOSE = 1e-8  # numbers this close, relatively, are taken to be equal
_MAX_CHANGE = 1e-12  # how far rewriting may move the map, relative to its spread
_ROUNDING_LEVELS = (1e-5, 1e-7, 1e-9, 1e-11, 1e-13)  # how far rounding one number may, in turn
_LARGEST_WHOLE = 24  # in a direction written with whole numbers
_DENOMINATORS = (2**6 * 3**3 * 5**3, 120, 2)  # of simple fractions


def make_readable(
    fit: Candidate,
    spare: int,
    sample: Sample,
    points: Array,
    basis: Basis,
    rng: np.random.Generator,
) -> DecoupledFunction:
    """`fit` in the user's units and in canonical form, with `spare` further branches.

    An exact fit has its numbers rounded too, as coarsely as possible. A rewriting is kept only if
    it leaves the values at the user's `points` as they were.
    """
    is_polynomial = basis.family == "polynomial"
    is_exact = fit.error <= max(_CLOSE, sample.rounding)
    shared = None
    if is_polynomial and is_exact and fit.rank > 0:
        shared = _share_linear_part(fit.function, spare, rng)
    whitened = fit.function if shared is None else shared
    function = sample.to_user_units(_pad_branches(whitened, fit.rank + spare, basis, rng))

    def rewrite(level: float) -> DecoupledFunction:
        """The canonical form, with numbers rounded at `level`, or left as they are at 0."""
        reach = level * sample.scales
        f = _round_map(function, points, reach) if level > 0 else function
        f = f.canonical(points)
        if is_polynomial:
            f = _expand_branches(f, share=shared is not None)
        if level == 0:
            return f
        if is_polynomial:
            f = _scale_to_whole_numbers(_round_map(f, points, reach))
        return _round_map(f, points, reach)

    max_change, levels = _MAX_CHANGE, [0.0]
    if is_exact:
        max_change += 3 * fit.error + sample.rounding
        levels = [*_ROUNDING_LEVELS, 0.0]
    values = function(points)
    with np.errstate(all="ignore"):
        for level in levels:
            try:
                rewritten = rewrite(level)
            except OverflowError:  # the powers of x itself are out of range
                break
            change = np.sqrt(np.mean((rewritten(points) - values) ** 2, axis=0))
            if (change <= max_change * sample.scales).all():
                return rewritten
    return function.canonical(points)


def _share_linear_part(
    f: DecoupledFunction, spare: int, rng: np.random.Generator
) -> DecoupledFunction | None:
    """Move A into the branches and the fewest linear ones, if there is just one way to do so.

    The slopes a must leave ``A − W diag(a) Vᵀ`` with rank `extra`, the number of linear branches,
    which is at most `spare`. That makes (n − extra)(m − extra) equations in the r slopes.
    """
    (n, m), r = f.A.shape, len(f.branches)
    size = max(float(np.linalg.norm(f.A)), 1.0)
    for extra in range(spare + 1):
        if (n - extra) * (m - extra) < r or extra >= min(n, m):
            return None
        starts, steps = (1, 1) if extra == 0 else (40, 20)  # with none, the equations are linear
        for slopes in rng.standard_normal((starts, r)) * size:
            # Gauss–Newton steps on the singular values past the first `extra`.
            for _ in range(steps):
                left, _, right = np.linalg.svd(f.A - f.W * slopes @ f.V.T)
                left, right = left[:, extra:], right[extra:].T
                terms = Terms(f.W.T @ left, f.V.T @ right, 1).rows.T
                slopes, _, rank, _ = np.linalg.lstsq(terms, (left.T @ f.A @ right).ravel(), 1e-4)
            left, sizes, right = np.linalg.svd(f.A - f.W * slopes @ f.V.T)
            is_unique, is_solved = rank == r, sizes[extra] <= _CLOSE * size
            if is_unique and is_solved:
                branches = [g.plus_line(0, a) for g, a in zip(f.branches, slopes, strict=True)]
                branches += [Branch(np.array([0, slope])) for slope in sizes[:extra]]
                V, W = np.hstack([f.V, right[:extra].T]), np.hstack([f.W, left[:, :extra]])
                rest = left[:, extra : len(sizes)] * sizes[extra:] @ right[extra : len(sizes)]
                return DecoupledFunction(V, W, branches, rest, f.c)
    return None


def _pad_branches(
    f: DecoupledFunction, rank: int, basis: Basis, rng: np.random.Generator
) -> DecoupledFunction:
    """`f` with zero branches up to `rank`, in random directions that an optimiser can use."""
    w, v = random_start(f.n_outputs, f.n_inputs, rank - len(f.branches), rng)
    branches = f.branches + (basis.branch(np.zeros(len(basis))),) * len(w)
    return DecoupledFunction(np.hstack([f.V, v.T]), np.hstack([f.W, w.T]), branches, f.A, f.c)


def _expand_branches(f: DecoupledFunction, *, share: bool) -> DecoupledFunction:
    """`f` with branches in powers of x itself, whose constants and slopes move to c and A.

    With `share`, the branches keep their slopes, and take all of c if there is just one way to.
    """
    powers = np.zeros((len(f.branches), max((g.degree for g in f.branches), default=1) + 1))
    for row, g in zip(powers, f.branches, strict=True):
        for coefficient in g.pieces[0, ::-1]:  # Horner's scheme in s = (x − center) / scale
            row[:] = np.convolve(row, [-g.center / g.scale, 1 / g.scale])[:-1]
            row[0] += coefficient
    A, c = f.A, f.c + f.W @ powers[:, 0]
    powers[:, 0] = 0
    if not share:
        A = A + f.W * powers[:, 1] @ f.V.T
        powers[:, 1] = 0
    if not all(np.isfinite(array).all() for array in (powers, A, c)):
        raise OverflowError
    if share:
        constants, _, rank, _ = np.linalg.lstsq(f.W, c, 1e-4)
        is_unique = rank == len(powers)
        is_solved = np.allclose(f.W @ constants, c, _CLOSE, _CLOSE * np.abs(c).max())
        if is_unique and is_solved:
            powers[:, 0], c = constants, c - f.W @ constants
    return DecoupledFunction(f.V, f.W, list(powers), A, c)


def _scale_to_whole_numbers(f: DecoupledFunction) -> DecoupledFunction:
    """`f` with each v_i and w_i scaled to whole or half numbers, where there are such."""
    V, W, branches = f.V.copy(), f.W.copy(), []
    for i, g in enumerate(f.branches):
        inner, outer, coefficients = _choose_scales(V[:, i], W[:, i], g)
        V[:, i] *= inner
        W[:, i] *= outer
        branches.append(Branch(power_series.polytrim(coefficients).astype(np.float64)))
    return replace(f, V=V, W=W, branches=tuple(branches))


def _choose_scales(v: Array, w: Array, g: Branch) -> tuple[float, float, Array]:
    """Factors for `v` and `w`, and the coefficients of `g` that make up for them.

    Both directions become whole, unless only halving one or both leaves the coefficients whole or
    half numbers.
    """
    whole_v, whole_w = _whole_multiple(v), _whole_multiple(w)
    options = []
    for inner in whole_v, max(whole_v / 2, 1):
        for outer in whole_w, max(whole_w / 2, 1):
            coefficients = g.pieces[0] / (outer * float(inner) ** np.arange(g.degree + 1))
            if _is_whole(2 * coefficients):
                return inner, outer, coefficients
            options.append((inner, outer, coefficients))
    return options[0]


def _round_map(f: DecoupledFunction, points: Array, reach: Array) -> DecoupledFunction:
    """`f` with each number made zero or a simple fraction if the outputs move within `reach`.

    A number may move by `reach` over the outputs' largest sensitivity to it at the `points`.
    """
    x, z_size = points @ f.V, np.abs(points).max(axis=0)
    branch_reach = np.min(reach[:, None] / np.abs(f.W), axis=0)
    slopes = np.abs(f.branch_values(points, 1)).max(axis=0)
    branches = []
    for g, column, limit, slope in zip(f.branches, x.T, branch_reach, slopes, strict=True):
        if g.family == "tanh" and slope > 0:
            g = replace(g, center=float(_round_numbers(np.array(g.center), limit / slope)))
        elif (g.family, g.center, g.scale) == ("polynomial", 0, 1):
            limits = limit / np.abs(column).max() ** np.arange(g.degree + 1)
            g = replace(g, pieces=_round_numbers(g.pieces, limits))
        branches.append(g)
    values = f.branch_values(points)
    V = _round_numbers(f.V, branch_reach / slopes / z_size[:, None])
    W = _round_numbers(f.W, reach[:, None] / np.abs(values).max(axis=0))
    # A branch that hardly affects the outputs could lose its whole direction, so it keeps it.
    is_significant = values.std(axis=0) > 100 * branch_reach
    V, W = np.where(is_significant, V, f.V), np.where(is_significant, W, f.W)
    A, c = _round_numbers(f.A, reach[:, None] / z_size), _round_numbers(f.c, reach)
    return DecoupledFunction(V, W, branches, A, c)


def _whole_multiple(direction: Array) -> int:
    """The smallest factor that makes `direction` whole, or 1 if none does."""
    return next((k for k in range(1, _LARGEST_WHOLE + 1) if _is_whole(k * direction)), 1)


def _is_whole(values: Array) -> bool:
    return bool(np.abs(values - np.round(values)).max() <= _CLOSE * np.abs(values).max())


def _round_numbers(values: Array, reach: Array) -> Array:
    """`values`, each moved within its `reach` to zero or to a simple fraction.

    It must also lie within 1e-4 of the fractions' spacing, which is unlikely by chance.
    """
    for denominator in _DENOMINATORS:
        nearest = np.round(values * denominator) / denominator
        is_near = np.abs(values - nearest) <= np.minimum(reach, 1e-4 / denominator)
        values = np.where(is_near, nearest, values)
    return np.where(np.abs(values) <= reach, 0.0, values)
