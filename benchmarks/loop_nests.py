"""Loop nests as they are written for Numba. Each maker gives a function's arguments, as NumPy arrays and numbers.

The functions know no library but the arrays' own methods and `math`, unless they name `np`, which the benchmark sets.
"""

import math

import numpy
import numpy as np

NESTS, LATER = {}, []


def nest(make, later=False):
    def enter(function):
        NESTS[function.__name__] = make
        LATER.extend([function.__name__] * later)
        return function

    return enter


def data(*shape, seed=0):
    return numpy.random.default_rng(seed).uniform(0.1, 1.0, shape)


def whole_numbers(most, *shape, seed=0, dtype=numpy.int64):
    return numpy.random.default_rng(seed).integers(0, most, shape).astype(dtype)


def dominant(n):
    a = data(n, n)
    return a + a.T + 2 * n * numpy.eye(n)


def sparse_rows(n, per_row):
    starts = numpy.concatenate([[0], numpy.cumsum(whole_numbers(2 * per_row, n))])
    return starts, whole_numbers(n, starts[-1], seed=1), data(starts[-1], seed=2) / per_row


@nest(lambda: (dominant(400),))
def lu(a):
    n = a.shape[0]
    for k in range(n):
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            factor = a[i, k]
            for j in range(k + 1, n):
                a[i, j] -= factor * a[k, j]
    return a


@nest(lambda: (dominant(500), numpy.zeros((500, 500))))
def cholesky(a, low):
    n = len(a)
    for i in range(n):
        for j in range(i + 1):
            s = 0.0
            for k in range(j):
                s += low[i, k] * low[j, k]
            if i == j:
                low[i, j] = math.sqrt(a[i, i] - s)
            else:
                low[i, j] = (a[i, j] - s) / low[j, j]
    return low


@nest(lambda: (data(300, 300), data(300, 300, seed=1), numpy.zeros((300, 300))))
def triangular_product(a, b, c):
    n = a.shape[0]
    for i in range(n):
        for j in range(n):
            total = 0.0
            for k in range(i + 1):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


@nest(lambda: (data(200, 200), 100))
def gauss_seidel(u, sweeps):
    rows, columns = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
    return u


@nest(lambda: (whole_numbers(90, 1000) + 1, data(1000), numpy.zeros(15_000)))
def knapsack(weights, values, best):
    for weight, value in zip(weights, values):
        for room in range(len(best) - 1, weight - 1, -1):
            best[room] = max(best[room], best[room - weight] + value)
    return best


@nest(lambda: (*sparse_rows(12_000, 20), data(12_000, seed=3), numpy.zeros(12_000), 40))
def sparse_powers(starts, columns, values, x, y, steps):
    for _ in range(steps):
        for row in range(len(y)):
            total = 0.0
            for k in range(starts[row], starts[row + 1]):
                total += values[k] * x[columns[k]]
            y[row] = total
        x, y = y, x
    return x


