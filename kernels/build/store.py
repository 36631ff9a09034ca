"""The cache on disk: how things get into it, and how they leave.

openmp-<processor>-<flags>/<compiler>/kokkos/              Kokkos's objects and headers
                                      <headers>/           the start-up library
                                      <headers>/kernels/   modules, and a link for each of their kernels
"""

import os
import random
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import SetupError
from ..settings import settings
from .crew import crew
from .toolchain import digest

SEAL = "complete"
_FAMILY = re.compile(r"(openmp|cuda)-.+-[0-9a-f]{12}|pykokkos")  # the cache's folder may hold other things
_LITTER = ("building-", "claim-")
_LITTER_SECONDS = 24 * 3600
_SLACK = 1 / 16  # of the bound: so much is written between two trims, on average


def writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"{folder} is read-only")
    except OSError as error:
        raise SetupError(f"cannot write to the cache ({error}): set GRANUM_CACHE_DIR to a writable folder") from None
    return folder


@contextmanager
def workshop(parent: Path) -> Iterator[Path]:
    """A private folder, from which a rename into `parent` is atomic."""
    folder = writable(parent) / f"building-{secrets.token_hex(8)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sizes(folder: Path) -> str:
    files = sorted(path for pattern in ("*.so", "*.o", "include/*", "source/**/*.h*") for path in folder.glob(pattern))
    return digest(*(f"{path.name} {path.stat().st_size}" for path in files))


def is_whole(folder: Path) -> bool:
    """The seal holds the sizes of the built files, which tell a whole build from a damaged one."""
    try:
        return (folder / SEAL).read_text() == _sizes(folder)
    except (OSError, ValueError):
        return False


def _moved_in(draft: Path, folder: Path) -> bool:
    """Whether `folder` is now whole: as the draft, or as another job's build, which a rename cannot replace."""
    try:
        draft.rename(folder)
    except OSError:
        return is_whole(folder)
    return True


def provide(folder: Path, build: Callable[[Path], None]) -> None:
    """Unless `folder` is whole, have `build` fill a private folder, which then takes its place."""

    def make(_: list[str]) -> None:
        with workshop(folder.parent) as work:
            (draft := work / "new").mkdir()
            build(draft)
            (draft / SEAL).write_text(_sizes(draft))
            if not _moved_in(draft, folder):  # first, since a look just now might miss a build that is arriving
                with suppress(FileNotFoundError):
                    folder.rename(work / "damaged")
                if not _moved_in(draft, folder):
                    draft.rename(folder)  # for its error

    if not is_whole(folder):
        crew.share_out(writable(folder.parent), [folder.name], lambda _: not is_whole(folder), make)


def note_use(path: Path) -> None:
    with suppress(OSError):  # the cache may be read-only
        os.utime(path)


def _families() -> list[Path]:
    return [path for path in settings().cache_dir.glob("*") if _FAMILY.fullmatch(path.name)]


def _bytes_in(folder: Path) -> int:
    return sum(_status(Path(root, name))[1] for root, _, names in os.walk(folder) for name in names)


def _status(path: Path) -> tuple[float, int]:
    """When a file was last used, and its size. Other jobs may be removing things too."""
    try:
        status = path.lstat()
    except OSError:
        return time.time(), 0
    return status.st_mtime, status.st_size


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():  # the rename keeps others from seeing half of it
            shutil.rmtree(path.rename(path.with_name(f"building-{secrets.token_hex(8)}")), ignore_errors=True)
        else:
            path.unlink()


def grown(nbytes: int, current: Path) -> None:
    """Note an addition. Walking the cache is slow, so the chance that this does it is in proportion to the bytes."""
    if nbytes >= random.SystemRandom().random() * _SLACK * settings().cache_size:
        with suppress(FileNotFoundError):
            trim(current)


def trim(current: Path) -> None:
    """Remove what was used longest ago until the cache is within its bound, but never the build in `current`."""
    families, used = _families(), dict[Path, float]()
    for family in families:
        for path in (*family.glob("*/*"), *family.glob("*/*/kernels/*")):
            if path.name.startswith(_LITTER):
                if time.time() > _status(path)[0] + _LITTER_SECONDS:
                    _remove(path)
            elif path.suffix == ".so":
                used[path] = _status(path)[0]
        for seal in family.glob(f"*/*/{SEAL}"):
            if seal.parent != current and not seal.parent.name.startswith(("kokkos", *_LITTER)):
                used[seal.parent] = _status(seal)[0]
    for path in list(used):
        if path.parent.parent in used:  # a build goes after the last of its modules
            used[path.parent.parent] = max(used[path.parent.parent], used[path] + 1)
    excess, thinned = sum(map(_bytes_in, families)) - settings().cache_size, set()
    for path in sorted(used, key=used.__getitem__):
        if excess <= 0:
            break
        if path.suffix == ".so":
            excess -= _status(path)[1]
            thinned.add(path.parent)
            _remove(path)
        else:
            last = {sibling.name for sibling in path.parent.glob("*")} <= {path.name, "kokkos"}
            excess -= _bytes_in(path.parent if last else path)
            shutil.rmtree(path.parent, ignore_errors=True) if last else _remove(path)
    for link in (link for folder in thinned for link in folder.glob("k*") if not link.exists()):
        _remove(link)


def clear() -> int:
    """Remove all that Granum has put into the cache, and return its size."""
    families = _families()
    nbytes = sum(map(_bytes_in, families))
    for family in families:
        shutil.rmtree(family)
    return nbytes
