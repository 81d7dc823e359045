"""Training under noise: multiple shooting, noise models, term selection, and the Chen system."""

import time
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

import decoupled_narx as dn
from benchmarks.section import Options, print_table
from decoupled_narx.base.arrays import Array
from decoupled_narx.fitting.objective import ONE_STEP
from decoupled_narx.functions.monomials import all_exponents
from decoupled_narx.starts.polynomial import TermRegression
from decoupled_narx.starts.terms import SELECTIONS

FIRST_SEED = 10_000
# (σ_v, σ_w): Ribeiro and Aguirre's free-run MSE after one-step and after free-run training.
CHEN = {(0.1, 0.5): (0.387, 0.062), (1.0, 0.0): (0.36, 0.78), (0.0, 1.0): (0.58, 0.13)}
FAMILIES = {"polynomial": {"degree": 3}, "spline": {"knots": 3}, "tanh": {"basis": "tanh"}}


def main(options: Options) -> None:
    """Print the six tables."""
    header = ["Output noise", "Single: best error", "Single: median", "Multiple: worst error"]
    print_table(header, map(_logistic_row, (0.0, 0.02)))
    print_table(["Samples", "CPU ms per step"], map(_cost_row, (1_000, 10_000, 100_000)))
    header = ["Branches", "NARMAX: median", "NARMAX: worst", "NARX: median", "Largest pole"]
    print_table(header, map(_narmax_row, FAMILIES))
    print_table(["Input", "Noise", "Forward: exact of 100", "l1: exact of 100"], _sparse_rows())
    header = ["Sensor noise", "One-step terms: exact of 100", "After exchanges: exact of 100"]
    print_table([*header, "Median CPU s"], map(_exchange_row, (0.02, 0.05, 0.1)))
    header = ["σ_v", "σ_w", "One-step", "Published", "Free-run", "Published", "`loss` unset"]
    header += ["Chose free-run, of 12", "Diverged, of 36", "CPU s, unset"]
    print_table(header, map(_chen_row, CHEN))


def driven(model: dn.Model, u: Array, e: Array) -> dn.Record:
    """The record of a model with one input and one output, from rest, under the innovations e."""
    lags, first = model.lags, model.lags.longest
    signals = np.pad(np.column_stack([0 * u, u, e]), [(first, 0), (0, 0)])
    for t in range(first, len(signals)):
        signals[t, 0] = model.function(signals[t - lags.delay, lags.channel])[0] + signals[t, 2]
    return dn.Record(u, signals[first:, 0])


def logistic_model(theta: float) -> dn.Model:
    """y(t) = θ y(t-1) − θ y(t-1)², whose two coefficients are then fitted separately."""
    return dn.Model(dn.Lags.of(1, 0, n_inputs=0), dn.Polynomial([[1], [2]], [theta, -theta]))


def two_branches(family: str, seed: int, *, noise_lag: bool = False) -> dn.Model:
    """A stable model in y(t-1), u(t-1) and u(t-2), and perhaps e(t-1), for inputs within ±1.

    The family "spline" gets cubics, which a spline holds exactly.
    """
    V = np.array([[0.3, -0.3], [1, 0.4], [0.3, -1], [0.3, -0.2]])
    V += 0.1 * np.random.default_rng(seed).normal(size=V.shape)
    branches = [dn.Branch([0, 0, 0.2, -0.2]), dn.Branch([0, 0, -0.3, 0.15])]
    if family == "tanh":
        units = (0.8, 0.3, 0.4), (-0.6, -0.2, 0.5)
        branches = [dn.Branch([0, a], center, scale, 0, 0, "tanh") for a, center, scale in units]
    lags = dn.Lags.of(1, [1, 2], int(noise_lag))
    A = [[0.3, 0.5, 0.2, 0.6][: len(lags)]]
    return dn.Model(lags, dn.DecoupledFunction(V[: len(lags)], [[1, 1]], branches, A, [0]))


