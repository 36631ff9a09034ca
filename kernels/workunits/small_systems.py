"""Linear algebra on small matrices, on a GPU. A team of a warp's lanes takes each, and every lane keeps one row.

The items fill whole warps. Lanes without a row take part, since all must shuffle. A stack has its strides between
matrices, rows and columns in `across`, `down` and `along`. Results are row-major. As in NumPy, single precision is
factored in double.

A row stays in registers only if its indices are constants. So each step turns it by one place, and the column that
is due is always the first.
"""

from __future__ import annotations

from functools import cache
from types import SimpleNamespace

from .. import language

MOST_ROWS = 32
# Up to so many rows, a row also has room for the sums that OpenBLAS forms, and so mostly the same pivots come out as
# zero as in NumPy. Beyond that, NumPy's own order varies with the processor.
_MOST_SUMMED = 8


def _exchanged(place, k, chosen):
    """No row moves. Its `place` is where it would be, or -1 for a lane without any."""
    return k if place == chosen else chosen if place == k else place


def _by_division(entry, pivot):
    return entry / pivot


def _by_reciprocal(entry, pivot):
    """As in LAPACK, unless that would overflow."""
    return entry * (1 / pivot) if abs(pivot.real) + abs(pivot.imag) > 1e-300 else entry / pivot


