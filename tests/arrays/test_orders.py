"""Results lie in NumPy's order, so that a reshape is a view or a copy as it is there, whichever way work runs."""

import pickle

import numpy
import pytest

import granum
from support import assert_same, check, check_error, counting, grid, scrambled

OPERANDS = {
    "row-major": lambda xp: grid(xp, 4, 6, 5),
    "column-major": lambda xp: xp.asarray(scrambled(5, 6, 4).T),
    "mixed": lambda xp: grid(xp, 5, 4, 12).transpose(1, 2, 0)[::-1, ::2],
}


def _results(xp, a):
    plain, index = xp.ones(a.shape), numpy.array([[2, 0], [1, 1], [0, 3]])
    as_halves = plain.swapaxes(0, 1).view("f4")
    made = [xp.zeros((3, 4), order="F"), xp.empty((3, 4, 2), order="f"), xp.eye(3, 4, order="F"), xp.array([a, a])]
    copies = [a.copy(), xp.copy(a), a.copy("A"), a.astype("f4"), a.astype("f4", "C"), xp.require(a, "f4", "F")]
    likes = [xp.zeros_like(a), xp.empty_like(a, order="A"), xp.full_like(a, 2, order="F", shape=(2, 3))]
    computed = [a * 2, a + plain, a - a[0], xp.add(a, 1, order="F"), xp.where(a > 1, a, 0), a.reshape(2, 2, 6, 5) * 2]
    joined = [a.sum(1), a.max(0), a.cumsum(1), xp.roll(a, 1, 0), xp.concatenate([a, a]), xp.stack([a, a], 1)]
    picked = [a[[0, 1]], a[:, index], a[[0, 1], :, [1, 2]], xp.arange(5)[index.T], xp.sort(a, 0), xp.pad(a, 1)]
    return [*made, *copies, *likes, *computed, *joined, *picked, xp.meshgrid(a[0, 0], a[0, :, 0])[0], as_halves * 2]


@pytest.mark.parametrize("operand", OPERANDS)
def test_results_have_numpys_strides(operand, either_way):
    def strides(xp):
        return [result.strides for result in _results(xp, OPERANDS[operand](xp))]

    assert strides(granum) == strides(numpy)


def _composed_results(xp, a):
    whole, index = a.astype(int), (a > 9).astype(int)
    rounded = [xp.round(a, 1), xp.round(whole), xp.nan_to_num(whole), a.imag, xp.isreal(a), xp.iscomplex(a)]
    kept = [xp.tril(a), xp.tile(a, 1), xp.delete(a, 1, 0), xp.delete(a, [1, 3], 1), xp.delete(a, slice(2), 2)]
    reduced = [xp.median(a, 1), xp.median(a, 0, keepdims=True), xp.add.reduceat(a, [0, 2], 1)]
    others = [xp.take_along_axis(a, index, 0), xp.packbits(index, 1), xp.sort_complex(a), whole == 2**70]
    others += [xp.diff(a, axis=0, prepend=0), (a > 9) ** 2]
    products = [xp.einsum(text, a, a) for text in ("ijk,ijk->ijk", "ijk,ljk->li", "ijk,ijl->kil")]
    products += [xp.einsum("ijk->ki", a), xp.einsum("ijk,k->ij", a, a[0, 0], order="F"), xp.tensordot(a, a[0, 0], 1)]
    return [*rounded, *kept, *reduced, *others, *products]


@pytest.mark.parametrize("operand", OPERANDS)
def test_composed_functions_have_numpys_strides(operand, either_way, configure):
    configure(jit="auto")  # each would need a kernel of its own

    def strides(xp):
        return [result.squeeze().strides for result in _composed_results(xp, OPERANDS[operand](xp))]

    assert strides(granum) == strides(numpy)


def test_values_do_not_depend_on_the_order(either_way):
    def program(xp):
        a, target = OPERANDS["mixed"](xp), xp.zeros((4, 6, 5))
        target[...] = a * 2
        target += a
        return (
            target,
            a.sum(1),
            a.cumsum(1),
            xp.roll(a, (1, 2), (0, 2)),
            a[:, [2, 0]],
            a.flatten("K"),
            xp.eye(3, 4, 1, order="F"),
        )

    check(program)


