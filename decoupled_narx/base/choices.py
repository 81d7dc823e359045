"""The named choices of a fit. They need no NumPy, so the command line lists them at once."""

from typing import Literal, get_args

Family = Literal["polynomial", "spline", "tanh"]
FAMILIES: tuple[Family, ...] = get_args(Family)

Loss = Literal["prediction", "simulation"]
LOSSES: tuple[Loss, ...] = get_args(Loss)

Init = Literal[
    "greedy", "hessian", "hessian-polynomial", "jacobian", "jacobian-polynomial", "joint", "random"
]
INITS: tuple[Init, ...] = get_args(Init)
