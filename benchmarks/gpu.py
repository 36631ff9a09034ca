"""Granum beside CuPy on one GPU, where the host's time counts.

    GRANUM_BACKEND=cuda python benchmarks/gpu.py [TOPIC...] [--jobs N] [--only NAME...]

steps       small steps of three workloads, with and without `fuse`
programs    the sample programs, warm
first-runs  the same with no kernel in any cache
systems     stacks of small matrices
deposits    sums at indices that are new in each call
"""

import argparse
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from itertools import compress, product
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy

from sample_programs import PROGRAMS
from workloads import WORKLOADS, assign

SIDES = {"heat2d": 4096, "conjugate_gradient": 3072, "gray_scott": 3072}  # at scale 1
SIDE, STEPS = 1024, 500
LIBRARIES = ("cupy", "granum")
STACKS = ((1, 3), (1, 32), (1, 64), (200_000, 3), (20_000, 8), (2000, 32), (1000, 64))  # matrices, and their rows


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
    cupy, granum = map(import_module, LIBRARIES)
    print(f"{f'us a step, {SIDE} square':24}{'CuPy':>9}{'Granum':>9}{'fuse':>9}")
    for name in SIDES:
        times, results = zip(step_time(name, cupy), step_time(name, granum), step_time(name, granum, granum.fuse))
        for result in results[1:]:
            numpy.testing.assert_allclose(result, results[0], atol=1e-6 * abs(results[0]).max())
        print(f"{name:24}" + "".join(f"{micros:9.1f}" for micros in times), flush=True)


def best_time(work: Callable[[], Any], xp: Any) -> tuple[float, Any]:
    """The least seconds of up to 20 calls, in about half a second; and the result."""
    runs = [timed(work, xp)]
    while len(runs) < 20 and sum(seconds for seconds, _ in runs) < 0.5:
        runs = [*((seconds, None) for seconds, _ in runs), timed(work, xp)]
    return min(seconds for seconds, _ in runs), runs[-1][1]


def require_close(found: Any, expected: Any, tolerance: float) -> None:
    numpy.testing.assert_allclose(on_host(found), expected, tolerance, tolerance / 100 * abs(expected).max())


class Comparison:
    """A table of CuPy's times and Granum's."""

    def __init__(self, title: str) -> None:
        self.ratios: list[float] = []
        print(f"{f'ms, {title}':32}{'CuPy':>10}{'Granum':>10}{'ratio':>7}")

    def add(self, name: str, theirs: float, ours: float) -> None:
        self.ratios.append(theirs / ours)
        print(f"{name:32}{1e3 * theirs:10.3f}{1e3 * ours:10.3f}{theirs / ours:7.2f}", flush=True)

    def conclude(self) -> None:
        print(f"geometric mean {geometric_mean(self.ratios):.2f}, worst {min(self.ratios):.2f}")


def in_own_job(task: str, name: str, library: str, turns: Path, caches: dict[str, str]) -> float | None:
    """None if CuPy cannot run the program."""
    command = [sys.executable, __file__, task, "--only", name, "--library", library, "--turns", str(turns)]
    job = subprocess.run(command, env=os.environ | caches, capture_output=True, text=True)
    if job.returncode and library == "granum":
        raise RuntimeError(f"{name} failed:\n{job.stderr}")
    return None if job.returncode else float(job.stdout)


def fill_caches(name: str, xp: Any, turns: Path) -> float:
    """A kernel is built once it has been used a few times."""
    for _ in range(3 if xp.__name__ == "granum" else 1):
        seconds, _ = timed(lambda: PROGRAMS[name](xp), xp)
        finish_builds(xp)
    return seconds


def run_once(name: str, xp: Any, turns: Path) -> float:
    """Neither library's start is timed."""
    timed(lambda: xp.empty(1), xp)
    with turns.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return timed(lambda: PROGRAMS[name](xp), xp)[0]


TASKS = {"fill-caches": fill_caches, "run-once": run_once}  # of a job of its own


