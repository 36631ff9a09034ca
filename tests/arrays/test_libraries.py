"""Granum's arrays among those of pandas, xarray, SciPy, Zarr, h5py and netCDF4, with NumPy's in their place."""

import warnings
from unittest.mock import Mock

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum import _adapters
from granum._adapters import xarray as adapter
from granum._core import gathers
from granum.runtime.algorithms.moving import MOVING_SUMS
from support import assert_same, grid, scrambled

pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
sparse, zarr = pytest.importorskip("scipy.sparse"), pytest.importorskip("zarr")
pytestmark = [
    pytest.mark.usefixtures("without_kernels"),
    pytest.mark.ranks(1, 3),
    pytest.mark.filterwarnings("ignore:numpy.ndarray size changed"),
]


def assert_alike(ours, numpys):
    """Of the same class, with the same labels and values."""
    if isinstance(numpys, list | tuple):
        for pair in zip(ours, numpys, strict=True):
            assert_alike(*pair)
    elif isinstance(numpys, pandas.Series | pandas.DataFrame):
        series = isinstance(numpys, pandas.Series)
        (pandas.testing.assert_series_equal if series else pandas.testing.assert_frame_equal)(ours, numpys)
    elif isinstance(numpys, xarray.DataArray):
        assert ours.dtype == numpys.dtype
        held = ours.data.to_numpy() if isinstance(ours.data, granum.ndarray) else ours.data
        xarray.testing.assert_allclose(ours.copy(data=held), numpys)
    elif sparse.issparse(numpys):
        assert_same(ours.toarray(), numpys.toarray(), on_host=True)
    else:
        numpy.testing.assert_array_equal(numpy.asarray(ours), numpys, strict=True)


def series():
    return pandas.Series([1.0, numpy.nan, 3.0, 0.5], list("abcd"), name="s")


def frame():
    return pandas.DataFrame({"p": [1.0, 2, 3, 4], "q": [4.0, numpy.nan, 2, 1]})


def test_pandas_keeps_its_labels_and_its_rules_for_nan():
    def program(xp):
        s, table, v, m = series(), frame(), grid(xp, 4), grid(xp, 4, 2)
        names = ("mean", "sum", "max", "std", "argmax", "cumsum", "round", "sin", "isnan", "flip", "fix")
        results = [getattr(xp, name)(s) for name in names]
        results += [xp.mean(table, axis=1), xp.clip(s, 1, 2), xp.repeat(s, 2), xp.maximum(s, v), xp.add(m, table)]
        results += [xp.maximum.accumulate(s), numpy.hypot(s, v), v + s, s + v, v > s, v == s, v.max() * s]
        return [*results, m * table, table - m, v @ table, *divmod(v, s), xp.where(v > 30, s, 0)]

    assert_alike(program(granum), program(numpy))


def test_pandas_takes_masks_scalars_and_arrays():
    def program(xp):
        s, table, v = series(), frame(), xp.asarray([1.0, 2, 9, 4])
        mask, (top, total, *ends) = v > 2, (v.argmax(), v.sum(), v.min(), v.max())
        if v.device == "gpu":  # there they are still on the device
            top, total, ends = int(top), float(total), list(map(float, ends))
        results = [s[mask], s.iloc[mask], table[mask], table.loc[mask, "p"], table.groupby(mask).sum(), s.where(mask)]
        results += [table.iloc[top], table["p"][top], table.iloc[:top], table.assign(r=v, t=total), pandas.unique(v)]
        s[mask] = 0
        s += v
        return [*results, s, pandas.DataFrame(grid(xp, 4, 2)), pandas.Series(ends)]

    assert_alike(program(granum), program(numpy))


def cube(xp):
    values = scrambled(70, 4, 5)
    values[5, 3], values[:, 0, 0] = numpy.nan, numpy.nan
    labels = {"time": xarray.date_range("2001-01-01", periods=70), "y": [3.0, 5, 7, 9], "x": range(5)}
    return xarray.DataArray(xp.asarray(values), labels, name="t")


