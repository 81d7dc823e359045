"""Speed: the peers on Bouc-Wen, one iteration, long records and start-up.

Times are CPU seconds on one core. The peers' figures are those that the accuracy section stores;
with ``--fresh`` they are measured again in this run.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from statistics import median

import numpy as np

import decoupled_narx as dn
from benchmarks.accuracy import run_ours, stored_runs
from benchmarks.datasets import load
from benchmarks.given import GIVEN
from benchmarks.long_records import Plant, measure_alone
from benchmarks.measurement import Measurement, best_seconds
from benchmarks.section import Options, cell, print_table
from decoupled_narx.base.threads import single_threaded_blas
from decoupled_narx.functions.basis import Basis

_SET = "bouc_wen"
_SOURCE = GIVEN[_SET][0]
_SETTINGS = {"nothing set": {}, "the source's structure": _SOURCE}
_EFFORTS = tuple(2.0**power for power in range(-7, 1))
_MOST_SEEDS = 3
_STEPS = 32
_SAMPLES = 30_000, 300_000, 3_000_000

_FIRST_RUN = """
import decoupled_narx as dn
dn.Model(dn.Lags.of(1, 0), dn.DecoupledFunction.affine([[0.5, 1]])).simulate([1, 0, 0])
"""
_FIRST_FIT = """
import decoupled_narx as dn
record = dn.systems.BoucWen().record(periods=1, n_samples=512)
dn.identify(record, output_lags=2, input_lags=2, branches=2, degree=3, n_jobs=1)
"""

Runs = list[Measurement]
Row = tuple[str, str]  # what, and its measurement


def main(options: Options) -> None:
    """Print Bouc-Wen's errors as the effort rises, then the other measurements."""
    jax, fastcan = (stored_runs(tool, _SET, options) for tool in ("jax-sysid", "fastcan"))
    with single_threaded_blas(), tempfile.TemporaryDirectory() as bytecode:
        model = dn.identify(_training(), **_SOURCE, n_jobs=1).model  # also loads the compiled code
        seeds = range(min(options.seeds, _MOST_SEEDS))
        ladders = {name: _ladder(given, seeds, jax) for name, given in _SETTINGS.items()}
        source = _fits(_SOURCE, seeds)
        whole = {"jax-sysid": jax, "fastcan": fastcan, "ours, the source's structure": source}
        _print_fits(whole, ladders)
        rows = chain(
            (_time_to_reach(name, ladder, jax) for name, ladder in ladders.items()),
            _against_peers(source, jax, fastcan),
            _iteration(model),
            _scaling(),
            _start_up(bytecode),
            _compilation(bytecode),
        )
        print_table(["What", "Measured"], rows)


def _training() -> dn.Record:
    dataset = load(_SET)
    return dn.Record(*dataset.train[0], dataset.dt)


def _fits(keywords: dict[str, float], seeds: range) -> Runs:
    return [run_ours(_SET, **keywords, n_jobs=1, seed=seed) for seed in seeds]


def _seconds(runs: Runs) -> float:
    return median(run.cpu_seconds for run in runs)


def _errors(runs: Runs) -> np.ndarray:
    return np.median([list(run.errors.values()) for run in runs], axis=0)


def _reaches(runs: Runs, goal: Runs) -> bool:
    return bool((_errors(runs) <= _errors(goal)).all())


def _ladder(keywords: dict[str, int], seeds: range, goal: Runs) -> dict[float, Runs]:
    """Separate fits with doubling effort, until the median error on each test is that of `goal`.

    The tests only say where to stop counting. No fit sees them.
    """
    ladder = {}
    for effort in _EFFORTS:
        ladder[effort] = _fits({**keywords, "effort": effort}, seeds)
        if _reaches(ladder[effort], goal):
            break
    return ladder


def _print_fits(whole: dict[str, Runs], ladders: dict[str, dict[float, Runs]]) -> None:
    dataset = load(_SET)
    fits = whole | {
        f"ours, {name}, effort {effort:g}": runs
        for name, ladder in ladders.items()
        for effort, runs in ladder.items()
    }
    print_table(
        ["Bouc-Wen, medians", "Seeds", *(f"{t}, {dataset.unit}" for t in dataset.tests), "CPU, s"],
        (
            [k, len(runs), *_errors(runs) * dataset.scale, _seconds(runs)]
            for k, runs in fits.items()
        ),
    )


def _share(ours: float, theirs: float) -> str:
    return f"{cell(ours / theirs)} ({cell(ours)} s against {cell(theirs)} s)"


