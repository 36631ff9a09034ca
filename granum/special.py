"""SciPy's special functions as operators that broadcast and fuse. SciPy's own ufuncs come here with Granum's arrays."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy
from numpy.typing import DTypeLike

from ._core import elementwise
from ._core.array import ndarray
from ._core.convert import as_array, as_mask
from ._core.elementwise import apply
from ._core.forms import as_axes, as_dtype
from ._core.ordinary.dispatch import guarded_method
from ._core.small.shortcuts import ElementwiseShortcut, surfacing
from ._core.symbols import Symbol
from ._numpy import reductions, user_functions
from ._numpy.shapes import broadcast_to
from .kernels.operations import FLOAT32, FLOAT64, DType, Operator, promote
from .kernels.translate import Source
from .kernels.workunits import special as formulas

__all__ = [
    "digamma", "erf", "erfc", "erfinv", "expit", "gamma", "gammaln", "i0", "i1", "j0", "j1", "logit", "logsumexp",
    "ndtr", "ndtri", "psi", "xlogy",
]  # fmt: skip

_HAS_SCIPY = find_spec("scipy") is not None
_SINGLE_FOR_NARROW_DTYPES = ("erfinv", "ndtri")


@cache
def _of_scipy(name: str) -> Any:
    return getattr(import_module("scipy.special"), name)


class _Formula(Operator):
    """A special function at one dtype."""

    def __init__(self, formula: Callable[..., Any], dtype: DType) -> None:
        super().__init__(formula.__name__, (dtype,) * formula.__code__.co_argcount, dtype)
        # Generated workunits know a function by its name, and their own variables have names like i0.
        self.functions = (Source.of(formula).as_function(f"special_{self.name}"),)

    def spell(self, operands: list[str]) -> str:
        return f"pk.{self.output.name}(special_{self.name}({', '.join(operands)}))"

    def evaluate(self, *operands: Any) -> Any:
        return _of_scipy(self.name)(*map(numpy.asarray, operands, self.inputs))


@cache
def _runner(formula: Callable[..., Any], dtype: DType) -> Callable[[list[Any]], ndarray]:
    if _HAS_SCIPY:
        operator = _Formula(formula, dtype)
        return lambda inputs: elementwise.run(operator, inputs)
    compiled = user_functions.elementwise(formula, dtype=dtype)  # even for scalars
    return lambda inputs: compiled(*(as_array(value, dtype).astype(dtype, copy=False) for value in inputs))


def _check_real(name: str, dtype: DType) -> None:
    if dtype.kind == "c" and name != "xlogy":
        raise TypeError(f"granum.special.{name} takes real numbers, not {dtype}")


class _OnHost:
    """SciPy's ufunc for small work. It refuses the arrays that a kernel would, so that size decides no error."""

    nout = 1

    def __init__(self, name: str, nin: int) -> None:
        self._name, self.nin = name, nin

    def __call__(self, *values: Any, **options: Any) -> Any:
        if isinstance(values[0] if values else None, numpy.ndarray):
            _check_real(self._name, values[0].dtype)
        if options:
            raise TypeError("a call with options is recorded")
        return _of_scipy(self._name)(*values)


def _is_foreign(value: Any) -> bool:
    ours = isinstance(value, ndarray | numpy.ndarray | Symbol)
    return not ours and getattr(value, "__array_ufunc__", None) is not None


class SpecialFunction(ElementwiseShortcut):
    """An elementwise function with SciPy's dtypes. Workunits and `granum.elementwise` functions may call it too."""

    nout = 1

    def __init__(self, formula: Callable[..., Any], summary: str) -> None:
        self.scalar_function, self.nin = formula, formula.__code__.co_argcount
        self.__name__ = formula.__name__
        super().__init__(_OnHost(self.__name__, self.nin) if _HAS_SCIPY else None)
        self.__doc__ = (
            f"{summary}\n\nElementwise and fused; takes `out`, `where` and `dtype`. "
            f"`scipy.special.{self.__name__}` of a Granum array is this function."
        )

    if TYPE_CHECKING:

        def __call__(self, *arguments: Any, **options: Any) -> ndarray: ...

    def __repr__(self) -> str:
        return f"<special function {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def _dtype(self, inputs: list[Any], wanted: DTypeLike | None) -> DType:
        kinds = tuple(map(elementwise.kind_of, inputs))
        given = promote(kinds)
        _check_real(self.__name__, given)
        if wanted is None:
            narrow = self.__name__ in _SINGLE_FOR_NARROW_DTYPES and numpy.can_cast(given, FLOAT32)
            exact = given.char in "fF" and all(kind == given for kind in kinds)
            return FLOAT32 if narrow else given if exact else numpy.promote_types(given, FLOAT64)
        dtype = as_dtype(wanted)
        if dtype.char not in ("fdFD" if self.__name__ == "xlogy" else "fd") or (given.kind == "c" != dtype.kind):
            raise TypeError(f"granum.special.{self.__name__} cannot give {dtype} for {given}")
        return dtype

    @guarded_method
    def _recorded(self, *arguments: Any, out: Any = None, where: Any = True, dtype: DTypeLike | None = None) -> ndarray:
        if len(arguments) == self.nin + 1 and out is None:
            arguments, out = arguments[:-1], arguments[-1]
        if len(arguments) != self.nin:
            raise TypeError(f"{self.__name__}() takes {self.nin} arrays and `out`, but {len(arguments)} were given")
        if out is None and where is True and any(map(_is_foreign, arguments)):  # so that labels survive
            labelled: ndarray = _of_scipy(self.__name__)(*arguments, **({} if dtype is None else {"dtype": dtype}))
            return labelled
        inputs = [elementwise.prepare(value) for value in arguments]
        result = _runner(self.scalar_function, self._dtype(inputs, dtype))(inputs)
        if isinstance(out, tuple):
            (out,) = out
        if out is not None:
            return elementwise.deliver("positive", result, out, where=where)
        return result if where is True else apply("where", as_mask(where), result, result)


