"""What a rank reports about itself: running counts, debug text and the spans of a trace."""

import contextlib
import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

from .settings import settings

FLUSHES, STEPS, WORKUNITS, CPP = 1, 2, 3, 4
BUILDER_THREAD = "granum-builder"
_OURS = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__)
_PYTHONS = (sysconfig.get_path("stdlib") + os.sep, sysconfig.get_path("scripts") + os.sep, "<frozen ")
_PHASES = {"waits": "waiting", "compiles": "compiling"}


@dataclass(slots=True)
class Counters:
    launches: int = 0
    stand_in_launches: int = 0
    graph_launches: int = 0
    interpreted: int = 0
    blocked: int = 0
    row_passes: int = 0
    flushes: int = 0
    schedules: int = 0
    bindings: int = 0
    unfused_calls: int = 0
    compiled_turns: int = 0
    upstream_launches: int = 0
    compiles: int = 0
    allocations: int = 0
    peak_bytes: int = 0
    messages: int = 0
    bytes_sent: int = 0
    bytes_gathered: int = 0
    host_waits: int = 0
    requests_created: int = 0
    host_staged_bytes: int = 0
    bytes_to_device: int = 0
    bytes_to_host: int = 0


class Span(NamedTuple):
    """`begin` and `end` are host seconds, or device events that the space turns into seconds."""

    track: str
    name: str
    begin: Any
    end: Any
    nbytes: int = 0


def calling_frame(frame: FrameType | None) -> FrameType | None:
    """The innermost caller outside Granum."""
    while frame is not None and frame.f_code.co_filename.startswith(_OURS):
        frame = frame.f_back
    return frame


@cache
def is_library(file: str) -> bool:
    return file.startswith(_OURS + _PYTHONS) or "site-packages" in file or "dist-packages" in file


def script_frame(frame: FrameType | None) -> FrameType | None:
    """The innermost caller outside Granum, Python and the installed packages."""
    while frame is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def user_line(frame: FrameType | None = None) -> str:
    """As file:line. A program that is itself an installed package is known by its calls of Granum."""
    frame = frame or sys._getframe(1)
    frame = script_frame(frame) or calling_frame(frame)
    return "" if frame is None else f"{frame.f_code.co_filename}:{frame.f_lineno}"


class Timeline:
    """Collects spans while GRANUM_TRACE is set, and tells the profile what goes on while GRANUM_PROFILE is."""

    __slots__ = ("recording", "attributing", "spans", "origin", "profile")

    def __init__(self) -> None:
        self.recording = self.attributing = False
        self.spans: list[Span] = []
        self.origin = ""  # the user's source line behind the step that is running
        self.profile: Any = None

    def note_line(self) -> str:
        """The user's line that is recording an operation."""
        return user_line() if self.profile is None else str(self.profile.tick())

    def begin_step(self, origin: str) -> None:
        self.origin = os.path.basename(origin)
        if self.profile is not None:
            self.profile.begin_step(origin)

    def remark(self, text: str, origin: str = "") -> None:
        """For the profile, about a source line: that of the running step, unless another is given."""
        if self.profile is not None:
            self.profile.remark(text, origin)

    @contextmanager
    def during(self, phase: str) -> Iterator[None]:
        before = None if self.profile is None else self.profile.enter(phase)
        try:
            yield
        finally:
            if before is not None:
                self.profile.enter(before)

    @contextmanager
    def span(self, track: str, name: str, nbytes: int = 0) -> Iterator[None]:
        begin = time.perf_counter()
        if self.profile is not None and track in _PHASES:
            with self.during(_PHASES[track]):
                yield
        else:
            yield
        if self.recording:
            self.spans.append(Span(track, name, begin, time.perf_counter(), nbytes))


counters = Counters()
timeline = Timeline()


@cache
def warn(text: str) -> None:
    sys.stderr.write(f"granum: {text}\n")


def debug(level: int, text: str) -> None:
    if settings().debug >= level:
        sys.stderr.write(f"granum: {text}\n")
