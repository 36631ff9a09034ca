"""How Granum scales.

python benchmarks/scaling.py measure     the heat3d step on this node's cores
python benchmarks/scaling.py model       a model of that step and of a sum on many ranks, from the real planner
python benchmarks/scaling.py plan        time and memory of the planners for one rank of 4,096, without MPI
python benchmarks/scaling.py messages    a CG step's messages on 4, 16 and 64 ranks, as Open MPI counts them
python benchmarks/scaling.py start       calls to the shared cache at a warm start, as strace counts them
"""

import argparse
import gc
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from unittest.mock import patch

import numpy
from mpi4py import MPI

from granum.comms.geometry import margins, views
from granum.comms.geometry.boxes import boxes_of
from granum.comms.geometry.halos import Halos, Read
from granum.comms.geometry.layouts import balanced, seen_through
from granum.comms.geometry.messages import Flow, traffic
from granum.comms.job import gather
from granum.comms.transport import alltoall, by_mpi
from granum.kernels.settings import settings
from granum.kernels.workunits.filters import WRAP
from granum.runtime.algorithms import routing, sorting, summa
from granum.runtime.context import context
from run import copy_bandwidth

SIDE = 256  # of a core's cube, in weak scaling
# The model's machine: a rank's memory bandwidth, and its network's latency and bandwidth.
MEMORY, LATENCY, NETWORK = 20e9, 2e-6, 2e9
RANK, RANKS = 2080, 4096  # for which the planners are timed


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


def stencil(per_side: int) -> Halos:
    ranks, shape, centre = per_side**3, (SIDE * per_side,) * 3, [slice(1, -1)] * 3
    layout, whole = balanced(shape, ranks), views.whole(shape)
    sides = [[*centre[:k], side, *centre[k + 1 :]] for k in range(3) for side in (slice(None, -2), slice(2, None))]
    reads = [Read(0, layout, views.select(whole, index), 8) for index in (centre, *sides)]
    inner_rank = per_side**2 + per_side + 1
    halos = Halos(reads, reads[0].view.shape, seen_through(layout, reads[0].view), inner_rank, ranks)
    for read, cell in itertools.product(reads, halos.cells()):
        halos.locate(read, cell)
    return halos


def model() -> None:
    print("A model, not a measurement: efficiencies of a step, from the planner's messages and an assumed machine.")
    titles = "ranks | halos | KiB sent | overlapped | not overlapped | a sum's messages | us | overlapped, with a sum"
    print(f"| {titles} |\n" + "|---" * 8 + "|")
    for per_side in (2, 4, 8, 16):
        ranks, sends = per_side**3, stencil(per_side).sends
        sent = sum(message.nbytes for message in sends)
        alone, wire = 16 * SIDE**3 / MEMORY, len(sends) * LATENCY + sent / NETWORK
        packing = 3 * sent / MEMORY  # read, packed, and read again by the boundary
        turns = gather.rounds(0, ranks)
        summing = sum(LATENCY + 16 * len(turn.known) / NETWORK for turn in turns)  # a total and a fingerprint
        shares = [
            f"{alone / (busy + packing):.0%}" for busy in (max(alone, wire), alone + wire, max(alone, wire) + summing)
        ]
        row = ranks, len(sends), sent // 1024, *shares[:2], len(turns), f"{summing * 1e6:.0f}", shares[2]
        print(f"| {' | '.join(map(str, row))} |")


def plan_sort() -> None:
    """The splitters, from the samples of all ranks."""
    spots = sorting.sample_spots(balanced((RANKS << 20,), RANKS))
    sorting.choose_splitters(numpy.random.default_rng(0).random(spots.size), RANKS)


def plan_take() -> None:
    """The layout of the result and the route of each round, for a point from each rank. Kernels move the rest."""
    points = max(len(box[0]) for box in balanced((RANKS << 24,), RANKS).boxes.values())
    rounds = routing.in_rounds(range(points), routing.round_length(points, 32), lambda _: one_from_each())
    assert len(list(rounds)) == 8


def one_from_each() -> routing.Route:
    return routing.Route(numpy.arange(RANKS))


def plan_flows(flows: list[Flow], rounds: int = 1) -> None:
    for sending in (True, False):
        traffic(tuple(flows), rounds, sending, RANK, RANKS)


def plan_filter() -> None:
    """The patches and messages of a 3 x 3 x 3 filter that wraps."""
    shape, reach = (16 * SIDE,) * 3, (margins.Margin(1, 1, WRAP),) * 3
    layout = balanced(shape, RANKS)
    patches = [margins.needed(slab, shape, reach) for slab in margins.regions(layout, shape, reach, RANK)[1]]
    pieces = [boxes for patch in patches for boxes, _ in margins.unwrapped(patch, shape, RANK)]
    plan_flows([Flow(boxes_of(layout, shape), boxes, 8) for boxes in pieces])


def plan_matmul() -> None:
    """SUMMA's walk and the messages of all its steps, for 65,536 squared."""
    shape = (1 << 16,) * 2
    layout = balanced(shape, RANKS)
    for step in summa._plan(layout, layout, (shape, shape), shape).steps:
        plan_flows([Flow(boxes_of(layout, shape), boxes, 8) for boxes in step.fetched if boxes])


def plan_fft() -> None:
    """The transpose of 65,536 squared, in which a rank has a piece for every other."""
    shape = (1 << 16,) * 2
    rows, columns = (boxes_of(balanced(shape, RANKS, (axis,)), shape) for axis in (0, 1))
    plan_flows([Flow(rows, columns, 16)], rounds=8)


