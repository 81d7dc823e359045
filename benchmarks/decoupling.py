"""Decoupling of static maps: exact cases, planted problems, the cost of a step, and large sizes."""

import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

import decoupled_narx as dn
from benchmarks.section import Options, print_table
from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.monomials import all_exponents
from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.tensor.constrained import ConstrainedProblem
from decoupled_narx.tensor.decoupling import METHODS
from decoupled_narx.tensor.derivatives import derivative
from decoupled_narx.tensor.sample import Sample

EXACT_CASES = (
    dn.DecoupledFunction([[-2, 3], [-2, -1]], [[1, 2], [-3, -1]], [[1, -3, 2], [0, -1, 0, 1]]),
    dn.DecoupledFunction(
        [[1, 0, 0, 1], [0, 1, 0, -1], [-1, 2, 1, 0]],
        [[-2, 0, 1, 0], [1, 1, 0, 0], [-1, 0, 0, 1]],
        [[3, -3, 2], [0, -1, 0, 1], [0, -2, 1], [-5, 1]],
    ),
    dn.DecoupledFunction(
        [[1, 3, 0.5], [2, 1, 3]],
        [[3, 0.5, -1], [1, 2, 3]],
        [[0, 0, 0.5, 1], [0, 0, 1, 2], [0, 0, 3, 1]],
    ),
)
PLANTED_SEEDS = range(10_000, 10_100)
RECOVERED = 1e-8


def main(options: Options) -> None:
    """Print the six tables."""
    print_table(["Exact case", "Branches", "Error"], _exact_rows())
    header = ["Tool", "Recovered of 100", "Of the 20 with one output and r > m", "Median CPU s"]
    print_table(header, _planted_rows())
    header = ["Estimated from two branches", "Noise", "Two branches, of 10", "Most", "Median CPU s"]
    print_table(header, _estimated_rows())
    header = ["Degree of the branches", "Step, CPU ms", "Forming the Jacobian, CPU ms", "Ratio"]
    print_table(header, map(_step_row, (3, 8)))
    print_table(["m = 30, r = 20, N = 20,000", "Error", "CPU s", "Peak MB"], _large_rows())
    print_table(["One start of 30 steps, m = 11, r = 10, N = 1,000", "CPU ms"], _start_rows())


def planted_problem(seed: int) -> dn.DecoupledFunction:
    """2–10 inputs, 1–5 outputs, degree 3–6 and 2 to m + 3 branches, all drawn evenly.

    Every fifth problem has one output and one to three more branches than inputs.
    """
    rng = np.random.default_rng(seed)
    m, n, degree = rng.integers(2, 11), rng.integers(1, 6), rng.integers(3, 7)
    n, r = (1, m + rng.integers(1, 4)) if seed % 5 == 0 else (n, rng.integers(2, m + 4))
    return _random_map(m, n, r, degree, rng)


def estimated_problem(seed: int, noise: float, lags: int = 2) -> tuple[dn.Model, dn.Model]:
    """A model with two cubic branches, and the coupled cubic that is fitted to 1,500 samples of it.

    Its input is white within ±1. The sensor's `noise` is relative to the output's spread.
    """
    rng, regressors = np.random.default_rng(seed), dn.Lags.of(lags, lags)
    weight = np.where(regressors.is_output, 0.3, 1.0)
    while True:
        V = rng.normal(size=(len(weight), 2)) * weight[:, None]
        curves = rng.choice([-1, 1], (2, 2)) * rng.uniform(0.1, 0.2, (2, 2))
        branches = [[0, 0, *curve] for curve in curves]
        A = [rng.uniform(-0.7, 0.7, len(weight)) * weight]
        f = dn.DecoupledFunction(V / np.linalg.norm(V, axis=0), [[1, 1]], branches, A)
        model, u = dn.Model(regressors, f), rng.uniform(-1, 1, 1500)
        try:
            y = model.simulate(u)
        except dn.DivergenceError:
            continue
        record = dn.Record(u, y + noise * y.std() * rng.normal(size=len(y)))
        return model, dn.fit_coupled(record, output_lags=lags, input_lags=lags)


