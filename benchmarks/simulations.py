"""Whole simulations, written as scientists write them for NumPy: python benchmarks/programs.py --set simulations"""

import numpy

from sample_programs import _data


def finite_volumes(np, n=512, steps=30):
    """Isothermal gas on a periodic grid, with Rusanov's fluxes and a time step that follows the flow."""

    def flux(density, along, across, axis):
        own = density, along, across
        speed = abs(along / density) + 1
        carried = along, along**2 / density + density, along * across / density
        fastest = np.maximum(speed, np.roll(speed, -1, axis))
        return [(f + np.roll(f, -1, axis) - fastest * (np.roll(q, -1, axis) - q)) / 2 for q, f in zip(own, carried)]

    density, px, py = 1 + _data(np, n, n) / 10, np.zeros((n, n)), np.zeros((n, n))
    for _ in range(steps):
        dt = 0.3 / np.max(np.hypot(px, py) / density + 1)
        (mass_x, px_x, py_x), (mass_y, py_y, px_y) = flux(density, px, py, 0), flux(density, py, px, 1)
        for field, x, y in (density, mass_x, mass_y), (px, px_x, px_y), (py, py_x, py_y):
            field -= dt * (x - np.roll(x, 1, 0) + y - np.roll(y, 1, 1))
    return density


def lattice_boltzmann(np, height=200, width=600, steps=30):
    """Flow past a disc, with the nine directions on the last axis."""
    moves = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    cy, cx = np.array(moves).T
    weights = 4 / 9 / 4.0 ** (abs(cx) + abs(cy))
    y, x = np.mgrid[:height, :width]
    disc = (x - width / 4) ** 2 + (y - height / 2) ** 2 < (height / 6) ** 2
    f = weights * (1 + 0.2 * cx) * (1 + _data(np, height, width, 1) / 100)
    for _ in range(steps):
        for i, move in enumerate(moves):
            f[:, :, i] = np.roll(f[:, :, i], move, (0, 1))
        bounced, density = f[disc][:, ::-1], f.sum(axis=2)
        ux, uy = (f * cx).sum(axis=2) / density, (f * cy).sum(axis=2) / density
        along = 3 * (ux[..., None] * cx + uy[..., None] * cy)
        f += 1.5 * (weights * density[..., None] * (1 + along + along**2 / 2 - 1.5 * (ux**2 + uy**2)[..., None]) - f)
        f[disc] = bounced
    return f


def vorticity(np, n=512, steps=40, dt=0.01):
    """Two-dimensional turbulence, by a pseudo-spectral method."""
    ky, kx = np.fft.fftfreq(n, 1 / n)[:, None], np.fft.rfftfreq(n, 1 / n)
    k2 = kx**2 + ky**2
    kept, w = k2 < (n / 3) ** 2, np.fft.rfft2(_data(np, n, n))
    for _ in range(steps):
        stream = w / np.maximum(k2, 1)
        u, v, wx, wy = (np.fft.irfft2(1j * part) for part in (ky * stream, -kx * stream, kx * w, ky * w))
        w = (w - dt * kept * np.fft.rfft2(u * wx + v * wy)) / (1 + dt * 1e-4 * k2)
    return np.fft.irfft2(w)


def plasma(np, count=1_000_000, cells=512, steps=15, dt=0.2):
    """Two streams of electrons, as particles in cells."""
    x, v = _data(np, count) / 0.9 * cells % cells, np.where(np.arange(count) % 2, 3.0, -3.0)
    for _ in range(steps):
        left = np.floor(x).astype(int)
        right, share = (left + 1) % cells, x - left
        charge = np.bincount(left, 1 - share, cells) + np.bincount(right, share, cells)
        field = np.cumsum(charge * cells / count - 1)
        field -= field.mean()
        v += dt * ((1 - share) * field[left] + share * field[right])
        x = (x + dt * v) % cells
    return v


def stars(np, count=1200, steps=25, dt=0.001):
    """Gravity between all pairs."""

    def pull(places):
        offsets = [places[:, k] - places[:, k, None] for k in range(3)]
        strength = sum(offset**2 for offset in offsets)
        strength[strength > 0] = (strength[strength > 0] + 0.01) ** -1.5
        return np.column_stack([(offset * strength) @ masses for offset in offsets])

    places, speeds, masses = _data(np, count, 3), np.zeros((count, 3)), _data(np, count, seed=1) / count
    for _ in range(steps):
        speeds += dt * pull(places)
        places += dt * speeds
    return speeds


def maxwell(np, n=700, steps=150):
    """Yee's scheme around a lens, with a source, a probe and absorbing edges."""
    ez, hx, hy = np.zeros((n, n)), np.zeros((n, n - 1)), np.zeros((n - 1, n))
    y, x = np.ogrid[:n, :n]
    rate, probe = np.where((x - n / 2) ** 2 + (y - n / 2) ** 2 < (n / 5) ** 2, 0.2, 0.5), np.zeros(steps)
    for t in range(steps):
        hx -= 0.5 * (ez[:, 1:] - ez[:, :-1])
        hy += 0.5 * (ez[1:] - ez[:-1])
        ez[0], ez[-1] = (ez[0] + ez[1]) / 2, (ez[-1] + ez[-2]) / 2
        ez[:, 0], ez[:, -1] = (ez[:, 0] + ez[:, 1]) / 2, (ez[:, -1] + ez[:, -2]) / 2
        ez[1:-1, 1:-1] += rate[1:-1, 1:-1] * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
        ez[n // 4, 10:-10] += numpy.sin(t / 5)
        probe[t] = ez[n // 4 + 20, n // 2]
    return np.concatenate([ez[n // 4], probe])


def shallow_water(np, n=600, steps=100, dt=0.05):
    """Waves in a basin, on a staggered grid with upwind depths."""
    h, u, v = 1 + _data(np, n, n) / 10, np.zeros((n + 1, n)), np.zeros((n, n + 1))
    for _ in range(steps):
        u[1:-1] -= dt * (h[1:] - h[:-1])
        v[:, 1:-1] -= dt * (h[:, 1:] - h[:, :-1])
        east, north = np.zeros_like(u), np.zeros_like(v)
        east[1:-1] = u[1:-1] * np.where(u[1:-1] > 0, h[:-1], h[1:])
        north[:, 1:-1] = v[:, 1:-1] * np.where(v[:, 1:-1] > 0, h[:, :-1], h[:, 1:])
        h = h - dt * (np.diff(east, axis=0) + np.diff(north, axis=1))
    return h


PROGRAMS = {name: f for name, f in list(globals().items()) if callable(f) and not name.startswith("_")}
