"""granum.ndimage and map_overlap against SciPy. Few dtypes are used, since each pair of them is a kernel."""

import re

import numpy
import pytest
import scipy.ndimage

import granum
from granum import ndimage
from granum.runtime.algorithms import filters
from support import ROOT, assert_same, counting, scrambled

MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]
CROSS = [[0, 1, 0], [1, 1, 1], [0, 1, 1]]


def same(name, values, *arguments, ulps=0, **options):
    expected = getattr(scipy.ndimage, name)(values, *arguments, **options)
    actual = getattr(ndimage, name)(granum.asarray(values), *arguments, **options)
    assert isinstance(actual, granum.ndarray)
    assert_same(actual, expected, ulps, f"{name}{arguments} {options} of {values.shape}")


@pytest.fixture(
    params=[pytest.param("runs", marks=pytest.mark.ranks(1, 4)), pytest.param("points", marks=pytest.mark.ranks(3))]
)
def either_kernel(request, monkeypatch):
    """The kernel of a CPU or that of a GPU; both run on either."""
    monkeypatch.setattr(filters, "run_length", lambda: 1 if request.param == "points" else 2048)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(1,), (11, 13), (9, 1600), (30, 2, 3)])
def test_along_an_axis(either_kernel, shape, mode):
    """The longest filter is wider than a shard, and than most of the arrays."""
    values = scrambled(*shape) / 7
    for axis in range(len(shape)):
        options = {"axis": axis, "mode": mode, "cval": 2.5}
        same("correlate1d", values, [1, 2, 4, 8], origin=-2, **options)
        same("convolve1d", values, numpy.arange(30) / 3, origin=3, **options)
        same("gaussian_filter1d", values, 1.3, **options)
        if shape != (11, 13):
            continue
        same("convolve1d", values, [-1, -3, 5, 3, 1], origin=1, **options)
        same("uniform_filter1d", values * 7 // 1, 4, origin=1, **options)
        same("minimum_filter1d", values, 5, origin=-1, **options)
        same("maximum_filter1d", values, 2, **options)


@pytest.mark.ranks(1, 2)
@pytest.mark.parametrize("mode", MODES)
def test_long_windows(mode):
    values, options = scrambled(150, 6), {"mode": mode, "cval": 120}
    for size, axis, origin in [(65, 0, 0), (106, 0, -40), (81, 1, 5)]:
        same("uniform_filter1d", values, size, axis, origin=origin, **options)
        same("minimum_filter1d", values + numpy.arange(150)[:, None] * 50, size, axis, origin=origin, **options)
    same("gaussian_filter1d", values[:, 0], 300, **options)


@pytest.mark.parametrize("mode", MODES)
def test_neighbourhoods(either_kernel, mode):
    image, volume, options = scrambled(11, 13) / 7, scrambled(6, 7, 9) / 7, {"mode": mode, "cval": -1.5}
    same("correlate", image, scrambled(3, 4, seed=1), origin=(1, -2), **options)
    same("convolve", image, scrambled(8, 9, seed=1), origin=(0, 1), **options)
    same("convolve", volume, scrambled(2, 3, 4, seed=1) % 3, **options)
    same("correlate", volume, scrambled(2, 3, seed=1), origin=(1, -1), axes=(2, 0), **options)
    same("convolve", volume, scrambled(2, 3, seed=1), axes=(0, 1), **options)
    same("correlate", image, numpy.zeros((2, 2)), **options)
    same("minimum_filter", image, footprint=CROSS, origin=(0, 1), **options)
    same("maximum_filter", volume, footprint=CROSS, axes=(0, 2), **options)


def test_axis_after_axis():
    volume, modes = scrambled(9, 8, 7), ["wrap", "grid-constant", "grid-mirror"]
    same("gaussian_filter", volume, (1, 0, 2), mode=modes, truncate=2)
    same("gaussian_filter", volume, 1.5, order=(1, 3), radius=(2, 6), axes=(2, 0), ulps=1e4)
    same("uniform_filter", volume, (3, 1, 4), mode=modes, origin=(1, 0, -1), ulps=8)
    same("minimum_filter", volume, 3, mode=modes, cval=40)
    same("maximum_filter", volume, footprint=numpy.ones((2, 3)), axes=(2, 1))
    same("laplace", volume, mode=modes)
    same("laplace", volume, axes=(1,))
    same("sobel", volume, 1, mode=modes)
    same("prewitt", volume)
    same("gaussian_laplace", volume, 1.2, ulps=1e5)
    same("gaussian_gradient_magnitude", volume, (1, 2, 1), axes=(0, 2), truncate=3, ulps=100)
    same("gaussian_laplace", volume, (1, 2), axes=(2, 0), ulps=1e5)


def test_integers_are_truncated_as_in_scipy():
    image = scrambled(12, 17, dtype="u1") * 2
    image[:8, :9] = 100  # where the last bit decides between 99 and 100
    for sigma in (0.7, 1, 1.5):
        same("gaussian_filter", image, sigma)
    same("uniform_filter", image, 3)
    same("sobel", image)
    same("maximum_filter", image, footprint=CROSS, mode="constant", cval=150.5)


@pytest.mark.ranks(1)
def test_other_dtypes():
    image = scrambled(6, 7, dtype="c16")
    same("gaussian_filter", image, 1, mode="constant", cval=1 + 2j)
    same("correlate1d", image, [1, 2j, 3], mode="constant", cval=1j)
    same("convolve", image.real, [[1j, 2], [3, 4 - 1j]])
    same("uniform_filter1d", image, 2)
    same("gaussian_filter1d", image.real, 1, output="f4")
    same("maximum_filter", scrambled(6, 7) > 90, 3)


def test_special_values_reach_only_their_neighbours():
    image = scrambled(15, 14)
    image[2, 3], image[7, 7], image[8, 7], image[14, 0] = numpy.nan, numpy.inf, -numpy.inf, numpy.inf
    same("gaussian_filter", image, 0.5, mode="constant", cval=numpy.nan)
    same("convolve", image, CROSS, mode="wrap")
    windows = numpy.lib.stride_tricks.sliding_window_view(numpy.pad(image, [(1, 1), (0, 0)], "symmetric"), 3, 0)
    with numpy.errstate(invalid="ignore"):
        assert_same(ndimage.uniform_filter1d(granum.asarray(image), 3, 0), windows.mean(-1))
    assert_same(ndimage.minimum_filter1d(granum.asarray(image), 3, 0), windows.min(-1))


def test_views_outputs_and_nothing_to_do():
    values = scrambled(12, 10)
    x, host = granum.asarray(values), numpy.empty((12, 10))
    assert_same(ndimage.sobel(x.T[::-1, 7:]), scipy.ndimage.sobel(values.T[::-1, 7:]))
    assert ndimage.laplace(x, host) is host
    assert_same(host, scipy.ndimage.laplace(values), on_host=True)
    copy = ndimage.gaussian_filter(x, 0)
    assert ndimage.gaussian_filter(x, 1, output=x) is x
    assert_same((copy, x), (values, scipy.ndimage.gaussian_filter(values, 1)))
    same("gaussian_filter", numpy.zeros((0, 4)), 1)
    same("laplace", numpy.array(2.0))


@pytest.mark.ranks(1, 3)
def test_under_fuse():
    step = granum.fuse(lambda u, sigma: ndimage.gaussian_filter(u, sigma, mode="wrap") + u)
    for seed, sigma in enumerate([1.0, 1.0, 2.0]):
        values = scrambled(11, 13, seed=seed)
        expected = scipy.ndimage.gaussian_filter(values, sigma, mode="wrap") + values
        assert_same(step(granum.asarray(values), sigma), expected)


@pytest.mark.ranks(3, 4)
def test_only_halos_travel():
    x = granum.ones((300, 300))
    with counting() as growth:
        ndimage.gaussian_filter(x, 1, mode="wrap")
    assert 0 < growth["bytes_sent"] <= 2 * 4 * 300 * 8 + 64


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("correlate1d", ([],), {}),
        ("correlate1d", ([1, 2],), {"origin": 1}),
        ("correlate1d", ([1],), {"mode": "edge"}),
        ("correlate1d", ([1j],), {"cval": 1j}),
        ("correlate1d", ([1j],), {"output": "f8"}),
        ("correlate", ([1, 2],), {}),
        ("convolve", ([[1, 2]],), {"origin": 3}),
        ("correlate", ([[1]],), {"mode": ["wrap", "wrap"]}),
        ("uniform_filter1d", (0,), {}),
        ("uniform_filter", ((1, 2, 3),), {}),
        ("minimum_filter", (), {}),
        ("minimum_filter", (), {"footprint": [[0]]}),
        ("maximum_filter", (), {"footprint": [1, 0]}),
        ("gaussian_filter1d", (1,), {"order": -1}),
        ("gaussian_filter1d", (1,), {"radius": 1.5}),
        ("gaussian_filter", (1,), {"axes": (0, 0)}),
        ("sobel", (3,), {}),
        ("sobel", (), {"output": numpy.ones(3)}),
    ],
)
def test_errors_are_scipys(name, arguments, options):
    with pytest.raises(Exception) as expected:
        getattr(scipy.ndimage, name)(numpy.ones((4, 5)), *arguments, **options)
    with pytest.raises(expected.type):
        getattr(ndimage, name)(granum.ones((4, 5)), *arguments, **options)


