"""A compiled nest, and its runs."""

import threading
from collections.abc import Callable
from functools import reduce
from operator import add
from types import CodeType
from typing import Any, NamedTuple

import numpy

from ..kernels import policy
from ..kernels.launch import Launch
from ..kernels.monitor import counters, timeline
from ..kernels.policy import limits
from ..kernels.table import Table, looked_up
from ..kernels.translate import Translation
from ..runtime.context import context
from ..runtime.graph import turns
from . import memory, resume, shards, walks
from .account import is_alone
from .frames import Called, Variables
from .host import Host
from .lower.flow import RESULT
from .lower.plan import FUEL, STOPPED, TURN, Plan
from .lower.values import LEAST, is_numeric
from .lower.writer import LINE_BYTES, Cause, Exit
from .memory import Memory
from .resume import Ending, is_hidden
from .words import Entry, Layout, Outcome

Compiler = Callable[[Any, CodeType], CodeType]  # of a module's tree, as if it stood in this code
_TABLE = Table(formats=["q"])
_STRETCHES_A_THREAD = 4  # taken from all over the range, since turns may grow or shrink


class Stop(NamedTuple):
    """All turns before `turn` are done, by so much `work`. `values` has the variables of each function at the exit."""

    turn: int
    work: int
    exit: Exit
    values: list[dict[str, Any]]
    objects: list[Any]


class Refusal(NamedTuple):
    """Why nothing has run. After a `misfit`, a nest compiled for other types could."""

    reason: str
    misfit: bool = False


class _Scratch(NamedTuple):
    """For one thread's launches of so many work items. Each item has its words in `block`, and its part of `room`."""

    launch: Launch
    table: bytes
    block: Any
    room: Any


class Stretch(NamedTuple):
    first: int
    last: int
    words: list[Any]


class _Share(NamedTuple):
    """What one rank's turns have done."""

    work: int
    values: dict[str, Any]


