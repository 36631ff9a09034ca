"""What arrays say about their memory, and other readings of it. All of it is as if the array lay in one piece."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

import numpy
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from ..comms.geometry.layouts import REPLICATED, Layout, make_layout
from ..comms.geometry.views import Shape, whole
from ..kernels.body import contiguous_strides
from ..kernels.operations import DType
from ..runtime.algorithms.reshape import mirrored
from ..runtime.context import context
from ..runtime.graph import calls, record, taping
from ..runtime.graph.bases import Base
from . import gathers, orders
from .forms import as_dtype, as_shape
from .handle import from_base, host_scalar, is_array, is_ours, is_scalar, over
from .namespace import public

if TYPE_CHECKING:
    from .array import ndarray

__all__ = ["shares_memory", "may_share_memory", "isfortran"]

_ORIGIN = numpy.zeros(16, numpy.uint8)


def strides(array: ndarray) -> Shape:
    """Those of NumPy's array, also where a reshape had to move the elements."""
    base, view = array._base, array._view
    steps = [step * array.itemsize for step in contiguous_strides(view.base_shape)]
    copy = base.parent or base  # a reading as another dtype keeps the strides of all axes but the last
    for axis, step in enumerate(getattr(base.mirror, "steps", None) or ()):
        if base.shape[: axis + 1] == copy.shape[: axis + 1]:
            steps[axis] = step * copy.dtype.itemsize
    return tuple(
        step * steps[axis] if step else packed * (extent == 1) * array.itemsize
        for (axis, step), extent, packed in zip(view.axes, view.shape, contiguous_strides(view.shape))
    )


def phantom(array: ndarray) -> NDArray[Any]:
    """A NumPy array that lies at `_ORIGIN` as this one lies in its base. Its elements must never be touched."""
    offset = array.itemsize * array._view.offset
    first = as_strided(_ORIGIN, (offset + array.itemsize,), (1,))[offset:].view(array.dtype)
    return as_strided(first, array.shape, array.strides)


def _traced(array: ndarray) -> tuple[Base, NDArray[Any]]:
    """The base from which the array's memory stems, and a phantom of its place there.

    Where a reshape had to copy a part of that base, the place is all of that part.
    """
    base, place = array._base, phantom(array)
    while (mirror := base.mirror) is not None:
        base, view = mirror.source, mirror.view
        place = place if view.whole else phantom(over(base, view))
    return base.head(), place


def _overlap(test: Any, a: Any, b: Any, *arguments: Any) -> bool:
    if not is_array(a) or not is_array(b):
        return not is_ours(a) and not is_ours(b) and bool(test(a, b, *arguments))
    if a._base is b._base:
        return bool(test(phantom(a), phantom(b), *arguments))
    (first, here), (second, there) = _traced(a), _traced(b)
    return first is second and bool(test(here, there, *arguments))


def shares_memory(a: Any, b: Any, /, max_work: int = -1) -> bool:
    """Whether two arrays have an element in common, as NumPy would find for the same views."""
    return _overlap(numpy.shares_memory, a, b, max_work)


def may_share_memory(a: Any, b: Any, /, max_work: int = 0) -> bool:
    """Whether two arrays could have an element in common, judged by their bounds alone."""
    if (is_ours(a) and gathers.is_gathered(b)) or (is_ours(b) and gathers.is_gathered(a)):
        return True  # libraries ask this of `numpy.asarray(x)`, to learn whether they must copy it before they write
    return _overlap(numpy.may_share_memory, a, b, max_work)


def isfortran(a: Any) -> bool:
    """Whether the strides are column-major and not row-major, as those of a transposed matrix are."""
    return bool(a.flags.fnc)


def owner(array: ndarray) -> ndarray | None:
    if is_scalar(array):
        return None
    base = _traced(array)[0]
    return None if base is array._base and array._view.whole else from_base(base)


