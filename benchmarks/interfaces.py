"""The time of every public function and command, on small and large random models.

Figures are CPU seconds of one call on one core, after a first call on the small model has loaded
what it needs. Commands run inside this process, so they leave out the start of Python.
"""

import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import sympy
from click.testing import CliRunner
from matplotlib import pyplot

import decoupled_narx as dn
from benchmarks.planted import planted_model, planted_records
from benchmarks.section import Options, print_table
from decoupled_narx import analysis, cli, export, plots
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.data import signals
from decoupled_narx.functions.basis import Basis
from decoupled_narx.simulation.ranges import measure_coverage

_PATIENCE = 90  # seconds on the clock after which a call is abandoned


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

    @property
    def lags(self) -> dict[str, object]:
        """The model's lags, as keywords of a fit."""
        return {"output_lags": self.model.lags.outputs, "input_lags": self.model.lags.inputs}

    def coupled(self, **keywords: object) -> dn.Model:
        """A quadratic model of the records, with lags up to 10."""
        lags = min(self.model.lags.longest, 10)
        return dn.fit_coupled(self.records, output_lags=lags, input_lags=lags, degree=2, **keywords)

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
_SMALL = dn.Lags.of(2, 2), 3, Basis("polynomial", 5)
_SHAPES = {
    "Small": (_SMALL, 1, 1_000),
    "12 outputs": ((dn.Lags.of(2, 2, n_inputs=5, n_outputs=12), 6, Basis("tanh")), 1, 2_000),
    "100 regressors": (
        (dn.Lags.of(25, 24, n_inputs=2, n_outputs=2), 20, Basis("spline", knots=8)),
        1,
        4_000,
    ),
    "200 records": (_SMALL, 200, 40),
    "Long record": (_SMALL, 1, 500_000),
}


def _drawn(plot: Callable[..., object], *arguments: object, **keywords: object) -> None:
    """Matplotlib does much of its work only when a figure is rendered."""
    plot(*arguments, **keywords)
    pyplot.gcf().canvas.draw()


def _uncertainty(subject: Subject) -> object:
    found = analysis.uncertainty(subject.model, subject.records)
    return found.bands(), found.standard_errors


Calls = dict[str, Callable[[Subject], object]]

_ON_RECORDS: Calls = {
    "write_csv": Subject.write_records,
    "read_record": lambda s: dn.read_record(s.files, s.model.input_names, s.model.output_names),
    "read_inputs": lambda s: [dn.read_inputs(file, s.model.input_names) for file in s.files],
    "Model.simulate": lambda s: [s.model.simulate(record) for record in s.records],
    "Model.predict": lambda s: [s.model.predict(record) for record in s.records],
    "Model.predict, horizon 500": lambda s: s.model.predict(s.record[:20_000], 500),
    "Model.trace": lambda s: s.model.trace(s.records),
    "StateSpace.state_after": lambda s: dn.StateSpace(s.model).state_after(s.record),
    "score": lambda s: dn.score(s.model, s.records),
    "score, horizon 10": lambda s: dn.score(s.model, s.records, horizon=10),
    "rmse, fit_percent": lambda s: [f(s.record.y, -s.record.y) for f in (dn.rmse, dn.fit_percent)],
    "fit_coupled, quadratic": Subject.coupled,
    "fit_coupled, 20 terms": lambda s: s.coupled(selection="forward", terms=20),
    "refine, 1 step": lambda s: dn.refine(s.model, s.records, max_iterations=1),
    "identify, linear": lambda s: dn.identify(s.records, **s.lags, branches=0, n_jobs=1),
    "residuals": lambda s: analysis.residuals(s.model, s.records),
    "residual_tests": lambda s: analysis.residual_tests(s.model, s.records),
    "effective_parameters": lambda s: analysis.effective_parameters(s.model, s.records),
    "singular_values": lambda s: analysis.singular_values(s.model, s.records),
    "uncertainty, bands, standard_errors": _uncertainty,
    "extrapolation": lambda s: analysis.extrapolation(s.model, s.records),
    "plots.simulation": lambda s: _drawn(plots.simulation, s.model, s.records),
    "plots.error_spectrum": lambda s: _drawn(plots.error_spectrum, s.model, s.records),
    "plots.hysteresis": lambda s: _drawn(plots.hysteresis, s.model, s.records),
    "plots.branches": lambda s: _drawn(plots.branches, s.model, s.records),
    "plots.filters": lambda s: _drawn(plots.filters, s.model),
    "plots.correlations, last 12": lambda s: _drawn(
        plots.correlations, analysis.residual_tests(s.model, s.records).correlations[-12:]
    ),
    "plots.overview": lambda s: _drawn(plots.overview, s.model, s.records),
    "`fit`, ARX": Subject.fit_command,
    "`simulate`": lambda s: s.command("simulate", s.saved, s.files[0], out="run.csv"),
    "`report`": lambda s: s.command("report", s.saved, *s.files, out="report.html"),
}

