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
_OPERATIONS = (*_PUSHES, "LOAD_ATTR", "LOAD_METHOD", "BINARY_", "UNARY_", "BUILD_TUPLE", "PRECALL", "CALL")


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
    target, *index = steps[here + 1 :]
    if not target.opname.startswith(_VARIABLES) or not index:
        return None
    above = dis.stack_effect(target.opcode, target.arg)  # values on the stack above the element
    for step in index:
        if step.opname == "STORE_SUBSCR" and above == 2:
            return str(target.argval[0] if isinstance(target.argval, tuple) else target.argval)
        allowed = step.opname.startswith(_OPERATIONS if above > 1 else _PUSHES)
        above += dis.stack_effect(step.opcode, step.arg) if allowed else 0
        if not allowed or above < 2:
            break
    return None


def _variable(frame: FrameType, name: str) -> Any:
    names = frame.f_locals
    value = names[name] if name in names else frame.f_globals.get(name)
    if type(names) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED and sys.getrefcount(names) <= 3:
        names.clear()  # before Python 3.13 this is a copy, which would keep the function's arrays alive
    return value
