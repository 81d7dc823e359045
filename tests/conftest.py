"""Settings for every test, made before NumPy and Matplotlib load, and the public data."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

for pool in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
    os.environ[pool] = "1"
os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of the public data sets; without one the test is skipped."""
    if not os.environ.get("DECOUPLED_NARX_DATA"):
        pytest.skip("set DECOUPLED_NARX_DATA to the folder of the public data sets")
    return Path(os.environ["DECOUPLED_NARX_DATA"])


@pytest.fixture
def python(tmp_path, pytestconfig):
    """Run Python in a new process and an empty folder, on the package under test."""

    def run(*arguments, check=True, **variables):
        environment = os.environ | {"PYTHONPATH": pytestconfig.rootpath, "PYTHONUTF8": 1}
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={name: str(value) for name, value in (environment | variables).items()},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        assert not (check and done.returncode), done.stderr
        return done

    return run
