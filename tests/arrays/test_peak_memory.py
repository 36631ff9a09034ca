"""Laziness costs no memory: a loop's peak is NumPy's and a constant, on each rank's share."""

import gc
import tracemalloc
from contextlib import contextmanager

import numpy
import pytest

import granum
import granum.special
from granum._core import masks
from granum._core.index import checks
from granum._numpy import contractions
from granum.kernels import policy
from granum.kernels.budgets import Budget, plans
from granum.kernels.monitor import counters
from granum.runtime.context import context
from granum.runtime.plan import fusion
from support import assert_same, check, grid, scrambled

SHAPE = 301, 250
TURNS = 24


@pytest.fixture(autouse=True)
def small_constants(monkeypatch, configure):
    """So that modest arrays show what large ones do."""
    monkeypatch.setattr(policy, "MOST_HELD", 0)
    monkeypatch.setattr(fusion, "WAITING_BYTES", 0)
    monkeypatch.setattr(masks, "_masks", Budget(0, policy.LEAST_MASKS))
    configure()


@contextmanager
def peak_within(shares, nbytes=SHAPE[0] * SHAPE[1] * 8):
    """The block takes at most so many of this rank's shares of an array, beyond what is in use before."""
    granum.empty_cache()
    earlier, before = counters.peak_bytes, context().space.pool.in_use
    counters.peak_bytes = before
    yield
    granum.sync()
    taken, counters.peak_bytes = granum.stats()["peak_bytes"] - before, max(earlier, counters.peak_bytes)
    assert taken / nbytes * granum.comm.size <= shares


def passes(statement):
    granum.sync()
    before = granum.stats()
    kept = statement()
    granum.sync()
    del kept
    return sum(granum.stats()[name] - before[name] for name in ("launches", "interpreted"))


def real_part(v, k):
    return (v * (1 + 1j)).real


def reshaped(v, k):
    return (v.ravel() + 1).reshape(v.shape)


def turned_and_reshaped(v, k):
    return (v.reshape(SHAPE[::-1]) + 1).reshape(SHAPE)


@pytest.mark.parametrize("turn", [real_part, reshaped, turned_and_reshaped])
def test_temporaries_behind_views_die(turn):
    ours, theirs = grid(granum, *SHAPE), scrambled(*SHAPE)
    with peak_within(14):  # on several ranks, much of that is the buffers of messages
        for k in range(TURNS):
            ours, theirs = turn(ours, k), turn(theirs, k)
    assert_same(ours, theirs)


def edited_terms(xp, x):
    sums = xp.zeros((TURNS, SHAPE[1]))
    for k in range(TURNS):
        term = x * k
        term[0] = 0
        sums[k] = term.sum(axis=0)
    return sums


def kept_samples(xp, x):
    """The many small results must not be taken for room."""
    return [(x * k)[::2, ::2].max(axis=0) for k in range(TURNS)]


def running_total_of_scans(xp, x):
    total = x
    for k in range(TURNS):
        total = total + xp.cumsum(x + k, axis=1)
    return total


def large_results_of_reductions(xp, x):
    pairs, total = xp.broadcast_to(x, (2, *SHAPE)), x
    for k in range(TURNS):
        total = xp.roll(total, 1, 0) + (pairs * k).sum(axis=0)
    return total


@pytest.mark.parametrize("loop", [edited_terms, kept_samples, running_total_of_scans, large_results_of_reductions])
def test_turns_do_not_run_side_by_side(loop):
    x = grid(granum, *SHAPE)
    with peak_within(12):
        ours = loop(granum, x)
    assert_same(ours, loop(numpy, scrambled(*SHAPE)))


@pytest.mark.ranks(1)
def test_many_fields_and_many_sums_lose_no_fusion(monkeypatch, configure):
    def program():
        fields = [granum.ones(SHAPE) * k for k in range(9)]
        for _ in range(3):
            mean = sum(fields) / 9
            fields = [granum.roll(field + mean, 1, 0) for field in fields]
        return [(fields[0] * k).sum(axis=1) + 1 for k in range(8)]

    bounded = passes(program)
    monkeypatch.setattr(fusion, "MOST_WAITING", 1000)
    configure()
    assert bounded == passes(program)


