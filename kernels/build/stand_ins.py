"""On a GPU no program waits for nvcc. A kernel first runs as its stand-in, which NVRTC makes of the same text.

Once the stand-in has run a few times, nvcc builds the Kokkos kernel in the background, and that takes over. Both
give the same bits, so ranks need not change over together.
"""

import atexit
import ctypes
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from .. import monitor
from ..errors import CompileError, SetupError
from ..policy import WARM_LAUNCHES
from ..settings import settings
from .background import Builder
from .crew import crew
from .kokkos import Kokkos
from .modules import Kernel, ModuleCache
from .nvrtc import Nvrtc

_MOST_BUILDS = 4
_THREADS = 128  # in a block, for a kernel without teams


class _StandIns:
    """What the builder of stand-ins sees of the cache."""

    def __init__(self, modules: "DeviceModules") -> None:
        self.attach, self.build, self.load = modules.attach_stand_in, modules.prepare, modules.load


class _Builder(Builder):
    """The end of the program ends its compilers. The next run finds the stand-ins in the cache."""

    gathering_seconds = 0.3
    awaited_at_exit = False

    def __init__(self, modules: "DeviceModules") -> None:
        super().__init__(modules)
        self.most_workers = max(min(len(crew.cores) - 1, _MOST_BUILDS), 1)
        self._stand_ins = Builder(_StandIns(modules))  # NVRTC cannot be stopped, so the program's end waits for it
        self._stand_ins.most_workers, self._may_stand_in = self.most_workers, modules.may_stand_in
        atexit.register(self.cancel)

    def offers(self, kernel: Kernel, wanted: bool) -> bool:
        """A kernel for which nobody waits comes as a stand-in too."""
        if hasattr(kernel, "entry") or not self._may_stand_in(kernel):
            return super().offers(kernel, wanted)
        return self.brings(kernel, False) or self._stand_ins.brings(kernel, wanted)

    def finish(self) -> None:
        self._stand_ins.finish()
        super().finish()

    def _await_orders(self) -> None:
        """A stand-in is there sooner."""


class StandIn:
    """The entry point of a kernel that nvcc has not built yet."""

    def __init__(self, modules: "DeviceModules", kernel: Kernel) -> None:
        self._modules, self._kernel, self._launches = modules, kernel, 0
        self._reduces = "granum::parallel_reduce(" in kernel.cpp
        self._function: ctypes.c_void_p | None = None

    def __call__(self, words: Any, table: bytes, instance: object) -> bytes | None:
        modules, kernel = self._modules, self._kernel
        self._launches += 1
        if self._function is None:
            self._function = modules.function(kernel, instance)
        if self._function is None or (self._launches > modules.warm and modules.builder.brings(kernel, True)):
            return kernel.entry(words, table, instance)
        monitor.counters.stand_in_launches += 1
        return modules.run(self._function, kernel.team or _THREADS, self._reduces, len(words), words, table, instance)


class DeviceModules(ModuleCache):
    warm = WARM_LAUNCHES

    def __init__(self, kokkos: Kokkos, library: ctypes.CDLL) -> None:
        super().__init__(kokkos)
        self.builder = _Builder(self)
        self.run: Callable[..., bytes | None] = library.granum_run_stand_in
        self._load = library.granum_load_stand_in
        library.granum_run_stand_in.restype = library.granum_load_stand_in.restype = ctypes.c_char_p
        self.standing_in: dict[str, Kernel] = {}
        self._functions: dict[str, ctypes.c_void_p] = {}
        self._refused: set[str] = set()

    @cached_property
    def nvrtc(self) -> Nvrtc | SetupError:
        """The compiler, or why there is none."""
        self._kokkos.toolchain.locate()
        try:
            return Nvrtc(self._kokkos.toolchain)
        except SetupError as error:
            return error

    def may_stand_in(self, kernel: Kernel) -> bool:
        wish = settings().stand_ins
        allowed = wish == "on" or (wish == "auto" and settings().jit != "always")
        return allowed and kernel.over_range and kernel.symbol not in self._refused

    def attach_stand_in(self, kernel: Kernel) -> bool:
        """Give the kernel its stand-in, if that is compiled."""
        if found := self._bring(_name(kernel)):
            self._stand_in_for(kernel)
        return found

    def _stand_in_for(self, kernel: Kernel) -> None:
        kernel.entry, self.standing_in[kernel.symbol] = StandIn(self, kernel), kernel

    def _supply(self, kernels: list[Kernel]) -> None:
        self.prepare([kernel for kernel in kernels if self.may_stand_in(kernel) and kernel.words])
        for kernel in filter(self.may_stand_in, kernels):
            self._stand_in_for(kernel)
        if others := [kernel for kernel in kernels if not hasattr(kernel, "entry")]:
            super()._supply(others)

    def function(self, kernel: Kernel, instance: object) -> ctypes.c_void_p | None:
        """The loaded stand-in. If there can be none, this waits until the kernel itself has its entry point."""
        if kernel.symbol not in self._functions:
            self.prepare([kernel])
            if kernel.symbol in self._refused:
                super()._supply([kernel])
                return None
            function = ctypes.c_void_p()
            if error := self._load((self._copies() / _name(kernel)).read_bytes(), ctypes.byref(function), instance):
                raise RuntimeError(f"the stand-in of {kernel.label} does not load: {error.decode()}")
            self._functions[kernel.symbol] = function
        return self._functions[kernel.symbol]

    def prepare(self, kernels: Iterable[Kernel]) -> None:
        """Bring each one's stand-in to this node, or refuse it."""
        wanted = {_name(k): k for k in kernels if k.symbol not in self._refused and self._lacks(_name(k))}
        if wanted:
            self._share(wanted, self._compile_stand_ins)
            self._refused.update(kernel.symbol for name, kernel in wanted.items() if self._lacks(name))

    def _compile_stand_ins(self, kernels: list[Kernel]) -> None:
        if isinstance(nvrtc := self.nvrtc, SetupError):
            return monitor.warn(f"new kernels wait for nvcc, since {nvrtc}: install the NVRTC of nvcc's release")
        waiting, images = list(kernels), dict[Kernel, bytes]()

        def work() -> None:
            with suppress(IndexError):
                while kernel := waiting.pop():
                    try:
                        images[kernel] = nvrtc.compile(kernel)
                    except CompileError as error:
                        monitor.debug(monitor.FLUSHES, f"{kernel.label} has no stand-in: {error}")

        helpers = [threading.Thread(target=work) for _ in range(min(len(kernels), len(crew.cores)) - 1)]
        with suppress(RuntimeError):  # no thread starts in an exit handler
            for helper in helpers:
                helper.start()
        try:
            work()
        finally:
            waiting.clear()
            for helper in filter(threading.Thread.is_alive, helpers):
                helper.join()
        for kernel, image in images.items():
            self._keep(image, [_name(kernel)])
        monitor.counters.compiles += 1


def _name(kernel: Kernel) -> str:
    return f"{kernel.symbol}-stand-in"
