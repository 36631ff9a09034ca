"""The transport's collectives, in each of the ways that memory can take."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import numpy
import pytest

import granum
from granum.comms.transport import collectives, files, gpu_direct
from granum.comms.transport.by_mpi import MpiTransport
from granum.comms.transport.channels import Network
from granum.runtime.context import context
from support import check, counting, grid

pytestmark = pytest.mark.ranks(2, 3, 4)
BYTE = numpy.dtype("u1")


@pytest.mark.parametrize("way", ["as it is", "staged", "as on a device"])
def test_partial_results_reach_all_ranks_without_new_requests(way):
    state = context()
    space, transport = state.space, state.network.transport
    if way != "as it is":
        transport = MpiTransport(state.job, space, staged=way == "staged" or not space.on_host)
        transport.on_host = transport.staged
    network, own = Network(transport), space.pool.take(3)
    network.allgather("a test", own, 3)
    with counting() as grown:
        for turn in range(3):
            space.from_host(space.array(own.address, BYTE, (3,)), numpy.arange(3) + 3 * state.rank + turn)
            everyone = space.array(network.allgather("a test", own, 3).address, BYTE, (3 * state.ranks,))
            assert space.to_host(everyone).tolist() == list(range(turn, turn + 3 * state.ranks))
    network.close()
    assert grown["requests_created"] == 0 and (grown["host_staged_bytes"] > 0) == transport.staged


@pytest.mark.parametrize("staged", [False, True])
def test_a_broadcast(staged):
    state, done = context(), []
    transport = MpiTransport(state.job, state.space, staged=True) if staged else state.network.transport
    port = transport.broadcast_port(5)
    values = state.space.array(port.buffer.address, BYTE, (5,))
    state.space.from_host(values, numpy.full(5, state.rank))
    transport.broadcast(port, 4, 1, [lambda: done.append(True)])
    assert (state.space.to_host(values).tolist(), done) == ([1, 1, 1, 1, state.rank], [True])


def test_an_array_comes_to_the_host_in_turns(configure, monkeypatch):
    configure(shard_min=0)
    monkeypatch.setattr(collectives, "_TURN_BYTES", 40)
    check(lambda xp: [grid(xp, 9, 7), grid(xp, 2, 3, 11)[:, ::-1, 1::2], grid(xp, 50)[3:9], grid(xp, 9, 7)[8]])


def test_values_of_any_length_are_shared():
    assert context().job.share("x" * 999 * context().rank) == ["x" * 999 * rank for rank in range(granum.comm.size)]


@pytest.mark.backend("openmp")
def test_memory_that_does_not_arrive_fails_the_trial_of_gpu_direct(monkeypatch):
    state = context()
    gpu_direct.prove(state.job, state.space, gpu_direct.Verdict(True, "it says yes"))
    monkeypatch.setattr(state.space, "to_host", lambda array: array * (state.rank != 1))
    with pytest.raises(granum.SetupError, match="set GRANUM_GPU_DIRECT=off"):
        gpu_direct.prove(state.job, state.space, gpu_direct.Verdict(True, "it says yes"))


def test_a_file_gets_its_hints_and_a_sync_between_rounds(configure, monkeypatch, tmp_path):
    configure(shard_min=0, io_hints={"cb_buffer_size": "65536"})
    monkeypatch.setattr("granum.runtime.algorithms.storage.SLAB_BYTES", 200)
    path, opened, calls = Path(granum.comm.bcast(tmp_path), "a:b.npy"), files._opened, []

    @contextmanager
    def watched(job, name, mode):
        there = any(granum.comm.allgather(name.exists()))
        calls.extend("C" * (not there))  # striping hints count only if it is MPI that creates the file
        with opened(job, name, mode) as file:
            assert file.Get_info()["cb_buffer_size"] == "65536"
            yield (mock := Mock(wraps=file))
            calls.extend(name[0] for name, _, _ in mock.method_calls if name in ("Write_all", "Sync"))

    monkeypatch.setattr(files, "_opened", watched)
    granum.save(path, grid(granum, rows := 4 * max(granum.comm.size, 3), 13))
    assert calls.count("W") > 1 and "".join(calls) == "C" + "SS".join("W" * calls.count("W"))
    numpy.testing.assert_array_equal(numpy.load(path), grid(numpy, rows, 13))
