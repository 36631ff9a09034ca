"""Inside a team: nested ranges, `single`, and scratch memory."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from ..language import AccType, TeamType, Type, ViewType
from ..operations import BOOL, CPP_TYPES, FLOAT64, INT64, DType
from .values import NOTHING, Value, last_name

if TYPE_CHECKING:
    from .expressions import Expressions

PATTERNS = ("parallel_for", "parallel_reduce", "parallel_scan", "single")
_REDUCERS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}


def _team(expressions: Expressions, node: ast.expr) -> str:
    team = expressions.value(node)
    if not isinstance(team.type, TeamType):
        raise TypeError(f"{ast.unparse(node)} is not the team of a pk.TeamPolicy")
    return team.code


def nested(expressions: Expressions, pattern: str, arguments: list[ast.expr]) -> Value:
    unit = expressions.unit
    match arguments:
        case [ast.Call(func=function, args=[handle, *limits]), ast.Name(id=inner)]:
            kind, member = last_name(function), f"{_team(expressions, handle)}.member"
            bounds = [expressions.index(limit) for limit in limits]
        case _:
            raise TypeError(f"in a workunit, {pattern} takes a range of the team and the name of a nested function")
    if pattern == "single" and kind in ("PerTeam", "PerThread") and not bounds:
        once = unit.call(expressions.closure(inner, [])[0], item="item.at(item.draw(0))")
        return Value(f"Kokkos::single(Kokkos::{kind}({member}), [&] {{ {once}; }})", NOTHING)
    if pattern != "single" and kind in ("TeamThreadRange", "ThreadVectorRange", "TeamVectorRange") and len(bounds) == 1:
        setup, indices = "", ["flat"]
    elif pattern != "single" and kind in ("TeamThreadRange", "ThreadVectorRange") and len(bounds) == 2:
        setup, indices, bounds = f"const int64_t start = {bounds[0]};", ["start + flat"], [f"{bounds[1]} - start"]
    elif pattern != "single" and kind == "TeamThreadMDRange" and len(bounds) >= 2:
        later = ["".join(f" / n{k}" for k in range(axis + 1, len(bounds))) for axis in range(len(bounds))]
        setup, indices, kind = "", [f"flat{rest} % n{axis}" for axis, rest in enumerate(later)], "TeamThreadRange"
    else:
        raise TypeError(f"{pattern} cannot run over {ast.unparse(arguments[0])}")
    setup += "".join(f" int64_t n{axis} = {bound}; n{axis} *= n{axis} > 0;" for axis, bound in enumerate(bounds))
    span = f"Kokkos::{kind}({member}, {' * '.join(f'n{axis}' for axis in range(len(bounds)))})"
    setup += " const granum::Item outer = item.at(item.draw(0));"
    given: list[Type] = [INT64] * len(indices)
    if pattern != "parallel_for":
        given += [AccType(FLOAT64), BOOL] if pattern == "parallel_scan" else [AccType(FLOAT64)]
    body, parameters, _ = expressions.closure(inner, given)
    further = ["own", "last_pass"][: len(given) - len(indices)]
    call = unit.call(body, *indices, *further, item="outer.at(flat)")
    if pattern == "parallel_for":
        return Value(f"[&] {{ {setup} Kokkos::parallel_for({span}, [&](int64_t flat) {{ {call}; }}); }}()", NOTHING)
    total = parameters[len(indices)]
    if not isinstance(total, AccType) or total.operation not in _REDUCERS or not is_plain(total.dtype):
        raise TypeError("a nested reduction is a sum, product, minimum or maximum of real numbers of 32 or 64 bits")
    cpp = CPP_TYPES[total.dtype]
    if pattern == "parallel_reduce":
        step = f"[&](int64_t flat, {cpp}& own) {{ {call}; }}"
        run = f"Kokkos::parallel_reduce({span}, {step}, Kokkos::{_REDUCERS[total.operation]}<{cpp}>(total))"
    elif total.operation == "add" and len(indices) == 1 and kind != "TeamVectorRange":
        step = f"[&](int64_t flat, {cpp}& own, bool last_pass) {{ {call}; }}"
        run = f"total = granum::nested_scan<{cpp}, {str(kind == 'TeamThreadRange').lower()}>({member}, n0, {step})"
    else:
        raise TypeError("a nested scan is a sum over a TeamThreadRange or a ThreadVectorRange")
    return Value(f"[&] {{ {setup} {cpp} total{{}}; {run}; return total; }}()", total.dtype)


def is_plain(dtype: DType) -> bool:
    """Whether Kokkos's own reducers take it."""
    return dtype.kind in "iuf" and dtype.itemsize >= 4


def scratch(expressions: Expressions, node: ast.expr | None, declared: ViewType) -> tuple[Value, str]:
    """A scratch view, and the statement that reports that there was no room for it."""
    match node:
        case ast.Call(args=[ast.Call(func=ast.Attribute(value=handle, attr=kind), args=[level]), *extents]) if (
            kind in ("team_scratch", "thread_scratch") and len(extents) == declared.rank
        ):
            team, sizes = _team(expressions, handle), ", ".join(map(expressions.index, extents))
        case _:
            raise TypeError("a scratch view starts as pk.ScratchView1D(team.team_scratch(level), n), an extent an axis")
    if not (isinstance(level, ast.Constant) and level.value in (0, 1)):
        raise TypeError("the level of scratch memory is 0 or 1")
    code = f"granum::scratch_view<{CPP_TYPES[declared.dtype]}>({team}.member.{kind}({int(level.value == 1)}), {sizes})"
    site = expressions.unit.site(expressions.source, node, "the policy's set_scratch_size reserves too little for this")
    view = ViewType(declared.dtype, declared.rank, declared.rank - 1, checked=True)
    return Value(code, view), f"item.fault[0] = {site};"
