"""Products over any axes, as compositions of `matmul` and fused sums."""

import itertools
import operator
import string
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .._core import orders
from .._core.array import ndarray
from .._core.convert import as_array, as_scalar
from .._core.forms import as_dtype
from ..comms.geometry.views import Shape
from ..kernels.policy import INTERMEDIATE_BYTES
from . import reductions, shapes
from .creation import asarray, in_order, zeros
from .diagonals import diagonal
from .products import conjugated, contract, deliver, matmul
from .reductions import reduce, wide
from .shapes import moveaxis, reshape, reshape_temporary, transpose

__all__ = ["tensordot", "einsum", "inner", "outer", "kron", "cross", "trace", "vecdot", "matvec", "vecmat", "axpy"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """An operand with a distinct label on each axis. Axes of length one have been dropped."""

    array: ndarray
    labels: list[int]

    def arranged(self, labels: Sequence[int]) -> ndarray:
        """With the axes in this order, and of length one where it lacks a label."""
        ordered = transpose(self.array, [self.labels.index(label) for label in labels if label in self.labels])
        return ordered[tuple(slice(None) if label in self.labels else None for label in labels)] if labels else ordered


class _Join(NamedTuple):
    """The product of two terms takes the place of the first, and keeps the `needed` labels."""

    first: int
    second: int
    needed: set[int]


def _term(array: ndarray, labels: Sequence[int]) -> _Term:
    labels = list(labels)
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        second = labels.index(repeated[0], first + 1)
        if array.shape[first] != array.shape[second]:
            raise ValueError(f"dimensions of an operand of shape {array.shape} don't match where an index is repeated")
        writeable, array = array._writeable, diagonal(array, 0, first, second)
        array._writeable = writeable  # as in NumPy, where `einsum("ii->i", a)[:] = 1` sets the diagonal
        labels = [label for axis, label in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    if 1 not in array.shape:
        return _Term(array, labels)
    kept = [label for label, extent in zip(labels, array.shape) if extent != 1]
    return _Term(array[tuple(0 if extent == 1 else slice(None) for extent in array.shape)], kept)


def _summed(array: ndarray, labels: list[int], needed: set[int]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    if axes:
        array = reduce("add", array, axes, wide(array.dtype)).astype(array.dtype, copy=False)
    return _Term(array, [label for label in labels if label in needed])


def _joined(left: _Term, right: _Term, needed: set[int], extents: dict[int, int]) -> _Term:
    """The product of two terms, summed over the labels that are not needed any more."""
    left, right = _summed(*left, needed | set(right.labels)), _summed(*right, needed | set(left.labels))
    rows, columns = ([k for k in a.labels if k not in b.labels] for a, b in ((left, right), (right, left)))
    stack = [label for label in left.labels if label in right.labels and label in needed]
    summed = [label for label in left.labels if label not in needed]
    if not (rows and columns and summed):
        labels = stack + rows + columns + summed
        return _summed(left.arranged(labels) * right.arranged(labels), labels, needed)

    def matrices(term: _Term, first: list[int], second: list[int]) -> ndarray:
        groups = [[label] for label in stack] + [first, second]
        return reshape(term.arranged(stack + first + second), [prod(map(extents.__getitem__, g)) for g in groups])

    product, labels = matmul(matrices(left, rows, summed), matrices(right, summed, columns)), stack + rows + columns
    return _Term(reshape_temporary(product, tuple(extents[label] for label in labels)), labels)


def _contracted(arrays: Sequence[ndarray], inputs: Sequence[Sequence[int]], output: Sequence[int]) -> ndarray:
    """The operands have one dtype."""
    extents: dict[int, int] = {}
    for array, labels in zip(arrays, inputs):
        for label, extent in zip(labels, array.shape):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise ValueError(f"operands could not be broadcast together with shapes {[a.shape for a in arrays]}")
    terms = list(map(_term, arrays, inputs))
    # NumPy's einsum stores nothing but its result. A sliding window or a broadcast takes less than its size.
    held = [min(array.size, prod(array._base.shape)) for array in arrays if array.ndim]
    room = max(INTERMEDIATE_BYTES // arrays[0].dtype.itemsize, prod(extents[label] for label in output), *held)
    result = _in_pieces(terms, list(output), extents, room)
    return result if output else as_scalar(result)


def _plan(operands: list[set[int]], output: set[int], extents: dict[int, int]) -> tuple[list[_Join], list[set[int]]]:
    """The joins, first those that leave the least, and the labels of all that they store."""
    joins, stored = [], []

    def size(labels: set[int]) -> int:
        return prod(extents[label] for label in labels)

    def join(first: int, second: int) -> _Join:
        others = (labels for number, labels in enumerate(operands) if number not in (first, second))
        return _Join(first, second, output.union(*others) & (operands[first] | operands[second]))

    def growth(join: _Join) -> int:
        return size(join.needed) - size(operands[join.first]) - size(operands[join.second])

    while len(operands) > 1:
        joins.append(min(itertools.starmap(join, itertools.combinations(range(len(operands)), 2)), key=growth))
        first, second, needed = joins[-1]
        left, right = operands[first], operands.pop(second)
        by_matmul = left & needed - right and right & needed - left and left & right - needed
        stored += [needed, left, right] if by_matmul else [needed]
        operands[first] = needed
    return joins, stored


def _in_pieces(terms: list[_Term], output: list[int], extents: dict[int, int], room: int) -> ndarray:
    """If an intermediate would not fit the room, its longest axis is dealt out like cards, to keep all ranks busy."""
    joins, stored = _plan([set(term.labels) for term in terms], set(output), extents)
    size, largest = max([(prod(extents[k] for k in labels), sorted(labels)) for labels in stored], default=(0, []))
    if size <= room:
        for first, second, needed in joins:
            terms[first] = _joined(terms[first], terms.pop(second), needed, extents)
        return _summed(*terms[0], set(output)).arranged(output)
    label = max(largest, key=extents.__getitem__)
    count = min(-(-size // room), extents[label])
    result = zeros([extents[k] for k in output], terms[0].array.dtype)
    for start in range(count):
        pieces = [_Term(_dealt(*term, label, start, count), term.labels) for term in terms]
        shorter = extents | {label: len(range(start, extents[label], count))}
        target = _dealt(result, output, label, start, count)
        target += _in_pieces(pieces, output, shorter, room)
    return result


def _dealt(array: ndarray, labels: list[int], label: int, start: int, count: int) -> ndarray:
    return array[(*[slice(start, None, count) if own == label else slice(None) for own in labels], ...)]


def _spelled(sublist: Any) -> str:
    if any(item is not Ellipsis and not 0 <= operator.index(item) < len(_LETTERS) for item in sublist):
        raise ValueError(f"subscript is not within the valid range [0, {len(_LETTERS)})")
    return "".join("..." if item is Ellipsis else _LETTERS[item] for item in sublist)


@lru_cache(maxsize=256)
def _parsed(subscripts: str, ndims: Shape) -> tuple[list[list[int]], list[int]]:
    """The labels of each operand and of the result. Those that an ellipsis stands for count back from -1."""
    ndim = numpy.einsum(subscripts, *(numpy.zeros((1,) * ndim) for ndim in ndims)).ndim  # NumPy checks the text
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in _LETTERS if inputs.count(letter) == 1))

    def labels(text: str, count: int) -> list[int]:
        before, _, after = text.partition("...")
        return [*map(ord, before), *range(len(before) + len(after) - count, 0), *map(ord, after)]

    return list(map(labels, inputs.split(","), ndims)), labels(output, ndim)


def _promoted(operands: Sequence[Any], dtype: DTypeLike | None = None, casting: Any = "safe") -> list[ndarray]:
    arrays = [as_array(operand) for operand in operands]
    target = as_dtype(numpy.result_type(*(array.dtype for array in arrays)) if dtype is None else dtype)
    return [array.astype(target, casting=casting, copy=False) for array in arrays]


def _order_of_result(
    arrays: list[ndarray], inputs: list[list[int]], output: list[int], shape: Shape, order: Any
) -> orders.Order:
    """NumPy's, which follows the operands as that of a ufunc does."""
    if (order := orders.letter(order, "K")) == "A":
        order = "F" if all(array.flags.f_contiguous for array in arrays) else "C"
    if order != "K":
        return orders.named(order, shape)
    walked = [*output, *sorted({label for labels in inputs for label in labels} - set(output))]
    return orders.of_outer_axes(shape, *[_steps(array, labels, walked) for array, labels in zip(arrays, inputs)])


def _steps(array: ndarray, labels: list[int], walked: list[int]) -> Shape:
    """The operand's stride for each label that is walked."""
    steps = dict.fromkeys(walked, 0)
    for label, extent, stride in zip(labels, array.shape, array._view.strides):
        steps[label] += stride if extent > 1 else 0
    return tuple(steps.values())


def einsum(
    *operands: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> ndarray:
    """Sums of products written in index notation, as in `einsum("ij,jk->ik", a, b)`.

    Operands are joined in pairs by `matmul` or by fused sums, first those that leave the least, whatever `optimize` is.
    """
    if len(operands) < 2:
        raise ValueError("must specify the einstein sum subscripts and at least one operand")
    if isinstance(operands[0], str):
        subscripts, values = operands[0], operands[1:]
    else:
        subscripts, values = ",".join(map(_spelled, operands[1::2])), operands[:-1:2]
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    arrays = _promoted(values, dtype, casting)
    inputs, output = _parsed(subscripts, tuple(array.ndim for array in arrays))
    result = _contracted(arrays, inputs, output)
    if out is None and len(output) > 1 and not optimize and (len(arrays) > 1 or set(inputs[0]) != set(output)):
        result = in_order(result, _order_of_result(arrays, inputs, output, result.shape, order))
    return deliver(result, out, casting)


def tensordot(a: Any, b: Any, axes: Any = 2) -> ndarray:
    """Sums of products over pairs of axes: the last `axes` of `a` and the first of `b`, or two lists of them.

    It runs as a `matmul`, for which the operands may have to be rearranged between the ranks.
    """
    left, right = _promoted((a, b))
    first, second = axes if numpy.iterable(axes) else (range(-axes, 0), range(axes))
    first, second = normalize_axis_tuple(first, left.ndim), normalize_axis_tuple(second, right.ndim)
    if [left.shape[axis] for axis in first] != [right.shape[axis] for axis in second]:
        raise ValueError("shape-mismatch for sum")
    labels = [first[second.index(axis)] if axis in second else left.ndim + axis for axis in range(right.ndim)]
    output = [label for label in (*range(left.ndim), *labels) if label not in first]
    return asarray(_contracted((left, right), (range(left.ndim), labels), output), order="C")


def inner(a: Any, b: Any, /) -> ndarray:
    """Sums of products along the last axis of both arrays, for every pair of their other positions."""
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return left * right
    product = tensordot(left, right, (-1, -1))
    return product if product.ndim else product[()]


def outer(a: Any, b: Any, out: Any = None) -> ndarray:
    """The matrix of all products of an element of `a` and one of `b`. A broadcast, which fuses with its reader."""
    return deliver(_as_vector(a)[:, None] * _as_vector(b), out)


def _as_vector(a: Any) -> ndarray:
    array = as_array(a)
    return array if array.ndim == 1 else reshape(array, -1)


def kron(a: Any, b: Any) -> ndarray:
    """The Kronecker product: a copy of `b` for each element of `a`, scaled by it."""
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return left * right
    ndim = max(left.ndim, right.ndim)
    left, right = (array[(None,) * (ndim - array.ndim)] for array in (left, right))
    shape = tuple(map(operator.mul, left.shape, right.shape))
    return reshape_temporary(left[(slice(None), None) * ndim] * right[(None, slice(None)) * ndim], shape)


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> ndarray:
    """Cross products of vectors with 2 or 3 components, which lie along the last axis unless another is named."""
    if axis is not None:
        axisa = axisb = axisc = axis
    left, right = _promoted((a, b))
    if not left.ndim or not right.ndim:
        raise ValueError("At least one array has zero dimension")
    left, right = moveaxis(left, axisa, -1), moveaxis(right, axisb, -1)
    if not {left.shape[-1], right.shape[-1]} <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    u, v = ([x[..., k] if k < x.shape[-1] else 0 for k in range(3)] for x in (left, right))
    if left.shape[-1] == right.shape[-1] == 2:
        return as_array(u[0] * v[1] - u[1] * v[0])
    parts = [u[j] * v[k] - u[k] * v[j] for j, k in ((1, 2), (2, 0), (0, 1))]
    return shapes.stack(parts, normalize_axis_index(axisc, max(left.ndim, right.ndim)))


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
) -> ndarray:
    """The sum along a diagonal, `offset` places above the main one."""
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype, out)


def _with_core_axes(name: str, x1: Any, x2: Any, least: Shape) -> tuple[ndarray, ndarray]:
    left, right = as_array(x1), as_array(x2)
    if left.ndim < least[0] or right.ndim < least[1]:
        raise ValueError(f"{name}: Input operand {int(left.ndim >= least[0])} does not have enough dimensions")
    return left, right


def vecdot(
    x1: Any,
    x2: Any,
    /,
    out: Any = None,
    *,
    axis: int = -1,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
) -> ndarray:
    """Dot products along `axis`, with `x1` conjugated and the other axes broadcast. One fused sum."""
    left, right = (moveaxis(array, axis, -1) for array in _with_core_axes("vecdot", x1, x2, (1, 1)))
    if left.shape[-1] != right.shape[-1]:
        raise ValueError(f"vecdot: the vectors have the different lengths {left.shape[-1]} and {right.shape[-1]}")
    if dtype is not None:
        left, right = _promoted((left, right), dtype, casting)
    product = contract(conjugated(left), right)
    return deliver(shapes.expand_dims(product, axis) if keepdims else product, out, casting)


def matvec(x1: Any, x2: Any, /, out: Any = None) -> ndarray:
    """Each matrix of the stack `x1` times the matching vector of `x2`, through `matmul`."""
    matrix, vector = _with_core_axes("matvec", x1, x2, (2, 1))
    return deliver(matmul(matrix, vector) if vector.ndim == 1 else matmul(matrix, vector[..., None])[..., 0], out)


def vecmat(x1: Any, x2: Any, /, out: Any = None) -> ndarray:
    """Each vector of `x1`, conjugated, times the matching matrix of the stack `x2`, through `matmul`."""
    vector, matrix = _with_core_axes("vecmat", x1, x2, (1, 2))
    return matvec(matrix.swapaxes(-1, -2), conjugated(vector), out)


def axpy(alpha: Any, x: Any, y: ndarray) -> ndarray:
    """`y += alpha * x` in one pass. Returns `y`."""
    if type(y) is not ndarray:
        raise TypeError(f"axpy updates y in place, so it must be a Granum array, not {type(y).__name__}")
    y += alpha * as_array(x)
    return y
