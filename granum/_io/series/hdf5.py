"""A series as an HDF5 file, with an XDMF file beside it. The length of the dataset `time` commits a frame."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...comms.transport.files import Region
from ...runtime.algorithms import storage
from ..hdf5 import for_reading
from . import xdmf
from .contents import ATTRIBUTE, TIME, Contents
from .hdf5_objects import WORD
from .hdf5_plan import Plan
from .store import SingleFile


class Hdf5Store(SingleFile):
    LIBRARY = "h5py"

    def __init__(self, path: Path, contents: Contents) -> None:
        super().__init__(path, contents)
        self._plan, self._index = Plan(contents), xdmf.Index(path, contents)
        self._variables = {variable.name: variable for variable in (*contents.constants, *contents.fields)}

    @staticmethod
    def description(path: Path) -> str | None:
        with for_reading(path) as root:
            return bytes(root.attrs[ATTRIBUTE]).decode() if ATTRIBUTE in root.attrs else None

    @classmethod
    def check_place(cls, path: Path) -> None:
        xdmf.check_place(path)

    def head(self) -> bytes:
        return self._plan.head()

    def length(self, frames: int) -> int:
        if frames > self._plan.most_frames:
            raise ValueError(f"{self.path} has room for {self._plan.most_frames} frames")
        return self._plan.length(frames)

    def region(self, name: str, number: int) -> Region:
        variable, plan = self._variables[name], self._plan
        if name in plan.constants:
            return Region(self.path, plan.constants[name], variable.shape, variable.dtype)
        return Region(self.path, plan.offset(name, number), plan.trees[name].padded, variable.dtype)

    def times(self) -> list[float]:
        self.check(self._plan.objects(), [offset for offset, _ in (self._plan.file_end(0), *self._plan.extents(0))])
        with for_reading(self.path) as root:
            return list(root[TIME][...].tolist())

    def count(self) -> int:
        return int(WORD.unpack(self.read(self._plan.extents(0)[-1][0], WORD.size))[0])

    def cut(self, times: Sequence[float]) -> None:
        self._shorten(frames := self.count())  # first, since the rest needs room
        self._index.rewrite(times)
        if len(times) < frames:
            self._shorten(len(times))

    def _shorten(self, frames: int) -> None:
        self.change(self._plan.extents(frames)[::-1])
        self.change([*self._plan.ends(frames), self._plan.file_end(frames)])
        os.truncate(self.path, self.length(frames))

    def prepare(self, number: int, time: float) -> None:
        storage.patch(self.path, self._plan.new_nodes(number))
        self._index.prepare(number, time)

    def commit(self, number: int) -> None:
        self.change([self._plan.file_end(number + 1), *self._plan.links(number)])
        self.change(self._plan.extents(number + 1))
        self._index.commit()
