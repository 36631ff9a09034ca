"""Integer arrays and masks as indices, for reading and for writing."""

import numpy
import pytest

import granum
from granum._core.handle import from_base
from granum.comms.job import gather
from granum.comms.transport.by_mpi import MpiTransport
from granum.runtime.algorithms import by_indices, compaction, routing
from granum.runtime.context import context
from support import assert_same, check, check_error, counting, grid, scrambled

ALL = slice(None)
ROWS = numpy.array([6, 0, 6, -4, 2])
MASK = scrambled(7, 6, 5) % 3 == 0
INDICES = [
    [3],
    ROWS,
    (ALL, [[5, 0], [1, 1], [-1, 2]]),
    (..., [4, 4, 0]),
    (ROWS, ROWS % 6),
    (ROWS[:, None], ALL, [0, 4, 4]),
    (ROWS, ROWS % 6, ROWS % 5),
    (2, ALL, [1, 3]),
    (ALL, 2, [1, 3]),
    (ALL, [1, 3], ..., 2),
    (None, [1, 3], None, [0, 5]),
    (slice(None, None, -2), ROWS % 6, slice(1, 4)),
    (slice(5, 7), slice(4, None, -1), numpy.arange(40) % 5),
    scrambled(5, 6, dtype="int64") % 7,
    MASK,
    MASK[:, :, 0],
    (ALL, MASK[0]),
    (MASK[:, 0, 0], ALL, 1),
    (1, ALL, MASK[0, 1]),
    (numpy.arange(7) % 3 == 0, ALL, [0, 2, 2]),
    MASK & False,
    [],
    (ALL, numpy.zeros((0, 2), int)),
    (slice(0), [1, 2]),
    True,
    (ALL, False),
    (True, [1, 2], ..., True),
    (0, 1, 2, numpy.True_),
]


def sharded(xp, index):
    items = index if isinstance(index, tuple) else (index,)
    return tuple(xp.asarray(item) if isinstance(item, numpy.ndarray) else item for item in items)


