"""Workunits on particles, whose rows in `where` are positions or cells.

`grid` has five numbers for each axis: the cells in a unit of length, the highest that a position may be in cells, the
rank's first cell, the one past its last, and the period. `targets` begins with where each axis's entries start, and
where the last one's end. An entry has six numbers: the cells low..high-1 are wanted by a block with this part in its
owner, at this offset in a box of this extent, so many periods away.
"""

from __future__ import annotations

from functools import cache
from types import SimpleNamespace

from .. import language


@cache
def in_axes(axes):
    """The workunits for a grid with so many axes."""

    @language.function
    def is_away(where, row, grid):
        inside = True
        for axis in pk.unrolled(axes):
            place = where[row * axes + axis] * grid[5 * axis]
            inside &= (place >= grid[5 * axis + 2]) & (place < grid[5 * axis + 3])
        return not inside

    @language.function
    def cell_of(where, row, axis, grid, extents):
        """Negative outside the grid. Its far edge belongs to the last cell."""
        place = where[row * axes + axis] * grid[5 * axis]
        return min(int(place), extents[axis] - 1) if 0 <= place <= grid[5 * axis + 1] else -1

    @language.function
    def wanted_by(cell, axis, targets):
        count = 0
        for entry in range(targets[axis], targets[axis + 1], 6):
            count += targets[entry] <= cell < targets[entry + 1]
        return count

    @language.workunit
    def count_away(tile, total: pk.Acc[pk.int64], counts, where, grid, length, rows):
        count = 0
        for row in pk.simd(tile * length, min(tile * length + length, rows)):
            count += is_away(where, row, grid)
        counts[tile + 1] = count
        total += count
        if tile == 0:
            counts[0] = 0

    @language.workunit
    def list_away(tile, outside: pk.Acc[pk.int64, pk.min], listed, cells, starts, where, grid, extents, length):
        at = starts[tile]
        row = tile * length
        while at < starts[tile + 1]:
            if is_away(where, row, grid):
                flat = 0
                for axis in pk.unrolled(axes):
                    cell = cell_of(where, row, axis, grid, extents)
                    flat = flat * extents[axis] + cell
                    if cell < 0:
                        outside = min(outside, row)
                listed[at] = row
                cells[at] = flat
                at += 1
            row += 1

    @language.workunit
    def locate(row, away: pk.Acc[pk.int64, pk.min], cells, counts, where, grid, extents, targets):
        count = 1
        for axis in pk.unrolled(axes):
            cell = cell_of(where, row, axis, grid, extents)
            cells[row * axes + axis] = cell
            count *= wanted_by(cell, axis, targets)
            if not grid[5 * axis + 2] <= cell < grid[5 * axis + 3]:
                away = min(away, row)
        counts[row + 1] = count
        if row == 0:
            counts[0] = 0

    @language.workunit
    def list_copies(row, listed, owners, keys, images, starts, cells, where, grid, targets, origin):
        for copy in range(starts[row], starts[row + 1]):
            rest = copy - starts[row]
            owner = origin
            key = 0
            for axis in pk.unrolled(axes):
                cell = cells[row * axes + axis]
                turn = 0
                if rest:
                    rest, turn = divmod(rest, wanted_by(cell, axis, targets))
                entry = targets[axis] - 6
                while turn >= 0:
                    entry += 6
                    turn -= targets[entry] <= cell < targets[entry + 1]
                owner += targets[entry + 2]
                key = key * targets[entry + 4] + cell + targets[entry + 3]
                images[copy * axes + axis] = where[row * axes + axis] + targets[entry + 5] * grid[5 * axis + 4]
            listed[copy] = row
            owners[copy] = owner
            keys[copy] = key

    return SimpleNamespace(count_away=count_away, list_away=list_away, locate=locate, list_copies=list_copies)


@language.workunit
def find_places(item, places, holes, leaving, arriving, rows):
    """Where each arriving row goes, and then each of the last rows, if the shard shrinks. A hole goes nowhere."""
    if item < arriving:
        places[item] = holes[item] if item < leaving else rows + item - leaving
        return
    kept = rows - leaving + arriving
    row = kept + item - arriving
    earlier = 0  # holes before this row
    width = leaving
    while width > 0:
        half = width >> 1
        earlier += (holes[earlier + half] < row) * (width - half)
        width = half
    # Each later row that stays takes one of the holes that the arrivals leave, from the last one back.
    if earlier < leaving and holes[earlier] == row:
        places[item] = -1
    else:
        places[item] = holes[arriving + (rows - 1 - row) - (leaving - earlier)]


@language.workunit
def take_rows(item, target, source, rows, width):
    for k in range(width):
        target[item * width + k] = source[rows[item] * width + k]


@language.workunit
def put_rows(item, target, places, source, width):
    if places[item] >= 0:
        for k in range(width):
            target[places[item] * width + k] = source[item * width + k]
