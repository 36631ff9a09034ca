"""Finds a generated kernel in the cache without translating it, which would take longer than many of its runs.

Its name is the hash of its text and of all that the translation of that text depends on.
"""

import ast
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy

from .. import language, operations
from ..build.modules import SYMBOL, Kernel
from ..build.toolchain import digest
from .annotations import annotated_type
from .entry import Translation, translate
from .source import Source

_FOLDER = Path(__file__).parent
_FILES = [*_FOLDER.glob("*.py"), *_FOLDER.glob("cpp/*.hpp"), Path(language.__file__), Path(operations.__file__)]
_TRANSLATOR = digest(numpy.__version__, *[file.read_bytes() for file in sorted(_FILES)])
_END_OF_PARAMETERS = "\n):\n"
_PARAMETER = re.compile(r"(\w+): ([\w.]+(?:\[.*?\])?),")


@cache
def _type(annotation: str) -> language.Type:
    return annotated_type(ast.parse(annotation, mode="eval").body)


@cache
def _file_of(helper: Callable[..., Any]) -> str:
    return digest(Path(helper.__code__.co_filename).read_bytes())


def translate_later(text: str, helpers: Sequence[Callable[..., Any]]) -> Translation:
    """Of a workunit over a range. The `helpers` that it calls use nothing from outside their own files."""

    def cpp() -> str:
        kernel = translate(Source(text, namespace={helper.__name__: helper for helper in helpers})).kernel
        return kernel.cpp.replace(kernel.symbol, SYMBOL)

    name, parameters = text[text.index("def ") + 4 : text.index(_END_OF_PARAMETERS)].split("(", 1)
    declared = [(parameter, _type(annotation)) for parameter, annotation in _PARAMETER.findall(parameters)]
    kernel = Kernel(name, text, cpp, f"k{digest(_TRANSLATOR, text, *map(_file_of, helpers))}")
    return Translation(kernel, dict(declared[1:]))
