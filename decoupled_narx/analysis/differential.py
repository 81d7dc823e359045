"""An approximate differential equation for a model of low order."""

import math
from dataclasses import dataclass

import numpy as np

from decoupled_narx.analysis.equation import DifferentialEquation
from decoupled_narx.analysis.equation_fit import FRICTION_WIDTH, Stretch, Trial
from decoupled_narx.analysis.equation_search import EquationSearch
from decoupled_narx.base.arrays import Array, one_of, whole_number
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.gaps import find_runs
from decoupled_narx.data.record import Records
from decoupled_narx.data.statistics import output_scale, rms, spread_of
from decoupled_narx.narx import Model
from decoupled_narx.simulation.continuous import DRAG, Between, Term
from decoupled_narx.simulation.stimulus import liveliest_rows, longest_delay

_HIGHEST_ORDER = 4
_FITTED_SAMPLES, _FEWEST_SAMPLES, _STATE_SAMPLES = 2000, 100, 200
_LEAST_FLOOR = 1e-3  # of the output's spread; no term is added for less
_LARGEST_ERROR = 0.15
_FAR = 2  # spreads; a signal whose mean is so far from zero is measured from its mean


def differential_equation(
    model: Model,
    records: Records,
    *,
    order: int | None = None,
    between: Between | None = None,
) -> DifferentialEquation:
    """A differential equation with few terms that behaves like a model with one output.

    It is fitted to the model's free run, which has no noise. Its terms are chosen from the
    derivatives of the output y and of each input u, a constant, a delay, y² to y⁵, u², u³, y·u,
    y·y', y²·y', y'², y'³, drag y'·|y'| and friction tanh(y'/w). A term is kept only if it matters
    beside the model's own error on `records`.

    Parameters
    ----------
    model : Model
    records : Record or list of Record
        Data on which the model holds, such as its training data.
    order : int, optional
        From 1 to 4. By default it is chosen, and can be lower than the model's.
    between : {"held", "smooth"}, optional
        What the inputs did between their samples. By default it is chosen.

    Returns
    -------
    DifferentialEquation

    Raises
    ------
    ValueError
        If the model has several outputs, no input, no dynamics or memory elements, or if no such
        equation comes within 15% of its free run.
    """
    _check_model(model)
    orders = range(1, _HIGHEST_ORDER + 1)
    if order is not None:
        orders = range(whole_number(order, "order", 1, _HIGHEST_ORDER), order + 1)
    if between is not None:
        one_of(between, "between", ("held", "smooth"))
    runs, floor = _run_freely(model, records)
    scaling = _Scaling.of(runs)
    lead, longest = longest_delay(model.lags), max(runs, key=len)
    fitted = longest[liveliest_rows(longest[:, :1], _FITTED_SAMPLES + lead)]
    search = EquationSearch(scaling.stretch(fitted, lead), max(floor, _LEAST_FLOOR))
    with single_threaded_blas(), np.errstate(all="ignore"):
        best = search.find(orders, [between] if between else _likely_kinds(fitted[:, 1:]))
        errors = [_follow(best, scaling, run, lead) for run in runs]
        error = float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))
    if not error <= _LARGEST_ERROR:
        miss = f"misses its free run by {error:.0%}" if math.isfinite(error) else "diverges"
        raise ValueError(
            f"no differential equation of order {order or f'up to {_HIGHEST_ORDER}'} in the usual "
            f"terms follows this model: the best one {miss}"
        )
    return scaling.equation(best, error, model)


