"""granum.special against SciPy, through SciPy's own ufuncs."""

import pickle
from math import inf, nan

import numpy
import pytest
import scipy.special

import granum
from granum import special
from support import assert_same, counting, scrambled

UNARY = [name for name in special.__all__ if name not in ("logsumexp", "psi", "xlogy")]
EDGES = [0, 1e-300, 1e-20, 1e-8, 0.25, 0.5, 0.75, 1, 2, 3, 5, 8, 16, 24, 33, 171, 172, 200.5, 709, 711, inf, nan]


def arguments(dtype):
    rng = numpy.random.default_rng(0)
    spans = [rng.uniform(-size, size, 301) for size in (1, 6, 40, 170)]
    tails = [10 ** rng.uniform(-300, 0, 300), 1 - 10 ** rng.uniform(-16, 0, 200)]
    return numpy.concatenate([EDGES, numpy.negative(EDGES), *spans, *tails]).astype(dtype)


def assert_close(actual, expected, name, crosses_zero=False):
    assert isinstance(actual, granum.ndarray) and actual.dtype == expected.dtype, name
    info = numpy.finfo(expected.dtype)
    # SciPy rounds the square in erfc's exponent, and the angle in digamma's reflection.
    rtol = float(info.eps) * (4 if info.bits == 32 else 600 if name in ("erfc", "ndtr", "digamma") else 16)
    atol = 128 * float(info.eps) if crosses_zero else float(info.smallest_normal)
    numpy.testing.assert_allclose(numpy.asarray(actual), expected, rtol, atol, err_msg=name)


@pytest.fixture
def compiled(configure):
    """Otherwise SciPy itself would do work this small."""
    configure(jit="always")


@pytest.mark.ranks(3)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_values_are_scipys(compiled, dtype):
    values = arguments(dtype)
    x = granum.asarray(values)
    with counting() as growth:
        results = {name: getattr(scipy.special, name)(x) for name in UNARY}
        product = scipy.special.xlogy(x, x[::-1]), scipy.special.xlogy(x.dtype.type(0), x)
    assert growth["interpreted"] == 0
    for name, result in results.items():
        with numpy.errstate(over="ignore"):
            expected = getattr(scipy.special, name)(values.astype("f8")).astype(dtype)
        assert_close(result, expected, name, name in ("gammaln", "digamma", "j0", "j1"))
    assert_close(product[0], scipy.special.xlogy(values, values[::-1]), "xlogy")
    assert_close(product[1], scipy.special.xlogy(x.dtype.type(0), values), "xlogy")


@pytest.mark.ranks(1)
def test_factorials_are_exact_and_roots_keep_their_digits(compiled):
    factorials = numpy.cumprod(numpy.arange(1.0, 21))
    near = numpy.array([1 + 1e-9, 2 - 1e-9, 2 + 1e-9, 1.4616321449, 1e-310, 1, 2])
    x = granum.asarray(numpy.concatenate([numpy.arange(2.0, 22), near]))
    gamma, gammaln, digamma, j1 = special.gamma(x), special.gammaln(x), special.psi(x), special.j1(x)
    assert_same(gamma.to_numpy()[:20], factorials, on_host=True)
    slopes = numpy.array([-numpy.euler_gamma, 1 - numpy.euler_gamma, 1 - numpy.euler_gamma])
    numpy.testing.assert_allclose(gammaln.to_numpy()[20:23], (near[:3] - [1, 2, 2]) * slopes, 1e-8)
    assert gammaln.to_numpy()[-2:].tolist() == [0, 0]
    numpy.testing.assert_allclose(digamma.to_numpy()[23], scipy.special.psi(near[3]), 1e-14)
    numpy.testing.assert_allclose(j1.to_numpy()[24], 5e-311, 1e-12)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8"])
def test_dtypes_are_scipys(dtype):
    empty = numpy.zeros(0, dtype)
    if numpy.can_cast(dtype, "f4") and scipy.special.digamma(numpy.int8(1)).dtype == "f4":
        pytest.skip("this SciPy has single-precision loops for narrow dtypes, where Granum follows SciPy 1.17")
    x = granum.asarray(empty)
    for name in UNARY:
        assert getattr(special, name)(x).dtype == getattr(scipy.special, name)(empty).dtype, name
    assert special.xlogy(x, 2.0).dtype == scipy.special.xlogy(empty, 2.0).dtype


def test_they_fuse_and_take_out_and_where(compiled):
    values = scrambled(7, 9) / 101 + 0.001
    x, out = granum.asarray(values), granum.zeros((7, 9))
    with counting() as growth:
        assert scipy.special.expit(special.logit(x) + 0, out=out, where=x > 0.5) is out
    assert growth["launches"] <= 1
    assert_same(out, numpy.where(values > 0.5, values, 0), ulps=8)


def test_scalars_and_users_functions():
    @granum.elementwise
    def choose(n, k):
        return special.gamma(n + 1) / (special.gamma(k + 1) * special.gamma(n - k + 1))

    assert choose(6, granum.arange(7)).tolist() == [1, 6, 15, 20, 15, 6, 1]
    assert special.gamma(5) == scipy.special.gamma(granum.arange(6).max()) == 24
    assert special.expit(numpy.float32(0)).dtype == special.expit(0, dtype="f4").dtype == "f4"
    assert pickle.loads(pickle.dumps(special.psi)) is special.digamma


@pytest.mark.ranks(1)
def test_without_scipy(monkeypatch):
    monkeypatch.setattr(special, "_HAS_SCIPY", False)
    monkeypatch.setattr(special, "_of_scipy", None)
    monkeypatch.setattr(special, "_runner", special._runner.__wrapped__)
    assert special.SpecialFunction(special.gamma.scalar_function, "")(5) == 24


def test_bad_input():
    x = granum.ones(5)
    with pytest.raises(TypeError, match="real numbers"):
        special.gamma(x + 1j)
    with pytest.raises(TypeError, match="cannot give int32"):
        special.j0(x, dtype="i4")
    with pytest.raises(TypeError, match="takes 2"):
        special.xlogy(x)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("weighted", [False, True])
def test_logsumexp(weighted):
    values = scrambled(9, 5) * 20.0
    values[:5] = [[-inf] * 5, [inf, 1, 2, 3, 4], [nan, 1, 2, 3, 4], [0, -50, -60, -inf, -70], [7, 7, 1, 1, 1]]
    if weighted and numpy.lib.NumpyVersion(scipy.__version__) < "1.17.0":
        values[1, 0] = 0  # SciPy loses the sign of an infinity
    weights = numpy.array([1, -1, 0, 2, -2.0]) if weighted else None
    options = {"axis": 1, "b": weights, "return_sign": weighted}
    with numpy.errstate(all="ignore"):
        expected = scipy.special.logsumexp(values, **options)
    assert_same(special.logsumexp(granum.asarray(values), **options), expected, ulps=8)


@pytest.mark.ranks(1)
def test_logsumexp_of_everything():
    for values, options in [([], {}), (3, {}), ([1, 2], {"b": [1, -1]}), ([[1j, 2]], {"keepdims": True})]:
        assert_same(special.logsumexp(values, **options), scipy.special.logsumexp(values, **options), ulps=4)
