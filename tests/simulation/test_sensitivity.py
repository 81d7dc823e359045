from dataclasses import replace

import numpy as np
import pytest

import decoupled_narx as dn
from decoupled_narx.data.memory import Peak
from decoupled_narx.fitting.coupled_parameters import CoupledParameters
from decoupled_narx.fitting.frame import Frame
from decoupled_narx.fitting.parameters import DecoupledParameters
from decoupled_narx.simulation import segments, squared_error
from decoupled_narx.simulation.squared_error import SquaredError
from tests.planted import BASES, KINDS, planted_model, planted_record
from tests.planted_memory import LOOPS, planted_hysteresis


def with_states(model, states):
    """`model` with its first outputs hidden, and read at lag 1 alone."""
    lags = model.lags
    hidden = lags.source < states
    keep = ~((lags.is_output & hidden & (lags.delay > 1)) | (lags.is_noise & hidden))
    f = model.function
    if f.kind == "coupled":
        terms = ~f.exponents[:, ~keep].any(axis=1)
        f = dn.Polynomial(f.exponents[terms][:, keep], f.coefficients[:, terms], f.center[keep])
    else:
        f = f.substitute(np.eye(len(lags))[:, keep])
    return dn.Model(dn.Lags(lags.outputs[states:], lags.inputs, lags.noise[states:], states), f)


def problem(kind, layout, outputs, states, memory):
    noise = 2 if layout == "noise" else 0
    model = planted_model(kind, outputs=states + outputs, noise=noise, branches=2)
    model = with_states(model, states)
    if memory:
        lags = model.lags.with_elements([*LOOPS[1:], Peak()], (0, 1))
        model = planted_hysteresis(lags, kind)
    records = [planted_record(model, n, noise=0.2, seed=n) for n in (47, 30)]
    y = records[0].y.copy()
    y.flat[20 * outputs] = np.nan
    records[0] = dn.Record(records[0].u, y)
    measured = segments.one_step(records, model.lags)
    laid_out = {
        "one-step": lambda: measured,
        "noise": lambda: measured,
        "k-step": lambda: segments.k_step(
            measured.signals, model.lags, segments.find_reachable(measured, 3), 3
        ),
        "free run": lambda: segments.free_run(records, model.lags),
        "observer": lambda: replace(segments.free_run(records, model.lags), observer_gain=0.2),
        "shooting": lambda: segments.free_run(records, model.lags, 7),
        "single samples": lambda: segments.free_run(records, model.lags, 1),
    }[layout]()
    points = np.random.default_rng(0).normal(size=(200, len(model.lags)))
    scale = np.resize([2.0, 0.5, 1.3], states + outputs)
    if kind == "coupled":
        parameters = CoupledParameters.of(model.function, points, scale)
        theta = np.zeros(len(parameters))
    else:
        frame = Frame.of(points, model.lags, scale, ())
        parameters = DecoupledParameters(frame, BASES[kind], 2)
        theta = parameters.encode(model.function)
    error = SquaredError(
        laid_out, parameters, states > 0 or (laid_out.free and layout != "k-step"), 3.0
    )
    return error, np.concatenate([theta, np.random.default_rng(1).normal(0, 0.1, error.n_states)])


@pytest.mark.parametrize(
    "layout", ["one-step", "noise", "k-step", "free run", "observer", "shooting", "single samples"]
)
@pytest.mark.parametrize(
    ("kind", "outputs", "states", "memory"),
    [
        *((kind, 2, 0, False) for kind in KINDS),
        ("polynomial", 1, 0, False),
        ("spline", 2, 3, False),
        ("coupled", 1, 1, False),
        ("tanh", 2, 0, True),
        ("polynomial", 1, 2, True),
    ],
)
def test_step_matches_one_from_finite_differences(
    kind, layout, outputs, states, memory, monkeypatch
):
    if states and layout == "k-step":
        pytest.skip("hidden states are not trained k steps ahead")
    monkeypatch.setattr(squared_error, "_BLOCK_ENTRIES", 1)
    error, x = problem(kind, layout, outputs, states, memory)

    def residuals(x):
        done = error.run(x)
        return np.nan_to_num(np.append(error.errors(done), error.mismatch(done)))

    J = np.transpose([residuals(x - h) - residuals(x + h) for h in 1e-6 * np.eye(len(x))]) / 2e-6
    point, r = error(x), residuals(x)
    equations = point.linearize()
    step, promised = equations.step(0.1)
    # The shared unknowns are damped by their diagonal once the states are eliminated.
    gram, p = J.T @ J, len(error.parameters)
    gram[p:, p:] += 0.1 * np.diag(gram.diagonal()[p:])
    reduced = gram[:p, :p] - gram[:p, p:] @ np.linalg.solve(gram[p:, p:], gram[p:, :p])
    gram[:p, :p] += 0.1 * np.diag(reduced.diagonal())
    assert point.cost == pytest.approx(r @ r)
    np.testing.assert_allclose(gram @ step, J.T @ r, atol=1e-5)
    assert promised == pytest.approx(r @ r - np.sum((r - J @ step) ** 2), rel=1e-5)


@pytest.mark.parametrize("kind", BASES)
def test_parameters_reproduce_the_map_short_of_the_levelling(kind):
    model = planted_model(kind, outputs=2)
    z = 0.2 * np.random.default_rng(0).normal(size=(100, len(model.lags)))
    parameters = DecoupledParameters(Frame.of(z, model.lags, np.ones(2), ()), BASES[kind], 3)
    again = parameters.function(parameters.encode(model.function))
    np.testing.assert_allclose(again(z), model.function(z), atol=1e-11)
