"""Workunits that make compressed rows, each with ascending and distinct columns.

Those that take `filling` run twice. First they count the entries of row r into `starts[r + 1]`, and once the counts
have been added up, they write the entries.
"""

from __future__ import annotations

from .. import language


@language.function
def _sort_pairs(keys, tags, begin, end):
    """Shell's sort of a stretch by its keys, which needs no room. Short rows get a plain insertion sort."""
    ordered = begin + 1
    while ordered < end and keys[ordered - 1] <= keys[ordered]:
        ordered += 1
    gap = 1 if ordered < end else 0
    while 0 < 12 * gap < end - begin - 24:
        gap = 3 * gap + 1
    while gap > 0:
        for k in range(begin + gap, end):
            key = keys[k]
            tag = tags[k]
            at = k
            while at - gap >= begin and keys[at - gap] > key:
                keys[at] = keys[at - gap]
                tags[at] = tags[at - gap]
                at -= gap
            keys[at] = key
            tags[at] = tag
        gap = pk.quotient(gap, 3)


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
    for k in range(chunk * length, min(chunk * length + length, total)):
        row = rows[k] - first_row
        at = starts[row] + tallies[chunk * count + row]
        tallies[chunk * count + row] += 1
        dealt[at] = columns[k]
        order[at] = k


@language.workunit
def sort_rows(row, distinct, columns, order, starts):
    begin, end = starts[row], starts[row + 1]
    _sort_pairs(columns, order, begin, end)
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
    size,
    hashed,
    count,
    run,
    filling,
):
    """Gustavson's product. An item has a table of `size` slots: one for each column, or a power of two if `hashed`.

    A slot's mark is the number of its entry, so the marks of earlier rows are known by being too low.
    """
    table = item * size
    for slot in range(table, table + size):
        marks[slot] = -1
    first = item * run
    origin = starts[first] if filling else 0
    found = 0
    for row in range(first, min(first + run, count)):
        earlier = found
        for a in range(a_starts[row], a_starts[row + 1]):
            begin, end = b_starts[a_places[a]], b_starts[a_places[a] + 1]
            factor = a_values[a]
            for b in range(begin, end):
                column = b_columns[b]
                slot = table + column
                if hashed:
                    slot = table + ((pk.int64(column) * 0x2545F4914F6CDD1D >> 24) & (size - 1))
                    while marks[slot] >= earlier and keys[slot] != column:
                        slot = table + ((slot - table + 1) & (size - 1))
                    keys[slot] = column
                mark = marks[slot]
                if not filling:
                    marks[slot] = earlier
                    found += mark < earlier
                elif mark < earlier:
                    marks[slot] = found
                    columns[origin + found] = column
                    values[origin + found] = factor * b_values[b]
                    found += 1
                else:
                    values[origin + mark] += factor * b_values[b]
        if filling:
            _sort_pairs(columns, values, origin + earlier, origin + found)
        else:
            starts[row + 1] = found - earlier
