"""The public data sets, their splits, and the one protocol by which every tool is scored.

The data are read from the folder that ``DECOUPLED_NARX_DATA`` names. Only NumPy, SciPy and h5py
are used here, so that the peers' environment can import this module too. A signal has shape (n,)
if it has one channel, and (n, channels) otherwise.
"""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

Array = NDArray[np.float64]
Signals = tuple[Array, Array]
Simulate = Callable[[Array, Array | None], Array]


@dataclass(frozen=True)
class Trial:
    """One free-run test: `init` measured outputs set the state, and `warm_up` more go unscored."""

    u: Array
    y: Array
    init: int = 50
    warm_up: int = 0

    @property
    def scored(self) -> slice:
        """The samples that count."""
        return slice(self.init + self.warm_up, None)

    def error(self, simulate: Simulate) -> float:
        """The RMSE; with several outputs, the mean of RMSE / std. Infinite if the run diverges."""
        try:
            with np.errstate(all="ignore"):
                run = simulate(self.u, self.y[: self.init] if self.init else None)
                errors = (np.reshape(run, self.y.shape) - self.y)[self.scored]
                rmse = np.sqrt(np.mean(errors**2, axis=0))
        except ArithmeticError:
            return math.inf
        error = float(rmse if self.y.ndim == 1 else np.mean(rmse / self.y[self.scored].std(axis=0)))
        return error if math.isfinite(error) else math.inf


@dataclass(frozen=True)
class Dataset:
    """Training records as (u, y) and named tests. An error times `scale` is in `unit`.

    The tests of a `pooled` set share one figure.
    """

    train: list[Signals]
    tests: dict[str, Trial]
    dt: float | None
    unit: str
    scale: float = 1.0
    period: int | None = None
    pooled: bool = False


def load(name: str) -> Dataset:
    """Read one of the sets in `SETS`."""
    if name not in _READERS:
        raise ValueError(f"there is no data set {name!r}; choose from {', '.join(SETS)}")
    if not os.environ.get("DECOUPLED_NARX_DATA"):
        raise ValueError("set DECOUPLED_NARX_DATA to the folder that holds the public data sets")
    return _READERS[name](Path(os.environ["DECOUPLED_NARX_DATA"]))


def score(dataset: Dataset, simulate: Simulate) -> dict[str, float]:
    """The error of ``simulate(u, y_init or None)`` on each test, in the units of the data.

    `simulate` returns as many rows as `u`, and starts from rest if it is given no outputs.
    """
    if dataset.pooled:
        return {"pooled": pooled_error(dataset, simulate)}
    return {name: test.error(simulate) for name, test in dataset.tests.items()}


def spreads(dataset: Dataset) -> list[float]:
    """For each figure of `score`, that of the best constant output."""
    if dataset.pooled:
        return [1.0]
    tests = dataset.tests.values()
    return [float(test.y[test.scored].std()) if test.y.ndim == 1 else 1.0 for test in tests]


def _mat(path: Path, *names: str) -> list[Array]:
    content = loadmat(path)
    return [np.squeeze(content[name]).astype(float) for name in names]


def _csv(path: Path, n_columns: int) -> Array:
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(n_columns), unpack=True)


def _split(u: Array, y: Array, share: float, dt: float | None) -> Dataset:
    n = int(share * len(y))
    unit = "RMSE" if y.ndim == 1 else "RMSE / std"
    return Dataset([(u[:n], y[:n])], {"test": Trial(u[n:], y[n:])}, dt, unit)


def _bouc_wen(root: Path) -> Dataset:
    def official(name: str) -> list[Array]:
        return [_mat(root / f"bouc_wen/{x}val_{name}.mat", f"{x}val_{name}")[0] for x in "uy"]

    with h5py.File(root / "bouc_wen/train.h5") as file:
        train = file["multisine/u"][:, 0], file["multisine/y"][:, 0]
    u, y = official("multisine")
    sweep_u, sweep_y = official("sinesweep")
    tests = {
        "multisine": Trial(np.tile(u, 2), np.tile(y, 2), init=0, warm_up=len(u)),
        "sweep": Trial(sweep_u, sweep_y, init=0),
    }
    return Dataset([train], tests, 1 / 750, "µm", 1e6, period=len(u))


def _silverbox(root: Path) -> Dataset:
    u, y = _mat(root / "silverbox/SNLS80mV.mat", "V1", "V2")
    spans = {
        "multisine": slice(105_712, 127_400),
        "arrow": slice(100, 40_575),
        "no extrapolation": slice(100, 32_100),
    }
    tests = {name: Trial(u[span], y[span]) for name, span in spans.items()}
    return Dataset([(u[40_650:105_712], y[40_650:105_712])], tests, 1 / 610.35, "mV", 1e3)


def _wiener_hammerstein(root: Path) -> Dataset:
    u, y = _csv(root / "wiener_hammerstein/WienerHammerBenchmark.csv", 2)
    train, test = slice(5_200, 105_200), slice(105_200, 184_000)
    return Dataset([(u[train], y[train])], {"test": Trial(u[test], y[test])}, 1 / 51_200, "mV", 1e3)


