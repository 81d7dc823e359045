"""From a static map and records to the squared error whose unknowns describe that map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.limits import MAX_PARAMETERS, check_limit
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Record
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.decoupled import DecoupledFunction, StaticMap
from decoupled_narx.model import stability
from decoupled_narx.model.coupled_parameters import CoupledParameters
from decoupled_narx.model.coverage import output_scale
from decoupled_narx.model.narx import Loss
from decoupled_narx.model.parameters import DecoupledParameters, Frame
from decoupled_narx.model.recursion import pack, run
from decoupled_narx.model.tape import Tape, free_run, k_step, one_step, reachable

MapParameters = DecoupledParameters | CoupledParameters

_TYPICAL_ROWS = 4000
_K_STEP_ROWS = 2_000_000  # past this many rows, a k-step loss scores evenly spaced samples


@dataclass(frozen=True)
class Objective:
    """Which error is minimised: the free run's, or that of predicting `horizon` steps ahead.

    A free run with `fading` below 1 forgets its own errors, as `Tape` describes. That error lies
    between the other two, and has fewer local minima than the free run's.
    """

    loss: Loss
    horizon: int = 1
    fading: float = 1.0

    def __str__(self) -> str:
        if self.loss == "simulation":
            return "free-run" if self.fading == 1 else "fading free-run"
        return "one-step" if self.horizon == 1 else f"{self.horizon}-step"

    def tape(self, records: Sequence[Record], lags: Lags) -> Tape:
        """Lay out `records` for this error; refuse them if they leave an output without one."""
        if self.loss == "simulation":
            tape = replace(free_run(records, lags), fading=self.fading)
        else:
            tape = one_step(records, lags)
            if self.horizon > 1:
                ends = reachable(tape, self.horizon)
                stride = 1 + len(ends) * (lags.longest + self.horizon) // _K_STEP_ROWS
                tape = k_step(tape.signals, lags, ends[::stride], self.horizon)
        if np.isnan(tape.targets[tape.active]).all(axis=0).any():
            raise ValueError(
                f"too few samples: no {self} error can be formed, since that takes "
                f"{lags.longest + self.horizon} samples in a row with none missing"
            )
        return tape


ONE_STEP, FREE_RUN = Objective("prediction"), Objective("simulation")


def parameterize(
    f: StaticMap,
    tape: Tape,
    *,
    basis: Basis | None = None,
    integrators: tuple[int, ...] | None = None,
) -> tuple[MapParameters, Array]:
    """Parameters that suit `tape`, and the θ of `f`. By default they keep the form of `f`."""
    scale, points = output_scale(tape.targets[tape.active]), typical_regressors(f, tape)
    if not isinstance(f, DecoupledFunction):
        check_size(f.n_parameters)
        coupled = CoupledParameters.of(f, points, scale)
        return coupled, np.zeros(len(coupled))
    integrators = stability.integrators(f, tape.lags) if integrators is None else integrators
    frame = Frame.of(points, tape.lags, scale, integrators)
    parameters = DecoupledParameters(frame, basis or Basis.containing(f.branches), len(f.branches))
    check_size(len(parameters))
    return parameters, parameters.encode(f)


def typical_regressors(f: StaticMap, tape: Tape) -> Array:
    """A sample of the measured regressors, with the errors that `f` makes as the noise terms."""
    if tape.lags.is_noise.any():
        tape = replace(tape, signals=run(pack(f), tape).signals)
    points = tape.regressors(tape.sample(max(_TYPICAL_ROWS, 2 * f.n_parameters)))
    # In a free run, the given rows may lack inputs that no computed row needs.
    return np.where(np.isnan(points), np.nanmean(points, axis=0), points)


def check_size(parameters: int) -> None:
    """Refuse a model with too many parameters to fit."""
    check_limit(parameters, MAX_PARAMETERS, "parameters", "use fewer lags or branches")


def check_samples(tape: Tape, parameters: int) -> None:
    """Refuse a tape with fewer errors than there are parameters to fit."""
    if tape.count < parameters:
        raise ValueError(
            f"too few samples: the model has {parameters} parameters, but only {tape.count} "
            "samples can be used; record more, or ask for a smaller model"
        )
