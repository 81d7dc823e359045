"""The yardstick of a search: `identify` with nothing set, on all the development sets.

Errors are free-run RMSE over the spread, on tests that no fit sees. They are compared with those of
the first release, which is unpacked from the git history and run here, and with a linear baseline.
"""

import io
import json
import subprocess
import sys
import tarfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

from benchmarks import development, searches
from benchmarks.arx import fit_arx
from benchmarks.datasets import Dataset, pooled_error
from benchmarks.measurement import CACHE
from benchmarks.section import Options, print_table

_RELEASE = "f6685c7"
_MISLED = 3  # a test error of so many times the held-out error


@dataclass(frozen=True)
class Result:
    """A fit's errors on the tests and on held-out data, and its CPU time.

    `covered` is the share of the test samples within the 95% band.
    """

    error: float
    held_out: float = np.nan
    seconds: float = np.nan
    covered: float = np.nan
    structure: str = ""


def main(options: Options) -> None:
    """Print a row for each set, and a summary of each group."""
    names = [name for group in development.GROUPS.values() for name in group]
    release, linear = load_baselines(names, options.fresh)
    ours: dict[str, Result] = {}

    def rows() -> Iterator[list[object]]:
        for name, own in zip(names, run_each(_measure_kept, names), strict=True):
            ours[name] = own
            errors = own.error, own.held_out, release[name].error, linear[name].error
            yield [development.describe(name), *errors, own.seconds, own.structure]

    print_table(["Set", "Error", "Held out", "Release", "Linear", "CPU, s", "Model"], rows())
    print_summary(ours, release, linear)


def print_summary(
    ours: dict[str, Result], release: dict[str, Result], linear: dict[str, Result]
) -> None:
    """One row for each group of sets, and one for all."""

    def row(group: str, names: Sequence[str]) -> list[object]:
        to_linear = [ours[name].error / linear[name].error for name in names]
        foretold = [ours[name].error / ours[name].held_out for name in names]
        return [
            f"{group} ({len(names)})",
            geometric_mean(ours[name].error / release[name].error for name in names),
            max(to_linear),
            median(foretold),
            sum(ratio > _MISLED for ratio in foretold),
            median(ours[name].covered for name in names),
            geometric_mean(ours[name].seconds / release[name].seconds for name in names),
        ]

    groups = {group: [n for n in own if n in ours] for group, own in development.GROUPS.items()}
    header = ["Sets", "Error / release", "Worst / linear", "Test / held out, median"]
    header += [f"Over {_MISLED}", "In the 95% band, median", "CPU / release"]
    print_table(header, (row(*pair) for pair in (groups | {"all": list(ours)}).items() if pair[1]))


def measure_search(name: str, **keywords: object) -> Result:
    """Run whichever `identify` this process imports on the set `name`, with one core."""
    dataset = development.load(name)
    return _assess(searches.run(dataset, **keywords), dataset)


def _measure_kept(name: str) -> Result:
    """As `measure_search`, but without repeating a fit that the accuracy section has kept."""
    kept = searches.recall(name)
    return _assess(kept, development.load(name)) if kept else measure_search(name)


def _assess(search: searches.Search, dataset: Dataset) -> Result:
    import decoupled_narx as dn

    fit, seconds = search.fit, search.cpu_seconds
    error = pooled_error(dataset, lambda u, y_init: fit.model.simulate(u, y_init=y_init))
    inside = [np.array([np.nan])]
    if hasattr(fit.model, "doubt"):
        inside = []
        for test in dataset.tests.values():
            band = dn.analysis.prediction_band(fit.model, test.u, y_init=test.y[: test.init])
            inside.append(((band.lower <= test.y) & (test.y <= band.upper))[test.scored].ravel())
    covered = float(np.concatenate(inside).mean())
    return Result(error, fit.validation["chosen"], seconds, covered, fit.structure)


def run_each[Found](
    measure: Callable[[str], Found], names: Sequence[str], package: Path | None = None
) -> Iterator[Found]:
    """`measure` each set on its own core, with the library in the folder `package` if given."""
    spawn = get_context("spawn")
    with ProcessPoolExecutor(mp_context=spawn, initializer=_prepare, initargs=(package,)) as pool:
        yield from pool.map(measure, names)


def load_baselines(
    names: Sequence[str], fresh: bool = False
) -> tuple[dict[str, Result], dict[str, Result]]:
    """The results of the release and of the linear baseline, which are measured once and kept."""
    path = CACHE / "yardstick.json"
    if fresh or not path.exists():
        found = run_each(measure_search, names, _unpack_release()), map(_measure_linear, names)
        results = [dict(zip(names, map(asdict, own), strict=True)) for own in found]
        path.write_text(json.dumps(results, indent=1))
    stored = json.loads(path.read_text())
    release, linear = ({name: Result(**own[name]) for name in own} for own in stored)
    return release, linear


def _prepare(package: Path | None) -> None:
    """Choose the library, and have its loops compiled before anything is timed."""
    if package:
        sys.path.insert(0, str(package))
    searches.warm_up()


def _measure_linear(name: str) -> Result:
    dataset = development.load(name)
    return Result(pooled_error(dataset, fit_arx(dataset)))


def _unpack_release() -> Path:
    command = ["git", "archive", _RELEASE, "decoupled_narx"]
    archive = subprocess.run(command, cwd=CACHE.parents[1], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(CACHE / "release", filter="data")
    return CACHE / "release"
