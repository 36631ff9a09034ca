"""The planners, for more ranks than a test can start: each rank is planned in turn, and their plans must fit."""

import inspect
import math
from collections import defaultdict
from types import SimpleNamespace

import numpy
import pytest

from granum.comms.geometry.layouts import REPLICATED, balanced
from granum.comms.job.gather import rounds
from granum.kernels.workunits import filters
from granum.runtime.algorithms import margins, sorting, summa
from granum.runtime.algorithms.blocks import boxes_of
from granum.runtime.algorithms.pieces import extents, traffic, within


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
        for turn, (pieces, _) in enumerate(traffic(((sources, boxes, 8, False),), turns, True, rank, ranks)):
            for peer, (piece,) in pieces.items():
                mail[turn, rank, peer] = cut(values, sources[rank])[piece.slices]
    messages = len(mail)
    for rank, boxes in enumerate(targets):
        results.append(boxes[rank] and numpy.zeros_like(cut(values, boxes[rank])))
        for turn, (pieces, _) in enumerate(traffic(((sources, boxes, 8, False),), turns, False, rank, ranks)):
            for peer, (piece,) in pieces.items():
                results[rank][piece.slices] = mail.pop((turn, peer, rank))
    assert not mail
    return results, messages


def test_a_transpose_among_many_sends_once_to_each():
    values, ranks = numpy.arange(200 * 190).reshape(200, 190), 48
    rows, columns = (boxes_of(balanced(values.shape, ranks, (axis,)), values.shape) for axis in (0, 1))
    results, messages = moved(values, rows, [columns] * ranks, turns=4)
    assert all((result == cut(values, columns[rank])).all() for rank, result in enumerate(results))
    assert messages == ranks**2
    assert max(len(turn.sizes) for turn in traffic(((rows, columns, 8, False),), 4, True, 5, ranks)) < ranks / 3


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


def filter_routes(layout, shape, reach, rank, monkeypatch):
    """A rank's patches, and the pieces of them that it or its neighbours need."""
    monkeypatch.setattr(margins, "context", lambda: SimpleNamespace(rank=rank))
    for name in ("_neighbours", "regions", "_pieces"):  # what they remember is one rank's
        monkeypatch.setattr(margins, name, inspect.unwrap(getattr(margins, name)))
    patches = [margins.needed(slab, shape, reach) for slab in margins.regions(layout, shape, reach)[1]]
    return patches, [(k, *piece) for k, patch in enumerate(patches) for piece in margins._pieces(patch, shape)]


@pytest.mark.parametrize("mode", [filters.WRAP, filters.MIRROR, filters.REFLECT, filters.CONSTANT])
@pytest.mark.parametrize(
    ("ranks", "shape", "widths"),
    [(35, (23, 11), (1, 0)), (30, (13, 17), (2, 7)), (13, (11,), (0, 4)), (6, (9,), (12, 1))],
)
def test_neighbours_agree_on_a_filters_margins(ranks, shape, widths, mode, monkeypatch):
    values, layout = numpy.arange(math.prod(shape)).reshape(shape), balanced(shape, ranks)
    reach, tiles, mail = (margins.Margin(*widths, mode),) * len(shape), boxes_of(layout, shape), defaultdict(list)
    plans = [filter_routes(layout, shape, reach, rank, monkeypatch) for rank in range(ranks)]
    keys = [tuple((tiles, parts, 8, False) for _, parts, _ in routes) for _, routes in plans]
    for rank, key in enumerate(keys):
        for peer, pieces in traffic(key, 1, True, rank, ranks)[0].pieces.items():
            mail[rank, peer] = [cut(values, tiles[rank])[piece.slices] for piece in pieces]
    for rank, (patches, routes) in enumerate(plans):
        filled = [numpy.full(extents(patch[rank]), -1) for patch in patches]
        for peer, pieces in traffic(keys[rank], 1, False, rank, ranks)[0].pieces.items():
            for piece, arrived in zip(pieces, mail.pop((peer, rank)), strict=True):
                number, _, place = routes[piece.route]
                filled[number][place][piece.slices] = arrived
        for patch, got in zip(patches, filled):
            if box := patch[rank]:
                assert (got == values[numpy.ix_(*(numpy.array(span) % n for span, n in zip(box, shape)))]).all()
    assert not mail


def test_a_filter_is_planned_among_neighbours(monkeypatch):
    shape, reach = (1024,) * 2, (margins.Margin(1, 1, filters.WRAP),) * 2
    patches, _ = filter_routes(balanced(shape, 4096), shape, reach, 0, monkeypatch)
    assert [len(patch.known) for patch in patches] == [9] * 4
