"""Files as instruments write them, each with its right value, and the way on from a refusal."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import decoupled_narx as dn
from decoupled_narx.cli import main
from tests.planted import planted_model

CASES = Path(__file__).parents[1] / "cases"
U, Y = [0.5, 1.5, -0.25, 2, 0.75, -1], [0.11, 0.23, 0.37, 0.31, 0.52, 0.44]
K = np.arange(8.0)
HOLED = np.where(K == 3, np.nan, K)


@pytest.mark.parametrize(
    ("name", "keys", "options", "u", "y", "dt"),
    [
        ("late_column.csv", "u y", {}, np.arange(30) + 0.5, 2 * np.arange(30), 1),
        ("quoted_comma.csv", "u y", {}, K, 2 * K, None),
        ("inch_mark.csv", "u y", {}, K, 2 * K, None),
        ("empty_sample.csv", "u y", {}, HOLED, 2 * HOLED, None),
        ("scope_step_in_units_row.csv", "CH1 CH2", {"dt": "Increment"}, U, Y, 0.0005),
        ("logger.lvm", "drive stroke", {}, U, Y, None),
        ("logger.lvm", "drive stroke", {"dt": "Delta_X"}, U, Y, 0.02),
        ("test_frame_blocks.dat", "Stroke Load", {"time": "Clock"}, U, Y, 0.25),
        ("test_frame_blocks.dat", "Stroke Load", {}, U, Y, 0.25),
        ("test_frame_blocks.dat", "Stroke Load", {"time": False}, U, Y, None),
        ("two_digit_years.csv", "u y", {}, K, 2 * K, 3600),
        ("compact_dates.csv", "u y", {}, K, 2 * K, 86_400),
    ],
)
def test_each_file_gives_its_samples(name, keys, options, u, y, dt):
    record = dn.read_record(CASES / name, *keys.split(), **options)
    assert_array_equal([record.u, record.y], [u, y])
    assert record.dt == dt


def test_a_late_column_is_missing_until_it_starts():
    flow = dn.read_inputs(CASES / "late_column.csv", "flow").u
    assert_array_equal(flow, [*[np.nan] * 8, *range(8, 30)])


def test_a_logger_with_two_segments(tmp_path):
    text = (CASES / "logger.lvm").read_text()
    (tmp_path / "two.lvm").write_text(text + text[text.index("\t\nChannels") :])
    record = dn.read_record(tmp_path / "two.lvm", "drive", "stroke", dt="Delta_X")
    assert (record.y.tolist(), record.dt) == (Y + Y, 0.02)


def test_late_stamps_give_the_round_sample_time():
    record = dn.read_record(CASES / "heater_constant_input.csv", "heater", "temp")
    assert (len(record), record.dt) == (120, 1)


@pytest.mark.parametrize(
    ("name", "u", "dt"),
    [
        ("step_logged_twice.csv", [40] * 5, 1),
        ("extra_row_at_step_change.csv", [0] * 5 + [2] * 4, 0.5),
    ],
)
def test_an_extra_row_is_resampled(name, u, dt):
    with pytest.raises(ValueError, match=r"resample=True.*time=False"):
        dn.read_record(CASES / name, 1, 2)
    record = dn.read_record(CASES / name, 1, 2, resample=True)
    assert (record.u.tolist(), record.dt) == (u, dt)


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def table(times):
    return "time,u\n" + "".join(f"{t},{k}.5\n" for k, t in enumerate(times))


@pytest.mark.parametrize(
    ("text", "offers"),
    [
        (table([0, 1, 2, 2, 3]), {"--resample", "--no-time"}),
        (table([0, 1, 2, 3.4, 4.4, 5.4]), {"--resample", "--no-time"}),
        (table([0, 3, 4, 9, 11, 12, 19, 25]), {"--dt", "--resample", "--no-time"}),
        (table([0, 1, 2, 0, 1]), {"--no-time"}),
        (table([0, 1, 2, 1e9]), {"--no-time"}),
        (table([0, 1, "", 3]), {"--no-time"}),
        (table([k for k in range(40) if k % 4 < 3]), {"--dt"}),
        (table(["00:58", "00:59", "01:00"]), {"--time-format", "--no-time"}),
        (table([115958, 115959, 120000, 120001]), {"--time-format", "--no-time"}),
        (
            table(["03.01.2026", "03.02.2026", "03.03.2026"]),
            {"--time-format", "--no-time", "--day-first", "--month-first"},
        ),
        ("time,u\n0,1\n1,OVER\n2,3\n", {"--missing"}),
        ("time,u\n0,1\n1,2\n2,3\nMean,2\nMax,3\n", {"--rows"}),
    ],
)
def test_each_option_that_a_refusal_spells_out_works(tmp_path, monkeypatch, text, offers):
    monkeypatch.chdir(tmp_path)
    planted_model(inputs=1, outputs=1).save("model.json")
    Path("run.csv").write_text(text)
    message = run("simulate model.json run.csv").stderr
    flags = "--resample|--no-time|--day-first|--month-first"
    found = re.findall(rf"{flags}|--[a-z-]+ (?:'[^']*'|[\d.:]+)", message)
    assert {option.split()[0] for option in found} == offers, message
    for option in found:
        done = run(f"simulate model.json run.csv {option}")
        assert done.exit_code == 0, done.stderr


def test_the_command_matches_columns_by_name_and_checks_their_units(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = planted_model(inputs=2, outputs=1, input_names=("a", "b"), units={"a": "N"})
    model.save("model.json")
    dn.write_csv("plan.csv", {"B": Y, "A [kN]": U})
    dn.write_csv("run.csv", {"B": Y, "A [kN]": U, "y": Y})
    for file in "plan.csv", "run.csv":
        line = f"simulate model.json {file} --input B,A --json"
        assert re.search("'kN'.*--units", run(line).stderr)
        for name in "aA":
            result = json.loads(run(f"{line} --units {name}=N").stdout)
            assert_allclose(result["outputs"]["y"], np.ravel(model.simulate(np.c_[U, Y])))
