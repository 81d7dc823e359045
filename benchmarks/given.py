"""Fits whose structure is given: Bouc-Wen over ten seeds, Silverbox and Wiener-Hammerstein."""

import time
from collections.abc import Iterator

import numpy as np

import decoupled_narx as dn
from benchmarks.datasets import Dataset, load, score
from benchmarks.section import Options, cell, print_table

# A structure for each set, and how many seeds to run.
GIVEN = {
    "bouc_wen": ({"output_lags": 6, "input_lags": 4, "branches": 10, "degree": 8}, 10),
    "silverbox": ({"output_lags": 3, "input_lags": 3, "branches": 4, "degree": 3}, 3),
    "wiener_hammerstein": ({"output_lags": 3, "input_lags": 40, "branches": 4, "knots": 15}, 3),
}
_OVERDRIVE = 1.5, 3, 10


def main(options: Options) -> None:
    """Print the errors, sizes and times, then how the Bouc-Wen models take larger inputs."""
    rows, overdriven = [], []
    for name in (name for name in GIVEN if name in options.sets):
        dataset, (keywords, seeds) = load(name), GIVEN[name]
        fits, seconds = zip(*(_fit(dataset, keywords, seed) for seed in range(seeds)), strict=True)
        scores = [list(score(dataset, fit.model.simulate).values()) for fit in fits]
        errors = dataset.scale * np.array(scores)
        sizes = np.median([(f.model.n_parameters, f.effective_parameters) for f in fits], axis=0)
        summaries = (" / ".join(map(cell, of(errors, axis=0))) for of in (np.median, np.max))
        call = ", ".join(f"{key}={value}" for key, value in keywords.items())
        figures = *summaries, *(round(size) for size in sizes), max(seconds)
        rows.append([f"{name} ({dataset.unit})", f"`{call}`", seeds, *figures])
        if name == "bouc_wen":
            overdriven = list(_overdriven(dataset, [fit.model for fit in fits]))
    header = ["Set", "Given", "Seeds", "Median", "Worst", "Parameters", "Effective"]
    print_table([*header, "Longest fit, CPU s"], rows)
    if overdriven:
        header = ["Bouc-Wen tests, amplitude ×", "Largest output, over the scaled training peak"]
        print_table([*header, "Provably bounded"], overdriven)


def _fit(dataset: Dataset, keywords: dict[str, int], seed: int) -> tuple[dn.Fit, float]:
    start = time.process_time()
    fit = dn.identify(dn.Record(*dataset.train[0]), **keywords, n_jobs=1, seed=seed)
    return fit, time.process_time() - start


def _overdriven(dataset: Dataset, models: list[dn.Model]) -> Iterator[list[object]]:
    peak, tests = np.abs(dataset.train[0][1]).max(), dataset.tests.values()
    bounded = f"{sum(model.is_bounded for model in models)} of {len(models)}"
    for gain in _OVERDRIVE:
        largest = max(np.abs(m.simulate(gain * test.u)).max() for m in models for test in tests)
        yield [f"{gain:g}", largest / (gain * peak), bounded]
