"""The checks pass a spring with a slider, and fail models that forget or generate energy."""

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.analysis import hysteresis_checks

U = 2 * np.sin(2 * np.pi * np.arange(401) / 100)
STOP = dn.memory.Stop(0.5)


def linear(lags, *weights, c=0.0):
    return dn.Model(lags, dn.DecoupledFunction.affine([weights], [c]))


def check(model, truth=None, u=U, **options):
    return hysteresis_checks(model, dn.Record(u, (truth or model).simulate(u)), **options)


@pytest.mark.parametrize("sense", [1, -1])
def test_a_spring_with_a_slider_passes_in_either_sense(sense):
    found = check(linear(dn.Lags.of(0, 0, elements=[STOP]), 20, sense * 10, c=7))
    assert found.passed and found.clockwise == (sense > 0) and "passes" in str(found)
    np.testing.assert_allclose(found.residual, -sense * 5)
    assert found.retained == 1 and found.slower == pytest.approx({4: 0, 25: 0}, abs=1e-12)
    areas = 4 * 5 * np.maximum(found.amplitude - 0.5, 0)
    np.testing.assert_allclose(found.energy, areas, atol=0.01)
    assert (np.abs(found.center) + found.amplitude <= 2 + 1e-9).all() and found.center.any()


def test_a_dashpot_changes_slower_runs_but_passes():
    model = linear(dn.Lags.of(0, 1, elements=[STOP]), 8, -8, 10)
    found, y = check(model), model.simulate(U)
    viscous = np.std(8 * np.diff(U)) / y.std()
    assert found.passed and found.retained == pytest.approx(1, abs=0.01)
    assert found.slower == pytest.approx({4: viscous * 3 / 4, 25: viscous * 24 / 25}, rel=0.02)


def test_a_spring_that_relaxes_forgets_its_force():
    found = check(linear(dn.Lags.of(1, 0, elements=[STOP], memory_lags=1), 0.999, 0, 1, -1))
    assert found.retained == pytest.approx(0.999**5000)
    assert found.failures == ["Hold"]


def test_small_cycles_that_generate_energy_are_found():
    lags = dn.Lags.of(0, 0, elements=[dn.memory.Stop(0.1), dn.memory.Stop(1.0)])
    found = check(linear(lags, 0, -5, 10))
    assert found.failures == ["Dissipation"] and "generate energy, up to 1.8 " in str(found)
    np.testing.assert_array_equal(found.generates, (found.amplitude > 0.1) & (found.amplitude <= 1))


def test_energy_that_is_generated_only_in_slower_cycles_is_found():
    # A dashpot outweighs a slider of the wrong sign, at the speed of the test alone.
    found = check(linear(dn.Lags.of(0, 1, elements=[dn.memory.Stop(1.5)]), 10, -10, -1))
    assert found.clockwise and set(found.slowdown[found.generates]) == {4, 25}


def test_small_cycles_of_a_bouc_wen_spring_drift_but_dissipate():
    element = dn.memory.BoucWenElement(1.0, 0.5, 1.0)
    assert check(linear(dn.Lags.of(0, 0, elements=[element]), 1, 10)).passed


def test_a_diverging_model_fails_every_check():
    truth = linear(dn.Lags.of(0, 0, elements=[STOP]), 1, 1)
    found = check(linear(dn.Lags.of(1, 0, elements=[STOP]), 3, 1, 1), truth)
    assert len(found.failures) == 4 and str(found).count("diverge") == 4


def test_the_input_that_drives_the_elements_is_moved():
    model = linear(dn.Lags.of(0, 0, n_inputs=2, elements=[dn.memory.Stop(0.5, input=1)]), 1, 0, 10)
    u = np.column_stack([np.ones(len(U)), U])
    assert check(model, u=u).residual[-1] == pytest.approx(-5)
    with pytest.raises(ValueError, match="u1 never moves"):
        check(model, u=u, input="u1")
    with pytest.raises(ValueError, match="no whole cycle"):
        check(model, u=u[:20])
