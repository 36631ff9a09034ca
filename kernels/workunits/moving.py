"""Moving sums and means that skip NaN, in a time that does not grow with the window.

The axis is cut into blocks as long as the window. A window is the end of one block and the start of the next, so no
value is ever subtracted: an infinity or a huge value leaves no trace behind it.
"""

from __future__ import annotations

from .. import language

# The axis has EXTENT places of INNER elements, of which an item takes LANES. A window begins BEFORE its place.
EXTENT, INNER, WINDOW, BEFORE, LEAST, MEAN = range(6)
LANES = 512  # the lengths of the lists below follow from it


def _add(totals, counts, lanes, source, at):
    for i in pk.simd(lanes):
        value = pk.float64(source[at + i])
        totals[i] += value if value == value else 0.0
        counts[i] += 1.0 if value == value else 0.0


@language.workunit
def moving_block(item, target, source, plan):
    """For a CPU: an item is a block of neighbouring lines."""
    totals: list[float] = pk.empty(512)
    counts: list[float] = pk.empty(512)
    extent, inner, window, before = plan[EXTENT], plan[INNER], plan[WINDOW], plan[BEFORE]
    tiles, blocks = pk.quotient(inner + LANES - 1, LANES), pk.quotient(extent + window - 1, window)
    row = pk.quotient(item, tiles)
    outer = pk.quotient(row, blocks)
    start, lane = (row - outer * blocks) * window, (item - row * tiles) * LANES
    lanes, origin = min(inner - lane, LANES), outer * extent * inner + lane
    least, mean = pk.float64(plan[LEAST]), plan[MEAN] != 0
    for i in pk.simd(lanes):
        totals[i] = 0.0
        counts[i] = 0.0
    for place in range(start + window - 1, start - 1, -1):
        if 0 <= place - before < extent:
            _add(totals, counts, lanes, source, origin + (place - before) * inner)
        if place < extent:
            for i in pk.simd(lanes):
                target[origin + place * inner + i] = totals[i]
    for i in pk.simd(lanes):
        totals[i] = 0.0
    for place in range(start, min(start + window, extent)):
        to, leaving = origin + place * inner, place - before
        for i in pk.simd(lanes):
            total = (target[to + i] + totals[i]) / (counts[i] if mean else 1.0)
            target[to + i] = total if counts[i] >= least else pk.nan
        if leaving + window < extent:
            _add(totals, counts, lanes, source, origin + (leaving + window) * inner)
        if leaving >= 0:
            for i in pk.simd(lanes):
                value = source[origin + leaving * inner + i]
                counts[i] -= 1.0 if value == value else 0.0
