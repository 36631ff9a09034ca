"""Seeded random stencil loops, written for any NumPy-like module."""

import random

import numpy


class Loop:
    """Each seed gives a grid, a form of time step, and what else happens between the sweeps."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        pick = self.random.choice
        axes = seed % 3 + 1
        lengths = {1: [(7, 23, 700, 3001)], 2: [(6, 9, 41, 70), (7, 38, 150, 531)], 3: [(6, 19), (7, 23), (8, 45)]}
        self.shape = tuple(pick(choices) for choices in lengths[axes])
        self.form = ("swap", "in_place", "fresh", "wave", "coupled", "flux", "padded")[seed % 7]
        self.dtype = numpy.dtype(pick(["f8", "f8", "f8", "f4", "i4", "c16"]))
        self.radius, self.steps = pick([1, 1, 2]), self.random.randint(2, 11)
        self.shifts = [self._shift() for _ in range(self.random.randint(2, 5))]
        extras = (
            "edges",
            "ghosts",
            "source",
            "probe",
            "receivers",
            "coefficient",
            "profile",
            "mask",
            "snapshot",
            "sum",
        )
        self.extras = {extra for extra in extras if self.random.random() < 0.25}
        self.point = tuple(self.random.randrange(extent) for extent in self.shape)
        self.inner = self._shifted((0,) * axes)

    def __repr__(self):
        return f"seed {self.seed}: {self.form} of {self.dtype}{self.shape}, {self.shifts}, {sorted(self.extras)}"

    def _shift(self):
        return tuple(self.random.randint(-self.radius, self.radius) for _ in self.shape)

    def _shifted(self, shift):
        return tuple(slice(self.radius + by, n - self.radius + by) for by, n in zip(shift, self.shape))

    def _array(self, xp, number, shape=None):
        values = numpy.random.default_rng([self.seed, number]).uniform(-9, 9, shape or self.shape)
        return xp.asarray((values * (1 + 0.5j) if self.dtype.kind == "c" else values).astype(self.dtype))

    def _scalar(self, step):
        return step % 3 + 1 if self.dtype.kind == "i" else 1 / (step + 3)

    def _mix(self, xp, terms, step, part):
        total = terms[0]
        for number, term in enumerate(terms[1:]):
            total = total - term if number % 2 else total + term
        if "coefficient" in self.extras:
            total = total + self.coefficient[part]
        if "profile" in self.extras:
            total = total - self.profile[part[0]].reshape(-1, *[1] * (len(self.shape) - 1))
        if "mask" in self.extras:
            total = xp.where(self.mask[part], total, terms[0])
        return total * self._scalar(step)

    def _sliced(self, xp, u, step):
        return self._mix(xp, [u[self._shifted(shift)] for shift in self.shifts], step, self.inner)

    def _rolled(self, xp, u, step):
        axes = tuple(range(u.ndim))
        return self._mix(xp, [xp.roll(u, shift, axes) for shift in self.shifts], step, (slice(None),))

    def _sweep(self, xp, u, v, w, step):
        inner = self.inner
        if self.form == "swap":
            v[inner] = self._sliced(xp, u, step)
            return v, u, w
        if self.form == "in_place":
            u[inner] = self._sliced(xp, u, step)
        elif self.form == "fresh":
            u = self._rolled(xp, u, step)
        elif self.form == "wave":
            w[inner] = self._sliced(xp, u, step) - v[inner]
            return w, u, v
        elif self.form == "coupled":
            both = u + v
            u, v = self._rolled(xp, u, step) - both, self._rolled(xp, v, step + 1) + both
        elif self.form == "flux":
            v[1:] += (u[1:] - u[:-1]) * self._scalar(step)
            flux = v[..., 1:] - v[..., :-1]
            u[..., 1:-1] -= flux[..., 1:] + flux[..., :-1]
        else:
            new = u.copy()
            new[inner] = self._sliced(xp, u, step)
            return new, u, w
        return u, v, w

    def run(self, xp):
        u, v, w, self.coefficient = (self._array(xp, number) for number in range(4))
        self.profile = self._array(xp, 4, self.shape[:1])
        self.mask = xp.asarray(numpy.random.default_rng(self.seed).random(self.shape) < 0.8)
        trace, rows = self._array(xp, 5, (50,)), self._array(xp, 6, (50, *self.shape[1:]))
        signal, kept, cell = self._array(xp, 7, (50,)), [], tuple(slice(k, k + 1) for k in self.point)
        for turn in range(2):  # the second window is the first again, but for the records
            for step in range(turn * self.steps, (turn + 1) * self.steps):
                u, v, w = self._sweep(xp, u, v, w, step)
                if "edges" in self.extras:
                    u[0], u[-1] = u[1], self._scalar(step)
                    u[..., 0], u[..., -1] = u[..., 2], u[..., -2]
                if "ghosts" in self.extras:
                    u[..., 0], u[..., -1] = u[..., -2], u[..., 1]
                if "source" in self.extras:
                    u[cell] += signal[step : step + 1]
                if "probe" in self.extras:
                    trace[step] = u[self.point]
                if "receivers" in self.extras:
                    rows[step : step + 1] = u[cell[0]]
                if "snapshot" in self.extras and step % 4 == 1:
                    kept.append(u.copy())
                if "sum" in self.extras and step % 5 == 4:
                    kept.append((u == u).sum())
            getattr(xp, "sync", lambda: None)()
        return [u, v, w, trace, rows, *kept]
