"""The two calls whose time grows fastest with a model's size, as the best of three."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.interface_inputs import Subject, make_subject
from benchmarks.measurement import best_seconds
from benchmarks.section import Options, print_table
from decoupled_narx.base.threads import single_threaded_blas

_CALLS = {
    "`uncertainty`, its bands and standard errors": (Subject.measure_uncertainty, "100 regressors"),
    "`identify` with `branches=0` and given lags": (Subject.identify_linear, "12 outputs"),
}


def main(options: Options) -> None:
    """Print the time of each call."""
    with tempfile.TemporaryDirectory() as folder, single_threaded_blas():
        print_table(
            ["Call", "Input", "CPU, s"],
            (
                [name, shape, best_seconds(partial(call, make_subject(Path(folder), shape)), 3)]
                for name, (call, shape) in _CALLS.items()
            ),
        )
