"""Everyday NumPy that is easy to overlook."""

import io

import numpy
import pytest

import granum
from support import assert_same, check, check_error, grid, scrambled

pytestmark = pytest.mark.ranks(1, 3)


def test_the_constructor():
    for x, shape, dtype in [
        (granum.ndarray((7, 9), dtype=granum.float32), (7, 9), "f4"),
        (granum.ndarray(5, "i2"), (5,), "i2"),
        (granum.ndarray(shape=[2, 0], order="C"), (2, 0), "f8"),
        (granum.ndarray(()), (), "f8"),
    ]:
        x[...] = 3
        assert_same(x, numpy.full(shape, 3, dtype))
    check_error(lambda xp: xp.ndarray(-1))
    check_error(lambda xp: xp.ndarray())
    with pytest.raises(TypeError, match="from_local"):
        granum.ndarray(2, buffer=bytes(16))


def test_functions_change_a_numpy_array_in_place():
    def program(xp):
        hosts = [scrambled(4, 4) for _ in range(9)]
        hosts[7][0, 0] = numpy.nan
        mask, index = grid(xp, 4, 4) > 50, xp.asarray([[1], [0], [3], [3]])
        xp.fill_diagonal(hosts[0][1:, 1:], grid(xp, 3))
        xp.putmask(hosts[1], mask, values=[grid(xp, 2), grid(xp, 2)])
        xp.place(hosts[2], mask, [1, 2])
        xp.put(hosts[3], index * 7, -1, mode="wrap")
        xp.put_along_axis(hosts[4], index, mask.sum(), 1)
        xp.copyto(hosts[5], grid(xp, 4), where=mask)
        xp.add.at(hosts[6], index, 1)
        xp.nan_to_num(hosts[7], copy=False)
        numpy.putmask(hosts[8], mask, 0)
        return hosts

    assert_same(program(granum), program(numpy), on_host=True)
    host, rng = numpy.arange(20.0), granum.random.default_rng(1)
    rng.shuffle(host)
    assert host.tolist() != sorted(host) == list(range(20))
    assert granum.random.default_rng(2).random(out=host) is host
    assert_same(host, numpy.random.default_rng(2).random(20), on_host=True)


def test_vectorize_of_lambdas():
    def program(xp):
        a, scaled = grid(xp, 7), lambda k: lambda value: value * k
        first, second = xp.vectorize(lambda value: value + 1), xp.vectorize(lambda value: value - 1)
        spread = xp.vectorize(
            lambda low, high: (
                high - low  # a comment
                if high > low
                else 0.0
            )
        )
        return first(a), second(a), spread(a, a[::-1]), xp.vectorize(scaled(3))(a), xp.vectorize(lambda _: 2.5)(a)

    check(program)


def test_select_with_a_default_out_of_range():
    def program(xp):
        small = grid(xp, 7, dtype="u1")
        return [xp.select([small > 50], [small], default) for default in (-1, 300, 0.5)]

    check(program)


def test_a_byte_order_that_is_asked_for_is_refused():
    x, swapped = grid(granum, 4, dtype="i2"), numpy.dtype("i2").newbyteorder()
    for request in (
        x.astype,
        x.view,
        lambda dtype: x.sum(dtype=dtype),
        lambda dtype: granum.zeros(3, dtype),
        lambda dtype: granum.empty(3, dtype),
        lambda dtype: granum.ndarray(3, dtype),
        lambda dtype: granum.array([1], dtype),
        lambda dtype: granum.asarray(x, dtype),
        lambda dtype: granum.arange(3, dtype=dtype),
        lambda dtype: granum.full_like(x, 1, dtype),
        lambda dtype: granum.fromiter([1], dtype),
        lambda dtype: granum.fromstring("1", dtype, sep=" "),
        lambda dtype: granum.loadtxt(["1 2"], dtype),
        lambda dtype: granum.loadtxt(["1 2"], [("a", dtype), ("b", dtype)]),
    ):
        with pytest.raises(TypeError, match="byte order"):
            request(swapped)


def test_data_in_the_other_byte_order_keeps_its_values():
    values = scrambled(4, dtype="i2")
    swapped, stream = values.astype(values.dtype.newbyteorder()), io.BytesIO()
    granum.save(stream, swapped)
    stream.seek(0)
    arrays = [granum.asarray(swapped), granum.frombuffer(swapped.tobytes(), swapped.dtype), granum.load(stream)]
    arrays += [granum.zeros_like(swapped) + swapped, granum.from_local(swapped, None, copy=True)]
    assert_same(arrays, [values] * 5)
