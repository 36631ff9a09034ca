"""Each rule against finite differences through NumPy and SciPy."""

import math

import numpy
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.sparse
import scipy.sparse.linalg
import scipy.special
from differentiable import check

import granum
from granum._autodiff.partials import PARTIALS
from granum.kernels.operations import UFUNCS
from granum.runtime.plan.formulas import Formula

pytestmark = pytest.mark.ranks(1, 3)
rng = numpy.random.default_rng(0)
X, Y = rng.uniform(0.1, 0.9, (2, 7, 6))
Z, W = X + 1j * Y[::-1], Y - 1j * X[::-1]
A, B = rng.normal(size=(2, 6, 6)) + 4 * numpy.eye(6)
MODES = ("reflect", "mirror", "nearest", "wrap", "constant")
C = A + 1j * B.T / 3


@pytest.fixture(autouse=True)
def sharded(configure, monkeypatch):
    monkeypatch.setattr(Formula, "prefers_kernel", lambda *_: False)  # each program would compile dozens
    configure(shard_min=0, jit="auto")


def weighted(np, *results):
    """A real number that depends on each element in its own way."""
    total = 0.0
    for result in map(np.asarray, results):
        angles = numpy.arange(1.0, result.size + 1).reshape(result.shape)
        total += (
            (result * numpy.exp(1j * angles)).real.sum()
            if result.dtype.kind == "c"
            else (result * numpy.cos(angles)).sum()
        )
    return total


def agree(text, *values, **options):
    """`text` is an expression in `x` and `y`, or statements that end in one."""
    *statements, last = text.split("; ")

    def function(np, *given):
        ours = np is granum
        names = {"np": np, "numpy": numpy, "MODES": MODES, "Y": Y, **dict(zip("xy", given))}
        names |= {name: getattr(granum if ours else scipy, name) for name in ("ndimage", "special", "sparse")}
        names |= {"linalg": granum.linalg if ours else scipy.linalg}
        exec("\n".join(statements), names)
        found = eval(f"({last})", names)
        return weighted(np, *(found if isinstance(found, tuple) else [found]))

    check(function, *values, **options)


def cases(text):
    return pytest.mark.parametrize("text", [line.strip() for line in text.strip().splitlines()])


SMOOTH = [name for name in UFUNCS if name in PARTIALS and name != "ldexp"]


@pytest.mark.ranks(1)
@pytest.mark.parametrize("name", SMOOTH)
def test_ufuncs(name):
    ufunc = getattr(numpy, name)
    text = f"np.{name}({'x + 1' if name == 'arccosh' else 'x'}{', y' * (ufunc.nin - 1)})"
    agree(text, *(X, Y - 0.5 * (name == "copysign"))[: ufunc.nin])
    if (any(loop.startswith("D") for loop in ufunc.types) and "m" not in name[:2] + name[1:2]) or name == "multiply":
        agree(text, *(Z, W)[: ufunc.nin])


def test_every_ufunc_with_inexact_results_has_a_rule():
    inexact = {name for name in UFUNCS if any(loop[0] == "d" == loop[-1] for loop in getattr(numpy, name).types)}
    assert inexact <= PARTIALS.keys()


@pytest.mark.ranks(1)
@pytest.mark.parametrize("name", sorted(set(granum.special.__all__) - {"psi"}))
def test_special_functions(name):
    agree(f"special.{name}(x{', y' * (name == 'xlogy')}) + 0 * y", X, Y)


