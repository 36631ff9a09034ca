"""Threads take turns at the window, and a signal handler waits until the turn of its thread is over.

So a handler finds every operation either recorded or run, and what it raises cuts no step short.

Even the store of one element takes a turn, and a lock would cost more than that store. But this module is compiled, so
no thread can come between its statements, and counting is enough until a second thread asks.
"""

import os
import signal
import threading
from _signal import getsignal  # type: ignore[import-not-found]  # `signal.getsignal` is far slower
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any, TypeVar, cast

from cython.cimports.cpython.pythread import PyThread_get_thread_ident  # type: ignore[import-untyped]

from ..context import context

Function = TypeVar("Function", bound=Callable[..., Any])
Handler = Callable[[int, FrameType | None], Any]
_SIGNALS = tuple(int(number) for number in signal.valid_signals() if number < signal.SIGRTMIN)

_waiting: list[tuple[Handler, int, FrameType | None]] = []
_owner = _depth = 0  # whose turn it is, and how often that thread has taken it
_queued = 0  # threads at the gate
_gate, _is_shut = threading.Lock(), False  # `_is_shut` tells the owner to release it


def take() -> None:
    if _depth and not is_mine():
        state = context()
        if state.ranks > 1:
            state.job.watch.fail_from_other_thread(
                "two threads use Granum at once, so the ranks may not run their calls in one order"
            )
    _enter()


def give() -> None:
    _leave()
    if _waiting and not is_mine() and threading.current_thread() is threading.main_thread():
        _run_handlers()


def is_mine() -> bool:
    return _depth > 0 and _owner == PyThread_get_thread_ident()


def _enter() -> None:
    global _owner, _depth
    if (_depth or _queued) and not is_mine():
        _wait_at_gate()
    _owner = PyThread_get_thread_ident()
    _depth += 1


def _wait_at_gate() -> None:
    global _queued, _is_shut
    if not (_is_shut or _queued):
        _is_shut = _gate.acquire(False)  # for the owner, who came in without it
    _queued += 1
    try:
        _is_shut = _gate.acquire()
    finally:
        _queued -= 1


def _leave() -> None:
    global _depth, _is_shut
    _depth -= 1
    if _is_shut and not _depth:
        _is_shut = False
        _gate.release()


def _leave_in_child() -> None:
    """The threads at the gate have stayed with the parent."""
    global _queued
    _queued = 0
    _leave()


os.register_at_fork(before=_enter, after_in_parent=_leave, after_in_child=_leave_in_child)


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
        if not is_mine():
            self.handler(number, frame)
        elif not any([waiting[1] == number for waiting in _waiting]):
            _waiting.append((self.handler, number, frame))


def make_handlers_wait() -> None:
    """A program may set a handler at any time, so each flush looks."""
    for number in _SIGNALS:
        handler = getsignal(number)
        if callable(handler) and type(handler) is not Polite and threading.current_thread() is threading.main_thread():
            signal.signal(number, Polite(handler))
