"""Levenberg–Marquardt on problems with known minima, and each reason for stopping."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from decoupled_narx.optimize.equations import NormalEquations
from decoupled_narx.optimize.solver import Point, Status, levenberg_marquardt

START = np.array([-1.2, 1.0])


def point(x, residual, jacobian):
    equations = NormalEquations(jacobian.T @ jacobian, jacobian.T @ residual)
    return Point(x, residual @ residual, lambda: equations)


def rosenbrock(x):
    residual = np.array([10 * (x[0] ** 2 - x[1]), 1 - x[0]])
    return point(x, residual, np.array([[-20 * x[0], 10], [1, 0]]))


@given(st.floats(-5, 5), st.floats(-5, 5), st.integers(-5, 5))
def test_rosenbrock_is_solved_from_any_start_in_any_units(a, b, decade):
    unit = np.array([1, 10.0**decade])

    def rescaled(x):
        found = rosenbrock(x * unit)
        e = found.linearize()
        scaled = NormalEquations(e.gram * np.outer(unit, unit), e.gradient * unit)
        return Point(x, found.cost, lambda: scaled)

    solution = levenberg_marquardt(rescaled, [a, b] / unit, target=1e-24)
    assert solution.status is Status.CONVERGED
    assert_allclose(solution.value * unit, 1, atol=1e-9)
    assert (np.diff(solution.history) < 0).all()
    assert solution.cost == rescaled(solution.value).cost


@pytest.mark.parametrize("duplicate", [False, True])
def test_a_linear_problem_ends_at_its_least_squares_solution(duplicate):
    rng = np.random.default_rng(0)
    J, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    J = np.c_[J, J[:, 0], np.zeros(30)] if duplicate else J
    solution = levenberg_marquardt(lambda x: point(x, y - J @ x, J), np.zeros(J.shape[1]))
    assert solution.status is Status.CONVERGED
    assert_allclose(solution.value, np.linalg.lstsq(J, y)[0], atol=1e-6)


def test_it_converges_at_the_first_cost_below_the_target():
    solution = levenberg_marquardt(rosenbrock, START, target=0.5)
    assert solution.status is Status.CONVERGED
    assert solution.history[-2] > 0.5 >= solution.cost


def test_it_converges_once_steps_gain_less_than_the_tolerance():
    def raised(x):
        return replace(rosenbrock(x), cost=rosenbrock(x).cost + 100)

    loose, tight = (levenberg_marquardt(raised, START, tolerance=t) for t in (1e-2, 1e-12))
    assert loose.status is tight.status is Status.CONVERGED
    assert loose.history[-4] - loose.cost < 3e-2 * loose.cost
    assert loose.cost > 100.1 > tight.cost == pytest.approx(100)


@pytest.mark.parametrize("steps", [0, 1, 5, 12])
def test_a_run_that_meets_its_iteration_limit_can_be_continued(steps):
    first = levenberg_marquardt(rosenbrock, START, max_iterations=steps)
    assert (first.status, len(first.history)) == (Status.ITERATION_LIMIT, steps + 1)
    second = levenberg_marquardt(rosenbrock, first.value, damping=first.damping)
    assert second.value == pytest.approx([1, 1])
    if first.damping < 1:  # a heavier damping is not handed on
        assert first.history + second.history[1:] == levenberg_marquardt(rosenbrock, START).history


@pytest.mark.parametrize("status", [Status.TIME_LIMIT, Status.INTERRUPTED])
def test_a_monitor_stops_it_at_the_best_point_so_far(status):
    solution = levenberg_marquardt(rosenbrock, START, monitor=iter([None, None, status]).__next__)
    two_steps = levenberg_marquardt(rosenbrock, START, max_iterations=2)
    assert solution.status is status
    assert_array_equal(solution.value, two_steps.value)


@pytest.mark.parametrize("cost", [np.inf, np.nan])
def test_a_start_that_cannot_be_evaluated_has_diverged(cost):
    solution = levenberg_marquardt(lambda x: Point(x, cost, pytest.fail), START)
    assert solution.status is Status.DIVERGED
    assert_array_equal(solution.value, START)


def test_a_step_that_cannot_be_evaluated_is_shortened():
    tried = []

    def logarithm(x):
        tried.append(x[0])
        return point(x, -np.log(x), 1 / x[None])

    assert levenberg_marquardt(logarithm, np.array([50.0])).value == pytest.approx(1)
    assert tried[1] < 0


def test_it_goes_on_from_the_point_as_the_problem_adjusted_it():
    def on_the_circle(x):
        x = x / np.linalg.norm(x)
        return point(x, [3, 4] - x, np.eye(2))

    solution = levenberg_marquardt(on_the_circle, START, tolerance=1e-14)
    assert_allclose(solution.value, [0.6, 0.8], atol=1e-6)
