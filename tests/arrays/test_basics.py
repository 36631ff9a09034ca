"""Creation, basic indexing, views, rolls and text."""

import copy
import operator
import pickle

import numpy
import pytest

import granum
from support import DTYPES, assert_same, check, check_error, counting, grid, scrambled


def test_filled_arrays():
    def program(xp):
        model = grid(xp, 3, 5, dtype="f4")
        like = [xp.zeros_like(model), xp.ones_like(model, "i1"), xp.full_like(model, 2.5, shape=7)]
        filled = [xp.full((2, 3), [1, 2, 3]), xp.full(5, 1 + 2j), xp.zeros(()), xp.zeros((0, 3)), xp.ones((1, 1, 1))]
        return [xp.ones(7, dtype) for dtype in DTYPES], like, filled, xp.eye(4, 7, 2), xp.empty((3, 2), "u2").shape

    check(program)


def test_ranges():
    def program(xp):
        bounds = [(7,), (3, 20, 4), (20, 3, -4), (5, 2), (0.1, 2.3, 0.3), (1,), (2**60, 2**60 + 5)]
        ranges = [xp.arange(*b) for b in bounds] + [xp.arange(0.1, 9, 0.7, dtype=t) for t in ("f4", "f2", "i2")]
        lines = [xp.linspace(-1, 2.2, n, endpoint) for n in (0, 1, 2, 11) for endpoint in (True, False)]
        return ranges, lines, xp.linspace([0, 1], [5, -3], 7, axis=1), xp.linspace(0, 10, 7, dtype=int, retstep=True)

    check(program)


def test_host_data_in_any_layout_and_byte_order():
    host = scrambled(6, 5, 4)
    for source in (host.T, host[::-1, 1::2], host.astype(">f8"), host.tolist()):
        assert_same(granum.asarray(source), numpy.asarray(source, "f8"))
    check(lambda xp: (xp.array([grid(xp, 3), grid(xp, 3, seed=1)]), xp.array([1, 2], ndmin=3), xp.asarray(3)))


def test_asarray_shares_and_array_copies():
    def program(xp):
        a = grid(xp, 7)
        same, copies = xp.asarray(a), [xp.array(a), a.copy(), copy.deepcopy(a), a.astype("f8")]
        a += 1
        return same, copies

    check(program)


INDICES = [
    *(numpy.s_[1:], numpy.s_[::-1], numpy.s_[5:0:-2, ::3], numpy.s_[-1], numpy.s_[:, 3], numpy.s_[..., None]),
    *(numpy.s_[None, 2:, None, -2], numpy.s_[2, 3], numpy.s_[2, 3, ...], numpy.s_[9:], numpy.s_[4:2, 1], ()),
    *(numpy.s_[50:2:-3], numpy.s_[0::-3], numpy.s_[numpy.int8(1) : numpy.int64(4), numpy.uint8(2)]),
]


def test_basic_indices_read():
    check(lambda xp: [(a[index], a[index] * 2) for a in [grid(xp, 7, 5)] for index in INDICES])


def test_basic_indices_write_through():
    def program(xp):
        arrays = [grid(xp, 7, 5) for _ in INDICES]
        for a, index in zip(arrays, INDICES):
            a[index] = -a[index] - 1
        return arrays

    check(program)


def test_overlapping_assignments_read_the_old_values():
    def program(xp):
        up, down, flipped, square, stencil = grid(xp, 17), grid(xp, 17), grid(xp, 17), grid(xp, 5, 5), grid(xp, 17)
        up[3:] = up[:-3]
        down[:-5] += down[5:]
        flipped[::-1] = flipped
        square += square.T
        stencil[1:-1] = stencil[:-2] + stencil[2:]
        return up, down, flipped, square, stencil

    check(program)


def test_a_pending_result_keeps_the_values_of_its_moment():
    def program(xp):
        a, weights = grid(xp, 9), numpy.arange(9.0)
        before, element, total = a * weights, a[4], a.sum()
        earlier_total = total
        a[2:] = 0
        weights[:] = 0
        total += 1
        return before, element, total, earlier_total, a

    check(program)


def test_assignment_broadcasts_and_casts():
    def program(xp):
        a = xp.zeros((5, 7), "i2")
        a[1:] = grid(xp, 7) / 3
        a[:, 0] = [1, 2, 3, 4, 5]
        a[0] = grid(xp, 1, 1, 7)
        a[2, 2] = 9.9
        a[3, ...] += a[4, 1]
        return a

    check(program)


