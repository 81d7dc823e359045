"""The classical linear models and NARMAX, against planted systems and statsmodels."""

import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.statespace.sarimax import SARIMAX

import decoupled_narx as dn
from benchmarks.noise import FAMILIES, narmax_fit
from decoupled_narx.fitting.poles import excess_radii

A, B, C = [1, -1.5, 0.7], [0, 1, 0.5], [1, -1, 0.2]
U, E = np.random.default_rng(0).normal(size=(2, 2000)) * [[1], [0.3]]
ARMAX = dn.Record(U, lfilter(B, A, U) + lfilter(C, A, E))


def fit(record, **options):
    options = {"output_lags": 2, "input_lags": [1, 2], "branches": 0, "n_jobs": 1} | options
    return dn.identify(record, **options).model


@pytest.mark.parametrize(
    ("y", "options", "weights"),
    [
        (lfilter(B, 1, U) + E, {"output_lags": 0}, [1, 0.5]),
        (lfilter(B, A, U) + lfilter([1], A, E), {"loss": "prediction"}, [1.5, -0.7, 1, 0.5]),
        (ARMAX.y, {"noise_lags": 2}, [1.5, -0.7, 1, 0.5, -1, 0.2]),
        (lfilter(B, A, U) + 3 * E, {"loss": "simulation"}, [1.5, -0.7, 1, 0.5]),
        (lfilter(B, A, U) + 3 * E, {}, [1.5, -0.7, 1, 0.5]),
    ],
    ids=["FIR", "ARX", "ARMAX", "OE", "OE by itself"],
)
def test_planted_coefficients_are_recovered(y, options, weights):
    np.testing.assert_allclose(fit(dn.Record(U, y), **options).function.A, [weights], atol=0.03)


def test_armax_agrees_with_statsmodels():
    y, model = ARMAX.y, fit(ARMAX, noise_lags=2)
    # With the past outputs among the regressors, a regression with MA errors is ARMAX.
    regressors = np.column_stack([y[1:-1], y[:-2], U[1:-1], U[:-2], np.ones(len(y) - 2)])
    peer = SARIMAX(y[2:], regressors, order=(0, 0, 2), concentrate_scale=True)
    result = peer.fit([1.4, -0.6, 0.9, 0.4, 0, -0.5, 0.1], disp=False, maxiter=200)
    np.testing.assert_allclose(model.function.A[0], np.delete(result.params, 4), atol=2e-3)
    np.testing.assert_allclose(model.predict(ARMAX)[52:], result.fittedvalues[50:], atol=0.01)


def test_a_noise_filter_with_a_zero_outside_the_circle_gets_its_mirror_image():
    record = dn.Record(U, lfilter(B, A, U) + lfilter([1, 2], A, E))
    assert fit(record, noise_lags=1).function.A[0, -1] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("noise", [[1, -1, 0], [1, 0, 1]])
def test_the_predictor_is_stable_even_with_zeros_on_the_circle(noise):
    record = dn.Record(U, lfilter(B, A, U) + lfilter(noise, A, E))
    model = fit(record[:100], noise_lags=2)
    assert np.abs(np.roots([1, *model.function.A[0, -2:]])).max() < 1


@pytest.mark.parametrize("predictor", [False, True])
def test_the_push_on_unstable_poles_has_exact_derivatives(predictor):
    lags = dn.Lags.of([1, 3], 0, 2, n_outputs=2)
    weights = np.random.default_rng(0).normal(size=(2, len(lags)))
    excess, slopes = excess_radii(weights, lags, predictor=predictor)

    def total(change):
        return excess_radii(weights + change, lags, predictor=predictor)[0].sum()

    steps = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
    assert len(excess) > 1
    expected = [(total(h) - total(-h)) / 2e-6 for h in steps]
    np.testing.assert_allclose(slopes.sum(axis=0).ravel(), expected, atol=1e-7)


def test_the_innovations_form_of_armax_is_its_difference_equation():
    model = dn.Model(
        dn.Lags.of(2, 2, 2), dn.DecoupledFunction.affine([[1.5, -0.7, 0.3, 1, 0.5, -1, 0.2]])
    )
    y, form = ARMAX.y + lfilter([0.3], A, U), dn.analysis.linearize(model).matrices
    x, innovations = np.zeros(len(form.A)), []
    for t in range(200):
        e = y[t] - form.C @ x - form.D @ U[t, None]
        x = form.A @ x + form.B @ U[t, None] + form.K @ e
        innovations.append(e[0])
    np.testing.assert_allclose(innovations, E[:200], atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_narmax_reaches_the_innovation_with_a_stable_predictor(family):
    model, ratio = narmax_fit(family, seed=0)
    assert 0.98 < ratio < 1.02 < 1.1 < narmax_fit(family, seed=0, noise_lags=0)[1]
    # Whatever it is fed, its errors stay of the size of the data.
    wild = dn.Record(100 * U, 100 * E)
    assert np.nanmax(np.abs(model.predict(wild))) < 1e4


def test_the_noise_of_one_output_can_drive_another():
    e = np.random.default_rng(1).normal(0, 0.3, (2000, 2))
    mixing = np.array([[0.5, 0.4], [0, -0.6]])
    y = np.outer(U, [1, -2]) + e + np.roll(e, 1, axis=0) @ mixing.T
    y[500, 0] = np.nan
    found = fit(dn.Record(U, y), output_lags=0, input_lags=0, noise_lags=1).function.A
    np.testing.assert_allclose(found, np.column_stack([[1, -2], mixing]), atol=0.05)


@pytest.mark.parametrize("options", [{"loss": "simulation"}, {"horizon": 2}, {"shooting": True}])
def test_noise_lags_need_the_one_step_loss(options):
    with pytest.raises(ValueError, match="noise_lags act only on one-step errors"):
        fit(ARMAX, noise_lags=1, **options)
