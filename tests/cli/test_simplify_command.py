import numpy as np

import decoupled_narx as dn


def test_simplify_writes_the_smaller_model(shell):
    u, noise = np.random.default_rng(0).normal(size=(2, 400))
    dn.write_csv("run.csv", {"u": u, "y": 2 * np.roll(u, 1) + 0.01 * noise})
    shell(
        "fit run.csv --input u --output y --output-lags 2 --input-lags 3 --branches 0 -o big.json"
    )
    assert "y(t) = 2" in shell("simplify big.json run.csv --tolerance 0.2 -o small.json").stdout
    assert dn.load("small.json").regressor_names == ["u(t-1)"]
    assert shell.json("simplify big.json run.csv")["n_parameters"] == 1
    assert "would replace the input" in shell.refusal("simplify big.json run.csv -o big.json")
    assert "tolerance" in shell.refusal("simplify big.json run.csv --tolerance -1")
