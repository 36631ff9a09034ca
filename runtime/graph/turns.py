"""Threads take turns at the window, and a signal handler waits until the turn of its thread is over.

So a handler finds every operation either recorded or run, and what it raises cuts no step short.
"""

import os
import signal
import threading
from _signal import getsignal  # type: ignore[import-not-found]  # `signal.getsignal` is far slower
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, TypeVar, cast

from ..context import context

Function = TypeVar("Function", bound=Callable[..., Any])
Handler = Callable[[int, FrameType | None], Any]
_SIGNALS = tuple(int(number) for number in signal.valid_signals() if number < signal.SIGRTMIN)

_lock: Any = threading.RLock()
_waiting: list[tuple[Handler, int, FrameType | None]] = []
_acquire, _release = _lock.acquire, _lock.release
os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_release)


def take() -> None:
    if not _acquire(False):
        state = context()
        if state.ranks > 1:
            state.job.watch.fail_from_other_thread(
                "two threads use Granum at once, so the ranks may not run their calls in one order"
            )
        _acquire()


def give() -> None:
    _release()
    if _waiting and not _lock._is_owned() and threading.current_thread() is threading.main_thread():
        _run_handlers()


def in_one(function: Function) -> Function:
    """For a function between whose steps no other thread may come."""

    @wraps(function)
    def in_turn(*arguments: Any) -> Any:
        take()
        try:
            return function(*arguments)
        finally:
            give()

    return cast(Function, in_turn)


def is_mine() -> bool:
    return bool(_lock._is_owned())


def _run_handlers() -> None:
    handler, number, frame = _waiting.pop(0)
    try:
        handler(number, frame)
    finally:
        if _waiting:
            _run_handlers()


class Polite:
    """Stands in for a program's signal handler."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if not _lock._is_owned():
            self.handler(number, frame)
        elif not any([waiting[1] == number for waiting in _waiting]):
            _waiting.append((self.handler, number, frame))


def make_handlers_wait() -> None:
    """A program may set a handler at any time, so each flush looks."""
    for number in _SIGNALS:
        handler = getsignal(number)
        if callable(handler) and type(handler) is not Polite and threading.current_thread() is threading.main_thread():
            signal.signal(number, Polite(handler))
