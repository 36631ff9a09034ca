"""Solutions, inverses, determinants and Cholesky factors of small matrices on a GPU, each in one launch.

cuSOLVER takes several calls and waits for one matrix, and cuBLAS's routines for stacks go through memory in each step.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

import numpy

from ...kernels.launch import Pointer
from ...kernels.operations import INT64
from ...kernels.policy import BUSY_LANES
from ...kernels.spaces.memory import Buffer
from ...kernels.workunits import small_systems
from ...kernels.workunits.small_systems import MOST_COLUMNS, MOST_ROWS
from ..context import context
from ..graph import turns
from ..graph.bases import Base
from .scratch import pointer, run
from .shards import copy_into, unset

_ROUTINES = ("solve", "inv", "det", "slogdet", "cholesky")


def serves(name: str, rows: int) -> bool:
    """`name` is that of a function of `numpy.linalg`."""
    return context().space.lockstep and rows <= MOST_ROWS and name in _ROUTINES


@cache
def _flag() -> Buffer:
    """Host memory that kernels write to, so that reading it takes no copy."""
    return context().space.staging(INT64.itemsize)


def _with_strides(stack: Any) -> tuple[Any, int, int, int]:
    """A local array, and the distances between its matrices, rows and columns."""
    *steps, down, along = [stride // stack.itemsize for stride in stack.strides]
    across, count = 0, 1
    for extent, step in zip(stack.shape[-3::-1], steps[::-1]):
        if count == 1:
            across = step
        elif extent > 1 and step != across * count:
            copy = unset(stack.shape, stack.dtype)
            copy_into(copy, stack)
            return _with_strides(copy)
        count *= extent
    return stack, across, down, along


def _items(teams: int, bits: int) -> int:
    return ((teams << bits) + 31) & -32


@turns.in_one
def compute(name: str, operands: Sequence[Any], results: Sequence[Base]) -> bool:
    """Fill the shards of the results from local stacks, which are not empty. Returns whether any matrix has failed."""
    count, n = prod(operands[0].shape[:-2]), operands[0].shape[-1]
    bits, matrices = (n - 1).bit_length(), _with_strides(operands[0])
    common = count, n, bits, *matrices
    if name in ("det", "slogdet"):
        logarithms = Pointer(pointer(results[-1]).address, numpy.finfo(results[0].dtype).dtype)
        run(small_systems.determinant, _items(count, bits), pointer(results[0]), logarithms, *common, name == "slogdet")
        return False
    failed = ctypes.c_int64.from_address(_flag().address)
    failed.value, outputs = 0, (Pointer(_flag().address, INT64), pointer(results[0]))
    if name == "cholesky":
        run(small_systems.cholesky, _items(count, bits), *outputs, *common)
    else:
        columns, inverts = operands[-1].shape[-1], name == "inv"
        # Every team factors its matrix anew, which costs nothing while the device has lanes to spare.
        teams = min(max(-(-columns // MOST_COLUMNS), BUSY_LANES // (count << bits)), columns)
        width = -(-columns // teams)
        sides = matrices if inverts else _with_strides(operands[1])
        items = _items(count * -(-columns // width), bits)
        run(small_systems.solve, items, *outputs, *common, *sides, columns, width, inverts)
    context().space.compute.finish()
    return bool(failed.value)
