"""Builds the written-out workunits for the usual dtypes as one module, so that a GPU's first jobs find them."""

import sys

from .._core.control import sync
from .._numpy.creation import arange
from ..kernels.build.stand_ins import DeviceModules
from ..random import default_rng
from ..runtime.context import context

_SIDE = 600


def _use_them() -> None:
    generator = default_rng(0)
    places = generator.integers(_SIDE, size=_SIDE)
    drawn = generator.random((_SIDE, _SIDE)), generator.standard_normal((_SIDE, _SIDE), "f4")
    for grid in (*drawn, arange(_SIDE * _SIDE).reshape(_SIDE, _SIDE)):
        line = grid.reshape(-1)
        results = [grid.cumsum(0), grid.cumsum(1), line.cumsum(), grid[places], grid[:, places], line[places]]
        results += [line[line > 0].copy(), *line.nonzero(), grid.T.copy()]
        grid[1:, 1:] = grid[:-1, :-1]  # on several ranks, this packs halos
        grid[places], line[places] = grid[0], 0
        sync()


def build_workunits() -> None:
    """On a CPU each compiles in a fraction of a second, so none is built ahead."""
    modules = context().space.modules
    if isinstance(modules, DeviceModules):
        modules.warm = sys.maxsize
        _use_them()
        modules.build(modules.standing_in.values())