def _random_map(
    m: int, n: int, r: int, degree: int, rng: np.random.Generator
) -> dn.DecoupledFunction:
    V, W = rng.normal(size=(m, r)), rng.normal(size=(n, r))
    return dn.DecoupledFunction(V, W, list(rng.normal(size=(r, degree + 1))))


def _random_cubic(m: int, rng: np.random.Generator) -> dn.Polynomial:
    exponents = all_exponents(m, 3)
    return dn.Polynomial(exponents, rng.normal(size=len(exponents)))


def _error(f: dn.DecoupledFunction, found: Callable[[Array], Array]) -> float:
    """The relative RMS error at points that no fit has seen."""
    z = np.random.default_rng(99).uniform(-1, 1, (1000, f.n_inputs))
    return float(np.sqrt(np.mean(((found(z) - f(z)) / f(z).std(axis=0)) ** 2)))


def _exact_rows() -> Iterator[list[object]]:
    for number, f in enumerate(EXACT_CASES, start=1):
        found = dn.decouple(f.expand(), len(f.branches)).function
        yield [number, len(f.branches), _error(f, found)]


def _estimated_rows() -> Iterator[list[object]]:
    calls: dict[str, Callable[[dn.Model], dn.Decoupling]] = {
        "The model": dn.decouple,
        "Its polynomial, at the model's points": lambda model: dn.decouple(
            model.function, points=model.sample_points(1000, 0)
        ),
        "Its polynomial, in the cube": lambda model: dn.decouple(model.function),
    }
    for name, call in calls.items():
        for noise in 0.01, 0.1:
            ranks, seconds = [], []
            for seed in PLANTED_SEEDS[:10]:
                coupled = estimated_problem(seed, noise)[1]
                start = time.process_time()
                ranks.append(len(call(coupled).function.branches))
                seconds.append(time.process_time() - start)
            yield [name, f"{noise:.0%}", ranks.count(2), max(ranks), float(np.median(seconds))]


def _planted_rows() -> Iterator[list[object]]:
    def ours(f: dn.Polynomial, r: int, **options: str) -> dn.DecoupledFunction:
        return dn.decouple(f, r, **options).function

    tools = {
        "`decouple(f, r)`": ours,
        "`decouple(f)`": lambda f, r: dn.decouple(f).function,
        **{f'`method="{name}"`': partial(ours, method=name) for name in METHODS[:-1]},
        **{
            f'`method="hessian", solver="{name}"`': partial(ours, method="hessian", solver=name)
            for name in ("als", "als-lm")
        },
        "`parafac`, defaults": _parafac,
        "`parafac`, 2,000 iterations": partial(_parafac, n_iter_max=2000, tol=0),
    }
    problems = [(f, f.expand()) for f in map(planted_problem, PLANTED_SEEDS)]
    for name, tool in tools.items():
        recovered, seconds = [], []
        for f, coupled in problems:
            start, r = time.process_time(), len(f.branches)
            found = tool(coupled, r)
            seconds.append(time.process_time() - start)
            recovered.append(len(found.branches) <= r and _error(f, found) <= RECOVERED)
        yield [name, sum(recovered), sum(recovered[::5]), float(np.median(seconds))]


def _parafac(f: dn.Polynomial, r: int, **options: float) -> dn.DecoupledFunction:
    """TensorLy's W and V from the Jacobians (Hessians for one output), then least squares."""
    from tensorly.cp_tensor import cp_normalize
    from tensorly.decomposition import parafac

    m, n = f.n_inputs, f.n_outputs
    z = np.random.default_rng(0).uniform(-1, 1, (400, m))
    tensor = dn.jacobian_tensor(f, z) if n > 1 else dn.hessian_tensor(f, z)[0]
    init = "svd" if r <= tensor[..., 0].size else "random"  # its default start fails past that
    try:
        with warnings.catch_warnings(action="ignore"):
            W, V, _ = cp_normalize(parafac(tensor, r, init=init, random_state=0, **options)).factors
    except np.linalg.LinAlgError:
        return dn.DecoupledFunction.affine(np.zeros((n, m)))
    if n == 1:  # the first factor of the Hessians is V again
        W = np.ones((1, r))
    powers = (z @ V)[:, :, None] ** np.arange(f.degree + 1)
    design = np.einsum("oi,kip->koip", W, powers).reshape(len(z) * n, -1)
    coefficients = np.linalg.lstsq(design, f(z).ravel())[0]
    return dn.DecoupledFunction(V, W, list(coefficients.reshape(r, -1)))


