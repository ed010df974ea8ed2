"""Sixteen numbers at once, for Numba kernels.

A lattice's rows are a few dozen nodes long, which is too short for the loops that Numba vectorises by itself. `Lanes`
take `+`, `-`, `*`, `min` and `max`, with each other or with a number. LLVM maps them to any processor's registers.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

LANES = 16
_INDEX = ir.IntType(32)
# Kernels call these without their first argument, which a type checker would ask for.
intrinsic: Callable[[Any], Any] = extending.intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _window(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """For the arguments (array, start, stop): the lanes' address, whether all lie before `stop`, and which do."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    start, stop = (context.cast(builder, arguments[at], signature.args[at], types.intp) for at in (1, 2))
    vector, left = context.get_value_type(Lanes(signature.args[0].dtype)), builder.sub(stop, start)
    counts = _as_lanes(context, builder, left, types.intp, Lanes(types.int32))
    inside = builder.icmp_signed("<", ir.Constant(counts.type, list(range(LANES))), counts)
    address = builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())
    return address, builder.icmp_signed(">=", left, left.type(LANES)), inside


def _masked(builder: Any, action: str, returned: Any, vector: Any, *arguments: Any) -> Any:
    name = f"v{LANES}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.{action}.{name}.p0{name}")
    return builder.call(function, arguments)


@intrinsic
def load(typing: Any, array: Any, start: Any, stop: Any) -> Any:
    """The numbers of a contiguous array from the flat index `start` on, with zeros from `stop` on."""
    assert array.layout == "C"

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, all_inside, inside = _window(context, builder, signature, arguments)
        zeros = ir.Constant(vector := context.get_value_type(signature.return_type), None)
        found = cgutils.alloca_once(builder, vector)
        # Some processors are slow with a mask, so only the end of a row gets one.
        with builder.if_else(all_inside) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=1), found)
            with part:
                builder.store(_masked(builder, "load", vector, vector, address, _INDEX(1), inside, zeros), found)
        return builder.load(found)

    return Lanes(array.dtype)(array, start, stop), build


@intrinsic
def store(typing: Any, array: Any, start: Any, stop: Any, lanes: Any) -> Any:
    """Write `lanes` into a contiguous array from the flat index `start` on, but nothing from `stop` on."""
    assert array.layout == "C" and array.dtype == lanes.dtype

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        (address, all_inside, inside), vector = _window(context, builder, signature, arguments), arguments[3]
        with builder.if_else(all_inside) as (whole, part):
            with whole:
                builder.store(vector, address, align=1)
            with part:
                _masked(builder, "store", ir.VoidType(), vector.type, vector, address, _INDEX(1), inside)

    return types.void(array, start, stop, lanes), build


@intrinsic
def is_zero(typing: Any, lanes: Any) -> Any:
    """Whether all lanes are 0."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        others = builder.fcmp_unordered("!=", arguments[0], ir.Constant(arguments[0].type, None))
        return builder.icmp_unsigned("==", builder.bitcast(others, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(lanes), build


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), None)
    one = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _INDEX(0))
    return builder.shuffle_vector(one, empty, ir.Constant(ir.VectorType(_INDEX, LANES), None))


@intrinsic
def repeated(typing: Any, number: Any) -> Any:
    """`number` in every lane."""
    return Lanes(number)(number), lambda context, builder, _, at: _as_lanes(
        context, builder, at[0], number, Lanes(number)
    )


def _extreme(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, one, other: builder.select(builder.fcmp_ordered(comparison, one, other), one, other)


_OPERATIONS: dict[Any, Callable[[Any, Any, Any], Any]] = {
    operator.add: lambda builder, one, other: builder.fadd(one, other, flags=["contract"]),
    operator.sub: lambda builder, one, other: builder.fsub(one, other, flags=["contract"]),
    operator.mul: lambda builder, one, other: builder.fmul(one, other, flags=["contract"]),
    min: _extreme("<"),
    max: _extreme(">"),
}


def _teach(function: Any, operation: Callable[[Any, Any, Any], Any]) -> None:
    @intrinsic
    def on_lanes(typing: Any, one: Any, other: Any) -> Any:
        lanes = one if isinstance(one, Lanes) else other

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return operation(builder, *(_as_lanes(context, builder, *pair, lanes) for pair in pairs))

        return lanes(one, other), build

    @overload(function)
    def typed(one, other):  # type: ignore[no-untyped-def]
        if isinstance(one, Lanes) or isinstance(other, Lanes):
            return lambda one, other: on_lanes(one, other)


for _function, _operation in _OPERATIONS.items():
    _teach(_function, _operation)


@intrinsic
def summed(typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (vector,), size = arguments, LANES
        while size := size // 2:
            halves = (ir.Constant(ir.VectorType(_INDEX, size), list(range(at, at + size))) for at in (0, size))
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, half) for half in halves))
        return builder.extract_element(vector, _INDEX(0))

    return lanes.dtype(lanes), build
