"""Shards that other libraries read and write in place."""

import gc
import weakref

import numpy
import pytest

import granum
from granum.runtime.context import context
from support import assert_same, grid, scrambled


def own(values):
    return context().space.xp.array(values)


def test_pending_work_is_ordered_around_outside_reads_and_writes():
    x, values = grid(granum, 40), scrambled(40)
    before = x + 1
    shard, place = x.local, x.local_slices
    between = x[1:] + x[:-1]
    shard *= 2
    after = x[1:] + x[:-1]
    x[...] = x + 1
    assert shard.tolist() == (2 * values + 1)[place].tolist()
    shard[...] = 0
    assert_same([before, between, after], [values + 1, values[1:] + values[:-1], 2 * (values[1:] + values[:-1])])


def test_fused_functions_see_outside_writes():
    x, pairs = grid(granum, 40), granum.fuse(lambda x: x[1:] + x[:-1])
    shard = x.local
    first = pairs(x)
    shard[...] = 3
    assert_same([first, pairs(x)], [scrambled(40)[1:] + scrambled(40)[:-1], numpy.full(39, 6.0)])


def test_uneven_and_empty_shards_are_shared_and_kept_alive():
    rank, ranks = granum.comm.rank, granum.comm.size
    parts = [scrambled(3, (5 + 2 * k) % 7, seed=k) for k in range(ranks)]
    shard = own(parts[rank])
    x, alive = granum.from_local(shard, axis=1), weakref.ref(shard)
    x += 1
    assert shard.tolist() == (parts[rank] + 1).tolist()
    del shard
    gc.collect()
    assert alive() is not None
    assert_same(x, numpy.concatenate(parts, 1) + 1)


def test_a_shard_goes_back_to_its_slices():
    x = grid(granum, 9, 8)[::-1]
    assert_same(granum.from_local(x.local, slices=x.local_slices, copy=True), scrambled(9, 8)[::-1])


@pytest.mark.backend("openmp")
def test_read_only_mappings_are_never_written(tmp_path):
    numpy.save(tmp_path / "part.npy", scrambled(20))
    expected = numpy.tile(scrambled(20), granum.comm.size) + 1
    assert_same(granum.from_local(numpy.load(tmp_path / "part.npy", mmap_mode="r")) + 1, expected)
    x = granum.from_local(memoryview(bytes(8)))
    assert not x.local.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        x[1:] += 1


def test_mpi_reads_a_shard():
    x = granum.from_local(own(numpy.full(2, granum.comm.rank)))
    everyone = numpy.empty(x.shape, x.dtype)
    granum.comm.Allgather(context().space.to_host(x.local), everyone)
    assert_same(x, everyone)


def test_one_bad_shard_fails_every_rank():
    last = granum.comm.rank == granum.comm.size - 1
    with pytest.raises(ValueError, match="contiguous"):
        granum.from_local(own(numpy.zeros(8))[:: 1 + last])
    with pytest.raises(TypeError, match="no array"):
        granum.from_local("text" if last else own(numpy.zeros(8)))
    with pytest.raises(ValueError, match="tile"):
        granum.from_local(own(numpy.zeros(2)), slices=[slice(1, 3)])


def test_dlpack_both_ways():
    source = own(scrambled(6, 7))
    shared, copied = granum.from_dlpack(source, copy=False), granum.from_dlpack(source.T, copy=True)
    context().space.xp.from_dlpack(shared)[0] = -1
    assert source[0].tolist() == [-1] * 7
    assert_same(numpy.from_dlpack(copied, device="cpu"), scrambled(6, 7).T, on_host=True)
    with pytest.raises(BufferError):
        granum.from_dlpack(source.T, copy=False)


@pytest.mark.backend("cuda")
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_gpu_libraries_change_a_shard_in_place(library):
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = granum.zeros(1 << 22) + 1
    shard = module.from_dlpack(x.local)
    stream = module.cuda.Stream()
    with stream if library == "cupy" else module.cuda.stream(stream):
        for _ in range(50):
            shard += 1
    assert x.sum() == 51 << 22
    x += 1
    assert float(shard.min()) == 52
    granum.from_local(shard)[...] = 7
    assert float(shard.max()) == 7
    assert granum.zeros(0).local.__cuda_array_interface__["data"][0] == 0


@pytest.mark.backend("cuda")
def test_vendor_calls_keep_their_order_under_a_stream_of_the_user():
    import cupy

    def program(xp):
        a = xp.asarray(scrambled(300, 300))
        return [xp.sort((a + turn) @ a + 1, axis=0) for turn in range(5)]

    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = granum.asarray(scrambled(9))
        assert x.sum() == scrambled(9).sum() and x.local is not None
        assert cupy.cuda.get_current_stream() == stream
        assert_same(program(granum), program(numpy))
    assert cupy.cuda.get_current_stream() == context().space.compute.native


@pytest.mark.ranks(1, 3)
@pytest.mark.backend("openmp")
def test_numba_works_on_shards():
    numba = pytest.importorskip("numba")

    @numba.njit
    def double(values):
        for i in range(len(values)):
            values[i] *= 2

    x = grid(granum, 40)
    double(x.local)
    assert_same(numba.vectorize(lambda value, step: value + step)(x, 0.5), 2 * scrambled(40) + 0.5)
