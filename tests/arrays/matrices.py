"""Operands and comparisons for the tests of linear algebra."""

import numpy
import pytest

import granum


def in_turn(*values):
    """Parameters that all run on one rank, and each on one of the larger counts."""
    return [pytest.param(value, marks=pytest.mark.ranks(1, 2 + number % 3)) for number, value in enumerate(values)]


FLOATS = in_turn("float32", "float64", "complex128", "complex64")


@pytest.fixture(autouse=True)
def few_compiles(request, configure):
    """Each library call parts two kernels, so these tests would compile hundreds of kernels that are not their subject.

    Small work is interpreted every time, except on three ranks in tests whose names end in `compiled`.
    """
    if not (request.function.__name__.endswith("compiled") and granum.comm.size == 3):
        configure(jit="auto")


def normal(*shape, dtype="float64", seed=0):
    real, imaginary = numpy.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return numpy.asarray(real + 1j * imaginary if numpy.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_close(actual, expected, slack=200):
    """Shapes and dtypes, and values to `slack` roundings of the largest one."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_close(*pair, slack)
        return
    actual, expected = numpy.asarray(actual), numpy.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    eps = float(numpy.finfo(expected.dtype).eps) if expected.dtype.kind in "fc" else 0
    largest = float(abs(expected[numpy.isfinite(expected)]).max(initial=0))
    numpy.testing.assert_allclose(actual, expected, rtol=0, atol=slack * eps * largest)


def check_close(program, slack=200):
    assert_close(program(granum), program(numpy), slack)
