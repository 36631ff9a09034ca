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
    return None if window.is_recording() else _traced(base, view, _definitions_behind(base, view.size), {})


def _definitions_behind(base: Base, size: int) -> dict[Base, tuple[Any, list[Any]]]:
    """The operators and operands of results that are as they were made, from operands that are as they were read."""
    found: dict[Base, tuple[Any, list[Any]]] = {}
    if base.buffer is not None:
        return found
    bases, views, node = list(window.slots), list(window.views), window.node
    wanted, written = {base}, set()
    while wanted and node.parent is not None and len(found) < ORIGIN_OPERATIONS:
        target = bases[node.target_slot()]
        if node.kind is WRITE or node.kind is UPDATE:
            written.add(target.head())
        elif target in wanted:
            wanted.remove(target)
            (_, view), *operands = node.operands_among(bases, views, window.constants)
            if node.kind is DEFINE and view.size == size and not node.operator.functions:
                sources = [operand[0] for operand in operands if type(operand) is tuple]
                if not written or written.isdisjoint([each.head() for each in (target, *sources)]):
                    found[target] = node.operator, operands
                    wanted.update([source for source in sources if source.buffer is None])
        node = node.parent
    return found


def _traced(base: Base, view: View, definitions: dict[Base, Any], known: dict[Any, Origin]) -> Origin | None:
    head = base.head()
    if head.pinned or base.exposed or base.mirror is not None:
        return None
    if base not in definitions:
        return Origin(ref(base), head.version, view)
    if (base, view) not in known:
        operator, given = definitions[base]
        operands = [_traced(read[0], read[1], definitions, known) if type(read) is tuple else read for read in given]
        if None in operands:
            return None
        known[base, view] = Origin(ref(base), head.version, view, operator, tuple(operands))
    return known[base, view]


def are_equal(first: Any, second: Any) -> bool:
    """False where it cannot be shown."""
    if not (isinstance(first, Origin) and isinstance(second, Origin)):
        return first is not None and repr(first) == repr(second)  # as text, constants tell the two zeros apart
    if first.view != second.view:
        return False
    if first.base is second.base:
        return first.version == second.version
    same_operator = first.operator is not None and first.operator is second.operator
    return same_operator and all(map(are_equal, first.operands, second.operands))
