"""A checksum of host values that is the same in every process, and about as quick as reading them."""

cimport numpy
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mmap import mmap

import numpy

numpy.import_array()

cdef enum:
    LANES = 8  # of words that are stirred independently, so that the multiplications overlap
    SLAB_BYTES = 1 << 20  # the most that is copied at a time, of an array that is not contiguous
    SAMPLES = 16  # slabs of a mapped file

cdef uint64_t ODD = 0x9E3779B97F4A7C15
cdef object NumpyScalar = numpy.generic


cpdef long checksum(value, long earlier=0) except? -1:
    """Of numbers, text, NumPy arrays and collections of those, following an `earlier` checksum.

    Other objects do not count, since nothing tells which of their parts all processes share.
    """
    cdef double real
    cdef uint64_t bits
    if isinstance(value, float):
        real = value
        memcpy(&bits, &real, 8)
        return _stir(earlier, bits)
    if isinstance(value, int):
        bits = value & 0xFFFFFFFFFFFFFFFF
        value >>= 64
        return _stir(earlier, bits) if value == 0 or value == -1 else checksum(value, _stir(earlier, bits))
    if isinstance(value, (list, tuple)):
        for item in value:
            earlier = checksum(item, earlier)
        return earlier
    if isinstance(value, str):
        value = value.encode(errors="replace")
    if isinstance(value, bytes):
        return _of_bytes(value, len(value), earlier)
    if isinstance(value, complex):
        return checksum((value.real, value.imag), earlier)
    if isinstance(value, dict):
        return checksum(list(value.items()), earlier)
    if isinstance(value, numpy.ndarray) or isinstance(value, NumpyScalar):
        return _of_array(numpy.asarray(value), earlier)
    return earlier


cdef inline uint64_t _stir(uint64_t state, uint64_t word) noexcept:
    """One to one in each argument. The shifts bring down the high bits, where round floats differ."""
    state = (state ^ word ^ (word >> 32)) * ODD + 1
    return state ^ (state >> 29)


cdef uint64_t _of_bytes(const char* start, Py_ssize_t count, uint64_t state) noexcept:
    cdef uint64_t lanes[LANES]
    cdef uint64_t word
    cdef int lane
    state = _stir(state, count)
    if count >= 8 * LANES:
        for lane in range(LANES):
            lanes[lane] = lane
        while count >= 8 * LANES:
            for lane in range(LANES):
                memcpy(&word, start + 8 * lane, 8)
                lanes[lane] = _stir(lanes[lane], word)
            start, count = start + 8 * LANES, count - 8 * LANES
        for lane in range(LANES):
            state = _stir(state, lanes[lane])
    while count > 0:
        word = 0
        memcpy(&word, start, min(count, 8))
        state, start, count = _stir(state, word), start + 8, count - 8
    return state


cdef long _of_array(array, long earlier) except? -1:
    if 0 in array.strides:  # a broadcast may stand for more elements than could ever be read
        array = array[tuple([slice(None if stride else 1) for stride in array.strides])]
    return _of_slabs(array, mapped_file(array) is not None, earlier)


def mapped_file(array):
    """The `memmap` behind a large array, if all processes that map its file see the same in it."""
    found, owner = None, array
    while isinstance(owner, numpy.ndarray):
        found, owner = owner, owner.base
    is_shared = isinstance(owner, mmap) and getattr(found, "filename", None) and found.mode != "c"
    return found if is_shared and array.nbytes > SAMPLES * SLAB_BYTES else None


cdef long _of_slabs(array, bint sampled, long earlier) except? -1:
    """The slabs follow from the shape, so the order in memory does not show.

    A mapped file is only `sampled`, or each rank would read all of it for the sake of its share.
    """
    if array.nbytes <= SLAB_BYTES or array.size == 1:
        if array.dtype.hasobject:
            return checksum(array.tolist(), earlier)
        array = numpy.ascontiguousarray(array, complex if array.dtype.char in "gG" else None)  # those have padding
        return _of_bytes(numpy.PyArray_BYTES(array), array.nbytes, earlier)
    rows = SLAB_BYTES // (array.nbytes // len(array))
    starts = range(0, len(array), rows or 1)
    for start in starts[:: -(-len(starts) // (SAMPLES if rows else 2)) if sampled else 1]:
        earlier = _of_slabs(array[start : start + rows] if rows else array[start], sampled, earlier)
    return earlier
