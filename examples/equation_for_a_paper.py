"""From a record of a circuit like the Silverbox to an equation and a paragraph for a paper."""

import textwrap

import numpy as np
from scipy.signal import butter, lfilter

import decoupled_narx as dn

RATE, SUBSTEPS = 1220.0, 20
FREQUENCY, DAMPING, CUBIC = 70.0, 0.05, 4.0  # Hz, a ratio, and 1/V²
rng = np.random.default_rng(0)


def measure(samples: int) -> dn.Record:
    """A noisy record of y'' + 2ζω y' + ω² (y + CUBIC y³) = ω² u, under held band-limited noise."""
    u = 0.06 * lfilter(*butter(4, 150, fs=RATE), rng.normal(size=samples))
    omega, step = 2 * np.pi * FREQUENCY, 1 / (RATE * SUBSTEPS)
    y, position, speed = np.empty(samples), 0.0, 0.0
    for t, drive in enumerate(u):
        y[t] = position
        for _ in range(SUBSTEPS):  # leapfrog, with the damping taken at the middle of each step
            position += step / 2 * speed
            push = omega**2 * (drive - position - CUBIC * position**3)
            speed += step * (push - 2 * DAMPING * omega * speed) / (1 + DAMPING * omega * step)
            position += step / 2 * speed
    y += 0.01 * y.std() * rng.normal(size=samples)
    return dn.Record(u, y, 1 / RATE, units={"u": "V", "y": "V"}, time_unit="s")


train, test = measure(3000), measure(2000)
large = dn.identify(train, output_lags=4, input_lags=4, branches=3, degree=5).model
small = dn.simplify(large, train).model
equation = dn.analysis.differential_equation(small, train, between="held")
print(small, equation, equation.to_latex(), sep="\n\n")

errors = [1000 * dn.score(model, test).rmse["y"] for model in (large, small)]
paragraph = (
    f"A decoupled NARX model with {large.n_parameters} parameters was fitted to {len(train)} "
    f"samples, and reduced to {small.n_parameters}. Its free-run RMS error on a new record is "
    f"{errors[1]:.2f} mV, against {errors[0]:.2f} mV before the reduction. "
    f"{small.branches[0].account} In continuous time the model is an oscillator with a natural "
    f"frequency of {equation.natural_frequencies[0]:.1f} Hz and a damping ratio of "
    f"{equation.damping_ratios[0]:.3f}, which follows the model within {equation.error:.1%}."
)
print(textwrap.fill(paragraph, 100))
