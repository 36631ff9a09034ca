"""Implicit heat flow on a mesh of triangles, by linear finite elements. The rim is held at zero.

Run it as `scripts/run -n 4 examples/finite_elements.py [mesh.npz]`, and open `plate.xdmf` in ParaView. After a kill or
a time limit, run it again, on any number of ranks: it goes on from its last checkpoint.
"""

import argparse
import sys

import numpy
from scipy.spatial import Delaunay

import granum as np
from granum import sparse


def disc(count):
    """Points like the seeds of a sunflower, and a ring around them. Neighbours have numbers that are close."""
    seeds, ring = numpy.arange(count) + 0.5, round(2 * (numpy.pi * count) ** 0.5)
    inner = numpy.sqrt(seeds / (count + ring / 2)) * numpy.exp(1j * numpy.pi * (3 - 5**0.5) * seeds)
    places = numpy.concatenate([inner, numpy.exp(2j * numpy.pi * numpy.arange(ring) / ring)])
    points = numpy.stack([places.real, places.imag], axis=1)
    return {"points": points, "triangles": Delaunay(points).simplices, "rim": numpy.arange(len(points)) >= count}


def assemble(points, triangles):
    """The matrices of mass and of stiffness. Each triangle adds 3 x 3 entries to both."""
    x, y = points[:, 0][triangles], points[:, 1][triangles]
    dx, dy = (np.roll(along, 1, axis=1) - np.roll(along, -1, axis=1) for along in (x, y))  # the edge opposite a corner
    area = abs(dx[:, 0] * dy[:, 1] - dx[:, 1] * dy[:, 0])[:, None, None] / 2
    mass = area * (1 + np.eye(3)) / 12
    stiffness = (dx[:, :, None] * dx[:, None] + dy[:, :, None] * dy[:, None]) / (4 * area)
    rows, columns = np.broadcast_arrays(triangles[:, :, None], triangles[:, None])
    matrix = sparse.Assembler((rows.ravel(), columns.ravel()), (len(points), len(points)))
    return matrix(mass.ravel()), matrix(stiffness.ravel())


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument(
    "mesh", nargs="?", help="an .npz file of `points`, `triangles` and the mask `rim` (default: a disc)"
)
parser.add_argument("--points", type=int, default=100_000, help="inside the default disc")
parser.add_argument("--dt", type=float, default=1e-3)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--frame-every", type=int, default=10)
parser.add_argument("--checkpoint-every", type=int, default=50)
parser.add_argument("--output", default="plate.h5", help="ends in .h5, .nc or .zarr")
parser.add_argument("--checkpoint", default="plate-checkpoint")
options = parser.parse_args()
if min(options.points, options.dt, options.frame_every, options.checkpoint_every) <= 0:
    parser.error("--points, --dt and the intervals must be positive")
stop = np.checkpoint.StopRequest()

mesh = np.load(options.mesh) if options.mesh else disc(options.points)
points, triangles, rim = (np.asarray(mesh[name]) for name in ("points", "triangles", "rim"))
mass, stiffness = assemble(points, triangles)

# Backward Euler. The rows and columns of the rim become those of the identity, so the matrix stays symmetric.
inside = np.where(rim, 0.0, 1.0)
system = (mass + options.dt * stiffness) * inside * inside[:, None] + sparse.diags_array(1 - inside)
multigrid = sparse.SmoothedAggregation(system)

if np.checkpoint.exists(options.checkpoint):
    state = np.checkpoint.load(options.checkpoint)
    if (state["dt"], state["u"].shape) != (options.dt, rim.shape):
        parser.error(f"{options.checkpoint} belongs to a run with another --dt or mesh")
    u, step = state["u"], state["step"]
    np.print(f"going on from step {step}")
else:
    u, step = inside * np.exp(-10 * ((points[:, 0] - 0.3) ** 2 + points[:, 1] ** 2)), 0

with np.series(options.output, points=points, cells=triangles, resume=True) as out:
    if step == 0:
        out.append(0.0, u=u, heat=(mass @ u).sum())
    stopping = False
    while step < options.steps and not stopping:
        u, failed = sparse.cg(system, inside * (mass @ u), x0=u, rtol=1e-10, M=multigrid)
        if failed:
            sys.exit(f"conjugate gradients did not converge after step {step}")
        step, stopping = step + 1, stop.received()
        if step % options.frame_every == 0:  # before the checkpoint, or a kill between the two would skip this frame
            out.append(step * options.dt, u=u, heat=(mass @ u).sum())
        if step % options.checkpoint_every == 0 or stopping:
            np.checkpoint.save(options.checkpoint, {"u": u, "step": step, "dt": options.dt})
np.print(f"step {step}: hottest {u.max():.6f}; {options.output} has {len(out)} frames")