gamma = SpecialFunction(formulas.gamma, "The gamma function. It is NaN at the negative whole numbers.")
gammaln = SpecialFunction(formulas.gammaln, "The logarithm of the absolute value of the gamma function.")
digamma = psi = SpecialFunction(formulas.digamma, "The derivative of the logarithm of the gamma function.")
erf = SpecialFunction(formulas.erf, "The error function.")
erfc = SpecialFunction(formulas.erfc, "`1 - erf(x)`, accurate for large x.")
erfinv = SpecialFunction(formulas.erfinv, "The inverse of the error function, on [-1, 1].")
ndtr = SpecialFunction(formulas.ndtr, "The probability that a standard normal variable is below x.")
ndtri = SpecialFunction(formulas.ndtri, "The inverse of `ndtr`: the quantiles of the standard normal distribution.")
expit = SpecialFunction(formulas.expit, "The logistic function, `1 / (1 + exp(-x))`.")
logit = SpecialFunction(formulas.logit, "The inverse of `expit`: `log(p / (1 - p))`.")
xlogy = SpecialFunction(formulas.xlogy, "`x * log(y)`, but 0 where x is 0 and y is not NaN.")
j0 = SpecialFunction(formulas.j0, "The Bessel function of the first kind and order 0.")
j1 = SpecialFunction(formulas.j1, "The Bessel function of the first kind and order 1.")
i0 = SpecialFunction(formulas.i0, "The modified Bessel function of the first kind and order 0.")
i1 = SpecialFunction(formulas.i1, "The modified Bessel function of the first kind and order 1.")


@surfacing
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    """`log(sum(b * exp(a)))` over `axis`, without overflow.

    A negative sum gives NaN, unless `return_sign` asks for the pair of the logarithm of its size and its sign.
    SciPy's function of this name is no ufunc and would gather the array: call this one.
    """
    given = [elementwise.prepare(value) for value in (a, b) if value is not None]
    dtype = promote((*map(elementwise.kind_of, given), float))
    working = numpy.promote_types(dtype, FLOAT32)
    shape = elementwise.broadcast_shapes((1,), *(getattr(value, "shape", ()) for value in given))
    values, *weights = (broadcast_to(as_array(value, working).astype(working, copy=False), shape) for value in given)
    axes = as_axes(axis, len(shape))

    if weights:
        values = apply("where", weights[0] == 0, -numpy.inf, values)
    with numpy.errstate(all="ignore"):
        top = reductions.max(values.real, axes, initial=-numpy.inf)
        shift = apply("where", apply("isfinite", top), top, 0)
        shifted = values - reductions.finish(shift, shape, axes, True, None)
        terms = apply("exp", shifted) * weights[0] if weights else apply("exp", shifted)
        # The largest terms are summed apart, so that small ones beside them keep their digits in log1p.
        parts = apply("where", shifted == 0, terms, 0), apply("where", shifted == 0, 0, terms)
        leading, rest = (reductions.sum(part, axes) for part in parts)
        whole, ratio = leading + rest, rest / leading
        size = apply("log", abs(whole))
        if dtype.kind != "c":
            size = apply("where", abs(ratio) < 0.5, apply("log", abs(leading)) + apply("log1p", ratio), size)
        result, sign = size + shift, apply("sign", whole)
        if not return_sign and dtype.kind == "c":
            result = apply("make_complex", result, apply("arctan2", whole.imag, whole.real))
        elif not return_sign:
            result = apply("where", sign < 0, numpy.nan, result)

    def finished(part: ndarray) -> ndarray:
        part = part.astype(dtype if part.dtype.kind == dtype.kind else part.dtype, copy=False)
        return reductions.finish(part, shape, axes, keepdims, None)

    return (finished(result), finished(sign)) if return_sign else finished(result)
