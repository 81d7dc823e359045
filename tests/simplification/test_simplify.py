from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks.sparse_systems import list_terms, sparse_system
from decoupled_narx.simplification import path
from tests.planted import planted_record


def noisy(u, y, level=0.01, **options):
    noise = np.random.default_rng(1).normal(size=y.shape)
    return dn.Record(u, y + level * y.std(axis=0) * noise, **options)


def error(model, record):
    return np.array(list(dn.score(model, record).rmse.values()))


def grown(model, record):
    """`model` with every weight free, an idle branch and quintic branches, fitted to `record`."""
    f, rng = model.function, np.random.default_rng(0)
    V = np.column_stack([f.V, rng.normal(size=len(f.V))])
    branches = [np.pad(g.pieces[0], (0, 5 - g.degree)) for g in f.branches] + [[0, 0, 1e-3]]
    W = np.column_stack([f.W, np.ones(len(f.W))])
    start = replace(model, function=dn.DecoupledFunction(V, W, branches, f.A, f.c))
    return dn.refine(start, record, max_iterations=10).model


@pytest.fixture(scope="module")
def case():
    truth, record = sparse_system(200)
    record = replace(record[:1000], dt=0.1, units={"u": "N", "y": "mm"})
    large = grown(truth, record)
    return truth, record, large, dn.simplify(large, record)


def test_a_sparse_system_is_recovered(case):
    truth, record, large, fit = case
    assert list_terms(fit.model) == list_terms(truth)
    assert fit.model.n_parameters == truth.n_parameters + 2 * len(truth.branches)  # the tails
    assert error(fit.model, record) <= 1.1 * error(large, record)
    u = np.random.default_rng(5).uniform(-1, 1, 500)
    assert dn.rmse(truth.simulate(u), fit.model.simulate(u)) < 0.005 * record.y.std()
    assert (fit.model.dt, fit.model.units, fit.model.is_bounded) == (0.1, record.units, True)


def test_the_curve_runs_from_small_to_accurate(case):
    _, record, large, fit = case
    sizes = [own.n_parameters for own in fit.alternatives]
    assert sizes == sorted(sizes) and sizes[0] < fit.model.n_parameters
    (chosen,) = [own for own in fit.alternatives if own.chosen]
    assert chosen.model is fit.model and chosen.error == fit.validation["chosen"]
    smallest = fit.alternatives[0]
    assert error(smallest.model, record) > 1.1 * error(large, record)
    assert f"Of {large.n_parameters} parameters, {fit.model.n_parameters} are left" in str(fit)
    assert len(fit.table().splitlines()) == len(sizes) + 1


def test_a_simplified_model_serves_like_any_other(case, tmp_path):
    _, record, _, fit = case
    fit.model.save(tmp_path / "small.json")
    loaded = dn.load(tmp_path / "small.json")
    assert (str(loaded), loaded.n_parameters) == (str(fit.model), fit.model.n_parameters)
    band = dn.analysis.prediction_band(loaded, record.u, y_init=record.y[:20])
    assert np.mean((band.lower <= record.y) & (record.y <= band.upper)) > 0.9


def test_a_minimal_model_is_returned_as_it_is(case):
    _, record, _, fit = case
    again = dn.simplify(fit.model, record)
    assert again.model.function is fit.model.function
    assert again.reason.startswith("No smaller model")


def test_a_wider_tolerance_gives_a_smaller_model(case):
    _, record, large, fit = case
    rough = dn.simplify(large, record, tolerance=25).model
    assert rough.n_parameters < fit.model.n_parameters
    assert error(rough, record) <= 26 * error(large, record)


def test_a_wild_sample_changes_nothing(case):
    truth, record, large, _ = case
    y = record.y.copy()
    y[400] = -9999
    fit = dn.simplify(large, replace(record, y=y))
    assert list_terms(fit.model) == list_terms(truth) and "400" in fit.notes[0]


def test_ctrl_c_keeps_the_smallest_model_so_far(case, monkeypatch):
    _, record, large, fit = case

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(path, "_thin", interrupt)
    assert (
        fit.model.n_parameters < dn.simplify(large, record).model.n_parameters < large.n_parameters
    )


def test_a_filter_becomes_a_velocity():
    f = dn.DecoupledFunction([[1], [-1], [0]], [[1]], [[0, 0, 0, -0.5]], [[1.6, -0.8, 0.2]])
    truth = dn.Model(dn.Lags.of(2, [1]), f)
    u = np.random.default_rng(0).uniform(-1, 1, 1000)
    record = noisy(u, truth.simulate(u))
    small = dn.simplify(grown(truth, record), record).model
    assert pytest.approx(np.array([[1, -1, 0]]), abs=1e-12) == small.function.V.T
    assert small.n_parameters == 6 and "x1 = Δy(t-1)" in str(small)


def test_states_are_dropped_and_put_in_modes():
    u = np.random.default_rng(0).normal(size=1500)
    poles = [0.9, 0.6 + 0.5j, 0.6 - 0.5j]
    record = noisy(u, lfilter([0, 1, 0.3, -0.5], np.poly(poles).real, u))
    large = dn.identify(record, states=6, branches=0, input_lags=0).model
    model = dn.simplify(large, record).model
    assert model.lags.states == 3 and model.n_parameters == 6
    A = model.function.A
    expected = [[0.9, 0, 0], [0, 1, 1], [0, -0.41, 0.2], [1, 1, 0]]
    assert A[:, :3] == pytest.approx(np.array(expected), abs=0.005)
    assert (A[:, :3] == 0).sum() == 5 and not model.function.c.any()


