"""Numba's time over Granum's on twenty loop nests: to the first result without cached code, and once warm.

python benchmarks/loops.py [NAME...]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean
from types import FunctionType
from typing import Any

import numpy

import loop_nests

WARM_RUNS = 5


def measure(library: str, name: str, answer: Path) -> list[float]:
    """Neither library's start is timed, nor Numba's first compile, which starts LLVM."""
    convert: Any = numpy.asarray
    if library == "numba":
        njit = import_module("numba").njit
        njit(lambda a: a[0] + 1)(numpy.ones(1))
        for helper in [name, *(name for name in vars(loop_nests) if name.endswith("_slope"))]:
            setattr(loop_nests, helper, njit(getattr(loop_nests, helper)))
        function: FunctionType = getattr(loop_nests, name)
    else:
        granum = loop_nests.np = import_module("granum")
        convert, function = granum.asarray, getattr(loop_nests, name)
    times = []
    for _ in range(1 + WARM_RUNS):
        arguments = [convert(a) if isinstance(a, numpy.ndarray) else a for a in loop_nests.NESTS[name]()]
        if library == "granum":
            granum.sync()
        begin = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - begin)
    if library == "numba":
        numpy.save(answer, result)
    else:
        numpy.testing.assert_allclose(numpy.asarray(result), numpy.load(answer), rtol=1e-9, atol=1e-12)
    return times


def compare(name: str, cache: Path) -> tuple[float, float]:
    """Each nest gets a cache that holds Kokkos and no kernel."""
    with tempfile.TemporaryDirectory(dir=cache.parent) as folder:
        empty, times = Path(folder, "cache"), []
        shutil.copytree(cache, empty, True, shutil.ignore_patterns("kernels"), os.link)
        for library, launcher in (("numba", []), ("granum", ["-m", "granum", "run"])):
            command = [sys.executable, *launcher, __file__, name, "--measure", library, "--answer", f"{folder}/a.npy"]
            output = subprocess.check_output(command, env=os.environ | {"GRANUM_CACHE_DIR": str(empty)})
            first, *warm = json.loads(output)
            times += [first, min(warm)]
    ratios = times[0] / times[2], times[1] / times[3]
    print(f"{name:22}" + "".join(f"{1e3 * t:10.1f}" for t in times) + "".join(f"{r:8.2f}" for r in ratios), flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--measure", choices=("numba", "granum"), help=argparse.SUPPRESS)
    parser.add_argument("--answer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(loop_nests.NESTS):
        parser.error(f"there is no nest {unknown.pop()}")
    if options.measure:
        print(json.dumps(measure(options.measure, options.names[0], options.answer)))
        return
    prepare = "import granum; from granum.kernels.settings import settings as s; granum.sync(); print(s().cache_dir)"
    cache = Path(subprocess.check_output([sys.executable, "-c", prepare], text=True).strip())
    print(f"{'ms':22}{'Numba':>10}{'warm':>10}{'Granum':>10}{'warm':>10}{'first':>8}{'warm':>8}")
    ratios = {name: compare(name, cache) for name in options.names or loop_nests.NESTS}
    for label, later in (("the first ten", False), ("the later ten", True)):
        if columns := list(zip(*[pair for name, pair in ratios.items() if (name in loop_nests.LATER) == later])):
            for summary in (geometric_mean, min):
                print(f"{f'{label}, {summary.__name__}':62}" + "".join(f"{summary(column):8.2f}" for column in columns))


if __name__ == "__main__":
    main()
