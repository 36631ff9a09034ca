"""The names of `linalg` that are short compositions of products and solves."""

import operator
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any

from numpy.linalg import LinAlgError
from numpy.typing import DTypeLike

from .._core.array import ndarray
from .._core.convert import as_array
from .._core.namespace import public
from .._numpy import contractions, diagonals, shapes
from .._numpy.creation import copy, eye
from .._numpy.shapes import broadcast_to, moveaxis, reshape_temporary
from ._solvers import inv, solve


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> ndarray:
    """The cross product of vectors of three elements along `axis`."""
    left, right = as_array(x1), as_array(x2)
    if left.shape[axis] != 3 or right.shape[axis] != 3:
        raise ValueError(
            f"Both input arrays must be (arrays of) 3-dimensional vectors, not {left.shape}, {right.shape}"
        )
    return contractions.cross(left, right, axis=axis)


def outer(x1: Any, x2: Any, /) -> ndarray:
    """The matrix of all products of two vectors' elements. It fuses with what reads it."""
    left, right = as_array(x1), as_array(x2)
    if left.ndim != 1 or right.ndim != 1:
        raise ValueError(f"Input arrays must be one-dimensional, but they have {left.ndim} and {right.ndim} axes")
    return contractions.outer(left, right)


def diagonal(x: Any, /, *, offset: int = 0) -> ndarray:
    """The diagonal of each matrix in the last two axes."""
    return diagonals.diagonal(x, offset, -2, -1)


def trace(x: Any, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> ndarray:
    """The sum of the diagonal of each matrix in the last two axes."""
    return contractions.trace(x, offset, -2, -1, dtype)


def matrix_transpose(x: Any, /) -> ndarray:
    """A view with the last two axes exchanged. No data moves."""
    return shapes.matrix_transpose(x)


def matrix_power(a: Any, n: int) -> ndarray:
    """A square matrix to an integer power, by repeated squaring. A negative power inverts it first."""
    array, exponent = as_array(a), operator.index(n)
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")
    if exponent == 0:
        return copy(broadcast_to(eye(array.shape[-1], dtype=array.dtype), array.shape))
    result = factor = inv(array) if exponent < 0 else array
    for bit in f"{abs(exponent):b}"[1:]:
        result = result @ result @ factor if bit == "1" else result @ result
    return result


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> ndarray:
    """In the order that takes the fewest multiplications."""
    chain = [as_array(array) for array in arrays]
    if len(chain) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(chain) > 2 and ({array.ndim for array in chain[1:-1]} != {2} or {chain[0].ndim, chain[-1].ndim} - {1, 2}):
        raise LinAlgError("All arrays but the first and the last must be two-dimensional")
    sides = [prod(chain[0].shape[:-1]), *(prod(array.shape[:1]) for array in chain[1:]), prod(chain[-1].shape[1:])]

    @cache
    def cheapest(start: int, stop: int) -> tuple[int, int]:
        """The cost of a stretch of the chain, and where to split it."""
        costs = (
            (cheapest(start, k)[0] + cheapest(k, stop)[0] + sides[start] * sides[k] * sides[stop], k)
            for k in range(start + 1, stop)
        )
        return min(costs, default=(0, start))

    return _chained(chain, cheapest, 0, len(chain), out)


def _chained(chain: list[ndarray], cheapest: Any, start: int, stop: int, out: Any = None) -> ndarray:
    if stop - start == 1:
        return chain[start]
    split = cheapest(start, stop)[1]
    left, right = _chained(chain, cheapest, start, split), _chained(chain, cheapest, split, stop)
    product: ndarray = public.dot(left, right, out)
    return product


def tensorinv(a: Any, ind: int = 2) -> ndarray:
    """The inverse of `a` for `tensordot` over `ind` axes, through `inv`."""
    array = as_array(a)
    if ind <= 0:
        raise ValueError("Invalid ind argument.")
    return reshape_temporary(inv(array.reshape(prod(array.shape[ind:]), -1)), array.shape[ind:] + array.shape[:ind])


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> ndarray:
    """The `x` of `tensordot(a, x, x.ndim) = b`, through `solve`."""
    array, sides = as_array(a), as_array(b)
    if axes is not None:
        array = moveaxis(array, axes, range(-len(axes), 0))
    shape = array.shape[sides.ndim :]
    if array.size != prod(shape) ** 2:
        raise LinAlgError("Input arrays must satisfy the requirement prod(a.shape[b.ndim:]) == prod(a.shape[:b.ndim])")
    return reshape_temporary(solve(array.reshape(prod(shape), -1), sides.reshape(-1)), shape)
