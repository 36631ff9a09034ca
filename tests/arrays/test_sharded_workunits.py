"""Workunits on Granum arrays, in global indices."""

import numpy
import pytest

import granum
from granum import pk
from granum.kernels.emit import openmp
from support import assert_same, counting, scrambled


@pk.workunit
def smooth(i, j, total, u, weights, v):
    for di in range(-2, 3):
        if 0 <= i + di < len(u):
            v[i, j] += weights[di + 2] * u[i + di, j - 1] - u[i + di][j + 1]
    total += v[i, j]


def compare(u, v, part=...):
    """Twice, with a change in between, so that a stale halo would show."""
    weights, sharded_u, sharded_v = scrambled(5), granum.asarray(u), granum.asarray(v)
    rows, columns = v[part].shape
    for _ in range(2):
        arrays = {"u": pk.Halo(sharded_u, (2, 1)), "weights": pk.Whole(weights), "v": sharded_v[part]}
        total = pk.parallel_reduce(pk.MDRangePolicy([0, 1], [rows, columns - 1]), smooth, **arrays)
        for i, j in numpy.ndindex(rows, max(columns - 2, 0)):
            smooth(i, j + 1, 0, u, weights, v[part])
        assert total == v[part][:, 1:-1].sum()
        assert_same(sharded_v, v)
        u += 1
        sharded_u += 1


@pytest.mark.parametrize("shape", [(13, 11), (5, 3), (3, 40), (1, 2)])
def test_halos_of_any_width_on_any_shards(shape):
    compare(scrambled(*shape), scrambled(*shape, seed=1))


def test_views_and_arrays_of_other_shapes():
    compare(scrambled(9, 30), scrambled(16, 12, seed=1), numpy.s_[14:5:-1, 2:])


def test_a_loop_reaches_a_steady_state():
    u, v, weights = granum.ones((12, 12)), granum.zeros((12, 12)), numpy.ones(5)
    for _ in range(2):
        with counting() as growth:
            for _ in range(4):
                pk.parallel_reduce(
                    pk.MDRangePolicy([0, 1], [12, 11]), smooth, u=pk.Halo(u, (2, 1)), weights=weights, v=v
                )
                u, v = v, u
    assert growth["compiles"] == growth["allocations"] == growth["requests_created"] == 0


@pk.workunit
def spread(i, j, u, v, positive):
    v[i, j] = u[i - 1, j] - u[i, j + 1]
    positive[i][j] = u[i, j] > 50


@pytest.mark.backend("openmp")
def test_large_results_go_past_the_cache(monkeypatch):
    monkeypatch.setattr("granum.kernels.emit.openmp.CACHE_BYTES", 0)
    monkeypatch.setattr("granum.kernels.emit.openmp.STREAMED_ROW", 128)
    u, v, positive = scrambled(20, 701), granum.zeros((20, 701)), granum.zeros((20, 701), bool)
    pk.parallel_for(pk.MDRangePolicy([1, 0], [20, 700]), spread, u=pk.Halo(u, 1), v=v, positive=positive)
    edges = [(1, 0), (0, 1)]
    assert_same([v, positive], [numpy.pad(u[:-1, :-1] - u[1:, 1:], edges), numpy.pad(u[1:, :-1] > 50, edges)])


@pytest.mark.backend("openmp")
@pytest.mark.parametrize("shape", [(4099,), (7, 1301), (3, 6, 523)])
def test_large_results_of_expressions_go_past_the_cache(monkeypatch, configure, shape):
    monkeypatch.setattr("granum.kernels.emit.openmp.CACHE_BYTES", 0)
    monkeypatch.setattr("granum.kernels.emit.openmp.STREAMED_ROW", 64)
    configure(jit="always")
    chosen, choose = [], openmp.streamed
    monkeypatch.setattr(openmp, "streamed", lambda *arguments: chosen.append(choose(*arguments)) or chosen[-1])

    def program(xp):
        u, v = xp.asarray(scrambled(*shape)), xp.zeros(shape)
        v[..., 3:-2] = u[..., :-5] - u[..., 5:]
        maps = u, v, u[..., 1:] > 50, (u * 2).astype("f4")
        whole, narrow, small = xp.floor(u), xp.floor(u).astype("i2"), u < 9
        return maps, whole, narrow, small, (whole + narrow + small).sum()

    assert_same(program(granum), program(numpy))
    assert granum.comm.allreduce(any(chosen))


@pk.workunit
def row_sums(team, total: pk.Acc[float, pk.max], matrix, sums):
    row = team.league_rank()

    def add(column, partial):
        partial += matrix[row, column]

    found = pk.parallel_reduce(pk.TeamThreadRange(team, matrix.extent(1)), add)
    sums[row] = found
    total = max(total, found)


def test_teams_take_whole_rows():
    matrix, sums = scrambled(7, 19), granum.zeros(7)
    best = pk.parallel_reduce(pk.TeamPolicy(7, pk.AUTO), row_sums, matrix=granum.asarray(matrix).T.copy().T, sums=sums)
    assert best == matrix.sum(1).max()
    assert_same(sums, matrix.sum(1))


@pk.workunit
def shift(i, x, y, distance):
    y[i] = x[i + distance]


def test_reach_is_checked_on_several_ranks_or_on_request(monkeypatch):
    x, y = granum.arange(20.0), granum.zeros(20)
    if granum.comm.size == 1:
        pk.parallel_for(10, shift, x=x, y=y, distance=10)
        assert_same(y[:10], numpy.arange(10.0, 20))
    with pytest.raises(IndexError, match=r"test_sharded_workunits.py:\d+: x\[i \+ distance\]"):
        pk.parallel_for(10, shift, x=x, y=y, distance=11 if granum.comm.size == 1 else 1)
    monkeypatch.setattr("granum.pk._policies.Defaults.checked", True)
    pk.parallel_for(18, shift, x=pk.Halo(x, 2), y=y, distance=2)
    assert_same(y[:18], numpy.arange(2.0, 20))
    for count, distance in [(10, 3), (19, 2)]:
        with pytest.raises(IndexError):
            pk.parallel_for(count, shift, x=pk.Halo(x, 2), y=y, distance=distance)


def test_refusals():
    x = granum.zeros(20)
    for target in (pk.Halo(x, 1), pk.Whole(x), numpy.zeros(20), granum.broadcast_to(x, 20)):
        with pytest.raises(pk.WorkunitError, match="y cannot be written"):
            pk.parallel_for(20, shift, x=x, y=target, distance=0)
    with pytest.raises(ValueError, match="Whole"):
        pk.parallel_reduce(pk.MDRangePolicy([0, 0], [1, 1]), smooth, u=pk.Halo(x, 1), weights=x, v=x)
