"""From a polynomial state-space (PNLSS) model to a decoupled one that runs at the noise floor.

The plant has two hidden states and two cubic branches. A coupled model with all 60 terms is fitted
to its data, to compare with. The plant's own polynomial is then decoupled through its Jacobian
tensor, and the result is refined on the data.
"""

import numpy as np

import decoupled_narx as dn

NOISE = 0.005

truth = dn.DecoupledFunction(
    V=[[1, 0.3], [-0.5, 1], [0.2, 0]],
    W=[[0.1, 0], [-0.1, 0.1], [0, 0.1]],
    branches=[[0, 0, 0.3, -0.25], [0, 0, -0.3, -0.2]],
    A=[[0.6, 0.4, 0.3], [-0.4, 0.6, 0.1], [1, 0.5, 0]],
)
plant = dn.Model.from_state_space(truth.expand(), states=2)
rng = np.random.default_rng(0)


def experiment():
    u = rng.normal(size=3000)
    return dn.Record(u, plant.simulate(u) + rng.normal(0, NOISE, len(u)))


train, test = experiment(), experiment()
coupled = dn.fit_coupled(train, states=2, degree=3)
decoupled = dn.identify(train, init=plant).model

print(decoupled)
for name, model in ("coupled", coupled), ("decoupled", decoupled):
    error = dn.score(model, test).rmse["y"]
    print(f"{name}: {model.n_parameters} parameters, {error / NOISE:.3f} times the noise")
