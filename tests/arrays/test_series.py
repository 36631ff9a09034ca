"""Series and `save_netcdf`, against the readers of h5py, xarray and, where it is installed, VTK."""

import errno
import itertools
import os
import shutil
import threading
from importlib.util import find_spec
from xml.etree import ElementTree

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum._io.series import hdf5_plan, zarr
from granum.runtime.algorithms import storage
from readers import as_vtk_sees, frames_in
from support import DTYPES, assert_same, counting, scrambled

h5py, xarray = pytest.importorskip("h5py"), pytest.importorskip("xarray")
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
NEEDS_NETCDF = pytest.mark.skipif(find_spec("netCDF4") is None, reason="needs netCDF4")
NC = pytest.param(".nc", marks=NEEDS_NETCDF)
FORMATS = pytest.mark.parametrize("suffix", [".h5", NC, ".zarr"])
U = scrambled(7, 5)


@pytest.fixture(autouse=True)
def few_rounds(folder, monkeypatch):
    """A round of MPI-IO is slow where ranks share a core."""
    monkeypatch.setattr(storage, "SLAB_BYTES", 1 << 20)


def write(path, times, offset=0, **options):
    with granum.series(path, **options) as out:
        for time in times:
            out.append(time, u=granum.asarray(U + time + offset), energy=time * 2.0)
    return out


def assert_holds(path, times, offsets=0):
    """On the last rank, so that the others' parts must have reached the file."""
    granum.comm.Barrier()
    if granum.comm.rank == granum.comm.size - 1:
        times = numpy.array(times, float)
        wanted = {"time": times, "u": U + (times + offsets)[:, None, None], "energy": times * 2}
        found = frames_in(path)
        assert_same({name: found[name] for name in wanted}, wanted, on_host=True)
    granum.comm.Barrier()


@pytest.mark.ranks(3)
@FORMATS
@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("FUZZ_SEEDS", "0:1").split(":"))))
def test_random_series(folder, monkeypatch, suffix, seed):
    """Any dtypes, shapes, views and cuts, with restarts, and in chunks far smaller than a frame."""
    monkeypatch.setattr(hdf5_plan, "LARGEST_CHUNK", 64)
    monkeypatch.setattr(storage, "SLAB_BYTES", 800)
    monkeypatch.setattr(zarr, "_SHARED_CHUNK_BYTES", 40)
    rng, path, kept = numpy.random.default_rng([seed, granum.comm.size]), folder / f"run{suffix}", []
    shapes = [tuple(rng.integers(1, 6, ndim).tolist()) for ndim in (0, rng.integers(1, 3), 3)]
    dtypes = rng.permutation(len(DTYPES))

    def field(number, shape):
        values = scrambled(*shape[::-1], dtype=DTYPES[dtypes[number]], seed=rng.integers(99))
        return granum.asarray(values, split=int(rng.integers(len(shape))) if shape else None).T, values.T

    for _ in range(2):
        with granum.series(path, resume=True) as out:
            assert out.times.tolist() == list(range(len(kept)))
            del kept[rng.integers(len(kept) + 1) :]
            for _ in range(2):
                frame = {f"é{number}": field(number, shape) for number, shape in enumerate(shapes)}
                with counting() as grown:
                    out.append(len(kept), **{name: pair[0] for name, pair in frame.items()})
                assert grown["bytes_gathered"] == 0
                kept.append({name: pair[1] for name, pair in frame.items()})
    found = frames_in(path)
    for name in kept[0]:
        wanted = numpy.stack([frame[name] for frame in kept])
        widened = suffix == ".nc" and wanted.dtype == "f2"
        assert_same(found[name], wanted.astype("f4") if widened else wanted, where=name, on_host=True)


