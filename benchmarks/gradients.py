"""Gradients of three simulations, beside JAX under `jit` with `scan` if that is installed.

usage: python benchmarks/gradients.py [--size 512] [--steps 200] [--long 5000] [model ...]

Each library runs in a process of its own. A time is the best of a first run and `--repeats` more. Memory is the
growth of the process's peak on a CPU; on a GPU, it is the peak of the library's allocator.
"""

import argparse
import importlib.util
import json
import math
import os
import resource
import subprocess
import sys
import time

import numpy

INSIDE = (slice(1, -1), slice(1, -1))


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def periodic_laplacian(np, u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


def bump(n):
    x = numpy.linspace(-1, 1, n)
    return numpy.exp(-9 * (x[:, None] ** 2 + (x - 0.2) ** 2))


def loop(np, step, state, steps):
    """`step(state, t)` gives the next state."""
    if np.__name__ == "jax.numpy":
        from jax import lax

        return lax.scan(lambda state, t: (step(state, t), None), state, np.arange(steps))[0]
    for t in range(steps):
        state = step(state, t)
    return state


def wave(np, n, steps):
    """The misfit of a row of receivers, by the speed."""
    wavelet, source = numpy.sin(0.3 * numpy.arange(steps)), (9, n // 2)
    observed = np.asarray(0.01 * numpy.cos(numpy.arange(steps * len(range(0, n, 8)))).reshape(steps, -1))

    def in_place(speed):
        old, u, total = np.zeros_like(speed), np.zeros_like(speed), 0.0
        for t in range(steps):
            old[INSIDE] = 2 * u[INSIDE] - old[INSIDE] + speed[INSIDE] ** 2 * laplacian(u)
            old[source] += wavelet[t]
            old, u = u, old
            total += ((u[2, ::8] - observed[t]) ** 2).sum()
        return total

    def by_scan(speed):
        def step(state, t):
            old, u, total = state
            new = np.pad(2 * u[INSIDE] - old[INSIDE] + speed[INSIDE] ** 2 * laplacian(u), 1)
            new = new.at[source].add(np.asarray(wavelet)[t])
            return u, new, total + ((new[2, ::8] - observed[t]) ** 2).sum()

        return loop(np, step, (np.zeros_like(speed), np.zeros_like(speed), 0.0), steps)[2]

    return by_scan if np.__name__ == "jax.numpy" else in_place, 0.4 + 0.1 * bump(n)


def reaction(np, n, steps):
    """Gray and Scott's model, by its field of feed rates."""
    seed = np.asarray(bump(n))

    def misfit(feed):
        def step(state, _):
            u, v = state
            rate = u * v * v
            return (
                u + 0.16 * periodic_laplacian(np, u) - rate + feed * (1 - u),
                v + 0.08 * periodic_laplacian(np, v) + rate - (feed + 0.06) * v,
            )

        return ((loop(np, step, (1 - 0.5 * seed, 0.25 * seed), steps)[1] - 0.1) ** 2).sum()

    return misfit, 0.035 + 0.005 * bump(n)


def spectral(np, n, steps):
    """Allen and Cahn's equation with implicit diffusion, by its initial state."""
    squares = numpy.fft.fftfreq(n)[:, None] ** 2 + numpy.fft.rfftfreq(n) ** 2
    damping = np.asarray(1 / (1 + 0.5 * math.tau**2 * squares))

    def misfit(start):
        def step(u, _):
            return np.fft.irfft2(np.fft.rfft2(u + 0.02 * (u - u * u * u)) * damping, (n, n))

        return ((loop(np, step, start, steps) - 0.5) ** 2).sum()

    return misfit, bump(n) - 0.3


MODELS = {"wave": wave, "reaction": reaction, "spectral": spectral}


def best(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(library, model, n, steps, repeats):
    if library == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        np, wait, on_gpu = jax.numpy, jax.block_until_ready, jax.default_backend() == "gpu"
        function, start = MODELS[model](np, n, steps)
        forward, gradient = jax.jit(function), jax.jit(jax.value_and_grad(function))
    else:
        import granum as np

        wait, on_gpu = lambda _: np.sync(), np.zeros(1).device == "gpu"
        forward, start = MODELS[model](np, n, steps)
        gradient = np.value_and_grad(forward)
    start = np.asarray(start)
    plain, found = best(lambda: float(forward(start)), repeats + 2), {}
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def differentiate():
        found["gradient"] = gradient(start)[1]
        wait(found["gradient"])

    seconds = best(differentiate, repeats + 1)
    memory = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    if on_gpu:
        memory = jax.devices()[0].memory_stats()["peak_bytes_in_use"] if library == "jax" else np.stats()["peak_bytes"]
    return {"forward": plain, "gradient": seconds, "bytes": memory, "norm": float((found["gradient"] ** 2).sum())}


def report(library, model, n, steps, repeats):
    command = [sys.executable, __file__, "--only", library, "--size", n, "--steps", steps, "--repeats", repeats, model]
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    found = json.loads(subprocess.check_output(list(map(str, command)), env=environment))
    print(
        f"{model:9}{library:7}{steps:6} steps: forward {1e3 * found['forward'] / steps:7.3f} ms a step, gradient "
        f"{1e3 * found['gradient'] / steps:7.3f} ({found['gradient'] / found['forward']:4.1f} forward runs), "
        f"{found['bytes'] / 2**20:6.0f} MiB ({found['bytes'] / (8 * n * n):.0f} grids)",
        flush=True,
    )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--long", type=int, default=0, help="the steps of one more run of the wave, by Granum alone")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=["granum", "jax"], help="print one library's figures for one model, as JSON")
    given = parser.parse_args()
    if given.only:
        return print(json.dumps(measure(given.only, given.models[0], given.size, given.steps, given.repeats)))
    for model in given.models:
        ours = report("granum", model, given.size, given.steps, given.repeats)
        if importlib.util.find_spec("jax"):
            theirs = report("jax", model, given.size, given.steps, given.repeats)
            assert math.isclose(ours["norm"], theirs["norm"], rel_tol=1e-8), "the gradients differ"
            print(f"{model:9}Granum's gradient is {theirs['gradient'] / ours['gradient']:.2f} times as fast")
    if given.long:
        report("granum", "wave", given.size, given.long, 0)


if __name__ == "__main__":
    main()
