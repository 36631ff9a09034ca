"""Gaussian elimination with partial pivoting on many tridiagonal systems, a tile of neighbouring lines to an item.

Each step takes the equation left over from above and the next row. The one with the larger first entry is stored, in
that row's place, and gives the unknown before it; what remains of the other is left over. So a sweep needs only its
own rows and two numbers for each line, in `carry`, and can go on where another rank has stopped.

`tiling` has the numbers named below. Lines are numbered `group * lanes + lane`, and those from `start` to `stop` run.
"""

from __future__ import annotations

from .. import language

ROWS, ROW_STRIDE, LANES, LANE_STRIDE, GROUP_STRIDE, WIDTH, TILES, LINES = range(8)


def _tile(item, tiling, first_tile, start, stop):
    """The first line of an item, the count of its lines, and the offset of its first element."""
    group = pk.quotient(first_tile + item, tiling[TILES])
    lane = (first_tile + item - group * tiling[TILES]) * tiling[WIDTH]
    base = group * tiling[LANES]
    line, end = max(base + lane, start), min(base + min(lane + tiling[WIDTH], tiling[LANES]), stop)
    return line, end - line, group * tiling[GROUP_STRIDE] + (line - base) * tiling[LANE_STRIDE]


def _factor_row(lower, diagonal, upper, second, swapped, singular, carry, line, other, count, first, stride):
    for lane in pk.simd(count):
        at = first + lane * stride
        p, q, a, b, c = carry[line + lane], carry[other + lane], lower[at], diagonal[at], upper[at]
        swap = abs(a) > abs(p)
        pivot = a if swap else p
        factor = (p if swap else a) / pivot
        lower[at], diagonal[at], upper[at], second[at] = factor, pivot, b if swap else q, c if swap else 0
        swapped[at] = swap
        singular[line + lane] |= pivot == 0
        carry[line + lane] = (q if swap else b) - factor * (b if swap else q)
        carry[other + lane] = -factor * c if swap else c


@language.workunit
def factor(item, tiling, first_tile, start, stop, carry, lower, diagonal, upper, second, swapped, singular):
    """In place: `lower` gets the multipliers, and `diagonal`, `upper` and `second` the stored equations."""
    line, count, offset = _tile(item, tiling, first_tile, start, stop)
    other, stride = line + tiling[LINES], tiling[LANE_STRIDE]
    for row in range(tiling[ROWS]):
        at = offset + row * tiling[ROW_STRIDE]
        if stride == 1:
            _factor_row(lower, diagonal, upper, second, swapped, singular, carry, line, other, count, at, 1)
        else:
            _factor_row(lower, diagonal, upper, second, swapped, singular, carry, line, other, count, at, stride)


def _forward_row(x, b, factors, swapped, carry, line, count, first, stride, own, own_stride):
    for lane in pk.simd(count):
        at, mine = first + lane * stride, own + lane * own_stride
        swap, left, given = swapped[mine] != 0, carry[line + lane], b[at]
        stored = given if swap else left
        x[at] = stored
        carry[line + lane] = (left if swap else given) - factors[mine] * stored


@language.workunit
def forward(item, tiling, first_tile, start, stop, carry, x, b, factors, swapped, shared):
    """Do to the right-hand sides what `factor` did to the matrices. If these are `shared`, there is only one."""
    line, count, offset = _tile(item, tiling, first_tile, start, stop)
    stride = tiling[LANE_STRIDE]
    for row in range(tiling[ROWS]):
        at = offset + row * tiling[ROW_STRIDE]
        if shared and stride == 1:
            _forward_row(x, b, factors, swapped, carry, line, count, at, 1, row, 0)
        elif shared:
            _forward_row(x, b, factors, swapped, carry, line, count, at, stride, row, 0)
        elif stride == 1:
            _forward_row(x, b, factors, swapped, carry, line, count, at, 1, at, 1)
        else:
            _forward_row(x, b, factors, swapped, carry, line, count, at, stride, at, stride)


def _backward_row(x, diagonal, upper, second, carry, line, other, count, first, stride, own, own_stride):
    for lane in pk.simd(count):
        at, mine = first + lane * stride, own + lane * own_stride
        here, after = carry[line + lane], carry[other + lane]
        carry[line + lane] = (x[at] - upper[mine] * here - second[mine] * after) / diagonal[mine]
        carry[other + lane], x[at] = here, here


@language.workunit
def backward(item, tiling, first_tile, start, stop, carry, x, diagonal, upper, second, last_pivots, shared, ends):
    """`carry` has the unknowns of the last row and the next; where the lines end here, what `forward` left over."""
    line, count, offset = _tile(item, tiling, first_tile, start, stop)
    other, stride = line + tiling[LINES], tiling[LANE_STRIDE]
    for lane in range(count if ends else 0):
        carry[line + lane] /= last_pivots[0 if shared else line + lane]
    for row in range(tiling[ROWS] - 1, -1, -1):
        at = offset + row * tiling[ROW_STRIDE]
        if shared and stride == 1:
            _backward_row(x, diagonal, upper, second, carry, line, other, count, at, 1, row, 0)
        elif shared:
            _backward_row(x, diagonal, upper, second, carry, line, other, count, at, stride, row, 0)
        elif stride == 1:
            _backward_row(x, diagonal, upper, second, carry, line, other, count, at, 1, at, 1)
        else:
            _backward_row(x, diagonal, upper, second, carry, line, other, count, at, stride, at, stride)
