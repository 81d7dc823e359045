"""A map's derivatives in coordinates where the variables are white and the outputs of one size."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.functions.decoupled import DecoupledFunction
from decoupled_narx.functions.points import Whitening
from decoupled_narx.tensor.compression import Compressed, row_blocks
from decoupled_narx.tensor.derivatives import derivative
from decoupled_narx.tensor.target import Target

_WEIGHTS = (1.0, 0.1, 0.01)  # of the squared relative errors of values, Jacobians and Hessians
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Sample:
    """A map at N points, in coordinates that do not depend on its units.

    Attributes
    ----------
    whitening : Whitening
    points : ndarray of shape (N, q)
        The whitened points.
    scales : ndarray of shape (n,)
        The unit of each output.
    reference : ndarray of shape (N, n, ...)
        The lowest derivative known, which sets the affine part and the error.
    targets : tuple of Target
        The tensors to decompose, by rising order. An affine map has none.
    """

    whitening: Whitening
    points: Array
    scales: Array
    reference: Array
    targets: tuple[Target, ...]

    @classmethod
    def of(
        cls, points: Array, evaluate: Callable[[int], Array], lowest: int, orders: Collection[int]
    ) -> Sample:
        """Whiten the derivatives that `evaluate` gives at `points`, for each of `orders`.

        `lowest` is the lowest order that it can give.
        """
        reference = evaluate(lowest)
        whitening = Whitening.of(points)
        white = whitening(points)
        count = len(white)
        back = np.asarray(np.linalg.lstsq(white, points - whitening.mean)[0], dtype=np.float64)
        reference = _whiten(reference, back)
        scales = _output_sizes(reference)
        reference = reference / scales.reshape(-1, *[1] * lowest)
        affine = np.linalg.qr(np.column_stack([np.ones(count), white]))[0]
        targets = []
        for order in sorted(orders):
            tensor = _whiten(evaluate(order), back)
            tensor /= scales.reshape(-1, *[1] * order)
            size = max(float(np.linalg.norm(tensor)), np.sqrt(count))
            span = _affine_span(affine, order)
            if span.size:
                tensor -= np.tensordot(span, np.tensordot(span.T, tensor, 1), 1)
            targets.append(Target(Compressed.of(tensor, size), span, _WEIGHTS[order]))
        kept = [target for target in targets if target.tensor.size > 0]
        total = sum(target.weight for target in kept)
        shares = tuple(Target(t.tensor, t.affine, t.weight / total) for t in kept)
        return cls(whitening, white, scales, reference, shares)

    @property
    def rounding(self) -> float:
        """The relative error that rounding alone can cause, as beside a large constant."""
        return _ROUNDING * max(float(np.abs(self.reference).max(initial=0)), 1.0)

    def fit_affine_part(self, function: DecoupledFunction) -> tuple[DecoupledFunction, float]:
        """Give the branches of `function` their best affine part; and the relative error."""
        order = self.reference.ndim - 2
        rest = self.reference - derivative(function, self.points, order)
        A, c = function.A, function.c
        if order == 0:
            mean = rest.mean(axis=0)
            slopes = np.linalg.lstsq(self.points, rest - mean)[0]
            A, c = A + slopes.T, c + mean
            rest = rest - mean - self.points @ slopes
        elif order == 1:
            mean = rest.mean(axis=0)
            A, rest = A + mean, rest - mean
        error = float(np.linalg.norm(rest) / np.sqrt(len(rest) * len(self.scales)))
        return DecoupledFunction(function.V, function.W, function.branches, A, c), error

    def to_user_units(self, function: DecoupledFunction) -> DecoupledFunction:
        """The map of the user's variables that equals `function` of the whitened ones."""
        scales, matrix = self.scales[:, None], self.whitening.matrix.T
        scaled = DecoupledFunction(
            function.V,
            scales * function.W,
            function.branches,
            scales * function.A,
            self.scales * function.c,
        )
        return scaled.substitute(matrix, -matrix @ self.whitening.mean)


def _affine_span(affine: Array, order: int) -> Array:
    """The columns of `affine`, which span 1 and z, that ``c + A z`` adds to this derivative."""
    if order == 0:
        return affine
    if order == 1:
        return affine[:, :1]  # the constant A
    return affine[:, :0]


def _whiten(tensor: Array, back: Array) -> Array:
    """A copy of `tensor` (N, n, m, …), with derivatives taken along the rows of `back` (q, m)."""
    order = tensor.ndim - 2
    result = np.empty((*tensor.shape[:2], *[len(back)] * order))
    for rows in row_blocks(len(tensor), tensor[0].size):
        block = tensor[rows]
        for _ in range(order):
            block = np.moveaxis(np.tensordot(block, back, (-1, 1)), -1, 2)
        result[rows] = (block + block.swapaxes(2, 3)) / 2 if order == 2 else block
    return result


def _output_sizes(tensor: Array) -> Array:
    """The RMS size of each output's derivative, or of its values about their mean."""
    flat = tensor.reshape(*tensor.shape[:2], -1 if tensor.size else 0)
    peak = np.abs(flat).max(axis=(0, 2), initial=0)
    peak = np.where(peak > 0, peak, 1.0)
    if tensor.ndim == 2:
        flat = flat - flat.mean(axis=0)
    flat = flat / peak[:, None]  # so that the squares cannot overflow
    sizes = np.sqrt((flat**2).sum(axis=2).mean(axis=0))
    return peak * np.where(sizes > _ROUNDING, sizes, 1.0)
