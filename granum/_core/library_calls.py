"""Makes one node of a function on arrays that needs computed operands."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from ..kernels.policy import checks_at_once
from ..runtime.graph import agreement, flush, record, taping
from ..runtime.graph.bases import Base
from ..runtime.graph.calls import LIBRARY, Algorithm
from ..runtime.graph.calls import Result as Result
from .array import ndarray
from .convert import as_array, as_scalar
from .handle import from_base

Function = TypeVar("Function", bound=Callable[..., Any])
Results = Callable[..., Result | Sequence[Result]]


def like_first(array: ndarray, *_: Any) -> Result:
    return Result(array.shape, array.dtype)


def _own_base(value: Any) -> Base:
    """A result must not share memory with an operand, which the node only borrows."""
    array = as_array(value)
    base, view = array._base, array._view
    return base if view.whole and not base.head().pinned and base.mirror is None else record.copy(base, view)


def _array(base: Base) -> ndarray:
    return from_base(base) if base.shape else as_scalar(from_base(base))


def library_call(results: Results, can_fail: bool = False) -> Callable[[Function], Function]:
    """The function takes arrays, then plain values, and returns a new array or several. `results` takes the same
    arguments, and gives their shapes and dtypes.

    One that `can_fail` on its values runs at once, so that the error is raised on its line, except under `fuse`.
    """

    def decorate(function: Function) -> Function:
        @wraps(function)
        def run(*given: Any) -> list[Base]:
            *operands, arguments = given
            found = function(*[ndarray(base, view) for base, view in operands], *arguments)
            return [_own_base(part) for part in (found if isinstance(found, list | tuple) else [found])]

        algorithm = Algorithm(LIBRARY, run, can_fail)

        @wraps(function)
        def recorded(*given: Any) -> Any:
            operands = [(value._base, value._view) for value in given if type(value) is ndarray]
            at_once = can_fail and checks_at_once()
            if at_once and taping.tape is None:
                for base, _ in operands:
                    record.compute(base)
                agreement.run_on([base for base, _ in operands], given[len(operands) :])
                return function(*given)
            forms = results(*given)
            bases = algorithm.record(operands, [forms] if type(forms) is Result else forms, given[len(operands) :])  # type: ignore[arg-type]
            if at_once:
                flush.flush("a call may fail")
            return _array(bases[0]) if type(forms) is Result else [_array(base) for base in bases]

        vars(recorded)["algorithm"] = algorithm  # for the rules of its gradient
        return cast(Function, recorded)

    return decorate
