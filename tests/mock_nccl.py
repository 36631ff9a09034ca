"""NCCL's calls for host memory, so that its transport runs without a GPU. `-p mock_nccl` installs them.

A call blocks its thread as CUDA may, where Granum cannot look. Calls that do not pair up never end.
"""

import sys
import time
from types import SimpleNamespace

import mpi4py

if "granum" not in sys.modules:
    mpi4py.rc.thread_level = "multiple"

import numpy
from mpi4py import MPI


def _await(requests, statuses=None):
    while not MPI.Request.Testall(requests, statuses):
        time.sleep(2e-5)


def _hang_unless(matched):
    while not matched:
        time.sleep(1)


class MockNccl:
    suits_graphs, release, calls = True, "as a mock", 0

    def __init__(self, comm):
        self.comm = comm

    def new_token(self):
        return b"token"

    def connect(self, token, rank, ranks):
        assert (token, rank, ranks) == (b"token", self.comm.rank, self.comm.size)

    def exchange(self, sent, received, stream):
        MockNccl.calls += 1
        sends = [self.comm.Isend(MPI.buffer.fromaddress(address, nbytes), peer) for peer, address, nbytes in sent]
        for peer, address, nbytes in received:
            while (message := self.comm.Improbe(peer, status=(status := MPI.Status()))) is None:
                time.sleep(2e-5)
            _hang_unless(status.Get_count() == nbytes)
            _await([message.Irecv(MPI.buffer.fromaddress(address, nbytes))])
        _await(sends)

    def _meet(self, *call):
        MockNccl.calls += 1
        own, calls = numpy.array(call), numpy.empty((self.comm.size, len(call)), int)
        _await([self.comm.Iallgather(own, calls)])
        _hang_unless((calls == own).all())

    def add_words(self, address, count, stream):
        self._meet(count, -1)
        _await([self.comm.Iallreduce(MPI.IN_PLACE, [MPI.buffer.fromaddress(address, 8 * count), MPI.UINT64_T])])

    def broadcast(self, address, nbytes, root, stream):
        self._meet(nbytes, root)
        _await([self.comm.Ibcast(MPI.buffer.fromaddress(address, nbytes), root)])

    def failure(self):
        return ""

    def abort(self):
        pass


def install(mock=MockNccl):
    """Before the first array."""
    from granum.comms.job.lockstep import history
    from granum.comms.transport import choice
    from granum.comms.transport.nccl import transport
    from granum.runtime.context import context

    def choose(job, space, setting):
        comm = job.comm.Dup()
        choice.Nccl = lambda: mock(comm)
        return choice._nccl(job, space, insist=True)

    def check_at_once():
        """On the host a result is read without a wait."""
        history.agreed()
        context().network.transport.sentry.check()

    choice.choose, transport.history = choose, SimpleNamespace(seal=history.seal, agreed=check_at_once)


def pytest_configure():
    install()
