"""Decorators, types and enumerations. The translator reads annotations as text; here they only have to exist."""

import math
from collections.abc import Callable
from enum import Enum
from types import GenericAlias
from typing import Any, NamedTuple

import numpy

from ..kernels.language import BUILTIN_TYPES, SCALAR_TYPES, function
from ..kernels.operations import DType

__all__ = ["workunit", "function", "ExecutionSpace", "MemorySpace", "Layout", "Trait", "Iterate", "ViewTypeInfo"]


class ExecutionSpace(Enum):
    """Where a policy runs. `GRANUM_BACKEND` decides; `Serial` runs indices in order, and `Debug` checks them."""

    Default = "Default"
    OpenMP = "OpenMP"
    Serial = "Serial"
    Threads = "Threads"
    Cuda = "Cuda"
    HIP = "HIP"
    Debug = "Debug"


MemorySpace = Enum("MemorySpace", "MemorySpaceDefault HostSpace CudaSpace CudaUVMSpace HIPSpace HIPManagedSpace")
Layout = Enum("Layout", "LayoutDefault LayoutLeft LayoutRight")
Trait = Enum("Trait", "TraitDefault Atomic RandomAccess Restrict Unmanaged")
Iterate = Enum("Iterate", "Default Left Right")
MemorySpace.__doc__ = "Accepted for PyKokkos's sake. A view lies where the job's backend can reach it."
Layout.__doc__ = "The order of a view's memory: `LayoutRight` is row-major, and `LayoutLeft` column-major."
Trait.__doc__ = "On an `Atomic` view, `+=` and its kin are single steps. The other traits have no effect."
Iterate.__doc__ = "An order for the axes of an `MDRangePolicy`. Granum chooses its own."


class ViewTypeInfo(NamedTuple):
    """Accepted by `workunit`. The array that is really passed decides."""

    space: Any = None
    layout: Any = None
    trait: Any = None


def workunit(body: Callable[..., Any] | None = None, /, **views: ViewTypeInfo) -> Any:
    """Mark a function as the body of a parallel loop. It is translated when it is first launched."""
    return workunit if body is None else body


def element_type(kind: Any) -> DType:
    """Python's `int` has 32 bits here. Upstream's types are known by their names."""
    name = getattr(kind, "__name__", "")
    if isinstance(kind, type) and kind.__module__ == "builtins" and name in BUILTIN_TYPES:
        return BUILTIN_TYPES[name]
    return SCALAR_TYPES[name] if name in SCALAR_TYPES else numpy.dtype(kind)


class _Generic:
    def __class_getitem__(cls, parameters: Any) -> Any:
        return GenericAlias(cls, parameters)


class _Scratch(_Generic):
    dtype = numpy.dtype("float64")

    def __class_getitem__(cls, element: Any) -> Any:
        return type(cls.__name__, (cls,), {"dtype": element_type(element)})

    @classmethod
    def shmem_size(cls, *extents: int) -> int:
        """The bytes to reserve for a scratch view of these extents."""
        return -(-math.prod(extents) * cls.dtype.itemsize // 8) * 8


_ANNOTATIONS = {
    **dict.fromkeys(("DataType", "DataTypeClass"), "Marks a parameter that takes a type, such as `pk.int32`."),
    "Acc": "Marks an accumulator: `Acc[float]` sums, and `Acc[float, pk.min]` takes the least.",
    "TeamMember": "Marks the first parameter of a workunit under a `TeamPolicy`: one thread of one team.",
    **{f"View{n}D": f"Marks a workunit's {n}-D array parameter, as in `x: pk.View{n}D[float]`." for n in range(1, 9)},
}
_SCRATCH_HELP = "An array in a team's scratch memory, which `TeamPolicy.set_scratch_size` reserves."

CONSTANTS: dict[str, Any] = {
    **{name: dtype.type for name, dtype in SCALAR_TYPES.items()},
    **{name: type(name, (_Generic,), {"__doc__": text}) for name, text in _ANNOTATIONS.items()},
    **{f"ScratchView{n}D": type(f"ScratchView{n}D", (_Scratch,), {"__doc__": _SCRATCH_HELP}) for n in range(1, 9)},
    **{member.name: member for kind in (ExecutionSpace, MemorySpace, Layout, Trait) for member in kind},
    **{name: getattr(math, name) for name in ("e", "pi", "tau", "inf", "nan")},
}
