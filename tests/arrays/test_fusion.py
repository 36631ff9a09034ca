"""Counts of launches, compiles, messages and bytes, which pin what the runtime spares."""

import numpy
import pytest

import granum
from granum.runtime.context import context
from support import assert_same, check, counting, grid, scrambled
from workloads import assign, long_formula

RANKS = granum.comm.size


@pytest.fixture(autouse=True)
def no_shortcuts(configure):
    configure(shard_min=0, jit="always")


def total(count):
    return granum.comm.allreduce(count)


def jacobi(u, v):
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return v, u


def test_statements_share_a_launch():
    a, b = grid(granum, 40), grid(granum, 40, seed=1)
    with counting() as growth:
        c = a * b + 1
        a += c
        b[:] = granum.sqrt(c) - a
    assert (growth["launches"], growth["messages"]) == (1, 0)


def test_dead_results_are_not_computed():
    a = grid(granum, 40)
    with counting() as growth:
        granum.exp(a) + 1
    assert growth["launches"] == 0


def test_temporaries_are_never_stored():
    x = grid(granum, 1500)
    granum.sync()
    pool = context().space.pool
    granum.empty_cache()
    held = pool.held
    totals = abs(x[:, None] - x).sum(axis=1), (x[:, None] * 2 + granum.ones(1500)).sum(axis=0)
    granum.sync()
    assert pool.held - held < 1500 * 1500 * 8 // RANKS // 4
    assert_same(totals[0], abs(scrambled(1500)[:, None] - scrambled(1500)).sum(axis=1))


def test_a_dying_operand_gives_its_buffer_to_the_result():
    a = grid(granum, 400)
    address = a._base.buffer.address
    a = a * 2
    granum.sync()
    assert a._base.buffer.address == address
    assert_same(a, scrambled(400) * 2)


def test_buffers_return_to_the_pool_when_they_die():
    granum.sync()
    pool, before = context().space.pool, context().space.pool.in_use
    a = granum.ones(4000)
    granum.sync()
    assert pool.in_use > before
    del a
    assert pool.in_use == before


def test_scalars_and_extents_are_arguments():
    def program(xp, steps):
        a = grid(xp, 60)
        for step in steps:
            a[step:] = a[step:] * (0.5 + step) + step
            granum.sync()
        return a

    program(granum, [1])
    with counting() as growth:
        check(lambda xp: program(xp, range(2, 9)))
    assert growth["compiles"] == 0


def test_a_window_compiles_at_most_one_module():
    a = grid(granum, 40, dtype="u2")
    with counting() as growth:
        results = [a[:8] ^ 1, a[:16] | 2, a[:24] & 3]
    assert growth["compiles"] <= 1
    assert_same(results[2], scrambled(40, dtype="u2")[:24] & 3)


def test_a_long_loop_without_reads_reaches_a_steady_state():
    def program(xp, steps):
        u, v = grid(xp, 12, 12), grid(xp, 12, 12)
        for _ in range(steps):
            u, v = jacobi(u, v)
        return u

    program(granum, 3).to_numpy()
    with counting() as growth:
        check(lambda xp: program(xp, 300))
    assert (growth["compiles"], growth["requests_created"]) == (0, 0)
    # A step has one interior launch, a pack and a boundary launch for each neighbour, and one for a corner.
    neighbours, corners = (min(RANKS - 1, 2), RANKS == 4) if RANKS <= 4 else (4, 4)
    assert growth["launches"] <= 300 * (1 + 2 * neighbours + corners) and growth["interpreted"] == 0
    assert growth["messages"] <= 300 * neighbours + 8


@pytest.mark.ranks(4)
def test_one_message_a_neighbour_and_corners_only_when_read():
    u, w, results = grid(granum, 12, 12), grid(granum, 12, 12, seed=1), []
    with counting() as cross:
        results.append(sum(a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] for a in (u, w)))
    with counting() as box:
        results.append(sum(u[i : 10 + i, j : 10 + j] for i in range(3) for j in range(3)))
    assert (cross["messages"], cross["bytes_sent"]) == (2, 2 * (48 + 40))
    assert (box["messages"], box["bytes_sent"]) == (3, (6 + 6 + 1) * 8)


