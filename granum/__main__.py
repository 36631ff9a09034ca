"""`python -m granum`: runs a script; tells what this installation will use and whether it works."""

import argparse
import sys
from importlib.resources import files
from pathlib import Path

from ._loops.launcher import run as run_script
from ._site import check as checks
from ._site.info import report
from ._site.prebuild import build_workunits
from ._version import __version__
from .comms.job import launcher
from .kernels.build import store
from .kernels.errors import SetupError
from .kernels.settings import settings
from .runtime.context import context


def info() -> None:
    """show the ranks, MPI, Kokkos and the cache, and warn of common mistakes; also under mpirun or srun"""
    mismatch = launcher.mismatch()
    settings().independent = True  # what would stop a program is a warning here
    report(*filter(None, [mismatch]))


def check(folder: Path) -> None:
    """under mpirun or srun, try a compile, halos, reductions, the network and a file, and time them"""
    if not checks.run(folder):
        sys.exit(1)


def build() -> None:
    """build Kokkos for GRANUM_BACKEND, and on a GPU the usual workunits, so that no job has to"""
    state = context()
    build_workunits()
    if state.rank == 0:
        print(f"Kokkos for {state.settings.backend} is ready in {state.space.kokkos.folder}")


def slurm(device: str) -> None:
    """print a batch script for CPU or GPU nodes, to save, edit and give to sbatch"""
    print(files("granum._site").joinpath("slurm", f"{device}.sbatch").read_text(), end="")


def clean() -> None:
    """remove all that Granum has built in GRANUM_CACHE_DIR"""
    try:
        print(f"removed {store.clear() / 1e6:.1f} MB from {settings().cache_dir}")
    except OSError as error:
        raise SetupError(f"cannot clear the cache: {error}") from None


def run(numpy: bool, script: list[str]) -> None:
    """run a script as python does, and compile its loops and those of the modules in its folder"""
    script = script[script[:1] == ["--"] :]
    if not script:
        sys.exit("granum: `run` needs a script, as in `python -m granum run script.py`")
    run_script(script[0], script[1:], numpy)


def main() -> None:
    about = "Run a script, or check or prepare this installation of Granum."
    parser = argparse.ArgumentParser("python -m granum", description=about)
    parser.add_argument("--version", action="version", version=f"granum {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="{run,info,check,build,slurm,clean}", required=True)
    for command in (run, info, check, build, slurm, clean):
        own = commands.add_parser(command.__name__, help=command.__doc__, description=command.__doc__)
        own.set_defaults(run=command)
        if command is check:
            own.add_argument("folder", nargs="?", type=Path, default=Path(), help="for the file; default: this one")
        elif command is run:
            own.add_argument("--numpy", action="store_true", help="have `import numpy` in those files give Granum")
            own.add_argument("script", nargs=argparse.REMAINDER, help="the file, and then its own arguments")
        elif command is slurm:
            own.add_argument("device", choices=["cpu", "gpu"])
    options = vars(parser.parse_args())
    options.pop("run")(**options)


if __name__ == "__main__":
    main()
