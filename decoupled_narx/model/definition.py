"""What a model is: regressors plus a static map, ``y(t) = f(z(t))``."""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from decoupled_narx.base.arrays import Array, one_of, set_fields, whole_number
from decoupled_narx.base.choices import LOSSES, Loss
from decoupled_narx.data.lags import Lags
from decoupled_narx.data.record import Names, Record, Records, as_records, sample_time, signal_names
from decoupled_narx.data.units import Units, checked_time_unit, checked_units
from decoupled_narx.functions.decoupled import StaticMap
from decoupled_narx.model import stability
from decoupled_narx.model.coverage import Coverage
from decoupled_narx.model.doubt import Doubt
from decoupled_narx.model.noise import NoiseLevels, as_levels
from decoupled_narx.model.pattern import Coefficient, check_fixed, count_parameters


@dataclass(frozen=True, eq=False, repr=False)
class Definition:
    """The fields of a model, and what follows from them alone.

    The folders that run, show and save a model need no more than this. The public `Model` extends
    it with methods that call them, and documents the fields.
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
    noise_levels: NoiseLevels | None = None
    doubt: Doubt | None = None
    fixed: frozenset[Coefficient] = frozenset()

    def __post_init__(self) -> None:
        f, lags = self.function, self.lags
        if (f.n_inputs, f.n_outputs) != (len(lags), lags.n_computed):
            raise ValueError(
                f"the lags give {len(lags)} regressors for {lags.n_computed} output(s), but the "
                f"function maps {f.n_inputs} to {f.n_outputs}"
            )
        one_of(self.loss, "loss", LOSSES)
        check_fixed(self.fixed, f)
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
        if self.noise_levels is not None:
            process = as_levels(self.noise_levels.process, "the process noise", lags.n_computed)
            sensor = as_levels(self.noise_levels.sensor, "the sensor noise", lags.n_outputs)
            set_fields(self, noise_levels=NoiseLevels(process, sensor))

    @cached_property
    def n_parameters(self) -> int:
        """The number of free parameters.

        Zeros and `fixed` coefficients do not count, nor do numbers that only choose a scale or the
        basis of the hidden states. A filter counts in lags or in differences, whichever are fewer.
        """
        return count_parameters(self.function, self.lags, self.fixed)

    @property
    def state_names(self) -> Names:
        """The names of the hidden states."""
        return self.channel_names[: self.lags.states]

    @property
    def computed_names(self) -> Names:
        """The names of the map's outputs: hidden states, then outputs."""
        return self.channel_names[: self.lags.n_computed]

    @property
    def channel_names(self) -> Names:
        """The names of the signals that the regressors read: [x, y, u, m, e]."""
        return self.lags.channel_names(self.input_names, self.output_names)

    @property
    def memory_names(self) -> Names:
        """The name of each memory element."""
        return self.channel_names[self.lags.memory_columns]

    @property
    def is_rate_independent(self) -> bool:
        """Whether the output depends on the inputs' path alone, and not on its timing."""
        return self.lags.is_rate_independent

    @property
    def error_names(self) -> Names:
        """The name of each output's one-step error."""
        return self.channel_names[-self.lags.n_outputs :]

    @property
    def regressor_names(self) -> list[str]:
        """What each entry of z is, such as ``y(t-1)``."""
        return self.lags.labels(self.input_names, self.output_names)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether the output is provably bounded for every bounded input."""
        return stability.is_bounded(self.function, self.lags)

    def sample_points(self, count: int = 1000, seed: int = 0) -> Array:
        """`count` random regressors, distributed like those of the training data, from `seed`."""
        if self.coverage is None:
            raise ValueError("this model was not fitted to data, so give the points yourself")
        return self.coverage.draw(whole_number(count, "count", 1), seed)

    def shape_outputs(self, outputs: Array) -> Array:
        """A copy of `outputs` (samples, n) as results are returned: (samples,) if `flat` allows."""
        return (outputs[:, 0] if self.flat and outputs.shape[1] == 1 else outputs).copy()

    def matched(self, records: Records) -> list[Record]:
        """`records` with their channels in this model's order; an error if they do not fit it."""
        names = self.input_names, self.output_names
        return [
            record.matched(*names, self.dt, units=self.units, time_unit=self.time_unit)
            for record in as_records(records)
        ]