def changing_mask(u, mask, k):
    u += 1
    return u[u > 98 + k]


def fixed_mask(u, mask, k):
    u += 1
    return u[mask]


def worked_on(u, mask, k):
    return (u * k)[mask] * 2 + u[mask]


def assigned_too(u, mask, k):
    old = u[mask]
    u[mask] = old + 1
    return old


def shifted(u, mask, k):
    u += 1
    return u[1:, 1:][mask[:-1, :-1]]


@pytest.mark.parametrize("turn", [changing_mask, fixed_mask, worked_on, assigned_too, shifted])
def test_kept_selections_shrink(turn):
    u, host = grid(granum, *SHAPE), scrambled(*SHAPE)
    mask, host_mask = u > 98, host > 98
    with peak_within(12):
        found = [turn(u, mask, k) for k in range(TURNS)]
    assert_same(found, [turn(host, host_mask, k) for k in range(TURNS)])


def test_ranks_may_keep_different_selections():
    u, kept = grid(granum, *SHAPE), {}
    for k in range(12):
        u += 1
        kept[k] = u[u > 60 + 5 * k]  # the last ones are empty
        if k % 3 and (k + granum.comm.rank) % 2:
            del kept[k]
    host = scrambled(*SHAPE)
    assert_same([kept[k] for k in range(0, 12, 3)], [host[host > 59 + 4 * k] + k + 1 for k in range(0, 12, 3)])


def _steps_to_one(n):
    count = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    return count


def test_a_function_never_sees_what_a_mask_left_out():
    def program(xp):
        n, steps = xp.arange(-50, 40_001) % 30, xp.vectorize(_steps_to_one)
        n[n > 20] = steps(n[n > 20] - 20)
        return n, steps(n[n > 0])  # for 0 it would never end

    check(program)


def test_special_functions_skip_it_too():
    special = pytest.importorskip("scipy.special")
    host = scrambled(*SHAPE) % 9 - 2
    x = granum.asarray(host)
    with special.errstate(all="raise"):  # as it would for the poles that the mask leaves out
        assert_same(granum.special.gamma(x[x > 0]), special.gamma(host[host > 0]), ulps=16)


def test_a_masked_assignment_is_one_pass():
    a, b, steps = grid(granum, *SHAPE, dtype="i8"), grid(granum, *SHAPE, dtype="i8"), granum.elementwise(_steps_to_one)
    mask = b > 97
    assert b[mask].size

    def statement():
        a[mask] = steps(b[mask]) * a[mask]

    assert passes(statement) == 1


def test_a_chain_of_kept_selections_shrinks():
    def program(xp, x):
        kept = [x[x > 98]]
        for _ in range(72):
            kept.append(kept[-1] + 1)
        return kept

    x = grid(granum, *SHAPE)
    with peak_within(24):
        ours = program(granum, x)
    assert_same(ours[::18], program(numpy, scrambled(*SHAPE))[::18])


@pytest.mark.parametrize("step", [1, -1])
def test_a_chain_of_reshaped_parts_stays_flat(step):
    def program(xp):
        rest = whole = grid(xp, *SHAPE)
        for _ in range(6):
            rest = rest[1:][::step, ::step].reshape(-1)[SHAPE[1] :].reshape(-1, SHAPE[1])
        rest[3] = -1
        whole += 1
        return whole, rest

    check(program)
    base, links = program(granum)[1]._base, 0
    while base.mirror is not None:
        base, links = base.mirror.source, links + 1
    assert links <= 2


def test_slices_of_a_mask_are_not_all_kept():
    x = grid(granum, 80_000)
    good = x > 10
    with peak_within(6, x.nbytes):
        for start in range(60):
            part = slice(start, start + 70_000)
            x[part][good[part]].sum()