@cache
def for_teams(bits, width):
    """The workunits for teams of `1 << bits` lanes, of which each solves for up to `width` right-hand sides."""
    side = 1 << bits

    def load(row, matrices, first, along, n):
        for column in pk.unrolled(side):
            row[column] = matrices[first + column * along] if column < n else 0

    def choose_pivot(value, place, k, item):
        """The lane of the row to exchange with row k, and that row's place: the first of the largest, as in LAPACK."""
        size = abs(value.real) + abs(value.imag)
        size = -1.0 if place < k else size if size == size else pk.inf
        best = pk.int32(place << 5 | item & 31)
        for bit in pk.unrolled(bits):
            other_size, other = pk.shuffle(size, item ^ 1 << bit), pk.shuffle(best, item ^ 1 << bit)
            if other_size > size or (other_size == size and other < best):
                size, best = other_size, other
        return best & 31, best >> 5

    def eliminate_at_once(row, sums, factor, changes, remaining, lane):
        """Take a multiple of another lane's row from the `remaining` columns, if this one `changes`, and turn."""
        first = row[0]
        for column in pk.unrolled(1, side):
            value = row[column]
            if column < remaining:
                above = pk.shuffle(value, lane)
                value = value - factor * above if changes else value
            row[column - 1] = value
        row[side - 1] = first

    def eliminate_by_sums(row, sums, factor, changes, remaining, lane):
        """The same, but an entry's multiples are added up, and taken from it when its row or its column is due."""
        first = row[0]
        for column in pk.unrolled(1, side):
            value, total = row[column], sums[column]
            if column < remaining:
                above = pk.shuffle(value - total, lane)
                total = total + factor * above if changes else total
                if column == 1 or not changes:
                    value -= total
                    total = 0
            row[column - 1], sums[column - 1] = value, total
        row[side - 1] = first

    eliminate, factor_of = eliminate_at_once, _by_division
    if side <= _MOST_SUMMED:
        eliminate, factor_of = eliminate_by_sums, _by_reciprocal

    def clear(sums):
        for column in pk.unrolled(side):
            sums[column] = 0

    def subtract(sides, factor, changes, lane):
        for column in pk.unrolled(width):
            other = pk.shuffle(sides[column], lane)
            sides[column] = sides[column] - factor * other if changes else sides[column]

    @language.workunit
    def solve(
        item, failed, result, count, n, matrices, across, down, along, given, over, under, beside, columns, inverts
    ):
        """`given` has the right-hand sides, with strides of their own. If it `inverts`, they are the identity's."""
        own, team, teams = item & (side - 1), item >> bits, pk.quotient(columns + width - 1, width)
        system = pk.quotient(team, teams)
        first, stores, place = (team - system * teams) * width, system < count and own < n, own if own < n else -1
        system, own = min(system, count - 1), min(own, n - 1)
        row = pk.empty(side, matrices[0] * pk.float64(1))
        sides = pk.empty(width, row[0])
        sums = pk.empty(side, row[0])
        lanes = pk.empty(side, pk.int32(0))
        load(row, matrices, system * across + own * down, along, n)
        clear(sums)
        for column in pk.unrolled(width):
            taken = min(first + column, columns - 1)
            sides[column] = own == taken if inverts else given[system * over + own * under + taken * beside]
        own_pivot = row[0]
        for k in range(n):
            lane, chosen = choose_pivot(row[0], place, k, item)
            place, pivot, lanes[k] = _exchanged(place, k, chosen), pk.shuffle(row[0], lane), lane
            factor, own_pivot = factor_of(row[0], pivot), pivot if place == k else own_pivot
            eliminate(row, sums, factor, place > k, n - k, lane)
            subtract(sides, factor, place > k, lane)
            if pivot == 0:
                failed[0] = 1
        # Each row's division by its own pivot comes last, when all lanes can do theirs at once.
        for k in range(n - 1, 0, -1):
            subtract(sides, row[side - 1] / pk.shuffle(own_pivot, lanes[k]), place < k, lanes[k])
            for column in pk.unrolled(1, side):
                row[side - column] = row[side - column - 1]
        for column in pk.unrolled(width):
            if stores and first + column < columns:
                result[(system * n + place) * columns + first + column] = sides[column] / own_pivot

    @language.workunit
    def determinant(item, result, logarithms, count, n, matrices, across, down, along, apart):
        """If it is wanted `apart`, the result is its sign, beside the logarithm of its size."""
        own, system = item & (side - 1), min(item >> bits, count - 1)
        row = pk.empty(side, matrices[0] * pk.float64(1))
        sums = pk.empty(side, row[0])
        load(row, matrices, system * across + min(own, n - 1) * down, along, n)
        clear(sums)
        place, own_pivot, is_odd = own if own < n else -1, row[0], False
        for k in range(n):
            lane, chosen = choose_pivot(row[0], place, k, item)
            place, pivot, is_odd = _exchanged(place, k, chosen), pk.shuffle(row[0], lane), is_odd != (chosen != k)
            own_pivot = pivot if place == k else own_pivot
            eliminate(row, sums, factor_of(row[0], pivot), place > k and pivot != 0, n - k, lane)
        own_pivot = own_pivot if own < n else 1
        sign, logarithm, zeros = pk.sign(own_pivot), pk.log(abs(own_pivot)), pk.int32(own_pivot == 0)
        for bit in pk.unrolled(bits):
            sign *= pk.shuffle(sign, item ^ 1 << bit)
            logarithm += pk.shuffle(logarithm, item ^ 1 << bit)
            zeros += pk.shuffle(zeros, item ^ 1 << bit)
        sign, logarithm = 0 if zeros else -sign if is_odd else sign, -pk.inf if zeros else logarithm
        if own == 0 and item >> bits < count:
            result[system] = sign if apart else sign * pk.exp(logarithm)
            if apart:
                logarithms[system] = logarithm

    @language.workunit
    def cholesky(item, failed, result, count, n, matrices, across, down, along):
        """Only the lower triangle counts. The factor's columns enter each row from behind."""
        own, system = item & (side - 1), min(item >> bits, count - 1)
        row = pk.empty(side, matrices[0] * pk.float64(1))
        load(row, matrices, system * across + min(own, n - 1) * down, along, n)
        for k in range(n):
            square = pk.shuffle(row[0].real, item - own + k)
            entry = pk.sqrt(square) if own == k else row[0] / pk.sqrt(square)
            for column in pk.unrolled(1, side):
                value = row[column]
                if column < n - k:
                    value -= entry * pk.conjugate(pk.shuffle(entry, item - own + k + column))
                row[column - 1] = value
            row[side - 1] = entry if own >= k else 0
            if square <= 0:
                failed[0] = 1
        for column in pk.unrolled(side):
            if column >= side - n and own < n and item >> bits < count:
                result[(system * n + own) * n + column - (side - n)] = row[column]

    return SimpleNamespace(solve=solve, determinant=determinant, cholesky=cholesky)