def test_a_wiener_system_is_found_behind_past_outputs():
    u = np.random.default_rng(0).normal(size=1200)
    record = noisy(u, np.tanh(lfilter([0, 0.4], [1, -0.8], u)))
    large = dn.identify(record, output_lags=1, input_lags=[1], branches=3, degree=5).model
    small = dn.simplify(large, record).model
    assert (small.lags.states, len(small.branches)) == (1, 1)
    assert small.summary()["structure"] == "Wiener"


def test_a_spline_becomes_a_cubic():
    u = np.random.default_rng(0).uniform(-1, 1, 800)
    record = noisy(u, lfilter([1], [1, -0.5], u + 0.5 * u**3))
    large = dn.identify(record, output_lags=1, input_lags=0, branches=1, knots=7).model
    (g,) = dn.simplify(large, record).model.function.branches
    assert g.family == "polynomial" and np.flatnonzero(g.pieces).tolist() == [3]
    assert g(1.0) == pytest.approx(0.5, rel=0.02)


def test_a_coupled_model_is_decoupled():
    u = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    record = noisy(u, u[:, 0] + (u[:, 0] + 2 * u[:, 1]) ** 3 / 10)
    large = dn.fit_coupled(record, output_lags=0, input_lags=0, degree=3)
    f = dn.simplify(large, record).model.function
    assert pytest.approx(np.array([[0.5, 1]]), abs=0.01) == f.V.T


def test_each_output_keeps_its_own_accuracy():
    u = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.column_stack([u[:, 0] + 0.01 * u[:, 1], u[:, 1]])
    record = noisy(u, y, np.array([0.001, 0.5]))
    large = dn.identify(record, output_lags=0, input_lags=1, branches=0).model
    small = dn.simplify(large, record).model
    assert small.n_parameters < large.n_parameters
    assert (error(small, record) <= 1.1 * error(large, record)).all()


def test_a_sum_of_stops_stays_dissipative():
    widths = np.geomspace(0.05, 1.5, 8)
    lags = dn.Lags.of(0, 0, elements=list(map(dn.memory.Stop, widths)))
    truth = dn.Model(lags, dn.DecoupledFunction.affine([[0.2, 0, 0, 3, 0, 0, 1, 0, 0]]))
    u = np.linspace(0.2, 2, 1500) * np.sin(np.arange(1500) / 15)
    record = noisy(u, truth.simulate(u))
    large = replace(truth, function=dn.DecoupledFunction.affine(truth.function.A + 1e-4))
    small = dn.simplify(large, record).model
    assert [element.width for element in small.lags.elements] == widths[[2, 5]].tolist()
    assert small.function.A[0] == pytest.approx([0.2, 3, 1], rel=0.03)


def test_a_noise_model_is_judged_one_step_ahead():
    u, e = np.random.default_rng(0).normal(size=(2, 2000))
    record = dn.Record(u, lfilter([0, 1], [1, -0.7], u) + lfilter([1, 0.8], [1, -0.7], 0.3 * e))
    large = dn.identify(record, output_lags=3, input_lags=3, noise_lags=3, branches=0).model
    small = dn.simplify(large, record, tolerance=0.03).model
    assert small.regressor_names == ["y(t-1)", "u(t-1)", "e(t-1)"]


def test_a_time_series_is_simplified():
    e = np.random.default_rng(0).normal(size=1000)
    record = dn.Record(None, lfilter([1], [1, 0, -0.8], e))
    fit = dn.simplify(dn.identify(record, output_lags=5, branches=0).model, record)
    assert (fit.model.regressor_names, fit.held_out) == (["y(t-2)"], "one-step")


def test_bad_arguments_are_named(case):
    _, record, large, fit = case
    with pytest.raises(TypeError, match=r"fit\.model"):
        dn.simplify(fit, record)
    with pytest.raises(ValueError, match="tolerance"):
        dn.simplify(large, record, tolerance=-1)
    with pytest.raises(ValueError, match="too few samples"):
        dn.simplify(large, record[:10])
    unstable = dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[3.0, 1]]))
    with pytest.raises(ValueError, match="diverges"):
        dn.simplify(unstable, planted_record(sparse_system(200)[0], 1000))


def test_another_part_is_held_out_if_the_end_has_no_outputs(case):
    truth, record, large, _ = case
    y = np.where(np.arange(1000) < 740, record.y, np.nan)
    fit = dn.simplify(large, replace(record, y=y))
    assert list_terms(fit.model) == list_terms(truth)
    assert fit.validation["chosen"] <= fit.validation["limit"]


def test_a_record_at_rest_is_no_error(capfd):
    model = dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[0.5, 1]]))
    assert dn.simplify(model, dn.Record(np.zeros(200), np.zeros(200))).model.n_parameters <= 2
    assert capfd.readouterr() == ("", "")


def test_a_state_that_nothing_reads_is_dropped():
    A = [[0.5, 0, 1], [0, 0.8, 1], [1, 0, 0]]
    model = dn.Model.from_state_space(dn.DecoupledFunction.affine(A), 2)
    fit = dn.simplify(model, planted_record(model, noise=0.01))
    assert all(own.model.lags.states < 2 for own in fit.alternatives if own.model is not model)


def test_the_predictor_of_an_unstable_plant_is_simplified():
    reference, noise = np.random.default_rng(0).normal(size=(2, 1000))
    y = lfilter([0, 1], [1, -0.4], reference) + lfilter([0.01], [1, -0.4], noise)
    record = dn.Record(reference - 0.8 * y, y)  # y(t) = 1.2 y(t-1) + u(t-1), under feedback
    large = dn.identify(record, output_lags=3, input_lags=3, branches=1, loss="prediction").model
    small = dn.simplify(large, record).model
    assert small.function.A[0] == pytest.approx([1.2, 1], abs=0.01) and not small.branches
