"""A whole nest: its workunit, and all that is needed to enter it and to read what it leaves.

The workunit's only argument is the address of some words, of which each work item has its own: inputs go in there,
and variables come out.
"""

import ast
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy

from ..._core.fusing.cells import MISSING
from ...kernels.operations import FLOAT64, INT64, UINT64, DType
from .. import syntax
from ..frames import Variables as Frame
from . import flow
from .inputs import KIND_OF, Source
from .statements import Lowering
from .values import INPUT, MODEST, Held, Number, Unsupported, Value, Variables, is_numeric, is_steady, number, parts
from .writer import NEST, WORD, Cause, Exit, rendered

WALKED = Source("walked", "")
# The words that every nest has, in this order.
FIRST, LAST, PAUSE, ROOM, TURN, STOPPED, FUEL = CONTROLS = (
    *(f"{INPUT}{name}" for name in ("first", "last", "pause", "room")),
    *("turn", "stopped", "fuel"),
)
_SUMMED = {int, float, numpy.int64, numpy.float64}


class Assumptions(NamedTuple):
    """`first_kinds` has the classes that carried variables have had before a first turn, and `doubted` the lines on
    which an index has been negative."""

    first_kinds: Mapping[str, set[type]]
    general: bool
    doubted: set[int] | None
    aliased: bool = False


class Input(NamedTuple):
    """`own` is its form as it was found. The nest takes it as `held`, which for a carried variable may be wider."""

    source: Source
    own: Value | None
    held: Held | None


class Independence(NamedTuple):
    """Of a loop whose turns share nothing but `sums`.

    `lanes` has, for each array whose elements are used, the one axis on which the turn selects them, or None. The
    variables that hold more than numbers are `transient` if each turn assigns them; None if some turns do not.
    """

    sums: list[str]
    lanes: dict[int, int | None]
    transient: list[str] | None


class Plan(NamedTuple):
    text: str
    words: dict[str, DType]  # the variables that go in or come out, in their order
    inputs: list[Input]
    arrays: int  # among the inputs
    written: list[int]  # their roots
    aliased: bool
    exits: list[Exit]
    room: int  # bytes, for a work item's new arrays
    weight: int  # of a turn, which the fuel does not count
    turn_work: float  # that sites would count for Python's run of a turn
    slowness: float  # Python's real work, over that
    independence: Independence | None
    gap: str  # why some statement is left to Python in the turns that reach it, if one is
    is_spread: bool = False  # Python would work on a large sharded array, for long or for good


def _carried(lowering: Lowering, loop: syntax.Loop, frame: Frame, first_kinds: Mapping[str, set[type]]) -> Variables:
    """As they may be before the first turn."""
    names, spelling = syntax.carried(loop), lowering.scopes[0].spelling
    found: Variables = {}
    for name, value in zip(names, frame.values_of(names)):
        if value is not MISSING:
            form = lowering.inputs.add(Source("variable", name), value)
            ways = [{name: Held(form)}]
            for kind in sorted(first_kinds.get(name, ()), key=repr):
                if kind is object:  # the class of MISSING
                    ways.append({})
                elif isinstance(form, Number) and kind in KIND_OF:
                    bounds = (-MODEST, MODEST) if kind is int else None
                    ways.append({name: Held(number("", KIND_OF[kind], False, bounds))})
            found |= flow.common(ways, spelling)
    return found


def _has_fixed_start(loop: ast.For) -> bool:
    match loop.iter:
        case ast.Call(ast.Name("range"), [_] | [ast.Constant(), *_]):
            return True
    return False


def _independence(lowering: Lowering, loop: syntax.Loop, head: Variables, ends: list[flow.Edge]) -> Independence | None:
    writer = lowering.writer
    if isinstance(loop, ast.While) or syntax.breaks(loop) or syntax.returns(loop) or writer.gap():
        return None
    lanes = {root: next(iter(axes)) if len(axes) == 1 else None for root, axes in writer.lanes.items() if root >= 0}
    if writer.aliased or lowering.expressions.shares_variables:
        return None
    if any(lanes[root] is None for root in writer.written if root >= 0):
        return None
    names, nodes = syntax.carried(loop), list(syntax.walk(syntax.turn_of(loop)))
    added = {
        node.target for node in nodes if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub)
    }
    if any(isinstance(node, ast.Name) and node.id in names and node not in added for node in nodes):
        return None
    forms = [head[name].value if name in head else None for name in names]
    if not all(isinstance(form, Number) and _SUMMED.issuperset(form.kinds) for form in forms):
        return None
    others = [name for name, held in head.items() if not is_numeric(held.value)]
    assigned = all(name in end.variables and end.variables[name].bound == 1 for name in others for end in ends)
    return Independence(names, lanes, others if assigned else None)


