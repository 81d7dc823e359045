import inspect
import os
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.base.choices import FAMILIES, INITS, LOSSES
from decoupled_narx.cli import main
from decoupled_narx.io.source import Form
from decoupled_narx.selection.contest import Contest
from tests.planted import planted_record, planted_state_space

SMALL = "--output-lags 2 --input-lags 2 --branches 1 --degree 3 --loss prediction --n-jobs 1"
FIT = f"fit run.csv --input force --input heat --output position {SMALL}"
LINEAR = f"{FIT} --branches 0"


def test_every_keyword_of_the_library_is_an_option():
    options = {option.name: option for option in main.commands["fit"].params}
    keywords = {
        *inspect.signature(dn.identify).parameters,
        *inspect.signature(dn.read_record).parameters,
        *(field.name for field in fields(Form)),
    }
    assert keywords - set(options) == {"records", "source", "form"}
    assert set(options["basis"].type.choices) == set(FAMILIES)
    assert set(options["loss"].type.choices) == set(LOSSES)
    assert all(init in options["init"].help for init in INITS)


def test_a_model_with_states_is_fitted_shown_run_and_refitted(shell):
    record = planted_record(planted_state_space("tanh", branches=1), 500, noise=0.001)
    dn.write_csv("run.csv", {"u": record.u[:, 0], "y": record.y})
    given = "--states 2 --input-lags 0 --branches 1 --basis tanh"
    shell(f"fit run.csv --input u --output y {given} --out first.json")
    shell("fit run.csv --init first.json --out second.json")
    assert "x2(t+1) =" in shell("show second.json").stdout
    assert shell.json("simulate second.json run.csv --y-init 20")["scores"]["rmse"]["y"] < 0.002


def test_a_cyclic_test_with_uneven_times_gives_a_rate_independent_model(shell):
    rng, x = np.random.default_rng(0), np.linspace(0, 4, 400) * np.sin(np.linspace(0, 30, 400))
    force = x + 5 * dn.memory.Stop(0.8).follow(x)
    dn.write_csv("run.csv", {"time": np.cumsum(rng.uniform(0.2, 3, 400)), "x": x, "force": force})
    fit = "fit run.csv --input x --output force --branches 0 --n-jobs 1"
    shell(f"{fit} --rate-independent --hysteresis --out loop.json")
    assert "rate-independent" in shell("show loop.json").stdout
    assert shell.json("simulate loop.json run.csv")["scores"]["fit"]["force"] > 97
    assert "stop" not in shell.json(f"{fit} --no-time --no-hysteresis")["structure"]


def test_the_model_is_that_of_the_library(shell, record):
    done = shell(f"{FIT} --time t --rows 20: --seed 3 --out fitted.json")
    data = dn.read_record("run.csv", ["force", "heat"], "position", time="t", rows=(20, None))
    fit = dn.identify(
        data, output_lags=2, input_lags=2, branches=1, degree=3, loss="prediction", seed=3
    )
    np.testing.assert_allclose(dn.load("fitted.json").simulate(data), fit.model.simulate(data))
    assert done.stdout == f"{fit}\n"
    assert "280 samples" in done.stderr


def test_json_names_the_horizon_of_each_score_and_the_bar_stays_out_of_it(shell, record):
    result = shell.json(f"{LINEAR} --output speed --progress")
    assert [scores["kind"] for scores in result["training_scores"]] == ["one-step", "free-run"]
    assert list(result["training_scores"][1]["rmse"]) == ["position", "speed"]
    assert result["files"] == []


@pytest.mark.parametrize(
    ("text", "lags"),
    [
        ("2", ((0, 1, 2),) * 2),
        ("1,2,5", ((1, 2, 5),) * 2),
        ("3-3", ((3,),) * 2),
        ("1/2-4,7", ((0, 1), (2, 3, 4, 7))),
        ("none/0", ((), (0,))),
        ("[[1],[2,3]]", ((1,), (2, 3))),
    ],
)
def test_forms_of_lags(shell, record, text, lags):
    shell(f"{LINEAR} --input-lags {text} --out fitted.json")
    assert dn.load("fitted.json").lags.inputs == lags


@pytest.mark.parametrize(
    ("options", "dt"), [("--dt 0.25", 0.25), ("--rate 1e1", 0.1), ("--rate fs", 0.125)]
)
def test_sample_time_as_a_number_or_a_column(shell, record, options, dt):
    dn.write_csv("a.csv", {"u": record.u[:, 0], "y": record.y[:, 0], "fs": np.full(300, 8)})
    shell(f"fit a.csv --input 0 --output 1 {SMALL} --branches 0 {options} --out fitted.json")
    assert dn.load("fitted.json").dt == dt


def test_several_files_are_several_records_and_a_series_needs_no_input(shell, record):
    for name, rows in ("a", slice(100)), ("b", slice(100, 220)), ("c", slice(220, None)):
        np.save(f"{name}.npy", record.y[rows, 0])
    shell("fit a.npy b.npy --validation c.npy --output 0 --output-lags 2 --branches 0 -o f.json")
    a, b, c = dn.read_record(["a.npy", "b.npy", "c.npy"], outputs=0)
    fit = dn.identify([a, b], validation=c, output_lags=2, branches=0)
    np.testing.assert_allclose(dn.load("f.json").function.A, fit.model.function.A)


