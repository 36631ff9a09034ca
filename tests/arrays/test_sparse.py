import numpy
import pytest
import scipy.sparse
import scipy.sparse.linalg
from matrices import FLOATS, assert_close, few_compiles, normal  # noqa: F401

import granum
from granum import sparse
from support import counting


def scattered(*shape, dtype="float64"):
    return scipy.sparse.csr_array(normal(*shape, dtype=dtype) * (normal(*shape, seed=1) > 0.8))


def laplacian(n, dtype="float64"):
    upper = scipy.sparse.diags_array([numpy.linspace(1.5, 4, n), -numpy.ones(n - 1)], offsets=[0, 1]).astype(dtype)
    upper = upper * (1 + 0.3j) if upper.dtype.kind == "c" else upper
    return (upper + upper.conj().T).tocsr()


@pytest.mark.parametrize("dtype", FLOATS)
def test_product(dtype):
    for shape in ((31, 31), (37, 11), (2, 29)):
        a, x = scattered(*shape, dtype=dtype), normal(shape[1], dtype=dtype)
        matrix = sparse.csr_array(a.tocoo())
        assert (matrix.shape, matrix.dtype, matrix.nnz) == (a.shape, a.dtype, a.nnz)
        assert_close([matrix @ x, matrix.diagonal()], [a @ x, a.diagonal()])


def test_views_columns_and_empty_matrices():
    a, x = scattered(13, 13), normal(26, 13)
    matrix, array = sparse.csr_array(a), granum.asarray(x)
    for index in (numpy.s_[::2, 3], numpy.s_[7], numpy.s_[7, ::-1], numpy.s_[5:18, :2]):
        assert_close(matrix @ array[index], a @ x[index])
    assert_close(matrix @ (array[0] * 1j), a @ (x[0] * 1j))
    assert_close([sparse.csr_array((5, 13)) @ x[0], sparse.csr_array((0, 13)) @ x[0]], [numpy.zeros(5), numpy.zeros(0)])


def test_each_rank_gives_its_own_rows():
    a, x, rank, ranks = scattered(23, 23), normal(23), granum.comm.rank, granum.comm.size
    cuts = [*(0, 17, 17, 19, *[21] * ranks)[:ranks], 23]
    own = a[cuts[rank] : cuts[rank + 1]]
    matrix = sparse.csr_array.from_local((own.data, own.indices, own.indptr), own.shape)
    y = granum.asarray(x)
    for _ in range(4):
        with counting() as growth:
            y = matrix @ y
    assert growth["requests_created"] == growth["allocations"] == 0
    assert_close([y, matrix.diagonal()], [a @ (a @ (a @ (a @ x))), a.diagonal()])


def test_bad_input_on_one_rank_is_an_error_on_all():
    last = granum.comm.rank == granum.comm.size - 1
    with pytest.raises(ValueError, match="indices"):
        sparse.csr_array.from_local(([1.0], [9 if last else 0], [0, 1]), (1, 4))
    if granum.comm.size > 1:
        with pytest.raises(ValueError, match="one length"):
            sparse.csr_array.from_local(numpy.ones((1, 3 + last)))
    with pytest.raises(ValueError, match="mismatch"):
        sparse.csr_array(scattered(5, 7)) @ granum.ones(5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["cg", "gmres"])
def test_solvers(name, dtype):
    a, b, rtol = laplacian(41, dtype), normal(41, dtype=dtype), 50 * float(numpy.finfo(dtype).eps)
    a = a if name == "cg" else a + scattered(41, 41, dtype=dtype) * numpy.float32(0.2)
    x, info = getattr(sparse, name)(sparse.csr_array(a), b, rtol=rtol)
    assert info == 0
    assert_close(x, numpy.linalg.solve(a.toarray(), b), 1000)


@pytest.mark.ranks(1, 4)
@pytest.mark.parametrize("name", ["cg", "gmres"])
def test_callables_and_options(name):
    solver, a, b = getattr(sparse, name), laplacian(41), normal(41)
    matrix, exact, ours, theirs = sparse.csr_array(a), numpy.linalg.solve(a.toarray(), b), [], []
    x, info = solver(matrix.dot, b, b, rtol=1e-14, M=lambda r: r / matrix.diagonal())
    assert info == 0
    assert_close(x, exact, 1000)
    solver(a, b, callback=ours.append)
    options = {"callback_type": "pr_norm"} if name == "gmres" else {}
    getattr(scipy.sparse.linalg, name)(a, b, callback=lambda x: theirs.append(numpy.array(x)), **options)
    assert_close(ours, theirs, 1e6)
    assert solver(a.toarray(), b, rtol=0, maxiter=1)[1] == 1
    assert_close(solver(matrix, 0 * b, b), (0 * b, 0))
    assert_close(solver(lambda x: x, b), (b, 0))
    with pytest.raises(numpy.linalg.LinAlgError):
        solver(lambda x: 0 * x, b)
    with pytest.raises(ValueError, match="shape"):
        solver(matrix, b[1:])


def test_cg_refuses_an_indefinite_matrix():
    with pytest.raises(numpy.linalg.LinAlgError, match="not definite"):
        sparse.cg(scipy.sparse.diags_array(numpy.linspace(-1, 2, 23)), numpy.ones(23))
