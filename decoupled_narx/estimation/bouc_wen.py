"""`fit_bouc_wen`: the classical parameters of a hysteretic spring, from displacement and force."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from decoupled_narx.base.arrays import Array, Mask, one_of
from decoupled_narx.base.console import for_console
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data.gaps import bridge_gaps, find_runs
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.names import find_place
from decoupled_narx.data.record import Record, Records, as_records
from decoupled_narx.data.statistics import spread_of
from decoupled_narx.estimation.assembly import assemble_model
from decoupled_narx.estimation.parameters import Parameters, tabulate
from decoupled_narx.fitting.element_shape import LOWER, UPPER, find_origin, find_range
from decoupled_narx.fitting.noise_levels import add_noise_levels
from decoupled_narx.fitting.spring import SHAPE, Spring
from decoupled_narx.fitting.standard_errors import VAGUE
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.narx import Model
from decoupled_narx.optimize.differences import differentiate
from decoupled_narx.simulation.segments import free_run

_NAMES = "stiffness", "alpha", "beta", "gamma", "n"
_FEWEST_SAMPLES = 12
_SMALL_TURN = 2e-3  # half-ranges: a turn that a gap may hide without harm
# The parameters that are lost with the element's width, with β / (β + γ) and with n.
_DEPENDENTS = ("alpha", "beta", "gamma"), ("beta", "gamma"), ("beta", "gamma", "n")


@dataclass(frozen=True, eq=False, repr=False)
class BoucWenFit:
    """A classical Bouc-Wen spring that was fitted to records. Print it for a table.

    Attributes
    ----------
    parameters, standard_errors : Parameters
        `stiffness`, `alpha`, `beta`, `gamma` and `n`. An error is infinite where the data cannot
        tell the parameter.
    model : Model
        The spring as a rate-independent model.
    offset : float
        The force at x = 0 and z = 0.
    error : float
        The RMS error on the records, relative to the force's spread.
    records : tuple of Record
        The records as they were fitted: cut at gaps in x that may hide a turn, and with a
        history if in mid-loop.
    notes : tuple of str
        What else a user should know.
    """

    parameters: Parameters
    standard_errors: Parameters
    model: Model
    offset: float
    error: float
    records: tuple[Record, ...]
    notes: tuple[str, ...]

    @property
    def yield_displacement(self) -> float:
        """The value that z tends to, ``(β + γ)^(−1/n)``."""
        return (self.parameters.beta + self.parameters.gamma) ** (-1 / self.parameters.n)

    @property
    def yield_force(self) -> float:
        """The size of the force at which the lines of slopes k and α k meet."""
        return abs(self.parameters.stiffness) * self.yield_displacement

    def __repr__(self) -> str:
        model = self.model
        x, force = model.input_names[model.lags.elements[0].input], model.output_names[0]
        x_unit, force_unit = model.units.get(x, ""), model.units.get(force, "")
        units = {"yield displacement": x_unit, "yield force": force_unit, "offset": force_unit}
        if x_unit:
            units["beta"] = units["gamma"] = f"1/{x_unit}^n"
        if x_unit and force_unit:
            units["stiffness"] = f"{force_unit}/{x_unit}"
        values = {
            **self.parameters,
            "yield displacement": self.yield_displacement,
            "yield force": self.yield_force,
            "offset": self.offset,
        }
        lines = [
            f"Bouc-Wen spring, {x} → {force}",
            *tabulate(values, self.standard_errors, units),
            f"RMS error: {100 * self.error:.3g}% of the force's spread",
        ]
        return for_console("\n".join([*lines, *self.notes]))


def fit_bouc_wen(
    records: Records, *, input: str | int | None = None, offset: bool = True
) -> BoucWenFit:
    """Fit ``F = α k x + (1 − α) k z`` with ``dz = dx (1 − |z|ⁿ (β sign(z dx) + γ))``.

    The fit needs no guess, and keeps to β > 0 and β + γ > 0. A record starts virgin, or where its
    history left it, unless its forces show that it starts elsewhere in the loop.

    Parameters
    ----------
    records : Record or list of Record
        The displacement x as an input, and the force F as the one output. Sample times play no
        part, and may differ. Samples may be missing.
    input : str or int, optional
        Which of several inputs is x; by default the one that fits best. The model takes the
        others too, and ignores them.
    offset : bool
        Whether a constant is added to F, such as the zero error of a load cell.

    Returns
    -------
    BoucWenFit

    Examples
    --------
    >>> from decoupled_narx.data.memory import BoucWenElement
    >>> x = np.linspace(0, 4, 500) * np.sin(np.linspace(0, 30, 500))
    >>> force = 2 * x + 18 * BoucWenElement(beta=0.7, gamma=0.3, n=2).follow(x)
    >>> fit = fit_bouc_wen(Record(x, force))
    >>> {name: round(value, 3) for name, value in fit.parameters.items()}
    {'stiffness': 20.0, 'alpha': 0.1, 'beta': 0.7, 'gamma': 0.3, 'n': 2.0}
    """
    one_of(offset, "offset", (True, False))
    checked = _without_time(records)
    drivers = _choose_drivers(checked, input)
    with single_threaded_blas():
        springs = [_pose(checked, driver, offset) for driver in drivers]
        found = [(spring, spring.search()) for spring in springs]
        spring, best = min(found, key=lambda pair: pair[1].cost / len(pair[0].force))
        spring, start = spring.fix_starts(best.value)
        unknowns = spring.solve(start).value

        shape, weights = unknowns[:SHAPE], spring.weights(unknowns)
        parameters = Parameters(_NAMES, _to_parameters(spring, np.append(shape, weights)))
        errors = _find_standard_errors(spring, unknowns)
        fitted = spring.with_histories(unknowns)
        model = _assemble(spring, unknowns, fitted)
    error = float(np.sqrt(np.mean(spring.errors(unknowns) ** 2)))
    notes = _write_notes(spring, parameters, errors, len(drivers))
    return BoucWenFit(parameters, errors, model, float(weights[2]), error, tuple(fitted), notes)


def _without_time(records: Records) -> list[Record]:
    """The checked records, whose sample times may differ since they play no part."""
    several = records if isinstance(records, Iterable) else [records]
    checked = as_records(
        [replace(r, dt=None, time_unit=None) if isinstance(r, Record) else r for r in several]
    )
    first = checked[0]
    if not first.input_names:
        raise ValueError("a Bouc-Wen spring needs the displacement as an input: Record(x, force)")
    if len(first.output_names) > 1:
        raise ValueError(
            f"a Bouc-Wen spring has one force, but the outputs are {list(first.output_names)}; "
            "fit a record of each"
        )
    return checked


def _choose_drivers(records: list[Record], chosen: str | int | None) -> list[int]:
    """The inputs that may be the displacement: the `chosen` one, or all that can be fitted."""
    names = records[0].input_names
    drivers = range(len(names)) if chosen is None else [find_place(names, chosen, "input")]
    faults = {driver: _find_fault(records, driver) for driver in drivers}
    if all(faults.values()):
        raise ValueError(faults[drivers[0]])
    return [driver for driver in drivers if not faults[driver]]


def _find_fault(records: list[Record], driver: int) -> str:
    """Why no spring on the input `driver` can be fitted, if none can."""
    names = records[0].input_names[driver], records[0].output_names[0]
    pairs = np.vstack([np.column_stack([r.inputs[:, driver], r.outputs]) for r in records])
    pairs = pairs[~np.isnan(pairs).any(axis=1)]
    needed = _FEWEST_SAMPLES + len(records) - 1
    if len(pairs) < needed:
        return f"{len(pairs)} samples have both {names[0]} and {names[1]}, but {needed} are needed"
    for name, spread in zip(names, spread_of(pairs), strict=True):
        if spread == 0:
            return f"{name} never changes, so there is no loop to fit"
    return ""


def _pose(records: list[Record], driver: int, has_offset: bool) -> Spring:
    """The problem with every start free. A gap in x that may hide a turn ends a record."""
    lower, upper = find_range(records, driver)
    half_range, pieces = (upper - lower) / 2, []
    for record in records:
        x = record.inputs[:, driver]
        for start, stop in zip(*find_runs(_find_known_path(x, half_range)), strict=True):
            first = start + np.argmax(~np.isnan(x[start:stop]))
            if not np.isnan(x[first:stop] + record.outputs[first:stop, 0]).all():
                pieces.append(record[first:stop])
    origin = find_origin(pieces, driver)
    return Spring(tuple(pieces), driver, origin, has_offset, tuple(range(len(pieces))), half_range)


def _find_known_path(x: Array, half_range: float) -> Mask:
    """The samples of `x` that are known, or lie in a short gap through which it goes one way."""
    is_known = ~np.isnan(bridge_gaps(x[:, None])[:, 0])
    rows = np.flatnonzero(~np.isnan(x))
    missing, speeds = np.diff(rows) - 1, np.diff(x[rows]) / np.diff(rows)
    before, after = speeds[:-2], speeds[2:]
    overshoot = np.minimum(np.abs(before), np.abs(after)) * missing[1:-1]
    for gap in 1 + np.flatnonzero((before * after < 0) & (overshoot > _SMALL_TURN * half_range)):
        is_known[rows[gap] + 1 : rows[gap + 1]] = False
    return is_known


def _to_parameters(spring: Spring, values: Array) -> Array:
    """k, α, β, γ and n from the `values` [shape, a, b, offset]."""
    element, (a, b, _) = spring.element(values), values[-3:]
    return np.array([a + b, a / (a + b or 1.0), element.beta, element.gamma, element.n])


def _find_standard_errors(spring: Spring, unknowns: Array) -> Parameters:
    """They are infinite for what depends on a shape that is at its bound, or all but unknown."""
    shape, weights = unknowns[:SHAPE], spring.weights(unknowns)
    values = np.append(shape, weights)
    units = np.append(np.ones(SHAPE), np.full(3, abs(weights[0] + weights[1]) or 1.0))
    slopes = differentiate(lambda own: _to_parameters(spring, own), values, np.diag(units))
    gradients = np.vstack([slopes.T / units, np.eye(SHAPE, len(values))])
    of_parameters, of_shape = np.split(spring.standard_errors(unknowns, gradients), [len(_NAMES)])

    is_lost = (shape <= LOWER) | (shape >= UPPER) | (of_shape > VAGUE)
    if not spring.has_loop(unknowns):
        is_lost[:] = True
    lost = {name for place in np.flatnonzero(is_lost) for name in _DEPENDENTS[place]}
    if shape[0] <= LOWER[0]:
        lost.add("stiffness")
    return Parameters(_NAMES, np.where([name in lost for name in _NAMES], np.inf, of_parameters))


def _assemble(spring: Spring, unknowns: Array, records: list[Record]) -> Model:
    count = len(records[0].input_names)
    input_lags = [[0] if place == spring.driver else [] for place in range(count)]
    lags = Lags.of(0, input_lags, n_inputs=count, elements=[spring.element(unknowns)])
    a, b, offset = spring.weights(unknowns)
    f = DecoupledFunction.affine([[a, b]], [offset])
    model = assemble_model(f, records, free_run(records, lags), "simulation")
    return add_noise_levels(model, records)


def _write_notes(
    spring: Spring, parameters: Parameters, errors: Parameters, n_drivers: int
) -> tuple[str, ...]:
    notes, x = [], spring.records[0].input_names[spring.driver]
    if n_drivers > 1:
        notes.append(f"Of {n_drivers} inputs, {x} fits best as the displacement.")
    if spring.origin:
        notes.append(f"The spring is taken to be virgin at {x} = {spring.origin:.6g}.")
    if spring.free:
        notes.append(f"{len(spring.free)} of {len(spring.records)} record(s) start in mid-loop.")
    if parameters.stiffness < 0:
        notes.append(f"The stiffness is negative: the force is measured against {x}.")
    if parameters.alpha > 1 and np.isfinite(errors.alpha):
        notes.append(f"With alpha above 1, the loops run backwards. Is {x} the displacement?")
    if lost := [name for name, error in errors.items() if np.isinf(error)]:
        notes.append(
            f"The data do not determine {', '.join(lost)}. That takes cycles well past yield, "
            "with several samples in each bend of a Bouc-Wen loop."
        )
    return tuple(notes)
