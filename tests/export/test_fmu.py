import shutil
import subprocess
import time
import zipfile
from dataclasses import replace

import fmpy
import numpy as np
import pytest
from fmpy.fmi1 import FMICallException
from fmpy.fmi2 import FMU2Slave
from fmpy.validation import validate_fmu

import decoupled_narx as dn
from tests.export.models import RUNS, assert_is_the_free_run, covered, first_state
from tests.planted import planted_model

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
STRICT = "cc -O0 -Wall -Wextra -pedantic -Werror"

# The first output reads the present input, and the second does not.
PLANT = dn.Model(
    dn.Lags.of(1, 1, n_outputs=2),
    dn.DecoupledFunction(
        [[0.5], [0], [1], [0]],
        [[1], [0]],
        planted_model("tanh", branches=1).function.branches,
        [[0.5, 0.1, 0, 0.3], [-0.2, 0.6, 0, 1]],
        [0.1, -0.1],
    ),
    dt=100,
    time_unit="ms",
    input_names=("force",),
    output_names=("strain", "position"),
    units={"force": "N", "position": "mm"},
)
DT = 0.1
U = np.random.default_rng(0).normal(size=(30, 1))


class Running:
    """An instance of an unpacked FMU, stepped as an importing tool would."""

    def __init__(self, folder):
        self.description = fmpy.read_model_description(folder, validate=False)
        self.fmu = FMU2Slave(
            guid=self.description.guid,
            unzipDirectory=str(folder),
            modelIdentifier=self.description.coSimulation.modelIdentifier,
        )
        self.fmu.instantiate()

    def references(self, causality):
        variables = self.description.modelVariables
        return [own.valueReference for own in variables if own.causality == causality]

    def start(self, time=0.0, state=None, sample_time=None):
        period, *initial = self.references("parameter")
        self.fmu.setupExperiment(startTime=time)
        if sample_time is not None:
            self.fmu.setReal([period], [sample_time])
        self.fmu.enterInitializationMode()
        if state is not None:
            self.fmu.setReal(initial, state)
        self.fmu.exitInitializationMode()
        self.time = time
        return self

    def run(self, u, step):
        """At each instant: set the inputs, read the outputs, and take a step."""
        inputs, outputs, y = self.references("input"), self.references("output"), []
        for row in u:
            self.fmu.setReal(inputs, row)
            y.append(self.fmu.getReal(outputs))
            self.fmu.doStep(self.time, step)
            self.time += step
        return np.array(y)


