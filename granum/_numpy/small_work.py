"""Which functions NumPy runs at once when their work is small, and how the size of that work is found."""

import inspect
import operator
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from math import prod
from typing import Any

import numpy

from .._core import handle, orders, traps
from .._core.ordinary import names
from .._core.ordinary.dispatch import guarded_function
from .._core.small.shortcuts import (
    Estimate,
    Shortcut,
    all_pairs,
    broadcast,
    count,
    place_of_out,
    product,
    with_shortcut,
)
from ..kernels.policy import PRODUCT_REACH, UNLIMITED, limits
from .creation import in_order

Arguments = tuple[Any, ...]
Options = dict[str, Any]

# The work of these is of the order of their operands' sizes.
_BOUNDED = """
    sum prod min max amin amax mean any all std var ptp average median argmin argmax count_nonzero trace
    nansum nanprod nanmin nanmax nanmean nanstd nanvar nanargmin nanargmax nanmedian
    percentile quantile nanpercentile nanquantile
    cumsum cumprod cumulative_sum cumulative_prod nancumsum nancumprod diff ediff1d gradient trapezoid unwrap
    append delete roll
    sort argsort lexsort searchsorted digitize unique isin intersect1d union1d setdiff1d setxor1d
    nonzero flatnonzero argwhere compress extract take_along_axis unravel_index
    diagonal round around nan_to_num angle sinc vdot interp polyval array_equal tril triu
    linalg.norm linalg.vector_norm linalg.matrix_norm linalg.inv linalg.solve linalg.det linalg.slogdet
    linalg.cholesky linalg.eigh linalg.eigvalsh linalg.eigvals linalg.matrix_power linalg.lstsq linalg.pinv
    linalg.svdvals linalg.matrix_rank linalg.cond linalg.trace fft.fftshift fft.ifftshift
    partition argpartition insert trim_zeros block unstack isreal iscomplex fix ravel_multi_index
    polyder polyadd polysub linalg.eig
"""
# These are views, copies or elementwise, so they need not flush for an operand that is pending.
_JOINING = frozenset("""
    transpose permute_dims swapaxes moveaxis squeeze expand_dims flip fliplr flipud rot90 atleast_1d atleast_2d
    atleast_3d split array_split hsplit vsplit copy astype array asarray asanyarray ascontiguousarray where clip isclose
    zeros_like ones_like empty_like full_like matrix_transpose copyto putmask reshape ravel
    concatenate concat stack hstack vstack dstack column_stack
""".split())  # fmt: skip  # noqa: SIM905
_BROADCASTING = "where clip isclose allclose cross vecdot linalg.vecdot linalg.cross choose select"
_IN_PLACE = frozenset(("put", "putmask", "place", "copyto", "fill_diagonal", "put_along_axis"))
# NumPy's methods skip the Python of its functions.
_METHODS = frozenset("sum prod min max mean any all argmin argmax cumsum cumprod nonzero".split())  # noqa: SIM905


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
        except (TypeError, ValueError, AttributeError, ZeroDivisionError, OverflowError):
            return UNLIMITED
        return int(elements) if elements < limits.sharded_from else UNLIMITED

    return estimate


def _of_shape(shape: Any, *_: Any, **__: Any) -> int:
    return shape if type(shape) is int else prod(map(operator.index, shape if numpy.iterable(shape) else [shape]))


def _of_model(model: Any, *rest: Any, shape: Any = None, **_: Any) -> int:
    return UNLIMITED if len(rest) > 2 else count(model) if shape is None else _of_shape(shape)


def _of_range(start: Any, stop: Any = None, step: Any = 1, *_: Any, **__: Any) -> float:
    return float(start if stop is None else float(stop) - float(start)) / float(step)


def _of_samples(start: Any, stop: Any, num: Any = 50, *_: Any, **__: Any) -> int:
    return operator.index(num) * count(start) * count(stop)


