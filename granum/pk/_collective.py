"""One run of a launch on Granum arrays: where its points go, what travels, and what the ranks then tell each other."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy

from ..comms.geometry.boxes import extents, volume
from ..comms.geometry.layouts import REPLICATED, Box, Layout, balanced, make_layout, seen_through
from ..comms.geometry.reaches import aligned, home_of, points_of
from ..comms.geometry.views import Shape, View, whole
from ..comms.transport import alltoall
from ..kernels.budgets import plans
from ..kernels.launch import Launch
from ..kernels.monitor import counters
from ..kernels.policy import DEPOSITING_POINTS
from ..kernels.spaces.memory import Buffer
from ..kernels.table import Argument, fixed, looked_up
from ..kernels.ties import Ties
from ..kernels.translate import POLICY
from ..runtime.algorithms import deposits
from ..runtime.algorithms.deposits import Deposits, Tally, Work
from ..runtime.algorithms.scratch import Local, address, flat_shard, scratch
from ..runtime.algorithms.shards import copy_into
from ..runtime.algorithms.stencils import Field, Stencil
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import LIBRARY, Algorithm
from ..runtime.graph.foreign import wait_for_device
from ..runtime.plan.actions import Compute
from ..runtime.plan.patches import held
from ._kernel import UserKernel, mailbox
from ._operands import Nearby
from ._policies import Policy


class Use(NamedTuple):
    """What the work items may use of an array. If the kernel tests more than its edges, it has `limits`:
    the low, the high and the period of each axis.
    """

    ties: Ties
    limits: Shape


class Summed(NamedTuple):
    base: Base
    view: View
    wraps: tuple[bool, ...]


class Call(NamedTuple):
    """`uses` follows the arrays, of which the written ones come first. `order` is that of the arguments."""

    kernel: UserKernel
    policy: Policy
    uses: dict[str, Use]
    order: list[str]
    numbers: list[Any]
    sums: dict[str, Summed]
    nearby: dict[str, Nearby]
    spans: list[tuple[int, int]]  # the policy's, as numbers that the ranks compare


class _Part(NamedTuple):
    """This rank's part of a launch. Its slots are the fields, what is nearby, the sums' buffers and the mailbox."""

    step: Compute
    has_indices: bool


_parts: dict[object, _Part] = {}
_strays: WeakKeyDictionary[UserKernel, dict[str, int]] = WeakKeyDictionary()  # of each sum, in the last run


def _layout(base: Base, view: View) -> Layout:
    assert base.layout is not None
    return seen_through(base.layout, view) if view.size else REPLICATED


def _home(call: Call, given: dict[str, Viewed]) -> Layout:
    """The layout that deals out the points: that of the particles, or else of the first sharded array."""
    state, points = context(), call.policy.box
    tied = [(given[name], use.ties) for name, use in call.uses.items() if use.ties]
    if call.nearby and state.ranks > 1 and all(points):
        name, nearby = next(iter(call.nearby.items()))
        for (base, view), ties in tied:
            if ties[0].axis == 0 and view.size and (layout := nearby._home_of(base, view)) is not None:
                return home_of(layout, view.shape, ties, state.ranks)
        raise ValueError(f"{name} lies near the particles of a Domain, so the launch needs an array that it has moved")
    for (base, view), ties in tied:
        if (layout := _layout(base, view)) is not REPLICATED:
            return home_of(layout, view.shape, ties, state.ranks)
    if tied or not call.sums or state.replicates(volume(points)):
        return REPLICATED
    even = balanced(extents(points), state.ranks)
    cuts = [
        (0, *(max(cut + span.start, 0) for cut in cuts[1:-1]), max(span.stop, 1))
        for span, cuts in zip(points, even.cuts)
    ]
    return make_layout(cuts, even.owners)


def _work(policy: Policy, home: Layout) -> Work:
    state = context()
    own = points_of(policy.box, home, state.rank)
    points, space = 0 if own is None else volume(own), state.space
    in_parts = bool(policy.rank) and not space.lockstep
    parts = max(min(points // DEPOSITING_POINTS, space.threads), 1) if in_parts else 1
    return Work(points, parts, in_parts or (not space.lockstep and space.threads == 1), home is not REPLICATED)


def _plan(call: Call, home: Layout, fields: dict[str, Field], tallies: dict[str, Tally]) -> _Part:
    kernel, policy = call.kernel, call.policy
    further = len(call.nearby) + deposits.BUFFERS * len(tallies) + 1
    formats = [*kernel.formats.values(), *("q" * 5 * len(nearby.shape) for nearby in call.nearby.values())]
    stencil = Stencil(policy.box, home, list(fields.values()), further, formats)
    values, entries = stencil.table.values, stencil.table.slots[len(fields) :]
    others = {name: looked_up(entry) for name, entry in zip(kernel.formats, values)}
    for entry, first, (name, nearby) in zip(entries, values[len(kernel.formats) :], call.nearby.items()):
        others[name] = looked_up(entry) + looked_up(first, 5 * len(nearby.shape))
    for entry, (name, tally) in zip(entries[len(call.nearby) :: deposits.BUFFERS], tallies.items()):
        others[name] = tally.words(entry)
    launches: list[Launch] = []

    def launch(box: Box, views: list[Argument]) -> Launch:
        items, words = policy.words(box)
        if tallies and policy.rank and not context().space.lockstep:
            items = next(iter(tallies.values())).parts
        arguments = {
            POLICY: fixed(*words),
            **others,
            **{name: view + fixed(*call.uses[name].limits) for name, view in zip(fields, views)},
        }
        launches.append(kernel.launch(items, arguments, entries[-1], not launches))
        return launches[-1]

    stencil.add_launches(launch)
    stencil.step.reduces = bool(kernel.totals)
    stencil.step.constants = list(range(sum(letter.isalpha() and letter != "x" for letter in "".join(formats))))
    return _Part(stencil.step, bool(launches))


def _launch(
    call: Call, home: Layout, bases: dict[str, Base], fields: dict[str, Field], sums: dict[str, Deposits]
) -> bool:
    """Returns whether this rank had points."""
    kernel, policy, tallies = call.kernel, call.policy, {name: one.tally for name, one in sums.items()}
    key = (
        kernel,
        policy.box,
        policy.words(policy.box),
        home,
        *fields.values(),
        *call.uses.values(),
        *tallies.values(),
    )
    step, works = _parts.get(key) or plans.keep(_parts, key, _plan(call, home, fields, tallies), 8000)
    buffers = [base.buffer for base in bases.values()]
    numbers = list(call.numbers)
    for nearby in call.nearby.values():  # their sizes change from step to step, so the plan leaves them open
        memory = held(nearby._box, 0, 0, nearby.local.itemsize)
        buffers.append(Buffer(address(nearby.local) + memory.origin, nearby.local.nbytes, nearby.local))
        limits = (n for span, period in zip(nearby._box, nearby._periods) for n in (span.start, span.stop, period))
        numbers += *nearby.shape, *memory.strides, *limits
    buffers += [buffer for one in sums.values() for buffer in one.buffers()]
    with ExitStack() as writes:
        for name in filter(kernel.translation.written.__contains__, call.order):
            writes.enter_context(record.writing(bases[name]))
        kernel.before()
        step.run(context(), [*buffers, mailbox()[0]], numbers, ())
        kernel.after()
    return works


def _gathered(report: bytes) -> list[bytes]:
    if context().ranks == 1:
        return [report]
    everyone = alltoall.share(context().job, numpy.frombuffer(report, numpy.uint8))
    counters.messages += 1
    counters.bytes_sent += len(report)
    return [part.tobytes() for part in everyone]


def _saved(base: Base) -> Local:
    values = flat_shard(base)
    copy = scratch(len(values), base.dtype)
    copy_into(copy, values)
    return copy


class _Outcome(NamedTuple):
    """Each rank's report; and for each sum, its deposits and whether any rank has strays."""

    reports: list[bytes]
    sums: dict[str, tuple[Deposits, bool]]