def test_ctrl_c_keeps_the_best_model(shell, record, monkeypatch):
    enter = Contest.enter

    def interrupted(contest, entries):
        if len(contest.contenders) > 2:
            raise KeyboardInterrupt
        return enter(contest, entries)

    monkeypatch.setattr(Contest, "enter", interrupted)
    result = shell.json("fit run.csv --input force,heat --output position --out best.json")
    assert result["status"] == "interrupted"
    assert dn.load("best.json").n_parameters == result["n_parameters"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output height", "'t', 'heat', 'force', 'speed', 'position'"),
        ("--output output_lags", "no column 'output_lags'"),
        ("--output-lags six", "not a form of lags"),
        ("--output-lags 5-2", "not a form of lags"),
        ("--output-lags 0,1", "a lag in --output-lags must be"),
        ("--input-lags 1/2/3", "--input-lags lists 3 channel"),
        ("--input-lags 99999999999", "past the limit"),
        ("--input-lags 900", "regressors are past the limit"),
        ("--input-lags [1.5]", "whole number"),
        ("--branches 9999", "not in the range 0<=x<=500"),
        ("--basis tanh", "--degree 3 belongs to"),
        ("--init best", "'hessian'"),
        ("--shooting maybe", "'on' or 'off'"),
        ("--rows 5", "not a range of rows"),
        ("--rows :900", "300 row"),
        ("--rows :3", "sample"),
        ("--dt 0", "positive"),
        ("--rate inf", "rate must be a positive"),
        ("--encoding klingon", "no encoding 'klingon'"),
        ("--input-lags 400 --branches 400", "parameters are past the limit"),
        ("--dt 1 --time t", "sample time is 0.5, not the given 1"),
        ("--time-limit nan", "--time-limit must be"),
        ("absent.csv", "does not exist"),
        ("model.json", "model.json"),
    ],
)
def test_a_mistake_gets_a_message(shell, record, options, message):
    assert message in shell.refusal(f"{FIT} {options} --out fitted.json")
    assert not Path("fitted.json").exists()


def test_a_message_asks_for_options_as_they_are_typed(shell):
    Path("days.csv").write_text("day,y\n01/02/2026,1\n01/03/2026,2\n")
    assert "--day-first or --month-first" in shell.refusal("fit days.csv --output y --time day")


@pytest.mark.parametrize("out", ["absent/m.json", "run.csv/m.json", ".", "m" * 300, "pipe", "loop"])
@pytest.mark.skipif(os.name != "posix", reason="needs pipes and links")
def test_an_unwritable_output_is_refused_before_the_fit(shell, record, out):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    refusal = shell.refusal(f"{FIT} --out {out}")
    assert out in refusal
    assert "Read run.csv" not in refusal


RECORDINGS = """
bouc_wen/train.h5 --input multisine/u --output multisine/y --rate 750
bouc_wen/yval_multisine.mat --inputs-from bouc_wen/uval_multisine.mat --input 0 --output 0
bouc_wen/yval_sinesweep.mat --inputs-from bouc_wen/uval_sinesweep.mat --input 0 --output 0
cascaded_tanks/dataBenchmark.csv --input uEst --output yEst --dt Ts
cascaded_tanks/dataBenchmark.mat --input uVal --output yVal --dt Ts
coupled_electric_drives/DATAUNIF.csv --input u11 --output z11 --dt 0.02
daisy/cstr.dat --time 0 --input 1 --output 2,3
daisy/dryer.dat --input 0 --output 1
daisy/dryer2.dat --time 0 --input 1,2,3 --output 4,5,6
daisy/glassfurnace.dat --time 0 --input 1,2,3 --output 4,5,6,7,8,9
emps/DATA_EMPS.mat --input vir --output qm --time t
emps/DATA_EMPS_PULSES.mat --input vir --output qm --time t
silverbox/SNLS80mV.mat --input V1 --output V2 --rate 610.35
soft_robot/softRobot.mat --input pose[0] --output pose[1],pose[2],pose[3]
wiener_hammerstein/WienerHammerBenchmark.csv --input uBenchMark --output yBenchMark --rate fs
""".strip().splitlines()


def test_every_public_recording_is_listed(public_data):
    files = [path for path in public_data.glob("*/*") if path.suffix not in (".md", ".txt")]
    listed = " ".join(RECORDINGS).split()
    assert files
    assert [path for path in files if path.relative_to(public_data).as_posix() not in listed] == []


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda line: line.split()[0])
def test_a_public_recording_is_fitted_as_it_is(
    shell, public_data, monkeypatch, tmp_path, recording
):
    monkeypatch.chdir(public_data)
    out = (tmp_path / "fitted.json").as_posix()
    result = shell.json(f"fit {recording} {SMALL} --effort 0.1 --out '{out}'")
    assert min(result["training_scores"][0]["fit"].values()) > 20
    again = shell.json(f"simulate '{out}' {recording} --horizon 1")
    everywhere, in_training = again["scores"]["rmse"], result["training_scores"][0]["rmse"]
    if recording.startswith("soft_robot"):  # its tracker loses the marker now and then
        assert "Wild samples were left out in 15 row(s)" in result["notes"][0]
        assert all(in_training[name] < everywhere[name] for name in in_training)
    else:
        assert everywhere == pytest.approx(in_training)
