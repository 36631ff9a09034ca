import functools

import numpy
import pytest
import scipy.sparse
import scipy.sparse.linalg
from matrices import FLOATS, assert_close, few_compiles, normal  # noqa: F401

import granum
from granum import sparse
from granum.runtime.context import context
from support import counting

SOLVERS = ["cg", "gmres", "bicgstab"]
SHARDED = {("cg", "float32"): 4, ("gmres", "complex128"): 2, ("bicgstab", "complex64"): 3}  # on so many ranks


def also_on(values, **counts):
    """Parameters that all run on one rank. Iterations are costly on several, so only the named ones run there too."""
    return [pytest.param(value, marks=pytest.mark.ranks(1, counts.get(value, 1))) for value in values]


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


@pytest.mark.ranks(1, 3)
def test_views_columns_and_empty_matrices():
    a, x = scattered(13, 13), normal(26, 13)
    matrix, array = sparse.csr_array(a), granum.asarray(x)
    for index in (numpy.s_[::2, 3], numpy.s_[7], numpy.s_[7, ::-1], numpy.s_[5:18, :2]):
        assert_close(matrix @ array[index], a @ x[index])
    assert_close(matrix @ (array[0] * 1j), a @ (x[0] * 1j))
    assert_close([sparse.csr_array((5, 13)) @ x[0], sparse.csr_array((0, 13)) @ x[0]], [numpy.zeros(5), numpy.zeros(0)])


@pytest.mark.ranks(1, 4)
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


@pytest.mark.ranks(2)
def test_bad_input_on_one_rank_is_an_error_on_all():
    last = granum.comm.rank == granum.comm.size - 1
    with pytest.raises(ValueError, match="indices"):
        sparse.csr_array.from_local(([1.0], [9 if last else 0], [0, 1]), (1, 4))
    with pytest.raises(ValueError, match="one length"):
        sparse.csr_array.from_local(numpy.ones((1, 3 + last)))
    with pytest.raises(ValueError, match="mismatch"):
        sparse.csr_array(scattered(5, 7)) @ granum.ones(5)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        pytest.param(name, dtype, marks=pytest.mark.ranks(1, SHARDED.get((name, dtype), 1)))
        for name in SOLVERS
        for dtype in ("float32", "float64", "complex64", "complex128")
    ],
)
def test_solvers(name, dtype):
    a, b, rtol = laplacian(41, dtype), normal(41, dtype=dtype), 50 * float(numpy.finfo(dtype).eps)
    a = a if name == "cg" else a + scattered(41, 41, dtype=dtype) * numpy.float32(0.2)
    x, info = getattr(sparse, name)(sparse.csr_array(a), b, rtol=rtol)
    assert info == 0
    assert_close(x, numpy.linalg.solve(a.toarray(), b), 1000)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", also_on(SOLVERS, cg=2))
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
    if name == "bicgstab":
        assert solver(lambda x: 0 * x, b)[1] == -11
    else:
        with pytest.raises(numpy.linalg.LinAlgError):
            solver(lambda x: 0 * x, b)
    with pytest.raises(ValueError, match="shape"):
        solver(matrix, b[1:])


@pytest.mark.ranks(1, 2)
def test_cg_refuses_an_indefinite_matrix():
    with pytest.raises(numpy.linalg.LinAlgError, match="not definite"):
        sparse.cg(scipy.sparse.diags_array(numpy.linspace(-1, 2, 23)), numpy.ones(23))


def poisson(*sides, weights=(1, 1, 1)):
    lines = [
        scipy.sparse.diags_array([-w, 2.0 * w, -w], offsets=[-1, 0, 1], shape=(n, n)) for n, w in zip(sides, weights)
    ]
    return functools.reduce(scipy.sparse.kronsum, lines[::-1]).tocsr()


def shifted_laplacian(u):
    padded = granum.pad(u, 1)
    return 5 * u - padded[2:, 1:-1] - padded[:-2, 1:-1] - padded[1:-1, 2:] - padded[1:-1, :-2]