def narmax_fit(family: str, seed: int, noise_lags: int = 1) -> tuple[dn.Model, float]:
    """A fit to a planted NARMAX system, and its one-step RMSE on new data over the innovation's."""
    rng = np.random.default_rng(seed)
    u, e = rng.uniform(-1, 1, 4000), rng.normal(0, 0.1, 4000)
    record = driven(two_branches(family, seed, noise_lag=True), u, e)
    lags = {"output_lags": 1, "input_lags": [1, 2], "noise_lags": noise_lags}
    options = FAMILIES[family] | {"loss": "prediction", "n_jobs": 1}
    model = dn.identify(record[:2000], branches=2, **lags, **options).model
    errors = (record.y - model.predict(record))[2000:]
    return model, float(np.linalg.norm(errors) / np.linalg.norm(e[2000:]))


def sparse_problem(seed: int, noise: float, pole: float = 0.0) -> tuple[dn.Model, dn.Record]:
    """5 of the 120 terms up to degree 3 in y(t-1)…y(t-3) and u(t)…u(t-3), and 500 samples.

    The input is uniform noise through a low-pass filter with this `pole`, scaled to ±1. Models
    are drawn until the output stays within ±3 and has a standard deviation of at least 0.1.
    """
    rng, exponents = np.random.default_rng(seed), all_exponents(7, 3)
    while True:
        terms = exponents[np.sort(rng.choice(len(exponents), 5, replace=False))]
        weights = rng.choice([-1, 1], 5) * rng.uniform(0.3, 0.8, 5)
        model = dn.Model(dn.Lags.of(3, 3), dn.Polynomial(terms, weights))
        u = lfilter([1], [1, -pole], rng.uniform(-1, 1, 500))
        try:
            with np.errstate(over="raise", invalid="raise"):
                record = driven(model, u / np.abs(u).max(), rng.normal(0, noise, 500))
        except FloatingPointError, ValueError:  # it diverged
            continue
        if np.abs(record.y).max() < 3 and record.y.std() > 0.1:
            return model, record


def oscillator_problem(seed: int, noise: float) -> tuple[dn.Model, dn.Record]:
    """A resonance driven by u(t-1), with 2 of the 50 nonlinear terms up to degree 3 in lags 0–2.

    There are 2,000 samples. The input is low-pass noise, with a pole at 0.8, and the sensor's
    `noise` is relative to the output's spread. Models are drawn until the output stays within ±6.
    """
    rng, exponents = np.random.default_rng(seed), all_exponents(5, 3)
    while True:
        radius, angle = rng.uniform(0.8, 0.97), rng.uniform(0.3, 1.0)
        a1, a2 = 2 * radius * np.cos(angle), -(radius**2)
        u = lfilter([1], [1, -0.8], rng.normal(size=2000))
        u /= u.std()
        gain = 1 / lfilter([0, 1], [1, -a1, -a2], u).std()
        nonlinear = np.sort(rng.choice(np.arange(6, len(exponents)), 2, replace=False))
        weights = gain * rng.choice([-1, 1], 2) * rng.uniform(0.03, 0.15, 2)
        f = dn.Polynomial(exponents[[1, 2, 4, *nonlinear]], [a1, a2, gain, *weights])
        model = dn.Model(dn.Lags.of(2, 2), f)
        try:
            y = model.simulate(u)
        except dn.DivergenceError:
            continue
        if np.abs(y).max() < 6:
            return model, dn.Record(u, y + noise * y.std() * rng.normal(size=len(y)))


def one_step_terms(record: dn.Record, lags: dn.Lags, terms: int) -> dn.Model:
    """The terms up to degree 3 that forward selection keeps by the one-step error alone."""
    regression = TermRegression.of(ONE_STEP.segments([record], lags), 3)
    return dn.Model(lags, regression.solve(regression.select("forward", terms)))


def named_terms(model: dn.Model) -> set[frozenset[tuple[str, int]]]:
    """Each term as its (regressor, power) pairs, which do not change if unused lags are dropped."""
    names = model.regressor_names
    return {
        frozenset((name, power) for name, power in zip(names, powers, strict=True) if power)
        for powers in model.function.exponents.tolist()
    }


