"""Times heat steps under mpirun, for comparing GRANUM_OVERLAP and GRANUM_GPU_DIRECT, and checks the steady state.

mpirun -n 2 python benchmarks/exchange.py --shape 4096 4096
mpirun -n 4 python benchmarks/exchange.py --shape 64 64 --steps 100000 --moving
"""

import argparse
import resource
import time

import granum as np
from granum.runtime.context import context

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--shape", type=int, nargs=2, default=[4096, 4096])
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--moving", action="store_true", help="also copy a block whose place changes with each step")
options = parser.parse_args()
rows, columns = options.shape
grids = [np.sin(np.arange(float(rows)))[:, None] + np.cos(np.arange(float(columns))) for _ in range(2)]


def run(steps: range) -> None:
    for step in steps:
        u, v = grids
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        if options.moving:
            i, j = step % (rows - 3), step // (rows - 3) % (columns - 3)
            v[i : i + 3, j : j + 3] = u[::-1][i : i + 3, j : j + 3]
        grids.reverse()
        np.sync()
    np.comm.Barrier()


def holdings() -> tuple[int, int]:
    """The largest resident memory, in KiB, and the count of open channels, of any rank."""
    own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, context().network.count_open()
    memory, requests = zip(*np.comm.allgather(own))
    return max(memory), max(requests)


warm_up = max(options.steps // 10, 3)
run(range(warm_up))
held, before, begin = holdings(), np.stats(), time.perf_counter()
run(range(warm_up, warm_up + options.steps))
seconds, after, held_at_end = time.perf_counter() - begin, np.stats(), holdings()
np.print(f"{seconds / options.steps * 1e3:.3f} ms a step; checksum {np.sum(grids[0] ** 2):.12e}")
np.print("growth on rank 0:", {name: after[name] - before[name] for name in after})
np.print("(KiB resident, open channels) after the warm-up and at the end:", held, held_at_end)