@pytest.mark.ranks(1)
@FORMATS
def test_every_dtype(folder, suffix):
    frame = {
        dtype.name: -scrambled(3, dtype=dtype) if dtype.kind in "if" else scrambled(3, dtype=dtype) for dtype in DTYPES
    }
    granum.series(folder / f"run{suffix}").append(0, **frame)
    frame["float16"] = frame["float16"].astype("f4" if suffix == ".nc" else "f2")
    found = frames_in(folder / f"run{suffix}")
    assert_same({name: found[name][0] for name in frame}, frame, on_host=True)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("suffix", [NC, ".zarr"])
def test_xarray_sees_the_grid(folder, suffix):
    path, u = folder / f"run{suffix}", granum.asarray(U)
    with granum.series(path, spacing=(0.5, 0.25), origin=(1, -1), dims=("y", "x")) as out:
        out.append(0.5, u=u, v=granum.stack([u, -u], -1), total=u.sum(), row=u[0], step=3)
    found = granum.open_dataset(path)
    dims = {"u": ("y", "x"), "v": ("y", "x", "v_2"), "total": (), "row": ("row_0",), "step": ()}
    assert {name: found[name].dims for name in dims} == {name: ("time", *own) for name, own in dims.items()}
    assert found.y.values.tolist() == [1 + k / 2 for k in range(7)] and found.time.values.tolist() == [0.5]
    assert found.x.values.tolist() == [k / 4 - 1 for k in range(5)]
    assert_same([found.v.data[0, ..., 1], found.total.data, found.step.data], [-U, U.sum()[None], numpy.array([3])])


@pytest.mark.ranks(1, 4)
def test_vtk_sees_grids_and_meshes(folder):
    pytest.importorskip("vtkmodules")
    cube, points, cells = scrambled(3, 4, 5), scrambled(7, 3), numpy.array([[0, 1, 2, 3], [3, 4, 5, 6]])
    pair, four = scrambled(7, 5, 2), scrambled(7, 5, 4, dtype="u8") << 40
    cases = {
        "flat & <thin>": ({"spacing": (0.5, 0.25), "origin": (1, 2)}, {"u": U, "v": pair, "w": four, "e": U[0, 0]}),
        "cube": ({"spacing": (1, 2, 3)}, {"u": cube, "p": cube[1:, 1:, 1:], "q": numpy.stack([cube, -cube])}),
        "mesh": ({"points": points, "cells": cells}, {"u": U[:, 0], "v": points, "p": U[:2, 0]}),
    }
    for name, (options, fields) in cases.items():
        with granum.series(folder / f"{name}.h5", **options) as out:
            for step in range(3):
                out.append(step / 10, **{key: granum.asarray(value + step) for key, value in fields.items()})
    flat, solid, mesh = (as_vtk_sees(folder / f"{name}.xdmf", 1) for name in cases)
    assert flat.times == solid.times == mesh.times == (0, 0.1, 0.2)
    assert (flat.grid.GetSpacing(), flat.grid.GetOrigin()) == ((0.25, 0.5, 1), (2, 1, 0))
    assert (solid.grid.GetSpacing(), solid.grid.GetDimensions()) == ((3, 2, 1), (5, 4, 3))
    assert [mesh.grid.GetPoint(k) for k in range(7)] == list(map(tuple, points))
    assert [mesh.grid.GetCell(1).GetPointId(k) for k in range(4)] == [3, 4, 5, 6]
    for found, wanted in [
        *((flat.arrays[f"w[{k}]"], four[..., k]) for k in range(4)),
        (flat.arrays["u"], U), (flat.arrays["v"][:, :2], pair), (flat.arrays["e"], U[0, 0]),
        (solid.arrays["u"], cube), (solid.arrays["p"], cube[1:, 1:, 1:]), (solid.arrays["q[1]"], -cube),
        (mesh.arrays["u"], U[:, 0]), (mesh.arrays["v"], points), (mesh.arrays["p"], U[:2, 0]),
    ]:  # fmt: skip
        assert found.ravel().tolist() == (wanted.ravel() + 1).tolist()