def _cascaded_tanks(root: Path) -> Dataset:
    path = root / "cascaded_tanks/dataBenchmark.mat"
    u, y, test_u, test_y = _mat(path, "uEst", "yEst", "uVal", "yVal")
    return Dataset([(u, y)], {"test": Trial(test_u, test_y)}, 4.0, "V")


def _emps(root: Path) -> Dataset:
    u, y = _mat(root / "emps/DATA_EMPS.mat", "vir", "qm")
    test_u, test_y = _mat(root / "emps/DATA_EMPS_PULSES.mat", "vir", "qm")
    return Dataset([(u, y)], {"test": Trial(test_u, test_y, init=20)}, 1e-3, "mm", 1e3)


def _coupled_electric_drives(root: Path) -> Dataset:
    u11, u12, z11, z12 = _csv(root / "coupled_electric_drives/DATAUNIF.csv", 4)
    records = {"first": (u11, z11), "second": (u12, z12)}
    tests = {name: Trial(u[400:], y[400:], init=10) for name, (u, y) in records.items()}
    return Dataset([(u[:400], y[:400]) for u, y in records.values()], tests, 0.02, "RMSE")


def _soft_robot(root: Path) -> Dataset:
    """The outputs are x, y, z and pitch. Roll and yaw are left out: their readings are erratic."""
    (pose,) = _mat(root / "soft_robot/softRobot.mat", "pose")
    return _split(pose[:, 0], pose[:, [1, 2, 3, 5]], 0.6, None)


def _daisy(root: Path, name: str, u: int | slice, y: int | slice, share: float) -> Dataset:
    table = np.loadtxt(root / f"daisy/{name}.dat")
    return _split(table[:, u], table[:, y], share, None)


def _measured(root: Path, name: str) -> Dataset:
    """One of the recordings in the folder ``measured`` beside `root`."""
    with np.load(root.parent / f"measured/{name}.npz") as file:
        count = {
            part: sum(key.startswith(f"y_{part}") for key in file) for part in ("train", "test")
        }
        train, tests = (
            [(file[f"u_{part}_{i}"], file[f"y_{part}_{i}"]) for i in range(count[part])]
            for part in ("train", "test")
        )
        init, first, dt = int(file["init"]), int(file["scored_from"]), float(file["dt"])
    trials = {f"test {i}": Trial(u, y, init, first - init) for i, (u, y) in enumerate(tests)}
    return Dataset(train, trials, None if math.isnan(dt) else dt, "RMSE / std", pooled=True)


def pooled_error(dataset: Dataset, simulate: Simulate) -> float:
    """The RMSE over the spread, pooled over all tests and averaged over the outputs.

    It is infinite if a run diverges.
    """
    measured, errors = [], []
    for test in dataset.tests.values():
        try:
            run = simulate(test.u, test.y[: test.init] if test.init else None)
        except ArithmeticError:
            return math.inf
        measured.append(test.y[test.scored])
        errors.append(np.reshape(run, test.y.shape)[test.scored] - measured[-1])
    with np.errstate(over="ignore"):
        rmse = np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0))
    error = float(np.mean(rmse / np.concatenate(measured).std(axis=0)))
    return error if math.isfinite(error) else math.inf


HEADLINE = (
    "bouc_wen",
    "silverbox",
    "wiener_hammerstein",
    "cascaded_tanks",
    "emps",
    "coupled_electric_drives",
)
HYSTERETIC = (
    "friction_damper",
    "friction_damper_semiactive",
    "steel_coupon",
    "mnzn_ferrite_loops",
    "rc_column",
)
MEASURED = (
    *HYSTERETIC,
    "throttle",
    "pick_and_place",
    "hydraulic_actuator",
    "uppsala_tanks",
    "buck_converter",
    "motor_generator",
    "rf_amplifier_dpa",
    "rf_amplifier_apa",
    "quarter_drone",
    "tclab",
    "rainfall_runoff",
)
_READERS: dict[str, Callable[[Path], Dataset]] = {
    "bouc_wen": _bouc_wen,
    "silverbox": _silverbox,
    "wiener_hammerstein": _wiener_hammerstein,
    "cascaded_tanks": _cascaded_tanks,
    "emps": _emps,
    "coupled_electric_drives": _coupled_electric_drives,
    "soft_robot": _soft_robot,
    "glassfurnace": partial(_daisy, name="glassfurnace", u=slice(1, 4), y=slice(4, 10), share=0.6),
    "dryer2": partial(_daisy, name="dryer2", u=slice(1, 4), y=slice(4, 7), share=0.7),
    "dryer": partial(_daisy, name="dryer", u=0, y=1, share=0.7),
    "cstr": partial(_daisy, name="cstr", u=1, y=slice(2, 4), share=0.7),
}
_READERS |= {name: partial(_measured, name=name) for name in MEASURED}
SETS = tuple(_READERS)
DEVELOPMENT = tuple(name for name in SETS if name not in HEADLINE)
