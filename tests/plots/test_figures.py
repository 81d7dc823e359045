"""Figures draw the right numbers on the axes that they are given."""

import io
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import signal

import decoupled_narx as dn
from decoupled_narx import plots
from decoupled_narx.simulation.ranges import measure_coverage
from tests.planted import planted_model, planted_record, planted_state_space

NAMES = {"input_names": (r"$\bad{$",), "output_names": ("_y <b> $x$",)}
MODEL = planted_model(dt=0.01, loss="simulation", **NAMES)
RECORD = planted_record(MODEL, 400, noise=0.01)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_simulation_shows_the_free_run_and_its_error(ax):
    assert plots.simulation(MODEL, RECORD, output="_y <b> $x$", ax=ax) is ax
    measured, modelled, error = (line.get_ydata()[2:] for line in ax.lines)
    np.testing.assert_allclose(modelled, MODEL.simulate(RECORD.u, RECORD.y[:2])[2:])
    np.testing.assert_allclose([measured, error], [RECORD.y[2:], RECORD.y[2:] - modelled])
    assert ax.lines[0].get_xdata()[100] == pytest.approx(1.0)
    with pytest.raises(ValueError, match="no output 'z'"):
        plots.simulation(MODEL, RECORD, output="z", ax=ax)


def test_filters_pass_through_the_hidden_states(ax):
    model = planted_state_space(branches=1)
    plots.filters(model, axes=[ax])
    cycles, gain = ax.lines[0].get_data()
    slopes, v = model.function.jacobian(np.zeros(3)), model.function.V.T
    numerator, denominator = signal.ss2tf(slopes[:2, :2], slopes[:2, 2:], v[:, :2], v[:, 2:])
    _, expected = signal.freqz(numerator[0], denominator, cycles, fs=1)
    np.testing.assert_allclose(gain, 20 * np.log10(abs(expected)), atol=1e-9)
    with pytest.raises(ValueError, match="no measured signal"):
        plots.filters(planted_state_space(inputs=0))


def test_a_long_line_is_thinned_but_keeps_its_spikes(ax):
    record = planted_record(MODEL, 100_000)
    y = np.where(np.arange(100_000) == 54_321, 99, record.y)
    drawn = plots.simulation(MODEL, dn.Record(record.u, y), horizon=2, ax=ax).lines[0].get_ydata()
    assert len(drawn) < 3000 and (drawn.min(), drawn.max()) == (y.min(), 99)


def test_the_spectrum_is_welchs(ax):
    line = plots.error_spectrum(MODEL, RECORD, ax=ax).lines[0]
    hertz, density = signal.welch(RECORD.y, 100, np.blackman(100))
    np.testing.assert_allclose(
        line.get_xydata()[:-1].T, [hertz[1:-1], 10 * np.log10(density[1:-1])]
    )


def test_the_loop_leaves_out_the_transient(ax):
    u = np.sin(2 * np.pi * np.arange(1000) / 50)
    loop = plots.hysteresis(MODEL, dn.Record(u, MODEL.simulate(u)), ax=ax).lines[1].get_xydata()
    assert 200 <= len(loop) <= 250
    np.testing.assert_allclose(loop.T, [u[-len(loop) :], MODEL.simulate(u)[-len(loop) :]])


def test_branches_are_solid_in_training_and_dashed_outside():
    model = replace(MODEL, coverage=measure_coverage(MODEL.function, MODEL.trace(RECORD)))
    bands = dn.analysis.uncertainty(model, RECORD).bands()
    wider = dn.Record(3 * RECORD.u, RECORD.y)
    axes = plots.branches(model, wider, bands=bands, axes=Figure().subplots(2, 2))
    for ax, branch in zip(axes, model.branches, strict=True):
        x, g = ax.lines[0].get_data()
        np.testing.assert_allclose(g, branch.function(x))
        assert (x[0], x[-1]) == branch.seen and ax.lines[2].get_xdata().max() > x[-1]
        assert len(ax.collections) == 2
    with pytest.raises(ValueError, match="needs 3 axes"):
        plots.branches(model.function, np.eye(5), axes=axes[0])
    with pytest.raises(ValueError, match="no branches"):
        plots.branches(planted_model("coupled"))


def test_filters_are_the_columns_of_V():
    outputs, inputs = plots.filters(MODEL, axes=Figure().subplots(2))
    for ax, taps in ((outputs, MODEL.function.V[:2, 1]), (inputs, MODEL.function.V[2:, 1])):
        hertz, gain = ax.lines[1].get_data()
        np.testing.assert_allclose(10 ** (gain / 20), abs(signal.freqz(taps, 1, hertz, fs=100)[1]))


def test_plots_of_a_fit():
    fit = dn.identify(RECORD, output_lags=2, input_lags=2, branches=0, n_jobs=1)
    rows = [(30, 0.2, False), (10, 0.5, False), (20, 0.1, True), (40, np.inf, False)]
    tried = [SimpleNamespace(n_parameters=p, error=e, chosen=c) for p, e, c in rows]
    one, two, three = Figure().subplots(3)
    assert tuple(plots.convergence(fit, ax=one).lines[0].get_ydata()) == fit.history
    drawn = plots.singular_values(fit, ax=two).lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, fit.singular_values)
    front, _, chosen = plots.error_against_size(replace(fit, candidates=tried), ax=three).lines
    assert list(front.get_ydata()) == [0.5, 0.1, 0.1, 0.1]
    assert chosen.get_xydata().tolist() == [[20, 0.1]]


def test_error_against_the_rank_of_a_decoupling(ax):
    f = dn.DecoupledFunction([[1, 1], [1, -2]], [[1, 1]], [[0, 0, 0, 1], [0, 0, 0, 0, 1]])
    result = dn.decouple(f.expand())
    _, points, chosen = plots.error_against_size(result, ax=ax).lines
    assert dict(points.get_xydata()) == result.curve and list(chosen.get_xdata()) == [2]


def test_names_stay_text_in_every_figure():
    figure = Figure()
    top, bottom = figure.subfigures(2)
    plots.overview(MODEL, RECORD, figure=top)
    axes = bottom.subplots(2, 4).ravel()
    plots.correlations(dn.analysis.residual_tests(MODEL, RECORD), axes=axes[:5])
    plots.frequency_response(dn.analysis.linearize(MODEL, 0), ax=axes[5])
    plots.filters(MODEL, axes=axes[6:])
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg")  # read as mathematics, the input's name would raise
    assert r"from $\bad{$ to _y &lt;b&gt; $x$" in drawing.getvalue()


def test_many_frequency_responses_are_named_by_their_output():
    model = planted_model(inputs=5, outputs=12)
    ax = dn.plots.frequency_response(dn.analysis.linearize(model, np.zeros(5)))
    assert len(ax.lines) == 60
    legend = [text.get_text() for text in ax.get_legend().get_texts()]
    assert legend == [f"to {name}" for name in model.output_names]
