"""What it costs to set coefficients to zero, and how the others can make up for it.

Near its minimum the squared error rises by ``δβᵀ (L Lᵀ)⁻¹ δβ``, where ``L Lᵀ`` is (JᵀJ)⁻¹ in the
coefficients β. Setting β_k to zero then costs ``β_k² / ‖L_k‖²``, its Wald statistic, and moves the
others by ``−L L_kᵀ β_k / ‖L_k‖²``. This is Hassibi and Stork's optimal brain surgeon (1993). The
factor L is updated by projection, which stays accurate where lags are nearly collinear.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Indices
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.fitting.sparse_parameters import SparseParameters
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simplification.draft import Draft
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.squared_error import SquaredError

# Relative to JᵀJ's diagonal. The first ranks removals. With more, the others move less far.
_DAMPINGS = 1e-9, 1e-6, 1e-3, 1.0


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The coefficients `beta` and their `root` L, after removals that have had this `cost`."""

    beta: Array
    root: Array
    cost: float = 0.0

    @property
    def costs(self) -> Array:
        """What it would add to remove each coefficient alone; infinite if it cannot move."""
        variances = np.square(self.root).sum(axis=1)
        infinite = np.full(len(variances), np.inf)
        return np.divide(self.beta**2, variances, out=infinite, where=variances > 0)

    def remove(self, places: Sequence[int], holding: Sequence[int] = ()) -> Quadratic:
        """After the coefficients at `places` go to zero, while those in `holding` stay."""
        beta, root, cost = self.beta.copy(), self.root.copy(), self.cost
        for place in [*holding, *places]:
            length = np.linalg.norm(root[place])
            if length > 1e-9 * np.linalg.norm(self.root[place]):
                direction = root[place] / length
                step = beta[place] / length if place in places else 0.0
                response = root @ direction
                beta -= step * response
                root -= np.outer(response, direction)
                cost += step**2
            root[place] = 0
        beta[list(places)] = 0
        return Quadratic(beta, root, cost)


@dataclass(frozen=True, eq=False)
class Surgeon:
    """The free coefficients of a draft, in `parameters`, and JᵀJ in their θ."""

    draft: Draft
    parameters: SparseParameters
    theta: Array
    gram: Array

    @classmethod
    def of(cls, draft: Draft, pattern: Pattern) -> Surgeon:
        """The surgeon for the coefficients of `draft` that `pattern` leaves free."""
        parameters, theta = parameterize(draft.function, draft.seen, pattern=pattern)
        assert isinstance(parameters, SparseParameters)
        segments = draft.seen if draft.seen.free else draft.trained.problem.segments
        error = SquaredError(segments, parameters, free_states=True)
        with np.errstate(all="ignore"):
            equations = error(np.pad(theta, (0, error.n_states))).linearize()
        gram = equations.reduced().gram if equations.is_finite else np.eye(len(theta))
        return cls(draft, parameters, theta, gram)

    @cached_property
    def quadratic(self) -> Quadratic:
        """The error near the draft."""
        return self._damped(_DAMPINGS[0])

    def places(self, kind: str, owner: int) -> Indices:
        """Where the coefficients of one block lie in β."""
        pairs = zip(self.parameters.blocks, self.parameters.places, strict=True)
        return next(own for block, own in pairs if (block.kind, block.owner) == (kind, owner))

    def remove(self, places: Sequence[int], holding: Sequence[int] = ()) -> DecoupledFunction:
        """The map without the coefficients at `places`, with the correction that runs best."""
        choices = [self._damped(own).remove(places, holding).beta for own in _DAMPINGS]
        return self.parameters.with_coefficients(min(choices, key=self._squared_error))

    @cached_property
    def _axes(self) -> tuple[Array, Array]:
        """The eigenvalues of JᵀJ with a unit diagonal, and its eigenvectors as changes of β."""
        diagonal = np.maximum(self.gram.diagonal(), 0)
        unit = np.sqrt(diagonal + 1e-14 * diagonal.max(initial=0) + 1e-300)
        values, vectors = np.linalg.eigh(self.gram / np.outer(unit, unit))
        return np.maximum(values, 0), self.parameters.directions @ (vectors / unit[:, None])

    def _damped(self, damping: float) -> Quadratic:
        values, changes = self._axes
        return Quadratic(
            self.parameters.coefficients(self.theta), changes / np.sqrt(values + damping)
        )

    def _squared_error(self, beta: Array) -> float:
        seen = self.draft.seen
        done = run(self.parameters.pack_coefficients(beta), seen)
        if done.diverged is not None:
            return np.inf
        with np.errstate(over="ignore"):
            return float(np.nansum(self.draft.trained.problem.errors(done)[seen.active] ** 2))
