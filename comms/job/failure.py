"""Ends the whole job when one rank fails, and says which rank it was and why."""

import ctypes
import faulthandler
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FrameType, TracebackType
from typing import Any, NamedTuple, NoReturn

from mpi4py import MPI

from ...kernels.errors import SetupError
from ...kernels.monitor import user_line
from ...kernels.shutdown import at_shutdown
from . import library
from .launcher import keep_children_out

GRACE_SECONDS = 3.0  # for the other ranks to follow one that exits with an error
_FIRST_WORD_SECONDS = 2.0
_LAST_WORD_SECONDS = 0.7
_LAST_TAG = 32767
_PID = os.getpid()
_FATAL_SIGNALS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2, signal.SIGXCPU)
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT)
_SIGACTION_BYTES = 256  # room for the C structure

last_words: list[Callable[[], str]] = []  # what a rank still has to say if it is ended early, such as its profile


class JobError(RuntimeError):
    """The ranks are out of step, or one has waited too long. The job cannot go on."""


class Disagreement(ValueError):
    """The ranks have given different host values to sharded work. All of them raise it, in every later collective."""


class Exit(NamedTuple):
    status: int
    account: str


class Ending:
    """How this rank ends. `leave` takes leave of the other ranks; a running job puts its own way here."""

    def __init__(self) -> None:
        self.exit = Exit(0, "has reached the end of its program")
        self.leave: Callable[[], None] = _leave_unstarted
        self.before: list[Callable[[], None]] = []  # while the other ranks still take this one to be running
        self.afterwards: list[Callable[[], None]] = []  # once all ranks have ended, while MPI still runs
        self._over = False

    def __call__(self, *_: object) -> None:
        if not self._over and _among_others():
            self._over = True
            try:
                for step in self.before:
                    step()
                self.leave()
            except JobError as error:
                end_job(error)
            for step in self.afterwards:
                step()


def say(text: str) -> None:
    sys.stderr.write("".join(f"granum: {line}\n" for line in text.splitlines()))
    sys.stderr.flush()


def this_rank() -> str:
    return f"rank {MPI.COMM_WORLD.Get_rank()} of {MPI.COMM_WORLD.Get_size()}"


def source_line(frame: FrameType | None) -> str:
    return (frame and user_line(frame)) or "the end of its program"


def _say_last_words() -> None:
    """It may interrupt a write to `sys.stderr`, and so does without that."""
    while last_words:
        os.write(2, last_words.pop()().encode(errors="replace"))


def abort(status: int, delay: float = 0.1) -> None:
    """Launchers drop output that they have not forwarded yet, hence the delay."""
    try:
        sys.stdout.flush()
        sys.stderr.flush()
        _say_last_words()
    finally:
        time.sleep(delay)
        MPI.COMM_WORLD.Abort(status)


def end_job(error: JobError) -> None:
    """Where there is no program to raise it in."""
    say(str(error))
    abort(ending.exit.status or 1, _LAST_WORD_SECONDS)


def abort_on_uncaught_exception() -> None:
    """Without this, a failing rank would wait in MPI_Finalize while the others wait for its messages."""
    previous = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        together = _among_others()
        if isinstance(error, SetupError):
            if together and MPI.COMM_WORLD.Get_rank():
                time.sleep(_FIRST_WORD_SECONDS)  # usually all ranks have the same trouble, and rank 0 reports it
            say("\n".join([str(error), *getattr(error, "__notes__", ())]))
        elif isinstance(error, JobError):
            say(str(error))
        else:
            if together and isinstance(error, Disagreement) and MPI.COMM_WORLD.Get_rank():
                time.sleep(_FIRST_WORD_SECONDS)
            if together:
                say(f"{this_rank()} failed, which ends the job")
            previous(kind, error, traceback)
        if together:
            abort(1, _LAST_WORD_SECONDS if isinstance(error, JobError) else 0.1)

    sys.excepthook = report
    library.start()
    keep_children_out()
    if _among_others():
        sys.exit = _exit
        at_shutdown(ending)
        # MPI deletes this attribute first, should the program finalise MPI itself.
        MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=ending), None)
        report_signals()


def is_forked() -> bool:
    return os.getpid() != _PID


