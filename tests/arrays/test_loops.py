"""Counts of schedules, flushes and messages for each kind of loop, with the default settings."""

import weakref
from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace

import numpy
import pytest

import granum
from granum.runtime.context import context
from support import assert_same, counting, grid

pytestmark = pytest.mark.backend("openmp")
RANKS = granum.comm.size
LARGE = 300  # the side of a square that is past the limit of small work


@pytest.fixture(autouse=True)
def defaults(configure):
    configure(shard_min=16384, whole_max=1 << 23, jit="auto")


def steady_counts(loop, *shapes, turns=40):
    """What `turns` more turns cost, once as many have run. The arrays are compared with NumPy's."""
    ours, numpys = ([grid(xp, *shape, seed=k) for k, shape in enumerate(shapes)] for xp in (granum, numpy))
    for t in range(turns):
        loop(granum, t, *ours)
    context().builder.finish()
    with counting() as growth:
        for t in range(turns, 2 * turns):
            loop(granum, t, *ours)
    for t in range(2 * turns):
        loop(numpy, t, *numpys)
    assert_same(ours, numpys, ulps=1000)
    return growth


def elements(xp, t, table):
    table[t + 1, t] = min(table[t, t] + 1, table[t + 1, t + 1])


def rows(xp, t, table):
    table[t + 1] = (table[t + 1] + table[t]) / 3
    table[:, t] *= 0.5


def growing_products(xp, t, table):
    table[t, 0] += table[1, :t] @ table[:t, 2][::-1] / 1e4


def tiny_algebra(xp, t, table):
    table[:3, :3] = xp.linalg.inv(table[:3, :3] / 100 + 4 * xp.eye(3))
    table[4, :6] = xp.concatenate([table[0, :3], table[1, :3]]) / xp.linalg.norm(table[:2, :3])


def neighbour_lists(xp, t, table):
    table[t, 0] = table[1][table[2, t : t + 5].astype(int)].max()


@pytest.mark.parametrize("loop", [elements, rows, growing_products, tiny_algebra, neighbour_lists])
def test_small_work_on_a_large_array_records_and_sends_nothing(loop):
    growth = steady_counts(loop, (LARGE, LARGE))
    assert [growth[name] for name in ("flushes", "schedules", "launches", "messages")] == [0, 0, 0, 0]
    assert growth["direct"] >= 40


def test_always_turns_the_shortcut_off(configure):
    configure(jit="always")
    growth = steady_counts(rows, (LARGE, LARGE))
    assert growth["direct"] == growth["interpreted"] == 0 < granum.comm.allreduce(growth["launches"])


def test_a_moving_slice_keeps_its_schedule():
    def loop(xp, t, a, b):
        a[t + 1 :, t + 1 :] -= 0.5 * b[t:-1, t:-1]
        getattr(xp, "sync", list)()

    growth = steady_counts(loop, (LARGE, LARGE), (LARGE, LARGE))
    assert (growth["schedules"], growth["flushes"]) == (0, 40)
    assert growth["messages"] <= 3 * 40


def test_sources_edges_and_probes_join_the_window():
    def loop(xp, t, u, v, trace):
        for old, new in (u, v), (v, u):
            new[1:-1, 1:-1] = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
            new[0], new[:, -1] = new[1], new[:, -2]
            new[100, 150] += t
        trace[t] = u[9, 9]

    growth = steady_counts(loop, (LARGE, LARGE), (LARGE, LARGE), (80,))
    # On several ranks, one alone may use the element, so it is read at once.
    assert growth["flushes"] <= (4 if RANKS == 1 else 3 * 40)


def test_a_repeated_loop_cuts_its_windows_once():
    def loop(xp, t, a):
        for _ in range(40):
            a[1:] = 0.5 * (a[1:] + a[:-1])

    growth = steady_counts(loop, (40_000,))
    assert growth["flushes"] > 5
    assert growth["schedules"] <= 1  # of the last, shorter window


def test_a_kernel_is_compiled_only_once_it_pays():
    def run(turns):
        with counting() as growth:
            for _ in range(turns):
                x[1:] = x[1:] * 3 - x[:-1] // 7 + (x[:-1] & 5)
                granum.sync()
                context().builder.finish()
        return growth

    x = grid(granum, 40_000, dtype="i2")
    few = run(3)
    assert (few["compiles"], few["launches"]) == (0, 0)
    run(150)
    assert run(3)["launches"] > 0


@pytest.mark.ranks(1)
def test_a_loop_whose_turns_differ_stops_planning(configure):
    configure(jit="always")
    choices = numpy.random.default_rng(0).random(8000) < 0.5

    def branches(xp, t, table):
        if choices[t]:
            table[0] += 1
        else:
            table[1] = table[1] * 0.5 + table[0]

    growth = steady_counts(branches, (2, 5), turns=4000)
    assert growth["schedules"] < growth["flushes"] / 10


def test_an_element_that_python_can_see_is_a_real_number():
    u, trace, seen, table, box = granum.ones((LARGE, LARGE)), granum.zeros(6), [None] * 6, {}, SimpleNamespace()
    box.items = [None] * 6
    for t in range(6):
        for target in trace, seen, table:  # one line of code, which stores into an array first
            u = u * 0.5
            target[t] = u[9, 9]
        u *= 2
        box.items[t] = u[9, 9]
        u *= 2
        u[9, 9] += Fraction(0)
        u *= 2
        trace[t] = value = u[9, 9]
        u *= 1
        target = trace
        target, target[0] = [None], u[9, 9]
        u *= 1
        other, trace[t] = u[9, 9], 1
        for number in seen[t], table[t], box.items[t], value, target[0], other:
            assert issubclass(type(number), numpy.float64)
    assert (seen, table[5], box.items[5], trace.tolist()) == ([0.25] * 6, 0.125, 0.25, [1] * 6)