_ON_MODELS: Calls = {
    "Model.save": lambda s: s.model.save(s.saved),
    "load": lambda s: dn.load(s.saved),
    "Model.is_bounded": lambda s: replace(s.model).is_bounded,
    "Model.summary": lambda s: s.model.summary(),
    "Model.to_latex": lambda s: s.model.to_latex(),
    "Model.to_sympy": lambda s: s.model.to_sympy(),
    "Model.to_sympy, printed": lambda s: str(s.model.to_sympy()),
    "Model.branches, in SymPy": lambda s: [(b.argument, b.derivative) for b in s.model.branches],
    "Model in a notebook": lambda s: s.model._repr_html_(),
    "jacobian_tensor": lambda s: dn.jacobian_tensor(s.model.function, s.points),
    "hessian_tensor": lambda s: dn.hessian_tensor(s.model.function, s.points),
    "output_bound": lambda s: analysis.output_bound(s.model, 1.0),
    "equilibria": lambda s: analysis.equilibria(s.model, s.at_rest),
    "linearize": lambda s: analysis.linearize(s.model, s.at_rest).poles,
    "plots.frequency_response": lambda s: _drawn(
        plots.frequency_response, analysis.linearize(s.model, s.at_rest)
    ),
    "to_c, to_c_header": lambda s: (export.to_c(s.model), export.to_c_header(s.model)),
    "to_casadi": lambda s: export.to_casadi(s.model),
    "to_control": lambda s: export.to_control(s.model),
    "to_control_linear": lambda s: export.to_control_linear(s.model, s.at_rest),
    "to_control_module": lambda s: export.to_control_module(s.model),
    "`show`": lambda s: s.command("show", s.saved),
    "export.write, `export`": lambda s: s.command("export", s.saved, out="model.c"),
}


def _cubic(size: int) -> dn.Polynomial:
    """A map of 5 `size` variables to 2 outputs, which has 3 `size` cubic branches."""
    rng, r = np.random.default_rng(0), 3 * size
    factors = (rng.normal(size=shape) for shape in ((5 * size, r), (2, r), (r, 4)))
    return dn.DecoupledFunction(*factors).expand()


def _tensor(size: int) -> np.ndarray:
    """A tensor of 5 `size` × 5 `size` × 100 `size`, whose rank is 3 `size`."""
    rng = np.random.default_rng(0)
    factors = (rng.normal(size=(n * size, 3 * size)) for n in (5, 5, 100))
    return np.einsum("ir,jr,kr->ijk", *factors)


def _estimated(size: int) -> float:
    (record,) = planted_records(planted_model(*_SMALL), 1, 10**size * 20)
    estimator = export.NARXRegressor(output_lags=2, input_lags=2, branches=0, n_jobs=1)
    return export.neg_free_run_rmse(estimator.fit(record.u, record.y), record.u, record.y)


def _fit_plots(size: int) -> None:
    records = planted_records(planted_model(*_SMALL), 1, 200 * size)
    fit = dn.identify(records, effort=0.01 * size, n_jobs=1)
    for plot in plots.convergence, plots.error_against_size, plots.singular_values:
        _drawn(plot, fit)


def _of_degree_5(size: int) -> dn.Model:
    return planted_model(dn.Lags.of(size + 2, size + 1), 10, Basis("polynomial", 5))


