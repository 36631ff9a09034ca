"""Temporal blocking gives the bits of the plain schedule, and NumPy's. `FUZZ_SEEDS=0:500` widens the random loops."""

import os

import numpy
import pytest
from stencil_loops import Loop
from teams_on_a_cpu import prelude_with_teams

import granum
from granum.kernels import policy
from granum.kernels.budgets import plans
from granum.kernels.emit import warps
from granum.kernels.launch import Launch, Task
from granum.kernels.translate.unit import Unit
from granum.runtime.context import context
from granum.runtime.graph.flush import forget_plans
from granum.runtime.plan import schedule
from granum.runtime.plan.blocking import cores, costs, pipeline
from granum.runtime.plan.formulas import BY_KERNEL, Formula
from support import assert_same, counting, grid

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:14").split(":")))


@pytest.fixture
def blocking(configure, monkeypatch):
    """Everything is sharded and blocked, in tiles so small that these arrays have many."""
    monkeypatch.setattr(context(), "cache_bytes", 10_000)
    monkeypatch.setattr(cores, "_LINE_OF_POINTS", 0)
    monkeypatch.setattr(cores, "_WIDTH", 64)
    return lambda mode: configure(blocking=mode, jit="always", shard_min=0)


def jacobi(u, v, steps):
    for _ in range(steps):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, v = v, u
    return u, v


def bits(arrays):
    return [numpy.asarray(array).tobytes() for array in arrays]


@pytest.fixture
def small_warps(monkeypatch):
    """Runs a GPU's blocks on the CPU, in warps of four lanes."""
    if not context().space.on_host:
        pytest.skip("the other tests run real warps")
    monkeypatch.setattr(Unit, "prelude", prelude_with_teams(4))
    monkeypatch.setattr(Launch, "run_while", Task.run_while)  # slices would part a team
    monkeypatch.setitem(costs.DEVICES, "cpu", costs.DEVICES["gpu"]._replace(depths=(2, 4)))
    monkeypatch.setattr(pipeline, "LANES", 4)
    monkeypatch.setattr(pipeline, "STACKED", 4)
    monkeypatch.setattr(pipeline, "REGISTERS", 1)
    forget_plans()
    yield
    forget_plans()


@pytest.mark.parametrize("seed", SEEDS if "FUZZ_SEEDS" in os.environ else (1, 6, 8, 9))
def test_random_loops_in_warps(blocking, small_warps, seed):
    test_random_loops(blocking, seed)


def test_many_values_pass_between_warps(blocking, small_warps, monkeypatch):
    """The grid has quiet tiles and wraps around. Rows of two types come from two warps away, a few at a time."""
    monkeypatch.setattr(warps, "_SHARED_BYTES", 700)

    def run(xp):
        u, mask = grid(xp, 30, 29, 26), grid(xp, 30, 29, 26, dtype="i4", seed=1) % 2 == 0
        granum.sync()
        for rows in (3, 1):
            u = xp.where(xp.roll(mask, 1, 1), xp.roll(u, (1, -1), (0, 1)), 0.5 * xp.roll(u, (rows, 1), (1, 2)))
        return u

    blocking("on")
    with counting() as counts:
        assert_same(run(granum), run(numpy))
    assert counts["blocked"] == 2


@pytest.mark.parametrize("seed", SEEDS)
def test_random_loops(blocking, seed):
    loop = Loop(seed)
    blocking("on")
    with counting() as on:
        blocked = loop.run(granum)
    blocking("off")
    with counting() as off:
        plain = loop.run(granum)
    assert bits(blocked) == bits(plain), loop
    assert_same(blocked, loop.run(numpy), where=repr(loop))
    assert not off["blocked"]
    # On several ranks, reading an element runs the window.
    assert on["blocked"] or ("probe" in loop.extras and granum.comm.size > 1), loop


def test_functions_that_round_in_their_own_way(blocking):
    def run():
        u = grid(granum, 37, 91) / 50
        for step in range(6):
            u = granum.sin(granum.roll(u, 1, 0)) + granum.exp(-u * granum.roll(u, -1, 1) ** 2) / (step + 1)
        return bits([u])

    blocking("on")
    with counting() as counts:
        blocked = run()
    blocking("off")
    assert counts["blocked"] >= 6 and blocked == run()


