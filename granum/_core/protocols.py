"""NumPy's dispatch protocols, and the entry points of the Array API standard."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy

from ..kernels.operations import DType
from ..runtime.context import context
from .deferral import gathered
from .forms import MOST_AXES, check_device
from .handle import (
    Handle,
    is_any_scalar,
    is_array,
)
from .namespace import public

if TYPE_CHECKING:
    pass

__array_api_version__ = "2024.12"

_VERSIONS = ("2021.12", "2022.12", "2023.12", __array_api_version__)


def _way_round(name: str) -> str:
    return (
        f"Granum does not have {name}, and never gathers an array unasked. To run NumPy's on a whole copy of each "
        f"array on every rank, call {name}(x.to_numpy(), ...); `x.local` is this rank's part alone."
    )


def missing_attribute(module: str, name: str) -> AttributeError:
    """The error for a name that a module of Granum lacks."""
    counterpart = module.replace("granum", "numpy", 1)
    known = name in getattr(sys.modules.get(counterpart), "__all__", ())
    advice = f". {_way_round(f'{counterpart}.{name}')}" if known else ""
    return AttributeError(f"module {module!r} has no attribute {name!r}{advice}")


def _on_host(value: Any) -> Any:
    """With NumPy's scalars in place of Granum's."""
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    if type(value) is dict:
        return {key: _on_host(item) for key, item in value.items()}
    return value.to_numpy()[()] if is_any_scalar(value) else value


def _is_foreign(kind: type) -> bool:
    return hasattr(kind, "__array_ufunc__") and not issubclass(kind, Handle | numpy.ndarray)


def call_ufunc(ufunc: numpy.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    operands = (*inputs, *options.get("out", ()), options.get("where"))
    kinds = set(map(type, operands))
    foreign = any(map(_is_foreign, kinds))
    name = ufunc.__name__
    ours = getattr(public.module, name, None) if getattr(numpy, name, None) is ufunc else None
    if ours is None and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        ours = getattr(public.special, name, None)
    # Scalars alone stay where they are. With other arrays they go to NumPy, so that one rank may do it by itself.
    plain = method == "__call__" and not (ours is None or options or foreign)
    if not any(map(is_array, operands)) and (not plain or any(map(numpy.iterable, inputs))):
        return getattr(ufunc, method)(*_on_host(inputs), **_on_host(options))
    if foreign and any(hasattr(kind, "__pandas_priority__") for kind in kinds):  # it takes NumPy's arrays alone
        return getattr(ufunc, method)(*map(gathered, inputs), **{key: gathered(item) for key, item in options.items()})
    if foreign:
        return NotImplemented
    if ours is ufunc or not hasattr(ours, method):
        raise TypeError(_way_round(name if method == "__call__" else f"{name}.{method}"))
    if "out" in options and ufunc.nout == 1:
        (options["out"],) = options["out"]
    return getattr(ours, method)(*inputs, **options)


def call_function(function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not all(issubclass(kind, Handle | numpy.ndarray) for kind in types):
        return NotImplemented
    if public.ndarray not in types:
        return getattr(function, "_implementation", function)(*_on_host(arguments), **_on_host(options))
    name = f"{function.__module__}.{function.__name__}"
    ours: Any = public.module
    for part in name.split(".")[1:]:
        ours = getattr(ours, part, None)
    if ours is None:
        raise TypeError(_way_round(name))
    return ours(*arguments, **options)


def namespace(api_version: str | None) -> Any:
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"Version {api_version!r} of the Array API Standard is not supported.")
    return public.module


class __array_namespace_info__:
    """The inspection functions of the Array API standard. A job has one device: `cpu` or `gpu`."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MOST_AXES}

    def default_device(self) -> str:
        return context().space.device

    def devices(self) -> list[str]:
        return [self.default_device()]

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        check_device(device)
        return dict(numpy.__array_namespace_info__().default_dtypes())

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        check_device(device)
        return dict(numpy.__array_namespace_info__().dtypes(kind=kind))
