"""The ufuncs by name, written out so that editors and type checkers see them."""

from typing import Any as _Any
from typing import Protocol as _Protocol

from .._core.array import ndarray as _ndarray
from .ufuncs import BY_NAME as _BY_NAME
from .ufuncs import ufunc as _ufunc

_USE = "Elementwise, broadcast and fused with its neighbours. It takes `out`, `where` and `dtype`, as in NumPy."
_ROUNDING = "The last bits can differ from NumPy's, and between a CPU and a GPU."


class _WithTwoResults(_Protocol):
    def __call__(self, *arguments: _Any, **options: _Any) -> tuple[_ndarray, _ndarray]: ...


def _described(name: str, *paragraphs: str) -> _ufunc:
    _BY_NAME[name].__doc__ = "\n\n".join((*paragraphs, _USE))
    return _BY_NAME[name]


def _pair(name: str, summary: str) -> _WithTwoResults:
    return _described(name, summary)  # type: ignore[return-value]


# Arithmetic
add = _described("add", "`x + y`.")
subtract = _described("subtract", "`x - y`.")
multiply = _described("multiply", "`x * y`.")
divide = true_divide = _described("divide", "`x / y`; integers give floats.")
floor_divide = _described("floor_divide", "`x // y`, rounded down. An integer divided by zero gives 0.")
remainder = mod = _described("remainder", "`x % y`, with the sign of y.")
fmod = _described("fmod", "The remainder of x over y, with the sign of x.")
divmod = _pair("divmod", "The pair of `x // y` and `x % y`.")
negative = _described("negative", "`-x`.")
positive = _described("positive", "`+x`, a copy.")
reciprocal = _described("reciprocal", "`1 / x`, in the dtype of x.")
square = _described("square", "`x * x`.")
sqrt = _described("sqrt", "The square root; NaN for a negative real number.")
cbrt = _described("cbrt", "The real cube root.", _ROUNDING)
power = pow = _described("power", "`x ** y`. An integer to a negative integer power is a ValueError.", _ROUNDING)
float_power = _described("float_power", "`x ** y`, in at least double precision.", _ROUNDING)
absolute = abs = _described("absolute", "The distance from zero, also of complex numbers.")
fabs = _described("fabs", "The distance from zero of real numbers, as floats.")
sign = _described("sign", "-1, 0 or 1; of a complex number, `x / abs(x)`.")
heaviside = _described("heaviside", "0 where x is negative, 1 where it is positive, and y where it is zero.")
conjugate = conj = _described("conjugate", "The complex conjugate.")
hypot = _described("hypot", "`sqrt(x * x + y * y)`, without overflow on the way.", _ROUNDING)
gcd = _described("gcd", "The greatest common divisor of integers.")
lcm = _described("lcm", "The least common multiple of integers.")
maximum = _described("maximum", "The greater of x and y; NaN if either is.")
minimum = _described("minimum", "The lesser of x and y; NaN if either is.")
fmax = _described("fmax", "The greater of x and y, passing over a NaN.")
fmin = _described("fmin", "The lesser of x and y, passing over a NaN.")
floor = _described("floor", "The nearest whole number that is not above x.")
ceil = _described("ceil", "The nearest whole number that is not below x.")
trunc = _described("trunc", "The nearest whole number towards zero.")
rint = _described("rint", "The nearest whole number; a half goes to the even one.")
deg2rad = _described("deg2rad", "Radians from degrees.")
radians = _described("radians", "Radians from degrees.")
rad2deg = _described("rad2deg", "Degrees from radians.")
degrees = _described("degrees", "Degrees from radians.")

