"""Planted block structures are named rightly, however the model is written."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.simulation.accounting import add_account
from tests.export.models import covered
from tests.planted import plain_run, planted_model, planted_record
from tests.planted_blocks import SHAPES, STRUCTURES, in_lags, in_states

EXPECTED = {
    "Hammerstein": ("input", "Hammerstein"),
    "Wiener": ("filtered input", "Wiener"),
    "Wiener-Hammerstein": ("filtered input", "between filters"),
    "feedback": ("output", "feedback"),
}


def reading(model):
    (branch,) = model.branches
    return model.summary()["structure"], branch.source, branch.place, branch.shape


def truth(structure, shape):
    if structure == "feedback" and shape in ("saturation", "dead zone"):
        shape = "saturation or dead zone"
    return structure, *EXPECTED[structure], shape


def measured(model, record):
    return add_account(covered(model, record.u), [record])


def with_line_moved(model, slope):
    """The same model, with a line taken from its linear part into its branch."""
    f = model.function
    g = f.branches[0].plus_line(0.3, slope)
    A, c = f.A - slope * f.W @ f.V.T, f.c - 0.3 * f.W[:, 0]
    return replace(model, function=dn.DecoupledFunction(f.V, f.W, [g], A, c))


def spring(v, g, w=-0.1):
    f = dn.DecoupledFunction(np.transpose([v]), [[w]], [g], [[1.7, -0.85, 0.15]])
    return dn.Model(dn.Lags.of(2, [1]), f)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_model_built_by_hand_is_named_in_lags_and_in_any_basis(structure, shape):
    g = SHAPES[shape]
    for model in in_lags(structure, g), *(in_states(structure, g, seed) for seed in range(3)):
        assert reading(model) == truth(structure, shape)
        assert model.branches[0].rise is None
        assert "linear path" not in str(model)


@pytest.mark.parametrize("build", [in_lags, in_states])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_model_fitted_with_noise_is_named(structure, build):
    planted = build(structure, SHAPES["cubic"])
    f, record = planted.function, planted_record(planted, 1000, noise=0.01)
    rough = np.random.default_rng(1).uniform(0.995, 1.005, f.V.shape)
    start = replace(planted, function=replace(f, V=f.V * rough, A=0.98 * f.A))
    model = dn.refine(start, record, loss="simulation").model
    assert reading(model) == truth(structure, "cubic")
    assert model.branches[0].rise > 0.3


def test_a_search_and_its_alternatives_keep_their_accounts():
    record = planted_record(in_lags("Wiener-Hammerstein", SHAPES["saturation"]), 600, noise=0.02)
    lags = {"output_lags": 2, "input_lags": [1, 2, 3], "states": 0, "hysteresis": False}
    fit = dn.identify(record, **lags, branches=1, basis="spline", knots=7, n_jobs=1)
    assert "two filters around a nonlinearity" in str(fit.model).splitlines()[1]
    assert fit.model.branches[0].shape == "saturation"
    assert fit.alternatives[-1].model.branches[0].rise > 5


@pytest.mark.parametrize("structure", STRUCTURES)
def test_it_does_not_matter_where_a_line_is(structure):
    """The dead zone's branch becomes a saturation once the linear part has its outer slope."""
    model = in_states(structure, SHAPES["dead zone"])
    record = planted_record(model, 1000, noise=0.01)
    first, second = measured(model, record), measured(with_line_moved(model, -1), record)
    assert reading(first) == reading(second) == truth(structure, "dead zone")
    assert first.branches[0].rise == pytest.approx(second.branches[0].rise, rel=1e-3)


def test_the_rise_is_that_of_a_plain_run_with_the_best_line():
    model = in_lags("feedback", SHAPES["cubic"])
    record = planted_record(model, 800, noise=0.01)
    y, f = plain_run(model, record.inputs, record.outputs[:3]), model.function
    x = y[2:-1, 0]
    line = np.polynomial.polynomial.polyfit(x, f.branches[0](x), 1)
    straight = replace(model, function=replace(f, branches=[line]))
    runs = plain_run(straight, record.inputs, record.outputs[:3]), y
    without, with_it = (np.linalg.norm(run - record.outputs) for run in runs)
    branch = measured(model, record).branches[0]
    assert branch.rise == pytest.approx(without / with_it - 1, rel=1e-6)


def test_friction_opposes_the_velocity():
    step = dn.Branch([0, 1], scale=0.02, edge=0, family="tanh")
    friction, pushing = (
        measured(spring([1, -1, 0], step, w), planted_record(spring([1, -1, 0], step, w), 2000))
        for w in (-0.02, 0.02)
    )
    assert reading(friction) == ("feedback", "velocity", "feedback", "friction")
    assert friction.branches[0].signals == ("Δy",)
    assert pushing.branches[0].shape is None


