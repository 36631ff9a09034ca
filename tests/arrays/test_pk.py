"""PyKokkos programs on the arrays of one rank."""

import math

import numpy
import pytest

import granum
from granum import pk

pytestmark = pytest.mark.ranks(1)


@pk.function
def scaled(x: float, factor: float) -> float:
    return x * factor


@pk.workunit
def axpy(i: int, y: pk.View1D[float], x: pk.View1D[float], a: float):
    y[i] += scaled(x[i], a)


def test_views_and_numpy_arrays():
    y, x = pk.View([5], pk.double), numpy.arange(5.0)
    pk.parallel_for("label", pk.RangePolicy(pk.ExecutionSpace.Default, 1, 4), axpy, y=y, x=x, a=2)
    pk.parallel_for(0, axpy, y=y, x=x, a=2)
    assert list(y) == [0, 2, 4, 6, 0]
    y.resize(0, 2)
    assert (list(y), y.extent(0), y.rank(), pk.View([1], int).dtype) == ([0, 2], 2, 1, pk.int32)


def test_strides_are_honoured():
    table, expected = numpy.arange(30.0).reshape(5, 6), numpy.arange(30.0).reshape(5, 6)
    pk.parallel_for(5, axpy, y=pk.array(table[::-1, 1]), x=table[:, 4], a=0.5)
    expected[::-1, 1] += 0.5 * expected[:, 4]
    numpy.testing.assert_array_equal(table, expected)


@pk.workunit(cube=pk.ViewTypeInfo(layout=pk.LayoutLeft))
def label(i, j, k, total: pk.Acc[pk.int64], low: pk.Acc[int, pk.min], high: pk.Acc[float, pk.max], cube, offset):
    line = cube[i, :, k][1:]
    cube[i][j][k] += 100 * i + 10 * j + k + len(line) * cube.extent(0)
    total += offset + i
    low = min(low, j - k)
    high = max(high, math.sqrt(k))


def test_boxes_and_several_reducers():
    cube = pk.View([3, 7, 6], int, layout=pk.LayoutLeft)
    totals = pk.parallel_reduce(pk.MDRangePolicy([1, 0, 2], [3, 7, 5]), label, cube=cube, offset=2**55)
    i, j, k = numpy.indices(cube.shape)
    numpy.testing.assert_array_equal(cube, numpy.where((i > 0) & (k > 1) & (k < 5), 100 * i + 10 * j + k + 18, 0))
    assert totals == (42 * 2**55 + 63, -4, 2.0)
    empty = pk.parallel_reduce(pk.MDRangePolicy([0, 0, 0], [3, 0, 5]), label, cube=cube, offset=0)
    assert empty == (0, 2**31 - 1, -math.inf)


SCALE = 0.5


@pk.workunit
def assorted(i, product: pk.Acc[complex, pk.prod], x, out, turn):
    def twice(value):
        return 2 * value * SCALE + x[-1]

    weights = [0.25, 1.5]
    out[i, 0] = math.lgamma(x[i]) + pk.tgamma(x[i]) + pk.rsqrt(x[i]) + math.erf(x[i]) + round(x[i]) * math.pi
    out[i, 1] = twice(weights[i % 2]) + out.shape[1] * out.size + (i or 2**-1)
    product *= turn


def test_functions_lists_and_an_initial_value():
    x, (compiled, interpreted) = numpy.array([0.5, 1.5, 2.5]), numpy.zeros((2, 3, 2))
    assert pk.parallel_reduce(3, assorted, 2, x=x, out=compiled, turn=1j) == -2j
    for i in range(3):
        assorted(i, 1, x, interpreted, 1j)
    numpy.testing.assert_allclose(compiled, interpreted, rtol=1e-13)


@pk.workunit
def tally(i: int, counts, weights, small, waves, tickets):
    place = i % 3
    pk.atomic_fetch_add(counts, [place, 0], 1)
    pk.atomic_fetch_max(counts, [place, 1], i)
    pk.atomic_sub(weights, [place], 0.5)
    pk.atomic_fetch_xor(small, [place], i % 7)
    pk.atomic_add(waves, [0], 1j)
    pk.atomic_compare_exchange(small, [3], 0, 9)
    tickets[pk.atomic_increment(counts, [3, 0])] += 1


def test_atomics_over_a_64_bit_range():
    def run(launch):
        arrays = {"counts": numpy.zeros((4, 2), "i8"), "weights": numpy.zeros(3, "f4"), "small": numpy.zeros(4, "i1")}
        launch(**(arrays := arrays | {"waves": numpy.zeros(1, "c16"), "tickets": numpy.zeros(1000, "u2")}))
        return arrays

    indices = range(2**40, 2**40 + 1000)
    compiled = run(lambda **arrays: pk.parallel_for(pk.RangePolicy(indices.start, indices.stop), tally, **arrays))
    numpy.testing.assert_equal(compiled, run(lambda **arrays: [tally(i, **arrays) for i in indices]))
    assert compiled["counts"][:3, 1].max() == indices[-1]


@pk.workunit
def running(i, acc: pk.Acc[pk.int64], last_pass, x, before):
    if last_pass:
        before[i] = acc
    acc += x[i]


def test_scan():
    x = numpy.arange(5000) % 11
    before = numpy.zeros_like(x)
    assert pk.parallel_scan(len(x), running, x=x, before=before) == x.sum()
    numpy.testing.assert_array_equal(before, x.cumsum() - x)


