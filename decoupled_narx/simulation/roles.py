"""Reading what each branch is from the linear paths that lead to it and from it.

A branch is in feedback if its residual distorts its own argument about as much as the output.
Otherwise the paths from the input and to the output are each static or a filter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.model.account import MINOR, Account, Place, Role, Signal, Source, Structure
from decoupled_narx.model.shapes import name_shape
from decoupled_narx.simulation.linear_paths import LinearPaths, Response
from decoupled_narx.simulation.matching import SAME, Candidate, find_parts, regress, unexplained
from decoupled_narx.simulation.stimulus import Stimulus, longest_delay

_REACHES = 0.25  # a branch reaches a signal that it distorts by this much of its effect
_NOTHING = 1e-10  # an effect that is rounding
_DISTINCT = 0.3  # what other paths must leave of a path, for its own gain to be known
_AHEAD = 1  # samples by which a hidden state can run ahead of the output that it is

_PLACES: dict[tuple[bool, bool], Place] = {  # by whether a filter comes before, and after
    (False, False): "static",
    (False, True): "Hammerstein",
    (True, False): "Wiener",
    (True, True): "between filters",
}
_STRUCTURES: dict[Place | None, Structure] = {
    "static": "static",
    "Hammerstein": "Hammerstein",
    "Wiener": "Wiener",
    "between filters": "Wiener-Hammerstein",
    "feedback": "feedback",
}


def read_roles(paths: LinearPaths, stimulus: Stimulus) -> Account:
    """The account of the branches of `paths` under `stimulus`, without their rises."""
    reader = _Reader(paths, stimulus)
    account = Account(tuple(map(reader.role, range(len(paths.f.branches)))))
    structure = reader.structure(account)
    if structure in (None, "feedback"):
        return Account(account.roles, structure)
    return Account(account.roles, structure, reader.has_bypass(account.major))


@dataclass(frozen=True, eq=False)
class _Reader:
    paths: LinearPaths
    stimulus: Stimulus

    def role(self, i: int) -> Role:
        """What the branch at `i` is."""
        effect = float(self._effects[i].max())
        if effect < _NOTHING or not self.paths.f.V[~self.paths.lags.is_noise, i].any():
            return Role()
        g, x = self.paths.f.branches[i], self.paths.arguments[:, i]
        if self._reaches(i, i):
            source, signals = self._source(i, self._driving | self._outputs, "internal")
            self_gain = self._self_gain(i) if source == "velocity" else 0.0
            return Role(source, signals, "feedback", name_shape(g, x, None, self_gain), effect)
        source, signals = self._source(i, self._driving, "filtered input")
        place = _PLACES[not signals, not self._acts_at_once(i)]
        slope = self._path_slope(i, signals)
        if not signals:  # it may be an output that the branch leaves alone
            is_spared = self._effects[i] < SAME * effect
            spared = {
                signal: candidate
                for signal, candidate in self._outputs.items()
                if is_spared[signal.channel - self.paths.lags.states]
            }
            source, signals = self._source(i, spared, source)
        return Role(source, signals, place, name_shape(g, x, slope), effect)

    def structure(self, account: Account) -> Structure | None:
        """The structure on which the major branches agree. Hysteresis is in none but feedback."""
        places = {i: account.roles[i].place for i in account.major}
        kinds = set(places.values())
        if self.paths.lags.elements and kinds != {"feedback"}:
            return None
        if kinds == {"Hammerstein", "Wiener"}:
            first = [i for i in places if places[i] == "Hammerstein"]
            last = [j for j in places if places[j] == "Wiener"]
            in_series = all(self._reaches(i, j) for i in first for j in last)
            return "Hammerstein-Wiener" if in_series else None
        return _STRUCTURES[kinds.pop()] if len(kinds) == 1 else None

    def has_bypass(self, branches: list[int]) -> bool:
        """Whether a part of the linear response passes through none of these `branches`."""
        through = [self._passed[i] for i in branches]
        return self._is_large(regress(self._scaled(self._linear.y), through)[1])

    def _source(
        self, i: int, candidates: dict[Signal, Candidate], otherwise: Source
    ) -> tuple[Source, tuple[Signal, ...]]:
        """Which of the `candidates` the argument of the branch at `i` is."""
        lags = self.paths.lags
        parts = find_parts(self._total.x[self._lead : -_AHEAD, i], self._lead, candidates)
        if len(parts) != 1:
            return ("mix" if parts else otherwise), parts
        if parts[0].channel < lags.n_computed:
            return ("velocity" if parts[0].is_velocity else "output"), parts
        return ("input" if parts[0].channel < lags.memory_columns.start else "memory"), parts

    def _reaches(self, i: int, j: int) -> bool:
        """Whether the branch at `i` distorts the argument of the one at `j`."""
        distortion = self._distortions[i].x[:, j].std()
        return bool(distortion > _REACHES * self._effects[i].max() * self._total.x[:, j].std())

    def _acts_at_once(self, i: int) -> bool:
        """Whether each output that the branch at `i` affects gets its residual unfiltered."""
        residual = Candidate(self._residuals[:, i], 0, self._lead)
        is_affected = self._effects[i] >= SAME * self._effects[i].max()
        for y in self._distortions[i].y[self._lead :, is_affected].T:
            added = y - y.mean()
            if unexplained(added, residual.align(added, self._lead)) >= SAME:
                return False
        return True

    def _self_gain(self, i: int) -> float:
        """The first step of the argument of the branch at `i`, after a step in its result."""
        return float(self.paths.from_branch(i, np.ones(3)).x[-1, i])

    def _path_slope(self, i: int, signals: tuple[Signal, ...]) -> float | None:
        """The slope that g lacks to be the whole path from the `signals`, or from all, to y.

        It is k − b where ``G_yu = k G_yi G_iu``, beside like terms for parallel branches. None if
        that does not hold, or if a parallel branch could as well carry the line.
        """
        linear, passed = self._linear, self._passed
        if signals and self.paths.lags.n_inputs > 1:
            is_read = np.isin(range(self.paths.lags.n_channels), [own.channel for own in signals])
            linear = self.paths.from_signals(self._deviations * is_read)
            passed = self._pass_through(linear)
        sizes = self._effects.max(axis=1)
        beside = [
            j
            for j in np.flatnonzero(sizes >= MINOR * sizes[i]).tolist()
            if j != i and not self._reaches(i, j) and not self._reaches(j, i)
        ]
        own, target = passed[i], self._scaled(linear.y)
        distinct = own
        if beside:
            others = [passed[j] for j in beside]
            distinct, target = regress(own, others)[1], regress(target, others)[1]
        if distinct @ distinct <= _DISTINCT**2 * (own @ own):
            return None
        gain = distinct @ target / (distinct @ distinct)
        if self._is_large(target - gain * distinct):
            return None
        return float(gain - self.paths.lines[1][i])

    def _pass_through(self, linear: Response) -> list[Array]:
        """The scaled outputs if each branch passed its part of `linear` with a gain of 1."""
        return [self._scaled(self.paths.from_branch(i, x).y) for i, x in enumerate(linear.x.T)]

    def _scaled(self, y: Array) -> Array:
        """The outputs `y` in their spreads, as one vector."""
        return (y / self._spread).ravel()

    def _is_large(self, scaled: Array) -> bool:
        return bool(scaled.std() >= SAME)

    @cached_property
    def _passed(self) -> list[Array]:
        return self._pass_through(self._linear)

    @cached_property
    def _lead(self) -> int:
        return longest_delay(self.paths.lags)

    @cached_property
    def _deviations(self) -> Array:
        return self.stimulus.signals - self.stimulus.signals.mean(axis=0)

    @cached_property
    def _residuals(self) -> Array:
        residuals = self.paths.residuals(self.stimulus.arguments)
        return residuals - residuals.mean(axis=0)

    @cached_property
    def _linear(self) -> Response:
        return self.paths.from_signals(self._deviations)

    @cached_property
    def _distortions(self) -> list[Response]:
        """The response to each branch's residual."""
        return [self.paths.from_branch(i, r) for i, r in enumerate(self._residuals.T)]

    @cached_property
    def _total(self) -> Response:
        ys, xs = zip(self._linear, *self._distortions, strict=True)
        return Response(np.sum(ys, axis=0), np.sum(xs, axis=0))

    @cached_property
    def _spread(self) -> Array:
        spread = self._total.y.std(axis=0)
        return np.where(spread > 0, spread, 1.0)

    @cached_property
    def _effects(self) -> Array:
        """The spread (r, n) of each branch's distortion, over that of each output."""
        return np.array([own.y.std(axis=0) for own in self._distortions]) / self._spread

    @cached_property
    def _driving(self) -> dict[Signal, Candidate]:
        """The inputs and the memory elements."""
        lags = self.paths.lags
        channels = range(lags.input_columns.start, lags.memory_columns.stop)
        return {Signal(k): Candidate(self._deviations[:, k], 0, self._lead) for k in channels}

    @cached_property
    def _outputs(self) -> dict[Signal, Candidate]:
        """The outputs and their velocities, at the delays at which the map can know them."""
        lags, candidates = self.paths.lags, {}
        least = -_AHEAD if lags.states else 0
        for o, (y, own) in enumerate(zip(self._total.y.T, lags.outputs, strict=True)):
            most, velocity = max(own, default=1), np.diff(y, prepend=0)
            candidates[Signal(lags.states + o)] = Candidate(y, least, most, is_smooth=True)
            candidates[Signal(lags.states + o, True)] = Candidate(velocity, least, most - 1, True)
        return candidates
