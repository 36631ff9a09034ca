"""Workunits that take rows to listed places on a GPU, where each element of a row has a thread of its own.

An entry is a place, with the number of its point in the low bits. Sorted entries fall into groups of equal places, each
in the order of its points.

A geometry is three lists of axes, with an extent and a stride for each: the `along` axes of a row among the dense
values, the same in the spread target, and then the target's `indexed` axes.
"""

from __future__ import annotations

from functools import cache

from .. import language
from .joins import joining

POINT_BITS = 21  # the values of so many points stay in the cache, where reading them out of order is cheap
_POINT = (1 << POINT_BITS) - 1


@language.function
def _offset(position, geometry, first, axes):
    """Of a row-major position in so many axes of the geometry, from the `first` on."""
    offset = 0
    for axis in range(first + axes - 1, first, -1):
        above = pk.quotient(position, geometry[2 * axis])
        offset += (position - above * geometry[2 * axis]) * geometry[2 * axis + 1]
        position = above
    return offset + position * geometry[2 * first + 1]


@language.function
def _locate(item, count, inner, geometry, along):
    """Which of `count` rows an item serves, and its element's offset on either side. `inner` elements vary faster."""
    if along == 0:
        return item, 0, 0
    above = pk.quotient(item, inner)
    outer = pk.quotient(above, count)
    element = outer * inner + item - above * inner
    return above - outer * count, _offset(element, geometry, 0, along), _offset(element, geometry, along, along)


@cache
def spreader(adds):
    """The workunit that stores rows, or adds them, in no particular order."""

    @language.workunit
    def store_rows(item, spread, dense, near, geometry, along, indexed, inner, count, places):
        point, here, there = _locate(item, count, inner, geometry, along)
        spread[there + _offset(places[point], geometry, 2 * along, indexed)] = dense[here + point * near]

    @language.workunit
    def add_rows(item, spread, dense, near, geometry, along, indexed, inner, count, places):
        point, here, there = _locate(item, count, inner, geometry, along)
        there += _offset(places[point], geometry, 2 * along, indexed)
        pk.atomic_add(spread, [there], dense[here + point * near])

    return add_rows if adds else store_rows


@language.workunit
def sort_by_comparing(point, entries, places, count):
    """For few points: each counts those that come before it."""
    entry = (places[point] << POINT_BITS) | point
    slot = 0
    for other in pk.simd(count):
        slot += ((places[other] << POINT_BITS) | other) < entry
    entries[slot] = entry


@language.workunit
def find_groups(group, starts, entries, count, by_place):
    """There is a group for each place, or else for each entry. Then only the first of equal places has any entries."""
    low = 0
    width = count if by_place else 0
    bound = group << POINT_BITS
    if group > 0 and not by_place:
        low = group
        bound = (entries[group - 1] | _POINT) + 1
        while low + width < count and entries[low + width] < bound:
            width = min(2 * width + 1, count - low)
    while width > 0:
        half = width >> 1
        low += (entries[low + half] < bound) * (width - half)
        width = half
    starts[group] = low


@cache
def folder(name, dtype):
    """The workunit that joins the rows of each group into their place, one after the other, or stores the last."""
    combine = joining(name, dtype)
    only_last = name is None

    @language.workunit
    def fold(item, spread, dense, near, geometry, along, indexed, inner, groups, entries, starts):
        group, here, there = _locate(item, groups, inner, geometry, along)
        stop = pk.int64(starts[group + 1])
        slot = pk.int64(starts[group])
        if slot == stop:
            return
        there += _offset(entries[slot] >> POINT_BITS, geometry, 2 * along, indexed)
        slot = stop - 1 if only_last else slot
        total = spread[there]
        while slot + 16 <= stop:
            for k in pk.unrolled(16):
                total = combine(total, dense[here + (entries[slot + k] & _POINT) * near])
            slot += 16
        for k in pk.simd(stop - slot):
            total = combine(total, dense[here + (entries[slot + k] & _POINT) * near])
        spread[there] = total

    return fold


@cache
def warp_folder(name, dtype):
    """The same for long groups. A warp of 32 items fetches a group's values together, and each of them joins all."""
    combine = joining(name, dtype)

    @language.workunit
    def fold_in_warps(item, spread, dense, near, geometry, along, indexed, inner, groups, entries, starts):
        group, here, there = _locate(item >> 5, groups, inner, geometry, along)
        start = pk.int64(starts[group])
        stop = pk.int64(starts[group + 1])
        if start == stop:
            return
        there += _offset(entries[start] >> POINT_BITS, geometry, 2 * along, indexed)
        total = spread[there]
        held = [dense[here]] * 8
        for first in range(start, stop, 256):
            for k in pk.unrolled(8):
                held[k] = dense[here + (entries[min(first + 32 * k + (item & 31), stop - 1)] & _POINT) * near]
            for k in pk.unrolled(8):
                if first + 32 * k + 32 <= stop:
                    for lane in pk.unrolled(32):
                        total = combine(total, pk.shuffle(held[k], lane))
                else:
                    for lane in range(stop - first - 32 * k):
                        total = combine(total, pk.shuffle(held[k], lane))
        if item & 31 == 0:
            spread[there] = total

    return fold_in_warps


@language.workunit
def clear(item, sums, items, size):
    for k in range(item, size, items):
        sums[k] = 0


@language.workunit
def tally_in_turns(item, sums, bins, copies, indices, weights, weighted, items, total):
    """The items take the points in turns, and share `copies` of the sums, a power of two.

    Atomics also serve an item that has its copy to itself: they keep their order, and it need not wait for them.
    """
    own = (item & (copies - 1)) * bins
    places: list[pk.int64] = pk.empty(8)
    terms = [weights[0]] * 8
    for first in range(item, total, 8 * items):
        for k in pk.unrolled(8):
            point = min(first + k * items, total - 1)
            places[k] = indices[point]
            terms[k] = weights[point] if weighted else 1
        for k in pk.unrolled(8):
            if first + k * items < total:
                pk.atomic_add(sums, [own + places[k]], terms[k])
