"""Files and checkpoints, against NumPy's and h5py's own readers and writers."""

import builtins
import contextlib
import errno
import fcntl
import gzip
import io
import json
import math
import os
import resource
import shutil
import types
from pathlib import Path

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum._io import packs
from granum.runtime.algorithms import storage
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
        assert [granum.fromfile(stream, "i4", 20).size for _ in range(4)] == [20, 20, 9, 0]
    assert granum.fromfile(path, "i4", 55).size == 54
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
            granum.load(folder / f"{name}.npy")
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
    on_first_rank((folder / "checkpoint.json").write_text, json.dumps(manifest | {"version": 4, "crc32": 0}))
    for use in (granum.checkpoint.load, lambda path: granum.checkpoint.save(path, {})):
        with pytest.raises(ValueError, match="version 4"):
            use(folder)


ROWS = ["id,v,place", "9007199254740993,1.5,Oslo", "7,2.5,Rome", "8,,Bern"]


def test_text_columns_keep_their_dtypes():
    options = {"delimiter": ",", "dtype": "i8,f4,U4", "unpack": True}
    columns = granum.loadtxt(ROWS[1:3], **options)
    assert_same(columns, numpy.loadtxt(ROWS[1:3], **options), on_host=True)
    assert [type(column) for column in columns] == [granum.ndarray, granum.ndarray, numpy.ndarray]
    options = {"delimiter": ",", "dtype": None, "names": True, "unpack": True}
    assert_same(granum.genfromtxt(ROWS, **options), numpy.genfromtxt(ROWS, **options), on_host=True)
    words = granum.loadtxt(ROWS, dtype=str)
    assert type(words) is numpy.ndarray and words.tolist() == ROWS
    assert granum.genfromtxt(["1,", "3,4"], delimiter=",", usemask=True).sum() == 8


@pytest.mark.parametrize(
    ("text", "cell"),
    [("1;2.5\n3;4", "1;2.5"), ('"1","2.5"\n"3","4"', '"1"'), ("a,b\n1,2", "a"), ("1,2\n3,\N{MINUS SIGN}4", ".4")],
)
def test_a_cell_that_is_no_number_is_named(text, cell):
    wanted = numpy.genfromtxt(io.StringIO(text), delimiter=",")
    for source in (io.StringIO(text), text.splitlines()):
        with pytest.warns(UserWarning, match=f"'{cell}'.* read as missing"):
            assert_same(granum.genfromtxt(source, delimiter=","), wanted)


@pytest.mark.parametrize(
    ("rows", "cell"),
    [(["1.5,1", "n/a,2", "3.5,3"], "n/a"), (["1;2.5", "3;4"], "1;2.5"), (['"1","2"', '"3","4"'], '"1"')],
)
def test_numbers_that_are_guessed_to_be_text_are_named(rows, cell):
    options = {"delimiter": ",", "dtype": None}
    with pytest.warns(UserWarning, match=f"read as text because of '{cell}'"):
        assert granum.genfromtxt(rows, **options).tolist() == numpy.genfromtxt(rows, **options).tolist()


@pytest.mark.filterwarnings("error")
def test_text_that_needs_no_warning(folder):
    wanted, stream = numpy.array([[1, numpy.nan], [3, 4]]), io.StringIO("1,\n3,4\n5,6\n")
    assert_same(granum.genfromtxt(stream, delimiter=",", max_rows=2), wanted)
    assert stream.read() == "5,6\n"
    assert_same(granum.genfromtxt(["1 n/a", "3 4"], missing_values="n/a"), wanted)
    assert_same(granum.genfromtxt(["1 n/a", "3 4"], loose=True), wanted)
    assert granum.genfromtxt(["2001-01-30 Oslo 1", "2001-01-31 B7 2"], dtype=None)["f2"].tolist() == [1, 2]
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
        granum.genfromtxt(ROWS, delimiter=",", dtype=None, names=True)["w"]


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


