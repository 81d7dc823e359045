"""The multi-start search for one number of branches (the rank), and the search over ranks."""

from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.optimize.solver import Status
from decoupled_narx.tensor.constrained import ConstrainedProblem
from decoupled_narx.tensor.knee import LOOK_AHEAD, is_knee, is_steep
from decoupled_narx.tensor.sample import Sample
from decoupled_narx.tensor.starts import pencil_start, random_start
from decoupled_narx.tensor.terms import Terms
from decoupled_narx.tensor.unstructured import Solver, fit_unstructured

EXACT_TOLERANCE = 1e-8  # a fit with no more relative error counts as exact

_EXACT = 1e-10  # no other start could do better in any way that matters
_MAX_STARTS = 40
_EXTRA_STARTS = 3  # to improve on a fit that already meets the goal
_WORK = 3e9  # the multiplications in one step of every start, which limits the default starts
_STEPS_BELOW_BOUND = 8  # while adding branches, at a rank that is too low to meet the goal
_STEPS_FROM_BOUND = 25  # and at a rank that may meet it
_REPEATS = 4  # this many independent starts that end like the best show it to be the global one
_SAME_MINIMUM = 1.02  # a start ends like the best if its error is within this factor,
_SAME_MINIMUM_UNCONVERGED = 2.0  # or within this one if it ran out of steps
_PATIENCE = 3  # the rank stops growing once this many more branches
_GAIN = 0.9  # leave more than this share of the error
_MANY = 8  # an exact fit with fewer branches is kept: so short a curve cannot show that it is noise
_CANCELLING = 10.0  # the branches' energy over that of their sum


