"""`grad`, `value_and_grad` and `vjp`: run a function under a tape, and go back through that."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import wraps
from typing import Any, NamedTuple

import numpy

from .._core import handle, numbers
from .._core.array import ndarray
from .._core.convert import as_array, as_scalar
from .._core.small.shortcuts import surfaced
from .._numpy.creation import copy
from ..comms.geometry.layouts import Layout
from ..comms.geometry.views import View, whole
from ..kernels.errors import GradientError
from ..kernels.policy import everything_recorded
from ..runtime.context import context
from ..runtime.graph import flush, record, taping
from ..runtime.graph.bases import Base
from ..runtime.graph.scalars import Scalar
from . import trees
from .backward import Backward
from .checkpoints import go_back
from .entries import Read, Value
from .keeping import snapshot
from .tape import Tape

__all__ = ["grad", "value_and_grad", "vjp"]


class _Input(NamedTuple):
    value: Value
    view: View
    is_scalar: bool


def is_numeric(leaf: Any) -> bool:
    return handle.is_ours(leaf) or isinstance(leaf, int | float | complex | numpy.number | numpy.bool | numpy.ndarray)


def checked_cotangent(given: Any, shape: tuple[int, ...], what: str) -> ndarray:
    array = as_array(given)
    if array.shape != shape:
        raise ValueError(f"{what} has the shape {array.shape}, where {shape} is expected")
    return array if array.dtype.kind in "fc" else array.astype(float)


@contextmanager
def _listening(tape: Tape | None) -> Iterator[None]:
    context()
    outer, taping.tape = taping.tape, tape
    try:
        with everything_recorded(taping=True):
            yield
    finally:
        taping.tape = outer


def _refuse_nesting() -> None:
    flush.forbid_replay("take a gradient")
    if taping.tape is not None:
        raise GradientError(
            "a gradient is already being taken, and Granum takes one at a time: for the product of a Hessian with a "
            "vector, use the difference of two gradients"
        )


def _known(leaf: Any) -> Any:
    """A scalar as a real number."""
    return numbers.ours(leaf._scalar.value()) if handle.is_scalar(leaf) else leaf


class Pullback:
    """Runs a function, and has its `result` and `aux`. A call turns the result's cotangents into the inputs'."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Any], has_aux: bool, memory: int | None) -> None:
        self._tape, self._inputs = Tape(memory), list[_Input]()
        self._structure = trees.mapped(lambda _: 0, tuple(inputs))
        with closing(self._tape), _listening(self._tape):
            found, aux = function(*trees.mapped(self._watched, tuple(inputs))), None
            if has_aux:
                if not isinstance(found, tuple | list) or len(found) != 2:
                    raise TypeError("with has_aux, the function must return a pair: its value, and anything else")
                found, aux = found
            self._outputs = [self._output(leaf) for leaf in trees.leaves(found)]
        self.result, self.aux = found, aux
        self._shape = trees.mapped(lambda _: 0, found)
        self._versions: dict[Value, int] = {}

    def _watched(self, leaf: Any) -> Any:
        """The function gets a copy, so it may write to it, and the array is a constant wherever else it appears."""
        array = as_array(leaf) if is_numeric(leaf) else None
        if array is None or array.dtype.kind not in "fc":
            kind = type(leaf).__name__ if array is None else array.dtype
            raise TypeError(f"a gradient is taken with respect to real or complex numbers, not {kind}")
        with taping.paused:
            own = copy(array)
            base, is_scalar = own._base, handle.is_scalar(array)
            if is_scalar:
                record.compute(base)
        self._inputs.append(_Input(self._tape.watch(base), own._view, is_scalar))
        return handle.over_scalar(Scalar(base.dtype, base=base)) if is_scalar else own

    def _output(self, leaf: Any) -> Read:
        if not is_numeric(leaf):
            raise TypeError(f"the function must return arrays or numbers, not {type(leaf).__name__}")
        array = as_array(leaf)
        return self._tape.read(array._base, array._view)

    def outlast_function(self, copies: bool = False) -> None:
        """The program goes on, and may change what the tape keeps. That is then an error, unless it has `copies`."""
        keeper = self._tape.keeper
        for value in [*keeper.fixed, *keeper.kept]:
            assert value.base is not None
            value.base = snapshot(value.base) if copies else value.base
            self._versions[value] = value.base.version

    def _check_unchanged(self) -> None:
        for value, version in self._versions.items():
            if value.base is not None and (value.base.version != version or value.base.exposed):
                raise GradientError(
                    f"an array of shape {value.shape} that the function used has been changed or shared since it ran: "
                    "call the function that vjp returns before that, or have the function work on a copy"
                )

    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        _refuse_nesting()
        self._check_unchanged()
        backward = Backward(self._tape)
        with _listening(None), numpy.errstate(all="ignore"):  # rules compute slopes that they then leave out
            try:
                for output, given in zip(self._outputs, trees.matching(self._shape, cotangent, "the cotangent")):
                    if given is not None:
                        array = checked_cotangent(given, output.view.shape, "a cotangent")
                        if output.value.active and array.size:
                            backward.add(output.value, output.view, array)
                go_back(self._tape, backward.walk)
                found = [self._gradient(backward, each) for each in self._inputs]
            finally:
                self._tape.keeper.drop_all()
            flush.flush("a gradient is complete")
        return trees.rebuilt(self._structure, map(_known, found))  # type: ignore[no-any-return]

    @staticmethod
    def _gradient(backward: Backward, given: _Input) -> Any:
        base, own = backward.cotangents.array(given.value), given.value.base
        layout: Layout | None = own.layout if isinstance(own, Base) and base.shape else None
        array = handle.over(record.copy(base, whole(base.shape), layout), given.view)
        return as_scalar(array) if given.is_scalar else array

    def surface(self) -> None:
        """Scalars among the results become numbers."""
        flush.flush("a gradient is complete")
        self.result, self.aux = trees.mapped(_known, self.result), surfaced(trees.mapped(_known, self.aux))


