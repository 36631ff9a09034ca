"""The C++ compiler of a backend, its flags, and the machine it compiles for."""

import hashlib
import os
import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ..errors import CompileError, SetupError

INCLUDE = Path(__file__).parent.parent / "include"

# Contraction stays off everywhere: a fused multiply-add would round differently from NumPy.
_HOST_FLAGS = (
    "-std=c++17 -O2 -ftree-vectorize -fpeel-loops -fvect-cost-model=dynamic -march=native -fopenmp -fPIC -pipe -w"
)
_HOST_MATH = "-ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv --param=vect-epilogues-nomask=0"
# These let the compiler mix the instructions of an unrolled loop's turns.
_HOST_SCHEDULING = "-fschedule-insns -fsched-pressure -fweb"
_CUDA_FLAGS = "-std=c++17 -O2 --expt-extended-lambda --expt-relaxed-constexpr --fmad=false -w -Xcompiler=-fPIC"


def digest(*parts: str | bytes) -> str:
    return hashlib.sha256(b"\0".join(p.encode() if isinstance(p, str) else p for p in parts)).hexdigest()[:32]


@dataclass(frozen=True)
class Toolchain:
    backend: str
    compiler: str
    flags: tuple[str, ...]
    target: str

    def locate(self) -> Path:
        found = shutil.which(self.compiler)
        if found is None:
            advice = "install the CUDA toolkit, or name nvcc in CUDACXX"
            if self.backend == "openmp":
                advice = "install g++, or name a GCC in CXX"
            raise SetupError(f"Granum compiles its kernels with {self.compiler!r}, which was not found: {advice}")
        return Path(found)

    def version(self) -> str:
        return subprocess.run([self.locate(), "--version"], capture_output=True, text=True).stdout

    def run(self, *arguments: str | Path) -> None:
        done = subprocess.run(
            [self.locate(), *self.flags, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        if done.returncode:
            raise CompileError(f"{self.compiler} failed with status {done.returncode}:\n{done.stderr[-4000:]}")

    def source(self, path: Path) -> list[str | Path]:
        return ["-x", "cu", path] if self.backend == "cuda" else [path]

    def linker(self, *options: str | Path) -> list[str | Path]:
        return [part for option in options for part in ("-Xlinker", option)]


def _processor() -> str:
    """What -march=native depends on, read without a compiler so that a warm cache needs none."""
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0].splitlines()
    features = [line for line in first if line.startswith(("flags", "Features", "model name", "CPU part", "cpu\t"))]
    return f"{platform.machine()}-{digest(*features)[:8]}"


def openmp_toolchain() -> Toolchain:
    flags = f"{_HOST_FLAGS} {_HOST_MATH} {_HOST_SCHEDULING}".split()
    return Toolchain("openmp", os.environ.get("CXX") or "g++", tuple(flags), _processor())


def cuda_toolchain(capability: str) -> Toolchain:
    target = f"sm_{capability}"
    flags = (*_CUDA_FLAGS.split(), f"-arch={target}", "-cudart=shared")
    return Toolchain("cuda", os.environ.get("CUDACXX") or "nvcc", flags, target)
