"""Granum stops after all of the program's exit handlers, whenever those were registered, so that they can use it."""

import atexit
from collections.abc import Callable
from contextlib import ExitStack

_steps = ExitStack()


def at_shutdown(step: Callable[[], object]) -> None:
    """As with `atexit`, the step that is added last runs first."""
    _steps.callback(step)


class _LastHandler:
    """Python lets go of its exit handlers once it has called them all, and nothing else holds this one."""

    called = False  # a handler may also be dropped without a call, as in a worker that multiprocessing forks

    def __call__(self) -> None:
        self.called = True

    def __del__(self) -> None:
        if self.called:
            _steps.close()


atexit.register(_LastHandler())
