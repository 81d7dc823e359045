"""From measurements of the Bouc-Wen oscillator to its hysteresis loop, and what its branches say.

The model sees only force and displacement. The system's nonlinearity is a function of two things
that are never measured, the velocity and a hysteretic force, and the branches turn out to rebuild
them. The script writes bouc_wen.png and bouc_wen.html to the current folder.
"""

import numpy as np

import decoupled_narx as dn
from decoupled_narx.systems import BoucWen

SYSTEM = BoucWen()


def slow_sine(amplitude=120.0, hertz=7.5, cycles=30):
    """The steady response to a sine well below the resonance, which opens the loop."""
    time = SYSTEM.dt * np.arange(round(cycles / hertz / SYSTEM.dt))
    force = amplitude * np.sin(2 * np.pi * hertz * time)
    return dn.Record(force, SYSTEM.simulate(force, periodic=True), SYSTEM.dt)


def energy_per_cycle(force, displacement, period=100):
    """The area of the last loop, in joules."""
    return np.trapezoid(force[-period - 1 :], displacement[-period - 1 :])


def hidden_signals(record):
    """The true velocity and hysteretic force in a noise-free period, by the equation of motion."""
    s = 2j * np.pi * np.fft.rfftfreq(len(record), record.dt)
    force, displacement = np.fft.rfft([record.u, record.y])
    linear = (SYSTEM.mass * s**2 + SYSTEM.damping * s + SYSTEM.stiffness) * displacement
    return np.fft.irfft([s * displacement, force - linear]).T


def standardized(signals):
    return (signals - signals.mean(axis=0)) / signals.std(axis=0)


def read_branches(model, record, delay=2):
    """Fit each branch's x to the hidden signals of `delay` samples ago, amid the model's lags."""
    trace = model.trace(record, "prediction")
    x = standardized(trace.regressors(trace.rows) @ model.function.V)
    hidden = standardized(hidden_signals(record)[trace.rows - delay])
    weights, unexplained, *_ = np.linalg.lstsq(hidden, x)
    return zip(model.branches, *weights, 1 - unexplained / len(x), strict=True)


def main():
    train, test, sine = SYSTEM.record(), SYSTEM.record(periods=1, noise=0, seed=1), slow_sine()
    lags = {"output_lags": 6, "input_lags": 4, "loss": "simulation"}
    fit = dn.identify(train, branches=6, degree=7, **lags)
    model, linear = fit.model, dn.identify(train, branches=0, **lags).model
    print(fit)

    print("\nOn a new multisine, and on a slow sine that is unlike the training data:")
    print(f"  {'system':10}{'':24}loop area {1e3 * energy_per_cycle(sine.u, sine.y):.1f} mJ")
    for name, candidate in ("decoupled", model), ("linear", linear):
        score = dn.score(candidate, test).fit["displacement"]
        energy = energy_per_cycle(sine.u, candidate.simulate(sine.u))
        print(f"  {name:10}free-run fit {score:6.2f}%    loop area {1e3 * energy:.1f} mJ")

    print("\nWhat each branch looks at, with every signal scaled to unit spread:")
    for branch, velocity, hysteresis, explained in read_branches(model, test):
        print(
            f"  x{branch.number} ≈ {velocity:+.2f} velocity {hysteresis:+.2f} hysteretic force"
            f"  ({explained:.0%} of its variance)"
        )

    poles = dn.analysis.linearize(model, u=0, y=0).poles
    resonance = np.angle(poles[poles.imag > 0][0]) / (2 * np.pi * SYSTEM.dt)
    expected = np.sqrt((SYSTEM.stiffness + SYSTEM.alpha) / SYSTEM.mass) / (2 * np.pi)
    print(f"\nAt rest the model resonates at {resonance:.1f} Hz; the system at {expected:.1f} Hz.")
    slowest = poles[np.argmin(abs(poles - 1))]
    print(f"Its slow pole at {slowest.real:.3f} stands for the memory of the hysteresis.")

    dn.plots.overview(model, test, loop=sine).savefig("bouc_wen.png", dpi=120)
    dn.plots.report(model, SYSTEM.record(periods=1, seed=2), "bouc_wen.html", fit=fit)
    print("Wrote bouc_wen.png and bouc_wen.html.")


if __name__ == "__main__":
    main()
