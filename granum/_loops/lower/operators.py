"""Python's operators and attributes, on the numbers and arrays of a compiled loop."""

from dataclasses import replace
from typing import Any

from . import arrays, folds, numbers
from .arguments import need
from .arrays import Many
from .values import (
    EXACT,
    MODEST,
    PYTHONS,
    Group,
    Number,
    Thing,
    Unsupported,
    Value,
    constant,
    integer,
    number,
    packed_strides,
    size_of,
)
from .writer import Writer


def operate(writer: Writer, name: str, *operands: Value) -> Any:
    """One of Python's operators, on numbers or arrays."""
    if name == "matmul":
        return folds.product(writer, need(operands[0], Many), need(operands[1], Many))
    if all(isinstance(operand, Number) for operand in operands):
        return numbers.operate(writer, name, *[need(operand, Number) for operand in operands])
    return arrays.operate(writer, name, *operands)


def attribute(writer: Writer, owner: Number | Many, name: str) -> Value:
    if isinstance(owner, Number):
        if name in ("real", "imag") and len(owner.kinds) == 1 and owner.storage.kind in "fc":
            part = numbers.ufunc(writer, name, [owner], False)
            return number(part.code, float) if owner.kinds[0] in PYTHONS else part
    elif name in ("shape", "ndim", "size", "dtype"):
        shape = Group("tuple", tuple(map(integer, owner.shape)))
        size = integer(size_of(owner.shape), 0, MODEST if len(owner.shape) == 1 else EXACT)
        return {"shape": shape, "ndim": constant(len(owner.shape)), "size": size, "dtype": Thing(owner.dtype)}[name]  # type: ignore[return-value]
    elif name == "T":
        array = arrays.in_memory(writer, owner)
        packed = array.turned and array.strides[::-1] == packed_strides(array.shape[::-1])
        turned = len(array.shape) > 1 and not packed
        return replace(array, shape=array.shape[::-1], strides=array.strides[::-1], whole=0, turned=turned)
    raise Unsupported(f"line {writer.line} uses the attribute {name}")
