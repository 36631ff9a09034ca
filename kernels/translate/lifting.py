"""Makes parameters of the numbers that a user's function reads from outside, so that each launch has their values.

A path is a global or a closure variable with the attributes and constant subscripts after it: `dt`, `model.grid.dx`,
`options["dt"]`. It names its parameter. A function that is called brings its own along, as `flux:gamma`.

An integer stays a constant until it is seen to change, since the compiler unrolls loops and spares divisions for it.
"""

import ast
import builtins
import inspect
from bisect import bisect_right
from collections.abc import Callable, Hashable
from dataclasses import replace
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy

from .source import Source

Numbers = dict[str, Any]

_LIBRARIES = ("math", "cmath", "numpy", "granum", "pykokkos")
_MOST_TEXTS = 1024
# Integers from one of these up to the next fit the same dtypes, and are alike as exponents.
_INTEGER_CLASSES = (-(2**63), -(2**31), -(2**15), -(2**7), 0, 2, 3, 2**7, 2**8, 2**15, 2**16, 2**31, 2**32)


class Frozen:
    """Stands for a function whose `source` says all that there is to know."""

    def __init__(self, name: str, code: CodeType, source: Source) -> None:
        self.__name__, self.__code__, self.source = name, code, source


class _Path(NamedTuple):
    """`cell` is the root's place in the closure, or None for a global. A step is an attribute or a subscript."""

    root: str
    cell: int | None
    steps: tuple[tuple[bool, Any], ...]

    def read(self, function: FunctionType, stored_only: bool = False) -> Any:
        """None if there is nothing, of which the translator will complain."""
        closure: Any = function.__closure__
        try:
            value = function.__globals__[self.root] if self.cell is None else closure[self.cell].cell_contents
            for is_attribute, key in self.steps:
                if stored_only and not _is_stored(value, is_attribute, key):
                    return None
                if is_attribute:
                    value = getattr(value, key)
                else:
                    value = value[key] if isinstance(value, tuple | list | dict) else None
        except (LookupError, AttributeError, ValueError):
            return None
        return value


def _is_stored(owner: Any, is_attribute: bool, key: Any) -> bool:
    """Whether reading it runs no code, which might give another number each time."""
    if not is_attribute:
        return type(owner) in (tuple, list, dict)
    kind = type(inspect.getattr_static(owner, key))
    return type(owner) is ModuleType or kind in (MemberDescriptorType, type(_Path.root)) or not hasattr(kind, "__get__")


def _steps_of(node: ast.AST) -> tuple[ast.AST, tuple[tuple[bool, Any], ...]]:
    match node:
        case ast.Attribute(value=inner, attr=name):
            step: tuple[bool, Any] = True, name
        case ast.Subscript(value=inner, slice=ast.Constant(value=key)):
            step = False, key
        case ast.Subscript(value=inner, slice=ast.UnaryOp(ast.USub(), ast.Constant(value=int(distance)))):
            step = False, -distance
        case _:
            return node, ()
    root, steps = _steps_of(inner)
    return root, (*steps, step)


class _Paths(ast.NodeTransformer):
    """Finds the paths of a definition. It gives a name to those among `names`, and further arguments to `calls`."""

    def __init__(self, code: CodeType, names: Any = (), calls: Any = None) -> None:
        self.found: dict[str, _Path] = {}
        self._code, self._names, self._calls = code, names, calls or {}
        self._locals: set[str] = set()

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, parts = self._locals, list(ast.walk(node))
        stored = {part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
        defined = {part.name for part in parts[1:] if isinstance(part, ast.FunctionDef)}
        self._locals = (
            outer | stored | defined | {parameter.arg for parameter in node.args.posonlyargs + node.args.args}
        )
        node.body = [self.visit(statement) for statement in node.body]
        self._locals = outer
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)  # an annotation is read as text
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id not in self._locals:
            node.args += [
                ast.copy_location(ast.Name(name, ast.Load()), node) for name in self._calls.get(node.func.id, ())
            ]
        return node

    def visit_Name(self, node: ast.expr) -> ast.AST:
        root, steps = _steps_of(node)
        if not isinstance(root, ast.Name) or root.id in self._locals:
            return self.generic_visit(node)
        if isinstance(getattr(node, "ctx", None), ast.Store):  # no parameter could carry it out: the translator refuses
            return node
        text, free = ast.unparse(node), self._code.co_freevars
        self.found[text] = _Path(root.id, free.index(root.id) if root.id in free else None, steps)
        return ast.copy_location(ast.Name(text, ast.Load()), node) if text in self._names else node

    visit_Attribute = visit_Subscript = visit_Name


def _is_users(value: Any) -> bool:
    return (
        type(value) is FunctionType
        and not hasattr(value, "source")
        and str(value.__module__).partition(".")[0] not in _LIBRARIES
    )