@nest(lambda: (whole_numbers(256, 1_000_000, dtype=numpy.uint8),))
def crc32(message):
    crc = 0xFFFFFFFF
    for byte in message:
        crc ^= int(byte)
        for _ in range(8):
            crc = (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
    return crc ^ 0xFFFFFFFF


def lorenz_slope(x, y, z):
    return 10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z


@nest(lambda: (numpy.zeros((500_000, 3)), 1e-3))
def lorenz(path, h):
    x, y, z = 1.0, 1.0, 1.0
    for t in range(len(path)):
        a, b, c = lorenz_slope(x, y, z)
        a, b, c = lorenz_slope(x + h / 2 * a, y + h / 2 * b, z + h / 2 * c)
        x, y, z = x + h * a, y + h * b, z + h * c
        path[t, 0], path[t, 1], path[t, 2] = x, y, z
    return path


@nest(lambda: (2 * whole_numbers(2, 100, 100) - 1, data(60, 100, 100, seed=1), 0.4))
def ising(spins, chances, beta):
    n = spins.shape[0]
    for sweep in range(chances.shape[0]):
        for i in range(n):
            for j in range(n):
                around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
                change = 2 * spins[i, j] * around
                if change <= 0 or chances[sweep, i, j] < math.exp(-beta * change):
                    spins[i, j] = -spins[i, j]
    return spins


@nest(lambda: (data(2500, 3), numpy.zeros(2500, numpy.int64)))
def nearest(points, found):
    for i in range(len(points)):
        best, least = -1, math.inf
        for j in range(len(points)):
            if j == i:
                continue
            distance = 0.0
            for axis in range(3):
                distance += (points[i, axis] - points[j, axis]) ** 2
            if distance < least:
                best, least = j, distance
        found[i] = best
    return found


# These were written once the compiler worked.


def band(n, width):
    rows = data(n, 2 * width + 1)
    rows[:, width] += 2 * width
    return rows


@nest(lambda: (band(20_000, 12), 12), later=True)
def banded_lu(rows, width):
    n = rows.shape[0]
    for k in range(n - 1):
        for i in range(k + 1, min(k + width + 1, n)):
            factor = rows[i, width + k - i] / rows[k, width]
            rows[i, width + k - i] = factor
            for j in range(k + 1, min(k + width + 1, n)):
                rows[i, width + j - i] -= factor * rows[k, width + j - k]
    return rows


@nest(lambda: (data(400, 150), numpy.zeros((150, 150))), later=True)
def gram_schmidt(a, r):
    for k in range(a.shape[1]):
        r[k, k] = np.sqrt(np.sum(a[:, k] * a[:, k]))
        a[:, k] /= r[k, k]
        for j in range(k + 1, a.shape[1]):
            r[k, j] = np.sum(a[:, k] * a[:, j])
            a[:, j] -= r[k, j] * a[:, k]
    return r


@nest(lambda: (dominant(600), data(600, 60)), later=True)
def back_substitution(upper, b):
    n, sides = b.shape
    for side in range(sides):
        for i in range(n - 1, -1, -1):
            value = b[i, side]
            for j in range(i + 1, n):
                value -= upper[i, j] * b[j, side]
            b[i, side] = value / upper[i, i]
    return b


@nest(lambda: (numpy.zeros((48, 48, 48)), data(48, 48, 48), 1.6, 1e-3), later=True)
def over_relaxation(u, source, omega, tolerance):
    n, change, sweeps = len(u), 1.0, 0
    while change > tolerance and sweeps < 40:
        change = 0.0
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                for k in range(1, n - 1):
                    around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                    step = omega * ((around + u[i, j, k - 1] + u[i, j, k + 1] + source[i, j, k]) / 6 - u[i, j, k])
                    u[i, j, k] += step
                    change = max(change, abs(step))
        sweeps += 1
    return u


@nest(lambda: (whole_numbers(4, 2000), whole_numbers(4, 2000, seed=1), numpy.zeros((2001, 2001), "i4")), later=True)
def local_alignment(a, b, score):
    best = 0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            match = 2 if a[i - 1] == b[j - 1] else -1
            score[i, j] = max(0, score[i - 1, j - 1] + match, score[i - 1, j] - 1, score[i, j - 1] - 1)
            if score[i, j] > best:
                best = score[i, j]
    return best


@nest(lambda: (*sparse_rows(3000, 10), data(3000, 64, seed=3), numpy.zeros((3000, 64)), 8), later=True)
def sparse_transposed(starts, columns, values, x, y, repeats):
    for _ in range(repeats):
        for row in range(len(starts) - 1):
            for k in range(starts[row], starts[row + 1]):
                y[columns[k]] += values[k] * x[row]
    return y


@nest(lambda: (whole_numbers(256, 3_000_000, dtype=numpy.uint8),), later=True)
def adler32(message):
    low, high = 1, 0
    for k in range(len(message)):
        low = (low + int(message[k])) % 65521
        high = (high + low) % 65521
    return (high << 16) | low


def pendulum_slope(state):
    return np.array([state[1], -9.81 * math.sin(state[0]) - 0.1 * state[1]])


@nest(lambda: (numpy.array([2.0, 0.0]), numpy.zeros(40_000), 1e-3), later=True)
def runge_kutta(state, angles, h):
    for t in range(len(angles)):
        k1 = pendulum_slope(state)
        k2 = pendulum_slope(state + 0.5 * h * k1)
        k3 = pendulum_slope(state + 0.5 * h * k2)
        k4 = pendulum_slope(state + h * k3)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        angles[t] = state[0]
    return angles


@nest(lambda: (4000, 250), later=True)
def barrier_option(paths, steps):
    state, payoff = 12345, 0.0
    for _ in range(paths):
        price = 100.0
        for _ in range(steps):
            state = (1664525 * state + 1013904223) % 4294967296
            price *= math.exp(0.04 * (state / 4294967296 - 0.5))
            if price > 140.0:
                break
        if price <= 140.0:
            payoff += max(price - 100.0, 0.0)
    return payoff / paths


def cell_lists():
    return data(40_000, 2) - 0.1, numpy.full((60, 60), -1), numpy.zeros(40_000, int), numpy.zeros(40_000, int)


@nest(cell_lists, later=True)
def cell_neighbours(points, first, following, counts):
    side = len(first)
    for p in range(len(points)):
        cx, cy = int(points[p, 0] * side), int(points[p, 1] * side)
        following[p], first[cx, cy] = first[cx, cy], p
    for p in range(len(points)):
        cx, cy = int(points[p, 0] * side), int(points[p, 1] * side)
        for x in range(max(cx - 1, 0), min(cx + 2, side)):
            for y in range(max(cy - 1, 0), min(cy + 2, side)):
                q = first[x, y]
                while q >= 0:
                    if (points[p, 0] - points[q, 0]) ** 2 + (points[p, 1] - points[q, 1]) ** 2 < 1 / side**2:
                        counts[p] += 1
                    q = following[q]
    return counts