WRITES = [
    lambda xp, a: a.ravel(),
    lambda xp, a: a.T.ravel(),
    lambda xp, a: a.ravel("F"),
    lambda xp, a: a.ravel("K"),
    lambda xp, a: a.reshape(2, 3, 4),
    lambda xp, a: a.reshape(-1, order="A"),
    lambda xp, a: xp.asarray(a, order="C"),
    lambda xp, a: a.astype(complex, "F", copy=False),
    lambda xp, a: a.T[:, :2].view(float).reshape(-1),
    lambda xp, a: a.T[:, :2].view(float).reshape(4, 2, 2),
    lambda xp, a: a.conj(),
    lambda xp, a: a.real.conj(),
    lambda xp, a: xp.einsum("ii->i", a[1:5]),
]


@pytest.mark.parametrize("derive", WRITES)
def test_a_write_reaches_the_source_where_numpys_does(derive, either_way):
    def program(xp):
        a = grid(xp, 4, 6, dtype=complex).T * 2
        derive(xp, a)[...] = 1
        return a

    check(program)


def test_order_survives_pickling_and_resizing():
    def program(xp):
        a = pickle.loads(pickle.dumps(xp.array(scrambled(3, 4), order="F"))).copy("A")
        a.resize((4, 5), refcheck=False)
        return a, a.strides

    check(program)


def test_bad_orders_are_refused(either_way):
    check_error(lambda xp: xp.zeros((2, 3), order="K"))
    check_error(lambda xp: xp.ones((2, 3)).copy("X"))
    check_error(lambda xp: xp.ones((2, 3)).reshape(6, order="K"))
    check_error(lambda xp: xp.asarray(xp.ones((2, 3)), order="F", copy=False))


def test_types_do_not_depend_on_the_way(either_way):
    def program(xp):
        x, point = xp.arange(6, dtype="u1", like=None), xp.asarray(2.0)
        picked = xp.take(x / 2, [5, 0], out=xp.zeros(2, int)), xp.where(x > 2, x, 255), xp.union1d(x, 3)
        return (
            picked,
            xp.matmul(x[:, None], x[None], order="F").strides,
            [xp.isscalar(xp.isin(point, 2)), xp.isscalar(xp.clip(point))],
        )

    check(program)


def test_products_take_the_same_calls_either_way(either_way):
    a, host = grid(granum, 4, 6), scrambled(4, 6)

    def program(xp, a):
        totals = xp.tensordot(a, a), xp.inner(a[0], a[0])
        dots = xp.vecdot(a, a, axis=0, keepdims=True), xp.vecdot(a, a, dtype=int, casting="unsafe")
        return [xp.isscalar(total) for total in totals], [(x.shape, x.dtype) for x in (*dots, xp.polyadd(a, a))]

    assert program(granum, a) == program(numpy, host)


def test_a_large_integer_in_where_is_treated_as_numpy_does(either_way):
    def outcome(xp):
        try:
            return xp.where(xp.arange(3) > 0, xp.ones(3, "u1"), 300).tolist()
        except OverflowError:
            return "refused"

    assert outcome(granum) == outcome(numpy)


def test_a_split_names_the_axes_of_a_column_major_array():
    values = scrambled(9, 8).T
    for array in (granum.zeros((8, 9), order="F", split=0), granum.asarray(values, split=0)):
        assert array.flags.f_contiguous
        assert granum.layout(array).split == ((0,) if granum.comm.size > 1 else ())
    assert_same(array, values)


@pytest.mark.ranks(1)
def test_column_major_work_fuses_into_stores_and_reductions():
    a, target = granum.ones((300, 200), order="F"), granum.zeros((300, 200))
    with counting() as row_major:
        target[...] = target * 2 + 1
    with counting() as stored:
        target[...] = a * 2 + 1
    with counting() as reduced:
        sums = (a * 2 + 1).sum(axis=0)
    assert len({work["launches"] + work["interpreted"] for work in (stored, reduced, row_major)}) == 1
    assert_same((target, sums), (numpy.full((300, 200), 3.0), numpy.full(200, 900.0)))


@pytest.mark.parametrize("first", ["reads", "layout", "local_slices"])
def test_layout_and_shards_agree_whatever_small_work_comes_between(first):
    x = granum.ones((300, 300))
    seen = {"reads": lambda: None, "layout": lambda: granum.layout(x), "local_slices": lambda: x.local_slices}[first]()
    alias = x.reshape(300, 30, 10) if seen is not None else None
    for row in range(30):
        float(x[row, 3])
    layout = granum.layout(x)
    for row in range(30):
        float(x[row, 3])
    assert seen in (None, layout, x.local_slices)
    assert x.local_slices == layout.slices(granum.comm.rank)
    assert x.local.shape == numpy.empty(x.shape)[x.local_slices].shape
    del alias
