"""Large files and reproducible sums.

mpirun -n 4 python benchmarks/files.py npy     save and load 4 GiB: speed, and peak memory against the share
mpirun -n 4 python benchmarks/files.py long    index, reduce, save and load more than 2^31 elements
mpirun -n 2 python benchmarks/files.py check   what checksums add to a checkpoint of 1 GiB
mpirun -n 2 python benchmarks/files.py sum     a reproducible sum and dot against plain ones
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy

import granum as np
from granum._io.checksums import checksum
from granum.kernels.settings import settings


def timed(function):
    np.sync()
    np.comm.Barrier()
    begin = time.perf_counter()
    result = function()
    np.sync()
    return result, max(np.comm.allgather(time.perf_counter() - begin))


def npy(path):
    def values():
        return np.arange(16384.0)[:, None] * 32768 + np.arange(32768.0)

    x = values()
    _, saving = timed(lambda: np.save(path, x))
    del x
    x, loading = timed(lambda: np.load(path))
    assert (x == values()).all()
    assert numpy.load(path, mmap_mode="r")[12345, 23456] == 12345 * 32768 + 23456
    peak = max(np.comm.allgather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)) * 1024
    limit = 1.5 * x.nbytes / np.comm.size + 200e6
    np.print(f"save {x.nbytes / saving / 1e9:.2f} GB/s, load {x.nbytes / loading / 1e9:.2f} GB/s (may be cached)")
    np.print(f"peak host memory of a rank {peak / 1e6:.0f} MB, limit {limit / 1e6:.0f} MB")


def long(path):
    size = 2**31 + 1001
    x = np.ones(size, np.uint8)
    x[2**31 + 5] = 200
    x[-3:] = 7
    np.save(path, x)
    stored = numpy.load(path, mmap_mode="r")
    assert stored.shape == (size,) and stored[2**31 + 5] == 200 and stored[-4:].tolist() == [1, 7, 7, 7]
    for array in (x, np.load(path)):
        assert (int(array.sum()), int(array.max()), int(array[2**31 + 5])) == (size + 199 + 18, 200, 200)
    np.print(f"{size:,} elements: indexed, reduced, saved and loaded correctly")


def checksums(path):
    def forget():
        for file in path.rglob("*.npy"):
            with file.open("rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    np.print(f"{'':8}{'checksum ms':>12}{'save':>16}{'load from disk':>16}{'load from cache':>16}")
    for dtype in map(numpy.dtype, ("f8", "f4", "u1")):
        x, rounds = np.arange(2**30 // dtype.itemsize).astype(dtype), []
        for _ in range(5):
            times = [timed(lambda x=x: checksum(x))[1], timed(lambda x=x: np.checkpoint.save(path, {"x": x}))[1]]
            forget()
            rounds.append(times + [timed(lambda: np.checkpoint.load(path))[1] for _ in range(2)])
        own, *wholes = map(median, zip(*rounds))
        shares = "".join(f"{whole * 1e3:8.0f} ms {own / (whole - own):4.0%}" for whole in wholes)
        np.print(f"{dtype.name:8}{own * 1e3:12.0f}{shares}")


def sums(_):
    x = np.sin(np.arange(2.0**26))
    y = x + 1
    np.print(f"{'':6}{'plain ms':>10}{'reproducible ms':>17}{'ratio':>7}")
    for name, function in {"sum": y.sum, "dot": lambda: x @ y}.items():
        best, results = {False: [], True: []}, {}
        for mode in [False, True] * 12:
            settings().reproducible = mode
            results[mode], seconds = timed(lambda function=function: float(function()))
            best[mode].append(seconds)
        assert abs(results[True] / results[False] - 1) < 1e-9
        plain, exact = min(best[False]), min(best[True])
        np.print(f"{name:6}{plain * 1e3:10.2f}{exact * 1e3:17.2f}{exact / plain:7.2f}")


parts = {"npy": npy, "long": long, "check": checksums, "sum": sums}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("part", choices=parts)
parser.add_argument("--folder", help="where the file goes for a while; all ranks must see it")
options = parser.parse_args()
with tempfile.TemporaryDirectory(dir=options.folder) as folder:
    parts[options.part](Path(np.comm.bcast(folder)) / "large.npy")
    np.comm.Barrier()
