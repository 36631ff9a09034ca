"""The array class. Its methods hand over to the functions of the same name."""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Iterator
from functools import partial
from types import GenericAlias
from typing import Any, Self

import numpy
from numpy.typing import DTypeLike, NDArray

from ..comms.geometry.views import Shape, View
from ..runtime.context import context
from ..runtime.graph import taping, transfer
from ..runtime.graph.bases import Base
from . import elementwise, forms, gathers, handle, memory, orders, protocols, sharing
from . import flat as _flat
from .convert import as_array
from .namespace import public
from .operators import Operators
from .ordinary import subclasses
from .small import door
from .small.shortcuts import method as _function

_SHAPE_HELP = "The extents of the whole array, on all ranks together; `local.shape` is that of this rank's part."


def _unset(
    shape: Any, dtype: Any = None, buffer: Any = None, offset: int = 0, strides: Any = None, order: Any = None
) -> Any:
    if buffer is not None or offset or strides is not None:
        raise TypeError("a Granum array cannot lie in a given buffer: use granum.frombuffer or granum.from_local")
    return public.empty(shape, dtype, order or "C")


class ndarray(Operators):
    """An N-dimensional array, sharded over the ranks. Make one with `asarray`, `zeros` and the like."""

    __module__ = "granum"
    __slots__ = ()
    __array_priority__ = 1000.0
    _typ: str | None = "npy_extension"  # pandas then takes a mask for a mask, and not for a list of labels
    __class_getitem__: Any = classmethod(GenericAlias)
    _functions: Any = public  # where methods find the function of their name

    def __new__(cls, *arguments: Any, **options: Any) -> Self:
        """As `numpy.ndarray(shape, dtype)`: the elements are not set. Granum's own code gives a base and a view."""
        if arguments and type(arguments[0]) is Base:
            return handle.over(*arguments, **options)  # type: ignore[return-value]
        made = _unset(*arguments, **options)
        if cls is not ndarray and not handle.is_array(made):
            raise TypeError(f"a subclass of granum.ndarray holds numbers, not {made.dtype}")
        return made if cls is ndarray else subclasses.adopt(made, cls, None)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._functions = vars(cls).get("_functions", subclasses.METHODS)

    def __array_finalize__(self, origin: Any) -> None:
        """For a subclass to override. `origin` is the array that this one comes from, or None for a new one."""

    @property
    def __array_wrap__(self) -> Any:
        """Gives a ufunc's result the class. Plain arrays lack it, so that other libraries' results stay NumPy's."""
        if not handle.is_subclass(self):
            raise AttributeError("'granum.ndarray' object has no attribute '__array_wrap__'")
        return partial(subclasses.wrap, self)

    def _through(self, view: View) -> ndarray:
        """Another view of the same base."""
        return handle.over(self._base, view, self._writeable)

    def __rmatmul__(self, other: Any) -> ndarray:
        if handle.is_subclass(self):
            return subclasses.operate(operator.matmul, "matmul", (other, self))
        return public.matmul(other, self)

    def __imatmul__(self, other: Any) -> ndarray:
        if handle.is_subclass(self) or handle.is_subclass(other):
            return subclasses.operate(operator.imatmul, "matmul", (self, other), True)
        return elementwise.deliver("matmul", public.matmul(self, other), self)

    def __divmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[ndarray, ndarray]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def _set_shape(self, shape: Any) -> None:
        memory.set_shape(self, shape)

    shape: Shape = property(Operators._extents, _set_shape, doc=_SHAPE_HELP)  # type: ignore[assignment]

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all elements, on all ranks together; `local.nbytes` counts this rank's."""
        return self.size * self.itemsize

    @property
    def strides(self) -> Shape:
        """The strides that NumPy's array would have; memory itself is spread over the ranks."""
        return memory.strides(self)

    @property
    def device(self) -> str:
        """ "cpu" or "gpu": the job's one device, which `GRANUM_BACKEND` chooses."""
        return context().space.device

    @property
    def T(self) -> ndarray:
        """A view with the axes reversed. No data moves."""
        if type(self) is ndarray and self._has_host():
            return self._viewing(self._host.T)
        return self._functions.transpose(self)

    @property
    def mT(self) -> ndarray:
        """A view with the last two axes exchanged. No data moves."""
        if self.ndim < 2:
            raise ValueError("matrix transpose with ndim < 2 is undefined")
        return self._functions.swapaxes(self, -1, -2)

    @property
    def flags(self) -> memory.Flags:
        """The flags that NumPy's array would have. `flags.writeable` can be set."""
        return memory.Flags(self)

    @property
    def base(self) -> ndarray | None:
        """An array of all the memory that this one is a view of, or None if this is such an array."""
        return memory.owner(self)

    @property
    def flat(self) -> _flat.flatiter:
        """The elements in row-major order, to index, assign or iterate over."""
        return _flat.flatiter(self)

    @flat.setter
    def flat(self, values: Any) -> None:
        self.flat[:] = values

    @property
    def real(self) -> ndarray:
        """A view of the real parts."""
        return self._functions.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        self._functions.real(self)[...] = value

    @property
    def imag(self) -> ndarray:
        """A view of the imaginary parts; read-only zeros for a real array."""
        return self._functions.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        self._functions.imag(self)[...] = value

    @property
    def local(self) -> Any:
        """This rank's shard without a copy: a NumPy array, or a CuPy array on a GPU. Collective."""
        return sharing.local(self)

    @property
    def local_slices(self) -> tuple[slice, ...]:
        """Where this rank's shard lies in the whole. Collective."""
        return sharing.local_slices(self)

    def to_numpy(self) -> NDArray[Any]:
        """The whole array on every rank's host."""
        host = door.hosted(self) if door.is_open() else NotImplemented
        if host is not NotImplemented:
            return host.copy()
        if handle.is_subclass(self):
            return handle.plain(self).to_numpy()
        gathers.announce_if_for_library(self, sys._getframe(1))
        return transfer.download(self._base, self._view)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Granum array cannot become a NumPy array without a copy; its shard is `.local`")
        gathers.announce(self, sys._getframe(1))
        values = gathers.whole_copy(self)
        # NumPy's own array would be shared unless it is copied or converted, so a write must not seem to succeed.
        stands_in = not copy and (dtype is None or values.dtype == dtype) and not handle.is_scalar(self)
        is_masking = sys._getframe(1).f_globals.get("__name__") == "numpy.ma.core"
        return gathers.read_only(values, self if is_masking else None) if stands_in else numpy.asarray(values, dtype)

    def __array_ufunc__(self, ufunc: numpy.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return protocols.call_function(function, types, arguments, options)

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return protocols.namespace(api_version)

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        if copy is not False:
            gathers.announce(self, sys._getframe(1))
        is_torch = str(sys._getframe(1).f_globals.get("__name__")).startswith("torch.")  # it has no read-only tensors
        return sharing.dlpack(self, stream, max_version, dl_device, copy, honours_read_only=not is_torch)

    def __dlpack_device__(self) -> Any:
        return sharing.dlpack_device(self)

    def to_device(self, device: Any, /, *, stream: Any = None) -> ndarray:
        """The array itself, since a job has one device. Any other device is a ValueError."""
        if stream is not None:
            raise ValueError("The stream argument in to_device() is not supported")
        forms.check_device(device)
        return self

    def tobytes(self, order: Any = "C") -> bytes:
        """The whole array, on every rank."""
        return self._functions.ravel(self, order).to_numpy().tobytes() if self.ndim else self.to_numpy().tobytes()

    def tofile(self, fid: Any, sep: str = "", format: str = "%s") -> None:
        """Write the elements in row-major order with no header, each rank its own; or with `sep`, as text."""
        public._tofile(as_array(self), fid, sep, format)

    def dump(self, file: Any) -> None:
        """Pickle the whole array to a file. Every rank must call this, and the first writes."""
        gathers.announce(self, sys._getframe(1), "dump")
        values = self.to_numpy()
        with context().job.together("dump"):
            if context().rank == 0:
                values.dump(file)

    def _one_element(self, refusal: Exception) -> Any:
        if self.size != 1:
            raise refusal
        return self.to_numpy()

    def item(self, *index: Any) -> Any:
        """One element as a Python number, on every rank."""
        if not index:
            return self._one_element(ValueError("can only convert an array of size 1 to a Python scalar")).item()
        place = index[0] if len(index) == 1 else index
        return self[
            place if isinstance(place, tuple) else numpy.unravel_index(range(self.size)[place], self.shape)
        ].item()

    def tolist(self) -> Any:
        """The whole array as nested lists, on every rank."""
        return self.to_numpy().tolist()

    def __bool__(self) -> bool:
        many = "with more than one element" if self.size else "with no elements"
        refusal = ValueError(f"The truth value of an array {many} is ambiguous. Use a.any() or a.all()")
        with taping.paused:
            return bool(self._one_element(refusal))

    def _number(self) -> Any:
        if self.ndim:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return self.to_numpy()

    def __int__(self) -> int:
        with taping.paused:  # a step function loses no gradient
            return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self._number())

    def __iter__(self) -> Iterator[ndarray]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __repr__(self) -> str:
        if not handle.is_subclass(self):
            return public.array_repr(self)
        name, text = type(self).__name__, public.array_repr(handle.plain(self)).removeprefix("array")
        return name + text.replace("\n" + " " * len("array"), "\n" + " " * len(name))

    def __str__(self) -> str:
        return self._functions.array_str(self)

    def __format__(self, specification: str) -> str:
        with taping.paused:
            return super().__format__(specification) if self.ndim else format(self.to_numpy()[()], specification)

    def __copy__(self) -> ndarray:
        return self._functions.copy(self)

    def __deepcopy__(self, memo: object) -> ndarray:
        return self._functions.copy(self)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        array = public.array(state[0])
        self._point_at(array._base, array._view)

    def __reduce__(self) -> tuple[Any, ...]:
        if handle.is_subclass(self):  # in three parts like NumPy's, since subclasses add to the state
            return ndarray.__new__, (type(self), 0), (gathers.whole_copy(self),)
        return public.asarray, (self.to_numpy(), None, "F" if self.flags.fnc else "C")

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        self[...] = value

    def setflags(self, write: bool | None = None) -> None:
        """Make this array read-only, or writeable again."""
        if write is not None:
            self.flags.writeable = write

    def view(self, dtype: Any = None, type: Any = None) -> Any:
        """Another array over the same memory, whose bytes are read as `dtype`, as an instance of the class `type`."""
        if type is None and inspect.isclass(dtype) and issubclass(dtype, ndarray | numpy.ndarray):
            dtype, type = None, dtype
        return _view(self, dtype, type)

    def resize(self, *shape: Any, refcheck: bool = True) -> None:
        """Change the shape in place, keeping elements in their order in memory and filling up with zeros."""
        memory.resize(self, shape[0] if len(shape) == 1 else shape)

    def sort(self, axis: int = -1, *arguments: Any, **options: Any) -> None:
        """Sort along an axis, in place. See `granum.sort`."""
        self[...] = self._functions.sort(self, operator.index(axis), *arguments, **options)

    def partition(self, kth: Any, axis: int = -1, *arguments: Any, **options: Any) -> None:
        """Partition along an axis, in place. Granum sorts it fully."""
        self[...] = self._functions.partition(self, kth, operator.index(axis), *arguments, **options)

    def compress(self, condition: Any, axis: int | None = None, out: Any = None) -> Any:
        """The slices along `axis` for which `condition` is true."""
        return self._functions.compress(condition, self, axis, out)

    def reshape(self, *shape: Any, **options: Any) -> ndarray:
        """The same elements in another shape. See `granum.reshape` for when data moves."""
        return self._functions.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> ndarray:
        """A view with the axes in the given order, or reversed. No data moves."""
        return self._functions.transpose(self, axes[0] if len(axes) == 1 else axes) if axes else self.T

    def flatten(self, order: str = "C") -> ndarray:
        """A copy with one axis."""
        if orders.letter(order, "C") == "K":
            return self._functions.ravel(self, "K").copy()
        return self._functions.reshape(self, -1, order=order, copy=True)

    def copy(self, order: str = "C") -> ndarray:
        """A new array with the present values. Unlike `granum.copy`, it is row-major by default."""
        return self._functions.copy(self, order or "C")

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: Any = "unsafe", subok: bool = True, copy: bool = True
    ) -> ndarray:
        """The values as another dtype. The conversion fuses with its neighbours."""
        if not subok and handle.is_subclass(self):
            return handle.plain(self).astype(dtype, order, casting, copy=copy)
        if casting != "unsafe" and not numpy.can_cast(self.dtype, dtype, casting):
            raise TypeError(
                f"Cannot cast array data from {self.dtype!r} to {numpy.dtype(dtype)!r} by the rule {casting!r}"
            )
        if orders.letter(order, "K") != "K" and self.ndim:
            return self._functions.array(self, numpy.dtype(dtype), order=order, copy=copy or None)
        return self._functions.astype(self, dtype, copy=copy)

    def conjugate(self, out: Any = None, /) -> ndarray:
        """The complex conjugate. A real array is its own, and is not copied."""
        if out is None and self.dtype.kind != "c" and not handle.is_any_scalar(self):
            return self
        return self._functions.conjugate(self, *([] if out is None else [out]))

    sum, prod, min, max, mean, any, all = map(_function, ("sum", "prod", "min", "max", "mean", "any", "all"))
    ravel, squeeze, swapaxes, dot = map(_function, ("ravel", "squeeze", "swapaxes", "dot"))
    clip, conj = _function("clip"), conjugate
    argmin, argmax, var, std, round = map(_function, ("argmin", "argmax", "var", "std", "round"))
    take, put, choose, nonzero, repeat = map(_function, ("take", "put", "choose", "nonzero", "repeat"))
    argsort, argpartition, searchsorted = map(_function, ("argsort", "argpartition", "searchsorted"))
    cumsum, cumprod, diagonal, trace = map(_function, ("cumsum", "cumprod", "diagonal", "trace"))


def _view(array: ndarray, dtype: Any, kind: Any) -> Any:
    """A view as a dtype or a class that is NumPy's alone lies over a read-only copy."""
    if kind is not None and issubclass(kind, numpy.ndarray):
        values = gathers.read_only(numpy.asarray(array), array if handle.is_array(array) else None)
        return values.view(array.dtype if dtype is None else dtype, kind)
    if kind is not None and not issubclass(kind, ndarray):
        raise ValueError("Type must be a sub-type of ndarray type")
    is_subclass = handle.is_subclass(array)
    try:
        view = memory.view(handle.plain(array) if is_subclass else array, dtype)
    except forms.NotNumeric:
        return numpy.asarray(array).view(dtype)[... if array.ndim else ()]
    kind = kind or (type(array) if is_subclass else ndarray)
    return view if kind is ndarray else subclasses.adopt(public.asarray(view), kind, array)


# Python's and other libraries' errors quote this name, where a bare "ndarray" would read as NumPy's.
ndarray.__name__ = "granum.ndarray"