# Exponentials and angles
exp = _described("exp", "`e ** x`.", _ROUNDING)
exp2 = _described("exp2", "`2 ** x`.", _ROUNDING)
expm1 = _described("expm1", "`exp(x) - 1`, accurate for small x.", _ROUNDING)
log = _described("log", "The natural logarithm.", _ROUNDING)
log2 = _described("log2", "The logarithm to the base 2.", _ROUNDING)
log10 = _described("log10", "The logarithm to the base 10.", _ROUNDING)
log1p = _described("log1p", "`log(1 + x)`, accurate for small x.", _ROUNDING)
logaddexp = _described("logaddexp", "`log(exp(x) + exp(y))`, without overflow.", _ROUNDING)
logaddexp2 = _described("logaddexp2", "`log2(2 ** x + 2 ** y)`, without overflow.", _ROUNDING)
sin = _described("sin", "The sine of an angle in radians.", _ROUNDING)
cos = _described("cos", "The cosine of an angle in radians.", _ROUNDING)
tan = _described("tan", "The tangent of an angle in radians.", _ROUNDING)
arcsin = asin = _described("arcsin", "The angle from -pi/2 to pi/2 whose sine is x.", _ROUNDING)
arccos = acos = _described("arccos", "The angle from 0 to pi whose cosine is x.", _ROUNDING)
arctan = atan = _described("arctan", "The angle from -pi/2 to pi/2 whose tangent is x.", _ROUNDING)
arctan2 = atan2 = _described("arctan2", "Of (y, x), in that order: the point's angle, from -pi to pi.", _ROUNDING)
sinh = _described("sinh", "The hyperbolic sine.", _ROUNDING)
cosh = _described("cosh", "The hyperbolic cosine.", _ROUNDING)
tanh = _described("tanh", "The hyperbolic tangent.", _ROUNDING)
arcsinh = asinh = _described("arcsinh", "The inverse of `sinh`.", _ROUNDING)
arccosh = acosh = _described("arccosh", "The inverse of `cosh`, not negative.", _ROUNDING)
arctanh = atanh = _described("arctanh", "The inverse of `tanh`.", _ROUNDING)
erf = _described("erf", "The error function, which NumPy lacks.", _ROUNDING)
erfc = _described("erfc", "`1 - erf(x)`, accurate for large x. NumPy lacks it.", _ROUNDING)

# Comparisons and truth values
equal = _described("equal", "`x == y`.")
not_equal = _described("not_equal", "`x != y`.")
less = _described("less", "`x < y`.")
less_equal = _described("less_equal", "`x <= y`.")
greater = _described("greater", "`x > y`.")
greater_equal = _described("greater_equal", "`x >= y`.")
logical_and = _described("logical_and", "Whether both x and y are true.")
logical_or = _described("logical_or", "Whether x or y is true, or both.")
logical_xor = _described("logical_xor", "Whether exactly one of x and y is true.")
logical_not = _described("logical_not", "Whether x is false.")
isnan = _described("isnan", "Whether x is NaN.")
isinf = _described("isinf", "Whether x is an infinity.")
isfinite = _described("isfinite", "Whether x is neither NaN nor an infinity.")

# Bits of integers
bitwise_and = _described("bitwise_and", "`x & y`.")
bitwise_or = _described("bitwise_or", "`x | y`.")
bitwise_xor = _described("bitwise_xor", "`x ^ y`.")
invert = bitwise_not = bitwise_invert = _described("invert", "`~x`: every bit flipped, or a boolean negated.")
left_shift = bitwise_left_shift = _described("left_shift", "`x << y`.")
right_shift = bitwise_right_shift = _described("right_shift", "`x >> y`.")
bitwise_count = _described("bitwise_count", "The number of ones in the bits of `abs(x)`, as uint8.")

# Parts of floats
signbit = _described("signbit", "Whether the sign bit is set, as it is in -0.0.")
copysign = _described("copysign", "The size of x with the sign of y.")
nextafter = _described("nextafter", "The float next to x in the direction of y.")
spacing = _described("spacing", "The step from x to the next float away from zero.")
ldexp = _described("ldexp", "`x * 2 ** y`, for integers y.")
frexp = _pair("frexp", "The pair of a mantissa m, from 0.5 to below 1 in size, and e: `x == m * 2 ** e`.")
modf = _pair("modf", "The pair of the fractional and the whole part, both with the sign of x.")
