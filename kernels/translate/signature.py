"""Checks on a function as a whole: its parameters against their arguments, and its ways out."""

import ast

import numpy

from ..language import AccType, ListType, SmallType, SpanType, TeamType, TupleType, Type, ViewType
from .annotations import annotated_type, declared_type
from .values import NOTHING

_KINDS = {AccType: "an accumulator", TeamType: "a team", SmallType: "a local array", TupleType: "a tuple"}


def _described(kind: Type | type) -> str:
    if isinstance(kind, ViewType):
        return f"a {kind.rank}-dimensional array of {kind.dtype}"
    if isinstance(kind, SpanType | ListType):
        return f"a span of {kind.dtype}"
    return _KINDS.get(type(kind), "a number")


def parameter_type(parameter: ast.arg, given: Type | type | None) -> Type | type:
    """Numbers are converted to what the annotation says; an array must be what it says."""
    if given is NOTHING:
        raise TypeError(f"the argument for {parameter.arg} is a call that returns nothing")
    if parameter.annotation is None:
        if given is None:
            raise TypeError(f"the type of {parameter.arg} is not known: annotate it")
        return given
    if isinstance(given, SmallType | TupleType | ViewType) and declared_type(parameter.annotation) is None:
        return given
    declared = annotated_type(parameter.annotation)
    if isinstance(given, SmallType | TupleType) and not isinstance(declared, numpy.dtype | AccType | TeamType):
        return given
    if isinstance(given, AccType) and isinstance(declared, numpy.dtype):
        return AccType(declared)
    if isinstance(declared, AccType) and isinstance(given, SpanType | numpy.dtype):
        return declared  # the address of its total, or a caller's accumulator
    if given is None or (isinstance(declared, SpanType | ListType) and isinstance(given, SpanType | ListType)):
        return declared
    if _described(declared) != _described(given):
        raise TypeError(f"{parameter.arg} is declared as {_described(declared)}, but is {_described(given)}")
    return given if isinstance(given, ViewType) else declared


def always_returns(statements: list[ast.stmt]) -> bool:
    return any(map(_returns, statements))


def _returns(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(body=body, orelse=orelse):
            return always_returns(body) and always_returns(orelse)
        case ast.While(test=ast.Constant(value=forever), body=body):
            return bool(forever) and not _breaks(body)
    return isinstance(statement, ast.Return)


def _breaks(statements: list[ast.stmt]) -> bool:
    return any(isinstance(s, ast.Break) or (isinstance(s, ast.If) and _breaks(s.body + s.orelse)) for s in statements)
