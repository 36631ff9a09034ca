"""Files and checkpoints, against NumPy's and h5py's own readers and writers."""

import contextlib
import errno
import fcntl
import io
import json
import math
import os
import resource
import shutil
import types

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from support import DTYPES, assert_same, scrambled


def write_npy(path, values, version):
    with path.open("wb") as stream:
        numpy.lib.format.write_array(stream, values, version)


@pytest.mark.parametrize("shape", [(), (0, 3), (2,), (53,), (7, 9), (2, 50), (3, 4, 5)])
def test_npy_in_both_orders_and_all_versions(folder, shape):
    for order, dtype, version in [("C", "<f8", (1, 0)), ("F", ">i4", (2, 0)), ("C", ">c8", (3, 0))]:
        values = numpy.asarray(scrambled(*shape), dtype, order=order)
        on_first_rank(write_npy, folder / "in.npy", values, version)
        native, loaded = values.astype(dtype[1:]), granum.load(folder / "in.npy")
        assert_same(loaded, native)
        granum.save(folder / "at 12:30", loaded)
        assert_same(numpy.load(folder / "at 12:30.npy"), native, on_host=True)


def test_files_without_a_header(folder):
    values, path = scrambled(9, 11, dtype="i4"), folder / "raw.bin"
    granum.asarray(values).T[::2].tofile(path)
    assert path.read_bytes() == values.T[::2].tobytes()
    for dtype, options in [("i4", {}), (">i2", {"count": 7, "offset": 6}), ("f8", {"offset": 4}), ("u1", {"count": 0})]:
        wanted = numpy.fromfile(path, dtype, **options)
        assert_same(granum.fromfile(path, dtype, **options), wanted.astype(wanted.dtype.newbyteorder("=")))
    with path.open("rb") as stream:
        stream.seek(8)
        assert_same(granum.fromfile(stream, "i4", 3), values[2:5, 0])
    with pytest.raises(ValueError, match="holds 54 elements"):
        granum.fromfile(path, "i4", 55)
    with pytest.raises(FileNotFoundError):
        granum.fromfile(folder / "none.bin")
    granum.asarray(values).tofile(folder / "raw.txt", ", ", "%03d")
    assert (folder / "raw.txt").read_text() == ", ".join(f"{value:03d}" for value in values.flat)
    assert_same(granum.fromfile(folder / "raw.txt", "i4", sep=","), values.ravel())
    stream = io.BytesIO()
    granum.asarray(values).tofile(stream)
    assert stream.getvalue() == values.tobytes()


def test_views_and_file_objects(folder):
    values = scrambled(9, 11)
    for pick in (lambda a: a[::-2, 1:], lambda a: a[4], lambda a: a.T[None], lambda a: a[2, 3]):
        granum.save(folder / "view.npy", pick(granum.asarray(values)))
        assert_same(numpy.load(folder / "view.npy"), pick(values), on_host=True)
    stream = io.BytesIO()
    granum.save(stream, values)
    granum.save(stream, 7)
    stream.seek(0)
    assert_same([granum.load(stream), granum.load(stream)], [values, numpy.asarray(7)])


@pytest.mark.parametrize("name", ["savez", "savez_compressed"])
def test_npz(folder, name):
    arrays = {str(dtype): scrambled(5, 7, dtype=dtype) for dtype in DTYPES} | {"none": numpy.zeros(0)}
    arrays["fortran"] = scrambled(8, 5).T
    getattr(granum, name)(folder / "ours", 2.5, **arrays)
    on_first_rank(getattr(numpy, name), folder / "theirs", 2.5, **arrays)
    with numpy.load(folder / "ours.npz") as ours, granum.load(folder / "theirs.npz") as theirs:
        assert_same([dict(ours), dict(theirs)], [arrays | {"arr_0": numpy.asarray(2.5)}] * 2, on_host=True)


def test_hdf5(folder):
    h5py = pytest.importorskip("h5py")
    arrays = {"a/b": scrambled(7, 9), "flags": scrambled(40, dtype="?"), "z": scrambled(5, 3, dtype="c8")}
    arrays |= {"one": numpy.asarray(3), "none": numpy.zeros((0, 2))}
    granum.save_hdf5(folder / "x.h5", arrays)
    with h5py.File(folder / "x.h5") as root:
        assert_same({name: root[name][...] for name in arrays}, arrays, on_host=True)
    assert_same({name: granum.load_hdf5(folder / "x.h5", name) for name in arrays}, arrays)
    with pytest.raises(KeyError):
        granum.load_hdf5(folder / "x.h5", "absent")


