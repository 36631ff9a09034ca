"""Granum beside CuPy on one GPU, where the host's time counts: first runs, loop-heavy programs and small steps.

GRANUM_BACKEND=cuda python benchmarks/gpu.py [steps] [programs] [--jobs N] [--only NAME...]
"""

import argparse
import fcntl
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy

from sample_programs import PROGRAMS
from workloads import WORKLOADS, assign

SIDES = {"heat2d": 4096, "conjugate_gradient": 3072, "gray_scott": 3072}  # at scale 1
SIDE, STEPS = 1024, 500


def timed(work: Callable[[], Any], xp: Any) -> tuple[float, Any]:
    begin = time.perf_counter()
    result = work()
    xp.cuda.runtime.deviceSynchronize() if xp.__name__ == "cupy" else xp.sync()
    return time.perf_counter() - begin, result


def finish_builds(xp: Any) -> None:
    if xp.__name__ == "granum":
        import_module("granum.runtime.context").context().builder.finish()


def on_host(array: Any) -> Any:
    return array.get() if hasattr(array, "get") else numpy.asarray(array)


def step_time(name: str, xp: Any, wrap: Callable[[Any], Any] = lambda step: step) -> tuple[float, Any]:
    """Microseconds for a step, as the median of five runs of many with one wait at the end; and the result."""
    start, step = WORKLOADS[name](xp, ((SIDE + 0.5) / SIDES[name]) ** 2, assign)
    step, times = wrap(step), []

    def run() -> Any:
        state = tuple(a.copy() if a.ndim else a for a in start)
        for _ in range(STEPS):
            state = step(*state)
        return state[0]

    for _ in range(3 if xp.__name__ == "granum" else 1):
        timed(run, xp)
        finish_builds(xp)
    times, results = zip(*(timed(run, xp) for _ in range(5 if xp.__name__ == "granum" else 1)))
    return 1e6 * median(times) / STEPS, on_host(results[-1])


def steps() -> None:
    cupy, granum = map(import_module, ("cupy", "granum"))
    print(f"{f'us a step, {SIDE} square':24}{'CuPy':>9}{'Granum':>9}{'fuse':>9}")
    for name in SIDES:
        times, results = zip(step_time(name, cupy), step_time(name, granum), step_time(name, granum, granum.fuse))
        for result in results[1:]:
            numpy.testing.assert_allclose(result, results[0], atol=1e-6 * abs(results[0]).max())
        print(f"{name:24}" + "".join(f"{micros:9.1f}" for micros in times), flush=True)


def measure(name: str, library: str, turns: Path) -> list[float]:
    """Seconds of the first run and of a warm one. Neither library's start is timed."""

    def run() -> tuple[float, Any]:
        with turns.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return timed(lambda: PROGRAMS[name](xp), xp)

    xp = import_module(library)
    timed(lambda: xp.empty(1), xp)
    first, _ = run()
    finish_builds(xp)
    times = [run()]
    if times[0][0] < 0.5:
        finish_builds(xp)
        times += [run() for _ in range(2)]
    if library == "granum":
        expected = PROGRAMS[name](numpy)
        numpy.testing.assert_allclose(on_host(times[-1][1]), expected, rtol=1e-7, atol=1e-9 * abs(expected).max())
    return [first, min(seconds for seconds, _ in times)]


def in_own_job(name: str, library: str, cache: Path) -> list[float] | None:
    """With Kokkos built, and no kernel in the cache of Granum, of CuPy or of the driver. None if CuPy cannot run it."""
    with tempfile.TemporaryDirectory(dir=cache.parent) as folder:
        shutil.copytree(cache, f"{folder}/GRANUM_CACHE_DIR", True, shutil.ignore_patterns("kernels"), os.link)
        caches = {name: f"{folder}/{name}" for name in ("GRANUM_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")}
        command = [sys.executable, __file__, "--measure", library, "--only", name, "--turns", f"{cache}.turns"]
        job = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
    if job.returncode and library == "granum":
        raise RuntimeError(f"{name} failed:\n{job.stderr}")
    return None if job.returncode else json.loads(job.stdout)


def programs(names: list[str], jobs: int) -> None:
    prepare = "import granum; from granum.kernels.settings import settings as s; granum.sync(); print(s().cache_dir)"
    cache = Path(subprocess.check_output([sys.executable, "-c", prepare], text=True).strip())

    def compare(name: str) -> list[float] | None:
        theirs = in_own_job(name, "cupy", cache)
        if theirs is None:
            return print(f"{name:20}CuPy cannot run it", flush=True)
        pairs = list(zip(theirs, in_own_job(name, "granum", cache)))
        print(f"{name:20}" + "".join(f"{a:11.3f}{b:9.3f}{a / b:7.2f}" for a, b in pairs), flush=True)
        return [a / b for a, b in pairs]

    print(f"{'seconds':20}" + "".join(f"{run + ': CuPy':>11}{'Granum':>9}{'ratio':>7}" for run in ("first", "warm")))
    with ThreadPoolExecutor(jobs) as pool:
        ratios = [pair for pair in pool.map(compare, names) if pair]
    for label, summary in {"geometric mean": geometric_mean, "worst": min}.items():
        print(f"{label:20}" + "".join(f"{summary(column):27.2f}" for column in zip(*ratios)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("topics", nargs="*", default=["steps", "programs"])
    parser.add_argument("--jobs", type=int, default=1, help="programs under way at once; they take turns to be timed")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), metavar="NAME")
    parser.add_argument("--measure", choices=("cupy", "granum"), help=argparse.SUPPRESS)
    parser.add_argument("--turns", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(json.dumps(measure(options.only[0], options.measure, options.turns)))
    if "steps" in options.topics:
        steps()
    if "programs" in options.topics:
        programs(options.only, options.jobs)


if __name__ == "__main__":
    main()
