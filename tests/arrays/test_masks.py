"""Selections that are put off, counted on the way, or compacted together, on arrays too large for NumPy to take."""

import os

import numpy
import pytest

import granum
from granum.kernels.policy import LAZY_OPERATIONS
from support import assert_same, check, counting, grid

pytestmark = pytest.mark.ranks(1, 2)
SHAPE = 150, 233
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:12" if granum.comm.size == 1 else "0:1").split(":")))


def test_a_mask_written_twice_is_one_mask():
    a, expected = grid(granum, *SHAPE), grid(numpy, *SHAPE)
    with counting() as growth:
        a[abs(a - 50) > 9] = 1 / a[abs(a - 50) > 9] + a[abs(a - 50) > 9]
    with numpy.errstate(divide="ignore"):
        expected[abs(expected - 50) > 9] = 1 / expected[abs(expected - 50) > 9] + expected[abs(expected - 50) > 9]
    assert_same(a, expected)
    if granum.comm.size == 1:
        assert growth["flushes"] == 1 and growth["launches"] + growth["interpreted"] == 1


def test_masks_that_only_look_alike():
    """Each pair marks equally many places, so a mistake would raise nothing."""

    def program(xp):
        a, out = xp.arange(40_000.0), xp.zeros((6, 40_000))
        turned = a[::-1].copy()
        out[0][a < 9000] = a[turned < 9000]
        out[1][a[::-1] < 9000] = a[a < 9000]
        out[2][a > 30_999] = a[a < 9000]
        out[3][xp.copysign(a, 0.0) - xp.copysign(20_000, 0.0) < 0] = a[
            xp.copysign(a, -0.0) - xp.copysign(20_000, -0.0) <= 0
        ]
        earlier = a < 9000
        a[...] = turned
        out[4][a < 9000] = turned[earlier]
        changed = turned < 9000
        values = turned[turned < 9000]
        changed[...] = earlier
        out[5][changed] = values
        return out

    check(program)


@pytest.mark.parametrize("dtype", ["f8", "i1", "c8"] if granum.comm.size == 1 else ["f8"])
def test_reductions_of_selections(dtype):
    def program(xp):
        a, keys = grid(xp, *SHAPE, dtype=dtype), grid(xp, *SHAPE, seed=1)
        chosen = a[keys > 30]
        total, truths = chosen.sum(), [a[keys > 99].any(), a[keys > 99].all(), a[a != 0].all(), a[a == 0].any()]
        a[...] = 1  # the selection keeps the values that it had
        return total, truths, chosen.sum(keepdims=True), chosen.mean(), chosen, a[keys > 99].sum(), a[keys > 99].mean()

    check(program, ulps=4)


@pytest.mark.ranks(1)
def test_the_mean_of_a_selection_is_one_pass():
    a, keys = grid(granum, *SHAPE), grid(granum, *SHAPE, seed=1)
    with counting() as growth:
        float(a[(keys > 30) & (keys < 40)].mean())
    assert growth["launches"] + growth["interpreted"] == 1


@pytest.mark.ranks(1)
@pytest.mark.backend("openmp")
def test_selecting_and_scattering_wait_for_no_compiler(monkeypatch):
    monkeypatch.setattr("granum.kernels.build.modules.ModuleCache.load", lambda *_: pytest.fail("a kernel is awaited"))

    def program(xp):
        keys, results = grid(xp, *SHAPE, dtype="i8"), []
        for dtype in ("?", "f2", "f4", "f8", "c16"):
            a = grid(xp, *SHAPE, dtype=dtype, seed=1)
            results += [a[keys > 30][::-1], a[keys > 97][::-1], a]
            a[keys, keys] = a[0, 0]
            a[keys > 30] = results[-3]
        return results, xp.bincount(keys.ravel()), xp.bincount(keys.ravel(), keys.ravel() * 0.5)

    check(program)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_uses_of_selections(seed, monkeypatch):
    monkeypatch.setattr("granum.kernels.policy.SIFTED_FROM", seed % 2 << 20)

    def program(xp):
        rng, results = numpy.random.default_rng(seed), []
        fields = [grid(xp, *SHAPE, dtype="i8", seed=k) for k in range(3)]
        for _ in range(8):
            keys, first, second = (fields[k] for k in rng.integers(0, 3, 3))
            bound, use = int(rng.choice([-1, 3, 60, 100])), rng.integers(7)
            if rng.random() < 0.4:
                getattr(xp, "sync", int)()
            marks = keys % 100 <= bound
            x, y = first[marks], second[::-1][keys % 100 <= bound if rng.random() < 0.5 else marks]
            if rng.random() < 0.4:
                first[::3] += 1
            if use == 0:
                results += [len(x), y, x]
            elif use == 1:
                results += [(x - y).sum(), x]
            elif use == 2:
                second[marks] = x + y
            elif use == 3:
                for _ in range(LAZY_OPERATIONS + 3):
                    x = x + 1
                first[marks] = x - y + second[marks]
            elif use == 4:
                second[x % SHAPE[0], y % SHAPE[1]] = 7
                results.append(first[y % SHAPE[0], 5])
            elif use == 5:
                results += [x[y % 2 == 0], y]
            else:
                x[:5] = 0
                second[marks] = x
        return results, fields

    check(program)
