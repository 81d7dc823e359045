"""Random stable models of any size, and noisy records of them."""

import numpy as np

import decoupled_narx as dn
from decoupled_narx.functions.basis import Basis


def random_branch(basis: Basis, rng: np.random.Generator, size: float, scale: float) -> dn.Branch:
    """A smooth branch with weights of this `size`, whose tails begin `scale` from its centre."""
    pieces = basis.table @ (size * rng.normal(size=len(basis)) / np.sqrt(basis.roughness))
    return dn.Branch(pieces, 0.3 * rng.normal(), scale, *basis.tails(1.0, 0.5), basis.family)


def planted_model(lags: dn.Lags, branches: int, basis: Basis) -> dn.Model:
    """A model whose branches bend, and reach their tails, under inputs of unit spread."""
    rng, n = np.random.default_rng(0), lags.n_computed
    is_fed_back = lags.is_computed | lags.is_noise
    fed_back = is_fed_back.sum()
    weight = np.where(is_fed_back, 0.5 / max(fed_back, 1), (len(lags) - fed_back) ** -0.5)
    functions = [random_branch(basis, rng, 0.3, 2.0) for _ in range(branches)]
    V = rng.normal(size=(len(lags), branches)) * weight[:, None]
    W = rng.normal(size=(n, branches)) / np.sqrt(branches)
    A = rng.uniform(-1, 1, (n, len(lags))) * weight
    loss = "prediction" if lags.is_noise.any() else "simulation"
    return dn.Model(lags, dn.DecoupledFunction(V, W, functions, A), dt=0.01, loss=loss)


def planted_elements(count: int) -> list[dn.memory.Element]:
    """Stops, with one element of each other kind at the end."""
    others = [dn.memory.BoucWenElement(1.2, -0.4, 1.5), dn.memory.Peak(), dn.memory.PathLength(9.0)]
    return [*map(dn.memory.Stop, np.geomspace(0.1, 2, count - len(others))), *others]


def planted_records(model: dn.Model, count: int, length: int) -> list[dn.Record]:
    """Records under white inputs, with white noise of 0.01 on the outputs."""
    rng = np.random.default_rng(0)

    def record() -> dn.Record:
        u = rng.normal(size=(length, model.lags.n_inputs))
        y = model.simulate(u)
        return dn.Record(u, y + 0.01 * rng.normal(size=y.shape), model.dt)

    return [record() for _ in range(count)]