def unpack(model, folder, compiler=STRICT):
    """Write plant.fmu into `folder`, validate it, and give the folder of its files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", compiler)
        dn.export.write(model, folder / "plant.fmu")
    assert validate_fmu(str(folder / "plant.fmu")) == []
    return fmpy.extract(folder / "plant.fmu", folder / "plant")


def describe(model, folder):
    """The variables by name, from an FMU that no time was spent on compiling."""
    description = fmpy.read_model_description(unpack(model, folder, "no-such-compiler"))
    return {variable.name: variable for variable in description.modelVariables}


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    return unpack(PLANT, tmp_path_factory.mktemp("fmu"), compiler="")


@needs_compiler
@pytest.mark.parametrize("case", RUNS)
def test_steps_are_the_free_run(case, tmp_path):
    model, u, y_init = RUNS[case]
    running = Running(unpack(model, tmp_path)).start(state=first_state(model, u, y_init))
    assert_is_the_free_run(running.run(u[len(y_init) :], model.dt or 0.37), model, u, y_init)


def test_a_tool_that_reads_before_it_writes_sees_feedthrough_one_sample_late(plant):
    signals = np.rec.fromarrays([DT * np.arange(len(U)), U[:, 0]], names="time,force")
    result = fmpy.simulate_fmu(str(plant), input=signals, stop_time=signals.time[-1])
    expected = PLANT.simulate(U)
    assert_close(result["position"], expected[:, 1])
    assert_close(result["strain"], [expected[0, 0], *expected[:-1, 0]])


def test_long_steps_hold_the_inputs(plant):
    y = Running(plant).start(time=-7.3).run(U, 3 * DT)
    assert_close(y, PLANT.simulate(U.repeat(3, axis=0))[::3])


def test_short_steps_hold_the_outputs_and_ignore_inputs_between_samples(plant):
    assert_close(Running(plant).start().run(U, DT / 3), PLANT.simulate(U[::3]).repeat(3, axis=0))


def test_steps_need_not_meet_the_samples(plant):
    y = Running(plant).start().run(U, 1.5 * DT)
    held = U[2 * np.arange(45) // 3]
    assert_close(y, PLANT.simulate(held)[3 * np.arange(30) // 2])


def test_the_sample_time_is_a_parameter(plant):
    assert_close(Running(plant).start(sample_time=2.5).run(U, 2.5), PLANT.simulate(U))


@pytest.mark.parametrize("error", [-5e-4, 5e-4])
def test_a_step_that_is_the_sample_time_rounded_is_one_sample(plant, error):
    assert_close(Running(plant).start().run(U, DT * (1 + error)), PLANT.simulate(U))


def test_very_short_steps_keep_the_sample_time(plant):
    y = Running(plant).start().run(np.ones((4001, 1)), DT / 2000)
    assert_close(y, PLANT.simulate(np.ones(3)).repeat(2000, axis=0)[:4001])


def test_rounding_in_a_long_run_loses_no_sample(plant):
    running, samples = Running(plant).start(), 1_000_000
    running.time = np.full(samples, DT).cumsum()[-1]  # off by 1e-5 samples
    running.fmu.doStep(0.0, running.time)
    expected = PLANT.simulate(np.vstack([np.zeros((200, 1)), U]))[200:]
    assert_close(running.run(U, DT), expected)


def test_instances_are_independent_and_reset_restores_the_defaults(plant):
    first, second = Running(plant).start(), Running(plant).start(5.0, [1, 2, 3], sample_time=7)
    y = first.run(U[:10], DT)
    second.run(-U, DT)
    assert_close(np.vstack([y, first.run(U[10:], DT)]), PLANT.simulate(U))
    second.fmu.reset()
    assert_close(second.start().run(U, DT), PLANT.simulate(U))


def test_a_saved_state_goes_on_here_and_in_another_instance(plant):
    first, second = Running(plant).start(), Running(plant)
    first.run(U[:10], DT)
    saved, second.time = first.fmu.getFMUstate(), first.time
    first.run(-U, DT)
    first.fmu.setFMUstate(saved)
    first.time, content = second.time, first.fmu.serializeFMUstate(saved)
    second.fmu.setFMUstate(second.fmu.deSerializeFMUstate(content))
    for running in first, second:
        assert_close(running.run(U[10:], DT), PLANT.simulate(U)[10:])
    for damaged in content[:-1], b"x" + content[1:]:
        with pytest.raises(FMICallException):
            second.fmu.deSerializeFMUstate(damaged)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("setReal", ([0], [np.nan]), "must be finite"),
        ("setReal", ([1], [0.0]), "output cannot be set"),
        ("setReal", ([3], [1.0]), "after initialization"),
        ("setReal", ([7], [0.0]), "value reference"),
        ("getReal", ([7],), "value reference"),
        ("getInteger", ([0],), "are real"),
        ("doStep", (0.0, -DT), "not negative"),
        ("doStep", (DT, DT), "where the last one ended"),
        ("enterInitializationMode", (), "Reset the FMU"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(plant, call, arguments, message, capsys):
    running = Running(plant).start()
    with pytest.raises(FMICallException):
        getattr(running.fmu, call)(*arguments)
    assert message in capsys.readouterr().out


@needs_compiler
def test_divergence_is_an_error(tmp_path, capsys):
    squaring = dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.Polynomial([[2]], [1.0]), dt=1)
    running = Running(unpack(squaring, tmp_path)).start(state=[1e100])
    with pytest.raises(FMICallException):
        running.fmu.doStep(0.0, 2.0)
    assert "diverged" in capsys.readouterr().out


def test_the_description_has_units_seconds_and_feedthrough(plant):
    description = fmpy.read_model_description(plant)
    units = {own.name: own.unit for own in description.modelVariables if own.unit}
    assert units == {
        **PLANT.units,
        "sample_time": "s",
        "initial_state_2": "mm",
        "initial_state_3": "N",
    }
    assert float(description.defaultExperiment.stepSize) == DT
    reads = [[own.name for own in output.dependencies] for output in description.outputs]
    assert reads == [["force"], []]


def test_feedthrough_passes_through_memory_but_not_through_hidden_states(tmp_path):
    state_space = dn.Model.from_state_space(dn.DecoupledFunction.affine([[0.5, 1], [1, 0]]), 1)
    lags = dn.Lags.of(0, [], n_inputs=2, elements=[dn.memory.Stop(1.0, input=1)])
    for model, expected in [
        (state_space, []),
        (dn.Model(lags, dn.DecoupledFunction.affine([[1]])), ["u2"]),
    ]:
        (output,) = fmpy.read_model_description(unpack(model, tmp_path, "absent")).outputs
        assert [own.name for own in output.dependencies] == expected


def test_a_rate_independent_model_takes_a_sample_in_each_step(tmp_path):
    assert float(describe(replace(RUNS["memory"][0], dt=0.1), tmp_path)["sample_time"].start) == 0


def test_far_from_zero_the_start_values_are_where_training_was(tmp_path):
    model = covered(*RUNS["offset polynomial"])
    starts = [float(own.start) for own in describe(model, tmp_path).values() if own.start]
    assert starts[0] == model.coverage.mean[-1]
    assert starts[2:] == dn.StateSpace(model).initial_state().tolist()


def test_names_and_units_stay_text(tmp_path):
    variables = describe(RUNS["hostile names"][0], tmp_path)
    assert [(name, own.unit) for name, own in variables.items()][:8] == [
        (r"a\nerror('run')_", None),
        (r"a\nerror('run')", None),
        ("%{", r"%}\nerror('run')"),
        (r"\r\x00\x1b\t\u2028\ud800\uffff", None),
        ("*/ #error run /*\\", None),
        ("\"/><x a='&amp;]]>", None),
        ("Δθ 温度 ${name} {0}", r'°C "<&>" */ \x07'),
        ("sample_time", r"<cycle>...\n*/"),
    ]


def test_signals_keep_their_names_before_parameters_but_not_before_time(tmp_path):
    model = planted_model(input_names=("time",), output_names=("sample_time",))
    assert list(describe(model, tmp_path))[:3] == ["time_", "sample_time", "sample_time_"]


def test_the_archive_is_the_same_each_time(plant, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 2e9)
    monkeypatch.delenv("CC", raising=False)
    dn.export.write(PLANT, tmp_path / "plant.fmu")
    assert (tmp_path / "plant.fmu").read_bytes() == (plant.parent / "plant.fmu").read_bytes()


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("PATH", "", "there is no C compiler"),
        ("CC", "absent -O3", "'absent', which CC names, was not found"),
        pytest.param("CC", "cc --no-such-option", "no-such-option", marks=needs_compiler),
    ],
)
def test_without_a_working_compiler_there_are_sources_and_a_warning(
    variable, value, cause, tmp_path, monkeypatch, caplog
):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv(variable, value)
    dn.export.write(PLANT, tmp_path / "plant.fmu")
    assert "no binary" in caplog.text
    assert cause in caplog.text
    assert validate_fmu(str(tmp_path / "plant.fmu")) == []
    assert fmpy.supported_platforms(str(tmp_path / "plant.fmu")) == ["c-code"]
    source = zipfile.Path(tmp_path / "plant.fmu", "sources/plant_model.c").read_text("utf-8")
    assert source == dn.export.to_c(PLANT, name="plant")


@needs_compiler
def test_the_sources_of_two_units_link_into_one_program(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "absent")
    for name in "math", "fmi2":
        dn.export.write(PLANT, tmp_path / f"{name}.fmu")
        folder = fmpy.extract(tmp_path / f"{name}.fmu", tmp_path / name)
        (build,) = fmpy.read_model_description(folder).buildConfigurations
        files = [folder / "sources" / file for file in build.sourceFileSets[0].sourceFiles]
        options = ["-c", f"-DFMI2_FUNCTION_PREFIX={name}_", "-I", folder / "sources"]
        subprocess.run([*STRICT.split(), *options, *files], cwd=tmp_path, check=True)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        const char *math_fmi2GetVersion(void), *fmi2_fmi2GetTypesPlatform(void);
        int main(void) { printf("%s %s", math_fmi2GetVersion(), fmi2_fmi2GetTypesPlatform()); }
    """)
    command = ["cc", "main.c", *tmp_path.glob("*.o"), "-o", "main", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True) == "2.0 default"
