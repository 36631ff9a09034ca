"""Tries everything that a job needs of a site, through the code that programs use, and times it."""

import secrets
import socket
import time
from collections.abc import Callable
from functools import partial
from math import isqrt
from pathlib import Path
from statistics import median
from typing import Any

import numpy

from .._core.namespace import public as np
from ..comms.transport import choice
from ..comms.transport.channels import Network
from ..comms.transport.interface import Transport
from ..kernels.build.modules import SYMBOL, Kernel
from ..kernels.errors import CompileError, SetupError
from ..kernels.monitor import counters
from ..kernels.settings import settings
from ..runtime.algorithms.shards import exchange
from ..runtime.context import context
from .info import report

_SHARE = 1 << 20  # elements of a rank
_LONG_MESSAGE = 8 << 20
_IN_A_ROW = 10  # short exchanges before one wait, as in a loop
_TIMEOUT_SECONDS = 120.0


class _Wrong(Exception):
    """Raised on all ranks."""


def _expect(right: object, what: str) -> None:
    wrong = context().job.meet(what, not right)
    if any(wrong):
        raise _Wrong(f"{what} is wrong on {sum(wrong)} ranks, first on rank {wrong.index(True)}")


def _seconds(work: Callable[[], object], repeats: int) -> float:
    """The slowest rank's median."""
    times = []
    for _ in range(repeats):
        begin = time.perf_counter()
        work()
        times.append(time.perf_counter() - begin)
    return max(context().job.share(median(times)))


def _numbered() -> Any:
    side = isqrt(_SHARE * context().ranks)
    return np.arange(side)[:, None] * side + np.arange(side)


def _compile() -> str:
    job, before = context().job, counters.compiles
    word = str(job.meet("a new kernel", secrets.randbits(62))[0])
    kernel = Kernel("check", "", f'extern "C" const char* {SYMBOL}(void*, void*, void*) {{ return "{word}"; }}')
    with job.together("compiling"):
        begin = time.perf_counter()
        context().space.modules.load([kernel])
    seconds = time.perf_counter() - begin
    _expect(kernel.entry(None, b"", None) == word.encode(), "the new kernel's answer")
    compilers = sum(job.meet("counting compiles", counters.compiles - before))
    return f"a new kernel reached all ranks in {seconds:.1f} s; {compilers} of them compiled it"


def _halos() -> str:
    grid = _numbered()
    side = len(grid)
    rows, columns = (np.arange(side)[:, None] - 1) % side, (np.arange(side) + 1) % side
    _expect((np.roll(grid, (1, -1), (0, 1)) == rows * side + columns).all(), "a shifted array")
    return f"a periodic shift of {side} x {side} elements"


def _reductions() -> str:
    job, grid = context().job, _numbered()
    _expect(int((grid % 2).sum()) == grid.size // 2, "a sum")
    total = float((1 / (grid + 1)).sum())
    _expect(set(job.share(total)) == {total}, "the last bit of a sum")
    small = np.ones(max(settings().shard_min, job.size))
    seconds = _seconds(lambda: float(small.sum()), 50)
    return f"the same bits on all ranks; {seconds * 1e6:.0f} us for a sum of {small.size} elements"


def _link(other: int, transports: dict[str, Transport | str]) -> str:
    """A line for each transport, from the packed buffer of one rank to that of the other."""
    state = context()
    used, lines = state.network, []

    def swap(nbytes: int, count: int) -> None:
        if state.rank in (0, other):
            for _ in range(count):
                exchange({other - state.rank: nbytes}, {other - state.rank: nbytes}, lambda *_: None, ())
            state.space.compute.finish()

    for name, transport in transports.items():
        if isinstance(transport, str):
            lines.append(f"{name} is not at hand: {transport}")
            continue
        state.network = Network(transport)
        try:
            latency = _seconds(partial(swap, 8, _IN_A_ROW), 11) / _IN_A_ROW
            rate = _LONG_MESSAGE / _seconds(partial(swap, _LONG_MESSAGE, 1), 7) / 1e9
        finally:
            state.network.close()
            state.network = used
        lines.append(f"ranks 0 and {other} by {name}: {latency * 1e6:.1f} us an exchange, {rate:.2f} GB/s each way")
    return f"\n{'':22}".join(lines)


def _file(folder: Path) -> str:
    job, grid = context().job, _numbered()
    path = folder / f"granum-check-{job.meet('a file', secrets.randbits(48))[0]:012x}.npy"
    np.sync()
    try:
        writing = _seconds(lambda: np.save(path, grid), 1)
        with job.together("reading what other nodes wrote"):
            spots = numpy.arange(64) * (grid.size - 1) // 63
            sample = numpy.load(path, mmap_mode="r").reshape(-1)[spots]
        _expect((sample == spots).all(), "a sample of the whole file")
        loaded = []
        reading = _seconds(lambda: loaded.append(np.load(path)), 1)
        _expect((loaded[0] == grid).all(), "the array that was read back")
    finally:
        if job.rank == 0 and path.exists():
            path.unlink()
    megabytes = grid.nbytes / 1e6
    return (
        f"{megabytes:.0f} MB in {folder}: written at {megabytes / writing:.0f} MB/s, read at {megabytes / reading:.0f}"
    )


def run(folder: Path) -> bool:
    settings().jit, settings().timeout = "always", settings().timeout or _TIMEOUT_SECONDS
    state, passed = context(), True
    hosts = state.job.share(socket.gethostname())
    report()
    transports = choice.candidates(state.network.transport, settings().gpu_direct)
    trials: dict[str, Callable[[], str]] = {"compile": _compile, "halos": _halos, "reductions": _reductions}
    for name, local in (("in a node", True), ("across nodes", False)):
        if other := next((rank for rank, host in enumerate(hosts) if rank and (host == hosts[0]) == local), 0):
            trials[name] = partial(_link, other, transports)
    trials["file"] = partial(_file, folder.absolute())

    def show(text: str = "", end: str = "\n") -> None:
        if state.rank == 0:
            print(text, end=end, flush=True)

    show()
    for name, trial in trials.items():
        show(f"{name:<14}", end="")  # first, so that a crash shows where it was
        try:
            show(f"ok      {trial()}")
        except (_Wrong, OSError, SetupError, CompileError) as error:
            show(f"FAILED  {' '.join([str(error), *getattr(error, '__notes__', ())])}")
            passed = False
            if name == "compile":  # the rest would fail in the same way, on single ranks
                break
    return passed
