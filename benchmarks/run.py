"""Times the reference workloads in Granum and in its peers, and checks that all get the same results.

    python benchmarks/run.py numpy jax granum granum:2 heat:2 --rounds 5
    GRANUM_BACKEND=cuda python benchmarks/run.py cupy jax granum

Each library runs in a process of its own, or under mpirun if a rank count follows its name. The first is the
reference for the results. A time is the median of the warm steps, with a wait after each. The three stencils run
as loops of 64 steps with one wait at the end, which JAX gets whole under `jit`. With several rounds the
libraries take turns, and each time and the copy bandwidth is the best of its rounds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple
from unittest.mock import MagicMock

import numpy

from workloads import OTHERS, STENCILS, WORKLOADS, assign

ON_GPU = os.environ.get("GRANUM_BACKEND", "").lower() in ("cuda", "gpu")
LIBRARIES = ("numpy", "granum", "cupy", "jax", "cupynumeric", "heat")
CHECKED_STEPS = 2
# Libraries without a pool of their own would otherwise spend most of a step in page faults.
KEEP_MEMORY = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.arena_max=1:glibc.malloc.trim_threshold=0xfffffffff"
)
ARRAYS_MOVED = {"triad": 3, "heat2d": 2, "heat3d": 2, "gray_scott": 4}  # at the least, in one step


def in_a_loop(step: Any, count: int) -> Any:
    def run(*state: Any) -> Any:
        for _ in range(count):
            state = step(*state)
        return state

    return run


def in_jax_loop(step: Any, count: int) -> Any:
    """Two steps a turn bring swapped grids back to their places, which spares XLA a copy."""
    import jax

    return lambda *state: jax.lax.fori_loop(0, count // 2, lambda _, arrays: step(*step(*arrays)), state)


class Library(NamedTuple):
    xp: Any
    wait: Callable[[Any], object] = lambda state: None
    to_host: Callable[[Any], Any] = numpy.asarray
    put: Callable[[Any, Any, Any], Any] = assign
    prepare: Callable[[Any, Any], Any] = lambda step, state: step
    release: Callable[[], object] = lambda: None
    loop: Callable[[Any, int], Any] = in_a_loop
    end_warm_up: Callable[[], object] = lambda: None
    takes_steps: bool = True  # in slices


def under_jit(step: Any, state: Any) -> Any:
    """JAX's best form of a step. Arrays that it only hands on stay outside, where they are not copied; the others
    are donated."""
    import jax

    program = jax.make_jaxpr(step)(*state).jaxpr
    sources = [program.invars.index(result) if result in program.invars else None for result in program.outvars]
    donated = [number for number in range(len(state)) if number not in sources]
    new = jax.jit(
        lambda *arrays: [a for a, k in zip(step(*arrays), sources) if k is None],
        donate_argnums=donated,
        keep_unused=True,
    )

    def run(*arrays: Any) -> Any:
        results = iter(new(*arrays))
        return tuple(next(results) if k is None else arrays[k] for k in sources)

    return run


def open_library(name: str) -> Library:
    if name == "granum":
        import granum
        from granum.runtime.context import context

        return Library(
            granum,
            lambda state: (granum.sync(), granum.comm.Barrier()),
            release=granum.empty_cache,
            end_warm_up=lambda: (context().builder.finish(), granum.comm.Barrier()),
        )
    if name == "cupy":
        import cupy

        return Library(cupy, lambda state: cupy.cuda.Device().synchronize(), cupy.asnumpy)
    if name == "jax":
        os.environ["JAX_PLATFORMS"] = "cuda" if ON_GPU else "cpu"
        import jax

        jax.config.update("jax_enable_x64", True)
        return Library(
            jax.numpy,
            jax.block_until_ready,
            put=lambda array, index, value: array.at[index].set(value),
            prepare=under_jit,
            loop=in_jax_loop,
        )
    if name == "cupynumeric":
        import cupynumeric
        from legate.core import get_legate_runtime

        return Library(
            cupynumeric, lambda state: get_legate_runtime().issue_execution_fence(block=True), takes_steps=False
        )
    if name == "heat":
        sys.modules["torchvision"] = sys.modules["torchvision.transforms"] = MagicMock()  # only its loaders use it
        import heat

        heat.asarray = lambda values: heat.array(values, split=0 if values.size > 1000 else None)
        return Library(heat, lambda state: heat.MPI_WORLD.Barrier(), lambda array: array.numpy())
    return Library(numpy)


def sample(library: Library, array: Any) -> list[float]:
    array = array if library.takes_steps else library.to_host(array)
    strided = array[tuple(slice(None, None, n // 23 + 1) for n in array.shape)] if array.ndim else array
    return numpy.ravel(library.to_host(strided)).tolist()


def measure(library: Library, workload: str, scale: float, steps: int, loop: int) -> dict[str, Any]:
    state, step = (WORKLOADS | OTHERS)[workload](library.xp, scale, library.put)
    count, times, samples = loop if workload in STENCILS else 1, [], []
    warm_up, steps = (CHECKED_STEPS, steps) if count == 1 else (1, steps // 4)
    step = library.prepare(step if count == 1 else library.loop(step, count), state)
    for number in range(1, warm_up + steps + 1):
        begin = time.perf_counter()
        state = step(*state)
        library.wait(state)
        times.append((time.perf_counter() - begin) / count)
        if number == warm_up:
            library.end_warm_up()
            samples = [sample(library, array) for array in state]
    return {"ms": 1e3 * median(times[warm_up:] or times[-1:]), "samples": samples, "bytes": state[0].size * 8}


def copy_bandwidth(cores: int) -> float:
    """Bytes read and written in a second by a plain copy: the device's own, or memcpy on so many cores."""
    if ON_GPU:
        import cupy

        source = cupy.random.random(2**28)
        target = cupy.empty_like(source)

        def copy() -> None:
            cupy.copyto(target, source)
            cupy.cuda.Device().synchronize()
    else:
        source = numpy.random.default_rng(0).random(2**26)
        parts, threads = [numpy.array_split(a, cores) for a in (source.copy(), source)], ThreadPoolExecutor(cores)

        def copy() -> None:
            list(threads.map(numpy.copyto, *parts))

    times = []
    for _ in range(15):
        begin = time.perf_counter()
        copy()
        times.append(time.perf_counter() - begin)
    return float(2 * source.nbytes / median(times))


