"""NumPy's time over Granum's, once warm, on the programs and the loop nests. One job runs them all, as suits a GPU.

GRANUM_BACKEND=cuda python -m granum run benchmarks/loops_and_numpy.py [NAME...]

Plain Python needs seconds for a nest, so those run side by side, once each, before anything else is timed.
"""

import runpy
import sys
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy

import granum
import loop_nests
import sample_programs

WARM_RUNS = 2
# The same files, whose loops the launcher has not touched.
PLAIN_NESTS = runpy.run_path(str(Path(loop_nests.__file__)))
PLAIN_PROGRAMS = runpy.run_path(str(Path(sample_programs.__file__)))["PROGRAMS"]


def timed(function: Callable[..., Any], *arguments: Any, wait: Callable[[], object] = tuple) -> tuple[float, Any]:
    wait()
    begin = time.perf_counter()
    result = function(*arguments)
    wait()
    return time.perf_counter() - begin, result


def with_numpy(name: str) -> tuple[float, Any]:
    if name in PLAIN_PROGRAMS:
        return min([timed(PLAIN_PROGRAMS[name], numpy) for _ in range(2)], key=lambda run: run[0])
    return timed(PLAIN_NESTS[name], *loop_nests.NESTS[name]())


def with_granum(name: str) -> tuple[float, Any]:
    if name in PLAIN_PROGRAMS:
        return timed(sample_programs.PROGRAMS[name], granum, wait=granum.sync)
    arguments = [granum.asarray(a) if isinstance(a, numpy.ndarray) else a for a in loop_nests.NESTS[name]()]
    return timed(getattr(loop_nests, name), *arguments, wait=granum.sync)


def compare(name: str, numpys: float, expected: Any) -> float:
    before = granum.stats()["compiled_turns"]
    times, results = zip(*[with_granum(name) for _ in range(1 + WARM_RUNS)])
    result = results[-1].to_numpy() if isinstance(results[-1], granum.ndarray) else results[-1]
    right = numpy.allclose(result, expected, rtol=1e-7, atol=1e-9 * numpy.abs(expected).max())
    ratio, turns = numpys / min(times[1:]), granum.stats()["compiled_turns"] - before
    figures = f"{numpys:9.3f}{times[0]:9.3f}{min(times[1:]):9.4f}{ratio:9.2f}{turns:15}"
    print(f"{name:22}{figures}{'' if right else '  WRONG'}", flush=True)
    return float(ratio)


def main() -> None:
    names = sys.argv[1:] or [*PLAIN_PROGRAMS, *loop_nests.NESTS]
    if unknown := set(names) - {*PLAIN_PROGRAMS, *loop_nests.NESTS}:
        sys.exit(f"there is no program or nest {unknown.pop()}")
    nests = [name for name in names if name in loop_nests.NESTS]
    with get_context("fork").Pool() as pool:
        plain = dict(zip(nests, pool.map(with_numpy, nests, chunksize=1)))
    plain |= {name: with_numpy(name) for name in names if name in PLAIN_PROGRAMS}
    vars(loop_nests)["np"] = granum
    print(f"{'':22}{'NumPy s':>9}{'first s':>9}{'warm s':>9}{'ratio':>9}{'compiled turns':>15}")
    ratios = {name: compare(name, *plain[name]) for name in names}
    for label, group in (("programs", PLAIN_PROGRAMS), ("nests", nests)):
        if own := [ratio for name, ratio in ratios.items() if name in group]:
            print(f"{label}: geometric mean {geometric_mean(own):.2f}, worst {min(own):.2f}")


if __name__ == "__main__":
    main()