def test_text(folder):
    values, options = scrambled(9, 30), {"fmt": "%g", "delimiter": ",", "header": "über", "footer": "end"}
    granum.savetxt(folder / "ours.csv", values, **options)
    granum.savetxt(folder / "ours.gz", values[0])
    on_first_rank(numpy.savetxt, folder / "theirs.csv", values, **options)
    assert (folder / "ours.csv").read_bytes() == (folder / "theirs.csv").read_bytes()
    assert_same(granum.genfromtxt(folder / "ours.csv", delimiter=","), values)
    assert_same(granum.loadtxt(folder / "ours.gz"), values[0])
    with pytest.raises(ValueError, match="fmt"):
        granum.savetxt(folder / "ours.csv", values, fmt="%g %g")
    assert (folder / "ours.csv").read_bytes() == (folder / "theirs.csv").read_bytes()


def test_bad_files_raise_on_every_rank(folder):
    on_first_rank(numpy.save, folder / "pickled.npy", numpy.array([{}]))
    granum.save(folder / "whole.npy", scrambled(50))
    on_first_rank((folder / "cut.npy").write_bytes, (folder / "whole.npy").read_bytes()[:-1])
    on_first_rank((folder / "text.npy").write_text, "1 2 3 4 5 6")
    for name, message in {"pickled": "pickled", "cut": "truncated", "text": "not a .npy file"}.items():
        with pytest.raises(ValueError, match=message):
            granum.load(folder / f"{name}.npy", allow_pickle=True)
    with pytest.raises(FileNotFoundError):
        granum.load(folder / ("absent.npy" if granum.comm.rank == granum.comm.size - 1 else "whole.npy"))
    with pytest.raises(FileNotFoundError, match=r"absent/x\.npy"):
        granum.save(folder / "absent/x", [1])
    if granum.comm.size > 1:
        with pytest.raises(ValueError, match="one file together"):
            granum.save(folder / f"{granum.comm.rank}", [1])


def test_a_failed_save_keeps_the_old_file(folder, monkeypatch):
    granum.save(folder / "x.npy", [1, 2])
    granum.savez(folder / "x.npz", [1, 2])
    large, limits = granum.asarray(scrambled(4000)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        for save in (granum.save, granum.savez):
            with pytest.raises(OSError, match="File too large"):
                save(folder / "x", large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=1000))
    with pytest.raises(OSError, match=r"No space left on device: .*/x\.npy"):
        granum.save(folder / "x", large)
    granum.comm.Barrier()
    assert sorted(path.name for path in folder.iterdir()) == ["x.npy", "x.npz"]
    assert numpy.load(folder / "x.npy").tolist() == numpy.load(folder / "x.npz")["arr_0"].tolist() == [1, 2]


def test_checkpoint(folder):
    plain = {"step": 2**70, "name": "ü", "nested": {1: [None, (True, 1j, -math.inf, 0.1)]}, "f": numpy.float32(0.1)}
    generators = {
        "a": granum.random.default_rng(1),
        "b": granum.random.RandomState(2),
        "c": numpy.random.default_rng(3),
    }
    for generator in generators.values():
        generator.random()
    arrays = {"u": scrambled(7, 9), "host": scrambled(3)}
    assert not granum.checkpoint.exists(folder)
    granum.checkpoint.save(folder, {"old": granum.asarray([1])})
    granum.checkpoint.save(folder, plain | generators | arrays | {"u": granum.asarray(arrays["u"])})
    with pytest.raises(TypeError, match="not set"):
        granum.checkpoint.save(folder, {"bad": {1}})
    state = granum.checkpoint.load(folder)
    assert {name: state[name] for name in plain} == plain
    assert [type(state[name]) for name in ("u", "host", "f")] == [granum.ndarray, numpy.ndarray, numpy.float32]
    assert_same({name: state[name] for name in arrays}, arrays, on_host=True)
    assert [state[name].random() for name in generators] == [rng.random() for rng in generators.values()]
    assert state["a"].spawn(1)[0].random() == generators["a"].spawn(1)[0].random()
    assert sorted(path.name for path in folder.iterdir()) == ["checkpoint.json", "granum-arrays-2"]
    manifest = json.loads((folder / "checkpoint.json").read_text())
    on_first_rank((folder / "checkpoint.json").write_text, json.dumps(manifest | {"version": 3, "crc32": 0}))
    for use in (granum.checkpoint.load, lambda path: granum.checkpoint.save(path, {})):
        with pytest.raises(ValueError, match="version 3"):
            use(folder)


ROWS = ["id,v,place", "9007199254740993,1.5,Oslo", "7,2.5,Rome", "8,,Bern"]