class Nest:
    def __init__(self, plan: Plan, translation: Translation, host: Host) -> None:
        self.plan, self._translation, self._host, self._layout = plan, translation, host, Layout(plan)
        host.modules.load([translation.kernel])
        self._scratches = threading.local()
        self._rests: dict[tuple[int, int], CodeType] = {}
        self._turn_work = 0.0  # in the last run
        self._sums, self._lanes, _ = plan.independence or ([], {}, None)
        # Each ends when a turn has needed Python.
        self._on_threads = plan.independence is not None and host.threads > 1
        self._on_ranks = plan.independence is not None and not is_alone()

    def run(self, variables: Variables, walked: Any, first: int, last: int, gain: float) -> Stop | Refusal:
        """Some turns from `first` on, after which the frame has its variables. `gain` is what Python would take."""
        entry = Entry(self.plan, self._layout)
        if not entry.fill(variables, walked):
            return Refusal("its types keep changing", True)
        if not memory.are_writeable([entry.arrays[root] for root in self.plan.written]):
            return Refusal("it writes to an array that is read-only")
        if limits.asynchronous and memory.bytes_to_copy(entry.arrays) > gain * policy.COPIED_FOR_AN_OPERATION:
            return Refusal("it is too short to repay copying its arrays from the GPU")
        # On several ranks no second thread may take a turn at the window, so a loop that needs none takes none.
        if not is_alone() and all([type(array) is numpy.ndarray for array in entry.arrays]):
            return self._run(entry, variables, first, last, gain)
        turns.take()  # handlers of signals wait until the variables are the frame's again
        try:
            if gain > policy.LOOP_NOTICED:
                turns.make_handlers_wait()
            return self._run(entry, variables, first, last, gain)
        finally:
            turns.give()

    def _run(self, entry: Entry, variables: Variables, first: int, last: int, gain: float) -> Stop | Refusal:
        arrays = Memory(entry.arrays, self.plan.written)
        # A short loop had better count towards keeping its arrays whole, which spares it all messages.
        may_divide = self._on_ranks and (gain >= policy.LOOP_PROBE or not arrays.open())
        stop = self._on_shards(entry, arrays, first, last) if may_divide else None
        if stop is None:
            if not arrays.open(0 if is_alone() else int(min(gain / policy.ACCESS_WORK, policy.LOOP_PROBE))):
                return Refusal("its arrays are sharded")
            overlap, tangled = arrays.overlap()
            if tangled or (overlap and not self.plan.aliased):
                return Refusal("its arrays overlap", not tangled)
            entry.point_at(arrays)
            arrays.before_writes()
            # Ranks may have different numbers of threads, and must still stop at the same turns with the same sums.
            stop = self._some_turns(entry, arrays, first, last, is_alone())
            arrays.close(min(stop.work, policy.LOOP_PROBE))
        counters.compiled_turns += stop.turn - first
        variables.assign({name: value for name, value in stop.values[0].items() if not is_hidden(name)})
        return stop

    def _some_turns(self, entry: Entry, arrays: Memory, first: int, last: int, threaded: bool) -> Stop:
        """As many as signal handlers can wait for."""
        threaded = threaded and self._on_threads
        stop = self._in_parallel(entry, arrays, first, last) if threaded and self._turn_work else None
        if stop is None:
            budget = policy.LOOP_PROBE if threaded and not self._turn_work else policy.LOOP_PAUSE
            last = min(last, first + max(budget // self.plan.weight, 1))
            (stop,) = self._launch(entry, arrays, [Stretch(first, last, entry.words)], -budget)
        self._turn_work = stop.work / max(stop.turn - first, 1)
        return stop

    def _scratch(self, items: int) -> _Scratch:
        known: dict[int, _Scratch] = vars(self._scratches).setdefault("by_items", {})
        if items not in known:
            block = numpy.empty(items * self._layout.packing.size, numpy.uint8)
            room = numpy.empty(items * self.plan.room + LINE_BYTES, numpy.uint8)
            launch = Launch(self._translation, items, {"address": looked_up(_TABLE.values[0])})
            table = _TABLE.pack(0, 0, memory.address_of(block))
            known[items] = _Scratch(launch, table, block, room[-memory.address_of(room) % LINE_BYTES :])
        return known[items]

    def _launch(self, entry: Entry, arrays: Memory, stretches: list[Stretch], pause: int) -> list[Stop]:
        """A work item for each stretch of turns."""
        packing, (launch, table, block, room) = self._layout.packing, self._scratch(len(stretches))
        start = memory.address_of(room) if self.plan.room else 0
        for item, (first, last, words) in enumerate(stretches):
            words[:5] = first, last, pause, start + item * self.plan.room, first
            packing.pack_into(block, item * packing.size, *words)
        if timeline.profile is None:
            launch.run(table, self._host.stream)
        else:
            with timeline.during("kernels"):
                launch.run(table, self._host.stream)
        stops = []
        for item, (first, last, _) in enumerate(stretches):
            outcome = Outcome(packing.unpack_from(block, item * packing.size), self._layout, entry, arrays.hosts, room)
            way_out = self.plan.exits[outcome.word(STOPPED)]
            turn = last if way_out.cause is Cause.DONE else outcome.word(TURN)
            levels = [level.variables for level in way_out.place.levels] if way_out.place.levels[0].steps else [{}]
            if arrays.first_rows:  # other ranks could not be told of arrays
                levels = [{name: held for name, held in levels[0].items() if is_numeric(held.value)}]
            work = (turn - first) * self.plan.weight - outcome.word(FUEL)
            stops.append(Stop(turn, work, way_out, outcome.variables(levels), entry.objects))
        return stops

    def _written_parts(self, arrays: Memory, indices: range) -> list[Any]:
        """All that the turns with these indices can change."""
        return [arrays.part(root, self._lanes[root] or 0, indices) for root in self.plan.written]

    def _joined(self, parts: list[dict[str, Any]]) -> dict[str, Any]:
        """The variables after these stretches, all but the first of which have begun their sums at zero."""
        values = {name: value for part in parts for name, value in part.items()}
        with numpy.errstate(all="ignore"):
            return values | {name: reduce(add, [part[name] for part in parts]) for name in self._sums}

    def _in_parallel(self, entry: Entry, arrays: Memory, first: int, last: int) -> Stop | None:
        """If any turn needs Python, the later ones must not have run, so what they may write is saved first."""
        threads = self._host.threads
        last = min(last, first + max(int(threads * policy.LOOP_PAUSE / self._turn_work), threads))
        work, count = (last - first) * self._turn_work, min(threads * _STRETCHES_A_THREAD, last - first)
        indices = walks.reach(entry.walked, first, last)
        # Negative indices would let two turns meet in one element.
        if work < policy.LOOP_PROBE or count < 2 or indices.start < 0:
            return None
        written, others = self._written_parts(arrays, indices), entry.with_zeros(self._sums)
        if others is None or sum(part.nbytes for part in written) > min(
            work / policy.WORK_FOR_A_SAVED_BYTE, policy.LOOP_SAVED
        ):
            return None
        cuts = [first + (last - first) * k // count for k in range(count + 1)]
        order = sorted(range(count), key=lambda k: (min(k % (2 * threads), ~k % (2 * threads)), k))
        saved = [part.copy() for part in written]
        stretches = [Stretch(cuts[k], cuts[k + 1], (others if k else entry).words) for k in order]
        stops = [stop for _, stop in sorted(zip(order, self._launch(entry, arrays, stretches, LEAST)))]
        if any(stop.exit.cause is not Cause.DONE for stop in stops):
            for part, values in zip(written, saved):
                memory.overwrite(part, values)
            self._on_threads = False
            return None
        values = self._joined([stop.values[0] for stop in stops])
        return Stop(last, sum(stop.work for stop in stops), stops[-1].exit, [values], entry.objects)

    def _on_shards(self, entry: Entry, arrays: Memory, first: int, last: int) -> Stop | None:
        """Collective, if an array is sharded."""
        division = shards.divide(self.plan, entry, first, last)
        if division is None or (from_zero := entry.with_zeros(self._sums)) is None:
            return None
        arrays.open_shards(division.first_row)
        if not shards.agree(entry, arrays):
            return None
        from_zero.point_at(arrays)
        arrays.before_writes()
        own = division.turns[context().rank]
        written = self._written_parts(arrays, division.rows(own)) if own else []
        saved = [part.copy() for part in written]
        parts = context().job.share(self._all_turns(from_zero, arrays, own), "the results of a loop")
        if None in parts:
            for part, values in zip(written, saved):
                memory.overwrite(part, values)
            self._on_ranks = False
            return None
        for root in sorted(set(self.plan.written) - set(arrays.first_rows)):
            rows = division.rows(range(first, division.last))
            shards.complete(arrays.part(root, self._lanes[root] or 0, rows), division)
        done = [part for part in parts if part is not None and part.work]
        values = self._joined([entry.values_of(self._sums), *[part.values for part in done]])
        way_out = next(way_out for way_out in self.plan.exits if way_out.cause is Cause.DONE)
        return Stop(division.last, sum(part.work for part in done), way_out, [values], entry.objects)

    def _all_turns(self, from_zero: Entry, arrays: Memory, own: range) -> _Share | None:
        """None if one of them needs Python."""
        stops, turn = [], own.start
        while turn < own.stop:
            stops.append(stop := self._some_turns(from_zero, arrays, turn, own.stop, True))
            if stop.exit.cause not in (Cause.DONE, Cause.PAUSE):
                return None
            turn = stop.turn
        values = self._joined([stop.values[0] for stop in stops]) if stops else {}
        return _Share(sum(stop.work for stop in stops), values)

    def finish_turn(self, stop: Stop, variables: Variables, compiler: Compiler) -> Ending:
        """From the innermost function outwards."""
        levels, result = stop.exit.place.levels, dict[str, Any]()
        for depth in reversed(range(len(levels))):
            level, values = levels[depth], stop.values[depth]
            own = variables if level.function is None else Called(stop.objects[level.function], values)
            hidden = {name: value for name, value in values.items() if is_hidden(name)} | result
            if (key := (id(stop.exit), depth)) not in self._rests:
                self._rests[key] = compiler(resume.rest_of(level.steps, not depth, RESULT in hidden), own.code)
            try:
                ending = resume.run(self._rests[key], level.steps, own, hidden)
            except StopIteration as error:
                return Ending(False, error=error)
            result = {RESULT: ending.result}
        return ending
