"""A save writes a draft beside its target, and the draft then takes the target's place.

A draft's name tells who writes it, so that a later save can clear away those of jobs that have died:

    .partial-SEAT-PID.START-RANDOM-NAME

The draft of a folder may replace several entries of it. That takes more than one rename, so it keeps a plan, by
which a later save or read can undo or finish what a kill has cut short:

    new/      what has been written; named `ready` once all old entries have been moved aside
    old/N     what entry N of the plan was before
    plan      the entries, as a JSON list of paths
"""

import errno
import hashlib
import itertools
import json
import os
import re
import secrets
import shutil
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ...comms.transport.files import create
from ..context import context
from .storage import Name, common_path, from_first, persist

# The writer of a draft on another host cannot be looked up, so it counts as dead after this long without a write.
PATIENCE_SECONDS = 3600.0
PATIENCE_WITH_RENAMES = 60.0
_NAMES_A_SAVE = 1000  # a larger folder is searched less often, so that a save's cost does not grow with it
_DRAFT = re.compile(r"\.partial-(?P<seat>[0-9a-f]{12})-(?P<writer>[^-]*)")
_saves_until_search: dict[Path, int] = {}


def _seat() -> str:
    """Alike for the processes that can see each other."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    facts = socket.gethostname(), boot.exists() and boot.read_text(), os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def _living(pid: str) -> str | None:
    """A running process's number with its start time, since numbers are used again."""
    try:
        status = Path("/proc", pid, "stat").read_text().rpartition(") ")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if status[0] == "Z" else f"{pid}.{status[19]}"


def _is_dead(draft: Path, seat: str, writer: str) -> bool:
    if seat == _seat():
        return _living(writer.partition(".")[0]) != writer
    since = time.time() - (PATIENCE_WITH_RENAMES if (draft / "plan").exists() else PATIENCE_SECONDS)
    return all(path.lstat().st_mtime < since for path in itertools.chain([draft], draft.rglob("*")))


def _clear_dead(folder: Path) -> None:
    if waiting := _saves_until_search.pop(folder, 0):
        _saves_until_search[folder] = waiting - 1
        return
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(folder)
    for match in filter(None, map(_DRAFT.match, names)):
        with suppress(OSError):  # another job may be clearing it too
            draft = folder / match.string
            if draft.lstat().st_uid == os.geteuid() and _is_dead(draft, match["seat"], match["writer"]):
                _remove(draft)
    if len(names) > _NAMES_A_SAVE:
        _saves_until_search[folder] = len(names) // _NAMES_A_SAVE


def _fill_gaps(draft: Path) -> None:
    """Move the new entries in, or if they are not ready, the old ones back. Nothing is overwritten."""
    entries, forward = json.loads((draft / "plan").read_text()), (draft / "ready").exists()
    for number, entry in reversed(list(enumerate(entries))):
        source, target = draft / "ready" / entry if forward else draft / "old" / str(number), draft.parent / entry
        if os.path.lexists(source) and target.parent.exists() and not os.path.lexists(target):
            source.rename(target)
    for folder in {(draft.parent / entry).parent for entry in entries}:
        with suppress(FileNotFoundError):
            persist(folder)
    (draft / "plan").unlink()


def _remove(draft: Path) -> None:
    if not draft.is_dir():
        return draft.unlink(missing_ok=True)
    if (draft / "plan").exists():
        _fill_gaps(draft)
    shutil.rmtree(draft / "old", ignore_errors=True)  # first, so that a writer that is alive after all cannot commit
    shutil.rmtree(draft, ignore_errors=True)


def _is_renaming(draft: Path, path: Path) -> bool:
    """Whether the draft has begun to replace `path`, or something in it or around it."""
    try:
        target = draft.parent / Path(json.loads((draft / "plan").read_text())[0]).parts[0]
    except OSError:
        return False
    return path.is_relative_to(target) or target.is_relative_to(path)


