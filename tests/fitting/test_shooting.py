"""Multiple shooting finds what one long run cannot, and agrees with it otherwise."""

import tracemalloc

import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks.noise import logistic_model
from decoupled_narx.systems import logistic_map
from tests.planted import planted_model, planted_record

STARTS = np.linspace(3.2, 3.9, 15)
U, E = np.random.default_rng(0).normal(size=(2, 1000))


def theta_error(start, record, **options):
    found = dn.refine(logistic_model(start), record, **options).model.function
    return np.abs(found.coefficients - [3.78, -3.78]).max()


def linear(output_lags, input_lags, weights, **counts):
    lags = dn.Lags.of(output_lags, input_lags, **counts)
    return dn.Model(lags, dn.DecoupledFunction.affine([weights]))


@pytest.mark.parametrize("start", STARTS.round(2))
def test_segments_find_the_logistic_map_where_one_run_does_not(start):
    assert theta_error(start, logistic_map(), shooting=True) < 1e-9
    assert theta_error(start, logistic_map(), shooting=False) > 0.015


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-9), (0.02, 0.015)])
@pytest.mark.parametrize("start", [3.2, 3.7, 4.5], ids=["settles", "chaotic", "diverges"])
def test_shooting_steps_in_by_itself(start, noise, tolerance):
    assert theta_error(start, logistic_map(output_noise=noise)) < tolerance


def test_without_shooting_a_diverging_start_names_its_sample():
    with pytest.raises(dn.DivergenceError, match=r"sample \d+"):
        theta_error(4.5, logistic_map(), shooting=False)


def test_an_unstable_plant_is_found_from_closed_loop_data():
    y = lfilter([0, 1], [1, -0.5], U)  # y(t) = 1.2 y(t-1) + u(t-1) under the feedback below
    fit = dn.refine(linear(1, [1], [0.5, 0.5]), dn.Record(U - 0.7 * y, y + 0.2 * E))
    np.testing.assert_allclose(fit.model.function.A, [[1.2, 1]], atol=0.02)
    assert not fit.model.is_bounded


def test_a_model_is_not_made_unstable_to_follow_noise():
    record = dn.Record(None, lfilter([1], [1, -1.5, 0.7], E))
    assert dn.refine(linear(2, 0, [1.5, -0.7], n_inputs=0), record).model.is_bounded


@pytest.mark.parametrize("shooting", [1, 7, True, 5000])
def test_a_stable_system_gets_the_minimum_of_the_long_run(shooting):
    model = planted_model("coupled", outputs=2)
    record = planted_record(model, 300, noise=0.1)
    y = record.y.copy()
    y[40:50, 0] = np.nan
    records = [dn.Record(record.u, y)[:200], record[200:]]
    single, multiple = (
        dn.refine(model, records, shooting=way, tolerance=1e-10).model.simulate(record.u)
        for way in (False, shooting)
    )
    np.testing.assert_allclose(multiple, single, atol=1e-4)


def test_a_long_chaotic_record_takes_memory_in_proportion():
    peaks = []
    for samples in 300, 3000, 30_000:  # the first one loads the compiled code
        record = logistic_map(samples, output_noise=0.01)
        tracemalloc.start()
        error = theta_error(3.3, record, shooting=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert error < 0.01
    assert peaks[2] < 12 * peaks[1]


def test_segments_too_short_for_the_memory_are_refused():
    record = dn.Record(*np.random.default_rng(0).normal(size=(2, 20_000)))
    with pytest.raises(ValueError, match="give shooting a longer segment"):
        dn.refine(linear(60, 0, np.zeros(61)), record, shooting=1)
