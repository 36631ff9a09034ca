"""Finds what a user's function reads from outside, and rewrites it to take those things by name.

A path is a global, a closure variable or a bound parameter such as `self`, with the attributes and constant
subscripts after it: `dt`, `self.grid.dx`, `options["dt"]`.
"""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

from .outside import MEMBERS, bare_member

Step = tuple[bool, Any]  # whether it is an attribute and no subscript; the name or the key


class Path(NamedTuple):
    """`cell` is the root's place in the closure, if it has one. `texts` spells the root, and the path at each step."""

    cell: int | None
    steps: tuple[Step, ...]
    texts: tuple[str, ...]

    @property
    def root(self) -> str:
        return self.texts[0]

    def start(self, function: FunctionType, bound: Mapping[str, Any]) -> Any:
        """None if there is nothing, of which the translator will complain."""
        if (root := self.texts[0]) in bound:
            return bound[root]
        if self.cell is None and root in getattr(bound.get("self"), MEMBERS, ()):
            return bare_member(bound["self"], root, function.__globals__)
        closure: Any = function.__closure__
        try:
            return function.__globals__.get(root) if self.cell is None else closure[self.cell].cell_contents
        except ValueError:  # not assigned yet
            return None

    def follow(self, value: Any, is_array: Callable[[Any], bool], stored_only: bool) -> tuple[str, Any]:
        """From the root's value, as far as the path goes: the elements and methods of an array are the kernel's."""
        try:
            for text, (is_attribute, key) in zip(self.texts, self.steps):
                if not is_attribute and not isinstance(value, tuple | list | dict):
                    return text, value
                if stored_only and not _is_stored(value, is_attribute, key):
                    return self.texts[-1], None
                owner, value = value, getattr(value, key, None) if is_attribute else value[key]
                if (value is None or callable(value)) and is_array(owner):
                    return text, owner
        except (LookupError, TypeError, ValueError):
            return self.texts[-1], None
        return self.texts[-1], value


def _is_stored(owner: Any, is_attribute: bool, key: Any) -> bool:
    """Whether reading it runs no code, which might give another number each time."""
    if not is_attribute:
        return type(owner) in (tuple, list, dict)
    kind = type(inspect.getattr_static(owner, key, None))
    return type(owner) is ModuleType or kind in (MemberDescriptorType, type(Path.cell)) or not hasattr(kind, "__get__")


def _steps_of(node: ast.expr) -> tuple[ast.expr, tuple[Step, ...], tuple[str, ...]]:
    match node:
        case ast.Attribute(value=inner, attr=name):
            step: Step = True, name
        case ast.Subscript(value=inner, slice=ast.Constant(value=key)):
            step = False, key
        case ast.Subscript(value=inner, slice=ast.UnaryOp(ast.USub(), ast.Constant(value=int(distance)))):
            step = False, -distance
        case _:
            return node, (), (node.id,) if isinstance(node, ast.Name) else ()
    root, steps, texts = _steps_of(inner)
    return root, (*steps, step), texts and (*texts, ast.unparse(node))


def parameters_of(definition: ast.FunctionDef) -> list[ast.arg]:
    return definition.args.posonlyargs + definition.args.args


def stored_names(node: ast.AST) -> list[str]:
    """One for each place that assigns to a name."""
    return [part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)]


class CallSite(NamedTuple):
    """The path of a function that is called, and of each argument; one that is no path is empty."""

    function: str
    arguments: tuple[str, ...]


class Redirect(NamedTuple):
    """A call goes to `name`, without the arguments at the places `dropped`, and with `further` ones."""

    name: str
    dropped: tuple[int, ...]
    further: tuple[str, ...]


class Paths(ast.NodeTransformer):
    """Finds the paths and the calls of a definition. It makes a plain name of those among `names`."""

    def __init__(
        self, free: tuple[str, ...], names: Collection[str] = (), redirects: Mapping[CallSite, Redirect] | None = None
    ) -> None:
        self.found: dict[str, Path] = {}
        self.calls: dict[CallSite, None] = {}
        self._free, self._names, self._redirects = free, names, redirects or {}
        self._locals: set[str] = set()

    def path(self, node: ast.expr) -> Path | None:
        root, steps, texts = _steps_of(node)
        if not isinstance(root, ast.Name) or root.id in self._locals:
            return None
        return Path(self._free.index(root.id) if root.id in self._free else None, steps, texts)

    def enter(self, node: ast.FunctionDef) -> None:
        defined = [part.name for part in list(ast.walk(node))[1:] if isinstance(part, ast.FunctionDef)]
        self._locals = {*self._locals, *stored_names(node), *defined, *(given.arg for given in parameters_of(node))}

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer = self._locals
        self.enter(node)
        node.body = [self.visit(statement) for statement in node.body]
        self._locals = outer
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)  # an annotation is read as text
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function, *arguments = (path.texts[-1] if path else "" for path in map(self.path, [node.func, *node.args]))
        site = CallSite(function, tuple(arguments))
        self.generic_visit(node)
        if function:
            self.calls[site] = None
        if (redirect := self._redirects.get(site)) is not None:
            node.func, *further = (_name(text, node) for text in (redirect.name, *redirect.further))
            node.args = [given for place, given in enumerate(node.args) if place not in redirect.dropped] + further
        return node

    def visit_Name(self, node: ast.Name | ast.Attribute | ast.Subscript) -> ast.AST:
        if (path := self.path(node)) is None or not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        self.found[path.texts[-1]] = path
        if path.texts[-1] in self._names:
            return _name(path.texts[-1], node)
        return self.generic_visit(node) if any(text in self._names for text in path.texts) else node

    visit_Attribute = visit_Subscript = visit_Name


def _name(text: str, place: ast.AST) -> ast.expr:
    return ast.copy_location(ast.Name(text, ast.Load()), place)


class _Spelt(ast.NodeTransformer):
    def __init__(self, name: str, path: ast.expr) -> None:
        self._name, self._path = name, path

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return deepcopy(self._path) if node.id == self._name else node


def spell_out_objects(definition: ast.FunctionDef, free: tuple[str, ...], is_object: Callable[[Path], bool]) -> None:
    """After `p = self.options`, each `p` becomes the path again, since a kernel holds no object."""
    finder, stored = Paths(free), stored_names(definition)
    stored += [part.arg for part in ast.walk(definition) if isinstance(part, ast.arg)]
    finder.enter(definition)
    for place in range(len(definition.body)):
        match statement := definition.body[place]:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                if stored.count(name) == 1 and (path := finder.path(value)) and is_object(path):
                    definition.body[place] = ast.copy_location(ast.Pass(), statement)
                    _Spelt(name, value).visit(definition)
