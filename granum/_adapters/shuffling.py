"""NumPy's `shuffle` swaps the items of whatever is not its own array. Rows are views, so that would lose some.

It has no protocol for other arrays. All that it asks first is whether it has a `Sequence`, and so that is where it is
told no.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from .._core.array import ndarray


class _Asking(type):
    def __instancecheck__(cls, value: Any) -> bool:
        if isinstance(value, ndarray) and value.ndim == 1:  # its items are numbers, which can be swapped
            return True
        if isinstance(value, ndarray) or type(value).__module__.startswith("granum."):
            raise TypeError("NumPy's shuffle would lose rows of a Granum array: use that of `granum.random`")
        return isinstance(value, Sequence)


def adapt() -> None:
    for name in ("numpy.random._generator", "numpy.random.mtrand"):
        module = import_module(name)
        if module.Sequence is Sequence:
            vars(module)["Sequence"] = _Asking("Sequence", (), {})
