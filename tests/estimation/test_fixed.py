from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.fitting.objective import FREE_RUN
from decoupled_narx.fitting.parameterization import parameterize
from decoupled_narx.model.pattern import Pattern
from decoupled_narx.simulation.squared_error import SquaredError
from tests.planted import BASES, planted_model, planted_record, planted_state_space

LAGS = dn.Lags.of(3, 1)


def oscillator(A=(1.2, -0.6, 0, 0, 0.2), cubic=-0.05):
    """Its branch reads Δy(t-1)."""
    V = [[1], [-1], [0], [0], [0]]
    return dn.Model(LAGS, dn.DecoupledFunction(V, [[1]], [[0, 0, 0, cubic]], [A]))


@pytest.fixture(scope="module")
def record():
    return planted_record(oscillator(), 1500, noise=0.001)


@pytest.fixture(scope="module")
def guess():
    return oscillator((1.1, -0.55, 0, 0, 0.25), -0.02)


def test_zeros_stay_zeros_in_lags_and_in_differences(guess, record):
    model = dn.refine(guess, record, keep_zeros=True).model
    f, truth = model.function, oscillator().function
    assert pytest.approx(truth.A, rel=0.002, abs=0) == f.A and not f.c.any()
    assert pytest.approx(truth.V, rel=1e-12, abs=0) == f.V
    assert f.branches[0](0.5) == pytest.approx(-0.05 / 8, rel=0.05)
    assert np.count_nonzero(f.branches[0].pieces) == 1
    assert model.is_bounded and model.n_parameters == 3 + 1 + 2
    assert dn.refine(guess, record).model.n_parameters == 6 + 4 + 2 + 2


def test_fixed_coefficients_keep_their_values(guess, record, tmp_path):
    fixed = {("y", "y(t-2)"): -0.59, ("g1", 3): -0.04, ("y", "1"): None, ("g1", "u(t)"): 0.01}
    model = dn.refine(guess, record, fixed=fixed).model
    f = model.function
    assert (f.A[0, 1], f.c[0]) == (-0.59, 0) and f.V[3, 0] == pytest.approx(0.01, rel=1e-12)
    assert f.branches[0](f.branches[0].center, 3) / 6 == pytest.approx(-0.04, rel=1e-12)
    assert dn.score(model, record).rmse["y"] < 0.1 * dn.score(guess, record).rmse["y"]
    assert model.n_parameters == 4 + 4 + 1

    model.save(tmp_path / "model.json")
    loaded = dn.load(tmp_path / "model.json")
    assert loaded.fixed == model.fixed and len(loaded.fixed) == 4
    assert dn.refine(loaded, record, keep_zeros=True).model.function.A[0, 1] == -0.59
    assert not dn.refine(loaded, record, max_iterations=2).model.fixed


@pytest.mark.parametrize("kind", BASES)
def test_a_whole_branch_and_a_weight_can_be_fixed(kind):
    truth = planted_model(kind, outputs=2, branches=2)
    record, before = planted_record(truth, noise=0.05), truth.function
    fixed = [("g1", "shape"), ("y2", "g2")]
    after = dn.refine(truth, record, fixed=fixed, max_iterations=5).model.function
    x = np.linspace(-1, 1, 9)
    assert after.branches[0](x) == pytest.approx(before.branches[0](x), abs=1e-12)
    assert after.W[1, 1] == before.W[1, 1] and (after.A != before.A).all()


def test_a_coupled_model_fixes_a_term_by_its_printed_name():
    u = np.random.default_rng(0).normal(size=300)
    guess = dn.Model(dn.Lags.of(0, 0), dn.Polynomial([[1], [2]], [1.0, 1.0]))
    model = dn.refine(guess, dn.Record(u, 2 * u + 3 * u**2), fixed={("y", "u(t)²"): 2.5}).model
    slope = u @ (2 * u + 0.5 * u**2) / (u @ u)
    assert model.function.coefficients[0] == pytest.approx([slope, 2.5])
    assert model.n_parameters == 1


