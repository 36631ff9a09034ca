"""Compiles, with nvcc and without a GPU, the CUDA kernels of the reference workloads and of every kind of operation.

The programs are planned as for a GPU, but no kernel runs, so their values mean nothing. Workunits have one text for
both spaces, so those of cuda_workunits.py do run, on OpenMP.
"""

import ctypes
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import cuda_workunits
import numpy

import granum as np
from granum.kernels import lower, policy
from granum.kernels.build import modules
from granum.kernels.build.background import Builder
from granum.kernels.build.kokkos import Kokkos
from granum.kernels.build.toolchain import cuda_toolchain
from granum.kernels.launch import Launch
from granum.kernels.operations import UFUNCS
from granum.kernels.settings import settings
from granum.runtime.algorithms import compaction, grouping, scratch
from granum.runtime.context import context
from granum.runtime.plan.blocking import costs

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
from workloads import STENCILS, WORKLOADS, assign


def programs() -> None:
    for workload in WORKLOADS.values():
        state, step = workload(np, 0.002, assign)
        state = step(*state)
        np.sync()
    with patch.object(settings(), "blocking", "on"):
        for workload in STENCILS.values():
            state, step = workload(np, 0.05, assign)
            for _ in range(8):
                state = step(*state)
            np.sync()
    for dtype in ("bool", "uint16", "float16", "float64", "complex64"):
        a, results = np.ones((40, 40), dtype), []
        for name in UFUNCS:
            ufunc = getattr(np, name)
            try:
                results.append(ufunc(*[a] * ufunc.nin))
            except TypeError:
                continue  # NumPy has no such loop
        results += [a.max(axis=0), a.prod(axis=1), a.cumsum(axis=0), a.sum()]
        np.sync()
        results += [(a * a.max(axis=1)[:, None]).sum(axis=0)]
        np.sync()
    results += [np.random.default_rng(0).normal(size=40)]
    np.sync()


def moves() -> None:
    """Deposits and selections have workunits of their own on a GPU."""
    places = scratch.Room(1).pointer
    with patch.object(context().space, "lockstep", True):
        for dtype in map(numpy.dtype, ("float16", "int32", "complex128")):
            rows = grouping.Rows(scratch.Room(1, dtype).pointer, (1,))
            for operation, points, ordered in (
                (None, 9, False),
                (None, 9, True),
                ("add", 9, True),
                ("add", 9999, True),
            ):
                grouping.deliver(rows, (9,), grouping.Index(places, points, range(1)), rows, operation, ordered)
        marks = np.ones(40, bool)
        sieve = compaction.Sieve((marks._base, marks._view), 40)
        sieve.positions()
        sieve.keep(marks._base, marks._view)
        np.histogram(np.ones(40), 4, (0, 2), weights=np.ones(40))
        np.sync()


def small_systems() -> None:
    with patch.object(context().space, "lockstep", True):
        for side, dtype in ((3, "float32"), (8, "complex128"), (20, "float64")):
            matrix = np.ones((side, side), dtype)
            np.linalg.inv(matrix), np.linalg.slogdet(matrix), np.linalg.cholesky(matrix)
            np.sync()


def main() -> None:
    settings().jit = "always"
    kernels = cuda_workunits.kernels()
    with (
        patch.dict(lower.EMITTERS, openmp=lower.EMITTERS["cuda"]),
        patch.dict(lower.ROW_EMITTERS, openmp=lower.ROW_EMITTERS["cuda"]),
        patch.object(policy, "ROW_PASS_POINTS", 0),
        patch.dict(costs.DEVICES, cpu=costs.DEVICES["gpu"]),
        patch.object(modules.ModuleCache, "load", lambda cache, wanted: kernels.update(wanted)),
        patch.object(Builder, "offers", lambda builder, kernel, wanted: kernels.add(kernel) or True),
        patch.object(Launch, "run", lambda launch, table, stream: None),
    ):
        programs()
        moves()
        small_systems()
    assert {"solve", "determinant", "cholesky"} <= {kernel.label for kernel in kernels}
    kokkos = Kokkos(cuda_toolchain("90"))
    kokkos.build()
    assert hasattr(ctypes.CDLL(str(kokkos.library)), "granum_submit"), "no launch would be replayed as a graph"
    with tempfile.TemporaryDirectory() as folder:
        unique = list({kernel.symbol: kernel for kernel in kernels}.values())
        sources = [Path(folder, f"part{part}.cpp") for part in range(2)]
        for part, source in enumerate(sources):
            source.write_text(modules.module_source(unique[part::2]))
        kokkos.compile_module(sources, Path(folder, "module.so"))
    print(f"nvcc compiled {len(kernels)} kernels")


if __name__ == "__main__":
    main()
