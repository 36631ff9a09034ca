"""Workunits that make compressed rows, each with ascending and distinct columns.

Those that take `filling` run twice. First they count the entries of row r into `starts[r + 1]`, and once the counts
have been added up, they write the entries.
"""

from __future__ import annotations

from .. import language

_AHEAD = 16  # triplets between a prefetch and its use


@language.function
def _sort_by_ranks(keys, first_key, tags, first_tag, count):
    """Up to 32 keys of 31 bits. Each goes to the count of those before it, which vectors find without a branch."""
    old_keys: list[pk.int32] = [0] * 32
    old_tags: list[pk.int64] = pk.empty(32)
    ranks: list[pk.int32] = [0] * 32
    for k in range(count):
        old_keys[k] = keys[first_key + k]
        old_tags[k] = tags[first_tag + k]
    for k in range(count):
        key, place = old_keys[k], pk.int32(k)
        for other in pk.simd(32):
            ranks[other] += pk.int32(key - pk.int32(place < pk.int32(other)) < old_keys[other])
    for k in range(count):
        keys[first_key + ranks[k]] = old_keys[k]
        tags[first_tag + ranks[k]] = old_tags[k]


@language.function
def _sort_by_gaps(keys, first_key, tags, first_tag, count):
    """Shell's sort, which needs no room."""
    gap = 1
    while 12 * gap < count - 24:
        gap = 3 * gap + 1
    while gap > 0:
        for k in range(gap, count):
            key, tag = keys[first_key + k], tags[first_tag + k]
            at = k
            while at >= gap and keys[first_key + at - gap] > key:
                keys[first_key + at] = keys[first_key + at - gap]
                tags[first_tag + at] = tags[first_tag + at - gap]
                at -= gap
            keys[first_key + at] = key
            tags[first_tag + at] = tag
        gap = pk.quotient(gap, 3)


@language.function
def _sort_pairs(keys, first_key, tags, first_tag, count):
    """So many columns, each with an integer."""
    descents, bits = 0, 0
    for k in range(first_key + 1, first_key + count):
        descents += keys[k - 1] > keys[k]
        bits |= keys[k - 1] | keys[k]
    if descents and count <= 32 and bits < 1 << 31:
        _sort_by_ranks(keys, first_key, tags, first_tag, count)
    elif descents:
        _sort_by_gaps(keys, first_key, tags, first_tag, count)


@language.workunit
def tally_rows(chunk, tallies, rows, first_row, count, length, total):
    for row in range(count):
        tallies[chunk * count + row] = 0
    for k in range(chunk * length, min(chunk * length + length, total)):
        tallies[chunk * count + rows[k] - first_row] += 1


@language.workunit
def join_tallies(row, starts, tallies, count, chunks):
    """Each chunk learns where its triplets begin within the row."""
    total = 0
    for chunk in range(chunks):
        own = tallies[chunk * count + row]
        tallies[chunk * count + row] = total
        total += own
    starts[row + 1] = total


@language.workunit
def deal_to_rows(chunk, dealt, order, starts, tallies, columns, rows, first_row, count, length, total):
    """A chunk's tallies become the places of its next triplets."""
    for row in range(count):
        tallies[chunk * count + row] += starts[row]
    places = chunk * count - first_row
    for k in range(chunk * length, min(chunk * length + length, total)):
        if k + 2 * _AHEAD < total:
            pk.prefetch(tallies, places + rows[k + 2 * _AHEAD])
            pk.prefetch(dealt, tallies[places + rows[k + _AHEAD]])
            pk.prefetch(order, tallies[places + rows[k + _AHEAD]])
        at = tallies[places + rows[k]]
        tallies[places + rows[k]] = at + 1
        dealt[at] = columns[k]
        order[at] = k


@language.workunit
def sort_rows(row, distinct, columns, order, starts):
    begin, end = starts[row], starts[row + 1]
    _sort_pairs(columns, begin, order, begin, end - begin)
    count = int(begin < end)
    for k in range(begin + 1, end):
        count += columns[k] != columns[k - 1]
    distinct[row + 1] = count


@language.workunit
def merge_duplicates(row, columns, runs, starts, repeated, repeated_starts):
    """Entry e stands for the sorted triplets from `runs[e]` to `runs[e + 1]`."""
    at = starts[row] - 1
    for k in range(repeated_starts[row], repeated_starts[row + 1]):
        at += k == repeated_starts[row] or repeated[k] != repeated[k - 1]
        columns[at] = repeated[k]
        runs[at + 1] = k + 1


