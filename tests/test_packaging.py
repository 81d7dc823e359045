"""What an installation costs to start. ``.ci/run`` tries the wheel and the git URL."""

import shutil
from pathlib import Path

import decoupled_narx as dn

NOTICE = "compiling for this machine"
SIMULATE = """
import decoupled_narx as dn
model = dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[0.5, 1.0]]))
print(*model.simulate([1, 0, 0]), dn.__file__)
"""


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
