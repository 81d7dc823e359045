"""The time of one step from Python, for each kind of model.

Figures are CPU microseconds on one core, the best of several loops along a record.
"""

from collections.abc import Callable
from functools import partial

import decoupled_narx as dn
from benchmarks.measurement import best_seconds
from benchmarks.planted import planted_elements, planted_model, planted_records
from benchmarks.section import Options, print_table
from decoupled_narx.functions.basis import Basis

_SAMPLES, _REPEATS = 1000, 20
_CUBIC, _SPLINE, _TANH = Basis("polynomial", 3), Basis("spline", knots=7), Basis("tanh")


def main(options: Options) -> None:
    """Print the time of each call that takes one sample."""
    calls = {"StateSpace.step": _step, "StateSpace.output": _output, "Filter.step": _filter}
    print_table(
        ["Model", *(f"`{name}`, µs" for name in calls)],
        (
            [name, *(_microseconds(loop, model) for loop in calls.values())]
            for name, model in _models().items()
        ),
    )


def _models() -> dict[str, dn.Model]:
    lags, elements = dn.Lags.of(6, 4), planted_elements(16)
    coupled = planted_model(lags, 3, _CUBIC)
    return {
        "11 lags, 10 polynomials": planted_model(lags, 10, Basis("polynomial", 8)),
        "11 lags, coupled cubic": dn.Model(lags, coupled.function.expand(), dt=coupled.dt),
        "8 lags with noise, 4 tanh units": planted_model(dn.Lags.of(3, 2, 2), 4, _TANH),
        "4 hidden states, 11 splines": planted_model(dn.Lags.of(0, 0, states=4), 11, _SPLINE),
        "16 memory elements": planted_model(dn.Lags.of(0, 0, elements=elements), 2, _TANH),
        "16 elements, 2 states and lags": planted_model(
            dn.Lags.of(2, 2, states=2, elements=elements), 4, _SPLINE
        ),
        "5 inputs, 12 outputs": planted_model(dn.Lags.of(2, 2, n_inputs=5, n_outputs=12), 6, _TANH),
        "100 lags, 20 splines": planted_model(
            dn.Lags.of(25, 24, n_inputs=2, n_outputs=2), 20, _SPLINE
        ),
    }


def _microseconds(
    loop: Callable[[dn.Model, dn.Record], Callable[[], None]], model: dn.Model
) -> float:
    (record,) = planted_records(model, 1, _SAMPLES)
    return 1e6 * best_seconds(loop(model, record), _REPEATS) / _SAMPLES


def _step(model: dn.Model, record: dn.Record) -> Callable[[], None]:
    form = dn.StateSpace(model)
    start = form.initial_state()

    def loop() -> None:
        x = start
        for u in record.u:
            x = form.step(x, u)

    return loop


def _output(model: dn.Model, record: dn.Record) -> Callable[[], None]:
    form = dn.StateSpace(model)
    output = partial(form.output, form.state_after(record))

    def loop() -> None:
        for u in record.u:
            output(u)

    return loop


def _filter(model: dn.Model, record: dn.Record) -> Callable[[], None]:
    kalman = dn.Filter(model)

    def loop() -> None:
        for u, y in zip(record.u, record.y, strict=True):
            kalman.step(u, y)

    return loop