def _of_matrix(N: Any, M: Any = None, *_: Any, **__: Any) -> int:
    return operator.index(N) * operator.index(M if hasattr(M, "__index__") else N)


def _of_diagonal(v: Any, k: Any = 0) -> int:
    return count(v) if getattr(v, "ndim", 1) == 2 else (count(v) + abs(operator.index(k))) ** 2


def _of_repeats(a: Any, repeats: Any, axis: Any = None) -> int:
    return count(a) * _of_shape(repeats) if type(repeats) in (int, tuple) else UNLIMITED


def _of_data(data: Any, *_: Any, **options: Any) -> int:
    return UNLIMITED if options.get("copy") is False else count(data)


def _of_transform(a: Any, n: Any = None, *_: Any, **__: Any) -> int:
    return count(a) if n is None else count(a) * operator.index(n)


def _of_transforms(a: Any, s: Any = None, *_: Any, **__: Any) -> int:
    return count(a) if s is None else count(a) * _of_shape(s)


def _of_covariance(m: Any, y: Any = None, rowvar: Any = True, *_: Any, **__: Any) -> int:
    variables = [1 if data.ndim < 2 else data.shape[0 if rowvar else 1] for data in (m, y) if data is not None]
    return sum(variables) ** 2


def _of_factors(a: Any, full: bool) -> int:
    return prod(a.shape[:-2]) * max(a.shape[-2:]) ** 2 if full else count(a)


def _of_counts(x: Any, weights: Any = None, minlength: Any = 0) -> int:
    return max(operator.index(minlength), operator.index(x.max()) if getattr(x, "size", 0) else UNLIMITED)


def _of_bins(a: Any, bins: Any = 10, *_: Any, **__: Any) -> int:
    return UNLIMITED if isinstance(bins, str) else count(bins) if numpy.iterable(bins) else operator.index(bins)


def _of_padded(array: Any, pad_width: Any, *_: Any, **__: Any) -> int:
    widest = operator.index(numpy.max(pad_width))
    return prod([extent + 2 * widest for extent in array.shape]) if hasattr(array, "shape") else UNLIMITED


def _of_chain(arrays: Any, **_: Any) -> int:
    return max(count(array) if array.ndim < 2 else max(array.shape) for array in arrays) ** 2


@lru_cache(maxsize=256)
def _terms_in_sum(subscripts: str, *shapes: tuple[int, ...]) -> int:
    extents: dict[str, int] = {}
    for labels, shape in zip(subscripts.partition("->")[0].replace(" ", "").split(","), shapes):
        before, _, after = labels.partition("...")
        unnamed = [str(place) for place in range(len(shape) - len(before) - len(after), 0, -1)]
        for label, extent in zip([*before, *unnamed, *after], shape):
            extents[label] = max(extent, extents.get(label, 0))
    return prod(extents.values())


def _of_einsum(arguments: Arguments, options: Options) -> int:
    shapes = [getattr(operand, "shape", None) for operand in arguments[1:]]
    plain = arguments and type(arguments[0]) is str and None not in shapes
    return _terms_in_sum(arguments[0], *shapes) if plain else all_pairs(arguments, options)


