"""Which functions NumPy runs at once when their work is small, and how the size of that work is found."""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy

from .._core.shortcuts import Estimate, all_pairs, broadcast, count, product, with_shortcut
from ..runtime.graph.bases import gate

Arguments = tuple[Any, ...]
Options = dict[str, Any]
_TOO_LARGE = 1 << 62
_PRODUCT_REACH = 8  # BLAS does a recorded product too, so recording pays only once it can be shared out or fused

# The work of these is of the order of their operands' sizes.
_BOUNDED = """
    sum prod min max amin amax mean any all std var ptp average median argmin argmax count_nonzero trace
    nansum nanprod nanmin nanmax nanmean nanstd nanvar nanargmin nanargmax nanmedian
    percentile quantile nanpercentile nanquantile
    cumsum cumprod cumulative_sum cumulative_prod nancumsum nancumprod diff ediff1d gradient trapezoid unwrap
    concatenate concat stack hstack vstack dstack column_stack append delete roll
    sort argsort lexsort searchsorted digitize unique isin intersect1d union1d setdiff1d setxor1d
    nonzero flatnonzero argwhere compress extract take_along_axis unravel_index
    reshape ravel diagonal round around nan_to_num angle sinc vdot interp polyval array_equal tril triu
    linalg.norm linalg.vector_norm linalg.matrix_norm linalg.inv linalg.solve linalg.det linalg.slogdet
    linalg.cholesky linalg.eigh linalg.eigvalsh linalg.eigvals linalg.matrix_power linalg.lstsq linalg.pinv
    linalg.svdvals linalg.matrix_rank linalg.cond linalg.trace fft.fftshift fft.ifftshift
"""
# These are views or elementwise, so they need not flush for an operand that is pending.
_JOINING = frozenset("""
    transpose permute_dims swapaxes moveaxis squeeze expand_dims flip fliplr flipud rot90 atleast_1d atleast_2d
    atleast_3d split array_split hsplit vsplit copy astype array asarray asanyarray ascontiguousarray where clip isclose
    zeros_like ones_like empty_like full_like
""".split())  # fmt: skip  # noqa: SIM905
_BROADCASTING = "where clip isclose allclose cross"
# NumPy's methods skip the Python of its functions.
_METHODS = "sum prod min max mean any all argmin argmax cumsum cumprod nonzero"


def _along_both(arguments: Arguments, options: Options) -> int:
    return all_pairs(arguments, options) // 16  # a sum of products is far quicker than storing them


def _taken(arguments: Arguments, options: Options) -> int:
    flat = len(arguments) == 2 and not options
    return count(arguments[1]) if flat else all_pairs(arguments, options)


def _made(size: Callable[..., Any]) -> Estimate:
    """For a function that makes an array, which on several ranks is sharded from the usual size on."""

    def estimate(arguments: Arguments, options: Options) -> int:
        try:
            elements = size(*arguments, **options)
        except (TypeError, ValueError, ZeroDivisionError, OverflowError):
            return _TOO_LARGE
        return int(elements) if elements < gate.sharded_from else _TOO_LARGE

    return estimate


def _of_shape(shape: Any, *_: Any, **__: Any) -> int:
    return shape if type(shape) is int else prod(map(operator.index, shape if numpy.iterable(shape) else [shape]))


def _of_model(model: Any, *rest: Any, shape: Any = None, **_: Any) -> int:
    return _TOO_LARGE if len(rest) > 2 else count(model) if shape is None else _of_shape(shape)


def _of_range(start: Any, stop: Any = None, step: Any = 1, *_: Any, **__: Any) -> float:
    return float(start if stop is None else float(stop) - float(start)) / float(step)


def _of_samples(start: Any, stop: Any, num: Any = 50, *_: Any, **__: Any) -> int:
    return operator.index(num) * count(start) * count(stop)


def _of_matrix(N: Any, M: Any = None, *_: Any, **__: Any) -> int:
    return operator.index(N) * operator.index(M if hasattr(M, "__index__") else N)


def _of_diagonal(v: Any, k: Any = 0) -> int:
    return count(v) if getattr(v, "ndim", 1) == 2 else (count(v) + abs(operator.index(k))) ** 2


def _of_repeats(a: Any, repeats: Any, axis: Any = None) -> int:
    return count(a) * _of_shape(repeats) if type(repeats) in (int, tuple) else _TOO_LARGE


def _of_data(data: Any, *_: Any, **options: Any) -> int:
    return _TOO_LARGE if options.get("copy") is False else count(data)


def _of_transform(a: Any, n: Any = None, *_: Any, **__: Any) -> int:
    return count(a) if n is None else count(a) * operator.index(n)


_ESTIMATES: dict[str, Estimate | None] = {
    **dict.fromkeys((*_BOUNDED.split(), *_JOINING)),
    **dict.fromkeys(_BROADCASTING.split(), broadcast),
    **dict.fromkeys(("matmul", "dot", "linalg.matmul"), product),
    **dict.fromkeys(("outer", "inner", "kron", "meshgrid", "linalg.outer"), all_pairs),
    **dict.fromkeys(("convolve", "correlate"), _along_both),
    **dict.fromkeys(("zeros", "ones", "empty", "full"), _made(_of_shape)),
    **dict.fromkeys(("zeros_like", "ones_like", "empty_like", "full_like"), _made(_of_model)),
    **dict.fromkeys(("eye", "identity"), _made(_of_matrix)),
    **dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray"), _made(_of_data)),
    **dict.fromkeys(("repeat", "tile"), _made(_of_repeats)),
    **dict.fromkeys(("fft.fft", "fft.ifft", "fft.rfft", "fft.irfft"), _made(_of_transform)),
    "take": _taken,
    "arange": _made(_of_range),
    "linspace": _made(_of_samples),
    "diag": _made(_of_diagonal),
}


def _stable(function: Any, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    numpy.empty(0).sort(kind=kind, order=order, **options)
    return function(a, axis, kind="stable")


def _keeping_values(x: Any, copy: bool = True, *arguments: Any, **options: Any) -> Any:
    if not copy:
        raise TypeError("a change in place is recorded")
    return numpy.nan_to_num(x, True, *arguments, **options)


_CALLED_AS: dict[str, Any] = {
    **{name: getattr(numpy.ndarray, name) for name in _METHODS.split()},
    "argsort": partial(_stable, numpy.argsort),
    "nan_to_num": _keeping_values,
}


def publish(namespace: dict[str, Any]) -> None:
    """Replace each function of a package by its public form."""
    package = namespace["__name__"]
    prefix = f"{package}.".removeprefix("granum.")
    for name, function in list(namespace.items()):
        if name.startswith("_") or not inspect.isfunction(function) or not function.__module__.startswith("granum"):
            continue
        key, numpys = prefix + name, None
        if key in _ESTIMATES:
            numpys = _CALLED_AS.get(key) or operator.attrgetter(key)(numpy)
        estimate = _ESTIMATES.get(key)
        reach = _PRODUCT_REACH if estimate is product else 1
        public = namespace[name] = with_shortcut(function, numpys, estimate, reach, key in _JOINING)
        public.__module__, public.__name__, public.__qualname__ = package, name, name
