"""Linear algebra on small matrices, on a GPU. A team of a warp's lanes takes each, and every lane keeps one row.

A team has `1 << bits` lanes, and the items fill whole warps. Lanes without a row take part, since all must shuffle.
A stack has its strides between matrices, rows and columns in `across`, `down` and `along`. Results are row-major.
As in NumPy, single precision is factored in double.
"""

from __future__ import annotations

from .. import language

MOST_ROWS, MOST_COLUMNS = 32, 8  # the lengths of `row` and `sides` below


def _choose_pivot(value, place, k, item, bits):
    """The lane of the row to exchange with row k, and that row's place: the first of the largest, as in LAPACK."""
    size = abs(value.real) + abs(value.imag)
    size = -1.0 if place < k else size if size == size else pk.inf
    best = pk.int32(place << 5 | item & 31)
    for bit in range(bits):
        other_size, other = pk.shuffle(size, item ^ 1 << bit), pk.shuffle(best, item ^ 1 << bit)
        if other_size > size or (other_size == size and other < best):
            size, best = other_size, other
    return best & 31, best >> 5


def _exchanged(place, k, chosen):
    """No row moves. Its `place` is where it would be, or -1 for a lane without any."""
    return k if place == chosen else chosen if place == k else place


def _eliminate(row, sides, width, is_below, k, n, lane):
    """Clear column k below the row of this lane. Returns the pivot."""
    pivot = pk.shuffle(row[k], lane)
    factor, changes = row[k] / pivot, is_below and pivot != 0
    for column in pk.simd(n - k - 1):
        above = pk.shuffle(row[k + 1 + column], lane)
        if changes:
            row[k + 1 + column] -= factor * above
    for column in range(width):
        above = pk.shuffle(sides[column], lane)
        if changes:
            sides[column] -= factor * above
    return pivot


def _load(row, matrices, first, along, n):
    for column in pk.simd(n):
        row[column] = matrices[first + column * along]


@language.workunit
def solve(
    item, failed, result, count, n, bits, matrices, across, down, along,
    given, over, under, beside, columns, width, inverts,
):  # fmt: skip
    """`given` has the right-hand sides, with strides of their own. A team takes `width` of their columns.

    If it `inverts`, those of the identity take their place.
    """
    own, team, teams = item & ((1 << bits) - 1), item >> bits, pk.quotient(columns + width - 1, width)
    system = pk.quotient(team, teams)
    first = (team - system * teams) * width
    stores, place = system < count and own < n, own if own < n else -1
    system, own = min(system, count - 1), min(own, n - 1)
    row = pk.empty(32, matrices[0] * pk.float64(1))
    sides = pk.empty(8, row[0])
    lanes: list[pk.int32] = pk.empty(32)
    _load(row, matrices, system * across + own * down, along, n)
    for column in range(width):
        taken = min(first + column, columns - 1)
        sides[column] = own == taken if inverts else given[system * over + own * under + taken * beside]
    for k in range(n):
        lane, chosen = _choose_pivot(row[k], place, k, item, bits)
        place, lanes[k] = _exchanged(place, k, chosen), lane
        if _eliminate(row, sides, width, place > k, k, n, lane) == 0:
            failed[0] = 1
    for k in range(n - 1, -1, -1):
        pivot = pk.shuffle(row[k], lanes[k])
        for column in range(width):
            known = pk.shuffle(sides[column], lanes[k]) / pivot
            if place <= k:
                sides[column] = known if place == k else sides[column] - row[k] * known
    for column in range(min(width, columns - first) if stores else 0):
        result[(system * n + place) * columns + first + column] = sides[column]


@language.workunit
def determinant(item, result, logarithms, count, n, bits, matrices, across, down, along, apart):
    """If it is wanted `apart`, the result is its sign, beside the logarithm of its size."""
    own, system = item & ((1 << bits) - 1), min(item >> bits, count - 1)
    place = own if own < n else -1
    row = pk.empty(32, matrices[0] * pk.float64(1))
    no_sides = pk.empty(1, row[0])
    _load(row, matrices, system * across + min(own, n - 1) * down, along, n)
    sign = row[0]  # for its type
    sign, logarithm, singular = 1, 0.0, False
    for k in range(n):
        lane, chosen = _choose_pivot(row[k], place, k, item, bits)
        place = _exchanged(place, k, chosen)
        pivot = _eliminate(row, no_sides, 0, place > k, k, n, lane)
        sign *= pk.sign(pivot if chosen == k else -pivot)
        logarithm += pk.log(abs(pivot))
        singular = singular or pivot == 0
    if singular:
        sign, logarithm = 0, -pk.inf
    if own == 0 and item >> bits < count:
        result[system] = sign if apart else sign * pk.exp(logarithm)
        if apart:
            logarithms[system] = logarithm


@language.workunit
def cholesky(item, failed, result, count, n, bits, matrices, across, down, along):
    """Only the lower triangle counts."""
    own, system = item & ((1 << bits) - 1), min(item >> bits, count - 1)
    row = pk.empty(32, matrices[0] * pk.float64(1))
    _load(row, matrices, system * across + min(own, n - 1) * down, along, n)
    for k in range(n):
        square = pk.shuffle(row[k].real, item - own + k)
        if square <= 0:
            failed[0] = 1
        row[k] = pk.sqrt(square) if own == k else row[k] / pk.sqrt(square)
        entry = row[k]
        for column in pk.simd(n - k - 1):
            row[k + 1 + column] -= entry * pk.conjugate(pk.shuffle(entry, item - own + k + 1 + column))
    for column in range(n if own < n and item >> bits < count else 0):
        result[(system * n + own) * n + column] = row[column] if column <= own else 0