def programs(names: list[str], jobs: int) -> None:
    """Jobs fill the caches side by side. The timing comes afterwards, so that no compiler disturbs it."""

    def prepare(name: str) -> bool:
        return all(in_own_job("fill-caches", name, library, Path(), {}) is not None for library in LIBRARIES)

    with ThreadPoolExecutor(jobs) as pool:
        able = list(pool.map(prepare, names))
    table, (cupy, granum) = Comparison("warm"), map(import_module, LIBRARIES)
    for name in compress(names, able):
        for xp in (cupy, granum):
            timed(partial(PROGRAMS[name], xp), xp)
            finish_builds(xp)
        (theirs, _), (ours, result) = (best_time(partial(PROGRAMS[name], xp), xp) for xp in (cupy, granum))
        require_close(result, PROGRAMS[name](numpy), 1e-7)
        table.add(name, theirs, ours)
    table.conclude()
    print("CuPy cannot run:", *(name for name, can in zip(names, able) if not can))


def first_runs(names: list[str], jobs: int) -> None:
    """With Kokkos built, and no kernel in the cache of Granum, of CuPy or of the driver."""
    prepare = "import granum; from granum.kernels.settings import settings as s; granum.sync(); print(s().cache_dir)"
    cache = Path(subprocess.check_output([sys.executable, "-c", prepare], text=True).strip())
    table = Comparison("first run")

    def first_run(name: str, library: str) -> float | None:
        with tempfile.TemporaryDirectory(dir=cache.parent) as folder:
            shutil.copytree(cache, f"{folder}/GRANUM_CACHE_DIR", True, shutil.ignore_patterns("kernels"), os.link)
            caches = {name: f"{folder}/{name}" for name in ("GRANUM_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")}
            return in_own_job("run-once", name, library, Path(f"{cache}.turns"), caches)

    def compare(name: str) -> None:
        if (theirs := first_run(name, "cupy")) is not None:
            table.add(name, theirs, first_run(name, "granum"))

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(compare, names))
    table.conclude()


def systems() -> None:
    cupy, granum = map(import_module, LIBRARIES)
    for count, rows in STACKS:
        table = Comparison(f"{count} of {rows} rows")
        noise = numpy.random.default_rng(rows).random((count, rows, rows)) / rows
        for dtype, name in product(("f4", "f8", "c16"), ("solve", "inv", "det", "cholesky")):
            matrices = (noise + noise.mT + numpy.eye(rows)).astype(dtype)
            operands = [matrices, matrices[..., :1] + 1] if name == "solve" else [matrices]
            calls = [partial(getattr(xp.linalg, name), *map(xp.asarray, operands)) for xp in (cupy, granum)]
            for call in calls:
                call()
            (theirs, _), (ours, result) = map(best_time, calls, (cupy, granum))
            require_close(result[:8], getattr(numpy.linalg, name)(*(operand[:8] for operand in operands)), 1e-5)
            table.add(f"{name} {numpy.dtype(dtype)}", theirs, ours)
        table.conclude()


def deposits() -> None:
    """`idioms.py` uses one index array again, whose sort Granum keeps."""

    def add_at(xp: Any, weights: Any) -> Any:
        grid = xp.zeros(65_536)
        xp.add.at(grid, (weights * grid.size).astype(int), weights)
        return grid

    def bincount(xp: Any, weights: Any) -> Any:
        return xp.bincount((weights * 1_000_000).astype(int), weights, 1_000_000)

    table, libraries = Comparison("new indices"), list(map(import_module, LIBRARIES))
    for points, deposit in product((2_000_000, 32_000_000), (add_at, bincount)):
        weights = numpy.random.default_rng(0).random(points)
        calls = [partial(deposit, xp, xp.asarray(weights)) for xp in libraries]
        best_time(calls[1], libraries[1])
        finish_builds(libraries[1])
        (theirs, _), (ours, result) = map(best_time, calls, libraries)
        numpy.testing.assert_array_equal(on_host(result), deposit(numpy, weights))
        table.add(f"{deposit.__name__}, {points:,} points", theirs, ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("topics", nargs="*", default=["steps", "programs"], metavar="TOPIC")
    parser.add_argument("--jobs", type=int, default=1, help="programs under way at once; they take turns to be timed")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), metavar="NAME")
    parser.add_argument("--library", choices=LIBRARIES, help=argparse.SUPPRESS)
    parser.add_argument("--turns", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.library:
        return print(TASKS[options.topics[0]](options.only[0], import_module(options.library), options.turns))
    topics = {
        "steps": steps,
        "programs": partial(programs, options.only, options.jobs),
        "first-runs": partial(first_runs, options.only, options.jobs),
        "systems": systems,
        "deposits": deposits,
    }
    if unknown := set(options.topics) - set(topics):
        parser.error(f"unknown topics: {', '.join(sorted(unknown))}")
    for topic in options.topics:
        topics[topic]()


if __name__ == "__main__":
    main()
