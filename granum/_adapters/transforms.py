"""`scipy.fft` on Granum's arrays: the transforms that NumPy has too run where the array lies."""

import operator
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy

from .._core.handle import is_array
from .._core.namespace import public

_ALONG_ONE = frozenset(("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"))
_ALONG_SEVERAL = frozenset(name + axes for name in ("fft", "ifft", "rfft", "irfft") for axes in "2n")


def _integers(given: Any) -> list[int] | None:
    """SciPy takes a number for a sequence of one."""
    return None if given is None else [operator.index(item) for item in (given if numpy.iterable(given) else [given])]


def _transform(name: str, x: Any, n: Any = None, axis: Any = -1, norm: Any = None, *_: Any, **__: Any) -> Any:
    return getattr(public.fft, name)(x, n, axis, norm)


def _transforms(name: str, x: Any, s: Any = None, axes: Any = ..., norm: Any = None, *_: Any, **__: Any) -> Any:
    lengths = _integers(s)
    axes = _integers(((-2, -1) if name.endswith("2") else None) if axes is ... else axes)
    if axes is None:
        axes = list(range(x.ndim - len(lengths or x.shape), x.ndim))
    if not axes or min(axes) < -x.ndim or max(axes) >= x.ndim or len({axis % x.ndim for axis in axes}) < len(axes):
        return NotImplemented  # SciPy has errors of its own for these
    return getattr(public.fft, name)(x, lengths, axes, norm)


class _Backend:
    __ua_domain__ = "numpy.scipy.fft"

    @staticmethod
    def __ua_function__(method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        name, named = method.__name__, dict(options)
        x = arguments[0] if arguments else named.pop("x", None)
        if not is_array(x) or name not in _ALONG_ONE | _ALONG_SEVERAL or named.get("plan") is not None:
            return NotImplemented
        x = x.astype("f4") if x.dtype == "f2" else x
        return (_transform if name in _ALONG_ONE else _transforms)(name, x, *arguments[1:], **named)


def adapt() -> None:
    import_module("scipy.fft").register_backend(_Backend)
