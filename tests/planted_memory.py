"""Models with memory elements, and plain loops that run them."""

import numpy as np
from scipy.integrate import solve_ivp

import decoupled_narx as dn
from benchmarks.planted import random_branch
from decoupled_narx.data.memory import BoucWenElement, PathLength, Peak, Stop
from decoupled_narx.functions.monomials import all_exponents
from tests.planted import BASES


def every_element(**driver):
    return [
        Stop(0.4, **driver),
        Stop(1.5, **driver),
        BoucWenElement(1.2, -0.4, 1.5, **driver),
        Peak("either", **driver),
        Peak("above", **driver),
        Peak("below", **driver),
        PathLength(20.0, **driver),
    ]


TWO_AXES = [
    Stop(0.7, input=1, origin=0.3),
    BoucWenElement(0.5, 1.0, 2.0, origin=-0.2),
    BoucWenElement(2.0, 0.0, 1.0, input=1, origin=0.3),
    Peak("below", origin=-0.2),
]
LOOPS = [Stop(0.4), Stop(1.5), BoucWenElement(1.2, -0.4, 1.5)]
LAGS = {
    "rate-independent": dn.Lags.of(0, 0, elements=every_element()),
    "elements alone": dn.Lags.of(0, [], elements=LOOPS),
    "viscous": dn.Lags.of(1, 1, elements=LOOPS, memory_lags=[[0], [0, 2], [1]]),
    "two axes": dn.Lags.of(
        2, [[0, 2], []], 1, n_inputs=2, n_outputs=2, elements=TWO_AXES, memory_lags=1
    ),
    "states": dn.Lags.of(1, 0, states=2, elements=LOOPS, memory_lags=1),
}


def planted_hysteresis(layout, kind="tanh", *, branches=2, seed=0, **options):
    """A stable random model on the lags of `layout`, for inputs of about unit spread."""
    lags, rng = LAGS.get(layout, layout), np.random.default_rng(seed)
    m, n = len(lags), lags.n_computed
    weight = np.where(lags.is_computed | lags.is_noise, 0.3 / n, 1.0)
    A = rng.uniform(0.3, 1, (n, m)) * rng.choice([-1, 1], (n, m)) * weight
    if kind == "coupled":
        exponents = all_exponents(m, 2)
        coefficients = 0.002 * rng.normal(size=(n, len(exponents)))
        coefficients[:, 1 : m + 1] = A
        return dn.Model(lags, dn.Polynomial(exponents, coefficients), **options)
    functions = [random_branch(BASES[kind], rng, 0.15, 1.5) for _ in range(branches)]
    V, W = 0.5 * rng.normal(size=(m, branches)) * weight[:, None], rng.normal(size=(n, branches))
    f = dn.DecoupledFunction(V, W, functions, A, 0.1 * rng.normal(size=n))
    return dn.Model(lags, f, **options)


def wandering(samples, inputs=1, seed=0):
    """Inputs with loops of many sizes and a hold, as (samples, inputs)."""
    rng, t = np.random.default_rng(seed), np.arange(samples)[:, None]
    u = sum(np.sin(rate * t + rng.uniform(0, 6, inputs)) for rate in (0.071, 0.23, 0.59))
    u[samples // 2 : samples // 2 + 5] = u[samples // 2]
    return u


def plain_follow(element, u):
    """The values of a virgin element along `u`, from its definition."""
    value, last, values = 0.0, element.origin, []
    for now in u:
        if isinstance(element, Stop):
            value = np.clip(value + now - last, -element.width, element.width)
        elif isinstance(element, PathLength):
            value = min(value + abs(now - last), element.limit)
        elif isinstance(element, Peak):
            away = now - element.origin
            value = max(value, {"above": away, "below": -away, "either": abs(away)}[element.side])
        elif now != last:
            value = _solve_bouc_wen(element, value, last, now)
        values.append(value)
        last = now
    return np.array(values)


def _solve_bouc_wen(element, z, start, end):
    def slope(_, z):
        shape = element.beta * np.sign(z * (end - start)) + element.gamma
        return 1 - np.abs(z) ** element.n * shape

    accuracy = {"rtol": 1e-8, "atol": 1e-10 * element.width, "max_step": 0.2 * element.width}
    return solve_ivp(slope, (start, end), [z], **accuracy).y[0, -1]


def plain_memory_run(model, u):
    """The outputs (n, outputs) under `u` (n, inputs), from rest at the elements' origins."""
    lags, pad = model.lags, model.lags.longest
    origins = np.zeros(lags.n_inputs)
    for element in lags.elements:
        origins[element.input] = element.origin
    u = np.vstack([np.tile(origins, (pad, 1)), u])
    m = np.column_stack([element.follow(u[:, element.input]) for element in lags.elements])
    x, y = np.zeros(lags.states), np.zeros((len(u), lags.n_outputs))
    for t in range(pad, len(u)):
        kinds = (y, lags.outputs), (u, lags.inputs), (m, lags.memory), (0 * y, lags.noise)
        z = [s[t - lag, i] for s, own in kinds for i, channel in enumerate(own) for lag in channel]
        x, y[t] = np.split(model.function([*x, *z]), [lags.states])
    return y[pad:]


def record_of(model, samples=300, *, noise=0.0, seed=0):
    """The model's run from the virgin state, with white noise on the measured outputs."""
    u = wandering(samples, model.lags.n_inputs, seed)
    y = model.simulate(u)
    return dn.Record(u, y + noise * np.random.default_rng(seed).normal(size=y.shape))