@pytest.mark.ranks(1)
@FORMATS
def test_a_restart_replaces_the_frames_from_its_time_on(folder, suffix):
    path = folder / f"run{suffix}"
    write(path, [0.1, 0.2, 0.3, 0.4], spacing=2, resume=True)
    with pytest.raises(FileExistsError, match="resume=True"):
        granum.series(path)
    with pytest.raises(ValueError, match=r"spacing is \(2.0, 2.0\)"):
        granum.series(path, spacing=(2, 3), resume=True)
    assert len(write(path, [], resume=True)) == 4
    out = write(path, [0.1 + 0.2], offset=100, spacing=(2, 2), resume=True)  # a little more than 0.3
    assert_holds(path, out.times, [0, 0, 100])
    assert out.times.tolist() == [0.1, 0.2, 0.1 + 0.2]
    with pytest.raises(ValueError, match="closed"):
        out.append(1, u=U, energy=1)


@pytest.mark.ranks(2)
@FORMATS
def test_a_restart_needs_the_same_mesh(folder, suffix):
    path, points, cells = folder / f"run{suffix}", scrambled(9, 2), scrambled(6, 3, dtype="i4") % 9
    granum.series(path, points=points, cells=cells).append(0, u=points[:, 0])
    for text, options in [
        ("other points", {"points": points + 1e-6, "cells": cells}),
        ("other cells", {"points": points, "cells": cells[::-1]}),
        ("on a mesh", {"spacing": 2}),
    ]:
        with pytest.raises(ValueError, match=text):
            granum.series(path, resume=True, **options)
    assert len(granum.series(path, points=points * (1 + 1e-15), cells=cells.astype("u8"), resume=True)) == 1


@pytest.mark.ranks(1)
def test_a_closed_series_keeps_no_thread(folder):
    before = set(threading.enumerate())
    with granum.series(folder / "run.zarr") as out:
        out.append(0, u=U)
        flushers = [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("granum-flush")]
    assert flushers and not any(thread.is_alive() for thread in flushers)


@pytest.mark.ranks(1)
@NEEDS_NETCDF
def test_the_default_axes_give_way_to_a_field(folder):
    granum.series(folder / "run.nc").append(0, x=U)
    granum.series(folder / "run.nc", resume=True).append(1, x=-U)
    found = granum.open_dataset(folder / "run.nc")["x"]
    assert found.dims == ("time", "x0", "x1")
    assert_same(found.data, numpy.stack([U, -U]))


@pytest.mark.ranks(2)
@FORMATS
def test_a_bad_frame_changes_nothing(folder, suffix):
    path, last = folder / f"run{suffix}", granum.comm.rank == granum.comm.size - 1
    write(path, [1, 2])
    out, stale = granum.series(path, resume=True), granum.series(path, resume=True)
    for error, text, time, fields in [
        (ValueError, r"shape \(7, 5\) in the series, not \(5, 7\)", 0, {"u": U.T, "energy": 1}),
        (ValueError, "has the fields", 0, {"u": U}),
        (TypeError, "not complex128", 0, {"u": U, "energy": 1j}),
        (TypeError, "holds numbers", 0, {"u": U, "energy": "high" if last else 1}),
        (ValueError, "finite", numpy.nan, {"u": U, "energy": 1}),
        (ValueError, "differs between", 0, {"u": U, "energy": float(last)}),
        (ValueError, "differs between", float(last), {"u": U, "energy": 1}),
    ]:
        with pytest.raises(error, match=text):
            out.append(time, **fields)
    out.append(3, u=U + 3, energy=6)
    with pytest.raises(ValueError, match="increase"):
        out.append(3, u=U, energy=1)
    with pytest.raises(OSError, match="Another job"):
        stale.append(3, u=U, energy=1)
    assert_holds(path, [1, 2, 3])


