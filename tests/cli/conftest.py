import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

import decoupled_narx as dn
from decoupled_narx.cli import main
from tests.planted import planted_model, planted_record


class Shell:
    """Runs a command line in this process. An error that would print a traceback fails the test."""

    def run(self, line):
        return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)

    def __call__(self, line):
        done = self.run(line)
        assert done.exit_code == 0, done.stderr
        return done

    def json(self, line):
        return json.loads(self(f"{line} --json").stdout, parse_constant=pytest.fail)

    def refusal(self, line):
        done = self.run(line)
        assert (done.exit_code in (1, 2), done.stdout) == (True, "")
        return done.stderr


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell()


@pytest.fixture
def model(shell):
    """The model in model.json."""
    names = {"input_names": ("force", "heat"), "output_names": ("position", "speed")}
    model = planted_model(inputs=2, outputs=2, branches=2, dt=0.5, **names)
    model.save("model.json")
    return model


@pytest.fixture
def record(model):
    """The record in run.csv, with its columns out of order; plan.csv has its inputs."""
    record = planted_record(model, 300, noise=0.01)
    inputs = {"t": 0.5 * np.arange(300), "heat": record.u[:, 1], "force": record.u[:, 0]}
    dn.write_csv("plan.csv", inputs)
    dn.write_csv("run.csv", inputs | {"speed": record.y[:, 1], "position": record.y[:, 0]})
    return record
