"""The planners, for more ranks than a test can start: each rank is planned in turn, and their plans must fit."""

import itertools
import math
from collections import defaultdict
from types import SimpleNamespace

import numpy
import pytest

from granum.comms.geometry import margins
from granum.comms.geometry.boxes import boxes_of, extents, within
from granum.comms.geometry.layouts import REPLICATED, balanced
from granum.comms.geometry.messages import Flow, traffic
from granum.comms.geometry.reaches import Reach, aligned, points_of
from granum.comms.job.gather import rounds
from granum.kernels.ties import Tie
from granum.kernels.workunits import filters
from granum.runtime.algorithms import sorting, summa


@pytest.mark.parametrize("size", [*range(1, 20), 27, 100, 1025])
def test_an_allgather_takes_logarithmic_messages(size):
    sends, receives = [], []
    for rank in range(size):
        known, turns = {rank}, rounds(rank, size)
        for turn in turns:
            assert set(turn.known) == known
            known |= set(turn.learnt)
            sends += [(rank, target, turn.known.start, turn.known.stop) for target in turn.targets]
            receives.append((turn.source, rank, turn.learnt.start, turn.learnt.stop))
        assert known == set(range(size))
        assert len(turns) <= math.ceil(math.log2(size)) and all(len(turn.targets) <= 2 for turn in turns)
    assert sorted(sends) == sorted(receives)


def cut(values, box):
    return values[within(box, tuple(map(range, values.shape)))]


def moved(values, sources, targets, turns=1):
    """What each rank gets of `values`, by the target boxes that it knows itself; and the messages of all."""
    ranks, mail, results = len(targets), {}, []
    for rank, boxes in enumerate(targets):
        for turn, sends in enumerate(traffic((Flow(sources, boxes, 8),), turns, True, rank, ranks)):
            for peer, (part,), *_ in sends:
                mail[turn, rank, peer] = cut(values, sources[rank])[within(part.box, sources[rank])]
    messages = len(mail)
    for rank, boxes in enumerate(targets):
        results.append(boxes[rank] and numpy.zeros_like(cut(values, boxes[rank])))
        for turn, receives in enumerate(traffic((Flow(sources, boxes, 8),), turns, False, rank, ranks)):
            for peer, (part,), *_ in receives:
                results[rank][within(part.box, boxes[rank])] = mail.pop((turn, peer, rank))
    assert not mail
    return results, messages


def test_a_transpose_among_many_sends_once_to_each():
    values, ranks = numpy.arange(200 * 190).reshape(200, 190), 48
    rows, columns = (boxes_of(balanced(values.shape, ranks, (axis,)), values.shape) for axis in (0, 1))
    results, messages = moved(values, rows, [columns] * ranks, turns=4)
    assert all((result == cut(values, columns[rank])).all() for rank, result in enumerate(results))
    assert messages == ranks**2
    assert max(map(len, traffic((Flow(rows, columns, 8),), 4, True, 5, ranks))) < ranks / 3


@pytest.mark.parametrize(
    ("ranks", "left", "right", "whole_right"),
    [
        (12, (41, 53), (53, 37), False),
        (27, (9, 300), (300, 8), False),
        (16, (3, 30, 41), (1, 41, 33), False),
        (10, (50, 40), (40, 30), True),
    ],
)
def test_the_ranks_walks_add_up_to_the_product(ranks, left, right, whole_right, monkeypatch):
    monkeypatch.setattr(summa, "_LEAST_PANEL", 1)
    monkeypatch.setattr(summa, "_NARROWEST", 3)
    operands = [numpy.random.default_rng(0).integers(1, 9, shape) for shape in (left, right)]
    expected, plans = operands[0] @ operands[1], []
    layouts = balanced(left, ranks), REPLICATED if whole_right else balanced(right, ranks)
    for rank in range(ranks):
        monkeypatch.setattr(summa, "context", lambda rank=rank: SimpleNamespace(rank=rank, ranks=ranks))
        plans.append(summa._plan.__wrapped__(*layouts, (left, right), expected.shape))
    product, sources = numpy.zeros_like(expected), list(map(boxes_of, layouts, (left, right)))
    for number in range(max(len(plan.steps) for plan in plans)):
        steps = [plan.steps[number] if number < len(plan.steps) else None for plan in plans]
        fetched = [
            moved(operands[side], sources[side], [(step and step.fetched[side]) or (None,) * ranks for step in steps])[
                0
            ]
            for side in (0, 1)
        ]
        for rank, step in enumerate(steps):
            if step and step.busy:
                a, b = (
                    cut(operands[side], sources[side][rank])[index] if index else fetched[side][rank]
                    for side, index in enumerate(step.held)
                )
                cut(product, (plans[rank].partials or boxes_of(plans[rank].layout, product.shape))[rank])[...] += a @ b
    numpy.testing.assert_array_equal(product, expected)


@pytest.mark.parametrize(("ranks", "excess"), [(16, 1 / 16), (2048, 1 / 2)])
def test_a_bounded_number_of_samples_balances_a_sort(ranks, excess):
    keys = numpy.sort(numpy.random.default_rng(0).random((ranks, 1024)), axis=1).ravel()
    samples = keys[sorting.sample_spots(balanced(keys.shape, ranks)).ravel()]
    splitters = samples[sorting.choose_splitters(samples, ranks)]
    shares = numpy.diff([0, *numpy.sort(keys).searchsorted(splitters), len(keys)])
    assert len(samples) <= 1 << 18 and shares.max() <= 1024 * (1 + excess)


