"""What ordinary Python calls: the timer, and the functions of the language, so that a body also runs uncompiled."""

import math
import operator
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy

from ..kernels.operations import TABLE
from ..kernels.translate.expressions import SYNONYMS
from ..kernels.translate.intrinsics import ATOMICS, CONVERSION
from ..runtime.context import context

__all__ = ["Timer", "fence", "flush", "printf"]


def fence() -> None:
    """Wait for all the workunits that this rank has launched."""
    context().space.compute.finish()


flush = fence


class Timer:
    """Wall time, which includes the launches that are still running."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Wait for this rank's launches, and start again from zero."""
        fence()
        self._start = time.perf_counter()

    def seconds(self) -> float:
        """Wait for this rank's launches, and give the time since the start."""
        fence()
        return time.perf_counter() - self._start


def printf(template: str, *values: Any) -> None:
    """Print with a format of C, in a workunit or outside. In a workunit the format must be a literal."""
    sys.stdout.write(CONVERSION.sub(r"%\1\2", template) % values)


def _atomic(update: Callable[..., Any]) -> Callable[..., Any]:
    def atomic(view: Any, indices: list[int], *values: Any) -> Any:
        old = view[tuple(indices)]
        view[tuple(indices)] = update(old, *values)
        return old

    return atomic


def _named(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of this module, which the translator therefore matches by name."""
    return lambda *values: function(*values)


def _help(name: str) -> str:
    if name.startswith("atomic_"):
        return f"`{name}(view, [i, j], ...)` changes one element in a single step, so that work items do not collide."
    return f"`{name}` of single numbers, for the body of a workunit. For whole arrays, use Granum's ufuncs."


HOST_FUNCTIONS: dict[str, Any] = {
    **{name: _named(operation.evaluate) for name, operation in TABLE.items() if name != "real"},
    **{name: _named(TABLE[meaning].evaluate) for name, meaning in SYNONYMS.items()},
    **{name: _named(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    "tgamma": _named(math.gamma),
    "rsqrt": lambda x: 1 / numpy.sqrt(x),
    "sum": _named(operator.add),
    "prod": _named(operator.mul),
    **{f"atomic_{how}{name}": _atomic(TABLE[ATOMICS[name]].evaluate) for name in ATOMICS for how in ("", "fetch_")},
    "atomic_increment": _atomic(lambda old: old + 1),
    "atomic_decrement": _atomic(lambda old: old - 1),
    "atomic_exchange": _atomic(lambda old, new: new),
    "atomic_compare_exchange": _atomic(lambda old, expected, new: new if old == expected else old),
}
for _name, _function in HOST_FUNCTIONS.items():
    _function.__doc__ = _help(_name)
