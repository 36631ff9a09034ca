"""Reductions over any axes, and the products that are made of them."""

import itertools
import math

import numpy
import pytest

import granum
from support import DTYPES, assert_same, check, check_error, grid


@pytest.mark.parametrize("shape", [(2,), (9, 70), (5, 1, 11), (3, 4, 35)])
def test_every_choice_of_axes(shape):
    def program(xp):
        a = grid(xp, *shape)
        choices = [c for n in range(len(shape) + 1) for c in itertools.combinations(range(len(shape)), n)]
        return [(a.sum(axes), a.T[::-1].max(axes, keepdims=True)) for axes in choices]

    check(program)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    def program(xp):
        a = grid(xp, 3, 37, dtype=dtype)
        functions = (xp.sum, xp.min, xp.max, xp.amin, xp.amax, xp.mean, xp.any, xp.all)
        return [function(a, axis=1) for function in functions], a[:, :2].prod(axis=1), a.max()

    check(program, ulps=2)


def test_long_reductions_are_split_and_joined():
    def program(xp):
        a = grid(xp, 3001, 70)
        return a.sum(), a.sum(0), a.sum(1), a.T.copy().sum(1), (a > 98).any(), (a >= 0).all(), a[1:, 1:].min()

    check(program)


def test_nan_and_infinity():
    def program(xp):
        a = grid(xp, 5, 40)
        a[4, 39], a[1, 0], a[2, 33] = math.nan, math.inf, -math.inf
        return a.max(), a.min(0), a.max(1), a.sum(1), xp.full(3, -math.inf).max()

    check(program)


def test_empty_arrays_give_the_identity():
    def program(xp):
        a = xp.zeros((0, 3))
        return a.sum(), a.prod(), a.sum(0), a.sum(1), a.all(), a.any(0), a.max(1), a.max(initial=4), a.mean()

    check(program)


def test_options():
    def program(xp):
        a, out = grid(xp, 4, 7), xp.zeros(7)
        a.sum(0, out=out)
        masked = a.sum(1, where=a > 50), a.max(1, where=a < 50, initial=-1), a.mean(0, where=a > 9)
        return out, masked, (a / 3).sum(dtype="i4"), a.sum(keepdims=True), a.sum().sum(), a[1, 2].max()

    check(program)


def test_a_float32_sum_does_not_drift():
    total = granum.full(20_000_000, 0.1, "f4").sum()
    assert_same(total, numpy.float32(float(numpy.float32(0.1)) * 20_000_000), ulps=1)


def test_an_operand_that_lives_on_has_its_values():
    def program(xp):
        a, b = grid(xp, 23), grid(xp, 23, seed=1)
        product = a * b
        totals = [product.sum()]
        a += 1
        slope = a[1:] - a[:-1]
        totals.append(slope.sum())
        shifted = a + 1
        a *= 2
        return product, slope, shifted, totals, shifted.sum()

    check(program)


def test_products():
    def program(xp):
        a, x, y = grid(xp, 7, 13), grid(xp, 13), grid(xp, 7)
        return xp.dot(x, x), x[1:] @ x[:-1], a @ x, y @ a, a.T @ y, a.dot(x), xp.dot(2, x)

    check(program)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.zeros(0).max(),
        lambda xp: xp.zeros((0, 3)).min(0),
        lambda xp: xp.ones(3).sum(1),
        lambda xp: xp.ones((3, 3)).sum((0, 0)),
        lambda xp: xp.ones((3, 3)).sum(0, out=xp.ones(2)),
        lambda xp: xp.ones(3) @ xp.ones(4),
        lambda xp: xp.ones((2, 3)).dot(xp.ones(2)),
    ],
)
def test_errors_are_numpys(program):
    check_error(program)
