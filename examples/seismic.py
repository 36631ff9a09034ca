"""A seismic inversion: finds the speed of sound underground from the echoes of some shots.

Run it as `scripts/run -n 4 examples/seismic.py --team 2`. Each team of ranks simulates its own shots, on a grid that is
sharded over the team. The wave solver is plain NumPy, and its gradient drives SciPy's L-BFGS-B. Lengths are in cells,
and times in steps.
"""

import argparse

import numpy
from scipy.optimize import minimize

import granum as np

INSIDE = (slice(1, -1), slice(1, -1))
MARGIN = 10  # cells, in which waves fade before they reach an edge


def echoes(speed, damping, source, steps):
    """What receivers on two lines, above and below the ground of interest, hear of one shot."""
    old, u = np.zeros_like(speed), np.zeros_like(speed)
    heard = np.zeros((steps, 2, speed.shape[1] - 2 * MARGIN))
    squared = speed[INSIDE] ** 2
    for t in range(steps):
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[INSIDE]
        old[INSIDE] = (2 * u[INSIDE] - (1 - damping) * old[INSIDE] + squared * laplacian) / (1 + damping)
        phase = ((t - 30) / 9) ** 2
        old[source] += (1 - 2 * phase) * numpy.exp(-phase)
        old, u = u, old
        heard[t] = u[MARGIN :: len(u) - 2 * MARGIN - 1, MARGIN:-MARGIN]
    return heard


def draw(true, found, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, model, title in zip(figure.subplots(1, 2), (true, found), ("true", "recovered")):
        image = axes.imshow(model[MARGIN:-MARGIN, MARGIN:-MARGIN], vmin=true.min(), vmax=true.max(), cmap="RdBu_r")
        axes.set_title(title)
    figure.colorbar(image, label="speed, in cells a step")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=72, help="cells along each side")
    parser.add_argument("--shots", type=int, default=4)
    parser.add_argument("--team", type=int, default=1, help="ranks in each team")
    parser.add_argument("--iterations", type=int, default=12)
    parser.add_argument("--output", default="seismic.png")
    given = parser.parse_args()
    teams, n = np.teams(size=given.team), given.size

    z, x = numpy.ogrid[-1 : 1 : n * 1j, -1 : 1 : n * 1j]
    true = 0.5 + 0.05 * numpy.exp(-25 * ((x + 0.25) ** 2 + z**2)) - 0.05 * numpy.exp(-25 * ((x - 0.25) ** 2 + z**2))
    depth = numpy.maximum(numpy.maximum(abs(x), abs(z)) * n / 2 - (n / 2 - MARGIN), 0)
    damping, steps = np.asarray(0.2 * (depth[INSIDE] / MARGIN) ** 2), 3 * n
    places = numpy.linspace(MARGIN + 2, n - MARGIN - 3, given.shots).astype(int).tolist()
    sources = teams.share([(MARGIN + 1 if k % 2 else n - MARGIN - 2, place) for k, place in enumerate(places)])
    observed = [echoes(np.asarray(true), damping, source, steps) for source in sources]

    def model(change):
        return 0.5 + 0.1 * np.ndimage.gaussian_filter(change, 2.0)

    def misfit(change, source, heard):
        return ((echoes(model(change), damping, source, steps) - heard) ** 2).sum()

    misfits = []

    def objective(flat):
        change = np.asarray(flat.reshape(n, n))
        value, gradient = 0.0, np.zeros_like(change)
        for source, heard in zip(sources, observed):
            own_value, own_gradient = np.value_and_grad(misfit)(change, source, heard)
            value, gradient = value + own_value, gradient + own_gradient
        value, gradient = teams.sum((value, gradient))  # the same bits everywhere, so all ranks take the same step
        misfits.append(float(value))
        return misfits[-1], gradient.to_numpy().ravel()

    bounds, options = [(-1.5, 1.5)] * n**2, {"maxiter": given.iterations}
    result = minimize(objective, numpy.zeros(n * n), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    found = model(np.asarray(result.x.reshape(n, n))).to_numpy()
    if teams.index == 0 and np.comm.rank == 0:
        error = numpy.linalg.norm(found - true) / numpy.linalg.norm(0.5 - true)
        print(f"misfit {misfits[0]:.4e} -> {result.fun:.4e}; the model's error is {error:.3f} of the first guess's")
        draw(true, found, given.output)


if __name__ == "__main__":
    main()
