"""Scores against their formulas and plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import decoupled_narx as dn
from tests.planted import plain_run, planted_model, planted_record

Y = np.array([1.0, 3, 5, 7])
MODELLED = Y + np.array([1, -1, 1, -1])


def rms(errors):
    return np.sqrt(np.nanmean(np.square(errors), axis=0))


@pytest.mark.parametrize("first", [(4,), (4, 1)])
@pytest.mark.parametrize("second", [(4,), (4, 1)])
def test_a_column_scores_like_a_vector(first, second):
    pair = Y.reshape(first), MODELLED.reshape(second)
    assert (type(dn.rmse(*pair)), dn.rmse(*pair)) == (float, 1)
    assert dn.fit_percent(*pair) == pytest.approx(100 * (1 - 1 / np.sqrt(5)))


@given(st.integers(0, 99), st.integers(-8, 8), st.floats(-1e5, 1e5))
def test_each_output_is_scored_on_its_known_samples_in_any_units(seed, decade, offset):
    rng = np.random.default_rng(seed)
    y, modelled = np.where(rng.random((2, 40, 3)) < 0.2, np.nan, rng.normal(size=(2, 40, 3)))
    pair = 10.0**decade * (y + offset), 10.0**decade * (modelled + offset)
    for a, b, error, fit in zip(
        y.T, modelled.T, dn.rmse(*pair), dn.fit_percent(*pair), strict=True
    ):
        a, b = a[~np.isnan(a + b)], b[~np.isnan(a + b)]
        assert error / 10.0**decade == pytest.approx(rms(a - b))
        assert fit == pytest.approx(100 - 100 * rms(a - b) / rms(a - a.mean()), abs=1e-6)


@pytest.mark.parametrize("level", [0, 0.1, 1e5 / 3])
def test_a_constant_output_has_no_fit(level):
    assert np.isnan(dn.fit_percent(np.full(37, level), np.ones(37)))


@pytest.mark.parametrize(
    ("modelled", "message"),
    [
        (Y[:3], r"shape \(4, 1\), but modelled has \(3, 1\)"),
        (Y[None], "shape"),
        (Y * np.nan, "no sample is left"),
        (Y * np.inf, "modelled has an infinite value"),
    ],
)
def test_what_cannot_be_scored_is_refused(modelled, message):
    with pytest.raises(ValueError, match=message):
        dn.rmse(Y, modelled)


@pytest.mark.parametrize("skip", [0, 10])
def test_free_runs_of_several_records_are_pooled_and_scored_by_name(skip):
    model = planted_model(outputs=2, output_names=("level", "flow"))
    records = [planted_record(model, n, noise=0.1, seed=n) for n in (40, 25)]
    errors = [(r.y - plain_run(model, r.inputs, r.y[:2]))[max(skip, 2) :] for r in records]
    swapped = [dn.Record(r.u, r.y[:, ::-1], output_names=("flow", "level")) for r in records]
    expected = dict(zip(("level", "flow"), rms(np.vstack(errors)), strict=True))
    assert dn.score(model, swapped, skip=skip).rmse == pytest.approx(expected)


@pytest.mark.parametrize("horizon", [1, 7])
def test_a_prediction_score_equals_a_plain_loop(horizon):
    model = planted_model()
    record = planted_record(model, 23, noise=0.1)
    errors = [
        record.y[t] - plain_run(model, record.inputs[: t + 1], record.y[: t + 1 - horizon])[t, 0]
        for t in range(horizon + 1, 23)
    ]
    assert dn.score(model, record, horizon=horizon).rmse["y"] == pytest.approx(rms(errors))


def test_a_free_run_goes_on_across_a_missing_output():
    model = planted_model()
    record = planted_record(model, 30, noise=0.1)
    y = np.where(np.arange(30) == 12, np.nan, record.y)
    errors = (y - plain_run(model, record.inputs, y[:2])[:, 0])[2:]
    assert dn.score(model, dn.Record(record.u, y)).rmse["y"] == pytest.approx(rms(errors))


def test_oversampled_data_cannot_hide_behind_an_unnamed_one_step_score():
    hold = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.DecoupledFunction.affine([[1.0]]))
    record = dn.Record(None, np.sin(np.linspace(0, 2 * np.pi, 60_000)))
    lines = [str(dn.score(hold, record, horizon=k)) for k in (1, 7, None)]
    assert [line.split(", ")[1].replace("-0.00", "0.00") for line in lines] == [
        "one-step fit 99.99%",
        "7-step fit 99.93%",
        "free-run fit 0.00%",
    ]
    assert lines[2].startswith("y: free-run RMSE 0.7071,")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"skip": -1}, "skip must"), ({"horizon": 0}, "horizon must"), ({"skip": 30}, "no sample")],
)
def test_impossible_options_are_refused(options, message):
    model = planted_model()
    with pytest.raises(ValueError, match=message):
        dn.score(model, planted_record(model, 30), **options)
