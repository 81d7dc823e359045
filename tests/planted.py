"""Models with known parameters, and a plain loop that runs them."""

import numpy as np

import decoupled_narx as dn
from benchmarks.planted import random_branch
from decoupled_narx.functions.basis import Basis
from decoupled_narx.functions.monomials import all_exponents

BASES = {
    "polynomial": Basis("polynomial", 5),
    "spline": Basis("spline", knots=4),
    "tanh": Basis("tanh"),
}
KINDS = [*BASES, "coupled"]


def planted_model(kind="polynomial", *, inputs=1, outputs=1, branches=3, noise=0, seed=0, **names):
    """A stable random model whose branches reach their tails when inputs have unit spread."""
    rng = np.random.default_rng(seed)
    lags = dn.Lags.of(2, 2, noise, n_inputs=inputs, n_outputs=outputs)
    m = len(lags)
    weight = np.where(lags.is_output | lags.is_noise, 0.3 / outputs, 1.0)
    A = rng.uniform(-1, 1, (outputs, m)) * weight
    if kind == "coupled":
        exponents = all_exponents(m, 2)
        coefficients = 0.01 * rng.normal(size=(outputs, len(exponents))) / outputs
        coefficients[:, 1 : m + 1] = A
        return dn.Model(lags, dn.Polynomial(exponents, coefficients, np.full(m, 0.1)), **names)
    functions = [random_branch(BASES[kind], rng, 0.15, 1.5) for _ in range(branches)]
    V, W = rng.normal(size=(m, branches)) * weight[:, None], rng.normal(size=(outputs, branches))
    f = dn.DecoupledFunction(V, W, functions, A, 0.1 * rng.normal(size=outputs))
    return dn.Model(lags, f, **names)


def planted_state_space(
    kind="polynomial", *, states=2, inputs=1, outputs=1, branches=2, seed=0, **names
):
    """A stable random model ``[x⁺; y] = f([x; u])``, whose states have about unit spread."""
    rng = np.random.default_rng(seed)
    m, n = states + inputs, states + outputs
    A = rng.normal(size=(n, m)) / np.sqrt(m)
    A[:states, :states] = 0.7 * np.linalg.qr(rng.normal(size=(states, states)))[0]
    if kind == "coupled":
        exponents = all_exponents(m, 2)
        coefficients = 0.01 * rng.normal(size=(n, len(exponents)))
        coefficients[:, 1 : m + 1] = A
        return dn.Model.from_state_space(dn.Polynomial(exponents, coefficients), states, **names)
    functions = [random_branch(BASES[kind], rng, 0.15, 1.5) for _ in range(branches)]
    V, W = rng.normal(size=(m, branches)) / np.sqrt(m), 0.5 * rng.normal(size=(n, branches))
    f = dn.DecoupledFunction(V, W, functions, A, 0.1 * rng.normal(size=n))
    return dn.Model.from_state_space(f, states, **names)


def plain_state_run(model, u, x=None):
    """The outputs (n, outputs) of a state-space model for the inputs u (n, inputs), from x."""
    states, y = model.lags.states, []
    x = np.zeros(states) if x is None else x
    for row in u:
        x, output = np.split(model.function(np.concatenate([x, row])), [states])
        y.append(output)
    return np.array(y)


def step(model, y, u, e, t):
    """The model's outputs at sample t, with zeros before the first sample."""
    lags = model.lags
    z = [
        signal[t - lag, channel] if t >= lag else 0.0
        for signal, channels in [(y, lags.outputs), (u, lags.inputs), (e, lags.noise)]
        for channel, own in enumerate(channels)
        for lag in own
    ]
    return model.function(z)


def plain_run(model, u, y_init=(), e=None):
    """The outputs (n, outputs) for the inputs u (n, inputs), driven by the innovations e."""
    y = np.zeros((len(u), model.lags.n_outputs))
    e = np.zeros_like(y) if e is None else e
    for t in range(len(u)):
        y[t] = y_init[t] if t < len(y_init) else step(model, y, u, e, t) + e[t]
    return y


def planted_record(model, samples=500, *, noise=0.0, seed=0):
    """A record of the model under white inputs, with white noise on the measured outputs."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=(samples, model.lags.n_inputs))
    y = model.simulate(u)
    return dn.Record(
        u,
        y + noise * rng.normal(size=y.shape),
        model.dt,
        input_names=model.input_names,
        output_names=model.output_names,
    )
