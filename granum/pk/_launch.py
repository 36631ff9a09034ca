"""`parallel_for` and its kin. On arrays of one rank they launch at once, on that rank alone.

Each argument has a form, on which the kernel depends, and some words, which may change from one launch to the next.
The forms find the prepared launches in a cache, the sizes choose one of them, and the words fill its table.
"""

import struct
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from ..kernels.translate import Rules, lifted, surroundings
from ..kernels.translate.outside import SEED
from ..runtime.context import context
from ..runtime.graph.flush import forbid_replay
from ..runtime.graph.replay import depends_on
from ._arguments import Guests, describe, is_array, is_collective, take_objects
from ._kernel import overflow
from ._lambdas import RESULT, as_statement
from ._policies import Defaults, Policy, RangePolicy
from ._prepared import choices
from ._random import next_seed
from ._sharded import launch_sharded

__all__ = ["parallel_for", "parallel_reduce", "parallel_scan"]

_RULES = Rules(passes_arrays=True, tables=False, is_array=is_array)


def parallel_for(*arguments: Any, **values: Any) -> None:
    """`parallel_for([label,] policy, workunit, **values)`: run the workunit for each index of the policy."""
    _launch("for", arguments, values)


def parallel_reduce(*arguments: Any, **values: Any) -> Any:
    """`parallel_reduce([label,] policy, workunit[, initial], **values)`: the total, or a tuple of several."""
    return _launch("reduce", arguments, values)


def parallel_scan(*arguments: Any, **values: Any) -> Any:
    """`parallel_scan([label,] policy, workunit, **values)`: a running sum over a range. Returns the total."""
    if arguments and any(arguments[2 + isinstance(arguments[0], str) :]):
        raise ValueError("a scan starts from zero")
    return _launch("scan", arguments, values)


def _launch(pattern: str, arguments: tuple[Any, ...], values: dict[str, Any]) -> Any:
    if arguments and type(arguments[0]) is str:
        arguments = arguments[1:]
    if len(arguments) < 2:
        raise _misused(pattern)
    policy, function, further = arguments[0], arguments[1], arguments[2:]
    if type(function) is not FunctionType and type(function) is not MethodType:
        return _launch_each(pattern, policy, function, values)
    objects = take_objects(values)
    workunit, outside = lifted(function, _RULES, objects)
    if outside:
        if clashing := outside.keys() & values.keys():
            raise TypeError(f"{workunit.__name__} takes no argument named {min(clashing)}: it reads that from outside")
        values |= outside
        if SEED in outside:
            values[SEED] = next_seed(function, objects, any(map(is_collective, values.values())))
    if workunit.__name__ == "<lambda>":
        if further and pattern == "for":
            values[RESULT], further = further[0], further[1:]
        workunit = as_statement(workunit, pattern, _as_policy(policy).rank, RESULT in values)
    if further and pattern == "for":
        raise _misused(pattern)
    space = context().space
    guests = None if space.on_host else Guests()
    if (described := describe(values, guests)) is None:
        depends_on(partial(surroundings, function, _RULES, objects))
        depends_on(getattr, Defaults, "mode")
        return launch_sharded(workunit, pattern, _as_policy(policy), values, further)
    forbid_replay("launch a workunit on arrays of another library")

    bounds: tuple[int, ...]
    if type(policy) is int and not Defaults.mode:  # the usual policy, without the cost of an object
        rank, mode, items, bounds = 1, "", policy, (0, policy, 1, 1)
    else:
        policy = _as_policy(policy)
        rank, mode, (items, bounds) = policy.rank, policy.mode, policy.words(policy.box)
    forms, words = described
    checked = mode == "Debug" or Defaults.checked
    prepared = choices(workunit, pattern, rank, mode, checked, tuple(values), tuple(forms)).choose(bounds, words)
    kernel, launch = prepared.kernel, prepared.launch
    try:
        table = prepared.table.pack(0, 0, prepared.mailbox, *bounds, *words)
    except struct.error as error:
        raise overflow(error) from None

    if guests is not None:
        guests.refuse_overlaps(kernel.translation.written)
    if kernel.prints:
        kernel.before()
    if items > 0:
        launch.words[1] = items
        launch.run(table, space.compute)
    if guests is not None:
        guests.leave(kernel.translation.written)
    if kernel.prints:
        kernel.after()
    return kernel.result([kernel.report(items > 0)], further) if kernel.report_bytes else None


def _launch_each(pattern: str, policy: Any, workunits: Any, values: dict[str, Any]) -> None:
    """A list of workunits, with `args_0={...}` and so on."""
    if pattern != "for" or not isinstance(workunits, list):
        raise TypeError(f"a workunit is a function or a method, not {workunits!r}")
    if unknown := values.keys() - {f"args_{place}" for place in range(len(workunits))}:
        raise TypeError(f"a list of workunits takes args_0, args_1 and so on, not {min(unknown)}")
    for place, workunit in enumerate(workunits):
        _launch(pattern, (policy, workunit), dict(values.get(f"args_{place}", {})))


def _misused(pattern: str) -> TypeError:
    return TypeError(f"parallel_{pattern} takes ([label,] policy, workunit), and the workunit's arguments by name")


def _as_policy(policy: Any) -> Policy:
    return policy if isinstance(policy, Policy) else RangePolicy(0, policy)