def _is_function(value: Any) -> bool:
    """A method is none, and would keep its object alive."""
    if not (callable(value) and isinstance(value, Hashable)):
        return False
    return isinstance(getattr(value, "__self__", None), ModuleType | None)


class _Text:
    """What is known of one code object. Closures that share it share their translations."""

    def __init__(self, function: FunctionType) -> None:
        self.code, self._source = function.__code__, replace(Source.of(function), namespace={})
        finder = _Paths(self.code)
        finder.visit(self._source.parse())
        self._modules: dict[str, Any] = {}
        self._paths: dict[str, _Path] = {}
        for text, path in finder.found.items():
            root = path._replace(steps=()).read(function)
            if isinstance(root, ModuleType) and root.__name__.partition(".")[0] in _LIBRARIES:
                self._modules[path.root] = root
            elif root is not None or path.cell is not None or not hasattr(builtins, path.root):
                self._paths[text] = path
        self._integers: dict[str, int | None] = {}  # each one's only value so far
        self._variants: dict[tuple[Any, ...], Frozen] = {}
        self.constant = None if self._paths else self.read(function, (), False)[0]

    def read(
        self, function: FunctionType, callers: tuple[FunctionType, ...], stored_only: bool
    ) -> tuple[Frozen, Numbers]:
        """Each path is a parameter, with the class of its number, or else a constant or a function."""
        numbers: Numbers = {}
        classes: Numbers = {}
        fixed: dict[str, Any] = {}
        for text, path in self._paths.items():
            value = path.read(function, stored_only)
            if isinstance(value, numpy.number | numpy.bool):
                numbers[text], classes[text] = value, None
            elif isinstance(value, float | complex):
                numbers[text], classes[text] = value, 0.0 if isinstance(value, float) else 0j
            elif isinstance(value, int) and self._varies(text, value):
                numbers[text] = int(value)
                classes[text] = _INTEGER_CLASSES[bisect_right(_INTEGER_CLASSES, value) - 1]
            elif _is_users(helper := getattr(value, "scalar_function", value)) and helper not in callers:
                fixed[text], its_own = _text_of(helper).read(helper, (*callers, function), stored_only)
                for name, number in its_own.items():
                    numbers[f"{text}:{name}"], classes[f"{text}:{name}"] = number, None
            elif isinstance(value, int) or _is_function(value):
                fixed[text] = value
        key = (*classes.items(), *fixed.items(), *map(type, classes.values()), *map(type, fixed.values()))
        if key not in self._variants:
            self._variants[key] = self._variant(function, classes, fixed)
        return self._variants[key], numbers

    def _varies(self, text: str, value: int) -> bool:
        if isinstance(value, bool) or not -(2**63) <= value < 2**63:
            return False
        if self._integers.setdefault(text, value) != value:
            self._integers[text] = None
        return self._integers[text] is None

    def _variant(self, function: FunctionType, classes: Numbers, fixed: dict[str, Any]) -> Frozen:
        helpers = {text: value for text, value in fixed.items() if type(value) is Frozen}
        calls = {text: [f"{text}:{name}" for name in helper.source.lifted] for text, helper in helpers.items()}
        # A library's function keeps its spelling, since the translator knows it by its last name.
        theirs = [self._paths[text] for text, value in fixed.items() if callable(value)]
        roots = {path.root: path._replace(steps=()).read(function) for path in theirs}
        named = {*classes, *(text for text, value in fixed.items() if not callable(value))}
        tree = _Paths(self.code, named, calls).visit(self._source.parse())
        tree.args.args += [ast.arg(name) for name in classes]
        source = replace(self._source, namespace=self._modules | roots | fixed, tree=tree, lifted=classes)
        return Frozen(function.__name__, self.code, source)


_texts: dict[int, _Text] = {}  # by the identity of the code, which each keeps alive


def _text_of(function: FunctionType) -> _Text:
    text = _texts.get(id(function.__code__))
    if text is None:
        if len(_texts) >= _MOST_TEXTS:
            _texts.clear()
        text = _texts[id(function.__code__)] = _Text(function)
    return text


def lifted(function: Callable[..., Any], stored_only: bool = False) -> tuple[Any, Numbers]:
    """What to translate in place of the function, and the arguments for its further parameters, as they are now.

    With `stored_only`, what a property or the like would give is left out, so that the translation fails.
    """
    if type(function) is not FunctionType or "source" in function.__dict__:
        return function, {}
    text = _text_of(function)
    return text.read(function, (), stored_only) if text.constant is None else (text.constant, {})


def surroundings(function: Callable[..., Any]) -> tuple[Any, str]:
    """This is equal for as long as all that the function reads from outside stays the same."""
    variant, numbers = lifted(function)
    return variant, repr(numbers)
