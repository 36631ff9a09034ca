"""Files that are damaged, or that change while they are open."""

import gzip
import json
import os
import zipfile
import zlib

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum._io.checksums import checksum
from granum.kernels.monitor import counters
from support import assert_same, scrambled

pytestmark = pytest.mark.usefixtures("without_kernels")

few_ranks = pytest.mark.ranks(1, 3)


def flip(path, place, bits=1):
    data = bytearray(path.read_bytes())
    data[place] ^= bits
    path.write_bytes(data)


@pytest.mark.parametrize("size", [3, 300])
def test_an_open_npz_never_reads_another_file(folder, size):
    a, b, path = scrambled(size), scrambled(size, seed=1), folder / "z.npz"
    granum.savez(path, a=a, b=b)
    with granum.load(path) as archive:
        granum.savez(path, b=b + 7, a=a + 1)
        assert_same(archive["a"], a)
        on_first_rank(path.unlink)
        assert_same(archive["b"], b)
    with pytest.raises(ValueError, match="closed"):
        archive["a"]
    large = scrambled(3000)  # more than a stream buffers
    granum.savez(path, a=large, b=large)
    with granum.load(path) as archive:
        on_first_rank(numpy.savez, path, a=large + 1, b=large + 1)  # NumPy writes in place
        with pytest.raises(ValueError, match="damaged"):
            archive["a"]


@pytest.mark.ranks(1)
@pytest.mark.parametrize("save", [numpy.save, numpy.savez, numpy.savez_compressed])
def test_every_damaged_byte_gives_a_promised_error_or_an_array(folder, save):
    values, path = scrambled(5), folder / ("x.npy" if save is numpy.save else "x.npz")
    save(path, values)
    whole, refused = path.read_bytes(), 0
    flipped = [whole[:k] + bytes([whole[k] ^ bit]) + whole[k + 1 :] for k in range(len(whole)) for bit in (1, 0x88)]
    for data in [*flipped, *(whole[:k] for k in range(1, len(whole)))]:
        path.write_bytes(data)
        try:
            loaded = granum.load(path)
            for member in () if save is numpy.save else loaded.values():
                assert_same(member, values)
        except ValueError:
            refused += 1
    assert refused > len(whole)


