"""`python -m granum run script.py`: runs a script as Python would, with sites in its loops and in its modules'."""

import ast
import builtins
import io
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from ..kernels.monitor import is_library
from . import rewrite, syntax

_HERE = os.path.dirname(__file__) + os.sep
_PACKAGE = __name__.partition(".")[0]
_OWN_SUBMODULES = ("fft", "lib", "lib.stride_tricks", "linalg", "random", "testing")


def _ours(module: str) -> str:
    """Granum's module for one of NumPy's, if there is one."""
    top, _, rest = module.partition(".")
    return f"{_PACKAGE}.{rest}".rstrip(".") if top == "numpy" and rest in ("", *_OWN_SUBMODULES) else module


def _import_granum(tree: ast.AST) -> None:
    """Wherever the tree imports NumPy."""
    for node in syntax.walk([tree], (ast.expr,)):
        if isinstance(node, ast.ImportFrom) and node.module and not node.level:
            node.module = _ours(node.module)
        for alias in node.names if isinstance(node, ast.Import) else ():
            if alias.asname is None and alias.name.partition(".")[0] == "numpy":  # this binds the name `numpy`
                alias.name, alias.asname = _PACKAGE, "numpy"
            else:
                alias.name = _ours(alias.name)


class _Loader(SourceFileLoader):
    """It neither reads nor writes Python's cache of compiled files, which plain runs share."""

    def __init__(self, name: str, path: str, for_numpy: bool) -> None:
        super().__init__(name, path)
        self._for_numpy = for_numpy

    def get_code(self, fullname: str) -> CodeType:
        with io.open_code(self.path) as file:
            tree = compile(file.read(), self.path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        if self._for_numpy:
            _import_granum(tree)
        return rewrite.compiled(tree, self.path)


class _Finder(MetaPathFinder):
    """Of the modules under one folder, apart from installed ones."""

    def __init__(self, folder: str, for_numpy: bool) -> None:
        self._folder, self._for_numpy = os.path.join(folder, ""), for_numpy

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec is None or type(spec.loader) is not SourceFileLoader or spec.origin is None:
            return None
        if is_library(spec.origin) or not os.path.realpath(spec.origin).startswith(self._folder):
            return None
        spec.loader = _Loader(name, spec.origin, self._for_numpy)
        return spec


def without_machinery(traceback: TracebackType | None) -> TracebackType | None:
    """A turn that Python has finished shows as a second frame of its function, below those of this folder."""
    kept: list[TracebackType] = []
    finishing = False
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if code.co_filename.startswith(_HERE):
            finishing = True
        else:
            earlier = kept[-1].tb_frame.f_code if kept else None
            if finishing and earlier and (earlier.co_filename, earlier.co_name) == (code.co_filename, code.co_name):
                kept.pop()
            kept.append(traceback)
            finishing = False
        traceback = traceback.tb_next
    for entry in reversed(kept):
        traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def run(script: str, arguments: Sequence[str], for_numpy: bool) -> None:
    path = os.path.abspath(script)
    if not os.path.isfile(path):
        sys.stderr.write(f"granum: cannot open the script {path!r}: there is no such file\n")
        raise SystemExit(2)
    folder, loader = os.path.dirname(os.path.realpath(path)), _Loader("__main__", path, for_numpy)
    sys.argv = [script, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = folder
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(folder, for_numpy))
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__file__=path, __cached__=None, __loader__=loader, __builtins__=builtins, __annotations__={})
    try:
        exec(loader.get_code("__main__"), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        _report_from(without_machinery(error.__traceback__))
        raise


def _report_from(traceback: TracebackType | None) -> None:
    """Python itself reports the exception, and sets the exit status, but with this traceback."""
    hook = sys.excepthook
    sys.excepthook = lambda kind, error, _: hook(kind, error.with_traceback(traceback), traceback)
