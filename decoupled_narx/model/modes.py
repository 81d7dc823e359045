"""Poles as an engineer quotes them: natural frequencies with damping, and time constants."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from decoupled_narx.model import stability
from decoupled_narx.model.definition import Definition

_HIGHEST_ORDER = 6
_FASTEST = 0.1  # a smaller pole has died out within a sample


@dataclass(frozen=True)
class Modes:
    """The modes of a linear system, the slowest first.

    Attributes
    ----------
    natural_frequencies, damping_ratios : tuple of float
        ``|p| / 2π``, in cycles per unit of time, and ``−Re p / |p|`` for each complex pair p.
    time_constants : tuple of float
        ``−1 / p`` for each real pole p: infinite for an integrator, negative if it is unstable.
    """

    natural_frequencies: tuple[float, ...] = ()
    damping_ratios: tuple[float, ...] = ()
    time_constants: tuple[float, ...] = ()

    @classmethod
    def of(cls, poles: NDArray[np.complex128]) -> Modes:
        """The modes of continuous-time `poles`."""
        ordered = sorted(map(complex, poles), key=abs)
        pairs = [p for p in ordered if p.imag > 0]
        return cls(
            tuple(abs(p) / (2 * np.pi) for p in pairs),
            tuple(0 - p.real / abs(p) for p in pairs),
            tuple(-1 / p.real if p.real else np.inf for p in ordered if p.imag == 0),
        )


def modes_at_mean(model: Definition) -> Modes:
    """The modes of small motions about the training mean, from the poles z as ``ln z / dt``.

    There are none for a model of high order, or one that was not fitted. Poles that only shape
    the response within a sample or two are left out: small ones, and real negative ones.
    """
    lags = model.lags
    order = lags.states + sum(max(own, default=0) for own in lags.outputs)
    if model.coverage is None or lags.elements or not 0 < order <= _HIGHEST_ORDER:
        return Modes()
    poles = stability.poles(model.function.jacobian(model.coverage.mean), lags)
    poles = poles[(np.abs(poles) >= _FASTEST) & ((poles.imag != 0) | (poles.real > 0))]
    poles[np.abs(poles - 1) <= stability.MARGIN] = 1
    return Modes.of(np.log(poles) / (model.dt or 1))
