"""`%load_ext granum`: the loops of later cells get sites."""

import ast
from functools import partial
from types import CodeType
from typing import Any

from . import rewrite


class _WithSites:
    """Stands before the class of IPython's compiler, through which cells and the timing magics go."""

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
        translate = partial(super().__call__, filename=filename, symbol=symbol, **options)  # type: ignore[misc]
        return rewrite.compiled(source, filename, translate) if isinstance(source, ast.AST) else translate(source)


def load_ipython_extension(shell: Any) -> None:
    """For `%load_ext granum`, after which a notebook's loops are compiled."""
    if not isinstance(shell.compile, _WithSites):
        kind = type(shell.compile)
        shell.compile.__class__ = type(kind.__name__, (_WithSites, kind), {})


def unload_ipython_extension(shell: Any) -> None:
    """For `%unload_ext granum`."""
    if isinstance(shell.compile, _WithSites):
        shell.compile.__class__ = type(shell.compile).__bases__[1]
