"""The types that annotations name. They are read as text."""

import ast
import re

from ..language import BUILTIN_TYPES, SCALAR_TYPES, AccType, ListType, SpanType, TeamType, TupleType, Type, ViewType
from ..operations import TABLE, DType
from .values import last_name

_REDUCERS = {"sum": "add", "prod": "multiply", "min": "minimum", "max": "maximum"}
_JOINS = ("add", "multiply", "minimum", "maximum", "fmin", "fmax", "gcd", "hypot", "logaddexp", "logaddexp2")


def scalar_type(node: ast.expr) -> DType | None:
    if isinstance(node, ast.Name) and node.id in BUILTIN_TYPES:
        return BUILTIN_TYPES[node.id]
    return SCALAR_TYPES.get(last_name(node))


def annotated_type(node: ast.expr) -> Type:
    if (dtype := scalar_type(node)) is not None:
        return dtype
    if last_name(node) == "TeamMember":
        return TeamType()
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.isprintable():
        try:
            return annotated_type(ast.parse(node.value, mode="eval").body)
        except SyntaxError:
            pass
    if isinstance(node, ast.Subscript):
        element, *options = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        container, dtype = last_name(node.value), scalar_type(element)
        if dtype is not None and container == "Span":
            return SpanType(dtype)
        if dtype is not None and container in ("list", "List"):
            return ListType(dtype)
        if dtype is not None and container == "Acc":
            operation = last_name(options[0]) if options else "add"
            operation = _REDUCERS.get(operation, operation)
            if operation not in TABLE or not (operation in _JOINS or operation.endswith(("_and", "_or", "_xor"))):
                raise TypeError(f"an accumulator cannot join its parts by {ast.unparse(options[0])}")
            return AccType(dtype, operation)
        if dtype is not None and (view := re.fullmatch(r"(?:Scratch)?View([1-8])D", container)):
            return ViewType(dtype, int(view[1]))
        dtypes = [dtype for item in (element, *options) if (dtype := scalar_type(item)) is not None]
        if container in ("tuple", "Tuple") and len(dtypes) == 1 + len(options):
            return TupleType(tuple(dtypes))
    raise TypeError(f"{ast.unparse(node)} is not a type of the workunit language")


def declared_type(node: ast.expr | None) -> Type | None:
    """None for what says nothing to the translator, such as `np.ndarray` or a class of the user's."""
    try:
        return None if node is None else annotated_type(node)
    except TypeError:
        return None
