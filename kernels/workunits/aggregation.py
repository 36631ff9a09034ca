"""Workunits of smoothed aggregation. The matrix is square, so an entry is on the diagonal if its place is its row.

Arrays that are read by an entry's place have the halo behind the rank's own elements.
"""

from __future__ import annotations

from .. import language

# A node that may still become the root of an aggregate has a key between these two.
NO_ROOT, ROOT = 0, 1 << 62
_KEY_MASK = (1 << 61) - 1


@language.function
def _weight(diagonal, size):
    """With the sum of a row's sizes in place of its diagonal, Jacobi's method converges for any definite matrix."""
    return pk.conj(diagonal) / abs(diagonal) / size if diagonal != 0 else diagonal


@language.workunit
def measure_rows(row, weights, scales, values, places, starts, zero):
    diagonal = zero
    size = abs(zero)
    for entry in range(starts[row], starts[row + 1]):
        size += abs(values[entry])
        if places[entry] == row:
            diagonal = values[entry]
    weights[row] = _weight(diagonal, size)
    scales[row] = 1 / pk.sqrt(abs(diagonal)) if diagonal != 0 else 0


@language.workunit
def find_strongest(row, strongest, scales, values, places, starts):
    most = 0.0
    for entry in range(starts[row], starts[row + 1]):
        strength = abs(values[entry]) * scales[places[entry]]
        most = strength if strength > most and places[entry] != row else most
    strongest[row] = most * scales[row]


@language.workunit
def make_smoother(row, smoother, strongest, scales, values, places, starts, zero, threshold, damping):
    """`I - damping * W * F`, where F is the matrix with its weak links moved to the diagonal, and W has F's weights."""
    diagonal = zero
    size = abs(zero)
    for entry in range(starts[row], starts[row + 1]):
        place, value = places[entry], values[entry]
        weaker = strongest[row] if strongest[row] < strongest[place] else strongest[place]
        if place != row and abs(value) * scales[place] * scales[row] >= threshold * weaker:
            smoother[entry] = value
            size += abs(value)
        else:
            smoother[entry] = zero
            diagonal += value
    weight = damping * _weight(diagonal, size + abs(diagonal))
    for entry in range(starts[row], starts[row + 1]):
        smoother[entry] = 1 - weight * diagonal if places[entry] == row else -weight * smoother[entry]


@language.workunit
def draw_keys(row, keys, nearby, places, starts, first_row):
    """Distinct keys in no order, which follow from the global row alone. A node without links joins no aggregate."""
    key = (first_row + row + 1) * 0x2545F4914F6CDD1D & _KEY_MASK
    key = (key ^ key >> 31) * 0x5851F42D4C957F2D & _KEY_MASK
    links = starts[row + 1] - starts[row]
    keys[row] = key ^ key >> 29 if links > 1 or (links == 1 and places[starts[row]] != row) else NO_ROOT
    nearby[row] = NO_ROOT + 1


@language.function
def _largest_around(row, keys, places, starts):
    largest = keys[row]
    for entry in range(starts[row], starts[row + 1]):
        largest = max(largest, keys[places[entry]])
    return largest


@language.workunit
def spread_keys(row, nearby, keys, places, starts):
    """Once a node has a root beside it, or nothing that could become one, that stays so."""
    if NO_ROOT < nearby[row] < ROOT:
        nearby[row] = _largest_around(row, keys, places, starts)


@language.workunit
def elect_roots(row, keys, undecided, nearby, places, starts):
    """A node with the largest key within two links becomes a root, and one within two links of a root cannot."""
    if NO_ROOT < keys[row] < ROOT:
        largest = _largest_around(row, nearby, places, starts)
        if largest == ROOT:
            keys[row] = NO_ROOT
        elif largest == keys[row]:
            keys[row] = ROOT
        elif not undecided[0]:
            undecided[0] = 1


@language.workunit
def join_aggregates(row, joined, labels, values, places, starts):
    """A node without a label takes that of its strongest link."""
    label = labels[row]
    if label < 0:
        most = 0.0
        for entry in range(starts[row], starts[row + 1]):
            if labels[places[entry]] >= 0 and abs(values[entry]) > most:
                label, most = labels[places[entry]], abs(values[entry])
    joined[row] = label


@language.workunit
def relax_from_zero(row, x, b, weights, damping):
    x[row] = damping * weights[row] * b[row]
