"""Standard errors of a few physical parameters, also where the errors are correlated in time.

With J the Jacobian of the errors and R their covariance, that of the unknowns is
``(JᵀJ)⁻¹ JᵀRJ (JᵀJ)⁻¹``. R is the errors' own autocovariance under a triangular window, which is
several times as long as their `correlation_length`.
"""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.data.statistics import autocovariance
from decoupled_narx.fitting.shrinkage import correlation_length

VAGUE = 1.0  # a standard error of a log, past which a straight line says nothing

_WINDOW = 12  # correlation lengths
_UNSEEN = 1e-7  # of J's largest singular value: differences resolve no smaller one
_INVOLVED = 1e-3  # the part of a gradient along unseen directions that leaves a quantity open


def find_standard_errors(slopes: Array, errors: Array, gradients: Array, eliminated: int) -> Array:
    """The standard error of each quantity; infinite if the `errors` do not depend on it.

    `slopes` (unknowns, errors) is Jᵀ at the least squares, for unknowns of like size.
    `gradients` (quantities, unknowns) holds the derivatives of the quantities. So many further
    unknowns were `eliminated` from J.
    """
    from scipy.signal import fftconvolve

    count = len(errors)
    left, sizes, axes = np.linalg.svd(slopes.T, full_matrices=False)
    seen = sizes > _UNSEEN * sizes[0]
    left = left[:, seen]

    longest = min(int(_WINDOW * (correlation_length(errors[:, None]) - 1)), count // 2)
    covariance = autocovariance(errors, longest) / count * np.linspace(1, 0, longest + 2)[:-1]
    kernel = np.concatenate([covariance[:0:-1], covariance])
    colour = left.T @ fftconvolve(left, kernel[:, None], mode="same", axes=0)
    absorbed = min(np.trace(colour) / (covariance[0] or 1.0) + eliminated, count - 1)  # by the fit

    along = gradients @ axes.T
    weights = along[:, seen] / sizes[seen]
    variances = np.sum(weights @ colour * weights, axis=1) * count / (count - absorbed)
    is_open = np.linalg.norm(along[:, ~seen], axis=1) > _INVOLVED * np.linalg.norm(along, axis=1)
    return np.where(is_open, np.inf, np.sqrt(np.maximum(variances, 0)))
