"""What compiled code needs and Numba's Python has no words for: addresses and atomic operations."""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from verify.core.compiled.llvm.vectors import WORD, Vectors

# Sums may be regrouped into vectors, and nothing is checked for division by zero.
FAST: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc"}}
# For inner functions. They allocate nothing, and reference counts would cost more than they do.
lean = njit(no_cpython_wrapper=True, _nrt=False, **FAST)
# For those that return an array, and long ones: Numba optimises a function anew in each caller.
inlined = njit(inline="always")


@intrinsic
def call(_: Any, address: Any, operands: Any) -> Any:
    """Call a C function. Given as a function, it would take microseconds to pass in."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[1], len(operands))
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.void(address, operands), write


@intrinsic
def address_of(_: Any, value: Any) -> Any:
    """Of a copy that lasts until the calling function returns."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, arguments[0]), WORD)

    return types.int64(value), write


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to read an entry into the cache. Any index is safe."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        Vectors(builder, 1).prefetch(_entry(context, builder, array, *arguments), WORD(0))

    return types.void(array, types.int64), write


@intrinsic
def read(_: Any, words: Any, index: Any) -> Any:
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_entry(context, builder, words, *arguments), "acquire", 8)

    return types.int64(words, types.int64), write


@intrinsic
def add(_: Any, words: Any, index: Any, amount: Any) -> Any:
    """Add to an entry at one stroke, and return the sum."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *place, amount = arguments
        before = builder.atomic_rmw(
            "add", _entry(context, builder, words, *place), amount, "acq_rel"
        )
        return builder.add(before, amount)

    return types.int64(words, types.int64, types.int64), write


@intrinsic
def swap(_: Any, words: Any, index: Any, old: Any, new: Any) -> Any:
    """Make an entry `new` if it is still `old`, and say whether it was."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *place, old, new = arguments
        entry = _entry(context, builder, words, *place)
        return builder.extract_value(builder.cmpxchg(entry, old, new, "acq_rel", "acquire"), 1)

    return types.boolean(words, types.int64, types.int64, types.int64), write


def _entry(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])
