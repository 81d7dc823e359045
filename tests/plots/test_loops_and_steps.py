"""Figures and reports of loops for models with memory, and of steps for those without."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import decoupled_narx as dn
from tests.export.models import covered
from tests.planted import planted_model, planted_record
from tests.plots.test_report import Page

U = np.repeat([1, 2, 3], 200) * np.sin(2 * np.pi * np.arange(600) / 200)
NAMES = {"input_names": ("<i>$u",), "output_names": ("<b>$\\bad{$",)}


def linear(lags, *weights, **options):
    return dn.Model(lags, dn.DecoupledFunction.affine([weights]), **options)


def slider(strength=10, **options):
    return linear(dn.Lags.of(0, 0, elements=[dn.memory.Stop(0.5)]), 0, strength, **options)


def record_of(model, u=U):
    y = model.simulate(u) + 1e-9 * np.random.default_rng(0).normal(size=len(u))
    return dn.Record(u, y, input_names=model.input_names, output_names=model.output_names)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_cycles_and_backbone_of_measurement_and_model(ax):
    record = record_of(slider())
    energy, stiffness, _ = dn.plots.cycles(slider(8), [record] * 2, axes=Figure().subplots(3))
    for line, force in zip(stiffness.lines, (5, 4), strict=True):
        np.testing.assert_allclose(line.get_ydata(), force / np.tile([1, 2, 3], 2))
    np.testing.assert_allclose(energy.lines[0].get_ydata()[[1, 2]], [30, 50], rtol=0.02)
    modelled = dn.plots.backbone(slider(8), record, ax=ax).lines[1]
    np.testing.assert_allclose(modelled.get_data(), [[-3, -2, -1, 1, 2, 3], [-4] * 3 + [4] * 3])


def test_all_loops_of_a_model_with_memory_are_drawn_record_by_record(ax):
    u = dn.plots.hysteresis(slider(), [record_of(slider())] * 2, ax=ax).lines[0].get_xdata()
    np.testing.assert_array_equal(u, [*U, np.nan, *U])


@pytest.mark.parametrize("pole", [0.8, 1])
def test_steps_of_a_lag_and_of_an_integrator(pole, ax):
    model = linear(dn.Lags.of(1, 0), pole, 1, dt=0.5)
    dn.plots.step_response(model, record_of(model, 5 + np.tile([-1.0, 1.0], 200)), ax=ax)
    for line, size in zip(ax.lines, [1, 0.5, -0.5, -1], strict=True):
        time, change = line.get_data()
        after = time >= 0
        np.testing.assert_allclose(change[after], size * np.cumsum(pole ** (2 * time[after])))
        assert not change[~after].any() and (time[-1] < 20) == (pole < 1)


def test_the_static_curve_tells_stable_from_unstable_rests(ax):
    # y⁺ = y + 0.1 (y − y³ + u) rests where u = y³ − y, and is stable there if 3 y² > 1.
    model = dn.Model(dn.Lags.of(1, 0), dn.Polynomial([[1, 0], [3, 0], [0, 1]], [1.1, -0.1, 0.1]))
    stable, unstable = dn.plots.static_curve(model, record_of(model, U / 3), ax=ax).lines
    for line in stable, unstable:
        u, y = line.get_data()
        np.testing.assert_allclose(u, y**3 - y, atol=1e-9)
        assert ((3 * y**2 > 1) == (line is stable)).all()
    assert (len(stable.get_xdata()), len(unstable.get_xdata())) == (41 + 15, 15)


def test_the_report_on_a_model_with_memory(tmp_path):
    model = slider(**NAMES)
    record = record_of(model)
    model = dn.refine(model, record).model
    page = Page(dn.plots.report(model, record, tmp_path / "report.html"))
    assert not page.tags & {"b", "i"} and "Not available" not in page.text
    assert "remembers at rest" in page.text and "none of 13 steady cycles" in page.text
    assert "2.5 / 2.5" in page.text and "static curve" not in page.text
    pictures = "".join(page.pictures)
    assert all(word in pictures for word in ("Loop", "Backbone", "Energy", "<b>$\\bad{$"))


def test_the_report_names_failed_checks_and_a_new_speed(tmp_path):
    lags = dn.Lags.of(0, 1, elements=[dn.memory.Stop(1.5)])
    model = covered(linear(lags, 30, -30, -1), np.repeat(U, 3)[::30])
    page = Page(dn.plots.report(model, record_of(model), tmp_path / "report.html"))
    assert "Dissipation of y: " in page.text and "times slower than ever" in page.text


def test_a_push_without_cycles_still_gets_its_curve(tmp_path):
    page = Page(dn.plots.report(slider(), record_of(slider(), U[:50]), tmp_path / "report.html"))
    assert "no whole cycle" in page.text and "Loop" in page.pictures[2]


@pytest.mark.parametrize(("pole", "words"), [(1, "never settles"), (3, "a run diverges")])
def test_the_report_on_a_model_that_does_not_settle(pole, words, tmp_path):
    model, record = linear(dn.Lags.of(1, 0), pole, 1), dn.Record(U + 0.1, U)
    pictures = "".join(Page(dn.plots.report(model, record, tmp_path / "report.html")).pictures)
    assert words in pictures and "Loop" not in pictures


def test_each_input_that_moves_is_stepped_for_each_output(tmp_path):
    model = planted_model(inputs=2, outputs=2, branches=0)
    record = planted_record(model, 100, noise=0.1)
    record = dn.Record(record.u * [1, 0], record.y)
    page = Page(dn.plots.report(model, record, tmp_path / "report.html"))
    assert sum("Steps of u1" in picture for picture in page.pictures) == 2
    assert "u2 never moves" in page.text
