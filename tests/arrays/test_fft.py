import numpy
import pytest
from matrices import FLOATS, assert_close, check_close, few_compiles, in_turn, normal  # noqa: F401

import granum
from support import check_error, counting


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(7, 11, 5), (13, 8), (2, 3), (7,), (1, 97), (3, 2, 2, 3, 5)])
def test_all_axes(shape, dtype):
    def program(xp):
        a = xp.asarray(normal(*shape, dtype=dtype))
        spectrum, half = xp.fft.fftn(a), xp.fft.rfftn(a.real)
        return (
            spectrum,
            half,
            xp.fft.ifftn(spectrum),
            xp.fft.irfftn(half, shape, range(len(shape))),
            xp.fft.irfftn(a),
            a,
        )

    check_close(program)


@pytest.mark.parametrize("shape", [(210,), (3, 2, 2, 3, 5)])
def test_transposes_compiled(shape):
    check_close(lambda xp: xp.fft.fftn(xp.asarray(normal(*shape, dtype="complex128"))[::-1].T))


@pytest.mark.parametrize("norm", in_turn(None, "ortho", "forward"))
@pytest.mark.parametrize(("shape", "axis"), [((67,), 0), ((120,), -1), ((74, 2), 0), ((7, 9, 5), 1)])
def test_one_axis(shape, axis, norm):
    def program(xp):
        a = xp.asarray(normal(*shape, dtype="complex128"))
        return [
            getattr(xp.fft, name)(a.real if name in ("rfft", "ihfft") else a, n, axis, norm)
            for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
            for n in (None, 5, 135)
        ]

    check_close(program)


def test_sizes_axes_and_views():
    def program(xp):
        a, fft, out = xp.asarray(normal(7, 9, 6)), xp.fft, xp.zeros((7, 9, 6), complex)
        return [
            fft.fft2(a), fft.ifft2(a.T, (4, 11)), fft.rfft2(a[::-1, 1:], axes=(2, 0)), fft.irfft2(a, (5, 7), (1, 0)),
            fft.fftn(a, axes=(0, 1, 0)), fft.rfftn(a, (3, -1), (0, 1)), fft.fft(a, out=out), out, fft.fft(a[:0]),
            fft.rfft(a[:0]), fft.irfft(a[:0]), fft.fft(a[:0], 3, 0), fft.rfft(xp.arange(9)), fft.fft(a > 0), a,
        ]  # fmt: skip

    check_close(program)


@pytest.mark.ranks(1, 3)
def test_helpers():
    def program(xp):
        a, fft = xp.asarray(normal(7, 8)), xp.fft
        shifts = fft.fftshift(a), fft.ifftshift(a), fft.fftshift(a, 1), fft.ifftshift(a, (0,))
        return *shifts, fft.fftfreq(7, 0.3), fft.fftfreq(8), fft.rfftfreq(7, 2), fft.rfftfreq(8)

    check_close(program, 0)


@pytest.mark.ranks(2, 4)
def test_a_round_trip_is_two_transposes_in_a_steady_state(monkeypatch):
    monkeypatch.setattr("granum.runtime.algorithms.shards._ROUND_BYTES", 1000)
    values = normal(12, 12, 12, dtype="complex128")
    a = granum.asarray(values)
    for _ in range(3):
        with counting() as growth:
            a = granum.fft.ifftn(granum.fft.fftn(a))
    assert 0 < growth["bytes_sent"] <= 2 * a.nbytes // granum.comm.size
    assert growth["requests_created"] == growth["allocations"] == 0
    assert_close(a, values)


@pytest.mark.ranks(1)
@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.fft.fft(xp.ones(4), 0),
        lambda xp: xp.fft.fft(xp.ones(4), -1),
        lambda xp: xp.fft.fft(xp.ones(0)),
        lambda xp: xp.fft.fft(xp.ones(4), axis=1),
        lambda xp: xp.fft.fft(xp.ones(4), norm="none"),
        lambda xp: xp.fft.irfft(xp.ones(1)),
        lambda xp: xp.fft.rfft(xp.ones(4, numpy.complex128)),
        lambda xp: xp.fft.fftn(xp.ones((4, 4)), (2,), (0, 1)),
        lambda xp: xp.fft.fftfreq(2.5),
    ],
)
def test_bad_arguments(program):
    check_error(program)


@pytest.mark.ranks(1)
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_many_lines_of_every_radix(dtype, either_way):
    """The lines of one vector lie side by side, or far apart, or across the end of an axis; 13 is left to SciPy."""

    def program(xp):
        results = []
        for n in (2, 3, 8, 13, 30, 49, 64, 154):
            for shape, axis in (((n, 35), 0), ((21, n), 1), ((7, n, 9), 1)):
                a = xp.asarray(normal(*shape, dtype=dtype))
                results += [xp.fft.fft(a, axis=axis), xp.fft.ifft(a, axis=axis, norm="ortho")]
                results += [xp.fft.rfft(a.real, axis=axis, norm="forward"), xp.fft.irfft(a, n, axis), a]
        return results

    check_close(program)


@pytest.mark.ranks(1)
def test_a_line_does_not_feel_its_neighbours(either_way):
    lines = normal(37, 60)
    others = lines.copy()
    others[::2] = numpy.nan
    for transform in (granum.fft.fft, granum.fft.rfft, granum.fft.irfft):
        alone, among = (transform(granum.asarray(values)).to_numpy()[1::2] for values in (lines, others))
        numpy.testing.assert_array_equal(among, alone)


def test_scipys_transforms_run_where_the_array_lies():
    fft = pytest.importorskip("scipy.fft")

    def program(xp):
        a = xp.asarray(normal(6, 7, 5))
        return (
            (fft.fft(a, 9, 1), fft.irfft(x=a, axis=0, norm="ortho", workers=2), fft.hfft(a), fft.ihfft(a.astype("f2"))),
            (fft.fft2(a, overwrite_x=True), fft.ifft2(a, axes=None), fft.rfftn(a, 4), fft.irfftn(a, axes=1), a),
            fft.fftn(a, (-1, 3), (0, 2), "forward"),
        )

    check_close(program)
    check_error(lambda xp: fft.fftn(xp.ones((4, 4)), axes=(0, -2)))
    check_error(lambda xp: fft.rfft(xp.ones(4, complex)))
    numpy.testing.assert_array_equal(fft.dct(granum.ones(4)), fft.dct(numpy.ones(4)))