def test_findings_go_with_their_values_or_their_budget(monkeypatch):
    monkeypatch.setattr(checks, "_bounds", Budget(5000))
    x, order = grid(granum, *SHAPE), granum.arange(40_000) % 7
    for start in range(12):
        x[0][order[start : start + 35_000]]
    assert sum(key[0] == "integers" for key in order._base.findings[1]) <= 5
    mask = x > 5
    float(x[mask].sum())  # on a GPU it would stay pending
    held = context().space.pool.in_use
    mask[...] = False
    assert context().space.pool.in_use < held


@pytest.mark.backend("openmp")
@pytest.mark.ranks(1)
def test_small_results_do_not_pile_up_in_the_window():
    x, row = granum.zeros((2, 30_000)), granum.ones(30_000)
    x += row
    granum.sync()
    tracemalloc.start()
    for k in range(240):
        x += row * k
    granum.sync()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 26 << 20  # a window of them has twice that
    assert x[1, 7] == 1 + 239 * 120


def test_uploads_do_not_pile_up_in_the_window():
    x, host = granum.zeros((600, 1000)), numpy.ones((600, 1000))
    with peak_within(4 + (16 << 20) / x.nbytes * granum.comm.size, x.nbytes):
        for _ in range(TURNS):
            x += host
    assert x.max() == TURNS


def test_plans_stay_within_their_budget(monkeypatch):
    """Each rank gets another budget, so they forget at different times."""
    monkeypatch.setattr(plans, "_free", 100_000 * (1 + granum.comm.rank))
    kind, choose = type(granum.runtime.graph.trie.root), numpy.random.default_rng(0)
    ours, theirs = grid(granum, 40_000), scrambled(40_000)
    for shift in choose.integers(1, 4, 400).tolist():
        ours, theirs = granum.roll(ours, shift) + 1, numpy.roll(theirs, shift) + 1
        if choose.random() < 0.2:
            assert ours.max() == theirs.max()
    assert_same(ours, theirs)
    gc.collect()
    assert sum(type(item) is kind for item in gc.get_objects()) < 400
    plans.clear()


@pytest.mark.parametrize("subscripts", ["ijkl,fkl->fij", "ijkl,ijf->fkl"])
def test_einsum_does_not_store_sliding_windows(subscripts, monkeypatch):
    monkeypatch.setattr(contractions, "INTERMEDIATE_BYTES", 0)

    def program(xp):
        windows = xp.lib.stride_tricks.sliding_window_view(grid(xp, *SHAPE), (7, 7))
        return xp.einsum(subscripts, windows, grid(xp, *((2, 7, 7) if "fij" in subscripts else (295, 244, 2))))

    with peak_within(8 if granum.comm.size == 1 else 36):  # the windows have 47; messages keep their buffers
        ours = program(granum)
    assert_same(ours, program(numpy))


def test_einsum_of_three_operands_goes_piece_by_piece(monkeypatch):
    monkeypatch.setattr(contractions, "INTERMEDIATE_BYTES", 0)

    def program(xp):
        return xp.einsum("ia,ib,ic->abc", *[grid(xp, 3001, 25, seed=seed) for seed in range(3)])

    with peak_within(16):  # a product of two has 25
        ours = program(granum)
    assert_same(ours, program(numpy))


@pytest.mark.ranks(3)
def test_an_anomaly_by_day_of_the_year_stays_sharded(configure):
    xarray = pytest.importorskip("xarray")
    configure(shard_min=16384, whole_max=1 << 23, jit="auto")  # the defaults
    days = {"time": xarray.date_range("2001-01-01", periods=1095)}
    cube = xarray.DataArray(granum.ones((1095, 50, 90)), days, dims=("time", "y", "x"))
    gathered = granum.stats()["bytes_gathered"]
    with peak_within(5, cube.nbytes):
        groups = cube.groupby("time.dayofyear")
        anomaly = groups - groups.mean()
    assert granum.stats()["bytes_gathered"] == gathered
    assert not granum.layout(anomaly.data).replicated
    assert not anomaly.data.any()
