import itertools
import shutil
import subprocess

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import decoupled_narx as dn
from decoupled_narx.base.limits import MAX_DEGREE
from decoupled_narx.data.memory import BoucWenElement, PathLength, Peak, Stop
from tests.export.models import RUNS, assert_is_the_free_run, covered, first_state
from tests.planted import planted_model, planted_record

OCTAVE = shutil.which("octave-cli") or shutil.which("octave")
needs_octave = pytest.mark.skipif(not OCTAVE, reason="needs GNU Octave")

NOISY = planted_model(noise=2, outputs=2)
MEASURED = planted_record(NOISY, 30, noise=0.1)
OFFSET = covered(*RUNS["offset polynomial"])
ELEMENTS = [Stop(1.0), BoucWenElement(1.0, 0.0, 1.0), Peak(origin=-1.0), PathLength(9.0)]

# Syntax that MATLAB lacks is an error here.
SCRIPT = """
warning('error', 'Octave:language-extension');
load('given.mat');
for k = 1:numel(starts)
    step = str2func(sprintf('plant%d', k));
    x = starts{k};
    y = [];
    for t = 1:size(inputs{k}, 1)
        if isempty(inputs{k})
            [x, y(:, t)] = step(x);
        else
            [x, y(:, t)] = step(x, inputs{k}(t, :));
        end
    end
    outputs{k} = y';
    defaults{k} = step();
end

x = noisy();
for t = 1:size(measured_u, 1)
    [~, predicted(:, t)] = noisy(x, measured_u(t, :));
    x = noisy(x, measured_u(t, :), measured_y(t, :)' - predicted(:, t));
end

offset_start = offset();
after_nan = memory_elements(memory_elements(), NaN);
[~, from_integer] = noisy(noisy(), int16(2));
try
    noisy(noisy(), [1, 2]);
catch failure
    refusal = failure.message;
end
save('-v7', 'found.mat', 'outputs', 'defaults', 'predicted', 'offset_start', 'after_nan', ...
    'from_integer', 'refusal');
warning('off', 'Octave:language-extension');
"""


def cells(arrays):
    return np.fromiter(arrays, dtype=object)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """The variables that one Octave process leaves, after it has run every model."""
    folder, runs = tmp_path_factory.mktemp("octave"), RUNS.values()
    lags = dn.Lags.of(0, [], elements=ELEMENTS)
    models = {f"plant{k}": model for k, (model, _, _) in enumerate(runs, 1)}
    models |= {"noisy": NOISY, "offset": OFFSET}
    models["memory_elements"] = dn.Model(lags, dn.DecoupledFunction.affine([[1, 1, 1, 1]]))
    for name, model in models.items():
        dn.export.write(model, folder / f"{name}.m")
    given = {
        "starts": cells(first_state(*run) for run in runs),
        "inputs": cells(u[len(y_init) :] for _, u, y_init in runs),
        "measured_u": MEASURED.inputs,
        "measured_y": MEASURED.outputs,
    }
    savemat(folder / "given.mat", given)
    command = [OCTAVE, "--norc", "--no-history", "--quiet", "--eval", SCRIPT]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    return loadmat(folder / "found.mat")


@needs_octave
def test_octave_runs_every_model(found):
    """One test, since each worker that took a part would start Octave again."""
    results = zip(RUNS.values(), found["outputs"][0], found["defaults"][0], strict=True)
    for (model, u, y_init), outputs, start in results:
        assert_is_the_free_run(outputs, model, u, y_init)
        np.testing.assert_array_equal(start, dn.StateSpace(model).initial_state()[:, None])

    space = dn.StateSpace(NOISY)
    x = space.initial_state()
    for u, y, predicted in zip(
        MEASURED.inputs, MEASURED.outputs, found["predicted"].T, strict=True
    ):
        np.testing.assert_allclose(predicted, space.output(x, u), atol=1e-12)
        x = space.step(x, u, y - space.output(x, u))

    assert found["offset_start"][:, 0].tolist() == dn.StateSpace(OFFSET).initial_state().tolist()
    assert np.isnan(found["after_nan"]).all()
    np.testing.assert_allclose(found["from_integer"].T, NOISY.simulate([2.0]), atol=1e-12)
    assert found["refusal"][0] == "x, u and e must have 10, 1 and 2 entries, not 10, 2 and 2"


def written(model, folder):
    dn.export.write(model, folder / "plant.m")
    return (folder / "plant.m").read_text("utf-8")


def test_names_and_units_stay_in_comments(tmp_path):
    plain = written(planted_model(inputs=4, outputs=3, branches=1, noise=1, dt=1), tmp_path)
    hostile = written(RUNS["hostile names"][0], tmp_path)
    plain_code, hostile_code = (
        [line.partition("%")[0] for line in text.splitlines()] for text in (plain, hostile)
    )
    assert hostile_code[1:] == ["", *plain_code[1:]]  # one more comment gives the units
    assert not {"%{", "%}"} & {line.strip() for line in hostile.splitlines()}
    assert "y(3): Δθ 温度 ${name} {0}\n" in hostile
    assert r"u(1): a\nerror('run')" in hostile


def test_the_highest_degree_is_within_the_32_levels_of_brackets_that_matlab_takes(tmp_path):
    series = np.ones(MAX_DEGREE + 1)
    coupled = dn.Polynomial(np.arange(MAX_DEGREE + 1)[:, None], -series)
    for f in coupled, dn.DecoupledFunction([[1]], [[1]], [-series]):
        text = written(dn.Model(dn.Lags.of(0, 0), f), tmp_path)
        depth = max(itertools.accumulate((c in "([") - (c in ")]") for c in text))
        assert MAX_DEGREE - 2 <= depth <= 32


@pytest.mark.parametrize(
    ("stem", "name", "message"),
    [
        ("my-plant", None, "'my-plant' is not a letter followed by"),
        ("2nd", None, "'2nd' is not a letter followed by"),
        ("größe", None, "is not a letter followed by"),
        ("a" * 64, None, "more than 63 characters"),
        ("end", None, "keyword"),
        ("until", None, "keyword"),
        ("tanh", None, "uses itself"),
        ("local_min", None, "uses itself"),
        ("plant", "rig", "cannot be 'rig' in 'plant.m'"),
    ],
)
def test_a_name_that_matlab_could_not_call_is_refused(stem, name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        dn.export.write(NOISY, tmp_path / f"{stem}.m", name=name)
    assert not list(tmp_path.iterdir())


def test_the_function_has_the_name_of_its_file_to_the_letter(tmp_path):
    dn.export.write(NOISY, tmp_path / "Rig__2_.m")
    assert (tmp_path / "Rig__2_.m").read_text("utf-8").startswith("function [x, y] = Rig__2_(")