def _launch_with_sums(call: Call, home: Layout, bases: dict[str, Base], fields: dict[str, Field]) -> _Outcome:
    """Until all strays have had room. Before another try, the arrays that the kernel writes get their values back."""
    kernel, work, strays = call.kernel, _work(call.policy, home), _strays.setdefault(call.kernel, {})
    layouts = {name: _layout(base, view) for name, (base, view, _) in call.sums.items()}
    may_overflow = work.shared and any(layout is not REPLICATED for layout in layouts.values())
    saved = {
        bases[name]: _saved(bases[name]) for name in call.order if may_overflow and name in kernel.translation.written
    }
    while True:
        sums = {
            name: Deposits(view.shape, base.dtype, layouts[name], wraps, work, strays.get(name, 0))
            for name, (base, view, wraps) in call.sums.items()
        }
        report = kernel.report(_launch(call, home, bases, fields, sums))[: kernel.report_bytes]
        strays.update({name: one.count_strays() for name, one in sums.items()})
        flags = bytes([(strays[name] > 0) + (strays[name] > one.tally.room) for name, one in sums.items()])
        reports = _gathered(report + flags)
        worst = [max(column) for column in zip(*(report[-len(sums) :] for report in reports))]
        if max(worst) < 2:
            return _Outcome(reports, {name: (one, bool(flag)) for (name, one), flag in zip(sums.items(), worst)})
        for base, values in saved.items():
            with record.writing(base):
                copy_into(flat_shard(base), values)


def run(arrays: Sequence[Viewed], call: Call, initial: Any = ()) -> Any:
    """On computed arrays. Returns the totals, if the kernel has any."""
    kernel, given = call.kernel, dict(zip(call.uses, arrays))
    home, written = _home(call, given), kernel.translation.written
    bases: dict[str, Base] = {}
    fields: dict[str, Field] = {}
    for name in call.order:
        (base, view), layout, ties = given[name], _layout(*given[name]), call.uses[name].ties
        wanted = aligned(home, ties, view.shape)
        if layout is not wanted and (layout is not REPLICATED or name in written):
            base, view = record.copy(base, view, wanted), whole(view.shape)
            record.compute(base)
        assert base.layout is not None
        bases[name], fields[name] = base, Field(base.layout, view, base.dtype.itemsize, ties)
    if call.sums:
        reports, sums = _launch_with_sums(call, home, bases, fields)
    else:
        works = _launch(call, home, bases, fields, {})
        reports, sums = _gathered(kernel.report(works)) if kernel.report_bytes else [], {}

    if any(base.buffer is not None and base.buffer.exposed for base in bases.values()):
        wait_for_device()
    for name, (base, view) in given.items():
        if name in written and bases[name] is not base:
            record.write(base, view, (bases[name], fields[name].view))
    totals = kernel.result(reports[:1] if home is REPLICATED else reports, initial) if kernel.report_bytes else None
    for name, (one, strays_anywhere) in sums.items():
        one.add_to((call.sums[name].base, call.sums[name].view), strays_anywhere)
    return totals


def _workunit(*given: Any) -> None:
    run(given[:-1], given[-1])


LAUNCH = Algorithm(LIBRARY, _workunit)