@language.workunit
def gather_values(entry, target, values, order, runs, merged):
    """A negative place in `order` gives zero."""
    if merged:
        total = values[order[runs[entry]]]
        for k in range(runs[entry] + 1, runs[entry + 1]):
            total += values[order[k]]
        target[entry] = total
    elif order[entry] >= 0:
        target[entry] = values[order[entry]]
    else:
        target[entry] = 0


@language.workunit
def list_rows(row, rows, starts, first_row):
    for entry in range(starts[row], starts[row + 1]):
        rows[entry] = first_row + row


@language.workunit
def unite_rows(row, starts, columns, from_a, from_b, a_starts, a_columns, b_starts, b_columns, filling):
    a, a_end = a_starts[row], a_starts[row + 1]
    b, b_end = b_starts[row], b_starts[row + 1]
    at = starts[row] if filling else 0
    while a < a_end or b < b_end:
        in_a = a < a_end and (b == b_end or a_columns[a] <= b_columns[b])
        in_b = b < b_end and (a == a_end or b_columns[b] <= a_columns[a])
        if filling:
            columns[at] = a_columns[a] if in_a else b_columns[b]
            from_a[at] = a if in_a else -1
            from_b[at] = b if in_b else -1
        a += in_a
        b += in_b
        at += 1
    if not filling:
        starts[row + 1] = at


@language.workunit
def drop_zeros(row, starts, columns, values, old_starts, old_columns, old_values, filling):
    at = starts[row] if filling else 0
    for entry in range(old_starts[row], old_starts[row + 1]):
        if old_values[entry] != 0:
            if filling:
                columns[at] = old_columns[entry]
                values[at] = old_values[entry]
            at += 1
    if not filling:
        starts[row + 1] = at


@language.workunit
def take_rows(item, starts, columns, values, old_starts, old_columns, old_values, wanted, filling):
    begin, end = old_starts[wanted[item]], old_starts[wanted[item] + 1]
    if filling:
        for k in range(end - begin):
            columns[starts[item] + k] = old_columns[begin + k]
            values[starts[item] + k] = old_values[begin + k]
    else:
        starts[item + 1] = end - begin


@language.workunit
def count_terms(item, most, a_starts, a_places, b_starts, count, run):
    """The most terms that a row of the product has, among the item's rows."""
    largest = 0
    for row in range(item * run, min(item * run + run, count)):
        terms = 0
        for a in range(a_starts[row], a_starts[row + 1]):
            terms += b_starts[a_places[a] + 1] - b_starts[a_places[a]]
        largest = max(largest, terms)
    most[item] = largest


@language.function
def _slot_of(column, row, marks, keys, table, size, hashed):
    """A slot is taken while it is marked with the row at hand."""
    if not hashed:
        return table + column
    slot = table + ((pk.int64(column) * 0x2545F4914F6CDD1D >> 24) & (size - 1))
    while marks[slot] == row and keys[slot] != column:
        slot = table + ((slot - table + 1) & (size - 1))
    keys[slot] = column
    return slot


@language.workunit
def multiply_matrices(
    item,
    starts,
    columns,
    values,
    a_starts,
    a_places,
    a_values,
    b_starts,
    b_columns,
    b_values,
    marks,
    keys,
    sums,
    size,
    hashed,
    taken,
    room,
    count,
    run,
    filling,
):
    """Gustavson's product. An item has a table of `size` slots: one for each column, or a power of two if `hashed`.

    It lists a row's slots in its `room` of `taken`. Nothing branches on whether a slot is new, which is unforeseeable.
    """
    table, listed = item * size, item * room
    for slot in range(table, table + size):
        marks[slot] = -1
        sums[slot] = 0
    for row in range(item * run, min(item * run + run, count)):
        found = 0
        if not filling:
            for a in range(a_starts[row], a_starts[row + 1]):
                for b in range(b_starts[a_places[a]], b_starts[a_places[a] + 1]):
                    slot = _slot_of(b_columns[b], row, marks, keys, table, size, hashed)
                    found += marks[slot] != row
                    marks[slot] = row
            starts[row + 1] = found
            continue
        for a in range(a_starts[row], a_starts[row + 1]):
            factor = a_values[a]
            for b in range(b_starts[a_places[a]], b_starts[a_places[a] + 1]):
                slot = _slot_of(b_columns[b], row, marks, keys, table, size, hashed)
                sums[slot] += factor * b_values[b]
                taken[listed + found] = slot
                found += marks[slot] != row
                marks[slot] = row
        begin = starts[row]
        for k in range(found):
            columns[begin + k] = keys[taken[listed + k]] if hashed else taken[listed + k] - table
        _sort_pairs(columns, begin, taken, listed, found)
        for k in range(found):
            values[begin + k] = sums[taken[listed + k]]
            sums[taken[listed + k]] = 0
