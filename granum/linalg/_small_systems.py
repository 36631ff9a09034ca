"""Tiny linear systems on a GPU, where a call of cuSOLVER costs far more than the work."""

from math import prod

from numpy.linalg import LinAlgError

from .._core.array import from_base, ndarray
from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import whole
from ..kernels.launch import Pointer
from ..kernels.operations import FLOAT64, INT64, copy_as
from ..kernels.workunits.small_systems import eliminate
from ..runtime.algorithms.scratch import run
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from ..runtime.graph.window import window

_LONGEST_SIDE, _MOST_ELEMENTS = 8, 1 << 12


def is_tiny(sides: ndarray) -> bool:
    """Where NumPy takes no small work, as on a GPU. Inside `fuse`, the check for a singular matrix must be recorded."""
    state = context()
    fits = 0 < sides.size <= _MOST_ELEMENTS and max(sides.shape[-2:]) <= _LONGEST_SIDE
    return fits and sides.dtype == FLOAT64 and not state.small and state.replicates(sides.size) and window.trace is None


def solve_tiny(matrices: ndarray, sides: ndarray, failure: str) -> ndarray:
    """Both have the same stack. Every rank solves all systems."""
    factors, solutions = [record.copy(array._base, array._view, REPLICATED) for array in (matrices, sides)]
    singular = record.define(copy_as(INT64), whole(()), [0], REPLICATED)
    record.compute(solutions, "a factorisation may fail")
    run(eliminate, prod(sides.shape[:-2]), *map(_pointer, (factors, solutions, singular)), *sides.shape[-2:])
    if Scalar.of(singular).value():
        raise LinAlgError(failure)
    return from_base(solutions)


def _pointer(base: Base) -> Pointer:
    assert base.buffer is not None
    return Pointer(base.buffer.address, base.dtype)
