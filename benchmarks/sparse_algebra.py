"""Assembly from triplets and a 3-D Poisson problem, beside SciPy and PyAMG, or on a GPU beside CuPy.

`python benchmarks/sparse_algebra.py [assembly] [poisson] [steps] [iterations]`, alone or under mpirun. The peers run in
a job of one rank, and PyAMG only if it is installed. Granum's kernels are compiled first, on a small problem.
"""

import argparse
import time
from importlib import import_module
from importlib.util import find_spec

import granum as np

TOPICS = ("assembly", "poisson", "steps", "iterations")
TOLERANCE = 1e-8

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("topics", nargs="*", default=TOPICS, help=", ".join(TOPICS))
parser.add_argument("--triplets", type=int, default=10_000_000)
parser.add_argument("--side", type=int, default=128)
parser.add_argument("--no-peers", action="store_true")
options = parser.parse_args()
if unknown := set(options.topics) - set(TOPICS):
    parser.error(f"unknown topics: {sorted(unknown)}")

ON_GPU = np.zeros(1).__dlpack_device__()[0] != 1
WITH_PEERS = np.comm.size == 1 and not options.no_peers
PEER, package = ("CuPy", "cupyx.scipy.sparse") if ON_GPU else ("SciPy", "scipy.sparse")
xp, peer = import_module("cupy" if ON_GPU else "numpy"), import_module(package)
peer_cg = import_module(f"{package}.linalg").cg


def timed(work, repeats=1):
    """The best time, and the last result."""
    times = []
    for _ in range(repeats):
        result = None
        np.sync()
        np.comm.Barrier()
        start = time.perf_counter()
        result = work()
        np.sync()
        if ON_GPU:
            xp.cuda.runtime.deviceSynchronize()
        np.comm.Barrier()
        times.append(time.perf_counter() - start)
    return min(times), result


def mesh_triplets(count):
    """Nine for each triangle of a square, element by element."""
    side, number = int((count / 18) ** 0.5), np.arange(count)
    cell, upper = number // 18 % side**2, number // 9 % 2
    origin = cell + cell // side
    rows, columns = (
        origin + (k == 1) * (1 + upper * side) + (k == 2) * (side + 2) for k in (number // 3 % 3, number % 3)
    )
    return rows, columns, (side + 1) ** 2


def random_triplets(count):
    rng = np.random.default_rng(0)
    return rng.integers(0, count // 10, count), rng.integers(0, count // 10, count), count // 10


def assembly(make):
    rows, columns, n = make(options.triplets)
    values = np.random.default_rng(1).random(options.triplets)
    seconds, matrix = timed(lambda: np.sparse.csr_array((values, (rows, columns)), (n, n)), 3)
    share = 24 * options.triplets / np.comm.size
    peak = max(np.comm.allgather(np.stats()["peak_bytes"])) / share
    assembler = np.sparse.Assembler((rows, columns), (n, n))
    again = timed(lambda: assembler(values), 3)[0]
    line = f"{make.__name__}: {seconds:.3f} s, new values {again:.3f} s, peak so far {peak:.1f} shares with the input"
    if WITH_PEERS:
        v, i, j = (xp.asarray(array.to_numpy()) for array in (values, rows, columns))
        theirs, expected = timed(lambda: peer.csr_matrix((v, (i, j)), (n, n)), 3)
        assert matrix.nnz == expected.nnz and abs(matrix.local - expected).max() < 1e-12
        line += f"; {PEER} {theirs:.3f} s"
    np.print(line)


def cube(side):
    line = np.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return np.sparse.kronsum(np.sparse.kronsum(line, line), line), np.random.default_rng(0).random(side**3)


def report(name, matrix, b, prepare, solve):
    turns = []
    set_up, M = timed(lambda: prepare(matrix))
    seconds, (x, _) = timed(lambda: solve(matrix, b, rtol=TOLERANCE, M=M, callback=lambda _: turns.append(0)))
    residual = float((((b - matrix @ x) ** 2).sum() / (b**2).sum()) ** 0.5)
    assert residual < 1.01 * TOLERANCE, residual
    np.print(f"{name:<32}{set_up + seconds:7.3f} s, of which set-up {set_up:.3f}; {len(turns)} iterations")


def poisson():
    small, b = cube(40)
    np.sparse.cg(small, b, M=np.sparse.SmoothedAggregation(small), callback=lambda _: None)
    matrix, b = cube(options.side)
    report("Granum, smoothed aggregation", matrix, b, np.sparse.SmoothedAggregation, np.sparse.cg)
    if WITH_PEERS:
        matrix, b = matrix.local, xp.asarray(b.to_numpy())
        report(f"{PEER}'s cg", matrix, b, lambda _: None, peer_cg)
        if find_spec("pyamg") and not ON_GPU:
            levels = import_module("pyamg").smoothed_aggregation_solver
            report("PyAMG, smoothed aggregation", matrix, b, lambda a: levels(a).aspreconditioner(), peer_cg)


def steps(count=40):
    matrix, b = cube(options.side)
    ways = {"Granum": lambda: np.sparse.cg(matrix, b, rtol=0, maxiter=count)}
    if WITH_PEERS:
        rows, vector = matrix.local, xp.asarray(b.to_numpy())
        ways[PEER] = lambda: peer_cg(rows, vector, rtol=0, maxiter=count)
    times = [f"{name} {1e3 * timed(way, 2)[0] / count:.2f} ms" for name, way in ways.items()]
    np.print("a step of cg without a preconditioner:", "; ".join(times))


def iterations(side):
    (matrix, b), turns = cube(side), []
    M = np.sparse.SmoothedAggregation(matrix)
    np.sparse.cg(matrix, b, rtol=TOLERANCE, M=M, callback=lambda _: turns.append(0))
    np.print(f"{side} cubed on {np.comm.size} ranks: {len(turns)} iterations")


if "assembly" in options.topics:
    assembly(mesh_triplets)
    assembly(random_triplets)
if "poisson" in options.topics:
    poisson()
if "steps" in options.topics:
    steps()
if "iterations" in options.topics:
    for part in (4, 2, 1):
        iterations(options.side // part)
