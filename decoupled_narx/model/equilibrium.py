"""The outputs at which a model rests under constant inputs, and where a run starts by default."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.model.definition import Definition
from decoupled_narx.model.stability import MARGIN, is_stable

_STARTS = 256
_NEWTON_STEPS = 80
_ROUNDING = 1e-12
_SAME_DRIFT = 1e-9
NEAR = 0.1  # of the width of a signal's training range
_FAR = 5  # widths; only a plant that all but integrates rests so far outside its range


@dataclass(frozen=True, eq=False)
class Balance:
    """The equations ``f(y, …, y, u, …, u) = y`` for the constant inputs `u`.

    The unknowns y are all of the map's outputs: hidden states, then measured outputs. If the
    measured ones are `held` at given values, only the hidden states are unknown. The memory
    elements stand at `memory`, by default where the way from their origins to `u` leaves them.
    """

    function: StaticMap
    lags: Lags
    coverage: Coverage | None
    u: Array
    held: Array | None = None
    memory: Array | None = None

    @cached_property
    def center(self) -> Array:
        """The mean in training of the map's outputs, with the `held` ones at their values."""
        center = np.zeros(self.function.n_outputs)
        if self.coverage is not None:
            mean, counts = self.coverage.mean, self._reads.sum(axis=0)
            center = mean @ self._reads / np.maximum(counts, 1)
            center[counts == 0] = self.function(mean)[counts == 0]
        if self.held is not None:
            center[self.lags.output_columns] = self.held
        return center

    def regressors(self, y: Array) -> Array:
        """The regressors (..., m) when the outputs stay at `y` (..., n)."""
        return self.signals(y)[..., self.lags.channel]

    def signals(self, y: Array) -> Array:
        """All the channels when the map's outputs stay at `y` (..., n)."""
        signals = np.broadcast_to(self._driven, (*y.shape[:-1], self.lags.n_channels)).copy()
        signals[..., : self.lags.n_computed] = y
        return signals

    def solutions(self, starts: int = _STARTS) -> list[Array]:
        """The distinct equilibria that so many `starts` reach, the nearest to `center` first."""
        candidates, found = self.search(starts), []
        candidates = candidates[self._holds(candidates)]
        while len(candidates):
            first, others = candidates[0], candidates[1:]
            found.append(first)
            # Two points belong to one continuum if the model also rests between them.
            candidates = others[~self._holds(first + (others - first) / np.pi)]
        return found

    def minimize_drift(self) -> Array:
        """The point that moves least in one step; of several, the nearest to `center`."""
        candidates = self.search()
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(np.linalg.norm(self._drift(candidates), axis=1), nan=np.inf)
        return candidates[np.argmax(sizes <= sizes.min() + _SAME_DRIFT)]

    def search(self, starts: int = _STARTS) -> Array:
        """Where Newton's method ends from each of so many `starts`, the nearest to `center` first.

        The first start is `center`; the others lie from 0.01 to 100 spreads away from it.
        """
        directions = np.random.default_rng(0).normal(size=(starts, len(self._unit)))
        directions[:, self._is_held] = 0
        distances = np.append(0, np.geomspace(1e-2, 1e2, starts - 1))
        y = self.center + self._unit * directions * distances[:, None]
        step_lengths = np.append(0, 0.25 ** np.arange(6))[:, None, None]
        moving = np.arange(starts)
        with np.errstate(all="ignore"):
            for _ in range(_NEWTON_STEPS):
                trials = y[moving] + step_lengths * self._newton_step(y[moving])
                best = np.nan_to_num(np.sum(self._drift(trials) ** 2, axis=2), nan=np.inf).argmin(0)
                y[moving] = trials[best, np.arange(len(moving))]
                moving = moving[best > 0]
                if len(moving) == 0:
                    break
        return y[np.argsort(np.linalg.norm((y - self.center) / self._unit, axis=1), kind="stable")]

    @cached_property
    def _driven(self) -> Array:
        signals = self.lags.side_by_side(self.u[None])[0]
        if self.memory is not None:
            signals[self.lags.memory_columns] = self.memory
        return signals

    @cached_property
    def _reads(self) -> Array:
        """∂z/∂y (m, n): which output each regressor is a past value of."""
        return (self.lags.channel[:, None] == np.arange(self.function.n_outputs)).astype(float)

    @cached_property
    def _is_held(self) -> Mask:
        is_held = np.zeros(self.function.n_outputs, dtype=bool)
        is_held[self.lags.output_columns] = self.held is not None
        return is_held

    @cached_property
    def _unit(self) -> Array:
        if self.coverage is None:
            return np.ones(self.function.n_outputs)
        return self.coverage.output_spread

    def _drift(self, y: Array) -> Array:
        return (self.function(self.regressors(y)) - y) / self._unit

    def _holds(self, y: Array) -> Mask:
        size = 1 + np.abs(y / self._unit).max(axis=1)
        return np.abs(self._drift(y)).max(axis=1) <= _ROUNDING * size

    def _newton_step(self, y: Array) -> Array:
        """The shortest step that best cancels the drift, which never moves along a continuum."""
        unit = self._unit
        slopes = self.function.jacobian(self.regressors(y)) @ self._reads
        slopes = np.nan_to_num(slopes * unit / unit[:, None]) - np.eye(len(unit))
        slopes[:, :, self._is_held] = 0
        with suppress(np.linalg.LinAlgError):
            inverse = np.linalg.inv(slopes)  # much quicker, and as good if none is singular
            if (np.linalg.norm(inverse, axis=(1, 2)) < 1 / MARGIN).all():
                return -unit * np.matvec(inverse, self._drift(y))
        left, sizes, right = np.linalg.svd(slopes)
        inverse = np.where(sizes > MARGIN, 1 / sizes, 0)
        return -unit * np.einsum("pki,pk,pjk,pj->pi", right, inverse, left, self._drift(y))


