"""What Granum has no version of: other dtypes, names, keywords and ufuncs."""

import datetime
import fractions
import pickle

import numpy
import pytest
from folders import folder as folder

import granum
from granum._core import gathers
from granum._core.ordinary.dispatch import guarded_function
from support import assert_same, check, check_error, counting, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)


def check_on_host(program):
    """Each result is the very kind of NumPy array that NumPy gives."""
    for number, (ours, numpys) in enumerate(zip(program(granum), program(numpy), strict=True)):
        assert type(ours) is type(numpys), number
        assert (ours.dtype, ours.shape, ours.tolist()) == (numpys.dtype, numpys.shape, numpys.tolist()), number


@pytest.mark.filterwarnings("ignore:The 'generic' unit")
def test_strings_dates_and_objects_are_numpys():
    def program(xp):
        x, names = grid(xp, 5, dtype="i8"), xp.array(["b", "a", "c", "a", "dd"])
        days = xp.arange("2020-01-30", "2020-02-04", dtype="datetime64[D]")
        made = [names, days, xp.zeros(2, "U3"), xp.full((2, 2), "ab"), xp.empty(2, object), xp.array([1, None])]
        made += [xp.array([2**70]), xp.ones(2, xp.longdouble), xp.zeros_like(x, "S2"), xp.ndarray(2, object)]
        made += [xp.array(["a"], xp.dtypes.StringDType()), xp.fromiter("ab", "U1"), xp.arange(days[0], days[2])]
        made += [x.astype(str), xp.astype(x, object), x.astype("timedelta64[h]"), x.view("datetime64[s]")]
        used = [xp.unique(names), xp.sort(names), xp.where(x > 50, "a", "b"), names[xp.argsort(x)], names[x > 50]]
        used += [xp.concatenate([names, x]), xp.take(names, x % 5), xp.select([x > 50], ["hot"], "cold"), xp.diff(days)]
        used += [
            days + x,
            x + days,
            days[0] + x,
            x * xp.timedelta64(2, "h"),
            datetime.timedelta(1) * x,
            xp.add(names, "x"),
        ]
        used += [xp.c_[names, x], xp.array([x, x[:2]], object)[1:][0].astype(str)]
        return [*made, *used, x * fractions.Fraction(1, 3), xp.maximum.accumulate(days), xp.char.upper(names)]

    check_on_host(program)


def test_numbers_that_come_of_them_are_granums():
    def program(xp):
        names, days = xp.array(["2", "1.5", "2"]), xp.array(["2020-01-01", "2020-03-01", "NaT"], "datetime64[D]")
        out, target = xp.zeros(3, bool), xp.zeros(3)
        assert xp.equal(names, "2", out=out) is out
        xp.copyto(target, names, casting="unsafe")
        target += xp.ones(3, xp.longdouble)
        results = [xp.argsort(names, stable=True), *xp.unique(names, return_inverse=True, return_counts=True)[1:]]
        results += [xp.isin(names, ["2"]), xp.asarray(names, float), xp.searchsorted(days[:2], days), xp.isnan(days)]
        return results, out, target, xp.array_equal(names, names), xp.array_equiv(["a"], ["a"]), xp.shape(names)

    check(program)


def test_mistakes_are_still_errors():
    for program in (
        lambda xp: grid(xp, 3) + None,
        lambda xp: grid(xp, 3) + "a",
        lambda xp: xp.sqrt(["a"]),
        lambda xp: xp.zeros(3, "no such dtype"),
        lambda xp: xp.sum(grid(xp, 3), no_such_keyword=1),
        lambda xp: xp.no_such_name,
        lambda xp: xp.ma.no_such_name,
        lambda xp: xp.linalg.no_such_name,
    ):
        check_error(program)
    with pytest.raises(ModuleNotFoundError):
        import granum.no_such_module  # noqa: F401


def test_masked_arrays():
    def program(xp):
        x = grid(xp, 4, 5)
        m = xp.ma.masked_where(x > 50, x)
        xp.ma.getmaskarray(m)[0, 0] = False
        results = [m, xp.ma.array(x, mask=x < 20), xp.mean(m, axis=0), xp.sqrt(m), x + m, m * x, numpy.add(x, m)]
        return [*results, xp.ma.add.reduce(m), xp.log(xp.ma.array([-1.0, 1.0])), xp.ma.vstack([m, x])]

    with numpy.errstate(all="ignore"):
        check_on_host(program)
    check(lambda xp: xp.ma.filled(xp.ma.masked_greater(grid(xp, 7), 50), -1))
    assert type(grid(granum, 7) + numpy.ma.array(scrambled(7))) is granum.ndarray


def test_every_name_of_numpy_is_there():
    for ours, numpys in [(granum, numpy), *((getattr(granum, k), getattr(numpy, k)) for k in ("linalg", "fft", "lib"))]:
        assert [name for name in numpys.__all__ if not hasattr(ours, name)] == []
    lacking = {name for name in dir(numpy.ndarray) if not name.startswith("_") and not hasattr(granum.ndarray, name)}
    assert lacking <= {"data", "ctypes", "itemset", "newbyteorder", "ptp"}


