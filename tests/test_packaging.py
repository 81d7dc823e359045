"""What an installation costs to start. ``.ci/run`` tries the wheel and the git URL."""

import importlib
import json
import shutil
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.base import simd
from decoupled_narx.base.cache import fingerprint
from decoupled_narx.functions import piecewise
from decoupled_narx.simulation import recursion

NOTICE = "compiling for this machine"
SIMULATE = """
import decoupled_narx as dn
model = dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[0.5, 1.0]]))
print(*model.simulate([1, 0, 0]), dn.__file__)
"""
JOB = """
import json, numpy as np, decoupled_narx as dn
from tests.planted import KINDS, planted_model, planted_record
u = np.random.default_rng(0).normal(size=(30, 2))
results = {kind: planted_model(kind, inputs=2, outputs=2).simulate(u) for kind in KINDS}
results["far in the tails"] = planted_model("tanh").simulate(1e4 * u[:, 0])
results["two vectors of branches"] = planted_model(branches=20).simulate(u[:, 0])
record = planted_record(planted_model(branches=1), 120, noise=0.01)
given = {"output_lags": 2, "input_lags": 2, "branches": 1, "degree": 3, "loss": "simulation"}
fit = dn.identify(record, **given, effort=0.2, n_jobs=1)
results["fit"] = fit.model.simulate(record)
print(json.dumps({name: y.tolist() for name, y in results.items()}))
"""
DECORATORS = "from decoupled_narx.base.compilation import compiled, inlined\n"
PACKAGE = {
    "constants": "WIDTH = 16\nGAIN = 5\nUNUSED = 0",
    "pieces": """
from toy import constants
@inlined
def shift(x): return x + 1
@compiled
def scale(x): return constants.GAIN * x
""",
    "loop": """
from toy.constants import WIDTH
from toy.pieces import scale, shift
@compiled
def total(x): return WIDTH + shift(x) + scale(x)
""",
}


def loaded(python, *arguments):
    """The names of the modules that a new process imports."""
    lines = python("-X", "importtime", *arguments).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_and_the_bare_import_need_no_numpy(python):
    modules = loaded(python, "-m", "decoupled_narx", "fit", "--help")
    assert {"click", "numpy"} & modules == {"click"}


def test_fitting_and_simulating_load_nothing_for_files_symbols_or_figures(python):
    script = """
import numpy as np, decoupled_narx as dn
u = np.random.default_rng(0).normal(size=300)
fit = dn.identify(dn.Record(u, np.sin(u)), output_lags=1, input_lags=1, branches=1, degree=3)
print(fit, fit.model.simulate(u))
"""
    heavy = {"sympy", "matplotlib", "scipy.signal", "scipy.stats", "polars", "pydantic", "h5py"}
    assert loaded(python, "-c", script) & {"numba", *heavy} == {"numba"}


def test_compilation_is_announced_and_happens_once(python, tmp_path):
    runs = [python("-c", SIMULATE, NUMBA_CACHE_DIR=tmp_path / "cache") for _ in range(2)]
    assert [run.stderr.count(NOTICE) for run in runs] == [1, 0]


@pytest.fixture
def loop(tmp_path, monkeypatch):
    """Import a small package afresh and run its loop: the result, and whether it was cached."""
    for name, source in PACKAGE.items():
        (tmp_path / "toy").mkdir(exist_ok=True)
        (tmp_path / "toy" / f"{name}.py").write_text(DECORATORS + source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def run():
        total = importlib.import_module("toy.loop").total
        result = total(1.0), bool(total.stats.cache_hits)
        for name in ["toy", *(f"toy.{name}" for name in PACKAGE)]:
            sys.modules.pop(name, None)
        return result

    assert run() == (23.0, False)
    return run


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("pieces", "x + 1", "x + 2", (24.0, False)),
        ("pieces", "GAIN * x", "GAIN + x", (24.0, False)),
        ("constants", "WIDTH = 16", "WIDTH = 8", (15.0, False)),
        ("constants", "GAIN = 5", "GAIN = 6", (24.0, False)),
        ("constants", "UNUSED = 0", "UNUSED = 1", (23.0, True)),
    ],
)
def test_the_cache_follows_what_is_compiled_in(loop, tmp_path, file, old, new, expected):
    path = tmp_path / "toy" / f"{file}.py"
    path.write_text(path.read_text().replace(old, new))
    assert loop() == expected


def flip_a_bit(content):
    changed = bytearray(content)
    changed[len(content) // 2] ^= 1
    return changed


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:40], flip_a_bit])
def test_a_damaged_cache_file_is_made_again(loop, tmp_path, suffix, damage):
    (path,) = tmp_path.rglob(f"loop.total*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert [loop(), loop()] == [(23.0, False), (23.0, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_file_that_cannot_be_read_or_written_is_done_without(loop, tmp_path, suffix):
    (path,) = tmp_path.rglob(f"loop.total*.{suffix}")
    path.unlink()
    path.mkdir()
    assert loop() == (23.0, False)


def test_the_cache_of_the_recursion_follows_its_simd_width_and_branches(monkeypatch):
    prints = [fingerprint(recursion._recur)]
    for module, name, value in (simd, "WIDTH", 8), (piecewise, "locate", piecewise.horner):
        monkeypatch.setattr(module, name, value)
        prints.append(fingerprint(recursion._recur))
    assert len(set(prints)) == 3


def test_the_results_are_the_same_without_the_jit(python):
    compiled, plain = (
        json.loads(python("-W", "error", "-c", JOB, NUMBA_DISABLE_JIT=flag).stdout)
        for flag in (0, 1)
    )
    for name, values in compiled.items():
        np.testing.assert_allclose(plain[name], values, rtol=1e-6, atol=1e-9, err_msg=name)


def test_every_dependency_has_a_lowest_version(python, pytestconfig):
    pins = python(pytestconfig.rootpath / ".ci" / "lowest_pins.py").stdout.split()
    assert {"numpy", "h5py", "casadi"} <= {pin.partition("==")[0] for pin in pins}


def test_it_works_where_no_cache_can_be_written(python, tmp_path):
    """A file in the place of each cache folder stops even a user whom permissions do not."""
    package, blocked = tmp_path / "decoupled_narx", tmp_path / "blocked"
    shutil.copytree(Path(dn.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [blocked, *(f.with_name("__pycache__") for f in package.rglob("__init__.py"))]:
        path.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    printed = python("-c", SIMULATE, **folders).stdout
    assert printed == f"1.0 0.5 0.25 {package / '__init__.py'}\n"
    assert not list(tmp_path.rglob("*.nbi"))
