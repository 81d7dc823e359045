"""Runs inside the peers' environment: ``python -m benchmarks.peers TOOL SET SEED RESULT``."""

import importlib
import sys
import warnings
from pathlib import Path

from benchmarks.datasets import load
from benchmarks.measurement import measure
from benchmarks.peers import PEERS
from benchmarks.peers.task import fit_standardized


def main(tool: str, name: str, seed: str, result: str) -> None:
    """Measure one fit and write it to the file `result`."""
    peer, dataset = PEERS[tool], load(name)
    module = importlib.import_module(f"benchmarks.peers.{peer.module}")
    warnings.simplefilter("ignore")  # candidates of a grid overflow as a matter of course
    measure(
        lambda: fit_standardized(
            lambda task: module.fit(task, **peer.options), name, dataset, int(seed)
        ),
        dataset,
    ).write(Path(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