@cases("""
    x ** 3 + 2.0 ** y + x ** 1.7 + 1 / y + x / 3 + x ** -2 + x ** 0, np.ldexp(x, 3), np.frexp(x)[0], np.modf(9 * y)[0]
    np.where(x > y, x, 2 * y), np.clip(x, 0.3, y + 0.2), np.sqrt(x - 0.5, where=x > 0.5, out=y.copy())
    x.sum(0), y.mean(1), x.max(), y.min(0), x.prod(1), x.var(0), y.std(), np.linalg.norm(x), np.ptp(x, 1)
    np.logaddexp.reduce(x, 1), np.hypot.reduce(y), np.logaddexp2.reduce(x), np.average(x, 0, weights=y)
    x[2, 1] = 0; x[4, :2] = 0; x.prod(1) + y[:, 0]
    x = x - np.where(numpy.eye(7, 6) > 0, x, 0) + (y[:, :1] - y[:, :1]); np.cumprod(x, 1), np.cumsum(y), np.cumsum(x, 0)
    x[::-1, 1::2], x.T * y.T, x[None, 3] * y, x[:, 2, None] + y[0], np.broadcast_to(x[1, 1], (4, 3)), x[3, 4] * y[0, 0]
    x[1:] += x[:-1] * y[1:]; x[:, ::2] = y[:, :1]; x[3] *= x[3, 0]; np.multiply(x, y, out=y); x, y
    np.roll(x, (2, -1), (0, 1)) * y, np.roll(x, 5), np.flip(x), np.rot90(y), np.tile(x, (2, 1)), np.repeat(y, 2, 1)
    tuple(np.pad(x * y, ((2, 1), (0, 3)), mode) for mode in ("constant", "edge", "wrap", "reflect", "mean"))
    np.concatenate([x, y[:2]]), np.stack([x, y], 1), np.block([[x, y]]), np.array([x[0, 0], y.sum(), 2.0])
    x.reshape(3, 14) * y.reshape(3, 14), x.T.ravel(), x[1:, ::2].reshape(2, 9), x.reshape(7, 2, 3).transpose(2, 0, 1)
    v = x.reshape(21, 2); v[3:9] *= y[0, :2]; x[0] = y[1] * v[5, 1]; w = v.reshape(-1); w[::4] = 1; x, v * v
    np.diagonal(x, 1) * y[0, :5], np.trace(x), np.diag(y[0]), np.tril(x), np.fill_diagonal(x, y[1]) or x
    np.einsum("ii->i", x[:6])[...] *= y[0]; x
    x[[0, 3, 3, -1]] * y[:4], x[[1, 2], [5, 0]], x[:, [[0, 1], [1, 1]]], np.take(y, [3, 40, 3]), x[y > 0.5]
    x[[1, 1, 4]] = y[:3]; x[:, [0, 2]] = y[0, 0]; x[y > 0.6] = y[y > 0.6] ** 2; x[x < 0.2] = 0; x
    np.add.at(x, [1, 1, 4], y[:3]); np.subtract.at(x, ([0, 0], [2, 2]), y[6, :2]); x
    np.bincount([0, 2, 2], y[0, :3]) * x[0, :3]
    np.sort(x, 0), np.sort(y, None), np.median(x, 1), np.take_along_axis(x, np.argsort(y, 1), 1)
    np.diff(x, 2, 0), *np.gradient(y), np.trapezoid(x, y), np.interp(x[0], numpy.linspace(0, 1, 7), y[:, 0])
    np.lib.stride_tricks.sliding_window_view(x, (3, 2)) ** 2 * y[:3, :2]
    x @ y.T, x @ y[0], y[:, 0] @ x, np.vdot(x, y), np.outer(x[0], y[1]), np.kron(x[:2], y[:2])
    x.reshape(7, 3, 2) @ y[:2], x[:2, :3] @ y.reshape(7, 3, 2), x.reshape(7, 1, 3, 2) @ y[:4].reshape(4, 2, 3)
    np.einsum("ij,kj,k->i", x, y, x[:, 0]), np.einsum("ij,ij", x, y), np.tensordot(x, y, (0, 0))
    tuple(np.convolve(x.ravel(), y[0, :n], mode) for n in (4, 5) for mode in ("full", "same", "valid"))
    np.fft.fft(x * y), np.fft.ifft2(x, (5, 8), (0, 1), "ortho"), np.fft.rfft(x, 5), np.fft.rfft2(y), np.fft.ihfft(x)
    np.fft.irfft2(np.fft.rfft2(x) * y[:, :4], x.shape), np.fft.irfft(x + 1j * y, 7, 0, "forward"), abs(np.fft.fftn(x))
    z = x + 1j * y; z.imag[1:] *= x[1:]; z.real = z.real * z.imag; z, np.angle(z), z.conj() * x, z.view(float)
    tuple(ndimage.correlate(x * y, [[1, 2, 3], [0, 5, -1]], mode=mode, cval=2) for mode in MODES)
    ndimage.gaussian_filter(x, 2.0), ndimage.sobel(y), ndimage.uniform_filter(x, 4), ndimage.laplace(y)
    np.pad(x, 1, constant_values=(y[0, 0], 2)), np.pad(x, 2, "linear_ramp", end_values=y[1, 1])
    np.polyval([y[0, 0], 2.0], x), np.array([1.0, y[0, 1, ...]])
    k = np.zeros(2, int); k[0] = 9 * y[0, 0]; np.testing.assert_allclose(x, x); k[0] * x
    n = np.where(Y > 0.8, np.nan, x * y); tuple(map(np.nan_to_num, (n.prod(1), n.cumprod(1), np.hypot.reduce(n, 1))))
    (x.astype("f4").astype("f8") * 0 + np.floor(4 * x) * y), x.astype(int) + y, np.round(x, 1) * y
""")
def test_operations(text):
    agree(text, X, Y)