def _step_row(degree: int) -> list[object]:
    """One whole step on the Hessians of a cubic at m = 11, r = 10 and N = 4,000, done both ways."""
    rng = np.random.default_rng(0)
    m, r, z = 11, 10, rng.normal(size=(4000, 11))
    f = _random_cubic(m, rng)
    sample = Sample.of(z, partial(derivative, f, z), 0, [2])
    problem = ConstrainedProblem(sample.points, sample.targets, Basis("polynomial", degree))
    fit = problem.evaluate(problem.start(np.ones((r, 1)), rng.normal(size=(r, m))).ravel())
    metric = fit.linearize(0.0).metric

    def structured() -> Array:
        return problem.evaluate(fit.x).linearize(0.0).step(0.1)[0]

    def explicit() -> Array:
        jacobian, residual = _hessian_jacobian(problem, fit.x)
        return NormalEquations(jacobian @ jacobian.T, jacobian @ residual, metric).step(0.1)[0]

    np.testing.assert_allclose(structured(), explicit(), atol=1e-8)
    fast, slow = _best_seconds(structured, 30), _best_seconds(explicit, 5)
    return [degree, 1e3 * fast, 1e3 * slow, slow / fast]


def _hessian_jacobian(problem: ConstrainedProblem, x: Array) -> tuple[Array, Array]:
    """The transposed Jacobian (unknowns, N·m²) and the residual of a one-output Hessian fit."""
    z, basis, tensor = problem.points, problem.basis, problem.targets[0].tensor
    (count, m), (_, lines, coefficients) = z.shape, problem.split(x)
    residual = tensor.span @ tensor.rows
    jacobian = np.empty((len(lines), m + 2 + len(basis), count, m * m))
    for rows, line, c in zip(jacobian, lines, coefficients, strict=True):
        v, s = line[:-1], z @ line[:-1] + line[-1]
        members = basis.matrix(s, 2) / tensor.size
        h, slope = members @ c, basis.matrix(s, 3) @ c / tensor.size
        moves = np.column_stack([h, slope[:, None] * z, slope, members])
        np.multiply(moves.T[:, :, None], np.outer(v, v).ravel(), out=rows)
        turns = rows[1 : m + 1].reshape(m, count, m, m)
        for j in range(m):
            turns[j, :, j] += np.outer(h, v)
            turns[j, :, :, j] += np.outer(h, v)
        residual -= rows[0]
    return jacobian.reshape(len(x), -1), residual.ravel()


def _best_seconds(run: Callable[[], object], repeats: int) -> float:
    marks = [time.process_time()]
    for _ in range(repeats):
        run()
        marks.append(time.process_time())
    return float(np.diff(marks).min())


def _start_rows() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    f, z = _random_cubic(11, rng), rng.normal(size=(1000, 11))
    for name in METHODS:
        run = partial(dn.decouple, f, 10, points=z, method=name, restarts=1, max_iterations=30)
        yield [name, 1e3 * _best_seconds(run, 5)]


def _large_rows() -> Iterator[list[object]]:
    context = multiprocessing.get_context("forkserver")  # a spawned process inherits our peak
    for name, planted, degree in (
        ("Planted quartic, 46,376 terms", True, 4),
        ("Random cubic", False, 3),
        ("Random cubic, branches of degree 8", False, 8),
    ):
        with ProcessPoolExecutor(1, context) as fresh:
            yield [name, *fresh.submit(_large, planted, degree).result()]


def _large(planted: bool, degree: int) -> tuple[float, float, float]:
    """The error, and the CPU time and peak memory of the whole process."""
    import resource

    rng = np.random.default_rng(0)
    f = _random_map(30, 1, 20, degree, rng).expand() if planted else _random_cubic(30, rng)
    error = dn.decouple(f, 20, points=rng.normal(size=(20_000, 30)), degree=degree).error
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return error, time.process_time(), peak / (1e6 if sys.platform == "darwin" else 1e3)
