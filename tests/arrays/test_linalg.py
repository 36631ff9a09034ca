import numpy
import pytest
import scipy.linalg
from matrices import FLOATS, assert_close, check_close, few_compiles, in_turn, normal  # noqa: F401

import granum
from granum import linalg
from granum.linalg import _solvers, _stacks, _tall_qr
from granum.runtime.algorithms import factorizations
from support import check_error, counting

LOOSE = 5000


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(factorizations, "_NARROWEST", 3)
    monkeypatch.setattr(factorizations, "_UPDATE_PARTS", 2)
    monkeypatch.setattr(_solvers, "_LEAF", 12)
    monkeypatch.setattr(_tall_qr, "_FAN_IN", 2)


@pytest.fixture(params=FLOATS)
def dtype(request):
    return request.param


def definite(*shape, dtype="float64"):
    a = normal(*shape, shape[-1], dtype=dtype)
    return a @ a.conj().swapaxes(-1, -2) + shape[-1] * numpy.eye(shape[-1], dtype=dtype)


@pytest.mark.parametrize("shape", [(29, 29), (23, 7), (7, 23), (2, 2)])
def test_lu(shape, dtype):
    a = normal(*shape, dtype=dtype)
    p, lower, upper = map(numpy.asarray, linalg.lu(a))
    assert_close(p @ lower @ upper, a)
    assert_close((p, lower, upper), scipy.linalg.lu(a), LOOSE)


def test_forms_of_lu():
    a, b = normal(13, 13, dtype="complex128"), normal(13, 2)
    assert_close(linalg.lu(a, permute_l=True), scipy.linalg.lu(a, permute_l=True))
    assert_close(linalg.lu(a, p_indices=True), scipy.linalg.lu(a, p_indices=True))
    factors, expected = linalg.lu_factor(a), scipy.linalg.lu_factor(a)
    assert_close(factors, expected)
    for trans in range(3):
        assert_close(linalg.lu_solve(factors, b, trans), scipy.linalg.lu_solve(expected, b, trans), LOOSE)
    with pytest.raises(ValueError, match="pivots"):
        linalg.lu_solve((factors[0], numpy.full(13, 13)), b)


def test_solvers(dtype):
    def program(xp):
        a, b, c = (
            xp.asarray(x) for x in (normal(23, 23, dtype=dtype), normal(23, 5, dtype=dtype), definite(29, dtype=dtype))
        )
        la = xp.linalg
        return [la.solve(a, b), la.solve(a.T, b[:, 0]), la.inv(a), la.det(a), la.slogdet(a), la.cholesky(c)]

    check_close(program, LOOSE)


def test_solve_compiled():
    check_close(lambda xp: xp.linalg.solve(normal(23, 23), normal(23, 5)), LOOSE)


@pytest.mark.ranks(2)
def test_panels_may_travel_through_host_memory(staged):
    a = definite(13)
    with counting() as growth:
        check_close(lambda xp: [xp.linalg.cholesky(a), xp.linalg.inv(a)])
    assert growth["host_staged_bytes"] > a.nbytes


def test_cholesky_reads_one_triangle():
    a = definite(13, dtype="complex128")
    noise = numpy.triu(normal(13, 13), 1)
    check_close(lambda xp: [xp.linalg.cholesky(a + noise), xp.linalg.cholesky(a + noise.T, upper=True)])


@pytest.mark.parametrize(
    "options", in_turn({}, {"lower": True}, {"trans": "T"}, {"trans": 2, "lower": True}, {"unit_diagonal": True})
)
def test_solve_triangular(options):
    a = normal(29, 29, dtype="complex128") / 9 + 2 * numpy.eye(29)
    for b in (normal(29), normal(29, 31)):
        assert_close(linalg.solve_triangular(a, b, **options), scipy.linalg.solve_triangular(a, b, **options))