@pytest.mark.parametrize("size", [3, 301])
def test_a_damaged_member_is_found_at_any_size(folder, size):
    values, path = scrambled(size) + 0.1, folder / "x.npz"
    granum.savez(path, u=values)
    start = path.read_bytes().index(values.tobytes())
    for place in (start, start + values.nbytes // 2, start + values.nbytes - 1):
        granum.comm.Barrier()
        on_first_rank(flip, path, place)
        with granum.load(path) as archive, pytest.raises(ValueError, match="CRC"):
            archive["u"]
        on_first_rank(flip, path, place)
    with granum.load(path) as archive:
        assert_same(archive["u"], values)


def test_error_classes(folder):
    pytest.importorskip("h5py")
    granum.savez(folder / "x.npz", scrambled(50))
    granum.save_hdf5(folder / "x.h5", {"u": scrambled(500)})

    def prepare():
        for name in ("x.npz", "x.h5"):
            os.truncate(folder / name, (folder / name).stat().st_size - 30)
        (folder / "x.gz").write_bytes(gzip.compress(b"1 2\n" * 99)[:-12])
        (folder / "open.npy").write_bytes(b"\x93NUMPY\1\0\x1b\0{'descr':'<f8','shape':(1,\n")
        (folder / "empty").touch()

    def hdf5(path):
        return granum.load_hdf5(path, "u")

    on_first_rank(prepare)
    for reader, name, error in [
        (granum.load, "x.npz", ValueError),
        (granum.load, "x.npz", zipfile.BadZipFile),
        (granum.load, "open.npy", ValueError),
        (granum.load, "empty", EOFError),
        (granum.load, "", IsADirectoryError),
        (hdf5, "x.h5", ValueError),
        (hdf5, "open.npy", ValueError),
        (hdf5, "empty", EOFError),
        (hdf5, "absent", FileNotFoundError),
        (granum.loadtxt, "x.gz", ValueError),
        (granum.loadtxt, "absent", FileNotFoundError),
    ]:
        with pytest.raises(error):
            reader(folder / name)


def test_names_may_be_bytes(folder):
    values, stem = scrambled(4, 3), os.fsencode(folder / "x")
    granum.save(stem, values)
    granum.savez(stem, a=values)
    granum.savetxt(stem + b".txt", values)
    granum.checkpoint.save(stem, {"a": values})
    assert granum.checkpoint.exists(stem)
    loaded = [granum.load(stem + b".npy"), granum.load(stem + b".npz")["a"], granum.loadtxt(stem + b".txt")]
    assert_same([*loaded, granum.checkpoint.load(stem)["a"]], [values] * 4, on_host=True)


def documented_checksum(values):
    """As docs/files.md defines it, in Python's integers."""
    total = 0
    for part in (values.real, values.imag) if values.itemsize > 8 else (values,):
        bits, factor = (64, 0xD6E8FEB86659FD93) if part.itemsize == 8 else (32, 0x045D9F3B)
        terms = []
        for place, z in enumerate(part.ravel().view(f"u{part.itemsize}").tolist()):
            z = ((z ^ z >> bits // 2) * factor + place) % 2**bits
            z = (z ^ z >> bits // 2) * factor % 2**bits
            terms.append(z ^ z >> bits // 2)
        total = 3 * total + sum(terms) % 2**bits
    return f"{zlib.crc32(f'{values.dtype} {list(values.shape)}'.encode()):08x}-{total % 2**64:016x}"


def test_checksums_depend_on_the_values_alone():
    for dtype in ("?", "f2", "f4", "f8", "c16"):
        values = scrambled(7, 9, dtype=dtype)
        assert checksum(granum.asarray(values)) == documented_checksum(values)
    values = scrambled(7, 9)
    for pick in (lambda a: a.T[::-2], lambda a: a[:0], lambda a: a[2, 3, ...]):
        assert checksum(pick(granum.asarray(values))) == documented_checksum(pick(values))


@pytest.mark.ranks(1)
def test_a_checksum_stores_nothing(monkeypatch):
    x, peaks = granum.asarray(numpy.ones(1 << 20)), []
    for work in (checksum, granum.copy):
        monkeypatch.setattr(counters, "peak_bytes", 0)
        result = work(x)
        granum.sync()
        peaks.append(counters.peak_bytes)
        del result
    assert peaks[0] < peaks[1] - x.nbytes // 2


@few_ranks
def test_damage_inside_a_checkpoint_is_found(folder):
    state = {"u": granum.asarray(numpy.ones(63)), "step": 12}
    file, manifest = folder / "granum-arrays-1/0.npy", folder / "checkpoint.json"
    granum.checkpoint.save(folder, state)
    header, text = file.read_bytes(), manifest.read_bytes()
    for path, places, bits in [
        (file, [-1], 0x80),
        (file, [-1, -9], 0x80),  # two signs, which a plain sum would miss
        (file, [128], 1),
        (file, [header.index(b"f8")], ord("f") ^ ord("i")),
        (file, [header.index(b"f8")], ord("f") ^ ord("S")),
        (file, [header.index(b"(63") + 1], 2),
        (manifest, [text.index(b'"step": 12') + 9], 1),
        *((manifest, [text.index(b'"version": 3') + 11], bits) for bits in (1, 2, 4)),
    ]:
        for place in places:
            on_first_rank(flip, path, place, bits)
        with pytest.raises(ValueError, match="damaged"):
            granum.checkpoint.load(folder)
        for place in places:
            on_first_rank(flip, path, place, bits)
    assert granum.checkpoint.load(folder)["step"] == 12


@few_ranks
@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": "granum-checkpoint"}', '{"format": "granum-checkpoint", "version": 1}', "\0" * 99]
)
def test_a_damaged_checkpoint_does_not_block_a_save(folder, text):
    granum.checkpoint.save(folder, {"u": granum.asarray([1.0, 2.0])})
    on_first_rank((folder / "checkpoint.json").write_text, text)
    with pytest.raises(ValueError, match="damaged"):
        granum.checkpoint.load(folder)
    granum.checkpoint.save(folder, {"u": granum.asarray([3.0, 4.0])})
    assert granum.checkpoint.load(folder)["u"].tolist() == [3, 4]
    assert sorted(path.name for path in folder.iterdir()) == ["checkpoint.json", "granum-arrays-2"]


def test_another_program_s_manifest_is_not_replaced(folder):
    on_first_rank((folder / "checkpoint.json").write_text, '{"epoch": 3}')
    with pytest.raises(ValueError, match="not the manifest"):
        granum.checkpoint.save(folder, {})
    assert (folder / "checkpoint.json").read_text() == '{"epoch": 3}'


def test_version_1_loads(folder):
    def write():
        (folder / "granum-arrays-4").mkdir()
        numpy.save(folder / "granum-arrays-4/0.npy", scrambled(5, 4))
        manifest = {"format": "granum-checkpoint", "version": 1, "arrays": "granum-arrays-4"}
        (folder / "checkpoint.json").write_text(json.dumps(manifest | {"values": {"u": {"array": "0.npy"}, "n": 3}}))

    on_first_rank(write)
    assert_same(granum.checkpoint.load(folder), {"u": scrambled(5, 4), "n": 3})


@pytest.mark.ranks(1)
def test_generators_without_a_seed_sequence(folder):
    legacy = numpy.random.RandomState(1)._bit_generator
    state = {"keyed": numpy.random.Generator(numpy.random.Philox(key=5)), "legacy": numpy.random.Generator(legacy)}
    for _ in range(2):
        granum.checkpoint.save(folder, state)
        loaded = granum.checkpoint.load(folder)
        assert [rng.random() for rng in loaded.values()] == [rng.random() for rng in state.values()]
        state = loaded
