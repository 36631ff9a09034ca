"""Builds Kokkos, and Granum's start-up library on top of it, once for each backend and toolchain."""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

from ..errors import SetupError
from ..settings import settings
from .toolchain import INCLUDE, Toolchain, digest

EMBEDDED = Path(__file__).parent.parent / "embedded" / "core" / "src"
_COMPAT = INCLUDE / "cuda_compat.hpp"
_EMBEDDED_VERSION = 30401
_SPACES = {"openmp": ("OPENMP",), "cuda": ("SERIAL", "CUDA")}
_SOURCE_FOLDERS = {"openmp": ("impl", "OpenMP"), "cuda": ("impl", "Cuda")}


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The system releases the lock when its holder dies, so a killed build blocks nobody."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError as error:
        raise SetupError(f"cannot write to the cache ({error}): set GRANUM_CACHE_DIR to a writable folder") from None
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _build_once(folder: Path, build: Callable[[], None]) -> None:
    """A seal holds the sizes of the built files, which tell a whole build from a killed or damaged one."""
    seal = folder / "complete"

    def sizes() -> str:
        files = sorted(path for pattern in ("*.so", "include/*", "source/**/*.h*") for path in folder.glob(pattern))
        return digest(*(f"{path.name} {path.stat().st_size}" for path in files))

    if not (seal.is_file() and seal.read_text() == sizes()):
        with locked(folder / "build.lock"):
            if not (seal.is_file() and seal.read_text() == sizes()):
                build()
                seal.write_text(sizes())


class Kokkos:
    """A Kokkos build. `folder` holds the start-up library, and all else that this Granum compiles against it."""

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain = toolchain
        self.root = settings().kokkos_root
        recipe = digest(*toolchain.flags, _COMPAT.read_bytes(), self._installed_configuration())[:12]
        family = settings().cache_dir / f"{toolchain.backend}-{toolchain.target}-{recipe}"
        headers = digest(*(path.read_bytes() for path in sorted(INCLUDE.iterdir())))[:12]
        if shutil.which(toolchain.compiler) is None and (built := sorted(family.glob(f"*/{headers}/complete"))):
            self.folder = built[0].parent  # a node without a compiler runs from a cache warmed elsewhere
        else:
            self.folder = family / digest(toolchain.version())[:12] / headers
        self.library = self.folder / "libgranum.so"
        self._kokkos = self.folder.parent / "kokkos"

    def _installed_configuration(self) -> str:
        if self.root is None:
            return ""
        header = self.root / "include" / "KokkosCore_config.h"
        if not header.is_file() or not self._installed_libraries():
            raise SetupError(f"Kokkos_ROOT={self.root} holds no installed Kokkos: correct it, or unset it")
        text, space = header.read_text(), self.toolchain.backend.upper()
        defined = {line.split()[1] for line in text.splitlines() if line.startswith("#define ")}
        if defined & {"KOKKOS_ENABLE_CUDA", f"KOKKOS_ENABLE_{space}"} != {f"KOKKOS_ENABLE_{space}"}:
            raise SetupError(f"the Kokkos in Kokkos_ROOT={self.root} is not a {space} build: name one, or unset it")
        return f"{self.root}\n{text}"

    def _installed_libraries(self) -> list[Path]:
        assert self.root is not None
        return sorted(self.root.glob("lib*/libkokkoscore.so")) or sorted(self.root.glob("lib*/libkokkoscore.a"))

    def _kokkos_flags(self) -> list[str | Path]:
        if self.root is not None:
            return ["-I", self.root / "include"]
        source = self._kokkos / "source"
        return ["-I", source, "-include", source / _COMPAT.name] if self.toolchain.backend == "cuda" else ["-I", source]

    def _link_flags(self, library: Path) -> list[str | Path]:
        if library.suffix == ".a":
            return self.toolchain.linker("--whole-archive", library, "--no-whole-archive")
        folder = library.parent
        return ["-L", folder, f"-l{library.stem.removeprefix('lib')}", *self.toolchain.linker("-rpath", folder)]

    def compile_module(self, sources: Sequence[Path], output: Path) -> None:
        """The start-up library is loaded first, and supplies the symbols of Kokkos and of the C++ library."""
        toolchain = self.toolchain
        libraries = ["-nodefaultlibs", "-lm", "-lc", "-lgcc"] if toolchain.backend == "openmp" else []
        includes: list[str | Path] = ["-I", self.folder / "include", *self._kokkos_flags()]
        objects = [source.with_suffix(".o") for source in sources]
        list(self._compile_all(includes, sources, objects))
        toolchain.run("-shared", *objects, "-o", output, *libraries)

    def _compile_all(self, flags: Sequence[str | Path], sources: Sequence[Path], objects: list[Path]) -> Iterator[None]:
        """Compile on all of this rank's cores, yielding as each file is done."""
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as workers:
            running = [
                workers.submit(self.toolchain.run, *flags, "-c", *self.toolchain.source(source), "-o", output)
                for source, output in zip(sources, objects)
            ]
            yield from (job.result() for job in as_completed(running))

    def build(self) -> None:
        if self.root is None:
            _build_once(self._kokkos, self._build_kokkos)
        _build_once(self.folder, self._build_start_up)

    def _build_kokkos(self) -> None:
        self._build_library("Kokkos", self._kokkos / "libgranum_kokkos.so", self._unpack_embedded(), ["-ldl"])

    def _build_start_up(self) -> None:
        # The headers are copied so that every installation that shares the cache compiles against the same files.
        headers = self.folder / "include"
        shutil.copytree(INCLUDE, headers, dirs_exist_ok=True, copy_function=shutil.copyfile)
        links = self._link_flags(self._installed_libraries()[0] if self.root else self._kokkos / "libgranum_kokkos.so")
        if self.toolchain.backend == "openmp":
            self.toolchain.run("-x", "c++-header", headers / "granum.hpp", "-o", headers / "granum.hpp.gch")
        elif self.root is not None:
            links.append("-lcuda")
        self._build_library("the start-up library", self.library, sorted(headers.glob("*.cpp")), links)

    def _build_library(self, title: str, library: Path, sources: list[Path], links: Sequence[str | Path]) -> None:
        toolchain, objects = self.toolchain, library.parent / "objects"
        objects.mkdir(exist_ok=True)
        outputs = [objects / f"{source.stem}.o" for source in sources]
        for done, _ in enumerate(self._compile_all([*self._kokkos_flags(), "-O1"], sources, outputs), 1):
            sys.stderr.write(f"\rgranum: building {title} for {toolchain.backend}, once: {done}/{len(sources)}")
        sys.stderr.write("\n")
        toolchain.run("-shared", *outputs, "-o", objects / library.name, *links)
        (objects / library.name).replace(library)
        shutil.rmtree(objects)

    def _unpack_embedded(self) -> list[Path]:
        """Copy the source beside the headers that Kokkos's CMake would generate; return the files to compile."""
        if not EMBEDDED.is_dir():
            raise SetupError("this copy of Granum has no Kokkos source: install it with pip, or set Kokkos_ROOT")
        source, backend = self._kokkos / "source", self.toolchain.backend
        shutil.copytree(EMBEDDED, source, dirs_exist_ok=True, copy_function=shutil.copyfile)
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
