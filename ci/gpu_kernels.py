"""Builds the suite's CUDA kernels in a few large modules, since nvcc needs seconds for even the smallest.

As a pytest plug-in, this keeps a run on its stand-ins, and notes their kernels in the folder GPU_KERNELS. As a
script, it compiles those kernels into the cache.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from granum.kernels.build import stand_ins
from granum.kernels.build.modules import SYMBOL, Kernel
from granum.runtime.context import context

FOLDER = Path(os.environ["GPU_KERNELS"])
_MODULE_BYTES = 400_000  # of C++


def pytest_configure() -> None:
    stand_ins.DeviceModules.warm = sys.maxsize


def pytest_sessionfinish() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for symbol, kernel in context().space.modules.standing_in.items():
        (FOLDER / symbol).write_text(json.dumps([kernel.label, "", kernel.cpp.replace(symbol, SYMBOL)]))


def main() -> None:
    cache, workers = context().space.modules, len(os.sched_getaffinity(0))
    kernels = [Kernel(*json.loads(path.read_text())) for path in sorted(FOLDER.glob("*"))]
    rounds = sum(len(kernel.cpp) for kernel in kernels) // (_MODULE_BYTES * workers) + 1
    count = min(rounds * workers, len(kernels))
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda number: cache._compile(kernels[number::count], cores=1), range(count)))
    print(f"{len(kernels)} kernels in {count} modules")


if __name__ == "__main__":
    main()
