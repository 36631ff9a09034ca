"""Layouts and halos for many ranks at once, in one process and without MPI."""

import itertools
from math import prod

import numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from granum.comms.geometry import views
from granum.comms.geometry.boxes import overlap
from granum.comms.geometry.halos import Halos, Read, reach
from granum.comms.geometry.layouts import REPLICATED, balanced, flattened, in_flat_order, reshaped, seen_through

shapes = st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple)


def cut(values, box):
    return values[numpy.ix_(*box)]


@st.composite
def windows(draw):
    """An array whose elements are their positions, a view of it, and what NumPy sees through that view."""
    shape = draw(shapes)
    values = numpy.arange(prod(shape)).reshape(shape)
    index = [draw(st.slices(n).filter(lambda s, n=n: len(range(n)[s])) | st.integers(0, n - 1)) for n in shape]
    view, seen = views.select(views.whole(shape), [*index, None]), values[(*index, None)]
    order = tuple(draw(st.permutations(range(seen.ndim))))
    wide = tuple(draw(st.integers(1, 3)) if seen.shape[k] == 1 else seen.shape[k] for k in order)
    shifts = tuple(draw(st.integers(-3, 3)) for _ in wide)
    view = views.rolled(views.broadcast(views.permute(view, order), wide), shifts)
    return values, view, numpy.roll(numpy.broadcast_to(seen.transpose(order), wide), shifts, range(len(wide)))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(windows(), st.integers(2, 12), st.booleans())
def test_every_rank_finds_every_element_and_sends_pair_with_receives(window, ranks, replicated):
    values, view, expected = window
    layout, space = balanced(values.shape, ranks), REPLICATED if replicated else balanced(view.shape, ranks)
    reads = [Read(0, layout, view, 1), Read(0, layout, views.rolled(view, (1,) * len(view.shape)), 1)]
    everyone = [Halos(reads, view.shape, space, rank, ranks) for rank in range(ranks)]
    sends = {(rank, m.peer): m[1:] for rank, halos in enumerate(everyone) for m in halos.sends}
    assert sends == {(m.peer, rank): m[1:] for rank, halos in enumerate(everyone) for m in halos.receives}
    visits = numpy.zeros(view.shape, int)
    for rank, halos in enumerate(everyone):
        memories = {None: cut(values, layout.boxes[rank]).ravel()} if rank in layout.boxes else {}
        for number, message in enumerate(halos.receives):
            memories[number] = numpy.full(message.nbytes, -1)
            for part in message.parts:
                assert all(set(span) <= set(held) for span, held in zip(part.box, layout.boxes[message.peer]))
                packed = cut(values, part.box).ravel()
                memories[number][part.offset : part.offset + packed.size] = packed
        for cell in halos.cells():
            message, offset, strides = halos.locate(reads[0], cell)
            places = offset + sum(i * stride for i, stride in zip(numpy.indices([*map(len, cell)]), strides))
            assert (memories[message][places] == cut(expected, cell)).all()
            visits[numpy.ix_(*cell)] += 1
    assert (visits == (ranks if replicated else 1)).all()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(8, 40), st.integers(2, 7), st.sampled_from([1, 2, 5, -1, -3]), st.integers(2, 16), st.booleans())
def test_sliding_windows_get_all_that_they_reach(length, width, step, ranks, backwards):
    line = views.select(views.whole((length, 3)), [slice(None, None, -1 if backwards else 1), slice(None)])
    view = views.select(views.sliding(line, 0, width), [slice(None, None, step), slice(None), slice(None)])
    layout, space = balanced((length, 3), ranks), balanced(view.shape, ranks)
    everyone = [Halos([Read(0, layout, view, 1)], view.shape, space, rank, ranks) for rank in range(ranks)]
    sends = {(rank, m.peer): m[1:] for rank, halos in enumerate(everyone) for m in halos.sends}
    assert sends == {(m.peer, rank): m[1:] for rank, halos in enumerate(everyone) for m in halos.receives}
    for (reader, work), (holder, shard) in itertools.product(space.boxes.items(), layout.boxes.items()):
        if view.tangled and reader != holder and all(wanted := overlap(reach(view, work), shard)):
            assert [part.box for part in sends[holder, reader][0]] == [wanted]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(shapes, st.integers(2, 8), st.data())
def test_a_reshape_that_moves_nothing_keeps_every_shard(shape, ranks, data):
    values = numpy.arange(prod(shape))
    rows = data.draw(st.sampled_from([k for k in range(1, values.size + 1) if values.size % k == 0]))
    assert flattened(in_flat_order(shape, ranks), shape) is not None
    for layout, new_shape in itertools.product(
        (balanced(shape, ranks), in_flat_order(shape, ranks)), ((values.size,), (rows, values.size // rows))
    ):
        if (new := reshaped(layout, shape, new_shape)) is not None:
            before = {rank: cut(values.reshape(shape), box).ravel().tolist() for rank, box in layout.boxes.items()}
            assert before == {r: cut(values.reshape(new_shape), box).ravel().tolist() for r, box in new.boxes.items()}


def test_a_stencil_on_4096_ranks_talks_to_six_neighbours():
    shape, ranks = (4096, 4096, 4096), 4096
    layout, centre = balanced(shape, ranks), [slice(1, -1)] * 3
    shifted = [[*centre[:k], side, *centre[k + 1 :]] for k in range(3) for side in (slice(None, -2), slice(2, None))]
    reads = [Read(0, layout, views.select(views.whole(shape), index), 8) for index in shifted]
    space = seen_through(layout, views.select(views.whole(shape), centre))
    halos = Halos(reads, (4094,) * 3, space, 5 * 256 + 5 * 16 + 5, ranks)
    assert [message.nbytes for message in halos.sends] == [256 * 256 * 8] * 6
    assert [message.peer - 1365 for message in halos.receives] == [-256, -16, -1, 1, 16, 256]


def test_views_that_may_overlap():
    line = views.whole((9,))
    parts = [slice(a, b, c) for a in range(3) for b in (3, 6, 9) for c in (1, 2, 3)]
    for first, second in itertools.product(parts, parts):
        if set(range(9)[first]) & set(range(9)[second]):
            assert views.may_overlap(views.select(line, [first]), views.select(line, [second]))
    assert not views.may_overlap(views.select(line, [slice(0, 9, 2)]), views.select(line, [slice(1, 9, 2)]))


def test_slices_are_clipped_as_pythons_are():
    bounds = (None, -(10**30), -7, -5, -1, 0, 1, 4, 5, 2**63, 10**30)
    for start, stop, step in itertools.product(bounds, bounds, (None, 2, -1, -3, 10**30, -(10**30))):
        view = views.select(views.whole((5,)), [slice(start, stop, step)])
        assert [view.offset + k * view.strides[0] for k in range(view.size)] == list(range(5))[start:stop:step]


def test_broadcasts_to_the_same_shape_form_no_chain():
    wide = views.broadcast(views.whole((1, 4)), (3, 4))
    assert views.broadcast(wide, (3, 4)) is wide
    assert views.broadcast(views.whole((1, 4)), (5, 4)).shape == (5, 4)