def test_a_probe_keeps_no_variable_alive():
    u, trace = granum.ones((LARGE, LARGE)) * 2, granum.zeros(3)
    trace[0] = u[9, 9]
    watch = weakref.ref(u)
    del u
    assert watch() is None


@pytest.mark.filterwarnings("ignore::granum.GatherWarning")
def test_a_field_stays_sharded_through_its_edge_conditions():
    def sweep(xp, t, u):
        old = u.copy()
        u[1:-1, 1:-1] = (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2]) / 4
        for _ in range(4):  # more operations in a row than join the window on one rank
            u[1:-1, 0] = (old[1:-1, 1] + old[1:-1, -1] + old[2:, 0] + u[:-2, 1]) / 4
            u[0], u[-1] = u[1] * 0.5, -u[-2]

    growth = steady_counts(sweep, (800, 700), turns=12)
    assert growth["bytes_gathered"] == 0
    assert growth["bytes_sent"] < 800 * 700 * 8


@pytest.mark.ranks(2)
@pytest.mark.filterwarnings("ignore::granum.GatherWarning")
def test_a_field_that_sharded_work_fills_is_not_kept_whole_for_its_edges():
    def step(xp, t, f, g):
        for _ in range(2):
            f[[0, 1], -1] = f[[1, 2], -2]
        g += 1
        f[...] = 0.5 * f + g

    growth = steady_counts(step, (3, 400, 300), (3, 400, 300), turns=40)
    assert growth["bytes_sent"] < 3 * 400 * 300 * 8


@pytest.mark.ranks(2)
@pytest.mark.filterwarnings("ignore::granum.GatherWarning")
def test_a_walk_through_the_rows_of_a_large_field_makes_it_whole():
    def walk(xp):
        u, c = grid(xp, 1100, 1100), xp.ones((1100, 1100))
        for i in range(1, 1100):
            c[i] = 1 / (3 + c[i - 1])
            u.T[i] = (u.T[i] + u.T[i - 1]) * c[i]
        return u

    with counting() as growth:
        result = walk(granum)
    assert_same(result, walk(numpy))
    assert growth["messages"] < 400


@pytest.mark.filterwarnings("ignore::granum.GatherWarning")
def test_the_windows_of_a_loop_repeat_wherever_its_statements_end():
    u, fields = grid(granum, 600, 500), [granum.zeros((600, 500)) for _ in range(37)]
    with counting() as growth:
        for _ in range(30):
            for k, field in enumerate(fields):
                field[...] = u * 2 + 1 if k % 5 else u - 1
    assert growth["schedules"] <= 3 < growth["flushes"]
    assert_same(fields[:2], [grid(numpy, 600, 500) - 1, grid(numpy, 600, 500) * 2 + 1])


def test_stacking_small_results_stores_no_large_temporary():
    def forces(xp):
        x = grid(xp, 400) / 1000
        dx = x[:, None] - x
        weight = 1 / (dx * dx + 1)
        return xp.hstack([(dx * weight).sum(1).reshape(400, 1), weight.sum(1).reshape(-1, 1)])

    granum.sync()
    flushes = granum.stats()["flushes"]
    ours = forces(granum)
    assert granum.stats()["flushes"] == flushes
    numpy.testing.assert_allclose(ours.to_numpy(), forces(numpy), atol=1e-9)


@pytest.mark.parametrize("shape", [(3001,), (1000, 3), (2, 1500), (5, 7, 90)])
def test_elements_of_an_array_that_must_stay_sharded(shape, configure):
    configure(shard_min=64, whole_max=0)

    def walk(xp, a):
        for before, place in pairwise(numpy.ndindex(shape)):
            a[place] = a[before] / 2 + a[place]

    def mixed(xp, a):
        rng, seen = numpy.random.default_rng(len(shape)), []
        for choice in rng.integers(8, size=150):
            place = tuple(int(rng.integers(min(extent, 3))) - 1 for extent in shape)
            seen.append(a[::-1][place] if choice % 2 else a.T[place[::-1]])
            if choice < 4:
                a[place] = seen[-1] + 1
            elif choice == 4:
                a[...] = xp.roll(a, 1, 0)
            elif choice == 5:
                seen.append(a * 2)
            elif choice == 6:
                a[:1] += 1
        return seen

    ours, numpys = grid(granum, *shape), grid(numpy, *shape)
    with counting() as growth:
        walk(granum, ours)
    walk(numpy, numpys)
    assert growth["messages"] < 50 and growth["flushes"] == 0
    assert_same([mixed(granum, ours), ours], [mixed(numpy, numpys), numpys])


@pytest.mark.ranks(1)
@pytest.mark.parametrize("blocking", ["off", "on"])
def test_components_are_written_in_one_pass(blocking, configure):
    configure(blocking=blocking)

    def spread(f, weight):
        for i in range(3):
            f[..., i] = weight * (i + 1) - f[..., i]

    def mix(xp, f):
        shared = f[1:, :, 0] - f[:-1, :, 2]
        f[1:, :, 1], f[1:, :, 0] = shared * 2, shared + f[1:, :, 2]
        for i in range(3):
            f[..., i] = xp.roll(f[..., i - 1], i, 1) / 2 + f[..., i]

    ours, numpys = (grid(xp, 210, 170, 3) for xp in (granum, numpy))
    weight = grid(granum, 210, 170)
    with counting() as growth:
        spread(ours, weight * weight)
    assert growth["launches"] + growth["interpreted"] == 1
    spread(numpys, grid(numpy, 210, 170) ** 2)
    for _ in range(3):
        mix(granum, ours), mix(numpy, numpys)
    assert_same(ours, numpys)
