"""The search over starts, and over the number of branches."""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.solver import Status
from decoupled_narx.tensor.constrained import ConstrainedProblem
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.starts import pencil_start, random_start
from decoupled_narx.tensor.terms import Terms
from decoupled_narx.tensor.unstructured import fit_unstructured

_EXACT = 1e-10  # no other start could do better in any way that matters
_MOST_STARTS, _FEW_STARTS = 40, 3
_WORK = 3e9  # the multiplications in one step of every start, which limits the default starts
_BRIEF, _HOPEFUL = 8, 25  # the steps at each rank on the way up, below and from the least rank
_REPEATS = 4  # this many independent starts that end like the best show it to be the global one
_ALIKE, _ALIKE_UNFINISHED = 1.02, 2.0  # ratios of errors
_PATIENCE, _GAIN = 3, 0.9  # the rank stops growing once this many branches gain less than this
_CANCELLING = 10.0  # the branches' energy over that of their sum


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
    restarts: int | None
    max_iterations: int
    rng: np.random.Generator

    def affine(self) -> Candidate:
        """The fit with no branches."""
        shape = len(self.sample.scales), self.sample.points.shape[1]
        return Candidate(*self.sample.complete(DecoupledFunction.affine(np.zeros(shape))))

    def with_rank(self, rank: int) -> tuple[Candidate, dict[int, float]]:
        """The best fit with `rank` branches, or with fewer if those are plainly exact too."""
        if rank == 0 or not self.sample.targets:
            best = self.affine()
            return best, {0: best.error}
        goal = max(_EXACT, self.sample.rounding)
        best = self._best(rank, self._starts(rank), goal)
        errors = {rank: best.error}
        if best.error <= goal and 0 < (least := self._least_rank(goal)) < rank:
            fewer = self._best(least, min(self._starts(least), _FEW_STARTS), goal)
            errors = {least: fewer.error, **errors}
            best = fewer if fewer.error <= goal else best
        best = self._calmest(best, goal)
        return best, errors | {best.rank: best.error}

    def over_ranks(self, tolerance: float, most: int) -> tuple[Candidate, dict[int, float]]:
        """Add branches quickly until `tolerance` is met, then try hard to do with fewer."""
        goal = max(tolerance, self.sample.rounding)
        fits, least = [self.affine()], self._least_rank(goal)
        while fits[-1].error > goal and len(fits) <= most and self.sample.targets:
            fits.append(self._grow(fits[-1], goal, hopeful=len(fits) >= least))
            if len(fits) > max(_PATIENCE, least) and _stalled(fits):
                break
        if fits[-1].error <= goal:
            best = fits[-1]
            for rank in reversed(range(max(least, 1), best.rank)):
                fits[rank] = self._best(rank, self._starts(rank), goal, fits[rank])
                if fits[rank].error > goal:
                    break
                best = fits[rank]
            best = replace(self._calmest(best, goal), status=Status.CONVERGED)
        else:
            lowest = min(fit.error for fit in fits)
            best = next(fit for fit in fits if _GAIN * fit.error <= lowest)
            best = replace(best, status=Status.ITERATION_LIMIT)
        return best, {fit.rank: fit.error for fit in (*fits, best)}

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
        floors = []  # for each independent start, the lowest error that it counts as a repeat of
        for attempt in range(starts):
            fit = self._attempt(rank, attempt, best)
            best = fit if best is None or fit.error < best.error else best
            if attempt % 2 == 0:
                converged = fit.status == Status.CONVERGED
                floors.append(fit.error / (_ALIKE if converged else _ALIKE_UNFINISHED))
            if best.error <= goal or sum(floor < best.error for floor in floors) >= _REPEATS:
                break
        assert best is not None
        return best

    def _attempt(self, rank: int, attempt: int, best: Candidate | None) -> Candidate:
        """An algebraic start, then by turns the best fit with a branch redrawn and a random one."""
        tensor = self.sample.targets[-1].tensor
        if attempt == 0 and tensor.order:
            return self._fit(*pencil_start(tensor, rank, self.rng), free_first=True)
        w, v = self._random(rank)
        if attempt % 2 and best is not None:
            # A branch far weaker or far stronger than the others is the likeliest to be wrong.
            sizes = np.log(self._products(best).diagonal() + 1e-300) / 2
            kept = np.argsort(np.abs(sizes - np.median(sizes)) + self.rng.gumbel(size=rank))[:-1]
            w[:-1], v[:-1] = best.function.W.T[kept], best.function.V.T[kept]
        return self._fit(w, v, free_first=attempt % 4 == 2)

    def _grow(self, fit: Candidate, goal: float, *, hopeful: bool) -> Candidate:
        """A quick fit with one more branch, and a fresh start too if that could meet the goal."""
        quick = replace(
            self, max_iterations=min(self.max_iterations, _HOPEFUL if hopeful else _BRIEF)
        )
        w, v = self._random(fit.rank + 1)
        w[:-1], v[:-1] = fit.function.W.T, fit.function.V.T
        fits = [quick._attempt(len(v), 0, None)] if hopeful else []
        if not fits or fits[0].error > goal:
            fits.append(quick._fit(w, v))
        return min(fits, key=lambda fit: fit.error)

    def _calmest(self, best: Candidate, goal: float) -> Candidate:
        """Of a few fits that all meet the goal, the one whose branches cancel the least."""

        def cancellation(fit: Candidate) -> float:
            products = self._products(fit)
            return float(products.trace() / max(products.sum(), 1e-300))

        if best.rank > 1 and best.error <= goal:
            for _ in range(min(self._starts(best.rank) - 1, _FEW_STARTS)):
                if cancellation(best) < _CANCELLING:
                    break
                if (fit := self._fit(*self._random(best.rank))).error <= goal:
                    best = min(best, fit, key=cancellation)
        return best

    def _products(self, fit: Candidate) -> Array:
        """The inner products of the branches' Hessian tensors."""
        f = fit.function
        h = f.branch_values(self.sample.points, 2)
        return h.T @ h * Terms(f.W.T, f.V.T, 2).gram

    def _random(self, rank: int) -> tuple[Array, Array]:
        return random_start(len(self.sample.scales), self.sample.points.shape[1], rank, self.rng)

    def _fit(self, w: Array, v: Array, *, free_first: bool = False) -> Candidate:
        """One descent from `w` and `v`, which may begin with the last factor left free."""
        problem, tensor = self.problem, self.sample.targets[-1].tensor
        if not self.constrained or (free_first and tensor.order):
            terms, free = fit_unstructured(tensor, w, v, self.max_iterations)
            w, v = terms.w, terms.v
        start = problem.start(w, v, settle=not self.constrained)
        solution = problem.solve(start, self.max_iterations if self.constrained else 0)
        function, error = self.sample.complete(problem.function(solution.value))
        reported = solution if self.constrained else free
        return Candidate(function, error, reported.status, reported.history)


def _stalled(fits: list[Candidate]) -> bool:
    return min(fit.error for fit in fits[-_PATIENCE:]) > _GAIN * fits[-1 - _PATIENCE].error