# Each takes a size, of 1 or 4. The time includes making the input.
_OTHERS: dict[str, Callable[[int], object]] = {
    "decouple: 5 or 20 variables": lambda size: dn.decouple(_cubic(size), 3 * size),
    "cpd: rank 3 or 12": lambda size: dn.cpd(_tensor(size), 3 * size),
    "Polynomial to and from SymPy: 56 or 1,771 terms": lambda size: dn.Polynomial.from_sympy(
        _cubic(size).to_sympy(), sympy.symbols(f"z1:{5 * size + 1}")
    ),
    "Model.expand: 6 or 12 regressors": lambda size: _of_degree_5(size).expand(),
    "NARXRegressor, linear: 200 or 200,000 samples": _estimated,
    "identify at an effort of 0.01 or 0.04, and its three plots": _fit_plots,
    "BoucWen: 1 or 4 periods": lambda size: dn.systems.BoucWen().record(periods=size),
    "multisine, sweep, random_steps: 1,000 or 1,000,000 samples": lambda size: [
        make(100 * 10**size)
        for make in (signals.multisine, partial(signals.sweep, band=(0, 0.1)), signals.random_steps)
    ],
    "chen, logistic_map: 1,000 or 1,000,000 samples": lambda size: [
        system(100 * 10**size) for system in (dn.systems.chen, dn.systems.logistic_map)
    ],
}


def main(options: Options) -> None:
    """Print the times of calls that take records, of those that take a model, and of the rest."""
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, single_threaded_blas():
        subjects = {name: _subject(Path(folder) / name, *shape) for name, shape in _SHAPES.items()}
        print_table(
            ["Input", "Inputs", "Outputs", "Regressors", "Branches", "Parameters", "Samples"],
            (_description(name, subject) for name, subject in subjects.items()),
        )
        _print_times(_ON_RECORDS, subjects)
        coupled = replace(subjects["Small"], model=_of_degree_5(4).expand(), folder=Path(folder))
        coupled.model.save(coupled.saved)
        terms = f"Coupled, {coupled.model.n_parameters:,} terms"
        _print_times(_ON_MODELS, dict(list(subjects.items())[:3]) | {terms: coupled})
        _print_times(_OTHERS, {"Small": 1, "Large": 4})
        print(f"`demo` takes {_timed(partial(coupled.command, 'demo', out='demo'))} s.\n")


def _subject(
    folder: Path, structure: tuple[dn.Lags, int, Basis], count: int, length: int
) -> Subject:
    model = planted_model(*structure)
    records = planted_records(model, count, length)
    model = replace(model, coverage=measure_coverage(model.function, model.trace(records)))
    folder.mkdir()
    subject = Subject(model, records, folder)
    model.save(subject.saved)
    return subject


def _description(name: str, subject: Subject) -> list[object]:
    lags, branches = subject.model.lags, subject.model.function.branches
    return [
        name,
        lags.n_inputs,
        lags.n_outputs,
        len(lags),
        f"{len(branches)} {branches[0].family}",
        f"{subject.model.n_parameters:,}",
        f"{len(subject.records)} × {len(subject.record):,}",
    ]


def _print_times(calls: dict[str, Callable[[Any], object]], subjects: dict[str, Any]) -> None:
    def rows() -> Iterator[list[str]]:
        for name, call in calls.items():
            _timed(partial(call, subjects["Small"]))
            yield [name, *(_timed(partial(call, subject)) for subject in subjects.values())]

    print_table(["CPU seconds", *subjects], rows())


class _Abandoned(BaseException):
    """No handler in the library catches this."""


def _abandon(*_: object) -> None:
    raise _Abandoned


def _timed(call: Callable[[], object]) -> str:
    signal.signal(signal.SIGALRM, _abandon)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE)
    start = time.process_time()
    try:
        call()
        return f"{time.process_time() - start:.3f}"
    except ValueError as error:
        print(f"refused: {error}", file=sys.stderr)
        return f"refused in {time.process_time() - start:.3f}"
    except _Abandoned:
        return f"over {_PATIENCE}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        pyplot.close("all")
