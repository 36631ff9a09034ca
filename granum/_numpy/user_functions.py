"""The decorators for users' own functions."""

from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from .._core.fusing.fuse import fuse
from .custom_operators import Elementwise
from .vectorizing import vectorize

__all__ = ["elementwise", "vectorize", "fuse"]


def elementwise(function: Any = None, /, *, indices: int = 0, dtype: DTypeLike | None = None) -> Any:
    """Turn a scalar Python function into an operator on arrays.

    Its first `indices` parameters get the element's global index; a call may then give the `shape` of the result.
    The result's dtype is inferred unless `dtype` is given.
    """
    return (
        partial(elementwise, indices=indices, dtype=dtype)
        if function is None
        else Elementwise(function, indices, dtype)
    )