def test_borrowed_names(folder):
    from granum.lib.recfunctions import unstructured_to_structured
    from granum.polynomial import Polynomial
    from granum.polynomial.legendre import legval
    from granum.typing import NDArray

    def program(xp):
        x, small = grid(xp, 7), grid(xp, 7, dtype="i2")
        swapped, patched = small.copy(), small.copy()
        assert swapped.byteswap(inplace=True) is swapped
        patched.setfield(1, "i1", 1)
        results = [xp.emath.sqrt(x - 50), numpy.emath.sqrt(x - 50), xp.polynomial.chebyshev.chebval(x, [1, 2, 3])]
        return [
            *results,
            small.byteswap(),
            swapped,
            patched,
            small.getfield("i1"),
            xp.busday_count("2020-01", ["2020-03"]),
        ]

    check(program)
    x = grid(granum, 7)
    assert_same(pickle.loads(pickle.dumps(legval))(x, [1, 2]), 1 + 2 * scrambled(7))
    assert Polynomial is numpy.polynomial.Polynomial and NDArray[float] == numpy.typing.NDArray[float]
    assert unstructured_to_structured(x.reshape(1, 7)).dtype.names[-1] == "f6"
    assert granum.frompyfunc(str, 1, 1)(x).tolist() == list(map(str, scrambled(7)))
    x.dump(folder / "x.pickle")
    assert_same(pickle.loads((folder / "x.pickle").read_bytes()), scrambled(7), on_host=True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_views_of_a_gathered_copy_cannot_be_written():
    x = grid(granum, 4, 4, dtype="i8")
    for view in (x.getfield("i4"), granum.asmatrix(x), granum.ma.array(x), x.view("S8"), x.view(numpy.recarray)):
        with pytest.raises(ValueError, match="read-only"):
            view[0, 0] = view[1, 1]


def test_as_strided_is_a_view():
    def program(xp):
        x, walk = grid(xp, 6, 8), xp.lib.stride_tricks.as_strided
        views = [walk(x, (5, 7, 2, 2), x.strides * 2), walk(x[1:, 2:], (9, 3), (24, 8)), walk(x, (6,), (72,))]
        walk(x, (3, 4), (128, 16))[...] = -1
        return x, views

    check(program)
    with pytest.raises(ValueError, match="outside"):
        granum.lib.stride_tricks.as_strided(granum.ones(4), (5,), (8,))


@pytest.mark.ranks(2, 3)
def test_the_rule_of_gathers_holds(configure, monkeypatch):
    configure(shard_min=0, gather="error")
    monkeypatch.setattr(gathers, "LARGE", 800)
    x = grid(granum, 200)
    for call in (granum.ma.array, numpy.emath.sqrt, lambda x: x.astype(str), lambda x: x.byteswap()):
        with pytest.raises(granum.GatherError):
            call(x)
    assert granum.where(x[:9] > 50, "a", "b").shape == (9,)


@pytest.mark.parametrize("shard_min", [0, 1 << 15])
def test_other_ufuncs_run_on_each_shard(configure, shard_min):
    special = pytest.importorskip("scipy.special")
    configure(shard_min=shard_min)

    def program(xp):
        a, row, out = grid(xp, 7, 9) / 20, grid(xp, 9) / 30, xp.zeros((7, 9))
        assert special.iv(1, a, out=out) is out
        results = [special.iv(row, a[::-1]), special.jv(scrambled(7, 1), row), special.kv(2, a.astype("f4")), out]
        results += [
            *special.airy(a.T),
            special.gamma(a + 1j),
            special.iv.outer(row, row),
            special.iv(a.max(), a[:1, :2]),
        ]
        return [*results, special.iv(1, a[:0])]

    with counting() as growth:
        results = program(granum)
    assert shard_min or not growth["bytes_gathered"]
    assert_same(results, program(numpy))
    a, values = grid(granum, 7, 9) / 20, scrambled(7, 9) / 20
    assert_same(special.iv(1, a, out=a, where=a > 2), numpy.where(values > 2, special.iv(1, values), values))
    with pytest.raises(TypeError):
        special.iv(grid(granum, 9) + 1j, 1)
    last = granum.arange(9.0) - 8
    with special.errstate(singular="raise"), pytest.raises(special.SpecialFunctionError):  # on the last rank alone
        special.yn(0, abs(last))


@pytest.mark.parametrize("size", [6, 40_000])
def test_descending_order(size):
    values = scrambled(size)
    values[2] = numpy.nan
    order = numpy.argsort(-values, stable=True)
    x = granum.asarray(values)
    assert_same([granum.argsort(x, descending=True), x.argsort(descending=True, stable=True)], [order, order])
    assert_same(granum.sort(x, descending=True), values[order])
    assert granum.partition(x, 1, descending=True)[1] == values[granum.argpartition(x, 1, descending=True)[1]]
    assert granum.partition(x, 1, descending=True)[1] == values[order[1]]


@pytest.mark.parametrize("size", [6, 40_000])
def test_keywords_that_only_numpy_has(size):
    def program(xp):
        x = grid(xp, size // 2, 2)
        return [
            xp.matmul(x, x, axes=[(1, 0), (0, 1), (0, 1)]),
            xp.vecdot(x, x, keepdims=True),
            xp.ones(size, like=x),
        ]

    check(program)


def test_a_keyword_of_a_later_numpy_is_honoured(monkeypatch):
    monkeypatch.setattr(numpy, "cumsum", lambda a, backwards=False: numpy.add.accumulate(a[::-1] if backwards else a))
    cumsum = guarded_function(ours := lambda a: a.cumsum(), ours, "cumsum")
    assert_same(cumsum(granum.arange(4), backwards=True), numpy.array([3, 5, 6, 6]))
    with pytest.raises(TypeError, match="sideways"):
        cumsum(granum.arange(4), sideways=True)


def test_pad_takes_a_function():
    def ramp(line, widths, axis, options):
        line[: widths[0]] = axis + options["start"]

    values = numpy.arange(35.0).reshape(5, 7)
    assert_same(granum.pad(granum.asarray(values), 2, ramp, start=3), numpy.pad(values, 2, ramp, start=3))


def test_where_takes_none_as_a_value():
    marks = numpy.array([True, False, True])
    for x, y in ((1, None), (None, None)):
        assert granum.where(granum.asarray(marks), x, y).tolist() == numpy.where(marks, x, y).tolist()
