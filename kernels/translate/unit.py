"""What the functions of one workunit share while they are translated."""

import ast
from functools import cache
from pathlib import Path
from typing import Any

from ..language import TupleType
from .outside import Struct
from .source import Source
from .values import cpp_type

_NEEDS = {"teams": ("views",), "items": ("atomics",), "deposits": ("items", "views")}


@cache
def _header(name: str) -> str:
    """The text itself goes into the kernel, so that only the kernels that use a header depend on it."""
    guard = f"GRANUM_{name.upper()}"
    return f"#ifndef {guard}\n#define {guard}\n{(Path(__file__).parent / 'cpp' / f'{name}.hpp').read_text()}#endif\n"


class Unit:
    """Where it `has_items`, as a user's launch does, each function first takes the `granum::Item` of items.hpp."""

    def __init__(self, has_items: bool = False) -> None:
        self.has_items = has_items
        self.structs: dict[type, Struct] = {}
        self._constants: dict[str, str] = {}
        self._temporaries = 0
        self.definitions: list[str] = []
        self.helpers: dict[tuple[object, ...], Any] = {}  # translated once for each set of argument types
        self.written: set[str] = set()  # the workunit's array parameters that it stores to
        self.sites: list[str] = []  # places that can report a fault while the kernel runs, numbered from 1
        self.prints = False
        self.may_spin = False  # values decide how long some loop runs
        self._headers: dict[str, None] = {}

    def need(self, header: str) -> None:
        for other in _NEEDS.get(header, ()):
            self.need(other)
        self._headers[header] = None

    def call(self, function: str, *arguments: str, item: str = "item") -> str:
        return f"{function}({', '.join([item] * self.has_items + list(arguments))})"

    def temporary(self) -> str:
        self._temporaries += 1
        return f"held{self._temporaries}"

    def define(self, kind: TupleType) -> None:
        fields = " ".join(f"{cpp_type(part)} item{place};" for place, part in enumerate(kind.dtypes))
        if (definition := f"struct {cpp_type(kind)} {{ {fields} }};") not in self.definitions:
            self.definitions.append(definition)

    def constant(self, kind: str, code: str) -> str:
        """An array that lies in the module once, and is not made by each work item."""
        if code not in self._constants:
            name = self._constants[code] = f"table{len(self._constants)}()"
            if "granum::cast" in code:  # which is no constant expression
                self.definitions.append(f"GRANUM_FUNCTION const {kind} {name} {{ return {code}; }}")
            else:
                body = f"static constexpr {kind} table = {code}; return table;"
                self.definitions.append(f"GRANUM_FUNCTION const {kind}& {name} {{ {body} }}")
        return self._constants[code]

    def prelude(self) -> str:
        return "#include <cstdio>\n" * self.prints + "".join(map(_header, self._headers))

    def site(self, source: Source, node: ast.AST, message: str) -> int:
        """`message` may name {index}, {low} and {high}."""
        self.sites.append(str(source.error(node, message)))
        return len(self.sites)
