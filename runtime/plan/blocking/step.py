"""The step that runs a block."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from ....comms.geometry.layouts import REPLICATED, Layout
from ....comms.geometry.views import View, whole
from ....kernels.budgets import plans
from ....kernels.build.modules import Kernel
from ....kernels.launch import unloaded
from ....kernels.monitor import counters, timeline
from ....kernels.spaces.memory import Buffer
from ...context import Context
from ...nodes import DEFINE, Op
from ..actions import Compute
from ..formulas import BY_KERNEL
from ..steps import Frame, Fused, Step, have_kernels
from .block import Block
from .costs import device_of
from .grid import Refusal
from .plan import Placed
from .prospects import APART, Prospect

_ORIGIN = whole(())
_STAGE_BYTES = 10_000


class _Bound(NamedTuple):
    action: Compute
    spares: dict[int, tuple[int, int]]  # for each slot whose results go elsewhere first: that slot, and its bytes
    missing: list[Kernel]


class _Bindings:
    """Those of one block, by the layouts of its slots. A refusal is kept as its reason."""

    def __init__(self, block: Block, anchored: tuple[int, ...]) -> None:
        self._block, self._anchored = block, anchored
        self._known: dict[tuple[Layout, ...], _Bound | str] = {}

    def find(self, state: Context, layouts: tuple[Layout, ...]) -> _Bound | str:
        if layouts not in self._known:
            counters.bindings += 1
            try:
                self._known[layouts] = self._bind(state, layouts)
            except Refusal as refusal:
                self._known[layouts] = str(refusal)
        return self._known[layouts]

    def _bind(self, state: Context, layouts: tuple[Layout, ...]) -> _Bound:
        binder = device_of(state).binder(state, self._block, layouts)
        action, fields = binder.step, self._block.fields
        sizes = {field.slot: field.dtype.itemsize for field in fields}
        views = {slot: view for view, slot in enumerate(self._anchored, 1)}
        action.firsts = [(views.get(slot, 0), sizes.get(slot, 0)) for slot in action.slots]
        spares = {fields[field].slot: (spare, binder.shard_bytes(field)) for field, spare in binder.spares.items()}
        return _Bound(action, spares, unloaded(action.tasks()))


_bindings: dict[tuple[Block, tuple[int, ...]], _Bindings] = {}


def _take_over(state: Context, buffer: Buffer, spare: Buffer, nbytes: int) -> None:
    """Memory that others may know by its address stays where it is. On a host, every small view does."""
    if state.space.on_host or not buffer.swap(spare):
        state.space.compute.copy(buffer.address, spare.address, nbytes)


class Blocked(Step):
    """Stands for the first of its `members`, and does the work of all, unless their layouts forbid it."""

    def __init__(self, placed: Placed, members: Sequence[Step], ops: Sequence[Op], prospect: Prospect) -> None:
        self.members, self.names, self._prospect = cast(Sequence[Fused], members), placed.names, prospect
        super().__init__("map")
        self.ops, self.released = members[0].ops, members[0].released
        self.ops_of = [[ops[number] for number in member.ops] for member in members]
        key, nbytes = (placed.block, tuple(placed.names.anchors)), _STAGE_BYTES * len(placed.block.stages)
        self.bindings = _bindings.get(key) or plans.keep(_bindings, key, _Bindings(*key), nbytes)
        self.sweeps = sum([stage.sweep for stage in placed.block.stages])

    def _bind(self, state: Context, frame: Frame) -> tuple[_Bound | str, Frame]:
        """Each result gets the layout that its own step would give it, on which later steps count."""
        after = Frame(frame.views, [], list(frame.layouts), [], frame.way, frame.shared_layout)
        for member, ops in zip(self.members, self.ops_of):
            layout = REPLICATED if state.ranks == 1 else member.layout(after, ops)
            for op in ops:
                if op.kind == DEFINE:
                    after.layouts[op.slot] = layout
        if state.ranks == 1:
            after.shared_layout = REPLICATED
        return self.bindings.find(state, tuple([after.layouts[slot] for slot in self.names.slots])), after

    def _cover(self, frame: Frame, after: Frame) -> None:
        frame.layouts[:], frame.shared_layout = after.layouts, after.shared_layout
        frame.covered = frame.done + len(self.members)

    def _is_awaited(self, state: Context, frame: Frame) -> bool:
        """Ranks must begin to block together. One alone goes on sweep by sweep until the kernel is there."""
        if state.ranks > 1 or state.settings.blocking == "on":
            return True
        return self.members[0].way(frame) is BY_KERNEL and (frame.way is not None or self._prospect.repays_a_wait)

    def run(self, state: Context, frame: Frame) -> None:
        bound, after = self._bind(state, frame)
        if not isinstance(bound, str) and bound.missing:
            ready = have_kernels(state, frame, bound.missing, self._is_awaited(state, frame))
            bound = bound if ready else "its kernel is still being built"
        if isinstance(bound, str):
            timeline.remark(f"{APART} {bound}")
            self.members[0].run(state, frame)
            return
        if timeline.profile is not None:
            timeline.remark(f"{self.sweeps} sweeps share one pass over memory")
            timeline.profile.enter("kernels")
        slots, constants, anchors = self.names
        own = [frame.buffers[slot] for slot in slots] + [None] * len(bound.spares)
        views: list[View] = [_ORIGIN, *[frame.views[view] for view in anchors.values()]]
        bound.action.run(state, own, [frame.constants[position] for position in constants], views)
        for slot, (spare, nbytes) in bound.spares.items():
            _take_over(state, own[slot], own[spare], nbytes)
        for slot, buffer in zip(slots, own):
            frame.buffers[slot] = buffer
        counters.blocked += self.sweeps
        self._cover(frame, after)

    def rehearse(self, state: Context, frame: Frame) -> list[Kernel]:
        bound, after = self._bind(state, frame)
        if isinstance(bound, str) or not self._is_awaited(state, frame):
            return self.members[0].rehearse(state, frame)
        self._cover(frame, after)
        return bound.missing
