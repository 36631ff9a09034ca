"""`python -m granum`: what this installation will use, and building it ahead of a job."""

import argparse
import itertools
import os
import shutil
import socket
import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy

from ._version import __version__
from .comms.job import library
from .comms.job.ranks import variable
from .kernels.errors import CompileError, SetupError
from .runtime.context import Context, context


class Seat(NamedTuple):
    """Where a rank runs."""

    host: str
    cores: set[int]
    host_cores: int
    threads: int
    sharers: int
    space: str
    gpu: str | None


def _ranges(numbers: Collection[int]) -> str:
    runs = [[n for _, n in run] for _, run in itertools.groupby(enumerate(sorted(numbers)), lambda p: p[1] - p[0])]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def _seat(state: Context) -> Seat:
    job, space = state.job, state.space
    gpu = space.xp.cuda.Device(space.device_id).pci_bus_id if space.device == "gpu" else None
    return Seat(socket.gethostname(), job.cores, os.cpu_count() or 1, space.threads, job.sharers, space.describe(), gpu)


def _facts(state: Context) -> dict[str, str]:
    settings, kokkos = state.settings, state.space.kokkos
    number = state.space.library.granum_kokkos_version()
    compiler = shutil.which(kokkos.toolchain.compiler)
    route = "not needed" if state.space.device == "cpu" else "yes" if state.route.direct else "no, through the host"
    return {
        "Granum": f"{__version__} in {os.path.dirname(__file__)}",
        "Python": f"{sys.version.split()[0]}, NumPy {numpy.__version__}, {library.BINDING}",
        "MPI": f"{library.vendor()} {library.release()}, {state.ranks} rank{'s' * (state.ranks != 1)}",
        "backend": settings.backend,
        "Kokkos": f"{number // 10000}.{number // 100 % 100}.{number % 100}, {kokkos.root or 'embedded'}",
        "compiler": f"{compiler} for {kokkos.toolchain.target}" if compiler else "none: only cached kernels can run",
        "GPU-direct": f"{route} ({state.route.reason})",
        "cache": str(kokkos.folder),
        "settings": " ".join(f"{k}={v}" for k, v in sorted(os.environ.items()) if k.startswith("GRANUM_"))
        or "defaults",
    }


def _warnings(seats: list[Seat]) -> Iterator[str]:
    started = variable("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
    if started > 1 and len(seats) == 1:
        yield (
            f"the launcher started {started} processes, but each is a job of one rank: use the mpirun of the MPI "
            f"that mpi4py has loaded ({library.vendor()}), or the matching srun --mpi=pmi2 or --mpi=pmix"
        )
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
    gpus = [(seat.host, seat.gpu) for seat in seats]
    if shared := [rank for rank, gpu in enumerate(gpus) if gpu[1] and gpus.count(gpu) > 1]:
        yield f"ranks {_ranges(shared)} share GPUs and take turns on them: start one rank for each GPU"


def info() -> None:
    """show the ranks, MPI, Kokkos and the cache, and warn of common mistakes; also under mpirun or srun"""
    state = context()
    seats = state.job.share(_seat(state))
    if state.rank == 0:
        rows = [("rank", "host", "cores", "runs on")]
        rows += [(str(rank), seat.host, _ranges(seat.cores), seat.space) for rank, seat in enumerate(seats)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = [f"{name:<12}{fact}" for name, fact in _facts(state).items()]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
        print("\n".join(lines + [f"\nwarning: {warning}" for warning in _warnings(seats)]))


def build() -> None:
    """build Kokkos for GRANUM_BACKEND in GRANUM_CACHE_DIR, so that no job has to"""
    state = context()
    if state.rank == 0:
        print(f"Kokkos for {state.settings.backend} is ready in {state.space.kokkos.folder}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m granum", description="Check or prepare this installation of Granum.")
    parser.add_argument("--version", action="version", version=f"granum {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="{info,build}", required=True)
    for command in (info, build):
        commands.add_parser(command.__name__, help=command.__doc__, description=command.__doc__).set_defaults(
            run=command
        )
    try:
        parser.parse_args().run()
    except CompileError as error:
        raise SetupError(f"Kokkos could not be built: {error}") from None


if __name__ == "__main__":
    main()
