"""The two particle examples beside other ways of writing them.

python benchmarks/particles.py speed      a step on all cores, beside Numba or CuPy, and with a rank for each core
mpirun -n 4 python benchmarks/particles.py long      1,000 steps: no particle is lost, and memory stays level
"""

import argparse
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy

import granum

sys.path.append(str(Path(__file__).parent.parent / "examples"))
import lennard_jones
import plasma
from lennard_jones import AT_CUTOFF, CUTOFF


class ArrayPlasma:
    """In NumPy or CuPy."""

    def __init__(self, xp, size, count):
        self.xp, self.size, self.green = xp, size, plasma.inverse_laplacian(xp, size, count)
        self.x, self.v = plasma.beams(xp, size, count)

    def step(self):
        xp, size, (i, j) = self.xp, self.size, self.x.astype(int).T
        a, b = self.x[:, 0] - i, self.x[:, 1] - j
        rows, columns = ((i * size, 1 - a), ((i + 1) % size * size, a)), ((j, 1 - b), ((j + 1) % size, b))
        corners = [(row + column, first * second) for row, first in rows for column, second in columns]
        density = xp.zeros(size * size)
        for cell, weight in corners:
            xp.add.at(density, cell, weight)
        field = plasma.electric_field(xp, density.reshape(size, size), self.green).reshape(-1, 2)
        self.v -= plasma.DT * sum(weight[:, None] * field[cell] for cell, weight in corners)
        self.x = (self.x + plasma.DT * self.v) % size


class ArrayLiquid:
    """In NumPy, over all pairs. The cube must be twice as long as the cutoff."""

    def __init__(self, side):
        self.x, self.v, self.length = lennard_jones.crystal(numpy, side)
        self.accelerate(lennard_jones.DT / 2)

    def accelerate(self, time):
        apart = self.x[:, None] - self.x
        apart -= self.length * numpy.round(apart / self.length)
        squared = (apart**2).sum(axis=2)
        close = (squared > 0) & (squared < CUTOFF**2)
        inverse = close / numpy.where(close, squared, 1)
        self.v += time * ((48 * inverse**3 * (inverse**3 - 0.5) * inverse)[..., None] * apart).sum(axis=1)
        self.potential = (2 * inverse**3 * (inverse**3 - 1) - close * AT_CUTOFF / 2).sum() / len(self.x)

    def step(self):
        self.x = (self.x + lennard_jones.DT * self.v) % self.length
        self.accelerate(lennard_jones.DT)


