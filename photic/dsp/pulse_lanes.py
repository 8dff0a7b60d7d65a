"""Sixteen float32 values as one, for kernels whose loops are too short for the compiler to vectorise.

LLVM maps them onto whatever vector unit the processor has. A mask is an integer, lane 0 in its
lowest bit. Nothing here checks bounds. After an edit here, clear numba's cache of the callers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
TAP_GROUP = 9
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("PulseLanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _VECTOR)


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


@_operation(types.none, None, types.int64, _LANES)
def store(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, data, index, WIDTH), align=4)


@_operation(types.UniTuple(_LANES, 5), None, types.int64)
def load_five_channels(builder: Any, data: Any, frame: Any) -> Any:
    """Sixteen rows of a contiguous (n, 5) array of int16 or float32, as one value per column."""
    rows = builder.load(_address(builder, data, builder.mul(frame, _I64(5)), 5 * WIDTH), align=1)
    columns = [_shuffle(builder, rows, rows, range(column, 5 * WIDTH, 5)) for column in range(5)]
    return [column if column.type == _VECTOR else builder.sitofp(column, _VECTOR) for column in columns]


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


def _reduction(combine: Callable[..., Any]) -> Any:
    """Reduce four values at once, each into four neighbouring lanes. It is a third of the work."""

    def halve(builder: Any, a: Any, b: Any, size: int) -> Any:
        low = [place for place in range(2 * WIDTH) if not place & size]
        high = [place + size for place in low]
        return combine(builder, _shuffle(builder, a, b, low), _shuffle(builder, a, b, high))

    def emit(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        value = halve(builder, halve(builder, a, b, 8), halve(builder, c, d, 8), 4)
        for step in (2, 1):
            value = combine(builder, value, _shuffle(builder, value, value, (n ^ step for n in range(WIDTH))))
        return value

    return _operation(_LANES, _LANES, _LANES, _LANES, _LANES)(emit)


def _register(symbol: Any, emit: Callable[..., Any]) -> None:
    type_callable(symbol)(lambda context: lambda a, b: _LANES if a == _LANES and b == _LANES else None)
    lower_builtin(symbol, _LanesType, _LanesType)(lambda context, builder, _, values: emit(builder, *values))


sums, maxima, minima = _reduction(_add), _reduction(_larger), _reduction(_smaller)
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
_register(operator.add, _add)
_register(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_register(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_register(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