@pytest.mark.ranks(1)
@NEEDS_NETCDF
def test_bad_options_and_other_files_are_refused(folder):
    for text, name, options, fields in [
        ("ends in one of", "a.npy", {}, {}),
        ("cannot refer", "a:b.h5", {}, {}),
        ("one entry for each axis", "a.nc", {"spacing": (1, 2), "dims": ["x"]}, {}),
        ("cannot be the spacing", "a.nc", {"spacing": (1, 0)}, {}),
        ("numbers of points", "a.nc", {"points": U[:, :2], "cells": [[0, 1, 7]]}, {}),
        ("the grid has 3 axes", "a.nc", {"spacing": (1, 2, 3)}, {"u": U}),
        ("identifier", "a.zarr", {}, {"../u": U}),
        ("cannot name a field", "a.h5", {}, {"time": U}),
        ("has elements", "a.h5", {}, {"u": U[:0]}),
        ("1 to 256 fields", "a.h5", {}, {}),
    ]:
        with pytest.raises(ValueError, match=text):
            granum.series(folder / name, **options).append(0, **fields)
    with pytest.raises(FileNotFoundError):
        granum.series(folder / "absent/a.h5")
    assert os.listdir(folder) == []
    on_first_rank((folder / "a.xdmf").write_text, "<Xdmf/>")
    with pytest.raises(FileExistsError, match="another program"):
        granum.series(folder / "a.h5")
    for save, name in [(granum.save_hdf5, "b.h5"), (granum.save_netcdf, "b.nc"), (granum.save_zarr, "b.zarr")]:
        save(folder / name, {"u": U})
        with pytest.raises(ValueError, match="not a series"):
            granum.series(folder / name, resume=True)


@pytest.mark.ranks(1)
@NEEDS_NETCDF
def test_a_file_that_has_been_changed_or_cut_is_not_resumed(folder):
    for name in ("a.h5", "b.h5", "b.nc"):
        write(folder / name, [1, 2])
    with h5py.File(folder / "a.h5", "r+") as root:
        root["mask"] = U
    for name in ("b.h5", "b.nc"):
        os.truncate(folder / name, (folder / name).stat().st_size - 9)
    for name, text in [("a.h5", "another program"), ("b.h5", "truncated"), ("b.nc", "truncated")]:
        with pytest.raises(ValueError, match=text):
            granum.series(folder / name, resume=True)


@pytest.mark.ranks(2)
@FORMATS
def test_a_disk_that_fills_at_any_point_loses_nothing(folder, monkeypatch, suffix):
    """Each flush of an append fails in turn."""
    path, flushes = folder / f"run{suffix}", itertools.count()
    out = granum.series(path)
    out.append(0, u=U, energy=0.0)

    def persist(*_, **__):
        if next(flushes) == 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(storage, "persist", persist)
    for spared in itertools.count():
        flushes = itertools.count(-spared)
        try:
            out.append(1, u=granum.asarray(U + 1), energy=2)
            break
        except OSError as error:
            assert error.errno == errno.ENOSPC and len(out) == 1
        if spared % 4 == 0:
            assert_holds(path, [0])
    assert spared > 1
    assert_holds(path, [0, 1])


@pytest.mark.ranks(1)
@FORMATS
def test_a_kill_between_any_two_steps_loses_no_frame(folder, monkeypatch, suffix):
    """The files are copied before each change in place and each rename. Every copy can be read, and resumed."""
    monkeypatch.setattr(hdf5_plan, "LARGEST_CHUNK", 8)  # so that the second frame begins a node
    (live := folder / "live").mkdir()
    write(path := live / f"run{suffix}", [0])
    copies, patch, replace = {}, storage.patch, os.replace

    def copy():
        content = tuple(file.read_bytes() for file in sorted(live.rglob("[!.]*")) if file.is_file())
        if content not in copies:
            copies[content] = shutil.copytree(live, folder / str(len(copies))) / path.name

    with monkeypatch.context() as patched:
        patched.setattr(storage, "patch", lambda file, pieces: [(copy(), patch(file, [piece])) for piece in pieces])
        patched.setattr(os, "replace", lambda *names: (copy(), replace(*names)))
        write(path, [1], resume=True)
        write(path, [0.5], resume=True)
    monkeypatch.setattr(storage, "persist", lambda *_, **__: None)
    assert len(copies) > 5
    for number, killed in enumerate(copies.values()):
        found = frames_in(killed)
        assert found["time"].tolist() in ([0], [0, 1], [0, 0.5])
        assert_same(found["u"][: len(found["time"])], U + found["time"][:, None, None], on_host=True)
        if number % 4 == 2:
            write(killed, [0.25], resume=True)
            assert_holds(killed, [0, 0.25])