@pytest.mark.parametrize("name", also_on(SOLVERS, gmres=2))
def test_fields_and_linear_operators(name):
    a, b = poisson(6, 7) + scipy.sparse.eye_array(42), normal(6, 7)
    matrix, exact = sparse.csr_array(a), scipy.sparse.linalg.spsolve(a.tocsc(), b.ravel()).reshape(6, 7)

    def matvec(x):
        assert isinstance(x, granum.ndarray)
        return matrix @ x

    own = scipy.sparse.linalg.LinearOperator(a.shape, matvec, dtype=float)
    for A, M in (
        (shifted_laplacian, sparse.Jacobi(a)),
        (matrix, lambda r: r / granum.full((6, 7), 5.0)),
        (0.5 * own + scipy.sparse.linalg.aslinearoperator(a / 2), own @ own),
    ):
        x, info = getattr(sparse, name)(A, b, rtol=1e-13, M=M, maxiter=200)
        assert info == 0
        assert_close(x, exact, 1e4)


@pytest.mark.ranks(1, 2)
def test_a_linear_operator_that_takes_only_numpys_arrays():
    a, b = laplacian(41), normal(41)
    factors = scipy.sparse.linalg.splu(a.tocsc())

    def solve(matvec):
        return sparse.gmres(a, b, M=scipy.sparse.linalg.LinearOperator(a.shape, matvec, dtype=float), restart=1)

    if context().replicates(b.size):
        assert_close(solve(factors.solve), (factors.solve(b), 0))
    else:
        with counting() as growth, pytest.raises(TypeError, match=r"(?s)numpy.ndarray.*sharded Granum array"):
            solve(factors.solve)
        assert not growth["bytes_gathered"]
        assert_close(solve(lambda x: factors.solve(x.to_numpy())), (factors.solve(b), 0))
    with pytest.raises(TypeError, match="argument"):
        solve(lambda: 0)
    factors_left = [1.0, None, *[1.0] * 99]
    with pytest.raises(TypeError, match="NoneType"):
        solve(lambda x: x * float(factors_left.pop(0)))


@pytest.mark.parametrize("name", also_on(SOLVERS, bicgstab=2))
def test_operators_that_reuse_their_result_or_round_it(name):
    a, b, solver = laplacian(41), normal(41), getattr(sparse, name)
    matrix, exact, (product, smoothed) = sparse.csr_array(a), numpy.linalg.solve(a.toarray(), b), granum.empty((2, 41))

    def multiply(x):
        product[...] = matrix @ x
        return product

    for A, M in ((multiply, lambda r: granum.divide(r, 3, out=smoothed)), (matrix, lambda r: r.astype("float32"))):
        x, info = solver(A, b, rtol=1e-14, M=M, maxiter=100)
        assert info == 0
        assert_close(x, exact, 1000)


@pytest.mark.parametrize("name", also_on(SOLVERS, cg=2))
def test_the_size_of_b_does_not_matter(name):
    a, b, iterates = laplacian(41), normal(41), []
    options = {"callback_type": "x"} if name == "gmres" else {}
    for size in (1e-200, 1e200):
        x, info = getattr(sparse, name)(a, size * b, size * b, rtol=1e-14, callback=iterates.append, **options)
        assert info == 0
        assert_close([x, iterates[-1]], [size * numpy.linalg.solve(a.toarray(), b)] * 2, 1000)


def iterations(solver, a, M):
    b, turns = a @ normal(a.shape[0], dtype=a.dtype), []
    x, info = solver(a, b, rtol=1e-8, M=M, maxiter=300, callback=turns.append)
    assert info == 0 and numpy.linalg.norm(b - a @ x.to_numpy()) < 2e-8 * numpy.linalg.norm(b)
    return len(turns)


def scaled(a, factors):
    return (scipy.sparse.diags_array(factors) @ a @ scipy.sparse.diags_array(factors.conj())).tocsr()


def without_boundary(a):
    return (a - scipy.sparse.diags_array(a.sum(1))).tocsr()


def renumbered(a):
    order = numpy.random.default_rng(0).permutation(a.shape[0])
    return a[order][:, order]