@pytest.fixture(params=["one round", "many rounds, sorted places"])
def every_way(request, monkeypatch):
    if request.param != "one round":
        monkeypatch.setattr(routing, "ROUND_BYTES", 0)
        monkeypatch.setattr(by_indices, "lanes_for", lambda elements: 0)
        monkeypatch.setattr(routing, "chunks", lambda total, width: (3, -(-total // 3)))
        monkeypatch.setattr(routing, "run_length", lambda: 1)


def test_reading(every_way):
    check(lambda xp: [grid(xp, 7, 6, 5)[sharded(xp, index)] for index in INDICES])


def test_reading_by_host_indices():
    check(lambda xp: [grid(xp, 7, 6, 5)[index] for index in INDICES])


def test_writing_keeps_the_last_of_equal_indices(every_way):
    def program(xp):
        arrays = [grid(xp, 7, 6, 5) for _ in INDICES]
        for array, index in zip(arrays, INDICES):
            shape = numpy.empty((7, 6, 5))[index].shape
            array[sharded(xp, index)] = xp.asarray(100.0 + numpy.arange(numpy.prod(shape)).reshape(shape))
        return arrays

    check(program)


def test_writing_broadcast_values():
    def program(xp):
        arrays = [grid(xp, 7, 6, 5) for _ in range(len(INDICES) + 4)]
        for array, index in zip(arrays, INDICES):
            array[sharded(xp, index)] = -1
        arrays[-1][ROWS] = -grid(xp, 6, 1)
        arrays[-2][MASK[:, :, 0]] = -grid(xp, 5)
        arrays[-3][:, [[5, 0], [1, 2]]] = -grid(xp, 1, 7, 1, 2, 1)
        arrays[-4][:, MASK[0]] = -grid(xp, 7, 1)
        return arrays

    check(program)


def test_values_and_indices_that_overlap_the_target_are_read_first(every_way):
    def program(xp):
        a, b, c, d = grid(xp, 30), (xp.arange(30) * 7 + 1) % 30, grid(xp, 30), grid(xp, 5, 6)
        before = a + 0
        a[b] = a
        b[b if numpy.lib.NumpyVersion(numpy.__version__) >= "2.4.0" else b.copy()] = xp.arange(30)  # a bug of NumPy's
        c[c > 50] += 1000
        c[[3, 3, 29]] *= 2
        d.reshape(6, 5)[[4, 0]] = d[:2, 1:]
        d.T[[0, 1]] = d.T[[1, 0]]
        return before, a, b, c, d

    check(program)


def test_a_halo_is_fetched_again_after_a_scatter():
    def program(xp):
        a, steps = grid(xp, 12), []
        for value in (1.0, 2.0):
            a[xp.arange(12)] = xp.arange(12.0) * value
            steps.append(a[1:] - a[:-1])
        return steps

    check(program)


@pytest.mark.ranks(1, 3)
def test_dtypes_of_elements_and_of_indices():
    def program(xp):
        results = []
        for dtype, index_type in (("?", "i1"), ("f2", "u8"), ("c16", "i8")):
            a, index = grid(xp, 300, dtype=dtype), xp.asarray(numpy.array([127, 0, 9, 9], index_type))
            a[index] = [0, 1, 1, 0]
            results += [a, a[index], a[scrambled(300) > 50]]
        return results, grid(xp, 300)[xp.asarray(numpy.array([-128, -1], "i1"))]

    check(program)


def test_lanes_and_chunks_of_several_threads(monkeypatch):
    monkeypatch.setattr(by_indices, "lanes_for", lambda elements: 4)
    monkeypatch.setattr(compaction, "chunks", lambda total: (7, -(-total // 7)))

    def program(xp):
        a, index = grid(xp, 100, 2), grid(xp, 300, dtype="i8")
        a[index] = grid(xp, 300, 2, seed=1)
        return a, a[a > 30], xp.flatnonzero(a > 90)

    check(program)


@pytest.mark.ranks(3, 4)
def test_rounds_get_shorter_only_where_points_crowd(configure, monkeypatch):
    configure(shard_min=0)
    for name, value in {"ROUND_BYTES": 0, "_FEW_RANKS": 1, "_MOST_ARRIVING": 2}.items():
        monkeypatch.setattr(routing, name, value)
    arrivals, send = [], routing.Route.send
    monkeypatch.setattr(
        routing.Route, "send", lambda route, *rest: arrivals.append(route.arriving) or send(route, *rest)
    )
    spread, crowded = numpy.arange(120) * 37 % 120, numpy.arange(120) % 7
    check(lambda xp: grid(xp, 120)[spread])
    assert len(arrivals) == 2

    def program(xp):
        a = grid(xp, 120)
        a[crowded] = grid(xp, 120, seed=1)
        return a, a[crowded]

    check(program)
    assert max(arrivals) <= 2 * -(-60 // granum.comm.size)  # twice the points that a rank has in a round


def test_messages_go_in_pieces_and_through_the_host(monkeypatch):
    monkeypatch.setattr(gather, "LARGEST_MESSAGE", 24)
    monkeypatch.setattr(context().network, "transport", MpiTransport(context().job, context().space, staged=True))
    a, index = granum.arange(60.0), granum.arange(59, -1, -1)
    granum.sync()
    with counting() as grown:
        result = by_indices.gather((a._base, a._view), (index._base, index._view), range(1))
    monkeypatch.undo()
    assert_same(from_base(result), numpy.arange(59.0, -1, -1))
    if context().ranks > 1 and not context().replicates(60):
        assert context().communicator.allreduce(grown["host_staged_bytes"]) >= 4 * 8 * 40


@pytest.mark.ranks(3, 4)
def test_a_few_rows_of_a_large_array_cost_a_few_rows_of_traffic():
    a = grid(granum, 400, 300)
    with counting() as grown:
        rows = a[[399, 0]]
        a[[0, 399]] = rows
    assert grown["bytes_sent"] < 4 * 2 * 300 * 8
    assert_same(a[::399], scrambled(400, 300)[::-399])


def test_masked_assignment_of_a_number_is_one_kernel_without_messages(configure):
    configure(jit="always")
    a = grid(granum, 40)
    with counting() as grown:
        a[a > 50] = 0
    assert (grown["launches"], grown["messages"]) == (1, 0)
    assert_same(a, numpy.where(scrambled(40) > 50, 0, scrambled(40)))


def test_an_index_out_of_range_changes_nothing():
    a, index = grid(granum, 30), granum.asarray([*range(29), 30])
    with pytest.raises(IndexError, match="index 30 is out of bounds for axis 0 with size 30"):
        a[index] = 0
    assert_same(a, scrambled(30))


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize(
    "index",
    [
        [7],
        (ALL, numpy.array([-7])),
        ([0], 6),
        [1.0],
        numpy.zeros(0),
        ([0, 1], [0, 1, 2]),
        ([0], [0], [0]),
        ([0], ..., ...),
        numpy.ones(6, bool),
        numpy.ones((7, 6, 1), bool),
        ([0], 1.5),
        ["a"],
        [2**70],
        ([0], [[1], [2, 3]]),
    ],
)
def test_bad_indices(index):
    check_error(lambda xp: grid(xp, 7, 6)[sharded(xp, index)])
    check_error(lambda xp: grid(xp, 7, 6).__setitem__(sharded(xp, index), 0))


@pytest.mark.ranks(1, 3)
def test_bad_values():
    for index, value in [(ROWS, [1, 2]), (MASK[..., 0], [1, 2]), (MASK[..., 0], [[1]]), (MASK[:, 0, 0], [1, 2])]:
        check_error(lambda xp, index=index, value=value: grid(xp, 7, 6).__setitem__(index, value))
    check_error(lambda xp: xp.broadcast_to(grid(xp, 6), (7, 6)).__setitem__(ROWS, 0))
    check_error(lambda xp: grid(xp, 7, dtype="i1").__setitem__(ROWS, 300))


def eliminate(a, k):
    a[[k, -1]] = a[[-1, k]]
    a[k + 1 :, k:] -= a[k + 1 :, k : k + 1] * a[k, k:] / 128
    a[k + 1] %= 5
    a[:, k] += k
    a[k, k] = a[k - 1, k + 1] + 1


def test_loops_with_moving_slices_do_not_compile_per_turn(configure, monkeypatch):
    """Counts the kernels asked for, since a warm cache would hide their compiles."""
    configure(jit="always")
    modules, asked = context().space.modules, set()
    load = modules.load

    def noting(kernels):
        kernels = list(kernels)
        asked.update(kernel.symbol for kernel in kernels)
        load(kernels)

    monkeypatch.setattr(modules, "load", noting)
    a, expected, turns_with_new_kernels = grid(granum, 64, 64), scrambled(64, 64), 0
    for k in range(1, 62):
        known = len(asked)
        eliminate(a, k)
        eliminate(expected, k)
        granum.sync()
        turns_with_new_kernels += len(asked) > known
    assert_same(a, expected)
    assert 1 <= turns_with_new_kernels <= 8  # the first, and those at which a slice gets thin on this rank


@pytest.mark.parametrize("count", [1, 7])
def test_marks_in_runs_of_any_length(monkeypatch, count):
    monkeypatch.setattr(compaction, "chunks", lambda total: (count, -(-total // count)))
    random, size = numpy.random.default_rng(count), 40_000
    values = numpy.arange(size)
    masks = [values >= 0, values < 0, values < 128, values >= size - 64, values % 64 > 0, values == size - 1]
    for longest in (3, 70, 700, 9000):
        runs = numpy.repeat(numpy.arange(size), random.integers(1, longest, size) * (values < 4 * size // longest))
        masks += [numpy.resize(runs % period == 0, size) for period in (2, 20)]

    def program(xp):
        arrays = [xp.asarray(values.astype(dtype)) for dtype in ("u1", "i2", "f4", "f8", "c16")]
        return [[xp.flatnonzero(mask), *[a[mask] for a in arrays]] for mask in map(xp.asarray, masks)]

    check(program)


def test_views_that_cover_their_base_in_any_order():
    def program(xp):
        column, table, results = grid(xp, 40_000, 1, dtype="i8"), grid(xp, 200, 200, dtype="i8"), []
        lines = [column[:, 0], column[::-1, 0], column[1:, 0], table.ravel(), xp.broadcast_to(column[0], 40_000)]
        results += [xp.bincount(line, line[::-1] * 1.0) for line in lines] + [xp.bincount(line) for line in lines]
        for view in *lines, column.T, table.T, table[::-1], table[:, None], xp.roll(table, 3, 1):
            results += [view[xp.asarray(scrambled(*view.shape) > limit)] for limit in (20, 95)]
        rows, columns = grid(xp, 40_000, dtype="i8"), grid(xp, 40_000, dtype="i8", seed=1)
        for view in table, table.T, table[::-1, ::-1], table[::2], table[:, :100], table[:, ::2]:
            view[rows, columns] = column[:, 0]
            xp.add.at(view, (columns, rows), rows)
            results.append(table.copy())
        return results

    check(program)
