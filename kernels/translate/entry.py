"""Wraps a translated workunit in a Kokkos functor and a C entry point."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from ..build.modules import SYMBOL, Kernel
from ..language import AccType, TupleType, Type
from ..operations import CPP_TYPES, DType, Kind, identity, resolve
from .source import Source
from .statements import Function
from .unit import Unit
from .values import NOTHING, Value, apply, convert, cpp_type, identifier, literal

_MODULE = """\
{prelude}namespace {symbol}_code {{
{definitions}

struct Functor {{
{members}
}};
}}

extern "C" const char* {symbol}(const int64_t* words, const char* table, granum::Stream* stream) {{
  granum::Arguments arguments(words, table);
  const {symbol}_code::Functor functor{{{values}}};
  return granum::{pattern}("{label}", arguments, stream, functor);
}}
"""

FOR = "  GRANUM_FUNCTION void operator()({item}) const {{ {call} }}"

# Kokkos 3 joins through volatile references, and on CUDA relies on them between the threads of a warp.
_REDUCE = """\
  struct alignas(8) value_type {{ {fields} }};
  GRANUM_FUNCTION void operator()({item}, value_type& own) const {{ {call} }}
  GRANUM_INLINE void init(value_type& own) const {{ {init} }}
  GRANUM_INLINE void join(value_type& own, const value_type& other) const {{ {join} }}
#if defined(__CUDACC__) && KOKKOS_VERSION < 30700
  GRANUM_INLINE void join(volatile value_type& own, const volatile value_type& other) const {{
    granum::join_volatile(*this, own, other);
  }}
#elif {with_kokkos:d} && KOKKOS_VERSION < 30700
  GRANUM_INLINE void join(volatile value_type& own, const volatile value_type& other) const {{
    join(const_cast<value_type&>(own), const_cast<const value_type&>(other));
  }}
#endif
  GRANUM_INLINE void final(value_type& own) const {{ {final} }}"""


class Translation(NamedTuple):
    """`parameters` names the values that a launch passes, in order.

    For each accumulator these include the address of its total, and then `fresh`: whether the totals are
    overwritten, not joined with what is there.
    """

    kernel: Kernel
    parameters: dict[str, Type]
    written: frozenset[str] = frozenset()
    sites: tuple[str, ...] = ()
    prints: bool = False


def reducer(accumulators: dict[str, AccType], item: str, call: str) -> str:
    fields, init, join, final = [], [], [], []
    for parameter, kind in accumulators.items():
        name, dtype = identifier(parameter), kind.dtype
        own, other, total = (Value(code, dtype) for code in (f"own.{name}", f"other.{name}", f"{name}[0]"))
        fields.append(f"{CPP_TYPES[dtype]} {name};")
        init.append(f"{own.code} = {convert(literal(identity(resolve(kind.operation, dtype, dtype))), dtype).code};")
        join.append(f"{own.code} = {apply(kind.operation, own, other).code};")
        final.append(f"{total.code} = fresh ? {own.code} : {apply(kind.operation, total, own).code};")
    parts = {"fields": fields, "init": init, "join": join, "final": final}
    texts = {key: " ".join(lines) for key, lines in parts.items()}
    return _REDUCE.format(item=item, call=call, with_kokkos="Member" in item, **texts)


def kernel_of(
    unit: Unit, body: Function, fields: list[tuple[str, str]], methods: str, launcher: str, source: Source
) -> Kernel:
    if body.result is not NOTHING:
        raise source.error(source.parse(), "a workunit returns nothing")
    label = body.name.encode("ascii", "replace").decode().replace("?", "_")
    structs = ("granum::View", "granum::Limited", "granum::Deposits", "granum::Points", "granum::League")
    cpp = _MODULE.format(
        prelude=unit.prelude(),
        symbol=SYMBOL,
        definitions="\n\n".join([*unit.definitions, body.definition("GRANUM_FUNCTION", "body")]),
        members="\n".join([*(f"  {kind} {name};" for kind, name in fields), methods]),
        values=", ".join(
            f"{kind}::read(arguments)" if kind.startswith(structs) else f"arguments.next<{kind}>()"
            for kind, _ in fields
        ),
        pattern=launcher,
        label=f"granum::{label}",
    )
    return Kernel(label, source.text, cpp)


def members_of(parameters: dict[str, Type]) -> tuple[list[tuple[str, str]], dict[str, AccType]]:
    accumulators = {name: kind for name, kind in parameters.items() if isinstance(kind, AccType)}
    fields = [(cpp_type(kind) + "*" * (name in accumulators), identifier(name)) for name, kind in parameters.items()]
    return fields + [("bool", "fresh")] * bool(accumulators), accumulators


def translate(source: Source, given: Sequence[Type | None] = (), team: int = 0) -> Translation:
    """The first parameter is the index. A workunit with accumulators is a reduction.

    On a GPU, consecutive items may form a `team` of some size, and then use `pk.shared` lists and `pk.barrier`.
    """
    unit = Unit()
    body = Function(source, source.parse(), given, unit)
    parameters = dict(list(body.parameters.items())[1:])
    fields, accumulators = members_of(parameters)
    item = "int64_t index"
    call = (
        f"body({', '.join(['index', *('own.' * (name in accumulators) + identifier(name) for name in parameters)])});"
    )
    methods = reducer(accumulators, item, call) if accumulators else FOR.format(item=item, call=call)
    launcher = "parallel_reduce" if accumulators else f"parallel_teams<{team}>" if team else "parallel_for"
    return Translation(kernel_of(unit, body, fields, methods, launcher, source), parameters)


def may_spin(source: Source, given: Sequence[Kind]) -> bool:
    """Whether a scalar function, or one that it calls, has a loop whose length depends on values."""
    Function(source, source.parse(), given, unit := Unit())
    return unit.may_spin


def result_type(source: Source, given: Sequence[Kind]) -> DType | TupleType:
    """What a scalar function returns for these arguments."""
    result = Function(source, source.parse(), given, Unit()).result
    if not all(
        isinstance(part, numpy.dtype) for part in (result.dtypes if isinstance(result, TupleType) else [result])
    ):
        raise source.error(source.parse(), "this function must return a number, or a tuple of numbers")
    assert isinstance(result, numpy.dtype | TupleType)
    return result
