"""The C++ compiler of a backend, its flags, and the machine it compiles for."""

import hashlib
import os
import platform
import shlex
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import CompileError, SetupError
from ..settings import settings
from .crew import crew
from .toolkit import Toolkit, nvcc_of_wheels

INCLUDE = Path(__file__).parent.parent / "include"
Arguments = Sequence[str | Path]

# Contraction stays off everywhere: a fused multiply-add would round differently from NumPy.
_HOST_FLAGS = "-O2 -march=native -fopenmp -fPIC -pipe -w"
_HOST_MATH = "-fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv"
_GCC_VECTORS = "-ftree-vectorize -fpeel-loops -fvect-cost-model=dynamic --param=vect-epilogues-nomask=0"
# After `maximum(x, 0)`, these passes would work out the next test for each branch, which no longer vectorises.
_GCC_VECTORS += " -fno-tree-pre -fno-code-hoisting"
# These let the compiler mix the instructions of an unrolled loop's turns.
_GCC_SCHEDULING = "-fschedule-insns -fsched-pressure -fweb"
_CUDA_FLAGS = "-O2 --expt-extended-lambda --expt-relaxed-constexpr --fmad=false -w -Xcompiler=-fPIC"
_JOB_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU)


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(b"\0".join(p.encode() if isinstance(p, str) else p for p in parts)).hexdigest()[:32]


class Errand(threading.Thread):
    """A thread whose compilers give way to the program, and do not keep it from ending."""

    def __init__(self, target: Callable[[], None]) -> None:
        super().__init__(target=target, daemon=True)
        self.cancelled = False
        self._processes: list[subprocess.Popen[str]] = []

    def adopt(self, process: subprocess.Popen[str]) -> None:
        self._processes = [*(other for other in self._processes if other.returncode is None), process]
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, process.pid, 19)

    def cancel(self) -> None:
        self.cancelled = True
        for process in self._processes:
            _kill(process)


def _heed_cancelling() -> None:
    if isinstance(thread := threading.current_thread(), Errand) and thread.cancelled:
        raise InterruptedError("the program is ending")


