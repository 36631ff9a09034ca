"""Arrays that read the memory of another base: reshapes, diagonals, and the parts of complex numbers.

On the tape each is a base of its own. `DERIVE` makes it from its source, and `STORE` passes on a write through it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._core.array import ndarray
from .._core.elementwise import apply
from .._core.handle import from_base, over
from .._core.namespace import public
from .._core.rules import Call, rule
from ..comms.geometry.views import Shape, View, whole
from ..runtime.algorithms import reshape
from ..runtime.graph import record
from ..runtime.graph.bases import Base, Viewed
from ..runtime.graph.calls import REDISTRIBUTE, Algorithm


class Form(NamedTuple):
    """`read` gives the alias's elements in their order, and `write` stores such values. Cotangents take the same ways,
    and for `parts` are conjugated too."""

    read: Callable[[ndarray], Any]
    write: Callable[[ndarray, Any], None]
    parts: bool = False


def _write_all(source: ndarray, values: ndarray) -> None:
    source[...] = values.reshape(source.shape)


def _write_diagonal(source: ndarray, values: ndarray) -> None:
    places = public.arange(source.shape[-1])
    source[..., places, places] = values


def _write_parts(source: ndarray, values: ndarray) -> None:
    pairs = values.reshape(*source.shape, 2)
    source[...] = apply("make_complex", pairs[..., 0], pairs[..., 1])


_ALL = Form(lambda source: source, _write_all)
_DIAGONAL = Form(lambda source: public.diagonal(source, 0, -2, -1), _write_diagonal)
_PARTS = Form(lambda source: public.stack([apply("real", source), apply("imag", source)], -1), _write_parts, True)


class Origin(NamedTuple):
    source: Base
    view: View
    form: Form


def is_understood(base: Base) -> bool:
    """False for a reading of bytes as another dtype."""
    while base.family is not None:
        source = origin_of(base).source
        are_parts = source.dtype.kind == "c" and base.dtype.char == source.dtype.char.lower()
        if base.dtype != source.dtype and not are_parts:
            return False
        base = source
    return True


def origin_of(base: Base) -> Origin:
    if base.parent is not None:
        return Origin(base.parent, whole(base.parent.shape), _ALL if base.dtype == base.parent.dtype else _PARTS)
    assert base.mirror is not None
    return Origin(base.mirror.source, base.mirror.view, _DIAGONAL if reshape.is_diagonal(base.mirror) else _ALL)


def differ(first: Base, second: Base) -> bool:
    one, other = from_base(first), from_base(second)
    return bool(((one != other) & ((one == one) | (other == other))).any())


def _derive(source: Viewed, form: Form, shape: Shape) -> Base:
    values = form.read(over(*source)).reshape(shape)
    return record.copy(values._base, values._view)


def _store(source: Viewed, alias: Viewed, form: Form) -> None:
    form.write(over(*source), over(*alias))


DERIVE, STORE = Algorithm(REDISTRIBUTE, _derive), Algorithm(REDISTRIBUTE, _store)


def _spread(form: Form, call: Call) -> list[Any]:
    if form is _ALL:
        return [call.cotangent.reshape(call.operands[0].shape)]
    source = public.zeros(*call.operands[0])
    form.write(source, call.cotangent)
    return [source.conj() if form.parts else source]


rule(DERIVE, {0: ()})(lambda call: _spread(call.arguments[0], call))
rule(reshape.RESHAPE, {0: ()})(lambda call: _spread(_ALL, call))
rule(reshape.DIAGONAL, {0: ()})(lambda call: _spread(_DIAGONAL, call))


@rule(STORE, {0: ()})
def _take_back(call: Call) -> list[Any]:
    (form,), source = call.arguments, call.cotangent
    values = form.read(source.conj() if form.parts else source).copy()
    form.write(source, public.zeros_like(values))
    return [values.reshape(call.operands[0].shape)]