@pk.workunit
def rows(team: pk.TeamMember, matrix, out):
    row: int = team.league_rank()
    kept: pk.ScratchView1D[float] = pk.ScratchView1D(team.team_scratch(0), matrix.extent(1))

    def keep(column: int):
        kept[column] = matrix[row][column]

    def highest(column, best: pk.Acc[float, pk.max]):
        def add(k, partial):
            partial += kept[k]

        best = max(best, pk.parallel_reduce(pk.ThreadVectorRange(team, column + 1), add))

    def count(a, b, cells: pk.Acc[int]):
        cells += 10 * a + b

    def deliver():
        out[row, 0], out[row, 1] = peak, cells + team.league_size()

    pk.parallel_for(pk.TeamThreadRange(team, 3, matrix.extent(1)), keep)
    pk.parallel_for(pk.TeamVectorRange(team, 3), keep)
    team.team_barrier()
    peak = pk.parallel_reduce(pk.TeamThreadRange(team, matrix.extent(1)), highest)
    cells = pk.parallel_reduce(pk.TeamThreadMDRange(team, 2, 3), count)
    pk.single(pk.PerTeam(team), deliver)


def test_teams_with_scratch_and_nested_ranges():
    matrix, out = numpy.random.default_rng(0).integers(-9, 9, (7, 40)).astype(float), numpy.zeros((7, 2))
    room = pk.PerTeam(pk.ScratchView1D[float].shmem_size(40))
    pk.parallel_for(pk.TeamPolicy(7, pk.AUTO, 4).set_scratch_size(0, room), rows, matrix=matrix, out=out)
    numpy.testing.assert_array_equal(out, numpy.stack([matrix.cumsum(1).max(1), numpy.full(7, 43)], 1))
    with pytest.raises(ValueError, match=r"test_pk.py:\d+: .*reserves too little"):
        pk.parallel_for(pk.TeamPolicy(1, pk.AUTO), rows, matrix=numpy.zeros((1, 10**5)), out=out)
    with pytest.raises(RuntimeError, match="more threads"):
        pk.parallel_for(pk.TeamPolicy(7, 10**5), rows, matrix=matrix, out=out)


def test_printf_and_the_serial_space(capfd):
    def chain(i, x):
        x[i] += x[i - 1]
        pk.printf('"); é??/ \\ @kernel@ %d%% %.1f %s\n', x[i], i, "%n")

    x = numpy.ones(3)
    pk.parallel_for(pk.RangePolicy(pk.Serial, 1, 3), chain, x=x)
    assert capfd.readouterr().out == '"); é??/ \\ @kernel@ 2% 1.0 %n\n"); é??/ \\ @kernel@ 3% 2.0 %n\n'


def test_the_debug_space_checks_bounds():
    y = numpy.zeros(8)
    with pytest.raises(IndexError, match=r"test_pk.py:\d+: y\[i\] uses the index 4, .* only 0:4"):
        pk.parallel_for(pk.RangePolicy(pk.Debug, 0, 5), axpy, y=y[:4], x=numpy.ones(5), a=1.0)
    pk.parallel_for(pk.RangePolicy(pk.Debug, 0, 4), axpy, y=y[:4], x=numpy.ones(5), a=1.0)
    assert not y[4:].any()


def dictionary(i, x):
    x[i] = {0: 1}[i]


def float_index(i, x):
    x[i / 2] = 0


def surplus_value(i, x):
    pk.printf("%d %n", i, i)


def too_many_axes(i, x):
    x[i, 0] = 1


@pytest.mark.parametrize("workunit", [dictionary, float_index, surplus_value, too_many_axes])
def test_errors_name_the_line(workunit):
    with pytest.raises(pk.WorkunitError, match=rf"test_pk.py:{workunit.__code__.co_firstlineno + 1}: "):
        pk.parallel_for(1, workunit, x=numpy.zeros(1))


def test_bad_launches():
    x = numpy.zeros(3)
    for values, message in [
        ({"y": x, "x": x}, "lacks the argument a"),
        ({"y": x, "x": x, "a": 1, "b": 2}, "no argument named b"),
        ({"y": x.astype("f4"), "x": x, "a": 1}, "y is declared as .* float64, but is .* float32"),
        ({"y": numpy.broadcast_to(x, 3), "x": x, "a": 1}, "y cannot be written: it is read-only"),
        ({"y": x, "x": x, "a": 1j}, "a is declared as float64"),
        ({"y": x, "x": "text", "a": 1}, "x is not a parameter, .* or an array"),
    ]:
        with pytest.raises(TypeError, match=message):
            pk.parallel_for(3, axpy, **values)
    with pytest.raises(OverflowError):
        pk.parallel_for(pk.RangePolicy(2**63, 2**63 + 1), axpy, y=x, x=x, a=1)


@pk.workunit
def count_visit(i, visits):
    visits[i] += 1


@pytest.mark.ranks(1)
@pytest.mark.backend("cuda")
def test_each_of_more_than_2_to_the_32_items_runs_once():
    visits = granum.zeros(2**32 + 5, "u1")
    pk.parallel_for(len(visits), count_visit, visits=visits)
    assert (int(visits.min()), int(visits.max())) == (1, 1)
    del visits
    granum.empty_cache()
