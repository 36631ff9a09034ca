"""Zarr stores and NetCDF files, against those libraries' own readers and writers."""

import collections
import fcntl
import itertools
import os
import shutil

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum._io import zarr as writer
from granum.runtime.algorithms import chunks, storage
from support import assert_same, scrambled

zarr, xarray = pytest.importorskip("zarr"), pytest.importorskip("xarray")
pytestmark = [
    pytest.mark.ranks(1, 3, 4),
    pytest.mark.filterwarnings(
        "ignore:Consolidated metadata", "ignore:The data type", "ignore:numpy.ndarray size changed"
    ),
]


@pytest.fixture
def roomy(folder, monkeypatch):
    """Every chunk is a file, so most tests keep them few."""
    monkeypatch.setattr(storage, "SLAB_BYTES", 4000)
    return folder


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((7, 9), {}),
        ((7, 9), {"chunks": (3, 4)}),
        ((7, 9), {"chunks": (1, 20), "zarr_format": 2}),
        ((7, 9), {"chunks": (2, 2), "shards": (4, 6)}),
        ((7, 9), {"shards": (4, 6)}),
        ((), {}),
        ((0, 3), {}),
    ],
)
def test_each_chunk_is_written_whole_by_one_rank(folder, monkeypatch, shape, options):
    values, written, store = scrambled(*shape) + 1, [], writer._store

    def watched(target, place, unit, box, part):
        assert all(s.start % size == 0 and (s.stop % size == 0 or s.stop == n) for s, size, n in zip(box, unit, shape))
        written.extend(itertools.product(*chunks.covering(box, unit)))
        store(target, place, unit, box, part)

    monkeypatch.setattr(writer, "_store", watched)
    granum.save_zarr(folder / "x.zarr", granum.resplit(values.T, None).T, **options)
    everyone = granum.comm.allgather(written)
    assert set(collections.Counter(itertools.chain(*everyone)).values()) <= {1}
    assert shape != (7, 9) or "shards" in options or all(everyone) or granum.comm.size > 4
    assert_same(zarr.open(folder / "x.zarr")[...], numpy.asarray(values), on_host=True)
    assert_same(granum.load_zarr(folder / "x.zarr"), numpy.asarray(values))


@pytest.mark.parametrize("options", [{}, {"shards": (4, 9)}, {"zarr_format": 2}, {"compressors": None}])
def test_chunks_of_fill_values(folder, options):
    granum.save_zarr(folder / "x", granum.zeros((7, 9)), chunks=(2, 9), **options)
    assert_same(granum.load_zarr(folder / "x"), numpy.zeros((7, 9)))
    assert bool(zarr.open(folder / "x").compressors) == ("compressors" not in options)


def test_groups_and_replacing(roomy):
    arrays = {"a/b": scrambled(7, 9), "flags": scrambled(40, dtype="?"), "z": scrambled(5, 3, dtype="c8")}
    granum.save_zarr(roomy / "x", [1, 2])
    granum.save_zarr(roomy / "x", arrays)
    with pytest.raises(ValueError):
        granum.save_zarr(roomy / "x", arrays, chunks=(2, 2))
    with pytest.raises(ValueError, match="positive"):
        granum.save_zarr(roomy / "x", [1], chunks=(0,))
    with pytest.raises(FileExistsError):
        granum.save_zarr(roomy, [1])
    assert_same({name: granum.load_zarr(roomy / "x", name) for name in arrays}, arrays)
    granum.comm.Barrier()
    assert os.listdir(roomy) == ["x"]
    for path, name, error in [("x", "c", KeyError), ("x", "a", ValueError), ("", "", ValueError), ("y", "", OSError)]:
        with pytest.raises(error):
            granum.load_zarr(roomy / path, name)


def test_a_failure_on_one_rank_keeps_the_old_store(roomy, monkeypatch):
    def failing(*_):
        if granum.comm.rank == granum.comm.size - 1:
            raise OSError(28, "No space left on device")

    granum.save_zarr(roomy / "x", [1, 2])
    monkeypatch.setattr(writer, "_store", failing)
    with pytest.raises(OSError, match="No space"):
        granum.save_zarr(roomy / "x", scrambled(24), chunks=(2,))
    assert granum.load_zarr(roomy / "x").tolist() == [1, 2]
    assert os.listdir(roomy) == ["x"]