@pytest.fixture
def no_gather(configure, monkeypatch):
    """Any gather of more than a few elements is an error."""
    configure(shard_min=0, gather="error")
    monkeypatch.setattr(gathers, "LARGE", 800)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_xarray_stays_sharded(no_gather):
    def program(xp):
        d = cube(xp)
        months, filled = d.groupby("time.month"), d.fillna(0)
        results = [d * d.y - d.mean("time"), d.data * d, xp.sqrt(d), xp.clip(d, 5, 50), xp.max(d, axis=1)]
        results += [d.std("time"), d.rolling(time=5, center=True).mean(), months - months.mean(), d.idxmax("y")]
        return [*results, filled.isel(time=filled.argmax("time")), d.isel(x=xp.arange(5) > 2), d.where(d.data > 50)]

    ours = program(granum)
    assert all(type(result.data) is granum.ndarray for result in ours)
    assert granum.comm.size == 1 or not any(granum.layout(result.data).replicated for result in ours)
    assert_alike(ours, program(numpy))
    assert_alike(cube(granum).idxmax("time"), cube(numpy).idxmax("time"))
    named = [cube(xp).fillna(0).assign_coords(x=list("abcde")).isel(time=slice(4)) for xp in (granum, numpy)]
    assert (named[0].idxmin("x").values == named[1].idxmin("x").values).all()
    assert isinstance(granum.erf(cube(granum)).data, granum.ndarray)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rolling_without_xarrays_large_temporaries(no_gather, monkeypatch):
    monkeypatch.setattr(adapter, "SMALLEST_IN_ONE_PASS", 0)
    monkeypatch.setattr(MOVING_SUMS, "function", passes := Mock(wraps=MOVING_SUMS.function))
    values = numpy.random.default_rng(0).uniform(1, 2, (23, 3, 521))
    values[3:9, 0], values[11, 1, ::2], values[12, 1, ::3], values[2, 2] = numpy.nan, numpy.inf, -numpy.inf, 1e30

    def program(xp):
        results = []
        for dtype in ("f8", "f4"):
            data = values.astype(dtype) if xp is numpy else xp.asarray(values.astype(dtype), split=1)
            d = xarray.DataArray(data, dims=("t", "y", "x"), name="heat", attrs={"units": "K"})
            for length, center, least in (
                (1, False, None),
                (4, True, 1),
                (5, True, 3),
                (5, False, None),
                (23, True, 9),
            ):
                rolling = d.rolling(t=length, center=center, min_periods=least)
                results += [rolling.mean(), rolling.sum(keep_attrs=False)]
        results += [d.rolling(x=7).mean(), d[::-2].T.rolling(t=3).sum(), d.rolling(y=2).mean(), d.rolling(t=2).max()]
        return [*results, d.to_dataset().rolling(t=3).mean()["heat"], d.rolling(t=30, min_periods=2).sum()]

    for ours, theirs in zip(program(granum), program(numpy)):
        assert (ours.name, ours.attrs, ours.dims, ours.dtype) == (theirs.name, theirs.attrs, theirs.dims, theirs.dtype)
        numpy.testing.assert_allclose(ours.data.to_numpy(), theirs.data, rtol=10 * numpy.finfo(ours.dtype).eps)
    in_one_pass = granum.zeros(1).device == "cpu"
    assert passes.call_count >= 23 if in_one_pass else not passes.called


def test_a_patch_that_no_longer_applies_says_so(monkeypatch):
    monkeypatch.delattr(xarray.Variable, "_validate_indexers")
    monkeypatch.setitem(_adapters._ADAPTERS, "xarray", {adapter.adapt_masks: "masks fail", (later := Mock()): ""})
    with pytest.warns(RuntimeWarning, match="release of xarray, so masks fail.*_validate_indexers"):
        _adapters._adapt("xarray")
    assert later.called


def test_asarray_looks_inside_a_data_array(no_gather):
    d = cube(granum)
    assert granum.asarray(d) is d.data
    assert not granum.shares_memory(granum.array(d), d.data)
    assert_same(granum.concatenate([d, d]).to_numpy(), numpy.concatenate([cube(numpy)] * 2), on_host=True)


def test_sparse_matrices_and_zarr_take_arrays():
    def program(xp):
        v, matrix = grid(xp, 4), sparse.csr_array(numpy.triu(scrambled(4, 4)))
        results = [v @ matrix, matrix @ v, v * matrix, v + matrix, matrix - v, v.max() * matrix, matrix[v > 30]]
        stored = zarr.zeros(4, chunks=3)
        stored[:] = v
        return [*results, sparse.csr_array(grid(xp, 4, 2)), zarr.create_array({}, data=v)[:], stored[:]]

    assert_alike(program(granum), program(numpy))