def test_hdf5_keeps_what_a_save_does_not_name(folder):
    h5py, path = pytest.importorskip("h5py"), folder / "x.h5"

    def prepare():
        with h5py.File(folder / "other.h5", "w") as other, h5py.File(path, "w", userblock_size=512) as root:
            other["u"] = [1]
            root.create_dataset("g/seen", data=scrambled(9), compression="gzip").attrs["units"] = "K"
            root["g/u"], root["elsewhere"] = [1, 2], h5py.ExternalLink("other.h5", "/")
            root["first"], root.attrs["of"] = root["g/u"], root["g/seen"].ref

    on_first_rank(prepare)
    granum.save_hdf5(path, {"g/u": granum.asarray(scrambled(7, 9)), "name": ["été", "b"]})
    granum.save_hdf5(path, {"v": granum.arange(30)})
    with pytest.raises(FileExistsError, match="group /g"):
        granum.save_hdf5(path, {"g": [1]})
    with pytest.raises(ValueError, match="another file"):
        granum.save_hdf5(path, {"elsewhere/u": [2]})
    with h5py.File(path) as root:
        assert root[root.attrs["of"]].attrs["units"] == "K" and root["name"].asstr()[...].tolist() == ["été", "b"]
        wanted = {"g/seen": scrambled(9), "g/u": scrambled(7, 9), "first": numpy.array([1, 2]), "v": numpy.arange(30)}
        assert_same({name: granum.load_hdf5(path, name) for name in wanted}, wanted)
    assert granum.load_hdf5(path, "name").tolist() == ["été".encode(), b"b"]
    on_first_rank(os.truncate, path, 900)
    with pytest.raises(ValueError, match="cannot be kept"):
        granum.save_hdf5(path, {"v": [1]})


@pytest.mark.ranks(1)
@pytest.mark.parametrize("locking", [None, False, True, "best-effort"])
def test_hdf5_that_the_program_has_open(folder, locking):
    h5py, path = pytest.importorskip("h5py"), folder / "x.h5"
    with h5py.File(path, "w", locking=locking) as root:
        root["u"] = scrambled(5)
        assert_same(granum.load_hdf5(path, "u"), scrambled(5))
        with pytest.raises(OSError, match="Close the file"):
            granum.save_hdf5(path, {"v": [1]})
        assert root["u"][0] == scrambled(5)[0]


@pytest.mark.ranks(1, 2, 3)
def test_strings_dates_and_objects_are_numpys(folder):
    plain = {"word": numpy.array("upwind"), "names": numpy.array([["a", "ü"]] * 30).T, "bytes": numpy.array([b"x"])}
    plain |= {
        "days": numpy.arange(50).astype("M8[D]"),
        "pairs": numpy.zeros(3, "U2,m8[s]"),
        "none": numpy.array([], "U"),
    }
    for name, values in plain.items():
        granum.save(folder / name, values)
    granum.savez(folder / "all", **plain, settings={"u": granum.arange(40)})
    granum.checkpoint.save(folder / "run", plain | {"day": plain["days"][3]})
    restored = granum.checkpoint.load(folder / "run")
    with granum.load(folder / "all.npz", encoding="latin1") as ours, numpy.load(folder / "all.npz") as theirs:
        for name, values in plain.items():
            for loaded in (granum.load(folder / f"{name}.npy"), ours[name], theirs[name], restored[name]):
                assert type(loaded) is numpy.ndarray and loaded.flags.writeable
                assert_same(loaded, values, on_host=True)
        with pytest.raises(ValueError, match="allow_pickle=True"):
            ours["settings"]
    assert restored["day"] == plain["days"][3]
    with granum.load(folder / "all.npz", allow_pickle=True) as ours:
        assert_same(ours["settings"].item()["u"], numpy.arange(40))
    with pytest.raises(ValueError, match="allow_pickle=False"):
        granum.save(folder / "word", [None], allow_pickle=False)
    granum.savetxt(folder / "names.txt", plain["names"], "%s", encoding="utf-8")
    assert_same(granum.loadtxt(folder / "names.txt", str), plain["names"], on_host=True)


WRITERS = {
    "savetxt": lambda xp, stream, x: xp.savetxt(stream, x, header="x"),
    "save": lambda xp, stream, x: xp.save(stream, x),
    "tofile": lambda xp, stream, x: x.tofile(stream),
    "tofile as text": lambda xp, stream, x: x.tofile(stream, ","),
}


@pytest.mark.parametrize("mode", ["ab", "wb", "w"])
def test_an_open_file_is_written_once(folder, mode):
    def fill(xp, path):
        line = "--" if mode == "w" else b"--" * (mode == "wb")  # all ranks write it, at the same place
        with path.open(mode) as stream:
            for write in [WRITERS["savetxt"]] if mode == "w" else WRITERS.values():
                stream.write(line)
                write(xp, stream, xp.asarray(scrambled(7, 9)))
            stream.write(line)

    on_first_rank(fill, numpy, folder / "numpy")
    for name in ("shared", f"pair {granum.comm.rank // 2}", f"own {granum.comm.rank}"):
        fill(granum, folder / name)
        granum.comm.Barrier()
        assert (folder / name).read_bytes() == (folder / "numpy").read_bytes()