def work(options: argparse.Namespace) -> None:
    name = options.libraries[0]
    library, results = open_library(name), {}
    steps = 0 if name == "numpy" and ON_GPU else 3 if name in ("numpy", "cupynumeric", "heat") else options.steps
    for workload in options.workloads:
        results[workload] = measure(library, workload, options.scale, steps, options.loop)
        library.release()
    Path(options.worker, f"{os.getpid()}.json").write_text(json.dumps(results))


def launch(label: str, options: argparse.Namespace) -> dict[str, Any]:
    name, _, ranks = label.partition(":")
    threads = {"OMP_NUM_THREADS": str(max(len(os.sched_getaffinity(0)) // int(ranks), 1))} if ranks else {}
    variables = os.environ | threads | {"GLIBC_TUNABLES": KEEP_MEMORY}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, name, "--worker", folder, "--workloads", *options.workloads]
        command += ["--scale", str(options.scale), "--steps", str(options.steps), "--loop", str(options.loop)]
        subprocess.run((["mpirun", "-n", ranks] if ranks else []) + command, check=True, env=variables)
        return dict(json.loads(next(Path(folder).iterdir()).read_text()))


def report(results: dict[str, dict[str, Any]], workloads: list[str], bandwidth: float) -> None:
    ours = results.get("granum", next(iter(results.values())))
    print(f"| ms a step | {' | '.join(results)} | Granum's share of a copy's {bandwidth / 1e9:,.1f} GB/s |")
    print("|---" * (len(results) + 2) + "|")
    for name in workloads:
        moved = ARRAYS_MOVED.get(name, 0) * ours[name]["bytes"] / ours[name]["ms"] * 1e3
        times = " | ".join(f"{result[name]['ms']:,.2f}" for result in results.values())
        print(f"| {name} | {times} | {f'{moved / bandwidth:.0%}' if moved else ''} |")
    means = (geometric_mean(r[name]["ms"] / ours[name]["ms"] for name in workloads) for r in results.values())
    print(f"| geometric mean, against Granum | {' | '.join(f'{mean:.2f}' for mean in means)} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("libraries", nargs="*", default=["numpy", "granum"], help=", ".join(LIBRARIES))
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=[*WORKLOADS, *OTHERS])
    parser.add_argument("--scale", type=float, default=16 if ON_GPU else 1)
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--loop", type=int, default=64, help="steps of a stencil between waits: 1, or even")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := {label.partition(":")[0] for label in options.libraries} - set(LIBRARIES):
        parser.error(f"unknown libraries: {', '.join(sorted(unknown))}")
    if options.worker:
        return work(options)
    rounds, bandwidths = [], []
    for _ in range(options.rounds):
        rounds.append({label: launch(label, options) for label in options.libraries})
        bandwidths.append(copy_bandwidth(len(os.sched_getaffinity(0))))
    results = {
        label: {name: min((r[label][name] for r in rounds), key=itemgetter("ms")) for name in options.workloads}
        for label in options.libraries
    }
    report(results, options.workloads, max(bandwidths))
    for label, result in results.items():
        tolerance = 1e-5 if label.startswith("heat") else 1e-8  # Heat rounds Python's floats to single precision
        for name in options.workloads:
            for pair in zip(result[name]["samples"], results[options.libraries[0]][name]["samples"], strict=True):
                numpy.testing.assert_allclose(*pair, rtol=tolerance, atol=tolerance / 10, err_msg=f"{name} in {label}")
    print(f"All results agree with those of {options.libraries[0]}.")


if __name__ == "__main__":
    main()
