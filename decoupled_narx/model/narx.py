"""The model: lags plus a static map, ``y(t) = f(z(t))``."""

import logging
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, columns, one_of, set_fields, whole_number
from decoupled_narx.base.console import for_console
from decoupled_narx.base.writing import PathLike
from decoupled_narx.data.gaps import LONGEST_BRIDGE, bridge_gaps, bridge_record
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import (
    Names,
    Record,
    Records,
    as_records,
    as_signal,
    channel_order,
    default_names,
    own_names,
    sample_time,
    signal_names,
)
from decoupled_narx.data.units import (
    Units,
    check_sample_time,
    check_units,
    checked_time_unit,
    checked_units,
)
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model import expansion, latex, notebook, reading, stability, tape, text
from decoupled_narx.model.coverage import Coverage, output_scale
from decoupled_narx.model.equilibrium import Balance, starting_level, starts_at_zero
from decoupled_narx.model.recursion import OVERFLOW, DivergenceError, Packed, Run, pack, run
from decoupled_narx.model.settling import settle

if TYPE_CHECKING:
    import sympy

Loss = Literal["prediction", "simulation"]
LOSSES: tuple[Loss, ...] = get_args(Loss)

_log = logging.getLogger("decoupled_narx")

_DIVERGED = 1e6  # times the largest output of the training data
_TAPE_ROWS = 1 << 17  # k-step prediction lays out this many rows at a time


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A NARX model. `identify` and `load` give one; it can also be built by hand.

    Attributes
    ----------
    lags : Lags
        Which past samples make up the regressors z.
    function : Polynomial or DecoupledFunction
        The static map from z to the outputs, in the user's units.
    dt : float, optional
        The sample time.
    input_names, output_names : tuple of str, optional
        The names of the signals.
    units : dict, optional
        The unit of each signal, by its name.
    time_unit : str, optional
        The unit of `dt`.
    flat : bool
        Whether results with one output have shape (n,) rather than (n, 1).
    loss : {"prediction", "simulation"}
        The error that the model was fitted to.
    settling : int
        Up to how many of the last rows of `y_init` a free run's first state is fitted to. With 0,
        the last measured outputs are the state.
    coverage : Coverage, optional
        What the training data covered.

    Examples
    --------
    >>> from decoupled_narx import DecoupledFunction
    >>> model = Model(Lags.of(1, [1]), DecoupledFunction.affine([[0.5, 1.0]]))
    >>> model.simulate([1, 0, 0, 0])
    array([0.  , 1.  , 0.5 , 0.25])
    """

    lags: Lags
    function: StaticMap
    _: KW_ONLY
    dt: float | None = None
    input_names: Names = ()
    output_names: Names = ()
    units: Units = field(default_factory=dict)
    time_unit: str | None = None
    flat: bool = True
    loss: Loss = "prediction"
    settling: int = 0
    coverage: Coverage | None = None

    def __post_init__(self) -> None:
        f, lags = self.function, self.lags
        if (f.n_inputs, f.n_outputs) != (len(lags), lags.n_outputs):
            raise ValueError(
                f"the lags give {len(lags)} regressors for {lags.n_outputs} output(s), but the "
                f"function maps {f.n_inputs} to {f.n_outputs}"
            )
        one_of(self.loss, "loss", LOSSES)
        inputs, outputs = signal_names(
            self.input_names or None, self.output_names or None, lags.n_inputs, lags.n_outputs
        )
        set_fields(
            self,
            input_names=inputs,
            output_names=outputs,
            units=checked_units(self.units, inputs + outputs),
            time_unit=checked_time_unit(self.time_unit),
            dt=sample_time(self.dt),
            settling=whole_number(self.settling, "settling"),
        )

    def __repr__(self) -> str:
        signals = f"{', '.join(self.input_names) or 'no input'} → {', '.join(self.output_names)}"
        return for_console(f"Model({signals}, {self.function!r}, {self.n_parameters} parameters)")

    def __str__(self) -> str:
        return for_console(text.describe(self))

    def _repr_html_(self) -> str:
        return notebook.to_html(self)

    def _repr_latex_(self) -> str:
        return self.to_latex()

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        return self.function.n_parameters

    @property
    def regressor_names(self) -> list[str]:
        """What each entry of z is, such as ``y(t-1)``."""
        return self.lags.labels(self.input_names, self.output_names)

    @property
    def branches(self) -> tuple[reading.BranchReading, ...]:
        """Each branch's filter, expression, derivative, range and share, in the user's units."""
        return reading.read_branches(self)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether the output is provably bounded for every bounded input."""
        return stability.is_bounded(self.function, self.lags)

    def simulate(
        self,
        u: ArrayLike | Record | None = None,
        y_init: ArrayLike | None = None,
        *,
        n_samples: int | None = None,
    ) -> Array:
        """Run the model freely, feeding back its own outputs.

        Parameters
        ----------
        u : array_like of shape (n,) or (n, inputs), Record, or None
            The inputs. A record's outputs are not used. None for a time series. Gaps of up to 10
            samples are bridged by straight lines, which is logged.
        y_init : array_like, optional
            The first rows of the output, as measured: at least as many as the longest lag. With
            exactly that many they are used as they are; more may settle the state. Without it
            the run starts from rest, with every earlier input and output at zero. Where training
            never came near zero, it starts at the equilibrium for its first input instead (an
            integrator, at its training mean), which is logged.
        n_samples : int, optional
            The length of the run of a model without inputs.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            `y_init`, followed by the free run.

        Raises
        ------
        DivergenceError
            If the run diverges, which it cannot where `is_bounded` is true.
        """
        inputs, longest, n = self._inputs(u, n_samples), self.lags.longest, self.lags.n_outputs
        padding = longest if y_init is None else 0
        signals = np.zeros((padding + len(inputs), n + self.lags.n_inputs + n))
        signals[padding:, n:-n] = inputs
        if y_init is None:
            signals[:padding], start = self._start(inputs[0] if len(inputs) else None)
            known = signals[:padding, :n].copy()
            if not starts_at_zero(self.lags, self.coverage):
                _log.warning("Training never came near zero, so the run starts from %s.", start)
        else:
            known = self._history(y_init, len(inputs))
            if len(known) < len(signals):
                signals[: len(known)] = self._state_after(known, inputs[: len(known)])
        if len(known) < len(signals):
            first = len(known) - longest
            layout = tape.single_run(signals[first:], self.lags)
            self._checked(run(self._packed, layout, layout.signals, self._limit), first - padding)
        signals[: len(known), :n] = known
        return self._shaped(signals[padding:, :n])

    def predict(self, record: Record, horizon: int = 1) -> Array:
        """Predict each output from the outputs measured up to `horizon` samples earlier.

        Parameters
        ----------
        record : Record
            The inputs and the measured outputs.
        horizon : int
            How many samples ahead to predict.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            NaN where there is too little history, or a sample that it needs is missing.
        """
        horizon = whole_number(horizon, "horizon", 1)
        (record,) = self.matched([record])
        layout = tape.one_step([record], self.lags)
        done = self._checked(run(self._packed, layout, limit=self._limit))
        if horizon == 1:
            return self._shaped(done.outputs)
        predicted = np.full(record.outputs.shape, np.nan)
        ends, length = tape.reachable(layout, horizon), self.lags.longest + horizon
        for block in np.array_split(ends, 1 + len(ends) * length // _TAPE_ROWS):
            runs = tape.k_step(done.signals, self.lags, block, horizon)
            ahead = run(self._packed, runs, runs.signals, self._limit)
            if ahead.diverged is not None:
                window, row = divmod(ahead.diverged, length)
                raise DivergenceError(int(block[window]) + 1 - length + row)
            predicted[block] = ahead.outputs[length - 1 :: length]
        return self._shaped(predicted)

    def trace(self, records: Records, loss: Loss | None = None) -> tape.Tape:
        """The signals that the map sees on `records` under `loss`, by default the model's own.

        ``trace.regressors(trace.rows)`` are the regressors z. A free run starts from the
        measured outputs, and again after each gap in the inputs, unless that is a short one in a
        smooth input.
        """
        matched = self.matched(records)
        if (loss or self.loss) == "prediction":
            layout = tape.one_step(matched, self.lags)
        else:
            bridged = [bridge_record(record, only_smooth=True) for record in matched]
            layout = tape.free_run(bridged, self.lags)
            layout = settle(self.function, layout, self._scale(layout.targets), self.settling)
        done = run(self._packed, layout, limit=self._limit)
        if done.diverged is not None:
            raise DivergenceError(int(layout.source[done.diverged]))
        return replace(layout, signals=done.signals)

    def sample_points(self, count: int = 1000, seed: int = 0) -> Array:
        """`count` random regressors, distributed like those of the training data, from `seed`."""
        if self.coverage is None:
            raise ValueError("this model was not fitted to data, so give the points yourself")
        return self.coverage.draw(whole_number(count, "count", 1), seed)

    def matched(self, records: Records) -> list[Record]:
        """`records` with their channels in this model's order; an error if they do not fit it."""
        names = self.input_names, self.output_names
        return [
            record.matched(*names, self.dt, units=self.units, time_unit=self.time_unit)
            for record in as_records(records)
        ]

    def to_sympy(self) -> list["sympy.Eq"]:
        """One equation per output, ``Eq(y(t), …)``, in the user's units and with the tails."""
        from decoupled_narx.model.symbolic import equations

        return equations(self)

    def to_latex(self, *, digits: int | None = None) -> str:
        """The equations as an ``align*`` environment, by default with the `digits` they need."""
        return latex.to_latex(self, digits)

    def summary(self) -> dict[str, Any]:
        """The structure, terms and branches as plain values, ready for `json.dumps`."""
        return reading.summary(self)

    def expand(self, *, tolerance: float = 1e-6) -> "Model":
        """The coupled polynomial model that equals this one within the ranges of its branches.

        It is refused if it has too many terms, or if they cancel so much that rounding changes
        the output by more than `tolerance` times its spread.
        """
        return expansion.expand(self, tolerance)

    def save(self, path: PathLike) -> None:
        """Write the model to `path` as JSON. An earlier file survives a failed write."""
        from decoupled_narx.model.file import save

        save(self, path)

    @cached_property
    def _packed(self) -> Packed:
        return pack(self.function)

    @cached_property
    def _limit(self) -> float:
        if self.coverage is None or self.is_bounded:
            return OVERFLOW
        seen = self.coverage.regressors[self.lags.is_output]
        return _DIVERGED * float(np.abs(seen).max(initial=self.coverage.output_spread.max()))

    def _scale(self, outputs: Array) -> Array:
        return output_scale(outputs) if self.coverage is None else self.coverage.output_spread

    def _checked(self, done: Run, first_sample: int = 0) -> Run:
        if done.diverged is not None:
            raise DivergenceError(done.diverged + first_sample)
        return done

    def _shaped(self, outputs: Array) -> Array:
        return (outputs[:, 0] if self.flat and outputs.shape[1] == 1 else outputs).copy()

    def _inputs(self, u: ArrayLike | Record | None, n_samples: int | None) -> Array:
        if isinstance(u, Record):
            check_sample_time(u.dt, self.dt, u.time_unit, self.time_unit)
            order = channel_order(u.input_names, self.input_names, "input")
            given = zip(self.input_names, (u.input_names[i] for i in order), strict=True)
            check_units({name: u.units[own] for name, own in given if own in u.units}, self.units)
            inputs = u.inputs[:, order]
        elif u is not None:
            inputs = _in_order(u, "u", self.input_names, "input")
        elif self.input_names:
            raise ValueError(f"this model needs the input(s) {list(self.input_names)}")
        elif n_samples is None:
            raise ValueError("this model has no input, so give the run's length as n_samples")
        else:
            inputs = np.empty((whole_number(n_samples, "n_samples"), 0))
        if n_samples not in (None, len(inputs)):
            raise ValueError(f"n_samples is {n_samples}, but u has {len(inputs)} samples")
        missing = np.isnan(inputs).any(axis=1)
        if missing.any():
            inputs = bridge_gaps(inputs)
            if np.isnan(inputs).any():
                raise ValueError(
                    f"u is missing at sample {np.argwhere(np.isnan(inputs))[0, 0]}, and a free run "
                    f"bridges at most {LONGEST_BRIDGE} samples in a row; fill the gap or simulate "
                    "each side of it"
                )
            _log.warning("The run bridges %d missing input sample(s).", missing.sum())
        return inputs

    def _start(self, u: Array | None) -> tuple[Array, str]:
        """The signals [y, u, e] before a run whose first inputs are `u`, and what they are."""
        lags, coverage = self.lags, self.coverage
        n = lags.n_outputs
        if coverage is None or starts_at_zero(lags, coverage):
            return np.zeros(n + lags.n_inputs + n), "rest"
        if u is None:
            u = np.zeros(lags.n_inputs)
            u[lags.channel[lags.is_input] - n] = coverage.mean[lags.is_input]
        y, balanced = starting_level(Balance(self.function, lags, coverage, u))
        start = "the equilibrium for its first input" if balanced else "the training mean"
        return np.concatenate([y, u, np.zeros(n)]), start

    def _history(self, y_init: ArrayLike, samples: int) -> Array:
        known = _in_order(y_init, "y_init", self.output_names, "output")
        if len(known) < self.lags.longest:
            raise ValueError(
                f"y_init has {len(known)} sample(s), but the longest lag needs {self.lags.longest}"
            )
        if len(known) > samples:
            raise ValueError(f"y_init has {len(known)} samples, more than the run's {samples}")
        return known

    def _state_after(self, known: Array, inputs: Array) -> Array:
        """The signals [y, u, e] whose last rows start the free run that follows `known`."""
        lags, signals = self.lags, np.hstack([known, inputs, np.zeros_like(known)])
        gaps = np.isnan(known[len(known) - lags.longest :]).any() and lags.is_output.any()
        if gaps and (len(known) == lags.longest or np.isnan(known).all(axis=0).any()):
            raise ValueError(f"y_init lacks some of the {lags.longest} samples that start the run")
        samples = len(known) if gaps else min(self.settling, len(known))
        if samples > lags.longest:
            layout = tape.free_run([Record(inputs, known)[-samples:]], lags)
            layout = settle(self.function, layout, self._scale(known), samples)
            settled = self._checked(run(self._packed, layout), len(known) - samples)
            signals[-samples:] = settled.signals
        elif lags.is_noise.any():
            layout = tape.one_step([Record(inputs, known)], lags)
            signals = self._checked(run(self._packed, layout)).signals
        return signals


def _in_order(values: ArrayLike, name: str, expected: Names, role: str) -> Array:
    """A signal as (n, channels), with the columns of a data frame matched by name."""
    signal = columns(as_signal(values, name))
    names = own_names(values) if np.ndim(values) == 2 else None
    found = names or default_names("u" if role == "input" else "y", signal.shape[1])
    return signal[:, channel_order(found, expected, role)]
