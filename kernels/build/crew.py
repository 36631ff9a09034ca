"""How the processes of one job avoid doing the same work, without a file lock and without a message.

Whoever first makes a claim, which is a link named after the job, does the work, and the others wait for it. Claims
only save time: all results are published by rename, so work that is done twice does no harm. The claims of a killed
job bear a name that nobody looks for again.
"""

import hashlib
import os
import secrets
import shutil
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from pathlib import Path

from ..errors import SetupError
from ..shutdown import at_shutdown

_PATIENCE_SECONDS = 300.0
_LONGEST_PAUSE = 0.5


class Crew:
    """This process as a member of its job. Until it joins one, and after a fork, it is a job of its own."""

    def __init__(self) -> None:
        self.cores = os.sched_getaffinity(0)  # for compilers
        self.announce: Callable[[], AbstractContextManager[None]] = nullcontext  # tells other ranks of a compile
        self._job = ""
        self._folder: Path | None = None

    def join(self, job: str) -> None:
        """`job` is a random name that all its processes have. They must all join before any of them ends."""
        self._job = job
        self.folder()

    def folder(self) -> Path:
        """The job's temporary folder on this node. The last process to end removes it."""
        if self._folder is None:
            self._job = self._job or secrets.token_hex(8)
            folder = Path(tempfile.gettempdir(), f"{_prefix()}{self._job}")
            folder.mkdir(0o700, exist_ok=True)
            if folder.lstat().st_uid != os.geteuid():
                raise SetupError(f"{folder} belongs to another user: set TMPDIR to a folder of your own")
            (folder / f"{os.getpid()}.user").touch()
            self._folder = folder
        return self._folder

    def share_out(
        self, folder: Path, names: Iterable[str], missing: Callable[[str], bool], make: Callable[[list[str]], None]
    ) -> None:
        """Have `make` called for the missing names, here or by another member of the job that sees `folder`."""
        self.folder()
        wanted = sorted(names)
        while wanted := list(filter(missing, wanted)):
            with ExitStack() as claims:
                # Those who want the same names all try the first, so that one of them gets the whole batch.
                if self._claim(folder, wanted[0], claims):
                    own = [wanted[0], *(name for name in wanted[1:] if self._claim(folder, name, claims))]
                    wanted = [name for name in wanted if name not in own]
                    if own := list(filter(missing, own)):
                        make(own)
                    continue
            self._await(folder, wanted[0])
            if missing(wanted[0]):  # the other has failed, and taking turns at failing would only take longer
                return make(list(filter(missing, wanted)))

    def _claim(self, folder: Path, name: str, claims: ExitStack) -> bool:
        claim, holder = folder / f"claim-{self._job}-{name}", f"{_prefix()}{threading.get_native_id()}"
        try:
            claim.symlink_to(holder)
        except FileExistsError:
            try:
                if os.readlink(claim) != holder:  # a signal handler may need what its own thread is making
                    return False
            except OSError:
                return False
        claims.callback(claim.unlink, missing_ok=True)
        return True

    def _await(self, folder: Path, name: str) -> None:
        began = time.monotonic()
        while (waited := time.monotonic() - began) < _PATIENCE_SECONDS:
            time.sleep(min(0.0005 + waited / 20, _LONGEST_PAUSE))
            with suppress(FileNotFoundError):
                os.close(os.open(folder, os.O_RDONLY))  # makes NFS forget what it remembers of the folder
            if not os.path.lexists(folder / f"claim-{self._job}-{name}"):
                return

    def leave(self) -> None:
        """Remove the folders that no process uses any more: this job's, and those of killed jobs."""
        if self._folder is not None:
            (self._folder / f"{os.getpid()}.user").unlink(missing_ok=True)
            for folder in self._folder.parent.glob(f"{_prefix()}*"):
                with suppress(OSError):
                    users = [Path("/proc", user.stem).exists() for user in folder.glob("*.user")]
                    if (users or folder == self._folder) and not any(users):
                        shutil.rmtree(folder, ignore_errors=True)
            self.forget()

    def forget(self) -> None:
        self._job, self._folder, self.announce = "", None, nullcontext


def _prefix() -> str:
    """Alike for the processes of one user that can see each other."""
    seat = f"{os.geteuid()} {socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return f"granum-{hashlib.sha256(seat.encode()).hexdigest()[:10]}-"


crew = Crew()
at_shutdown(crew.leave)
os.register_at_fork(after_in_child=crew.forget)