@dataclass(frozen=True, eq=False)
class _Scaling:
    """The `origins` and `spreads` of [y, u], and the `speed` of y in spreads per sample."""

    origins: Array
    spreads: Array
    speed: float

    @classmethod
    def of(cls, runs: list[Array]) -> _Scaling:
        signals = np.vstack(runs)
        means, spreads = signals.mean(axis=0), output_scale(signals)
        # An origin is rounded to a tenth of the spread or finer, so that it prints exactly.
        places = 1 - np.floor(np.log10(spreads)).astype(int)
        rounded = np.array(list(map(round, means.tolist(), places.tolist(), strict=True)))
        steps = np.concatenate([np.diff(run[:, 0]) for run in runs])
        speed = float(np.sqrt(np.mean(steps**2)) / spreads[0])
        return cls(np.where(np.abs(means) > _FAR * spreads, rounded, 0.0), spreads, speed)

    def stretch(self, run: Array, lead: int) -> Stretch:
        """The signals [y, u] of `run`, scaled."""
        scaled = (run - self.origins) / self.spreads
        return Stretch(scaled[:, 1:].copy(), scaled[:, 0].copy(), self.speed, lead)

    def equation(self, trial: Trial, error: float, model: Model) -> DifferentialEquation:
        """The equation of `trial` in the units of `model`."""
        order, dt, y = len(trial.state), model.dt or 1.0, self.spreads[0]
        rate = self.speed / dt

        def size(term: Term) -> float:
            speeds = term.velocity + (term.law == DRAG)
            product = y**term.output * (y * rate) ** speeds * rate**term.derivative
            return float(product * self.spreads[1 + term.input] ** term.power)

        highest = size(Term(output=1, derivative=order))
        weights = {term: value * highest / size(term) for term, value in trial.weights.items()}
        levels = zip(model.output_names + model.input_names, self.origins.tolist(), strict=True)
        origins = {name: level for name, level in levels if level}
        delay, width = (trial.delay or 0.0) * dt, float(FRICTION_WIDTH * y * rate)
        return DifferentialEquation(
            order, error, trial.between, delay, origins, weights, width, model
        )


def _check_model(model: Model) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"expected a Model, such as fit.model, not a {type(model).__name__}")
    lags = model.lags
    if lags.n_outputs > 1:
        raise ValueError(
            f"a differential equation needs one output, but there are {lags.n_outputs}"
        )
    if lags.elements:
        raise ValueError("memory elements do not fit in a differential equation; see fit_bouc_wen")
    if not lags.is_input.any():
        raise ValueError("a differential equation needs a model that reads an input")
    if lags.longest == 0:
        raise ValueError("this model is static, so it has no differential equation")


def _run_freely(model: Model, records: Records) -> tuple[list[Array], float]:
    """The signals [y, u] of each free run that is long enough, and the model's relative error."""
    lags, seen = model.lags, model.trace(records, "simulation")
    signals = np.nan_to_num(seen.signals[:, lags.states : lags.input_columns.stop])
    least = _FEWEST_SAMPLES + longest_delay(lags)
    spans = zip(*find_runs(seen.active), strict=True)
    runs = [signals[start:stop] for start, stop in spans if stop - start >= least]
    if not runs:
        raise ValueError(
            f"a differential equation needs {least + lags.longest} samples in a row without a gap"
        )
    spreads = spread_of(np.vstack(runs))
    if not spreads[0] or not spreads[1:].any():
        raise ValueError("the inputs or the model's output are constant on these records")
    errors = (seen.targets - signals[:, :1])[seen.active]
    return runs, float(np.nan_to_num(rms(errors)[0]) / spreads[0])


def _likely_kinds(inputs: Array) -> list[Between]:
    """What the `inputs` may do between samples. A staircase is held."""
    is_staircase = np.mean(np.diff(inputs, axis=0) == 0, axis=0).min() > 0.4
    return ["held"] if is_staircase else ["smooth", "held"]


def _follow(trial: Trial, scaling: _Scaling, run: Array, lead: int) -> Array:
    """The errors of `trial` over all of `run`, from the state that fits its first samples."""
    head = scaling.stretch(run[: lead + _STATE_SAMPLES], lead)
    return scaling.stretch(run, lead).errors(head.fit(trial.resting_at(head.y[0]), only_state=True))
