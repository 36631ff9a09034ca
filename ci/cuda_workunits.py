"""For compile_cuda.py: the kernels of a functor, of deposits, of teams, of particles and around NCCL's calls."""

import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import Mock, patch

import granum as np
from granum import pk
from granum.comms.transport.nccl.transport import NcclTransport
from granum.kernels.build.modules import Kernel, ModuleCache
from granum.kernels.workunits import particles
from granum.runtime.algorithms import scratch
from granum.runtime.context import context

sys.path.append(str(Path(__file__).parent.parent / "examples"))
from lennard_jones import Liquid
from plasma import Plasma

OFFSETS = (-1, 0, 1)


@pk.classtype
class Mean:
    def __init__(self, total: float):
        self.total: float = total

    def add(self, term: float):
        self.total += term / 3


@pk.functor
class Model:
    def __init__(self):
        self.u, self.bins = pk.Halo(np.ones((4, 4)), 1, wrap=True), pk.Sum(np.zeros((4, 2), complex), wrap=True)
        self.rows, self.counts = pk.View([4, 4]), pk.View([4], pk.int32, trait=pk.Atomic)
        self.scale: float = 2

    @pk.workunit
    def tally(self, i, j, most: pk.Acc[float, pk.max]):
        mean = Mean(pk.rand(pk.double))
        for offset in OFFSETS:
            mean.add(self.u[i + offset, j] + self.u[(i + 1) % 4, j])
        self.bins[int(self.scale * mean.total)] += np.array([1j, OFFSETS[i % 3]])
        most = max(most, mean.total)

    @pk.workunit
    def in_teams(self, team):
        row = team.league_rank()

        def running(k, total, last_pass):
            total += self.rows[row, k]
            if last_pass:
                self.counts[int(total)] += 1

        pk.parallel_scan(pk.TeamThreadRange(team, 4), running)

    @pk.workunit
    def in_order(self, i, total, last_pass):
        total += self.rows[self.counts[i] % 4, 0]


def _programs() -> None:
    model = Model()
    pk.parallel_reduce(pk.MDRangePolicy([0, 0], [4, 4]), model.tally)
    pk.parallel_for(pk.TeamPolicy(4, pk.AUTO), model.in_teams)
    pk.parallel_scan(4, model.in_order)
    Liquid(2)
    plasma = Plasma(4, 8)
    plasma.step()
    plasma.x[0] = 4  # on the far edge, it is listed among those that may leave
    plasma.domain.move(plasma.x, plasma.v)
    plasma.domain.neighbours(plasma.x, plasma.v)
    scratch.run(particles.find_places, 1, scratch.scratch(1), scratch.scratch(1), 0, 1, 0)  # one rank has no use for it
    transport = NcclTransport(context().job, context().space, Mock())
    transport.allgather(8)
    transport.stop()


def _texts() -> list[tuple[str, str]]:
    loaded: set[Kernel] = set()
    load = ModuleCache.load

    def note(cache: ModuleCache, wanted: list[Kernel]) -> None:
        loaded.update(wanted := list(wanted))
        load(cache, wanted)

    with patch.object(ModuleCache, "load", note):
        _programs()
    users = {"tally", "in_teams", "in_order", "accelerate", "deposit", "push"}
    names = users | vars(particles.in_axes(2)).keys() | {"find_places", "take_rows", "put_rows"}
    names |= {"mark", "fill_in", "compare_seals"}
    if missing := names - {kernel.label for kernel in loaded}:
        raise RuntimeError(f"these workunits were never launched: {sorted(missing)}")
    return [(kernel.label, kernel.write()) for kernel in loaded if kernel.label in names]


def kernels() -> set[Kernel]:
    """They are found by another process, which keeps its plans for OpenMP out of this one's caches."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return {Kernel(label, "", cpp) for label, cpp in pool.submit(_texts).result()}
