"""The functions that pick or set elements by indices or masks."""

import numpy
import pytest
from compositions import few_compiles  # noqa: F401

import granum
from granum._numpy.selection import ufunc_at
from granum.runtime.algorithms import by_indices
from support import assert_same, check, check_error, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)


def changed(function, array, *arguments):
    function(array, *arguments)
    return array


def test_take_and_put():
    def program(xp):
        a, index = grid(xp, 7, 6), xp.asarray([[41, -42], [5, 5]])
        return [
            xp.take(a, index),
            xp.take(a.T, 9),
            xp.take(a, -1, axis=1),
            xp.take(a, [], axis=0),
            xp.take(a, [True, False], axis=0),
            xp.take(a, index, 1, mode="wrap"),
            xp.take(a, [-3, 9], 0, xp.empty((2, 6)), "clip"),
            changed(xp.put, grid(xp, 7, 6), index, [-1, -2, -3]),
            changed(xp.put, grid(xp, 7, 6).T, [50, 3], -grid(xp, 9), "wrap"),
            changed(xp.put, grid(xp, 7, 6), 4, -1),
            changed(xp.put, grid(xp, 7, 6), [4], []),
        ]

    check(program)


def test_along_an_axis():
    def program(xp):
        a, index = grid(xp, 7, 6), grid(xp, 7, 6, dtype="i8", seed=1) % 12 - 6
        pairs = [(index, 0), (index[:, :2], 1), (index[:1], 1), (index[:0], 0), (index[0], None)]
        results = [xp.take_along_axis(a, *pair) for pair in pairs] + [xp.take_along_axis(a[:1], index, 1)]
        return results, changed(xp.put_along_axis, grid(xp, 7, 6), index, -a, 1)

    check(program)


def test_positions_of_marks():
    def program(xp):
        arrays = [grid(xp, 4, 3, 5) % 3, grid(xp, 7, 6).T[::-1] > 50, xp.zeros(9), xp.zeros((2, 0))]
        return [(xp.nonzero(a), xp.flatnonzero(a), xp.argwhere(a)) for a in arrays], xp.argwhere(xp.asarray(2.0))

    check(program)


def test_picking_and_setting_by_masks():
    def program(xp):
        a, mask = grid(xp, 7, 6), xp.asarray(scrambled(7, 6) % 3 == 0)
        values = [[-1.0], [-1.0, -2.0, -3.0], -grid(xp, 7, 6), -grid(xp, 50)]
        return [
            xp.compress([0, 1, 1], a, axis=1),
            xp.compress([1, 0, 1, 0, 0, 0, 0, 0], a, axis=0),
            xp.compress(mask[0], a),
            xp.extract(mask, a),
            xp.extract(mask.T, a),
            *(changed(function, grid(xp, 7, 6), mask, v) for function in (xp.place, xp.putmask) for v in values),
        ]

    check(program)


def test_choosing():
    def program(xp):
        a, index = grid(xp, 7, 6), grid(xp, 6, dtype="i8") % 5 - 1
        return [
            xp.choose(index % 3, [a, 5, -a[0]]),
            xp.choose(index, a[:3], mode="wrap"),
            xp.choose(index, [1, 2], mode="clip"),
            xp.select([a > 70, a[0] > 30], [a.astype("f4"), 2], default=-1),
        ]

    check(program)


def test_delete_and_insert():
    def program(xp):
        a, b = grid(xp, 7, 6), grid(xp, 20)
        return [
            *(xp.delete(a, gone, 0) for gone in (2, -1, [], [5, 0, 5], slice(1, None, 3), scrambled(7) > 50)),
            xp.delete(a, xp.asarray([40, 3])),
            *(xp.insert(b, at, -1) for at in (0, 20, -3, [], [4], [20, 3, 3, -1], slice(2, 9, 3))),
            xp.insert(b, xp.asarray([9, 2, 9]), [-1, -2, -3]),
            xp.insert(b, 4, [-1, -2]),
            xp.insert(a, 1, -a[:, 0], axis=1),
            xp.insert(a, [1], -a[:, :2], axis=1),
            xp.insert(a, [6, 0], -a[0], axis=0),
            xp.insert(a, 41, 0.5),
        ]

    check(program)


