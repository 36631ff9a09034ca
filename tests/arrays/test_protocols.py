"""NumPy's own functions on Granum's arrays, and the entry points of the Array API standard."""

import numpy
import pytest

import granum
from support import assert_same, check, counting, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)


def test_numpys_functions_give_granum_arrays():
    def program(xp):
        a, out = grid(xp, 5, 7), xp.zeros((5, 7))
        results = [
            numpy.sqrt(a),
            scrambled(7) - a,
            numpy.float32(2) * a,
            numpy.add(a, 1, out=out, where=a > 50),
            *numpy.divmod(a, 7),
            numpy.maximum.reduce(a, axis=0),
            numpy.add.outer(a[0], [1, 2]),
            numpy.where(a > 50, a, 0),
            numpy.clip(a, 3, 60),
            numpy.sum(a, axis=0),
            numpy.concatenate([scrambled(1, 7), a]),
            numpy.zeros_like(a),
            numpy.ones(3, like=a),
            scrambled(5) @ a,
        ]
        assert {type(result) for result in results} == {xp.ndarray}
        return results, numpy.shape(a), numpy.result_type(a, 1j)

    check(program)


@pytest.mark.ranks(1, 3)
def test_functions_of_submodules_are_found():
    a = grid(granum, 5, 7)
    result = numpy.linalg.norm(a, axis=0)
    assert type(result) is granum.ndarray
    assert_same(result, numpy.linalg.norm(scrambled(5, 7), axis=0), ulps=4)


def test_one_rank_alone_may_mix_scalars_with_numpy():
    total, host = grid(granum, 5, 7).sum(), scrambled(7)
    exact = scrambled(5, 7).sum()

    def program(s):
        scaled = host.copy()
        scaled /= s
        arrays = [host / s, s * host, s == host, scaled, numpy.linspace(0, s, 3), numpy.interp([s], [0, 2 * s], [0, 1])]
        assert {type(array) for array in arrays} == {numpy.ndarray}
        return arrays, numpy.sqrt(s), numpy.round(s / 7, 2), numpy.isclose(s, 1), numpy.mean([s, s])

    with counting() as growth:
        if granum.comm.rank == 0:
            assert_same(program(total), program(exact), on_host=True)
            assert granum.allclose(granum.round(total, 1), exact) and granum.argmax(total) == granum.var(total) == 0
    assert growth["launches"] == growth["messages"] == growth["interpreted"] == 0


def test_the_assertions_of_numpy_testing():
    a = grid(granum, 5, 7)
    for assertion in (granum.testing.assert_equal, granum.testing.assert_allclose, granum.testing.assert_almost_equal):
        assertion(a, desired=scrambled(5, 7))
        with pytest.raises(AssertionError):
            assertion(a, desired=a[::-1])


def test_other_array_types_get_their_turn():
    class Other:
        def __array_ufunc__(self, *arguments, **options):
            return "ufunc"

        def __array_function__(self, *arguments):
            return "function"

    a = granum.ones(3)
    assert (numpy.add(a, Other()), a[0] + Other(), numpy.add(a[0], Other())) == ("ufunc",) * 3
    assert numpy.concatenate([a, Other()]) == "function"


def test_the_namespace_and_its_inspection():
    a, info, theirs = granum.ones(3), granum.__array_namespace_info__(), numpy.__array_namespace_info__()
    assert a.__array_namespace__() is a.sum().__array_namespace__(api_version=granum.__array_api_version__) is granum
    assert info.devices() == [info.default_device()] == [a.device]
    assert info.capabilities()["data-dependent shapes"] and info.capabilities()["max dimensions"] == 64
    assert info.dtypes(device=a.device, kind="integral") == theirs.dtypes(kind="integral")
    assert info.default_dtypes() == theirs.default_dtypes()
    with pytest.raises(ValueError, match=r"1999\.12"):
        a.__array_namespace__(api_version="1999.12")
    with pytest.raises(ValueError, match="abacus"):
        info.dtypes(device="abacus")
