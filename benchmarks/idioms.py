"""Times short idioms of simulation scripts, at middle sizes, beside NumPy or on a GPU beside CuPy.

    python benchmarks/idioms.py [--scale N] [PREFIX...]

Run it twice, since the first run fills the kernel cache. The columns are milliseconds for a call: the peer's best, and
Granum's first and best.
"""

import argparse
import importlib
import time
from statistics import geometric_mean

import numpy

import granum
from granum.kernels.settings import settings

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def noise(np, *shape, dtype="f8"):
    return np.asarray(numpy.random.default_rng(len(shape)).random(shape, dtype))


@case
def plan_sweeps_with_edges(np, scale):
    p, b = noise(np, scale * 1024, 1024), noise(np, scale * 1024, 1024)

    def step():
        for _ in range(40):
            q = p.copy()
            p[1:-1, 1:-1] = (q[1:-1, 2:] + q[1:-1, :-2] + q[2:, 1:-1] + q[:-2, 1:-1] - b[1:-1, 1:-1]) / 4
            p[1:-1, 0] = (q[1:-1, 1] + q[1:-1, -1] + q[2:, 0] + q[:-2, 0]) / 4
            p[0], p[-1] = p[1], p[-2]

    return step


@case
def kept_by_real(np, scale):
    start, k = noise(np, scale * 512, 512), np.ones((scale * 512, 512))

    def step():
        v = start
        for _ in range(40):
            v = np.fft.ifftn(np.fft.fftn(v) * k).real
        return v

    return step


@case
def fft_round_trip(np, scale):
    v, k = noise(np, scale * 512, 512), noise(np, scale * 512, 512)
    return lambda: [np.fft.ifftn(1j * k * np.fft.fftn(v)).real + v for _ in range(4)]


@case
def fft_real_3d(np, scale):
    u = noise(np, scale * 128, 128, 128)
    return lambda: np.fft.irfft2(np.fft.rfft2(u, axes=(1, 2)), axes=(1, 2))


@case
def scalar_complex_exp(np, scale):
    v = noise(np, scale * 1024, 1024)
    return lambda: np.exp(1j * v)


@case
def scalar_power(np, scale):
    a = noise(np, scale * 2000, 2000)
    return lambda: a**-1.5


@case
def scalar_hypot(np, scale):
    a = noise(np, scale * 2000, 2000, dtype="f4")
    return lambda: np.hypot(a, a + 1)


@case
def scalar_mod(np, scale):
    a = noise(np, scale * 2_000_000) * 60
    return lambda: a % 50


@case
def scalar_complex_abs(np, scale):
    z = (noise(np, scale * 2_000_000) * (1 + 2j)).astype("c8")
    return lambda: abs(z) < 2


@case
def mask_written_twice(np, scale):
    a = noise(np, scale * 2000, 2000)

    def step():
        a[a > 0] = 1 / a[a > 0]

    return step


@case
def mask_sparse_out_and_back(np, scale):
    fields = [noise(np, scale * 500_000) for _ in range(6)]

    def step():
        inside = (fields[0] > 0.5) & (fields[0] < 0.52)
        parts = [field[inside] for field in fields]
        for part in parts[3:]:
            part[0] = part[1]
        for field, part in zip(fields, parts):
            field[inside] = part

    return step


@case
def short_axis_argmin(np, scale):
    d = noise(np, scale * 2_000_000, 10)
    return lambda: d.argmin(axis=1)


@case
def short_axis_min(np, scale):
    d = noise(np, scale * 2_000_000, 10)
    return lambda: d.min(axis=1)


@case
def stand_in_norm(np, scale):
    d = noise(np, scale * 360_000, 2)
    return lambda: [np.linalg.norm(d, axis=1) for _ in range(12)]


@case
def short_axis_sum(np, scale):
    f = noise(np, scale * 256, 1024, 9)
    return lambda: f.sum(axis=2)


@case
def short_axis_components(np, scale):
    f = noise(np, scale * 256, 1024, 9)

    def step():
        for i in range(9):
            f[..., i] = np.roll(f[..., i], i % 3 - 1, axis=1)

    return step


@case
def product_with_column(np, scale):
    side = int(2000 * scale**0.5)
    x, m = noise(np, side, 1), noise(np, side, 1)
    return lambda: ((x.T - x) * (x.T + x)) @ m


@case
def product_inner_two(np, scale):
    x, c = noise(np, scale * 2_000_000, 2), noise(np, 10, 2)
    return lambda: 1 - 2 * (x @ c.T)


