"""Filters over a neighbourhood, for a box of points. Values are joined in double precision, in the order of the terms.

`axes` has a row of FIELDS numbers for each axis. `shifts` has two rows for each term: where its two values lie, from
the point. The last axis has `inner` contiguous elements at each position, which stand for further axes that the
filter does not look along.
"""

from __future__ import annotations

from .. import language

# How a term joins the total: total + w * a, total + w * (a + b), total + w * (a - b), total + a, or an extreme.
WEIGHTED, EVEN, ODD, SUM, MINIMUM, MAXIMUM = range(6)
REFLECT, MIRROR, NEAREST, WRAP, CONSTANT = range(5)
# The box's length and first position; the array's extent and mode; the first position and the length of what the
# source holds; how far the terms reach back and ahead; the strides of the source and the target.
COUNT, FIRST, EXTENT, MODE, START, HELD, BEFORE, AFTER, SOURCE_STRIDE, TARGET_STRIDE, FIELDS = range(11)
STRIP = 2  # runs
RUN = 512  # the lengths of the lists below follow from it


def folded(position, extent, mode):
    """The position within the array whose value stands at one outside it."""
    if mode == NEAREST or extent == 1:
        return 0 if position < 0 else extent - 1
    if mode == WRAP:
        return position % extent
    period = 2 * extent - 2 * (mode == MIRROR)
    if position < -period or position >= period:
        position %= period
    elif position < 0:
        position += period
    return position if position < extent else period - position - (mode == REFLECT)


def _offset(axes, axis, position):
    """In the source, along one axis; negative where the constant stands."""
    at = axis * FIELDS
    if not 0 <= position - axes[at + START] < axes[at + HELD]:
        if axes[at + MODE] == CONSTANT:
            return -1
        position = folded(position, axes[at + EXTENT], axes[at + MODE])
    return (position - axes[at + START]) * axes[at + SOURCE_STRIDE]


def _locate(axes, count, index):
    """Of a flat index over the first `count` axes: its offsets in the target and the source, and whether all that
    the terms reach lies in the source."""
    to, origin, inside = pk.int64(0), pk.int64(0), True
    for at in range((count - 1) * FIELDS, -1, -FIELDS):
        rest = pk.quotient(index, axes[at + COUNT])
        own = index - rest * axes[at + COUNT]
        place = axes[at + FIRST] + own - axes[at + START]
        to += own * axes[at + TARGET_STRIDE]
        origin += place * axes[at + SOURCE_STRIDE]
        inside = inside and axes[at + BEFORE] <= place < axes[at + HELD] - axes[at + AFTER]
        index = rest
    return to, origin, inside


def _shifted(axes, count, index, origin, inside, shifts, first):
    """The offset in the source of that index, moved by the shifts from `first` on; negative for the constant."""
    if inside:
        for axis in range(count):
            origin += shifts[first + axis] * axes[axis * FIELDS + SOURCE_STRIDE]
        return origin
    total = pk.int64(0)
    for axis in range(count - 1, -1, -1):
        at = axis * FIELDS
        rest = pk.quotient(index, axes[at + COUNT])
        offset = _offset(axes, axis, axes[at + FIRST] + index - rest * axes[at + COUNT] + shifts[first + axis])
        if offset < 0:
            return offset
        total += offset
        index = rest
    return total


def _joined(join, total: float, weight: float, a: float, b: float):
    if join == WEIGHTED:
        return total + a * weight
    if join == EVEN:
        return total + (a + b) * weight
    if join == ODD:
        return total + (a - b) * weight
    if join == SUM:
        return total + a
    return min(total, a) if join == MINIMUM else max(total, a)


def _start(join):
    return pk.inf if join == MINIMUM else -pk.inf if join == MAXIMUM else 0.0


def _join_of(join, term):
    """The first term of a symmetric filter is its middle, which has no partner."""
    return WEIGHTED if term == 0 and join <= ODD else join


@language.workunit
def filter_points(item, target, source, axes, ndim, inner, shifts, weights, terms, join, constant, divisor):
    """For a GPU: an item is one element."""
    index = pk.quotient(item, inner)
    within = item - index * inner
    to, origin, inside = _locate(axes, ndim, index)
    total = _start(join)
    for term in range(terms):
        at = _shifted(axes, ndim, index, origin, inside, shifts, 2 * term * ndim)
        a = constant if at < 0 else pk.float64(source[at + within])
        b = 0.0
        if EVEN <= join <= ODD:
            at = _shifted(axes, ndim, index, origin, inside, shifts, (2 * term + 1) * ndim)
            b = constant if at < 0 else pk.float64(source[at + within])
        total = _joined(_join_of(join, term), total, weights[term], a, b)
    target[to + within] = total / divisor


