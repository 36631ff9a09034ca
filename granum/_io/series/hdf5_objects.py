"""The few structures of the HDF5 file format that a series needs, in their first versions, which have no checksums."""

import struct
from collections.abc import Mapping, Sequence

import numpy

from ...comms.geometry.views import Shape
from ...kernels.operations import DType

WORD = struct.Struct("<Q")
NONE = 2**64 - 1  # no address, and no limit
SUPERBLOCK_BYTES = 96
END_AT = 40  # the offset of the file's length in the superblock
FIRST_EXTENT_AT = 32  # and that of a dataset's first extent in its header
CHILDREN = 64  # of a node in a tree of chunks
_DATASPACE, _LINK_INFO, _DATATYPE, _FILL, _LINK, _LAYOUT, _GROUP_INFO, _ATTRIBUTE = 1, 2, 3, 5, 6, 8, 10, 12
_NEVER_FILLED = bytes([2, 3, 1, 0])


def words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def superblock(end: int) -> bytes:
    """The root group follows it."""
    sizes = struct.pack("<5xBBxHHI", 8, 8, 4, 16, 0)
    return b"\x89HDF\r\n\x1a\n" + sizes + words(0, NONE, end, NONE) + words(0, SUPERBLOCK_BYTES, 0, 0, 0)


def _object(messages: Sequence[tuple[int, bytes]]) -> bytes:
    body = b"".join(struct.pack("<HH4x", kind, len(_padded(data))) + _padded(data) for kind, data in messages)
    return struct.pack("<BxHII4x", 1, len(messages), 1, len(body)) + body


def _datatype(dtype: DType) -> bytes:
    """Booleans and complex numbers are as h5py has them."""
    size = dtype.itemsize
    if dtype.kind == "b":
        names = _padded(b"FALSE\0") + _padded(b"TRUE\0")
        return struct.pack("<BHxI", 0x18, 2, size) + _datatype(numpy.dtype("i1")) + names + b"\0\1"
    if dtype.kind == "c":
        part = _datatype(numpy.dtype(f"f{size // 2}"))
        members = [_padded(name) + struct.pack("<I28x", at) + part for name, at in ((b"r\0", 0), (b"i\0", size // 2))]
        return struct.pack("<BHxI", 0x16, 2, size) + b"".join(members)
    if dtype.kind == "f":
        bits = numpy.finfo(dtype)
        fields = struct.pack("<HHBBBBI", 0, 8 * size, bits.nmant, bits.nexp, 0, bits.nmant, bits.maxexp - 1)
        return struct.pack("<BBBxI", 0x11, 0x20, 8 * size - 1, size) + fields
    return struct.pack("<BB2xIHH", 0x10, 8 * (dtype.kind == "i"), size, 0, 8 * size)


def _dataspace(shape: Shape, limits: Shape) -> bytes:
    return struct.pack("<BBB5x", 1, len(shape), bool(shape)) + words(*shape, *limits)


def _text_attribute(name: str, text: str) -> bytes:
    parts = [name.encode() + b"\0", struct.pack("<BB2xI", 0x13, 0x11, len(text.encode())), _dataspace((), ())]
    return struct.pack("<BxHHH", 1, *map(len, parts)) + b"".join(map(_padded, parts)) + text.encode()


def group(members: Mapping[str, int], attributes: Mapping[str, str]) -> bytes:
    """`members` has the address of each."""
    links = [bytes([1, 0x10, 1, len(name.encode())]) + name.encode() + words(at) for name, at in members.items()]
    messages = [(_LINK_INFO, bytes(2) + words(NONE, NONE)), (_GROUP_INFO, bytes(2)), *((_LINK, link) for link in links)]
    return _object(messages + [(_ATTRIBUTE, _text_attribute(*item)) for item in attributes.items()])


def _dataset(dataspace: bytes, dtype: DType, layout: bytes) -> bytes:
    return _object([(_DATASPACE, dataspace), (_DATATYPE, _datatype(dtype)), (_FILL, _NEVER_FILLED), (_LAYOUT, layout)])


def fixed_dataset(shape: Shape, dtype: DType, address: int, nbytes: int) -> bytes:
    return _dataset(_dataspace(shape, shape), dtype, bytes([3, 1]) + words(address, nbytes))


def growing_dataset(shape: Shape, dtype: DType, chunk: Shape, tree: int) -> bytes:
    """It has one more axis in front of `shape` and `chunk`, which is still empty and has no limit."""
    layout = bytes([3, 2, len(chunk) + 2]) + words(tree) + struct.pack(f"<{len(chunk) + 2}I", 1, *chunk, dtype.itemsize)
    return _dataset(_dataspace((0, *shape), (NONE, *shape)), dtype, layout)


def node_header(level: int, children: int, left: int, right: int) -> bytes:
    return b"TREE" + struct.pack("<BBH", 1, level, children) + words(left, right)


def node_key(nbytes: int, corner: Shape) -> bytes:
    return struct.pack("<II", nbytes, 0) + words(*corner, 0)
