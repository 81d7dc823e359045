"""The hysteretic oscillator of Noël and Schoukens (2016), doi:10.4121/12967592.

With force u, displacement y, velocity v and hysteretic force z:

    m v' + c v + k y + z = u,    z' = α v − β (γ |v| |z|^(ν−1) z + δ v |z|^ν)
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from decoupled_narx.base.arrays import Array, magnitude, real_array, set_fields, whole_number
from decoupled_narx.base.console import for_console
from decoupled_narx.data.record import Record, Records
from decoupled_narx.data.signals import Seed, multisine, sample_count
from decoupled_narx.estimation.parameters import Parameters, tabulate
from decoupled_narx.systems.integration import newmark
from decoupled_narx.systems.oscillator_fit import estimate_oscillator

_DECIMATION = (2, 2, 5)
_STEPS = math.prod(_DECIMATION)  # integration steps per sample
_FILTER_ORDER = 30
_MARGIN = 32  # samples added at each end, which take up the filters' edge effects
_SETTLING = 8192  # samples that are run before the response counts as periodic


class BoucWenState(NamedTuple):
    """The `displacement` (m), `velocity` (m/s) and force of `hysteresis` (N); by default rest."""

    displacement: float = 0.0
    velocity: float = 0.0
    hysteresis: float = 0.0


@dataclass(frozen=True, kw_only=True)
class BoucWen:
    """A mass on a spring with hysteresis. The defaults are the benchmark's, in SI units.

    Parameters
    ----------
    mass, damping, stiffness : float
        The linear oscillator: m, c and k.
    alpha, beta, gamma, delta, nu : float
        The shape of the hysteresis loop.
    dt : float
        The sample time. Each sample takes 20 steps of the trapezoidal (Newmark) rule.

    Examples
    --------
    >>> BoucWen().record(periods=2)
    Record(16384 samples, force → displacement, dt=0.00133333 s)
    """

    mass: float = 2.0
    damping: float = 10.0
    stiffness: float = 5e4
    alpha: float = 5e4
    beta: float = 1e3
    gamma: float = 0.8
    delta: float = -1.1
    nu: float = 1.0
    dt: float = 1 / 750

    def __post_init__(self) -> None:
        for name in ("mass", "nu", "dt"):
            magnitude(getattr(self, name), name, zero=False)
        names = [field.name for field in fields(self)]
        set_fields(self, **{name: float(real_array(getattr(self, name), name)) for name in names})

    @classmethod
    def fit(cls, records: Records, *, held: bool = False) -> OscillatorFit:
        """Find the oscillator whose free run best matches records. It needs no guess.

        Only the products β γ and β δ act, so those are reported. Each record's first state is
        estimated too, and so is one constant force, which stands for the sensors' zero errors.

        Parameters
        ----------
        records : Record or list of Record
            The force as its input and the displacement as its output, with the sample time. The
            force has to excite the resonance. Samples may be missing.
        held : bool
            Whether the force was held over each sample, as in `step`. Otherwise it is smooth.

        Returns
        -------
        OscillatorFit
        """
        found = estimate_oscillator(records, held)
        mass, damping, stiffness, alpha, beta_gamma, beta_delta, nu = found.parameters.values()
        linear = {"mass": mass, "damping": damping, "stiffness": stiffness}
        loop = {"alpha": alpha, "beta": 1.0, "gamma": beta_gamma, "delta": beta_delta, "nu": nu}
        system = cls(**linear, **loop, dt=found.dt)
        return OscillatorFit(
            found.parameters, found.standard_errors, system, found.error, found.notes
        )

    def simulate(self, u: ArrayLike, *, periodic: bool = False) -> Array:
        """The displacement under a band-limited force, behind the benchmark's anti-alias filters.

        Parameters
        ----------
        u : array_like of shape (n,)
            Samples of the force, which is smooth between them. For a held force, see `step`.
        periodic : bool
            If true, `u` holds whole periods and the result is the steady state. Otherwise the
            mass starts from rest, with no force before the first sample.

        Returns
        -------
        ndarray of shape (n,)
        """
        force = real_array(u, "u")
        if force.ndim != 1 or not force.size:
            raise ValueError(f"u must have shape (n,) with n at least 1, not {force.shape}")
        if periodic:
            return self._steady_state(force)
        return self._from_rest(force)

    def step(self, state: BoucWenState, force: float) -> BoucWenState:
        """The state one sample later, as a digital controller would drive the plant.

        Parameters
        ----------
        state : BoucWenState
            The state now; ``BoucWenState()`` is rest.
        force : float
            The force, held for the whole sample.
        """
        held = np.full(_STEPS + 1, real_array(force, "force"))
        return self._integrate(held, BoucWenState(*real_array(state, "state")))[1]

    def record(
        self,
        *,
        periods: int = 5,
        n_samples: int = 8192,
        rms: float = 50.0,
        noise: float = 8e-6,
        seed: Seed = 0,
    ) -> Record:
        """The benchmark's experiment: a multisine of 5–150 Hz, measured in the steady state.

        Parameters
        ----------
        periods : int
            How many periods are measured.
        n_samples : int
            The length of a period.
        rms : float
            The root mean square of the force.
        noise : float
            The standard deviation of the white noise on the displacement; 0 for a test record.
        seed : int or numpy.random.Generator
            Decides the phases and the noise.
        """
        total = sample_count(sample_count(n_samples) * whole_number(periods, "periods", 1))
        rng = np.random.default_rng(seed)
        force = multisine(n_samples, band=(5, 150), dt=self.dt, rms=rms, seed=rng)
        errors = rng.normal(0, magnitude(noise, "noise"), total)
        return Record(
            np.tile(force, periods),
            np.tile(self._steady_state(force), periods) + errors,
            self.dt,
            input_names="force",
            output_names="displacement",
            units={"force": "N", "displacement": "m"},
            time_unit="s",
        )

    def _steady_state(self, force: Array) -> Array:
        from scipy.signal import resample

        n = len(force)
        fine = resample(force, n * _STEPS)
        around = fine.take(np.arange(-_SETTLING * _STEPS, (n + _MARGIN) * _STEPS), mode="wrap")
        return _decimate(self._integrate(around, BoucWenState())[0])[_SETTLING:-_MARGIN]

    def _from_rest(self, force: Array) -> Array:
        from scipy.signal import firwin, resample_poly

        sinc = firwin(2 * _MARGIN * _STEPS + 1, 1 / _STEPS, window=("kaiser", 14))
        continued = np.pad(force, (0, 2 * _MARGIN), mode="reflect", reflect_type="odd")
        fine = resample_poly(np.pad(continued, (_MARGIN, 0)), _STEPS, 1, window=sinc)
        return _decimate(self._integrate(fine, BoucWenState())[0])[_MARGIN : -2 * _MARGIN]

    def _integrate(self, force: Array, state: BoucWenState) -> tuple[Array, BoucWenState]:
        """The displacement at each integration step, and the state at the last."""
        linear = self.mass, self.damping, self.stiffness
        loop = self.alpha, self.beta, self.gamma, self.delta, self.nu
        displacement, end = newmark(force, tuple(state), linear, loop, self.dt / _STEPS)
        if math.isnan(end[0]):
            raise ValueError(
                f"the motion is too fast to integrate at dt={self.dt:g}; lower the force or dt"
            )
        return displacement, BoucWenState(*end)


@dataclass(frozen=True, eq=False, repr=False)
class OscillatorFit:
    """A Bouc-Wen oscillator that was fitted to records. Print it for a table.

    Attributes
    ----------
    parameters, standard_errors : Parameters
        `mass`, `damping`, `stiffness`, `alpha`, `beta_gamma`, `beta_delta` and `nu`, in the
        records' units. An error is infinite where the data cannot tell the parameter.
    system : BoucWen
        The oscillator, with ``beta=1`` and the products as its `gamma` and `delta`.
    error : float
        The RMS error of the free run on the records, relative to the displacement's spread.
    notes : tuple of str
        What else a user should know.
    """

    parameters: Parameters
    standard_errors: Parameters
    system: BoucWen
    error: float
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [
            "Bouc-Wen oscillator",
            *tabulate(self.parameters, self.standard_errors, {}),
            f"RMS error: {100 * self.error:.3g}% of the displacement's spread",
        ]
        return for_console("\n".join([*lines, *self.notes]))


def _decimate(displacement: Array) -> Array:
    from scipy.signal import decimate

    for factor in _DECIMATION:
        displacement = decimate(displacement, factor, n=_FILTER_ORDER, ftype="fir")
    return displacement
