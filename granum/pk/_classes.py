"""The class style. A method is launched like any function, and the members that it uses become its arguments."""

import ast
import dis
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, TypeVar

from ..kernels.errors import WorkunitError
from ..kernels.translate import Source
from ..kernels.translate.annotations import scalar_type
from ..kernels.translate.outside import BY_VALUE, MEMBERS, bare_member
from ._host import HOST_FUNCTIONS, printf
from ._names import ViewTypeInfo
from ._policies import default_space

__all__ = ["functor", "workload", "classtype", "main", "callback", "execute"]

Method = TypeVar("Method", bound=Callable[..., Any])
_ROLE = "_workload_role"


def functor(kind: type | None = None, /, **views: ViewTypeInfo) -> Any:
    """Mark a class whose methods are workunits. A number that `__init__` annotates as `float` is one in the kernel."""
    if kind is None:
        return functor
    members = dict(getattr(kind, MEMBERS, {}))
    with suppress(WorkunitError):  # there is no `__init__` to read
        for part in ast.walk(Source.of(kind.__init__).parse()):  # type: ignore[misc]
            match part:
                case ast.AnnAssign(ast.Attribute(ast.Name("self"), name), annotation):
                    members[name] = scalar_type(annotation)
    setattr(kind, MEMBERS, members)
    return kind


def workload(kind: type | None = None, /, **views: ViewTypeInfo) -> Any:
    """Mark a functor that has a `pk.main` method, for `pk.execute`."""
    return functor(kind)


def classtype(kind: type) -> type:
    """Mark a class whose objects workunits make and change. Its fields are those that `__init__` annotates."""
    setattr(kind, BY_VALUE, True)
    return kind


def main(method: Method) -> Method:
    """Mark the method that `pk.execute` runs. It is ordinary Python."""
    setattr(method, _ROLE, "main")
    return method


def callback(method: Method) -> Method:
    """Mark a method that `pk.execute` calls at the end."""
    setattr(method, _ROLE, "callback")
    return method


def execute(space: Any, workload: Any) -> None:
    """Run the object's `pk.main` method, with `space` for the policies that name none, and then its callbacks."""
    kind: Any = type(workload)
    mains, callbacks = _roles(kind)
    if len(mains) != 1:
        raise TypeError(f"{type(workload).__name__} needs one method under @pk.main, and has {len(mains)}")
    counts = [
        name for name, dtype in getattr(workload, MEMBERS, {}).items() if dtype is not None and dtype.kind in "iu"
    ]
    whole = [name for name in counts if type(getattr(workload, name, None)) is int]
    with default_space(space):
        _with_bare_names(mains[0], workload)(workload)
    for name in whole:  # a reduction's total is a float, unless its accumulator says otherwise
        if type(value := getattr(workload, name)) is float:
            setattr(workload, name, int(value))
    for method in callbacks:
        method(workload)


@lru_cache(maxsize=256)
def _roles(kind: type) -> tuple[list[Any], list[Any]]:
    methods = {name: value for base in kind.__mro__[::-1] for name, value in vars(base).items()}.values()
    roles = [(getattr(method, _ROLE, ""), method) for method in methods if type(method) is FunctionType]
    return [method for role, method in roles if role == "main"], [
        method for role, method in roles if role == "callback"
    ]


@lru_cache(maxsize=256)
def _global_names(code: CodeType) -> frozenset[str]:
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return own.union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _with_bare_names(method: Any, owner: Any) -> Any:
    """PyKokkos compiles this method to C++, where members, `printf` and `sqrt` need no prefix."""
    module, members, found = method.__globals__, getattr(owner, MEMBERS, ()), {}
    for name in _global_names(method.__code__):
        if name in members and name not in method.__builtins__:
            found[name] = bare_member(owner, name, module)
        elif name not in module and name not in method.__builtins__ and (name == "printf" or name in HOST_FUNCTIONS):
            found[name] = HOST_FUNCTIONS.get(name, printf)
    if not found:
        return method
    return FunctionType(method.__code__, module | found, method.__name__, method.__defaults__, method.__closure__)
