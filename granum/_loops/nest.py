"""A compiled nest, and its runs."""

import threading
from collections.abc import Callable
from types import CodeType
from typing import Any, NamedTuple

import numpy

from ..comms.job import library
from ..kernels import policy
from ..kernels.launch import Launch
from ..kernels.monitor import counters, timeline
from ..kernels.operations import INT64
from ..kernels.policy import limits
from ..kernels.table import Table, looked_up
from ..kernels.translate import Source, translate
from ..runtime.graph import turns
from . import memory, resume
from .frames import Called, Variables
from .host import Host
from .lower.flow import RESULT
from .lower.plan import FUEL, STOPPED, TURN, Plan
from .lower.values import LEAST
from .lower.writer import Cause, Exit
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


class Nest:
    def __init__(self, plan: Plan, host: Host) -> None:
        self.plan, self._host, self._layout = plan, host, Layout(plan)
        self._translation = translate(Source(plan.text), (INT64, INT64))
        host.modules.load([self._translation.kernel])
        self._scratch = threading.local()
        self._rests: dict[tuple[int, int], CodeType] = {}
        self._turn_work = 0.0  # in the last run
        self._parallel = plan.sums is not None and host.threads > 1 and limits.alone

    def run(self, variables: Variables, walked: Any, first: int, last: int, gain: float) -> Stop | Refusal:
        """Some turns from `first` on, after which the frame has its variables. `gain` is what Python would take."""
        entry = Entry(self.plan, self._layout)
        if not entry.fill(variables, walked):
            return Refusal("its types keep changing", True)
        if not memory.are_writeable([entry.arrays[root] for root in self.plan.written]):
            return Refusal("it writes to an array that is read-only")
        if limits.asynchronous and memory.bytes_to_copy(entry.arrays) > gain * policy.COPIED_FOR_AN_OPERATION:
            return Refusal("it is too short to repay copying its arrays from the GPU")
        # Handlers of signals wait until the variables are the frame's again.
        alone = limits.alone or library.WORLD.size == 1
        locks = alone or any([type(array) is not numpy.ndarray for array in entry.arrays])
        if not locks:
            return self._run(entry, variables, first, last)
        turns.take()
        try:
            if alone and gain > policy.LOOP_NOTICED:
                turns.make_handlers_wait()
            return self._run(entry, variables, first, last)
        finally:
            turns.give()

    def _run(self, entry: Entry, variables: Variables, first: int, last: int) -> Stop | Refusal:
        plan, arrays = self.plan, Memory(entry.arrays, self.plan.written)
        if not arrays.open():
            return Refusal("its arrays are sharded")
        overlap, tangled = arrays.overlap()
        if tangled or (overlap and not plan.aliased):
            return Refusal("its arrays overlap", not tangled)
        for place, root in entry.addresses:
            entry.words[place] = memory.address_of(arrays.hosts[root])
        arrays.before_writes()
        stop = self._in_parallel(entry, arrays, first, last) if self._parallel and self._turn_work else None
        if stop is None:
            budget = policy.LOOP_PROBE if self._parallel and not self._turn_work else policy.LOOP_PAUSE
            last = min(last, first + max(budget // plan.weight, 1))
            (stop,) = self._launch(entry, arrays, [(first, last, entry.words)], -budget)
        arrays.close(min(stop.work, policy.LOOP_PROBE))
        self._turn_work = stop.work / max(stop.turn - first, 1)
        counters.compiled_turns += stop.turn - first
        variables.assign({name: value for name, value in stop.values[0].items() if not is_hidden(name)})
        return stop

    def _launch(
        self, entry: Entry, arrays: Memory, stretches: list[tuple[int, int, list[Any]]], pause: int
    ) -> list[Stop]:
        """A work item for each stretch of turns."""
        packing, room_bytes = self._layout.packing, self.plan.room
        if (own := vars(self._scratch).get(str(len(stretches)))) is None:
            block = numpy.empty(len(stretches) * packing.size, numpy.uint8)
            room = numpy.empty(len(stretches) * room_bytes + 64, numpy.uint8)
            launch = Launch(self._translation, len(stretches), {"address": looked_up(_TABLE.values[0])})
            own = (
                launch,
                _TABLE.pack(0, 0, memory.address_of(block)),
                block,
                room,
                -(-memory.address_of(room) // 64) * 64,
            )
            vars(self._scratch)[str(len(stretches))] = own
        launch, table, block, room, start = own
        for item, (first, last, words) in enumerate(stretches):
            words[:5] = first, last, pause, start + item * room_bytes, first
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
            work = (turn - first) * self.plan.weight - outcome.word(FUEL)
            stops.append(Stop(turn, work, way_out, outcome.variables(levels), entry.objects))
        return stops

    def _in_parallel(self, entry: Entry, arrays: Memory, first: int, last: int) -> Stop | None:
        """If any turn needs Python, the later ones must not have run, so the written arrays are saved first."""
        threads, sums = self._host.threads, self.plan.sums or []
        last = min(last, first + max(int(threads * policy.LOOP_PAUSE / self._turn_work), threads))
        written, work = [arrays.hosts[root] for root in self.plan.written], (last - first) * self._turn_work
        nbytes, count = sum(host.nbytes for host in written), min(threads * _STRETCHES_A_THREAD, last - first)
        if (
            work < max(policy.LOOP_PROBE, nbytes * policy.WORK_FOR_A_SAVED_BYTE)
            or nbytes > policy.LOOP_SAVED
            or count < 2
        ):
            return None
        if not self._counts_upwards(entry, first, last):
            return None
        cuts = [first + (last - first) * k // count for k in range(count + 1)]
        starting, others = list(entry.words), Entry(self.plan, self._layout)
        others.words = list(entry.words)
        for one, value in zip(self.plan.inputs, entry.objects):
            summed = one.source.how == "variable" and one.source.key in sums
            if summed and (one.held is None or not others.put_zero(one.held.value, value)):
                return None
        order = sorted(range(count), key=lambda k: (min(k % (2 * threads), ~k % (2 * threads)), k))
        saved = [host.copy() for host in written]
        stretches = [(cuts[k], cuts[k + 1], others.words if k else starting) for k in order]
        stops = [stop for _, stop in sorted(zip(order, self._launch(entry, arrays, stretches, LEAST)))]
        if any(stop.exit.cause is not Cause.DONE for stop in stops):
            for host, values in zip(written, saved):
                memory.overwrite(host, values)
            self._parallel = False
            return None
        values = {name: value for stop in stops for name, value in stop.values[0].items()}
        with numpy.errstate(all="ignore"):
            for name in sums:
                values[name] = sum([stop.values[0][name] for stop in stops[1:]], stops[0].values[0][name])
        return Stop(last, sum(stop.work for stop in stops), stops[-1].exit, [values], entry.objects)

    def _counts_upwards(self, entry: Entry, first: int, last: int) -> bool:
        """Negative indices would let two turns meet in one element."""
        walked = entry.walked
        if type(walked) is range:
            return min(walked[first], walked[last - 1]) >= 0
        return getattr(walked, "kind", "") != "enumerate" or walked.parts[1] >= 0

    def finish_turn(self, stop: Stop, variables: Variables, compiler: Compiler) -> Ending:
        """From the innermost function outwards."""
        levels, result = stop.exit.place.levels, dict[str, Any]()
        for depth in reversed(range(len(levels))):
            level, values = levels[depth], stop.values[depth]
            own = variables if level.function is None else Called(stop.objects[level.function], values)
            hidden = {name: value for name, value in values.items() if is_hidden(name)} | result
            if (key := (id(stop.exit), depth)) not in self._rests:
                self._rests[key] = compiler(resume.rest_of(level.steps, not depth, RESULT in hidden), own.code)
            ending = resume.run(self._rests[key], level.steps, own, hidden)
            result = {RESULT: ending.result}
        return ending
