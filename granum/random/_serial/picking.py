"""NumPy's permutations and samples, worked out on sharded arrays."""

import operator
from math import prod
from typing import Any

import numpy

from ..._core.array import ndarray
from ..._core.convert import as_array
from ..._core.forms import as_shape
from ..._core.handle import is_array
from ..._numpy.creation import arange, empty
from ..._numpy.records.array import Records
from ..._numpy.selection import take
from ..._numpy.shapes import concatenate
from ..._numpy.sorting import argsort, searchsorted, sort
from ..._numpy.ufuncs import where
from ...comms.geometry.layouts import Box
from ...kernels.operations import INT64
from ...kernels.policy import limits
from ...runtime.graph import agreement
from .._picking import checked_chances, count_to_choose_from, holds_no_numbers
from .drawing import Stream, elementwise, fits_slab, in_slabs, on_host, taken_over


def _firsts(ordered: ndarray) -> ndarray:
    """Where a sorted vector takes a new value."""
    return concatenate([as_array([True]), ordered[1:] != ordered[:-1]])


def _order(stream: Stream, count: int) -> Any:
    """NumPy's `permutation(count)`: from the last place down, step i swaps place i with a random place up to it.

    Step i leaves in place i what its partner holds then: what the last earlier step with that partner put there, or
    else the partner's own number. That earlier step in turn put there what its own place held, and so on. These chains
    are about log(count) long, and all of them are followed at once, by doubling.
    """
    if limits.alone or fits_slab(count):
        return taken_over(stream.permutation(count))

    def partners_of(box: Box) -> Any:
        return stream.randint(count - numpy.arange(box[0].start, box[0].stop))

    partners = in_slabs(stream, (count,), partners_of, count)[::-1]
    steps = argsort(partners, kind="stable")  # those of one partner lie together, each before the one that it follows
    partners = partners[steps]
    firsts = _firsts(partners)
    held = arange(count)  # by each place, when its step comes
    held[partners[firsts]] = steps[firsts]
    while ((further := held[held]) != held).any():
        held = further
    partners[:-1] = where(firsts[1:], partners[:-1], held[steps[1:]])
    order = empty(count, INT64)
    order[steps] = partners
    return order


def permutation(stream: Stream, x: Any) -> Any:
    if isinstance(x, int | numpy.integer):
        return _order(stream, max(operator.index(x), 0))
    if isinstance(x, Records):
        return x[_order(stream, len(x))]
    if holds_no_numbers(x):
        return stream.permutation(x)
    array = as_array(x)
    if not array.ndim:
        raise IndexError("x must be an integer or at least 1-dimensional")
    return array[_order(stream, len(array))]


def shuffle(stream: Stream, x: Any) -> None:
    if isinstance(x, Records):
        x[...] = permutation(stream, x)
    elif not is_array(x):
        stream.shuffle(x)
    elif not x._writeable:
        raise ValueError("array is read-only")
    else:
        x[...] = x[_order(stream, len(x))]


def _places_by(stream: Stream, chances: ndarray, shape: Any) -> ndarray:
    """The chances are summed one after the other, as in NumPy, or a draw near a boundary might fall on its far side."""
    total = 0.0

    def running(box: Box) -> Any:
        nonlocal total
        part = chances[box[0].start : box[0].stop].to_numpy()
        agreement.require(part)
        part[0] += total
        total = numpy.cumsum(part, out=part)[-1]
        return part

    ends = in_slabs(stream, chances.shape, running, ())
    return searchsorted(ends / total, elementwise(stream, "random_sample", shape), side="right")


def _distinct_by(stream: Stream, chances: ndarray, size: int) -> ndarray:
    """Each round draws as many as are missing, and keeps the first of each."""
    if (chances > 0).sum() < size:
        raise ValueError("Fewer non-zero entries in p than size")
    chances, found = chances.copy(), empty(0, INT64)
    while missing := size - len(found):
        places = _places_by(stream, chances, missing)
        order = argsort(places, kind="stable")
        new = places[sort(order[_firsts(places[order])])]
        chances[new] = 0
        found = concatenate([found, new])
    return found


def choice(stream: Stream, a: Any, size: Any, replace: bool, p: Any) -> Any:
    if holds_no_numbers(a):
        return stream.choice(a, size, replace, on_host(p))
    population, shape = a if is_array(a) else numpy.asarray(a), () if size is None else as_shape(size)
    if population.ndim > 1:
        raise ValueError("a must be 1-dimensional")
    count = count_to_choose_from(population, 0, shape, replace)
    if fits_slab(prod(shape)) and (fits_slab(count) or (replace and p is None)):
        places = taken_over(stream.choice(count, size, replace, on_host(p)))
    else:
        if p is None and replace:
            places = elementwise(stream, "randint", shape, count)
        elif p is None:
            places = _order(stream, count)[: prod(shape)].copy()
        elif replace:
            places = _places_by(stream, checked_chances(p, count), shape or 1)
        else:
            places = _distinct_by(stream, checked_chances(p, count), prod(shape))
        places = int(places[0]) if size is None else places.reshape(shape)
    if not population.ndim:
        return places
    return population[places] if size is None else take(as_array(population), places)
