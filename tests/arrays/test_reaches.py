"""Halos that wrap, chosen axes, scales and sums, against the same workunits run as Python."""

import os

import numpy
import pytest

import granum
from granum import pk
from granum.kernels.ties import Tie
from granum.kernels.translate import lifted
from granum.pk._reach import Array, doubtful
from support import assert_same, counting, scrambled

pytestmark = pytest.mark.ranks(1, 4)
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:6").split(":")))


def box(*stops):
    return pk.MDRangePolicy([0] * len(stops), stops)


@pk.workunit
def stream(i, j, f, g, n):
    for q in range(3):
        g[q, i, j] = f[q, i + q - 1, j + 2] + 100 * f[2 - q][i - 1, j - q]


@pk.workunit
def stream_by_remainder(i, j, f, g, n):
    for q in range(3):
        g[q, i, j] = f[q, (i + q - 1) % n, j + 2] + 100 * f[2 - q][(i - 1) % n, j - q]


@pytest.mark.parametrize("workunit, shape", [(stream, (7, 9)), (stream, (2, 3)), (stream_by_remainder, (7, 9))])
def test_periodic_halos_along_chosen_axes(workunit, shape):
    values = scrambled(3, *shape)
    f, g = granum.asarray(values), granum.zeros((3, *shape))
    for _ in range(2):
        halo = pk.Halo(f, (1, 2), wrap=True, axes=(1, 2))
        pk.parallel_for(box(*shape), workunit, f=halo, g=pk.Own(g, axes=(-2, -1)), n=shape[0])
        rolled = [
            numpy.roll(values[q], (1 - q, -2), (0, 1)) + 100 * numpy.roll(values[2 - q], (1, q), (0, 1))
            for q in range(3)
        ]
        assert_same(g, numpy.stack(rolled))
        f += 1
        values += 1