def test_halos_wider_than_a_shard():
    check(lambda xp: [a[k:] - a[:-k] for a in [grid(xp, 11), grid(xp, 7, 2)] for k in (1, 5, 6)])


def test_broadcasting():
    def program(xp):
        x = grid(xp, 9)
        return x[:, None] - x, grid(xp, 1, 7) * 100 - grid(xp, 5, 1), grid(xp, 3, 4, 5) + grid(xp, 4, 1), x * x[3]

    check(program)


def test_transposes():
    def program(xp):
        a, cube = grid(xp, 70, 300), grid(xp, 3, 4, 5)
        return a.T + 1, cube.transpose(1, 2, 0) + 1, cube.T + grid(xp, 5, 4, 3), cube.swapaxes(0, 1)[1:].T

    check(program)


def test_rolls():
    def program(xp):
        a = grid(xp, 5, 3)
        turned = [xp.roll(a, shift, axis) for shift, axis in [(1, 0), (-7, 1), (5, 0), ((2, 1), (0, 1)), (4, None)]]
        return turned, xp.roll(a[::-2].T, 1, 1) - xp.roll(xp.roll(a[::2].T, 1, 0), -1, 1)

    check(program)


def test_reshapes_are_views_where_numpys_are():
    def program(xp):
        a = grid(xp, 6, 10)
        views = [a.reshape(4, 15), a.reshape(-1), a[1:5].reshape(5, 8), a.reshape(3, 2, 10)]
        detached = a.T.reshape(-1)
        views[0][1] = -1
        views[1][::7] += 1000
        views[2].reshape(40)[3:9] = views[3][0, 0, :6]
        a[5] *= 2
        detached[:5] = 0
        return a, views, detached

    check(program)


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2000,), (40, 50), (2, 900), (11, 12, 13)])
def test_text_is_numpys(shape):
    for dtype in ("f8", "i2"):
        host = scrambled(*shape, dtype=dtype)
        array = granum.asarray(host)
        assert (repr(array), str(array)) == (repr(host), str(host))


def test_text_moves_only_what_it_shows():
    array = grid(granum, 300, 300)
    with counting() as growth:
        repr(array)
    assert growth["bytes_sent"] <= 6 * 6 * 8


def test_python_conversions():
    def program(xp):
        a = grid(xp, 4, 3, dtype="i8")
        total = a.sum()
        numbers = int(total), float(a[1, 2]), f"{a.mean():.2f}", [0, 1, 2][a[0, 0] % 3], a.item(5), hash(total)
        return numbers, a.tolist(), len(a), list(a), a[0, 0] in a, pickle.loads(pickle.dumps(a))

    check(program)


def test_device():
    from granum.kernels.settings import settings

    assert granum.zeros(3).device == {"openmp": "cpu", "cuda": "gpu"}[settings().backend]


ERRORS = [
    lambda xp: xp.zeros(-1),
    lambda xp: xp.zeros(2.5),
    lambda xp: xp.zeros(3, "nonsense"),
    lambda xp: xp.zeros((2**40, 2**40)),
    lambda xp: xp.ones(2**50),
    lambda xp: xp.arange(0, 5, 0),
    lambda xp: xp.asarray([[1], [2, 3]]),
    lambda xp: xp.ones(3)[3],
    lambda xp: xp.ones(3)[0, 0],
    lambda xp: xp.ones(3)[1.0],
    lambda xp: xp.ones(3)[1.0:],
    lambda xp: xp.ones(3)[::0],
    lambda xp: xp.ones(3)[..., ...],
    lambda xp: xp.ones(6).reshape(4, -1),
    lambda xp: xp.ones((2, 3)).transpose(0, 0),
    lambda xp: xp.roll(xp.ones(3), 1, 1),
    lambda xp: operator.setitem(xp.ones(3), slice(None), xp.ones(2)),
    lambda xp: operator.setitem(xp.ones(3, "i1"), 0, 300),
    lambda xp: operator.setitem(xp.ones(3), 0, "text"),
]


@pytest.mark.parametrize("program", ERRORS)
def test_errors_are_numpys_and_lose_nothing(program):
    pending = grid(granum, 9) + 1
    check_error(program)
    assert_same(pending, scrambled(9) + 1)


def test_dtypes_without_kernels_are_never_sharded():
    for values in (["text"], [None], numpy.zeros(2, "M8[s]"), numpy.zeros(2, "g")):
        assert type(granum.asarray(values)) is numpy.ndarray
        with pytest.raises(TypeError, match="Granum arrays hold"):
            granum.resplit(values, 0)