def _time_to_reach(name: str, ladder: dict[float, Runs], jax: Runs) -> Row:
    effort, runs = max(ladder.items())
    what = f"Time to jax-sysid's test errors, over its time: {name}, effort {effort:g}"
    measured = _share(_seconds(runs), _seconds(jax))
    return what, measured if _reaches(runs, jax) else f"not reached at {measured}"


def _against_peers(source: Runs, jax: Runs, fastcan: Runs) -> Iterator[Row]:
    what = "Whole fit with the source's structure, over fastcan's multi-step fit"
    yield what, _share(_seconds(source), _seconds(fastcan))
    for tool, runs in ("fastcan", fastcan), ("jax-sysid", jax):
        ours, theirs = (median(run.samples_per_second for run in r) / 1e6 for r in (source, runs))
        measured = f"{cell(ours / theirs)} ({cell(ours)} M against {cell(theirs)} M samples/s)"
        what = f"Free-run speed of that model, over {tool}'s"
        yield what, measured


def _iteration(model: dn.Model) -> Iterator[Row]:
    """What further steps add to a free-run `refine`, with rejected trials and shrinkage updates."""
    record = _training()
    refine = partial(dn.refine, model, record, tolerance=0.0)

    def cost(steps: int) -> np.ndarray:
        call = partial(refine, max_iterations=steps)
        return np.array([best_seconds(call, 2), len(call().history)])

    seconds, steps = cost(_STEPS) - cost(1)
    J = np.random.default_rng(0).normal(size=(len(record), len(refine().singular_values)))
    bare = best_seconds(lambda: J.T @ J, 10)
    what = "One Levenberg–Marquardt iteration, over a bare `J.T @ J` of {:,} × {}".format(*J.shape)
    yield what, _share(seconds / steps, bare)


def _scaling() -> Iterator[Row]:
    plant = Plant(dn.Lags.of(6, 4), 10, Basis("polynomial", 8), _SOURCE)
    sizes = ", ".join(f"{samples:,}" for samples in _SAMPLES)
    for function, note in ("identify", "the source's structure"), ("refine", "3 steps"):
        times, peaks, _ = zip(*(measure_alone(plant, function, n) for n in _SAMPLES), strict=True)
        growth = max(longer / shorter for shorter, longer in pairwise(times))
        what = f"`{function}`, {note}: time for ten times the samples ({sizes})"
        yield what, f"{cell(growth)} ({', '.join(map(cell, times))} s)"
        what = f"`{function}`: peak memory of the process at {_SAMPLES[-1]:,} samples"
        yield what, f"{cell(peaks[-1])} GB"


def _python(
    bytecode: str, *arguments: str, folder: Path | None = None, **variables: str
) -> tuple[float, str]:
    """The seconds that a new Python process takes, and its standard error.

    Its modules' `bytecode` is kept in that folder, since pip too compiles what it installs.
    """
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    variables |= {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.stderr.decode()


def _start_up(bytecode: str) -> Iterator[Row]:
    for what, arguments in (
        ("`import decoupled_narx`", ["-c", "import decoupled_narx"]),
        ("`from decoupled_narx import identify`", ["-c", "from decoupled_narx import identify"]),
        ("`decoupled-narx --help`", ["-m", "decoupled_narx", "--help"]),
    ):
        seconds = median([_python(bytecode, *arguments)[0] for _ in range(4)][1:])
        yield what, f"{cell(seconds)} s"


def _compilation(bytecode: str) -> Iterator[Row]:
    _python(bytecode, "-c", _FIRST_FIT)
    with tempfile.TemporaryDirectory() as cache:
        (first, said), (second, repeated) = (
            _python(bytecode, "-c", _FIRST_FIT, NUMBA_CACHE_DIR=cache) for _ in range(2)
        )
    measured = f"{cell(first - second)} s ({cell(first)} s, then {cell(second)} s)"
    yield "Compilation in a first fit", measured
    notices = [text.count("compiling") for text in (said, repeated)]
    what = "Notices of it in the first process, and in the second"
    yield what, "{}, {}".format(*notices)
    yield _read_only(bytecode)


def _read_only(bytecode: str) -> Row:
    """Run a copy of the package with files where its caches would go, which stops root too."""
    what = "A first free run where no cache can be written"
    with tempfile.TemporaryDirectory() as name:
        folder, ignore = Path(name), shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(dn.__file__).parent, folder / "decoupled_narx", ignore=ignore)
        for module in list(folder.rglob("__init__.py")):
            module.with_name("__pycache__").touch()
        (home := folder / "home").touch()
        caches = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
        try:
            seconds, _ = _python(bytecode, "-c", _FIRST_RUN, folder=folder, **caches)
        except subprocess.CalledProcessError as error:
            return what, error.stderr.decode().splitlines()[-1]
    return what, f"works, in {cell(seconds)} s"