@pytest.mark.parametrize("matrix", [A, C], ids=["real", "complex"])
@cases("""
    np.linalg.solve(x, y), np.linalg.solve(x, y[0]), np.linalg.inv(x), np.linalg.det(x / 4), *np.linalg.slogdet(x)
    s = np.stack([x, y]); np.linalg.solve(s, x[:, :2]), np.linalg.inv(s), np.linalg.slogdet(s)[1]
    h = x @ x.conj().T + np.triu(y, 1); np.linalg.cholesky(h), np.linalg.eigvalsh(h), np.linalg.svdvals(x)
    w, v = np.linalg.eigh(x + y, "U"); w, abs(v) ** 2
    tuple(linalg.solve_triangular(x, y, t, t == 1, t == 2) for t in range(3))
""")
def test_linear_algebra(text, matrix):
    agree(text, matrix, B)


def test_tridiagonal_systems():
    def function(np, bands, b):
        if np is granum:
            return weighted(np, np.linalg.solve_tridiagonal(bands[0], bands[1] + 3, bands[2, 0], b))
        matrix = numpy.diag(bands[0, 1:], -1) + numpy.diag(bands[1] + 3) + bands[2, 0] * numpy.eye(6, k=1)
        return weighted(np, numpy.linalg.solve(matrix, b))

    check(function, X[:3], B)


SPARSE = scipy.sparse.csr_array(numpy.where(abs(A) > 0.8, A, 0))


def with_values(np, values):
    matrix = granum.sparse.csr_array(SPARSE) if np is granum else SPARSE.copy()
    matrix.data[...] = values
    return matrix


def test_sparse_products():
    def function(np, values, x):
        matrix = with_values(np, values)
        return weighted(
            np, matrix @ x[0], matrix.T @ x[1], matrix @ x[:2].T, matrix.diagonal(), (2 * matrix).sum(axis=0)
        )

    check(function, SPARSE.data, X)


@cases("""
    a = sparse.csr_array((x.ravel(), (numpy.arange(42) % 5, numpy.arange(42) % 4)), shape=(5, 6)); a @ y[0]
    a = sparse.diags_array([x[0] - Y[0], y[0, 1:]], offsets=[0, 1]).tocsr(); (a + a.T).sum(0), a[1:][:, [3, 3]].sum(0)
    a = sparse.csr_array(x - Y); sparse.kron(a[:2], a).sum(axis=1), a.multiply(y).toarray()
""")
def test_sparse_assembly_also_of_entries_that_are_zero(text):
    agree(text, Y, X)


def test_preconditioners_have_no_say_in_a_gradient():
    def function(np, values, b):
        matrix = with_values(np, values)
        if np is numpy:
            return weighted(
                np, matrix.T @ numpy.linalg.solve(matrix.toarray(), b), 2 * numpy.linalg.solve(matrix.toarray(), b)
            )
        # This is the first use of the transpose, which the matrix then keeps.
        first = np.sparse.gmres(matrix, b, rtol=1e-12, M=lambda r: matrix.T @ r)[0]
        choices = np.sparse.Jacobi(matrix), np.sparse.SmoothedAggregation(matrix)
        with pytest.raises(np.GradientError, match="outside a solver"):
            choices[1](np.ones(6))
        return weighted(np, matrix.T @ first, sum(np.sparse.gmres(matrix, b, rtol=1e-12, M=M)[0] for M in choices))

    check(function, SPARSE.data, X[0])


