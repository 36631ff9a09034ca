import numpy
import pytest
from matrices import FLOATS, assert_close, check_close, few_compiles, in_turn, normal  # noqa: F401

import granum
from granum.fft import _planned, _transforms
from granum.kernels.policy import limits
from granum.kernels.spaces.vendor import Kind
from granum.runtime.context import context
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


@pytest.fixture
def by_plans(monkeypatch):
    """On a CPU, NumPy plays cuFFT: it does not scale, and a real result needs symmetry and destroys its source."""
    space, calls = context().space, []

    def plan_transform(kind, shape, axes, dtype):
        real, lengths = numpy.finfo(dtype).dtype, [shape[axis] for axis in axes]
        half = tuple(n // 2 + 1 if axis == axes[-1] else n for axis, n in enumerate(shape))

        def transform(target, source):
            calls.append(kind)
            if kind is Kind.FROM_REAL:
                space.array(target, dtype, half)[...] = numpy.fft.rfftn(space.array(source, real, shape), axes=axes)
            elif kind is Kind.TO_REAL:
                spectrum, result = space.array(source, dtype, half), space.array(target, real, shape)
                result[...] = numpy.fft.irfftn(spectrum, lengths, axes, "forward")
                assert_close(numpy.fft.rfftn(result, axes=axes, norm="forward"), spectrum)
                spectrum[...] = numpy.nan
            else:
                function, norm = (numpy.fft.ifftn, "forward") if kind is Kind.INVERSE else (numpy.fft.fftn, None)
                space.array(target, dtype, shape)[...] = function(space.array(source, dtype, shape), None, axes, norm)

        trailing = sorted(axes) == list(range(len(shape)))[-3:][-len(axes) :] and axes[-1] == len(shape) - 1
        return transform if 0 not in shape and (trailing or kind in (Kind.FORWARD, Kind.INVERSE)) else None

    granum.sync()
    if space.on_host:
        monkeypatch.setattr(limits, "at_once", 0)
        monkeypatch.setattr(space.vendor, "plans_transforms", True)
        monkeypatch.setattr(space.vendor, "plan_transform", plan_transform)
    yield
    granum.sync()
    assert calls or not space.on_host
    _planned.planned.cache_clear()
    _transforms._in_one_call.cache_clear()


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("seed", range(2))
def test_transforms_in_one_call_of_the_library(seed, by_plans):
    """The spectra have no symmetry, the operands live on, and they may be views, cropped, padded or of another kind."""

    def program(xp):
        rng, results = numpy.random.default_rng(seed), []
        for _ in range(60):
            shape, name = rng.integers(1, 8, rng.integers(1, 5)), rng.choice(["fftn", "ifftn", "rfftn", "irfftn"])
            a = xp.asarray(normal(*shape, dtype=("c16", "c8")[seed]))
            operand = (a.real, a.real * 2, a, a[::-1], a.T, a * 2)[rng.integers(2 if name == "rfftn" else 6)]
            axes = list(range(a.ndim))[rng.integers(a.ndim) :]
            anywhere = rng.permutation(a.ndim)[: len(axes)].tolist()
            axes = (axes, [*axes[-2::-1], axes[-1]], [axis - axes[0] for axis in axes], anywhere)[rng.integers(4)]
            s = [int(rng.choice([operand.shape[axis], rng.integers(1, 10)])) for axis in axes]
            results += getattr(xp.fft, name)(operand, s, axes, rng.choice(list(_transforms._OPPOSITE))), operand
        return results

    check_close(program)


@pytest.mark.ranks(1)
def test_planned_transforms_in_gradients_and_replays(by_plans):
    def step(u):
        fft = granum.fft
        u = fft.ifft2(fft.fft2(u, norm="ortho") * weights).imag + u
        return fft.irfft2(fft.rfft2(u, norm="forward") * weights[:, :4], u.shape, norm="ortho")

    weights, u, v, w = (granum.asarray(normal(5, 6, dtype="f8" if seed else "c16", seed=seed)) for seed in range(4))
    assert_close((granum.grad(lambda u: (step(u) * w).sum())(u) * v).sum(), (step(v) * w).sum(), 2000)
    fused = granum.fuse(step)
    assert_close([fused(x) for x in (u, v, w, u)], [step(x) for x in (u, v, w, u)])


@pytest.mark.backend("cuda")
@pytest.mark.ranks(1)
def test_a_transform_waits_for_what_the_library_has_left_on_the_default_stream():
    """The source stands for cuFFT's tables, and arrives late."""
    import cupy

    space = context().space
    granum.empty_cache()
    space.take_stream()
    source, ballast = cupy.zeros((2, 11), complex), cupy.ones((4096, 4096))

    def arrive_late(value):
        with cupy.cuda.Stream.null:
            for _ in range(40):
                ballast @ ballast
            source.fill(value)

    space.vendor.fft("fftn", source)
    arrive_late(0)  # so that no kernel is left to load, which would wait for the device
    cupy.cuda.runtime.deviceSynchronize()
    arrive_late(1)
    target = space.vendor.fft("fftn", source)
    cupy.cuda.runtime.deviceSynchronize()
    assert complex(target[0, 0]) == pytest.approx(22)
