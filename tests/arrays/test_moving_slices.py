"""Loops that repeat a statement on other views each turn, so that one schedule and one launch serve many sizes.

`FUZZ_SEEDS=0:1000` runs more of them.
"""

import os
import random

import pytest
from programs import random_view

from support import check, grid

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:1").split(":")))
SHAPES = [(70, 150), (12, 20, 40), (9000,)]


def assign(xp, target, first, second):
    target[...] = first * 3 - second


def update(xp, target, first, second):
    target += xp.where(first > second, first, 1)


def copy(xp, target, first, second):
    return first + second


def total(xp, target, first, second):
    return (first * second).sum()


def along_first_axis(xp, target, first, second):
    return (first - second).sum(axis=0)


def along_last_axis(xp, target, first, second):
    target -= (first ^ second).max(axis=-1, keepdims=True)


def positions(xp, target, first, second):
    target ^= xp.arange(target.shape[-1]) + first.argmax()


STATEMENTS = [assign, update, copy, total, along_first_axis, along_last_axis, positions]


def moving_loop(xp, seed, shape, statement, turns=60):
    rng, results = random.Random(seed), []
    arrays = [grid(xp, *shape, dtype="int64", seed=k) for k in range(3)]
    for _ in range(turns):
        extents = tuple(rng.choice((1, 2, n, rng.randint(1, n), rng.randint(1, n))) for n in shape)
        views = [random_view(rng, array, extents) for array in (arrays[0], rng.choice(arrays), arrays[2])]
        if all(view is not None for view in views):
            results.append(statement(xp, *views))
            getattr(xp, "sync", list)()
    return arrays, results


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("statement", STATEMENTS)
def test_views_change_each_turn(statement, seed, configure):
    configure(jit="always", shard_min=1 << 20)  # only launches on replicated arrays are resized
    shape = SHAPES[(seed + STATEMENTS.index(statement)) % len(SHAPES)]
    check(lambda xp: moving_loop(xp, seed, shape, statement))