@pytest.mark.parametrize("shape", [(101, 3), (29, 7), (7, 5), (3, 31), (5, 7, 3)])
def test_qr_and_svd(shape, dtype):
    a = normal(*shape, dtype=dtype)
    check_close(lambda xp: [xp.linalg.qr(a), xp.linalg.qr(a, "r"), xp.linalg.svdvals(a), xp.linalg.pinv(a)])
    u, s, vh = map(numpy.asarray, linalg.svd(a, full_matrices=False))
    assert_close(u * s[..., None, :] @ vh, a)
    assert_close(abs(u), abs(numpy.linalg.svd(a, full_matrices=False).U), LOOSE)


@pytest.mark.ranks(2, 3, 4)
def test_a_wide_tall_matrix_is_factored_by_panels(dtype, configure, monkeypatch):
    configure(shard_min=0)
    monkeypatch.setattr(_tall_qr, "_NARROWEST", 3)
    a = normal(45, 11, dtype=dtype)
    triangular = numpy.triu(a.real).astype(dtype)  # LAPACK does not reflect these columns at all
    check_close(lambda xp: [xp.linalg.qr(a), xp.linalg.qr(a, "r"), xp.linalg.qr(triangular)])
    deficient = a[:, [0, 1, 1, 2, 0, 3, 3, 4]] * (numpy.arange(8) != 5)
    q, r = map(numpy.asarray, linalg.qr(deficient))
    assert_close([q @ r, q.conj().T @ q, numpy.triu(r)], [deficient, numpy.eye(8, dtype=dtype), r])


def test_least_squares(dtype):
    a, b = normal(53, 5, dtype=dtype), normal(53, 2, dtype=dtype)
    deficient = a[:, [0, 1, 1, 2]]
    systems = [(a, b), (a, b[:, 0]), (deficient, b), (a.T, b[:5])]
    check_close(lambda xp: [xp.linalg.lstsq(*system) for system in systems])


def test_stacks(dtype):
    a, b, c = normal(5, 2, 3, 3, dtype=dtype), normal(2, 3, 2, dtype=dtype), definite(7, 3, dtype=dtype)

    def program(xp):
        la = xp.linalg
        solved = la.solve(a, b), la.solve(a, b[0, :, 0]), la.solve(c[0], a)
        return [*solved, la.inv(a), la.det(a), la.slogdet(a), la.cholesky(c), la.eigvalsh(c), la.matrix_rank(a)]

    check_close(program, LOOSE)


@pytest.mark.parametrize("kind", ["float32", "complex128"])
def test_eigenvalues(kind):
    a = normal(7, 7, dtype=kind)
    check_close(lambda xp: [xp.linalg.eigvalsh(a, "U"), xp.linalg.eig(a), xp.linalg.eigvals(a + a.T)])
    values, vectors = map(numpy.asarray, linalg.eigh(a + a.conj().T))
    assert_close(vectors * values @ vectors.conj().T, a + a.conj().T)


@pytest.mark.ranks(1, 3)
def test_compositions():
    def program(xp):
        a, tall, cube, la = xp.asarray(normal(6, 6)), xp.asarray(normal(29, 6)), normal(2, 3, 6), xp.linalg
        return [
            *(la.matrix_power(a, n) for n in (0, 1, 5, -2)), la.multi_dot([tall[:, 0], tall, a, tall.T]),
            la.tensorinv(cube), la.tensorsolve(cube.T, a[0]), la.qr(tall, "complete"), la.svd(a, hermitian=True).S,
            *(la.cond(a, p) for p in (None, -2, 1, "fro")), la.cond([[[1, 2], [2, 4]], [[1, 0], [0, 2]]], 1),
            la.matrix_rank(tall[:, :2] @ a[:2]), la.det([[1, 2], [3, 4]]), la.trace(cube, offset=1), la.svd(tall).S,
            la.inv(xp.ones((0, 0))), la.det(xp.ones((2, 0, 0))), la.solve(a, a[:, :0]), la.qr(a[:, :0]),
        ]  # fmt: skip

    check_close(program, LOOSE)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("kind", ["int32", "float32", "complex128"])
