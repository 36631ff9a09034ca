"""`parallel_for` and its kin. On arrays of one rank they launch at once, on that rank alone.

Each argument has a form, on which the kernel depends, and some words, which may change from one launch to the next.
The forms find the prepared launch in a cache, and the words fill its table.
"""

import struct
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy

from ..kernels.language import Type
from ..kernels.table import Table, looked_up
from ..kernels.translate import POLICY, Pattern, lifted, surroundings
from ..runtime.context import context
from ..runtime.graph.flush import forbid_replay
from ..runtime.graph.replay import depends_on
from ._arguments import Guests, describe, view_type
from ._kernel import UserKernel, mailbox, overflow
from ._policies import Defaults, Policy, RangePolicy
from ._sharded import launch_sharded

__all__ = ["parallel_for", "parallel_reduce", "parallel_scan"]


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
    if len(arguments) < 2 or (len(arguments) > 2 and pattern == "for"):
        raise TypeError(f"parallel_{pattern} takes ([label,] policy, workunit), and the workunit's arguments by name")
    policy, workunit = arguments[0], arguments[1]
    if type(workunit) is not FunctionType:
        raise TypeError(f"a workunit is one plain function, not {workunit!r}")
    workunit, outside = lifted(workunit)
    if outside:
        if clashing := outside.keys() & values.keys():
            raise TypeError(f"{workunit.__name__} takes no argument named {min(clashing)}: it reads that from outside")
        values |= outside
    space = context().space
    guests = None if space.on_host else Guests()
    if (described := describe(values, guests)) is None:
        depends_on(surroundings, arguments[1])
        depends_on(getattr, Defaults, "mode")
        return launch_sharded(workunit, pattern, _as_policy(policy), values, arguments[2:])
    forbid_replay("launch a workunit on arrays of another library")

    bounds: tuple[int, ...]
    if type(policy) is int and not Defaults.mode:  # the usual policy, without the cost of an object
        rank, mode, items, bounds = 1, "", policy, (0, policy, 1, 1)
    else:
        policy = _as_policy(policy)
        rank, mode, (items, bounds) = policy.rank, policy.mode, policy.words(policy.box)
    forms, words = described
    checked = mode == "Debug" or Defaults.checked
    prepared = _prepare(workunit, pattern, rank, mode, checked, len(bounds), tuple(values), tuple(forms))
    kernel, launch = prepared.kernel, prepared.launch
    try:
        table = prepared.table.pack(0, 0, prepared.mailbox, *bounds, *words)
    except struct.error as error:
        raise overflow(error) from None

    if kernel.prints:
        kernel.before()
    if items > 0:
        launch.words[1] = items
        launch.run(table, space.compute)
    if guests is not None:
        guests.leave(kernel.translation.written)
    if kernel.prints:
        kernel.after()
    return kernel.result([kernel.report(items > 0)], arguments[2:]) if kernel.report_bytes else None


def _as_policy(policy: Any) -> Policy:
    return policy if isinstance(policy, Policy) else RangePolicy(0, policy)


class _Prepared:
    """A launch that reads all its arguments from the table: the mailbox, the policy's words, and each argument's."""

    def __init__(self, kernel: UserKernel, policy_words: int) -> None:
        counts = {POLICY: policy_words} | {name: 1 + 2 * view.rank for name, view in kernel.views.items()}
        formats = {name: kernel.formats.get(name) or "q" * counts[name] for name in (POLICY, *kernel.given)}
        self.kernel, self.mailbox = kernel, mailbox()[0].address
        self.table = Table(slots=1, formats=formats.values())
        arguments = {name: looked_up(entry, counts.get(name, 1)) for name, entry in zip(formats, self.table.values)}
        self.launch = kernel.launch(0, arguments, {}, self.table.slots[0], True)


@lru_cache(maxsize=1024)
def _prepare(
    workunit: Callable[..., Any],
    pattern: str,
    rank: int,
    mode: str,
    checked: bool,
    policy_words: int,
    names: tuple[str, ...],
    forms: tuple[Any, ...],
) -> _Prepared:
    given: dict[str, Type] = {
        name: view_type(name, form[0], form[1], form[2], checked) if type(form) is tuple else numpy.dtype(form)
        for name, form in zip(names, forms)
    }
    return _Prepared(UserKernel(workunit, Pattern(pattern, rank, mode == "Serial"), given), policy_words)
