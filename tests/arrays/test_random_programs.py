"""Seeded random programs against NumPy. `FUZZ_SEEDS=0:1000` runs more of them."""

import os

import pytest
from programs import random_program

from granum.runtime.graph import replay
from support import check

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:2").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_as_the_job_is_set_up(seed):
    check(lambda xp: random_program(xp, seed, 25))


@pytest.mark.backend("openmp")
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("small", "shard_min", "whole_max"), [(1 << 15, 0, 0), (12, 8, 0), (12, 8, 60)])
def test_on_both_sides_of_the_size_limits(seed, small, shard_min, whole_max, configure, monkeypatch):
    """Small work goes to NumPy beside recorded work, and arrays move between whole and sharded."""
    monkeypatch.setattr("granum.kernels.policy.SMALL", small)
    monkeypatch.setattr(replay, "BY_KERNEL", None)  # fused functions too go through NumPy, which spares compiles
    configure(jit="auto", shard_min=shard_min, whole_max=whole_max)
    check(lambda xp: random_program(xp, 1000 + seed))