def test_text_columns_keep_their_dtypes():
    options = {"delimiter": ",", "dtype": "i8,f4,U4", "unpack": True}
    columns = granum.loadtxt(ROWS[1:3], **options)
    assert_same(columns, numpy.loadtxt(ROWS[1:3], **options), on_host=True)
    assert [type(column) for column in columns] == [granum.ndarray, granum.ndarray, numpy.ndarray]
    options = {"delimiter": ",", "dtype": None, "names": True, "unpack": True}
    assert_same(granum.genfromtxt(ROWS, **options), numpy.genfromtxt(ROWS, **options), on_host=True)
    with pytest.raises(TypeError, match="Granum arrays hold"):
        granum.loadtxt(ROWS, dtype=str)


@pytest.mark.parametrize(
    ("text", "cell"),
    [("1;2.5\n3;4", "1;2.5"), ('"1","2.5"\n"3","4"', '"1"'), ("a,b\n1,2", "a"), ("1,2\n3,\N{MINUS SIGN}4", ".4")],
)
def test_a_cell_that_is_no_number_is_named(text, cell):
    wanted = numpy.genfromtxt(io.StringIO(text), delimiter=",")
    for source in (io.StringIO(text), text.splitlines()):
        with pytest.warns(UserWarning, match=f"'{cell}'.* read as missing"):
            assert_same(granum.genfromtxt(source, delimiter=","), wanted)


@pytest.mark.filterwarnings("error")
def test_text_that_needs_no_warning(folder):
    wanted, stream = numpy.array([[1, numpy.nan], [3, 4]]), io.StringIO("1,\n3,4\n5,6\n")
    assert_same(granum.genfromtxt(stream, delimiter=",", max_rows=2), wanted)
    assert stream.read() == "5,6\n"
    assert_same(granum.genfromtxt(["1 n/a", "3 4"], missing_values="n/a"), wanted)
    assert_same(granum.genfromtxt(["1 n/a", "3 4"], loose=True), wanted)
    on_first_rank((folder / "marked.csv").write_text, "1,nan\r\n3,4\r\n", "utf-8-sig")
    assert_same(
        [read(folder / "marked.csv", delimiter=",") for read in (granum.loadtxt, granum.genfromtxt)], [wanted] * 2
    )


@pytest.mark.filterwarnings("ignore:genfromtxt. Empty input")
def test_text_that_trips_numpy_is_a_value_error():
    with pytest.raises(ValueError, match="no line of names"):
        granum.genfromtxt([], names=True, dtype=None)
    with contextlib.suppress(ValueError):  # some releases of NumPy make it a column of strings
        assert granum.genfromtxt(["1,2", "Total,2"], delimiter=",", dtype=None)["f0"].tolist() == ["1", "Total"]


def test_text_columns_by_name():
    def program(xp):
        table = xp.genfromtxt(ROWS, delimiter=",", dtype=None, names=True)
        table["v"] = xp.where(xp.isnan(table["v"]), 0.0, table["v"])
        picked, one = table[table["v"] > 2], xp.genfromtxt(ROWS[:2], delimiter=",", names=True, usecols=(0, 1))
        pairs = xp.loadtxt(["1 2 3", "4 5 6"], dtype=[("k", "i2"), ("xy", "f8", 2)])
        described = table.dtype, table.shape, len(table), table[["v", "id"]].dtype.names, pairs.dtype, one.shape
        rows = [row.item() for row in table], table[1:].tolist(), picked.tolist(), table[-1]["place"]
        return table["id"], table["v"], one["v"], pairs[::-1]["xy"], described, rows

    assert_same(program(granum), program(numpy))
    with pytest.raises(ValueError, match="no field of name w"):
        granum.genfromtxt(ROWS, delimiter=",", names=True)["w"]


def test_a_file_system_that_neither_locks_nor_syncs_folders(folder, monkeypatch):
    def fsync(descriptor):
        if os.path.isdir(f"/proc/self/fd/{descriptor}"):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    granum.save_hdf5(folder / "x.h5", {"x": granum.arange(9)})
    with (folder / "x.h5").open() as holder:
        on_first_rank(fcntl.flock, holder, fcntl.LOCK_EX)  # so that HDF5's own lock would fail
        assert_same(granum.load_hdf5(folder / "x.h5", "x"), numpy.arange(9))


@pytest.mark.ranks(2, 3, 4)
def test_a_named_archive_goes_to_the_first_rank_alone(folder, configure, monkeypatch):
    configure(shard_min=0)
    monkeypatch.setattr("granum.runtime.graph.transfer.complete", None)
    granum.savez(folder / "x.npz", x=granum.asarray(scrambled(9, 11)))
    assert_same(numpy.load(folder / "x.npz")["x"], scrambled(9, 11), on_host=True)
