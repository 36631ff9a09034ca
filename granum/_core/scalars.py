"""The class of scalars, and what it lends to the numbers whose value is known."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy
from numpy.typing import NDArray

from ..comms.geometry.views import View, whole
from ..kernels.operations import DType, copy_as
from ..runtime.graph import record, taping
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from . import convert, handle, native, numbers
from .array import ndarray
from .handle import host_scalar
from .namespace import public
from .ordinary import names
from .small.shortcuts import surfaced

_POINT = whole(())


def _of_value(name: str) -> property:
    """An attribute that a scalar has if NumPy's scalar of its dtype does."""
    return property(lambda self: getattr(self._scalar.value(), name), doc=f"`{name}` of the number's value.")


class scalar(ndarray):
    """What NumPy gives as a scalar: the result of a reduction, or one element. Immutable, and held by every rank,
    so one rank alone may print it or compute with it.

    One whose value is known is an instance of NumPy's own scalar type too. This class itself serves those that are
    still on the device, in the window, or inside a fused function.
    """

    __module__ = "granum"
    __slots__ = ("_scalar",)
    _scalar: Scalar
    _functions = public
    _typ = None
    __iter__ = __len__ = __contains__ = None  # type: ignore[assignment]

    def __new__(cls, value: Any) -> Any:
        if type(value) is Scalar:
            return handle.over_scalar(value)
        return surfaced(convert.as_scalar(convert.as_array(value)))

    @property
    def _base(self) -> Base:
        return record.define(copy_as(self.dtype), _POINT, [self._scalar])

    _view, shape, ndim, size = _POINT, (), 0, 1

    dtype: DType = property(operator.attrgetter("_scalar.dtype"), doc="Known before the value is.")  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """What `isinstance` falls back on, so that it sees a `numpy.float64`, a `float` or a `numbers.Integral`."""
        return self._scalar.dtype.type

    def _through(self, view: View) -> ndarray:
        return ndarray(self._base, view)

    def _number(self) -> Any:
        return self._scalar.value()

    def _shown(self) -> Any:
        """The value, to test, round or print, which loses no gradient."""
        with taping.paused:
            return self._scalar.value()

    def __format__(self, specification: str) -> str:
        return format(self._shown(), specification)

    def __bool__(self) -> bool:
        return bool(self._shown())

    is_integer, as_integer_ratio, hex = map(_of_value, ("is_integer", "as_integer_ratio", "hex"))
    bit_count, numerator, denominator = map(_of_value, ("bit_count", "numerator", "denominator"))

    def __trunc__(self) -> Any:
        return math.trunc(self._shown().item())

    def __floor__(self) -> Any:
        return math.floor(self._shown().item())

    def __ceil__(self) -> Any:
        return math.ceil(self._shown().item())

    def to_numpy(self) -> NDArray[Any]:
        """The value as a NumPy array without axes. One rank alone may ask for it."""
        return numpy.array(self._scalar.value())

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")

    def __hash__(self) -> int:
        return hash(self._scalar.value())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._shown(), digits)

    def __repr__(self) -> str:
        return repr(self._shown())

    def __str__(self) -> str:
        return str(self._shown())

    def __reduce__(self) -> tuple[Any, ...]:
        return scalar, (self._scalar.value(),)


def _lend_to_numbers() -> None:
    """Whatever `scalar` offers beyond a number, a known one gets from its form as a `scalar`."""

    def lent(name: str) -> property:
        return property(lambda number: getattr(host_scalar(numbers.plain(number)), name))

    its_own = {"dtype", "shape", "ndim", "size", "itemsize", "nbytes", "strides", "item", "tolist", "tobytes"}
    lent_names = {name for name in dir(ndarray) if not name.startswith("_")} - its_own
    lent_names |= {"_base", "_view", "_through", "_writeable", "_lazy", "__array_namespace__"}
    lent_names |= {"__dlpack__", "__dlpack_device__"}
    for kind in numbers.PLAIN:
        for name in lent_names - set(vars(kind)):
            setattr(kind, name, lent(name))
        kind.__getitem__ = lambda number, index: host_scalar(numbers.plain(number))[index]
        kind._scalar = property(lambda number: Scalar(number.dtype, numbers.plain(number)))
        kind.__reduce__ = lambda number: (scalar, (numbers.plain(number),))
        kind.__copy__ = kind.__deepcopy__ = lambda number, *_: number
        native.hide_items(kind)
    numbers.claim_class(scalar)


handle.use_classes(ndarray, scalar)
names.install(ndarray)
native.hide_items(scalar)  # or NumPy would blame a sequence for any error in reading one
_lend_to_numbers()
