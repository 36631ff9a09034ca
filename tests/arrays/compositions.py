"""For the tests of functions that are composed of many different fused maps."""

import pytest

from granum.runtime.context import context
from granum.runtime.plan.formulas import BY_KERNEL, THROUGH_NUMPY, Formula


@pytest.fixture(autouse=True)
def few_compiles(monkeypatch, configure):
    """Below 4 ranks of a CPU, maps are interpreted. Shards, messages and written-out workunits are the real ones."""
    configure()
    if context().ranks < 4 and context().space.on_host:
        monkeypatch.setattr(Formula, "way", lambda self, *_, **__: THROUGH_NUMPY if self._interpretable else BY_KERNEL)
