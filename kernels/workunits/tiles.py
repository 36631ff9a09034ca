"""What a tile of a temporal block does first: it finds the orders that concern it. `kernels/tiles.py` has the words."""

from __future__ import annotations

from .. import language

ORDER_WORDS, PLACE_WORDS = 16, 10
RECORD_WORDS, CURSOR_WORDS = 8, 6


@language.function
def clip_orders(orders, count, table, records, rings, t0, t1, t2, z, y, x):
    """Write a record for each order that meets the tile (t0, t1, t2), whose first corner is (z, y, x).

    Returns the words of the records, and the first and the last front at which one of them runs.
    """
    at = 0
    to = 0
    first = 1 << 62
    last = -first
    for _ in range(count):
        arrays = orders[at + 2]
        z0 = max(orders[at + 4], z + orders[at + 10])
        z1 = min(orders[at + 5], z + orders[at + 11])
        y0 = max(orders[at + 6], y + orders[at + 12])
        y1 = min(orders[at + 7], y + orders[at + 13])
        x0 = max(orders[at + 8], x + orders[at + 14])
        x1 = min(orders[at + 9], x + orders[at + 15])
        if z0 < z1 and y0 < y1 and x0 < x1:
            for word in range(4):
                records[to + word] = orders[at + word]
            records[to + 4] = z0
            records[to + 5] = z1
            records[to + 6] = y1 - y0
            records[to + 7] = x1 - x0
            first = min(first, z0 + orders[at + 1])
            last = max(last, z1 + orders[at + 1])
            to += RECORD_WORDS
            for place in range(at + ORDER_WORDS, at + ORDER_WORDS + arrays * PLACE_WORDS, PLACE_WORDS):
                plane = orders[place + 2]
                rows = orders[place + 8]
                start = table[orders[place]] + orders[place + 1] + y0 * orders[place + 3] + x0 * orders[place + 4]
                start += t0 * orders[place + 5] + t1 * orders[place + 6] + t2 * orders[place + 7]
                if rows:
                    start += rings
                records[to] = start + plane * ((z0 + orders[place + 9]) % rows if rows else z0)
                records[to + 1] = plane
                records[to + 2] = orders[place + 3]
                records[to + 3] = orders[place + 4]
                records[to + 4] = start + plane * rows
                records[to + 5] = plane * rows
                to += CURSOR_WORDS
        at += ORDER_WORDS + arrays * PLACE_WORDS
    return to, first, last
