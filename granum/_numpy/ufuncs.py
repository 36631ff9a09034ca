"""The ufuncs, one for each entry of the operation table, and the elementwise functions made from them."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import DTypeLike

from .._core import deferral, elementwise, orders, traps
from .._core.array import ndarray
from .._core.convert import as_array, as_mask
from .._core.deferral import LEADS
from .._core.elementwise import apply
from .._core.forms import as_axes, as_dtype
from .._core.ordinary.dispatch import guarded_method
from .._core.scalars import scalar
from .._core.small.shortcuts import ElementwiseShortcut, Estimate, Shortcut, all_pairs, place_of_out, surfaced
from ..comms.geometry.layouts import REPLICATED, Layout, make_layout
from ..comms.geometry.views import Shape, View, make_view
from ..kernels.operations import INT64, UFUNCS, DType, resolve
from ..runtime.algorithms import scan
from ..runtime.graph import calls, turns
from . import creation, reductions, scans, selection
from .creation import arange, full
from .selection import nonzero
from .shapes import broadcast_to, concatenate

# The operations of the table that make up the ufuncs with two results.
_PAIRS = {"divmod": ("floor_divide", "remainder"), "frexp": ("mantissa", "exponent"), "modf": ("fraction", "trunc")}
_IN_ANY_ORDER = frozenset((
    "add", "multiply", "minimum", "maximum", "fmin", "fmax", "logical_and", "logical_or", "logical_xor",
    "bitwise_and", "bitwise_or", "bitwise_xor", "gcd", "hypot", "logaddexp", "logaddexp2",
))  # fmt: skip
LONGEST_FOLD = 4096


def _with_shortcut(estimate: Estimate | None = None) -> Callable[[Any], Any]:
    """For a method of all ufuncs, which small work takes from NumPy's ufunc of the same name."""

    def decorate(method: Any) -> Any:
        out_place = 0 if method.__name__ == "at" else place_of_out(method) - 1
        method = guarded_method(method)

        @functools.cache
        def shortcut(name: str) -> Shortcut:
            return Shortcut(getattr(getattr(numpy, name, None), method.__name__, None), estimate, out_place=out_place)

        @functools.wraps(method)
        def public(self: Any, *arguments: Any, **options: Any) -> Any:
            result = shortcut(self.__name__).attempt(arguments, options)
            return surfaced(method(self, *arguments, **options)) if result is NotImplemented else result

        return public

    return decorate


