"""Where nests are compiled and run: always on the host's cores."""

from copy import copy
from ctypes import c_void_p
from functools import cache
from pathlib import Path
from shutil import copyfile, copytree
from typing import NamedTuple

from ..kernels.build import store
from ..kernels.build.kokkos import Kokkos
from ..kernels.build.modules import ModuleCache
from ..kernels.build.toolchain import INCLUDE, openmp_toolchain
from ..kernels.spaces.host import Stream
from ..runtime.context import context, has_started

# Ordering a nest's instructions takes a third of its compile, and the processor does as well by itself.
_UNSCHEDULED = ("-fno-schedule-insns", "-fno-schedule-insns2", "-fno-web")
# A short branch on the data, as in a checksum, is often mispredicted, and better done by a conditional move.
_FEWER_BRANCHES = "--param=max-rtl-if-conversion-unpredictable-cost=60"


class Host(NamedTuple):
    modules: ModuleCache
    stream: Stream
    threads: int


class _HeadersOnly(Kokkos):
    """Builds modules that run on the calling thread, and need no library of Granum's."""

    def copies(self) -> Path:
        (folder := super().copies().with_suffix(".host")).mkdir(exist_ok=True)
        return folder

    def build(self) -> None:
        self.root = None
        folder = self._find_folder()
        self.folder = folder.with_name(f"host-{folder.name}")

    def _flags(self, embedded: Path | None = None) -> list[str | Path]:
        return ["-std=c++17", "-DGRANUM_NO_LIBRARY"]

    def _provide(self) -> None:
        store.provide(self.folder, self._build_header)

    def _build_header(self, draft: Path) -> None:
        copytree(INCLUDE, draft / "include", copy_function=copyfile)
        header = draft / "include" / "granum.hpp"
        if self.toolchain.is_gcc:
            self.toolchain.run([*self._flags(), "-x", "c++-header", header, "-o", f"{header}.gch"])


@cache
def _without_kokkos() -> Host:
    build = _HeadersOnly(openmp_toolchain())
    build.build()
    return Host(_modules(build), Stream("host", c_void_p()), 1)


@cache
def _modules(kokkos: Kokkos) -> ModuleCache:
    quicker = copy(kokkos)
    quicker.gcc_flags = (*_UNSCHEDULED, _FEWER_BRANCHES)
    return ModuleCache(quicker)


def host() -> Host:
    """A loop never starts the job, since one rank alone may be running it."""
    if not has_started() or not (space := context().space).on_host:
        return _without_kokkos()
    return Host(_modules(space.kokkos), space.compute, space.threads)
