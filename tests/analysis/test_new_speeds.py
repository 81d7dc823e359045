"""`extrapolation` notices an input of another speed or spectrum, and nothing else."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import butter, lfilter

import decoupled_narx as dn
from decoupled_narx.analysis import extrapolation
from decoupled_narx.simulation.ranges import measure_coverage
from decoupled_narx.simulation.segments import free_run
from tests.export.models import covered

CASES = Path(__file__).parents[1] / "cases"
LAG = dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[0.5, 1.0]]))
LEVELS = np.repeat([1, 2, 4, 8, 16], 2)
SIGNALS = {
    "white": lambda rng: rng.normal(size=1500),
    "low-pass": lambda rng: lfilter(*butter(4, 0.05), rng.normal(size=1500)),
    "red": lambda rng: lfilter([1], [1, -0.95], rng.normal(size=1500)),
    "steps": lambda rng: np.repeat(rng.normal(size=30), rng.integers(10, 100, 30)),
    "binary": lambda rng: np.repeat(rng.choice([0.0, 1.0], 300), 5),
    "sweep": lambda rng: np.sin(np.cumsum(np.geomspace(0.005, 1, 3000)) + rng.normal()),
    "noisy sine": lambda rng: np.sin(np.arange(3000) / 80) + 0.03 * rng.normal(size=3000),
}


def directions(model, u, **options):
    found = extrapolation(model, dn.Record(u, model.simulate(u)), **options)
    return [speed.direction for speed in found.speeds]


def cyclic_test(kind, slowdown=1.0):
    """Growing cycles with one period, or with one velocity, and a noisy sensor."""
    if kind == "sine":
        time = np.arange(0, len(LEVELS), 1 / (400 * slowdown))
        u = LEVELS[time.astype(int)] * np.sin(2 * np.pi * time)
    else:
        turns = np.concatenate([[0], np.outer(LEVELS, [1, -1]).ravel(), [0]])
        path = np.append(0, np.cumsum(np.abs(np.diff(turns))))
        u = np.interp(np.arange(0, path[-1], 0.05 / slowdown), path, turns)
    return u + 0.05 * np.random.default_rng(0).normal(size=len(u))


def test_noise_is_new_to_a_model_of_one_sine(tmp_path):
    train, test = (
        dn.Record(*np.loadtxt(CASES / f"one_sine_{name}.csv", delimiter=",", skiprows=1).T)
        for name in ("train", "test")
    )
    dn.identify(train, output_lags=2, input_lags=1, branches=0, n_jobs=1).model.save(tmp_path / "m")
    model = dn.load(tmp_path / "m")
    assert not extrapolation(model, train).speeds
    found = extrapolation(model, [train, test], margin=0.1)
    assert found.fraction > 0.35 and found.samples[0] >= len(train)
    assert "times faster than ever in training" in str(found)


@pytest.mark.parametrize("kind", ["sine", "triangle"])
@pytest.mark.parametrize(
    ("slowdown", "expected"), [(20, ["slower"]), (0.05, ["faster"]), (1.3, [])]
)
def test_a_cyclic_test_at_another_speed(kind, slowdown, expected):
    train, test = cyclic_test(kind), cyclic_test(kind, slowdown)
    states = dn.Model.from_state_space(dn.DecoupledFunction.affine([[0.5, 1], [1, 0]]), 1)
    for model in LAG, states:
        assert directions(covered(model, train), test) == expected
        assert directions(covered(model, train), test, margin=20) == []
    lags = dn.Lags.of(0, 0, elements=[dn.memory.Stop(1.0)])
    assert directions(covered(replace(LAG, lags=lags), train), test) == []


@pytest.mark.parametrize("kind", SIGNALS)
def test_fresh_signals_short_stretches_and_gaps_are_not_new(kind):
    rng = np.random.default_rng(0)
    train = SIGNALS[kind](rng)
    model = covered(LAG, train)
    for _ in range(10):
        fresh, start = SIGNALS[kind](rng), rng.integers(len(train) - 200)
        with_gaps = np.where(rng.random(len(fresh)) < 0.02, np.nan, fresh)
        assert not extrapolation(model, dn.Record(with_gaps, fresh)).speeds
        for u in fresh, 0.3 * fresh, train[start : start + 200], train[start : start + 15]:
            assert directions(model, u) == []


def test_the_pace_is_that_of_each_record_however_it_is_cut():
    up = np.linspace(0, 1, 101)
    records = [dn.Record(up, up), dn.Record(up, up)]
    for length in None, 7:
        (pace,) = measure_coverage(LAG.function, free_run(records, LAG.lags, length)).pace
        assert (pace.shortest, pace.longest, pace.speed) == pytest.approx((100, 100, 0.01))


def test_an_input_that_never_moved_has_no_pace(tmp_path):
    covered(LAG, np.ones(50)).save(tmp_path / "m")
    model = dn.load(tmp_path / "m")
    assert model.coverage.pace == (None,) and directions(model, np.arange(50.0)) == []
