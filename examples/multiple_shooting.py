"""One long run of a chaotic map cannot find its parameter. Short runs, tied together, can."""

import numpy as np

import decoupled_narx as dn

record = dn.systems.logistic_map(300, theta=3.78)
lags = dn.Lags.of(1, 0, n_inputs=0)

print("θ in y(t) = θ y(t-1) − θ y(t-1)², fitted to the free-run error. The true value is 3.78.\n")
print("start   single shooting   multiple shooting")
for start in np.linspace(3.2, 3.9, 15):
    guess = dn.Model(lags, dn.Polynomial([[1], [2]], [start, -start]))
    single, multiple = (
        dn.refine(guess, record, shooting=shooting).model.function.coefficients[0, 0]
        for shooting in (False, True)
    )
    print(f"{start:5.2f}   {single:15.6f}   {multiple:17.6f}")
