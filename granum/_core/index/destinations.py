"""Whether an element that is being read goes straight into an array, as in `u[9, 9] += 1` and `trace[t] = u[9, 9]`.

No Python code sees such an element, so it can wait in the window, and a loop's sources and probes stay in their loop.
"""

import dis
import inspect
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from ..handle import is_array

_SAME_ARRAY = ""
_VARIABLES = ("LOAD_FAST", "LOAD_DEREF", "LOAD_NAME", "LOAD_GLOBAL")
_PUSHES = (*_VARIABLES, "LOAD_CONST", "LOAD_SMALL_INT", "PUSH_NULL")
_ASSIGNMENTS = ("STORE_FAST", "STORE_FAST_STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
_OPERATIONS = ("LOAD_ATTR", "LOAD_METHOD", "BINARY_", "UNARY_", "BUILD_TUPLE", "PRECALL", "CALL")


def is_only_stored(frame: FrameType) -> bool:
    """`frame` is the one that reads the element."""
    name = _destination(frame.f_code, frame.f_lasti)
    return name is not None and (name == _SAME_ARRAY or is_array(_variable(frame, name)))


@lru_cache(maxsize=1024)
def _destination(code: CodeType, offset: int) -> str | None:
    """The variable into which the subscript at `offset` is stored, if nothing else is done with it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    here = max(place for place, step in enumerate(steps) if step.offset <= offset)
    if steps[here].opname != "BINARY_SUBSCR" and steps[here].argrepr != "[]":
        return None
    if [(step.opname, step.arg) for step in steps[here - 2 : here]] == [("COPY", 2)] * 2:  # an update in place
        return _SAME_ARRAY
    return _followed(steps[here + 1 :])


def _followed(steps: list[dis.Instruction]) -> str | None:
    """Follows the element, which lies on top of the stack, through the rest of its statement."""
    above = 0  # values on the stack above it
    lowest = None  # the variable that the lowest of those is
    assigned: set[str] = set()
    for step in steps:
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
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


def _variable(frame: FrameType, name: str) -> Any:
    names = frame.f_locals
    value = names[name] if name in names else frame.f_globals.get(name)
    if type(names) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED and sys.getrefcount(names) <= 3:
        names.clear()  # before Python 3.13 this is a copy, which would keep the function's arrays alive
    return value
