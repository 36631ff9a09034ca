"""A write to a copy that the user has not asked for is an error."""

import warnings

import numpy
import pytest

import granum
from granum.runtime.context import context
from support import assert_same, grid, scrambled

pytestmark = pytest.mark.ranks(1, 2, 3)


@pytest.mark.parametrize("shape", [(), (5,), (7, 9), (300, 200)])
def test_implicit_copies_are_read_only(shape):
    x, values = grid(granum, *shape), scrambled(*shape)
    for convert in (numpy.asarray, numpy.asanyarray, numpy.ascontiguousarray, numpy.ma.array):
        with pytest.raises(ValueError, match="read-only"):
            convert(x)[...] = -1
    with pytest.raises(ValueError, match="WRITEABLE"):
        numpy.asarray(x).setflags(write=True)
    for own in (x.to_numpy(), numpy.array(x), numpy.asarray(x, "f4"), numpy.asarray(x.sum())):
        own[...] = -1
    assert_same(x, values)


def test_a_copy_has_the_order_of_its_array():
    x, values = grid(granum, 3, 4, 5).transpose(1, 2, 0), scrambled(3, 4, 5).transpose(1, 2, 0)
    assert numpy.asarray(x).strides == values.strides
    assert [float(number) for number in granum.nditer(x)] == [float(number) for number in numpy.nditer(values)]


def test_outputs_of_other_libraries_are_refused():
    ndimage, xarray = pytest.importorskip("scipy.ndimage"), pytest.importorskip("xarray")
    x = grid(granum, 7, 9)
    with pytest.raises((ValueError, RuntimeError), match="read-only"):
        ndimage.uniform_filter(scrambled(7, 9), 3, output=x)
    with pytest.raises(ValueError, match="read-only"):
        xarray.DataArray(x).values[0] = 5
    with pytest.raises((TypeError, ValueError)):
        numpy.nditer(x, op_flags=["readwrite"])
    assert_same(x, scrambled(7, 9))


def test_dlpack_shares_or_is_read_only():
    x = grid(granum, 7, 9)
    shared = granum.layout(x).replicated and x.device == "cpu"
    exported = numpy.from_dlpack(x, device="cpu")
    assert_same(exported, scrambled(7, 9), on_host=True)
    assert exported.flags.writeable == shared
    numpy.from_dlpack(x, device="cpu", copy=True)[...] = 0
    assert_same(x, scrambled(7, 9))
    if shared:
        exported[...] = 3
        assert (x == 3).all()
    else:
        with pytest.raises(BufferError):
            x.__dlpack__(dl_device=(1, 0))  # the first version of DLPack cannot say "read-only"


@pytest.mark.parametrize("make", [numpy.random.default_rng, numpy.random.RandomState])
def test_numpys_shuffle_loses_nothing(make):
    rows, line, expected = grid(granum, 6, 2), grid(granum, 6), scrambled(6)
    with warnings.catch_warnings(action="ignore"), pytest.raises(TypeError, match="lose rows"):
        make(0).shuffle(rows)
    make(0).shuffle(line)
    make(0).shuffle(expected)
    assert_same([rows, line], [scrambled(6, 2), expected])
    assert_same(make(1).permutation(line), make(1).permutation(expected), on_host=True)
    assert_same(make(1).permutation(rows), make(1).permutation(scrambled(6, 2)), on_host=True)


def test_libraries_still_read_arrays():
    pandas = pytest.importorskip("pandas")
    from scipy import cluster, fft, integrate, interpolate, linalg, ndimage, optimize, signal, spatial, stats

    def program(xp):
        a, t, y = grid(xp, 6, 6), xp.arange(20.0), grid(xp, 20)
        return [
            linalg.lu_factor(a)[0], linalg.expm(a / 100), linalg.solve(a, a[0], overwrite_a=True), fft.dct(y),
            signal.lfilter([1, 2], [1, 0.5], y), signal.sosfilt(signal.butter(2, 0.3, output="sos"), y),
            signal.find_peaks(y)[0], ndimage.median_filter(a, 3), ndimage.label(a > 50)[0], stats.rankdata(y),
            interpolate.CubicSpline(t, y)(t / 2), interpolate.make_interp_spline(t, y)(t / 2),
            interpolate.RegularGridInterpolator((t[:6], t[:6]), numpy.asarray(a))(a[:, :2] / 20),
            integrate.simpson(y, x=t),
            spatial.KDTree(a).query(a[:2])[1], spatial.distance.pdist(a), cluster.hierarchy.linkage(a),
            optimize.curve_fit(lambda t, k: k * t, t, y)[0], optimize.minimize(lambda p: (p**2).sum(), a[0]).success,
            pandas.DataFrame(a).rolling(2).mean().to_numpy(), pandas.Series(y).rank().to_numpy(),
        ]  # fmt: skip

    for ours, numpys in zip(program(granum), program(numpy), strict=True):
        numpy.testing.assert_allclose(numpy.asarray(ours), numpys, rtol=1e-7)


def test_imported_memory_is_shared_or_read_only():
    shared = granum.comm.size == 1 and granum.ones(1).device == "cpu"
    for convert in (granum.from_dlpack, granum.frombuffer):
        values = scrambled(40)
        x = convert(values)
        assert_same(x, values)
        assert x.flags.writeable == shared
        if shared:
            x += 1
            assert_same(values, scrambled(40) + 1, on_host=True)
    granum.from_dlpack(values, copy=True)[0] = 1


@pytest.mark.backend("openmp")
def test_a_write_to_the_shard_of_a_reshape_is_not_lost():
    line = grid(granum, 77)
    square = line.reshape(7, 11)
    if (shard := square.local).flags.writeable:
        shard[...] = 1
        assert (line == 1).all()
    else:
        assert granum.comm.size > 1
    alone = grid(granum, 77).reshape(7, 11)
    alone[1:].local[...] = 2
    assert (alone[1:] == 2).all() and (alone.ravel()[11:] == 2).all()


@pytest.mark.ranks(2, 3)
def test_a_shard_that_cannot_be_locked_is_refused(monkeypatch):
    line = granum.arange(77.0 * 701)
    turned = line.reshape(701, 77)
    granum.sync()
    monkeypatch.setattr(type(context().space), "on_host", False)
    with pytest.raises(BufferError, match="would not reach"):
        _ = turned.local


@pytest.mark.parametrize("size", [6, 40_000])
def test_a_masked_array_does_not_go_on_with_old_values(size):
    x = granum.arange(float(size))
    makers = [granum.ma.array, granum.ma.masked_array, numpy.ma.asarray, lambda a: a.view(numpy.ma.MaskedArray)]
    uses = [lambda m: m[0], lambda m: m.sum(), lambda m: m + 1, lambda m: m.copy(), lambda m: m.filled(), numpy.sin]
    for make in makers:
        masked, kept, old = make(x), granum.ma.array(x, copy=True), numpy.asarray(x)
        assert (x * 2).sum() == 2 * masked.sum()
        x[0] += 1
        for use in uses:
            with pytest.raises(ValueError, match="written to since"):
                use(masked)
        assert kept[0] == numpy.ma.array(old)[0] == x[0] - 1
