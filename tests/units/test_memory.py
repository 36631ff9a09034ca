"""The caching pool, over an allocator with a fixed capacity."""

import weakref

import pytest

from granum.kernels.spaces.memory import Pool, size_class

MIB = 1 << 20


class Block:
    def __init__(self, nbytes):
        self.nbytes = nbytes


class Device:
    def __init__(self, capacity):
        self.capacity, self.blocks, self.calls = capacity, weakref.WeakSet(), 0

    def used(self):
        return sum(block.nbytes for block in self.blocks)

    def allocate(self, nbytes):
        if self.used() + nbytes > self.capacity:
            raise MemoryError
        self.calls += 1
        self.blocks.add(block := Block(nbytes))
        return self.calls << 40, block


def test_size_classes_waste_little():
    for nbytes in (0, 1, 255, 4097, 10**6 + 1, 2**31 + 1):
        assert nbytes <= size_class(nbytes) <= nbytes * 17 // 16 + 256


def test_a_freed_block_is_used_again():
    device = Device(10 * MIB)
    pool = Pool(device.allocate)
    assert len({pool.take(MIB - k).address for k in range(20)}) == device.calls == 1


def test_a_full_device_first_loses_the_cache_and_then_raises():
    device = Device(10 * MIB)
    pool = Pool(device.allocate)
    kept = pool.take(2 * MIB)
    pool.take(6 * MIB)
    assert pool.take(7 * MIB).nbytes == 7 * MIB
    with pytest.raises(MemoryError, match=r"9,437,184 bytes .* 2,097,152 bytes"):
        pool.take(9 * MIB)
    assert device.used() == kept.nbytes


def test_ever_new_sizes_do_not_pile_up(monkeypatch):
    monkeypatch.setattr("granum.kernels.spaces.memory.counters.peak_bytes", 0)
    device = Device(10**12)
    pool = Pool(device.allocate)
    for size in range(1, 500):
        pool.take(size * MIB)
        assert device.used() <= 2 * size_class(size * MIB) + 64 * MIB


def test_a_growing_array_leaves_no_trail(monkeypatch):
    monkeypatch.setattr("granum.kernels.spaces.memory.counters.peak_bytes", 1000 * MIB)  # of some earlier work
    device = Device(10**12)
    pool = Pool(device.allocate)
    for step in range(1, 3000):
        array = pool.take(step * 1600)  # while the last one is alive
    assert device.used() <= 4 * array.nbytes


def test_a_loop_over_near_sizes_stops_allocating(monkeypatch):
    monkeypatch.setattr("granum.kernels.spaces.memory.counters.peak_bytes", 1000 * MIB)
    device = Device(10**12)
    pool = Pool(device.allocate)
    calls = []
    for _ in range(3):
        for size in range(16, 24):
            pool.take(size * MIB)
        calls.append(device.calls)
    assert calls[1] == calls[2]


def test_a_reserve_is_carved_up_and_kept():
    device = Device(10 * MIB)
    pool = Pool(device.allocate, reserve=4 * MIB)
    first, second = pool.take(MIB), pool.take(3 * MIB)
    assert (second.address - first.address, device.calls) == (MIB, 1)
    del first
    pool.trim(0)
    assert (pool.take(MIB).address, device.calls) == (second.address - MIB, 1)


def test_a_loop_in_which_large_arrays_shrink_stops_allocating(monkeypatch):
    monkeypatch.setattr("granum.kernels.spaces.memory.counters.peak_bytes", 0)
    device = Device(10**12)
    pool, calls = Pool(device.allocate), []
    for _ in range(4):
        arrays = []
        for size in range(128, 50, -4):
            arrays = [*arrays[-3:], *(pool.take(size * MIB) for _ in range(3))]
            assert device.used() <= 2 * 9 * 128 * MIB + 32 * MIB
        calls.append(device.calls)
    assert calls[2] == calls[3]


def test_a_large_array_of_a_new_size_gets_a_block_that_fits(monkeypatch):
    monkeypatch.setattr("granum.kernels.spaces.memory.counters.peak_bytes", 0)
    pool = Pool(Device(650 * MIB).allocate)
    pool.take(288 * MIB)
    pool.take(272 * MIB)
    assert [buffer.nbytes for buffer in (pool.take(200 * MIB), pool.take(400 * MIB))] == [200 * MIB, 400 * MIB]


def test_a_shrinking_array_seldom_allocates():
    device = Device(10**12)
    pool = Pool(device.allocate)
    for nbytes in range(8 * MIB, MIB, -MIB // 16):
        assert nbytes <= pool.take(nbytes).nbytes <= 1.6 * nbytes
    assert device.calls <= 7
