"""Compiles kernels into shared objects, keeps them on disk by content, and loads them.

A module is named by the hash of its bytes, and each of its kernels is a link to it. A kernel is therefore found
whichever window first needed it, and a damaged file is noticed before it is loaded.
"""

import ctypes
import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from .. import monitor
from .kokkos import Kokkos, locked
from .toolchain import digest

Entry = Callable[[object, bytes, object], bytes | None]
SYMBOL = "@kernel@"  # stands for the kernel's name in its C++, which is the hash of that text
_KERNELS_PER_COMPILER = 6  # at the least, since each compiler must first read the headers


class Kernel:
    """A workunit as Kokkos C++. `entry` is set once it is loaded."""

    __slots__ = ("label", "python", "cpp", "symbol", "entry")
    entry: Entry

    def __init__(self, label: str, python: str, cpp: str) -> None:
        self.label, self.python = label, python
        self.symbol = f"k{digest(cpp)}"
        self.cpp = cpp.replace(SYMBOL, self.symbol)


def module_source(kernels: Iterable[Kernel]) -> str:
    body = "\n".join(kernel.cpp for kernel in kernels)
    extras = '#if defined(__CUDACC__)\n#include "complex.hpp"\n#endif\n' if "granum::complex" in body else ""
    return f"#include <granum.hpp>\n{extras}\n{body}"


class ModuleCache:
    def __init__(self, kokkos: Kokkos) -> None:
        self._kokkos = kokkos
        self._folder = kokkos.folder / "kernels"
        self._loaded: dict[str, ctypes.CDLL] = {}
        self.announce: Callable[[], AbstractContextManager[None]] = nullcontext  # tells other ranks of a compile

    def load(self, kernels: Iterable[Kernel]) -> None:
        """Give each kernel its entry point. Those that no process has built compile together, as one module."""
        missing = [kernel for kernel in dict.fromkeys(kernels) if not hasattr(kernel, "entry")]
        for kernel in missing:
            monitor.debug(monitor.WORKUNITS, f"workunit {kernel.label}\n{kernel.python}")
            monitor.debug(monitor.CPP, f"Kokkos C++ of {kernel.label}\n{kernel.cpp}")
        missing = [kernel for kernel in missing if not self.attach(kernel)]
        if not missing:
            return
        with self.announce():
            self.build(missing)
        for kernel in missing:
            if not self.attach(kernel):
                raise OSError(f"a kernel that was just built has vanished from {self._folder}")

    def build(self, kernels: Iterable[Kernel]) -> None:
        """Compile and publish the kernels that are not built yet. Any thread may call this: it makes no MPI call."""
        wanted = {kernel.symbol: kernel for kernel in kernels}
        with monitor.timeline.span("compiles", ", ".join(k.label for k in wanted.values())), ExitStack() as locks:
            # One lock serves all kernels with the same first digits. Sorted order rules out deadlock.
            for stripe in sorted({symbol[1:3] for symbol in wanted}):
                locks.enter_context(locked(self._folder / f"{stripe}.lock"))
            if unbuilt := [kernel for kernel in wanted.values() if self._module_of(kernel) is None]:
                self._compile(unbuilt, len(os.sched_getaffinity(0)))

    def attach(self, kernel: Kernel) -> bool:
        """Give the kernel its entry point, if it is built."""
        name = self._module_of(kernel)
        if name is None:
            return False
        if name not in self._loaded:
            self._loaded[name] = ctypes.CDLL(str(self._folder / name))
        entry = self._loaded[name][kernel.symbol]
        entry.restype = ctypes.c_char_p
        kernel.entry = entry
        return True

    def _module_of(self, kernel: Kernel) -> str | None:
        try:
            name = (self._folder / kernel.symbol).readlink().name
            whole = name in self._loaded or f"{digest((self._folder / name).read_bytes())}.so" == name
        except FileNotFoundError:
            return None
        return name if whole else None

    def _compile(self, kernels: list[Kernel], cores: int) -> None:
        monitor.debug(monitor.FLUSHES, f"compiling {', '.join(kernel.label for kernel in kernels)}")
        with tempfile.TemporaryDirectory(dir=self._folder, prefix="building-") as name:
            work = Path(name)
            parts = max(min(len(kernels) // _KERNELS_PER_COMPILER, cores), 1)
            sources, built = [work / f"part{part}.cpp" for part in range(parts)], work / "module.so"
            for part, source in enumerate(sources):
                source.write_text(module_source(kernels[part::parts]))
            self._kokkos.compile_module(sources, built)
            module = built.replace(self._folder / f"{digest(built.read_bytes())}.so")
            for kernel in kernels:
                (work / kernel.symbol).symlink_to(module.name)
                (work / kernel.symbol).replace(self._folder / kernel.symbol)
        monitor.counters.compiles += 1