@pytest.mark.ranks(2, 3, 4)
def test_a_valid_halo_is_not_sent_again():
    a, host, sent = grid(granum, 24), scrambled(24), []
    for change in (None, None, "write", None, "outside", None):
        if change == "write":
            a[5:] += 1
            host[5:] += 1
        if change == "outside":
            shard = a.local
            shard += 1
            host += 1
        with counting() as growth:
            slope = a[2:] - a[:-2]
        sent.append(total(growth["messages"]) > 0)
        assert_same(slope, host[2:] - host[:-2])
    assert sent == [True, False, True, False, True, True]


@pytest.mark.ranks(2, 3, 4)
def test_scalars_of_one_group_share_a_reduction():
    from granum.kernels.operations import resolve
    from granum.runtime.graph import record

    a = grid(granum, 24)
    operators = [resolve(name, a.dtype, a.dtype) for name in ("add", "minimum", "maximum")]
    with counting() as growth:
        results = record.reduce_to_scalars([(operator, a._base, a._view) for operator in operators])
    assert growth["messages"] == 1
    assert [result.value() for result in results] == [f(scrambled(24)) for f in (sum, min, max)]


@pytest.mark.ranks(2, 3, 4)
def test_moving_slices_keep_memory_and_requests_bounded():
    def sweep(xp, a, rows):
        for row in rows:
            a[row % 59] = a[59 - row % 59] * 0.5 + 1
            granum.sync()
        return a

    a = sweep(granum, grid(granum, 60, 8), range(59))
    state = context()
    before = state.network.count_open(), state.space.pool.held
    with counting() as growth:
        sweep(granum, a, range(59, 180))
    assert (state.network.count_open(), state.space.pool.held) == before
    assert growth["compiles"] == growth["allocations"] == 0
    assert_same(a, sweep(numpy, scrambled(60, 8), range(180)))


@pytest.mark.ranks(2, 3, 4)
def test_overlap_does_not_change_a_bit(configure):
    def run():
        u = granum.asarray(numpy.random.default_rng(0).random((1500, 1400)))
        u, v = jacobi(u, u.copy())
        return u.to_numpy(), (u[1:] * v[:-1]).sum().to_numpy()

    overlapped = run()
    configure(overlap="off")
    assert_same(run(), overlapped, on_host=True)


@pytest.mark.ranks(2, 3, 4)
def test_long_messages_go_in_pieces(monkeypatch):
    granum.empty_cache()
    monkeypatch.setattr("granum.comms.job.gather.LARGEST_MESSAGE", 100)
    check(lambda xp: grid(xp, 31, 31).T + grid(xp, 31, 31))
    granum.empty_cache()


@pytest.mark.ranks(2, 3, 4)
@pytest.mark.backend("openmp")
def test_staging_gives_the_same_results(staged):
    with counting() as growth:
        check(lambda xp: (u := jacobi(grid(xp, 12, 12), grid(xp, 12, 12))[0], u.sum()))
    assert growth["host_staged_bytes"] > 0


def test_running_out_of_memory_loses_nothing(monkeypatch):
    pool = context().space.pool
    granum.empty_cache()
    allocate = pool._allocate

    def scarce(nbytes):
        if nbytes > 100_000:
            raise MemoryError
        return allocate(nbytes)

    a = grid(granum, 40)
    a += 1
    before, large = a * 2, granum.ones(400_000) * 3
    after = before[::-1] + 1
    with monkeypatch.context() as patch:
        patch.setattr(pool, "_allocate", scarce)
        with pytest.raises(MemoryError, match=r"cannot allocate [\d,]+ bytes .* holds [\d,]+ bytes"):
            granum.sync()
    expected = scrambled(40) + 1
    assert_same([a, before, after, large], [expected, expected * 2, expected[::-1] * 2 + 1, numpy.full(400_000, 3.0)])


@pytest.mark.ranks(1, 3)
def test_a_long_formula_is_one_kernel_that_stores_no_intermediate(configure):
    configure(jit="always")
    state, step = long_formula(granum, 1e-3, assign)
    with counting() as growth:
        result = step(*state)[0]
    assert growth["launches"] == 1
    state, step = long_formula(numpy, 1e-3, assign)
    assert_same(result, step(*state)[0])


def test_products_from_both_sides_in_one_window(monkeypatch):
    monkeypatch.setattr("granum.kernels.policy._LARGE_MATRIX", 0)

    def program(xp):
        a, x, stack = grid(xp, 23, 23), grid(xp, 23, seed=1), grid(xp, 3, 23, 23)
        return a @ x, x @ a, a.T @ x, x @ a.T, a[::-1, ::-1].T @ x, x @ stack, stack.transpose(0, 2, 1) @ x

    check(program)
