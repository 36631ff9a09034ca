"""The workunits for small matrices on a GPU. On a CPU each lane of a warp runs as a fibre."""

from functools import partial
from unittest.mock import patch

import numpy
import pytest
from matrices import FLOATS, assert_close, check_close, few_compiles, normal  # noqa: F401
from teams_on_a_cpu import prelude_with_teams

import granum
from granum.kernels import launch
from granum.kernels.policy import limits
from granum.kernels.translate.unit import Unit
from granum.runtime.algorithms import small_systems
from granum.runtime.context import context
from support import check_error

LOOSE = 5000


def call_in_warps(space, workunit, items, *values):
    assert items % 32 == 0
    with (
        patch.object(launch, "translate", partial(launch.translate, team=32)),
        patch.object(Unit, "prelude", prelude_with_teams(32)),
    ):
        launch.call(space, workunit, items, *values)


@pytest.fixture(autouse=True)
def on_warps(monkeypatch):
    granum.sync()
    if context().space.on_host:
        monkeypatch.setattr(limits, "at_once", 0)
        monkeypatch.setattr(small_systems, "serves", lambda name, rows: name in small_systems._ROUTINES)
        monkeypatch.setattr(small_systems, "call", call_in_warps)


def _check_all(shape, columns, dtype):
    def program(xp):
        values = normal(*shape, shape[-1], dtype=dtype)
        a, b, linalg = xp.asarray(values), xp.asarray(normal(*shape, columns, dtype=dtype, seed=1)), xp.linalg
        definite = xp.asarray(numpy.tril(values @ values.conj().mT + numpy.eye(shape[-1], dtype=dtype)))
        found = [linalg.solve(a[::-1], b), linalg.inv(a.mT), linalg.det(a), *linalg.slogdet(a)]
        return [*found, linalg.cholesky(definite), a, b]

    check_close(program, LOOSE if numpy.finfo(dtype).bits == 64 else 8)


@pytest.mark.parametrize("dtype", FLOATS)
def test_stacks_of_every_dtype(dtype):
    _check_all((2, 3, 3), 2, dtype)


@pytest.mark.backend("cuda")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sizes", [(1, 2, 4, 7, 8, 9), (21, 32, 33)], ids=["fewer", "more"])
def test_every_size(sizes, dtype):
    rng = numpy.random.default_rng(0)
    for n in sizes:
        _check_all((*rng.integers(1, 6, rng.integers(3)), n), rng.choice([1, n + 9]), dtype)
    _check_all((70_001, 2), 11, dtype)


@pytest.mark.ranks(1)
def test_teams_share_the_columns():
    _check_all((5,), 11, "f8")
    _check_all((1,), 1, "f8")
    _check_all((9,), 1, "f8")
    check_close(lambda xp: xp.linalg.solve(xp.asarray(normal(3, 2, 2)), xp.asarray(normal(2))), LOOSE)


@pytest.mark.ranks(1, 3)
def test_matrices_that_fail():
    stack = numpy.array([[[0, 2.0], [3, 1]], [[4, 7], [4, 7]], [[0, 1], [0, 2]], [[numpy.nan, 1], [1, 2]]])
    for name in ("inv", "cholesky"):
        check_error(lambda xp, name=name: getattr(xp.linalg, name)(xp.asarray(stack[:3])))
    sign, logarithm = granum.linalg.slogdet(granum.asarray(stack[:3]))
    assert_close((sign, logarithm), (numpy.array([-1.0, 0, 0]), numpy.array([numpy.log(6), -numpy.inf, -numpy.inf])))
    assert_close(granum.linalg.det(granum.asarray(stack)), numpy.array([-6, 0, 0, numpy.nan]))
    inverses = granum.linalg.inv(granum.asarray(stack[::3])).to_numpy()
    assert_close(inverses[0], numpy.linalg.inv(stack[0]))
    assert numpy.isnan(inverses[1]).all()


@pytest.mark.ranks(1)
def test_small_integer_matrices_are_singular_as_in_numpy():
    for side in (3, 4):
        matrix = granum.arange(1.0, side * side + 1).reshape(side, side)
        assert granum.linalg.det(matrix) == 0
        with pytest.raises(numpy.linalg.LinAlgError, match="Singular"):
            granum.linalg.inv(matrix)
