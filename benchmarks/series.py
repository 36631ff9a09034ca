"""Output in time, and checkpoints of a history.

mpirun -n 2 python benchmarks/series.py speed     frames of 32 MiB and of 2 MiB, against `save`
python benchmarks/series.py length                an append at frame 10 and at frame 10,000
python benchmarks/series.py history               a checkpoint of 500 scalars
python benchmarks/series.py kills                 30 kills for each format, with restarts on 1 to 4 ranks
"""

import argparse
import itertools
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy

import granum as np

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from readers import frames_in

SUFFIXES = (".h5", ".nc", ".zarr")
# It starts two frames back, as from a checkpoint, and prints its ranks' processes and each finished frame.
JOB = """
import itertools, os, sys, numpy, granum as np
processes = np.comm.allgather(os.getpid())
np.print(*processes, flush=True)
values = numpy.arange(40_000.0).reshape(200, 200)
with np.series(sys.argv[1], resume=True) as out:
    for step in itertools.count(max(len(out) - 2, 0)):
        out.append(step / 10, u=np.asarray(values + step), step=step)
        if np.comm.rank == 0:
            os.write(1, b"%d\\n" % step)
"""


def timed(function, *arguments, **options):
    np.sync()
    np.comm.Barrier()
    begin = time.perf_counter()
    function(*arguments, **options)
    return max(np.comm.allgather(time.perf_counter() - begin))


def speed(folder):
    """Each save makes a new file, and the ways take turns at going first, since a write pays for those before it."""
    np.print(f"{'MiB':>5}{'save, MB/s':>12}" + "".join(f"{suffix:>8}" for suffix in SUFFIXES))
    for side, turns in [(2048, 20), (512, 60)]:
        u = np.sin(np.arange(float(side) ** 2)).reshape(side, side).copy()
        opened, rounds = [np.series(folder / f"{side}{suffix}", spacing=1) for suffix in SUFFIXES], []
        for step in range(turns + 1):
            ways = [partial(np.save, folder / f"{side}-{step}.npy", u)]
            ways += [partial(out.append, step, u=u, energy=1.5) for out in opened]
            seconds = {way: timed(way) for way in ways[step % len(ways) :] + ways[: step % len(ways)]}
            rounds.append([seconds[way] for way in ways])
        saving, *appending = map(median, zip(*rounds[1:]))
        shares = "".join(f"{saving / seconds:8.0%}" for seconds in appending)
        np.print(f"{u.nbytes >> 20:5}{u.nbytes / saving / 1e6:12.0f}{shares}")


def length(folder):
    """A long series and a short one take turns, so that the disk's mood is the same for both."""
    u = np.ones((100, 100), "f4")
    for suffix in SUFFIXES:
        long, early, late = np.series(folder / f"long{suffix}"), [], []
        for step in range(10_000):
            long.append(step, u=u)
        for turn in range(10):
            short = np.series(folder / f"short{turn}{suffix}")
            for step in range(20):
                early.append(timed(short.append, step, u=u))
                late.append(timed(long.append, len(long), u=u))
        early, late = (numpy.reshape(seconds, (10, 20))[:, 5:15].ravel() * 1e3 for seconds in (early, late))
        np.print(f"{suffix:6} ms at frame 10: {median(early):.2f}, at frame 10,000: {median(late):.2f}")
        assert len(frames_in(folder / f"long{suffix}")["time"]) == 10_200


def history(folder):
    x = np.arange(1000.0)
    state = {"history": [x[:k].sum() for k in range(500)]}
    saving = median(timed(np.checkpoint.save, folder / "run", state) for _ in range(5))
    loading = median(timed(np.checkpoint.load, folder / "run") for _ in range(5))
    files = sum(path.is_file() for path in folder.rglob("*"))
    np.print(f"{files} files, saved in {saving * 1e3:.0f} ms and loaded in {loading * 1e3:.0f} ms")


def kills(folder):
    values = numpy.arange(40_000.0).reshape(200, 200)
    for suffix in SUFFIXES:
        path = folder / f"run{suffix}"
        for ranks in itertools.islice(itertools.cycle([1, 2, 1, 3, 1, 2, 1, 4]), 30):
            command = ["mpirun", "-n", str(ranks), sys.executable, "-c", JOB, path]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as job:
                processes = list(map(int, job.stdout.readline().split()))
                finished, begin = [job.stdout.readline()], time.monotonic()
                finished += [job.stdout.readline() for _ in range(2)]
                time.sleep(random.uniform(0, time.monotonic() - begin))
                os.kill(random.choice(processes), signal.SIGKILL)
                finished += [line for line in job.stdout if line.strip().isdecimal()]
            found = frames_in(path)
            steps = numpy.arange(len(found["time"]))
            assert steps[-1] >= int(finished[-1]) and (found["time"] == steps / 10).all()
            assert (found["u"][steps] == values + steps[:, None, None]).all() and (found["step"][steps] == steps).all()
        print(f"{suffix:6} 30 kills, and all {len(steps)} finished frames stand once", flush=True)


parts = {"speed": speed, "length": length, "history": history, "kills": kills}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("part", choices=parts)
parser.add_argument("--folder", help="where the files go for a while; all ranks must see it")
options = parser.parse_args()
with tempfile.TemporaryDirectory(dir=options.folder) as own:
    parts[options.part](Path(np.comm.bcast(own)))
    np.comm.Barrier()