def _among_others() -> bool:
    return MPI.Is_initialized() and not MPI.Is_finalized() and MPI.COMM_WORLD.Get_size() > 1 and not is_forked()


class _TracedExit(SystemExit):
    """Python shows exit handlers no status. An exit that dies with no frame left is the one that nobody caught."""

    origin = ""

    def __del__(self) -> None:
        if sys._getframe().f_back is None and threading.current_thread() is threading.main_thread():
            status = self.code % 256 if isinstance(self.code, int) else int(self.code is not None)
            shown = "" if self.code is None else repr(self.code)
            ending.exit = Exit(status, f"called sys.exit({shown}) at {self.origin}")

    def at(self, origin: str) -> "_TracedExit":
        self.origin = origin
        return self


def _exit(status: Any = None, /) -> NoReturn:
    """`sys.exit`, with a note of the status and the line for the rest of the job."""
    raise _TracedExit(*([] if status is None else [status])).at(source_line(sys._getframe(1)))


def _leave_unstarted() -> None:
    """With no communicator of Granum's yet, a failing rank only asks whether the rank before it fails too."""
    if ending.exit.status:
        world, deadline = MPI.COMM_WORLD, time.monotonic() + GRACE_SECONDS
        rank, size = world.Get_rank(), world.Get_size()
        requests = [
            world.Isend(b"", (rank + 1) % size, _LAST_TAG),
            world.Irecv(bytearray(), (rank - 1) % size, _LAST_TAG),
        ]
        while not MPI.Request.Testall(requests):
            if time.monotonic() > deadline:
                raise JobError(f"{this_rank()} {ending.exit.account}, which ends the job")
            time.sleep(0.005)


def report_signals() -> None:
    """From here on a fatal signal is announced, with the last words. Only the main thread can arrange that."""
    if threading.current_thread() is threading.main_thread():
        _report_signals(this_rank())


@cache
def _report_signals(rank: str) -> None:
    """Python's handlers wait for the main thread, which may never return from MPI, so a thread listens as well."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    main, once, crowd = threading.get_ident(), threading.Lock(), _among_others()

    def die(number: int, _: object = None) -> None:
        if once.acquire(blocking=False):
            where = source_line(sys._current_frames().get(main))
            os.write(2, f"granum: {rank} got {signal.Signals(number).name} at {where}\n".encode(errors="replace"))
            try:
                if last_words:
                    _say_last_words()
                    time.sleep(_LAST_WORD_SECONDS * crowd)  # a launcher kills the other ranks once one has died
            finally:
                ctypes.CDLL(None).signal(number, None)  # Python lets the main thread alone restore the default
                os.kill(os.getpid(), number)
        time.sleep(_FIRST_WORD_SECONDS)

    def is_ours(number: int) -> bool:
        handler = signal.getsignal(number)
        return getattr(handler, "handler", handler) is die  # on one rank it is wrapped, to wait for its turn

    def listen() -> None:
        while numbers := os.read(reader, 1):
            if is_ours(numbers[0]):
                die(numbers[0], None)

    def forget() -> None:
        signal.set_wakeup_fd(-1)
        for number in _FATAL_SIGNALS:
            if is_ours(number):
                signal.signal(number, signal.SIG_DFL)

    for number in _FATAL_SIGNALS:
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, die)
    if (taken := signal.set_wakeup_fd(writer, warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(taken)
    os.register_at_fork(after_in_child=forget)
    threading.Thread(target=listen, name="granum-signals", daemon=True).start()
    if not faulthandler.is_enabled():
        faulthandler.enable(2, all_threads=False)


@contextmanager
def said_on_crash(text: str) -> Iterator[None]:
    """Say this if the block crashes. Python's own handlers never run then, since the crashed call does not return."""

    @ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
    def crashed(_: int) -> None:
        os.write(2, text.encode())
        os._exit(1)

    libc, saved = ctypes.CDLL(None), {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in _CRASHES}
    for number, action in saved.items():
        libc.sigaction(number, None, action)
        libc.signal(number, crashed)
    try:
        yield
    finally:
        for number, action in saved.items():
            libc.sigaction(number, action, None)


ending = Ending()