def with_jumps(side):
    difference = scipy.sparse.diags_array([-1.0, 1.0], offsets=[-1, 0], shape=(side + 1, side))
    eye = scipy.sparse.eye_array(side)
    gradient = scipy.sparse.vstack([scipy.sparse.kron(difference, eye), scipy.sparse.kron(eye, difference)])
    inside = abs(gradient) @ (abs(numpy.indices((side, side)) - side / 2).max(0) < side / 4).ravel() > 1
    return (gradient.T @ scipy.sparse.diags_array(1 + 1e5 * inside) @ gradient).tocsr()


PROBLEMS = {
    "negative cube": lambda: -poisson(13, 14, 15),
    "anisotropic": lambda: poisson(50, 60, weights=(1, 1e-3)),
    "renumbered": lambda: renumbered(poisson(150, 150)),
    "singular": lambda: without_boundary(poisson(50, 60)),
    "fixed nodes": lambda: scipy.sparse.block_diag([scipy.sparse.eye_array(2000), poisson(30, 30)], format="csr"),
    "jumps": lambda: with_jumps(50),
    "diagonal": lambda: scipy.sparse.diags_array(numpy.arange(1.0, 500)).tocsr(),
    "tiny": lambda: poisson(3, 1),
}


@pytest.mark.parametrize("name", also_on(PROBLEMS, renumbered=2, singular=2, tiny=4, **{"fixed nodes": 3}))
def test_smoothed_aggregation_needs_few_iterations(name):
    a = PROBLEMS[name]()
    assert iterations(sparse.cg, a, sparse.SmoothedAggregation(a)) <= 20


@pytest.mark.ranks(2)
def test_smoothed_aggregation_of_a_complex_matrix_that_is_not_hermitian():
    a = (poisson(40, 40) + scipy.sparse.diags_array([-0.1, 0.1 + 0.01j], offsets=[-1, 0], shape=(1600, 1600))).tocsr()
    assert iterations(sparse.gmres, a, sparse.SmoothedAggregation(a)) <= 20


@pytest.mark.ranks(3)
def test_the_cycle_is_symmetric_steady_and_the_same_on_any_ranks(configure):
    a, (x, y) = poisson(60, 70), normal(2, 4200)
    matrix = sparse.csr_array(a)
    sharded = sparse.SmoothedAggregation(matrix)
    matrix.data[...] = 0
    vector = granum.asarray(x)
    for _ in range(3):
        with counting() as growth:
            result = sharded @ vector
    assert growth["requests_created"] == growth["allocations"] == 0
    assert_close(result @ y, (sharded @ y) @ x, 1e4)
    configure(shard_min=10**9)
    assert_close(result, sparse.SmoothedAggregation(a) @ x)


@pytest.mark.ranks(1)
@pytest.mark.backend("openmp")
@pytest.mark.parametrize("kind", [lambda matrix: None, sparse.Jacobi])
def test_a_step_of_cg_is_three_passes(kind, configure):
    configure(jit="always")
    matrix, b, launches = sparse.csr_array(poisson(200, 200)), granum.ones(40_000), []
    for turns in (5, 15):
        with counting() as growth:
            sparse.cg(matrix, b, maxiter=turns, M=kind(matrix))[0].sum()
        launches.append(growth["launches"])
    assert launches[1] - launches[0] == 3 * 10


@pytest.mark.ranks(1)
def test_jacobi_undoes_scaling():
    a = scaled(laplacian(41), numpy.logspace(0, 2, 41))
    assert iterations(sparse.cg, a, sparse.Jacobi(a)) < 30 < 60 < iterations(sparse.cg, a, None)


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("kind", [sparse.Jacobi, sparse.SmoothedAggregation])
def test_preconditioners_refuse_what_they_cannot_invert(kind):
    with pytest.raises(numpy.linalg.LinAlgError, match="row 17 "):
        kind(scipy.sparse.diags_array(numpy.arange(-17.0, 20)))
    with pytest.raises(ValueError, match="square"):
        kind(scattered(5, 7))