def settle(path: Path, folders: Iterable[Path]) -> None:
    """Before reading `path`: see to an end the renames that drafts in these folders have begun on it. On one rank.

    A writer that may be alive gets as long as it would from a save.
    """
    deadline = time.monotonic() + PATIENCE_WITH_RENAMES + 1
    for folder in folders:
        names: list[str] = []
        with suppress(OSError):
            names = os.listdir(folder)
        for match in filter(None, map(_DRAFT.match, names)):
            draft = folder / match.string
            while _is_renaming(draft, path):
                with suppress(FileNotFoundError):  # another job may be at it too
                    if _is_dead(draft, match["seat"], match["writer"]):
                        if draft.lstat().st_uid != os.geteuid():
                            raise OSError(errno.EBUSY, "A killed save is left for its owner to open", str(draft))
                        _remove(draft)
                        continue
                if time.monotonic() > deadline:
                    raise OSError(errno.EBUSY, "Another job is in the middle of a save", str(draft))
                time.sleep(0.1)


@contextmanager
def _drafting(name: Name) -> Iterator[tuple[Path, Path]]:
    """Yields the target, and a free name beside it. Whatever has that name at the end is removed."""
    job, path, label = context().job, common_path(name), ""
    with job.together("naming a draft"):
        if job.rank == 0:
            _clear_dead(path.parent)
            label = f".partial-{_seat()}-{_living(os.readlink('/proc/self'))}-{secrets.token_hex(4)}-{path.name[-48:]}"
    draft = path.parent / from_first(label)
    try:
        yield path, draft
    except BaseException as error:
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            error.filename = os.fsdecode(name)
        if job.rank == 0 and os.path.lexists(draft):
            _remove(draft)
        raise


@contextmanager
def replacing(file: Name) -> Iterator[Path]:
    """Yields an empty file, which takes the place of `file` once the block has succeeded. Collective."""
    job = context().job
    with _drafting(file) as (path, draft):
        with job.together("starting a file"):
            if job.rank == 0:
                if path.exists():
                    if not (path.is_file() or path.is_dir()):
                        raise OSError(errno.EINVAL, "Only a regular file can be replaced", str(path))
                    path.open("r+b").close()
                draft.touch(exist_ok=False)  # unlike MPI's, its errors are exact
                draft.unlink()
        create(job, draft)
        with job.together("giving a file its mode"):
            if job.rank == 0 and path.exists():
                shutil.copymode(path, draft)
        yield draft
        with job.together("flushing a file"):
            if job.local_rank == 0 or job.rank == 0:
                persist(draft)
        with job.together("finishing a file"):
            if job.rank == 0:
                draft.replace(path)
                persist(path.parent)


class FolderDraft:
    """`new` is to be filled with what `target` gets."""

    def __init__(self, target: Path, draft: Path) -> None:
        self.target, self.new, self._draft = target, draft / "new" / target.name, draft
        self.scratch = draft / "scratch"  # a free name on the same file system

    def commit_as_new(self) -> None:
        """On one rank, in one step. It fails if the target has any content."""
        self.new.rename(self.target)
        persist(self.target.parent)
        _remove(self._draft)

    def commit(self, replaced: Sequence[Path]) -> None:
        """On one rank: replace these paths, which are the target or lie in it. The first goes first and comes last."""
        draft, entries = self._draft, [str(path.relative_to(self.target.parent)) for path in replaced]
        if not (draft / "old").exists():
            raise OSError(errno.ESTALE, "Another job has taken the draft for a dead one", str(self.target))
        self.scratch.write_text(json.dumps(entries))
        persist(self.scratch)
        self.scratch.rename(draft / "plan")
        persist(draft)
        for number, (path, entry) in enumerate(zip(replaced, entries)):
            if path.exists():
                shutil.copymode(path, draft / "new" / entry)
                path.rename(draft / "old" / str(number))
        (draft / "new").rename(draft / "ready")
        _remove(draft)


@contextmanager
def replacing_in_folder(folder: Name) -> Iterator[FolderDraft]:
    """`replacing` for a folder or for entries of it. The block ends with a commit on rank 0. Collective."""
    job = context().job
    with _drafting(folder) as (path, draft):
        with job.together("starting a folder"):
            if job.rank == 0:
                for made in (draft, draft / "old", draft / "new"):
                    made.mkdir()
        yield FolderDraft(path, draft)
