"""Workunits that move elements by lists of places.

A geometry has three numbers for each axis: its extent, its stride on the dense side, and its stride on the spread
side. An item is a run of elements along the last axis.
"""

from __future__ import annotations

from functools import cache

from .. import language
from .joins import joining


@language.workunit
def copy_rows(item, dense, spread, places, geometry, last, listed, run, runs, dense_origin, spread_origin, outward):
    """Along the axis `listed`, dense index k is spread index places[k]."""
    rest = pk.quotient(item, runs)
    begin = (item - rest * runs) * run
    end = min(begin + run, geometry[3 * last])
    here = dense_origin
    there = spread_origin
    for axis in range(last - 1, -1, -1):
        above = pk.quotient(rest, geometry[3 * axis]) if axis > 0 else 0
        k = rest - above * geometry[3 * axis]
        rest = above
        here += k * geometry[3 * axis + 1]
        there += (places[k] if axis == listed else k) * geometry[3 * axis + 2]
    near = geometry[3 * last + 1]
    far = geometry[3 * last + 2]
    if listed == last and outward:
        for k in range(begin, end):
            spread[there + places[k] * far] = dense[here + k * near]
    elif listed == last:
        for k in range(begin, end):
            dense[here + k * near] = spread[there + places[k] * far]
    elif outward:
        for k in range(begin, end):
            spread[there + k * far] = dense[here + k * near]
    elif near == 1 and far == 1:
        for k in range(begin, end):
            dense[here + k] = spread[there + k]
    else:
        for k in range(begin, end):
            dense[here + k * near] = spread[there + k * far]


@cache
def updater(name):
    """The workunit that joins dense elements into spread ones by an operation of the table, or replaces them.

    Equal places are served by one item, in their order. Axis 0 of the geometry is the listed one, and counts `lanes`
    classes of places.
    """
    combine = joining(name)

    @language.workunit
    def update(item, dense, spread, places, geometry, last, run, runs, spread_origin, count, lanes):
        group = pk.quotient(item, runs)
        begin = (item - group * runs) * run
        end = min(begin + run, geometry[3 * last])
        here = 0
        there = spread_origin
        for axis in range(last - 1, 0, -1):
            above = pk.quotient(group, geometry[3 * axis])
            here += (group - above * geometry[3 * axis]) * geometry[3 * axis + 1]
            there += (group - above * geometry[3 * axis]) * geometry[3 * axis + 2]
            group = above
        near = geometry[3 * last + 1]
        far = geometry[3 * last + 2]
        for point in range(count):
            if lanes == 1 or (places[point] >> 3) & (lanes - 1) == group:
                source = here + point * geometry[1]
                target = there + places[point] * geometry[2]
                for k in range(begin, end):
                    spread[target + k * far] = combine(spread[target + k * far], dense[source + k * near])

    return update


@cache
def depositor(name):
    """The same as `updater` for rows of one element: item `lane` serves its class of places."""
    combine = joining(name)

    @language.workunit
    def deposit(lane, dense, spread, places, near, far, origin, count, lanes):
        if lanes == 1:
            for point in range(count):
                target = origin + places[point] * far
                spread[target] = combine(spread[target], dense[point * near])
            return
        own: list[pk.int64] = pk.empty(512)
        for first in range(0, count, 512):
            found = 0
            # Listing the lane's points first spares a branch that cannot be predicted.
            for point in range(first, min(first + 512, count)):
                own[found] = point
                found += (places[point] >> 9) & (lanes - 1) == lane
            for k in range(found):
                target = origin + places[own[k]] * far
                spread[target] = combine(spread[target], dense[own[k] * near])

    return deposit


@language.workunit
def take(item, target, source, places):
    target[item] = source[places[item]]


@language.workunit
def find_offsets(item, offsets, flat, axes, count):
    """Row-major indices as offsets in memory. `axes` has an extent and a stride for each axis."""
    rest = flat[item]
    offset = 0
    for axis in range(count - 1, 0, -1):
        above = pk.quotient(rest, axes[2 * axis])
        offset += (rest - above * axes[2 * axis]) * axes[2 * axis + 1]
        rest = above
    offsets[item] = offset + rest * axes[1]


@language.workunit
def find_owners(item, owners, flat, axes, count, home):
    """`axes` has, from the last axis to the first: the extent, the count of blocks, their starts, their owners."""
    rest = flat[item]
    owner = home
    at = 0
    for axis in range(count - 1, -1, -1):
        above = pk.quotient(rest, axes[at]) if axis > 0 else 0
        index = rest - above * axes[at]
        rest = above
        blocks = axes[at + 1]
        block = 0
        width = blocks
        while width > 1:
            half = width >> 1
            block += half * (axes[at + 2 + block + half] <= index)
            width -= half
        owner += axes[at + 2 + blocks + block]
        at += 2 + 2 * blocks
    owners[item] = owner


@language.workunit
def count_owners(chunk, counts, width, owners, length, total):
    for owner in range(width):
        counts[chunk * width + owner] = 0
    for k in range(chunk * length, min(chunk * length + length, total)):
        counts[chunk * width + owners[k]] += 1


@language.workunit
def add_up_tallies(item, tallies, totals, width, length, count, carrying):
    """First the total of each stretch of rows, then the running sums with the earlier stretches' totals carried in."""
    stretch = item // width
    column = item - stretch * width
    total = 0
    if carrying:
        for earlier in range(stretch):
            total += totals[earlier * width + column]
    for row in range(stretch * length, min(stretch * length + length, count)):
        total += tallies[row * width + column]
        if carrying:
            tallies[row * width + column] = total
    if not carrying:
        totals[item] = total


@language.workunit
def owners_to_slots(chunk, ends, firsts, width, owners, length, total):
    for k in range(min(chunk * length + length, total) - 1, chunk * length - 1, -1):
        owner = owners[k]
        ends[chunk * width + owner] -= 1
        owners[k] = firsts[owner] + ends[chunk * width + owner]


@language.workunit
def count_marks(chunk, counts, marks, length, total):
    count = 0
    for k in range(chunk * length, min(chunk * length + length, total)):
        count += marks[k] != 0
    counts[chunk + 1] = count
    if chunk == 0:
        counts[0] = 0


@language.function
def _marks_among_64(marks, first):
    count = pk.uint8(0)
    for k in range(64):
        count += pk.uint8(marks[first + k] != 0)
    return count


# Marks often come in runs, so below `blocked` both workunits look at 64 at a time. Elsewhere they store every element
# and advance past the marked ones, which spares a branch that cannot be predicted.
@language.workunit
def keep_marked(chunk, target, starts, marks, length, blocked, source):
    at = starts[chunk]
    stop = starts[chunk + 1]
    k = chunk * length
    while k + 64 <= blocked:
        count = _marks_among_64(marks, k)
        if at + count >= stop:
            break
        if count == 64:
            for step in pk.simd(64):
                target[at + step] = source[k + step]
            at += 64
        elif count > 0:
            for step in range(64):
                target[at] = source[k + step]
                at += marks[k + step] != 0
        k += 64
    while at < stop:
        target[at] = source[k]
        at += marks[k] != 0
        k += 1


@language.workunit
def list_marked(chunk, target, starts, marks, length, blocked, first):
    at = starts[chunk]
    stop = starts[chunk + 1]
    k = chunk * length
    while k + 64 <= blocked:
        count = _marks_among_64(marks, k)
        if at + count >= stop:
            break
        if count > 0:
            for step in range(64):
                target[at] = first + k + step
                at += marks[k + step] != 0
        k += 64
    while at < stop:
        target[at] = first + k
        at += marks[k] != 0
        k += 1
