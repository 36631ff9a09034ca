"""The table of a launch's arguments, and the merging of axes into loops."""

import itertools
import struct

import numpy
import pytest

from granum.kernels.axes import fewest_loops, merge
from granum.kernels.table import Table, fixed, looked_up, table_format


def test_a_table_has_its_addresses_and_then_its_numbers():
    table = Table(
        slots=2, sends=1, receives=2, formats=[table_format(numpy.dtype(kind)) for kind in ("c8", "u1", "f2")]
    )
    entries = numpy.frombuffer(table.pack(0, 100, 200, 300, 400, 500, 600, 1.5, -2.5, 255, 0.25), numpy.int64)
    assert len(entries) == table.entries
    assert [entries[part].tolist() for part in (table.slots, table.sends, table.receives)] == [
        [200, 300],
        [400],
        [500, 600],
    ]
    pair, byte, half = table.values
    assert entries.view(float)[[pair, pair + 1, half]].tolist() == [1.5, -2.5, 0.25] and entries[byte] == 255

    argument = looked_up(table.receives[0], 2) + fixed(7, -1)
    assert [entries[entry] + added for entry, added in zip(argument[::2], argument[1::2])] == [500, 600, 7, -1]


def test_a_narrow_integer_takes_a_whole_entry_and_must_fit():
    table = Table(formats=["b7x", "q"])
    assert table.values == [2, 3] and len(table.pack(0, 0, -128, 1)) == 32
    with pytest.raises(struct.error):
        table.pack(0, 0, 128, 1)


def visited(loops):
    """The offsets in each array, point after point."""
    points = itertools.product(*(range(extent) for extent, *_ in loops))
    return [[sum(index * loop[k] for index, loop in zip(point, loops)) for k in (1, 2)] for point in points]


def test_merged_loops_visit_the_same_elements_in_the_same_order():
    random, spans = numpy.random.default_rng(0), [slice(None), slice(None), slice(1), slice(None, None, -1), slice(2)]
    for _ in range(200):
        index = tuple(spans[k] for k in random.integers(len(spans), size=4))
        part = numpy.empty((2, 3, 2, 4), numpy.uint8)[index]
        other = numpy.broadcast_to(part[:, :1], part.shape) if random.random() < 0.3 else part.copy()
        loops = fewest_loops(part.shape, range(4), part.strides, other.strides)
        assert visited(loops) == visited(list(zip(part.shape, part.strides, other.strides)))
        assert all(extent > 1 for extent, *_ in loops)
        for outer, (extent, *strides) in itertools.pairwise(loops):
            assert list(outer[1:]) != [extent * stride for stride in strides]


def test_axes_merge_only_if_they_do_in_every_block():
    whole_rows, part_of_rows = ((4, 6), [(6, 1)]), ((4, 5), [(6, 1)])
    assert merge([0, 1], [whole_rows]) == [[0, 1]]
    assert merge([0, 1], [whole_rows, part_of_rows]) == [[0], [1]]
