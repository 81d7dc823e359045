"""Reference systems from the literature, to try the library on without any download."""

from decoupled_narx.systems.bouc_wen import BoucWen, BoucWenState, OscillatorFit
from decoupled_narx.systems.maps import chen, logistic_map

__all__ = ["BoucWen", "BoucWenState", "OscillatorFit", "chen", "logistic_map"]
