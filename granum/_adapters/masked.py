"""NumPy's masked array follows the array that it was made from. Over a gathered copy it cannot, so it then refuses."""

from importlib import import_module
from typing import Any

from .._core.gathers import is_outdated
from .patching import patch


def _if_current(original: Any, masked: Any, *arguments: Any, **options: Any) -> Any:
    _check(masked)
    return original(masked, *arguments, **options)


def _check(masked: Any) -> None:
    if is_outdated(masked):
        raise ValueError(
            "this masked array holds the old values of a Granum array that has been written to since: "
            "make it again, or make it with `copy=True` to keep those values"
        )


def adapt() -> None:
    """Methods read `_data`, and views, copies and the results of ufuncs are finalised from their origin."""
    kind = import_module("numpy.ma").MaskedArray

    def finalize(original: Any, new: Any, origin: Any) -> None:
        if isinstance(origin, kind):
            _check(origin)
        original(new, origin)

    read = kind._data.fget
    kind._data = kind.data = property(lambda masked: _if_current(read, masked), doc=read.__doc__)
    patch(kind, "__array_wrap__", _if_current)
    patch(kind, "__array_finalize__", finalize)
