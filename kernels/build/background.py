"""Builds kernels while the program goes on without them."""

import contextlib
import os
import threading
from collections.abc import Iterable

from ..errors import CompileError, SetupError
from ..monitor import timeline
from .crew import crew
from .modules import Kernel, ModuleCache

_GATHERING_SECONDS = 0.01  # the kernels of one loop are asked for within this, and share a compiler run


class Builder:
    """A build that fails here is tried again, and reported, when somebody has to wait for it."""

    def __init__(self, modules: ModuleCache) -> None:
        self._modules = modules
        self._forget()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._absent: set[str] = set()  # symbols that were not in the cache, and that no build has brought since
        self._ordered: set[str] = set()
        self._queue: list[Kernel] = []
        self._worker: threading.Thread | None = None
        self._hurry = threading.Event()

    def offers(self, kernel: Kernel, wanted: bool) -> bool:
        """Whether the kernel can run now. If not, and it is `wanted`, its build begins."""
        if hasattr(kernel, "entry"):
            return True
        with self._lock:
            if kernel.symbol not in self._absent and self._modules.attach(kernel):
                return True
            self._absent.add(kernel.symbol)
            if wanted and kernel.symbol not in self._ordered:
                self._ordered.add(kernel.symbol)
                self._queue.append(kernel)
                if self._worker is None:
                    # Python waits for this thread at exit, so the next run finds the kernel and no compiler is left.
                    self._worker = threading.Thread(target=self._work, name="granum-builder")
                    with contextlib.suppress(RuntimeError):  # no thread starts in an exit handler
                        self._worker.start()
        return False

    def _work(self) -> None:
        self._hurry.wait(_GATHERING_SECONDS)
        while True:
            with self._lock:
                kernels, self._queue = self._queue, []
                if not kernels:
                    self._worker = None
                    return
            with contextlib.suppress(CompileError, SetupError, OSError):
                self._modules.build(kernels)
            with self._lock:
                self._absent -= {kernel.symbol for kernel in kernels}

    def finish(self) -> None:
        """Wait for the builds that have begun."""
        if (worker := self._worker) is not None and worker.is_alive():
            self._hurry.set()
            with crew.announce():
                worker.join()
            self._hurry.clear()

    def load(self, kernels: Iterable[Kernel]) -> None:
        """Wait until these kernels can run."""
        missing = [kernel for kernel in kernels if not hasattr(kernel, "entry")]
        with timeline.during("compiling"):
            if any(kernel.symbol in self._ordered and kernel.symbol in self._absent for kernel in missing):
                self.finish()
            self._modules.load(missing)
