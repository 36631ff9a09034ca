"""Views, reshapes, joins and splits."""

import itertools

import numpy
import pytest
from compositions import few_compiles  # noqa: F401

import granum
from support import assert_same, check, check_error, counting, grid


def test_reshapes_keep_the_order():
    def program(xp):
        a = grid(xp, 6, 10)
        shapes = [-1, (10, 6), (2, 3, 10), (6, 5, 2), (1, 60, 1), (4, -1), (2, 2, 15)]
        sources = [a, a.T, a[::-1, ::-1]]
        reshaped = [xp.reshape(source, shape, order) for source in sources for shape in shapes for order in "CF"]
        raveled = [xp.ravel(source, order) for source in sources for order in "CFAK"]
        stretched = [xp.broadcast_to(a[0], (2, 10)), xp.broadcast_to(a.T[:, None], (10, 2, 6))]
        raveled += [xp.ravel(source, "k") for source in stretched]
        return reshaped, raveled, xp.reshape(a[:0], (5, 0, 2)), xp.reshape(a[2, 3], (1, 1)), a[1:2, :1].reshape(())

    check(program)


@pytest.mark.parametrize(
    "derive",
    [
        lambda a: a.reshape(-1),
        lambda a: a.reshape(4, 15),
        lambda a: a.reshape(2, 3, 10).reshape(12, 5),
        lambda a: a[1:5].reshape(8, 5),
        lambda a: a[:, ::2].reshape(-1),
        lambda a: a[::-1].reshape(3, 2, 10),
        lambda a: a.T.reshape(-1),
        lambda a: a.T.reshape(-1, order="F"),
        lambda a: a[:, :7].ravel(),
        lambda a: a.reshape(5, 12, copy=True),
        lambda a: a.flatten(),
    ],
)
def test_a_reshape_writes_through_exactly_where_numpys_does(derive):
    def program(xp):
        a = grid(xp, 6, 10)
        b = derive(a)
        b[1:3] = -1
        seen = a.copy()
        a[2:4] += 100
        b[-1] = b[1]
        return seen, a, b

    check(program)


def test_views_write_through():
    def program(xp):
        a = grid(xp, 4, 6, 5)
        views = [
            *(xp.flip(a, axis) for axis in (None, 1, (0, -1))),
            *(xp.rot90(a, k, (2, 1)) for k in range(-1, 4)),
            *(xp.fliplr(a), xp.flipud(a), xp.matrix_transpose(a), xp.rollaxis(a, 2), xp.rollaxis(a, 0, 2)),
            *(xp.moveaxis(a, (0, 1), (-1, 0)), xp.swapaxes(a, 0, -1), xp.permute_dims(a, (1, 0, 2)), xp.transpose(a)),
            *(xp.squeeze(a[:, :1]), xp.expand_dims(a, (0, 3)), xp.atleast_3d(a[0]), xp.atleast_3d(a[1, 1])),
            *xp.atleast_2d(a[0, 0], a),
            *xp.unstack(a[2:], axis=-1),
            *xp.array_split(a, 4, axis=1),
            *xp.split(a, [1, 3, 9], -1),
            *(*xp.vsplit(a, 2), *xp.hsplit(a, [-2]), *xp.hsplit(a[0, 0], 5), *xp.dsplit(a, xp.asarray([2]))),
        ]
        for number, view in enumerate(views):
            view[..., :1] = number
        return a, views, xp.size(a, 1), xp.shape(a), xp.ndim([[1]]), xp.atleast_1d(2.0), xp.flip(a[0, 0, 0])

    check(program)


def test_broadcasts_are_views():
    def program(xp):
        column, row = grid(xp, 5, 1), grid(xp, 7)
        views = xp.broadcast_arrays(column, row, 2.0), xp.broadcast_to(row, (2, 3, 7))
        row[2] = -1
        return views, xp.broadcast_shapes((5, 1), 7), views[1].reshape(6, 7)

    check(program)