@dataclass(frozen=True)
class Toolchain:
    """`flags` suit every compiler of the backend. `options` are the user's words after the compiler's name."""

    backend: str
    compiler: str
    options: tuple[str, ...]
    flags: tuple[str, ...]
    target: str

    @property
    def advice(self) -> str:
        if self.backend == "openmp":
            return "install g++, or name a GCC or a clang with OpenMP in CXX"
        return "install Granum with its cuda13 extra, or the CUDA toolkit, or name nvcc in CUDACXX"

    def locate(self) -> Path:
        found = shutil.which(self.compiler)
        if found is None:
            raise SetupError(f"Granum compiles its kernels with {self.compiler!r}, which was not found: {self.advice}")
        return Path(found)

    @cached_property
    def macros(self) -> str:
        """What the compiler predefines, which tells its kind and version; for nvcc, its host compiler's too."""
        listing = "-Xcompiler=-dM" if self.backend == "cuda" else "-dM"
        try:
            (text,) = self._run([[listing, "-E", "-x", "c++", os.devnull]])
        except (CompileError, OSError) as error:
            raise self.unusable(error) from None
        return "\n".join(sorted(text.splitlines()))

    @cached_property
    def toolkit(self) -> Toolkit:
        command = [str(self.locate()), *self.options, "--dryrun", "-E", "-x", "cu", os.devnull]
        return Toolkit.of(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stderr)

    @property
    def is_gcc(self) -> bool:
        return self.backend == "openmp" and "#define __clang__ " not in self.macros

    def own_flags(self) -> list[str]:
        return [*self.flags, *f"{_GCC_VECTORS} {_GCC_SCHEDULING}".split() * self.is_gcc]

    def unusable(self, error: Exception) -> SetupError:
        lines = str(error).strip().splitlines()
        telling = [line for line in lines if "error" in line or "PIC" in line][:3] or lines[-3:]
        command, advice = shlex.join([self.compiler, *self.options]), self.advice
        if self.backend == "cuda" and "exception specification is incompatible" in str(error):
            advice = "this CUDA is older than the system's glibc, so name nvcc 13.2 or later in CUDACXX"
        return SetupError("\n".join([f"{command!r} cannot build Granum's kernels: {advice}. It said:", *telling]))

    def run(self, *commands: Arguments, progress: Callable[[int], object] = int) -> None:
        """Run the compiler once for each list of arguments, on all of this rank's cores."""
        self._run([[*self.own_flags(), *command] for command in commands], progress)

    def _run(self, commands: Sequence[Arguments], progress: Callable[[int], object] = int, tries: int = 2) -> list[str]:
        # No threads: Python starts no pool of them once the program is ending.
        waiting, running, outputs = deque(commands), deque[subprocess.Popen[str]](), list[str]()
        with ExitStack() as stopping:
            while waiting or running:
                while waiting and len(running) < len(crew.cores):
                    running.append(self._start(waiting.popleft(), stopping))
                output, errors = running[0].communicate()
                _heed_cancelling()
                if status := running.popleft().returncode:
                    if tries > 1:  # a signal may have killed one of its stages, which its status does not tell
                        stopping.close()
                        rest = commands[len(outputs) :]
                        return outputs + self._run(rest, lambda done: progress(len(outputs) + done), tries - 1)
                    raise CompileError(f"{self.compiler} failed with status {status}:\n{errors[-4000:]}")
                outputs.append(output)
                progress(len(outputs))
        return outputs

    def _start(self, arguments: Arguments, stopping: ExitStack) -> subprocess.Popen[str]:
        """The child inherits this thread's cores, of which OpenMP may have left it one, and its blocked signals.

        A session of its own keeps a terminal's signals from it, but Slurm signals every process of a step.
        """
        _heed_cancelling()
        with ExitStack() as restoring:
            restoring.callback(signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, []))
            signal.pthread_sigmask(signal.SIG_BLOCK, _JOB_SIGNALS)
            restoring.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, crew.cores)
            process = subprocess.Popen(
                [self.locate(), *self.options, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=True,
                env=os.environ | {"TMPDIR": str(crew.folder())},  # a compiler that is killed leaves its files
            )
            stopping.callback(_stop, process)
        if isinstance(thread := threading.current_thread(), Errand):
            thread.adopt(process)
            _heed_cancelling()
        return process

    def source(self, path: Path) -> list[str | Path]:
        return ["-x", "cu", path] if self.backend == "cuda" else [path]

    def linker(self, *options: str | Path) -> list[str | Path]:
        return [part for option in options for part in ("-Xlinker", option)]

    def runtime_links(self) -> list[str | Path]:
        """All modules share one CUDA runtime. A wheel has it only under a name that nvcc does not look for."""
        if self.backend != "cuda":
            return []
        runtime = self.toolkit.library("cudart")
        return ["-cudart=none", *self.linker(runtime)] if runtime else ["-cudart=shared"]

    def runtime_folders(self) -> list[Path]:
        """Where the shared libraries are that come with the compiler."""
        if self.backend == "cuda":
            return [runtime.parent] if (runtime := self.toolkit.library("cudart")) else []
        found = self._run([[f"-print-file-name={name}"] for name in ("libstdc++.so", "libgomp.so", "libomp.so")])
        return list(dict.fromkeys(Path(path.strip()).resolve().parent for path in found if path.startswith("/")))


def _stop(process: subprocess.Popen[str]) -> None:
    with process:
        _kill(process)


def _kill(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def _command(variable: str, default: str) -> tuple[str, tuple[str, ...]]:
    given = os.environ.get(variable, "").strip() or default
    try:
        compiler, *options = [given] if os.path.isfile(given) else shlex.split(given)
    except ValueError as error:
        raise SetupError(f"{variable}={given!r} is not a command ({error}): correct it, or unset it") from None
    return compiler, tuple(options)


def _processor() -> str:
    """What -march=native depends on, read without a compiler so that a warm cache needs none."""
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    features = [line for line in first if line.startswith(("flags", "Features", "model name", "CPU part", "cpu\t"))]
    return f"{platform.machine()}-{digest(*features)[:8]}"


def _own_namespace() -> list[str]:
    """The embedded Kokkos must not share its symbols with one that PETSc, Trilinos or LAMMPS bring into the process."""
    return [] if settings().kokkos_root else ["-DKokkos=GranumKokkos"]


def openmp_toolchain() -> Toolchain:
    flags = (*f"{_HOST_FLAGS} {_HOST_MATH}".split(), *_own_namespace())
    return Toolchain("openmp", *_command("CXX", "g++"), flags, _processor())


def cuda_toolchain(capability: str) -> Toolchain:
    target = f"sm_{capability}"
    flags = (*_CUDA_FLAGS.split(), f"-arch={target}", *_own_namespace())
    default = "nvcc" if shutil.which("nvcc") else nvcc_of_wheels() or "nvcc"
    return Toolchain("cuda", *_command("CUDACXX", default), flags, target)
