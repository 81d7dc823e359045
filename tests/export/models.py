"""Models that are hard to write down, each with inputs and first outputs to run it on."""

from dataclasses import replace

import numpy as np

import decoupled_narx as dn
from decoupled_narx.simulation.ranges import measure_coverage
from tests.planted import KINDS, planted_model, planted_state_space
from tests.planted_memory import planted_hysteresis, wandering

NAMES = {
    "input_names": ("a*/b /* ??/", "x_1 [m/s²]\n\\"),
    "output_names": ("<b>$5% & #{θ}^~", "=1+1"),
}

# Text that would end a comment, a string or an attribute. Two names are alike once escaped.
HOSTILE = {
    "input_names": ("a\nerror('run')", "a\\nerror('run')", "%{", "\r\x00\x1b\t\u2028\ud800\uffff"),
    "output_names": ("*/ #error run /*\\", "\"/><x a='&amp;]]>", "Δθ 温度 ${name} {0}"),
    "units": {"%{": "\n%}\nerror('run')", "Δθ 温度 ${name} {0}": '°C "<&>" */ \x07'},
    "time_unit": "<cycle>...\n*/",
}


def covered(model, u, y_init=None):
    """`model` as if it had been fitted to its own run under `u`."""
    trace = model.trace(dn.Record(u, model.simulate(u, y_init)))
    return replace(model, coverage=measure_coverage(model.function, trace))


def _run(model, level=0.0):
    u = level + 2 * np.random.default_rng(0).normal(size=(150, model.lags.n_inputs))
    return model, u, np.full((model.lags.longest, model.lags.n_outputs), level + 0.3)


def _offset(kind, level=1e5):
    model = planted_model(kind)
    f = model.function
    if kind == "coupled":
        constant = level * ~f.exponents.any(axis=1)
        f = dn.Polynomial(f.exponents, f.coefficients + constant, f.center + level)
    else:
        f = f.substitute(np.eye(f.n_inputs), -level)
        f = dn.DecoupledFunction(f.V, f.W, f.branches, f.A, f.c + level)
    return _run(replace(model, function=f), level)


def _oversampled():
    """A resonance with 600 samples a cycle, damped by a branch of the difference of outputs."""
    radius, angle = 0.9995123456789, 0.0104567891234
    A = [[2 * radius * np.cos(angle), -(radius**2), 1.23456789e-4]]
    damper = dn.Branch([0, -1e-5, 0, -1e-5, 0, 1e-6], 0.0, 0.004, 1.0, 0.5)
    f = dn.DecoupledFunction([[1], [-0.99998765], [0]], [[1]], [damper], A)
    u = np.sin(0.01 * np.arange(600))[:, None]
    return dn.Model(dn.Lags.of(2, [1]), f), u, np.full((2, 1), 0.3)


def _with_lags(model, *lags, **channels):
    return replace(model, lags=dn.Lags.of(*lags, **channels))


def _small(lags, *arguments):
    return _run(dn.Model(lags, dn.DecoupledFunction(*arguments)))


def mixed_model(**options):
    """Two hidden states beside output, input and noise lags."""
    lags, rng = dn.Lags.of(2, 1, 1, states=2), np.random.default_rng(0)
    A = [
        [0.6, -0.4, 0.1, 0.0, 1.0, 0.2, 0.3],
        [0.4, 0.6, 0.0, -0.1, -0.3, 0.5, 0.1],
        [0.5, 0.3, 0.3, -0.2, 0.4, 0.1, 0.2],
    ]
    V, W = 0.4 * rng.normal(size=(7, 1)), rng.normal(size=(3, 1))
    branches = planted_model("tanh", branches=1).function.branches
    return dn.Model(lags, dn.DecoupledFunction(V, W, branches, A, [0.1, 0, -0.2]), **options)


def _run_with_states(model):
    """A run whose first outputs are enough to estimate hidden states that are not zero."""
    _, u, _ = _run(model)
    return model, u, model.simulate(u).reshape(len(u), -1)[:12] + 0.01


def _run_with_memory(layout, kind, **options):
    """A run that holds still for a while, and also jumps far past the elements' widths."""
    model = planted_hysteresis(layout, kind, branches=1, **options)
    u = wandering(100, model.lags.n_inputs)
    u[70:72] *= 15
    return model, u, model.simulate(u).reshape(len(u), -1)[:12]


RUNS = {
    **{kind: _run(planted_model(kind, inputs=2, outputs=2, branches=2, dt=0.1)) for kind in KINDS},
    **{f"offset {kind}": _offset(kind) for kind in ("polynomial", "spline", "coupled")},
    "oversampled": _oversampled(),
    "noise": _run(planted_model(noise=2, branches=1)),
    "time series": _run(planted_model("tanh", inputs=0)),
    "linear": _run(planted_model(branches=0)),
    "gaps": _run(_with_lags(planted_model("tanh"), [2, 5], [1, 3, 7])),
    "static": _small(dn.Lags.of(0, 0), [[1]], [[1]], [[0, 0.25, 0, -1]]),
    "constant": _small(dn.Lags.of(1, 0), [[0], [1]], [[0]], [[0, 0, 1]], None, [2]),
    "names": _run(planted_model("tanh", inputs=2, outputs=2, branches=1, noise=1, **NAMES)),
    "hostile names": _run(planted_model(inputs=4, outputs=3, branches=1, noise=1, dt=1, **HOSTILE)),
    **{
        f"states {kind}": _run_with_states(
            planted_state_space(kind, states=3, inputs=2, outputs=2, dt=0.1)
        )
        for kind in KINDS
    },
    "states linear": _run_with_states(planted_state_space(states=1, branches=0)),
    "states without input": _run_with_states(planted_state_space("tanh", inputs=0)),
    "states and lags": _run_with_states(mixed_model(loss="simulation")),
    "memory": _run_with_memory("rate-independent", "polynomial"),
    "memory alone": _run_with_memory("elements alone", "coupled"),
    "memory and lags": _run_with_memory("viscous", "spline", dt=0.1),
    "memory on two axes": _run_with_memory("two axes", "tanh", **NAMES),
    "memory and states": _run_with_memory("states", "tanh"),
}


def first_state(model, u, y_init):
    """The state after the rows of `y_init`: a plain shift register, unless some of it is hidden."""
    space, u = dn.StateSpace(model), u[: len(y_init)]
    if model.lags.states or model.lags.elements:
        return space.state_after(dn.Record(u, y_init))
    signals = np.hstack([y_init, u, np.zeros_like(y_init)])
    return signals[-space.layout.delay, space.layout.channel]


def assert_is_the_free_run(outputs, model, u, y_init):
    """`outputs` are what follows `y_init`, to 1e-9 of the spread."""
    expected = model.simulate(u, y_init).reshape(len(u), -1)[len(y_init) :]
    errors = np.abs(np.reshape(outputs, expected.shape) - expected).max(axis=0)
    assert (errors <= 1e-9 * expected.std(axis=0)).all()
