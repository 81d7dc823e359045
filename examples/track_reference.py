"""Track a reference on the Bouc-Wen system by predictive control with an exported model.

The script measures the plant, identifies a model, exports it to CasADi and closes the loop. The
same controller with a linear model shows what the branches are worth. It needs the casadi extra.
"""

import casadi
import numpy as np

import decoupled_narx as dn
from decoupled_narx.data.signals import multisine
from decoupled_narx.systems import BoucWen, BoucWenState

PLANT = BoucWen()
NOISE = 1e-6  # m, on the measured displacement
MAX_FORCE = 150.0  # N
HORIZON = 8  # samples that the controller looks ahead
SMOOTHING = 5e-7  # m/N: the tracking error that costs as much as a change of force


def measure(forces, rng):
    """A record of the plant under forces that are held for one sample each."""
    state, displacements = BoucWenState(), []
    for force in forces:
        displacements.append(state.displacement + rng.normal(0, NOISE))
        state = PLANT.step(state, force)
    return dn.Record(forces, displacements, PLANT.dt, input_names="force", output_names="position")


def planner(step):
    """A solver for the forces that bring the model's outputs closest to their targets."""
    start, last = casadi.SX.sym("x", step.size1_in("x")), casadi.SX.sym("last")
    forces, targets = casadi.SX.sym("u", HORIZON), casadi.SX.sym("targets", HORIZON)
    _, outputs = step.mapaccum(HORIZON)(start, forces.T)
    changes = casadi.diff(casadi.vertcat(last, forces))
    cost = casadi.sumsqr((outputs.T - targets) / SMOOTHING) + casadi.sumsqr(changes)
    problem = {"x": forces, "p": casadi.vertcat(start, last, targets), "f": cost}
    quiet = {"print_time": False, "ipopt": {"print_level": 0, "sb": "yes", "tol": 1e-4}}
    return casadi.nlpsol("plan", "ipopt", problem, quiet)


def track(model, reference, rng):
    """The plant's displacement while the controller follows `reference`."""
    step = dn.export.to_casadi(model, innovations=True)
    plan = planner(dn.export.to_casadi(model))
    state, x, forces = BoucWenState(), np.zeros(step.size1_in("x")), np.zeros(HORIZON)
    displacements = []
    for t in range(len(reference) - HORIZON):
        displacements.append(state.displacement)
        measured = state.displacement + rng.normal(0, NOISE)
        known = casadi.vertcat(x, forces[0], reference[t : t + HORIZON])
        forces = plan(x0=forces, p=known, lbx=-MAX_FORCE, ubx=MAX_FORCE)["x"]
        # The one-step error puts the measurement into the model's state.
        _, predicted = step(x, forces[0], 0)
        x, _ = step(x, forces[0], measured - float(predicted))
        state = PLANT.step(state, float(forces[0]))
    return np.array(displacements)


def main():
    rng = np.random.default_rng(0)
    record = measure(multisine(4096, band=(2, 150), dt=PLANT.dt, rms=50, seed=rng), rng)
    time = PLANT.dt * np.arange(300)
    reference = 8e-4 * np.sin(2 * np.pi * 12 * time) * np.sin(2 * np.pi * 2.5 * time)
    print(f"Reference: {1e6 * reference.std():.0f} µm RMS")

    # A held force moves the mass only from the next sample on, so there is no lag 0.
    lags = {"output_lags": 3, "input_lags": [1, 2, 3], "loss": "prediction"}
    structures = {
        "linear": {"branches": 0},
        "decoupled": {"branches": 4, "basis": "spline", "knots": 6},
    }
    for name, structure in structures.items():
        model = dn.identify(record, **lags, **structure, seed=0).model
        error = dn.rmse(reference[:-HORIZON], track(model, reference, rng))
        print(f"Tracking error with the {name} model: {1e6 * error:.1f} µm RMS")


if __name__ == "__main__":
    main()
