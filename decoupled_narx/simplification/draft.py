"""A model on its way to being simple, and a proposal for the next one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.fitting.training import Trained
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model.pattern import count_parameters
from decoupled_narx.simulation.segments import Segments

_POINTS = 2000


class Proposal(NamedTuple):
    """A map on some lags to train, with the hidden `initial_states` of its runs if known."""

    function: DecoupledFunction
    lags: Lags
    initial_states: Array | None = None


@dataclass(frozen=True, eq=False)
class Draft:
    """A map that was `trained`, then given its tails.

    `held_out` holds its errors (rows, n) on the held-out samples. `ratio` is the largest of its
    errors relative to those of the model that is being simplified.
    """

    function: DecoupledFunction
    trained: Trained
    held_out: Array
    ratio: float

    @property
    def lags(self) -> Lags:
        """The regressors of the map."""
        return self.trained.problem.segments.lags

    @cached_property
    def size(self) -> int:
        """The number of free parameters."""
        return count_parameters(self.function, self.lags)

    @property
    def untidiness(self) -> tuple[int, int]:
        """What each step has to lower: the size, or else the polynomials that are off centre."""
        branches = self.function.branches
        return self.size, sum(g.family == "polynomial" and g.center != 0 for g in branches)

    @cached_property
    def seen(self) -> Segments:
        """The training segments, with the signals that the map saw."""
        return self.trained.seen

    @cached_property
    def points(self) -> Array:
        """Typical regressors (N, m)."""
        points = self.seen.regressors(self.seen.sample(_POINTS))
        return np.where(np.isnan(points), np.nanmean(points, axis=0), points)

    def propose(self, f: DecoupledFunction) -> Proposal:
        """The proposal of `f` in this draft's states, without what has no path to an output."""
        lags = self.lags
        results = np.arange(lags.n_computed) >= lags.states
        for _ in range(lags.states + 1):  # each round may find that a further state is read
            acts = f.W[results].any(axis=0)
            is_read = f.A[results].any(axis=0) | f.V[:, acts].any(axis=1)
            results[: lags.states] = is_read[: lags.states]
        if (is_read.all() and acts.all()) or not is_read.any():
            return Proposal(f, lags, self.seen.initial_states if lags.states else None)
        branches = [g for g, is_kept in zip(f.branches, acts, strict=True) if is_kept]
        V, W, A = f.V[is_read][:, acts], f.W[results][:, acts], f.A[results][:, is_read]
        fewer = replace(lags.keeping(is_read), states=int(is_read[: lags.states].sum()))
        return Proposal(DecoupledFunction(V, W, branches, A, f.c[results]), fewer)


def describe_map(f: StaticMap, lags: Lags) -> str:
    """The branches and the regressors of `f` in words."""
    if f.kind == "coupled":
        return f"coupled (degree {f.degree}), {lags}"
    if not f.branches:
        return f"{'no branches' if lags.elements else 'linear'}, {lags}"
    shapes = dict.fromkeys(str(Basis.containing((g,))) for g in f.branches)
    noun = "branch" if len(f.branches) == 1 else "branches"
    return f"{len(f.branches)} {noun} ({'; '.join(shapes)}), {lags}"
