"""How the pulse kernels get five interleaved channels into `lanes` of sixteen. Nothing checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from photic.dsp.lanes import (
    CACHE_LINE_BYTES,
    INT32,
    INT64,
    Lanes,
    emit_arithmetic,
    emit_load,
    emit_shuffle,
    emit_splat,
    operation,
)
from photic.dsp.pulse_names import CHANNEL_COUNT

WIDTH = 16
TAP_GROUP = 9
_LANES = Lanes(WIDTH)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def _as_float(builder: Any, values: Any) -> Any:
    return values if values.type == _VECTOR else builder.sitofp(values, _VECTOR)


def _emit_spread_item(builder: Any, data: Any, index: Any, offset: int) -> Any:
    return emit_splat(builder, builder.load(builder.gep(data, [builder.add(index, INT64(offset))])), WIDTH)


load = operation(_LANES, types.Array, types.int64)(
    lambda builder, data, at: emit_load(builder, data, at, WIDTH)
)
spread = operation(_LANES, types.float32)(lambda builder, value: emit_splat(builder, value, WIDTH))


@operation(types.UniTuple(_LANES, CHANNEL_COUNT), types.Array, types.int64)
def load_five_channels(builder: Any, data: Any, frame: Any) -> Any:
    """Sixteen rows of an (n, 5) array of int16 or float32, as one value per column."""
    rows = emit_load(builder, data, builder.mul(frame, INT64(CHANNEL_COUNT)), CHANNEL_COUNT * WIDTH)
    places = [range(column, CHANNEL_COUNT * WIDTH, CHANNEL_COUNT) for column in range(CHANNEL_COUNT)]
    return [_as_float(builder, emit_shuffle(builder, rows, rows, column)) for column in places]


@operation(types.UniTuple(_LANES, WIDTH), types.Array, types.Array, types.int64, types.int64)
def load_across(builder: Any, data: Any, starts: Any, offset: Any, last: Any) -> Any:
    """Sixteen values: lane k of value n is data[min(starts[k] + offset, last) + n], of int16 or float32."""
    rows = []
    for k in range(WIDTH):
        index = builder.add(builder.load(builder.gep(starts, [INT64(k)])), offset)
        index = builder.select(builder.icmp_signed("<", index, last), index, last)
        rows.append(_as_float(builder, emit_load(builder, data, index, WIDTH)))
    for size in (8, 4, 2, 1):  # Swapping ever smaller squares across the diagonal transposes them.
        low = [n + (WIDTH - size) * bool(n & size) for n in range(WIDTH)]
        for k in (k for k in range(WIDTH) if not k & size):
            pair = rows[k], rows[k + size]
            rows[k] = emit_shuffle(builder, *pair, low)
            rows[k + size] = emit_shuffle(builder, *pair, (n + size for n in low))
    return rows


@operation(types.UniTuple(_LANES, CHANNEL_COUNT), types.Array, types.int64)
def spread_five(builder: Any, data: Any, index: Any) -> Any:
    """Five neighbours in a float32 array, each in every lane of its own value."""
    return [_emit_spread_item(builder, data, index, channel) for channel in range(CHANNEL_COUNT)]


@operation(_LANES, types.Array, types.int64, types.Array, types.int64)
def convolve(builder: Any, data: Any, index: Any, taps: Any, first_tap: Any) -> Any:
    """The sum of taps[first_tap + k] * data[index + k] over nine taps. It reads 32 values.

    Shifting within registers is twice as fast as nine loads that straddle cache lines.
    """
    low, high = (emit_load(builder, data, builder.add(index, INT64(n)), WIDTH) for n in (0, WIDTH))
    total = None
    for k in range(TAP_GROUP):
        weight = _emit_spread_item(builder, taps, first_tap, k)
        term = emit_arithmetic(builder, "fmul", weight, emit_shuffle(builder, low, high, range(k, k + WIDTH)))
        total = term if total is None else emit_arithmetic(builder, "fadd", total, term)
    return total


@operation(types.none, types.Array, types.int64)
def prefetch(builder: Any, data: Any, frame: Any) -> None:
    """Ask the cache for what `load_five_channels` would read. Any frame number is harmless."""
    first = builder.bitcast(builder.gep(data, [builder.mul(frame, INT64(CHANNEL_COUNT))]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [first.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    to_read, into_every_cache, as_data = INT32(0), INT32(3), INT32(1)
    sample_bytes = 4 if data.type.pointee == ir.FloatType() else 2
    for offset in range(0, CHANNEL_COUNT * WIDTH * sample_bytes, CACHE_LINE_BYTES):
        builder.call(function, [builder.gep(first, [INT64(offset)]), to_read, into_every_cache, as_data])


@operation(_LANES, _LANES, _LANES, _LANES, _LANES)
def sums(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The totals of four values, each in four neighbouring lanes. It is a third of the work of four sums."""

    def halve(first: Any, second: Any, size: int) -> Any:
        low = [place for place in range(2 * WIDTH) if not place & size]
        halves = (emit_shuffle(builder, first, second, (at + shift for at in low)) for shift in (0, size))
        return emit_arithmetic(builder, "fadd", *halves)

    value = halve(halve(a, b, 8), halve(c, d, 8), 4)
    for step in (2, 1):
        swapped = emit_shuffle(builder, value, value, (n ^ step for n in range(WIDTH)))
        value = emit_arithmetic(builder, "fadd", value, swapped)
    return value
