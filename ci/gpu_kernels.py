"""Builds the suite's CUDA kernels in a few large modules, since nvcc needs seconds for even the smallest.

As a pytest plug-in of a run on OpenMP, this notes in the folder GPU_KERNELS what a GPU would be given. As a
script, it compiles those kernels into the cache.
"""

import json
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from granum.kernels.build.modules import SYMBOL, Kernel, ModuleCache
from granum.kernels.errors import CompileError
from granum.kernels.lower import Lowering
from granum.runtime.context import context
from granum.runtime.graph.scalars import Scalar

FOLDER = Path(os.environ["GPU_KERNELS"])
_MODULE_BYTES = 200_000  # of C++


def note(kernel: Kernel) -> None:
    if not (path := FOLDER / kernel.symbol).exists():
        path.write_text(json.dumps([kernel.label, "", kernel.cpp.replace(kernel.symbol, SYMBOL)]))


def pytest_configure() -> None:
    tasks, load = Lowering.tasks, ModuleCache.load

    def tasks_for_both(self: Lowering, *arguments: Any, **options: Any) -> Any:
        if self._backend == "openmp":
            for launches in tasks(Lowering("cuda", False), *arguments, **options):
                for launch in launches:
                    note(launch.kernel)
        return tasks(self, *arguments, **options)

    def load_and_note(self: ModuleCache, kernels: Iterable[Kernel]) -> None:
        for kernel in (kernels := list(kernels)):
            for_cpu = kernel.label.startswith("fused_") or "store_past_cache" in kernel.cpp
            if not hasattr(kernel, "entry") and not for_cpu:
                note(kernel)  # written-out workunits are the same on both backends
        load(self, kernels)

    Lowering.tasks, ModuleCache.load = tasks_for_both, load_and_note
    Scalar.of = classmethod(lambda cls, base: cls(base.dtype, base=base))  # on a GPU, kernels read results in place


def main() -> None:
    cache = context().space.modules
    kernels = [Kernel(*json.loads(path.read_text())) for path in sorted(FOLDER.iterdir())]
    kernels = [kernel for kernel in kernels if not cache.attach(kernel)]
    workers = len(os.sched_getaffinity(0))
    count = min(max(sum(len(kernel.cpp) for kernel in kernels) // _MODULE_BYTES, workers), len(kernels))
    cache._folder.mkdir(exist_ok=True)

    def build(number: int) -> None:
        try:
            cache._compile(kernels[number::count], cores=1)
        except CompileError as error:
            print(error, file=sys.stderr)  # the test that needs the kernel will fail

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(build, range(count)))
    print(f"{len(kernels)} kernels in {count} modules")


if __name__ == "__main__":
    main()