@case
def small_work_in_a_loop(np, scale):
    x = noise(np, scale * 20_000, 1)
    return lambda: [np.sum(np.cos(x[(x - x[b]) ** 2 < 1e-4])) for b in range(200)]


@case
def scalar_inverse_angles(np, scale):
    a, b = noise(np, scale * 2_000_000), noise(np, scale * 2_000_000) + 1
    return lambda: np.arctan2(np.arcsin(a), b**1.5)


@case
def mask_compacts_several_arrays(np, scale):
    start = noise(np, scale * 500_000)

    def step():
        z, c, number = start * (0.4 + 0.9j), start * (0.4 + 0.9j), np.arange(start.size)
        for _ in range(20):
            z = z * z + c
            near = abs(z) < 2
            z, c, number = z[near], c[near], number[near]
        return z

    return step


@case
def mask_selects_for_a_mean(np, scale):
    values, radius = noise(np, scale * 1_000_000) + 1, noise(np, scale * 1_000_000)
    return lambda: [values[(k / 50 <= radius) & (radius < (k + 1) / 50)].mean() for k in range(50)]


@case
def product_with_shrinking_matrix(np, scale):
    a, out = noise(np, scale * 1500, 1200), np.zeros((1200, 1200))

    def step():
        for k in range(0, 1200, 6):
            out[k, k:] = a[:, k] @ a[:, k:]

    return step


@case
def product_with_own_transpose(np, scale):
    a = noise(np, 1200, scale * 1500)
    return lambda: np.cov(a)


@case
def shuffle_of_axes(np, scale):
    z = noise(np, scale << 18) * (1 + 1j)

    def step():
        y = z
        for k in range(12):
            y = (y.reshape(1 << k, 2, -1).transpose(1, 0, 2) * np.array([1, 1j])[:, None, None]).reshape(-1)
        return y

    return step


@case
def deposit_by_add_at(np, scale):
    weights, grid = noise(np, scale * 2_000_000), np.zeros(65_536)
    cells = (weights * grid.size).astype(int)
    return lambda: np.add.at(grid, cells, weights)


@case
def deposit_into_many_bins(np, scale):
    weights = noise(np, scale * 2_000_000)
    cells = (weights * 1_000_000).astype(int)
    return lambda: np.bincount(cells, weights, 1_000_000)


@case
def edges_of_a_sharded_field(np, scale):
    e, h = noise(np, scale * 800, 800, 3), noise(np, scale * 800, 800, 3)

    def step():
        for _ in range(10):
            e[1:] += 0.1 * (h[1:] - h[:-1])
            for field in e, h:
                for k in range(3):
                    field[:10, :, k] *= 0.9
                    field[:, -10:, k] -= 0.1 * field[:, -11:-1, k]
                    for i in range(380, 400):
                        field[i, i, k] += 0.01
            h[:-1] += 0.1 * (e[1:] - e[:-1])

    return step


def times(np, make, scale, calls):
    sync = np.cuda.Device().synchronize if np.__name__ == "cupy" else getattr(np, "sync", lambda: None)
    step, found = make(np, scale), []
    while len(found) < calls or (np is granum and sum(found) < 300):  # long enough for the stand-ins to give way
        sync()
        begin = time.perf_counter()
        kept = step()
        sync()
        found.append((time.perf_counter() - begin) * 1e3)
        del kept
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefixes", nargs="*", default=[""], metavar="PREFIX")
    parser.add_argument("--scale", type=int, default=1, help="so many times the data")
    options = parser.parse_args()
    importlib.import_module("scipy.fft")  # which Granum's first transform would do
    peer, gains = importlib.import_module("cupy" if settings().backend == "cuda" else "numpy"), []
    granum.print(f"{'ms':32}{peer.__name__:>8}{'first':>8}{'best':>8}  speed-up")
    for name, make in CASES.items():
        if name.startswith(tuple(options.prefixes)):
            plain, ours = min(times(peer, make, options.scale, 3)), times(granum, make, options.scale, 6)
            gains.append(plain / min(ours))
            granum.print(f"{name:32}{plain:8.2f}{ours[0]:8.2f}{min(ours):8.2f}{gains[-1]:8.2f}", flush=True)
    granum.print(f"geometric mean {geometric_mean(gains):.2f}, worst {min(gains):.2f}")


if __name__ == "__main__":
    main()