def _join_run(join, totals, count, weight, values, a, b):
    for i in pk.simd(count):
        totals[i] = _joined(join, totals[i], weight, values[a + i], values[b + i])


def _join_runs(join, totals, count, weight, values, a, b):
    """With the join a constant in each loop, so that it vectorises."""
    if join == WEIGHTED:
        _join_run(WEIGHTED, totals, count, weight, values, a, b)
    elif join == EVEN:
        _join_run(EVEN, totals, count, weight, values, a, b)
    elif join == ODD:
        _join_run(ODD, totals, count, weight, values, a, b)
    elif join == SUM:
        _join_run(SUM, totals, count, weight, values, a, b)
    elif join == MINIMUM:
        _join_run(MINIMUM, totals, count, weight, values, a, b)
    else:
        _join_run(MAXIMUM, totals, count, weight, values, a, b)


def _gather(values, to, count, source, row, first, axes, axis, inner, constant):
    """A run of a row of the source that may cross its ends. `first` counts from the first element that it holds."""
    at = axis * FIELDS
    i = pk.int64(0)
    while i < count:
        place, length, offset = first + i, count - i, pk.int64(-1)
        if row >= 0 and 0 <= place < axes[at + HELD] * inner:
            length, offset = min(length, axes[at + HELD] * inner - place), place
        elif row >= 0:
            position = place if inner == 1 else place // inner
            within = place - position * inner
            length, offset = min(length, inner - within), _offset(axes, axis, position + axes[at + START])
            offset += 0 if offset < 0 else within
        if offset < 0:
            for k in range(length):
                values[to + i + k] = constant
        elif length == 1:
            values[to + i] = source[row + offset]
        else:
            for k in pk.simd(length):
                values[to + i + k] = source[row + offset + k]
        i += length


def _in_columns(run, runs, inner):
    """Where positions lie far apart, strips of columns are taken in turn, so that neighbours stay in the cache."""
    across = pk.quotient(inner, RUN)
    if across <= STRIP:
        return run
    down = pk.quotient(runs, across)
    if run >= down * across:
        return run
    strip = pk.quotient(run, down * STRIP) * STRIP
    wide = min(across - strip, STRIP)
    row = pk.quotient(run - strip * down, wide)
    return row * across + strip + (run - strip * down - row * wide)


@language.workunit
def filter_runs(item, target, source, axes, ndim, inner, shifts, weights, terms, join, constant, divisor):
    """For a CPU: an item is a run of a row, to which one term after the other is added.

    The two values of a term lie in one row. Where they cross its ends they are gathered into `spare`: with all else
    that terms reach in that row, if it fits.
    """
    totals: list[float] = pk.empty(512)
    spare: list[float] = pk.empty(2048)
    last = ndim - 1
    at = last * FIELDS
    width, held = axes[at + COUNT] * inner, axes[at + HELD] * inner
    runs = pk.quotient(width + RUN - 1, RUN)
    index = pk.quotient(item, runs)
    begin = _in_columns(item - index * runs, runs, inner) * RUN
    count = min(width - begin, RUN)
    first = (axes[at + FIRST] - axes[at + START]) * inner + begin
    low, reached = first - axes[at + BEFORE] * inner, count + (axes[at + BEFORE] + axes[at + AFTER]) * inner
    to, origin, inside = _locate(axes, last, index)
    gathered = pk.int64(-2)
    for i in pk.simd(count):
        totals[i] = _start(join)
    for term in range(terms):
        row = _shifted(axes, last, index, origin, inside, shifts, 2 * term * ndim)
        a = first + shifts[2 * term * ndim + last] * inner
        b = first + shifts[(2 * term + 1) * ndim + last] * inner
        if row != gathered and min(row, a, b) >= 0 and max(a, b) + count <= held:
            _join_runs(_join_of(join, term), totals, count, weights[term], source, row + a, row + b)
            continue
        if reached > 4 * RUN:
            for side in range(2 if EVEN <= join <= ODD else 1):
                _gather(spare, side * RUN, count, source, row, b if side else a, axes, last, inner, constant)
            a, b = low, low + RUN
        elif row != gathered:
            _gather(spare, 0, reached, source, row, low, axes, last, inner, constant)
            gathered = row
        _join_runs(_join_of(join, term), totals, count, weights[term], spare, a - low, b - low)
    if divisor != 1:
        for i in pk.simd(count):
            totals[i] /= divisor
    for i in pk.simd(count):
        target[to + begin + i] = totals[i]