def test_a_damaged_chunk_raises_on_every_rank(roomy):
    granum.save_zarr(roomy / "x", scrambled(8, 9), chunks=(2, 9))
    whole = (roomy / "x/c/3/0").read_bytes()
    for damaged in (b"no chunk", whole[:-9], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        granum.comm.Barrier()
        on_first_rank((roomy / "x/c/3/0").write_bytes, damaged)
        with pytest.raises(ValueError, match="not a whole Zarr store"):
            granum.load_zarr(roomy / "x")
    on_first_rank((roomy / "x/zarr.json").write_text, "{")
    with pytest.raises(ValueError, match="not a whole Zarr store"):
        granum.load_zarr(roomy / "x")


def weather():
    values = scrambled(12, 5, 7) / 4
    values[3, 1:3] = numpy.nan
    coordinates = {"time": xarray.date_range("2001-01-30", periods=12), "lat": numpy.linspace(-60, 60, 5)}
    coordinates |= {"area": (("lat", "lon"), scrambled(5, 7)), "height": 2.0}
    variables = {"t": (("time", "lat", "lon"), values, {"units": "K", "range": numpy.array([0, 25])})}
    variables |= {"land": (("lat", "lon"), scrambled(5, 7, dtype="i4")), "crs": 3, "band": ("lat", list("abcde"))}
    return xarray.Dataset(variables, coordinates, {"title": "été"})


def on_host(dataset):
    return dataset.copy(data={name: numpy.asarray(value.data) for name, value in dataset.data_vars.items()})


PACKED = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 10.0, "_FillValue": -999}


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_64BIT", "zarr2", "zarr3"])
def test_datasets_open_decoded_and_sharded(roomy, configure, kind):
    pytest.importorskip("netCDF4")
    configure(shard_min=0)
    if kind.startswith("zarr"):
        encoding = {"t": PACKED | {"chunks": (3, 5, 7)}}
        on_first_rank(weather().to_zarr, roomy / "in", zarr_format=int(kind[-1]), encoding=encoding)
    else:
        encoding = {"t": PACKED | ({"zlib": True, "chunksizes": (3, 5, 7)} if kind == "NETCDF4" else {})}
        on_first_rank(weather().to_netcdf, roomy / "in", format=kind, encoding=encoding)
    opened, several = granum.open_dataset(roomy / "in"), granum.comm.size > 1
    with xarray.open_dataset(roomy / "in", engine="zarr" if kind.startswith("zarr") else None) as theirs:
        xarray.testing.assert_identical(on_host(opened), theirs)
        selection = granum.open_dataset(theirs.t.isel(time=slice(2, 9)), split="lon")
    assert_same(opened.t.data, weather().t.data)
    assert type(opened.t.data) is type(opened.land.data) is granum.ndarray and type(opened.area.data) is numpy.ndarray
    assert granum.layout(opened.t.data).replicated != several
    assert granum.layout(selection.data).split == (2,) * several
    assert_same(selection.data, weather().t.data[2:9])
    by_latitude = granum.open_dataset(roomy / "in", split="lat")
    assert [granum.layout(by_latitude[name].data).split for name in ("t", "land")] == [(1,) * several, (0,) * several]


def test_datasets_are_saved_with_their_labels(roomy):
    sharded = granum.open_dataset(weather(), split="lat")
    granum.save_zarr(roomy / "all", sharded, chunks={"time": 6})
    granum.save_zarr(roomy / "one", sharded.t)
    with xarray.open_zarr(roomy / "all", chunks=None) as stored, xarray.open_zarr(roomy / "one", chunks=None) as one:
        xarray.testing.assert_identical(stored, weather())
        xarray.testing.assert_identical(one.t, weather().t)
        assert stored.t.encoding["chunks"][0] == 6
    with pytest.raises(ValueError, match="'depth'"):
        granum.save_zarr(roomy / "all", sharded, chunks={"depth": 6})
    with pytest.raises(ValueError, match="needs a name"):
        granum.save_zarr(roomy / "one", sharded.t.rename(None))


