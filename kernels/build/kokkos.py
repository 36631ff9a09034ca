"""Builds Kokkos, and Granum's start-up library on top of it, once for each backend and toolchain."""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..errors import CompileError, SetupError
from ..settings import settings
from . import store
from .crew import crew
from .toolchain import INCLUDE, Arguments, Toolchain, digest

EMBEDDED = Path(__file__).parent.parent / "embedded" / "core" / "src"
_COMPAT = INCLUDE / "cuda_compat.hpp"
_EMBEDDED_VERSION = 30401
_SPACES = {"openmp": ("OPENMP",), "cuda": ("SERIAL", "CUDA")}
_SOURCE_FOLDERS = {"openmp": ("impl", "OpenMP"), "cuda": ("impl", "Cuda")}
_LIBRARY = "libgranum.so"
_NEEDED_BY_OPTION = {"CUDA": "-lcuda", "HWLOC": "-lhwloc"}


class Generated(NamedTuple):
    """More sources of the start-up library. Only a build writes them, so `inputs` stand for them in its name."""

    sources: Callable[[], list[str]] = list
    inputs: Sequence[Path] = ()


class Kokkos:
    """A Kokkos build. `folder`, in the cache, holds the start-up library and all that is compiled against it."""

    folder: Path
    gcc_flags: tuple[str, ...] = ()  # for modules, after the toolchain's own

    def __init__(self, toolchain: Toolchain, generated: Generated | None = None) -> None:
        self.toolchain, self._generated = toolchain, generated or Generated()
        self.root = settings().kokkos_root
        self._key = digest(repr(toolchain), str(self.root), str(settings().cache_dir))[:12]
        self._checked = False

    def copies(self) -> Path:
        """Where the ranks of this node keep what they load, so that only one of them visits the cache."""
        return crew.folder() / self._key

    def build(self) -> None:
        copies = self.copies()
        crew.share_out(copies.parent, [copies.name], lambda _: not copies.exists(), self._fetch)
        self.folder = (copies / "origin").readlink()

    @cached_property
    def library(self) -> Path:
        """The start-up library, which is known to load."""
        path = self.copies() / _LIBRARY
        try:
            ctypes.CDLL(str(path))
        except OSError as error:
            advice = "run `python -m granum clean` if this node's libraries have changed"
            if os.statvfs(path).f_flag & os.ST_NOEXEC:
                advice = "set TMPDIR to a folder of this node that is not mounted noexec"
            elif shutil.which(self.toolchain.compiler):
                folders = ":".join(map(str, self.toolchain.runtime_folders()))
                advice = f"its libraries must be found first, so put {folders} at the front of LD_LIBRARY_PATH"
            raise SetupError(f"what {self.toolchain.compiler} has built does not load: {advice} ({error})") from None
        return path

    def _fetch(self, _: list[str]) -> None:
        self.folder = self._find_folder()
        if not store.is_whole(self.folder):
            with crew.announce():
                self._provide()
        store.note_use(self.folder / store.SEAL)
        with store.workshop(crew.folder()) as work:
            shutil.copyfile(self.folder / _LIBRARY, work / _LIBRARY)
            (work / "origin").symlink_to(self.folder)
            with suppress(OSError):  # another rank has been faster
                work.rename(self.copies())

    def _find_folder(self) -> Path:
        toolchain = self.toolchain
        recipe = digest(*toolchain.options, *toolchain.flags, _COMPAT.read_bytes(), self._installed_configuration)[:12]
        family = settings().cache_dir / f"{toolchain.backend}-{toolchain.target}-{recipe}"
        headers = digest(*(path.read_bytes() for path in (*sorted(INCLUDE.iterdir()), *self._generated.inputs)))[:12]
        if shutil.which(toolchain.compiler) is None and (built := sorted(family.glob(f"*/{headers}/{store.SEAL}"))):
            return built[0].parent  # a node without a compiler runs from a cache warmed elsewhere
        return family / digest(toolchain.macros, *toolchain.own_flags())[:12] / headers

    @cached_property
    def _installed_configuration(self) -> str:
        if self.root is None:
            return ""
        header = self.root / "include" / "KokkosCore_config.h"
        if not header.is_file() or not self._installed_libraries():
            raise SetupError(f"Kokkos_ROOT={self.root} holds no installed Kokkos: correct it, or unset it")
        text, space = header.read_text(), self.toolchain.backend.upper()
        if _enabled(text) & {"CUDA", "HIP", "SYCL", space} != {space}:
            raise SetupError(f"the Kokkos in Kokkos_ROOT={self.root} is not a {space} build: name one, or unset it")
        if "CUDA_RELOCATABLE_DEVICE_CODE" in _enabled(text):
            raise SetupError(f"the Kokkos in Kokkos_ROOT={self.root} has relocatable device code: name one without")
        return f"{self.root}\n{text}"

    def _installed_libraries(self) -> list[Path]:
        assert self.root is not None
        return sorted(self.root.glob("lib*/libkokkoscore.so")) or sorted(self.root.glob("lib*/libkokkoscore.a"))

    def _flags(self, embedded: Path | None = None) -> list[str | Path]:
        standards = [int(name[3:]) for name in _enabled(self._installed_configuration) if re.match(r"CXX\d+$", name)]
        standard = f"-std=c++{max([17, *standards])}"
        if self.root is not None:
            return [standard, "-I", self.root / "include"]
        source = (embedded or self.folder.with_name("kokkos")) / "source"
        return [standard, "-I", source, *["-include", str(source / _COMPAT.name)] * (self.toolchain.backend == "cuda")]

    def _kokkos_links(self) -> list[str | Path]:
        if self.root is None:
            return [*sorted(self.folder.with_name("kokkos").glob("*.o"))]
        library, linker = self._installed_libraries()[0], self.toolchain.linker
        needed = [flag for name, flag in _NEEDED_BY_OPTION.items() if name in _enabled(self._installed_configuration)]
        if library.suffix == ".a":
            return [*linker("--whole-archive", library, "--no-whole-archive"), *needed]
        return ["-L", library.parent, "-lkokkoscore", *linker("-rpath", library.parent), *needed]

    def prepare(self) -> None:
        """Before a compile: the cache may be damaged, or may have been trimmed since this job began."""
        if not self._checked or not (self.folder / store.SEAL).exists():
            self._provide()
            self._checked = True

    def compile_module(self, sources: Sequence[Path], output: Path) -> None:
        """The start-up library is loaded first, and supplies the symbols of Kokkos and of the C++ library."""
        libraries = ["-nodefaultlibs", "-lm", "-lc", "-lgcc"] if self.toolchain.backend == "openmp" else []
        objects = [source.with_suffix(".o") for source in sources]
        flags = ["-I", self.folder / "include", *self._flags(), *self.gcc_flags * self.toolchain.is_gcc]
        self.toolchain.run(*self._commands(flags, sources, objects))
        self.toolchain.run(["-shared", *objects, "-o", output, *libraries, *self.toolchain.runtime_links()])

    def _commands(self, flags: Arguments, sources: Sequence[Path], objects: list[Path]) -> list[Arguments]:
        return [[*flags, "-c", *self.toolchain.source(source), "-o", path] for source, path in zip(sources, objects)]

    def _provide(self) -> None:
        try:
            if self.root is None:
                store.provide(self.folder.with_name("kokkos"), self._build_kokkos)
            if not store.is_whole(self.folder):
                store.provide(self.folder, self._build_start_up)
                store.grown(settings().cache_size, self.folder)
        except CompileError as error:
            if "-fPIC" in str(error) and self.root is not None:
                raise SetupError(
                    f"the Kokkos in Kokkos_ROOT={self.root} cannot go into a shared library: "
                    "build it with -DBUILD_SHARED_LIBS=ON or -DCMAKE_POSITION_INDEPENDENT_CODE=ON"
                ) from None
            raise self.toolchain.unusable(error) from None

    def _build_kokkos(self, draft: Path) -> None:
        self._compile_library("Kokkos", self._flags(draft), self._unpack_embedded(draft / "source"), draft)

    def _build_start_up(self, draft: Path) -> None:
        # The headers are copied so that every installation that shares the cache compiles against the same files.
        toolchain, headers = self.toolchain, draft / "include"
        shutil.copytree(INCLUDE, headers, copy_function=shutil.copyfile)
        for number, text in enumerate(self._generated.sources()):
            (headers / f"loops{number}.cpp").write_text(text)
        objects = self._compile_library("the start-up library", self._flags(), sorted(headers.glob("*.cpp")), draft)
        paths = [part for folder in toolchain.runtime_folders() for part in toolchain.linker("-rpath", folder)]
        links = [*self._kokkos_links(), *toolchain.runtime_links(), "-ldl", *paths]
        commands: list[Arguments] = [["-shared", *objects, "-o", draft / _LIBRARY, *links]]
        if toolchain.is_gcc:  # clang's precompiled headers do not survive the rename
            header = headers / "granum.hpp"
            commands.append([*self._flags(), "-x", "c++-header", header, "-o", f"{header}.gch"])
        toolchain.run(*commands)
        for path in objects:
            path.unlink()

    def _compile_library(self, title: str, flags: Arguments, sources: list[Path], folder: Path) -> list[Path]:
        def show(done: int) -> None:
            end = "\n" * (done == len(sources))
            sys.stderr.write(
                f"\rgranum: building {title} for {self.toolchain.backend}, once: {done}/{len(sources)}{end}"
            )

        objects = [folder / f"{source.stem}.o" for source in sources]
        self.toolchain.run(*self._commands([*flags, "-O1"], sources, objects), progress=show)
        return objects

    def _unpack_embedded(self, source: Path) -> list[Path]:
        """Copy the source beside the headers that Kokkos's CMake would generate; return the files to compile."""
        if not EMBEDDED.is_dir():
            raise SetupError("this copy of Granum has no Kokkos source: install it with pip, or set Kokkos_ROOT")
        backend = self.toolchain.backend
        shutil.copytree(EMBEDDED, source, copy_function=shutil.copyfile)
        shutil.copyfile(_COMPAT, source / _COMPAT.name)
        spaces = _SPACES[backend]
        options = [f"VERSION {_EMBEDDED_VERSION}", "ENABLE_CXX17", "ENABLE_LIBDL", *(f"ENABLE_{s}" for s in spaces)]
        if backend == "cuda":
            # Ampere is the newest architecture that this release knows; later ones run the same code.
            options += ["ENABLE_CUDA_LAMBDA", "ARCH_AMPERE80"]
        generated = {
            # This release counts on other headers to bring <cstdint>, which they do not from GCC 13 on.
            "config.h": ["#include <cstdint>", *(f"#define KOKKOS_{option}" for option in options)],
            "Config_FwdBackend.hpp": [f"#include <fwd/Kokkos_Fwd_{space}.hpp>" for space in spaces],
            "Config_DeclareBackend.hpp": [f"#include <decl/Kokkos_Declare_{space}.hpp>" for space in spaces],
            "Config_SetupBackend.hpp": ["#include <setup/Kokkos_Setup_Cuda.hpp>"] if backend == "cuda" else [],
            "Config_PostInclude.hpp": [],
        }
        for name, lines in generated.items():
            (source / f"KokkosCore_{name}").write_text("\n".join(["#pragma once", *lines, ""]))
        return [path for folder in _SOURCE_FOLDERS[backend] for path in sorted((source / folder).glob("*.cpp"))]


def _enabled(configuration: str) -> set[str]:
    return set(re.findall(r"^#define KOKKOS_ENABLE_(\w+)", configuration, re.MULTILINE))
