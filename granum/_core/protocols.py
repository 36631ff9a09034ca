"""NumPy's dispatch protocols, and the entry points of the Array API standard."""

from __future__ import annotations

import sys
from typing import Any

import numpy

from ..kernels.operations import DType
from ..runtime.context import context
from .deferral import gathered
from .forms import MOST_AXES, check_device
from .handle import Handle, is_any_scalar, is_array, is_followed, is_subclass
from .namespace import public
from .ordinary import by_numpy, shards, subclasses
from .ordinary.dispatch import needs_numpy

__array_api_version__ = "2024.12"

_VERSIONS = ("2021.12", "2022.12", "2023.12", __array_api_version__)


def _on_host(value: Any) -> Any:
    """With NumPy's scalars in place of Granum's."""
    if type(value) in (list, tuple):
        return type(value)(map(_on_host, value))
    if type(value) is dict:
        return {key: _on_host(item) for key, item in value.items()}
    return value.to_numpy()[()] if is_any_scalar(value) else value


def _is_foreign(kind: type) -> bool:
    return hasattr(kind, "__array_ufunc__") and not issubclass(kind, Handle | numpy.ndarray)


def _ours(ufunc: Any, method: str, inputs: tuple[Any, ...]) -> Any:
    """Granum's function for a ufunc, if it has one that serves."""
    if not isinstance(ufunc, numpy.ufunc) and type(ufunc).__module__.startswith("granum"):
        return ufunc  # from a subclass that overrides the protocol
    name = ufunc.__name__
    ours = vars(public.module).get(name) if getattr(numpy, name, None) is ufunc else None
    if ours is None and getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        is_complex = any(map(public.iscomplexobj, inputs)) and name != "xlogy"
        ours = None if is_complex else getattr(public.special, name, None)
    return None if ours is ufunc or not hasattr(ours, method) else ours


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    operands = (*inputs, *options.get("out", ()), options.get("where"))
    kinds = set(map(type, operands))
    foreign = any(map(_is_foreign, kinds))
    if any(map(is_subclass, operands)) and not foreign:
        on_plain_arrays = lambda *given, **named: call_ufunc(ufunc, method, given, named)  # noqa: E731
        return subclasses.run_ufunc(on_plain_arrays, ufunc if method == "__call__" else None, inputs, options)
    ours = None if foreign else _ours(ufunc, method, inputs)
    # Scalars alone stay where they are. With other arrays they go to NumPy, so that one rank may do it by itself.
    plain = method == "__call__" and not (ours is None or options)
    has_arrays = any(is_array(value) or is_subclass(value) or is_followed(value) for value in operands)
    if not has_arrays and (not plain or any(map(numpy.iterable, inputs))):
        return getattr(ufunc, method)(*_on_host(inputs), **_on_host(options))
    if foreign and any(hasattr(kind, "__pandas_priority__") for kind in kinds):  # it takes NumPy's arrays alone
        return getattr(ufunc, method)(*map(gathered, inputs), **{key: gathered(item) for key, item in options.items()})
    if foreign:
        return NotImplemented
    if ours is None:
        if method in ("__call__", "outer") and ufunc.signature is None and not needs_numpy(inputs, options):
            return shards.call(ufunc, inputs if method == "__call__" else shards.crossed(*inputs), options)
        return by_numpy.call(getattr(ufunc, method) if method != "__call__" else ufunc, inputs, options)
    if "out" in options and ufunc.nout == 1:
        (options["out"],) = options["out"]
    return getattr(ours, method)(*inputs, **options)


def call_function(function: Any, types: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not all(issubclass(kind, Handle | numpy.ndarray) for kind in types):
        return NotImplemented
    package, *path = f"{function.__module__}.{function.__name__}".split(".")
    implementation = getattr(function, "_implementation", function)
    if not any(issubclass(kind, Handle) and kind is not public.scalar for kind in types) and not is_followed(arguments):
        return implementation(*_on_host(arguments), **_on_host(options))
    ours: Any = public.module if package in ("numpy", "granum") else None
    for part in path:
        ours = getattr(ours, part, None)
    if ours is None:
        return by_numpy.call(implementation, arguments, options)
    if any(map(subclasses.overrides_functions, types)):
        return subclasses.run_function(ours, ".".join(path), arguments, options)  # an override has had its turn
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
