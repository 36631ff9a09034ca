"""Sparse operations against SciPy's. The values are small whole numbers, so results are exact and entries cancel."""

import os
import pickle

import numpy
import pytest
import scipy.sparse
from matrices import few_compiles  # noqa: F401

import granum
from granum import sparse
from granum.runtime.context import context
from support import assert_same, counting

SEEDS = range(*map(int, os.environ.get("FUZZ_SEEDS", "0:4").split(":")))
DTYPE = {2: "complex128", 3: "int64"}.get(granum.comm.size, "float64")  # each costs its own kernels


def triplets(rng, shape, dtype=DTYPE):
    """With duplicates, empty rows and, at times, all entries in the first rows."""
    count = int(rng.choice([0, 3, 40, 200])) * (0 not in shape)
    rows = rng.integers(0, max(shape[0] // rng.choice([1, 1, 4]), 1), count)
    values = rng.integers(-2, 3, count) * (1 + 2j if dtype == "complex128" else 1)
    return values.astype(dtype), (rows, rng.integers(0, max(shape[1], 1), count))


def pair(rng, shape):
    """The same matrix of Granum's and of SciPy's, made in one of the ways."""
    values, coords = triplets(rng, shape)
    theirs, way, rank = scipy.sparse.csr_array((values, coords), shape), rng.integers(4), granum.comm.rank
    if way == 0:
        return sparse.csr_array(theirs), theirs
    if way == 1:
        cuts = [0, *sorted(rng.integers(0, shape[0] + 1, granum.comm.size - 1)), shape[0]]
        return sparse.csr_array.from_local(theirs[cuts[rank] : cuts[rank + 1]]), theirs
    if way == 2:
        parts = theirs.data, theirs.indices, theirs.indptr
        return sparse.csr_array(tuple(map(granum.asarray, parts)), shape), theirs
    return sparse.csr_array((granum.asarray(values), tuple(map(granum.asarray, coords))), shape), theirs


def assert_same_matrix(ours, theirs, same_entries=True):
    theirs = scipy.sparse.csr_array(theirs, copy=True)
    theirs.sum_duplicates()
    found = ours.to_scipy()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert found.has_canonical_format and ours.nnz == found.nnz
    numpy.testing.assert_array_equal(found.toarray(), theirs.toarray())
    assert ours.nnz == theirs.nnz or not same_entries


def steps(rng, shape):
    """Each is a function of a matrix and a second operand, and the shape of that one."""
    mask, picks = rng.random(shape[0]) < 0.7, rng.integers(0, max(shape[1], 1), 9 * bool(shape[1]))
    other = int(rng.choice([1, 2, 23, 150, shape[0]]))
    return [
        (lambda a, b: a.T, shape),
        (lambda a, b: a + 2 * b, shape),
        (lambda a, b: b - a.conj(), shape),
        (lambda a, b: a * b + a, shape),
        (lambda a, b: a - a + b, shape),
        (lambda a, b: a @ b, (shape[1], other)),
        (lambda a, b: b.T @ -a, (shape[0], other)),
        (lambda a, b: a[mask][:, picks], shape),
        (lambda a, b: a[::-2, 1:], shape),
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs(seed, configure):
    if "FUZZ_SEEDS" not in os.environ and seed not in {2: (0, 1), 3: (1,), 4: (0,)}.get(granum.comm.size, SEEDS):
        pytest.skip("a seed costs more on more ranks")
    rng = numpy.random.default_rng([seed, granum.comm.size])
    if seed % 2:
        configure(shard_min=30)  # whole and sharded matrices meet
    ours, theirs = pair(rng, tuple(rng.choice([2, 17, 17, 41], 2).tolist()))
    for number in rng.permutation(9):
        step, shape = steps(rng, theirs.shape)[number]
        operands = pair(rng, shape)
        assert_same_matrix(*operands)
        ours, theirs = step(ours, operands[0]), step(theirs, operands[1])
        assert_same_matrix(ours, theirs)
        x, y = (rng.integers(-3, 4, extent).astype(DTYPE) for extent in theirs.shape)
        k = int(rng.integers(-3, 4))
        results = [[a @ y, x @ a, a.sum(0), a.sum(-1), a.sum(), a.diagonal(k)] for a in (ours, theirs)]
        assert_same(*results)


def filled(shape, seed=0):
    rng = numpy.random.default_rng(seed)
    return scipy.sparse.csr_array((rng.integers(1, 5, shape) * (rng.random(shape) < 0.3)).astype(DTYPE))


@pytest.mark.ranks(1, 2)
def test_constructors():
    a, b, line = filled((7, 4)), filled((3, 5), 1), numpy.arange(9).astype(DTYPE)
    for make in (
        lambda sp, xp: sp.diags_array([xp.asarray(line), 2, line[:7]], offsets=[0, 1, -2], dtype=DTYPE),
        lambda sp, xp: sp.diags_array([1, -2, 1], offsets=[-1, 0, 4], shape=(5, 8), dtype=DTYPE),
        lambda sp, xp: sp.diags(line, 2, dtype=DTYPE),
        lambda sp, xp: sp.eye_array(6, 9, k=-2, dtype=DTYPE),
        lambda sp, xp: sp.kron(sp.csr_array(a), b, format="csr"),
        lambda sp, xp: sp.kron(sp.csr_array(b), sp.csr_array(a), format="csr"),
        lambda sp, xp: sp.kron(sp.csr_array((2, 3), dtype=DTYPE), b, format="csr").astype(DTYPE),
        lambda sp, xp: sp.kronsum(sp.csr_array(a[:4]), b[:, :3]),
        lambda sp, xp: sp.block_array([[a, None], [sp.csr_array(a[:3]), b]]),
        lambda sp, xp: sp.vstack([sp.hstack([a, a]), sp.identity(8, DTYPE)]),
        lambda sp, xp: sp.block_diag([sp.csr_matrix(a), sp.csr_matrix(b).power(2)]),
        lambda sp, xp: sp.csr_array(xp.asarray(a.toarray())),
        lambda sp, xp: sp.csr_array(a) * line[1:5] + sp.csr_array(a).multiply(xp.asarray(line[:7, None])),
        lambda sp, xp: sp.csr_matrix(a) * sp.csr_matrix(a).T,
        lambda sp, xp: xp.asarray(line).max() * sp.csr_array(a),
        lambda sp, xp: pickle.loads(pickle.dumps(sp.csr_array(a))),
    ):
        ours, theirs = make(sparse, granum), make(scipy.sparse, numpy)
        assert_same_matrix(ours, theirs)
        assert isinstance(ours, sparse.csr_matrix) == isinstance(theirs, scipy.sparse.spmatrix)
    matrix, x = sparse.csr_array(a), granum.asarray(line[:7])
    assert_same([matrix.toarray(), x @ matrix, x[:4] - matrix], [a.toarray(), line[:7] @ a, line[:4] - a.toarray()])
    assert_same(sparse.csr_matrix(a).sum(1), a.sum(1)[:, None])
    assert_same([matrix[-2, column] for column in range(4)], list(a.toarray()[-2]))
    assert ((matrix != a).nnz, (matrix != 2 * matrix).nnz) == (0, a.nnz)
    assert_same_matrix(
        sparse.csr_array.from_local(sparse.csr_array.from_local(b).local), scipy.sparse.vstack([b] * granum.comm.size)
    )


@pytest.mark.ranks(1, 3)
def test_unsorted_indices_and_duplicates_are_accepted_and_left_alone():
    parts = numpy.array([1, 2, 3, 4, 5], DTYPE), numpy.array([3, 0, 3, 2, 1], "i4"), numpy.array([0, 3, 3, 5], "i4")
    kept, expected = [part.copy() for part in parts], numpy.array([[2, 0, 0, 4], [0] * 4, [0, 5, 4, 0]], DTYPE)
    for part in parts:
        part.setflags(write=False)
    for source in (
        scipy.sparse.csr_array(parts),
        scipy.sparse.csr_matrix(parts),
        parts,
        (*map(granum.asarray, parts),),
    ):
        assert_same_matrix(sparse.csr_array(source), expected)
    stacked = numpy.tile(expected, (granum.comm.size, 1))
    assert_same_matrix(sparse.csr_array.from_local(scipy.sparse.csr_array(parts)), stacked)
    numpy.testing.assert_equal(parts, kept)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("by_vendor", [False, True])
def test_long_rows_are_assembled_without_a_gather(by_vendor, monkeypatch):
    monkeypatch.setattr(context().space.vendor, "sorts_stably_at_speed", by_vendor)
    rng = numpy.random.default_rng(0)
    rows, columns = rng.integers(0, 90, (2, 70_000)) ** [[1], [2]]
    values = rng.integers(1, 9, 70_000).astype(DTYPE)
    given = granum.asarray(values), (granum.asarray(rows), granum.asarray(columns))
    with counting() as growth:
        matrix = sparse.csr_array(given)
    assert growth["bytes_gathered"] < 100
    theirs = scipy.sparse.csr_array((values, (rows, columns)))
    assert_same_matrix(matrix, theirs)
    assert_same_matrix(matrix @ matrix.T, theirs @ theirs.T)


@pytest.mark.ranks(4)
def test_columns_beyond_32_bits():
    rows, columns, shape = numpy.array([4, 0, 4, 4]), numpy.array([2**40, 3, 2**33, 2**40]), (5, 2**41)
    matrix = sparse.csr_array((granum.arange(1.0, 5), (rows, columns)), shape)
    assert [part.tolist() for part in (*matrix.coords, matrix.data)] == [[0, 4, 4], [3, 2**33, 2**40], [2, 3, 5]]


@pytest.mark.ranks(1, 2)
def test_new_values_reuse_the_plans():
    rng = numpy.random.default_rng(1)
    rows, columns, x = *rng.integers(0, 31, (2, 300)), rng.integers(0, 9, 31).astype(DTYPE)
    assemble, other = sparse.Assembler((rows, columns), (31, 31)), sparse.csr_array(filled((31, 31)))
    sums = []
    for _ in range(2):
        values = rng.integers(1, 9, 300).astype(DTYPE)
        matrix, theirs = assemble(values), scipy.sparse.csr_array((values, (rows, columns)), (31, 31))
        transposed, before = matrix.T, matrix.T @ x
        fused = granum.fuse(lambda v, a=matrix: a @ v + a.T @ v)
        earlier = [fused(granum.asarray(x)) for _ in range(2)]
        matrix.data *= 3
        matrix *= 2
        results = [before, transposed @ x, *earlier, fused(granum.asarray(x))]
        both = theirs @ x + theirs.T @ x
        assert_same(results, [theirs.T @ x, 6 * theirs.T @ x, both, both, 6 * both])
        sums.append(matrix + 2 * other)
        assert_same_matrix(sums[-1], 6 * theirs + 2 * filled((31, 31)))
    assert sums[0]._pattern is sums[1]._pattern
    with pytest.raises(ValueError, match="read-only"):
        transposed.data[0] = 1


@pytest.mark.ranks(1, 2)
def test_values_are_shared_and_replaced_as_in_scipy():
    def program(sp, fuse):
        a = sp.csr_array(filled((7, 7)))
        first, view, own, x = a.data, a.T, a.T.tocsr(), a.sum(0)

        def renew(v):
            a.data = v
            return a @ x

        times, renew, results = fuse(lambda v: a @ v), fuse(renew), []
        view *= 2
        for factor in (2, 3, 4):
            a.data = first * factor
            results += [times(x), times(x), renew(first - factor), times(x)]
        results += [first, view.toarray(), own.toarray()]
        a.eliminate_zeros()
        return [*results, times(x), a.nnz]

    assert_same(program(sparse, granum.fuse), program(scipy.sparse, lambda function: function))


@pytest.mark.ranks(1, 2)
def test_a_transpose_tells_views_of_one_array_apart():
    def program(sp, xp):
        a, x, results = sp.csr_array(filled((7, 5))), xp.arange(7).astype(DTYPE), []
        table = xp.arange(2 * a.nnz).astype(DTYPE).reshape(2, -1)
        for values in (table[0], table[1], table[1, ::-1], table[0]):
            a.data = values
            results.append(a.T @ x)
        return results

    assert_same(program(sparse, granum), program(scipy.sparse, numpy))


@pytest.mark.ranks(1)
def test_an_earlier_transpose_does_not_hide_a_gradient():
    a, x = sparse.csr_array(filled((7, 5))), granum.arange(7.0)

    def total(values):
        a.data = values
        return (a.T @ x).sum()

    total(values := a.data)
    assert_same(granum.grad(total)(values), filled((7, 5)).tocoo().row.astype(float))


@pytest.mark.ranks(1, 2)
def test_bad_input():
    values, good, a = granum.ones(40), granum.arange(40), sparse.csr_array(filled((7, 4)))
    for error, message, make in (
        (ValueError, "index 39 exceeds", lambda: sparse.csr_array((values, (good, good)), (40, 39))),
        (ValueError, "negative axis 0", lambda: sparse.csr_array((values, (good - 1, good)))),
        (ValueError, "exceeds", lambda: sparse.csr_array((values, (good + 2**32, good)), (40, 40))),
        (ValueError, "39 columns", lambda: sparse.csr_array((values, (good, good[1:])))),
        (ValueError, "40 values", lambda: sparse.csr_array((values[1:], (good, good)))),
        (TypeError, "integers", lambda: sparse.csr_array((values, (values, good)))),
        (ValueError, "indptr", lambda: sparse.csr_array((values, good, [0, 50, 40]))),
        (MemoryError, "allocate", lambda: sparse.csr_array((values, (good, good)), (2**50, 40))),
        (ValueError, "two axes", lambda: sparse.csr_array(values)),
        (ValueError, "inconsistent", lambda: a + a.T),
        (ValueError, "inconsistent", lambda: a * values),
        (ValueError, "mismatch", lambda: a @ a),
        (NotImplementedError, "nonzero scalar", lambda: a + 1),
        (IndexError, "7", lambda: a[[7]]),
        (ValueError, "does not fit", lambda: sparse.diags_array([1, 2], shape=(4, 4))),
        (TypeError, "toarray", lambda: numpy.asarray(a)),
    ):
        with pytest.raises(error, match=message):
            make()