class ufunc(ElementwiseShortcut):
    """An elementwise function with NumPy's broadcasting and dtype rules, which fuses with its neighbours.

    A call takes `out`, `where`, `dtype`, `casting`, `order` and `signature`.
    """

    signature = None
    nin: int
    nout: int

    def __init__(self, name: str) -> None:
        self._model: Any = getattr(numpy, name, numpy.cbrt)  # erf and erfc have the dtypes of cbrt
        self.__module__ = "granum"
        super().__init__(getattr(numpy, name, None))
        self._parts = _PAIRS.get(name, (name,))
        self.__name__ = name
        self.nin, self.nout, self.nargs = self._model.nin, self._model.nout, self._model.nargs
        self.identity = self._model.identity

    if TYPE_CHECKING:

        def __call__(self, *arguments: Any, **options: Any) -> ndarray: ...

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    @guarded_method
    def _recorded(self, *arguments: Any, **options: Any) -> Any:
        if arguments and (LEADS[type(arguments[0])] or LEADS[type(arguments[-1])]):
            return deferral.call(self, "__call__", arguments, options)
        if not options and len(arguments) == self.nin and self.nout == 1:
            return elementwise.call(self.__name__, arguments)
        if not self.nin <= len(arguments) <= self.nargs:
            raise TypeError(
                f"{self.__name__}() takes from {self.nin} to {self.nargs} positional arguments "
                f"but {len(arguments)} were given"
            )
        if outputs := arguments[self.nin :]:
            if "out" in options:
                raise TypeError("cannot specify 'out' as both a positional and keyword argument")
            options["out"] = outputs + (None,) * (self.nargs - len(arguments))
        turns.take()  # as for an operator in place
        try:
            record = functools.partial(self._call, arguments[: self.nin], **options)
            return traps.watch(self.__name__, arguments[: self.nin], options, record) if traps.are_set() else record()
        finally:
            turns.give()

    def _call(
        self,
        inputs: tuple[Any, ...],
        out: Any = None,
        where: Any = True,
        dtype: DTypeLike | None = None,
        casting: Any = "same_kind",
        order: Any = "K",
        subok: bool = True,
        signature: Any = None,
    ) -> Any:
        outputs = self._outputs(out)
        if dtype is not None:
            if signature is not None:
                raise TypeError("cannot specify both 'signature' and 'dtype'")
            signature = (None,) * self.nin + (as_dtype(dtype),) * self.nout
        if signature is None and casting == "same_kind" and self.nout == 1:
            results = [apply(self.__name__, *inputs)]
        else:
            results = self._in_loop(inputs, signature, casting)
        if (order := orders.letter(order, "K")) == "A":
            order = "F" if all(value.flags.f_contiguous for value in inputs if hasattr(value, "flags")) else "C"
        for number, target in enumerate(outputs):
            if target is not None:
                results[number] = elementwise.deliver(self.__name__, results[number], target, casting, where)
            elif where is not True:  # NumPy leaves the other elements unset
                results[number] = apply("where", as_mask(where), results[number], results[number])
            if target is None and order != "K" and results[number].ndim > 1:
                results[number] = creation.asarray(results[number], order=order)
        return results[0] if self.nout == 1 else tuple(results)

    def _outputs(self, out: Any) -> tuple[Any, ...]:
        if out is None:
            return (None,) * self.nout
        if not isinstance(out, tuple):
            if self.nout > 1:
                raise TypeError("'out' must be a tuple of arrays")
            return (out,)
        if len(out) != self.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
        return tuple(out)

    def _in_loop(self, inputs: tuple[Any, ...], signature: Any, casting: Any) -> list[ndarray]:
        """The results of the loop that NumPy picks for this signature."""
        prepared = [elementwise.prepare(value) for value in inputs]
        kinds = [elementwise.kind_of(value) for value in prepared]
        if all(isinstance(kind, type) for kind in kinds):
            kinds = [numpy.dtype(kind) for kind in kinds]
        fixed = {} if signature is None else {"signature": signature}
        loop = self._model.resolve_dtypes((*kinds, *[None] * self.nout), casting=casting, **fixed)[: self.nin]
        operands = [as_array(value, dtype).astype(dtype, copy=False) for value, dtype in zip(prepared, loop)]
        return [apply(part, *operands) for part in self._parts]

    def _check_binary(self, method: str) -> None:
        if self.nin != 2:
            raise ValueError(f"{method} only supported for binary functions")
        if self.nout != 1 and method != "outer product":
            raise ValueError(f"{method} only supported for functions returning a single value")

    def _running_dtype(self, array: ndarray, axis: Any, dtype: DTypeLike | None, out: Any) -> DType:
        """NumPy reduces one element, which checks the axes and the dtypes too."""
        if dtype is None and out is not None:
            dtype = out.dtype
        return as_dtype(self._model.reduce(numpy.ones((1,) * array.ndim, array.dtype), axis, dtype).dtype)

    @_with_shortcut()
    def reduce(
        self,
        array: Any,
        axis: Any = 0,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> ndarray:
        """Join the elements along `axis` with this function.

        Where the order does not matter this is one fused reduction. Otherwise, as for `subtract`, it is a step for each
        element, and the axis may have at most 4,096.
        """
        self._check_binary("reduce")
        name, source, (out,) = self.__name__, as_array(array), self._outputs(out)
        target = self._running_dtype(source, axis, dtype, out)
        if name in _IN_ANY_ORDER:
            return reductions.reduction(name, source, axis, target, out, keepdims, initial, where)
        axes = as_axes(axis, source.ndim) if source.ndim else ()
        result = _fold(name, source.astype(target), axes, initial, where)
        return reductions.finish(result, source.shape, axes, keepdims, out)

    @_with_shortcut()
    def accumulate(self, array: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> Any:
        """The running results along `axis`. Where the order matters, the axis may have at most 4,096 elements."""
        self._check_binary("accumulate")
        if hasattr(array, "__pandas_priority__") and out is None:
            return deferral.call(self, "accumulate", (array,), {"axis": axis, "dtype": dtype})
        source, (out,) = as_array(array), self._outputs(out)
        if not source.ndim:
            raise TypeError("cannot accumulate on a scalar")
        along, target = _only_axis("accumulate", axis, source.ndim), self._running_dtype(source, axis, dtype, out)
        if self.__name__ in scan.OPERATIONS:
            result = scans.accumulate(self.__name__, source, along, target)
        elif self.__name__ in _IN_ANY_ORDER or self.__name__ == "lcm":
            result = source.astype(target)
            lines = result.swapaxes(0, along)
            for power in range(max(len(lines) - 1, 0).bit_length()):  # the reach doubles with each pass
                lines[1 << power :] = self(lines[: -1 << power], lines[1 << power :])
        else:
            result = source.astype(target)
            for previous, current in itertools.pairwise(_steps(self.__name__, result, along)):
                self(previous, current, out=current, casting="unsafe")
        return reductions.finish(result, result.shape, (), False, out)

    @_with_shortcut(all_pairs)
    def reduceat(self, array: Any, indices: Any, axis: int = 0, dtype: DTypeLike | None = None, out: Any = None) -> Any:
        """Reduce each stretch of `axis` that starts at one of `indices` and ends before the next."""
        self._check_binary("reduceat")
        source, starts, (out,) = as_array(array), as_array(indices, numpy.intp), self._outputs(out)
        if not source.ndim:
            raise TypeError("cannot reduceat on a scalar")
        if starts.ndim != 1:
            raise ValueError("reduceat takes one-dimensional indices")
        elementwise.check_cast(self.__name__, starts.dtype, INT64, "safe")
        along, target = _only_axis("reduceat", axis, source.ndim), self._running_dtype(source, axis, dtype, out)
        result = _segments(self, source.swapaxes(0, along).astype(target), starts.astype(INT64))
        result = result.swapaxes(0, along)
        steps = tuple(0 if k == along else step for k, step in enumerate(source._view.strides))
        return reductions.finish(creation.in_order(result, orders.of_operands(result.shape, steps)), (), (), False, out)

    @_with_shortcut(all_pairs)
    def outer(self, a: Any, b: Any, /, **options: Any) -> Any:
        """This function of every pair of an element of `a` and one of `b`. A broadcast, which fuses."""
        self._check_binary("outer product")
        left, right = as_array(a), as_array(b)
        return self(left[(..., *[None] * right.ndim)] if left.ndim else left, right, **options)

    @_with_shortcut()
    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Update `a[indices]` in place with `b`. An index that repeats counts each time, in order, on any ranks."""
        if self.nout != 1:
            raise ValueError("Only single output ufuncs supported at this time")
        if (b is None) != (self.nin == 1):
            raise ValueError(f"second operand {'needed for' if b is None else 'provided to unary'} ufunc")
        if isinstance(a, numpy.ndarray):  # a host array is whole on every rank, and so must its operands be
            values = creation.array(a)
            self.at(values, indices, b)
            a[...] = values.to_numpy()
        elif type(a) is not ndarray:
            raise TypeError("first operand must be array")
        elif traps.are_set():
            traps.watch_at(self.__name__, a, indices, b, selection.ufunc_at)
        else:
            selection.ufunc_at(self.__name__, a, indices, b)


def _only_axis(method: str, axis: Any, ndim: int) -> int:
    axes = as_axes(axis, ndim)
    if len(axes) != 1:
        raise ValueError(f"{method} does not allow multiple axes")
    return axes[0]


def _steps(name: str, array: ndarray, axis: int) -> list[ndarray]:
    """The views that a ufunc must take one after the other, because its result depends on their order."""
    if array.shape[axis] > LONGEST_FOLD:
        raise ValueError(
            f"{name} depends on the order of its operands, so it can run along at most {LONGEST_FOLD} elements, "
            f"not {array.shape[axis]}"
        )
    return [array[(*[slice(None)] * axis, position, ...)] for position in range(array.shape[axis])]


def _fold(name: str, array: ndarray, axes: Shape, initial: Any, where: Any) -> ndarray:
    """A reduction from left to right, along at most one axis."""
    if not axes:
        array, axes = array[None], (0,)
    terms = _steps(name, array, axes[0])
    if initial is not None:
        result = full(array.shape[: axes[0]] + array.shape[axes[0] + 1 :], initial, array.dtype)
    elif where is not True:
        raise ValueError(f"reduction operation '{name}' has no identity, so a where mask needs 'initial'")
    elif not terms:
        raise ValueError(f"zero-size array to reduction operation {name} which has no identity")
    else:
        result = terms.pop(0).copy("K")
    masks = None if where is True else _steps(name, broadcast_to(as_mask(where), array.shape), axes[0])
    for position, term in enumerate(terms):
        if masks is None:
            result = elementwise.call(name, (result, term)).astype(array.dtype, copy=False)
        else:
            result = BY_NAME[name](result, term, out=creation.array(result), where=masks[position], casting="unsafe")
    return result[()]


def _segments(function: ufunc, array: ndarray, starts: ndarray) -> ndarray:
    """`reduceat` along the first axis: each segment's first element, joined with the rest of it by `at`."""
    length = len(array)
    if ((starts < 0) | (starts >= length)).any():
        raise IndexError(f"an index is out-of-bounds in {function.__name__}.reduceat [0, {length})")
    result: ndarray = array[starts]
    if starts.size:
        counts = apply("maximum", concatenate([starts[1:], [length]]) - starts - 1, 0)
        segments = arange(starts.size).repeat(counts)
        shifts = starts + 1 - (counts.cumsum() - counts)
        function.at(result, segments, array[arange(segments.size) + shifts[segments]])
    return result


BY_NAME = {name: ufunc(name) for name in (*UFUNCS, *_PAIRS, "erf", "erfc")}

__all__ = ["ufunc", "where", "clip", "real", "imag"]


_ABSENT = object()  # None is a value, of an array of objects


def where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Any:
    """`x` where `condition` holds, and `y` elsewhere; it fuses with both. With one argument it is `nonzero`."""
    if (x is _ABSENT) != (y is _ABSENT):
        raise ValueError("either both or neither of x and y should be given")
    return nonzero(condition) if x is _ABSENT else apply("where", condition, x, y)


def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: DTypeLike | None = None,
    casting: Any = "same_kind",
    where: Any = True,
) -> ndarray:
    """`a` kept between two bounds, of which either may be None. It fuses with its neighbours."""
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("Passing `min` or `max` keyword argument when `a_min` and `a_max` are provided is forbidden.")
    result = as_array(a)
    bounds = {"maximum": min if a_min is None else a_min, "minimum": max if a_max is None else a_max}
    for name, bound in bounds.items():
        if elementwise.kind_of_number(bound) is int and result.dtype.kind in "iu":
            limits = numpy.iinfo(result.dtype)
            bound = None if (bound < limits.min if name == "maximum" else bound > limits.max) else bound
        if bound is not None:
            result = BY_NAME[name](result, bound, dtype=dtype, casting=casting)
    if out is not None:
        return elementwise.deliver("clip", result, out[0] if isinstance(out, tuple) else out, casting, where)
    return (result.copy("K") if result.ndim else result[()]) if result is a else result


def _in_pairs(layout: Layout) -> Layout:
    return (
        layout if layout is REPLICATED else make_layout([*layout.cuts, (0, 2)], [*layout.owners, (0,)], layout.origin)
    )


def _part(array: ndarray, name: str) -> ndarray:
    """The real or imaginary parts of a complex array, as a view of its memory."""
    base, view = array._base, array._view
    pairs = calls.alias(base, (*base.shape, 2), resolve(name, base.dtype).output, _in_pairs)
    return ndarray(pairs, _view_of_part(view, int(name == "imag")), array._writeable)


@functools.lru_cache(maxsize=256)
def _view_of_part(view: View, part: int) -> View:
    return make_view((*view.base_shape, 2), view.shape, view.axes, (*view.offsets, part))


def real(val: Any) -> ndarray:
    """The real parts, as a view that writes through."""
    array = as_array(val)
    if array.dtype.kind != "c":
        return array
    return apply("real", array) if type(array) is scalar else _part(array, "real")


def imag(val: Any) -> ndarray:
    """The imaginary parts, as a view that writes through; for a real array, read-only zeros."""
    array = as_array(val)
    if array.dtype.kind == "c" and type(array) is not scalar:
        return _part(array, "imag")
    zeros = creation.in_order(apply("imag", array), orders.like(array, "A", array.shape))
    zeros._writeable = False
    return zeros
