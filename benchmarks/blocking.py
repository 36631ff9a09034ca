"""Times stencil loops with temporal blocking and without, in turns, and checks that both give the same bits.

    python benchmarks/blocking.py
    mpirun -n 4 python benchmarks/blocking.py --workloads heat2d

A time is that of a loop with one wait at its end, over the count of steps; it is the best of the rounds.
"""

import argparse
import time

import granum
from granum.kernels.monitor import counters
from granum.kernels.settings import settings
from granum.runtime.context import context
from workloads import STENCILS, assign


class Loop:
    def __init__(self, name: str, scale: float, blocking: str) -> None:
        self.blocking, self.seconds = blocking, []
        self.state, self.step = STENCILS[name](granum, scale, assign)

    def run(self, steps: int) -> None:
        granum.sync()
        granum.comm.Barrier()
        settings().blocking = self.blocking  # as GRANUM_BLOCKING sets it
        context().set_limits()
        counters.peak_bytes, blocked = 0, counters.blocked
        held, messages, begin = context().space.pool.in_use, counters.messages, time.perf_counter()
        for _ in range(steps):
            self.state = self.step(*self.state)
        granum.sync()
        granum.comm.Barrier()
        self.seconds.append((time.perf_counter() - begin) / steps)
        self.messages = counters.messages - messages
        assert self.blocking != "off" or counters.blocked == blocked, "the plain loop was blocked too"
        self.growth = max(counters.peak_bytes - held, 0) / (self.state[0].nbytes / granum.comm.size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", nargs="+", default=list(STENCILS), choices=list(STENCILS))
    parser.add_argument("--scale", type=float, default=16 if settings().backend == "cuda" else 1)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    granum.print("| | ms a step, off | on | gain | messages, off | on | grids of extra memory, off | on |")
    granum.print("|---" * 8 + "|")
    for name in options.workloads:
        off, on = (Loop(name, options.scale, blocking) for blocking in ("off", "auto"))
        for loop in (off, on) * (1 + options.rounds):
            loop.run(options.steps)
        assert all(bool(granum.array_equal(*pair)) for pair in zip(off.state, on.state)), name
        slow, quick = (1e3 * min(loop.seconds[1:]) for loop in (off, on))
        counts = f"{off.messages} | {on.messages} | {off.growth:.2f} | {on.growth:.2f}"
        granum.print(f"| {name} | {slow:.2f} | {quick:.2f} | {slow / quick:.2f} | {counts} |")
        del off, on, loop
        granum.empty_cache()


if __name__ == "__main__":
    main()
