"""How pending arrays came about, to tell that two have the same values without computing either."""

from typing import Any
from weakref import ref

from ...comms.geometry.views import View
from ...kernels.policy import ORIGIN_OPERATIONS
from ..nodes import DEFINE, UPDATE, WRITE
from .bases import Base
from .window import window


class Origin:
    """A view of a base at one time. If that was pending, an `operator` makes it from other origins and constants.

    A base has one weak reference, which still tells it from others after its death, so liveness has no say.
    """

    def __init__(self, base: Base, view: View) -> None:
        self.base, self.version, self.view = ref(base), base.head().version, view
        self.operator: Any = None
        self.operands: list[Any] = []


def origin_of(base: Base, view: View) -> Origin | None:
    """None if its values may change unseen, or differ in the next call of a fused function."""
    return None if window.is_recording() else _traced(base, view, _definitions_behind(base, view.size), {})


def _definitions_behind(base: Base, size: int) -> dict[Base, tuple[Any, list[Any]]]:
    """The operators and operands of results that are as they were made, from operands that are as they were read."""
    found: dict[Base, tuple[Any, list[Any]]] = {}
    if base.buffer is not None:
        return found
    node, wanted, written = window.node, {base}, set()
    while wanted and node.parent is not None and len(found) < ORIGIN_OPERATIONS:
        target = window.bases[node.target_slot()]
        if node.kind is WRITE or node.kind is UPDATE:
            written.add(target.head())
        elif target in wanted:
            wanted.remove(target)
            operands = node.operands_among(window.bases, window.views, window.constants)
            view = operands[0][1]
            if node.kind is DEFINE and view.size == size and not node.operator.functions:
                touched = [operand[0] for operand in operands if type(operand) is tuple]
                if not written or written.isdisjoint([each.head() for each in touched]):
                    found[target] = node.operator, operands[1:]
                    wanted.update([source for source in touched[1:] if source.buffer is None])
        node = node.parent
    return found


def _traced(base: Base, view: View, definitions: dict[Base, Any], known: dict[Any, Origin]) -> Origin | None:
    if base.head().pinned or base.exposed or base.mirror is not None:
        return None
    if base not in definitions:
        return Origin(base, view)
    origin = known.get((base, view))
    if origin is None:
        origin = Origin(base, view)
        origin.operator, given = definitions[base]
        for operand in given:
            traced = _traced(operand[0], operand[1], definitions, known) if type(operand) is tuple else operand
            if traced is None:
                return None
            origin.operands.append(traced)
        known[base, view] = origin
    return origin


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
