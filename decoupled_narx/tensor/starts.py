"""First guesses of the terms: the rows w (r, n) and v (r, m)."""

import numpy as np

from decoupled_narx.base.arrays import Array
from decoupled_narx.optimize.equations import solve_gram
from decoupled_narx.tensor.compression import Compressed
from decoupled_narx.tensor.terms import Terms, unit_rows


def random_start(n: int, m: int, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Directions drawn evenly from the sphere."""
    return unit_rows(rng.standard_normal((rank, n))), unit_rows(rng.standard_normal((rank, m)))


def pencil_start(tensor: Compressed, rank: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The eigenvectors of two random mixtures of slices, then random directions past the m-th.

    For an exact tensor with independent v_i, this is already the answer (Jennrich's algorithm).
    """
    core = tensor.core
    n, m = core.shape[1:3]
    slices = core.reshape(-1, m, m) if tensor.order == 2 else np.moveaxis(core, 0, -1)
    flat = np.moveaxis(slices, 1, 0).reshape(m, -1)
    leading = np.linalg.eigh(flat @ flat.T)[1][:, ::-1][:, :rank]
    first, second = leading.T @ np.tensordot(rng.standard_normal((2, len(slices))), slices, 1)
    if tensor.order == 2:
        first, second = first @ leading, second @ leading
    if len(slices) > 1:
        pencil = first @ np.linalg.pinv(second, 1e-10)
    else:  # a matrix, whose orthogonal factors are as good as any
        pencil = first if tensor.order == 2 else first @ first.T
    roots, vectors = np.linalg.eig(pencil)
    w, v = random_start(n, m, rank, rng)
    # A complex pair of eigenvectors gives two real directions: its real and its imaginary part.
    real_vectors = np.where(roots.imag < 0, vectors.imag, vectors.real)
    v[: len(roots)] = unit_rows(real_vectors.T @ leading.T)
    w[: len(roots)] = _output_weights(tensor, v[: len(roots)])
    return w, v


def _output_weights(tensor: Compressed, v: Array) -> Array:
    """Let each direction act freely on every output, and keep the strongest mixture of outputs."""
    p, n = tensor.core.shape[:2]
    terms = Terms(np.ones((len(v), 1)), v, tensor.order)
    right = terms.rows @ tensor.core.reshape(p * n, -1).T
    free = solve_gram(terms.gram + 1e-10 * np.eye(len(v)), right).reshape(len(v), p, n)
    return np.linalg.eigh(free.transpose(0, 2, 1) @ free)[1][:, :, -1]