def test_deep_halos_send_a_quarter_of_the_messages_at_most(blocking):
    counts = {}
    for mode in ("off", "on"):
        blocking(mode)
        u, v = jacobi(grid(granum, 300, 310), grid(granum, 300, 310, seed=1), 64)
        with counting() as counts[mode]:
            u, v = jacobi(u, v, 64)
        assert_same((u, v), jacobi(grid(numpy, 300, 310), grid(numpy, 300, 310, seed=1), 128))
    assert counts["on"]["blocked"] == 64
    assert 4 * counts["on"]["messages"] <= counts["off"]["messages"]
    assert bool(counts["on"]["messages"]) == (granum.comm.size > 1)


@pytest.mark.ranks(1)
def test_a_loop_with_a_source_and_a_probe_reaches_a_steady_state(blocking):
    def run(xp, turns, state=None):
        u, v, trace, t = state or (grid(xp, 40, 70), grid(xp, 40, 70, seed=1), xp.asarray(numpy.zeros(100)), 0)
        for _ in range(turns):
            for _ in range(8):
                u, v = jacobi(u, v, 1)
                u[0], u[:, -1], u[20, 30] = u[1], u[:, -2], t
                trace[t], t = u[22, 31], t + 1
            granum.sync()
        return u, v, trace, t

    blocking("on")
    state = run(granum, 3)
    with counting() as counts:
        state = run(granum, 4, state)
    assert_same(state, run(numpy, 7))
    assert counts["blocked"] == 32
    assert [counts[name] for name in ("schedules", "bindings", "compiles", "allocations")] == [0] * 4


def test_a_result_that_one_rank_alone_keeps(blocking):
    def run(xp):
        u, kept = grid(xp, 30, 41), []
        for _ in range(5):
            around = xp.roll(u, 1, 0) + xp.roll(u, -1, 1)
            u = around - u
            kept += [around] * (granum.comm.rank == 0)
        del around
        return u

    blocking("on")
    with counting() as counts:
        assert_same(run(granum), run(numpy))
    assert counts["blocked"]


def test_arrays_that_must_not_be_blocked(blocking):
    """Each loop changes an array that it also reads from afar, transposed, or under another shape."""

    def far(u, v):
        v[1:] = u[:-1] + u[-1]

    def transposed(u, v):
        v[1:] = u[:-1] + u.T[1:]

    def reshaped(u, v):
        v.reshape(-1)[1:] = u.reshape(-1)[:-1]
        v[1:] += u[:-1]

    def run(xp, sweep):
        u, v = grid(xp, 24, 24), grid(xp, 24, 24, seed=1)
        for _ in range(3):
            sweep(u, v)
            u, v = jacobi(v, u, 2)
        return u, v

    blocking("on")
    for sweep in (far, transposed, reshaped):
        assert_same(run(granum, sweep), run(numpy, sweep), where=sweep.__name__)


def test_under_fuse(blocking):
    blocking("on")
    fused, state = granum.fuse(lambda u, v: jacobi(u, v, 4)), (grid(granum, 33, 70), grid(granum, 33, 70, seed=1))
    with counting() as counts:
        state = fused(*fused(*state))
    assert_same(state, jacobi(grid(numpy, 33, 70), grid(numpy, 33, 70, seed=1), 8))
    assert counts["blocked"] in (6, 8)  # blocks of three leave one sweep of each call alone


@pytest.mark.ranks(1)
def test_the_cost_model_blocks_large_grids_only(configure):
    configure(blocking="auto", jit="always")
    for size, blocked in ((600, 0), (3000, 8)):
        u, v = granum.ones((size, size)), granum.zeros((size, size))
        with counting() as counts:
            jacobi(u, v, 8)
        assert counts["blocked"] == blocked


@pytest.fixture
def searches(configure, monkeypatch):
    """Lists the searches for blocks, on a machine without a cache that moves memory at one rate, CPU or GPU."""
    found, search, device = [], schedule.Arrangement, context().space.device
    monkeypatch.setattr(schedule, "Arrangement", lambda *args: found.append(search(*args)) or found[-1])
    monkeypatch.setitem(policy.CACHED_GRID, device, 0)
    monkeypatch.setitem(policy.KERNEL_WAIT, device, 0)
    monkeypatch.setitem(policy.BYTES_A_SECOND, device, 1e10 / granum.comm.size)
    configure(blocking="auto", jit="auto", shard_min=1 << 16)
    return found