def test_masked_arrays_keep_their_gaps():
    whole, gaps = numpy.ma.array([1.0, 2.0]), numpy.ma.array([1.0, 2.0], mask=[0, 1])
    x = granum.ones(2)
    x += whole
    assert (granum.mean(whole), granum.mean(gaps), (x + gaps).tolist()) == (1.5, 1, [3, None])
    with pytest.raises(TypeError, match="has gaps"):
        x[...] = gaps


def test_errors_name_the_class():
    for mistake in (hash, lambda x: x.no_such_thing, lambda x: x(), lambda x: round(x)):
        with pytest.raises((TypeError, AttributeError), match=r"granum\.ndarray"):
            mistake(granum.ones(2))
    assert repr(granum.ndarray) == "<class 'granum.ndarray'>"


class Source:
    """Counts how often each element is read."""

    def __init__(self, values, chunks):
        self.values, self.shape, self.dtype, self.chunks = values, values.shape, values.dtype, chunks
        self.reads = numpy.zeros(values.shape, int)

    def __getitem__(self, index):
        self.reads[index] += 1
        return self.values[index]


@pytest.mark.parametrize(("chunks", "split"), [(None, None), ((1, 40), None), ((2, 3), 1)])
def test_asarray_reads_this_ranks_part_alone(folder, configure, chunks, split):
    configure(shard_min=0)
    source = Source(scrambled(7, 40, dtype=">f4"), chunks)
    x = granum.asarray(source, split=split)
    own = numpy.zeros(x.shape, int)
    own[x.local_slices] = 1
    assert_same(source.reads, own, on_host=True)
    assert not 1 < granum.comm.size <= 7 or granum.layout(x).split == ((0,) if chunks == (1, 40) else (1,))
    assert_same(x, scrambled(7, 40, dtype="f4"))


def test_asarray_of_the_libraries_sources(folder):
    h5py, netcdf = pytest.importorskip("h5py"), pytest.importorskip("netCDF4")
    values = scrambled(7, 9)

    def write():
        numpy.save(folder / "x.npy", values)
        zarr.create_array(folder / "x.zarr", data=values, chunks=(4, 5))
        with netcdf.Dataset(folder / "x.nc", "w") as file:
            file.createDimension("y", 7), file.createDimension("x", 9)
            file.createVariable("plain", "f8", ("y", "x"), chunksizes=(2, 9))[:] = values
            file.createVariable("gaps", "f8", ("y", "x"))[:6] = values[:6]
            packed = file.createVariable("packed", "i2", ("y", "x"))
            packed.scale_factor = 0.25
            packed[:] = values / 4

    on_first_rank(write)
    with netcdf.Dataset(folder / "x.nc") as file:
        assert_same([granum.asarray(file["plain"]), granum.asarray(file["packed"])], [values, values / 4])
        with pytest.raises(TypeError, match="has gaps"):
            granum.asarray(file["gaps"])
    with h5py.File(folder / "x.nc") as file:
        assert_same(granum.asarray(file["plain"], "i4"), values.astype("i4"))
    assert_same(granum.asarray(zarr.open(folder / "x.zarr", mode="r")), values)
    assert_same(granum.asarray(numpy.load(folder / "x.npy", mmap_mode="r"), split=1), values)


@pytest.mark.ranks(3)
def test_no_gather_goes_unseen(no_gather, configure):
    from scipy import stats

    x = grid(granum, 200)
    converters = [stats.rankdata, pandas.Series, numpy.asarray, numpy.from_dlpack, lambda x: xarray.DataArray(x).values]
    for convert in converters:
        with pytest.raises(granum.GatherError, match=rf"shape \(200,\) .* MiB on each of {granum.comm.size} ranks"):
            convert(x)
    assert x.to_numpy().shape == (200,) and numpy.asarray(x[:9]).shape == (9,)
    assert numpy.asarray(granum.resplit(x, ())).shape == (200,)
    for mode, lines in [("allow", 0), ("warn", 2)]:
        configure(gather=mode)
        with warnings.catch_warnings(record=True, action="always") as caught:
            for _ in range(2):
                pandas.Series(x)
                numpy.asarray(x)
        assert [(w.category, w.filename) for w in caught] == [(granum.GatherWarning, __file__)] * lines * (
            granum.comm.rank == 0
        )
    with warnings.catch_warnings(action="error"), pytest.raises(granum.GatherWarning, match="pandas turns"):
        pandas.Series(x)
