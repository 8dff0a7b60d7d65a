"""What the pulse kernels add to `lanes`: masks, shuffles and sums, on vectors of sixteen.

A mask is an integer, lane 0 in its lowest bit. Nothing here checks bounds. After an edit here,
clear numba's cache of the callers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from photic.dsp.lanes import Lanes

WIDTH = 16
TAP_GROUP = 9
_LANES = Lanes(WIDTH)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels from one that emits its instructions. None takes any type."""

    def make(emit: Callable[..., Any]) -> Any:
        def resolve(*given: Any) -> Any:
            signature = result(*(wanted or found for wanted, found in zip(parameters, given, strict=True)))

            def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
                unpacked = [
                    context.make_array(kind)(context, builder, value).data
                    if isinstance(kind, types.Array)
                    else value
                    for kind, value in zip(signature.args, values, strict=True)
                ]
                emitted = emit(builder, *unpacked)
                if isinstance(result, types.UniTuple):
                    return context.make_tuple(builder, result, emitted)
                return context.get_dummy_value() if result is types.none else emitted

            return signature, generate

        # numba reads the number of arguments from the definition.
        by_count = {
            1: lambda context, a: resolve(a),
            2: lambda context, a, b: resolve(a, b),
            3: lambda context, a, b, c: resolve(a, b, c),
            4: lambda context, a, b, c, d: resolve(a, b, c, d),
        }
        return intrinsic(by_count[len(parameters)])

    return make


def _shuffle(builder: Any, first: Any, second: Any, places: Any) -> Any:
    places = list(places)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(places)), places))


def _address(builder: Any, data: Any, index: Any, count: int) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(data.type.pointee, count).as_pointer())


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, _I32(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


@_operation(_LANES, None, types.int64)
def load(builder: Any, data: Any, index: Any) -> Any:
    """From a flat index of a contiguous float32 array."""
    return builder.load(_address(builder, data, index, WIDTH), align=4)


@_operation(types.UniTuple(_LANES, 5), None, types.int64)
def load_five_channels(builder: Any, data: Any, frame: Any) -> Any:
    """Sixteen rows of a contiguous (n, 5) array of int16 or float32, as one value per column."""
    rows = builder.load(_address(builder, data, builder.mul(frame, _I64(5)), 5 * WIDTH), align=1)
    columns = [_shuffle(builder, rows, rows, range(column, 5 * WIDTH, 5)) for column in range(5)]
    return [column if column.type == _VECTOR else builder.sitofp(column, _VECTOR) for column in columns]


@_operation(types.UniTuple(_LANES, WIDTH), None, None, types.int64, types.int64)
def load_across(builder: Any, data: Any, starts: Any, offset: Any, last: Any) -> Any:
    """Sixteen values: lane k of value n is data[min(starts[k] + offset, last) + n], of int16 or float32."""
    rows = []
    for k in range(WIDTH):
        index = builder.add(builder.load(builder.gep(starts, [_I64(k)])), offset)
        index = builder.select(builder.icmp_signed("<", index, last), index, last)
        row = builder.load(_address(builder, data, index, WIDTH), align=1)
        rows.append(row if row.type == _VECTOR else builder.sitofp(row, _VECTOR))
    for size in (8, 4, 2, 1):  # Swapping ever smaller squares across the diagonal transposes them.
        low = [n + (WIDTH - size) * bool(n & size) for n in range(WIDTH)]
        for k in (k for k in range(WIDTH) if not k & size):
            pair = rows[k], rows[k + size]
            rows[k] = _shuffle(builder, *pair, low)
            rows[k + size] = _shuffle(builder, *pair, (n + size for n in low))
    return rows


@_operation(types.UniTuple(_LANES, 5), None, types.int64)
def spread_five(builder: Any, data: Any, index: Any) -> Any:
    """Five neighbours in a contiguous float32 array, each in every lane of its own value."""
    return [
        _spread(builder, builder.load(builder.gep(data, [builder.add(index, _I64(n))]))) for n in range(5)
    ]


@_operation(_LANES, None, types.int64, None, types.int64)
def convolve(builder: Any, data: Any, index: Any, taps: Any, first_tap: Any) -> Any:
    """The sum of taps[first_tap + k] * data[index + k] over nine taps. It reads 32 values.

    Shifting within registers is twice as fast as nine loads that straddle cache lines.
    """
    low, high = (
        builder.load(_address(builder, data, builder.add(index, _I64(n)), WIDTH), align=4) for n in (0, WIDTH)
    )
    total = None
    for k in range(TAP_GROUP):
        weight = _spread(builder, builder.load(builder.gep(taps, [builder.add(first_tap, _I64(k))])))
        term = builder.fmul(weight, _shuffle(builder, low, high, range(k, k + WIDTH)), flags=["contract"])
        total = term if total is None else _add(builder, total, term)
    return total


@_operation(types.none, None, types.int64)
def prefetch(builder: Any, data: Any, frame: Any) -> None:
    """Ask the cache for what `load_five_channels` would read. Any frame number is harmless."""
    first = builder.bitcast(builder.gep(data, [builder.mul(frame, _I64(5))]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [first.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, 5 * WIDTH * (4 if data.type.pointee == ir.FloatType() else 2), 64):
        builder.call(function, [builder.gep(first, [_I64(offset)]), _I32(0), _I32(3), _I32(1)])


@_operation(types.int64, _LANES, _LANES)
def exceeds(builder: Any, a: Any, b: Any) -> Any:
    """The mask of a > b."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(WIDTH)), _I64)


@_operation(_LANES, types.int64, _LANES, _LANES)
def where(builder: Any, mask: Any, a: Any, b: Any) -> Any:
    chosen = builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), ir.VectorType(ir.IntType(1), WIDTH))
    return builder.select(chosen, a, b)


@_operation(types.float32, _LANES, types.int64)
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@_operation(_LANES, _LANES, _LANES, _LANES, _LANES)
def sums(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The totals of four values, each in four neighbouring lanes. It is a third of the work of four sums."""

    def halve(first: Any, second: Any, size: int) -> Any:
        low = [place for place in range(2 * WIDTH) if not place & size]
        high = [place + size for place in low]
        return _add(builder, _shuffle(builder, first, second, low), _shuffle(builder, first, second, high))

    value = halve(halve(a, b, 8), halve(c, d, 8), 4)
    for step in (2, 1):
        value = _add(builder, value, _shuffle(builder, value, value, (n ^ step for n in range(WIDTH))))
    return value


spread = _operation(_LANES, types.float32)(_spread)
larger = _operation(_LANES, _LANES, _LANES)(_larger)
smaller = _operation(_LANES, _LANES, _LANES)(_smaller)
magnitude = _operation(_LANES, _LANES)(lambda builder, a: _llvm(builder, "llvm.fabs.v16f32", a))
root = _operation(_LANES, _LANES)(lambda builder, a: _llvm(builder, "llvm.sqrt.v16f32", a))
count_bits = _operation(types.int64, types.int64)(lambda builder, word: builder.ctpop(word))
lowest_bit = _operation(types.int64, types.int64)(lambda builder, word: builder.cttz(word, cgutils.false_bit))
highest_bit = _operation(types.int64, types.int64)(
    lambda builder, word: builder.sub(_I64(63), builder.ctlz(word, cgutils.false_bit))
)
type_callable(operator.truediv)(lambda _: lambda a, b: _LANES if a == _LANES and b == _LANES else None)
lower_builtin(operator.truediv, Lanes, Lanes)(lambda context, builder, _, values: builder.fdiv(*values))