def _checked_memory(memory: int | None) -> int | None:
    if memory is not None and not memory > 0:
        raise ValueError(f"memory must be a positive count of bytes, not {memory!r}")
    return None if memory is None else int(min(memory, 1 << 62))


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False, memory: int | None = None) -> tuple[Any, ...]:
    """Run `fun(*primals)`. Returns its result, and a function from a cotangent of that to those of the primals.

    With `has_aux`, `fun` returns a pair, whose second item is returned last. See `value_and_grad` for `memory`.
    """
    _refuse_nesting()
    pullback = Pullback(fun, primals, has_aux, _checked_memory(memory))
    pullback.surface()
    pullback.outlast_function()
    result = trees.mapped(lambda leaf: leaf.copy("K") if handle.is_array(leaf) else leaf, pullback.result)
    aux, pullback.result, pullback.aux = pullback.aux, None, None
    return (result, pullback, aux) if has_aux else (result, pullback)


def value_and_grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, memory: int | None = None
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives the real number that `fun` returns, and its gradient by the arguments `argnums`.

    Those are arrays, numbers, or tuples, lists and dicts of them. `fun` is ordinary Python, and runs once. With
    `has_aux` it returns a pair, whose second item is passed on. The values that the gradient needs take about `memory`
    bytes on each rank; past that, they are computed again from checkpoints.
    """
    if not callable(fun):
        raise TypeError(f"expected a function to differentiate, not {type(fun).__name__}")
    several, budget = isinstance(argnums, Sequence), _checked_memory(memory)
    numbered = [operator.index(number) for number in (argnums if isinstance(argnums, Sequence) else [argnums])]

    @wraps(fun)
    def with_gradient(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        _refuse_nesting()
        if not all([-len(arguments) <= number < len(arguments) for number in numbered]):
            raise TypeError(f"argnums is {argnums}, but the call has {len(arguments)} positional arguments")
        places = [number % len(arguments) for number in numbered]
        if len(set(places)) < len(places):
            raise ValueError(f"argnums names an argument twice: {argnums}")

        def of_inputs(*inputs: Any) -> Any:
            chosen = dict(zip(places, inputs))
            return fun(*[chosen.get(place, given) for place, given in enumerate(arguments)], **options)

        pullback = Pullback(of_inputs, [arguments[place] for place in places], has_aux, budget)
        result = as_array(pullback.result) if is_numeric(pullback.result) else None
        if result is None or result.ndim or result.dtype.kind != "f":
            found = type(pullback.result).__name__ if result is None else f"{result.dtype} of shape {result.shape}"
            raise TypeError(f"grad needs a function that returns one real number, not {found}: see granum.vjp")
        gradients = pullback(result.dtype.type(1))
        pullback.surface()
        value = (pullback.result, pullback.aux) if has_aux else pullback.result
        return value, gradients if several else gradients[0]

    return with_gradient


def grad(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, memory: int | None = None
) -> Callable[..., Any]:
    """As `value_and_grad`, without the value. With `has_aux`, the function gives the gradient and the second item."""
    with_value = value_and_grad(fun, argnums, has_aux, memory=memory)

    @wraps(fun)
    def gradient(*arguments: Any, **options: Any) -> Any:
        value, found = with_value(*arguments, **options)
        return (found, value[1]) if has_aux else found

    return gradient
