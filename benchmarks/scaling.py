"""Scaling of the heat3d step: measured on this node's cores, and modelled for many ranks with the real planner.

python benchmarks/scaling.py measure
python benchmarks/scaling.py model
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from statistics import median

from granum.comms.geometry import views
from granum.comms.geometry.halos import Halos, Read
from granum.comms.geometry.layouts import balanced, seen_through
from run import copy_bandwidth

SIDE = 256  # of a core's cube, in weak scaling
# The model's machine: a rank's memory bandwidth, and its network's latency and bandwidth.
MEMORY, LATENCY, NETWORK = 20e9, 2e-6, 2e9


def step_time(side: int) -> None:
    import granum as np

    u, v, times = np.ones((side,) * 3), np.ones((side,) * 3), []
    m, lo, hi = slice(1, -1), slice(None, -2), slice(2, None)
    for _ in range(14):
        begin = time.perf_counter()
        around = u[lo, m, m] + u[hi, m, m] + u[m, lo, m] + u[m, hi, m] + u[m, m, lo] + u[m, m, hi]
        v[m, m, m] = u[m, m, m] + 0.1 * (around - 6.0 * u[m, m, m])
        u, v, around = v, u, None
        np.sync()
        np.comm.Barrier()
        times.append(time.perf_counter() - begin)
    assert u.sum() == side**3
    np.print(median(times[3:]) * 1e3)


def measure() -> None:
    def run(side: int, ranks: int, threads: int) -> str:
        command = ["mpirun", "-n", str(ranks), sys.executable, __file__, "step", "--side", str(side)]
        environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
        return f"{float(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout):.1f}"

    print("| cores | strong, threads | strong, ranks | weak, threads | weak, ranks | copy, GB/s |\n" + "|---" * 6 + "|")
    for cores in (n for n in (1, 2, 4, 8, 16) if n <= len(os.sched_getaffinity(0))):
        sides = 2 * SIDE, round(SIDE * cores ** (1 / 3))
        times = " | ".join(run(side, *split) for side in sides for split in ((1, cores), (cores, 1)))
        print(f"| {cores} | {times} | {copy_bandwidth(cores) / 1e9:.0f} |")


def model() -> None:
    print("| ranks | messages | KiB sent | ms to plan | efficiency, overlapped | not overlapped |\n" + "|---" * 6 + "|")
    for per_side in (2, 4, 8, 16):
        ranks, shape, centre = per_side**3, (SIDE * per_side,) * 3, [slice(1, -1)] * 3
        begin = time.perf_counter()
        layout, whole = balanced(shape, ranks), views.whole(shape)
        sides = [[*centre[:k], side, *centre[k + 1 :]] for k in range(3) for side in (slice(None, -2), slice(2, None))]
        reads = [Read(0, layout, views.select(whole, index), 8) for index in (centre, *sides)]
        inner_rank = per_side**2 + per_side + 1
        halos = Halos(reads, reads[0].view.shape, seen_through(layout, reads[0].view), inner_rank, ranks)
        for read, cell in itertools.product(reads, halos.cells()):
            halos.place(read, cell)
        planning = time.perf_counter() - begin
        sent = sum(message.nbytes for message in halos.sends)
        alone, wire = 16 * SIDE**3 / MEMORY, len(halos.sends) * LATENCY + sent / NETWORK
        packing = 3 * sent / MEMORY  # read, packed, and read again by the boundary
        shares = (f"{alone / (busy + packing):.0%}" for busy in (max(alone, wire), alone + wire))
        print(f"| {ranks} | {len(halos.sends)} | {sent // 1024} | {planning * 1e3:.0f} | {' | '.join(shares)} |")


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("what", choices=["measure", "model", "step"])
parser.add_argument("--side", type=int, default=SIDE)
options = parser.parse_args()
{"measure": measure, "model": model, "step": lambda: step_time(options.side)}[options.what]()
