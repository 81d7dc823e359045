"""The search over starts, and over the number of branches."""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.solver import Status
from decoupled_narx.tensor.constrained import ConstrainedProblem
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.starts import pencil_start, random_start
from decoupled_narx.tensor.unstructured import fit_unstructured

EXACT_ERROR = 1e-10  # no other start could do better in any way that matters
_WORK = 3e9  # the multiplications in one step of every start, which sets the default restarts
_MOST_STARTS = 40
_REPEATS = 4  # a minimum that was the best this many times is taken to be the global one
_PATIENCE, _GAIN = 3, 0.9  # the rank stops growing once this many branches gain less than this


@dataclass(frozen=True, eq=False)
class Candidate:
    """A map of the whitened variables, its relative error, and how the solver reached it."""

    function: DecoupledFunction
    error: float
    status: Status = Status.CONVERGED
    costs: tuple[float, ...] = ()

    @property
    def rank(self) -> int:
        """The number of branches."""
        return len(self.function.branches)


@dataclass(frozen=True, eq=False)
class Search:
    """Fits of `problem`, which leave the last factor free unless they are `constrained`."""

    sample: Sample
    problem: ConstrainedProblem
    constrained: bool
    tolerance: float
    restarts: int | None
    max_iterations: int
    rng: np.random.Generator

    def with_rank(self, rank: int) -> dict[int, Candidate]:
        """The best fit with `rank` branches, and one with fewer if that is plainly exact too."""
        if rank == 0 or not self.sample.targets:
            return {0: self._affine()}
        fits = {rank: self._best(rank, self._starts(rank), self._exact)}
        if fits[rank].error <= self._exact and 0 < (least := self._least_rank(self._exact)) < rank:
            fewer = self._best(least, min(self._starts(least), 3), self._exact)
            if fewer.error <= self._exact:
                fits[least] = fewer
        return fits

    def over_ranks(self, most: int) -> dict[int, Candidate]:
        """Add branches quickly until the tolerance is met, then try hard to do with fewer."""
        goal = max(self.tolerance, self.sample.rounding)
        fits, rank = {0: self._affine()}, 0
        least = self._least_rank(goal)
        while fits[rank].error > goal and rank < most and self.sample.targets:
            rank += 1
            fits[rank] = self._grow(fits[rank - 1], quick=rank < least)
            if rank >= least and fits[rank].error > goal:
                fits[rank] = self._best(rank, min(self._starts(rank), 2), goal, fits[rank])
            if rank > _PATIENCE and fits[rank].error > _GAIN * fits[rank - _PATIENCE].error:
                if rank >= least or not self.constrained:
                    break
        while rank > max(least, 1) and fits[rank].error <= goal:
            rank -= 1
            fits[rank] = self._best(rank, self._starts(rank), goal, fits[rank])
        return fits

    @property
    def _exact(self) -> float:
        return max(EXACT_ERROR, self.sample.rounding)

    def _least_rank(self, error: float) -> int:
        """A bound from the tensors, with a margin as derivatives err more than values."""
        return max((t.tensor.least_rank(100 * error) for t in self.sample.targets), default=0)

    def _starts(self, rank: int) -> int:
        count, m = self.sample.points.shape
        unknowns = rank * (m + len(self.sample.scales) + len(self.problem.basis))
        work = (len(self.sample.targets) * count + unknowns) * unknowns**2
        return self.restarts or int(np.clip(_WORK // work, 1, _MOST_STARTS))

    def _best(
        self, rank: int, starts: int, goal: float, best: Candidate | None = None
    ) -> Candidate:
        """The best of `best` and up to `starts` further fits."""
        errors = []
        for attempt in range(starts):
            fit = self._attempt(rank, attempt, best)
            best = fit if best is None or fit.error < best.error else best
            if attempt % 2 == 0 and fit.status == Status.CONVERGED:
                errors.append(fit.error)
            if best.error <= goal or sum(e < 1.001 * best.error for e in errors) >= _REPEATS:
                break
        assert best is not None
        return best

    def _attempt(self, rank: int, attempt: int, best: Candidate | None) -> Candidate:
        """Take turns: an algebraic start, the best fit with a branch redrawn, a random start."""
        tensor = self.sample.targets[-1].tensor
        if attempt == 0 and tensor.order:
            return self._fit(*pencil_start(tensor, rank, self.rng), free_first=True)
        w, v = self._random(rank)
        if attempt % 2 and best is not None:
            kept = np.argsort(_suspicion(best.function, self.sample.points, self.rng))[:-1]
            w[:-1], v[:-1] = best.function.W.T[kept], best.function.V.T[kept]
        return self._fit(w, v, free_first=attempt % 4 == 2)

    def _grow(self, fit: Candidate, *, quick: bool) -> Candidate:
        w, v = self._random(fit.rank + 1)
        w[:-1], v[:-1] = fit.function.W.T, fit.function.V.T
        search = replace(self, max_iterations=min(self.max_iterations, 20)) if quick else self
        return search._fit(w, v, free_first=False)

    def _random(self, rank: int) -> tuple[Array, Array]:
        return random_start(len(self.sample.scales), self.sample.points.shape[1], rank, self.rng)

    def _fit(self, w: Array, v: Array, *, free_first: bool) -> Candidate:
        problem, tensor = self.problem, self.sample.targets[-1].tensor
        if not self.constrained or (free_first and tensor.order):
            terms, free = fit_unstructured(tensor, w, v, self.max_iterations)
            w, v = terms.w, terms.v
        solution = problem.solve(problem.start(w, v), self.max_iterations * self.constrained)
        w, lines, c = problem.split(solution.value)
        branches = [problem.basis.branch(ci, -b) for ci, b in zip(c, lines[:, -1], strict=True)]
        function, error = self.sample.complete(DecoupledFunction(lines[:, :-1].T, w.T, branches))
        reported = solution if self.constrained else free
        return Candidate(function, error, reported.status, reported.history)

    def _affine(self) -> Candidate:
        shape = len(self.sample.scales), self.sample.points.shape[1]
        return Candidate(*self.sample.complete(DecoupledFunction.affine(np.zeros(shape))))


def _suspicion(function: DecoupledFunction, points: Array, rng: np.random.Generator) -> Array:
    """A noisy score that is high for a branch far weaker or far stronger than the others."""
    sizes = np.log(function.branch_values(points, 2).std(axis=0) + 1e-300)
    return np.abs(sizes - np.median(sizes)) + rng.gumbel(size=len(sizes))
