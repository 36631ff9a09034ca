"""Compressed rows with a vector. The entries of row r lie from `starts[r]` to `starts[r + 1]`.

An entry's place is the index of its column in the rank's own part of the vector, or from `own` on, in the halo.
"""

from __future__ import annotations

from .. import language

ALL_ROWS, INTERIOR, BOUNDARY = range(3)
# What is stored: A x;  A x, with a sum of Re(conj(x) A x) for each item;  b + d A x;  b - A x;  x + d w (b - A x)
PRODUCT, WITH_DOT, ADDED, RESIDUAL, RELAXED = range(5)


@language.function
def _store_product(y, x, row, total, form, b, weights, damping):
    y[row] = total
    return 0.0


@language.function
def _store_form(y, x, row, total, form, b, weights, damping):
    if form == WITH_DOT:
        y[row] = total
        return pk.float64((pk.conj(x[row]) * total).real)
    if form == ADDED:
        y[row] = b[row] + damping * total
    elif form == RESIDUAL:
        y[row] = b[row] - total
    else:
        y[row] = x[row] + damping * weights[row] * (b[row] - total)
    return 0.0


def _multiplier(store):
    @language.workunit
    def multiply_rows(
        item,
        y,
        x,
        values,
        places,
        starts,
        zero,
        form,
        b,
        weights,
        damping,
        waits,
        waiting,
        own,
        halo,
        dots,
        rows,
        begin,
        end,
        run,
    ):
        """The boundary is the rows that need the halo. `waits` marks them, and `waiting` lists them."""
        first = begin + item * run
        dot = 0.0
        for k in range(first, min(first + run, end)):
            row = k
            total = zero
            if rows == BOUNDARY:
                row = waiting[k]
                for entry in range(starts[row], starts[row + 1]):
                    place = places[entry]
                    total += values[entry] * (x[place] if place < own else halo[place - own])
            elif rows == INTERIOR and waits[row]:
                continue
            else:
                for entry in range(starts[row], starts[row + 1]):
                    total += values[entry] * x[places[entry]]
            dot += store(y, x, row, total, form, b, weights, damping)
        if form == WITH_DOT:
            dots[item] = dot

    return multiply_rows


multiply_rows, multiply_rows_into_form = _multiplier(_store_product), _multiplier(_store_form)


@language.workunit
def pack_elements(item, message, x, wanted):
    message[item] = x[wanted[item]]


@language.workunit
def read_diagonal(row, diagonal, values, columns, starts, first_column):
    diagonal[row] = 0
    for entry in range(starts[row], starts[row + 1]):
        if columns[entry] == first_column + row:
            diagonal[row] = values[entry]
