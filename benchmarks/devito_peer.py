"""heat2d and heat3d in Devito, beside Granum, on a CPU: 64 steps with one wait at the end, the best of three.

pip install devito; DEVITO_LANGUAGE=openmp DEVITO_LOGGING=ERROR python benchmarks/devito_peer.py
"""

import time

import devito
import numpy

import granum
from workloads import STENCILS, assign

STEPS = 64


def best(loop):
    times = []
    for _ in range(4):
        begin = time.perf_counter()
        loop()
        times.append(time.perf_counter() - begin)
    return 1e3 * min(times[1:]) / STEPS


def in_devito(name, grids):
    grid = devito.Grid(grids[0].shape, dtype=numpy.float64)
    u = devito.TimeFunction(name="u", grid=grid, space_order=2)
    u.data[0], u.data[1] = grids
    around = sum(u.subs(axis, axis + side * axis.spacing) for axis in grid.dimensions for side in (-1, 1))
    new = 0.25 * around if name == "heat2d" else u + 0.1 * (around - 6.0 * u)
    operator = devito.Operator(devito.Eq(u.forward, new, subdomain=grid.interior))
    return best(lambda: operator.apply(time_m=0, time_M=STEPS - 1)), u.data[0]


def in_granum(state, step):
    def loop():
        grids = state
        for _ in range(STEPS):
            grids = step(*grids)
        granum.sync()

    return best(loop), state[0].to_numpy()


for name in ("heat2d", "heat3d"):
    state, step = STENCILS[name](granum, 1, assign)
    theirs, expected = in_devito(name, [grid.to_numpy() for grid in state])
    ours, result = in_granum(state, step)
    numpy.testing.assert_allclose(result, expected, rtol=1e-6)
    print(f"{name}: Devito {theirs:.2f} ms a step, Granum {ours:.2f}")