def test_index_arithmetic_and_trimming():
    def program(xp):
        index, padded = grid(xp, 9, dtype="i8"), xp.zeros((7, 8))
        padded[2:5, 3:7] = grid(xp, 3, 4) + 1
        return [
            *(xp.unravel_index(index, (4, 5, 6), order) for order in "CF"),
            xp.unravel_index(17, (4, 5)),
            *(xp.ravel_multi_index((index % 4, 2, index), (4, 5, 6), ("raise", "clip", "wrap"), o) for o in "CF"),
            *(xp.trim_zeros(padded[3], trim) for trim in ("fb", "f", "b")),
            xp.trim_zeros(padded[0], "f"),
            xp.trim_zeros([0, 1, 0, 2, 0]),
        ], padded

    check(program)
    assert_same(granum.trim_zeros(program(granum)[1]), scrambled(3, 4) + 1)


@pytest.mark.parametrize("lanes", [1, 0])
def test_ufunc_at_applies_repeated_indices_in_order(monkeypatch, lanes):
    monkeypatch.setattr(by_indices, "lanes_for", lambda elements: lanes)
    index, values = scrambled(90, dtype="i8") % 7, scrambled(90) / 7 * 10.0 ** (scrambled(90, seed=1) % 17)
    cases = [
        ("add", (7,), index, values),
        ("add", (7, 6), (index, index % 6), 1.0),
        ("add", (6, 7), (slice(None), index), values),
        ("add", (7, 6), (slice(2, 5), 1), 3.0),
        ("add", (7,), scrambled(7) > 50, 3.0),
        ("maximum", (7, 6), index[:5], scrambled(6)),
        ("negative", (7,), index),
    ]
    for name, shape, *arguments in cases:
        actual, expected = grid(granum, *shape), scrambled(*shape)
        ufunc_at(name, actual, *arguments)
        getattr(numpy, name).at(expected, *arguments)
        assert_same(actual, expected, where=name)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.take(grid(xp, 4), [4]),
        lambda xp: xp.take(grid(xp, 4), grid(xp, 2)),
        lambda xp: xp.take(grid(xp, 0), [0], mode="wrap"),
        lambda xp: xp.take(grid(xp, 4), [0], mode="bounce"),
        lambda xp: xp.take(grid(xp, 4), [0], out=xp.empty(2)),
        lambda xp: xp.put(grid(xp, 4), [-5], 1),
        lambda xp: xp.put([1, 2], [0], 1),
        lambda xp: xp.take_along_axis(grid(xp, 4, 3), xp.asarray([[3]]), 1),
        lambda xp: xp.take_along_axis(grid(xp, 4, 3), xp.asarray([0]), 1),
        lambda xp: xp.take_along_axis(grid(xp, 4, 3), xp.asarray([[0], [0]]), 1),
        lambda xp: xp.nonzero(xp.asarray(1.0)),
        lambda xp: xp.compress([0, 0, 1], grid(xp, 2)),
        lambda xp: xp.place(grid(xp, 2), [1, 0], []),
        lambda xp: xp.putmask(grid(xp, 2), [1], 0),
        lambda xp: xp.choose([0, 2], [1, 2]),
        lambda xp: xp.select([grid(xp, 2)], [1]),
        lambda xp: xp.delete(grid(xp, 4), 4),
        lambda xp: xp.delete(grid(xp, 4), [True]),
        lambda xp: xp.insert(grid(xp, 4), 5, 0),
        lambda xp: xp.insert(grid(xp, 4), [0, 5], 0),
        lambda xp: xp.unravel_index([6], (2, 3)),
        lambda xp: xp.ravel_multi_index(([0], [3]), (2, 3)),
    ],
)
def test_errors(program):
    check_error(program)


def test_many_deposits_keep_their_order():
    def program(xp):
        cells, weights = grid(xp, 40_000, dtype="i8") * 37, grid(xp, 40_000, seed=1) / 7
        sums, last = xp.zeros(8000), xp.zeros(4000)
        xp.add.at(sums[::-2], cells, weights)
        last[cells] = weights
        return sums, last

    check(program)
