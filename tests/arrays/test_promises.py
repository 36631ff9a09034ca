"""The promises on shards, messages and scalars. NumPy's answers on any shape are the subject of the other files."""

import gc

import numpy
import pytest

import granum
from granum.runtime.context import context
from support import assert_same, check, counting, grid, scrambled

comm = granum.comm


@pytest.fixture(autouse=True)
def sharded(configure):
    configure(shard_min=0)


def test_more_ranks_than_elements():
    def program(xp):
        a, out = grid(xp, 2), xp.zeros(1)
        xp.sqrt(a[1:], out=out)
        return out, a[::-1] * a, a.sum(), a[:1].max(), xp.roll(a, 1), grid(xp, 1, 2).sum(0), a[:0] + 1

    check(program)


def test_shards_tile_the_array():
    a = grid(granum, 7, 5)[::-1, 1:].T
    covered = numpy.zeros(a.shape, int)
    for place in comm.allgather(a.local_slices):
        covered[place] += 1
    assert (covered == 1).all()
    assert_same(context().space.to_host(a.local), scrambled(7, 5)[::-1, 1:].T[a.local_slices], on_host=True)


def program_with_hoarder(hoarding):
    """Only a hoarding rank keeps the intermediate results alive."""
    hoard, a = [], granum.asarray(numpy.random.default_rng(0).random((9, 11)))

    def seen(array):
        if hoarding:
            hoard.append(array)
        return array

    totals = []
    for _ in range(3):
        seen(a[1:] - a[:-1])
        a = seen(seen(granum.roll(a, 1, 0)) + seen(a * 0.5))
        totals.append(float(seen(seen(a.T * 3) + 1).sum()))
        seen(a.reshape(11, 9))
        a[0] = seen(a[-1] * 2)
        if hoarding:
            gc.collect()
    return a.to_numpy(), totals


@pytest.mark.ranks(2, 3, 4)
def test_messages_do_not_depend_on_what_a_rank_holds(configure):
    configure(jit="always")
    runs = []
    for hoarding in (False, comm.rank == 0):
        granum.empty_cache()
        with counting() as growth:
            result = program_with_hoarder(hoarding)
        runs.append((result, growth["messages"], growth["bytes_sent"]))
    assert_same(*runs, on_host=True)


@pytest.mark.parametrize("on_device", [False, True])
def test_one_rank_alone_may_use_a_scalar(on_device, monkeypatch):
    """On OpenMP, `on_device` makes scalars stay in buffers and formulas, as they do on a GPU."""
    if on_device:
        monkeypatch.setattr(context().space, "asynchronous", True)
    a, host = grid(granum, 23), scrambled(23)
    total, element = a.sum(), a[20]
    pending = a[1:] - a[:-1]
    for _ in range(40):
        total = total + 1
    ratio = total / a.max()
    if comm.rank == comm.size - 1:
        assert f"{granum.sqrt(total) * 2 + element:.3f}" == f"{numpy.sqrt(host.sum() + 40) * 2 + host[20]:.3f}"
        assert float(ratio) == (host.sum() + 40) / host.max()
    comm.Barrier()
    assert_same(pending * ratio, (host[1:] - host[:-1]) * ((host.sum() + 40) / host.max()))


def test_replicated_values_have_the_same_bits_on_every_rank(configure):
    configure(shard_min=1000)
    rng = numpy.random.default_rng(0)
    tall, small = granum.asarray(rng.normal(size=(5003, 7))), granum.asarray(rng.normal(size=999))
    bits = [result.to_numpy().tobytes() for result in (tall.sum(), tall.sum(0), granum.exp(small).sum())]
    assert comm.allgather(bits) == [bits] * comm.size