def on_host(part):
    return part if isinstance(part, numpy.ndarray) else part.get()


def median(part, **options):
    return scipy.ndimage.median_filter(on_host(part), **options)


@pytest.mark.parametrize("shape", [(2, 3), (11, 13), (40, 2)])
def test_map_overlap(shape):
    values = scrambled(*shape)
    x = granum.asarray(values)
    assert_same(granum.map_overlap(median, x, depth=2, size=5, mode="mirror"), median(values, size=5, mode="mirror"))
    for boundary, mode in zip([*MODES[:4], 7], ["symmetric", "reflect", "edge", "wrap", "constant"]):
        padded = numpy.pad(values, [(6, 0), (1, 2)], mode, **({"constant_values": 7} if boundary == 7 else {}))
        result = granum.map_overlap(lambda a: a[:-6, :-3] - a[3:-3, 3:], x, depth=((6, 0), (1, 2)), boundary=boundary)
        assert_same(result, padded[:-6, :-3] - padded[3:-3, 3:], where=mode)


def test_map_overlap_of_several_arrays_leaves_them_alone():
    def compare(a, b):
        a[1:] = a[:-1].copy()
        return a > b

    values = scrambled(9, 9)
    x = granum.asarray(values)
    result = granum.map_overlap(compare, x, x.T, depth={0: 1}, boundary={-2: "periodic"})
    assert_same((result, x), (numpy.roll(values, 1, 0) > values.T, values))
    assert_same(granum.map_overlap(abs, x[:1, :2], depth=1), values[:1, :2])


