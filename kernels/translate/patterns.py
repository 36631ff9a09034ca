"""Users' launches: the functor for a range, a box or a league, as a loop, a reduction or a scan."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ..language import AccType, SpanType, TeamType, Type, ViewType
from ..operations import BOOL, CPP_TYPES, FLOAT64, INT64
from ..ties import Tie
from .entry import FOR, Translation, kernel_of, members_of, reducer
from .source import Source
from .statements import Function
from .teams import is_plain
from .unit import Unit
from .values import cpp_type, identifier

POLICY = "@policy"  # the parameter whose words describe a user's range or league
FAULT = "@fault"  # the address at which work items report a bad index

_SCAN = """\
  using value_type = {cpp};
  GRANUM_FUNCTION void operator()(int64_t index, value_type& own, const bool last_pass) const {{
    {call}
    if (last_pass && index == policy.extent[0] - 1) {total}[0] = own;
  }}"""

# The item in every fourth row runs the next three beside its own, which keeps more loads from memory in flight.
_STREAMING = """
    int64_t first[{rank}];
    const int64_t steps = policy.locate(index, first), {outer}low = first[{rank} - 1], high = low + steps;
    const int64_t top = first[{rank} - 2], above = top - policy.begin[{rank} - 2];
    const int64_t left = policy.extent[{rank} - 2] - above, bottom = above % 4 ? top : top + (left < 4 ? left : 4);
    {lists}
    for (int64_t place = low; top < bottom && place < high + {length}; place += {length}) {{
      for (int64_t {row} = top; {row} < bottom; ++{row}) {{
        const int64_t line = place - granum::past_line_start(&{row_start}), start = line > low ? line : low;
        const int64_t count = (line + {length} < high ? line + {length} : high) - start;
        if (count <= 0) continue;
        GRANUM_SIMD for (int64_t lane = 0; lane < count; ++lane) {{ {call} }}
        {stores}
      }}
    }}
"""


class Pattern(NamedTuple):
    """How a user's workunit is launched. `name` is for, reduce or scan; a `rank` of 0 stands for teams."""

    name: str
    rank: int
    serial: bool = False


def _leading_types(source: Source, pattern: Pattern, names: list[str], given: Mapping[str, Type]) -> list[Type]:
    """Those of the parameters that the launch itself supplies: the indices or the team, and the accumulators."""
    types: list[Type] = [INT64] * pattern.rank or [TeamType()]
    missing = [name for name in names[len(types) :] if name not in given]
    count = {"for": 0, "scan": 2, "reduce": max(len(missing), 1)}[pattern.name]
    types += [AccType(FLOAT64), BOOL] if pattern.name == "scan" else [AccType(FLOAT64)] * count
    definition = source.parse()
    if unknown := [name for name in given if name not in names[len(types) :]]:
        leading = f"the first {len(types)} parameters are supplied by parallel_{pattern.name}"
        raise source.error(definition, f"{definition.name} takes no argument named {unknown[0]} ({leading})")
    if len(names) != len(types) + len(given):
        lacking = f"the argument {missing[-1]}" if len(missing) > count else "parameters for its indices or accumulator"
        raise source.error(definition, f"{definition.name} lacks {lacking}")
    return types


