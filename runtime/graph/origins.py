"""How pending arrays came about, to tell that two have the same values without computing either."""

from typing import Any, NamedTuple
from weakref import ref

from ...comms.geometry.views import View
from ...kernels.policy import ORIGIN_OPERATIONS
from ..nodes import DEFINE, UPDATE, WRITE
from .bases import Base
from .window import window


class Origin(NamedTuple):
    """A view of a base at one time. If that was pending, an `operator` makes it from other origins and constants.

    A base has one weak reference, which still tells it from others after its death, so liveness has no say.
    """

    base: "ref[Base]"
    version: int
    view: View
    operator: Any = None
    operands: tuple[Any, ...] = ()


def origin_of(base: Base, view: View) -> Origin | None:
    """None if its values may change unseen, or differ in the next call of a fused function."""
    return None if window.is_recording() else _traced(base, view, _last_definitions(view.size), {})


def _last_definitions(size: int) -> dict[Base, tuple[Any, list[Any]]]:
    """The operators and operands of results that are as they were made, from operands that are as they were read."""
    bases, views, node = list(window.slots), list(window.views), window.node
    found: dict[Base, tuple[Any, list[Any]]] = {}
    written: set[Base] = set()
    while node.parent is not None and len(found) < ORIGIN_OPERATIONS:
        (target, view), *operands = node.operands_among(bases, views, window.constants)
        if node.kind in (WRITE, UPDATE):
            written.add(target.head())
        elif node.kind == DEFINE and view.size == size and not node.operator.functions:
            heads = [target.head(), *[operand[0].head() for operand in operands if type(operand) is tuple]]
            if written.isdisjoint(heads):
                found[target] = node.operator, operands
        node = node.parent
    return found


def _traced(base: Base, view: View, definitions: dict[Base, Any], known: dict[Any, Origin]) -> Origin | None:
    if base.head().pinned or base.exposed or base.mirror is not None:
        return None
    if (base, view) not in known:
        operator, given = definitions.get(base, (None, ()))
        # As text, constants tell the two zeros apart.
        operands = [
            _traced(read[0], read[1], definitions, known) if type(read) is tuple else repr(read) for read in given
        ]
        if None in operands:
            return None
        known[base, view] = Origin(ref(base), base.head().version, view, operator, tuple(operands))
    return known[base, view]


def are_equal(first: Origin | str | None, second: Origin | str | None) -> bool:
    """False where it cannot be shown."""
    if not (isinstance(first, Origin) and isinstance(second, Origin)):
        return isinstance(first, str) and first == second
    if first.view != second.view:
        return False
    if first.base is second.base:
        return first.version == second.version
    same_operator = first.operator is not None and first.operator is second.operator
    return same_operator and all(map(are_equal, first.operands, second.operands))
