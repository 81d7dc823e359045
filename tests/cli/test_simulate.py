from pathlib import Path

import numpy as np
import pytest

import decoupled_narx as dn
from tests.planted import plain_run, planted_model


def table(values):
    return np.array(list(values.values()), dtype=float).T


def test_the_run_starts_from_rest_whether_or_not_outputs_were_measured(shell, model, record):
    measured, planned = (shell.json(f"simulate model.json {f}") for f in ("run.csv", "plan.csv"))
    expected = plain_run(model, record.u)
    assert measured["outputs"] == planned["outputs"]
    np.testing.assert_allclose(table(planned["outputs"]), expected, atol=1e-12)
    np.testing.assert_allclose(
        table(measured["scores"]["rmse"]), np.sqrt(np.mean((expected - record.y) ** 2, axis=0))
    )
    assert planned["scores"] is None


def test_the_samples_that_start_a_run_are_not_scored(shell, model, record):
    result, expected = (
        shell.json("simulate model.json run.csv --y-init 20"),
        plain_run(model, record.u, record.y[:20]),
    )
    np.testing.assert_allclose(table(result["outputs"]), expected, atol=1e-12)
    errors = np.sqrt(np.mean((expected - record.y)[20:] ** 2, axis=0))
    np.testing.assert_allclose(table(result["scores"]["rmse"]), errors)


def test_each_score_names_its_output_and_horizon(shell, model, record):
    assert "speed: free-run RMSE" in shell("simulate model.json run.csv").stdout
    expected = dn.score(model, record, horizon=7, skip=50)
    assert shell("simulate model.json run.csv --horizon 7 --skip 50").stdout == f"{expected}\n"
    assert shell.json("simulate model.json run.csv --horizon 7")["outputs"]["speed"][0] is None


def test_without_scores_the_outputs_are_printed_as_they_are_written(shell, model, record):
    printed = shell("simulate model.json plan.csv")
    assert "no column 'position'" in printed.stderr
    assert shell("simulate model.json plan.csv --out y.csv").stdout == ""
    assert Path("y.csv").read_text("utf-8-sig") == printed.stdout
    written = dn.read_record("y.csv", outputs=model.output_names, time="time")
    assert written.dt == 0.5
    np.testing.assert_array_equal(written.y, model.simulate(record))


@pytest.mark.parametrize(
    "source",
    [
        "run.csv --input heat,force --output speed,position",
        "run.csv --input 2,1 --output 4,3",
        "plan.csv --input heat,force",
        "other.csv --input a,b",
        "other.csv --input a,b --output c,d",
        "outputs.npy --output 0,1 --inputs-from plan.csv",
    ],
)
def test_chosen_columns_go_by_name_or_else_in_order(shell, model, record, source):
    dn.write_csv("other.csv", dict(zip("abcd", [*record.u.T, *record.y.T], strict=True)))
    np.save("outputs.npy", record.y)
    result = shell.json(f"simulate model.json {source}")
    np.testing.assert_array_equal(table(result["outputs"]), model.simulate(record))


def test_a_time_series_runs_from_rest_or_past_the_end_of_its_file(shell):
    model = planted_model(inputs=0)
    model.save("series.json")
    dn.write_csv("past.csv", {"y": [0.3, -0.2, 0.5]})
    assert "--n-samples" in shell.refusal("simulate series.json")
    for options, past in ("", []), ("past.csv --y-init 3", [0.3, -0.2, 0.5]):
        result = shell.json(f"simulate series.json {options} --n-samples 9")
        np.testing.assert_allclose(
            table(result["outputs"]), plain_run(model, np.empty((9, 0)), past)
        )


def test_dropped_rows_are_bridged_reported_and_keep_their_times(shell):
    cases = Path(__file__).parents[1] / "cases"
    settings = "--input heater --output temp --output-lags 2 --input-lags 1-1 --branches 0"
    shell(f"fit {cases / 'heater_constant_input.csv'} {settings} --out heater.json")
    printed = shell(f"simulate heater.json {cases / 'heater_skipped_ticks.csv'} --out y.csv").stdout
    assert "from the equilibrium" in printed and "39 missing input sample(s) bridged" in printed
    np.testing.assert_array_equal(np.loadtxt("y.csv", delimiter=",", skiprows=1)[:, 0], range(150))


def test_a_bad_output_cell_is_an_error_but_an_empty_column_is_not(shell, model):
    Path("a.csv").write_text("force,heat,position,speed\n1,2,3,4\n1,2,3,4\n1,2,oops,4\n")
    assert "row 4, column 'position'" in shell.refusal("simulate model.json a.csv")
    Path("a.csv").write_text("force,heat,position,speed\n1,2,,\n1,2,,\n")
    assert shell.json("simulate model.json a.csv")["scores"] is None


def test_a_run_that_diverges_names_the_sample(shell):
    dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.Polynomial([[2]], [1.0])).save("square.json")
    dn.write_csv("past.csv", {"y": [2.0]})
    line = "simulate square.json past.csv --y-init 1 --n-samples 50"
    assert "diverged at sample" in shell.refusal(line)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "needs the input"),
        ("run.csv --dt 1", "sample time"),
        ("plan.csv --dt 1", "sample time"),
        ("run.csv --input force", "expected 2 input"),
        ("run.csv --input heat,t", "expected 2 input"),
        ("plan.csv --output position,speed", "no column 'position'"),
        ("plan.csv --y-init 5", "no column 'position'"),
        ("plan.csv --horizon 1", "no column 'position'"),
        ("run.csv --y-init 1", "--y-init has 1 sample"),
        ("run.csv --y-init 301", "more than the 300 samples"),
        ("run.csv --y-init 5 --horizon 2", "free run"),
        ("run.csv --skip 300", "no sample is left"),
        ("run.csv --n-samples 5", "300 samples"),
    ],
)
def test_a_mistake_gets_a_message(shell, record, arguments, message):
    assert message in shell.refusal(f"simulate model.json {arguments}")