def test_the_search_waits_until_it_would_have_paid(searches):
    """What one rank does with small arrays, and the plans that it forgets, must not move its start."""
    u, v = grid(granum, 1031, 1033), grid(granum, 1031, 1033, seed=1)
    granum.sync()
    calls = 0
    while not searches and calls < 12:
        if granum.comm.rank == 0:
            plans.clear()
            granum.arange(5.0 + calls) * 2
        u, v = jacobi(u, v, 8)
        granum.sync()
        calls += 1
    assert 2 < calls < 12 and set(granum.comm.allgather(calls)) == {calls}
    assert searches[0].blocks
    u, v = jacobi(u, v, 8)
    assert_same((u, v), jacobi(grid(numpy, 1031, 1033), grid(numpy, 1031, 1033, seed=1), 8 * calls + 8))


@pytest.mark.filterwarnings("ignore::granum.GatherWarning")
def test_a_program_waits_for_a_block_only_once_that_pays(searches, monkeypatch):
    """As on a GPU, where every sweep needs a kernel. The builder never delivers."""
    monkeypatch.setitem(policy.KERNEL_WAIT, context().space.device, 0.3)
    monkeypatch.setattr(Formula, "way", lambda *_: BY_KERNEL)
    monkeypatch.setattr(context().builder, "offers", lambda kernel, wanted: hasattr(kernel, "entry"))
    loop = [grid(xp, 1031, 1033, dtype="f4", seed=seed) for xp in (granum, numpy) for seed in (0, 1)]
    blocked = []
    while not any(blocked) and len(blocked) < 200:
        with counting() as counts:
            loop[:2] = jacobi(*loop[:2], 8)
        blocked.append(counts["blocked"])
    assert 30 < len(blocked) < 200
    assert_same(loop[:2], list(jacobi(*loop[2:], 8 * len(blocked))))


def test_windows_that_never_recur_are_not_searched(searches, monkeypatch):
    monkeypatch.setattr(policy, "KERNEL_PLANNING", 0)
    monkeypatch.setattr(policy, "STEP_PLANNING", 4e-3)
    u, v = grid(granum, 1040, 1040), grid(granum, 1040, 1040, seed=1)
    for margins in (range(1, 9), [1] * 8):
        assert not searches
        for margin in margins:
            jacobi(u[margin:], v[margin:], 4)
            granum.sync()
    assert searches


@pytest.mark.backend("openmp")  # a GPU computes faster than it waits for memory
def test_no_search_where_no_block_could_gain(searches, monkeypatch):
    monkeypatch.setitem(policy.BYTES_A_SECOND, context().space.device, 0)  # planning is free
    u, v = grid(granum, 1031, 1033), grid(granum, 1031, 1033, seed=1)
    granum.sync()

    def bound_by_arithmetic():
        w = u
        for _ in range(3):
            w = granum.roll(w, 1, 0)
            for _ in range(8):
                w = granum.sin(w)
        return w

    def between_reductions():
        return [jacobi(u, v, 1)[0].sum() for _ in range(3)]

    def in_the_cache():
        monkeypatch.setitem(policy.CACHED_GRID, context().space.device, 1 << 30)
        return jacobi(u, v, 6)

    for work in (bound_by_arithmetic, between_reductions, in_the_cache):
        results = work()
        granum.sync()
        assert len(results) and not searches, work.__name__


def doubled(x):
    while x < 100:  # this never ends for the zeros beyond a grid
        x *= 2
    return x


def test_a_function_that_loops_meets_only_the_programs_values(blocking, small_warps):
    def run(function, u):
        for _ in range(2):
            u[1:-1] = function(u[:-2] + u[2:]) / 64
        return u

    blocking("on")
    found = run(granum.elementwise(lambda x: doubled(x) + 1), granum.asarray(grid(numpy, 30, 29) + 1))
    assert_same(found, run(numpy.vectorize(lambda x: doubled(x) + 1), grid(numpy, 30, 29) + 1))
