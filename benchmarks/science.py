"""Filters, an implicit step and special functions beside SciPy: `mpirun -n 2 python benchmarks/science.py`."""

import argparse
import os
import time
from functools import partial

import numpy
import scipy.linalg
import scipy.ndimage
import scipy.special

import granum

RATE = 0.4  # diffusivity times half a step, over the squared spacing


def banded(u, axis):
    bands = numpy.outer([-RATE, 1 + 2 * RATE, -RATE], numpy.ones(u.shape[axis]))
    return scipy.linalg.solve_banded((1, 1), bands, u.swapaxes(0, axis), check_finite=False).swapaxes(0, axis)


def tridiagonal(u, axis):
    return granum.linalg.solve_tridiagonal(-RATE, 1 + 2 * RATE, -RATE, u, axis)


def adi_step(u, solve):
    """Peaceman and Rachford's step of the heat equation, in place. The edges of `u` are zero."""
    inside = u[1:-1, 1:-1]
    inside[...] = solve(inside + RATE * (u[1:-1, :-2] - 2 * inside + u[1:-1, 2:]), 0)
    inside[...] = solve(inside + RATE * (u[:-2, 1:-1] - 2 * inside + u[2:, 1:-1]), 1)
    return u


def cases(xp, ndimage, special, solve, side):
    image = xp.random.default_rng(0).random((side, side))
    plate, square = xp.pad(image[: side // 2, : side // 2], 1), image[: side // 2, : side // 2].copy()
    return {
        f"gaussian_filter, sigma 2, {side}²": lambda: ndimage.gaussian_filter(image, 2),
        f"gaussian_filter, sigma 8, {side}²": lambda: ndimage.gaussian_filter(image, 8),
        f"uniform_filter, 31, {side}²": lambda: ndimage.uniform_filter(image, 31),
        f"uniform_filter, 501, {side}²": lambda: ndimage.uniform_filter(image, 501),
        f"maximum_filter, 5, {side}²": lambda: ndimage.maximum_filter(image, 5),
        f"convolve, 5 by 5, {side}²": lambda: ndimage.convolve(image, numpy.arange(25.0).reshape(5, 5)),
        f"ADI step, {side // 2}²": lambda: adi_step(plate, solve),
        **{f"{name}, {side // 2}²": partial(getattr(special, name), square) for name in ("gamma", "ndtri", "j0")},
    }


def best_time(work, finish, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        finish()
        times.append(time.perf_counter() - start)
    return min(times), [float(result.mean()), float((result * result).mean())]


def finish():
    granum.sync()
    arrival = granum.comm.Ibarrier()
    while not arrival.Test():  # a spinning rank would slow SciPy on the core beside it
        time.sleep(1e-4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=4096)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", default="", help="run the cases whose name has this in it")
    options = parser.parse_args()
    ours = cases(granum, granum.ndimage, granum.special, tridiagonal, options.side)
    theirs = cases(numpy, scipy.ndimage, scipy.special, banded, options.side) if granum.comm.rank == 0 else None
    granum.print(f"ranks: {granum.comm.size}; load: {os.getloadavg()[0]:.1f}")
    granum.print(f"{'':34}{'Granum ms':>10}{'SciPy ms':>10}{'ratio':>8}")
    for name in (name for name in ours if options.only in name):
        seconds, moments = best_time(ours[name], finish, options.repeats)
        if theirs:
            scipy_seconds, expected = best_time(theirs[name], lambda: None, options.repeats)
            numpy.testing.assert_allclose(moments, expected, 1e-9)
            print(
                f"{name:34}{seconds * 1e3:10.1f}{scipy_seconds * 1e3:10.1f}{scipy_seconds / seconds:8.1f}", flush=True
            )
        finish()


if __name__ == "__main__":
    main()