def numba_plasma(size, count):
    """The example's two loops, with a copy of the density for each thread."""
    from numba import get_num_threads, njit, prange

    dt, wrapped = plasma.DT, njit(plasma.wrapped)

    @njit(parallel=True)
    def deposit(x, size, threads):
        copies = numpy.zeros((threads, size, size))
        for thread in prange(threads):
            density = copies[thread]
            for p in range(len(x) * thread // threads, len(x) * (thread + 1) // threads):
                i, j = int(x[p, 0]), int(x[p, 1])
                a, b = x[p, 0] - i, x[p, 1] - j
                k, m = i + 1 if i + 1 < size else 0, j + 1 if j + 1 < size else 0
                density[i, j] += (1 - a) * (1 - b)
                density[i, m] += (1 - a) * b
                density[k, j] += a * (1 - b)
                density[k, m] += a * b
        return copies

    @njit(parallel=True)
    def push(x, v, field, length):
        size = len(field)
        for p in prange(len(x)):
            i, j = int(x[p, 0]), int(x[p, 1])
            a, b = x[p, 0] - i, x[p, 1] - j
            k, m = i + 1 if i + 1 < size else 0, j + 1 if j + 1 < size else 0
            for axis in range(2):
                force = (1 - a) * ((1 - b) * field[i, j, axis] + b * field[i, m, axis])
                force += a * ((1 - b) * field[k, j, axis] + b * field[k, m, axis])
                speed = v[p, axis] - dt * force
                place = x[p, axis] + dt * speed
                v[p, axis], x[p, axis] = speed, wrapped(place, length)

    class Plasma(ArrayPlasma):
        def step(self):
            density = deposit(self.x, size, get_num_threads()).sum(axis=0)
            push(self.x, self.v, plasma.electric_field(numpy, density, self.green), float(size))

    return Plasma(numpy, size, count)


def numba_liquid(side):
    """Cell lists by a counting sort, which also keeps the atoms in the order of their cells."""
    from numba import njit, prange

    @njit
    def sort(x, v, n, length):
        cells, starts = numpy.zeros(len(x), numpy.int64), numpy.zeros(n**3 + 1, numpy.int64)
        for p in range(len(x)):
            for axis in range(3):
                cells[p] = cells[p] * n + min(int(x[p, axis] * (n / length)), n - 1)
            starts[cells[p] + 1] += 1
        starts = numpy.cumsum(starts)
        ends, new_x, new_v = starts.copy(), numpy.empty_like(x), numpy.empty_like(v)
        for p in range(len(x)):
            for axis in range(3):
                new_x[ends[cells[p]], axis], new_v[ends[cells[p]], axis] = x[p, axis], v[p, axis]
            ends[cells[p]] += 1
        return new_x, new_v, starts

    @njit(parallel=True)
    def accelerate(x, v, starts, n, length, time):
        energy = 0.0
        for cell in prange(n**3):
            i, j, k = numpy.int64(cell) // (n * n), numpy.int64(cell) // n % n, numpy.int64(cell) % n
            for a in range(i - 1, i + 2):
                for b in range(j - 1, j + 2):
                    for c in range(k - 1, k + 2):
                        other = (a % n * n + b % n) * n + c % n
                        sx, sy, sz = a // n * length, b // n * length, c // n * length
                        for p in range(starts[cell], starts[cell + 1]):
                            px, py, pz, fx, fy, fz = x[p, 0] - sx, x[p, 1] - sy, x[p, 2] - sz, 0.0, 0.0, 0.0
                            for q in range(starts[other], starts[other + 1]):
                                dx, dy, dz = px - x[q, 0], py - x[q, 1], pz - x[q, 2]
                                squared = dx * dx + dy * dy + dz * dz
                                if 0 < squared < CUTOFF**2:
                                    inverse = 1 / squared
                                    sixth = inverse * inverse * inverse
                                    force = 48 * sixth * (sixth - 0.5) * inverse
                                    fx, fy, fz = fx + force * dx, fy + force * dy, fz + force * dz
                                    energy += 2 * sixth * (sixth - 1) - AT_CUTOFF / 2
                            v[p, 0] += time * fx
                            v[p, 1] += time * fy
                            v[p, 2] += time * fz
        return energy

    @njit(parallel=True)
    def drift(x, v, length, time):
        for p in prange(len(x)):
            for axis in range(3):
                x[p, axis] = (x[p, axis] + time * v[p, axis]) % length

    class Liquid(ArrayLiquid):
        def accelerate(self, time):
            cells = int(self.length / CUTOFF)
            self.x, self.v, starts = sort(self.x, self.v, cells, self.length)
            self.potential = accelerate(self.x, self.v, starts, cells, self.length, time) / len(self.x)

        def step(self):
            drift(self.x, self.v, self.length, lennard_jones.DT)
            self.accelerate(lennard_jones.DT)

    return Liquid(side)


def timed(title, model, steps, finish=granum.sync):
    """The best step and the median one, after as many again to warm up."""
    times = []
    for _ in range(2 * steps):
        start = time.perf_counter()
        model.step()
        finish()
        times.append(time.perf_counter() - start)
    best, median, energy = 1e3 * min(times[steps:]), 1e3 * numpy.median(times[steps:]), float((model.v**2).mean())
    granum.print(f"{title:28} best {best:7.2f} ms, median {median:7.2f} ms, mean squared speed {energy:.9f}")


def speed(options):
    on_gpu, ranks = os.environ.get("GRANUM_BACKEND") == "cuda", granum.comm.size
    size, count, steps = options.size, options.particles, options.steps
    ours = "Granum" if ranks == 1 else f"Granum on {ranks} ranks"
    timed(f"plasma, {ours}", plasma.Plasma(size, count), steps)
    if on_gpu:
        import cupy

        timed("plasma, CuPy", ArrayPlasma(cupy, size, count), steps, cupy.cuda.runtime.deviceSynchronize)
    elif ranks == 1:
        timed("plasma, Numba", numba_plasma(size, count), steps)
    if options.side:
        timed(f"liquid, {ours}", lennard_jones.Liquid(options.side), steps)
        if ranks == 1 and not on_gpu:
            timed("liquid, Numba", numba_liquid(options.side), steps)


def long(options):
    """Each particle carries its number."""
    for name, model in [
        ("plasma", plasma.Plasma(options.size, options.particles)),
        ("liquid", lennard_jones.Liquid(8)),
    ]:
        numbers, move, count = granum.arange(len(model.x)), model.domain.move, len(model.x)
        model.domain.move = lambda *arrays, move=move, numbers=numbers, **sort: move(*arrays, numbers, **sort)
        for step in range(1000):
            model.step()
            if step == 499:
                midway = granum.stats()
        end = granum.stats()
        intact = bool((granum.sort(numbers) == granum.arange(count)).all())
        growth = {key: end[key] - midway[key] for key in ("compiles", "allocations")}
        peak = max(granum.comm.allgather(end["peak_bytes"])) / math.pow(2, 20)
        granum.print(
            f"{name}: each of {count} is there once: {intact}; peak {peak:.1f} MiB; in the second half {growth}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("topic", choices=["speed", "long"])
    parser.add_argument("--size", type=int, default=256, help="of the plasma's grid")
    parser.add_argument("--particles", type=int, default=4_000_000, help="in the plasma")
    parser.add_argument("--side", type=int, default=24, help="of the liquid's crystal; 0 leaves that out")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--ranks", type=int, default=0, help="afterwards, run on so many ranks of one thread each")
    options = parser.parse_args()
    {"speed": speed, "long": long}[options.topic](options)
    if options.ranks:
        command = ["mpirun", "-n", str(options.ranks), sys.executable, *sys.argv, "--ranks", "0"]
        subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