_ESTIMATES: dict[str, Estimate | None] = {
    **dict.fromkeys((*_BOUNDED.split(), *_JOINING, *_IN_PLACE)),
    **dict.fromkeys(_BROADCASTING.split(), broadcast),
    **dict.fromkeys(("matmul", "dot", "linalg.matmul"), product),
    **dict.fromkeys(("outer", "inner", "kron", "meshgrid", "tensordot", "linalg.outer", "linalg.tensordot"), all_pairs),
    **dict.fromkeys(("convolve", "correlate"), _along_both),
    **dict.fromkeys(("zeros", "ones", "empty", "full"), _made(_of_shape)),
    **dict.fromkeys(("zeros_like", "ones_like", "empty_like", "full_like"), _made(_of_model)),
    **dict.fromkeys(("eye", "identity", "tri"), _made(_of_matrix)),
    **dict.fromkeys(("array", "asarray", "asanyarray", "ascontiguousarray"), _made(_of_data)),
    **dict.fromkeys(("repeat", "tile"), _made(_of_repeats)),
    **dict.fromkeys(("fft.fft", "fft.ifft", "fft.rfft", "fft.irfft"), _made(_of_transform)),
    **dict.fromkeys(("fft.fft2", "fft.ifft2", "fft.rfft2", "fft.irfft2"), _made(_of_transforms)),
    **dict.fromkeys(("fft.fftn", "fft.ifftn", "fft.rfftn", "fft.irfftn"), _made(_of_transforms)),
    **dict.fromkeys(("fft.fftfreq", "fft.rfftfreq", "hanning", "hamming", "blackman", "bartlett"), _made(_of_shape)),
    **dict.fromkeys(("cov", "corrcoef"), _made(_of_covariance)),
    **dict.fromkeys(("linspace", "logspace", "geomspace"), _made(_of_samples)),
    **dict.fromkeys(("triu_indices", "tril_indices"), _made(lambda n, k=0, m=None: _of_matrix(n, m))),
    "linalg.svd": _made(lambda a, full_matrices=True, *_, **__: _of_factors(a, full_matrices)),
    "linalg.qr": _made(lambda a, mode="reduced": _of_factors(a, mode == "complete")),
    "einsum": _of_einsum,
    "bincount": _made(_of_counts),
    "histogram": _made(_of_bins),
    "pad": _made(_of_padded),
    "polyfit": _made(lambda x, y, deg, *_, **__: count(x) * operator.index(deg)),
    "vander": _made(lambda x, N=None, *_, **__: _of_matrix(count(x), N)),
    "indices": _made(lambda dimensions, *_, **__: len(dimensions) * _of_shape(dimensions)),
    "resize": _made(lambda a, new_shape: _of_shape(new_shape)),
    "linalg.multi_dot": _made(_of_chain),
    "take": _taken,
    "arange": _made(_of_range),
    "diag": _made(_of_diagonal),
}