@pytest.mark.parametrize(
    ("v", "signals"), [([1, 0, -1], ("y", "u")), ([3, -2.5, 0], ("y", "Δy"))], ids=["error", "lead"]
)
def test_a_mix_names_its_parts(v, signals):
    (branch,) = spring(v, SHAPES["cubic"], -0.01).branches
    assert (branch.source, branch.signals, branch.place) == ("mix", signals, "feedback")


@pytest.mark.parametrize(
    "g",
    [
        dn.Branch([1 / math.factorial(k) for k in range(12)]),
        dn.Branch([[0, -1], [0, 1]]),
        dn.Branch([[0, 0], [0, 1]]),
        dn.Branch([[0, 0, -1], [0, 0, 1]]),
        dn.Branch([0, 0, 0, 0, 0, 1]),
        dn.Branch([0, 5, 0, -20, 0, 16], edge=1),
    ],
    ids=["exponential", "absolute value", "rectifier", "drag", "fifth power", "waves"],
)
@pytest.mark.parametrize("structure", ["Hammerstein", "feedback"])
def test_other_shapes_get_no_word(structure, g):
    assert in_lags(structure, g).branches[0].shape is None


def test_a_linear_path_beside_the_branch_leaves_the_line_open():
    model = in_lags("Hammerstein", SHAPES["saturation"])
    A = model.function.A + np.array([0, 0, 1, 0, -1])
    model = replace(model, function=replace(model.function, A=A))
    assert "then a filter, beside a linear path" in str(model)
    assert model.branches[0].shape == "saturation or dead zone"


def test_two_nonlinearities_in_series():
    shapes = [SHAPES["saturation"], SHAPES["dead zone"]]
    f = dn.DecoupledFunction([[0, 1], [1, 0]], np.eye(2), shapes, [[0.8, 0], [0, 0]])
    model = dn.Model.from_state_space(f, 1)
    assert model.summary()["structure"] == "Hammerstein-Wiener"
    found = [(branch.place, branch.shape) for branch in model.branches]
    assert found == [("Hammerstein", "saturation"), ("Wiener", "dead zone")]


def test_a_memory_element_and_one_of_several_inputs_are_named():
    lags = dn.Lags.of(0, 0, n_inputs=2, elements=[dn.memory.Stop(0.5)])
    f = dn.DecoupledFunction([[0, 0], [0, 1], [1, 0]], [[1, 1]], [SHAPES["cubic"]] * 2)
    model = dn.Model(lags, f)
    found = [(branch.source, branch.signals, branch.place) for branch in model.branches]
    assert found == [("memory", ("s1",), "static"), ("input", ("u2",), "static")]
    assert model.summary()["structure"] is None


@pytest.mark.parametrize("pole", [1, 1.3])
def test_a_plant_that_is_not_stable_is_named(pole):
    f = dn.DecoupledFunction([[0], [1]], [[1]], [SHAPES["dead zone"]], [[pole, 0]])
    assert reading(dn.Model(dn.Lags.of(1, [1]), f)) == truth("Hammerstein", "dead zone")


def test_a_time_series_has_feedback_and_no_rise():
    f = dn.DecoupledFunction([[1]], [[1]], [[0, 3.8, -3.8]])
    model = dn.Model(dn.Lags.of(1, 0, n_inputs=0), f)
    fitted = dn.refine(model, dn.Record(None, model.simulate(y_init=[0.3], n_samples=300))).model
    assert reading(model) == reading(fitted) == truth("feedback", "quadratic")
    assert fitted.branches[0].rise is None


def test_short_records_give_a_rise_and_a_probe_gives_the_rest():
    model = in_lags("Wiener", SHAPES["cubic"])
    records = [planted_record(model, 40, noise=0.01, seed=seed) for seed in range(10)]
    fitted = dn.refine(model, records, loss="simulation").model
    assert reading(fitted) == truth("Wiener", "cubic") and fitted.branches[0].rise > 5


def test_a_branch_that_is_straight_or_reads_nothing_has_no_role():
    for model in in_lags("Wiener", dn.Branch([1, 2])), spring([0, 0, 0], SHAPES["cubic"]):
        assert reading(model) == (None, None, None, None)
        assert "g1 has no effect" in str(model)


def test_the_account_survives_the_file_and_is_checked(tmp_path):
    model, path = planted_model(outputs=2), tmp_path / "model.json"
    model = measured(model, planted_record(model, noise=0.01))
    first, *rest = model.coverage.account.roles
    account = replace(model.coverage.account, roles=(replace(first, rise=math.inf), *rest))
    model = replace(model, coverage=replace(model.coverage, account=account))
    model.save(path)
    assert dn.load(path).coverage.account == account
    assert "the free run diverges" in model.branches[0].account
    assert json.loads(json.dumps(model.summary(), allow_nan=False)) == model.summary()
    model.expand().save(tmp_path / "expanded.json")
    content = json.loads(path.read_text())
    del content["checksum"], content["coverage"]["account"]["roles"][0]
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match="one role for each branch"):
        dn.load(path)
