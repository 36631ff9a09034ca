"""The CRC-32 of a stretch of a file, of which each rank reads an equal part."""

import zlib
from functools import reduce
from operator import xor
from typing import IO

from ..runtime.algorithms import storage
from ..runtime.context import context

# A CRC is a polynomial over GF(2), modulo this one. The highest bit stands for x^0.
_MODULUS, _X_TO_THE_8 = 0xEDB88320, 1 << 23


def _times(a: int, b: int) -> int:
    product = 0
    for bit in range(31, -1, -1):
        product ^= b * (a >> bit & 1)
        b = b >> 1 ^ _MODULUS * (b & 1)
    return product


def _followed_by(crc: int, nbytes: int) -> int:
    """What a part adds to the CRC of the whole, if so many bytes come after it: its own, times x^(8 nbytes)."""
    power = _X_TO_THE_8
    while nbytes:
        crc = _times(crc, power) if nbytes & 1 else crc
        power, nbytes = _times(power, power), nbytes >> 1
    return crc


def crc_of(stream: IO[bytes], start: int, nbytes: int) -> int:
    """Collective."""
    job, crc = context().job, 0
    first, last = (nbytes * rank // job.size for rank in (job.rank, job.rank + 1))
    with job.together("reading for a CRC"):
        stream.seek(start + first)
        for place in range(first, last, storage.SLAB_BYTES):
            crc = zlib.crc32(stream.read(min(storage.SLAB_BYTES, last - place)), crc)
    return reduce(xor, job.meet("a CRC", _followed_by(crc, nbytes - last)))