def test_joins():
    def program(xp):
        a, b, line = grid(xp, 5, 3), grid(xp, 2, 3, seed=1), grid(xp, 5, seed=2)
        out = xp.zeros((7, 3))
        xp.concatenate([a, b], out=out)
        return (
            (out, xp.concat([a, a[:0], b[::-1]]), xp.concatenate([a, a], -1), xp.concatenate([a, b.T, 3.0], None)),
            (xp.concatenate(a), xp.concatenate([line, [1, 2]]), xp.concatenate([line, line], dtype="f4")),
            [xp.stack([a, a[::-1]], axis) for axis in (0, 1, -1)],
            (xp.stack([line[0], line[3]]), xp.vstack([a, a[0]]), xp.hstack([line, 1.0]), xp.hstack([a, a])),
            (xp.dstack([a, a]), xp.dstack([line, line]), xp.column_stack([line, a])),
            (xp.block([[a, line[:, None]], [b, b[:, :1]]]), xp.block([line, 2.0]), xp.block([[line], [line]])),
            (xp.concatenate([grid(xp, 3, dtype="u1"), 1], None), xp.append(grid(xp, 3, dtype="u1"), 1)),
            (xp.block(a), xp.append(a, b, 0), xp.append(a, [1.0, 2.0])),
        )

    check(program)


def test_tile_repeat_and_resize():
    def program(xp):
        a, line = grid(xp, 5, 3), grid(xp, 7)
        results = [
            *(xp.tile(source, reps) for source in (a, line) for reps in (1, 3, (2, 1), (2, 1, 2), (0, 2))),
            *(xp.repeat(a, count, axis) for count in (0, 1, 3, [2]) for axis in (None, 0, -1)),
            *(xp.resize(a, shape) for shape in (4, (7, 9), (0, 2), (3, 5))),
            *(xp.tile(2.0, 3), xp.repeat(2.0, 3), xp.resize(line[:0], 3)),
        ]
        for result in results:
            result[:1] = -1
        return a, line, results

    check(program)


@pytest.mark.ranks(1, 3)
def test_repeat_by_an_array_of_counts():
    def program(xp):
        a = grid(xp, 5, 3)
        counts = xp.asarray([0, 9, 0, 1, 2])
        return xp.repeat(a, counts, 0), xp.repeat(a, [2, 0, 1], 1), xp.repeat(a[:, 0], counts * 0)

    check(program)


@pytest.mark.ranks(1, 3)
def test_pad_by_copies():
    def program(xp):
        modes = [("constant", {}), ("constant", {"constant_values": ((1, 2), (3, 4))}), ("edge", {}), ("wrap", {})]
        modes += [(mode, {"reflect_type": kind}) for mode in ("reflect", "symmetric") for kind in ("even", "odd")]
        cases = [(grid(xp, 5, 4), 1), (grid(xp, 3, 2), ((8, 0), (3, 11))), (grid(xp, 1, 3), (2, 3))]
        padded = [xp.pad(a, width, mode, **options) for a, width in cases for mode, options in modes]
        return padded, xp.pad(grid(xp, 0, 2), 1), xp.pad(grid(xp, 4), 2, "empty")[2:-2], xp.pad(2.0, 1)

    check(program)


@pytest.mark.ranks(3)
def test_pad_by_ramps_and_statistics():
    def program(xp):
        a, whole_numbers = grid(xp, 5, 4), grid(xp, 7, dtype="i8")
        return (
            [xp.pad(a, (2, 1), mode, stat_length=(3, 2)) for mode in ("maximum", "mean")],
            [xp.pad(whole_numbers, 3, mode) for mode in ("minimum", "mean", "median", "linear_ramp")],
            xp.pad(a, (4, 2), "linear_ramp", end_values=(8, -4)),
        )

    check(program, ulps=4)


@pytest.mark.ranks(1, 3)
def test_sliding_windows():
    def program(xp):
        windows, line, a = xp.lib.stride_tricks.sliding_window_view, grid(xp, 45), grid(xp, 6, 7)
        lines = [windows(line, width) for width in (0, 1, 3, 19, 40, 45)]
        return lines, windows(a, (2, 3)), windows(a, 5, 0), windows(a, (2, 3), (1, -1))

    check(program)
    check_error(lambda xp: xp.lib.stride_tricks.sliding_window_view(grid(xp, 4), 2).fill(0))
    check_error(lambda xp: xp.lib.stride_tricks.sliding_window_view(grid(xp, 4), 5))


