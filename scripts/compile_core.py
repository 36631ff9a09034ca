"""Compiles the modules that every operation passes through, with Cython, beside their sources.

They are plain Python, typed by the .pxd files next to them. Granum does not run without this step.

usage: python scripts/compile_core.py
"""

import os
import re
import sysconfig
import tempfile
from contextlib import chdir
from pathlib import Path

ROOT = Path(__file__).parent.parent
_FOLDERS = ("_core", "_autodiff", "pk", "comms", "kernels", "runtime")
_DECLARED = sorted(path.relative_to(ROOT) for name in _FOLDERS for path in (ROOT / "granum" / name).rglob("*.pxd"))
SOURCES = [path.with_suffix(".pyx" if (ROOT / path).with_suffix(".pyx").exists() else ".py") for path in _DECLARED]
DIRECTIVES = {"language_level": 3, "annotation_typing": False, "auto_pickle": False}


def built(source: Path) -> Path:
    return source.with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))


def compile_core(root: Path = ROOT) -> list[Path]:
    """Builds what is older than its source, or than any .pxd file. Returns all modules, relative to `root`."""
    with chdir(root):
        declared = max(path.stat().st_mtime for source in SOURCES for path in source.parent.glob("*.pxd"))
        newest = {source: max(source.stat().st_mtime, declared) for source in SOURCES}
        stale = [s for s in SOURCES if not built(s).exists() or built(s).stat().st_mtime < newest[s]]
        if stale:
            _compile(stale)
    return [built(source) for source in SOURCES]


def _compile(stale: list[Path]) -> None:
    import numpy
    from Cython import __version__
    from Cython.Build import cythonize
    from setuptools import Distribution, Extension

    if tuple(map(int, re.findall(r"\d+", __version__)[:3])) < (3, 3, 2):
        raise SystemExit(f"Cython {__version__} may translate Granum wrongly, as 3.1.0 and 3.3.0 do: install 3.3.2")
    with tempfile.TemporaryDirectory() as work:
        options = {"include_dirs": [numpy.get_include()], "extra_compile_args": ["-O2", "-g0", "-w"]}
        extensions = [Extension(".".join(source.with_suffix("").parts), [str(source)], **options) for source in stale]
        extensions = cythonize(extensions, build_dir=work, compiler_directives=DIRECTIVES, quiet=True)
        command = Distribution({"ext_modules": extensions}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = work
        command.parallel = len(os.sched_getaffinity(0))
        command.ensure_finalized()
        command.run()
        for source in stale:
            built(source).unlink(missing_ok=True)  # a running program may have it mapped
            built(source).write_bytes((work / built(source)).read_bytes())


if __name__ == "__main__":
    compile_core()
