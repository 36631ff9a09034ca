"""Solutions, inverses, determinants and Cholesky factors of small matrices on a GPU, each in one launch.

cuSOLVER takes several calls and waits for one matrix, and cuBLAS's routines for stacks go through memory between them.
"""

import ctypes
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import NamedTuple

import numpy

from ...comms.geometry.layouts import REPLICATED, Layout
from ...comms.geometry.views import View, whole
from ...kernels.axes import fewest_loops
from ...kernels.launch import Pointer, call
from ...kernels.operations import INT64
from ...kernels.policy import SIDES_BYTES
from ...kernels.spaces.memory import Buffer
from ...kernels.workunits.small_systems import MOST_ROWS, for_teams
from ..context import context
from ..graph import record, turns
from ..graph.bases import Base, Viewed
from .scratch import advanced, pointer
from .shards import redistributed

_ROUTINES = ("solve", "inv", "det", "slogdet", "cholesky")


def serves(name: str, rows: int) -> bool:
    """`name` is that of a function of `numpy.linalg`."""
    return context().space.lockstep and rows <= MOST_ROWS and name in _ROUTINES


@cache
def _flag() -> Buffer:
    """Host memory that kernels write to, so that reading it takes no copy."""
    return context().space.staging(INT64.itemsize)


class Stack(NamedTuple):
    """This rank's matrices, in the memory of `base`, with the distances between them, their rows and their columns."""

    base: Base
    view: View
    strides: tuple[int, int, int]

    def arguments(self) -> tuple[Pointer, int, int, int]:
        return advanced(pointer(self.base), self.view.offset), *self.strides


@lru_cache(maxsize=256)
def _strides(view: View) -> tuple[int, int, int] | None:
    """None if the matrices are not evenly spaced."""
    loops = fewest_loops(view.shape, range(len(view.shape) - 2), view.strides)
    return None if len(loops) > 1 else (loops[0][1] if loops else 0, view.strides[-2], view.strides[-1])


def stack_in(operand: Viewed, layout: Layout) -> Stack:
    """Collective. The layout cuts no matrix."""
    base, view = operand
    record.compute(base)
    if base.layout is layout and (view.whole or layout is REPLICATED) and (strides := _strides(view)):
        return Stack(base, view, strides)
    return stack_in((redistributed(base, view, layout), whole(view.shape)), layout)


def _items(teams: int, bits: int) -> int:
    return ((teams << bits) + 31) & -32


@turns.in_one
def compute(name: str, stacks: Sequence[Stack], results: Sequence[Base]) -> bool:
    """Fill the shards of the results. Returns whether any matrix of this rank has failed."""
    state, (base, view, _) = context(), stacks[0]
    assert base.layout is not None
    n, space = view.shape[-1], state.space
    count, bits = prod(base.layout.local_shape(view.shape, state.rank)) // n**2, (n - 1).bit_length()
    result, matrices = pointer(results[0]), (count, n, *stacks[0].arguments())
    if name in ("det", "slogdet"):
        logarithms = Pointer(pointer(results[-1]).address, numpy.dtype(result.dtype.char.lower()))
        arguments = result, logarithms, *matrices, name == "slogdet"
        call(space, for_teams(bits, 1).determinant, _items(count, bits), *arguments)
        return False
    flag, failed = Pointer(_flag().address, INT64), ctypes.c_int64.from_address(_flag().address)
    failed.value = 0
    if name == "cholesky":
        call(space, for_teams(bits, 1).cholesky, _items(count, bits), flag, result, *matrices)
    else:
        # Further columns go to further teams, each of which factors the matrix for itself.
        columns, most = stacks[-1].view.shape[-1], SIDES_BYTES // (16 if result.dtype.kind == "c" else 8)
        width = min(1 << (columns - 1).bit_length(), max(1 << bits, 4), most)
        items, sides = _items(count * -(-columns // width), bits), (*stacks[-1].arguments(), columns, name == "inv")
        call(space, for_teams(bits, width).solve, items, flag, result, *matrices, *sides)
    space.compute.finish()
    return bool(failed.value)
