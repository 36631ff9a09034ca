"""Particles follow their cells, and see the fields and the particles around them."""

import itertools
import os
import runpy
import sys

import numpy
import pytest

import granum
from granum import pk
from granum.particles import Domain
from support import ROOT, assert_same, counting

pytestmark = pytest.mark.ranks(1, 3)
SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:6").split(":")))


def assert_at_home(cells, shape, split=(0, 1)):
    block = granum.layout(granum.zeros(shape, split=split)).slices(granum.comm.rank) or (slice(0, 0),) * 2
    own = cells.to_numpy()[(granum.layout(cells).slices(granum.comm.rank) or (slice(0, 0),))[0]]
    assert all(((span.start <= column) & (column < span.stop)).all() for column, span in zip(own.T, block))


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_follow_their_cells(seed):
    random = numpy.random.default_rng(seed)
    shape, count, split = (
        tuple(random.integers(1, 9, 2).tolist()),
        [300, 1, 5000][seed % 3],
        [(0, 1), 0, 1][seed // 2 % 3],
    )
    domain, rows = Domain(shape, split=split), random.random((count, 2, 3))
    cells, numbers, loads = granum.zeros((count, 2), int), granum.arange(count), granum.asarray(rows)
    column = cells[:, 1]
    for turn in range(5):
        wanted = random.integers(0, 1 if turn == 2 else shape, (count, 2))  # once, all go to one rank
        cells[...] = wanted[numbers.to_numpy()]
        old = numbers.to_numpy()
        pending = 2 * numbers
        domain.move(cells, numbers, loads, cells, sort=turn == 3)
        order = numbers.to_numpy()
        assert sorted(order) == list(range(count))
        assert_same([cells, column, loads, pending], [wanted[order], wanted[order, 1], rows[order], 2 * old])
        assert_at_home(cells, shape, split)
        if turn == 3:
            flat = (cells[:, 0] * shape[1] + cells[:, 1]).to_numpy()
            assert (numpy.diff(flat) < 0).sum() < granum.comm.size


def cell_number(p, x, found, field):
    found[p] = field[int(x[p, 0]), int(x[p, 1])]


@pytest.mark.parametrize("sharing", ["reshape", "transpose", "local"])
def test_arrays_that_share_their_memory_move_too(sharing):
    values, domain = numpy.random.default_rng(0).random((40, 2)) * 4, Domain((4, 4))
    x = granum.asarray(values.T.copy()).T if sharing == "transpose" else granum.asarray(values, split=0) + 0
    other = x.reshape(-1) if sharing == "reshape" else x.T if sharing == "transpose" else x.local
    found = granum.zeros(40)
    for _ in range(2):
        domain.move(x, sort=True)
    pk.parallel_for(40, cell_number, found=found, x=x, field=domain.near(granum.arange(16.0).reshape(4, 4), 0))
    moved = x.to_numpy()
    assert sorted(moved.tolist()) == sorted(values.tolist()) and moved.tolist() != values.tolist()
    assert_same(found, moved // 1 @ [4, 1])
    expected = moved.ravel() if sharing == "reshape" else moved.T if sharing == "transpose" else moved[x.local_slices]
    assert other.tolist() == expected.tolist()


@pytest.mark.parametrize("bad", [-1e-9, 3.001, numpy.nan, numpy.inf, 4, -1])
def test_a_cell_outside_the_grid_is_an_error_and_nothing_moves(bad):
    values = (numpy.random.default_rng(1).random((30, 2)) * 3).astype(type(bad))
    values[0], values[17, 1] = 3, bad  # the far edge is inside
    x, numbers, domain = granum.asarray(values), granum.arange(30), Domain((4, 4), 3, wrap=True)
    with pytest.raises(IndexError, match="in row 17 lies outside the grid"):
        domain.move(x, numbers)
    assert_same([x, numbers], [values, numpy.arange(30)])


def feel_and_count(p, x, field, counts):
    counts[int(x[p, 0]), int(x[p, 1])] += field[int(x[p, 0]) - 1, (int(x[p, 1]) + 1) % 4]


def count_only(p, x, counts):
    column: int = x[p, 1]
    counts[int(x[p, 0]), column] += 1


@pytest.mark.parametrize("bad", [numpy.nan, numpy.inf, -1e300])
def test_a_position_that_has_blown_up_does_not_wrap(bad):
    values, grid = numpy.random.default_rng(2).random((30, 2)) * 4, numpy.arange(16.0).reshape(4, 4)
    x, counts, domain = granum.asarray(values), granum.zeros((4, 4)), Domain((4, 4), wrap=True)
    domain.move(x)
    sums, field, (i, j) = pk.Sum(counts, wrap=True), domain.near(grid), values.astype(int).T
    pk.parallel_for(30, feel_and_count, x=x, field=field, counts=sums)
    for axis in range(2):
        x[17, axis] = bad
        for workunit, more in [(feel_and_count, {"field": field}), (count_only, {})]:
            with pytest.raises(IndexError, match="uses the index"):
                pk.parallel_for(30, workunit, x=x, counts=sums, **more)
        x[17, axis] = 0
    expected = numpy.zeros((4, 4))
    numpy.add.at(expected, (i, j), grid[i - 1, (j + 1) % 4])
    assert_same(counts, expected)


def test_refusals():
    domain, x = Domain((4, 4)), granum.zeros((6, 2))
    for arguments in [(x, numpy.zeros(6)), (x > 0,)]:
        with pytest.raises(TypeError):
            domain.move(*arguments)
    for arguments in [(x, granum.zeros(5)), (x[:, 0],), (granum.broadcast_to(x[0], (6, 2)),)]:
        with pytest.raises(ValueError):
            domain.move(*arguments)
    for make in (
        lambda: Domain((4, 0)),
        lambda: Domain(4, -1),
        lambda: Domain((4, 4), (1, 2, 3)),
        lambda: domain.near(x),
        lambda: Domain(128, wrap=True).neighbours(granum.zeros(1, "i1")),
    ):
        with pytest.raises(ValueError):
            make()
    if granum.comm.size > 1:
        with pytest.raises(ValueError, match="call move first"):
            domain.neighbours(x)


@pk.workunit
def look_around(p, seen, x, cells, spans, places, loads, field, width):
    i, j = cells[p]
    for a in range(i - width, i + width + 1):
        for q in range(spans[a, j - width, 0], spans[a, j + width, 1]):
            seen[p] += 1.0, loads[q] * (places[q, 0] - x[p, 0]), loads[q] * (places[q, 1] - x[p, 1]), 0.0
    seen[p, 3] = field[i - width, min(j + width, field.shape[1] - 1)]


@pytest.mark.ranks(1, 4)
@pytest.mark.parametrize("seed", SEEDS)
def test_particles_see_their_neighbours_and_their_field(seed):
    random = numpy.random.default_rng(seed)
    shape, count, width = random.integers(1, 8, 2), [60, 2, 0][seed % 3 * (seed < 3)], seed % 3 + 1
    lengths, wraps = shape * 0.5, (True, seed % 2 == 0)
    domain, grid = Domain(shape.tolist(), lengths, wraps), random.random(shape)
    x, loads = granum.asarray(random.random((count, 2)) * lengths), granum.asarray(random.random(count))
    domain.move(x, loads)
    cells, spans, (places, copies) = domain.neighbours(x, loads, width=width)
    seen = granum.zeros((count, 4))
    arrays = {"seen": seen, "x": x, "cells": cells, "spans": spans, "places": places, "loads": copies}
    pk.parallel_for(count, look_around, field=domain.near(grid, width), width=width, **arrays)

    x, loads, expected = x.to_numpy(), loads.to_numpy(), numpy.zeros((count, 4))
    own = (x * 2).astype(int)
    for shift in itertools.product(*(range(-3, 4) if wrap else [0] for wrap in wraps)):
        close = (abs(own + shift * shape - own[:, None]) <= width).all(axis=2)
        expected[:, 0] += close.sum(axis=1)
        expected[:, 1:3] += ((close * loads)[..., None] * (x + shift * lengths - x[:, None])).sum(axis=1)
    expected[:, 3] = grid[(own[:, 0] - width) % shape[0], numpy.minimum(own[:, 1] + width, shape[1] - 1)]
    numpy.testing.assert_allclose(seen.to_numpy(), expected, atol=1e-11)
    assert_same(cells, own)
    if count:
        with pytest.raises(IndexError, match="spans"):
            pk.parallel_for(count, look_around, field=domain.near(grid, width), width=width + 9, **arrays)


@pytest.fixture(scope="module")
def peers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        return runpy.run_path(str(ROOT / "benchmarks/particles.py"))


def assert_same_particles(ours, expected):
    """They come in another order."""
    for actual, wanted in zip(ours, expected):
        numpy.testing.assert_allclose(numpy.sort(actual.to_numpy(), axis=0), numpy.sort(wanted, axis=0), atol=1e-9)


def test_the_plasma_is_numpys(peers):
    plasma, reference = peers["plasma"].Plasma(12, 3000), peers["ArrayPlasma"](numpy, 12, 3000)
    for _ in range(15):
        with counting() as growth:
            plasma.step()
        reference.step()
    assert_same_particles([plasma.x, plasma.v], [reference.x, reference.v])
    assert growth["compiles"] == 0


def test_the_liquid_is_numpys(peers):
    liquid, reference = peers["lennard_jones"].Liquid(4), peers["ArrayLiquid"](4)
    for _ in range(5):
        liquid.step()
        reference.step()
    assert_same_particles([liquid.x, liquid.v], [reference.x, reference.v])
    assert liquid.potential == pytest.approx(reference.potential, abs=1e-11)
