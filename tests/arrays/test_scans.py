import numpy
import pytest
from compositions import few_compiles  # noqa: F401

import granum
from granum._numpy.scans import accumulate
from granum.runtime.algorithms import scan
from support import assert_same, check, check_error, counting, grid, scrambled


def along_every_axis(xp):
    arrays = [grid(xp, *shape) for shape in [(1,), (2,), (103,), (7, 5), (2, 31), (5, 6, 7), (0, 3)]]
    return [xp.cumsum(a, axis) for a in arrays for axis in (None, *range(a.ndim))]


def test_every_axis_of_uneven_and_empty_shards():
    check(along_every_axis)


@pytest.mark.parametrize("run, width", [(16, 1), (2, 1), (3, 4)])
def test_many_levels_of_short_runs_as_on_a_gpu(monkeypatch, run, width):
    monkeypatch.setattr(scan, "tiling", lambda outer, length, inner, dtype: (run, width))
    check(along_every_axis)


@pytest.mark.ranks(1, 4)
def test_long_lines_and_wide_totals():
    shapes = [(200_003,), (2100, 2060), (40_000, 3)]
    check(lambda xp: [xp.cumsum(a, axis) for a in (grid(xp, *shape) for shape in shapes) for axis in range(a.ndim)])


def test_views_and_lopsided_operands():
    def program(xp):
        a = grid(xp, 11, 9)
        return xp.cumsum(a[::-1], 0), xp.cumsum(a.T, -1), xp.cumsum(a[9:, 1::2], 0), xp.cumsum(a[3, 4]), a

    check(program)


def test_only_totals_travel():
    a = grid(granum, 100_000)
    with counting() as growth:
        granum.cumsum(a)
    assert growth["bytes_sent"] <= 16 * granum.comm.size


@pytest.mark.ranks(3)
def test_dtypes():
    def program(xp):
        sums = [xp.cumsum(grid(xp, 23, dtype=dtype)) for dtype in ("?", "u1", "f4", "c16")]
        return sums, xp.cumsum(grid(xp, 23) * 0.75, dtype="i1"), xp.cumprod(grid(xp, 23, dtype="i8") | 1)

    check(program)


@pytest.mark.ranks(3)
@pytest.mark.parametrize(
    "name, dtype",
    [("maximum", "f8"), ("fmin", "f8"), ("logical_xor", "f8"), ("gcd", "i8"), ("lcm", "i8"), ("logaddexp", "f8")],
)
def test_other_operations(name, dtype):
    values = (scrambled(13, 3, dtype=dtype) % 7 - 8) * 6
    if name in ("maximum", "fmin"):
        values[0, 0] = values[7, 1] = numpy.nan
    assert_same(accumulate(name, granum.asarray(values)), getattr(numpy, name).accumulate(values), ulps=8)


@pytest.mark.ranks(1, 3)
def test_initial_values_nan_and_out():
    def program(xp):
        a, out = grid(xp, 5, 4) % 3, xp.zeros((5, 4))
        holes = xp.where(a == 0, xp.nan, a)
        assert xp.cumsum(a, 1, out=out) is out
        return (
            xp.cumulative_sum(a, axis=-1, include_initial=True),
            xp.cumulative_prod(a[0] + 1, include_initial=True),
            xp.cumulative_sum(a[0, :0], include_initial=True),
            xp.nancumsum(holes, 0),
            xp.nancumprod(holes),
            xp.signbit(xp.cumsum(a[0] * -0.0)),
            out,
        )

    check(program)


@pytest.mark.ranks(3)
def test_a_long_float32_sum_keeps_its_accuracy():
    values = numpy.full(300_000, 0.1, "f4")
    assert_same(granum.cumsum(values), numpy.cumsum(values, dtype="f8").astype("f4"), ulps=1)


def test_rounding_does_not_depend_on_the_thread_count(monkeypatch):
    values = granum.asarray(scrambled(300_000) / 7)
    results = []
    for threads in (1, 5):
        monkeypatch.setattr(scan.context().space, "threads", threads)
        results.append(granum.cumsum(values).to_numpy())
    assert_same(*results, on_host=True)


def test_errors():
    check_error(lambda xp: xp.cumsum(grid(xp, 3), axis=1))
    check_error(lambda xp: xp.cumsum(grid(xp, 3), out=xp.zeros(4)))
    check_error(lambda xp: xp.cumulative_sum(grid(xp, 3, 2)))
    with pytest.raises(TypeError, match="associative"):
        accumulate("power", grid(granum, 3))
