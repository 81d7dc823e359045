import numpy as np
import pytest
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks.bouc_wen_parameters import (
    OPENSEES_SPRINGS,
    SPRING,
    growing_cycles,
    opensees_force,
    spring_force,
)
from benchmarks.materials import cyclic_protocol, earthquake

X = cyclic_protocol(np.random.default_rng(0))
FORCE = spring_force(X)
NOISE = 0.1 * np.random.default_rng(1).normal(size=len(X))


def is_near(fit, truth=SPRING, tolerance=0.02):
    return dict(fit.parameters) == pytest.approx(truth, rel=tolerance, abs=0)


@pytest.mark.parametrize("spring", OPENSEES_SPRINGS)
def test_the_material_of_opensees_is_recovered(spring):
    pytest.importorskip("openseespy.opensees")
    assert is_near(dn.fit_bouc_wen(dn.Record(X, opensees_force(X, spring))), spring)


@pytest.mark.parametrize(("length", "force"), [(1, 1), (1e-6, 1e9), (1e4, -1e-7)])
def test_any_units_will_do(length, force):
    fit = dn.fit_bouc_wen(dn.Record(length * X, force * FORCE))
    shape = {name: SPRING[name] / length**2 for name in ("beta", "gamma")}
    assert is_near(fit, SPRING | shape | {"stiffness": 20 * force / length}, 0.005)
    assert fit.yield_displacement == pytest.approx(length, rel=1e-3)
    assert fit.yield_force == pytest.approx(20 * abs(force), rel=1e-3)


def test_sensors_may_have_offsets():
    fit = dn.fit_bouc_wen(dn.Record(X + 100, FORCE + 1000))
    assert is_near(fit) and "virgin at u = 100" in str(fit)
    assert np.allclose(fit.model.simulate(X + 100), FORCE + 1000, atol=0.02, rtol=0)
    assert dn.fit_bouc_wen(dn.Record(X, FORCE + NOISE), offset=False).offset == 0


def test_records_may_start_in_mid_loop_and_differ_in_sample_time():
    starts = range(0, 1300, 90)
    records = [dn.Record(X[t : t + 200], FORCE[t : t + 200], 1 + t) for t in starts]
    fit = dn.fit_bouc_wen(records)
    assert is_near(fit, tolerance=0.005) and "start in mid-loop" in str(fit)
    for record in fit.records:
        assert np.abs(fit.model.simulate(record) - record.y).max() < 0.2


def test_gaps_that_hide_turns_do_no_harm():
    rng, x, force = np.random.default_rng(0), X.copy(), FORCE.copy()
    x[rng.random(len(x)) < 0.2], force[rng.random(len(x)) < 0.3] = np.nan, np.nan
    x[:3] = x[600:700] = np.nan
    assert is_near(dn.fit_bouc_wen(dn.Record(x, force)), tolerance=0.005)


def test_a_long_record_is_searched_on_a_part_of_its_samples():
    x = growing_cycles(20_000)
    assert is_near(dn.fit_bouc_wen(dn.Record(x, spring_force(x))), tolerance=0.005)


def test_the_displacement_is_found_among_the_inputs():
    record = dn.Record(np.column_stack([NOISE, X]), FORCE, input_names=["heat", "x"])
    assert is_near(dn.fit_bouc_wen(record)) and is_near(dn.fit_bouc_wen(record, input="x"))


@pytest.mark.parametrize("pole", [0, 0.8])
def test_standard_errors_match_the_scatter(pole):
    rng, x = np.random.default_rng(0), growing_cycles(500)
    forces = spring_force(x) + lfilter([0.1], [1, -pole], rng.normal(size=(25, 500)))
    fits = [dn.fit_bouc_wen(dn.Record(x, force)) for force in forces]
    for name, truth in SPRING.items():
        scatter = np.sqrt(np.mean([(fit.parameters[name] - truth) ** 2 for fit in fits]))
        assert 0.65 < np.mean([fit.standard_errors[name] for fit in fits]) / scatter < 1.5


def test_what_the_data_cannot_tell_is_said():
    def find_lost(x, force):
        fit = dn.fit_bouc_wen(dn.Record(x, force))
        assert "do not determine" in str(fit)
        return {name for name, error in fit.standard_errors.items() if np.isinf(error)}

    push = np.linspace(0, 5, 200)
    assert find_lost(push, spring_force(push) + NOISE[:200]) == {"beta", "gamma"}
    assert find_lost(X, 3 * X + NOISE) == {"alpha", "beta", "gamma", "n"}
    assert "loops run backwards" in str(dn.fit_bouc_wen(dn.Record(FORCE, X)))


def test_the_model_is_like_any_other(tmp_path):
    record = dn.Record(X, FORCE + NOISE, input_names="x", units={"x": "mm", "y": "kN"})
    fit, shaking = dn.fit_bouc_wen(record), earthquake(np.random.default_rng(0))
    assert "kN/mm" in str(fit) and fit.model.is_rate_independent
    fit.model.save(tmp_path / "spring.json")
    assert np.array_equal(dn.load(tmp_path / "spring.json").simulate(X), fit.model.simulate(X))
    dn.export.write(fit.model, tmp_path / "spring.c")
    assert (tmp_path / "spring.c").stat().st_size
    for model in fit.model, dn.identify(record, init=fit.model).model:
        assert dn.rmse(spring_force(shaking), model.simulate(shaking)) < 0.05


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        (dn.Record(X[:5], FORCE[:5]), {}, "5 samples have both u and y, but 12 are needed"),
        (dn.Record(X, 0 * X), {}, "y never changes"),
        (dn.Record(0 * X, X), {}, "u never changes"),
        (dn.Record(None, FORCE), {}, "needs the displacement"),
        (dn.Record(X, np.column_stack([X, FORCE])), {}, "has one force"),
        (dn.Record(X, FORCE), {"input": "v"}, "no input 'v'"),
        (dn.Record(X, FORCE), {"offset": "no"}, "offset"),
        ((X, FORCE), {}, "expected a Record"),
        ([], {}, "empty"),
    ],
)
def test_bad_input_is_refused(records, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dn.fit_bouc_wen(records, **options)
