"""More programs of the kinds in sample_programs.py, to show whether a gain there is a gain for the kind."""

import numpy

from sample_programs import _data


def knapsack(np, items=60, room=900):
    weights, values = (_data(np, items) * 40).astype(int), _data(np, items, seed=1)
    best = np.zeros((items + 1, room + 1))
    for i in range(items):
        for w in range(room + 1):
            best[i + 1, w] = best[i, w] if weights[i] > w else max(best[i, w], best[i, w - weights[i]] + values[i])
    return best


def ising(np, n=24, sweeps=40):
    spins, chance = np.where(_data(np, n, n) > 0.55, 1, -1), _data(np, sweeps, n, n, seed=1)
    for sweep in range(sweeps):
        for i in range(n):
            for j in range(n):
                around = spins[i - 1, j] + spins[(i + 1) % n, j] + spins[i, j - 1] + spins[i, (j + 1) % n]
                if chance[sweep, i, j] < np.exp(-0.8 * spins[i, j] * around):
                    spins[i, j] *= -1
    return spins


def few_bodies(np, n=12, steps=3000, h=1e-4):
    x, v, mass = _data(np, n, 3), np.zeros((n, 3)), _data(np, n, seed=1)
    for _ in range(steps):
        d = x[None, :, :] - x[:, None, :]
        r2 = np.sum(d * d, axis=-1) + 0.01
        v += h * np.einsum("ijk,ij,j->ik", d, r2**-1.5, mass)
        x += h * v
    return x


def viterbi(np, states=16, length=6000):
    moves, seen = np.log(_data(np, states, states)), np.log(_data(np, length, states, seed=1))
    score, back = seen[0].copy(), np.zeros((length, states), dtype=np.int64)
    for t in range(1, length):
        options = score[:, None] + moves
        back[t], score = options.argmax(axis=0), options.max(axis=0) + seen[t]
    return back


def cholesky_by_columns(np, n=700):
    a = _data(np, n, n)
    a = a + a.T + 2 * n * np.eye(n)
    for j in range(n):
        a[j, j] = np.sqrt(a[j, j] - a[j, :j] @ a[j, :j])
        a[j + 1 :, j] = (a[j + 1 :, j] - a[j + 1 :, :j] @ a[j, :j]) / a[j, j]
    return np.tril(a)


def shortest_paths(np, n=400):
    d = _data(np, n, n)
    for k in range(n):
        d = np.minimum(d, d[:, k, None] + d[k])
    return d


def rolling_scores(np, n=6000, window=120):
    prices, out = np.cumsum(_data(np, n) - 0.55), []
    for t in range(window, n):
        recent = prices[t - window : t]
        out.append((prices[t] - recent.mean()) / recent.std())
    return np.array(out)


def k_means(np, n=60_000, k=6):
    points = _data(np, n, 3)
    centres = points[:k].copy()
    for _ in range(12):
        nearest = ((points[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)
        for c in range(k):
            centres[c] = points[nearest == c].mean(axis=0)
    return centres


def minibatches(np, n=20_000, width=20, batch=50):
    x, w = _data(np, n, width) - 0.55, np.zeros(width)
    y, order = (x @ _data(np, width, seed=1) > 0).astype(float), np.argsort(_data(np, n, seed=2))
    for _ in range(8):
        for start in range(0, n, batch):
            rows = order[start : start + batch]
            error = 1 / (1 + np.exp(-x[rows] @ w)) - y[rows]
            w -= 0.1 * x[rows].T @ error / batch
    return w


def particles_in_cells(np, n=100_000, cells=256, steps=40):
    x, v = (_data(np, n) - 0.1) / 0.9 * cells, _data(np, n, seed=1) - 0.55
    for _ in range(steps):
        cell = x.astype(int) % cells
        charge = np.bincount(cell, minlength=cells) * (cells / n) - 1
        field = np.cumsum(charge - charge.mean())
        v += 0.01 * field[cell]
        x = (x + v) % cells
    return v


def split_step(np, n=1024, steps=2500):
    x, k = np.linspace(-10, 10, n), np.fft.fftfreq(n, 0.02)
    wave, drift = np.exp(-(x**2)) + 0j, np.exp(-1e-3j * k**2)
    for _ in range(steps):
        wave = np.fft.ifft(drift * np.fft.fft(wave * np.exp(1e-3j * np.abs(wave) ** 2)))
    return wave


def relaxation(np, n=200):
    u, source, changes = np.zeros((n, n)), _data(np, n, n) / n**2, []
    while len(changes) < 800:
        before = u.copy()
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] + source[1:-1, 1:-1])
        u[:, -1] = u[:, -2]
        changes.append(float(np.abs(u - before).max()))
    return np.array(changes)


def life(np, n=300, steps=400):
    alive, counts = (_data(np, n, n) > 0.7).astype(np.uint8), numpy.zeros(steps, int)
    for t in range(steps):
        around = sum(np.roll(alive, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        alive = ((around == 3) | ((alive == 1) & (around == 2))).astype(np.uint8)
        counts[t] = alive.sum()
    return np.asarray(counts)


def bootstrap(np, n=500, draws=4000):
    rng, sample, means = np.random.default_rng(1), _data(np, n), np.empty(draws)
    for draw in range(draws):
        means[draw] = np.mean(sample * rng.random(n)) + rng.random()
    return np.percentile(means, [5, 50, 95])


PROGRAMS = {name: f for name, f in list(globals().items()) if callable(f) and not name.startswith("_")}
