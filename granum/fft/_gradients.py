"""The rules of the transforms. Their matrices are symmetric, so the transpose of each is itself."""

from collections.abc import Sequence
from typing import Any

from .._core.array import ndarray
from .._core.elementwise import apply
from .._core.rules import Call, rule
from .._numpy.creation import arange
from ..kernels.spaces.vendor import Kind
from ._planned import TRANSFORM
from ._stages import resized
from ._transforms import _OPPOSITE, Plan, _complex_node, _from_real, _to_real, transform


def _as_operand(array: ndarray, call: Call) -> list[Any]:
    """What was cropped gets zeros, and what was padded is cropped."""
    for axis, extent in enumerate(call.operands[0].shape):
        array = array if array.shape[axis] == extent else resized(array, axis, extent)
    return [array]


def _is_plain(plan: Plan, *_: Any) -> bool:
    return len(dict(plan)) == len(plan)


def _counts(array: ndarray, axis: int, n: int) -> ndarray:
    """How often each frequency of a half spectrum stands in the whole one."""
    k = arange(n // 2 + 1)
    counts = apply("where", (k == 0) | (2 * k == n), 1.0, 2.0).astype(array.dtype.char.lower())
    return counts[(..., *[None] * (array.ndim - axis - 1))]


@rule(_complex_node, {0: ()}, _is_plain)
def _of_complex(call: Call) -> list[Any]:
    plan, inverse, norm = call.arguments
    return _as_operand(transform(Kind.INVERSE if inverse else Kind.FORWARD, call.cotangent, plan, norm), call)


@rule(_from_real, {0: ()}, _is_plain)
def _of_real(call: Call) -> list[Any]:
    (plan, norm), spectrum = call.arguments, call.cotangent
    halved = spectrum.conj() * (1 / _counts(spectrum, *plan[-1]))
    return _as_operand(transform(Kind.TO_REAL, halved, plan, _OPPOSITE[norm]), call)


@rule(_to_real, {0: ()}, _is_plain)
def _of_inverse_real(call: Call) -> list[Any]:
    plan, norm = call.arguments
    spectrum = transform(Kind.FROM_REAL, call.cotangent, plan, _OPPOSITE[norm])
    return _as_operand(spectrum.conj() * _counts(spectrum, *plan[-1]), call)


@rule(TRANSFORM, {0: ()})
def _of_planned(call: Call) -> Sequence[Any]:
    """But for a transform to real points, the scaling is an operation of its own."""
    (planned,) = call.arguments
    plan, inverse = tuple(zip(planned.axes, planned.lengths)), planned.kind is Kind.INVERSE
    if planned.kind is Kind.TO_REAL:
        return _of_inverse_real(call._replace(arguments=(plan, planned.norm)))
    if planned.kind is Kind.FROM_REAL:
        return _of_real(call._replace(arguments=(plan, "backward")))
    return _of_complex(call._replace(arguments=(plan, inverse, "forward" if inverse else "backward")))
