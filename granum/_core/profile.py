"""The profile of a part of a program."""

import sys
from typing import IO, Self

from ..kernels.monitor import timeline
from ..runtime.context import context
from ..runtime.graph.window import window
from ..runtime.profiling.profiles import Profile
from .control import sync

__all__ = ["profile"]


class profile:
    """`with granum.profile():` prints where the block's time goes, by source line, and what to change. Collective.

    The first rank writes to `file`, by default stderr, and keeps the report as `text`. If a signal or an exception
    ends the block, each rank reports for itself on stderr.
    """

    __module__ = "granum"

    def __init__(self, file: IO[str] | None = None) -> None:
        self.text, self._file, self._open = "", file, list[Profile]()

    def __enter__(self) -> Self:
        sync()
        context().job.meet("the start of a profile")
        self._open.append(Profile(context().job))
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        running, whole = self._open.pop(), False
        try:
            if kind is None:
                sync()
                context().job.meet("the end of a profile")
                self.text, whole = running.of_all_ranks(), True
        finally:
            if not whole:  # the other ranks may never come
                self.text = running.of_this_rank()
            running.end()
            if not timeline.attributing:
                window.origins = []  # those of pending operations, which later ones would lack
            if self.text:
                (self._file if whole and self._file else sys.stderr).write(self.text)
