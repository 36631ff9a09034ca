"""For the tests of functions that are composed of many different fused maps."""

import pytest

from granum.runtime.context import context
from granum.runtime.plan import plans


@pytest.fixture(autouse=True)
def few_compiles(monkeypatch, configure):
    """Below 4 ranks, maps are interpreted. Shards, messages and written-out workunits are the real ones."""
    configure()
    if context().ranks < 4:
        monkeypatch.setattr(plans, "_first_small_sight", lambda ops: all(op.operator.interpretable for op in ops))
