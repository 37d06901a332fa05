"""Two operations for kernels that Numba has no way to say."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def prefetch(_: Any, array: Any, item: Any) -> Any:
    """Starts loading an item of a contiguous array, so that cache misses overlap. Any number is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        builder.call(hint, [address, for_reading, keep_close, as_data])

    return types.void(array, types.int64), generate


@intrinsic
def first_equal(_: Any, array: Any, value: Any) -> Any:
    """Where the value first is in a record's fixed-size array, or else its size, in one vector comparison."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(arguments[1].type, array.nitems)
        data = context.make_array(array)(context, builder, arguments[0]).data
        items = builder.load(builder.bitcast(data, kind.as_pointer()), align=1)
        one = builder.insert_element(kind(None), arguments[1], cgutils.int32_t(0))
        everywhere = builder.shuffle_vector(one, one, ir.VectorType(cgutils.int32_t, array.nitems)(None))
        equal = builder.bitcast(builder.icmp_unsigned("==", items, everywhere), ir.IntType(array.nitems))
        return builder.zext(builder.cttz(equal, cgutils.false_bit), ir.IntType(64))

    return types.int64(array, array.dtype), generate
