"""For the tests of functions that are composed of many different fused maps."""

import pytest

from granum.kernels.policy import SMALL
from granum.runtime.context import context
from granum.runtime.plan.formulas import BY_STAND_IN, Formula


def without_compiler(formula, points):
    return formula.when_large if points > SMALL and formula.when_large is BY_STAND_IN else formula.when_small


@pytest.fixture(autouse=True)
def few_compiles(monkeypatch, configure):
    """Below 4 ranks of a CPU, maps are interpreted. Shards, messages and written-out workunits are the real ones."""
    configure()
    if context().ranks < 4 and context().space.on_host:
        monkeypatch.setattr(Formula, "way", without_compiler)
