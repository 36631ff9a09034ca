"""What a rank does once it has waited for long: it finds out whether the others can still come.

Slow waits take part in a roll call, a non-blocking allgather that stays open until every rank has had such a wait or
has ended. A rank that never waits long sends nothing before its end. A GPU that waits for a transfer has a thread
look for it, which names the `line` that queued the transfer.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import NoReturn

import numpy
from mpi4py import MPI

from ...kernels.settings import settings
from .failure import GRACE_SECONDS, JobError, end_job, ending, say, source_line, this_rank
from .gather import Gathering, even_parts
from .lockstep import checksum, history

LOOK_SECONDS = 0.1
REPORT_SECONDS = 600.0
_MOST_LINES = 3  # that a report names
_ANSWER = numpy.dtype([(name, "i8") for name in ("position", "fingerprint", "ended", "status", "notices", "values")])
_COMPILING, _COMPILED, _ALARM = range(3)  # notices are empty messages with these tags


def first_odd(numbers: list[int]) -> int:
    """The first rank whose number is not that of rank 0."""
    return next(rank for rank, number in enumerate(numbers) if number != numbers[0])


class Watch:
    def __init__(self) -> None:
        self._comm: MPI.Intracomm | None = None
        self._roll_call: Gathering | None = None
        self._answers = numpy.zeros(1, _ANSWER)
        self._sending: list[MPI.Request] = []
        self._sent = self._received = self._compilers = 0
        self._excused = self._reported = 0.0
        self._alarmed = self._ended = self.has_disagreed = False
        self._turn = threading.RLock()
        self._intrusion = ""

    def start(self, comm: MPI.Intracomm) -> None:
        if comm.Get_size() > 1:
            self._comm, self._answers = comm.Dup(), numpy.zeros(comm.Get_size(), _ANSWER)
            self._roll_calls = comm.Dup()
            ending.leave = self._leave

    def look(self, since: float, line: str = "") -> None:
        """Called every so often by a wait that began at `since`."""
        with self._turn:
            if self._intrusion:
                self.fail(self._intrusion, line)
            self._read_notices()
            if self._alarmed:
                raise JobError(self._standing(line))
            if not self._ended and (self._roll_call is None or self._roll_call_is_over(line)):
                self._answer()
            waited, timeout = time.monotonic() - max(since, self._excused), settings().timeout
            if timeout and waited > timeout:
                self.fail(f"{this_rank()} has waited for GRANUM_TIMEOUT={timeout:g} seconds, which ends the job", line)
            if not timeout and waited > REPORT_SECONDS and self._reported < since:
                self._reported = time.monotonic()
                ago = f"that was {waited:.0f} seconds ago"
                say(f"{self._standing(line)}; {ago}, and it goes on waiting (see GRANUM_TIMEOUT)")

    def out_of_step(self, other: int, ended: bool = False, line: str = "") -> NoReturn:
        """`other` is a rank of the job's communicator that has another history."""
        them = self._name(other) + ", which has ended," * ended
        self.fail(
            f"{this_rank()} and {them} run different operations, which ends the job\n"
            "all ranks must make the same calls: write `s = x.sum()` before `if rank == 0: print(s)`",
            line,
        )

    def account_of_values(self, other: int, comm: MPI.Intracomm | None = None) -> str:
        """Collective, for ranks that all know that `other` has other host values than rank 0: on which lines."""
        comm = comm or self._comm
        assert comm is not None
        first, second = (comm.bcast(list(history.sources.values()), rank) for rank in (0, other))
        shared = set(map(astuple, first)) & set(map(astuple, second))
        lines = dict.fromkeys(source.line for source in first + second if astuple(source) not in shared)
        return (
            f"{self._name(0)} and {self._name(other)} have given different values to work on sharded arrays, at "
            f"{' and '.join(list(lines)[:_MOST_LINES]) or 'an earlier line'}\n"
            "numbers, NumPy arrays, indices and seeds must be the same on all ranks: seed NumPy's generators, sort "
            "sets, share a value with `granum.comm.bcast`, or join the ranks' own data with `granum.from_local`"
        )

    def _name(self, rank: int) -> str:
        assert self._comm is not None
        return f"rank {self._comm.Get_group().Translate_ranks([rank], MPI.COMM_WORLD.Get_group())[0]}"

    def fail(self, reason: str, line: str = "") -> NoReturn:
        """One rank gives the reason, and all that are waiting say where they stand."""
        with self._turn:
            if self._comm is not None and self._comm.Get_rank():
                time.sleep(3 * LOOK_SECONDS)
            self._read_notices()
            if self._alarmed:
                raise JobError(self._standing(line))
            self._alarmed = True
            self._notify(_ALARM)
            raise JobError(f"{reason}\n{self._standing(line)}")

    def fail_from_other_thread(self, reason: str) -> NoReturn:
        """Two threads must not be in MPI at once, so the next long wait, or the rank's end, tells the job."""
        self._intrusion = reason
        raise JobError(reason)

    @contextmanager
    def ending_the_job(self) -> Iterator[None]:
        """For a failure that no program is waiting for. The other threads get no word in."""
        with self._turn:
            try:
                yield
            except JobError as error:
                end_job(error)

    @contextmanager
    def compiling(self) -> Iterator[None]:
        """Stops the ranks' clocks."""
        if not settings().timeout:
            yield
            return
        with self._turn:
            self._compilers += 1
            self._notify(_COMPILING)
        try:
            yield
        finally:
            with self._turn:
                self._notify(_COMPILED)
                self._compilers -= 1

    def _standing(self, line: str = "") -> str:
        if self._ended:
            return f"{this_rank()} {ending.exit.account}"
        return f"{this_rank()} began to wait at {line or source_line(sys._getframe())}"

    def _notify(self, tag: int) -> None:
        if self._comm is not None:
            others = set(range(self._comm.Get_size())) - {self._comm.Get_rank()}
            self._sending += [self._comm.Isend(b"", rank, tag) for rank in others]
            self._sent += 1
            deadline = time.monotonic() + LOOK_SECONDS
            while not MPI.Request.Testall(self._sending) and time.monotonic() < deadline:
                time.sleep(0.001)
            self._sending = [request for request in self._sending if request]
            self._read_notices()

    def _read_notices(self) -> None:
        status = MPI.Status()
        # A first probe may only make MPI fetch what has come.
        while self._comm is not None and (self._comm.Iprobe(status=status) or self._comm.Iprobe(status=status)):
            self._comm.Recv(bytearray(), status.Get_source(), tag := status.Get_tag())
            self._received += 1
            self._compilers += (tag == _COMPILING) - (tag == _COMPILED)
            self._alarmed |= tag == _ALARM
            self._excused = time.monotonic()
        if self._compilers:
            self._excused = time.monotonic()

    def _answer(self) -> None:
        if self._comm is not None:
            answers = self._answers
            answers[self._comm.Get_rank()] = (
                *history.latest(),
                self._ended,
                ending.exit.status,
                self._sent,
                history.values,
            )
            memory = even_parts(answers.ctypes.data, answers.itemsize, len(answers))
            self._roll_call = Gathering(self._roll_calls, 0, memory, answers)

    def _roll_call_is_over(self, line: str = "") -> bool:
        assert self._roll_call is not None
        if not self._roll_call.Test():
            return False
        other = history.contradiction([(answer[0], answer[1]) for answer in self._answers.tolist()])
        if other is not None:
            if ending.exit.status:
                self._fail_by_exit()
            self.out_of_step(other, bool(self._answers["ended"][other]), line)
        return True

    def _fail_by_exit(self) -> NoReturn:
        self.fail(f"{this_rank()} has left with the status {ending.exit.status}, which ends the job")

    def _leave(self) -> None:
        """Answer roll calls until all ranks have ended, so that nobody waits for this one in vain."""
        self._ended = True
        if self._intrusion:
            self.fail(self._intrusion)
        history.advance(checksum("the end"))
        since = looked = time.monotonic()
        while True:
            if self._roll_call is None or self._roll_call_is_over():
                if self._answers["ended"].all():
                    break
                self._answer()
            if (now := time.monotonic()) > looked + LOOK_SECONDS:
                looked = now
                self.look(since)
                if ending.exit.status and now > since + GRACE_SECONDS:
                    self._fail_by_exit()
            time.sleep(0.001)
        while self._received < self._answers["notices"].sum() - self._sent:
            self._read_notices()
        MPI.Request.Waitall(self._sending)
        values = self._answers["values"].tolist()
        if len(set(values)) > 1 and not self.has_disagreed:
            self.fail(self.account_of_values(first_odd(values)))
        if ending.exit.status and not self._answers["status"].all():
            say(self._standing())