@pytest.mark.ranks(2, 3)
def test_shared_archives_and_compressors(folder):
    with (folder / "x.npz").open("wb") as stream:
        granum.savez(stream, u=granum.arange(50))
    assert numpy.load(folder / "x.npz")["u"].tolist() == list(range(50))
    with gzip.open(folder / "x.gz", "at") as stream, pytest.raises(ValueError, match="pass its name"):
        granum.savetxt(stream, [1.0])


@pytest.mark.ranks(2, 3)
def test_values_that_differ_between_ranks_are_not_saved(folder, configure):
    configure(shard_min=16)
    last = granum.comm.rank == granum.comm.size - 1
    granum.checkpoint.save(folder, {"step": 1})
    values = [numpy.arange(40) * last, [0.5 + last], numpy.float32(last), numpy.zeros(2 + last), {"a": "ab"[last]}]
    for value in (*values, numpy.array(["ab"[last]]), numpy.random.default_rng(int(last)), [numpy.ones(1)] * last):
        with pytest.raises(ValueError, match=r"'odd' .* differs between the ranks"):
            granum.checkpoint.save(folder, {"u": granum.ones(40), "odd": value})
    with pytest.raises(ValueError, match="keys differs"):
        granum.checkpoint.save(folder, {"ab"[last]: 1})
    with pytest.raises(TypeError, match="not set"):
        granum.checkpoint.save(folder, {"odd": {1} if last else 1})
    mine = granum.asarray([1.0 + last], split=())
    for value in (["ab"[last]], mine):
        for save in (granum.save, granum.savez, granum.savetxt, lambda path, x: granum.save_hdf5(path, {"x": x})):
            with pytest.raises(ValueError, match="differs between the ranks"):
                save(folder / "x", value)
    with pytest.raises(ValueError, match="differs between the ranks"):
        granum.checkpoint.save(folder, {"mine": mine})
    granum.save(own := io.BytesIO(), mine)
    assert own.getvalue().endswith(numpy.float64(1 + last).tobytes())
    assert sorted(os.listdir(folder)) == ["checkpoint.json", "granum-arrays-1"]
    assert granum.checkpoint.load(folder) == {"step": 1}


