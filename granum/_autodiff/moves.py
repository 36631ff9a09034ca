"""The rules of reading and writing by index arrays. The adjoint of each is the other."""

from math import prod
from typing import Any

from .._core.array import ndarray
from .._core.elementwise import apply
from .._core.index.arrays import Places, gather, scatter
from .._core.namespace import public
from .._core.rules import TARGET, Call, rule
from .._numpy.creation import positions
from ..comms.geometry.views import View
from ..runtime.algorithms.by_indices import GATHER, SCATTER
from ..runtime.algorithms.searching import TALLY

_SIGNS = {"add": 1, "subtract": -1}


def add_taken(table: ndarray, starts: View, distances: ndarray, cotangent: ndarray) -> None:
    """For elements that were read at these distances from those of a view of the table."""
    table = table if table.ndim else table[None]
    places = positions(starts.shape, starts.strides) + distances + starts.offset
    scatter(Places(table, range(table.ndim), places), cotangent, "add")


@rule(GATHER, {0: (1,)})
def _scatter_back(call: Call) -> list[Any]:
    return [lambda source: scatter(Places(source, call.arguments[0], call.values[1]), call.cotangent, "add")]


def _is_last(places: Places) -> ndarray:
    """For each index, whether no later one has the same value."""
    array, axes, flat, _ = places
    numbers = public.arange(flat.size)
    last = Places(public.empty(prod(array.shape[axes.start : axes.stop]), numbers.dtype), range(1), flat)
    scatter(last, numbers)
    return (gather(last) == numbers)[(..., *[None] * (array.ndim - axes.stop))]  # type: ignore[no-any-return]


@rule(SCATTER, {1: (), TARGET: (0,)}, lambda axes, operation, ordered: operation in (None, *_SIGNS))
def _gather_back(call: Call) -> list[Any]:
    axes, operation, _ = call.arguments
    places = Places(call.cotangent, axes, call.values[0])
    found = gather(places) if call.wanted[1] else None
    if operation is not None:
        return [None, found if found is None else found * _SIGNS[operation]]
    scatter(places, public.zeros((), call.cotangent.dtype))
    return [None, found if found is None else apply("where", _is_last(places), found, 0)]


@rule(TALLY, {1: (0,)})
def _to_weights(call: Call) -> list[Any]:
    return [None, gather(Places(call.cotangent, range(1), call.values[0]))]
