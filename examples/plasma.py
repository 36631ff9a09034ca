"""Two beams of electrons that pass through each other and grow unstable: a 2-D particle-in-cell plasma.

Run it as `scripts/run -n 4 examples/plasma.py`. Lengths are in cells, and times in units of the plasma frequency.
"""

import argparse
import math

import granum as np
from granum import pk
from granum.particles import Domain

DT = 0.1


@pk.workunit
def deposit(p, x, density):
    i, j = int(x[p, 0]), int(x[p, 1])
    a, b = x[p, 0] - i, x[p, 1] - j
    density[i, j] += (1 - a) * (1 - b)
    density[i, j + 1] += (1 - a) * b
    density[i + 1, j] += a * (1 - b)
    density[i + 1, j + 1] += a * b


@pk.function
def wrapped(position, length):
    if 0 <= position < length:
        return position
    return position % length % length  # the first remainder may round up to the length


@pk.workunit
def push(p, x, v, field, size):
    i, j = int(x[p, 0]), int(x[p, 1])
    a, b = x[p, 0] - i, x[p, 1] - j
    force = (1 - a) * ((1 - b) * field[i, j] + b * field[i, j + 1])
    force += a * ((1 - b) * field[i + 1, j] + b * field[i + 1, j + 1])
    speed = v[p] - DT * force
    place = x[p] + DT * speed
    v[p] = speed
    x[p] = wrapped(place[0], size), wrapped(place[1], size)


def beams(xp, size, count):
    """Evenly spread electrons, half of them in each direction, with a slight ripple."""
    number = xp.arange(count)
    x = xp.stack([(number + 0.5) / count, (number * 0.6180339887498949) % 1], axis=1) * size
    drift = size / 24 * (1 - 2 * (number % 2))
    ripple = 0.02 * xp.sin(2 * math.pi / size * (2 * x[:, 0] + x[:, 1])) + 0.02 * xp.sin(4 * math.pi / size * x[:, 0])
    return x, xp.stack([drift * (1 + ripple), size / 240 * xp.cos(1.0 * number)], axis=1)


def inverse_laplacian(xp, size, count):
    """From the spectrum of the electrons' count to that of the potential. Ions cancel its mean."""
    squared = (2 * math.pi) ** 2 * (xp.fft.fftfreq(size)[:, None] ** 2 + xp.fft.rfftfreq(size) ** 2)
    return xp.where(squared > 0, -(size**2) / count / xp.maximum(squared, 1e-30), 0)


def electric_field(xp, density, green):
    potential = xp.fft.irfft2(xp.fft.rfft2(density) * green, density.shape)
    return xp.stack([(xp.roll(potential, 1, axis) - xp.roll(potential, -1, axis)) / 2 for axis in (0, 1)], axis=2)


class Plasma:
    def __init__(self, size, count):
        self.domain = Domain((size, size), wrap=True)
        self.x, self.v = beams(np, size, count)
        self.green = inverse_laplacian(np, size, count)
        self.domain.move(self.x, self.v)

    def step(self):
        x, v, density = self.x, self.v, np.zeros(self.domain.shape)
        pk.parallel_for(len(x), deposit, x=x, density=pk.Sum(density, wrap=True))
        self.field = electric_field(np, density, self.green)
        pk.parallel_for(len(x), push, x=x, v=v, field=self.domain.near(self.field), size=float(len(density)))
        self.domain.move(x, v)

    def energies(self):
        """For each electron: that of its motion, and that of the field."""
        return float((self.v**2).sum()) / len(self.v) / 2, float((self.field**2).mean())


def draw(plasma, path):
    from matplotlib.image import imsave

    size = plasma.domain.shape[0]
    bounds = [(-size / 8, size / 8), (0, size)]
    picture = np.histogram2d(plasma.v[:, 0], plasma.x[:, 0], (200, 400), bounds)[0].to_numpy()
    if np.comm.rank == 0:
        imsave(path, picture**0.5, cmap="magma", origin="lower")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", type=int, default=128, help="cells along a side")
    parser.add_argument("--particles", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--output", default="plasma.png", help="a picture of speed against position")
    options = parser.parse_args()
    if options.size < 4 or options.particles < 1 or options.steps < 1:
        parser.error("the size must be at least 4, and the counts of particles and steps at least 1")
    plasma = Plasma(options.size, options.particles)
    for step in range(1, options.steps + 1):
        plasma.step()
        if step == 1 or step % 50 == 0 or step == options.steps:
            motion, field = plasma.energies()
            np.print(
                f"step {step}: energy of motion {motion:.6f}, of the field {field:.6f}, in all {motion + field:.6f}"
            )
    draw(plasma, options.output)
