"""The accuracy section scores, stores and averages as its tables say."""

import math

import numpy as np
import pytest

from benchmarks import accuracy, accuracy_tables, measurement, searches
from benchmarks.accuracy_tables import Standing, print_means
from benchmarks.datasets import Dataset, Trial, score, spreads
from benchmarks.measurement import Measurement, result_path
from benchmarks.section import Options

WAVE = 2 * np.resize([1.0, -1.0], 100)


def waves(*gains, pooled=False):
    tests = {f"times {gain}": Trial(WAVE, gain * WAVE) for gain in gains}
    return Dataset([], tests, None, "V", pooled=pooled)


def zeros(u, y_init):
    return 0 * u


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    for module in measurement, searches:
        monkeypatch.setattr(module, "CACHE", tmp_path / "cache")


@pytest.mark.parametrize(("pooled", "expected"), [(False, [2, 6]), (True, [1])])
def test_the_spread_is_the_error_of_a_constant(pooled, expected):
    dataset = waves(1, 3, pooled=pooled)
    assert list(score(dataset, zeros).values()) == spreads(dataset) == pytest.approx(expected)


@pytest.mark.parametrize("value", [math.nan, 1e200])
def test_a_pooled_run_that_diverges_has_an_infinite_error(value):
    assert score(waves(1, pooled=True), lambda u, y_init: u + value) == {"pooled": math.inf}


def test_means_cap_a_diverged_run_and_leave_out_a_hopeless_set(capsys):
    errors = {"emps": (0.2, 0.1), "dryer": (0.1, 0.4), "cstr": (0.01, math.inf), "tclab": (2, 9)}
    standings = {
        name: {"ours": Standing([ours], 1), "fastcan": Standing([theirs], 4)}
        for name, (ours, theirs) in errors.items()
    }
    print_means(standings, ["ours", "fastcan", "deepsi"])
    text = capsys.readouterr().out
    assert "| Headline | fastcan | 2.00 | 0.250 | 0 of 1 | 0 / 0 |" in text
    assert "| Development (not blind) | fastcan | 0.0500 | 0.250 | 2 of 2 | 0 / 1 |" in text
    assert "worse than a constant: `tclab`." in text
    assert "deepsi" not in text


def test_stored_results_are_printed_without_a_fit(monkeypatch, capsys):
    monkeypatch.setattr(accuracy_tables, "load", lambda name: waves(1))
    stored = [("ours", "emps", seed, error) for seed, error in enumerate([0.3, 0.1, 0.2])]
    stored += [("ours", "dryer", 0, 0.5), ("fastcan", "cstr", 0, math.inf)]
    for tool, name, seed, error in [*stored, ("ours", "cstr", 0, 1.0)]:
        Measurement({"test": error}, 7, "", 99.0, 12.0, 2e6).write(result_path(tool, name, seed))
    accuracy.main(Options(stored=True))
    text = capsys.readouterr().out
    assert "| **emps** (V) | ours | 0.200 | 0.300 | 7 | 12.0 | 2 M |" in text
    assert "| dryer | **0.250** (12) | – |" in text
    assert "| cstr | **0.500** (12) | diverged (12) |" in text


@pytest.mark.parametrize(
    ("tool", "name", "seeds"),
    [
        ("ours", "emps", 3),
        ("ours", "dryer", 1),
        ("jax-sysid", "emps", 1),
        ("freq-statespace", "dryer", 0),
        ("bouc-wen", "rc_column", 1),
        ("bouc-wen", "dryer", 0),
    ],
)
def test_each_tool_runs_its_sets_and_seeds(monkeypatch, tool, name, seeds):
    monkeypatch.setattr(accuracy, "_run", lambda *_: Measurement({}, 1, "", 1, 1, 1))
    assert len(accuracy.stored_runs(tool, name, Options())) == seeds


def test_a_kept_search_is_forgotten_when_the_library_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(searches, "_LIBRARY", tmp_path)
    searches.keep("dryer", searches.Search(None, 2.0, 1.0))
    assert searches.recall("dryer").cpu_seconds == 1
    (tmp_path / "new.py").write_text("x = 1")
    assert searches.recall("dryer") is None
