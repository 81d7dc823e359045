import json
import os
import runpy
import sys
from importlib import metadata
from pathlib import Path
from unittest.mock import Mock

import casadi
import pytest

import decoupled_narx as dn
from decoupled_narx.cli import main


def test_version(shell):
    assert shell("--version").stdout == f"decoupled-narx {metadata.version('decoupled-narx')}\n"


@pytest.mark.parametrize("name", main.commands)
def test_help_explains_every_option(shell, name):
    options = [p for p in main.commands[name].params if p.param_type_name == "option"]
    assert all(option.help for option in options)
    assert "--json" in shell(f"{name} -h").stdout


def test_show(shell, model):
    assert shell("show model.json").stdout == f"{model}\n"
    assert shell("show model.json --latex").stdout == f"{model.to_latex()}\n"
    assert shell.json("show model.json") == model.summary()
    assert shell.json("show model.json --expand")["kind"] == "coupled"


def test_a_console_without_the_symbols_gets_them_spelled_out(python, model):
    shown = python("-m", "decoupled_narx", "show", "model.json", PYTHONIOENCODING="cp1252").stdout
    assert "heat -> position" in shown
    assert "^4" in shown


def test_export(shell, model):
    assert shell.json("export model.json --out plant.c") == {"files": ["plant.c"]}
    assert Path("plant.c").read_text("utf-8") == dn.export.to_c(model, name="plant")
    shell("export model.json --out plant.txt --format c-header --name rig")
    assert Path("plant.txt").read_text("utf-8") == dn.export.to_c_header(model, name="rig")
    assert ".casadi" in shell.refusal("export model.json --out plant.xyz")
    listed = [line.split()[:2] for line in shell("export --help").stdout.splitlines()]
    assert all([name, kind.suffix] in listed for name, kind in dn.export.FORMATS.items())


def test_a_missing_extra_says_what_to_install(shell, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    assert "pip install casadi" in shell.refusal("export model.json --out plant.casadi")


def test_report_takes_the_columns_from_the_model(shell, record):
    shell("report model.json run.csv --title 'Rig <4>'")
    assert "Rig &lt;4&gt;" in Path("model.html").read_text("utf-8")


@pytest.mark.parametrize(
    "line", ["show model.json", "simulate model.json run.csv", "export model.json -o m.c"]
)
def test_a_truncated_model_gets_a_message(shell, record, line):
    Path("model.json").write_bytes(Path("model.json").read_bytes()[:200])
    assert "truncated" in shell.refusal(line)


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "source"),
    [
        ("fit run.csv --output speed", "run.csv"),
        ("fit run.csv --output speed --inputs-from plan.csv", "plan.csv"),
        ("fit run.csv --output speed --validation plan.csv", "plan.csv"),
        ("simulate model.json run.csv", "run.csv"),
        ("simulate model.json run.csv", "model.json"),
        ("report model.json run.csv", "run.csv"),
        ("export model.json --format c", "model.json"),
    ],
)
def test_an_output_never_replaces_an_input(shell, record, line, source, link):
    before = Path(source).read_bytes()
    if link:
        link(source, "link")
    assert "would replace" in shell.refusal(f"{line} --out ./{'link' if link else source}")
    assert Path(source).read_bytes() == before


def test_demo(shell, monkeypatch):
    done = shell("demo --json")
    result = json.loads(done.stdout)
    assert "identify" in done.stderr
    assert len(result["model"]["branches"]) == 10
    assert result["test_scores"][0]["kind"] == "free-run"
    assert result["test_scores"][0]["fit"]["displacement"] > 97
    small = json.loads(done.stdout)["simplified"]
    assert (
        small["model"]["n_parameters"] < 60 and small["test_scores"][0]["fit"]["displacement"] > 97
    )
    assert Path("demo/overview.png").read_bytes().startswith(b"\x89PNG")
    again = shell.json("simulate demo/model.json demo/test.csv --y-init 50")
    assert again["scores"]["fit"]["displacement"] > 97

    assert "--force" in shell.refusal("simulate demo/model.json demo/test.csv -o demo/train.csv")
    monkeypatch.setattr(dn, "identify", Mock(side_effect=ValueError("its own files are accepted")))
    assert "its own files are accepted" in shell.refusal("demo")
    Path("demo/test.csv").write_text("mine")
    assert "its own files are accepted" in shell.refusal("demo --force")


@pytest.mark.parametrize("name", ["jac", "hess", "null", "int", "class"])
def test_export_takes_a_file_name_that_is_reserved(shell, model, name):
    shell(f"export model.json --out {name}.casadi")
    assert casadi.Function.load(f"{name}.casadi").name_out() == ["x_next", "y"]
    shell(f"export model.json --out {name}.py")
    assert runpy.run_path(f"{name}.py")["system"].name == name
