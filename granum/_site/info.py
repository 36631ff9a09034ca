"""What a job runs on, and the common mistakes in that."""

import itertools
import os
import shutil
import socket
import sys
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy

from .._version import __version__
from ..comms.job import library
from ..comms.transport.gpu_direct import BLIND_REMEDY, Sight, blind_ranks
from ..runtime.context import Context, context


class Seat(NamedTuple):
    """Where a rank runs."""

    host: str
    cores: set[int]
    host_cores: int
    threads: int
    sharers: int
    space: str
    gpu: str | None
    visible_gpus: int


def _ranges(numbers: Collection[int]) -> str:
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(sorted(numbers)), lambda p: p[1] - p[0])]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def _seat(state: Context) -> Seat:
    job, space = state.job, state.space
    gpu, visible = space.gpus()
    host = socket.gethostname()
    return Seat(host, job.cores, os.cpu_count() or 1, space.threads, job.sharers, space.describe(), gpu, visible)


def _vector_math(state: Context) -> str:
    if not state.space.on_host:
        return "not needed"
    if hasattr(state.space.library, "granum_sin"):
        return "yes"
    return "no: sin, tanh, erf and the like take one element at a time; vectors need GCC, AVX2 and glibc 2.35"


def _facts(state: Context) -> dict[str, str]:
    settings, kokkos = state.settings, state.space.kokkos
    number = state.space.library.granum_kokkos_version()
    compiler = shutil.which(kokkos.toolchain.compiler)
    transport = state.network.transport
    way = "no, through the host" if transport.staged else f"by {transport.name}"
    verdict = "not needed" if state.space.on_host else way
    return {
        "Granum": f"{__version__} in {os.path.dirname(os.path.dirname(__file__))}",
        "Python": f"{sys.version.split()[0]}, NumPy {numpy.__version__}, {library.BINDING}",
        "MPI": f"{library.vendor()} {library.release()}, {state.ranks} rank{'s' * (state.ranks != 1)}",
        "backend": settings.backend,
        "Kokkos": f"{number // 10000}.{number // 100 % 100}.{number % 100}, {kokkos.root or 'embedded'}",
        "compiler": f"{compiler} for {kokkos.toolchain.target}" if compiler else "none: only cached kernels can run",
        "vector math": _vector_math(state),
        "GPU-direct": f"{verdict} ({state.transport_reason})",
        "cache": str(kokkos.folder),
        "settings": " ".join(f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("GRANUM_"))
        or "defaults",
    }


def _warnings(seats: list[Seat]) -> Iterator[str]:
    hosts: dict[str, set[int]] = {}
    for seat in seats:
        hosts.setdefault(seat.host, set()).update(seat.cores)
    on_cpu = {rank: seat for rank, seat in enumerate(seats) if seat.gpu is None}
    if bound := [rank for rank, s in on_cpu.items() if len(s.cores) == 1 and len(hosts[s.host]) < s.host_cores]:
        yield (
            f"ranks bound to one core, while others of the host are unused: {_ranges(bound)}; for threads, "
            "use srun --cpus-per-task=N, or mpirun --bind-to none"
        )
    if crowded := [rank for rank, seat in enumerate(seats) if seat.threads * seat.sharers > len(seat.cores)]:
        yield f"more threads than cores on ranks {_ranges(crowded)}: start fewer ranks, or lower OMP_NUM_THREADS"
    gpus = Counter((seat.host, seat.gpu) for seat in seats)
    if shared := [rank for rank, seat in enumerate(seats) if seat.gpu and gpus[seat.host, seat.gpu] > 1]:
        yield f"ranks {_ranges(shared)} share GPUs and take turns on them: start one rank for each GPU"
    if blind := blind_ranks([Sight(seat.host, seat.gpu, seat.visible_gpus) for seat in seats]):
        yield (
            f"ranks {_ranges(blind)} cannot see the other GPUs of their node, which direct transfers between GPUs "
            f"need: {BLIND_REMEDY}"
        )


def report(*warnings: str) -> None:
    """Collective; rank 0 prints."""
    state = context()
    seats = state.job.share(_seat(state))
    if state.rank == 0:
        rows = [("rank", "host", "cores", "runs on")]
        rows += [(str(rank), seat.host, _ranges(seat.cores), seat.space) for rank, seat in enumerate(seats)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [f"{name:<13}{fact}" for name, fact in _facts(state).items()]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
        print("\n".join(lines + [f"\nwarning: {warning}" for warning in (*warnings, *_warnings(seats))]), flush=True)
