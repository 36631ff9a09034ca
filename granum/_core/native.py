"""What the quickest paths ask of Python's and NumPy's objects. A compiled Granum takes native.pyx in its place."""

from typing import Any


def retyped(kind: Any, number: Any) -> Any:
    """A NumPy scalar as an instance of a subclass of its type, or the other way round."""
    return kind(number)


def blank(kind: Any) -> Any:
    return kind.__new__(kind)


def size(array: Any) -> int:
    return array.size


def distance(array: Any, origin: Any) -> int:
    """In bytes, between the first elements."""
    return array.ctypes.data - origin.ctypes.data


def is_fresh(array: Any) -> bool:
    """Whether the array has its own memory, in row-major order."""
    return array.flags.owndata and array.flags.carray


def same_shape(first: Any, second: Any) -> bool:
    return first.shape == second.shape


def hide_items(kind: Any) -> None:
    """Keep a class with `__getitem__` from looking iterable."""
    kind.__iter__ = None


# The rest are shortcuts, which only the compiled module takes.


def element(array: Any, index: Any) -> Any:
    """`array[index]` as one of our scalars, or None to leave it to NumPy."""


def set_element(array: Any, index: Any, value: Any) -> bool:
    """Whether `array[index] = value` has been done."""
    return False


def untrack(kind: Any) -> None:
    """Spare the garbage collector a class that has no instances yet, and whose instances refer to nothing."""


def quicken(by_number: dict[int, Any], truths: tuple[Any, Any], operate: Any) -> None:
    """Do the commonest arithmetic of our float64 and int64 in C. What NumPy might warn of goes to `operate`."""
