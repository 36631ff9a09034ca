"""Seeded scripts against NumPy: values, views and copies, exceptions and peak memory. `FUZZ_SEEDS=0:1000` runs more."""

import os
import tracemalloc
from math import prod

import numpy
import pytest
from user_scripts import SHAPES, execute, namespace, script, variables

import granum
from granum.kernels.monitor import counters
from granum.kernels.policy import MOST_HELD
from granum.kernels.settings import settings
from granum.runtime.context import context
from support import assert_same

RANKS = granum.comm.size
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", f"{100 * RANKS}:{100 * RANKS + 60}").split(":")))
SPARE_BYTES = 12 * 8 * max(map(prod, SHAPES))  # twelve arrays


def under_numpy(statements):
    names = namespace(numpy)
    tracemalloc.start()
    errors = [execute(statement, names) for statement in statements]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return names, errors, peak


def under_granum(statements):
    granum.sync()
    names, earlier_peak = namespace(granum), counters.peak_bytes
    counters.peak_bytes = held = context().space.pool.in_use
    errors = [execute(statement, names) for statement in statements]
    granum.sync()
    peak, counters.peak_bytes = counters.peak_bytes - held, max(counters.peak_bytes, earlier_peak)
    return names, errors, peak


def compare(statements):
    wanted, wanted_errors, wanted_peak = under_numpy(statements)
    found, errors, peak = under_granum(statements)
    for statement, error, wanted_error in zip(statements, errors, wanted_errors):
        assert error is wanted_error, f"exception: {error} for {wanted_error} from\n{statement}"
    assert variables(found) == variables(wanted)
    for name in ["log", *variables(wanted)]:
        assert_same(found[name], wanted[name], where=f"value: {name}")
    if context().space.on_host:
        for number, wanted_number in zip(found["log"], wanted["log"]):
            assert issubclass(type(number), numpy.generic) == isinstance(wanted_number, numpy.generic), "type: log"
    keeps_selections = any(statement.startswith("for") and "[m])" in statement for statement in statements)
    spare = SPARE_BYTES + MOST_HELD * keeps_selections  # as docs/usage.md allows for pending ones
    assert peak <= wanted_peak + spare, f"memory: {peak:,} bytes for NumPy's {wanted_peak:,}"


@pytest.fixture(scope="module", autouse=True)
def default_settings():
    """Whatever the job's own are. On a GPU each script needs new kernels, which is slow, and so fewer run there."""
    from granum.runtime.graph import flush

    granum.sync()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"jit": "auto", "shard_min": 1 << 14, "whole_max": 1 << 23}.items():
            patch.setattr(settings(), name, value)
        flush.forget_plans()
        yield
        granum.sync()
    flush.forget_plans()


@pytest.mark.filterwarnings("ignore::granum.GatherWarning")
@pytest.mark.parametrize("seed", SEEDS if context().space.on_host or "FUZZ_SEEDS" in os.environ else SEEDS[:6])
def test_a_script_does_what_it_does_under_numpy(seed):
    statements = script(seed)
    try:
        compare(statements)
    except AssertionError as error:
        error.add_note("\n".join(statements))
        raise
