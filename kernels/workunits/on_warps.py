"""Workunits for a GPU alone, in which 32 neighbouring items, the lanes of a warp, work together.

A warp takes a tile of 1,024 elements, 32 neighbours at a time. Loads come in batches, so that they overlap.
"""

from __future__ import annotations

from .. import language
from .depositing import POINT_BITS

LANES, TILE_BITS, DIGIT_BITS = 32, 10, 8


@language.function
def _sum_before(value, lane):
    """Of the values of the earlier lanes."""
    total = value
    for step in pk.unrolled(5):
        other = pk.shuffle(total, lane - (1 << step))
        if lane >= 1 << step:
            total += other
    return total - value


@language.function
def _earlier(lanes, lane):
    """How many of these lanes, a bit for each, come before `lane`."""
    return pk.int32(pk.bitwise_count(pk.uint32(lanes) & pk.uint32((1 << lane) - 1)))


@language.workunit
def add_up_rows(item, counts, totals, length, size):
    """A warp replaces each count in its row by the sum of those before it. The last row may be short."""
    lane = item & 31
    row = item >> 5
    stop = min(row * length + length, size)
    held: list[pk.int64] = pk.empty(8)
    total = 0
    for first in range(row * length, stop, 256):
        for k in pk.unrolled(8):
            held[k] = counts[first + 32 * k + lane] if first + 32 * k + lane < stop else 0
        for k in pk.unrolled(8):
            before = _sum_before(held[k], lane)
            if first + 32 * k + lane < stop:
                counts[first + 32 * k + lane] = total + before
            total += pk.shuffle(before + held[k], 31)
    if lane == 0:
        totals[row] = total


@language.function
def _agreeing(votes, number, bit):
    """Of the `votes` of all lanes on one bit, the lanes that have it as `number` does."""
    return votes if (number >> bit) & 1 else ~votes


@language.workunit
def sort_by_digit(item, target, source, counts, totals, size, tiles, shift, moving):
    """One pass of a stable sort of entries. The first pass reads bare places.

    It counts each digit in each tile, or, once `add_up_rows` has been through those counts, is `moving` the entries.
    Of the 256 digits, a lane keeps count of the 8 that leave its own number when divided by 32.
    """
    lane = item & 31
    tile = item >> 5
    seen: list[pk.int32] = pk.empty(8)
    held: list[pk.int64] = pk.empty(8)
    votes: list[pk.uint32] = pk.empty(8)
    smaller = pk.int32(0)
    for high in pk.unrolled(8):
        seen[high] = counts[(32 * high + lane) * tiles + tile] if moving else 0
        held[high] = totals[32 * high + lane] if moving else 0
    if moving:
        for high in pk.unrolled(8):
            before = _sum_before(pk.int32(held[high]), lane)
            seen[high] += smaller + before
            smaller += pk.shuffle(before + pk.int32(held[high]), 31)
    for first in range(tile << TILE_BITS, min((tile + 1) << TILE_BITS, size), 256):
        for k in pk.unrolled(8):
            held[k] = source[min(first + 32 * k + lane, size - 1)]
        for k in pk.unrolled(8):
            point = first + 32 * k + lane
            entry = (held[k] << POINT_BITS) | point if shift == POINT_BITS else held[k]
            digit = pk.int32(entry >> shift) & 255
            present = pk.ballot(point < size)
            for bit in pk.unrolled(8):
                votes[bit] = pk.ballot((digit >> bit) & 1)
            if moving:
                equal = present
                slot = pk.int32(0)
                for bit in pk.unrolled(8):
                    equal &= _agreeing(votes[bit], digit, bit)
                for high in pk.unrolled(8):
                    offered = pk.shuffle(seen[high], digit & 31)
                    slot = offered if digit >> 5 == high else slot
                if point < size:
                    target[slot + _earlier(equal, lane)] = entry
            for bit in pk.unrolled(5):
                present &= _agreeing(votes[bit], lane, bit)
            for high in pk.unrolled(8):
                own = present
                for bit in pk.unrolled(3):
                    own &= _agreeing(votes[5 + bit], high, bit)
                seen[high] += pk.bitwise_count(own)
    if not moving:
        for high in pk.unrolled(8):
            counts[(32 * high + lane) * tiles + tile] = seen[high]


@language.workunit
def note_marks(item, notes, counts, marks, size):
    """A note has a bit for each of 32 marks, and above those the count of the tile's earlier marks."""
    lane = item & 31
    first = (item >> 5 << TILE_BITS) + lane
    held: list[pk.uint8] = pk.empty(32)
    for k in pk.unrolled(32):
        held[k] = marks[first + 32 * k] if first + 32 * k < size else 0
    bits = pk.uint32(0)
    for k in pk.unrolled(32):
        votes = pk.ballot(held[k])
        bits = votes if lane == k else bits
    own = pk.int32(pk.bitwise_count(bits))
    before = _sum_before(own, lane)
    notes[item] = (pk.int64(before) << 32) | pk.int64(bits)
    if lane == 31:
        counts[item >> 5] = before + own


@language.function
def _slot_of(k, notes, in_row, rows):
    """How many marks come before element k, or -1 if it has none. A row is 1,024 tiles."""
    note = notes[k >> 5]
    row = k >> 2 * TILE_BITS
    before = (rows[row] if row else 0) + in_row[k >> TILE_BITS] + (note >> 32) + _earlier(note, k & 31)
    return before if (note >> (k & 31)) & 1 else -1


@language.workunit
def keep_noted(item, target, notes, in_row, rows, size, source):
    """An item takes 4 elements of a tile."""
    first = (item >> 8 << TILE_BITS) + (item & 255)
    slots: list[pk.int64] = pk.empty(4)
    held = [source[0]] * 4
    for k in pk.unrolled(4):
        slots[k] = _slot_of(first + 256 * k, notes, in_row, rows)
        held[k] = source[min(first + 256 * k, size - 1)]
    for k in pk.unrolled(4):
        if slots[k] >= 0:
            target[slots[k]] = held[k]


@language.workunit
def list_noted(item, target, notes, in_row, rows, origin):
    first = (item >> 8 << TILE_BITS) + (item & 255)
    slots: list[pk.int64] = pk.empty(4)
    for k in pk.unrolled(4):
        slots[k] = _slot_of(first + 256 * k, notes, in_row, rows)
    for k in pk.unrolled(4):
        if slots[k] >= 0:
            target[slots[k]] = origin + first + 256 * k