def plan(loop: syntax.Loop, frame: Frame, walked: Any, middle: int, assumptions: Assumptions) -> tuple[Plan, list[Any]]:
    """Also returns the arrays that it has found. Sizes are judged at the turn `middle`."""
    own_names = syntax.assigned(syntax.turn_of(loop))
    lowering = Lowering(frame, own_names, assumptions.general, assumptions.doubted)
    writer, inputs, scope = lowering.writer, lowering.inputs, lowering.scopes[0]
    writer.line, writer.aliased = loop.lineno, assumptions.aliased
    writer.dtypes.update(dict.fromkeys(CONTROLS, INT64))
    writer.know(TURN, middle)
    writer.know(FIRST, 0)
    writer.know(LAST, 2 * middle)
    entry = _carried(lowering, loop, frame, assumptions.first_kinds)
    for name, held in entry.items():
        own = inputs.read(Source("variable", name))
        if isinstance(held.value, Number) and isinstance(own, Number) and held.value.code != own.code:
            writer.know(held.value.code, own.code)
    form = inputs.add(WALKED, walked, _has_fixed_start(loop)) if isinstance(loop, ast.For) else None
    if form is not None and isinstance(loop, ast.For):
        lowering.stand(loop.lineno)  # nothing has been assigned yet
        with writer.block(f"if {LAST} > {FIRST}"):
            lowering.check_indices_first(loop, form, FIRST, f"({LAST} - 1)")
    pauses = []

    def begin() -> bool:
        pauses.append((writer.later(), writer.place))
        if form is not None and isinstance(loop, ast.For):
            lowering.assign([loop.target], lowering.item(form, TURN, True))
        elif isinstance(loop, ast.While):
            writer.check(f"not {lowering.expressions.condition(loop.test).code}", Cause.BREAK)
        return True

    head, turning = lowering.turns(loop, entry, f"for {TURN} in range({FIRST}, {LAST})", begin)
    if not turning.continues:
        raise Unsupported(writer.gap() or "it has no second turn")
    if lowering.walks_lists and writer.gap():
        raise Unsupported("Python might change a list that it walks over")
    room, writer.place = pauses[-1]
    writer.leave(Cause.DONE)
    weight = syntax.weight(syntax.turn_of(loop))
    if writer.burns:
        with writer.into(room):
            writer.check(f"fuel < {PAUSE}", Cause.PAUSE)

    scope_inputs = [
        Input(
            source,
            inputs.forms[place],
            head[source.key] if source.how == "variable" and source.key in entry else Held(inputs.forms[place]),
        )
        for source, place in inputs.sources.items()
    ]
    missing = [name for name in syntax.carried(loop) if name not in entry]
    scope_inputs += [Input(Source("variable", name), None, _if_own_words(head.get(name))) for name in missing]
    loaded = _variables([one.held for one in scope_inputs if one.held is not None])
    held_at_exits = [
        held for way_out in writer.exits for level in way_out.place.levels for held in level.variables.values()
    ]
    saved = {name: dtype for name, dtype in _variables(held_at_exits).items() if not is_steady(name)}
    controls = dict.fromkeys(CONTROLS, INT64)
    words = controls | loaded | saved
    body = list(rendered([(f"with pk.block({NEST})", writer.lines)], 1))
    text = _workunit(body, writer.dtypes | words, words, [*CONTROLS[:5], *loaded], [*CONTROLS[4:], *saved])
    written = sorted(root for root in writer.written if root >= 0)
    slowness = max(writer.work / max(writer.counted_work, 1), 1)
    made = Plan(
        text,
        words,
        scope_inputs,
        len(inputs.arrays),
        written,
        writer.aliased,
        writer.exits,
        writer.room,
        weight,
        writer.counted_work,
        slowness,
        _independence(lowering, loop, head, turning.continues),
        writer.gap(),
    )
    scope.variables.clear()
    arrays = inputs.arrays
    inputs.arrays, inputs.objects = [], []  # the lowering has cycles, and must keep no array alive
    return made, arrays


def _if_own_words(held: Held | None) -> Held | None:
    """A variable that has no value yet can have one at a later entry, if it is a number that shares no word."""
    return held if held and isinstance(held.value, Number) and not held.value.code.startswith(INPUT) else None


def _variables(held: list[Held]) -> dict[str, DType]:
    found = [
        part for one in {id(one): one for one in held}.values() for part in (*parts(one.value), (one.bound, INT64))
    ]
    return {code: dtype for code, dtype in found if isinstance(code, str)}


def width(dtype: DType) -> int:
    return 2 if dtype.kind == "c" else 1


def _workunit(
    body: list[str], dtypes: dict[str, DType], words: dict[str, DType], loaded: list[str], saved: list[str]
) -> str:
    """A word holds an integer as it is, and a real number as the bits of a double."""
    places, count = {}, 0
    for name, dtype in words.items():
        places[name], count = count, count + width(dtype)
    used = {*WORD.findall("\n".join(body)), *saved}
    lines = [f"words = pk.span_at(address + item * {8 * count}, pk.int64)"]
    lines += [f"{name}: pk.{dtype.name}" for name, dtype in dtypes.items() if name in used]
    for name in filter(used.__contains__, loaded):
        reals = [f"pk.bits_as_float64(words[{places[name] + k}])" for k in range(width(words[name]))]
        integer = f"pk.{UINT64 if words[name] == UINT64 else INT64}(words[{places[name]}])"
        lines.append(f"{name} = " + {"f": reals[0], "c": f"complex({', '.join(reals)})"}.get(words[name].kind, integer))
    ending = []
    for name in saved:
        kind = words[name].kind
        for k, code in enumerate([f"pk.real({name})", f"pk.imag({name})"] if kind == "c" else [name]):
            ending.append(
                f"words[{places[name] + k}] = " + (f"pk.bits_as_int64(pk.{FLOAT64}({code}))" if kind in "fc" else code)
            )
    return "\n".join(["def nest(item, address):", *rendered(lines, 1), *body, *rendered(ending, 1), ""])
