"""An output replaces only a file of the very kind that it writes."""

import csv
import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import decoupled_narx as dn
from decoupled_narx.cli.tables import format_table, is_table_of

LINEAR = "--input force --output speed --output-lags 1 --input-lags 1 --branches 0"
COMMANDS = {
    "fit": f"fit run.csv {LINEAR}",
    "simulate": "simulate model.json run.csv",
    "report": "report model.json run.csv --rows 0:100",
    **{name: f"export model.json --format {name}" for name in dn.export.FORMATS},
}
OTHER_FILES = {
    "recording": b"time,position,speed\n0.0,0.1,0.2\n0.5,0.3,0.4\n",
    "fortran": b'"time","speed"\n0.0E+0000,0.1E+0000\n0.5E+0000,0.3E+0000\n',
    "json": b'{"note": {"format": "decoupled-narx"}}',
    "html": b"<!DOCTYPE html>\n<html><body><p>On decoupled-narx</p></body>\n</html>\n",
    "source": b"/*\n * Mine.\n */\n#include <math.h>\nint n; /* Made by decoupled-narx. */\n",
    "module": b'"""My plant."""\nimport control\n',
    "equations": b"\\begin{align*}\ny(t) &= 0.5\\,y(t-1)\n\\end{align*}\n",
    "binary": bytes(range(256)),
}


def test_each_command_replaces_its_own_kind_and_no_other(shell, record):
    for name, line in COMMANDS.items():
        shell(f"{line} --out {name}")
    for name, content in OTHER_FILES.items():
        Path(name).write_bytes(content)
    dn.write_csv("copy", pd.read_csv("simulate"))
    before = {name: Path(name).read_bytes() for name in [*COMMANDS, *OTHER_FILES, "copy"]}
    for name, line in COMMANDS.items():
        for other in before.keys() - {name}:
            assert "--force" in shell.refusal(f"{line} --out {other}"), (name, other)
    assert {name: Path(name).read_bytes() for name in before} == before

    for name, line in COMMANDS.items():
        os.utime(name, (0, 0))
        shell(f"{line} --out {name}")
        assert Path(name).stat().st_mtime > 0


def test_a_recording_that_is_taken_for_the_output_survives(shell, record):
    shutil.copy("run.csv", "r1.csv")
    assert "r1.csv exists and is not a model" in shell.refusal(f"fit {LINEAR} --out r1.csv run.csv")
    assert Path("r1.csv").read_bytes() == Path("run.csv").read_bytes()


def test_the_default_name_of_a_report_is_checked_too(shell, record):
    Path("model.html").write_bytes(OTHER_FILES["html"])
    assert "not an earlier report" in shell.refusal("report model.json run.csv")


@pytest.mark.parametrize("name", ["fit", "simulate", "report", "c"])
def test_force_replaces_any_file_but_an_input(shell, record, name):
    shell(f"{COMMANDS[name]} --out plan.csv --force")
    assert not Path("plan.csv").read_text("utf-8-sig").startswith('"t"')
    source = "run.csv" if name == "fit" else "model.json"
    assert "would replace" in shell.refusal(f"{COMMANDS[name]} --out {source} --force")


def test_an_empty_file_has_nothing_to_lose(shell, record):
    Path("new.c").touch()
    shell("export model.json --out new.c")
    assert "new_step" in Path("new.c").read_text("utf-8")


@pytest.mark.parametrize("name", ["model.json", "overview.png", "train.csv", "test.csv"])
def test_the_demo_keeps_files_that_are_not_its_own(shell, record, name):
    Path("mine").mkdir()
    shutil.copy("model.json", "mine/model.json")
    dn.plots.overview(dn.load("model.json"), record[:60]).savefig("mine/overview.png", dpi=10)
    dn.write_csv("mine/train.csv", {"force": [1.0, 2.0], "displacement": [3.0, 4.0]})
    shell("simulate model.json run.csv --out mine/test.csv")
    Path("demo").mkdir()
    shutil.copy(f"mine/{name}", "demo")
    assert f"{name} exists and is not" in shell.refusal("demo")
    assert [path.read_bytes() for path in Path("demo").iterdir()] == [
        Path("mine", name).read_bytes()
    ]


@pytest.mark.parametrize("last", [0.25, -1.5e-7, 3e22, 0.0, np.nan])
def test_a_marked_table_is_a_plain_csv_with_the_same_values(tmp_path, last):
    columns = {"time": np.array([0.0, 0.5]), 'y "1", m': np.array([0.75, last])}
    expected, path = np.column_stack(list(columns.values())), tmp_path / "y.csv"
    path.write_bytes(format_table(columns, "simulate"))
    assert (is_table_of("simulate", path), is_table_of("demo", path)) == (True, False)
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert header == list(columns)
    for table in (
        np.array(rows, dtype=float),
        np.loadtxt(path, delimiter=",", skiprows=1, encoding="utf-8"),
        pd.read_csv(path).to_numpy(),
        pl.read_csv(path).to_numpy(),
    ):
        np.testing.assert_array_equal(table, expected)


def test_a_simulation_that_samples_were_added_to_is_kept(shell, record):
    shell("simulate model.json plan.csv --out y.csv")
    with Path("y.csv").open("a") as file:
        file.write("150.0,0.1,0.2\n")
    assert "--force" in shell.refusal("simulate model.json plan.csv --out y.csv")


def test_an_unwritable_folder_is_tried_once(shell, record, monkeypatch):
    """Windows refuses the file, yet says that the folder is writable."""
    attempts = []

    def refuse(path, *arguments, **options):
        attempts.append(path)
        raise PermissionError(errno.EACCES, "Permission denied")

    shell("export model.json --out first.c")
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        patch.setattr("tempfile.TemporaryFile", pytest.fail)
        message = shell.refusal("export model.json --out plant.c")
    assert "cannot write plant.c: Permission denied" in message
    assert len(attempts) == 1
