"""Steps along the rows of one matrix share a pass over it, unless a row depends on another."""

import os
import random

import pytest

import granum as np
from granum.kernels.lower import ROW_EMITTERS
from support import check, counting, grid

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:3").split(":")))
SHAPES = [(203, 37), (67, 3), (3, 130), (41, 41), (2100, 64), (9, 600)]


@pytest.fixture(autouse=True)
def on_any_size(configure, monkeypatch):
    monkeypatch.setattr("granum.kernels.policy.ROW_PASS_POINTS", 0)
    configure(jit="always")


def gradient(xp, a, x, y):
    error = xp.maximum((a * x).sum(axis=1) - y, 2000.0) * 0.5
    return (a * error[:, None]).sum(axis=0)


def both_sides(xp, a, x, y):
    return (a * x).sum(axis=1), (a * y[:, None]).sum(axis=0), a.max(axis=0)


def normalised(xp, a, x, y):
    shifted = a - a.max(axis=1, keepdims=True) - 1
    return shifted / shifted.sum(axis=1, keepdims=True)


def other_dtypes(xp, a, x, y):
    marked = (a > 97).any(axis=1)
    return (a.astype("i4") * ~marked[:, None]).sum(axis=0), marked


def across_rows(xp, a, x, y):
    backwards, shifted = a.sum(axis=1)[::-1], xp.roll(a.min(axis=1), 1)
    turned = a * a.max(axis=1) if a.shape[0] == a.shape[1] else a
    return a - backwards[:, None], a * shifted[:, None], a - a.sum(axis=0), turned, a[::-1] - a.max(axis=1)[:, None]


def with_dying_operands(xp, a, x, y):
    fresh, factors = a + 1, y + 1
    float(fresh.sum() + factors.sum())
    totals = fresh[::-1].sum(axis=1)
    factors = factors * totals
    fresh = fresh * factors[:, None]
    del totals, factors
    return fresh


@pytest.mark.parametrize("program", [gradient, both_sides, normalised, other_dtypes, across_rows, with_dying_operands])
def test_rows_agree_with_numpy(program):
    for height, width in SHAPES:
        check(lambda xp: program(xp, grid(xp, height, width), grid(xp, width, seed=1), grid(xp, height, seed=2)))  # noqa: B023


@pytest.mark.parametrize("program", [gradient, normalised])
def test_the_matrix_is_passed_over_once(program, configure):
    configure(shard_min=64)
    operands = grid(np, 4003, 12), grid(np, 12), grid(np, 4003)
    with counting() as growth:
        result = program(np, *operands)
    assert growth["row_passes"] == 1
    assert result.size


def test_a_window_that_slides_over_the_rows():
    def program(xp):
        a, x, y = grid(xp, 90, 11), grid(xp, 11), grid(xp, 90)
        return [gradient(xp, a[k : 40 + 2 * k, 1:], x[1:], y[k : 40 + 2 * k]) for k in range(4)]

    check(program)


def random_steps(xp, seed):
    """Each step replaces a matrix or a vector, so that the old one may die and lend its buffer."""
    choose = random.Random(seed)
    height, width = choose.choice([(37, 37), (150, 9), (21, 70)])
    a, b = (grid(xp, height, width, dtype="i8", seed=k) for k in range(2))
    per_row, per_column = grid(xp, height, dtype="i8"), grid(xp, width, dtype="i8")
    for _ in range(10):
        a, b = choose.sample([a, b], 2)
        turn = choose.choice([1, 1, 1, 1, -1])
        match choose.randrange(7):
            case 0 | 1:
                per_row = (a[::turn] * per_column).sum(axis=1)
            case 2:
                per_row = (per_row[::turn] + 3) % 11
            case 3:
                a = a - per_row[::turn, None] + b[::turn]
            case 4:
                per_column = (a * per_row[:, None]).max(axis=0) % 7
            case 5:
                a = a + b.min(axis=1, keepdims=True)
            case 6:
                per_row = per_row + a[:, 2] + (per_column if height == width else 1)
    return choose.sample([a, b, per_row, per_column], 3)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_steps(seed):
    check(lambda xp: random_steps(xp, seed))


def test_a_schedule_that_comes_again_with_other_axes():
    def spread(a):
        return ((a - a.sum(axis=1)[:, None]) ** 2).sum(axis=1)

    def mirrored(a):
        doubled = a * 2
        return doubled.sum(axis=0), doubled[::-1] + 1

    check(lambda xp: spread(grid(xp, 31, 20)[1:]))
    check(lambda xp: spread(grid(xp, 26, 12, 12).transpose(0, 2, 1)))
    fused = np.fuse(mirrored)
    for shape in ((50, 40), (300,)):
        check(lambda xp: (fused if xp is np else mirrored)(grid(xp, *shape)))  # noqa: B023


def doubled(x):
    while x < 100:
        x *= 2
    return x


@pytest.mark.ranks(1)
def test_a_gpu_gives_a_function_that_loops_no_zeros_past_a_row(monkeypatch):
    def program(xp):
        a = grid(xp, 67, 7) + 1
        float(a[0, 0])
        return (np.elementwise if xp is np else xp.vectorize)(doubled)(a / a.max(axis=1, keepdims=True))

    monkeypatch.setitem(ROW_EMITTERS, "openmp", ROW_EMITTERS["cuda"])
    check(program)
