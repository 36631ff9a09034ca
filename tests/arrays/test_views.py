"""Views write through, copies do not, and neither costs more than in NumPy."""

import itertools

import numpy
import pytest

import granum
from granum.kernels.monitor import counters
from granum.runtime.context import context
from support import assert_same, check, counting, grid


@pytest.fixture(autouse=True)
def sharded(configure):
    configure(shard_min=0)


def test_reshaping_to_and_fro_stays_flat():
    u, costs = granum.zeros(101 * 101), []
    for _ in range(20):
        counters.peak_bytes = 0
        with counting() as growth:
            square = u.reshape(101, 101)
            square[1:-1, 1:-1] += 1
            u = square.ravel()
        costs.append((context().space.pool.in_use, growth["bytes_sent"], growth["launches"] + growth["interpreted"]))
    assert all(late <= early for late, early in zip(costs[-1], numpy.max(costs[2:5], axis=0)))
    assert_same(u, numpy.pad(numpy.full((99, 99), 20.0), 1).ravel())


def test_a_write_through_a_reshape_moves_what_was_written():
    square = granum.zeros((301, 301))
    flat = square.ravel()
    with counting() as growth:
        for k in range(10):
            flat[k * 9000] = 1
            square[k * 30, 7] = 2
            granum.sync()
        totals = float(flat.sum()), float(square.sum())
    assert totals == (30, 30)
    assert granum.comm.allreduce(growth["bytes_sent"]) < square.nbytes / 10


def test_what_numpy_copies_is_a_copy():
    def program(xp):
        x = grid(xp, 4, 6)
        copies = [x[:, :4].reshape(-1).ravel(), x[:, ::2].reshape(-1).ravel(), x.T.ravel(), x[::2].ravel(), x.flatten()]
        for copy in copies:
            copy[:] = -1
        x[1:3].reshape(3, 4)[1] = -2
        x[:, ::2].reshape(-1)[2] = -3
        return x, copies

    check(program)


def test_windows_and_diagonals_are_views():
    def program(xp):
        x = grid(xp, 9, 8)
        windows, diagonal = xp.lib.stride_tricks.sliding_window_view(x, (3, 2)), xp.diagonal(x, 1)
        x[2:5] += 100
        return windows.sum(axis=(2, 3)), windows[1, 2] + 0, diagonal + 0

    check(program)


def test_a_reduction_over_windows_stores_none(configure):
    configure(jit="always")
    cube = granum.ones((400, 20, 20))
    granum.empty_cache()
    before = counters.peak_bytes = context().space.pool.in_use
    means = granum.lib.stride_tricks.sliding_window_view(cube, 31, axis=0).mean(-1)
    granum.sync()
    assert counters.peak_bytes - before < 3 * cube.nbytes / min(granum.comm.size, 4)  # halos do not shrink
    assert_same(means, numpy.ones((370, 20, 20)))


def test_slices_that_change_in_extent_stride_and_order(configure):
    """Most of these reuse an earlier launch with new numbers."""
    configure(jit="always")

    def program(xp):
        a, b, results = grid(xp, 12, 14), grid(xp, 14, 12, seed=1), []
        for n, m, step in itertools.product((12, 9, 1), (14, 10, 3, 1), (1, 2, 3, -1)):
            first, second = a[:n, :m][:, ::step], b[:m, :n].T[:, ::step]
            results += [first + first, first + second, first.sum(axis=0), first.max(axis=1)]
            float(results[-1][0])
        return results

    check(program)
