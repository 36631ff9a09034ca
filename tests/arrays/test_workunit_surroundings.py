"""Workunits and `elementwise` read the current values from outside, and never read beyond a halo."""

import types

import numpy
import pytest

import granum
from granum import pk
from granum.kernels.ties import Tie
from granum.kernels.translate import lifted
from granum.pk._reach import Array, doubtful
from support import assert_same, counting, grid, scrambled

RATE, STRIDE, WIDTH = 1.0, 1, 2
model = types.SimpleNamespace(tau=0.5, options={"shift": numpy.float32(0)})


def relaxed(x):
    return x * model.tau + model.options["shift"]


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("fused", [False, True])
def test_values_are_those_of_the_line_of_the_call(fused, monkeypatch):
    @pk.workunit
    def advance(i, x):
        x[i] += helper(x[i]) * RATE + offset + i // STRIDE

    @granum.elementwise
    def formula(x):
        return helper(x) * RATE + offset

    def step(x, y):
        pk.parallel_for(len(x), advance, x=x)
        return formula(y)

    step, helper = granum.fuse(step) if fused else step, relaxed
    x, y, local = grid(granum, 21), grid(granum, 21, dtype="f4"), scrambled(21)
    host_x, host_y, results, expected = scrambled(21), scrambled(21, dtype="f4"), [], []
    for turn in range(7):
        offset, helper = 0.25 * turn, doubled if turn == 6 else relaxed
        monkeypatch.setitem(globals(), "RATE", float(turn % 3))
        monkeypatch.setitem(globals(), "STRIDE", 1 + 100 * turn)
        monkeypatch.setattr(model, "tau", 0.5**turn)
        monkeypatch.setitem(model.options, "shift", numpy.float32(turn))
        results.append(step(x, y))
        pk.parallel_for(21, advance, x=local)
        host_x += helper(host_x) * RATE + offset + numpy.arange(21) // STRIDE
        expected.append(helper(host_y) * RATE + offset)
    assert_same([results, x], [expected, host_x], 4)
    numpy.testing.assert_allclose(local, host_x, rtol=1e-14)


def test_new_values_need_no_compile():
    def added(x, count, scale):
        @pk.workunit
        def add(i, x):
            x[i] += count * scale

        pk.parallel_for(len(x), add, x=x)

    x = numpy.zeros(3)
    added(x, 1, 0.5), added(x, 2, 0.5)
    with counting() as growth:
        for count in (3, 4, 1000, -7):
            added(x, count, count / 4)
    assert growth["compiles"] == 0 and x[0] == 1.5 + (9 + 16 + 10**6 + 49) / 4


def test_an_integer_is_typed_alike_before_and_after_it_changes():
    raised, pixels = granum.elementwise(lambda x: x + amount), scrambled(9, dtype="u1")
    for amount in (1000, 1, 1000):
        assert_same(raised(pixels), pixels.astype("u1" if amount == 1 else "i8") + amount)


@pytest.mark.skipif(granum.comm.size > 1, reason="it takes seconds, and the ranks have no part in it")
def test_a_league_longer_than_an_int_counts():
    @pk.workunit
    def last_ones(team, total: pk.Acc[pk.int64]):
        total += team.team_rank() == 0 and team.league_rank() >= 2**31 - 2

    assert pk.parallel_reduce(pk.TeamPolicy(2**31 + 3, 1), last_ones) == 5


def neighbours(u, i):
    return u[i - 1] + u[i + 1]


def clamped(i, u, n):
    return u[max(i - 1, 0)] + u[min(i + WIDTH, len(u) - 1)] + (u[i - 2] if i >= 2 else 0)


def guarded(i, u, n):
    if i == 0 or i == n - 1:
        return 0
    return neighbours(u, i)


def looped(i, u, n):
    for k in range(-WIDTH, WIDTH + 1):
        j = i + k
        if 0 <= j < u.shape[0]:
            u[j]


def wandering(i, u, n):
    j = i
    while u[j] > 0:
        j += 1


def renamed(i, u, n):
    other = u
    return other[i + 5]


def changed_inside(i, u, n):
    j = i

    def move():
        j = j + 3  # noqa: F823, F841

    move()
    return u[j]


@pytest.mark.parametrize(
    "function, shown",
    [
        *[(function, True) for function in (clamped, guarded, looped)],
        *[(function, False) for function in (wandering, renamed, changed_inside)],
        (lambda i, u, n: u[(i + 1) % n], False),
        (lambda i, u, n: neighbours(u, i), False),
        (lambda i, u, n: u[i + 3] if i < 5 else 0, False),
        (lambda i, u, n: u[i - 1] if i > 0 or n > 0 else 0, False),
    ],
)
def test_what_is_shown_to_be_within_a_halo_is_not_checked(function, shown):
    assert (
        bool(doubtful(lifted(function)[0], 1, (range(20),), (Array("u", (20,), (Tie(0, 0, 2),)),), (("n", 20),)))
        is not shown
    )


def test_an_index_beyond_a_halo_or_an_edge_is_an_error():
    @pk.workunit
    def shift(i, u, v, distance, period):
        v[i] = u[(i + distance) % period]

    u, v = grid(granum, 40), granum.zeros(40)
    for count, distance, period in [(40, 1, 100)] + [(40, 1, 40), (30, 2, 100)] * (granum.comm.size > 1):
        with pytest.raises(IndexError, match="may use only"):
            pk.parallel_for(count, shift, u=pk.Halo(u, 1), v=v, distance=distance, period=period)
    pk.parallel_for(39, shift, u=pk.Halo(u, 1), v=v, distance=1, period=40)
    assert_same(v[:39], scrambled(40)[1:])
