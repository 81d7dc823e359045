"""Whether a model acts as hysteresis does: it remembers at rest, ignores speed, and dissipates."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.analysis.loops import find_cycles, join_cycles
from decoupled_narx.analysis.trials import Rig, choose_pair
from decoupled_narx.base.arrays import Array, Mask
from decoupled_narx.base.console import for_console
from decoupled_narx.data.gaps import interpolate
from decoupled_narx.data.record import Records
from decoupled_narx.narx import Model

HOLD = 5000  # samples
SLOWDOWNS = 4, 25
_KEPT = 0.05  # by how much of itself a residual output may change
_NO_RESIDUAL = 0.01  # of the output's swing
_NO_ENERGY = 1e-3  # of the rectangle around a loop
_AMPLITUDES = 1, 0.5, 0.25, 0.1, 0.03  # of half the input's range
_PERIODS = 16, 20_000  # the least and the most samples of a cycle at the data's speed
_UNTIMED_PERIOD = 400  # where speed does not matter
_REPEATS = 3, 10  # the least and the most cycles to reach a steady one
_LONGEST_RUN = 500_000  # samples, unless the least number of cycles takes more


@dataclass(frozen=True, eq=False, repr=False)
class HysteresisChecks:
    """How a model does in a hold, in slower runs and in closed cycles; print it for a summary.

    Attributes
    ----------
    residual : ndarray of shape (5001,)
        The residual output from the start of the hold to its end.
    retained : float
        The share of it that is left at the end. It is 1 if there is none to lose, and NaN if the
        run diverges.
    slower : dict
        For runs 4 and 25 times slower, the RMS change of the output as a share of its standard
        deviation; NaN if a run diverges.
    clockwise : bool
        Whether the measured loops run clockwise, as those of a force against a displacement do.
    amplitude, center, slowdown : ndarray of shape (cycles,)
        The steady cycles that were tried.
    energy : ndarray of shape (cycles,)
        The area of each, positive if it runs the way that the measured loops do.
    generates : ndarray of shape (cycles,)
        Whether it runs the other way, by more than 0.1% of the rectangle around it, or diverges.
    """

    residual: Array
    retained: float
    slower: dict[int, float]
    clockwise: bool
    amplitude: Array
    center: Array
    slowdown: Array
    energy: Array
    generates: Mask

    @property
    def holds(self) -> bool:
        """Whether the residual output stays within 5%."""
        return abs(self.retained - 1) <= _KEPT

    @property
    def dissipates(self) -> bool:
        """Whether no cycle generates energy."""
        return not self.generates.any()

    @property
    def failures(self) -> list[str]:
        """The names of the checks that fail.

        A slower run fails only if it diverges, since viscosity rightly changes the output.
        """
        slower = [not np.isnan(change) for change in self.slower.values()]
        results = zip(self.findings, [self.holds, *slower, self.dissipates], strict=True)
        return [name for name, passed in results if not passed]

    @property
    def passed(self) -> bool:
        """Whether no check fails."""
        return not self.failures

    @property
    def findings(self) -> dict[str, str]:
        """The result of each check in words, by its name."""
        found = {"Hold": self._describe_hold()}
        for factor, change in self.slower.items():
            words = f"the output changes by {change:.1%}"
            found[f"{factor} times slower"] = "the run diverges" if np.isnan(change) else words
        return found | {"Dissipation": self._describe_cycles()}

    def __repr__(self) -> str:
        lines = [f"  {name}: {words}" for name, words in self.findings.items()]
        verdict = "passes" if self.passed else "fails"
        return for_console("\n".join([f"The model {verdict} the checks of hysteresis", *lines]))

    def _describe_hold(self) -> str:
        if np.isnan(self.retained):
            return "the run diverges"
        if not self.residual.any():
            return "there is no residual output to keep"
        return (
            f"{self.retained:.1%} of a residual output of {abs(self.residual[0]):.3g} is left "
            f"after {HOLD:,} samples at rest"
        )

    def _describe_cycles(self) -> str:
        count, diverged = len(self.energy), np.isnan(self.energy).sum()
        if self.dissipates:
            return f"none of {count} steady cycles generates energy"
        if diverged:
            return f"{diverged} of {count} cycles diverge"
        worst = np.argmin(np.where(self.generates, self.energy, np.inf))
        speed = f", {self.slowdown[worst]:g} times slower" if self.slowdown[worst] > 1 else ""
        return (
            f"{self.generates.sum()} of {count} steady cycles generate energy, up to "
            f"{-self.energy[worst]:.3g} at {self.center[worst]:.3g} ± {self.amplitude[worst]:.3g}"
            f"{speed}"
        )


def hysteresis_checks(
    model: Model, records: Records, *, input: str | int | None = None, output: str | int = 0
) -> HysteresisChecks:
    """Try a model in a hold, in slower runs and in closed cycles, which few tests contain.

    - **Hold.** The input swings through its range, comes to rest in the middle, and stays for 5,000
      samples. The residual output is half the difference between coming from above and from below.
    - **Slower runs.** The longest record's inputs take the same path 4 and 25 times slower.
    - **Dissipation.** Sines of five amplitudes, in the middle and at both ends of the range, repeat
      at each of the three speeds. The last ``∮ y du`` must have the sign of the measured loops'.

    Parameters
    ----------
    model : Model
        With or without memory elements.
    records : Record or list of Record
        A cyclic test. It gives the range, the speed, and the sense in which the loops run.
    input : str or int, optional
        The input to move; by default one that drives memory elements. In the hold and the cycles,
        the others stay at their means.
    output : str or int
        The output's name or position.
    """
    i, o = choose_pair(model, input, output)
    rig = Rig(model, model.matched(records), i)
    middle, reach = (rig.seen.max() + rig.seen.min()) / 2, np.ptp(rig.seen) / 2
    measured = join_cycles([find_cycles(r.inputs[:, i], r.outputs[:, o]) for r in rig.records])
    if not len(measured):
        raise ValueError(
            f"the checks take their speed and sense from the measured loops, but "
            f"{model.input_names[i]} makes no whole cycle in these data"
        )
    clockwise = bool(measured.energy.sum() >= 0)
    period, slowdowns = _UNTIMED_PERIOD, [1]
    if not model.is_rate_independent:
        largest = np.argmax(measured.amplitude)
        period = int(np.clip(measured.stop[largest] - measured.start[largest] - 1, *_PERIODS))
        slowdowns += SLOWDOWNS
    tried = [
        (share * reach, middle + side * (1 - share) * reach, slowdown)
        for slowdown in slowdowns
        for share in _AMPLITUDES
        for side in ((-1, 0, 1) if share < 1 else (0,))
    ]
    loops = [_repeat_cycle(rig, o, size, center, period * slow) for size, center, slow in tried]
    area, rectangle = np.transpose(loops)
    energy = area if clockwise else -area
    residual, retained = _hold(rig, o, middle, reach, period)
    amplitude, center, slowdown = np.transpose(tried)
    slower, generates = _slow_down(rig, o), ~(energy >= -_NO_ENERGY * rectangle)
    return HysteresisChecks(
        residual, retained, slower, clockwise, amplitude, center, slowdown, energy, generates
    )


def _hold(rig: Rig, o: int, middle: float, reach: float, period: int) -> tuple[Array, float]:
    """The residual output during the hold, and the share of it that is left."""
    ease = (1 - np.cos(np.linspace(0, np.pi, period // 2 + 1)[1:])) / 2  # arrives with no speed
    path = np.concatenate([[0], -ease, 2 * ease - 1, 1 - ease, np.zeros(HOLD)])
    above, below = (rig.drive(middle + side * reach * path)[:, o] for side in (1, -1))
    residual = (above - below)[-HOLD - 1 :] / 2
    if np.isnan(residual).any():
        return residual, np.nan
    negligible = _NO_RESIDUAL * np.ptp(above[:-HOLD])
    if np.abs(residual).max() <= negligible:
        return np.zeros(HOLD + 1), 1.0
    return residual, float(residual[-1] / (residual[0] or negligible or 1))


def _slow_down(rig: Rig, o: int) -> dict[int, float]:
    """The relative change of the output in each slower run."""
    inputs = interpolate(max(rig.records, key=len).inputs)[: _LONGEST_RUN // max(SLOWDOWNS)]
    samples, usual, changes = np.arange(len(inputs)), rig.run(inputs)[:, o], {}
    for factor in SLOWDOWNS:
        time = np.arange(factor * samples[-1] + 1) / factor
        slow = rig.run(np.column_stack([np.interp(time, samples, u) for u in inputs.T]))
        with np.errstate(all="ignore"):
            change = np.sqrt(np.mean((slow[::factor, o] - usual) ** 2)) / (usual.std() or 1)
        changes[factor] = float(change)
    return changes


def _repeat_cycle(
    rig: Rig, o: int, amplitude: float, center: float, period: int
) -> tuple[float, float]:
    """``∮ y du`` in the last of several sines, and the area of the rectangle around that loop.

    Each sine starts at its center, so that a steady drift of y adds nothing to the integral.
    """
    repeats = int(np.clip(_LONGEST_RUN // period, *_REPEATS))
    u = center + amplitude * np.sin(2 * np.pi * np.arange(repeats * period + 1) / period)
    u, y = u[-period - 1 :], rig.drive(u)[-period - 1 :, o]
    with np.errstate(all="ignore"):
        return np.diff(u) @ ((y[1:] + y[:-1]) / 2 - y[0]), 2 * amplitude * np.ptp(y)
