"""The text of a workunit, and where it came from."""

import ast
import dis
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from ..errors import WorkunitError

_OUTSIDE_THE_BODY = ("RESUME", "RETURN_VALUE", "RETURN_CONST", "COPY_FREE_VARS", "MAKE_CELL")


def _lambda_as_def(code: CodeType) -> tuple[list[str], int]:
    """A line may hold several lambdas. This one is the innermost whose body has all of the code's instructions."""
    places = [step.positions for step in dis.get_instructions(code) if step.opname not in _OUTSIDE_THE_BODY]
    starts = [(place.lineno, place.col_offset) for place in places if place and place.col_offset is not None]
    found = [
        node
        for node in ast.walk(ast.parse("".join(inspect.findsource(code)[0])))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and all(
            (node.body.lineno, node.body.col_offset) <= start < (node.end_lineno, node.end_col_offset)
            for start in starts
        )
    ]
    if not found or (len(found) > 1 and not starts):
        raise OSError("it cannot be told from the other lambdas of its line")
    return [
        f"def anonymous({ast.unparse(found[-1].args)}): return {ast.unparse(found[-1].body)}\n"
    ], code.co_firstlineno


@dataclass(frozen=True)
class Source:
    text: str
    file: str = "<generated>"
    first_line: int = 1
    namespace: Mapping[str, Any] = field(default_factory=dict)  # the globals that the text may name
    tree: ast.FunctionDef | None = None  # the text with further parameters, for the numbers that it reads from outside
    # Those parameters. For one that is a Python number, this has another that behaves as it does beside any dtype.
    lifted: Mapping[str, Any] = field(default_factory=dict)
    bound: frozenset[str] = frozenset()  # the parameters that `tree` has lost, because they stand for objects

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Source":
        if isinstance(frozen := getattr(function, "source", None), Source):
            return frozen
        try:
            read = _lambda_as_def if function.__code__.co_name == "<lambda>" else inspect.getsourcelines
            lines, first_line = read(function.__code__)
        except (OSError, AttributeError) as error:
            raise WorkunitError(f"cannot read the source of {function!r}: {error}") from None
        namespace = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # not assigned yet
                namespace[name] = cell.cell_contents
        return cls("".join(lines), function.__code__.co_filename, first_line, namespace)

    def as_function(self, name: str) -> Callable[..., Any]:
        """What workunits can call by this name. The translator reads only its source."""

        def function() -> None:
            raise TypeError(f"only a workunit can call {name}")

        function.__name__ = name
        vars(function)["source"] = self
        return function

    @property
    def written_by_hand(self) -> bool:
        return self.file != "<generated>"

    def parse(self) -> ast.FunctionDef:
        if self.tree is not None:
            return deepcopy(self.tree)
        # An indented function is parsed as it stands, since its comments and strings may be indented less.
        indented = self.text[:1].isspace()
        definition = ast.parse("if True:\n" * indented + self.text).body[0]
        if indented and isinstance(definition, ast.If):
            definition = ast.increment_lineno(definition.body[0], -1)
        if not isinstance(definition, ast.FunctionDef):
            raise self.error(definition, "a workunit is a function written with def")
        return definition

    def error(self, node: ast.AST, message: str) -> WorkunitError:
        line = getattr(node, "lineno", 1)
        text = self.text.split("\n")[line - 1].strip()
        return WorkunitError(f"{self.file}:{self.first_line + line - 1}: {message}\n    {text}")
