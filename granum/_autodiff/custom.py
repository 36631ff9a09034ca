"""Steps whose gradient is not found from their operations: `custom_vjp` and `stop_gradient`."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from inspect import signature
from types import MethodType
from typing import Any

from .._core import handle, numbers
from .._core.array import ndarray
from .._core.convert import as_array
from .._core.rules import Call, Rule
from .._numpy.creation import copy, zeros
from ..runtime.graph import flush, record, taping
from ..runtime.graph.scalars import Scalar
from . import trees
from .tape import Tape
from .transforms import checked_cotangent, is_numeric

__all__ = ["custom_vjp", "stop_gradient"]


def _is_followed(leaf: Any) -> bool:
    return handle.is_followed(leaf) or (
        (handle.is_array(leaf) or handle.is_subclass(leaf)) and taping.follows(leaf._base)
    )


def _constant(leaf: Any) -> Any:
    if not isinstance(tape := taping.tape, Tape) or not _is_followed(leaf):
        return leaf.copy("K") if handle.is_array(leaf) else leaf
    if handle.is_scalar(leaf):
        with taping.paused:
            return numbers.ours(leaf._scalar.value())
    return handle.from_base(tape.enter_constant(leaf._base, leaf._view))


def _check_leaves(tree: Any, what: str) -> None:
    """Arrays within other objects would go unnoticed."""
    for leaf in trees.leaves(tree):
        if not (isinstance(leaf, str) or is_numeric(leaf)) or getattr(leaf, "dtype", None) == "O":
            raise TypeError(f"{what} arrays, numbers, or tuples, lists and dicts of them, not {type(leaf).__name__}")


def stop_gradient(x: Any) -> Any:
    """The present values of `x` as constants, through which no gradient goes. They may leave Granum.

    `x` is an array, a number, or tuples, lists and dicts of them. Arrays are copied, which fuses.
    """
    _check_leaves(x, "stop_gradient takes")
    return trees.mapped(_constant, x)


def opaque(tape: Tape, operands: Sequence[Any], results: Sequence[Any], pull: Callable[[Call], Any]) -> list[Any]:
    """Copies of results that were computed aside from these followed operands, with `pull` as their rule."""
    viewed = [(array._base, array._view) for array in map(as_array, operands)]
    with tape.aside():
        arrays = [as_array(result) for result in results]
        bases = [record.copy(array._base, array._view) for array in arrays]
    if any([handle.is_scalar(array) for array in arrays]):
        flush.flush()  # one rank alone may read it
    tape.enter_opaque(Rule(pull, {}), viewed, bases)
    return [
        handle.over_scalar(Scalar(base.dtype, base=base)) if handle.is_scalar(array) else handle.from_base(base)
        for array, base in zip(arrays, bases)
    ]


def _is_inexact(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", None)
    return is_numeric(leaf) and (isinstance(leaf, float | complex) if dtype is None else dtype.kind in "fc")


def _read_only(leaf: Any) -> Any:
    """A write to the copy of an argument would not reach the argument."""
    if not _is_followed(leaf):
        return leaf
    constant = _constant(leaf)
    if handle.is_array(constant):
        constant._writeable = False
    return constant


def _as_it_is_now(leaf: Any) -> Any:
    return leaf.copy("K") if is_numeric(leaf) and hasattr(leaf, "ndim") and leaf.ndim else leaf


class custom_vjp:
    """A function with a gradient of your own, as JAX's. Without a gradient it just runs.

    `defvjp(fwd, bwd)` gives the rule. `fwd` takes the function's arguments, and returns its result and whatever `bwd`
    needs. `bwd` takes that and the result's cotangent, and returns a tuple: a cotangent or None for each argument.
    Arguments in `nondiff_argnums` have no place in that tuple, and go to `bwd` first. Both may use any library.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        update_wrapper(self, fun)
        self._function, self._constants = fun, sorted(nondiff_argnums)
        self._name = getattr(fun, "__name__", "the function")
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Set the forward and the backward function."""
        self._rule = fwd, bwd

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else MethodType(self, owner)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        tape = taping.tape
        if not isinstance(tape, Tape) or not tape.is_taping():
            return self._function(*arguments, **options)
        bound = signature(self._function).bind(*arguments, **options)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"all parameters of {self._name} must be able to take their arguments by position")
        if not any(map(_is_followed, trees.leaves(bound.args))):
            with tape.aside():  # which refuses what it would have to follow, such as a closure's array
                return self._function(*bound.args)
        return self._taped(tape, bound.args)

    def _taped(self, tape: Tape, arguments: tuple[Any, ...]) -> Any:
        if self._rule is None:
            raise AttributeError(f"{self._name} has no rule yet: call its defvjp")
        forward, backward = self._rule
        varying = tuple([value for place, value in enumerate(arguments) if place not in self._constants])
        given = [
            value if k in self._constants else trees.mapped(_read_only, value) for k, value in enumerate(arguments)
        ]
        if any([_is_followed(leaf) for place in self._constants for leaf in trees.leaves(arguments[place])]):
            raise TypeError(f"an argument of {self._name} in nondiff_argnums depends on the differentiated one")
        with tape.aside():
            found = forward(*given)
            if not isinstance(found, tuple | list) or len(found) != 2:
                raise TypeError(f"the forward function of {self._name} must return its result and what is to be kept")
            _check_leaves(found[0], f"the result of {self._name} must be")
            result, kept = found[0], trees.mapped(_as_it_is_now, found[1])
            constants = trees.mapped(_as_it_is_now, [arguments[place] for place in self._constants])
        inputs, outputs = list(trees.leaves(varying)), list(trees.leaves(result))
        pull = partial(
            self._pull,
            partial(backward, *constants, kept),
            trees.mapped(_is_followed, varying),
            trees.mapped(_Form, result),
        )
        followed = iter(opaque(tape, list(filter(_is_followed, inputs)), list(filter(_is_inexact, outputs)), pull))
        return trees.rebuilt(result, [next(followed) if _is_inexact(leaf) else leaf for leaf in outputs])

    def _pull(self, backward: Callable[[Any], Any], followed: Any, forms: Any, call: Call) -> list[ndarray | None]:
        cotangents = iter(call.cotangents)
        given = trees.mapped(lambda form: form.filled(next(cotangents)) if form.is_inexact else None, forms)
        found = backward(given)
        what = f"what the backward function of {self._name} returns"
        if not isinstance(found, tuple | list):
            raise TypeError(f"{what} must be a tuple, with an item for each argument")
        own = [leaf for leaf, wanted in zip(trees.matching(followed, found, what), trees.leaves(followed)) if wanted]
        return [
            None if leaf is None else copy(checked_cotangent(leaf, form.shape, f"an item of {what}"))
            for leaf, form in zip(own, call.operands)
        ]


class _Form:
    """That of one result."""

    def __init__(self, leaf: Any) -> None:
        self.is_inexact = _is_inexact(leaf)
        self._shape, self._dtype = getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))

    def filled(self, cotangent: ndarray | None) -> Any:
        """What the backward function gets, and may write to."""
        array = zeros(self._shape, self._dtype) if cotangent is None else cotangent.copy()
        return array if array.ndim else array[()]
