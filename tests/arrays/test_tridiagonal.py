"""Tridiagonal solves against SciPy's, on matrices that need pivoting."""

import numpy
import pytest
import scipy.linalg

import granum
from granum.linalg import LinAlgError, solve_tridiagonal
from granum.runtime.algorithms import tridiagonal
from support import assert_same, counting


def line_by_line(lower, diagonal, upper, b, axis):
    lower, diagonal, upper, b = (numpy.moveaxis(a, axis, -1) for a in numpy.broadcast_arrays(lower, diagonal, upper, b))
    x = numpy.empty_like(b)
    for line in numpy.ndindex(b.shape[:-1]):
        bands = [numpy.roll(upper[line], 1), diagonal[line], numpy.roll(lower[line], -1)]
        x[line] = scipy.linalg.solve_banded((1, 1), bands, b[line], check_finite=False)
    return numpy.moveaxis(x, -1, axis)


def assert_close(actual, expected, tolerance=1e-10):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    numpy.testing.assert_allclose(numpy.asarray(actual), expected, tolerance, tolerance)


def normal(*shape, seed=0):
    return numpy.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("one_line_an_item", [False, pytest.param(True, marks=pytest.mark.ranks(2))])
@pytest.mark.parametrize("shape", [(1,), (2,), (101,), (1, 5), (13, 11), (50, 3), (11, 7, 9), (290, 270)])
def test_along_each_axis(shape, one_line_an_item, monkeypatch):
    monkeypatch.setattr(tridiagonal, "run_length", lambda: 1 if one_line_an_item else 2048)
    *diagonals, b = normal(4, *shape)
    for axis in range(len(shape)):
        actual = solve_tridiagonal(*map(granum.asarray, (*diagonals, b)), axis)
        assert_close(actual, line_by_line(*diagonals, b, axis), 1e-7)
        vectors = normal(3, shape[axis], seed=1)
        expected = line_by_line(*vectors.reshape(3, -1, *[1] * (len(shape) - axis - 1)), b, axis)
        assert_close(solve_tridiagonal(*vectors, granum.asarray(b), axis - len(shape)), expected, 1e-7)


def test_forms_of_the_diagonals():
    b, shifts, vector = normal(14, 9), normal(1, 9) ** 2 + 2, normal(14, 1)
    x = granum.asarray(b)
    assert_close(solve_tridiagonal(-1, 3, -1.5, x), line_by_line(-1.0, 3.0, -1.5, b, 0))
    assert_close(solve_tridiagonal(-1, shifts, -1, x), line_by_line(-1.0, shifts, -1.0, b, 0))
    assert_close(solve_tridiagonal(vector[1:, 0], 4, x[:-1], x), line_by_line(vector, 4.0, b, b, 0))
    assert_close(solve_tridiagonal(1, 0, 1, x.T[:, ::-1], 1), line_by_line(1.0, 0.0, 1.0, b.T[:, ::-1], 1))
    assert_close(solve_tridiagonal(0, 2, 0, granum.arange(5)), numpy.arange(5) / 2)
    assert solve_tridiagonal(1, 4, 1, granum.zeros((0, 3), "f4")).dtype == "f4"
    assert_same(x, b)


@pytest.mark.ranks(3)
def test_complex_systems():
    *diagonals, b = (normal(4, 17, 5) + 1j * normal(4, 17, 5, seed=1)).astype("c8")
    assert_close(solve_tridiagonal(*diagonals, granum.asarray(b)), line_by_line(*diagonals, b, 0), 1e-4)


def test_special_values_stay_in_their_line():
    lower, diagonal, upper, b = normal(4, 12, 6)
    lower[0] = upper[-1] = b[4, 1] = diagonal[9, 2] = numpy.nan
    b[0, 4] = numpy.inf
    actual, expected = (
        solve_tridiagonal(lower, diagonal, upper, b).to_numpy(),
        line_by_line(lower, diagonal, upper, b, 0),
    )
    assert_same(numpy.isfinite(actual), numpy.isfinite(expected), on_host=True)
    assert_close(actual[:, [0, 1, 2, 3, 5]], expected[:, [0, 1, 2, 3, 5]])


@pytest.mark.ranks(3, 4)
def test_a_cut_axis_moves_no_array_and_changes_no_bit():
    values = normal(600, 300)
    b = granum.asarray(values)
    with counting() as growth:
        across = solve_tridiagonal(1, 0.5, -2, b)
    assert 0 < growth["bytes_sent"] <= 2 * 2 * 300 * 8
    assert across.local_slices == b.local_slices
    columns = granum.from_local(numpy.array_split(values, granum.comm.size, 1)[granum.comm.rank], 1, copy=True)
    assert_same(across, solve_tridiagonal(1, 0.5, -2, columns).to_numpy())


def test_bad_systems_fail_on_every_rank():
    b = granum.ones((9, 4))
    for row in (0, 4, 8):
        diagonal = numpy.ones((9, 4))
        diagonal[row, 3] = 0
        for given in (diagonal, diagonal[:, 3]):
            with pytest.raises(LinAlgError, match="Singular"):
                solve_tridiagonal(0, given, 0, b)
    for diagonal in (numpy.ones(4), numpy.ones(8), numpy.ones((9, 2)), numpy.ones((9, 4, 1))):
        with pytest.raises(ValueError, match="does not fit"):
            solve_tridiagonal(0, diagonal, 0, b)
    with pytest.raises(numpy.exceptions.AxisError):
        solve_tridiagonal(0, 1, 0, b, 2)
