"""Random sparse NARX systems, and whether a model has their branches and nonzero weights."""

import numpy as np

import decoupled_narx as dn

LAGS = dn.Lags.of(3, 3)
_SAMPLES, _NOISE = 3000, 0.01
_MATTERS = 0.03  # each term moves the free run by at least this part of its spread
_TERMS = 2  # the most in a filter


def sparse_system(seed: int) -> tuple[dn.Model, dn.Record]:
    """A stable system in which every term matters, and a record of it with 1% output noise.

    It has a pair of poles, one or two input terms, and one or two branches. Each of those is a
    square, a cube or both, of one or two of seven regressors.
    """
    rng = np.random.default_rng(seed)
    while True:
        model, u = _draw(rng), rng.uniform(-1, 1, _SAMPLES)
        try:
            y = model.simulate(u)
            changes = [np.std(own.simulate(u) - y) for own in _without_each_term(model)]
        except dn.DivergenceError:
            continue
        if min(changes) > _MATTERS * y.std() and np.abs(y).max() < 3:
            return model, dn.Record(u, y + _NOISE * y.std() * rng.normal(size=_SAMPLES))


def list_terms(model: dn.Model) -> tuple[set[str], list[list[str]]]:
    """The regressors of the linear part, and those of each branch."""
    f, names = model.function, np.array(model.regressor_names)
    return set(names[f.A[-1] != 0].tolist()), sorted(names[v != 0].tolist() for v in f.V.T)


def _draw(rng: np.random.Generator) -> dn.Model:
    def weights(count: int) -> np.ndarray:
        return rng.choice([-1, 1], count) * rng.uniform(0.4, 1, count)

    size, count = len(LAGS), int(rng.integers(1, 3))
    A, V = np.zeros((1, size)), np.zeros((size, count))
    radius, angle = rng.uniform(0.5, 0.8), rng.uniform(0.3, 1.3)
    A[0, :2] = 2 * radius * np.cos(angle), -(radius**2)
    inputs = rng.choice(np.flatnonzero(LAGS.is_input), rng.integers(1, 3), replace=False)
    A[0, inputs] = 0.5 * weights(len(inputs))
    for v, places in zip(
        V.T, rng.permutation(size)[: count * _TERMS].reshape(count, -1), strict=True
    ):
        used = places[: rng.integers(1, _TERMS + 1)]
        v[used] = weights(len(used))
    powers = [[1, 0], [0, 1], [1, 1]]
    branches = [[0, 0, *(0.3 * weights(2) * powers[rng.integers(3)])] for _ in range(count)]
    return dn.Model(LAGS, dn.DecoupledFunction(V, np.ones((1, count)), branches, A))


def _without_each_term(model: dn.Model) -> list[dn.Model]:
    f = model.function
    parts = {"V": f.V, "A": f.A, "branches": np.vstack([g.pieces for g in f.branches])}
    models = []
    for name, part in parts.items():
        for place in np.argwhere(part):
            changed = {**parts, name: part.copy()}
            changed[name][tuple(place)] = 0
            models.append(dn.Model(LAGS, dn.DecoupledFunction(W=f.W, **changed)))
    return models
