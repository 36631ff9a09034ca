"""What an array holds. All that works on arrays builds on this, and the public classes in turn on that.

An array is a view of a base. While that base is in host memory, whole, and not waited for by the window, the array also
has `_host`, a read-only NumPy array over the same elements. Each of the two forms is made from the other when needed.
"""

from typing import TYPE_CHECKING, Any, TypeGuard

import numpy

from ..comms.geometry.layouts import REPLICATED
from ..comms.geometry.views import Shape, View, whole
from ..kernels.operations import DType
from ..kernels.policy import UNLIMITED, limits
from ..runtime.algorithms.reshape import strided
from ..runtime.graph import taping, turns
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from . import native

if TYPE_CHECKING:
    from .array import ndarray
    from .scalars import scalar

NumpyArray = numpy.ndarray
_NOWHERE = Base((), numpy.dtype(bool))  # heads arrays that have no base yet
_array_class: Any = None
_scalar_class: Any = None
_compiled_class: Any = None  # the parent of these


def use_classes(of_arrays: type, of_scalars: type) -> None:
    """The public subclasses of `Handle`, of which the functions below make instances."""
    global _array_class, _scalar_class, _compiled_class
    _array_class, _scalar_class, _compiled_class = of_arrays, of_scalars, of_arrays.__base__


class Handle:
    """`_lazy` holds a selection by a mask, of which not even the size may be known."""

    _outranks_numbers = True

    if TYPE_CHECKING:
        _lazy: Any
        _writeable: bool

    def _point_at(self, base: Base, view: View) -> None:
        self._head, self._epoch, self._size = base.head(), 0, view.size
        self._known_base: Any = base
        self._known_view: Any = view
        self._host: Any = None
        self._lazy = None

    def _hold(self, lazy: Any) -> None:
        """Have no base, but perhaps a selection."""
        self._head, self._epoch, self._size, self._lazy = _NOWHERE, 0, UNLIMITED, lazy
        self._known_base = self._known_view = self._host = None

    def _resolve(self) -> None:
        if self._lazy is not None:
            _compact(self)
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
        return self._view.shape if self._lazy is None else (self._lazy.size(),)

    @property
    def dtype(self) -> DType:
        """The type of the elements, a `numpy.dtype`."""
        if self._host is not None:
            return self._host.dtype
        return self._base.dtype if self._lazy is None else self._lazy.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return 1 if self._lazy is not None else len(self._extents())

    @property
    def size(self) -> int:
        """The number of elements, on all ranks together."""
        return self._size if self._lazy is None else self._lazy.size()

    def _viewing(self, host: Any) -> Any:
        """The array for a NumPy view of this one's `_host`."""
        return over_host(self._head, self._known_base, self._epoch, host, self._writeable)

    def _find_host(self) -> None:
        """For an array whose base is computed and replicated."""
        if self._epoch != self._head.epoch:
            self._host, self._epoch = self._base.on_host(self._view), self._head.epoch

    def _has_host(self) -> bool:
        """Whether NumPy can make views of it, which it may while work on its values is pending."""
        if self._epoch == self._head.epoch:
            return limits.at_once > 0
        base = self._known_base
        if limits.at_once <= 0 or base is None or base.layout is not REPLICATED or base.buffer is None:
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


@turns.in_one
def _compact(array: Handle) -> None:
    if array._lazy is not None:  # unless another thread has done it meanwhile
        base = array._lazy.compacted()
        array._point_at(base, whole(base.shape))


def is_array(value: Any) -> TypeGuard["ndarray"]:
    """A plain array of ours: no scalar, and no instance of a subclass."""
    return type(value) is _array_class


def is_scalar(value: Any) -> TypeGuard["scalar"]:
    """One that is not a plain number, since its value may be pending."""
    return type(value) is _scalar_class


def is_subclass(value: Any) -> bool:
    """An instance of a user's subclass of the array class."""
    return type(value) is not _array_class and type(value) is not _scalar_class and isinstance(value, Handle)


def is_ours(value: Any) -> TypeGuard["ndarray"]:
    """An array, or a scalar of either sort."""
    return isinstance(value, _array_class)


def is_any_scalar(value: Any) -> TypeGuard["scalar"]:
    return isinstance(value, _scalar_class)


def is_followed(value: Any) -> bool:
    """Whether it is a scalar on which a gradient is being taken, or nested lists with such a scalar or array."""
    if type(value) is list or type(value) is tuple:
        return taping.tape is not None and any(
            [taping.follows(item._base) if is_array(item) else is_followed(item) for item in value]
        )
    return is_scalar(value) and taping.follows(value._scalar.base)


def blank(kind: type) -> Any:
    """An instance of a public class, with nothing set."""
    return native.blank_below(kind, _compiled_class)


def as_class(array: Any, kind: type) -> Any:
    """An instance of `kind` over the same elements."""
    if array._lazy is not None:
        array._settle()
    other = blank(kind)
    other._head, other._epoch, other._size, other._writeable = array._head, array._epoch, array._size, array._writeable
    other._host, other._known_base, other._known_view = array._host, array._known_base, array._known_view
    other._lazy = None
    return other


def plain(array: Any) -> "ndarray":
    """The plain array for an instance of a subclass."""
    return as_class(array, _array_class)


def over(base: Base, view: View, writeable: bool = True) -> "ndarray":
    """The array for a view of a base, sooner than its class would make it."""
    array = blank(_array_class)
    array._head, array._epoch, array._size, array._writeable = base.head(), 0, view.size, writeable
    array._host, array._known_base, array._known_view, array._lazy = None, base, view, None
    return array


def from_base(base: Base) -> "ndarray":
    return over(base, whole(base.shape), True)


def over_host(head: Base, base: Base, epoch: int, host: Any, writeable: bool) -> "ndarray":
    array = blank(_array_class)
    array._head, array._epoch, array._size, array._writeable = head, epoch, native.size(host), writeable
    array._host, array._known_base, array._known_view, array._lazy = host, base, None, None
    return array


def over_selection(selection: Any) -> "ndarray":
    array = blank(_array_class)
    array._hold(selection)
    array._writeable = True
    return array


def over_scalar(value: Scalar) -> "scalar":
    array = blank(_scalar_class)
    array._hold(None)
    array._scalar, array._writeable = value, False
    return array


def host_scalar(value: Any) -> "scalar":
    return over_scalar(Scalar(value.dtype, value))


def view_of(array: Any) -> View:
    return array._view if array._known_view is None else array._known_view
