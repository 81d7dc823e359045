"""Everything about a model that is chosen rather than trained."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.data.statistics import output_scale, rms
from decoupled_narx.fitting.objective import Objective
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.fitting.parameters import DecoupledParameters
from decoupled_narx.fitting.passive import fit_passive
from decoupled_narx.fitting.shooting import train_free_run
from decoupled_narx.fitting.state_basis import change_basis, find_whitening, move_states, pin_basis
from decoupled_narx.fitting.symmetry import add_mirror_images
from decoupled_narx.fitting.training import Trained, Training, train
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.optimize.solver import Status
from decoupled_narx.simulation.evaluator import pack
from decoupled_narx.simulation.initial_state import default_state_samples, start_segments
from decoupled_narx.simulation.recursion import run
from decoupled_narx.simulation.segments import Segments, free_run
from decoupled_narx.simulation.squared_error import SquaredError

_REFRESH = 16  # steps
_SHORT_RUN = 8  # samples for each hidden state
_FAR = 100  # an error, relative to the output's spread, at which a run has left the data


@dataclass(frozen=True)
class Structure:
    """Lags, branches and loss.

    `integrators` lists the outputs that have a pole fixed at 1. `regularization` multiplies the
    shrinkage, for data whose errors mislead more than their size suggests. If it `is_passive`, the
    memory elements' weights have one sign. If it `is_symmetric`, it also trains on mirror images.
    With a `pattern`, training keeps the map's form and the basis of its states.
    """

    lags: Lags
    objective: Objective
    branches: int = 0
    basis: Basis = field(default_factory=Basis)
    integrators: tuple[int, ...] = ()
    regularization: int = 1
    is_passive: bool = False
    is_symmetric: bool = False
    pattern: Pattern | None = None

    def __str__(self) -> str:
        if self.branches == 0:
            kind = "no branches" if self.lags.elements else "linear"
        else:
            noun = "branch" if self.branches == 1 else "branches"
            kind = f"{self.branches} {noun} ({self.basis})"
        parts = [kind, str(self.lags)]
        if self.integrators:
            parts.append("integrating")
        if self.is_passive:
            parts.append("dissipative")
        if self.is_symmetric:
            parts.append("symmetric")
        parts.append(f"{self.objective} loss")
        if self.regularization > 1:
            parts.append(f"shrinkage × {self.regularization}")
        return ", ".join(parts)

    @property
    def is_linear(self) -> bool:
        """Whether the model is linear."""
        return self.branches == 0 and not self.lags.elements

    @property
    def family(self) -> Literal["lags", "integrators", "states", "memory", "mixed"]:
        """What holds the model's memory. Elements beside any feedback make it mixed."""
        if self.lags.elements:
            return "mixed" if self.lags.is_computed.any() else "memory"
        if self.lags.states:
            return "states"
        return "integrators" if self.integrators else "lags"

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, as `Model.n_parameters` counts those of a full map."""
        m, n, states = len(self.lags), self.lags.n_computed, self.lags.states
        return n * (m + 1) + self.branches * (m + n + len(self.basis)) - states * (states + 1)

    def complete(self, records: Sequence[Record]) -> list[Record]:
        """What this structure trains on: `records`, and their mirror images if it is symmetric."""
        return add_mirror_images(records, self.lags) if self.is_symmetric else list(records)

    def train(
        self,
        f: StaticMap,
        records: Sequence[Record],
        how: Training,
        shooting: int | bool | None = None,
        initial_states: Array | None = None,
    ) -> Trained:
        """Train a map on this structure's loss, starting from the nearest one to `f`.

        The hidden `initial_states` of the segments are estimated unless they are given. Hidden
        states are whitened anew every few steps, since training could otherwise evade the shrinkage
        by rescaling them.
        """
        if self.is_passive:
            f = fit_passive(records, self.lags)
            solved = self._train_once(f, records, how.limit(0), False, None)
            return replace(solved, status=Status.CONVERGED)
        if not self.lags.states or f.kind == "coupled" or self.pattern or shooting:
            return self._train_once(f, records, how, shooting, initial_states)
        trained = self._train_once(f, records, how.limit(_REFRESH), shooting, initial_states)
        for done in range(_REFRESH, how.max_iterations, _REFRESH):
            if trained.status is not Status.ITERATION_LIMIT:
                break
            trained = self.resume(
                trained, records, how.limit(min(_REFRESH, how.max_iterations - done))
            )
        return trained

    def resume(self, trained: Trained, records: Sequence[Record], how: Training) -> Trained:
        """Go on from where `trained` ended on the same `records`, in fresh coordinates."""
        shooting = bool(trained.problem.segments.continues.any())
        how = replace(how, damping=trained.damping)
        again = self.train(trained.function, records, how, shooting, trained.initial_states)
        return again.after(trained)

    def _train_once(
        self,
        f: StaticMap,
        records: Sequence[Record],
        how: Training,
        shooting: int | bool | None,
        initial_states: Array | None,
    ) -> Trained:
        copies = 2 if self.is_symmetric else 1  # a mirror image is no new evidence
        how = replace(how, shrinkage=copies * self.regularization * how.shrinkage)
        segments = typical = self.objective.segments(records, self.lags)
        if self.lags.states:
            segments, typical = start_states(f, records, segments, initial_states)
        if self.lags.states and f.kind == "decoupled" and not self.pattern:
            basis = find_whitening(f, typical)
            f, is_same = change_basis(f, self.lags, *basis), typical is segments
            segments = move_states(segments, *basis)
            typical = segments if is_same else move_states(typical, *basis)
        parameters, theta = parameterize(f, typical, self.basis, self.integrators, self.pattern)
        if self.lags.states and isinstance(parameters, DecoupledParameters):
            parameters = pin_basis(parameters, theta, self.lags)
        if self.objective.loss == "simulation":
            return train_free_run(records, segments, parameters, theta, how, shooting)
        error = SquaredError(segments, parameters, free_states=self.lags.states > 0)
        return train(error, parameters, theta, how)


def start_states(
    f: StaticMap, records: Sequence[Record], segments: Segments, initial_states: Array | None
) -> tuple[Segments, Segments]:
    """`segments` with their initial states, and segments on which `f` has typical states.

    The last are short ones if the long run diverges.
    """
    lags = segments.lags
    if initial_states is None or not _suit(initial_states, segments):
        segments = start_segments(f, segments, default_state_samples(lags))
    else:
        segments = segments.starting_at(initial_states)
    typical = segments
    if _leaves_the_data(f, segments):
        length = _SHORT_RUN * lags.states + lags.longest
        typical = start_segments(f, free_run(records, lags, length), length + lags.longest)
    return segments, typical


def _suit(initial_states: Array, segments: Segments) -> bool:
    """Whether there is a state for each segment: gaps may cut other lags or losses differently."""
    return len(initial_states) == len(segments.origins) and bool(np.isfinite(initial_states).all())


def _leaves_the_data(f: StaticMap, segments: Segments) -> bool:
    done = run(pack(f), segments)
    with np.errstate(over="ignore"):
        errors = rms(segments.targets - done.outputs) / output_scale(segments.targets)
    return done.diverged is not None or bool(errors.max() > _FAR)
