"""Zarr stores and NetCDF files, against those libraries' own readers and writers."""

import collections
import itertools
import os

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
    def views(xp):
        x = xp.asarray(scrambled(9, 4))
        return [xp.lib.stride_tricks.sliding_window_view(x, 3, 0), xp.broadcast_to(x[0], (5, 4)), xp.diagonal(x)]

    for ours, wanted in zip(views(granum), views(numpy)):
        granum.save_zarr(roomy / "x", ours)
        granum.checkpoint.save(roomy / "run", {"u": ours})
        granum.save_hdf5(roomy / "x.h5", {"u": ours})
        loaded = [granum.load_zarr(roomy / "x"), granum.checkpoint.load(roomy / "run")["u"]]
        assert_same([*loaded, granum.load_hdf5(roomy / "x.h5", "u")], [wanted] * 3)
