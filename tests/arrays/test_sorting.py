"""Sorting, searching and sets."""

import numpy
import pytest
from compositions import few_compiles  # noqa: F401

import granum
from granum.runtime.algorithms import routing, sorting
from granum.runtime.context import context
from support import assert_same, check, check_error, grid, scrambled

nan, inf = numpy.nan, numpy.inf
SPECIAL = numpy.array([nan, 3, -0.0, inf, 0.0, -nan, -inf, 3, 0.0, -0.0, -2, nan, 1])
COMPLEX = numpy.array([complex(a, b) for a in (2, nan, -1, 2) for b in (nan, 5, -3)])


def both(xp, array, axis=-1):
    return xp.sort(array, axis), xp.argsort(array, axis, stable=True)


def test_lines():
    lines = [scrambled(n) for n in (0, 1, 2, 5, 301)] + [SPECIAL, numpy.zeros(40), numpy.arange(50.0)[::-1]]
    check(lambda xp: [both(xp, xp.asarray(line)) for line in lines] + [both(xp, grid(xp, 90)[70:3:-2])])


@pytest.mark.parametrize("shape", [(7, 6), (1, 70), (2, 1, 9), (5, 70), (3, 0)])
def test_every_axis(shape):
    check(lambda xp: [both(xp, grid(xp, *shape), axis) for axis in (*range(len(shape)), None)])


@pytest.mark.ranks(1, 3)
def test_dtypes_that_libraries_sort_differently():
    lines = [SPECIAL.astype("f2"), scrambled(19, dtype="?"), COMPLEX, scrambled(19, dtype="i8") + 2**62]
    check(lambda xp: [both(xp, xp.asarray(line)) for line in lines] + [xp.sort_complex(grid(xp, 5))])


@pytest.mark.ranks(1, 3)
def test_keys_for_a_radix_sort_have_no_signed_nan_and_leave_the_input_alone(monkeypatch, configure):
    configure(jit="always")  # small work is NumPy's own
    monkeypatch.setattr(context().space.vendor, "sorts_by_bits", True)
    a = granum.asarray(SPECIAL)
    assert_same(both(granum, a), both(numpy, SPECIAL))
    assert not numpy.signbit(granum.sort(a).to_numpy()[-3:]).any()
    assert a.to_numpy().tobytes() == SPECIAL.tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nans_of_any_sign_and_payload_are_equal_keys(dtype):
    keys = numpy.array([nan, 2, -nan, nan, -inf, -nan, nan] * 3, dtype)
    keys.view(f"u{keys.itemsize}")[[0, 2, 10]] += numpy.array([9, 5, 3], "u1")
    check(lambda xp: both(xp, xp.asarray(keys)))


def test_long_shards_are_sorted_in_runs_and_merged(monkeypatch):
    monkeypatch.setattr(sorting, "LEAST_RUN", 64)
    if context().space.device == "cpu":
        monkeypatch.setattr(context().space, "threads", 3)
    values = numpy.concatenate([scrambled(1500), *[SPECIAL] * 9])
    check(lambda xp: [both(xp, xp.asarray(values)), both(xp, grid(xp, 12, 80))])


def test_a_merge_is_split_between_items():
    values = numpy.random.default_rng(1).integers(0, 5000, 300_001).astype(float)
    check(lambda xp: both(xp, xp.asarray(values)))


@pytest.mark.ranks(3, 4)
@pytest.mark.parametrize("share_of_equal_keys", [0, 0.9, 1])
def test_no_rank_receives_much_more_than_its_share(monkeypatch, share_of_equal_keys):
    values = numpy.random.default_rng(0).random(6000)
    values[values < share_of_equal_keys] = 0.95
    received, layout_of = [], sorting.in_stretches
    monkeypatch.setattr(
        sorting, "in_stretches", lambda counts, ranks: received.extend(counts) or layout_of(counts, ranks)
    )
    assert_same(granum.sort(values), numpy.sort(values))
    assert max(received) <= 1.05 * 6000 / len(received)


def test_descending_is_stable_and_keeps_nan_last():
    assert_same(granum.sort(SPECIAL, descending=True), -numpy.sort(-SPECIAL))
    assert_same(granum.argsort(SPECIAL, descending=True), numpy.argsort(-SPECIAL, stable=True))
    whole = numpy.array([0, -(2**63), 5, 0, 2**63 - 1, 5])
    assert_same(granum.argsort(whole, descending=True), numpy.array([4, 2, 5, 0, 3, 1]))


