"""What a search learnt of how far its model can be trusted."""

from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.lags import Lags
from decoupled_narx.functions.decoupled import StaticMap

LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Rival:
    """Another model of the same signals, which the data could hardly tell from the chosen one."""

    lags: Lags
    function: StaticMap


@dataclass(frozen=True, eq=False)
class Doubt:
    """The `percentiles` (101, outputs) of the size of held-out free-run errors, and `rivals`."""

    percentiles: Array
    rivals: tuple[Rival, ...] = ()

    @classmethod
    def of(cls, errors: Array, rivals: tuple[Rival, ...] = ()) -> Doubt | None:
        """The doubt that `errors` (rows, outputs) leave; None if some output has none."""
        if np.isinf(errors).any() or np.isnan(errors).all(axis=0).any():
            return None
        return cls(np.nanquantile(np.abs(errors), LEVELS, axis=0), rivals)

    def error_at(self, level: float) -> Array:
        """The size (outputs,) that this share of the held-out errors stayed within."""
        return np.array([np.interp(level, LEVELS, own) for own in self.percentiles.T])
