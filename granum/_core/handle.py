"""What an array holds, and how it is handed to NumPy and back for small work.

An array is a view of a base. While that base is in host memory, whole, and not waited for by the window, the array
also has `_host`, a NumPy array over the same elements. Each of the two forms is made from the other when it is needed.
"""

from typing import TYPE_CHECKING, Any

import numpy

from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import Shape, View
from ..kernels.operations import CPP_TYPES, DType
from ..runtime.algorithms.reshape import strided
from ..runtime.graph.bases import CLOSED, Base, gate
from ..runtime.graph.residence import make_ready
from . import native, numbers
from .numbers import OURS, PLAIN

if TYPE_CHECKING:
    from .scalars import scalar

UNKNOWN_SIZE = 1 << 62
NumpyArray = numpy.ndarray
_NOWHERE = Base((), numpy.dtype(bool))  # heads arrays that have no base yet
_array_class: Any = None
_scalar_class: Any = None


def use_classes(of_arrays: type, of_scalars: type) -> None:
    global _array_class, _scalar_class
    _array_class, _scalar_class = of_arrays, of_scalars


class Handle:
    """A subclass records whatever cannot be done at once: see `_apply`, `_apply_in_place`, `_get` and `_put`.

    `_lazy` holds a selection by a mask, of which not even the size may be known.
    """

    _outranks_numbers = True

    def __init__(self, base: Any = None, view: Any = None, writeable: Any = True, **options: Any) -> None:
        self._lazy: Any = None
        if type(base) is Base:
            self._point_at(base, view)
            self._writeable = writeable
        else:
            self._construct(base, view, writeable, options)  # type: ignore[attr-defined]

    def _point_at(self, base: Base, view: View) -> None:
        self._head, self._epoch, self._size = base.head(), 0, view.size
        self._known_base: Any = base
        self._known_view: Any = view
        self._host: Any = None
        self._lazy = None

    def _hold(self, lazy: Any) -> None:
        """Have no base, but perhaps a selection."""
        self._head, self._epoch, self._size, self._lazy = _NOWHERE, 0, UNKNOWN_SIZE, lazy
        self._known_base = self._known_view = self._host = None

    def _resolve(self) -> None:
        if self._lazy is not None:
            self._compact()  # type: ignore[attr-defined]
            return
        base, host = self._known_base, self._host
        if base.shape is None:
            base.adopt()
        size, origin = base.dtype.itemsize, host.base if type(host.base) is NumpyArray else host
        strides = tuple([stride // size for stride in host.strides])
        self._known_base, self._known_view = strided(base, native.distance(host, origin) // size, host.shape, strides)

    def _settle(self) -> None:
        """After this, `_known_base` and `_known_view` hold."""
        if self._known_view is None:
            self._resolve()

    @property
    def _base(self) -> Base:
        if self._known_view is None:
            self._resolve()
        return self._known_base

    @property
    def _view(self) -> View:
        if self._known_view is None:
            self._resolve()
        return self._known_view

    def _extents(self) -> Shape:
        if self._host is not None:
            return self._host.shape
        return self._view.shape if self._lazy is None else (self._lazy.mask.count(),)

    @property
    def dtype(self) -> DType:
        """The type of the elements, a `numpy.dtype`."""
        if self._host is not None:
            return self._host.dtype
        return self._base.dtype if self._lazy is None else self._lazy.values.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return 1 if self._lazy is not None else len(self._extents())

    @property
    def size(self) -> int:
        """The number of elements, on all ranks together."""
        return self._size if self._lazy is None else self._lazy.mask.count()

    def _viewing(self, host: Any) -> Any:
        """The array for a NumPy view of this one's `_host`."""
        result = native.blank(_array_class)
        result._head, result._epoch, result._size = self._head, self._epoch, native.size(host)
        result._host, result._known_base, result._known_view, result._lazy = host, self._known_base, None, None
        result._writeable = self._writeable
        return result

    def _find_host(self) -> None:
        """For an array whose base is computed and replicated."""
        if self._epoch != self._head.epoch:
            self._host, self._epoch = self._base.on_host(self._view), self._head.epoch

    def _has_host(self) -> bool:
        """Whether NumPy can make views of it, which it may while work on its values is pending."""
        if self._epoch == self._head.epoch:
            return gate.most > 0
        base = self._known_base
        if gate.most <= 0 or base is None or base.layout is not REPLICATED or base.buffer is None:
            return False
        if base.mirror is not None or self._head.readable != self._head.epoch:
            return False
        self._find_host()
        return True

    def __len__(self) -> int:
        shape = self._extents()
        if not shape:
            raise TypeError("len() of unsized object")
        return shape[0]


def done() -> None:
    gate.count += 1
    if gate.profile is not None:
        gate.profile.tick("kernels")


def is_open() -> bool:
    """Whether NumPy may do any work at once."""
    if gate.most == CLOSED:
        gate.open()
    return gate.most > 0


def is_array(value: Any) -> bool:
    return type(value) is _array_class


def is_small(array: Handle) -> bool:
    return type(array) is _array_class and is_open() and array._size <= gate.most


def over(base: Base, view: View, writeable: bool) -> Any:
    """The array for a view of a base, sooner than its class would make it."""
    array = native.blank(_array_class)
    array._head, array._epoch, array._size, array._writeable = base.head(), 0, view.size, writeable
    array._host, array._known_base, array._known_view, array._lazy = None, base, view, None
    return array


def over_scalar(value: Any) -> "scalar":
    """The same for a `Scalar`."""
    array = _array_class.__new__(_scalar_class)
    array._hold(None)
    array._scalar, array._writeable = value, False
    return array


def view_of(array: Any) -> View:
    return array._view if array._known_view is None else array._known_view


def wrap(result: Any) -> Any:
    """Our array or scalar for what NumPy has just made."""
    if type(result) is not NumpyArray:
        return numbers.ours(result)
    if not native.is_fresh(result):
        result = result.copy()
    head = native.blank(Base)
    head.begin_as(result)
    array = native.blank(_array_class)
    array._head, array._epoch, array._size, array._writeable = head, 1, native.size(result), True
    array._host, array._known_base, array._known_view, array._lazy = result, head, None, None
    return array


def hosted(value: Any) -> Any:
    """An operand as NumPy takes it, or NotImplemented."""
    kind = type(value)
    if kind is _array_class:
        array = value
        if array._epoch != array._head.readable:
            return NotImplemented
        array._head.touches += 1
        return array._host
    if kind is float or kind is int or kind is complex or kind is bool or kind in OURS:
        return value
    if kind in PLAIN:
        return numbers.plain(value)
    if kind is NumpyArray:
        return value if value.dtype in CPP_TYPES else NotImplemented
    number = getattr(value, "_scalar", None) if isinstance(value, Handle) else None
    return number.value() if number is not None and number.known else NotImplemented


def ready(operands: Any, target: Handle | None, may_join: bool) -> bool:
    """Make the arrays among the operands of some small work fit for NumPy, unless the work should be recorded."""
    arrays = [operand for operand in operands if type(operand) is _array_class]
    for array in arrays:
        if array._lazy is not None:
            return False
    if not make_ready([array._base for array in arrays], None if target is None else target._base, may_join):
        return False
    for array in arrays:
        array._find_host()
    if target is not None:
        target._find_host()
    return True


def broadcast_size(operands: Any) -> int:
    """Of the result of an elementwise operation, as if the shapes fitted."""
    extents: list[int] = []
    for operand in operands:
        if type(operand) is _array_class and operand._lazy is not None:
            return UNKNOWN_SIZE
        if type(operand) is NumpyArray or type(operand) is _array_class:
            shape = operand.shape
            extents += [1] * (len(shape) - len(extents))
            for axis in range(len(shape)):
                extents[axis] = max(extents[axis], shape[-1 - axis])
    size = 1
    for extent in extents:
        size *= extent
    return min(size, UNKNOWN_SIZE)


def is_large(operand: Any) -> bool:
    if type(operand) is not _array_class:
        return False
    array = operand
    return array._size > gate.most


def writable_host(array: Handle) -> Any:
    """The `_host` of a small array that is about to be written, or NotImplemented."""
    if array._epoch != array._head.writable or not array._writeable:
        return NotImplemented
    array._head.version += 1
    array._head.touches += 1
    return array._host