PLANNERS = {
    "stencil": lambda: stencil(16),
    "sort": plan_sort,
    "take": plan_take,
    "matmul": plan_matmul,
    "fft": plan_fft,
    "filter": plan_filter,
}


def plan_once(name: str, memory: bool) -> None:
    """The other ranks are imagined to be like this one."""
    job = SimpleNamespace(size=RANKS, meet=lambda _, number: [number] * RANKS)
    state = SimpleNamespace(rank=RANK, ranks=RANKS, job=job, space=context().space)
    with ExitStack() as imagining:
        for module in (summa, routing):
            imagining.enter_context(patch.object(module, "context", lambda: state))
        imagining.enter_context(patch.object(alltoall, "swap_counts", lambda _, counts: counts))
        one_from_each()  # loads its kernels
        gc.collect()  # or one that the imports have made due may fall into the timing
        if memory:
            tracemalloc.start()
        begin = time.process_time()
        PLANNERS[name]()
        print(tracemalloc.get_traced_memory()[1] / 2**20 if memory else (time.process_time() - begin) * 1e3)


def plan() -> None:
    def run(*arguments: str) -> float:  # in a new process, whose caches are empty
        return float(subprocess.check_output([sys.executable, __file__, "plan-once", "--name", *arguments]))

    print("| planner | ms | peak MiB |\n|---|---|---|")
    for name in PLANNERS:
        print(f"| {name} | {median(run(name) for _ in range(3)):.0f} | {run(name, '--memory'):.1f} |")


def show_persistent_sends() -> None:
    """Open MPI's monitoring does not see the start of a persistent request, so each becomes a plain send."""
    job, sends = context().job, {}

    class Noting(MPI.Intracomm):
        def Send_init(self, *arguments):
            request = super().Send_init(*arguments)
            sends[id(request)] = request, partial(self.Isend, *arguments)
            return request

    def start_all(requests):
        MPI.Prequest.Startall([request for request in requests if id(request) not in sends])
        MPI.Request.Waitall([sends[id(request)][1]() for request in requests if id(request) in sends])

    job.comm, job.meetings = Noting(job.comm), Noting(job.meetings)
    by_mpi.MPI = SimpleNamespace(Prequest=SimpleNamespace(Startall=start_all), Request=MPI.Request)


def cg_steps(steps: int) -> None:
    import granum as np

    show_persistent_sends()
    p = np.zeros((512, 512))
    p[1:-1, 1:-1] = 1
    x, r, q = np.zeros_like(p), p.copy(), np.zeros_like(p)
    norm = (r * r).sum()
    for _ in range(steps):
        q[1:-1, 1:-1] = 4 * p[1:-1, 1:-1] - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
        alpha = norm / (p * q).sum()
        x += alpha * p
        r -= alpha * q
        norm, old = (r * r).sum(), norm
        p[...] = r + norm / old * p
    np.sync()


def messages() -> None:
    def sent(ranks: int, steps: int) -> numpy.ndarray:
        with tempfile.TemporaryDirectory() as folder:
            options = {"enable": 2, "enable_output": 3, "filename": f"{folder}/rank"}
            environment = os.environ | {f"OMPI_MCA_pml_monitoring_{name}": str(v) for name, v in options.items()}
            command = [
                "mpirun",
                "--oversubscribe",
                "-n",
                str(ranks),
                sys.executable,
                __file__,
                "cg",
                "--steps",
                str(steps),
            ]
            subprocess.run(command, env=environment, check=True)
            # E marks the program's messages, and I those inside collectives.
            lines = [Path(folder, f"rank.{rank}.prof").read_text().splitlines() for rank in range(ranks)]
        return numpy.array([sum(int(row.split()[5]) for row in rows if row[:2] in ("E\t", "I\t")) for rows in lines])

    print("| ranks | messages a step, busiest rank |\n|---|---|")
    for ranks in (4, 16, 64):
        print(f"| {ranks} | {(sent(ranks, 52) - sent(ranks, 2)).max() / 50:.1f} |", flush=True)


def start() -> None:
    program = "import granum as np; u = np.ones((600, 600)); float((np.roll(u, 1, 0) + u).sum())"
    cache, environment = str(settings().cache_dir), os.environ | {"GRANUM_JIT": "always"}
    print("| ranks of the node | file calls to the cache, of all ranks |\n|---|---|")
    for ranks in (2, 4, 8):
        job = ["mpirun", "-n", str(ranks), sys.executable, "-c", program]
        subprocess.run(job, env=environment, check=True)
        with tempfile.NamedTemporaryFile("r") as log:
            tracer = ["strace", "-f", "-y", "-e", "trace=%file,%desc", "-o", log.name]
            subprocess.run([*tracer, *job], env=environment, check=True)
            # Each rank reads a link in TMPDIR, whose answer is a path in the cache.
            calls = sum(cache in line and not re.search(r"/origin|readlink resumed", line) for line in log)
            print(f"| {ranks} | {calls} |", flush=True)


COMMANDS = {
    "measure": measure,
    "model": model,
    "plan": plan,
    "messages": messages,
    "start": start,
    "step": lambda: step_time(options.side),
    "plan-once": lambda: plan_once(options.name, options.memory),
    "cg": lambda: cg_steps(options.steps),
}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("what", choices=COMMANDS)
parser.add_argument("--side", type=int, default=SIDE)
parser.add_argument("--steps", type=int, default=10)
parser.add_argument("--name", choices=PLANNERS)
parser.add_argument("--memory", action="store_true")
options = parser.parse_args()
COMMANDS[options.what]()