@pytest.mark.ranks(1)
def test_hdf5_finds_every_chunk_of_a_deep_tree(folder, monkeypatch):
    monkeypatch.setattr(hdf5_plan, "LARGEST_CHUNK", 8)
    monkeypatch.setattr(storage, "persist", lambda *_, **__: None)
    values = numpy.arange(70 * 99.0).reshape(70, 9, 11)
    for start, stop in [(0, 70), (41, 43), (43, 67)]:  # 42 frames have more than 64 * 64 chunks
        with granum.series(folder / "run.h5", resume=True) as out:
            for step in range(start, stop):
                out.append(step, u=values[step])
        assert_same(frames_in(folder / "run.h5")["u"], values[:stop], on_host=True)
        with h5py.File(folder / "run.h5") as root:
            assert root["u"].id.get_num_chunks() == values[:stop].size
    assert len(ElementTree.parse(folder / "run.xdmf").findall(".//Time")) == 67


@pytest.mark.ranks(1, 2)
@NEEDS_NETCDF
def test_save_netcdf(folder):
    path, days = folder / "a.nc", numpy.arange("2001-01", "2001-08", dtype="M8[M]").astype("M8[ns]")

    def dataset(xp):
        u = xp.asarray(U)
        variables = {"u": (("day", "x"), u, {"units": "°C", "range": [0, 9.5]}), "wet": (("x", "day"), u.T > 50)}
        variables |= {"z": ("x", u[0] * 1j), "n": ("x", u[1].astype("u8")), "level": 3.5, "site": "Zürich"}
        return xarray.Dataset(variables, {"day": days, "name": ("x", list("abçde"))}, {"title": "a <run>"})

    with counting() as grown:
        granum.save_netcdf(path, dataset(granum))
    assert grown["bytes_gathered"] == 0
    with xarray.open_dataset(path, auto_complex=True) as found:
        xarray.testing.assert_identical(found, dataset(numpy))
        assert (found.wet.dtype, found.n.dtype) == (bool, "u8")
    for error, data, options in [
        (FileExistsError, {"u": U}, {}),
        (FileExistsError, dataset(granum), {"overwrite": False}),
        (TypeError, dataset(granum).assign_attrs(odd={}), {}),
        (ValueError, dataset(granum).assign({" odd": 1}), {}),
    ]:
        with pytest.raises(error):
            granum.save_netcdf(path, data, **options)
    granum.save_netcdf(path, dataset(granum).drop_attrs(deep=False))
    assert granum.open_dataset(path).attrs == {"title": "a <run>"} and os.listdir(folder) == ["a.nc"]
    granum.save_netcdf(folder / "b.nc", {"u": granum.asarray(U), "v": U[:, :2], "total": granum.asarray(U).sum()})
    found = granum.open_dataset(folder / "b.nc")
    assert (found.u.dims, found.v.dims, found.total.item()) == (("dim_0", "dim_1"), ("dim_0", "dim_1_2"), U.sum())
    assert_same([found.u.data, found.v.data], [U, U[:, :2]])
    granum.save_netcdf(folder / "c.nc", {"v": U[0], "u": dataset(granum).u})
    with xarray.open_dataset(folder / "c.nc") as found:
        xarray.testing.assert_identical(found.u, dataset(numpy).u)
        assert found.v.values.tolist() == U[0].tolist()
