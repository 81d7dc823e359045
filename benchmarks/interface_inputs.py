"""The random models and records on which the public functions are timed."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from click.testing import CliRunner

import decoupled_narx as dn
from benchmarks.planted import planted_elements, planted_model, planted_records
from decoupled_narx import analysis, cli
from decoupled_narx.functions.basis import Basis
from decoupled_narx.simulation.ranges import measure_coverage


@dataclass(frozen=True)
class Subject:
    """A random model with noisy records of it, and a folder for their files."""

    model: dn.Model
    records: list[dn.Record]
    folder: Path

    @property
    def record(self) -> dn.Record:
        """The first record."""
        return self.records[0]

    @cached_property
    def points(self) -> np.ndarray:
        """A thousand values of the regressors."""
        return np.random.default_rng(0).normal(size=(1000, len(self.model.lags)))

    def identify_linear(self) -> dn.Fit:
        """A linear model of the records, with the model's lags and number of states."""
        lags = self.model.lags
        given = {"output_lags": lags.outputs, "input_lags": lags.inputs, "states": lags.states}
        return dn.identify(self.records, **given, branches=0, n_jobs=1)

    def measure_uncertainty(self) -> object:
        """The bands and the standard errors of the model."""
        found = analysis.uncertainty(self.model, self.records)
        return found.bands(), found.standard_errors

    def coupled(self, **keywords: object) -> dn.Model:
        """A quadratic model of the records, with lags up to 10."""
        lags = min(self.model.lags.longest, 10)
        return dn.fit_coupled(self.records, output_lags=lags, input_lags=lags, degree=2, **keywords)

    def invert(self) -> np.ndarray:
        """The inputs that give the model's run along the first record; any spare ones are given."""
        names, lags = self.model.input_names, self.model.lags
        wanted = self.model.simulate(self.record)
        given = dict(
            zip(names[lags.n_outputs :], self.record.inputs.T[lags.n_outputs :], strict=True)
        )
        return self.model.invert(wanted, given)

    @property
    def at_rest(self) -> np.ndarray:
        """Inputs of zero."""
        return np.zeros(self.model.lags.n_inputs)

    def write_records(self) -> None:
        """Write each record to a CSV file of its own."""
        names = self.model.input_names + self.model.output_names
        for path, record in zip(self.files, self.records, strict=True):
            dn.write_csv(path, dict(zip(names, [*record.inputs.T, *record.outputs.T], strict=True)))

    @property
    def files(self) -> list[str]:
        """The files of the records."""
        return [str(self.folder / f"{i}.csv") for i in range(len(self.records))]

    @property
    def saved(self) -> str:
        """The file of the model."""
        return str(self.folder / "model.json")

    def command(self, *arguments: str, out: str | None = None) -> None:
        """Run ``decoupled-narx``, with `out` as the name of the file that it writes."""
        written = ["--out", str(self.folder / out)] if out else []
        result = CliRunner().invoke(cli.main, [*arguments, *written], catch_exceptions=False)
        if result.exit_code:
            raise RuntimeError(result.output)

    def fit_command(self) -> None:
        """Fit an ARX model to the files."""
        columns = [f"--input={name}" for name in self.model.input_names]
        columns += [f"--output={name}" for name in self.model.output_names]
        structure = "--branches=0", "--output-lags=2", "--input-lags=2", "--loss=prediction"
        self.command("fit", *self.files, *columns, *structure, "--n-jobs=1", out="linear.json")


# The lags, the branches and their basis; then the number of records and their length.
SMALL = dn.Lags.of(2, 2), 3, Basis("polynomial", 5)
SHAPES = {
    "Small": (SMALL, 1, 1_000),
    "12 outputs": ((dn.Lags.of(2, 2, n_inputs=5, n_outputs=12), 6, Basis("tanh")), 1, 2_000),
    "100 regressors": (
        (dn.Lags.of(25, 24, n_inputs=2, n_outputs=2), 20, Basis("spline", knots=8)),
        1,
        4_000,
    ),
    "3 states": ((dn.Lags.of(0, 0, states=3), 3, Basis("tanh")), 1, 1_000),
    "20 states": (
        (dn.Lags.of(0, 0, n_inputs=2, n_outputs=2, states=20), 6, Basis("tanh")),
        1,
        4_000,
    ),
    "16 elements": ((dn.Lags.of(1, 1, elements=planted_elements(16)), 3, Basis("tanh")), 1, 4_000),
    "200 records": (SMALL, 200, 40),
    "Long record": (SMALL, 1, 500_000),
    "Long, mixed": (
        (dn.Lags.of(1, 1, states=3, elements=planted_elements(5)), 3, Basis("tanh")),
        1,
        200_000,
    ),
}
OF_RECORDS_ALONE = "200 records", "Long record", "Long, mixed"  # their models are small


def make_subject(folder: Path, name: str) -> Subject:
    """The subject of that `name` in `SHAPES`, with its files in a new folder within `folder`."""
    structure, count, length = SHAPES[name]
    model = planted_model(*structure)
    return _with_files(model, planted_records(model, count, length), folder / name)


def make_cyclic_subject(folder: Path, cycles: int) -> Subject:
    """A hysteretic spring, under so many `cycles` of 100 samples whose amplitude wanders."""
    model = planted_model(dn.Lags.of(0, 0, elements=planted_elements(8)), 2, Basis("tanh"))
    rng = np.random.default_rng(0)
    u = np.outer(rng.uniform(0.3, 3, cycles), np.sin(np.arange(100) * np.pi / 50)).ravel()
    record = dn.Record(u, model.simulate(u) + 0.01 * rng.normal(size=len(u)), model.dt)
    return _with_files(model, [record], folder / f"{cycles} cycles")


def _with_files(model: dn.Model, records: list[dn.Record], folder: Path) -> Subject:
    model = replace(model, coverage=measure_coverage(model.function, model.trace(records)))
    folder.mkdir()
    subject = Subject(model, records, folder)
    model.save(subject.saved)
    subject.write_records()
    return subject


def of_degree_5(size: int) -> dn.Model:
    """A model with ten quintic branches, on 2 `size` + 4 regressors."""
    return planted_model(dn.Lags.of(size + 2, size + 1), 10, Basis("polynomial", 5))
