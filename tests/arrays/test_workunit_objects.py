"""The class style, and the tuples, objects and small arrays of the workunit language."""

import copy
import dataclasses
import math
from typing import NamedTuple

import numpy
import pytest

import granum
from granum import pk
from granum.kernels.translate import lifted
from granum.pk._reach import Array, doubtful
from support import assert_same, counting, scrambled

one_rank = pytest.mark.ranks(1)


@pk.classtype
class Pair:
    def __init__(self, low: float):
        self.low: float = low
        self.count: int = 0

    def middle(self, high: float) -> float:
        return (self.low + high) / 2


@pk.classtype
class Counter:
    def __init__(self, pair: Pair):
        self.pair: Pair = pair


def count_one(pair: Pair):
    pair.count += 1


class Line(pk.View):
    def __init__(self, length):
        super().__init__([length], pk.double)


@pk.workload(x=pk.ViewTypeInfo(layout=pk.LayoutRight))
class Midpoints:
    def __init__(self, n):
        self.n: int = n
        self.high: float = 3
        self.total: int = 0
        self.x: pk.View1D[pk.double] = Line(n)
        self.visits = pk.View([1], int, trait=pk.Atomic)
        self.seen = []

    @pk.main
    def run(self):
        pk.parallel_for(n, lambda i: 2 * i, self.x)  # noqa: F821
        pk.parallel_for(self.n, self.halve)
        self.total = pk.parallel_reduce(self.n, lambda i, total: total + 2 * self.x[i])

    @pk.callback
    def note(self):
        self.seen.append(self.total)

    @pk.function
    def pair(self, i: int) -> Pair:
        made: Counter = Counter(Pair(0))
        made.pair.low = self.x[i]
        count_one(made.pair)
        return made.pair

    @pk.workunit
    def halve(self, i: int):
        pair: Pair = self.pair(i)
        x[i] = pair.middle(self.high)  # noqa: F821
        self.visits[0] += pair.count


@one_rank
def test_a_workload(monkeypatch):
    work = Midpoints(5000)
    pk.execute(pk.Default, work)
    work.high, work.n = 0.5, 4
    with counting() as growth:
        pk.execute(pk.Default, work)
    assert work.seen == [5000 * 5002, 14] and type(work.total) is int and growth["compiles"] == 0
    assert (work.x[3], work.x[4], work.visits[0]) == (3.25, 5.5, 5004)
    assert copy.deepcopy(work).x is work.x
    monkeypatch.setitem(globals(), "n", 3)
    with pytest.raises(pk.WorkunitError, match="both a global and a member"):
        pk.execute(pk.Default, work)
    with pytest.raises(TypeError, match="needs one method"):
        pk.execute(pk.Default, Pair(1))


class Rod:
    def __init__(self, values):
        self.u, self.pool = granum.asarray(values), pk.RandomPool(5)
        self.around, self.v, self.noise = pk.Halo(self.u, 1, wrap=True), granum.zeros(21), granum.zeros(21)

    def smooth(self, i, weights):
        self.v[i] = sum(weights[k] * self.around[i + k - 1] for k in range(3))
        self.noise[i] = pk.rand(float)


def test_members_may_be_sharded_and_random_numbers_do_not_depend_on_that():
    rod = Rod(values := scrambled(21))
    pk.parallel_for(21, rod.smooth, weights=(1.0, 2.0, 4.0))
    assert_same(rod.v, numpy.roll(values, 1) + 2 * values + 4 * numpy.roll(values, -1))
    noise = numpy.zeros((2, 20000))
    pool = pk.Random_XorShift64_Pool(5, 0)
    for row in noise:
        pk.parallel_for(len(row), lambda i, pool: pk.rand(float), row, pool=pool)
    assert_same(rod.noise, noise[0, :21])
    assert noise.min() >= 0 and noise.max() < 1 and abs(numpy.histogram(noise, 10)[0] - 4000).max() < 300
    assert abs(numpy.corrcoef([noise[0, 1:], noise[1, 1:], noise[0, :-1]]) - numpy.eye(3)).max() < 0.04


class Spring(NamedTuple):
    stiffness: float
    rest: float


@dataclasses.dataclass
class Medium:
    drag: float
    spring: Spring

    def slowed(self, v):
        return v * (1 - self.drag)


TURN = numpy.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
OFFSETS = (0, 2, 1)


