"""Operations for kernels that Numba has no way to say."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PROBED_AT_ONCE = 16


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
def copy_bytes(_: Any, target: Any, to: Any, source: Any, start: Any, size: Any) -> Any:
    """Copies between contiguous arrays of any types. `to`, `start` and `size` count bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(n: int) -> Any:
            data = context.make_array(signature.args[n])(context, builder, arguments[n]).data
            return builder.gep(builder.bitcast(data, cgutils.voidptr_t), [arguments[n + 1]])

        cgutils.raw_memcpy(builder, address(0), address(2), arguments[4], 1)

    return types.void(target, types.int64, source, types.int64, types.int64), generate


def _load(context: Any, builder: Any, array: Any, value: Any) -> Any:
    """A record's fixed-size array as one vector."""
    data = context.make_array(array)(context, builder, value).data
    return builder.load(
        builder.bitcast(data, ir.VectorType(data.type.pointee, array.nitems).as_pointer()), align=1
    )


def _repeated(builder: Any, item: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), item, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.count)(None))


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), ir.IntType(64))


@intrinsic
def equal_bits(_: Any, array: Any, value: Any) -> Any:
    """A bit for each item of a record's fixed-size array that equals the value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = _load(context, builder, array, arguments[0])
        return _bits(
            builder, builder.icmp_unsigned("==", items, _repeated(builder, arguments[1], items.type))
        )

    return types.int64(array, array.dtype), generate


@intrinsic
def count_shared(_: Any, array: Any, other: Any, half: Any) -> Any:
    """How many non-zero items of a record's fixed-size array are in half number `half` of another."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = _load(context, builder, array, arguments[0])
        size = other.nitems // 2
        others = context.make_array(other)(context, builder, arguments[1]).data
        others = builder.gep(others, [builder.mul(arguments[2], arguments[2].type(size))])
        nearest = builder.not_(items.type(None))
        for n in range(size):  # The least XOR is zero where any is equal, and needs no slow mask register.
            item = builder.load(builder.gep(others, [cgutils.int32_t(n)]))
            distance = builder.xor(items, _repeated(builder, item, items.type))
            nearest = builder.select(builder.icmp_unsigned("<", distance, nearest), distance, nearest)
        found = builder.icmp_unsigned("==", nearest, items.type(None))
        blank = builder.icmp_unsigned("==", items, items.type(None))
        return builder.ctpop(_bits(builder, builder.and_(found, builder.not_(blank))))

    return types.int64(array, other, types.int64), generate


@intrinsic
def entries_to_skip(_: Any, index: Any, first: Any, fingerprint: Any) -> Any:
    """Of PROBED_AT_ONCE entries of an index, how many precede one that is empty or has the fingerprint."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(index)(context, builder, arguments[0]).data
        kind = ir.VectorType(cgutils.int32_t, 2 * PROBED_AT_ONCE)
        start = builder.gep(data, [builder.add(arguments[1], arguments[1])])
        entries = builder.load(builder.bitcast(start, kind.as_pointer()), align=4)
        sought = builder.and_(_repeated(builder, arguments[2], kind), kind([-1, 0] * PROBED_AT_ONCE))
        stops = _bits(builder, builder.icmp_unsigned("==", entries, sought))
        stops = builder.or_(stops, stops.type(1 << kind.count))
        return builder.lshr(builder.cttz(stops, cgutils.true_bit), stops.type(1))

    return types.uint64(index, types.uint64, types.uint32), generate
