"""SIMD arithmetic on vectors of `WIDTH` floats, for use inside compiled loops.

Numba vectorises only long loops, and a model's loops over its branches are short. These operations
become LLVM's portable vector instructions, so that their values stay in registers. Arrays must be
contiguous, positions count through the flattened array, and bounds are not checked.

Each operation also states its meaning in NumPy, which runs in its place if the JIT is disabled.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from decoupled_narx.base.arrays import Array
from decoupled_narx.base.compilation import JIT_DISABLED, compiled

WIDTH = 16

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ORDER = ir.VectorType(ir.IntType(32), WIDTH)


class _Simd(types.Type):
    """Numba's type of a SIMD vector."""


_SIMD = _Simd("simd")
extending.register_model(_Simd)(partial(extending.models.PrimitiveModel, be_type=_VECTOR))


def _operation(in_numpy: Callable[..., Any]) -> Callable[[Any], Any]:
    """Make a Numba intrinsic, whose first argument callers do not pass, or else use `in_numpy`."""
    if JIT_DISABLED:
        return lambda intrinsic: in_numpy
    return extending.intrinsic


@compiled
def zeros(rows: int, columns: int) -> Array:
    """Zeros in rows that are padded to whole vectors, none of which straddles a cache line."""
    size = (columns + WIDTH - 1) // WIDTH * WIDTH
    spare = np.zeros(rows * size + WIDTH)
    first = WIDTH - np.intp(spare.ctypes.data) // 8 % WIDTH
    return spare[first : first + rows * size].reshape(rows, size)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.bitcast(builder.gep(array.data, [values[1]]), _VECTOR.as_pointer())


@_operation(lambda array, at: array.reshape(-1)[at : at + WIDTH].copy())
def load(typing: Any, array: Any, at: Any) -> Any:
    """The floats of `array` from the position `at` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _SIMD(array, types.intp), emit


@_operation(lambda array, at, a: np.copyto(array.reshape(-1)[at : at + WIDTH], a))
def store(typing: Any, array: Any, at: Any, a: Any) -> Any:
    """Write `a` into `array` from the position `at` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _SIMD), emit


@_operation(lambda value: np.full(WIDTH, value))
def repeat(typing: Any, value: Any) -> Any:
    """`value` in every element of a vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], _ORDER.element(0))
        return builder.shuffle_vector(first, first, _ORDER(None))

    return _SIMD(types.float64), emit


@_operation(lambda a, b, c: a * b + c)
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fadd(builder.fmul(*values[:2]), values[2])

    return _SIMD(_SIMD, _SIMD, _SIMD), emit


@_operation(lambda a, size: np.minimum(np.maximum(a, -size), size))
def clip(typing: Any, a: Any, size: Any) -> Any:
    """`a` kept between `-size` and `size`. NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kept, upper = values
        for beyond, limit in ("<", builder.fneg(upper)), (">", upper):
            kept = builder.select(builder.fcmp_ordered(beyond, kept, limit), limit, kept)
        return kept

    return _SIMD(_SIMD, _SIMD), emit


@_operation(lambda a, b: (a != b).any())
def differ(typing: Any, a: Any, b: Any) -> Any:
    """Whether ``a != b`` in any element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", *values), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_SIMD, _SIMD), emit