def mechanics(i, x, out, medium):
    rows, columns = x.shape
    apart = x[i] - x[(i + 1) % rows]
    length = numpy.linalg.norm(apart)
    force = -medium.spring.stiffness * (length - medium.spring.rest) * apart / length
    kept = numpy.zeros(3)
    for k, offset in enumerate(OFFSETS):
        kept[offset] += force[k] * columns
    own = Spring(rest=length, stiffness=2.0)
    low, high = (own.rest, own.stiffness) if own.rest < own.stiffness else (own.stiffness, own.rest)
    out[i] = medium.slowed(TURN @ kept) + numpy.cross(apart, [low, high, math.pi])
    out[i, :2] *= [k + 1.0 for k in range(2)]


@one_rank
def test_small_arrays_and_objects_give_what_python_gives():
    x, (compiled, interpreted) = scrambled(6, 3), numpy.zeros((2, 6, 3))
    for medium in (Medium(0.1, Spring(2.0, 0.5)), Medium(0.3, Spring(1.0, 1.5))):
        with counting() as growth:
            pk.parallel_for(6, mechanics, x=x, out=compiled, medium=medium)
        for i in range(6):
            mechanics(i, x, interpreted, medium)
        numpy.testing.assert_allclose(compiled, interpreted, rtol=1e-13)
    assert growth["compiles"] == 0
    with pytest.raises(pk.WorkunitError, match="two vectors of 3"):
        pk.parallel_for(6, mechanics, x=x[:, :2], out=compiled, medium=medium)


def changes_a_tuple(i, x):
    OFFSETS[0] = 1


def changes_one_of_two_names(i, x):
    first = numpy.zeros(2)
    second = first
    second[0] = x[i]


def has_no_constant_size(i, x):
    x[i] = numpy.zeros(i).sum()


@one_rank
@pytest.mark.parametrize("workunit", [changes_a_tuple, changes_one_of_two_names, has_no_constant_size])
def test_what_would_differ_from_python_is_refused(workunit):
    with pytest.raises(pk.WorkunitError, match=r"test_workunit_objects.py:\d+"):
        pk.parallel_for(1, workunit, x=numpy.zeros(1))


def look_up(i, x, table, row, column):
    x[i, column] = table[row + i]


@pytest.mark.parametrize("sharded", [False, True])
def test_any_index_out_of_bounds_is_an_error(sharded):
    memory = (granum if sharded else numpy).zeros((9, 4))
    table = pk.Whole(granum.arange(12.0)) if sharded else numpy.arange(12.0)
    for turn in range(1 if sharded else 20):  # new integers are soon no longer looked at
        for row, column, index in [(0, 3 + turn, 3 + turn), (0, -1, -1), (4, 0, 12), (-1, 0, -1)]:
            with pytest.raises(IndexError, match=rf"test_workunit_objects.py:\d+: .* uses the index {index},"):
                pk.parallel_for(9, look_up, x=memory[:, :3], table=table, row=row, column=column)
    pk.parallel_for(9, look_up, x=memory[:, :3], table=table, row=3, column=2)
    assert memory[:, 2:].tolist() == [[3.0 + i, 0] for i in range(9)]


def from_a_local_array(i, x):
    weights = numpy.ones(3)
    if x[0] > 0:
        last = 4
    cut: int = max(int(x[1]), 0)
    x[2] = weights[last - 3] + weights[min(cut, 2)] + weights[int(x[2])]


@one_rank
def test_the_indices_of_a_local_array_are_tested():
    for values, index in [([0, 0, 0], -3), ([1, 2**31, 0], -(2**31)), ([1, 0, -1], -1), ([1, 0, math.nan], -(2**63))]:
        with pytest.raises(IndexError, match=f"uses the index {index},"):
            pk.parallel_for(1, from_a_local_array, x=numpy.array(values, float))


def by_shape(i, u):
    rows, columns = u.shape
    for k in range(columns):
        u[rows - 1 - i, k] = 0


def over_a_tuple(i, u):
    k = 0
    for offset in OFFSETS:
        u[i, k] = u[i, offset]
        k += 2


def through_a_name(i, u):
    row = u[i]
    row[5] = 0


def overflowing(i, u):
    k: int = 5000 * i
    u[min(k * k, 19), 0] = 0


def wide_enough(i, u):
    k = 5000 * i
    u[min(k * k, 19), 0] = 0


def by_an_earlier_target(i, u):
    k = 0
    k = u[k, 0] = -1


