"""Checks, without a GPU, that streams and messages are ordered: of two uses of a buffer, one a write, one must
happen before the other. Work really runs in host order; the clocks say what a device would guarantee."""

import struct

import pytest

import granum
from granum.comms.job.failure import ending
from granum.comms.transport import by_mpi
from granum.comms.transport.nccl.sentry import Sentry
from granum.comms.transport.nccl.transport import NcclTransport
from granum.kernels.interpret import Interpreted
from granum.kernels.launch import Repeated
from granum.kernels.spaces.host import Stream
from granum.runtime.context import context
from granum.runtime.plan.formulas import THROUGH_NUMPY, Formula
from mock_nccl import MockNccl
from support import grid

pytestmark = [pytest.mark.ranks(2, 4), pytest.mark.backend("openmp")]


class Checker:
    """Vector clocks over the host and the streams. MPI uses its buffers on the host's clock, and NCCL on a stream's."""

    def __init__(self):
        self.clocks = {name: {} for name in ("host", "compute", "boundary", "copies")}
        self.uses, self.races, self.waits, self.dropped = [], [], set(), None

    def wait(self, waiter, other):
        self.waits.add((waiter, other))
        if (waiter, other) != self.dropped:
            self.join(waiter, other)

    def join(self, waiter, other):
        for name, time in self.clocks[other].items():
            self.clocks[waiter][name] = max(time, self.clocks[waiter].get(name, 0))

    def use(self, queue, reads=(), writes=()):
        self.join(queue, "host")
        clock = self.clocks[queue]
        clock[queue] = clock.get(queue, 0) + 1
        reads, writes = set(reads), set(writes)
        for other, time, other_reads, other_writes in self.uses:
            if clock.get(other, 0) < time and (writes & (other_reads | other_writes) or reads & other_writes):
                self.races.append((other, queue))
        self.uses.append((queue, clock[queue], reads, writes))


def words(address, nbytes):
    return range(address, address + nbytes, 8)


class WatchedStream(Stream):
    def __init__(self, real, checker):
        super().__init__(real.name, real.instance)
        self.checker = checker

    def follow(self, other):
        self.checker.wait(self.name, other.name)

    def finish(self):
        self.checker.wait("host", self.name)

    def copy(self, target, source, nbytes):
        self.checker.use(self.name, words(source, nbytes), words(target, nbytes))
        super().copy(target, source, nbytes)

    def call(self, work, identity):
        if work.func.__name__ == "exchange":
            sent, received = ([w for part in side for w in words(part.address, part.nbytes)] for side in work.args)
        else:
            sent = received = words(work.args[0], 8 * work.args[1])
        self.checker.use(self.name, sent, received)
        super().call(work, identity)


def elements(task, table, arrays):
    """The addresses that a task touches in some of its arrays, all of which hold 8-byte elements."""
    for array in arrays:
        entry, offset, strides = task.block.accesses[array]
        addresses = [struct.unpack_from("=q", table, 8 * entry)[0] + offset]
        for extent, stride in zip(task.block.shape, strides):
            addresses = [address + 8 * stride * k for address in addresses for k in range(extent)]
        yield from addresses


@pytest.fixture
def checker(monkeypatch, configure):
    configure(shard_min=0)
    granum.empty_cache()
    checker, space = Checker(), context().space
    for name in ("compute", "boundary", "copies"):
        monkeypatch.setattr(space, name, WatchedStream(getattr(space, name), checker))
    monkeypatch.setattr(space, "asynchronous", True)
    # Interpreted tasks take the same places in the schedule as launches, and know which elements they touch.
    monkeypatch.setattr(Formula, "way", lambda *_: THROUGH_NUMPY)
    monkeypatch.setattr(Formula, "prefers_kernel", lambda *_: False)

    def run(task, table, stream):
        written = [output[0] for output in (*task.body.stores, *task.body.reductions)]
        checker.use(stream.name, elements(task, table, task.body.loads()), elements(task, table, written))
        task._evaluate(table)

    def watch_mpi(owner, name, ports):
        real = getattr(owner, name)

        def watched(self, *arguments):
            real(self, *arguments) if name == "__init__" else None
            sent, received = ([w for p in side for w in words(p.wire.address, p.nbytes)] for side in ports(self))
            checker.use("host", sent, received)
            real(self) if name != "__init__" else None

        monkeypatch.setattr(owner, name, watched)

    def queue(launch, stream, *numbers, real=Repeated.queue):
        if len(numbers) > 5:  # it fills in a reduction's table
            _, _, table, seals, own, nbytes, *_ = numbers
            checker.use(stream.name, words(own, nbytes), words(table, seals - table))
        checker.use(stream.name, (), numbers[:1])  # the sentry's signs
        real(launch, stream, *numbers)

    monkeypatch.setattr(Interpreted, "run", run)
    monkeypatch.setattr(Repeated, "queue", queue)
    monkeypatch.setattr(Sentry, "_keep_watch", lambda _: None)  # this job's MPI allows no second thread
    for name in ("__init__", "land"):
        watch_mpi(by_mpi.MpiFlight, name, lambda flight: (flight._outgoing, flight._incoming))
    watch_mpi(by_mpi.MpiAllgather, "_send_round", lambda collective: ([collective.own], [collective.all]))
    yield checker
    granum.empty_cache()


def races_of(checker):
    checker.uses, checker.races = [], []
    u, v = grid(granum, 8, 8), grid(granum, 8, 8)
    for _ in range(3):
        v[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        v *= 0.5
        u[...] = v / (granum.roll(v, 1, 0) * v).sum()
        u += granum.roll(v, 1, 0)
    granum.empty_cache()
    return granum.comm.allreduce(len(checker.races))


@pytest.mark.parametrize("way", ["MPI", "staged", "NCCL"])
@pytest.mark.parametrize("overlap", ["on", "off"])
def test_the_schedule_has_no_race_and_needs_each_of_its_waits(checker, configure, monkeypatch, way, overlap):
    configure(overlap=overlap)
    job, space = context().job, context().space
    transport = by_mpi.MpiTransport(job, space, staged=way == "staged")
    if way == "NCCL":
        transport = NcclTransport(job, space, MockNccl(job.comm.Dup()))
        ending.before.remove(transport.stop)
    monkeypatch.setattr(context().network, "transport", transport)
    assert races_of(checker) == 0
    waits = sorted(checker.waits)
    assert ("boundary", "compute") in waits
    for wait in waits:
        checker.dropped = wait
        # Without overlap or staging, the host's wait for the packing already orders what follows.
        redundant = wait == ("compute", "boundary") and overlap == "off" and way == "MPI"
        redundant |= wait == ("host", "compute") and way == "NCCL"  # only `sync` waits
        assert (races_of(checker) == 0) == redundant, f"without the wait {wait}"
