"""Whether an element that is being read goes straight into an array, as in `u[9, 9] += 1` and `trace[t] = u[9, 9]`.

No Python code sees such an element, so it can wait in the window, and a loop's sources and probes stay in their loop.
The same holds for one that only takes part in arithmetic on the way, as the pivot does in `a[k + 1 :, k] /= a[k, k]`.
"""

import dis
import inspect
import sys
from itertools import accumulate
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ...kernels.budgets import Budget
from ..handle import is_array
from ..numbers import OURS, PLAIN

_SAME_ARRAY = ""
_SITE_BYTES = 1000
_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME", "LOAD_GLOBAL")
_PUSHES = (*_VARIABLES, "LOAD_CONST", "LOAD_SMALL_INT", "PUSH_NULL")
_ASSIGNMENTS = ("STORE_FAST", "STORE_FAST_STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
_OPERATIONS = ("LOAD_ATTR", "LOAD_METHOD", "BINARY_", "UNARY_", "BUILD_TUPLE", "PRECALL", "CALL")
_SUBSCRIPTS = ("BINARY_SUBSCR", "BINARY_SLICE", "BUILD_SLICE", "BUILD_TUPLE")
_PLAIN_STEPS = (*_VARIABLES, *_SUBSCRIPTS, "LOAD_CONST", "LOAD_SMALL_INT", "UNARY_NEGATIVE", "COPY", "SWAP")
_PLAIN_OPERATORS = ("+", "-", "*", "/", "+=", "-=", "*=", "/=", "[]")  # a kernel has NumPy's bits for these
_NUMBERS = frozenset((int, float, complex, *OURS, *PLAIN))


class _Names(NamedTuple):
    read: tuple[str, ...]
    updated: bool  # the first is changed in place, as in `x += y`; otherwise the statement stores through a subscript


class Site:
    """What the text of a statement does with the element that one of its subscripts reads."""

    def __init__(self, code: CodeType, offset: int) -> None:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        here = max(place for place, step in enumerate(steps) if step.offset <= offset)
        is_subscript = steps[here].opname == "BINARY_SUBSCR" or steps[here].argrepr == "[]"
        self._code = code  # whose `id` is a part of the key
        self._destination = _destination(steps, here) if is_subscript else None
        self._names = _plain_statement(steps, here) if is_subscript else None

    def is_only_stored(self, frame: FrameType) -> bool:
        name = self._destination
        return name is not None and (name == _SAME_ARRAY or is_array(_variables(frame, (name,))[0]))

    def is_only_computed_with(self, frame: FrameType) -> bool:
        """Whether the statement has nothing but numbers and Granum's arrays, and ends by changing one of those."""
        if self._names is None:
            return False
        values = _variables(frame, self._names.read)
        for value in values:
            if not (is_array(value) or type(value) in _NUMBERS):
                return False
        return not self._names.updated or is_array(values[0])


_sites: dict[tuple[int, int], Site] = {}
_budget = Budget(1024 * _SITE_BYTES)


def site_of(frame: FrameType) -> Site:
    """`frame` is the one that reads the element."""
    key = id(frame.f_code), frame.f_lasti  # hashing the code itself takes the longer, the longer the function is
    return _sites.get(key) or _budget.keep(_sites, key, Site(frame.f_code, frame.f_lasti), _SITE_BYTES)


def _is_plain(step: dis.Instruction) -> bool:
    if step.opname == "BINARY_OP":
        return step.argrepr in _PLAIN_OPERATORS
    return step.opname.startswith(_PLAIN_STEPS) and step.opname != "COPY_FREE_VARS"


def _names(step: dis.Instruction) -> tuple[str, ...]:
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _plain_statement(steps: list[dis.Instruction], here: int) -> _Names | None:
    """The variables of `x op= ...` or `x[...] = ...`, if it has only arithmetic and subscripts."""
    first = last = here
    while _is_plain(steps[first - 1]) and not steps[first].is_jump_target:
        first -= 1
    while _is_plain(steps[last]):
        last += 1
    names = [name for step in steps[first:last] if step.opname.startswith(_VARIABLES) for name in _names(step)]
    depths = [0, *accumulate(dis.stack_effect(step.opcode, step.arg) for step in steps[first : last + 1])]
    if steps[first - 1].opname == "STORE_FAST_LOAD_FAST":  # the end of one statement and the start of this one
        names, depths = [steps[first - 1].argval[1], *names], [depth + 1 for depth in depths]
    if min(depths[1:-1]) < 1 or depths[-1] != (steps[last].opname == "STORE_FAST_LOAD_FAST"):
        return None
    read = tuple(dict.fromkeys(names))
    if steps[last].opname in ("STORE_SUBSCR", "STORE_SLICE"):
        return _Names(read, False)
    is_update = steps[last - 1].opname == "BINARY_OP" and steps[last - 1].argrepr.endswith("=")
    return _Names(read, True) if is_update and steps[last].opname.startswith("STORE_") else None


def _destination(steps: list[dis.Instruction], here: int) -> str | None:
    """The variable into which the subscript is stored, if nothing else is done with it."""
    if [(step.opname, step.arg) for step in steps[here - 2 : here]] == [("COPY", 2)] * 2:  # an update in place
        return _SAME_ARRAY
    return _followed(steps[here + 1 :])


def _followed(steps: list[dis.Instruction]) -> str | None:
    """Follows the element, which lies on top of the stack, through the rest of its statement."""
    above = 0  # values on the stack above it
    lowest = None  # the variable that the lowest of those is
    assigned: set[str] = set()
    for step in steps:
        names: Any = _names(step)
        after = above + dis.stack_effect(step.opcode, step.arg)
        if step.opname == "STORE_SUBSCR" and above == 2:
            return None if lowest in assigned else lowest
        if step.opname == "SWAP":
            after, lowest = {0: names[0] - 1, names[0] - 1: 0}.get(above, above), None
        elif step.opname in _ASSIGNMENTS and after >= 0:
            assigned.update(names)
        elif step.opname.startswith(_PUSHES):
            lowest = lowest if above else names[0] if step.opname.startswith(_VARIABLES) else None
        elif step.opname.startswith(_OPERATIONS) and min(above, after) > 0:
            lowest = lowest if min(above, after) > 1 else None
        else:
            break
        above = after
    return None


def _variables(frame: FrameType, wanted: tuple[str, ...]) -> list[Any]:
    names, values = frame.f_locals, []
    for name in wanted:
        values.append(names[name] if name in names else frame.f_globals.get(name))
    if type(names) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED and sys.getrefcount(names) <= 3:
        names.clear()  # before Python 3.13 this is a copy, which would keep the function's arrays alive
    return values
