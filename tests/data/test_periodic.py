"""Which records count as periodic, and what their mean period is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import chirp, lfilter, max_len_seq

import decoupled_narx as dn
from decoupled_narx.data.periodic import average_periods, find_period

N, PERIOD = 8000, 1000
T = np.arange(N)
RAMP = T / N
NOISE = np.random.default_rng(0).normal(size=N)
RANDOM = np.resize(np.random.default_rng(1).normal(size=PERIOD), N)
SQUARE = np.where(T % PERIOD < PERIOD // 2, 1.0, -1.0)
PRBS = np.resize(2.0 * max_len_seq(9)[0] - 1, N)


def response(u, pole=0.8):
    return lfilter([1 - pole], [1, -pole], u, axis=0)


def driven(u, extra=0.0):
    return dn.Record(u, response(u) + extra)


def missing(place):
    return np.where(np.isin(T, place), np.nan, 0)


PERIODIC = {
    "random": (driven(RANDOM), PERIOD),
    "two periods": (driven(RANDOM, 0.01 * NOISE)[: 2 * PERIOD], PERIOD),
    "white noise": (driven(RANDOM, 0.1 * NOISE), PERIOD),
    "coloured noise": (driven(RANDOM, 0.1 * response(NOISE, 0.9)), PERIOD),
    "measured input": (dn.Record(RANDOM + 0.01 * NOISE, response(RANDOM)), PERIOD),
    "long transient": (driven(RANDOM, 5 * 0.99**T + 0.01 * NOISE), PERIOD),
    "square wave": (driven(SQUARE), PERIOD),
    "sine": (driven(np.sin(2 * np.pi * T / PERIOD)), PERIOD),
    "PRBS": (driven(PRBS), 511),
    "two inputs": (driven(np.c_[np.resize(NOISE[:300], N), np.resize(NOISE[:400], N)]), 1200),
    "a constant input too": (dn.Record(np.c_[RANDOM, np.ones(N)], response(RANDOM)), PERIOD),
}
APERIODIC = {
    "noise": driven(NOISE),
    "no input": dn.Record(None, RANDOM),
    "constant": driven(np.ones(N)),
    "step": driven(1.0 * (T > N / 2)),
    "less than two periods": driven(RANDOM)[:1900],
    "too short a period": driven(np.resize(NOISE[:100], N)),
    "one slow sine": driven(np.sin(2 * np.pi * RAMP)),
    "sweep from rest": driven(chirp(T, 0, N, 0.002)),
    "sweep by 20%": driven(chirp(T, 0.001, N, 0.0012)),
    "sweep by 1%": driven(chirp(T, 0.001, N, 0.00101)),
    "sweep by 0.2%": driven(chirp(T, 0.001, N, 0.001002)),
    "growing amplitude": driven(RANDOM * (1 + 0.1 * RAMP)),
    "square wave, slight drift": driven(SQUARE, 0.1 * RAMP + 0.01 * NOISE),
    "square wave, steep drift": driven(SQUARE, 20 * RAMP),
    "two square waves, drift": driven(SQUARE, RAMP)[: 2 * PERIOD],
    "square wave, random walk": driven(SQUARE, 0.01 * np.cumsum(NOISE)),
    "integrator": dn.Record(SQUARE, np.cumsum(SQUARE + 0.05)),
    "one of two outputs drifts": dn.Record(SQUARE, np.c_[SQUARE, SQUARE + RAMP]),
    "change of gain": dn.Record(RANDOM, response(RANDOM) * (1 + (T > N / 2))),
    "subharmonic": driven(RANDOM, 0.1 * np.sin(np.pi * T / PERIOD)),
    "unrelated output": dn.Record(RANDOM, NOISE),
    "PRBS, first output missing": driven(PRBS, missing(0)),
    "PRBS, outputs missing": driven(PRBS, missing(range(3000, 3050))),
    "PRBS, last output missing": driven(PRBS, missing(N - 1)),
    "PRBS, input missing": dn.Record(PRBS + missing(700), response(PRBS)),
}


@pytest.mark.parametrize("name", PERIODIC)
def test_the_period_is_found(name):
    record, period = PERIODIC[name]
    assert find_period(record) == period


@pytest.mark.parametrize("name", APERIODIC)
def test_a_record_that_averaging_would_spoil_has_no_period(name):
    assert find_period(APERIODIC[name]) is None


@settings(max_examples=40)
@given(st.integers(256, 2000), st.floats(2, 7), st.integers(-4, 4), st.integers(0, 99))
def test_any_period_is_found_in_any_units(period, count, decade, seed):
    rng = np.random.default_rng(seed)
    u = np.resize(rng.normal(size=period), int(count * period))
    y = np.tanh(response(u)) + 0.01 * rng.normal(size=len(u))
    assert find_period(dn.Record(10.0**decade * (u + 100), y / 10.0**decade + 1e3)) == period


@pytest.mark.parametrize("length", [N, N - 300])
def test_the_mean_period_has_less_noise_and_no_transient(length):
    y = response(RANDOM) + 5 * 0.95**T + 0.05 * NOISE
    record = dn.Record(RANDOM, y, 0.5, input_names="force", output_names="level")[:length]
    mean, last = average_periods(record, PERIOD), slice(length - PERIOD, length)
    assert repr(mean) == "Record(1000 samples, force → level, dt=0.5)"
    assert_allclose(mean.inputs[:, 0], RANDOM[last])
    assert dn.rmse(response(RANDOM)[last], mean.y) == pytest.approx(0.05 / np.sqrt(7.5), rel=0.15)


def test_the_bouc_wen_recording_has_its_documented_period(public_data):
    record = dn.read_record(public_data / "bouc_wen/train.h5", "multisine/u", "multisine/y")
    assert find_period(record) == 8192