@pytest.mark.ranks(1)
def test_of_two_saves_into_one_folder_the_later_wins(folder, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        granum.checkpoint.save(folder, {"u": granum.asarray([2])})
        commit(*arguments)

    commit = granum.checkpoint._commit
    monkeypatch.setattr(granum.checkpoint, "_commit", overtaken)
    with pytest.raises(FileNotFoundError):
        granum.checkpoint.save(folder, {"u": granum.asarray([1])})
    assert granum.checkpoint.load(folder)["u"].tolist() == [2]


@pytest.mark.ranks(2, 3)
def test_a_file_system_that_remembers_missing_names(folder, monkeypatch):
    """As NFS does on other nodes than the writer's, until the folder is opened."""
    missing, real_open = {folder / "run"} if granum.comm.rank else set(), os.open

    def checked(function):
        def call(path, *arguments, **options):
            if isinstance(path, str | Path) and missing & {Path(path), *Path(path).parents}:
                raise FileNotFoundError(errno.ENOENT, "remembered", str(path))
            if function is real_open:
                missing.difference_update([name for name in missing if name.parent == Path(path)])
            return function(path, *arguments, **options)

        return call

    for module, name in [(os, "open"), (os, "stat"), (io, "open"), (builtins, "open")]:
        monkeypatch.setattr(module, name, checked(getattr(module, name)))
    granum.checkpoint.save(folder / "run", {"u": granum.arange(40)})
    missing.update([folder / "run/checkpoint.json"] * bool(granum.comm.rank))
    assert_same(granum.checkpoint.load(folder / "run")["u"], numpy.arange(40))


@pytest.mark.skipif(numpy.finfo("g").nmant != 63, reason="long doubles have no padding")
def test_the_padding_of_long_doubles_may_differ_between_ranks(folder):
    thirds = numpy.ones(3, "g") / 3
    thirds.view("u1")[15::16] = granum.comm.rank
    granum.save(folder / "g.npy", thirds)
    granum.checkpoint.save(folder / "run", {"g": thirds})
    assert (granum.load(folder / "g.npy") == thirds).all()
    assert (granum.checkpoint.load(folder / "run")["g"] == thirds).all()


@pytest.mark.parametrize("kind", ["npy", "raw", "h5", "zarr", "nc"])
def test_the_ranks_own_files_make_one_array_only_if_they_are_equal(tmp_path, kind):
    h5py, zarr, xarray = map(pytest.importorskip, ["h5py", "zarr", "xarray"])
    if kind == "nc":
        pytest.importorskip("netCDF4")

    def saved_and_loaded(values, path):
        if kind == "npy":
            numpy.save(path, values)
            return granum.load(path)
        if kind == "raw":
            values.tofile(path)
            return granum.fromfile(path)
        if kind == "h5":
            with h5py.File(path, "w") as file:
                file["u"] = values
            return granum.load_hdf5(path, "u")
        if kind == "zarr":
            zarr.create_array(path, data=values)
            return granum.load_zarr(path)
        xarray.Dataset({"u": ("x", values)}).to_netcdf(path)
        return granum.open_dataset(path)["u"].data

    values, rank = numpy.arange(20_000.0), granum.comm.rank
    assert_same(saved_and_loaded(values, tmp_path / f"copy{rank}.{kind}"), values)
    values[777] += rank
    if granum.comm.size > 1:
        with pytest.raises(ValueError, match=r"own0.* and .*own1.*, which differ"):
            saved_and_loaded(values, tmp_path / f"own{rank}.{kind}")


@pytest.mark.parametrize(
    ("rows", "cause"), [(["1,2.5", "2,(3.5)"], "brackets"), (["Oslo;1;2.5", "Rome;2;3.5"], "`delimiter`")]
)
def test_odd_guesses_of_a_column_are_named(rows, cause):
    with pytest.warns(UserWarning, match=cause):
        found = granum.genfromtxt(rows, delimiter=",", dtype=None)
    assert found.tolist() == numpy.genfromtxt(rows, delimiter=",", dtype=None).tolist()


@pytest.mark.ranks(2, 3)
def test_the_ranks_must_select_the_same_from_a_dataset(folder):
    xarray = pytest.importorskip("xarray")
    held = xarray.Dataset({"u": (("t", "x"), numpy.arange(60_000.0).reshape(3, -1))})
    on_first_rank(held.to_netcdf, folder / "u.nc")
    with xarray.open_dataset(folder / "u.nc") as lazy:
        for dataset in (lazy, held):
            assert_same(granum.open_dataset(dataset["u"][1]).data, held["u"].values[1])
            with pytest.raises(ValueError, match="which differ"):
                granum.open_dataset(dataset["u"][granum.comm.rank])


@pytest.mark.ranks(1, 2)
def test_a_history_takes_few_files(folder, monkeypatch):
    monkeypatch.setattr(storage, "SLAB_BYTES", 1 << 20)
    monkeypatch.setattr(packs, "_PACK_BYTES", 3000)
    values = scrambled(500)
    x = granum.asarray(values, split=())
    host = [values[: k % 7].astype("f4").reshape(-1, 1) for k in range(100)]
    mixed = [numpy.str_("é"), numpy.datetime64(3, "D"), numpy.arange(3, dtype=">i2"), numpy.zeros((), "i1,f8")]
    state = {"history": [x[k] for k in range(500)], "host": host, "rows": [x[k : k + 2] for k in range(50)]}
    granum.checkpoint.save(folder, state | {"mixed": mixed, "large": granum.ones(40_000)})
    assert len(os.listdir(folder / "granum-arrays-1")) == 8
    loaded = granum.checkpoint.load(folder, split={"rows": 0})
    assert all(isinstance(value, granum.scalar) for value in loaded["history"])
    assert_same(loaded["history"], list(values))
    assert_same(loaded["host"], host, on_host=True)
    assert_same(loaded["rows"], [values[k : k + 2] for k in range(50)])
    assert granum.layout(loaded["rows"][0]) == granum.layout(granum.zeros(2, split=0))
    assert [(type(one), one.tolist()) for one in loaded["mixed"]] == [(type(one), one.tolist()) for one in mixed]
    assert all(array.flags.owndata for array in loaded["host"]) and loaded["large"].sum() == 40_000


@pytest.mark.ranks(2)
def test_mapped_files_that_differ_in_one_element_are_found(tmp_path):
    mapped = numpy.memmap(tmp_path / f"own{granum.comm.rank}", "u1", "w+", shape=33 << 20)
    assert granum.asarray(mapped).max() == 0
    mapped[3 << 19] = granum.comm.rank  # outside the sample that the checksum takes
    with pytest.raises(ValueError, match="which differ"):
        granum.asarray(mapped)