def test_norms(kind):
    def program(xp):
        a, norm = xp.asarray((normal(5, 7, 3, dtype=numpy.result_type(kind, 1.0)) * 9).astype(kind)), xp.linalg.norm
        return [
            norm(a), norm(a, keepdims=True), xp.linalg.vector_norm(a, axis=(0, 2), ord=3), xp.linalg.matrix_norm(a),
            *(norm(a, order, 1) for order in (None, 0, 1, 3, -1, numpy.inf, -numpy.inf)),
            *(norm(a, order, (2, 0), True) for order in ("fro", "nuc", 1, -1, 2, -2, numpy.inf, -numpy.inf)),
        ]  # fmt: skip

    check_close(program)


def test_failures_are_raised_on_every_rank():
    singular, indefinite, stack = normal(13, 13), definite(13), definite(7, 3)
    singular[:, 8], indefinite[11, 11], stack[5] = 0, -1, 0
    for name, *arguments in [
        ("solve", singular, singular[0]), ("inv", singular), ("cholesky", indefinite), ("inv", stack),
        ("cholesky", stack), ("solve", stack, stack), ("solve_triangular", singular, singular),
    ]:  # fmt: skip
        with pytest.raises(numpy.linalg.LinAlgError):
            getattr(linalg, name)(*arguments)
    check_close(lambda xp: [xp.linalg.det(singular), xp.linalg.slogdet(singular), xp.linalg.slogdet(stack)])


@pytest.mark.ranks(1)
@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.linalg.inv(xp.ones((2, 3))),
        lambda xp: xp.linalg.qr(xp.ones(3)),
        lambda xp: xp.linalg.det(xp.ones((2, 2), "float16")),
        lambda xp: xp.linalg.solve(xp.eye(3), xp.ones(4)),
        lambda xp: xp.linalg.lstsq(xp.eye(3), xp.ones(4)),
        lambda xp: xp.linalg.norm(xp.ones(3), "fro"),
        lambda xp: xp.linalg.norm(xp.eye(3), 3),
        lambda xp: xp.linalg.norm(xp.ones((2, 2, 2)), 2),
        lambda xp: xp.linalg.eigh(xp.eye(3), "X"),
    ],
)
def test_bad_arguments(program):
    check_error(program)


@pytest.mark.ranks(2, 3, 4)
def test_what_needs_one_rank_is_refused_above_the_limit():
    huge = granum.broadcast_to(1.0, (_stacks.LARGEST_SIDE + 1,) * 2)
    for function in (linalg.eigh, linalg.svd, linalg.qr):
        with pytest.raises(ValueError, match="on one rank"):
            function(huge)


def test_tiny_systems_by_one_work_item_each(configure):
    configure(jit="always", shard_min=1000)
    generator = numpy.random.default_rng(0)
    for side in (1, 3, 8):
        stack, sides = generator.normal(size=(5, side, side)), generator.normal(size=(side, 2))
        stack[0] = numpy.eye(side)[::-1]  # needs pivoting
        ours = granum.asarray(stack)
        numpy.testing.assert_allclose(granum.linalg.inv(ours.mT), numpy.linalg.inv(stack.mT), atol=1e-10)
        numpy.testing.assert_allclose(granum.linalg.solve(ours, sides), numpy.linalg.solve(stack, sides), atol=1e-10)
        numpy.testing.assert_array_equal(ours, stack)
        ours[3, :, 0] = 0
        with pytest.raises(numpy.linalg.LinAlgError, match="Singular"):
            granum.linalg.inv(ours)
    with pytest.raises(numpy.linalg.LinAlgError, match="Singular"):
        granum.linalg.inv(granum.arange(1.0, 10).reshape(3, 3))