@dataclass(frozen=True, eq=False)
class Start:
    """The constant `signals` [x, y, u, m, e] that precede a run. It prints as what they are."""

    signals: Array
    description: str
    is_for_offset: bool = False  # whether training stayed too far from zero for a start at rest

    def __str__(self) -> str:
        return self.description


def default_start(model: Definition, u: Array | None, memory: Array | None = None) -> Start:
    """What precedes a run whose first inputs are `u`, by default their training mean.

    All is zero if training came near that, or is unknown. Otherwise the outputs are at the stable
    equilibrium nearest their training mean. A plant that integrates has none, and a very slow one
    may have it far from all that training saw. Those start at the training mean.

    An input that drives memory elements rests at their origin. If it has moved before, `memory`
    holds their values at `u`, and the run starts at the equilibrium for those.
    """
    lags, coverage = model.lags, model.coverage
    origins = np.zeros(lags.n_inputs)
    for element in lags.elements:
        origins[element.input] = element.origin
    is_offset = coverage is not None and bool(origins.any() or not _came_near_zero(model, coverage))
    if not is_offset and (u is None or _comes_from(origins, lags, u, memory)):
        return Start(lags.side_by_side(origins[None])[0], "rest")
    if u is None:
        assert coverage is not None
        u = origins.copy()
        u[lags.channel[lags.is_input] - lags.input_columns.start] = coverage.mean[lags.is_input]
        u[[element.input for element in lags.elements]] = [e.origin for e in lags.elements]
    balance = Balance(model.function, lags, coverage, u, memory=memory)
    if coverage is None:
        return Start(balance.signals(balance.center), "rest")
    for starts in 1, _STARTS:
        for y in balance.solutions(starts):
            z = balance.regressors(y)
            excess = coverage.excess(z)
            allowed = _FAR * (1 + excess[lags.is_input].max(initial=0))
            is_near = excess[lags.is_computed].max(initial=0) <= allowed
            if is_near and is_stable(model.function.jacobian(z), lags):
                return Start(balance.signals(y), "the equilibrium for its first input", is_offset)
    return Start(balance.signals(balance.center), "the training mean", is_offset)


def _comes_from(origins: Array, lags: Lags, u: Array, memory: Array | None) -> bool:
    """Whether one move from rest at the `origins` to `u` explains the elements' `memory`."""
    if any(element.origin != origins[element.input] for element in lags.elements):
        return False
    virgin = lags.side_by_side(u[None])[0, lags.memory_columns]
    return memory is None or np.allclose(memory, virgin, rtol=1e-9, atol=0)


def _came_near_zero(model: Definition, coverage: Coverage) -> bool:
    """Whether each state and output did in training, and each input that varied there."""
    lags, zero = model.lags, np.zeros(len(model.lags))
    if lags.states and (2 * np.abs(model.function(zero)) > coverage.output_spread).any():
        return False  # the origin of the states is not where the outputs are zero
    varied = np.ptp(coverage.regressors, axis=1) > 0
    counts = lags.is_computed | (lags.is_input & varied)
    return bool((coverage.excess(zero)[counts] <= NEAR).all())
