"""Compiles kernels into shared objects, keeps them on disk by content, and loads them.

A module is named by the hash of its bytes, and each of its kernels is a link to it. A kernel is therefore found
whichever window first needed it, and a damaged file is noticed before it is loaded. Ranks load copies on their own
node, so nothing that happens to the cache can harm a module in use.
"""

import ctypes
import os
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from .. import monitor
from ..settings import settings
from . import store
from .crew import crew
from .kokkos import Kokkos
from .toolchain import Errand, digest

Entry = Callable[[object, bytes, object], bytes | None]
Announcement = Callable[[], AbstractContextManager[None]]  # tells other ranks of a compile
SYMBOL = "@kernel@"  # stands for the kernel's name in its C++, which is the hash of that text
_KERNELS_PER_COMPILER = 6  # at the least, since each compiler must first read the headers
_TEAM_LAUNCHER = re.compile(r"granum::parallel_teams<(\d+)>")


class Kernel:
    """A workunit as Kokkos C++. `entry` is set once it is loaded. `words` is how many a launch has, once one is made.

    A kernel `over_range` takes one index and is no scan. Once Kokkos runs such a one, `address` is that of its entry,
    unless its items come in teams, which no graph repeats. `team` is their size.
    One that is given its `symbol` is over a range, and has a function that writes its C++ when a compiler needs that.
    """

    __slots__ = ("label", "python", "_cpp", "symbol", "entry", "words", "over_range", "team", "address")
    entry: Entry

    def __init__(self, label: str, python: str, cpp: str | Callable[[], str], symbol: str = "") -> None:
        self.label, self.python, self._cpp, self.symbol = label, python, cpp, symbol
        self.over_range, self.words, self.address, self.team = True, 0, 0, 0
        if isinstance(cpp, str):
            self.symbol, self.over_range = f"k{digest(cpp)}", "Kokkos::" not in cpp
            if launcher := _TEAM_LAUNCHER.search(cpp):
                self.team = int(launcher[1])
            monitor.debug(monitor.WORKUNITS, f"workunit {label}\n{python}")
            monitor.debug(monitor.CPP, f"Kokkos C++ of {label}\n{self.cpp}")
        elif settings().debug >= monitor.WORKUNITS:
            self.write()  # which prints it

    def write(self) -> str:
        """Never in the background: Python 3.11 can fail where two threads parse at once, and one may be the user's."""
        if not isinstance(self._cpp, str):
            self._cpp = self._cpp()
        return self._cpp

    @property
    def cpp(self) -> str:
        return self.write().replace(SYMBOL, self.symbol)


def needs_complex_functions(cpp: str) -> bool:
    return "granum::platform" in cpp or "granum::power" in cpp


def module_source(kernels: Iterable[Kernel]) -> str:
    body = "\n".join(kernel.cpp for kernel in kernels)
    extras = '#include "complex_functions.hpp"\n' * needs_complex_functions(body)
    return f"#include <granum.hpp>\n{extras}\n{body}"


