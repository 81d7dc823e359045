"""From a fit in whitened coordinates to the form of it that a person would write down."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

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
_HARMLESS = 1e-12  # how far rewriting may move the map, relative to its spread
_LEVELS = (1e-5, 1e-7, 1e-9, 1e-11, 1e-13)  # how far one number's rounding may, tried in turn
_LARGEST_WHOLE = 24  # in a direction written with whole numbers
_HALVES = np.array([1, 2])
_GRIDS = (2**6 * 3**3 * 5**3, 120, 2)  # the denominators of simple fractions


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
    white, shared = fit.function, None
    polynomial, exact = basis.family == "polynomial", fit.error <= max(_CLOSE, sample.rounding)
    if polynomial and exact and fit.rank:
        shared = _share_linear_part(white, spare, rng)
    function = sample.in_user_units(_padded(shared or white, fit.rank + spare, basis, rng))
    values = function(points)
    allowed = (_HARMLESS + exact * (3 * fit.error + sample.rounding)) * sample.scales

    def rewritings() -> Iterator[DecoupledFunction]:
        for level in (*_LEVELS, 0.0) if exact else (0.0,):
            tidy = partial(_tidied, points=points, reach=level * sample.scales)
            f = (tidy(function) if level else function).canonical(points)
            f = _plain(f, share=shared is not None) if polynomial else f
            yield tidy(_whole_directions(tidy(f)) if polynomial else f) if level else f

    with np.errstate(all="ignore"), suppress(OverflowError):
        for other in rewritings():
            if (np.sqrt(np.mean((other(points) - values) ** 2, axis=0)) <= allowed).all():
                return other
    return function.canonical(points)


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


def _plain(f: DecoupledFunction, *, share: bool) -> DecoupledFunction:
    """`f` with branches in powers of x itself. They hold low terms only if they `share` them."""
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
        if rank == len(powers) and np.allclose(
            f.W @ constants, c, _CLOSE, _CLOSE * np.abs(c).max()
        ):
            powers[:, 0], c = constants, c - f.W @ constants
    return DecoupledFunction(f.V, f.W, list(powers), A, c)


def _whole_directions(f: DecoupledFunction) -> DecoupledFunction:
    """`f` with the smallest whole or half directions that leave its coefficients so too."""
    V, W, branches = f.V.copy(), f.W.copy(), []
    for v, w, g in zip(V.T, W.T, f.branches, strict=True):
        inner, outer = (np.maximum(_whole_multiple(part) / _HALVES, 1) for part in (v, w))
        inner, outer = np.repeat(inner, 2), np.tile(outer, 2)
        powers = g.pieces / (outer[:, None] * inner[:, None] ** np.arange(g.degree + 1))
        choice = np.argmax([_is_whole(2 * row) for row in powers])
        v *= inner[choice]
        w *= outer[choice]
        branches.append(Branch(power_series.polytrim(powers[choice])))
    return replace(f, V=V, W=W, branches=tuple(branches))


def _tidied(f: DecoupledFunction, points: Array, reach: Array) -> DecoupledFunction:
    """`f` with each number made zero or a simple fraction if the outputs move within `reach`."""
    x, size = points @ f.V, np.abs(points).max(axis=0)
    sway = np.min(reach[:, None] / np.abs(f.W), axis=0)  # how far each branch may move
    slopes = np.abs(f.branch_values(points, 1)).max(axis=0)
    branches = []
    for g, column, limit, slope in zip(f.branches, x.T, sway, slopes, strict=True):
        if g.family == "tanh" and slope > 0:
            g = replace(g, center=float(_snapped(np.array(g.center), limit / slope)))
        elif (g.family, g.center, g.scale) == ("polynomial", 0, 1):
            reaches = limit / np.abs(column).max() ** np.arange(g.degree + 1)
            g = replace(g, pieces=_snapped(g.pieces, reaches))
        branches.append(g)
    values = f.branch_values(points)
    felt = values.std(axis=0) > 100 * sway  # the direction of a fainter branch is left as it is
    V = np.where(felt, _snapped(f.V, sway / slopes / size[:, None]), f.V)
    W = np.where(felt, _snapped(f.W, reach[:, None] / np.abs(values).max(axis=0)), f.W)
    A, c = _snapped(f.A, reach[:, None] / size), _snapped(f.c, reach)
    return DecoupledFunction(V, W, branches, A, c)


def _whole_multiple(direction: Array) -> int:
    """The smallest factor that makes `direction` whole, or 1 if none does."""
    return next((k for k in range(1, _LARGEST_WHOLE + 1) if _is_whole(k * direction)), 1)


def _is_whole(values: Array) -> bool:
    return bool(np.abs(values - np.round(values)).max() <= _CLOSE * np.abs(values).max())


def _snapped(values: Array, reach: Array) -> Array:
    """`values`, each moved within its `reach` to zero or to a fraction that is no coincidence."""
    for grid in _GRIDS:
        nearest = np.round(values * grid) / grid
        values = np.where(
            np.abs(values - nearest) <= np.minimum(reach, 1e-4 / grid), nearest, values
        )
    return np.where(np.abs(values) <= reach, 0.0, values)
