"""The files of a checkpoint. A large array has its own, and small values of one dtype share one, called a pack."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy
from numpy.typing import NDArray

from .._core.layouts import Split, chosen_layout
from .._numpy.records.array import Column
from .._numpy.records.making import from_host
from ..kernels.operations import DType
from .checksums import checksum, host_checksum
from .sequence import as_small

Reference = list[Any]  # the name of a file; for a part of a pack, also its first element and its shape
_PACK_BYTES = 16 << 20


class _Pack:
    def __init__(self, file: str) -> None:
        self.file, self.parts, self.size = file, list[NDArray[Any]](), 0


class Packer:
    """After `finish`, it has the `arrays` to be saved and their `checksums`, by file. Collective."""

    def __init__(self) -> None:
        self.arrays: dict[str, Column] = {}
        self.checksums: dict[str, str] = {}
        self._open: dict[DType, _Pack] = {}
        self._packs: list[_Pack] = []
        self._files = 0

    def _next_file(self) -> str:
        self._files += 1
        return f"{self._files - 1}.npy"

    def _keep(self, file: str, array: Column) -> str:
        self.arrays[file] = from_host(array) if isinstance(array, numpy.ndarray) else array
        self.checksums[file] = checksum(self.arrays[file])
        return self.checksums[file]

    def add(self, array: Column, reference: Reference) -> str:
        """Fills in the reference, and returns a checksum of the array alone."""
        if (values := as_small(array)) is None:
            reference.append(self._next_file())
            return self._keep(reference[0], array)
        pack = self._open.get(values.dtype)
        if pack is None or pack.size * values.itemsize >= _PACK_BYTES:
            # A full pack waits for `finish`, since its values have not been compared between the ranks yet.
            pack = self._open[values.dtype] = _Pack(self._next_file())
            self._packs.append(pack)
        reference += [pack.file, pack.size, list(values.shape)]
        pack.parts.append(values.reshape(-1))
        pack.size += values.size
        return host_checksum(values)

    def finish(self) -> None:
        for pack in self._packs:
            self._keep(pack.file, numpy.concatenate(pack.parts, dtype=pack.parts[0].dtype))
            pack.parts.clear()


def _as_list(reference: Reference | str) -> Reference:
    """Before version 3 of the format, a reference is just a name."""
    return [reference] if isinstance(reference, str) else reference


class Unpacker:
    """`fetch` loads a file. Collective."""

    def __init__(self, fetch: Callable[[str, Split], Column]) -> None:
        self._fetch, self._packs = fetch, dict[str, NDArray[Any]]()

    def _whole(self, file: str) -> NDArray[Any]:
        array = self._fetch(file, None)
        return array if isinstance(array, numpy.ndarray) else array.to_numpy()

    def on_host(self, reference: Reference | str) -> NDArray[Any]:
        file, *part = _as_list(reference)
        if not part:
            return self._whole(file)
        if file not in self._packs:
            self._packs[file] = self._whole(file)
        start, shape = part
        return self._packs[file][start : start + prod(shape)].reshape(shape).copy()

    def array(self, reference: Reference | str, split: Split) -> Column:
        file, *part = _as_list(reference)
        if not part:
            return self._fetch(file, split)
        values = self.on_host(reference)
        return from_host(values, chosen_layout(split, values.shape))