@dataclass(frozen=True, eq=False)
class Candidate:
    """A map of the whitened variables, its relative error, and how the solver reached it."""

    function: DecoupledFunction
    error: float
    status: Status = Status.CONVERGED
    costs: tuple[float, ...] = ()
    at_knee: bool = False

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
    solver: Solver
    restarts: int | None
    max_iterations: int
    rng: np.random.Generator

    def fit_affine(self) -> Candidate:
        """The fit with no branches."""
        shape = len(self.sample.scales), self.sample.points.shape[1]
        return Candidate(*self.sample.fit_affine_part(DecoupledFunction.affine(np.zeros(shape))))

    def fit_rank(self, rank: int) -> tuple[Candidate, dict[int, float]]:
        """The best fit with `rank` branches, and the error at each rank that was tried.

        If that fit is exact, the lower bound on the rank is tried too, and is kept if it is exact.
        """
        if rank == 0 or not self.sample.targets:
            best = self.fit_affine()
            return best, {0: best.error}
        goal = max(_EXACT, self.sample.rounding)
        best = self._multistart(rank, self._count_starts(rank), goal)
        errors = {rank: best.error}
        if best.error <= goal:
            bound = self._rank_bound(goal)
            if 0 < bound < rank:
                smaller = self._multistart(
                    bound, min(self._count_starts(bound), _EXTRA_STARTS), goal
                )
                errors = {bound: smaller.error, **errors}
                if smaller.error <= goal:
                    best = smaller
        best = self._reduce_cancellation(best, goal)
        errors[best.rank] = best.error
        return best, errors

    def find_rank(
        self, tolerance: float, max_rank: int, generic_rank: float | None = None
    ) -> tuple[Candidate, dict[int, float]]:
        """The fit of the lowest rank that meets `tolerance`, and the error at each rank tried.

        Short fits add one branch at a time until the tolerance is met. Full multi-starts then
        lower the rank for as long as it stays met. If it is never met, the result is the lowest
        rank whose error is close to the least.

        A map that may carry noise comes with its `generic_rank`, at which noise too is fitted
        exactly. The search then pauses a few ranks past the least that an exact fit could have.
        Unless the map has proved exact with fewer branches than that generic rank or `_MANY`, it
        ends at the knee of error against rank, if there is one.
        """
        goal = max(tolerance, self.sample.rounding)
        fits = [self.fit_affine()]  # by rank
        if generic_rank is not None:
            least_exact_rank = self._rank_bound(max(EXACT_TOLERANCE, self.sample.rounding))
            fits = self._grow(fits, goal, min(least_exact_rank + LOOK_AHEAD, max_rank))
            is_exact = self._is_exact(fits[-1]) and fits[-1].rank < max(generic_rank, _MANY)
            if not is_exact and (found := self._find_knee(fits, generic_rank)):
                return found
        return self._choose_rank(self._grow(fits, goal, max_rank), goal)

    def _grow(self, fits: list[Candidate], goal: float, max_rank: int) -> list[Candidate]:
        """`fits` by rank, continued until they meet the `goal`, stall or reach `max_rank`."""
        fits, bound = fits.copy(), self._rank_bound(goal)
        while fits[-1].error > goal and fits[-1].rank < max_rank and self.sample.targets:
            if fits[-1].rank >= max(_PATIENCE, bound) and _has_stalled(fits):
                break
            fits.append(self._add_branch(fits[-1], goal, may_meet_goal=len(fits) >= bound))
        return fits

    def _find_knee(
        self, rough: list[Candidate], generic_rank: float
    ) -> tuple[Candidate, dict[int, float]] | None:
        """The fit at the first knee below the last of the `rough` fits, and each rank's error.

        A local minimum makes a step in the curve that looks like a knee, so each rank is fitted
        again from a few starts. They have random numbers of their own, and so do not change what
        the search goes on to find if there is no knee.
        """
        full = replace(self, rng=self.rng.spawn(1)[0])
        short = replace(full, max_iterations=min(self.max_iterations, _STEPS_FROM_BOUND))
        fits = rough[:1]
        for rank in range(1, rough[-1].rank):
            if rank + LOOK_AHEAD >= generic_rank:
                break
            fits = short._grow_with_restarts(fits, rank)
            if not is_steep([fit.error for fit in fits], rank, generic_rank):
                continue
            fits = short._grow_with_restarts(fits, rank + LOOK_AHEAD)
            if self._is_exact(fits[-1]):  # below the generic rank, so there is no noise
                break
            if is_knee([fit.error for fit in fits], rank, generic_rank):
                best = full._multistart(rank, self._count_starts(rank), _EXACT, fits[rank])
                best = replace(best, status=Status.CONVERGED, at_knee=True)
                return best, {fit.rank: fit.error for fit in (*fits, best)}
        return None

    def _grow_with_restarts(self, fits: list[Candidate], rank: int) -> list[Candidate]:
        """`fits` by rank, continued up to `rank` with the best of a few starts for each."""
        fits = fits.copy()
        while fits[-1].rank < rank:
            grown = self._add_branch(fits[-1], _EXACT, may_meet_goal=False)
            starts = min(self._count_starts(grown.rank), _EXTRA_STARTS)
            fits.append(self._multistart(grown.rank, starts, _EXACT, grown))
        return fits

    def _choose_rank(
        self, fits: list[Candidate], goal: float
    ) -> tuple[Candidate, dict[int, float]]:
        """The lowest rank that meets the `goal`, or else comes close to the best of `fits`."""
        fits, bound = fits.copy(), self._rank_bound(goal)
        if fits[-1].error <= goal:
            best = fits[-1]
            for rank in reversed(range(max(bound, 1), best.rank)):
                fits[rank] = self._multistart(rank, self._count_starts(rank), goal, fits[rank])
                if fits[rank].error > goal:
                    break
                best = fits[rank]
            best = replace(self._reduce_cancellation(best, goal), status=Status.CONVERGED)
        else:
            least_error = min(fit.error for fit in fits)
            best = next(fit for fit in fits if _GAIN * fit.error <= least_error)
            best = replace(best, status=Status.ITERATION_LIMIT)
        return best, {fit.rank: fit.error for fit in (*fits, best)}

    def _is_exact(self, fit: Candidate) -> bool:
        return fit.error <= max(EXACT_TOLERANCE, self.sample.rounding)

    def _rank_bound(self, error: float) -> int:
        """A lower bound on the rank for `error`, with a margin as derivatives err more."""
        return max((t.tensor.least_rank(100 * error) for t in self.sample.targets), default=0)

    def _count_starts(self, rank: int) -> int:
        """The caller's number of starts, or as many as `_WORK` allows."""
        if self.restarts is not None:
            return self.restarts
        count, m = self.sample.points.shape
        unknowns = rank * (m + len(self.sample.scales) + len(self.problem.basis))
        work_per_step = (len(self.sample.targets) * count + unknowns) * unknowns**2
        return int(np.clip(_WORK // work_per_step, 1, _MAX_STARTS))

    def _multistart(
        self, rank: int, starts: int, goal: float, best: Candidate | None = None
    ) -> Candidate:
        """The best of `best` and up to `starts` further fits.

        The first start is algebraic. After it, odd starts redraw one branch of the best fit, and
        even ones are random; every other random one begins with an unstructured CPD. The starts
        end at the `goal`, or once `_REPEATS` independent ones have ended like the best.
        """
        thresholds = []  # an independent start ends like any best whose error is above its own
        for attempt in range(starts):
            is_independent = attempt % 2 == 0
            if best is not None and not is_independent:
                fit = self._fit(*self._redraw_branch(best))
            elif attempt == 0:
                fit = self._fit_from_pencil(rank)
            else:
                fit = self._fit(*self._draw_start(rank), unstructured_first=attempt % 4 == 2)
            if best is None or fit.error < best.error:
                best = fit
            if is_independent:
                converged = fit.status == Status.CONVERGED
                factor = _SAME_MINIMUM if converged else _SAME_MINIMUM_UNCONVERGED
                thresholds.append(fit.error / factor)
            repeats = [threshold for threshold in thresholds if threshold < best.error]
            if best.error <= goal or len(repeats) >= _REPEATS:
                break
        assert best is not None
        return best

    def _fit_from_pencil(self, rank: int) -> Candidate:
        """The fit from the algebraic start, or from a random one if only values are known."""
        tensor = self.sample.targets[-1].tensor
        if tensor.order == 0:
            return self._fit(*self._draw_start(rank))
        return self._fit(*pencil_start(tensor, rank, self.rng), unstructured_first=True)

    def _redraw_branch(self, fit: Candidate) -> tuple[Array, Array]:
        """The directions of `fit`, with one branch replaced by a random one.

        A branch far weaker or far stronger than the others is the likeliest to be wrong. Each is
        chosen with odds equal to the factor between its size and the median (the Gumbel-max rule).
        """
        w, v = self._draw_start(fit.rank)
        log_sizes = np.log(self._branch_products(fit).diagonal() + 1e-300) / 2
        log_odds = np.abs(log_sizes - np.median(log_sizes))
        kept = np.argsort(log_odds + self.rng.gumbel(size=fit.rank))[:-1]
        w[:-1], v[:-1] = fit.function.W.T[kept], fit.function.V.T[kept]
        return w, v

    def _add_branch(self, fit: Candidate, goal: float, *, may_meet_goal: bool) -> Candidate:
        """A short fit from `fit` plus a random branch.

        Where the rank `may_meet_goal`, the algebraic start is tried first, and the better is kept.
        """
        steps = _STEPS_FROM_BOUND if may_meet_goal else _STEPS_BELOW_BOUND
        short = replace(self, max_iterations=min(self.max_iterations, steps))
        w, v = self._draw_start(fit.rank + 1)
        w[:-1], v[:-1] = fit.function.W.T, fit.function.V.T
        if not may_meet_goal:
            return short._fit(w, v)
        algebraic = short._fit_from_pencil(fit.rank + 1)
        if algebraic.error <= goal:
            return algebraic
        return min(algebraic, short._fit(w, v), key=lambda candidate: candidate.error)

    def _reduce_cancellation(self, best: Candidate, goal: float) -> Candidate:
        """Of `best` and a few more fits that meet the goal, the one whose branches cancel least."""
        if best.rank <= 1 or best.error > goal:
            return best
        for _ in range(min(self._count_starts(best.rank) - 1, _EXTRA_STARTS)):
            if self._cancellation(best) < _CANCELLING:
                break
            fit = self._fit(*self._draw_start(best.rank))
            if fit.error <= goal:
                best = min(best, fit, key=self._cancellation)
        return best

    def _cancellation(self, fit: Candidate) -> float:
        """``Σ ‖T_i‖² / ‖Σ T_i‖²`` for the branches' Hessian tensors T_i."""
        products = self._branch_products(fit)
        return float(products.trace() / max(products.sum(), 1e-300))

    def _branch_products(self, fit: Candidate) -> Array:
        """The inner products (r, r) of the branches' Hessian tensors."""
        f = fit.function
        h = f.branch_values(self.sample.points, 2)
        return h.T @ h * Terms(f.W.T, f.V.T, 2).gram

    def _draw_start(self, rank: int) -> tuple[Array, Array]:
        return random_start(len(self.sample.scales), self.sample.points.shape[1], rank, self.rng)

    def _fit(self, w: Array, v: Array, *, unstructured_first: bool = False) -> Candidate:
        """One descent from `w` and `v`. A constrained one may begin with an unstructured CPD."""
        problem, tensor = self.problem, self.sample.targets[-1].tensor
        if self.constrained:
            if unstructured_first and tensor.order > 0:
                terms, _ = fit_unstructured(tensor, w, v, self.max_iterations, self.solver)
                w, v = terms.w, terms.v
            descent = problem.solve(problem.start(w, v), self.max_iterations)
            unknowns = descent.value
        else:
            terms, descent = fit_unstructured(tensor, w, v, self.max_iterations, self.solver)
            start = problem.start(terms.w, terms.v, refine_tanh=True)
            unknowns = problem.solve(start, max_iterations=0).value  # fits the branches alone
        function, error = self.sample.fit_affine_part(problem.function(unknowns))
        return Candidate(function, error, descent.status, descent.history)


def _has_stalled(fits: list[Candidate]) -> bool:
    """Whether the last `_PATIENCE` branches together gained too little."""
    before, recent = fits[-1 - _PATIENCE], fits[-_PATIENCE:]
    return min(fit.error for fit in recent) > _GAIN * before.error
