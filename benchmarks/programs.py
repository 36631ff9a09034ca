"""NumPy's time over Granum's on whole programs: for a first run without cached kernels, and once warm.

python benchmarks/programs.py [-n RANKS] [--set sample|other|simulations] [NAME...]

Granum's side runs under `python -m granum run`. With GRANUM_LOOPS=off, that compiles no loops.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy

import other_programs
import sample_programs
import simulations

SETS = {"sample": sample_programs.PROGRAMS, "other": other_programs.PROGRAMS, "simulations": simulations.PROGRAMS}
PROGRAMS = sample_programs.PROGRAMS | other_programs.PROGRAMS | simulations.PROGRAMS
WARM_RUNS = 3


def timed(program: Callable[[Any], Any], xp: Any) -> tuple[float, Any]:
    begin = time.perf_counter()
    result = program(xp)
    getattr(xp, "sync", lambda: None)()
    return time.perf_counter() - begin, result


def measure_numpy(name: str, answer: Path) -> list[float]:
    times, results = zip(*(timed(PROGRAMS[name], numpy) for _ in range(1 + WARM_RUNS)))
    numpy.save(answer, results[0])
    return list(times)


def measure_granum(name: str, answer: Path) -> list[float]:
    """The start of the library is not timed, as NumPy's is not."""
    import granum
    from granum.runtime.context import context

    times, expected = [], numpy.load(answer)
    for _ in range(1 + WARM_RUNS):
        context().builder.finish()
        granum.comm.Barrier()
        seconds, result = timed(PROGRAMS[name], granum)
        times.append(max(granum.comm.allgather(seconds)))
        numpy.testing.assert_allclose(result.to_numpy(), expected, rtol=1e-7, atol=1e-9 * abs(expected).max())
    return times if granum.comm.rank == 0 else []


def in_own_job(library: str, name: str, answer: Path, ranks: int = 1, **variables: str) -> list[float]:
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    python = [sys.executable, "-m", "granum", "run"] if library == "granum" else [sys.executable]
    command = [*launcher, *python, __file__, name, "--measure", library, "--answer", str(answer)]
    return json.loads(subprocess.run(command, env=os.environ | variables, check=True, stdout=subprocess.PIPE).stdout)


def compare(name: str, ranks: int, cache: Path) -> tuple[float, float]:
    """Each program gets a cache that holds Kokkos and no kernel."""
    with tempfile.TemporaryDirectory(dir=cache.parent) as folder:
        empty, answer = Path(folder, "cache"), Path(folder, "answer.npy")
        shutil.copytree(cache, empty, True, shutil.ignore_patterns("kernels"), os.link)
        numpys = in_own_job("numpy", name, answer)
        ours = in_own_job("granum", name, answer, ranks, GRANUM_CACHE_DIR=str(empty))
    first, warm = numpys[0] / ours[0], min(numpys[1:]) / min(ours[1:])
    print(f"{name:22}{min(numpys[1:]):9.3f}{ours[0]:9.3f}{min(ours[1:]):9.3f}{first:9.2f}{warm:9.2f}", flush=True)
    return first, warm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("-n", "--ranks", type=int, default=1)
    parser.add_argument("--set", choices=SETS, default="sample")
    parser.add_argument("--measure", choices=("numpy", "granum"), help=argparse.SUPPRESS)
    parser.add_argument("--answer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"there is no program {unknown.pop()}")
    if options.measure:
        times = (measure_numpy if options.measure == "numpy" else measure_granum)(options.names[0], options.answer)
        print(json.dumps(times) if times else "")
        return
    prepare = "import granum; from granum.kernels.settings import settings as s; granum.sync(); print(s().cache_dir)"
    cache = Path(subprocess.check_output([sys.executable, "-c", prepare], text=True).strip())
    print(f"{'':22}{'NumPy s':>9}{'first s':>9}{'warm s':>9}{'first':>9}{'warm':>9}")
    ratios = [compare(name, options.ranks, cache) for name in options.names or SETS[options.set]]
    for label, summary in {"geometric mean": geometric_mean, "worst": min}.items():
        print(f"{label:49}" + "".join(f"{summary(column):9.2f}" for column in zip(*ratios)))


if __name__ == "__main__":
    main()
