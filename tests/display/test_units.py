"""Units go from a record through the model and its file into all that is shown."""

import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn

UNITS = {"heat": "kW", "temp": "°C"}


@pytest.fixture(scope="module")
def record():
    u = np.random.default_rng(0).normal(size=300)
    y = lfilter([0, 1], [1, -0.8], u)
    return dn.Record(u, y, 2, input_names="heat", output_names="temp", units=UNITS, time_unit="min")


@pytest.fixture(scope="module")
def model(record, tmp_path_factory):
    path = tmp_path_factory.mktemp("units") / "model.json"
    dn.identify(record, output_lags=1, input_lags=[1], branches=0).model.save(path)
    return dn.load(path)


def test_equations_name_the_units(model):
    assert (model.units, model.time_unit) == (UNITS, "min")
    assert "dt = 2 min" in str(model)
    assert "heat in kW, temp in °C" in str(model)
    assert r"\text{heat}\text{ in kW}" in model.to_latex()


@pytest.mark.parametrize(
    ("time_unit", "time", "frequency"),
    [("min", "time (min)", "cycles per min"), ("s", "time (s)", "Hz"), (None, "time", "unit of")],
)
def test_figures_claim_only_units_that_are_known(model, record, time_unit, time, frequency):
    model, record = replace(model, time_unit=time_unit), replace(record, time_unit=None)
    ax = dn.plots.simulation(model, record)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (time, "temp (°C)")
    assert frequency in dn.plots.error_spectrum(model, record).get_xlabel()
    plt.close("all")


def test_a_report_in_minutes_has_no_hertz(model, record, tmp_path):
    page = dn.plots.report(model, record, tmp_path / "report.html").read_text("utf-8")
    assert "cycles per min" in page
    assert "(Hz)" not in page


def test_other_units_are_refused_but_the_same_time_in_seconds_is_not(model, record):
    in_watts = replace(record, units={"heat": "W"})
    for use in model.simulate, model.predict:
        with pytest.raises(ValueError, match="'heat' is in 'W', but 'kW' is expected"):
            use(in_watts)
    with pytest.raises(ValueError, match="dt=2 s, but 2 min"):
        model.simulate(replace(record, time_unit="s"))
    assert dn.score(model, replace(record, dt=120, time_unit="s")).fit["temp"] > 99.99


def test_too_few_digits_come_with_their_cost():
    """The stated bound is checked against a run of the equation with the printed numbers."""
    weights = [1.96123, -0.98345, 0.012345]
    u = np.random.default_rng(0).normal(size=20_000)
    y = lfilter([0, weights[2]], [1, -weights[0], -weights[1]], u)
    model = dn.identify(dn.Record(u, y), output_lags=2, input_lags=[1], branches=0).model
    latex = model.to_latex(digits=3)
    assert r"0.978\,y(t-1) + 0.983\,\Delta y(t-1) + 0.0123\,u(t-1)" in latex
    typed_in = lfilter([0, 0.0123], [1, -0.978 - 0.983, 0.983], u)
    (stated,) = re.findall(r"up to ([\d.]+)\}\\%", latex)
    assert 1 <= float(stated) / (100 * np.std(typed_in - y) / np.std(y)) < 3
    assert "Rounding" not in model.to_latex()


def test_everything_prints_on_a_western_windows_console(python):
    script = """
import numpy as np, decoupled_narx as dn
u = np.random.default_rng(0).normal(size=300)
record = dn.Record(u, np.sin(u), input_names="Δp", output_names="ω")
fit = dn.identify(record, output_lags=2, input_lags=1, branches=1, degree=4)
model, checks = fit.model, dn.analysis
print(record, fit, fit.table(), fit.candidates, model, repr(model), model.branches[0])
print(dn.score(model, record), checks.residual_tests(model, record), checks.linearize(model, 0))
print(checks.extrapolation(model, dn.Record(3 * u, u)), dn.decouple(model))
"""
    assert "dp -> \\u03c9" in python("-c", script, PYTHONIOENCODING="cp1252").stdout
