"""Builds kernels while the program goes on without them."""

import contextlib
import os
import threading
from collections.abc import Iterable
from typing import Protocol

from ..errors import CompileError, SetupError
from ..monitor import BUILDER_THREAD, timeline, warn
from .crew import crew
from .modules import Kernel
from .toolchain import Errand

_TIDYING_SECONDS = 0.5


class Cache(Protocol):
    """As a `ModuleCache`."""

    def attach(self, kernel: Kernel) -> bool: ...
    def build(self, kernels: Iterable[Kernel]) -> None: ...
    def load(self, kernels: Iterable[Kernel]) -> None: ...


class Builder:
    """A build that fails here gives a warning. It is tried again, and raises, when somebody has to wait for it."""

    gathering_seconds = 0.01  # the kernels of one loop are asked for within this, and share a compiler run
    most_workers = 1
    awaited_at_exit = True  # so that the next run finds the kernel and no compiler is left

    def __init__(self, modules: Cache) -> None:
        self._modules = modules
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._absent: set[str] = set()  # symbols that were not in the cache, and that no build has brought since
        self._ordered: set[str] = set()
        self._queue: list[Kernel] = []
        self._workers: list[threading.Thread] = []
        self._hurry = threading.Event()

    def offers(self, kernel: Kernel, wanted: bool) -> bool:
        """Whether the kernel can run now. If not, and it is `wanted`, its build begins."""
        return hasattr(kernel, "entry") or self.brings(kernel, wanted)

    def brings(self, kernel: Kernel, wanted: bool) -> bool:
        """Give the kernel its entry point, if it is built."""
        with self._lock:
            if kernel.symbol not in self._absent and self._modules.attach(kernel):
                return True
            self._absent.add(kernel.symbol)
            if wanted and kernel.symbol not in self._ordered:
                kernel.write()
                self._ordered.add(kernel.symbol)
                self._queue.append(kernel)
                if len(self._queue) == 1 and len(self._workers) < self.most_workers:
                    worker = (threading.Thread if self.awaited_at_exit else Errand)(target=self._work)
                    worker.name = BUILDER_THREAD
                    self._workers.append(worker)
                    with contextlib.suppress(RuntimeError):  # no thread starts in an exit handler
                        worker.start()
        return False

    def _work(self) -> None:
        self._hurry.wait(self.gathering_seconds)
        while True:
            with self._lock:
                kernels, self._queue = self._queue, []
                if not kernels:
                    self._workers.remove(threading.current_thread())
                    return
            try:
                self._modules.build(kernels)
            except InterruptedError:
                return
            except (CompileError, SetupError, OSError) as error:
                warn(f"stand-ins go on in place of kernels that could not be built: {error}")
            with self._lock:
                self._absent -= {kernel.symbol for kernel in kernels}

    def finish(self) -> None:
        """Wait for the builds that have begun."""
        if workers := [worker for worker in list(self._workers) if worker.is_alive()]:
            self._hurry.set()
            with crew.announce():
                for worker in workers:
                    worker.join()
            self._hurry.clear()

    def cancel(self) -> None:
        """End the builds that nobody waits for, as the program ends."""
        with self._lock:
            errands = [worker for worker in self._workers if isinstance(worker, Errand) and worker.is_alive()]
            self._queue = []
        self._hurry.set()
        for errand in errands:
            errand.cancel()
        for errand in errands:
            errand.join(_TIDYING_SECONDS)

    def load(self, kernels: Iterable[Kernel]) -> None:
        """Wait until these kernels can run."""
        missing = [kernel for kernel in kernels if not hasattr(kernel, "entry")]
        with timeline.during("compiling"):
            if any(kernel.symbol in self._ordered and kernel.symbol in self._absent for kernel in missing):
                self._await_orders()
            self._modules.load(missing)

    def _await_orders(self) -> None:
        self.finish()
