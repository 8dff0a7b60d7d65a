"""Short float32 vectors for kernels, which LLVM keeps in the processor's widest registers.

numba's own vectoriser will not hold a block of sums in registers across a loop, and that is
all the speed of a matrix product. A mask is an integer, lane 0 in its lowest bit.
Nothing here checks bounds.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDE = 64 if binding.get_host_cpu_features().get("avx512f") else 16
"""The width at which four sums and their operands just fit in the registers."""

INT32, INT64 = ir.IntType(32), ir.IntType(64)
CACHE_LINE_BYTES, _HUGE_PAGE_BYTES = 64, 2 << 20


def aligned_rows(rows: int, columns: int, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """A float32 array that starts on a cache line: a vector that straddles two costs double.

    A large one lies in whole huge pages, which Linux gives out five times as fast as small ones.
    """
    size = 4 * rows * columns
    unit = _HUGE_PAGE_BYTES if size > _HUGE_PAGE_BYTES // 2 else CACHE_LINE_BYTES
    spare = make(size + -size % unit + unit, np.uint8)
    start = -spare.ctypes.data % unit
    return spare[start : start + size].view(np.float32).reshape(rows, columns)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes({width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.width))


def operation(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function for kernels from one that takes LLVM's builder and emits its instructions.

    A parameter is a type to convert to, or a class of types to accept. An array arrives as
    the pointer to its data. `result` is a type, or a function of the arguments' types.
    """

    def make(emit: Callable[..., Any]) -> Any:
        @functools.wraps(emit)  # numba reads the number of arguments from the signature.
        def resolve(_: Any, *given: Any) -> Any:
            accepted = [_accept(*pair) for pair in zip(parameters, given, strict=True)]
            if None in accepted:
                return None
            returned = result if isinstance(result, types.Type) else result(*accepted)
            return returned(*accepted), functools.partial(_generate, emit)

        return intrinsic(prefer_literal=types.IntegerLiteral in parameters)(resolve)

    return make


def _accept(parameter: Any, given: Any) -> Any:
    if isinstance(parameter, types.Type):
        return parameter
    return given if isinstance(given, parameter) and getattr(given, "layout", "C") == "C" else None


def _generate(emit: Callable[..., Any], context: Any, builder: Any, signature: Any, values: Any) -> Any:
    def unpack(kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        return kind.literal_value if isinstance(kind, types.IntegerLiteral) else value

    emitted = emit(builder, *map(unpack, signature.args, values))
    if isinstance(signature.return_type, types.UniTuple):
        return context.make_tuple(builder, signature.return_type, emitted)
    return emitted


def _of_last_width(*given: Any) -> Lanes:
    return Lanes(given[-1].literal_value)


def _like_last(*given: Any) -> Lanes:
    return given[-1]


def _emit_address(builder: Any, data: Any, index: Any, width: int) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(data.type.pointee, width).as_pointer())


def emit_load(builder: Any, data: Any, index: Any, width: int) -> Any:
    """`array.flat[index : index + width]`, in the array's own type."""
    return builder.load(_emit_address(builder, data, index, width), align=1)


def emit_shuffle(builder: Any, first: Any, second: Any, places: Iterable[int]) -> Any:
    """`numpy.append(first, second)[places]`."""
    places = list(places)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(places)), places))


def emit_splat(builder: Any, value: Any, width: int) -> Any:
    """One value in every lane."""
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, width), None), value, INT32(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(INT32, width), None))


def emit_arithmetic(builder: Any, instruction: str, a: Any, b: Any) -> Any:
    # `contract` lets a product and a sum become one instruction.
    return getattr(builder, instruction)(a, b, flags=("contract",))


def _emit_function(builder: Any, name: str, lanes: Any) -> Any:
    kind = ir.FunctionType(lanes.type, [lanes.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{lanes.type.count}f32")
    return builder.call(function, [lanes])


load = operation(_of_last_width, types.Array, types.intp, types.IntegerLiteral)(emit_load)
splat = operation(_of_last_width, types.float32, types.IntegerLiteral)(emit_splat)


@operation(types.none, types.Array, types.intp, Lanes)
def store(builder: Any, data: Any, index: Any, lanes: Any) -> None:
    """`array.flat[index : index + width] = lanes`."""
    builder.store(lanes, _emit_address(builder, data, index, lanes.type.count), align=1)


@operation(_like_last, Lanes, Lanes, Lanes, Lanes)
def where_greater(builder: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`numpy.where(left > right, chosen, otherwise)`."""
    return builder.select(builder.fcmp_ordered(">", left, right), chosen, otherwise)


@operation(_like_last, Lanes, Lanes)
def larger(builder: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@operation(_like_last, Lanes, Lanes)
def smaller(builder: Any, a: Any, b: Any) -> Any:
    """`b` where either is NaN."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@operation(_like_last, Lanes)
def magnitude(builder: Any, lanes: Any) -> Any:
    return _emit_function(builder, "fabs", lanes)


@operation(_like_last, Lanes)
def root(builder: Any, lanes: Any) -> Any:
    return _emit_function(builder, "sqrt", lanes)


@operation(types.float32, Lanes, types.intp)
def lane(builder: Any, lanes: Any, index: Any) -> Any:
    return builder.extract_element(lanes, index)


@operation(types.int64, Lanes, Lanes)
def exceeds(builder: Any, a: Any, b: Any) -> Any:
    """The mask of a > b."""
    return builder.zext(builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count)), INT64)


@operation(_like_last, types.int64, Lanes, Lanes)
def where(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    width = chosen.type.count
    bits = builder.bitcast(builder.trunc(mask, ir.IntType(width)), ir.VectorType(ir.IntType(1), width))
    return builder.select(bits, chosen, otherwise)


@operation(types.int64, types.int64)
def count_bits(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


@operation(types.int64, types.int64)
def lowest_bit(builder: Any, mask: Any) -> Any:
    """64 if none is set."""
    return builder.cttz(mask, cgutils.false_bit)


@operation(types.int64, types.int64)
def highest_bit(builder: Any, mask: Any) -> Any:
    """-1 if none is set."""
    return builder.sub(INT64(63), builder.ctlz(mask, cgutils.false_bit))


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    type_callable(symbol)(lambda _: lambda a, b: a if isinstance(a, Lanes) and a == b else None)
    lower_builtin(symbol, Lanes, Lanes)(
        lambda _, builder, __, values: emit_arithmetic(builder, instruction, *values)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
