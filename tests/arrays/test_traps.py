"""`errstate` raises or calls on the line, as in NumPy, whatever the size and whatever is pending."""

import numpy
import pytest

import granum
from support import assert_same, counting

MOST, LEAST, SPECK = 1e308, 1e-308, 5e-324


def _with(xp, *odd, dtype=float):
    """Ordinary numbers, and these towards the end. It is still pending."""
    values = numpy.full(23, 2, dtype)
    values[22 - len(odd) : 22] = odd
    return +xp.asarray(values)


def _specks(xp):
    return +xp.asarray(numpy.array([k * SPECK for k in range(23)]))


def _stored(target, index, value):
    target[index] = value


def _under_mask(xp, x):
    keep = x < 5
    _stored(xp.zeros(23, "f4"), keep, x[keep])


PROGRAMS = {
    "median": lambda xp: xp.median(xp.full(24, MOST)),
    "mean without NaN": lambda xp: xp.nanmean(_with(xp, MOST, MOST)),
    "empty density": lambda xp: xp.histogram(_with(xp), [5, 6, 7], density=True),
    "powers of ten": lambda xp: xp.logspace(0, 400, 23),
    "sinc": lambda xp: xp.sinc(_with(xp, numpy.inf)),
    "transform": lambda xp: xp.fft.fft(xp.full(2, MOST)),
    "narrow stack": lambda xp: xp.hstack([_with(xp, MOST)], dtype="f4"),
    "NaN that is given": lambda xp: (xp.pad(_with(xp), 1, constant_values=numpy.nan), xp.median(_with(xp, numpy.nan))),
    "at, once": lambda xp: xp.divide.at(_with(xp, 0), [0, 21], 0),
    "at, piling up": lambda xp: xp.add.at(_with(xp), [3, 3], MOST),
    "at, cancelling": lambda xp: xp.add.at(_with(xp, MOST), [21, 21, 4], [-MOST, MOST, numpy.nan]),
    "at, into integers": lambda xp: xp.add.at(_with(xp, dtype=int), [3], numpy.nan),
    "at, unary": lambda xp: xp.log.at(_with(xp, 0), slice(20, None)),
    "reduceat": lambda xp: xp.add.reduceat(_with(xp, MOST, MOST), [0, 5]),
    "differences": lambda xp: xp.diff(_with(xp, numpy.inf, numpy.inf)),
    "range": lambda xp: xp.ptp(_with(xp, MOST, -MOST)),
    "correlation with a constant": lambda xp: xp.corrcoef(_with(xp), _with(xp, 3)),
    "put": lambda xp: xp.put(_with(xp, dtype="f4"), [1], _with(xp, 1e100)[21:22]),
    "two kinds": lambda xp: 1 / _with(xp, numpy.nan, 1e-320, 0),
    "invalid behind a NaN": lambda xp: xp.log(_with(xp, numpy.nan, numpy.inf, -1)),
    "underflow": lambda xp: _with(xp, 0, LEAST) * 1e-100,
    "nothing new": lambda xp: 1 / _with(xp, numpy.nan, numpy.inf) - 0.5,
    "broadcast": lambda xp: _with(xp, 0)[:, None] / _with(xp, 0),
    "integers": lambda xp: _with(xp, 7, -(2**63), dtype=int) // _with(xp, 0, -1, dtype=int),
    "two results": lambda xp: xp.divmod(1, _with(xp, 0)),
    "complex": lambda xp: 1 / _with(xp, 0, dtype=complex),
    "a narrow output": lambda xp: xp.add(_with(xp, 1e100), 1, out=xp.zeros(23, "f4")),
    "left out by where": lambda xp: xp.divide(1, x := _with(xp, 0), out=xp.zeros(23), where=x != 0),
    "left out by a mask": lambda xp: 1 / (x := _with(xp, 0))[x != 0],
    "kept by a mask": lambda xp: 1 / (x := _with(xp, 0))[x < 1],
    "stored under a mask": lambda xp: _under_mask(xp, _with(xp, 1e100)),
    "to integers": lambda xp: _with(xp, 1e10, numpy.nan).astype(int),
    "assigned": lambda xp: _stored(xp.zeros(23, "f4"), slice(None), _with(xp, 1e100)),
    "uploaded": lambda xp: xp.asarray(_with(numpy, 1e100), "f4"),
    "sum": lambda xp: _with(xp, MOST, MOST).sum(),
    "sum of infinities": lambda xp: _with(xp, numpy.inf, -numpy.inf)[None].sum(axis=1),
    "sum left out": lambda xp: (x := _with(xp, MOST, MOST, numpy.nan)).sum(where=x < 5),
    "product": lambda xp: _with(xp, LEAST, LEAST).prod(),
    "running sum": lambda xp: _with(xp, MOST, MOST).cumsum(),
    "dot": lambda xp: xp.dot(x := _with(xp, 1e200), x),
    "tiny and exact first": lambda xp: _with(xp, 4 * SPECK, 3 * SPECK) / 2,
    "tiny and exact first, cast": lambda xp: _with(xp, 2.0**-140, 1e-42).astype("f4"),
    "tiny and exact": lambda xp: (_with(xp, 4 * SPECK) / 2, xp.full(23, SPECK) @ xp.ones(23), xp.median(_specks(xp))),
    "tiny median": lambda xp: xp.median(_specks(xp)[1:]),
    "tiny quantile": lambda xp: xp.quantile(_specks(xp), 0.33),
    "tiny mean without NaN": lambda xp: xp.nanmean(_specks(xp)[1:].reshape(2, 11), 0),
    "tiny powers of ten": lambda xp: xp.logspace(-400, 0, 23),
    "tiny integral": lambda xp: xp.polyint(_specks(xp)),
    "tiny quotient": lambda xp: xp.polydiv(_specks(xp)[:3], [3.0, 1.0]),
    "tiny powers": lambda xp: xp.vander(_with(xp, 1e-200), 3),
    "vanishing products": lambda xp: (x := xp.full((5, 5), 1e-200 + 1e-200j)) @ x,
    "rounded products": lambda xp: xp.dot(_specks(xp), xp.full(23, 0.3)),
    "a chain of products": lambda xp: xp.linalg.multi_dot([xp.full((5, 5), 1e-20, "f4")] * 3),
    "products with zero": lambda xp: xp.tensordot(_with(xp, LEAST, MOST), xp.zeros(23), 1),
    "products in place": lambda xp: xp.matmul(x := xp.eye(5) * 1e-100, x, x),
    "operands by name": lambda xp: xp.dot(a=(x := _with(xp, 1e200)), b=x),
    "vdot": lambda xp: xp.vdot(x := _with(xp, 1e200, 1e-200), x),
    "inner steps": lambda xp: (
        xp.nanmax(x := _with(xp, numpy.inf)),
        xp.isclose(x, x),
        xp.linalg.pinv(xp.zeros((5, 4))),
    ),
    "scalars": lambda xp: 1 / _with(xp, 0).min(),
}