def translate_launch(source: Source, pattern: Pattern, given: Mapping[str, Type]) -> Translation:
    """A user's workunit, with the types of its keyword arguments."""
    unit, definition = Unit(has_items=True), source.parse()
    declared = definition.args.posonlyargs + definition.args.args
    names, own = [parameter.arg for parameter in declared], max(pattern.rank, 1)
    leading = _leading_types(source, pattern, names, given)
    for parameter in declared[: pattern.rank]:
        parameter.annotation = None  # ranges have 64 bits, whatever `int` means elsewhere
    for header in ("views", "items", "points" if pattern.rank else "teams", *["scans"] * (pattern.name == "scan")):
        unit.need(header)
    sums = [identifier(name) for name, kind in given.items() if isinstance(kind, ViewType) and kind.summed]
    if sums:
        unit.need("deposits")
    types = [given[name] for name in names[len(leading) :]]
    body = Function(source, definition, [*leading, *types], unit)
    parameters = {
        name: body.parameters[name]
        for name in names[own:]
        if name in given or name != names[len(leading) - 1] or pattern.name != "scan"
    }
    streamed = {name: kind for name, kind in parameters.items() if isinstance(kind, ViewType) and kind.streamed}
    fields, accumulators = members_of(
        parameters | {name: replace(kind, streamed=False) for name, kind in streamed.items()}
    )
    point = [f"i{axis}" for axis in range(pattern.rank)] or ["team.league_rank()"]
    arguments = list(point) if pattern.rank else ["team"]
    for name in names[own:]:
        kind, code = parameters.get(name), identifier(name)
        if isinstance(kind, AccType):
            code = "own" if pattern.name == "scan" else f"own.{code}"
        elif isinstance(kind, ViewType) and kind.checked:
            code += "".join(_near(tie, point[tie.index]) for tie in kind.ties)
            for axis, extent in enumerate(kind.extents):
                code = code if extent is None or extent < 0 else f"granum::sized<{axis}>({code}, {extent})"
            for axis in kind.unwrapped:
                code = f"granum::unwrapped<{axis}>({code})"
        elif code in sums and pattern.rank and not pattern.serial:
            code += ".part(index)"
        elif name in streamed:
            code = f"{{staged_{code}[lane]}}"
        arguments.append("last_pass" if kind is None else code)
    # The other threads of a team or a scan would wait for one that had left.
    leaves = bool(unit.sites and pattern.rank) and pattern.name != "scan"
    indices = ", ".join(point + ["team.team_rank()"] * (not pattern.rank))
    call = unit.call("body", *arguments, item=f"granum::Item{{fault, {str(leaves).lower()}}}.at({indices})") + ";"
    item, call = _streaming(streamed, point, call) if streamed else _dealt_out(pattern, point, call, sums)
    call = f"GRANUM_UNTIL_FAULT {{ {call} }} GRANUM_AFTER_FAULT" if leaves else call
    if pattern.name == "scan":
        ((name, total),) = accumulators.items()
        if total.operation != "add" or not is_plain(total.dtype):
            raise source.error(definition, "a scan is a sum of real numbers of 32 or 64 bits")
        methods = _SCAN.format(cpp=cpp_type(total), call=call, total=identifier(name))
    else:
        methods = reducer(accumulators, item, call) if accumulators else FOR.format(item=item, call=call)
    methods += "\n  mutable bool stopped = false;" * leaves
    fields[:0] = (
        (f"granum::Points<{pattern.rank}>" if pattern.rank else "granum::League", "policy"),
        ("int64_t*", "fault"),
    )
    kernel = kernel_of(unit, body, fields, methods, f"{'parallel' if pattern.rank else 'team'}_{pattern.name}", source)
    return Translation(
        kernel,
        {POLICY: TeamType(), FAULT: SpanType(INT64), **parameters},
        frozenset(unit.written),
        tuple(unit.sites),
        unit.prints,
    )


def _near(tie: Tie, index: str) -> str:
    own = f"{index} * {tie.finer}" if tie.coarser == 1 else f"granum::floored({index}, {tie.coarser})"
    return f".near<{tie.axis}>({own} - {tie.width}, {own} + {tie.finer + tie.width}LL)"


def _streaming(views: dict[str, ViewType], point: list[str], call: str) -> tuple[str, str]:
    """As `_dealt_out`, with the results gathered in short lists that begin on cache lines."""
    names = [identifier(name) for name in views]
    length = 64 if any(kind.dtype.itemsize == 1 for kind in views.values()) else 32
    corner = ", ".join([*point[:-1], "start"])
    return "int64_t index", _STREAMING.format(
        rank=len(point),
        row=point[-2],
        length=length,
        outer="".join(f"{index} = first[{axis}], " for axis, index in enumerate(point[:-2])),
        lists=" ".join(
            f"{CPP_TYPES[kind.dtype]} staged_{name}[{length}];" for name, kind in zip(names, views.values())
        ),
        row_start=f"{names[0]}({', '.join(point[:-1])}, low)",
        call=f"const int64_t {point[-1]} = start + lane; {call}",
        stores=" ".join(f"granum::store_past_cache(&{name}({corner}), staged_{name}, count);" for name in names),
    )


def _dealt_out(pattern: Pattern, point: list[str], call: str, sums: list[str]) -> tuple[str, str]:
    """The functor's parameter for a work item, and the code that makes the call for each of the item's points."""
    if not pattern.rank:
        return "const granum::Member& member", f"const granum::Team team{{member, policy}}; {call}"
    if pattern.serial:
        ends = [(index, f"policy.begin[{axis}]", f"policy.extent[{axis}]") for axis, index in enumerate(point)]
        return "int64_t", "".join(f"for (int64_t {i} = {a}; {i} < {a} + {n}; ++{i}) " for i, a, n in ends) + call
    indices = ", ".join(f"int64_t {index}" for index in point)
    visit = f"visit_part(index, {sums[0]}.parts" if sums else "visit(index"
    return "int64_t index", f"policy.{visit}, [&]({indices}) __attribute__((always_inline)) {{ {call} }});"
