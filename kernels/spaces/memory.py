"""Buffers, and the caching pool that serves them.

The pool needs no events of its own: side streams always fork from the compute stream and join it again within a
step, so a block that is handed out anew is ordered after its last use.
"""

import itertools
from collections.abc import Callable
from typing import Any

import cython

from ..monitor import counters

Block = tuple[int, Any]  # an address, and the object whose death frees it
_ALIGNMENT = 256
_SLACK = 32 << 20
# A smaller buffer may get a cached block of up to half as much again. So may one of a size that comes back to
# a full cache, as in a loop whose arrays shrink.
_LARGEST_SPARE = 16 << 20
_TRAIL = 4  # so many earlier sizes within a factor of two below a new one mean that an array is growing
stamps = itertools.count(1)


class Buffer:
    """Memory in the execution space. `stamp` changes with every write; `exposed` memory may change unseen."""

    def __init__(self, address: int, nbytes: int, owner: Any) -> None:
        self.address, self.nbytes, self.owner = address, nbytes, owner
        self.stamp = next(stamps)
        self.exposed = False

    def swap(self, other: "Buffer") -> bool:
        """Trade memory with another, if both have it from the pool and only Granum knows of it."""
        if self.exposed or type(self) is not _Lease or type(other) is not _Lease or self.nbytes != other.nbytes:
            return False
        self.address, self.owner, other.address, other.owner = other.address, other.owner, self.address, self.owner
        return True


class _Lease(Buffer):
    """`nbytes` is the size of its block, of which so many are `used`. The rest of a large one still counts as cache."""

    def __init__(self, block: Block, nbytes: int, used: int, pool: "Pool") -> None:
        (self.address, self.owner), self.used = block, used
        self.nbytes, self.pool, self.stamp, self.exposed = nbytes, pool, next(stamps), False

    def __del__(self) -> None:
        self.pool.in_use -= self.used
        self.pool.free.setdefault(self.nbytes, []).append((self.address, self.owner))


def address_of_bytes(data: bytes) -> int:
    """Far sooner than `ctypes` finds it."""
    return cython.cast(cython.size_t, cython.cast(cython.p_char, data))  # type: ignore[no-any-return]


def size_class(nbytes: int) -> int:
    """Round up by at most a sixteenth, so that arrays of nearly one size share blocks."""
    if nbytes <= _ALIGNMENT:
        return _ALIGNMENT
    unit = max(_ALIGNMENT, 1 << max(nbytes.bit_length() - 5, 0))
    return (nbytes + unit - 1) & -unit


class Pool:
    def __init__(
        self, allocate: Callable[[int], Block], reserve: int = 0, before_freeing: Callable[[], object] = int
    ) -> None:
        self._allocate, self._before_freeing = allocate, before_freeing
        self.free: dict[int, list[Block]] = {}
        self._sizes: set[int] = set()  # all that were ever allocated
        self.in_use = 0
        self.held = 0  # outside the reserve, in use or cached
        self._reserve: Any = None
        self._unused_reserve = range(0)
        if reserve:
            address, self._reserve = self._fresh_block(reserve)
            self._unused_reserve = range(address, address + reserve)
            self.held = 0

    def take(self, nbytes: int) -> Buffer:
        size = used = size_class(nbytes)
        blocks = self.free.get(size)
        if not blocks and (size < _LARGEST_SPARE or (size in self._sizes and self.held > self._most_beside(size))):
            size = self._spare_size(size)
            blocks, used = self.free.get(size), size if used < _LARGEST_SPARE else used
        lease = _Lease(blocks.pop() if blocks else self._new_block(size), size, used, self)
        self.in_use += used
        if self.in_use > counters.peak_bytes:
            counters.peak_bytes = self.in_use
        return lease

    def _spare_size(self, size: int) -> int:
        """An array that shrinks takes the blocks that it had, or it would allocate in every turn of its loop."""
        larger = size
        while (larger := size_class(larger + 1)) <= size + size // 2:
            if self.free.get(larger):
                return larger
        return size

    def _most_beside(self, size: int) -> int:
        """A loop may need different sizes in turn, so the cache gets as much again as the peak in use."""
        return 2 * max(counters.peak_bytes, self.in_use + size) + _SLACK - size

    def _new_block(self, size: int) -> Block:
        if len(self._unused_reserve) >= size:
            address, self._unused_reserve = self._unused_reserve.start, self._unused_reserve[size:]
            return address, self._reserve
        if size not in self._sizes:
            self._drop_trail(size)
            self._sizes.add(size)
        self.trim(self._most_beside(size))
        counters.allocations += 1
        return self._fresh_block(size)

    def _drop_trail(self, size: int) -> None:
        """A growing array leaves a row of sizes behind it. If it was a loop after all, its next turn gets them back."""
        trail = [other for other in self._sizes if size // 2 <= other < size]
        if len(trail) >= _TRAIL:
            for outgrown in self.free.keys() & trail:
                self._give_back(outgrown)

    def _fresh_block(self, size: int) -> Block:
        for _ in range(2):
            try:
                block = self._allocate(size)
            except MemoryError:
                self.trim(0)
            else:
                self.held += size
                return block
        held = max(self.held, self.in_use)
        raise MemoryError(f"cannot allocate {size:,} bytes on this rank, where Granum holds {held:,} bytes")

    def trim(self, limit: int) -> None:
        """Give cached blocks back, oldest sizes first, until at most `limit` bytes are held."""
        for size in list(self.free):
            if self.held <= limit:
                return
            self._give_back(size)

    def _give_back(self, size: int) -> None:
        self._before_freeing()
        blocks = self.free.pop(size)
        reserved = [block for block in blocks if block[1] is self._reserve]
        self.held -= size * (len(blocks) - len(reserved))
        if reserved:
            self.free.setdefault(size, []).extend(reserved)
