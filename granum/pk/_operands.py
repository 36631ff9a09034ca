"""How a user tells a launch what its work items do with a Granum array."""

import operator
from collections.abc import Callable, Sequence
from math import isclose
from typing import Any, TypeVar

import numpy

from .._core.convert import as_array
from .._core.forms import as_axes
from .._core.handle import is_ours
from ..comms.geometry.layouts import Box, Layout
from ..comms.geometry.views import Shape
from ..kernels.ties import Tie, Ties

__all__ = ["Halo", "Own", "Sum", "Whole"]

Option = TypeVar("Option")
_LARGEST = 1 << 31  # of a width or a scale


def _listed(option: Any, convert: Callable[[Any], Option]) -> tuple[Option, ...]:
    return tuple(map(convert, option if isinstance(option, Sequence | numpy.ndarray) else [option]))


def for_each(options: tuple[Option, ...], count: int, subject: str) -> tuple[Option, ...]:
    if len(options) not in (1, count):
        raise ValueError(f"{subject} needs one value, or {count}")
    return options * count if len(options) == 1 else options


def wrapping(wrap: bool | Sequence[bool], axes: int) -> tuple[bool, ...]:
    return for_each(_listed(wrap, bool), axes, "wrap")


def widths(width: int | Sequence[int]) -> Shape:
    found = _listed(width, operator.index)
    if not found or min(found) < 0 or max(found) >= _LARGEST:
        raise ValueError("the width of a halo cannot be negative, missing or 2**31 and more")
    return found


def _ratio(scale: float) -> tuple[int, int]:
    if 1 / _LARGEST < scale < _LARGEST:
        finer, coarser = max(round(scale), 1), max(round(1 / scale), 1)
        if min(finer, coarser) == 1 and isclose(finer / coarser, scale):
            return finer, coarser
    raise ValueError(f"a scale is a whole number or one over that, such as 2 or 1 / 2, not {scale}")


class Own:
    """A Granum array of which each work item reads and writes its own elements, as it does with a plain argument.

    `axes` names the axis that goes with each index: `(1, 2)` for `f[q, i, j]`. With `scale=2`, the work item at `i`
    has the elements `2 * i` and `2 * i + 1`. With `scale=1 / 2` it shares `i // 2` with another, and only reads.
    """

    __slots__ = ("array", "_is_copy", "_axes", "_scale", "width", "_wrap")

    def __init__(self, array: Any, axes: int | Sequence[int] | None = None, scale: float | Sequence[float] = 1) -> None:
        self.array, self._is_copy = as_array(array), not is_ours(array)
        self._axes = None if axes is None else _listed(axes, lambda axis: as_axes(axis, self.array.ndim)[0])
        if self._axes is not None and len(set(self._axes)) < len(self._axes):
            raise ValueError(f"each index needs an axis of its own, not {axes}")
        self._scale = _listed(scale, _ratio)
        self.width: Shape = (0,)
        self._wrap: tuple[bool, ...] = (False,)

    def _ties(self, name: str, indices: int) -> Ties:
        if self._axes is not None and len(self._axes) != indices:
            raise ValueError(f"the policy has {indices} indices, so {name} needs as many axes, not {self._axes}")
        options = zip(
            self._axes or range(indices),
            for_each(self.width, indices, f"the halo of {name}"),
            for_each(self._scale, indices, f"the scale of {name}"),
            for_each(self._wrap, indices, f"the wrap of {name}"),
        )
        return tuple(Tie(axis, k, width, *ratio, wraps) for k, (axis, width, ratio, wraps) in enumerate(options))


class Halo(Own):
    """A Granum array that a workunit reads up to `width` from its own elements. `axes` and `scale` are as for `Own`.

    With `wrap` the array is periodic: `u[i - 1]` and `u[(i + 1) % n]` reach its other end. Each option has one value,
    or one for each index.
    """

    __slots__ = ()

    def __init__(
        self,
        array: Any,
        width: int | Sequence[int],
        wrap: bool | Sequence[bool] = False,
        axes: int | Sequence[int] | None = None,
        scale: float | Sequence[float] = 1,
    ) -> None:
        super().__init__(array, axes, scale)
        self.width, self._wrap = widths(width), _listed(wrap, bool)


class Whole:
    """A Granum array that a workunit reads anywhere. Every rank gets all of it."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = as_array(array)


class Sum:
    """A Granum array that takes `+=` and `-=` at any index, from any work item on any rank, and is not read.

    With `wrap`, for all axes or for each, an index beyond an end comes in at the other.
    """

    __slots__ = ("array", "_wrap")

    def __init__(self, array: Any, wrap: bool | Sequence[bool] = False) -> None:
        if not is_ours(array):
            raise TypeError(f"pk.Sum takes a Granum array, not a {type(array).__name__}: the sums would go to a copy")
        self.array = as_array(array)
        if not self.array._writeable or not self.array.ndim:
            raise ValueError("pk.Sum takes an array with axes that can be written")
        if self.array.dtype.itemsize < 4:
            raise TypeError(f"pk.Sum takes numbers of 32 bits and more, not {self.array.dtype}")
        self._wrap = wrapping(wrap, self.array.ndim)


class Nearby:
    """What one rank holds for the work items of its particles to read. `granum.particles.Domain` makes these.

    `local` has the elements of a box in an array of `shape`. Its first axes are the grid's, each with its period or
    0. Along those the box may pass the array's ends, and along the others it is whole.
    """

    __slots__ = ("local", "shape", "_box", "_periods", "_grid_axes", "_home_of")

    def __init__(
        self, local: Any, shape: Shape, box: Box, periods: Shape, home_of: Callable[..., Layout | None]
    ) -> None:
        self.local, self.shape, self._box, self._periods = (
            local,
            shape,
            box,
            (*periods, *[0] * len(shape))[: len(shape)],
        )
        self._grid_axes = len(periods)
        self._home_of = home_of  # for the base and the view of an array of particles, where its rows belong