def test_bad_datasets_raise_on_every_rank(roomy):
    pytest.importorskip("netCDF4")

    def prepare():
        for kind in ("NETCDF4", "NETCDF3_CLASSIC"):
            weather().to_netcdf(roomy / kind, format=kind)
            os.truncate(roomy / kind, (roomy / kind).stat().st_size // 2)
        weather().to_netcdf(roomy / "whole")
        (roomy / "text").write_text("no dataset in here")
        (roomy / "empty").touch()
        (roomy / "folder").mkdir()

    on_first_rank(prepare)
    last = granum.comm.rank == granum.comm.size - 1
    errors = dict.fromkeys(("NETCDF4", "NETCDF3_CLASSIC", "text", "folder"), ValueError)
    for name, error in (errors | {"empty": EOFError, "absent": FileNotFoundError}).items():
        with pytest.raises(error):
            granum.open_dataset(roomy / (name if last else "whole"))
    with pytest.raises(ValueError, match="no dimension 'depth'"):
        granum.open_dataset(roomy / "whole", split="depth")


def test_sliding_windows_and_broadcasts_are_saved(roomy):
    pytest.importorskip("h5py")

    def views(xp):
        x = xp.asarray(scrambled(9, 4))
        return [xp.lib.stride_tricks.sliding_window_view(x, 3, 0), xp.broadcast_to(x[0], (5, 4)), xp.diagonal(x)]

    for ours, wanted in zip(views(granum), views(numpy)):
        granum.save_zarr(roomy / "x", ours)
        granum.checkpoint.save(roomy / "run", {"u": ours})
        granum.save_hdf5(roomy / "x.h5", {"u": ours})
        loaded = [granum.load_zarr(roomy / "x"), granum.checkpoint.load(roomy / "run")["u"]]
        assert_same([*loaded, granum.load_hdf5(roomy / "x.h5", "u")], [wanted] * 3)


def files_in(folder):
    granum.comm.Barrier()
    found = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    granum.comm.Barrier()
    return found


def opened(path):
    with xarray.open_zarr(path, chunks=None, consolidated=True) as stored:
        dataset = stored.load()
    granum.comm.Barrier()
    return dataset


@pytest.mark.ranks(3)
@pytest.mark.parametrize("version", [2, 3])
def test_a_save_keeps_what_it_does_not_name(roomy, version):
    path, notes = roomy / "x", ["notes.txt", "g/u/notes.txt"]

    def prepare():
        group = zarr.create_group(path, zarr_format=version, attributes={"title": "run"})
        for name in ("seen", "g/seen", "g/u"):
            group.create_array(name, data=scrambled(6), chunks=(1,))
        zarr.consolidate_metadata(path)
        for name in notes:
            (path / name).write_text("mine")

    on_first_rank(prepare)
    granum.save_zarr(path, {"g/u": scrambled(7, 9), "new": [1]})
    granum.save_zarr(path / "g/seen", scrambled(3, 4))
    before = files_in(roomy)
    for target, data, options in [
        (path, {"other": [1]}, {"overwrite": False}),
        (path / "seen", [1], {"overwrite": False}),
        (path, [1], {}),
        (path, {"g": [1]}, {}),
        (path, {"seen/below": [1]}, {}),
        (path / "seen/below", [1], {}),
        (path, {"notes.txt": [1]}, {}),
        (path, {"../outside": [1]}, {}),
        (path, {"other": [1]}, {"zarr_format": 5 - version}),
    ]:
        with pytest.raises((FileExistsError, NotADirectoryError, ValueError)):
            granum.save_zarr(target, data, **options)
    assert files_in(roomy) == before and all(before[path / name] == b"mine" for name in notes)
    group = zarr.open_consolidated(path, mode="r")
    wanted = {"seen": scrambled(6), "g/seen": scrambled(3, 4), "g/u": scrambled(7, 9), "new": numpy.array([1])}
    assert_same({name: group[name][...] for name in wanted}, wanted, on_host=True)
    assert group.attrs.asdict() == {"title": "run"} and not (path / "g/u/5").exists()


@pytest.mark.ranks(3)
@pytest.mark.parametrize("version", [2, 3])
def test_a_labelled_store_stays_one_that_xarray_reads(roomy, version):
    path, wanted = roomy / "x", weather()
    sharded = granum.open_dataset(wanted, split="lat")
    granum.save_zarr(path, sharded, zarr_format=version)
    granum.save_zarr(path / "land", granum.resplit(sharded.land.data * 0, 1))
    granum.save_zarr(path, {"warmer": sharded.t + 1})
    for data, message in [
        ({"plain": [1, 2]}, "names of axes"),
        (sharded.t.isel(lon=slice(3)), "along 'lon'"),
        (sharded.t.assign_coords(lat=sharded.lat + 1), "other values of 'lat'"),
    ]:
        with pytest.raises(ValueError, match=message):
            granum.save_zarr(path, data)
    xarray.testing.assert_identical(opened(path), wanted.assign(land=wanted.land * 0, warmer=wanted.t + 1))


@pytest.mark.ranks(3)
@pytest.mark.parametrize("version", [2, 3])
def test_labels_are_encoded_as_xarray_encodes_them(roomy, version):
    data = weather().assign(flag=("lat", numpy.arange(5) > 2), z=("lat", numpy.arange(5) * 1j))
    data.t.attrs |= {"_FillValue": float(data.t[0, 0, 0]), "peak": numpy.float32(2), "gap": numpy.nan}
    data.land.attrs |= {"_FillValue": 7, "flag_values": numpy.array([1, 2], "i1")}
    data.z.encoding["grid_mapping"] = "crs"
    sharded = granum.open_dataset(data)
    sharded.coords["area"] = data.area.dims, granum.asarray(data.area.data)
    granum.save_zarr(roomy / "ours", sharded, zarr_format=version, shards={"lat": 4} if version == 3 else None)
    on_first_rank(data.to_zarr, roomy / "theirs", zarr_format=version)
    xarray.testing.assert_identical(opened(roomy / "ours"), opened(roomy / "theirs"))
    xarray.testing.assert_identical(on_host(granum.open_dataset(roomy / "ours")), opened(roomy / "theirs"))


@pytest.mark.ranks(3)
def test_stores_that_are_no_folder(roomy):
    granum.save_zarr(roomy / "x", granum.open_dataset(weather()))
    on_first_rank(shutil.make_archive, roomy / "x", "zip", roomy / "x")
    memory = zarr.storage.MemoryStore()
    weather().to_zarr(memory)
    for source in (roomy / "x.zip", memory, zarr.storage.LocalStore(roomy / "x")):
        assert_same([granum.load_zarr(source, "t"), granum.open_dataset(source).t.data], [weather().t.data] * 2)
    assert_same(granum.load_zarr(zarr.open(memory), "land"), weather().land.data)
    assert granum.load_zarr(memory, "band").tolist() == list("abcde")


def test_chunks_of_several_sizes():
    class Rectilinear:
        shape, dtype, __getitem__ = (7, 9), numpy.dtype(float), scrambled(7, 9).__getitem__

        @property
        def chunks(self):
            raise NotImplementedError

    assert_same(granum.asarray(Rectilinear()), scrambled(7, 9))


@pytest.mark.ranks(1)
@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("record_types", [[], ["i2"], ["i1", "f4"]])
def test_a_classic_file_that_lacks_one_byte(folder, kind, record_types):
    netcdf, path = pytest.importorskip("netCDF4"), folder / "x.nc"
    with netcdf.Dataset(path, "w", format=kind) as file:
        file.history, _, _ = "x" * 801, file.createDimension("t", None), file.createDimension("x", 3)
        (last := file.createVariable("fixed", "f8", ("x",)))[:] = 1
        last.range = numpy.array([1, 2, 3], "i2")
        for dtype in record_types:
            (last := file.createVariable(dtype, dtype, ("t", "x")))[:] = numpy.ones((4, 3))
        name = last.name
    assert granum.open_dataset(path)[name].data.min() == 1
    os.truncate(path, path.stat().st_size - 1)
    with netcdf.Dataset(path) as file, xarray.open_dataset(path) as lazy:
        for read, source in [(granum.open_dataset, path), (granum.open_dataset, lazy), (granum.asarray, file[name])]:
            with pytest.raises(ValueError, match="truncated"):
                read(source)


def test_netcdf_that_cannot_be_locked(roomy):
    pytest.importorskip("netCDF4")
    on_first_rank(weather().to_netcdf, roomy / "x.nc", group="g")
    with (roomy / "x.nc").open() as holder:
        on_first_rank(fcntl.flock, holder, fcntl.LOCK_EX)  # so that HDF5's own lock fails
        xarray.testing.assert_identical(on_host(granum.open_dataset(roomy / "x.nc", group="g")), weather())
        granum.comm.Barrier()


@pytest.mark.ranks(1, 3)
def test_xarrays_own_writers_write_once(roomy):
    pytest.importorskip("netCDF4")
    wanted = weather().drop_vars("band")
    sharded = granum.open_dataset(wanted, split="lat")
    sharded.isel(time=slice(5)).to_zarr(roomy / "x.zarr")
    sharded[["t"]].isel(time=slice(5, None)).to_zarr(store=roomy / "x.zarr", append_dim="time")
    xarray.testing.assert_equal(opened(roomy / "x.zarr"), wanted)
    sharded.t.to_netcdf(roomy / "one.nc")
    sharded.to_netcdf(roomy / f"{granum.comm.rank}.nc")
    xarray.DataTree.from_dict({"g": sharded}).to_netcdf(roomy / "tree.nc")
    xarray.save_mfdataset([sharded], [roomy / "many.nc"])
    for name, group in [("one", None), (granum.comm.rank, None), ("tree", "g"), ("many", None)]:
        xarray.testing.assert_identical(xarray.load_dataset(roomy / f"{name}.nc", group=group).t, wanted.t)
    assert type(sharded.t.data) is granum.ndarray
    if granum.comm.size > 1:
        with pytest.raises(TypeError, match="to a name"):
            sharded.to_zarr(zarr.storage.LocalStore(roomy / "y.zarr"))
        with pytest.raises(ValueError, match="other options"):
            sharded.to_netcdf(roomy / "y.nc", group=f"g{granum.comm.rank}")