@pk.workunit
def transfer(i, j, fine, coarse, coarser, refined):
    coarse[i, j] = fine[2 * i, 2 * j] + fine[2 * i - 1, 2 * j + 2] + coarser[(i + 1) // 2, j // 2]
    for k in range(2):
        refined[2 * i + k, j] = coarse[i, j] + k


@pytest.mark.parametrize("n, m", [(7, 5), (2, 3)])
def test_restriction_and_prolongation(n, m):
    fine, coarser = scrambled(2 * n, 2 * m), scrambled(n // 2 + 1, m // 2 + 1, seed=1)
    coarse, refined = granum.zeros((n, m)), granum.zeros((2 * n, m))
    halos = {"fine": pk.Halo(fine, 1, wrap=True, scale=2), "coarser": pk.Halo(coarser, (1, 0), scale=1 / 2)}
    pk.parallel_for(box(n, m), transfer, refined=pk.Own(refined, scale=(2, 1)), coarse=coarse, **halos)
    expected = fine[::2, ::2] + numpy.roll(fine, (1, -2), (0, 1))[::2, ::2]
    expected += coarser[numpy.ix_((numpy.arange(n) + 1) // 2, numpy.arange(m) // 2)]
    assert_same([coarse, refined[::2], refined[1::2]], [expected, expected, expected + 1])


@pytest.mark.parametrize(
    "function, tie, shown",
    [
        (lambda i, u: u[2 * i + 1] + u[i * 2], Tie(0, 0, finer=2), True),
        (lambda i, u: u[2 * (i - 1) + 1], Tie(0, 0, 1, finer=2), True),
        (lambda i, u: u[2 * i + 2], Tie(0, 0, finer=2), False),
        (lambda i, u: u[3 * i], Tie(0, 0, 1, finer=2), False),
        (lambda i, u: u[(i + 1) // 2] + u[i // 2 - 1], Tie(0, 0, 1, coarser=2, wraps=True), True),
        (lambda i, u: u[(i + 1) // 2], Tie(0, 0, coarser=2), False),
        (lambda i, u: u[i - 2], Tie(0, 0, 2, wraps=True), True),
        (lambda i, u: u[i - 2], Tie(0, 0, 2), False),
    ],
)
def test_what_is_shown_to_be_in_reach(function, tie, shown):
    assert bool(doubtful(lifted(function)[0], 1, (range(1, 20),), (Array("u", (99,), (tie,)),), ())) is not shown


@pk.workunit
def deposit(p, count: pk.Acc[pk.int64], cells, turns, rho, hits):
    turns[p] += 1
    for k in range(turns[p]):
        rho[cells[p, 0] + k, cells[p, 1]] += p % 5
        hits[cells[p, 1]] -= 1
        count += 1


@pytest.mark.parametrize("seed", SEEDS)
def test_sums_at_any_index(seed):
    """Most terms belong to other ranks, and more than there is room for at first."""
    random = numpy.random.default_rng(seed)
    count, (n, m) = [1, 2500, 9000, 40][seed % 4], random.integers(1, 12, 2).tolist()
    cells, turns = random.integers((-20, 0), (20, m), (count, 2)), random.integers(0, 4, count)
    splits = [None, 0, ()]
    rho, hits = granum.ones((n, m + 1), split=splits[seed % 3]), granum.zeros(m, "i4")
    arrays = {"cells": granum.asarray(cells), "turns": granum.asarray(turns)}
    arrays = {name: granum.resplit(array, () if seed % 5 == 3 else 0) for name, array in arrays.items()}
    total = pk.parallel_reduce(count, deposit, rho=pk.Sum(rho[:, 1:], wrap=(True, False)), hits=pk.Sum(hits), **arrays)
    rows = numpy.repeat(numpy.arange(count), turns + 1)
    steps = numpy.concatenate([numpy.arange(turn + 1) for turn in turns])
    expected = numpy.ones((n, m + 1))
    numpy.add.at(expected, ((cells[rows, 0] + steps) % n, cells[rows, 1] + 1), rows % 5)
    assert total == len(rows)
    assert_same(
        [rho, hits, arrays["turns"]], [expected, -numpy.bincount(cells[rows, 1], minlength=m).astype("i4"), turns + 1]
    )


@pk.workunit
def tally(i, j, bins, shift):
    bins[(i + j) // 8 + shift] += 1j


def test_sums_over_a_box_and_a_bad_index(configure):
    configure(shard_min=0)
    bins, expected = granum.zeros(30, complex), numpy.zeros(30, complex)
    numpy.add.at(expected, (numpy.arange(5, 130)[:, None] + numpy.arange(100)) // 8, 1j)
    policy = pk.MDRangePolicy([5, 0], [130, 100])
    for _ in range(2):
        with counting() as growth:
            pk.parallel_for(policy, tally, bins=pk.Sum(bins), shift=0)
    assert growth["compiles"] == 0
    for shift, index in [(2, 30), (-1, -1)]:
        with pytest.raises(IndexError, match=rf"test_reaches.py:\d+: .* uses the index {index}, .* only 0:30"):
            pk.parallel_for(policy, tally, bins=pk.Sum(bins), shift=shift)
    assert_same(bins, 2 * expected)


def test_refusals():
    x = granum.zeros(8)
    for body in (lambda i, x: x[i], lambda i, x: pk.atomic_add(x, [i], 1)):
        with pytest.raises(pk.WorkunitError, match=r"takes only \+="):
            pk.parallel_for(8, body, x=pk.Sum(x))
    with pytest.raises(pk.WorkunitError, match="share each element"):
        pk.parallel_for(8, lambda i, x: pk.atomic_add(x, [i // 2], 1), x=pk.Own(x, scale=0.5))
    with pytest.raises(IndexError, match="wraps"):
        pk.parallel_for(9, lambda i, x: x[i], x=pk.Halo(x, 1, wrap=True))
    for make in (lambda: pk.Sum(numpy.zeros(8)), lambda: pk.Sum(x > 0)):
        with pytest.raises(TypeError):
            make()
    for options in ({"scale": 1.5}, {"scale": 0}, {"axes": 1}, {"axes": (0, 0)}, {"width": -1}):
        with pytest.raises(ValueError):
            pk.Halo(x, **{"width": 1} | options)
