"""The job, the execution space and the network of this process. They start with the first array."""

import os
import threading
from functools import cache
from math import prod

from ..comms.geometry.layouts import REPLICATED, Layout, balanced
from ..comms.geometry.views import Shape
from ..comms.job import library
from ..comms.job.ranks import Job
from ..comms.transport import choice
from ..comms.transport.by_mpi import MpiTransport
from ..comms.transport.channels import Network
from ..kernels.errors import SetupError
from ..kernels.monitor import timeline
from ..kernels.policy import limits
from ..kernels.settings import settings
from ..kernels.shutdown import at_shutdown
from ..kernels.spaces import open_space
from . import tracing
from .profiling import profiles

_COMMON_SETTINGS = ("backend", "shard_min", "whole_max", "reproducible", "jit", "gather", "blocking", "loops")
_communicator = library.WORLD
_lost_gpu = False


class Context:
    def __init__(self, communicator: library.Communicator) -> None:
        self.settings = settings()
        self.communicator = communicator  # the user's; Granum's own messages go over a duplicate
        self.job = Job(communicator)
        self.rank, self.ranks = self.job.rank, self.job.size
        self._compare_settings()
        self.job.configure_openmp()
        with self.job.together("starting"):
            self.space = open_space(self.job.threads, self.job.local_rank)
        self.builder = self.space.builder
        if self.space.on_host:
            self.job.bind_threads(self.space.library)
        transport, self.transport_reason = choice.choose(self.job, self.space, self.settings.gpu_direct)
        self.network = Network(transport)
        self.capacity: int = max(self.job.share(self.space.capacity()))
        self.cache_bytes: int = min(self.job.share(self.space.cache_bytes()))
        self.set_limits()
        if self.ranks > 1:  # small products go straight to NumPy's BLAS
            self.space.vendor.prepare()
        at_shutdown(self._stop)
        os.register_at_fork(after_in_child=self._forked)
        if any(self.job.share(self.settings.profile)):
            profiles.start_for_job(self.job)
        if self.settings.trace is not None:
            timeline.attributing = True
            tracing.start(self.settings.trace, self.job, self.space)

    def _compare_settings(self) -> None:
        everyone = self.job.share([getattr(self.settings, name) for name in _COMMON_SETTINGS])
        for name, values in zip(_COMMON_SETTINGS, zip(*everyone)):
            if odd := next((rank for rank, value in enumerate(values) if value != values[0]), 0):
                raise SetupError(
                    f"GRANUM_{name.upper()} is {values[0]} on rank 0 but {values[odd]} on rank {odd}: "
                    "have the launcher pass the same variables to all ranks"
                )

    def set_limits(self) -> None:
        limits.open(self.settings, self.ranks, self.space.on_host, self.space.asynchronous)
        limits.watched |= timeline.profile is not None

    def replicates(self, size: int) -> bool:
        return self.ranks == 1 or size == 0 or size < self.settings.shard_min

    def default_layout(self, shape: Shape) -> Layout:
        return REPLICATED if not shape or self.replicates(prod(shape)) else balanced(shape, self.ranks)

    def _forked(self) -> None:
        """A child has its parent's arrays in host memory, but neither its messages nor its GPU."""
        global _lost_gpu
        self.job.cut_off()
        self.network = Network(MpiTransport(self.job, self.space, staged=not self.space.on_host))
        if not self.space.on_host:
            _lost_gpu = True
            _this_thread.context = None

    def _stop(self) -> None:
        if _lost_gpu:
            return
        self.network.transport.stop()
        self.space.compute.finish()
        if library.is_running():
            self.network.close()


class _ThisThread(threading.local):
    context: Context | None = None  # once this thread has entered the space


_this_thread = _ThisThread()


def context() -> Context:
    """All work asks for this first, so here a new thread is led to the rank's GPU."""
    return _this_thread.context or _enter()


def _enter() -> Context:
    if _lost_gpu:
        raise RuntimeError("a forked process cannot use its parent's GPU: use multiprocessing.get_context('spawn')")
    state = _started()
    state.space.enter_thread()
    _this_thread.context = state
    return state


@cache
def _started() -> Context:
    return Context(_communicator)


def has_started() -> bool:
    return _started.cache_info().currsize > 0


def start_on(communicator: library.Communicator) -> None:
    global _communicator
    if not has_started():
        _communicator = communicator
    if context().communicator != communicator:
        raise RuntimeError("Granum already runs on another communicator: call granum.init before anything else of it")
