"""LAPACK on whole matrices: those of a stack are shared out among the ranks, and a single one goes to rank 0."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy
from numpy.linalg import LinAlgError

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.handle import from_base
from .._core.library_calls import Result, library_call
from .._numpy.products import conjugated
from .._numpy.shapes import swapaxes
from ..comms.geometry.layouts import REPLICATED, Layout, balanced, make_layout
from ..comms.geometry.views import Shape, whole
from ..kernels.operations import DType
from ..runtime.algorithms import small_systems
from ..runtime.algorithms.blas import array_module, raising_failures
from ..runtime.algorithms.shards import copy_into, redistributed, shards_in
from ..runtime.context import context
from ..runtime.graph import record
from ..runtime.graph.bases import Base

LARGEST_SIDE = 4096  # of a square matrix that may be brought to one rank


def floating(*values: Any) -> list[ndarray]:
    """The arrays in the one dtype that NumPy's `linalg` gives its results."""
    arrays = [as_array(value) for value in values]
    if arrays[0].dtype.char in "fdFD" and all([array.dtype is arrays[0].dtype for array in arrays]):
        return arrays
    if any(array.dtype == "f2" for array in arrays):
        raise TypeError("array type float16 is unsupported in linalg")
    dtype = numpy.result_type(*(array.dtype if array.dtype.kind in "fc" else "f8" for array in arrays))
    return [array.astype(dtype, copy=False) for array in arrays]


def matrices(a: Any, square: bool = False, single: bool = False) -> ndarray:
    array = as_array(a)
    if array.ndim < 2 or (single and array.ndim > 2):
        raise LinAlgError(
            f"{array.ndim}-dimensional array given. Array must be {'at least ' * (not single)}two-dimensional"
        )
    if square and array.shape[-1] != array.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    return floating(array)[0]


def doubled(array: Any) -> Any:
    """NumPy's `linalg` works in double precision, and rounds its results to the operand's."""
    return array.astype(numpy.promote_types(array.dtype, "f8"), copy=False)


def real_dtype(dtype: DType) -> DType:
    return numpy.finfo(dtype).dtype


def adjoint(array: ndarray) -> ndarray:
    return swapaxes(conjugated(array), -1, -2)


def is_spread(array: ndarray) -> bool:
    """Whether this is one matrix, of a size that is sharded."""
    return array.ndim == 2 and not context().replicates(array.size)


def _layout(stack: Shape, core: Shape) -> Layout:
    if context().ranks == 1:
        return REPLICATED
    parts = balanced(stack, context().ranks) if stack else make_layout([], [])
    return make_layout([*parts.cuts, *((0, extent) for extent in core)], [*parts.owners, *[(0,)] * len(core)])


def _check_size(name: str, stack: Shape, cores: Sequence[Shape]) -> None:
    largest = max(cores, key=prod)
    if prod(largest) > LARGEST_SIDE**2 and max(prod(stack), 1) < context().ranks:
        raise ValueError(
            f"linalg.{name} would need a whole matrix of shape {largest} on one rank, "
            f"and the limit for that is {LARGEST_SIDE} x {LARGEST_SIDE} elements"
        )


def _spread(base: Base, shape: Shape) -> ndarray:
    """A single matrix leaves its rank, and a small result is replicated like any other."""
    layout = context().default_layout(base.shape)
    if layout is not base.layout:
        base = redistributed(base, whole(base.shape), layout)
    return from_base(base) if shape else from_base(base)[0]


class _Routine(NamedTuple):
    name: str
    function: Callable[..., Any] | None
    options: dict[str, Any]
    results: Sequence[tuple[Shape, DType]]
    failure: str


def _results(*given: Any) -> list[Result]:
    return [Result(given[0].shape[:-2] + core, dtype) for core, dtype in given[-1].results]


def on_stacks(
    name: str,
    arrays: Sequence[ndarray],
    results: Sequence[tuple[Shape, DType]],
    failure: str,
    *,
    function: Callable[..., Any] | None = None,
    limited: bool = True,
    **options: Any,
) -> list[ndarray]:
    """`numpy.linalg.<name>`, or `function`, on arrays with the same stack. `results` are given without that stack."""
    stack = arrays[0].shape[:-2]
    if not arrays[0].size:
        found = getattr(numpy.linalg, name)(*(numpy.empty(array.shape, array.dtype) for array in arrays), **options)
        return [as_array(values) for values in (found if len(results) > 1 else [found])]
    if limited and context().ranks > 1:
        _check_size(name, stack, [array.shape[-2:] for array in arrays] + [core for core, _ in results])
    return _run_routine(*arrays, _Routine(name, function, options, results, failure))


def _by_lapack(routine: _Routine, blocks: list[Any], bases: list[Base]) -> bool:
    """Fill the shards of the bases, or return that a matrix has failed."""
    if not blocks[0].size:
        return False
    function = routine.function or getattr(array_module().linalg, routine.name)
    try:
        with raising_failures():
            found = function(*map(doubled, blocks), **routine.options)
    except LinAlgError:
        return True
    for base, values in zip(bases, found if len(bases) > 1 else [found]):
        shard = base.shard()
        copy_into(shard, context().space.to_device(values).astype(base.dtype, copy=False).reshape(shard.shape))
    return False


@library_call(_results, can_fail=True)
def _run_routine(*given: Any) -> list[ndarray]:
    *arrays, routine = given
    stack, rows = arrays[0].shape[:-2], arrays[0].shape[-1]
    is_small = routine.function is None and small_systems.serves(routine.name, rows)
    laid_out: list[Any] = []
    for array in arrays:
        operand, layout = (array._base, array._view), _layout(stack, array.shape[-2:])
        laid_out.append(small_systems.stack_in(operand, layout) if is_small else shards_in(*operand, layout).values)
    cores = [(core if core or stack else (1,), dtype) for core, dtype in routine.results]
    bases = [record.new_base(stack + core, dtype, _layout(stack, core)) for core, dtype in cores]
    failed = small_systems.compute(routine.name, laid_out, bases) if is_small else _by_lapack(routine, laid_out, bases)
    if any(context().job.meet(routine.name, failed)):
        raise LinAlgError(routine.failure)
    return [_spread(base, stack + core) for base, (core, _) in zip(bases, routine.results)]
