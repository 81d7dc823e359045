"""One call of every public function and command, by the kind of input that it takes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import sympy
from matplotlib import pyplot

import decoupled_narx as dn
from benchmarks.interface_inputs import SMALL, Subject, of_degree_5
from benchmarks.planted import planted_model, planted_records
from decoupled_narx import analysis, export, plots
from decoupled_narx.data import signals
from decoupled_narx.functions.basis import Basis


def _drawn(plot: Callable[..., object], *arguments: object, **keywords: object) -> None:
    """Matplotlib does much of its work only when a figure is rendered."""
    plot(*arguments, **keywords)
    pyplot.gcf().canvas.draw()


def _step_along(subject: Subject) -> None:
    form = dn.StateSpace(subject.model)
    x = form.initial_state()
    for u in subject.record.inputs[:1000]:
        form.output(x, u)
        x = form.step(x, u)


def _filter_along(subject: Subject) -> None:
    kalman, head = dn.Filter(subject.model), subject.record[:1000]
    for u, y in zip(head.inputs, head.outputs, strict=True):
        kalman.step(u, y)


def _band(subject: Subject) -> object:
    model, record = subject.model, subject.record
    return analysis.prediction_band(model, record.u, record.y[:30], validation=subject.records)


Calls = dict[str, Callable[[Subject], object]]

ON_RECORDS: Calls = {
    "write_csv": Subject.write_records,
    "read_record": lambda s: dn.read_record(s.files, s.model.input_names, s.model.output_names),
    "read_inputs": lambda s: [dn.read_inputs(file, s.model.input_names) for file in s.files],
    "Model.simulate": lambda s: [s.model.simulate(record) for record in s.records],
    "Model.predict": lambda s: [s.model.predict(record) for record in s.records],
    "Model.predict, horizon 500": lambda s: s.model.predict(s.record[:20_000], 500),
    "Model.trace": lambda s: s.model.trace(s.records),
    "StateSpace.state_after": lambda s: dn.StateSpace(s.model).state_after(s.record),
    "StateSpace.output and step, 1,000 samples": _step_along,
    "Filter.step, 1,000 samples": _filter_along,
    "Filter.run": lambda s: [dn.Filter(s.model).run(record) for record in s.records],
    "Model.invert": Subject.invert,
    "prediction_band": _band,
    "Record, and a slice": lambda s: [dn.Record(r.u, r.y, r.dt)[10:] for r in s.records],
    "score": lambda s: dn.score(s.model, s.records),
    "score, horizon 10": lambda s: dn.score(s.model, s.records, horizon=10),
    "rmse, fit_percent": lambda s: [f(s.record.y, -s.record.y) for f in (dn.rmse, dn.fit_percent)],
    "fit_coupled, quadratic": Subject.coupled,
    "fit_coupled, 20 terms": lambda s: s.coupled(selection="forward", terms=20),
    "refine, 1 step": lambda s: dn.refine(s.model, s.records, max_iterations=1),
    "refine with keep_zeros, 1 step": lambda s: dn.refine(
        s.model, s.records, keep_zeros=True, max_iterations=1
    ),
    "identify, linear": Subject.identify_linear,
    "residuals": lambda s: analysis.residuals(s.model, s.records),
    "residual_tests": lambda s: analysis.residual_tests(s.model, s.records),
    "effective_parameters": lambda s: analysis.effective_parameters(s.model, s.records),
    "singular_values": lambda s: analysis.singular_values(s.model, s.records),
    "uncertainty, bands, standard_errors": Subject.measure_uncertainty,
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
    "plots.step_response": lambda s: _drawn(plots.step_response, s.model, s.records),
    "plots.static_curve": lambda s: _drawn(plots.static_curve, s.model, s.records),
    "`fit`, ARX": Subject.fit_command,
    "simplify, `simplify`": lambda s: s.command("simplify", s.saved, *s.files, out="small.json"),
    "`simulate`": lambda s: s.command("simulate", s.saved, s.files[0], out="run.csv"),
    "plots.report, `report`": lambda s: s.command("report", s.saved, *s.files, out="report.html"),
}

ON_MODELS: Calls = {
    "Model.save": lambda s: s.model.save(s.saved),
    "load": lambda s: dn.load(s.saved),
    "Model.is_bounded": lambda s: replace(s.model).is_bounded,
    "Model.n_parameters": lambda s: replace(s.model).n_parameters,
    "plots.block_diagram": lambda s: _drawn(plots.block_diagram, s.model),
    "Model, printed": lambda s: str(s.model),
    "Model.summary": lambda s: s.model.summary(),
    "Model.to_latex": lambda s: s.model.to_latex(),
    "Model.to_sympy": lambda s: s.model.to_sympy(),
    "Model.to_sympy, printed": lambda s: str(s.model.to_sympy()),
    "Model.branches, in SymPy": lambda s: [(b.argument, b.derivative) for b in s.model.branches],
    "Model in a notebook": lambda s: s.model._repr_html_(),
    "The map and its Jacobian": lambda s: (
        s.model.function(s.points),
        s.model.function.jacobian(s.points),
    ),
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
    "`export` to MATLAB": lambda s: s.command("export", s.saved, out="model.m"),
    "`export` to an FMU": lambda s: s.command("export", s.saved, out="model.fmu"),
}

ON_CYCLES: Calls = {
    "cycles": lambda s: analysis.cycles(s.record.u, s.record.y).backbone,
    "hysteresis_checks": lambda s: analysis.hysteresis_checks(s.model, s.records),
    "Element.follow": lambda s: [own.follow(s.record.u) for own in s.model.lags.elements],
    "fit_bouc_wen": lambda s: dn.fit_bouc_wen(s.records),
    "identify, rate-independent": lambda s: dn.identify(s.records, rate_independent=True, n_jobs=1),
    "plots.cycles": lambda s: _drawn(plots.cycles, s.model, s.records),
    "plots.backbone": lambda s: _drawn(plots.backbone, s.model, s.records),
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
    (record,) = planted_records(planted_model(*SMALL), 1, 10**size * 20)
    estimator = export.NARXRegressor(output_lags=2, input_lags=2, branches=0, n_jobs=1)
    return export.neg_free_run_rmse(estimator.fit(record.u, record.y), record.u, record.y)


def _fit_plots(size: int) -> None:
    records = planted_records(planted_model(*SMALL), 1, 200 * size)
    fit = dn.identify(records, effort=0.01 * size, n_jobs=1)
    for plot in plots.convergence, plots.error_against_size, plots.singular_values:
        _drawn(plot, fit)


def _differential_equation(size: int) -> object:
    f = dn.DecoupledFunction([[1], [0], [0]], [[1]], [[0, 0, 0, -0.05]], [[1.6, -0.8, 0.1]])
    model = dn.Model(dn.Lags.of(2, [1]), f, dt=0.01)
    return analysis.differential_equation(model, planted_records(model, 1, 100 * 10**size))


def _with_states(size: int) -> list[dn.Record]:
    return planted_records(
        planted_model(dn.Lags.of(0, 0, states=size + 1), 2, Basis("tanh")), 1, 1000 * size
    )


# Each takes a size, of 1 or 4. The time includes making the input.
OTHERS: dict[str, Callable[[int], object]] = {
    "decouple: 5 or 20 variables": lambda size: dn.decouple(_cubic(size), 3 * size),
    "cpd: rank 3 or 12": lambda size: dn.cpd(_tensor(size), 3 * size),
    "Polynomial to and from SymPy: 56 or 1,771 terms": lambda size: dn.Polynomial.from_sympy(
        _cubic(size).to_sympy(), sympy.symbols(f"z1:{5 * size + 1}")
    ),
    "Model.expand: 6 or 12 regressors": lambda size: of_degree_5(size).expand(),
    "NARXRegressor, linear: 200 or 200,000 samples": _estimated,
    "identify at an effort of 0.01 or 0.04, and its three plots": _fit_plots,
    "identify with 3 branches: 2 or 5 states": lambda size: dn.identify(
        _with_states(size), states=size + 1, branches=3, n_jobs=1
    ),
    "fit_coupled, quadratic: 2 or 5 states": lambda size: dn.fit_coupled(
        _with_states(size), states=size + 1, degree=2
    ),
    "differential_equation: 1,000 or 1,000,000 samples": _differential_equation,
    "Model.from_state_space: 2 or 8 states": lambda size: dn.Model.from_state_space(
        dn.DecoupledFunction.affine(np.eye(2 * size + 1) / 2), 2 * size
    ),
    "BoucWen.fit: 1,024 or 4,096 samples": lambda size: dn.systems.BoucWen().fit(
        dn.systems.BoucWen().record(periods=1, n_samples=1024 * size)
    ),
    "BoucWen: 1 or 4 periods": lambda size: dn.systems.BoucWen().record(periods=size),
    "multisine, sweep, random_steps: 1,000 or 1,000,000 samples": lambda size: [
        make(100 * 10**size)
        for make in (signals.multisine, partial(signals.sweep, band=(0, 0.1)), signals.random_steps)
    ],
    "chen, logistic_map: 1,000 or 1,000,000 samples": lambda size: [
        system(100 * 10**size) for system in (dn.systems.chen, dn.systems.logistic_map)
    ],
}