def test_an_integrator_and_a_canonical_basis_stay_exact():
    A = [[1, 1, 0], [0, 0.7, 0.5], [1, 0, 0]]
    truth = dn.Model.from_state_space(dn.DecoupledFunction.affine(A), 2)
    guess = replace(truth, function=dn.DecoupledFunction.affine([A[0], [0, 0.6, 0.4], A[2]]))
    model = dn.refine(guess, planted_record(truth, noise=0.01), keep_zeros=True).model
    assert pytest.approx(np.array(A), rel=0.002, abs=0) == model.function.A
    assert model.function.A[0, 0] == 1 and model.n_parameters == 2


@pytest.mark.parametrize("kind", BASES)
@pytest.mark.parametrize("plant", [planted_model, planted_state_space])
def test_the_gradient_in_free_coefficients_matches_finite_differences(plant, kind):
    model = plant(kind, outputs=2)
    f, rng = model.function, np.random.default_rng(0)
    f = replace(f, A=f.A * (rng.random(f.A.shape) < 0.7), V=f.V * (rng.random(f.V.shape) < 0.7))
    segments = FREE_RUN.segments([planted_record(model, 100)], model.lags)
    parameters, theta = parameterize(f, segments, pattern=Pattern())
    error = SquaredError(segments, parameters)
    steps = 1e-6 * np.eye(len(theta))
    numeric = [(error(theta - h).cost - error(theta + h).cost) / 4e-6 for h in steps]
    assert error(theta).linearize().shared.gradient == pytest.approx(numeric, rel=1e-4, abs=1e-4)
    moved = parameters.function(theta + 0.01)
    assert ((moved.A == 0) == (f.A == 0)).all() and ((moved.V == 0) == (f.V == 0)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fixed": [("z", "u(t)")]}, "there is no 'z'"),
        ({"fixed": [("y", "u(t-9)")]}, r"has the terms \['1', 'y\(t-1\)'"),
        ({"fixed": ["u(t)"]}, "by a pair"),
        ({"fixed": {("y", "1"): np.nan}}, "the value of"),
        ({"fixed": {("g1", "shape"): 1}}, "takes no value"),
        ({"keep_zeros": True, "prune": True}, "prune changes"),
    ],
)
def test_bad_requests_are_named(guess, record, options, cause):
    with pytest.raises(ValueError, match=cause):
        dn.refine(guess, record, **options)


@pytest.mark.parametrize("amplitude", [0.2, 3])
def test_a_fixed_shape_keeps_its_range_and_tails(amplitude):
    square = dn.Branch([0, 0, 1], edge=1, stretch=0.2)
    model = dn.Model(dn.Lags.of(0, 0), dn.DecoupledFunction([[1]], [[1]], [square], [[0.5]]))
    u, x = np.linspace(-amplitude, amplitude, 200), np.linspace(-6, 6, 25)
    fit = dn.refine(model, dn.Record(u, square(u) + u), keep_zeros=True, fixed=[("g1", "shape")])
    assert fit.model.function.branches[0](x) == pytest.approx(square(x), abs=1e-12)
    assert fit.model.function.A.item() == pytest.approx(1)


@pytest.mark.parametrize("keep_zeros", [False, True])
def test_data_in_the_level_tails_do_not_spoil_a_true_model(keep_zeros):
    truth = planted_model()
    u = 4 * np.random.default_rng(0).normal(size=400)
    record = dn.Record(u, truth.simulate(u))
    model = dn.refine(truth, record, keep_zeros=keep_zeros, max_iterations=5).model
    assert dn.score(model, record).rmse["y"] < 1e-8


@pytest.mark.parametrize("name", [("y", "1"), ("y", "u(t-1)"), ("g2", 3)])
def test_fixing_a_coefficient_lowers_the_count(name):
    truth = planted_model()
    fit = dn.refine(truth, planted_record(truth), keep_zeros=True, fixed=[name], max_iterations=0)
    assert truth.n_parameters - 3 <= fit.model.n_parameters < truth.n_parameters
    assert "1 fixed coefficient" in str(fit.model)
