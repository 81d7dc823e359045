"""Proposals with simpler branches: a polynomial for a spline, a lower degree, or fewer knots."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.branch import Branch
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.simplification.coordinates import move_out_tangent
from decoupled_narx.simplification.draft import Draft, Proposal

_DEGREES = 3, 5, 7
_MISFIT = 0.3  # a shape that leaves more of a branch's bend unexplained is not tried
_TRIALS = 3  # for each branch


def propose_simpler_shapes(draft: Draft, i: int) -> Iterator[Proposal]:
    """The map with each of the smallest shapes that come close to its branch `i`."""
    f = draft.function
    g, x = f.branches[i], draft.points @ f.V[:, i]
    bend = np.std(g(x) - f.branch_lines(draft.points)[1][i] * x)
    shapes = [own for own in _list_shapes(f, i, x) if np.std(own(x) - g(x)) < _MISFIT * bend]
    for shape in shapes[:_TRIALS]:
        changed = replace(f, branches=(*f.branches[:i], shape, *f.branches[i + 1 :]))
        yield draft.propose(move_out_tangent(changed, i, draft.lags))


def _list_shapes(f: DecoupledFunction, i: int, x: Array) -> list[Branch]:
    """The least-squares fits at `x` of what is simpler than branch `i`, the smallest first.

    Splines mix with cubics only, and keep to a subset of their knots, so that one basis still
    holds all the branches.
    """
    g, others = f.branches[i], {own.family for own in f.branches[:i] + f.branches[i + 1 :]}
    if np.ptp(x) == 0 or "tanh" in others:
        return []
    degrees = {3} if "spline" in others else {*_DEGREES}
    if g.family == "polynomial":
        degrees.add(g.degree)
    shapes = [_fit_polynomial(g, x, degree) for degree in degrees]
    pieces = len(g.pieces)
    shapes += [_fit_spline(g, x, own) for own in range(2, pieces) if pieces % own == 0]
    is_off_center = g.family == "polynomial" and g.center != 0 and _center(x) == 0
    size = g.n_parameters + is_off_center
    return sorted(
        (own for own in shapes if own.n_parameters < size), key=lambda own: own.n_parameters
    )


def _center(x: Array) -> float:
    """Zero if that is near the middle of `x`, and else the middle."""
    middle = (x.max() + x.min()) / 2
    return 0.0 if abs(middle) < np.ptp(x) / 4 else float(middle)


def _fit_polynomial(g: Branch, x: Array, degree: int) -> Branch:
    """A polynomial that holds far beyond `x`."""
    center = _center(x)
    scale = np.abs(x - center).max()
    pieces = np.polynomial.polynomial.polyfit((x - center) / scale, g(x), degree)
    return Branch(pieces, center, scale, edge=1e3, stretch=math.inf)


def _fit_spline(g: Branch, x: Array, pieces: int) -> Branch:
    """A spline with so many `pieces` over the range of `g`."""
    basis, s = Basis("spline", knots=pieces - 1), (x - g.center) / g.scale
    terms = np.column_stack([np.ones(len(s)), s, basis.matrix(s, edge=1.0)])
    weights = np.linalg.lstsq(terms, g(x), rcond=1e-4)[0]
    spline = basis.branch(weights[2:], edge=1.0).plus_line(*weights[:2])
    return replace(spline, center=g.center, scale=g.scale)