@pytest.mark.parametrize("axis", [0, 1])
def test_map_overlap_refuses_a_depth_that_is_too_small(axis):
    values = scrambled(23, 29).astype(float)
    x = granum.asarray(values, split=axis)

    def smooth(part):
        return scipy.ndimage.uniform_filter1d(on_host(part), 7, axis)

    assert numpy.allclose(granum.map_overlap(smooth, x, depth={axis: 3}).to_numpy(), smooth(values))
    assert_same(granum.map_overlap(lambda part: part.cumsum(1 - axis), x, depth=0), values.cumsum(1 - axis))
    wrong = [(smooth, 2), (smooth, (3, 2)), (smooth, (2, 3)), (lambda part: part.cumsum(axis), 5)]
    wrong += [(lambda part: scipy.ndimage.uniform_filter1d(on_host(part), 3, axis, mode="wrap"), 1)]
    for function, depth in wrong if granum.comm.size > 1 else []:
        with pytest.raises(ValueError, match=f"too small along axis {axis}"):
            granum.map_overlap(function, x, depth={axis: depth})
        assert granum.map_overlap(function, x, depth={axis: depth}, check_depth=False).shape == x.shape


def test_map_overlap_fails_on_every_rank():
    x = granum.arange(40.0)

    def fussy(part):
        if part[-1] == 39:
            raise KeyError("the last shard")
        return part

    with pytest.raises(KeyError, match="the last shard"):
        granum.map_overlap(fussy, x, depth=0)
    with pytest.raises(ValueError, match="must return the shape"):
        granum.map_overlap(lambda part: part[:1], x, depth=1)
    for options in ({"depth": -1}, {"depth": (1, 1)}, {"depth": 1, "boundary": "edge"}):
        with pytest.raises(ValueError, match=r"depth|boundary"):
            granum.map_overlap(abs, x, **options)
    with pytest.raises(ValueError, match="one shape"):
        granum.map_overlap(max, x, x[1:], depth=1)


@pytest.mark.ranks(2)
@pytest.mark.backend("openmp")
def test_the_examples_of_the_manual():
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "science.md").read_text(), re.DOTALL):
        exec(code, names)
    assert_same(names["cleaned"], scipy.ndimage.median_filter(names["field"].to_numpy(), 5))
    assert 0 < names["u"].max() < names["chance"].max()