def test_the_phases_of_eigenvectors_have_no_gradient():
    with pytest.raises(granum.GradientError, match="phases"):
        granum.grad(lambda x: weighted(granum, granum.linalg.eigh(x)[1]))(C)


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_solvers_go_back_by_one_more_solve(name):
    def function(np, values, b):
        matrix, shift, total = with_values(np, values), b[1] + 1, 0.0
        for _ in range(2):  # the operator reads a variable that changes
            shift = 2 * shift

            def multiply(v):
                return shift * v + (matrix.T @ (matrix @ v) if name == "cg" else matrix @ v)  # noqa: B023

            if np is granum:
                x, status = getattr(granum.sparse, name)(multiply, b[0], rtol=1e-12)
                assert status == 0
            else:
                x = numpy.linalg.solve(numpy.stack([multiply(unit) for unit in numpy.eye(6)], 1), b[0])
            total += weighted(np, x)
        return total

    check(function, SPARSE.data, X[:2])


def test_a_solver_that_has_not_converged_has_no_gradient():
    matrix = granum.sparse.csr_array(SPARSE.T @ SPARSE)
    with pytest.raises(granum.GradientError, match="not converged"):
        granum.grad(lambda b: granum.sparse.cg(matrix, b, maxiter=1)[0].sum())(X[0])
    gradient = granum.grad(lambda b: granum.sparse.cg(matrix, b, rtol=1e-12)[0].sum())(X[0])
    numpy.testing.assert_allclose(gradient, numpy.linalg.solve((SPARSE.T @ SPARSE).toarray(), numpy.ones(6)))


def test_a_solver_shows_no_iterate_that_the_gradient_would_miss():
    matrix, seen = granum.sparse.csr_array(SPARSE.T @ SPARSE), []
    with pytest.raises(granum.GradientError, match="callback"):
        granum.grad(lambda b: granum.sparse.cg(matrix, b, callback=seen.append)[0].sum() + seen[0].sum())(X[0])
    assert not seen
    gradient = granum.grad(lambda x: x @ granum.sparse.cg(matrix, X[1], callback=seen.append)[0])(X[0])
    numpy.testing.assert_array_equal(gradient, seen[-1])


def both(x, y):
    return x * y, math.hypot(x, 2.0)


@pytest.mark.ranks(1)
def test_elementwise_functions():
    def function(np, x, y, rate):
        def scalar(a, b):
            total, count = 0.0, int(4 * b)
            for k in range(3):
                p, q = both(a, total + b)
                total += math.sin(p) / q if a > 0.5 else max(p, q, 1.0) ** 2 * k
                a, b = b, a * rate
            while count:
                total, count = total * math.exp(-a), count - 1
            return total + math.lgamma(a + 1)

        return weighted(np, (granum.elementwise if np is granum else numpy.vectorize)(scalar)(x, y))

    check(function, X, Y, 0.7)


@pytest.mark.ranks(1)
def test_ties_kinks_and_unused_nans():
    x = numpy.array([0.0, 2.0, 2.0, -1.0])
    for function, expected in [
        (lambda x: x.max(), [0, 0.5, 0.5, 0]),
        (lambda x: granum.maximum(x, 0).sum(), [0.5, 1, 1, 0]),
        (lambda x: abs(x).sum(), [0, 1, 1, -1]),
        (lambda x: x.prod(), [-4, 0, 0, 0]),
        (lambda x: granum.cumprod(x).sum(), [3, 0, 0, 0]),
        (lambda x: granum.polymul(x, [1, 2]).sum(), [3, 3, 3, 3]),
        (lambda x: granum.polydiv(x - [0, 0, 2, 0], [1, 0, 0])[1].sum(), [0, 0, 1, 1]),
        (lambda x: granum.where(x > 0, granum.log(x), 0).sum(), [0, 0.5, 0.5, 0]),
        (lambda x: granum.nansum((x - [1, numpy.nan, 1, 1]) ** 2), [-2, 0, 2, -4]),
    ]:
        numpy.testing.assert_allclose(granum.grad(function)(x), expected)
    with numpy.errstate(all="raise"):
        numpy.testing.assert_allclose(granum.grad(lambda x: granum.cumprod(x).sum())(x), [3, 0, 0, 0])
        with pytest.raises(FloatingPointError):
            granum.grad(lambda x: granum.log(x).sum())(x)
