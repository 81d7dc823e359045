"""Proposals with fewer branches."""

from collections.abc import Iterator, Sequence

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import output_scale
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.polynomial import Polynomial
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simplification.draft import Draft, Proposal
from decoupled_narx.simplification.surgeon import Surgeon
from decoupled_narx.simulation.segments import Segments
from decoupled_narx.tensor.decoupling import decouple

_SINGLES = 2
_TENSOR_POINTS = 400
_CLOSE = 0.05  # of a coupled map's nonlinear part, which decoupling may miss


def propose_fewer_branches(draft: Draft, pattern: Pattern) -> Iterator[Proposal]:
    """The map without its least missed third, then without one of the least missed branches.

    The other branches make up for a loss as far as they can, so parallel ones merge.
    """
    count = len(draft.function.branches)
    if count == 0:
        return
    surgeon = Surgeon.of(draft, pattern)
    shapes = [surgeon.places("shape", i).tolist() for i in range(count)]
    # A flat branch has no direction, so its own cannot make up for it.
    directions = [
        [*surgeon.places("filter", i), *surgeon.places("weights", i)] for i in range(count)
    ]

    def rank(gone: list[int]) -> list[int]:
        rest = surgeon.quadratic.remove(_gather(shapes, gone), _gather(directions, gone))
        left = [i for i in range(count) if i not in gone]
        return sorted(left, key=lambda i: rest.remove(shapes[i], directions[i]).cost)

    several: list[int] = []
    while len(several) < count // 3:
        several.append(rank(several)[0])
    choices = [[i] for i in rank([])[:_SINGLES]]
    for gone in [several, *choices] if len(several) > 1 else choices:
        f = surgeon.remove(_gather(shapes, gone), _gather(directions, gone))
        yield draft.propose(_drop(f, gone, draft.points))


def propose_lower_rank(draft: Draft) -> Iterator[Proposal]:
    """The map's own Jacobians, factored again with one branch fewer.

    After Decuyper, Tiels, Runacres and Schoukens (2021).
    """
    f = draft.function
    if len(f.branches) < 2:
        return
    basis = Basis.containing(f.branches)
    found = decouple(
        f,
        len(f.branches) - 1,
        points=draft.points[:: 1 + len(draft.points) // _TENSOR_POINTS],
        method="jacobian-polynomial",
        basis=basis.family,
        degree=basis.degree if basis.family == "polynomial" else None,
        knots=basis.knots or None,
        restarts=2,
        max_iterations=25,
    )
    yield draft.propose(found.function)


def decouple_coupled(f: Polynomial, seen: Segments) -> DecoupledFunction:
    """A decoupled map that comes close to `f` at the regressors on `seen`."""
    if f.is_affine:
        return DecoupledFunction.affine(f.A, f(np.zeros(f.n_inputs)))
    points = seen.regressors(seen.sample(_TENSOR_POINTS))
    z = np.column_stack([points, np.ones(len(points))])
    bend = np.std(f(points) - z @ np.linalg.lstsq(z, f(points))[0], axis=0)
    tolerance = _CLOSE * float((bend / output_scale(f(points))).max())
    return decouple(f, points=points, tolerance=tolerance, restarts=2).function


def without_idle_branches(f: DecoupledFunction) -> DecoupledFunction:
    """`f` without the polynomials that have lost all their terms above the first."""
    idle = [i for i, g in enumerate(f.branches) if g.family != "tanh" and not g.pieces[:, 2:].any()]
    return _drop(f, idle, np.vstack([np.eye(f.n_inputs), -np.eye(f.n_inputs)])) if idle else f


def _drop(f: DecoupledFunction, gone: Sequence[int], points: Array) -> DecoupledFunction:
    """`f` with each of the branches that are `gone` replaced by its best line at `points`."""
    intercepts, slopes = f.branch_lines(points)
    is_gone = np.isin(range(len(f.branches)), gone)
    W, V = f.W[:, is_gone], f.V[:, is_gone]
    A, c = f.A + W * slopes[is_gone] @ V.T, f.c + W @ intercepts[is_gone]
    kept = [g for g, out in zip(f.branches, is_gone, strict=True) if not out]
    return DecoupledFunction(f.V[:, ~is_gone], f.W[:, ~is_gone], kept, A, c)


def _gather(places: Sequence[list[int]], branches: Sequence[int]) -> list[int]:
    return [place for i in branches for place in places[i]]