def _stable(function: Any, a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> Any:
    function(numpy.empty(0), kind=kind, order=order, **options)  # its errors
    return function(a, axis, **options | {"stable": True})


def _unset(empty: Any, zeros: Any, *arguments: Any, **options: Any) -> Any:
    """The ranks' copies of a whole array must agree."""
    return (empty if limits.alone else zeros)(*arguments, **options)


_CALLED_AS: dict[str, Any] = {
    "argsort": partial(_stable, numpy.argsort),
    "empty": partial(_unset, numpy.empty, numpy.zeros),
    "empty_like": partial(_unset, numpy.empty_like, numpy.zeros_like),
}


def _shortcut(name: str, ours: Any) -> Shortcut:
    if name not in _ESTIMATES:
        return Shortcut(None)
    return Shortcut(
        _CALLED_AS.get(name) or operator.attrgetter(name)(numpy),
        _ESTIMATES[name],
        reach=PRODUCT_REACH if _ESTIMATES[name] is product else 1,
        out_place=0 if name in _IN_PLACE else place_of_out(ours),
        joins=name in _JOINING,
        method=getattr(numpy.ndarray, name) if name in _METHODS else None,
        read_only=name in ("diag", "diagonal"),
    )


# The order of NumPy's result, beside that of the first argument, where ours would come in that of its algorithm.
_ORDERS = {
    **dict.fromkeys(("argsort", "argpartition", "select", "choose", "compress", "cross"), "C"),
    **dict.fromkeys(("pad", "insert", "packbits", "unpackbits"), "A"),
    **dict.fromkeys(("sort", "partition", "sort_complex", "fft.hfft", "fft.ihfft"), "K"),
    **{f"fft.{kind}fft{axes}": "K" for kind in ("", "i", "r", "ir") for axes in ("", "2", "n")},
}


# These trap as their steps do, which are NumPy's or the user's own. The steps of other functions are silenced.
_TRAPPING = frozenset("""
    astype array asarray asanyarray ascontiguousarray asfortranarray require full full_like copyto concatenate stack
    sum prod mean nansum nanprod cumsum cumprod cumulative_sum cumulative_prod nancumsum nancumprod var std average
    trace diff ediff1d gradient trapezoid outer kron cross round around polyval linalg.norm linalg.vector_norm
    linalg.matrix_norm piecewise fromfunction apply_along_axis apply_over_axes fromiter map_overlap seterr
    ptp cov corrcoef put putmask place put_along_axis concat hstack vstack dstack column_stack insert
    pad axpy linalg.outer linalg.trace
""".split())  # fmt: skip  # noqa: SIM905
# NumPy's forms of these do arithmetic that can trap, by other steps than ours. In the first, those that can underflow
# are the same.
_UNDERFLOWING = frozenset("""
    median nanmedian percentile nanpercentile quantile nanquantile nanmean nanstd nanvar linspace logspace geomspace
    vander polyder polyint polydiv linalg.matrix_power linalg.multi_dot
""".split())  # fmt: skip  # noqa: SIM905
_JUDGED = _UNDERFLOWING | frozenset("""
    histogram histogram2d histogramdd polyadd polysub unwrap sinc i0 linalg.det
""".split()) | {name for name in _ORDERS if name.startswith("fft.")}  # fmt: skip  # noqa: SIM905
_PRODUCTS = ("matmul", "dot", "inner", "tensordot", "vecdot", "matvec", "vecmat")  # NumPy's `vdot` never traps
_MAKING = "array asarray asanyarray ascontiguousarray zeros ones empty full eye identity tri arange".split()  # noqa: SIM905
_MODELS = handle.Handle, numpy.ndarray


def _taking_like(function: Any) -> Any:
    """`like` names the library that is to make the array, and that is Granum."""
    return wraps(function)(lambda *arguments, like=None, **options: function(*arguments, **options))


def _ordered(function: Any, order: str) -> Any:
    @wraps(function)
    def ordered(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        if not handle.is_array(result) or id(result) in map(id, (*arguments, *options.values())):
            return result
        model = arguments[0] if arguments and isinstance(arguments[0], _MODELS) else None
        return in_order(result, orders.ROW_MAJOR if model is None else orders.like(model, order, result.shape))

    return ordered


def publish(namespace: dict[str, Any], for_plain_arrays: dict[str, Any] | None = None) -> None:
    """Replace each function of a package by its public form, and let NumPy supply the names that it lacks.

    `for_plain_arrays` has the functions as they were before they learnt of records and of other libraries' arrays.
    """
    package = namespace["__name__"]
    prefix = f"{package}.".removeprefix("granum.")
    namespace["__getattr__"] = partial(names.missing, package)
    for name, function in list(namespace.items()):
        if name.startswith("_") or not inspect.isfunction(function) or not function.__module__.startswith("granum"):
            continue
        direct = (for_plain_arrays or namespace)[name]
        if order := _ORDERS.get(prefix + name):
            function, direct = _ordered(function, order), _ordered(direct, order)
        function = _taking_like(function) if prefix + name in _MAKING else function
        if name in _PRODUCTS:
            function = traps.summing_products(function)
        elif prefix + name in _JUDGED:
            function = traps.judged_by_result(function, prefix + name in _UNDERFLOWING)
        elif prefix + name not in _TRAPPING:
            function = traps.silenced(function)
        if not function.__module__.startswith("granum._io"):  # were NumPy to write a file, every rank would
            function = guarded_function(function, direct, prefix + name)
        public = namespace[name] = with_shortcut(function, _shortcut(prefix + name, function))
        public.__module__, public.__name__, public.__qualname__ = package, name, name