@pytest.fixture
def interpreted(configure):
    """Each check would need a kernel of its own."""
    configure(jit="auto")


def _kinds(xp, program):
    seen = set()
    with xp.errstate(all="call", call=lambda kind, _: seen.add(kind)):
        program(xp)
    return seen


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_same_errors_are_reported(name, interpreted, either_way):
    assert _kinds(granum, PROGRAMS[name]) == _kinds(numpy, PROGRAMS[name])


def test_a_large_update_is_made_and_then_raises():
    x = granum.arange(50_000.0)
    before = granum.seterr(invalid="raise")
    try:
        with pytest.raises(FloatingPointError, match="invalid value encountered in divide"):
            x /= x
    finally:
        granum.seterr(**before)
    assert granum.geterr() == before
    assert_same(x[:3], numpy.array([numpy.nan, 1, 1]))


def test_work_from_before_does_not_trap_when_it_runs(interpreted, either_way):
    with granum.errstate(all="ignore"):
        x = _with(granum, MOST, MOST)
        earlier = x * x, x.cumprod(), x.max() * 10
    with granum.errstate(all="raise"):
        assert [float(part.max()) for part in earlier] == [numpy.inf] * 3


def test_nothing_runs_early_unless_errors_trap():
    x = granum.zeros(50_000)
    with counting() as work, granum.errstate(divide="ignore", invalid="warn"):
        x = 1 / x + 1
    assert work["flushes"] == 1


def test_a_fused_function_traps_after_it_has_been_recorded():
    inverse = granum.fuse(lambda x: 1 / x)
    inverse(granum.ones(23))
    with granum.errstate(divide="raise"), pytest.raises(FloatingPointError):
        inverse(granum.zeros(23))


def test_a_fused_function_may_set_its_own_traps(interpreted):
    @granum.fuse
    def inverse(x):
        with granum.errstate(divide="raise"):
            return 1 / x

    assert_same(inverse(granum.ones(23)), numpy.ones(23))
    with pytest.raises(FloatingPointError):
        inverse(granum.zeros(23))