class Flags:
    """NumPy's flags for an array with the same strides. `writeable` can be set."""

    __slots__ = ("_array",)
    _LISTED = ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE", "ALIGNED", "WRITEBACKIFCOPY")

    def __init__(self, array: ndarray) -> None:
        self._array = array

    def _numpys(self) -> Any:
        model = phantom(self._array)
        if not self.writeable:
            model.setflags(write=False)
        return model.flags

    def _locked(self) -> bool:
        """Whether the memory is somebody else's and read-only, as that of a mapped file is."""
        base = self._array._base
        memory = getattr(base.buffer, "owner", None)
        ours = memory is base.head().values
        return isinstance(memory, numpy.ndarray) and not memory.flags.writeable and not ours

    @property
    def owndata(self) -> bool:
        return owner(self._array) is None

    @property
    def writeable(self) -> bool:
        return self._array._writeable

    @writeable.setter
    def writeable(self, value: bool) -> None:
        if value and (is_scalar(self._array) or self._array._view.broadcasts or self._locked()):
            raise ValueError("cannot set WRITEABLE flag to True of this array")
        self._array._writeable = bool(value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._numpys(), name)

    def __getitem__(self, name: str) -> Any:
        return self.owndata if name in ("O", "OWNDATA") else self._numpys()[name]

    def __setitem__(self, name: str, value: bool) -> None:
        if name not in ("W", "WRITEABLE"):
            raise KeyError("Unknown flag")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in self._LISTED)


def _become(array: ndarray, other: ndarray) -> None:
    if is_scalar(array):
        raise AttributeError("the shape of a scalar cannot be changed")
    array._point_at(other._base, other._view)


def set_shape(array: ndarray, shape: Any) -> None:
    numpy.broadcast_to(False, array.shape).reshape(shape)  # a wrong size is a ValueError
    try:
        reshaped = public.reshape(array, shape, copy=False)
    except ValueError:
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()` to make a copy.") from None
    _become(array, reshaped)


def resize(array: ndarray, shape: Any) -> None:
    extents = as_shape(shape)
    if array.flags.fnc:
        resize(turned := array.T, extents[::-1])
        return _become(array, turned.T)
    if not array.flags.c_contiguous:
        raise ValueError("resize only works on single-segment arrays")
    if prod(extents) == array.size:
        return set_shape(array, extents)
    kept, line = min(prod(extents), array.size), public.zeros(prod(extents), array.dtype)
    line[:kept] = array.reshape(-1)[:kept]
    _become(array, public.reshape(line, extents, copy=True))


def view(array: ndarray, dtype: Any) -> ndarray:
    """The same bytes as elements of another dtype."""
    if is_scalar(array):
        return array if dtype is None else host_scalar(array.to_numpy().view(as_dtype(dtype))[()])
    if dtype is None or dtype is public.ndarray or as_dtype(dtype) == array.dtype:
        return array._through(array._view)
    if not numpy.dtype(dtype).isnative:
        raise TypeError(f"Granum arrays have the machine's byte order, so none can be viewed as {numpy.dtype(dtype)}")
    target, base, window = as_dtype(dtype), array._base, array._view
    shape = phantom(array).view(target).shape
    if not array.size:
        return public.empty(shape, target)
    if target.itemsize == array.itemsize:
        return over(calls.alias(base, base.shape, target, lambda layout: layout), window, array._writeable)
    if (order := orders.like(array, "K", shape)) and order[-1] == array.ndim - 1:
        return view(array.transpose(order), target).transpose(orders.inverse(order))
    with taping.paused:  # a gradient finds its way from any alias to its source
        record.compute(base)
        assert base.layout is not None
        if not window.whole or _rescaled(base.layout, base.dtype, target) is None:
            base = _linked_copy(array, target)
    assert base.layout is not None
    layout = _rescaled(base.layout, base.dtype, target)
    assert layout is not None
    return over(base.alias(shape, target, layout), whole(shape), array._writeable)


def _rescaled(layout: Layout, source: DType, target: DType) -> Layout | None:
    """The same blocks, counted in elements of `target`, unless a cut would go through one."""
    if layout is REPLICATED:
        return layout
    cuts = [divmod(cut * source.itemsize, target.itemsize) for cut in layout.cuts[-1]]
    if any(rest for _, rest in cuts):
        return None
    return make_layout([*layout.cuts[:-1], [cut for cut, _ in cuts]], layout.owners, layout.origin)


def _linked_copy(array: ndarray, target: DType) -> Base:
    """A base that is kept equal to the array, and is cut only between elements of `target`."""
    run = max(target.itemsize // array.itemsize, 1)
    layout = context().default_layout((*array.shape[:-1], array.shape[-1] // run))
    if layout is not REPLICATED:
        layout = make_layout([*layout.cuts[:-1], [cut * run for cut in layout.cuts[-1]]], layout.owners, layout.origin)
    return mirrored(array._base, array._view, layout, tuple(step // array.itemsize for step in array.strides))