class ModuleCache:
    """Its methods are never collective: a rank, or any of its threads, calls them when it likes."""

    def __init__(self, kokkos: Kokkos) -> None:
        self._kokkos = kokkos
        self._folder = kokkos.folder / "kernels"
        self._loaded: dict[str, ctypes.CDLL] = {}

    def load(self, kernels: Iterable[Kernel]) -> None:
        """Give each kernel its entry point. Those that no process has built compile together, as one module."""
        missing = [kernel for kernel in dict.fromkeys(kernels) if not hasattr(kernel, "entry")]
        if missing := [kernel for kernel in missing if not self.attach(kernel)]:
            self._supply(missing)

    def _supply(self, kernels: list[Kernel]) -> None:
        self._build(kernels, crew.announce)
        for kernel in kernels:
            if not self.attach(kernel):
                raise OSError(f"a kernel that was just built has vanished from {self._copies()}")

    def build(self, kernels: Iterable[Kernel]) -> None:
        """Compile and publish the kernels that are not built yet. Any thread may call this: it makes no MPI call."""
        self._build(kernels, nullcontext)

    def attach(self, kernel: Kernel) -> bool:
        """Give the kernel its entry point, if it is built."""
        if not self._bring(kernel.symbol):
            return False
        copies = self._copies()
        name = os.readlink(copies / kernel.symbol)
        if name not in self._loaded:
            self._loaded[name] = ctypes.CDLL(str(copies / name))
        entry = self._loaded[name][kernel.symbol]
        entry.restype = ctypes.c_char_p
        kernel.entry = entry
        kernel.address = (ctypes.cast(entry, ctypes.c_void_p).value or 0) * (kernel.over_range and not kernel.team)
        return True

    def _bring(self, link: str) -> bool:
        """Whether this node has the link, once it has looked in the cache."""
        crew.share_out(self._copies(), [link], self._lacks, lambda _: self._fetch(link))
        return not self._lacks(link)

    def _copies(self) -> Path:
        if not (copies := self._kokkos.copies()).exists():  # a forked child has its own
            copies.mkdir(exist_ok=True)
        return copies

    def _lacks(self, symbol: str) -> bool:
        return not (self._kokkos.copies() / symbol).exists()

    def _fetch(self, symbol: str) -> None:
        """Copy the kernel's module to this node, if the cache has a whole one."""
        copies = self._copies()
        with suppress(FileNotFoundError):
            name = os.readlink(self._folder / symbol)
            if not (copies / name).exists():
                content = _whole_module(self._folder / name)
                if content is None:
                    return
                store.note_use(self._folder / name)
                _publish(copies, content, [])
            with suppress(FileExistsError):
                (copies / symbol).symlink_to(name)

    def _build(self, kernels: Iterable[Kernel], announce: Announcement) -> None:
        def compile_here(own: list[Kernel]) -> None:
            with announce():
                self._compile(own, len(crew.cores))

        self._share({kernel.symbol: kernel for kernel in kernels}, compile_here)

    def _share(self, wanted: dict[str, Kernel], make: Callable[[list[Kernel]], None]) -> None:
        """One rank of each node asks for these links, and one of those compiles."""

        def is_unbuilt(symbol: str) -> bool:
            self._fetch(symbol)
            return self._lacks(symbol)

        def compile_here(symbols: list[str]) -> None:
            make([wanted[symbol] for symbol in symbols])

        def for_node(symbols: list[str]) -> None:
            if symbols := list(filter(is_unbuilt, symbols)):
                self._kokkos.prepare()
                crew.share_out(store.writable(self._folder), symbols, is_unbuilt, compile_here)

        with monitor.timeline.span("compiles", ", ".join(kernel.label for kernel in wanted.values())):
            # These claims last long, so they lie apart from those for which `attach` waits.
            crew.share_out(self._copies().parent, wanted, self._lacks, for_node)

    def _compile(self, kernels: list[Kernel], cores: int) -> None:
        monitor.debug(monitor.FLUSHES, f"compiling {', '.join(kernel.label for kernel in kernels)}")
        with store.workshop(self._copies()) as work:
            parts = max(min(len(kernels) // _KERNELS_PER_COMPILER, cores), 1)
            sources, built = [work / f"part{part}.cpp" for part in range(parts)], work / "module.so"
            for part, source in enumerate(sources):
                source.write_text(module_source(kernels[part::parts]))
            self._kokkos.compile_module(sources, built)
            content = built.read_bytes()
        self._keep(content, [kernel.symbol for kernel in kernels])
        if not isinstance(threading.current_thread(), Errand):  # the program has not waited for an errand
            monitor.counters.compiles += 1

    def _keep(self, content: bytes, links: list[str]) -> None:
        for folder in (self._copies(), self._folder):
            _publish(folder, content, links)
        store.grown(len(content), self._kokkos.folder)


def _whole_module(path: Path) -> bytes | None:
    """The bytes of a module, or of the one that a link names, unless it is missing or damaged."""
    try:
        content, name = path.read_bytes(), path.name if path.suffix else os.readlink(path)
    except OSError:
        return None
    return content if f"{digest(content)}.so" == name else None


def _publish(folder: Path, content: bytes, symbols: list[str]) -> None:
    """Only what is missing or damaged is replaced."""
    name = f"{digest(content)}.so"
    with store.workshop(folder) as work:
        if _whole_module(folder / name) is None:
            (work / name).write_bytes(content)
            (work / name).replace(folder / name)
        for symbol in symbols:
            if _whole_module(folder / symbol) is None:
                (work / symbol).symlink_to(name)
                (work / symbol).replace(folder / symbol)
