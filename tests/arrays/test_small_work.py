"""Calls that go straight to NumPy give its results as Granum's types, and keep their order with recorded work."""

import json

import numpy
import pytest

import granum
from granum._numpy.small_work import _ESTIMATES
from support import assert_same, check, counting, grid

pytestmark = pytest.mark.backend("openmp")

CALLS = [
    lambda xp, a, k: xp.einsum("ij,kj->ik", a, a),
    lambda xp, a, k: (xp.tensordot(a, a, 2), xp.outer(k, k), xp.kron(k, k), a @ a.T),
    lambda xp, a, k: (xp.bincount(k, minlength=12), xp.histogram(a, 4), xp.unique(k), xp.searchsorted(k, 3)),
    lambda xp, a, k: (xp.pad(a, 2, "edge"), xp.tile(k, 2), xp.repeat(k, 3), xp.roll(a, 1), xp.resize(k, (3, 3))),
    lambda xp, a, k: (xp.fft.fft2(a), xp.fft.rfft(k), xp.cov(a), xp.polyfit(a[0], a[1], 1)),
    lambda xp, a, k: (tuple(xp.linalg.svd(a)), tuple(xp.linalg.qr(a)), xp.linalg.solve(a[:, :4], a[0, :4])),
    lambda xp, a, k: (xp.add.reduce(a), xp.maximum.accumulate(k), xp.multiply.outer(k, k), xp.divmod(k, 3)),
    lambda xp, a, k: (xp.put(a, k, 1), xp.putmask(a, a > 80, 2), xp.fill_diagonal(a, 3), xp.copyto(k, 4), a, k),
    lambda xp, a, k: (xp.add(a, 1, out=a), xp.sum(a, 1, None, a[:, 0].copy()), xp.clip(a, 5, 50, out=a)),
]


@pytest.fixture(autouse=True)
def defaults(configure):
    configure(shard_min=16384, jit="auto")


@pytest.mark.parametrize("call", CALLS)
def test_nothing_is_recorded(call):
    with counting() as growth:
        check(lambda xp: call(xp, grid(xp, 4, 5), grid(xp, 6, dtype="i8") // 10))
    assert growth["flushes"] == 0


@pytest.mark.parametrize(
    "call",
    [
        lambda k: granum.outer(k, k),
        lambda k: k[:, None] + k,
        lambda k: granum.einsum("i,j->ij", k, k),
        lambda k: granum.tile(k, 300),
        lambda k: granum.pad(k, 40_000),
        lambda k: granum.diag(k),
    ],
)
def test_a_large_result_of_small_operands_is_recorded(call):
    k = grid(granum, 300)
    with counting() as growth:
        result = call(k)
    assert growth["flushes"] > 0
    assert result.local.size <= 1.1 * result.size / granum.comm.size


def test_every_shortcut_is_a_function_of_granum():
    for name in _ESTIMATES:
        package, _, function = name.rpartition(".")
        assert callable(getattr(getattr(granum, package) if package else granum, function))


def test_small_and_recorded_work_keep_their_order():
    def program(xp):
        a = grid(xp, 300, 300)
        row, doubled = a[7], a * 2
        row += 1  # must wait for the doubling
        before = a[7, :3].copy()
        a += 10
        after = row[:3] + 0  # must wait for the addition
        xp.put(row, [0], -1)
        return a, doubled, before, after

    check(program)


def test_a_numpy_operand_is_captured():
    host = numpy.ones(4)
    results = granum.asarray(host), granum.atleast_1d(host), granum.ravel(host), granum.zeros(4) + host
    host[:] = 5
    assert_same(results, [numpy.ones(4)] * 4)


def test_known_scalars_are_real_numbers():
    a = grid(granum, 300, 300)
    for value in a[3, 4], a.sum(), a[0].mean() * 2:
        assert isinstance(value, granum.scalar)
        assert json.dumps(value) == json.dumps(float(value))
        assert numpy.array([value]).dtype == float


def test_a_scalar_takes_a_mask_without_axes():
    check(lambda xp: [xp.arange(5.0).sum()[xp.asarray(truth)] for truth in (True, False)])
