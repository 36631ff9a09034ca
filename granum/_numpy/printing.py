"""Text for arrays. Only the elements that are shown leave their ranks."""

import builtins
import itertools
import sys
from typing import Any

import numpy
from numpy.typing import NDArray

from .._core.array import ndarray
from ..runtime.context import context
from ..runtime.graph import taping

__all__ = ["array_repr", "array_str", "array2string"]


@taping.paused
def _shown(array: ndarray, threshold: int | None = None, edgeitems: int | None = None) -> tuple[NDArray[Any], bool]:
    """A host array that NumPy prints the same way, and whether it must be summarised for that."""
    options = numpy.get_printoptions()
    edge = options["edgeitems"] if edgeitems is None else edgeitems
    if array.size <= (options["threshold"] if threshold is None else threshold):
        return array.to_numpy(), False
    # One hidden element between the edges of each long axis is enough for NumPy to write "...".
    ends = [[slice(0, edge), slice(-edge or -1, None)] if n > 2 * edge else [slice(None)] for n in array.shape]
    sample = numpy.zeros([min(n, 2 * edge + 1) for n in array.shape], array.dtype)
    for corner in itertools.product(*ends):
        sample[corner] = array[(*corner, ...)].to_numpy()
    return sample, True


def array2string(
    a: Any, *arguments: Any, threshold: int | None = None, edgeitems: int | None = None, **options: Any
) -> str:
    """The elements as text, with NumPy's options. Collective; only those that are shown leave their ranks."""
    sample, summarised = _shown(a, threshold, edgeitems) if isinstance(a, ndarray) else (a, False)
    return str(
        numpy.array2string(sample, *arguments, threshold=0 if summarised else threshold, edgeitems=edgeitems, **options)
    )


@taping.paused
def array_str(
    a: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """The text of `str(a)`. Collective; only the elements that are shown leave their ranks."""
    if not isinstance(a, ndarray) or not a.ndim:
        return numpy.array_str(numpy.asarray(a), max_line_width, precision, suppress_small)
    return array2string(a, max_line_width, precision, suppress_small)


def array_repr(
    arr: Any, max_line_width: int | None = None, precision: int | None = None, suppress_small: bool | None = None
) -> str:
    """The text of `repr(arr)`. Collective; only the elements that are shown leave their ranks."""
    sample, summarised = _shown(arr) if isinstance(arr, ndarray) else (arr, False)
    if not summarised:
        return numpy.array_repr(sample, max_line_width, precision, suppress_small)
    with numpy.printoptions(threshold=0):
        text = numpy.array_repr(sample, max_line_width, precision, suppress_small)
    values, marked, extras = text.partition("shape=")
    if not marked:
        return text
    values, extras = values.rstrip(), f"shape={arr.shape}{extras.partition(')')[2]}"
    fits = len(values.rpartition("\n")[2]) + 1 + len(extras) <= (
        max_line_width or numpy.get_printoptions()["linewidth"]
    )
    return values + (" " if fits else "\n" + " " * len("array(")) + extras


def print(*values: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = True) -> None:
    """Like the built-in, but called by every rank and written by the first."""
    texts = [str(value) for value in values]
    if context().rank == 0:
        builtins.print(*texts, sep=sep, end=end, file=file or sys.stdout, flush=flush)
