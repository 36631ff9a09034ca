"""A crystal of Lennard-Jones atoms melts: molecular dynamics with cell lists, in a periodic cube.

Run it as `scripts/run -n 4 examples/lennard_jones.py`.
"""

import argparse

import granum as np
from granum import pk
from granum.particles import Domain

DT, DENSITY, CUTOFF = 0.005, 0.8442, 2.5
AT_CUTOFF = 4 * (CUTOFF**-12 - CUTOFF**-6)


@pk.workunit
def accelerate(p, energy, v, x, cells, spans, others, time):
    i, j, k = cells[p]
    own, force = x[p].copy(), np.zeros(3)
    for a in range(i - 1, i + 2):
        for b in range(j - 1, j + 2):
            for q in range(spans[a, b, k - 1, 0], spans[a, b, k + 1, 1]):  # three cells in a row are one span
                apart = own - others[q]
                squared = apart @ apart
                if 0 < squared < CUTOFF**2:
                    inverse = 1 / squared
                    sixth = inverse * inverse * inverse
                    force += 48 * sixth * (sixth - 0.5) * inverse * apart
                    energy += 2 * sixth * (sixth - 1) - AT_CUTOFF / 2
    v[p] += time * force


def crystal(xp, side):
    """Positions and speeds on a face-centred lattice of so many unit cells along each axis, and the cube's length."""
    number, spacing = xp.arange(4 * side**3), (4 / DENSITY) ** (1 / 3)
    cell, corner = number // 4, number % 4
    columns = [cell // side**2 + 0.5 * (corner % 2), cell // side % side + 0.5 * (corner // 2)]
    columns.append(cell % side + 0.5 * ((corner + 1) // 2 % 2))
    v = xp.stack([(number**2 % prime * 7919 % prime) / prime - 0.5 for prime in (1009, 1013, 1019)], axis=1)
    return (xp.stack(columns, axis=1) + 0.25) * spacing, 5 * (v - v.mean(axis=0)), side * spacing


class Liquid:
    """The leapfrog scheme: the speeds are half a step ahead of the positions."""

    def __init__(self, side):
        self.x, self.v, self.length = crystal(np, side)
        self.domain = Domain((int(self.length / CUTOFF),) * 3, self.length, wrap=True)
        self.steps = 0
        self.accelerate(DT / 2)

    def accelerate(self, time):
        x, v = self.x, self.v
        self.domain.move(x, v, sort=self.steps % 20 == 0)  # neighbours in space then lie together in memory
        cells, spans, (others,) = self.domain.neighbours(x)
        arrays = {"v": v, "x": x, "cells": cells, "spans": spans, "others": others}
        self.potential = pk.parallel_reduce(len(x), accelerate, time=time, **arrays) / len(x)

    def step(self):
        self.x[...] = (self.x + DT * self.v) % self.length
        self.steps += 1
        self.accelerate(DT)

    def kinetic(self):
        return float((self.v**2).sum()) / len(self.v) / 2


def draw(liquid, path):
    from matplotlib.figure import Figure

    layer = liquid.x[:, 2] < 1
    x, speed = liquid.x[layer].to_numpy(), np.linalg.norm(liquid.v[layer], axis=1).to_numpy()
    if np.comm.rank == 0:
        figure = Figure((3, 3))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, liquid.length), ylim=(0, liquid.length), xticks=[], yticks=[])
        axes.scatter(x[:, 0], x[:, 1], (190 / liquid.length) ** 2, speed, linewidths=0)
        figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=16, help="unit cells of four atoms along each axis")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--output", default="liquid.png", help="a picture of one layer, coloured by speed")
    options = parser.parse_args()
    if options.side < 2 or options.steps < 1:
        parser.error("the side must be at least 2, and the count of steps at least 1")
    liquid = Liquid(options.side)
    for step in range(1, options.steps + 1):
        before = liquid.kinetic() if (reports := step == 1 or step % 100 == 0 or step == options.steps) else 0
        liquid.step()
        if reports:
            kinetic, potential = (before + liquid.kinetic()) / 2, liquid.potential
            np.print(f"step {step}: kinetic {kinetic:.6f}, potential {potential:.6f}, in all {kinetic + potential:.6f}")
    draw(liquid, options.output)
