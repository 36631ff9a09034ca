"""Ufuncs as objects: their options, their methods, and NumPy arrays as their output."""

import pickle

import numpy
import pytest

import granum
from support import check, check_error, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)


def test_out_where_dtype_and_casting():
    def program(xp):
        a, whole, masked, wide = grid(xp, 5, 7), xp.zeros((5, 7), "i4"), xp.ones((5, 7)), xp.zeros((2, 5, 7))
        assert xp.multiply(a, 0.5, whole, casting="unsafe") is whole
        xp.subtract(a, 3, out=(masked,), where=a[0] > 50)
        xp.clip(a, 20, 70, out=wide, where=a > 9)
        chosen = xp.add(a[0], 1, where=a > 50, out=None)
        in_dtype = xp.add(a, 2.5, dtype="i4", casting="unsafe"), xp.sqrt(whole, dtype="f4"), xp.add(1, 2, dtype="f4")
        return whole, masked, wide, xp.where(a > 50, chosen, 0), in_dtype, xp.add(whole, whole, signature="dd->d")

    check(program)


def test_two_results():
    def program(xp):
        x, n = xp.asarray([-7.5, 0.0, 0.375, 96.25, numpy.inf, numpy.nan, 5e-324]), grid(xp, 7, dtype="i4") - 50
        quotient, rest, aliased = xp.zeros(7), xp.ones(7), grid(xp, 7)
        returned = xp.divmod(x, 2, out=(quotient, rest), where=n > 0)
        assert returned[0] is quotient and returned[1] is rest
        xp.divmod(aliased, 7, aliased, rest[::-1])
        return xp.divmod(n, -7), xp.frexp(x), xp.modf(x), xp.modf(n), xp.frexp(8), quotient, rest, aliased

    check(program)


@pytest.mark.ranks(1, 3)
def test_reduce_in_any_order():
    def program(xp):
        n, x = grid(xp, 5, 7, dtype="i4") * 6, grid(xp, 5, 7) / 10
        whole = xp.add, xp.maximum, xp.bitwise_or, xp.bitwise_and, xp.bitwise_xor, xp.gcd, xp.logical_xor
        return (
            [f.reduce(n) for f in whole],
            [f.reduce(x, 1, keepdims=True) for f in (xp.multiply, xp.fmin, xp.hypot, xp.logaddexp, xp.logaddexp2)],
            xp.gcd.reduce(n, None),
            xp.logaddexp.reduce(x, (0, 1)),
            xp.add.reduce(n, initial=5, where=n > 99, out=xp.zeros(7)),
            xp.bitwise_and.reduce(n[:0]),
        )

    check(program, ulps=8)


@pytest.mark.ranks(1, 3)
def test_methods_that_depend_on_the_order():
    def program(xp):
        n = grid(xp, 3, 5, dtype="i8") + 1
        return (
            [(f.reduce(n), f.accumulate(n)) for f in (xp.subtract, xp.divide, xp.lcm)],
            xp.subtract.reduce(n[0], initial=4, where=n[1] > 50),
            xp.subtract.reduce(n[:1], keepdims=True),
        )

    check(program)


def test_accumulate_and_outer():
    def program(xp):
        n = grid(xp, 5, 7, dtype="i4")
        running = xp.add.accumulate(n), xp.maximum.accumulate(n, 1, out=xp.zeros((5, 7), "i4"))
        running += xp.gcd.accumulate(n * 6, 1), xp.gcd.accumulate(n[:0])
        return running, xp.subtract.outer(n, n[0]), xp.multiply.outer(2, n[0]), xp.divmod.outer(n[0], [3, 7])

    check(program)


