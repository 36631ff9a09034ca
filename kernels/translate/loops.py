"""A loop in C++ for each operator of the table and each cast. The start-up library has them, for the stand-in.

Their expressions are those that the translator writes into kernels, so they give the same bits.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

from .. import operations
from ..build.kokkos import Generated
from ..operations import BOOL, CPP_TYPES, TABLE, DType, Operator, resolve
from . import values
from .values import Value, apply, convert

_PARTS = 2  # compiled side by side
_INCLUDES = '#include "granum.hpp"\n#include "complex_functions.hpp"\n'


def symbol(name: str, inputs: Sequence[DType]) -> str:
    return "_".join(["granum_loop", name, *[dtype.name for dtype in inputs]])


def cast_symbol(source: DType, target: DType) -> str:
    return symbol(f"to_{target.name}", [source])


def _stored(dtype: DType) -> str:
    return "uint8_t" if dtype == BOOL else CPP_TYPES[dtype]


def _elements(inputs: Sequence[DType]) -> list[Value]:
    return [Value(f"x{number}", dtype) for number, dtype in enumerate(inputs)]


def _loop(name: str, inputs: Sequence[DType], output: DType, value: Value) -> str:
    arrays = ", ".join(f"const {_stored(dtype)}* a{number}" for number, dtype in enumerate(inputs))
    loads = " ".join(f"const {CPP_TYPES[dtype]} x{number} = a{number}[i];" for number, dtype in enumerate(inputs))
    return (
        f'extern "C" void {name}(int64_t count, {_stored(output)}* out, {arrays}) {{\n'
        f"  GRANUM_SIMD for (int64_t i = 0; i < count; ++i) {{ {loads} out[i] = {value.code}; }}\n}}\n"
    )


def operators() -> Iterator[Operator]:
    """Each operation at all dtypes that NumPy picks for it."""
    for name, operation in TABLE.items():
        found: dict[Operator, None] = {}
        for dtypes in product(CPP_TYPES, repeat=min(operation.arity, 2)):
            with suppress(TypeError):
                found[resolve(name, *dtypes, *dtypes[-1:] * (operation.arity - 2))] = None
        yield from found


def _sources() -> list[str]:
    loops = [
        _loop(symbol(op.name, op.inputs), op.inputs, op.output, apply(op.name, *_elements(op.inputs)))
        for op in operators()
    ]
    for source, target in product(CPP_TYPES, repeat=2):
        loops.append(_loop(cast_symbol(source, target), [source], target, convert(_elements([source])[0], target)))
    return ["".join([_INCLUDES, *loops[part::_PARTS]]) for part in range(_PARTS)]


LIBRARY = Generated(_sources, [Path(file) for file in (__file__, operations.__file__, values.__file__)])
