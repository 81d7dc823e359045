import ctypes
import shutil
import subprocess

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.data.memory import BoucWenElement, PathLength, Peak, Stop
from tests.export.models import RUNS, assert_is_the_free_run, covered, first_state, mixed_model
from tests.planted import planted_model, planted_record

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]


class Compiled:
    """A model's C functions, called on one state."""

    def __init__(self, model, folder):
        dn.export.write(model, folder / "plant.c")
        command = [*STRICT, "-shared", "-fPIC", "plant.c", "-o", "plant.so", "-lm"]
        subprocess.run(command, cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "plant.so"))
        self.state = np.full(max(len(dn.StateSpace(model)), 1), np.nan)
        self("init")

    def __call__(self, function, *arrays):
        pointers = [a.ctypes if a is not None and a.size else None for a in (self.state, *arrays)]
        return getattr(self.library, f"plant_{function}")(*pointers)


@pytest.mark.parametrize("case", RUNS)
def test_steps_are_the_free_run(case, tmp_path):
    model, u, y_init = RUNS[case]
    plant, y = Compiled(model, tmp_path), np.empty((len(u), model.lags.n_outputs))
    if model.lags.states:
        plant("set_state", first_state(model, u, y_init))
    else:
        for t, measured in enumerate(y_init):
            plant("push", u[t], measured, None)
    for t in range(len(y_init), len(u)):
        assert plant("step", u[t], y[t]) == 0
    assert_is_the_free_run(y[len(y_init) :], model, u, y_init)


@pytest.mark.parametrize(
    "element", [Stop(1.0), BoucWenElement(1.0, 0.0, 1.0), Peak(origin=-1.0), PathLength(9.0)]
)
def test_a_missing_input_is_reported_and_leaves_the_memory(element, tmp_path):
    lags = dn.Lags.of(0, [], elements=[element], memory_lags=[1])
    plant, y = Compiled(dn.Model(lags, dn.DecoupledFunction.affine([[1]])), tmp_path), np.empty(1)
    assert [plant("step", np.array([u]), y) for u in (2.0, np.nan, 1.5, 0.0)] == [0, -1, 0, 0]
    assert y[0] == pytest.approx(element.follow([2.0, 1.5])[-1], abs=1e-14)


def test_pushing_measurements_is_the_one_step_predictor(tmp_path):
    model = planted_model(noise=2, outputs=2)
    record, plant = planted_record(model, 50, noise=0.1), Compiled(model, tmp_path)
    predicted = np.empty((50, 2))
    for t, (u, y) in enumerate(zip(record.inputs, record.outputs, strict=True)):
        plant("predict", u, predicted[t])
        plant("push", u, y, y - predicted[t] if t >= 2 else None)
    np.testing.assert_allclose(predicted[2:], model.predict(record)[2:], atol=1e-12)


def test_pushing_measurements_advances_hidden_states(tmp_path):
    model = mixed_model()
    plant, predicted = Compiled(model, tmp_path), np.empty(1)
    x, past_y, past_u, past_e = [0, 0], [0, 0], 0, 0
    for u, y in np.random.default_rng(0).normal(size=(20, 2, 1)):
        *x, expected = model.function([*x, *past_y, u[0], past_u, past_e])
        past_y, past_u, past_e = [y[0], past_y[0]], u[0], y[0] - expected
        plant("predict", u, predicted)
        plant("push", u, y, y - predicted)
        assert predicted[0] == pytest.approx(expected, abs=1e-12)


def test_a_hidden_state_that_overflows_is_reported(tmp_path):
    squaring = dn.Model.from_state_space(dn.Polynomial([[2], [1]], np.eye(2)), states=1)
    plant, y = Compiled(squaring, tmp_path), np.empty(1)
    plant("set_state", np.array([1e100]))
    assert [plant("step", None, y), plant("step", None, y)] == [0, -1]
    assert plant.state[0] == pytest.approx(1e200)


def test_far_from_zero_the_code_starts_where_training_was(tmp_path):
    model, u, y_init = RUNS["offset polynomial"]
    model = covered(model, u, y_init)
    plant, y = Compiled(model, tmp_path), np.empty(1)
    mean = model.coverage.mean[-1:]
    plant("step", mean, y)
    assert y == pytest.approx(model.simulate(mean), abs=1e-6)
    assert y == pytest.approx(1e5, abs=5)


def test_divergence_is_reported_and_leaves_the_state(tmp_path):
    squaring = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.Polynomial([[2]], [1.0]))
    plant, y = Compiled(squaring, tmp_path), np.array([1e100])
    plant("push", None, y, None)
    assert [plant("step", None, y), plant("step", None, y)] == [0, -1]
    assert plant.state[0] == pytest.approx(1e200)


def test_a_program_links_against_the_header_and_starts_from_rest(tmp_path):
    model = planted_model("spline")
    for name in "my-plant.c", "my-plant.h":
        dn.export.write(model, tmp_path / name)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "my-plant.h"
        int main(void) {
            my_plant_state state;
            double u[MY_PLANT_INPUTS] = {1.0}, y[MY_PLANT_OUTPUTS];
            my_plant_init(&state);
            for (int t = 0; t < 5 && my_plant_step(&state, u, y) == 0; ++t) printf("%.17g ", y[0]);
            return 0;
        }
    """)
    command = [*STRICT, "-O2", "main.c", "my-plant.c", "-o", "main", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], text=True).split()
    np.testing.assert_allclose(np.array(printed, float), model.simulate(np.ones(5)), atol=1e-13)


@pytest.mark.parametrize("stem", ["int", "main", "atomic", "sem", "pthread mutex"])
def test_a_file_name_that_c_reserves_still_compiles(stem, tmp_path):
    dn.export.write(planted_model(), tmp_path / f"{stem}.c")
    headers = ["-include", "stdatomic.h", "-include", "semaphore.h", "-include", "pthread.h"]
    done = subprocess.run(["cc", "-fsyntax-only", *headers, tmp_path / f"{stem}.c"])
    assert done.returncode == 0