@pytest.mark.ranks(1, 3)
def test_functions_applied_along_axes():
    def program(xp):
        a = grid(xp, 2, 3, 4)
        return (
            xp.apply_along_axis(lambda line, k: line[k], 1, a, 2),
            xp.apply_along_axis(lambda line: xp.stack([line, line[::-1]]), -2, a),
            xp.apply_over_axes(xp.sum, a, [0, -1]),
        )

    check(program)


@pytest.mark.ranks(4)
def test_no_rank_receives_the_whole():
    a = granum.arange(400_000.0)
    for work in (lambda: granum.pad(a, 3, "reflect"), lambda: granum.repeat(a, 2), lambda: granum.convolve(a, a[:9])):
        with counting() as growth:
            result = work()
        assert growth["bytes_sent"] < 1000 and result.local.size <= result.size // 4 + 1


@pytest.mark.ranks(3)
@pytest.mark.parametrize(
    "call",
    [
        lambda xp, a: a.reshape(5),
        lambda xp, a: a.reshape(-1, -1),
        lambda xp, a: a.T.reshape(-1, copy=False),
        lambda xp, a: xp.squeeze(a, 0),
        lambda xp, a: xp.transpose(a, (0, 0)),
        lambda xp, a: xp.broadcast_to(a, (2, 3, 4)).fill(0),
        lambda xp, a: xp.broadcast_arrays(a, a.T),
        lambda xp, a: xp.flip(a, 2),
        lambda xp, a: xp.fliplr(a[0]),
        lambda xp, a: xp.rot90(a, 1, (0, -2)),
        lambda xp, a: xp.matrix_transpose(a[0]),
        lambda xp, a: xp.concatenate([]),
        lambda xp, a: xp.concatenate([a, a.T]),
        lambda xp, a: xp.concatenate([a, a], dtype="i8"),
        lambda xp, a: xp.concatenate([a[:1]], out=a),
        lambda xp, a: xp.stack([a, a.T]),
        lambda xp, a: xp.block([[a], a]),
        lambda xp, a: xp.block([(a, a)]),
        lambda xp, a: xp.block([[a], []]),
        lambda xp, a: xp.split(a, 2),
        lambda xp, a: xp.array_split(a, 0),
        lambda xp, a: xp.dsplit(a, 1),
        lambda xp, a: xp.tile(a, -1),
        lambda xp, a: xp.repeat(a, -1),
        lambda xp, a: xp.repeat(a, [1, 2], 0),
        lambda xp, a: xp.repeat(a, [1, -2, 1], 0),
        lambda xp, a: xp.repeat(a, a[0], 1),
        lambda xp, a: xp.pad(a, -1),
        lambda xp, a: xp.pad(a, 1.5),
        lambda xp, a: xp.pad(a, 1, "nearest"),
        lambda xp, a: xp.pad(a, 1, "edge", end_values=1),
        lambda xp, a: xp.pad(a[:0], 1, "edge"),
        lambda xp, a: xp.apply_along_axis(xp.sum, 1, a[:0]),
    ],
)
def test_errors(call):
    check_error(lambda xp: call(xp, grid(xp, 3, 4)))


def test_a_result_that_could_never_fit_is_refused_at_once():
    a = grid(granum, 3, 4)
    for call in (granum.tile, granum.repeat, granum.resize, lambda a, n: granum.pad(a, ((0, 0), (0, n)))):
        with pytest.raises(MemoryError):
            call(a, 10**15)


@pytest.mark.ranks(1)
def test_a_pending_transpose_is_flattened_by_the_kernel_that_computes_it():
    def program(xp):
        a, results = grid(xp, 30, 1, 40, 31), []
        for order in itertools.permutations(range(4)):
            kept = a.transpose(order) * 2
            results += [(a.transpose(order) + 1).reshape(-1), kept.reshape(40, -1, copy=True), kept]
            kept[0] = 0
        return results

    check(program)
    a = grid(granum, 300, 400)
    with counting() as growth:
        flat = (a.T + 1).reshape(-1)
    assert growth["launches"] + growth["interpreted"] == 1
    assert_same(flat, (grid(numpy, 300, 400).T + 1).reshape(-1))
