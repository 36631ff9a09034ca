"""The CUDA toolkit that an nvcc belongs to. It may be a site's, or NVIDIA's wheels."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-runtime", "nvidia-cuda-cccl")


class Toolkit(NamedTuple):
    release: tuple[int, ...]
    includes: list[Path]
    libraries: list[Path]

    @classmethod
    def of(cls, dry_run: str) -> "Toolkit":
        """From what `nvcc --dryrun` says, since the nvcc on the PATH may be a script that lies elsewhere."""
        variables = dict(re.findall(r"^#\$ (\w+)=(.*)$", dry_run, re.MULTILINE))
        words = shlex.split(" ".join(variables.get(name, "") for name in ("INCLUDES", "SYSTEM_INCLUDES")))
        includes = [Path(word.removeprefix("-I")) for word in words if word != "-isystem"]
        linked = [Path(word.removeprefix("-L")) for word in shlex.split(variables.get("LIBRARIES", ""))]
        folders = [folder.resolve() for folder in (*linked, Path(variables.get("TOP", "/usr"), "lib"))]
        release = tuple(int(number) for number in re.findall(r"__CUDACC_VER_M(?:AJ|IN)OR__=(\d+)", dry_run)[:2])
        return cls(release, includes, [folder for folder in folders if folder.name != "stubs"])

    def library(self, name: str) -> Path | None:
        """By its full name, which is the only one that it has in a wheel."""
        paths = (folder / f"lib{name}.so.{self.release[0]}" for folder in self.libraries)
        return next((path for path in paths if path.exists()), None)


def nvcc_of_wheels() -> str | None:
    from importlib import metadata  # too slow an import for the programs that need no nvcc

    try:
        compiler, *_ = [metadata.distribution(name) for name in _WHEELS]
    except metadata.PackageNotFoundError:
        return None
    return next((str(file.locate()) for file in compiler.files or () if file.name == "nvcc"), None)
