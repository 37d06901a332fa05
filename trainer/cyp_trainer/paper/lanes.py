"""Sixteen float32 as one value, with arithmetic, for use inside kernels.

A loop over a row of factors is too short for LLVM to vectorise well. So rows are padded with zeros to LANES,
and each operation here is one vector instruction, or a few on a narrower processor. An epoch takes a third
of the time of plain loops: see docs/paper.md.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ROW = types.Array(types.float32, 1, "C")


def rows(*shape: int) -> np.ndarray:
    """Zeros, with a last axis of LANES that fills exactly one cache line."""
    size = math.prod(shape) * LANES
    memory = np.zeros(size + LANES, np.float32)
    start = -memory.ctypes.data % (4 * LANES) // 4
    return memory[start : start + size].reshape(*shape, LANES)


def padded(table: np.ndarray) -> np.ndarray:
    """A copy whose last axis is filled up to LANES with zeros."""
    result = rows(*table.shape[:-1])
    result[..., : table.shape[-1]] = table
    return result


class _Lanes(types.Type):
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, row: Any) -> Any:
    return builder.bitcast(context.make_array(_ROW)(context, builder, row).data, _VECTOR.as_pointer())


@intrinsic
def load(_: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, args[0]), align=4, typ=_VECTOR)

    return _LANES(_ROW), generate


@intrinsic
def store(_: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[1], _address(context, builder, args[0]), align=4)

    return types.void(_ROW, _LANES), generate


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A number in every lane. Lanes stay as they are."""
    if value == _LANES:
        return _LANES(_LANES), lambda context, builder, _, args: args[0]

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), generate


@intrinsic
def total(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(_VECTOR.element, [_VECTOR.element, _VECTOR])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(reduce, [_VECTOR.element(0), args[0]], fastmath=("reassoc",))

    return types.float32(_LANES), generate


@intrinsic
def at_least(_: Any, value: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args), args[1], args[0])

    return _LANES(_LANES, _LANES), generate


def _define(function: Any, instruction: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda context, builder, _, args: instruction(builder, *args)

    @overload(function, jit_options={"forceinline": True})
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba wants the two signatures equal.
        return (lambda a, b: apply(spread(a), spread(b))) if _LANES in (a, b) else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