def in_a_team(i, u):
    def inner(k):
        u[i, k] = 0

    pk.parallel_for(pk.ThreadVectorRange(i, 3), inner)


def called_too(i, u):
    def inner(k):
        u[i, k] = 0

    pk.parallel_for(pk.ThreadVectorRange(i, 3), inner)
    inner(3)


@one_rank
@pytest.mark.parametrize(
    "function, shown",
    [
        (by_shape, True),
        (over_a_tuple, False),
        (through_a_name, False),
        (overflowing, False),
        (wide_enough, True),
        (by_an_earlier_target, False),
        (lambda i, u: u[min(i * 2**62, 19), 0], False),
        (lambda i, u: Pair(low=u[i - 1, 0]), False),
        (in_a_team, True),
        (called_too, False),
        (lambda i, u: u[i] * u[i, OFFSETS[i % 3]], True),
        (lambda i, u: u[i, OFFSETS[i % 3] + 1], False),
        (lambda i, u: [u[i, k] for k in range(3)], True),
        (lambda i, u: [u[i, 0] for i in range(21)], False),
        (lambda i, u: pk.atomic_add(u, [i, 2], 1), True),
        (lambda i, u: pk.atomic_add(u, [i, 3], 1), False),
    ],
)
def test_what_needs_no_check(function, shown):
    assert bool(doubtful(lifted(function)[0], 1, (range(20),), (Array("u", (20, 3), ()),), ())) is not shown


def ragged(team, x, before):
    def add(k, total, last_pass):
        if last_pass:
            before[team.league_rank(), k] = total
        total += x[team.league_rank(), k]

    total = pk.parallel_scan(pk.TeamThreadRange(team, x.shape[1]), add)
    before[team.league_rank(), x.shape[1]] = total


@one_rank
def test_a_nested_scan():
    x, before = numpy.arange(300.0).reshape(3, 100), numpy.zeros((3, 101))
    pk.parallel_for(pk.TeamPolicy(3, pk.AUTO), ragged, x=x, before=before)
    assert_same(before.tolist(), numpy.pad(x.cumsum(1), [(0, 0), (1, 0)]).tolist())


@one_rank
@pytest.mark.parametrize("within", [False, True])
def test_sorting_into_bins(within):
    points = numpy.random.default_rng(0).random((50, 3))
    bins = numpy.ravel_multi_index((points * (2, 3, 4)).astype(int).T, (2, 3, 4))
    order = numpy.lexsort([*points.T[::-1]] * within + [bins])
    view = pk.array(points.copy())
    sorter = pk.BinSort(view, pk.BinOp3D(view, [2, 3, 4], [0] * 3, [1] * 3), within)
    sorter.create_permute_vector()
    sorter.sort(view)
    assert list(sorter.get_permute_vector()) == order.tolist() and (view.data == points[order]).all()
    assert list(sorter.get_bin_count()) == numpy.bincount(bins, minlength=24).tolist()
    assert list(sorter.get_bin_offsets()) == numpy.searchsorted(bins[order], range(24)).tolist()
    with pytest.raises(IndexError, match="outside the bins"):
        pk.BinSort(points[:, 0], pk.BinOp1D(points[:, 0], 4, 0, 0.5)).create_permute_vector()


def test_a_fused_step_follows_the_members_and_tuples_of_its_workunit():
    class Scaler:
        def scale(self, i, weights):
            self.v[i] = self.factor * weights[0] * self.u[i]

    model, options = Scaler(), {"weights": (1.0, 0.0)}
    step = granum.fuse(lambda: pk.parallel_for(5, model.scale, weights=options["weights"]))
    for turn in (1, 1, 1, 2, 2, 3):
        if getattr(model, "factor", 0) != turn:
            model.factor, model.u, model.v = float(turn), granum.full(5, 1.0 * turn), granum.zeros(5)
            options["weights"] = (float(turn), 0.0)
        model.u += 1
        step()
        assert_same(model.v, turn * turn * model.u.to_numpy())


@one_rank
def test_elementwise_takes_methods_and_small_arrays():
    class Curve:
        terms = (1.0, -2.0, 0.5)

        def at(self, x):
            return numpy.array([1, x, x * x]) @ numpy.array(self.terms) + TURN[1, 0]

    curve, x = Curve(), numpy.arange(7.0)
    assert_same(granum.elementwise(curve.at)(granum.asarray(x)), numpy.array([curve.at(value) for value in x]))
