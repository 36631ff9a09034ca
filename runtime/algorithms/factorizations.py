"""Blocked LU and Cholesky factorizations.

The matrix is dealt to the ranks in turn by blocks of columns, so that all have work until the end. The owner of the
next block updates and factors it first, and its broadcast hides behind everybody's update of the rest.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ...comms.geometry.boxes import boxes_of
from ...comms.geometry.views import View
from ...comms.transport.staging import Port
from ...kernels.operations import INT64
from ...kernels.workunits.blocks import swap_rows
from ..context import context
from ..graph import record
from ..graph.bases import Base
from .blas import array_module, gemm, raising_failures, vendor
from .scratch import run, run_length
from .shards import Delivery, Shards, Work, copy_into, move, shards_of, unset

_NARROWEST, _WIDEST = 32, 256
_BLOCKS_PER_RANK = 16
_UPDATE_PARTS = 4


class _Panel(NamedTuple):
    """A factored block of columns from the diagonal down, with an integer for each column."""

    notes: Any
    values: Any


class _Factorization:
    def __init__(self, base: Base, view: View) -> None:
        state = self.state = context()
        self.shape, self.dtype = view.shape, base.dtype
        rows, columns = view.shape
        self.width = min(max(columns // (_BLOCKS_PER_RANK * state.ranks), _NARROWEST), _WIDEST, columns)
        self.spans = [range(first, min(first + self.width, columns)) for first in range(0, columns, self.width)]
        self.steps = -(-min(view.shape) // self.width)
        self.own = unset((rows, sum(map(len, self.spans[state.rank :: state.ranks]))), base.dtype)
        record.compute(base)
        for dealt in self._rounds():
            move([Delivery(shards_of(base, view), dealt)])

    def factor(self, block: Any, panel: _Panel) -> None:
        raise NotImplementedError

    def accept(self, step: int, panel: _Panel) -> None:
        """What every rank does with a panel before its updates."""
        raise NotImplementedError

    def updates(self, step: int, panel: _Panel, blocks: range) -> list[Work]:
        """The work of a panel on some of this rank's blocks, which are consecutive in its memory."""
        raise NotImplementedError

    def columns(self, first: int, last: int | None = None) -> Any:
        """This rank's blocks with the numbers from `first` to `last`."""
        ranks = self.state.ranks
        return self.own[:, first // ranks * self.width : ((first if last is None else last) // ranks + 1) * self.width]

    def owns(self, block: int) -> bool:
        return block % self.state.ranks == self.state.rank

    def after(self, step: int) -> range:
        """This rank's blocks to the right of a panel."""
        return range(step + 1 + (self.state.rank - step - 1) % self.state.ranks, len(self.spans), self.state.ranks)

    def _rounds(self) -> Iterator[Shards]:
        for first in range(0, len(self.spans), self.state.ranks):
            boxes = [(range(self.shape[0]), span) for span in self.spans[first : first + self.state.ranks]]
            yield Shards((*boxes, *[None] * (self.state.ranks - len(boxes))), self.columns(first))

    def _share(self, step: int, port: Port, meanwhile: list[Work]) -> _Panel:
        """Factor a block on its owner and broadcast it."""
        space, job, span = self.state.space, self.state.job, self.spans[step]
        header = 16 * self.width
        panel = _Panel(
            space.array(port.buffer.address, INT64, (self.width,)),
            space.array(port.buffer.address + header, self.dtype, (self.shape[0] - span.start, len(span))),
        )
        if self.owns(step):
            self.factor(self.columns(step)[span.start :], panel)
        self.state.network.broadcast(port, header + panel.values.nbytes, step % job.size, meanwhile)
        return panel

    def _eliminate(self) -> None:
        network = self.state.network
        nbytes = self.width * (16 + self.shape[0] * self.dtype.itemsize)
        ports = [network.transport.broadcast_port(nbytes) for _ in range(2)]
        pending: list[Work] = []
        try:
            for step in range(self.steps):
                panel = self._share(step, ports[step % 2], pending)
                self.accept(step, panel)
                later = self.after(step)
                ahead = int(self.owns(step + 1))
                for work in self.updates(step, panel, later[:ahead]):
                    work()
                pending = self.updates(step, panel, later[ahead:])
            for work in pending:
                work()
        finally:
            network.space.compute.finish()  # the ports' pinned memory goes with them

    def run(self) -> Base:
        self._eliminate()
        result = record.new_base(self.shape, self.dtype)
        assert result.layout is not None
        for dealt in self._rounds():
            move([Delivery(dealt, Shards(boxes_of(result.layout, self.shape), result.shard()))])
        return result


def _local_lu(block: Any) -> tuple[Any, Any]:
    lu_factor = vendor("linalg").lu_factor
    with raising_failures():
        factors, pivots = lu_factor(block, check_finite=False)
    return factors, pivots


class _LU(_Factorization):
    def __init__(self, base: Base, view: View) -> None:
        super().__init__(base, view)
        self.pivots = unset((min(view.shape),), INT64)

    def factor(self, block: Any, panel: _Panel) -> None:
        factors, pivots = _local_lu(block)
        copy_into(panel.values, factors)
        panel.notes[: len(pivots)] = pivots

    def accept(self, step: int, panel: _Panel) -> None:
        first, count = self.spans[step].start, min(panel.values.shape)
        self.pivots[first : first + count] = panel.notes[:count] + first
        width, length = self.own.shape[1], run_length(128)
        run(swap_rows, -(-width // length), self.own[first:], panel.notes, count, width, length)
        if self.owns(step):
            copy_into(self.columns(step)[first:], panel.values)
        if later := self.after(step):
            top = self.columns(later[0], later[-1])[first : first + count]
            solve = partial(vendor("linalg").solve_triangular, lower=True, unit_diagonal=True, check_finite=False)
            copy_into(top, solve(panel.values[:count, :count], top))

    def updates(self, step: int, panel: _Panel, blocks: range) -> list[Work]:
        first, count = self.spans[step].start, min(panel.values.shape)
        length = max(-(-len(blocks) // _UPDATE_PARTS), _UPDATE_PARTS)
        parts = [blocks[start : start + length] for start in range(0, len(blocks), length)]
        return [
            partial(gemm, panel.values[count:, :count], columns[:count], columns[count:], -1)
            for columns in (self.columns(part[0], part[-1])[first:] for part in parts)
        ]


class _Cholesky(_Factorization):
    def factor(self, block: Any, panel: _Panel) -> None:
        width = block.shape[1]
        panel.notes.fill(0)
        try:
            with raising_failures():
                corner = array_module().linalg.cholesky(block[:width])
        except numpy.linalg.LinAlgError:
            panel.notes.fill(1)
            return
        copy_into(panel.values[:width], corner)
        if len(block) > width:
            solve = vendor("linalg").solve_triangular
            copy_into(panel.values[width:], solve(corner.conj(), block[width:].T, lower=True, check_finite=False).T)

    def accept(self, step: int, panel: _Panel) -> None:
        if self.state.space.to_host(panel.notes)[0]:
            raise numpy.linalg.LinAlgError("Matrix is not positive definite")
        if self.owns(step):
            self.columns(step)[: self.spans[step].start].fill(0)
            copy_into(self.columns(step)[self.spans[step].start :], panel.values)

    def updates(self, step: int, panel: _Panel, blocks: range) -> list[Work]:
        def update(block: int) -> None:
            span = self.spans[block]
            below = panel.values[span.start - self.spans[step].start :]
            gemm(below, below[: len(span)].conj().T, self.columns(block)[span.start :], -1)

        return [partial(update, block) for block in blocks]


def lu(base: Base, view: View) -> tuple[Base, NDArray[Any]]:
    """Both factors in one matrix, and the row that each row was exchanged with, as LAPACK gives them."""
    state = context()
    vendor("linalg")  # a missing library stops all ranks here
    if state.ranks > 1:
        factorization = _LU(base, view)
        return factorization.run(), numpy.array(state.space.to_host(factorization.pivots))
    record.compute(base)
    factors, pivots = _local_lu(shards_of(base, view).values)
    result = record.new_base(view.shape, base.dtype)
    copy_into(result.shard(), factors)
    return result, state.space.to_host(pivots)


def cholesky(base: Base, view: View) -> Base:
    """The lower factor, from the lower triangle."""
    vendor("linalg")
    return _Cholesky(base, view).run()