def _logistic_row(noise: float) -> list[object]:
    record = dn.systems.logistic_map(output_noise=noise, seed=FIRST_SEED)

    def error(start: float, shooting: bool) -> float:
        found = dn.refine(logistic_model(start), record, shooting=shooting).model.function
        return np.abs(np.abs(found.coefficients) - 3.78).max()

    starts = np.linspace(3.2, 3.9, 15)
    single, multiple = (np.array([error(s, way) for s in starts]) for way in (False, True))
    return [f"{value:.2g}" for value in (noise, single.min(), np.median(single), multiple.max())]


def _cost_row(samples: int) -> list[object]:
    record = dn.systems.logistic_map(samples, output_noise=0.01, seed=FIRST_SEED)
    start = time.process_time()
    fit = dn.refine(logistic_model(3.2), record, shooting=True)
    return [f"{samples:,}", 1e3 * (time.process_time() - start) / len(fit.history)]


def _narmax_row(family: str) -> list[object]:
    seeds = range(FIRST_SEED, FIRST_SEED + 10)
    models, ratios = zip(*(narmax_fit(family, seed) for seed in seeds), strict=True)
    plain = [narmax_fit(family, seed, noise_lags=0)[1] for seed in seeds]
    pole = max(abs(model.function.A[0, -1]) for model in models)
    figures = np.median(ratios), max(ratios), np.median(plain)
    return [family, *(f"{100 * (ratio - 1):+.1f}%" for ratio in figures), f"{pole:.2f}"]


def _sparse_rows() -> Iterator[list[object]]:
    for name, pole, noise in ("white", 0, 0), ("white", 0, 0.01), ("low-pass", 0.8, 0.01):
        exact = dict.fromkeys(SELECTIONS, 0)
        for seed in range(FIRST_SEED, FIRST_SEED + 100):
            model, record = sparse_problem(seed, noise, pole)
            for selection in exact:
                found = dn.fit_coupled(record, output_lags=3, input_lags=3, selection=selection)
                exact[selection] += named_terms(found) == named_terms(model)
        yield [name, f"{noise:g}", *exact.values()]


def _exchange_row(noise: float) -> list[object]:
    exact, seconds = np.zeros(2, dtype=int), []
    for seed in range(FIRST_SEED, FIRST_SEED + 100):
        model, record = oscillator_problem(seed, noise)
        start = time.process_time()
        after = dn.fit_coupled(record, output_lags=2, input_lags=2, terms=5)
        seconds.append(time.process_time() - start)
        before = one_step_terms(record, model.lags, 5)
        exact += [named_terms(found) == named_terms(model) for found in (before, after)]
    return [f"{noise:.0%}", *exact.tolist(), float(np.median(seconds))]


def _chen_row(noise: tuple[float, float]) -> list[object]:
    """The median over 12 data sets of the free-run MSE on a noise-free test, for each loss."""
    structure = {"output_lags": 2, "input_lags": [1, 2], "branches": 10, "basis": "tanh"}

    def measured(seed: int, loss: str | None) -> tuple[float, bool, float]:
        record = dn.systems.chen(process_noise=noise[0], output_noise=noise[1], seed=seed)
        test, start = dn.systems.chen(seed=FIRST_SEED + seed), time.process_time()
        model = dn.identify(record, loss=loss, n_jobs=1, progress=False, **structure).model
        seconds = time.process_time() - start
        try:
            error = dn.rmse(test.y, model.simulate(test.u)) ** 2
        except dn.DivergenceError:
            error = np.inf
        return error, model.loss == "simulation", seconds

    seeds, losses = range(FIRST_SEED, FIRST_SEED + 12), ("prediction", "simulation", None)
    results = np.array([[measured(seed, loss) for seed in seeds] for loss in losses])
    (one_step, free_run, unset), published = np.median(results[:, :, 0], axis=1), CHEN[noise]
    pairs = one_step, f"{published[0]:g}", free_run, f"{published[1]:g}"
    chosen, seconds = int(results[2, :, 1].sum()), np.median(results[2, :, 2])
    diverged = np.isinf(results[:, :, 0]).sum()
    return [*(f"{sigma:g}" for sigma in noise), *pairs, unset, chosen, diverged, seconds]
