"""Seeded random programs for any NumPy-like module. Their integers wrap, so results are exact."""

import random

import numpy

from support import grid


def random_view(rng, array, shape):
    """A view of `array` in this shape, or None."""
    spare = array.ndim - len(shape)
    if spare < 0:
        return None
    order = rng.sample(range(array.ndim), array.ndim) if rng.random() < 0.3 else range(array.ndim)
    array, wanted, index = array.transpose(tuple(order)), list(shape), []
    for position in sorted(rng.sample(range(array.ndim), spare)):
        wanted.insert(position, None)
    for extent, length in zip(array.shape, wanted):
        if extent < (length or 1):
            return None
        if length is None:
            index.append(rng.randrange(extent))
            continue
        step = rng.choice([s for s in (1, 1, 1, 2, 3) if (length - 1) * s < extent])
        start = rng.randrange(extent - (length - 1) * step)
        last = start + (length - 1) * step
        index.append(
            slice(start, last + 1, step) if rng.random() < 0.8 else slice(last, start - 1 if start else None, -step)
        )
    return array[tuple(index)]


def random_operand(xp, rng, arrays, shape):
    if rng.random() < 0.15:
        shape = tuple(rng.choice((1, extent)) for extent in shape)
    for array in rng.sample(arrays, len(arrays)):
        view = array if array.shape == shape and rng.random() < 0.7 else random_view(rng, array, shape)
        if view is not None:
            return xp.roll(view, rng.randint(-4, 4), rng.randrange(view.ndim)) if rng.random() < 0.2 else view
    return rng.randint(1, 9)


class Program:
    """Each method that takes a target and two operands of its shape is a kind of statement."""

    def __init__(self, xp, seed):
        self.xp, self.rng = xp, random.Random(seed)
        extent = self.rng.randint
        shapes = [(extent(1, 9), extent(2, 9))] * 2 + [(extent(1, 30),), (extent(1, 5), 4, extent(1, 6))]
        self.arrays = [grid(xp, *shape, dtype="int64", seed=k) for k, shape in enumerate(shapes)]
        self.scalars = []

    def run(self, statements, kinds):
        rng = self.rng
        for _ in range(statements):
            target = rng.choice(self.arrays)
            if rng.random() < 0.6:
                dropped = rng.randrange(target.ndim) if rng.random() < 0.2 else 0
                part = random_view(rng, target, tuple(rng.randint(1, n) for n in target.shape[dropped:]))
                target = target if part is None else part
            first, second = (random_operand(self.xp, rng, self.arrays, target.shape) for _ in range(2))
            getattr(self, rng.choice(kinds))(target, first, second)

    def keep(self, array):
        self.arrays.append(array)

    def new(self, target, first, second):
        self.keep(target * first - second)

    def assign(self, target, first, second):
        # NumPy itself can misread a one-dimensional source that overlaps a strided target.
        first = numpy.copy(first) if self.xp is numpy else first
        target[...] = first if self.rng.random() < 0.5 else first + second

    def update(self, target, first, second):
        target += first * (self.scalars[-1] if self.scalars else 3)

    def out(self, target, first, second):
        where = {"where": target % 3 > 0} if self.rng.random() < 0.3 else {}
        self.rng.choice([self.xp.add, self.xp.maximum])(first, second, out=target, **where)

    def reduce(self, target, first, second):
        rng = self.rng
        if target.ndim > 1:
            axes = tuple(rng.sample(range(target.ndim), rng.randint(1, target.ndim - 1)))
            self.keep(rng.choice([self.xp.sum, self.xp.max])(target - first, axis=axes, keepdims=rng.random() < 0.3))

    def scalar(self, target, first, second):
        operand = target ^ first
        self.scalars.append(self.xp.sum(operand) % 11)
        if self.rng.random() < 0.5:
            self.keep(operand)

    def element(self, target, first, second):
        read, written = (tuple(self.rng.randrange(extent) for extent in target.shape) for _ in range(2))
        target[written] = target[read] + self.rng.choice((0, 1))

    def reshape(self, target, first, second):
        """A view wherever NumPy has one, which later statements write to."""
        rows = self.rng.choice([k for k in range(1, target.size + 1) if target.size % k == 0])
        self.arrays.append(target.ravel() if self.rng.random() < 0.3 else target.reshape(rows, -1))

    def _places(self, extent, distinct):
        count = self.rng.randint(1, extent)
        places = (
            self.rng.sample(range(extent), count) if distinct else self.rng.choices(range(-extent, extent), k=count)
        )
        return places if self.rng.random() < 0.3 else self.xp.asarray(places)

    def take(self, target, first, second):
        axis = self.rng.randrange(target.ndim)
        computed = target.ndim == 1 and self.rng.random() < 0.5
        places = (target + first) % len(target) if computed else self._places(target.shape[axis], False)
        self.keep(target[(slice(None),) * axis + (places,)])

    def put(self, target, first, second):
        axis = self.rng.randrange(target.ndim)
        index = (slice(None),) * axis + (self._places(target.shape[axis], True),)
        target[index] = (target + first)[index] if self.rng.random() < 0.7 else 5

    def mask(self, target, first, second):
        marks, values = (target + first) % 3 == 0, target * second
        if self.rng.random() < 0.5:
            target[marks] = values[marks] + 1 if self.rng.random() < 0.7 else 4
        else:
            target[marks] -= values[marks]

    def select(self, target, first, second):
        chosen = target[(target + first) % 2 == 0] + 1
        target += 1
        if chosen.size:
            self.keep(chosen)

    def product(self, target, first, second):
        other = random_operand(self.xp, self.rng, self.arrays, (target.shape[-1], self.rng.randint(1, 4)))
        if numpy.ndim(other) and other.shape[0] == target.shape[-1]:
            self.keep(target @ other)

    def scan(self, target, first, second):
        function = self.rng.choice([self.xp.cumsum, self.xp.sort])
        self.keep(function(target + first, axis=self.rng.randrange(target.ndim)))

    def drop(self, target, first, second):
        if len(self.arrays) > 3:
            del self.arrays[self.rng.randrange(len(self.arrays))]

    def fused(self, target, first, second):
        """The same few statements three times, as a function of all arrays."""
        seed, arrays, scalars, outer = self.rng.random(), self.arrays, self.scalars, self.rng

        def step(*given):
            self.arrays, self.scalars, self.rng = list(given), [], random.Random(seed)
            self.run(4, _FUSIBLE)
            made, self.arrays, self.scalars = self.arrays[len(given) :], None, None
            return made[-1:]

        call = step if self.xp is numpy else self.xp.fuse(step)
        chosen = outer.sample(arrays, 3)
        made = [array for _ in range(3) for array in call(*chosen)]
        self.arrays, self.scalars, self.rng = arrays + made[-2:], scalars, outer


_FUSIBLE = ["new", "assign", "update"] * 2 + ["out", "reduce", "scalar", "element", "reshape"]
_FUSIBLE += ["take", "put", "mask", "product", "scan"]
KINDS = [*_FUSIBLE, "reshape", "select", "drop", "drop", "fused"]


def random_program(xp, seed, statements=40):
    program = Program(xp, seed)
    program.run(statements, KINDS)
    return program.arrays, program.scalars
