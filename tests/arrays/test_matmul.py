import numpy
import pytest
from matrices import FLOATS, assert_close, check_close, few_compiles, normal  # noqa: F401

import granum
from granum._core.handle import from_base
from granum.comms.geometry.layouts import REPLICATED, on_grid
from granum.runtime.algorithms import shards, summa
from support import check, check_error, counting, grid

SHAPES = [
    ((13, 7), (7, 11)), ((101, 3), (3, 2)), ((3, 101), (101, 2)), ((2, 3), (3, 101)), ((1, 13), (13, 17)),
    ((13,), (13, 17)), ((17, 13), (13,)), ((5, 7, 3), (5, 3, 11)), ((5, 7, 3), (3, 11)), ((7, 3), (5, 3, 2)),
    ((2, 1, 7, 3), (5, 3, 2)), ((5, 7, 3), (3,)), ((3,), (5, 3, 2)), ((2, 37, 31), (2, 31, 29)), ((2, 2), (2, 2)),
]  # fmt: skip


def cut(values, grid):
    array = granum.asarray(values)
    layout = REPLICATED if grid is None or granum.comm.size == 1 else on_grid(values.shape, grid)
    return from_base(shards.redistributed(array._base, array._view, layout))


@pytest.fixture
def narrow_panels(monkeypatch):
    for name, value in {"_LEAST_PANEL": 1, "_NARROWEST": 3, "_PROGRESS_ROWS": 2}.items():
        monkeypatch.setattr(summa, name, value)
    summa._plan.cache_clear()
    yield
    summa._plan.cache_clear()


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_shape(dtype, narrow_panels):
    check_close(lambda xp: [xp.asarray(normal(*a, dtype=dtype)) @ normal(*b, dtype=dtype, seed=1) for a, b in SHAPES])


def test_views_compiled(narrow_panels):
    def program(xp):
        a, b, stack = (xp.asarray(normal(*shape)) for shape in ((23, 19), (19, 23), (7, 5, 11)))
        return [
            a.T @ a, a @ a.T, a.T @ b.T, a[3:, 2:9] @ b[5:12, 1:], a[::2, ::-1] @ b[::-1, ::3], a[4] @ b, b @ a[:, 3],
            xp.broadcast_to(a[0], (5, 19)) @ b, stack.transpose(1, 0, 2) @ stack.transpose(1, 2, 0),
            xp.dot(stack, stack.transpose(0, 2, 1)), xp.dot(a[:, :5], stack), a[:2, :3] @ b[-3:, -2:],
        ]  # fmt: skip

    check_close(program)


@pytest.mark.parametrize("shapes", [((23, 19), (19, 29)), ((2, 41), (41, 37)), ((37, 41), (41, 2))])
def test_every_pair_of_layouts_compiled(shapes, narrow_panels):
    a, b = (normal(*shape) for shape in shapes)
    grids = [None, (1, 1), (granum.comm.size, 1), (1, granum.comm.size)]
    assert_close([cut(a, first) @ cut(b, second) for first in grids for second in grids], [a @ b] * 16)


@pytest.mark.ranks(1, 3)
def test_fused_products_and_mixed_dtypes():
    def program(xp):
        a, b, v = grid(xp, 7, 5, dtype="int64"), grid(xp, 5, 3), grid(xp, 5)
        out = xp.zeros((7, 3))
        xp.matmul(a, b, out=out)
        halves = grid(xp, 3, 2, dtype="float16")
        return a @ a.T, out, v @ v, b[:, :0] @ b.T[:0], b[:0] @ b.T, xp.vdot(b, b), halves @ halves.T

    check(program)


def test_a_product_reads_pending_writes_and_may_overwrite_its_operand():
    def program(xp):
        a = grid(xp, 6, 6)
        flat = a.T.reshape(4, 9)
        a += 1
        a @= a
        return a, flat @ flat.T

    check(program)


@pytest.mark.parametrize("shapes", [((3, 4), (5, 3)), ((3,), (4,)), ((), (3,)), ((2, 3, 4), (3, 4, 2))])
def test_mismatched_shapes(shapes):
    check_error(lambda xp: xp.matmul(xp.ones(shapes[0]), xp.ones(shapes[1])))


@pytest.mark.ranks(2, 3, 4)
def test_sharded_weights_stay_and_a_loop_is_steady():
    size = granum.comm.size
    x, up, down = (normal(*shape, dtype="float32") for shape in ((1, 96), (96, 384), (384, 96)))
    token, first, second = cut(x, None), cut(up, (1, size)), cut(down, (size, 1))
    for _ in range(3):
        with counting() as growth:
            y = token @ first @ second
    assert growth["bytes_sent"] <= size * x.nbytes
    assert growth["allocations"] == growth["requests_created"] == growth["compiles"] == 0
    assert_close(y, x @ up @ down)


def test_a_replicated_product_has_the_same_bits_everywhere(configure):
    configure(shard_min=1000)
    tall = granum.asarray(normal(997, 5))
    copies = granum.comm.allgather((tall.T @ tall).local.tolist())
    assert numpy.shape(copies) == (granum.comm.size, 5, 5)
    assert all(copy == copies[0] for copy in copies)


@pytest.mark.ranks(1, 2)
def test_thin_products_fuse_with_their_neighbours():
    def program(xp):
        points, centres, square = grid(xp, 8000, 3), grid(xp, 9, 3, seed=1), grid(xp, 260, 260, seed=2)
        return [
            1 - points @ centres.T, points[:, :2].astype("f4") @ centres.T[1:].astype("f4"),
            (square + 1) @ square[:, :1], square[:1] @ (square + 1), grid(xp, 4, 5, 2, dtype="i4") @ grid(xp, 2, 3),
        ]  # fmt: skip

    check(program)
    square = grid(granum, 260, 260)
    with counting() as counts:
        ((square + 1) @ square[:, :1]).sum()
    assert counts["launches"] + counts["interpreted"] <= (2 if granum.comm.size == 1 else 8)
