"""Where a gradient's tape listens in. While `tape` is None, as it is in most programs, none of this is called."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ContextDecorator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from ...comms.geometry.views import View
    from ...kernels.operations import Operator
    from .bases import Base
    from .scalars import Scalar


class Listener(Protocol):
    def note(self, kind: str, operator: Any, target: Base, view: View, operands: Sequence[Any], detail: Any) -> None:
        """A node is about to be recorded."""

    def note_unset(self, base: Base) -> None:
        """A new base, whose values are of no account."""

    def before_unseen_write(self, base: Base) -> None:
        """A base will change in a way that no node describes."""

    def follows(self, base: Base) -> bool:
        """Whether its values depend on what the gradient is taken for."""

    def check_read(self, base: Base) -> None:
        """Its values are about to be used outside the window. Raises if that would lose a part of the gradient."""

    def combine(self, operator: Operator, operands: Sequence[Scalar]) -> Scalar | None:
        """Arithmetic on scalars, if the tape follows any of them."""

    def element(self, base: Base, view: View) -> Scalar | None:
        """The value of a view without axes, unless it is to be read as usual."""

    def pause(self, change: int) -> None:
        """Counts the pauses that have begun and not ended."""


tape: Listener | None = None


def follows(base: Base | None) -> bool:
    return tape is not None and base is not None and tape.follows(base)


def before_unseen_write(base: Base) -> None:
    if tape is not None:
        tape.before_unseen_write(base)


class _Pause(ContextDecorator):
    """Around work that changes none of the program's arrays, and makes none that needs a gradient."""

    def __enter__(self) -> None:
        if tape is not None:
            tape.pause(1)

    def __exit__(self, *failure: object) -> None:
        if tape is not None:
            tape.pause(-1)


paused = _Pause()