@pytest.mark.ranks(1, 3)
def test_at_and_reduceat():
    def program(xp):
        a, host = grid(xp, 11), scrambled(11)
        xp.add.at(a, [0, 9, 9, -1], [1.0, 2.0, 3.0, 4.0])
        xp.add.at(host, xp.asarray([3, 3]), 1.0)
        segments = xp.add.reduceat(a, [0, 4, 4, 1, 10, 7]), xp.add.reduceat(grid(xp, 2, 5), [0, 3], axis=1)
        return a, host, segments

    check(program, on_host=True)


def test_where_with_one_argument():
    check(lambda xp: xp.where(grid(xp, 5, 7) > 50))


def test_a_numpy_array_as_the_output_gets_the_whole_result():
    def program(xp):
        a, total, masked, sums = grid(xp, 5, 7), numpy.ones((5, 7)), numpy.ones((5, 7), "f4"), numpy.zeros(7)
        before = total
        total += a
        total[1:] *= a[0]
        assert total is before and xp.negative(a, out=masked, where=a > 50) is masked
        assert a.sum(0, out=sums) is sums
        return total, masked, sums

    check(program, on_host=True)


def test_python_numbers_and_scalars_as_operands():
    def program(xp):
        x, n = grid(xp, 7), grid(xp, 7, dtype="u1")
        as_truth = xp.logical_and(n, 2), xp.logical_and(n, 0.5), xp.where(0.5, x, -x), xp.where(0, x, 1.5)
        return x * 3, x + 2**70, n + 255, n / 300, n < 256, as_truth, (x + 1j) * 2 - 0.5, n - n[2], x[1] / x

    check(program)


def test_attributes_and_pickling():
    for name in ("add", "sin", "divmod", "frexp", "maximum", "bitwise_and"):
        ours, theirs = getattr(granum, name), getattr(numpy, name)
        for attribute in ("__name__", "nin", "nout", "nargs", "identity"):
            assert getattr(ours, attribute) == getattr(theirs, attribute)
        assert pickle.loads(pickle.dumps(ours)) is ours


def test_a_long_fold_is_refused():
    with pytest.raises(ValueError, match="at most 4096"):
        granum.subtract.reduce(granum.ones(10**7))


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.add(xp.ones(3), 1, out=xp.ones(3, int)),
        lambda xp: xp.add(xp.ones(3), 1, out=numpy.ones(3, int)),
        lambda xp: xp.add(xp.ones(3), 1, out=numpy.ones(4)),
        lambda xp: xp.add(xp.ones(3), 1, out=[0, 0, 0]),
        lambda xp: xp.add(xp.ones(3), 1, xp.ones(3), out=xp.ones(3)),
        lambda xp: xp.add(xp.ones(3), 1, out=xp.ones(3), where=xp.ones(3, int)),
        lambda xp: xp.add(xp.ones(3), 1, out=xp.ones(3), where=xp.ones((1, 3), bool)),
        lambda xp: xp.add(xp.ones(3), xp.ones(3, "f4"), casting="no"),
        lambda xp: xp.add(xp.ones(3), 1, dtype=int),
        lambda xp: xp.add(xp.ones(3), 1, colour=1),
        lambda xp: xp.divmod(xp.ones(3), 1, out=xp.ones(3)),
        lambda xp: xp.modf(xp.ones(3), out=(xp.ones(3),)),
        lambda xp: xp.sin.reduce(xp.ones(3)),
        lambda xp: xp.add.reduce(xp.ones(3), 1),
        lambda xp: xp.subtract.reduce(xp.ones((2, 2)), None),
        lambda xp: xp.subtract.reduce(xp.ones(0)),
        lambda xp: xp.bitwise_or.reduce(xp.ones(3)),
        lambda xp: xp.add.accumulate(xp.ones((2, 2)), None),
        lambda xp: xp.add.reduceat(xp.ones(3), [0, 3]),
        lambda xp: xp.add.at(xp.ones(3), [0]),
        lambda xp: xp.sin.outer(xp.ones(3), xp.ones(3)),
        lambda xp: xp.where(xp.ones(3), 1),
    ],
)
def test_errors_are_numpys(program):
    check_error(program)
