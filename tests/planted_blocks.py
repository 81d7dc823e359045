"""Block-structured systems with a known branch, in lags and in states, and a Duffing oscillator."""

import numpy as np
from scipy.signal import butter, lfilter

import decoupled_narx as dn

SHAPES = {
    "quadratic": dn.Branch([0, 1, 0.3]),
    "cubic": dn.Branch([0, 1, 0.1, 0.2]),
    "saturation": dn.Branch([0, 1], edge=0, family="tanh"),
    "dead zone": dn.Branch([[2 / 3, 2], [0, 0], [-2 / 3, 2]], scale=2, edge=1, stretch=np.inf),
}
STRUCTURES = "Hammerstein", "Wiener", "Wiener-Hammerstein", "feedback"


def in_lags(structure, g):
    """Filters of the input are moving averages, and those of the output are resonances."""
    lags, resonance = dn.Lags.of(2, [1, 2, 3]), [1.2, -0.6]
    average, none = [0, 0, 0.7, 0.6, -0.4], [0, 0, 0]
    v, w, a = {
        "Hammerstein": ([0, 0, 0, 1, 0], 1, resonance + none),
        "Wiener": (average, 1, [0, 0, *none]),
        "Wiener-Hammerstein": (average, 1, resonance + none),
        "feedback": ([1, 0, *none], -0.15, [*resonance, 0.3, 0, 0]),
    }[structure]
    return dn.Model(lags, dn.DecoupledFunction(np.transpose([v]), [[w]], [g], [a]))


def in_states(structure, g, seed=0):
    """A resonance in two states, and a lag in a third that comes first, in a random basis."""
    A = np.zeros((4, 4))  # from [x, u] to [x⁺, y]
    A[:2, :2], A[3, 0] = [[1.2, -0.6], [1, 0]], 1
    v, w = np.zeros(4), np.zeros(4)
    if structure == "Hammerstein":
        v[3], w[0] = 1, 1
    elif structure == "Wiener":
        A[0, 3], A[3, 0], v[0], w[3] = 0.5, 0, 1, 1
    elif structure == "Wiener-Hammerstein":
        A[2, 2:], v[2], w[0] = [0.6, 0.8], 1, 1
    else:
        A[0, 3], v[0], w[0] = 0.3, 1, -0.15
    kept = [0, 1, 2, 3] if structure == "Wiener-Hammerstein" else [0, 1, 3]
    A, v, w, n = A[np.ix_(kept, kept)], v[kept], w[kept], len(kept) - 1
    rng, T = np.random.default_rng(seed), np.eye(n + 1)
    T[:n, :n] = np.linalg.qr(rng.normal(size=(n, n)))[0] * 10 ** rng.uniform(-1, 1, n)
    inverse = np.linalg.inv(T)
    f = dn.DecoupledFunction((v @ inverse)[:, None], (T @ w)[:, None], [g], T @ A @ inverse)
    return dn.Model.from_state_space(f, n)


def oscillate(force, u_at, samples, dt, steps=20):
    """Samples of y for ``y'' = force(y, y', u)`` from rest, where ``u_at`` gives u at any time."""
    h, y, v, outputs = dt / steps, 0.0, 0.0, []
    inputs = u_at((np.arange(samples * steps) + 0.5) * h).reshape(samples, steps)
    for row in inputs.tolist():
        outputs.append(y)
        for u in row:  # leapfrog, with the velocity at the middle of the step
            y += h / 2 * v
            v += h * force(y, v + h / 2 * force(y, v, u), u)
            y += h / 2 * v
    return np.array(outputs)


def excitation(between, samples, dt, seed=0):
    """An input with a spread of 1 as a function of time: held noise, or a sum of sines."""
    rng = np.random.default_rng(seed)
    if between == "held":
        levels = lfilter(*butter(2, 0.4), rng.normal(size=samples))
        return lambda t: levels[np.floor(t / dt + 1e-9).astype(int).clip(0)] / levels.std()
    rates, phases = rng.uniform(0.01, 0.9, 60) / dt, rng.uniform(0, 2 * np.pi, 60)
    return lambda t: np.sin(np.outer(t, rates) + phases).sum(axis=1) / np.sqrt(30)
