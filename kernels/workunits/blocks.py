"""Workunits on the local blocks of matrices. An item is a run of neighbouring elements: many on a CPU, one on a GPU."""

from __future__ import annotations

from .. import language


@language.workunit
def copy_block(item, target, source, add, run, runs, n1, n2, n3, t0, t1, t2, t3, s0, s1, s2, s3):
    """Four axes with the extents n, and the strides t in the target and s in the source."""
    row = pk.quotient(item, runs)
    plane = pk.quotient(row, n2)
    i0 = pk.quotient(plane, n1)
    i1 = plane - i0 * n1
    i2 = row - plane * n2
    to = i0 * t0 + i1 * t1 + i2 * t2
    at = i0 * s0 + i1 * s1 + i2 * s2
    first = (item - row * runs) * run
    last = first + run if first + run < n3 else n3
    if add:
        for i in range(first, last):
            target[to + i * t3] += source[at + i * s3]
    elif t3 == 1 and s3 == 1:
        for i in range(first, last):
            target[to + i] = source[at + i]
    else:
        for i in range(first, last):
            target[to + i * t3] = source[at + i * s3]


@language.workunit
def swap_rows(item, rows, pivots, count, width, run):
    """Exchange row k with row `pivots[k]`, for each k in turn."""
    first = item * run
    last = first + run if first + run < width else width
    for k in range(count):
        other = pivots[k]
        if other != k:
            for column in range(first, last):
                kept = rows[k * width + column]
                rows[k * width + column] = rows[other * width + column]
                rows[other * width + column] = kept
