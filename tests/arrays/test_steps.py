"""What each kind of step costs in memory, messages and flushes."""

import tracemalloc

import numpy
import pytest

import granum
from granum.kernels.monitor import counters
from granum.runtime.context import context
from support import assert_same, check, counting, grid, scrambled

RANKS = granum.comm.size
SIDE = 600


@pytest.fixture(autouse=True)
def no_shortcuts(configure):
    configure(shard_min=0, jit="always")


# The most that a rank may hold and send, in shares of the operand, and its most messages.
@pytest.mark.ranks(4)
@pytest.mark.parametrize(
    ("program", "held", "sent", "messages"),
    [
        pytest.param(lambda xp, a: a[1:, 1:] - a[:-1, :-1], 1.2, 0.01, 3, id="map"),
        pytest.param(lambda xp, a: xp.roll(a, 1, 0) + a, 1.2, 0.01, 1, id="periodic map"),
        pytest.param(lambda xp, a: a[:, :1] * a[:1], 1.2, 0.01, 3, id="broadcast map"),
        pytest.param(lambda xp, a: a.max(), 0.1, 0.01, 2, id="reduce"),
        pytest.param(lambda xp, a: a - a.sum(axis=0), 1.2, 0.03, 6, id="reduce along an axis"),
        pytest.param(lambda xp, a: a @ a[0], 0.2, 0.03, 6, id="reduce of a product"),
        pytest.param(lambda xp, a: xp.cumsum(a, axis=0), 1.2, 0.03, 3, id="scan"),
        pytest.param(lambda xp, a: a.reshape(-1), 3.2, 1.01, 3, id="redistribute"),
        pytest.param(lambda xp, a: a[xp.arange(SIDE)[::-1] // 2], 4.3, 1.1, 4, id="redistribute by indices"),
        pytest.param(lambda xp, a: a @ a, 3.9, 2.01, 6, id="library call"),
    ],
)
def test_memory_and_messages(program, held, sent, messages):
    """The pool counts Granum's buffers, and tracemalloc any array that NumPy makes on the way."""
    a, expected = grid(granum, SIDE, SIDE), program(numpy, scrambled(SIDE, SIDE))
    assert_same(program(granum, a), expected)
    a += 0  # no halo stays valid
    granum.empty_cache()
    before = counters.peak_bytes = context().space.pool.in_use
    tracemalloc.start()
    with counting() as growth:
        result = program(granum, a)
    on_the_way = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    share = a.nbytes / RANKS
    assert max(counters.peak_bytes - before, on_the_way) <= held * share
    assert growth["bytes_sent"] <= sent * share
    assert granum.comm.allreduce(growth["messages"]) > 0 and growth["messages"] <= messages
    assert growth["bytes_gathered"] == 0
    assert_same(result, expected)


@pytest.mark.ranks(4)
def test_printing_and_elements_gather_nothing():
    a = grid(granum, SIDE, SIDE)
    with counting() as growth:
        text, element = repr(a), a[5, 5]
    assert (text, element) == (repr(scrambled(SIDE, SIDE)), scrambled(SIDE, SIDE)[5, 5])
    assert growth["bytes_sent"] + growth["bytes_gathered"] < a.nbytes / 100


def test_no_kind_of_step_flushes():
    def program(xp, a):
        b = xp.cumsum(a @ a.T, axis=1).reshape(4, 9)
        b[1, 2] = 7
        return xp.sort(b.T.ravel())[::-1] + xp.fft.fft(xp.ones(36)).real.round() + b.sum(axis=0).repeat(4)

    a = grid(granum, 6, 7)
    granum.sync()
    before = granum.stats()["flushes"]
    result = program(granum, a)
    assert granum.stats()["flushes"] == before
    assert_same(result, program(numpy, scrambled(6, 7)))


@pytest.mark.ranks(1)
def test_reading_by_indices_fuses_with_its_neighbours():
    table, places, x = grid(granum, 100), grid(granum, 70, dtype="i8"), grid(granum, 70)
    table[places].to_numpy()
    with counting() as growth:
        y = table[places] * x + 1
    assert (growth["launches"], growth["flushes"]) == (1, 1)
    assert_same(y, scrambled(100)[scrambled(70, dtype="i8")] * scrambled(70) + 1)


def test_an_update_through_one_mask_is_one_kernel():
    def update(a, b, mask):
        a[mask] = 2 * b[mask] + a[mask]
        return a

    a, b = grid(granum, 9, 8), grid(granum, 9, 8, seed=1)
    mask = b > 50
    update(a, b, mask)
    with counting() as growth:
        update(a, b, mask)
    assert (growth["launches"], growth["messages"]) == (1, 0)
    check(lambda xp: update(grid(xp, 9, 8), grid(xp, 9, 8, seed=1), grid(xp, 9, 8, seed=1) > 50))