def test_partition_and_lexsort():
    def program(xp):
        a = grid(xp, 31)
        keys = grid(xp, 3, 31) % 3
        return xp.partition(a, [4, -3])[[4, -3]], a[xp.argpartition(a, 9)[9]], xp.lexsort(keys), xp.lexsort((a, a % 3))

    check(program)


@pytest.mark.parametrize("round_bytes", [0, routing.ROUND_BYTES])
def test_searchsorted(monkeypatch, round_bytes):
    monkeypatch.setattr(routing, "ROUND_BYTES", round_bytes)
    pairs = [
        (numpy.sort(scrambled(60) % 9), scrambled(5, 8) % 11 - 1),
        (numpy.sort(SPECIAL), SPECIAL),
        (numpy.array([3.0, 50.0]), scrambled(5)),
        (numpy.array([3.0, 50.0]), scrambled(40)),
        (numpy.arange(40.0), numpy.array(7.0)),
        (numpy.arange(40.0), numpy.zeros((2, 0))),
        (numpy.zeros(0), scrambled(4)),
    ]
    check(lambda xp: [xp.searchsorted(*map(xp.asarray, pair), side) for pair in pairs for side in ("left", "right")])


@pytest.mark.ranks(1, 3)
def test_searching_with_options():
    def program(xp):
        a, edges = grid(xp, 23), [10.0, 11.0, 50.0, 50.0, 81.0]
        return [
            xp.searchsorted(a, [5, 81, 200], sorter=xp.argsort(a, stable=True)),
            xp.searchsorted(xp.asarray(numpy.sort(COMPLEX)), xp.asarray(COMPLEX)),
            *(xp.digitize(a, edges[::step], right) for step in (1, -1) for right in (False, True)),
        ]

    check(program)


def test_unique():
    def program(xp):
        arrays = [grid(xp, 6, 7) % 9, xp.asarray(SPECIAL), xp.zeros(0), xp.ones(9)]
        return [(xp.unique(a), xp.unique(a, True, True, True), tuple(xp.unique_all(a))) for a in arrays]

    check(program)


@pytest.mark.ranks(1, 3)
def test_unique_rows_and_named_results():
    def program(xp):
        a = grid(xp, 14, 2, 2) % 2
        counted, inverted = xp.unique_counts(a), xp.unique_inverse(a)
        by_axis = [xp.unique(a[:, :, 0], True, True, True, axis) for axis in (0, 1)]
        return by_axis, xp.unique(a, axis=0), counted.counts, inverted.inverse_indices, xp.sort(xp.unique_values(a))

    check(program)


@pytest.mark.ranks(1, 3)
def test_sets():
    def program(xp):
        a, b = grid(xp, 5, 6) % 40, xp.concatenate([grid(xp, 25, seed=1) % 30, xp.asarray(SPECIAL)])
        return [
            *(function(a, b) for function in (xp.isin, xp.union1d, xp.intersect1d, xp.setdiff1d, xp.setxor1d)),
            xp.intersect1d(a, b, return_indices=True),
            xp.isin(b, b),
            xp.isin(b, [3.0, nan], invert=True),
            xp.isin(a, []),
            xp.setdiff1d(xp.asarray([9.0, 1.0, 4.0]), [1.0], assume_unique=True),
        ]

    check(program)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.sort(grid(xp, 4), axis=1),
        lambda xp: xp.sort(grid(xp, 4), kind="bogo"),
        lambda xp: xp.argsort(grid(xp, 4), kind="stable", stable=True),
        lambda xp: xp.partition(grid(xp, 4), 4),
        lambda xp: xp.partition(grid(xp, 4), 1.0),
        lambda xp: xp.lexsort([grid(xp, 4), grid(xp, 5)]),
        lambda xp: xp.searchsorted(grid(xp, 2, 2), 1),
        lambda xp: xp.searchsorted(grid(xp, 4), 1, side="up"),
        lambda xp: xp.digitize(grid(xp, 4), [1.0, 3.0, 2.0]),
        lambda xp: xp.unique(grid(xp, 4), axis=2),
    ],
)
def test_errors(program):
    check_error(program)