def filter_pieces(layout, shape, reach, rank):
    """A rank's patches, and the pieces of them that it or its neighbours need."""
    patches = [margins.needed(slab, shape, reach) for slab in margins.regions(layout, shape, reach, rank)[1]]
    return patches, [(k, *piece) for k, patch in enumerate(patches) for piece in margins.unwrapped(patch, shape, rank)]


@pytest.mark.parametrize("mode", [filters.WRAP, filters.MIRROR, filters.REFLECT, filters.CONSTANT])
@pytest.mark.parametrize(
    ("ranks", "shape", "widths"),
    [(35, (23, 11), (1, 0)), (30, (13, 17), (2, 7)), (13, (11,), (0, 4)), (6, (9,), (12, 1))],
)
def test_neighbours_agree_on_a_filters_margins(ranks, shape, widths, mode):
    values, layout = numpy.arange(math.prod(shape)).reshape(shape), balanced(shape, ranks)
    reach, tiles, mail = (margins.Margin(*widths, mode),) * len(shape), boxes_of(layout, shape), defaultdict(list)
    plans = [filter_pieces(layout, shape, reach, rank) for rank in range(ranks)]
    flows = [tuple(Flow(tiles, boxes, 8) for _, boxes, _ in pieces) for _, pieces in plans]
    for rank in range(ranks):
        for peer, parts, *_ in traffic(flows[rank], 1, True, rank, ranks)[0]:
            mail[rank, peer] = [cut(values, tiles[rank])[within(part.box, tiles[rank])] for part in parts]
    for rank, (patches, pieces) in enumerate(plans):
        filled = [numpy.full(extents(patch[rank]), -1) for patch in patches]
        for peer, parts, *_ in traffic(flows[rank], 1, False, rank, ranks)[0]:
            for part, arrived in zip(parts, mail.pop((peer, rank)), strict=True):
                number, boxes, slices = pieces[part.source]
                filled[number][slices][within(part.box, boxes[rank])] = arrived
        for patch, got in zip(patches, filled):
            if box := patch[rank]:
                assert (got == values[numpy.ix_(*(numpy.array(span) % n for span, n in zip(box, shape)))]).all()
    assert not mail


def test_a_filter_is_planned_among_neighbours():
    shape, reach = (1024,) * 2, (margins.Margin(1, 1, filters.WRAP),) * 2
    patches, _ = filter_pieces(balanced(shape, 4096), shape, reach, 0)
    assert [len(patch.known) for patch in patches] == [9] * 4


@pytest.mark.parametrize("shape", [(23, 11), (25, 14, 2), (9, 4)], ids=["as the first", "larger", "smaller"])
@pytest.mark.parametrize("points", [(range(1, 22), range(11)), (range(-3, 30), range(5, 13)), (range(2), range(0))])
@pytest.mark.parametrize(
    ("ranks", "ties"),
    [
        (35, (Tie(0, 0, 1), Tie(1, 1))),
        (12, (Tie(0, 0, 7), Tie(1, 1, 2))),
        (12, (Tie(0, 0, 2, wraps=True), Tie(1, 1, 5, wraps=True))),
        (6, (Tie(1, 0, 1, coarser=3), Tie(0, 1, 1, finer=2, wraps=True))),
    ],
)
def test_a_workunit_gets_all_that_its_points_reach(ranks, ties, points, shape):
    home, reach = balanced((23, 11), ranks), Reach(shape, ties)
    layout, found = aligned(home, ties, shape), {True: defaultdict(set), False: defaultdict(set)}
    for rank, sending in itertools.product(range(ranks), found):
        for peer, box in reach.swaps(points, home, layout, rank, sending):
            found[sending][(rank, peer)[:: 1 if sending else -1]].update(itertools.product(*box))
    works = {rank: points_of(points, home, rank) for rank in range(ranks)}
    assert sum(math.prod(extents(work)) for work in works.values()) == math.prod(extents(points))
    wanted = {}
    for reader, work in works.items():
        spans = [set(range(extent)) for extent in shape]
        for (axis, _, width, finer, coarser, wraps), span in zip(ties, work or ()):
            read = {i * finer // coarser + step for i in span for step in range(-width, finer + width)}
            spans[axis] = {index % shape[axis] for index in read} if wraps else read
        for holder, shard in layout.boxes.items():
            if work and holder != reader and (held := set(itertools.product(*map(set.intersection, spans, shard)))):
                wanted[holder, reader] = held
    assert found[True] == found[False] == wanted


def test_a_workunit_is_planned_among_neighbours():
    home, points = balanced((1024, 1024), 4096), (range(1024),) * 2
    reach = Reach((1024, 1024), (Tie(0, 0, 1, wraps=True), Tie(1, 1, 1, wraps=True)))
    for rank in (0, 2080):
        assert len(reach._readers(points, home, home, rank)) == len(reach._holders(points, home, home, rank)) == 9
