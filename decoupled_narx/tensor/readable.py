"""From a fit in whitened coordinates to the form of it that a person would write down."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.polynomial import polynomial as power_series

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.search import EXACT_ERROR, Candidate
from decoupled_narx.tensor.starts import random_start
from decoupled_narx.tensor.terms import Terms

_CLOSE = 1e-8  # numbers this close, relatively, are taken to be equal
_HARMLESS = 1e-12  # how far rewriting may move the map, relative to its spread
_LARGEST_WHOLE = 24  # in a direction written with whole numbers
_GRID = 2**6 * 3**3 * 5**3  # coefficients are rounded to multiples of its inverse, if close


def readable(
    fit: Candidate,
    spare: int,
    sample: Sample,
    points: Array,
    basis: Basis,
    rng: np.random.Generator,
) -> DecoupledFunction:
    """`fit` in the user's units and in canonical form, with `spare` further branches.

    Each rewriting is kept only if it leaves the values at the user's `points` as they were.
    """
    white, whole_line = fit.function, False
    polynomial, exact = basis.family == "polynomial", fit.error <= EXACT_ERROR
    if polynomial and exact and fit.rank and (shared := _share_linear_part(white, spare, rng)):
        white, whole_line = shared, True
    white = _padded(white, fit.rank + spare, basis, rng)
    function = sample.in_user_units(white).canonical(points)
    if not polynomial:
        return function
    values = function(points)
    allowed = (_HARMLESS + 10 * exact * fit.error) * sample.scales

    def harmless(other: DecoupledFunction) -> bool:
        return bool((np.sqrt(np.mean((other(points) - values) ** 2, axis=0)) <= allowed).all())

    with np.errstate(all="ignore"):
        plain = _plain(function, keep_slopes=whole_line, share_constant=whole_line)
        if plain is None or not harmless(plain):
            return function
        return rounded if exact and harmless(rounded := _rounded(plain)) else plain


def _share_linear_part(
    f: DecoupledFunction, spare: int, rng: np.random.Generator
) -> DecoupledFunction | None:
    """Move A into the branches and the fewest linear ones, if there is just one way to do so."""
    (n, m), r = f.A.shape, len(f.branches)
    size = max(float(np.linalg.norm(f.A)), 1.0)
    for extra in range(spare + 1):
        if (n - extra) * (m - extra) < r or extra >= min(n, m):
            return None
        for slopes in rng.standard_normal((8 if extra else 1, r)) * size:
            # Gauss–Newton steps on the singular values past the first `extra`.
            for _ in range(20 if extra else 1):
                left, _, right = np.linalg.svd(f.A - f.W * slopes @ f.V.T)
                left, right = left[:, extra:], right[extra:].T
                terms = Terms(f.W.T @ left, f.V.T @ right, 1).rows.T
                slopes, _, rank, _ = np.linalg.lstsq(terms, (left.T @ f.A @ right).ravel(), 1e-4)
            left, sizes, right = np.linalg.svd(f.A - f.W * slopes @ f.V.T)
            if rank == r and sizes[extra] <= _CLOSE * size:
                branches = [g.plus_line(0, a) for g, a in zip(f.branches, slopes, strict=True)]
                branches += [Branch(np.array([0, slope])) for slope in sizes[:extra]]
                V, W = np.hstack([f.V, right[:extra].T]), np.hstack([f.W, left[:, :extra]])
                rest = left[:, extra : len(sizes)] * sizes[extra:] @ right[extra : len(sizes)]
                return DecoupledFunction(V, W, branches, rest, f.c)
    return None


def _padded(
    f: DecoupledFunction, rank: int, basis: Basis, rng: np.random.Generator
) -> DecoupledFunction:
    """`f` with zero branches up to `rank`, in random directions that an optimiser can use."""
    w, v = random_start(f.n_outputs, f.n_inputs, rank - len(f.branches), rng)
    branches = f.branches + (basis.branch(np.zeros(len(basis))),) * len(w)
    return DecoupledFunction(np.hstack([f.V, v.T]), np.hstack([f.W, w.T]), branches, f.A, f.c)


def _plain(
    f: DecoupledFunction, *, keep_slopes: bool, share_constant: bool
) -> DecoupledFunction | None:
    """`f` with branches in powers of x itself, and each low term in one determined place."""
    powers = np.zeros((len(f.branches), max((g.degree for g in f.branches), default=1) + 1))
    for row, g in zip(powers, f.branches, strict=True):
        for coefficient in g.pieces[0, ::-1]:  # Horner's scheme in s = (x − center) / scale
            row[:] = np.convolve(row, [-g.center / g.scale, 1 / g.scale])[:-1]
            row[0] += coefficient
    A, c = f.A, f.c + f.W @ powers[:, 0]
    powers[:, 0] = 0
    if not keep_slopes:
        A = A + f.W * powers[:, 1] @ f.V.T
        powers[:, 1] = 0
    if not all(np.isfinite(array).all() for array in (powers, A, c)):
        return None
    if share_constant:
        constants, _, rank, _ = np.linalg.lstsq(f.W, c, 1e-4)
        if rank == len(powers) and np.allclose(f.W @ constants, c, _CLOSE, _CLOSE):
            powers[:, 0], c = constants, c - f.W @ constants
    return DecoupledFunction(f.V, f.W, list(powers), A, c)


def _rounded(f: DecoupledFunction) -> DecoupledFunction:
    """`f` with whole or half directions where there are such, and without rounding errors."""
    V, W, branches = f.V.copy(), f.W.copy(), []
    for v, w, g in zip(V.T, W.T, f.branches, strict=True):
        whole = np.array([_whole_multiple(v), _whole_multiple(w)])
        scales = [whole / halves for halves in product((1, 2), repeat=2)]
        options = [
            (inner, outer, g.pieces[0] / inner ** np.arange(g.degree + 1) / outer)
            for inner, outer in scales
        ]
        inner, outer, powers = next((o for o in options if _is_whole(2 * o[2])), options[0])
        v *= inner
        w *= outer
        powers = _snapped(powers, np.abs(powers).max())
        branches.append(Branch(power_series.polytrim(powers)))
    size = max(float(np.abs(g.pieces).max()) for g in f.branches) if branches else 0.0
    A, c = (_snapped(part, max(size, np.abs(f.A).max())) for part in (f.A, f.c))
    return replace(f, V=_snapped(V, 1.0), W=_snapped(W, 1.0), branches=tuple(branches), A=A, c=c)


def _whole_multiple(direction: Array) -> int:
    """The smallest factor that makes `direction` whole, or 1 if none does."""
    return next((k for k in range(1, _LARGEST_WHOLE + 1) if _is_whole(k * direction)), 1)


def _is_whole(values: Array) -> bool:
    return bool(np.abs(values - np.round(values)).max() <= _CLOSE * np.abs(values).max())


def _snapped(values: Array, size: float) -> Array:
    """`values`, with those that are simple fractions but for rounding errors made exactly so."""
    for grid in (_GRID, 2):
        nearest = np.round(values * grid) / grid + 0.0
        reach = min(EXACT_ERROR * size, 1e-5 / grid)
        values = np.where(np.abs(values - nearest) <= reach, nearest, values)
    return values
