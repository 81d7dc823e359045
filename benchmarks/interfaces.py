"""The time of every public function and command, on small and large random models.

Figures are CPU seconds of one call on one core, after a first call on the small model has loaded
what it needs. Commands run inside this process, so they leave out the start of Python.
"""

import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from matplotlib import pyplot

from benchmarks.interface_calls import ON_CYCLES, ON_MODELS, ON_RECORDS, OTHERS
from benchmarks.interface_inputs import (
    OF_RECORDS_ALONE,
    SHAPES,
    Subject,
    make_cyclic_subject,
    make_subject,
    of_degree_5,
)
from benchmarks.section import Options, print_table
from decoupled_narx.base.threads import single_threaded_blas

_PATIENCE = 90  # seconds on the clock after which a call is abandoned


def main(options: Options) -> None:
    """Print the times of calls that take records, a model or a cyclic test, and of the rest."""
    pyplot.switch_backend("agg")
    with tempfile.TemporaryDirectory() as temporary, single_threaded_blas():
        folder = Path(temporary)
        subjects = {name: make_subject(folder, name) for name in SHAPES}
        print_table(
            ["Input", "Inputs", "Outputs", "Regressors", "Branches", "Parameters", "Samples"],
            (_description(name, subject) for name, subject in subjects.items()),
        )
        _print_times(ON_RECORDS, subjects)
        coupled = replace(subjects["Small"], model=of_degree_5(4).expand(), folder=folder)
        coupled.model.save(coupled.saved)
        models = {name: own for name, own in subjects.items() if name not in OF_RECORDS_ALONE}
        _print_times(
            ON_MODELS, models | {f"Coupled, {coupled.model.n_parameters:,} terms": coupled}
        )
        _print_times(
            ON_CYCLES, {f"{n:,} cycles": make_cyclic_subject(folder, n) for n in (10, 2000)}
        )
        _print_times(OTHERS, {"Small": 1, "Large": 4})
        print(f"`demo` takes {_timed(partial(coupled.command, 'demo', out='demo'))} s.\n")


def _description(name: str, subject: Subject) -> list[object]:
    lags, branches = subject.model.lags, subject.model.function.branches
    return [
        name,
        lags.n_inputs,
        lags.n_outputs,
        len(lags),
        f"{len(branches)} {branches[0].family}",
        f"{subject.model.n_parameters:,}",
        f"{len(subject.records)} × {len(subject.record):,}",
    ]


def _print_times(calls: dict[str, Callable[[Any], object]], subjects: dict[str, Any]) -> None:
    def rows() -> Iterator[list[str]]:
        for name, call in calls.items():
            _timed(partial(call, next(iter(subjects.values()))))
            yield [name, *(_timed(partial(call, subject)) for subject in subjects.values())]

    print_table(["CPU seconds", *subjects], rows())


class _Abandoned(BaseException):
    """No handler in the library catches this."""


def _abandon(*_: object) -> None:
    raise _Abandoned


def _timed(call: Callable[[], object]) -> str:
    signal.signal(signal.SIGALRM, _abandon)
    signal.setitimer(signal.ITIMER_REAL, _PATIENCE)
    start = time.process_time()
    try:
        call()
        return f"{time.process_time() - start:.3f}"
    except ValueError as error:
        print(f"refused: {error}", file=sys.stderr)
        return f"refused in {time.process_time() - start:.3f}"
    except _Abandoned, SystemError:  # compiled code turns the first into the second
        if signal.getitimer(signal.ITIMER_REAL)[0] > 0:
            raise
        return f"over {_PATIENCE}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        pyplot.close("all")
