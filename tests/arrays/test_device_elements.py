"""Elements that a GPU need not hand to the host. A CPU takes the same way here."""

import numpy
import pytest
from matrices import few_compiles, normal  # noqa: F401

import granum
from granum.kernels.policy import limits
from support import counting

pytestmark = pytest.mark.ranks(1)


@pytest.fixture(autouse=True)
def paged(few_compiles, monkeypatch):  # noqa: F811
    monkeypatch.setattr(limits, "paged", True)
    monkeypatch.setattr(limits, "at_once", 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pivots_stay_in_the_window(dtype):
    def eliminate(a, w):
        for k in range(5):
            a[k + 1 :, k] /= a[k, k]
            w -= -a[k + 1, k] * a[k] / (a[0, k] + 3)
            a[k + 1] = a[k + 1] - a[k] * a[k + 1, k]
            pivot = k + 1
            w[pivot] = w[k] - 0.5 * a[k, k]

    expected = normal(6, 6, dtype=dtype), normal(6, dtype=dtype)
    arrays = [granum.asarray(values) + 0 for values in expected]
    eliminate(*expected)
    with counting() as growth:
        eliminate(*arrays)
    assert growth["flushes"] <= 1
    for pair in zip(arrays, expected):
        numpy.testing.assert_array_equal(*pair)


def test_an_element_that_python_can_see_is_a_number():
    class Spy:
        def __rmul__(self, value):
            seen.append(value)
            return 1.0

        def __setitem__(self, _, value):
            seen.append(value)

    seen, spy, a, total = [], Spy(), granum.ones(6), 0.0
    a += 1
    a[1:] = a[0] * spy
    a += 1
    spy[0] = a[0] * 2
    a += 1
    total += a[0] * 2
    a += 1
    a[1:] = both = a[0] * 2
    a += 1
    a[1:] = (inner := a[0] * 2) + a[1:]
    a += 1
    a[1:] = a[0] * (spy if seen else 1)
    a += 1
    (spy if seen else a)[0] = a[0] * 2
    a += 1
    a[1:] = (2 if seen else 1) * a[0] * spy
    values = [*seen, total, both, inner]
    assert values == [2, 6, 7, 16, 18, 8, 10, 12]
    assert all(issubclass(type(value), float) for value in values)
