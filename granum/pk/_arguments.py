"""The arguments of a launch on one rank: their forms and words, and the way of host arrays to a GPU and back."""

import ctypes
from itertools import combinations
from typing import Any, NamedTuple

import numpy

from .._core.array import ndarray
from .._core.handle import is_subclass
from ..kernels.language import ViewType
from ..kernels.operations import CPP_TYPES, DType
from ..runtime.context import context
from ..runtime.graph.foreign import borrow, wait_for_device
from ._kernel import as_number, number_type, number_words
from ._operands import Halo, Nearby, Own, Sum, Whole
from ._views import View

# A number's type, or an array's dtype, count of axes and NumPy flags. A named tuple would slow every launch.
Form = type | DType | tuple[DType, int, int]

_HOST_ARRAY, _GRANUM_ARRAYS = numpy.ndarray, frozenset([ndarray, Halo, Nearby, Own, Sum, Whole])
_USUAL = _GRANUM_ARRAYS | {_HOST_ARRAY, View, float, int, bool}
_PROTOCOLS = ("__array_interface__", "__cuda_array_interface__", "__dlpack__")
# NumPy's ABI puts an array's address right behind the object's header. `ctypes.data` would take half of a launch.
_DATA, _pointer_at = object.__basicsize__, ctypes.c_int64.from_address
_C_ORDER, _F_ORDER, _ALIGNED, _WRITEABLE = 0x1, 0x2, 0x100, 0x400  # NumPy's flags
_ATOMIC = 1 << 20  # Granum's own


def is_collective(value: Any) -> bool:
    return type(value) in _GRANUM_ARRAYS or is_subclass(value)


def is_array(value: Any) -> bool:
    """Whether a kernel can get it as an array."""
    if isinstance(value, _HOST_ARRAY | View) or is_collective(value):
        return True
    if as_number(value) is not None:
        return False
    if any(hasattr(type(value), name) or name in getattr(value, "__dict__", ()) for name in _PROTOCOLS):
        return True
    try:
        memoryview(value).release()
    except TypeError:
        return False
    return True


def take_objects(values: dict[str, Any]) -> dict[str, Any] | None:
    """Removes the arguments that are neither numbers nor arrays, such as tuples and dataclasses, and returns them."""
    objects: dict[str, Any] | None = None
    for name, value in values.items():
        if type(value) not in _USUAL and not is_array(value) and as_number(value) is None:
            objects = (objects or {}) | {name: value}
    for name in objects or ():
        del values[name]
    return objects


def view_type(name: str, dtype: DType, rank: int, flags: int, checked: bool) -> ViewType:
    if dtype not in CPP_TYPES or not flags & _ALIGNED or not rank:
        raise TypeError(f"the array {name} must have axes, and hold aligned numbers in native byte order (not {dtype})")
    unit = rank - 1 if flags & _C_ORDER else 0 if flags & _F_ORDER else -1
    refusal = "" if flags & _WRITEABLE else "it is read-only"
    return ViewType(dtype, rank, unit, name, refusal, checked=checked, atomic=bool(flags & _ATOMIC))


class _Copy(NamedTuple):
    """A host array, its copy on the device, and the arguments that it was passed as."""

    host: Any
    device: Any
    names: list[str]


class Guests:
    """The arrays of one launch on a GPU. Those on the host are copied, and other streams are waited for."""

    def __init__(self) -> None:
        self._space = context().space
        self._copies: dict[object, _Copy] = {}
        self._shared = False  # some array may be read next by what does not follow Granum's stream

    def admit(self, name: str, value: Any) -> tuple[Any, int, int]:
        """The array that the kernel gets, its flags as NumPy has them, and its address."""
        given = value._data if isinstance(value, View) else value
        array, writeable = borrow(given)
        if not isinstance(array, numpy.ndarray):
            if array is not given or not self._space.owns_stream():
                wait_for_device()
                self._shared = True
            address = array.data.ptr
        elif isinstance(value, View) and value.managed:
            self._shared, address = True, array.ctypes.data
        else:
            array = self._copy(name, array)
            address = array.data.ptr
        order = _C_ORDER * array.flags.c_contiguous | _F_ORDER * array.flags.f_contiguous
        order |= _ATOMIC * (isinstance(value, View) and value._atomic)
        return array, order | _ALIGNED | _WRITEABLE * writeable, address

    def _copy(self, name: str, host: Any) -> Any:
        key = (host.ctypes.data, host.dtype, host.shape, host.strides)
        if key not in self._copies:
            view_type(name, host.dtype, host.ndim, _ALIGNED, False)  # refuses what a kernel cannot take
            self._copies[key] = _Copy(host, self._space.xp.empty(host.shape, host.dtype), [])
            if host.size:
                self._space.from_host(self._copies[key].device, host)
        self._copies[key].names.append(name)
        return self._copies[key].device

    def refuse_overlaps(self, written: frozenset[str]) -> None:
        """Two copies of the same elements would not see each other's writes."""
        for first, second in combinations(self._copies.values(), 2):
            if written.intersection(first.names + second.names) and numpy.shares_memory(first.host, second.host):
                raise ValueError(
                    f"{first.names[0]} and {second.names[0]} overlap, and are copied to the GPU apart: "
                    "pass the whole array once, or make it a pk.View or a CuPy array"
                )

    def leave(self, written: frozenset[str]) -> None:
        if self._shared or self._copies:
            self._space.compute.finish()
        for host, device, names in self._copies.values():
            if written.intersection(names) and host.size:
                host[...] = self._space.to_host(device)


def describe(values: dict[str, Any], guests: Guests | None) -> tuple[list[Form], list[Any]] | None:
    """The form of each argument, and the words of all; or None if a Granum array is among them.

    An array's words are its address, its shape and its strides.
    """
    forms: list[Form] = []
    words: list[Any] = []
    for name, value in values.items():
        kind = type(value)
        if kind is float or kind is int:
            forms.append(kind)
            words.append(value)
        elif kind in _GRANUM_ARRAYS or (kind is not _HOST_ARRAY and is_subclass(value)):
            return None
        elif kind is not _HOST_ARRAY and not isinstance(value, View) and (number := as_number(value)) is not None:
            forms.append(number_type(number))
            words += number_words(number)
        elif guests is not None:
            array, flags, address = guests.admit(name, value)
            forms.append((array.dtype, array.ndim, flags))
            words += (address, *array.shape, *array.strides)
        else:
            array, flags = value, 0
            if kind is not _HOST_ARRAY:
                if isinstance(value, View):
                    array, flags = value._data, _ATOMIC if value._atomic else 0
                if type(array) is not _HOST_ARRAY:
                    array = borrow(array)[0]
            forms.append((array.dtype, array.ndim, array.flags.num | flags))
            words.append(_pointer_at(id(array) + _DATA).value)
            words += array.shape
            words += array.strides
    return forms, words
