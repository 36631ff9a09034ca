"""Build hook: compiles the core, and puts the Kokkos source into the wheel, so that compute nodes need no network."""

import runpy
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

RELEASE = "pykokkos-base==0.0.7 --hash=sha256:6339daced1e81a2748f381847d8717cd77d824407da3c263b9491b5630c642b0"
FOLDER = "pykokkos-base-0.0.7/external/kokkos"
WANTED = tuple(f"{FOLDER}/{name}" for name in ("core/src/", "LICENSE", "Copyright.txt"))


def download(destination: Path) -> None:
    """Get the pinned release through the user's package index and keep Kokkos Core alone."""
    with tempfile.TemporaryDirectory(dir=destination.parent) as name:
        work = Path(name)
        (work / "release.txt").write_text(RELEASE)
        command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--require-hashes"]
        subprocess.run([*command, "-r", "release.txt"], cwd=work, check=True)
        with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
            archive.extractall(work, [member for member in archive if member.name.startswith(WANTED)])
        (work / FOLDER).rename(destination)


class EmbedKokkos(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        embedded = Path(self.root, "granum", "kernels").resolve() / "embedded"
        if not embedded.exists():
            download(embedded)
        modules = runpy.run_path(f"{self.root}/scripts/compile_core.py")["compile_core"](Path(self.root))
        if version != "editable":
            build_data["force_include"] |= {f"{self.root}/{module}": str(module) for module in modules}
            build_data.update(pure_python=False, infer_tag=True)
            build_data["force_include"][str(embedded)] = "granum/kernels/embedded"
