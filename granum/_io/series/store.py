"""What a format has to offer. A frame is first written where no reader looks, and then committed in one step."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._numpy.records.array import Column
from ...comms.transport.files import Region
from ...runtime.algorithms import drafts, storage
from ...runtime.context import context
from .. import direct
from .contents import Contents

Values = Mapping[str, Column]


class Store(ABC):
    """`create`, `constant`, `write` and `close` are for all ranks. Rank 0 alone does the rest."""

    LIBRARY: str

    def __init__(self, path: Path, contents: Contents) -> None:
        self.path, self.contents = path, contents

    @staticmethod
    @abstractmethod
    def description(path: Path) -> str | None:
        """The JSON of what is there, if that is a series."""

    @classmethod  # noqa: B027
    def check_place(cls, path: Path) -> None:
        """Raise if a series cannot lie at this path."""

    @abstractmethod
    def create(self, constants: Values, frame: Values) -> None:
        """A series without frames. Later ones will probably be laid out as `frame` is."""

    @abstractmethod
    def constant(self, name: str) -> Column:
        """As it is stored."""

    @abstractmethod
    def times(self) -> list[float]:
        """Those of the committed frames, or a ValueError if more cannot be added."""

    @abstractmethod
    def count(self) -> int:
        """Of the committed frames, in a time that does not grow with it."""

    @abstractmethod
    def cut(self, times: Sequence[float]) -> None:
        """Keep the first frames, which have these times, and clear away what a failed append has left."""

    @abstractmethod
    def write(self, number: int, time: float, frame: Values) -> None:
        """Bring the next frame to the disk. Whatever needs room happens here."""

    @abstractmethod
    def commit(self, number: int) -> None:
        """Make it a part of the series."""

    def close(self) -> None:  # noqa: B027
        """Let go of what only appends need."""


class SingleFile(Store):
    """A head, the constants, and then one frame after another, all at offsets that follow from the contents."""

    @abstractmethod
    def head(self) -> bytes: ...

    @abstractmethod
    def length(self, frames: int) -> int: ...

    @abstractmethod
    def region(self, name: str, number: int) -> Region: ...

    def create(self, constants: Values, frame: Values) -> None:
        job = context().job
        with drafts.replacing(self.path) as draft:
            with job.together("writing a header"):
                if job.rank == 0:
                    draft.write_bytes(self.head())
            storage.reserve(draft, 0, self.length(0))
            placed = [(self.region(name, 0)._replace(path=draft), array) for name, array in constants.items()]
            direct.write_several(draft, placed)

    def constant(self, name: str) -> Column:
        region = self.region(name, 0)
        return direct.read(self.path, region.offset, region.shape, region.stored, None)

    def write(self, number: int, time: float, frame: Values) -> None:
        job, start = context().job, self.length(number)
        storage.reserve(self.path, start, self.length(number + 1) - start)
        direct.write_several(self.path, [(self.region(name, number), array) for name, array in frame.items()])
        with job.together("flushing a frame"):
            if job.rank == 0:
                self.prepare(number, time)
            if job.local_rank == 0 or job.rank == 0:
                storage.persist(self.path, data_only=True)

    def prepare(self, number: int, time: float) -> None:
        """Write what a frame needs beside its values."""

    def read(self, offset: int, nbytes: int) -> bytes:
        with self.path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(nbytes)

    def change(self, pieces: Sequence[tuple[int, bytes]]) -> None:
        """These reach the disk before anything that comes later."""
        storage.patch(self.path, pieces)
        storage.persist(self.path, data_only=True)

    def check(self, head: bytes, changing: Sequence[int]) -> None:
        """The file starts with `head`, but for the words at the offsets `changing`, and has all its frames."""
        found = bytearray(self.read(0, len(head)))
        for offset in changing:
            found[offset : offset + 8] = head[offset : offset + 8]
        if found != head:
            raise ValueError("another program has changed its layout")
        if self.path.stat().st_size < self.length(self.count()):
            raise ValueError("it is truncated")


def staged(file: Path, data: bytes) -> Path:
    """A small file that is to take the place of `file`. Its name is fixed, so that kills leave at most one."""
    draft = file.with_name(f".{file.name}.next")
    draft.write_bytes(data)
    if os.path.exists(file):
        shutil.copymode(file, draft)
    return draft
