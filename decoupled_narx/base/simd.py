"""SIMD arithmetic on vectors of `WIDTH` floats, for use inside compiled loops.

Numba vectorises only long loops, and a model's loops over its branches are short. These operations
become LLVM's portable vector instructions, so that their values stay in registers. Arrays must be
contiguous, positions count through the flattened array, and bounds are not checked.

Each operation also states its meaning in NumPy, which runs in its place if the JIT is disabled.
"""

from collections.abc import Callable, Sequence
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
_FOUR = ir.VectorType(ir.DoubleType(), 4)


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


def _look_up_in_numpy(table: Array, row: int, position: Array, last: Array) -> tuple[Array, ...]:
    entries = np.fmin(np.fmax(position, 0), last).astype(int)
    return tuple(table[row + np.arange(WIDTH), 4 * entries + k] for k in range(4))


@_operation(_look_up_in_numpy)
def look_up(typing: Any, table: Any, row: Any, position: Any, last: Any) -> Any:
    """Four vectors, whose elements i are one entry of four floats in ``table[row + i]``.

    It is the entry ``position[i]``, rounded down and kept from 0 to ``last[i]``. NaN gives 0.
    Loading whole entries and transposing them is faster than four gathers.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, values[0])
        first, kept, upper = values[1:]
        for within, limit in (">", _VECTOR(None)), ("<", upper):
            kept = builder.select(builder.fcmp_ordered(within, kept, limit), kept, limit)
        places, width = builder.fptosi(kept, _ORDER), builder.extract_value(array.shape, 1)
        start, entries = builder.gep(array.data, [builder.mul(first, width)]), []
        for i in range(WIDTH):
            place = builder.zext(builder.extract_element(places, _ORDER.element(i)), first.type)
            address = builder.gep(builder.bitcast(start, _FOUR.as_pointer()), [place])
            entries.append(builder.load(address, align=8))
            start = builder.gep(start, [width])
        blocks = [_transpose(builder, *entries[i : i + 4]) for i in range(0, WIDTH, 4)]
        columns = [_concatenate(builder, parts) for parts in zip(*blocks, strict=True)]
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_SIMD, 4)(table, types.intp, _SIMD, _SIMD), emit


def _shuffle(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(picks))(list(picks)))


def _transpose(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    """The columns of the 4 × 4 matrix with these rows."""
    columns = []
    for half in [0, 1, 4, 5], [2, 3, 6, 7]:
        ac, bd = _shuffle(builder, a, c, half), _shuffle(builder, b, d, half)
        columns += [_shuffle(builder, ac, bd, picks) for picks in ([0, 4, 2, 6], [1, 5, 3, 7])]
    return columns


def _concatenate(builder: Any, parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    first, second = _concatenate(builder, parts[:half]), _concatenate(builder, parts[half:])
    return _shuffle(builder, first, second, range(2 * first.type.count))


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


@_operation(lambda a: a.sum())
def total(typing: Any, a: Any) -> Any:
    """The sum of the elements of `a`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        while half := sums.type.count // 2:
            halves = range(half), range(half, 2 * half)
            sums = builder.fadd(*(_shuffle(builder, sums, sums, picks) for picks in halves))
        return builder.extract_element(sums, _ORDER.element(0))

    return types.float64(_SIMD), emit


@_operation(lambda a, b: (a != b).any())
def differ(typing: Any, a: Any, b: Any) -> Any:
    """Whether ``a != b`` in any element."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", *values), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_SIMD, _SIMD), emit
