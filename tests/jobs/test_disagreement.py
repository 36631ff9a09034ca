"""Host values that differ between the ranks, and go into sharded work, are refused on every rank with their line."""

import textwrap

import pytest

from support import finish_job, run_job, start_job

# A job never recovers from a disagreement. To try many in one job, this forgets each one once it has been raised.
DRIVER = """
import numpy, pytest, scipy.sparse, scipy.special
import granum as np
from granum.comms.job.lockstep import history
from granum.runtime.context import context

rank, n = np.comm.rank, 40_002
transport = context().network.transport
last = rank == np.comm.size - 1
own = numpy.arange(3.0) + last
scaled = np.fuse(lambda a, factor: a * factor)


@np.pk.workunit
def weighted(i, total, x, weight):
    total += weight * x[i]


@np.pk.workunit
def doubled(i, x):
    x[i] *= 2


ends = np.fuse(lambda a, factor: np.resplit((a * factor)[-3:], ()))
for name, (program, line) in REFUSED.items():
    names = globals() | {"x": np.ones(n), "grid": np.ones((n // 3, 3))}
    with pytest.raises(ValueError, match=f"given different values .* at {name}:{line}\\\\n") as refusal:
        exec(compile(program, name, "exec"), names)
        if transport.on_streams:  # a reduction raises when its result is read
            context().space.compute.finish()
        print("not refused:", name)
    with pytest.raises(ValueError, match="given different values"):
        float(np.ones(n).sum())
    if transport.on_streams:
        np.comm.Barrier()
        transport.sentry._signs[-1], transport.sentry._account = 0, ''
    history.values = history.compared = 0
    history.sources.clear()
    del names, refusal
for program in ALLOWED:
    exec(program, globals() | {"x": np.ones(n), "grid": np.ones((n // 3, 3))})
    assert np.ones(n).sum() == n
"""
REFUSED = {
    "constant": ("y = x * (1.0 + last)\ny += 2\ny.sum()", 1),
    "constants that Python hashes alike": ("y = x * (-1.0 - last)\ny.to_numpy()", 1),
    "fill": ("x[0] = 7\ngrid[5] = last\ngrid.local", 2),
    "place": ("x[0] = 7\nx[1 + last] = 2\nnp.sync()", 2),
    "host array": ("h = numpy.ones(n); h[-1] += last\ny = np.asarray(h)\nnp.save('never.npy', y)", 2),
    "signs of a strided host array": ("y = x + numpy.full(2 * n, 1.0 - 2 * last)[::2]\ny.max()", 1),
    "host order": ("y = x[numpy.random.default_rng(rank).permutation(n)]\ny.sum()", 1),
    "few indices": ("x[[1, 2 + last]] = 0\nx.sum()", 1),
    "small host array": ("y = grid * own\ny.sum()", 1),
    "small result": ("w = np.sqrt(np.asarray(own) * 2)\ny = grid * w\ny.sum()", 2),
    "small write": ("w = np.ones(3); (grid * w).sum()\nw[1] = 1 + last\ny = grid * w\ny.sum()", 3),
    "small pending write": ("w = np.ones(3); y = grid * w\nw *= 2 + last\ny = y * w\ny.sum()", 3),
    "small scalar": ("s = np.asarray(own).sum()\ny = x * s\ny.sum()", 2),
    "shared memory": ("w = np.ones(3); mine = w.local; (grid * w).sum()\nmine += last\ny = grid * w\ny.sum()", 3),
    "large whole array": ("w = np.asarray(numpy.full(n, rank), split=())\ny = x * w\ny.sum()", 2),
    "option of an algorithm": ("y = np.ndimage.uniform_filter1d(x, 3, mode='constant', cval=rank)\ny.sum()", 1),
    "argument of a fused function": ("scaled(x, 2.0), scaled(x, 3.0)\ny = scaled(x, 4.0 + last)\ny.sum()", 2),
    "copy into a whole array": ("w = np.zeros(3)\nw[:] = (x * rank)[-3:]\nprint(w)", 2),
    "few elements of a result": ("y = x * rank\nprint(np.resplit(y[[1, -1]], ()))", 1),
    "small product": ("y = grid * rank\nprint(y.T @ grid)", 1),
    "whole result of a fused function": ("print(ends(x, 2.0 + last))", 1),
    "number of a workunit": ("print(np.pk.parallel_reduce(n, weighted, x=x, weight=1.0 + last))", 1),
    "range of a reduction": ("print(np.pk.parallel_reduce(n - last, weighted, x=x, weight=1.0))", 1),
    "range of a workunit": ("np.pk.parallel_for(n - last, doubled, x=x)\nx.sum()", 1),
    "number of another library's ufunc": ("y = scipy.special.iv(last + 1.0, x)\ny.sum()", 1),
    "global of vectorize": ("y = np.vectorize(lambda v: len(str(v)) + own[0])(x)\ny.sum()", 1),
    "argument of vectorize": ("y = np.vectorize(lambda v, k: len(str(v)) + k)(x, rank)\ny.sum()", 1),
    "option of map_overlap": ("y = np.map_overlap(lambda p, k: p + k, x, depth=0, k=rank)\ny.sum()", 1),
    "boundary of map_overlap": ("y = np.map_overlap(abs, x, depth=1, boundary=rank)\ny.sum()", 1),
    "seed": ("y = np.random.default_rng(rank).random(n)\ny.sum()", 1),
    "seed of NumPy's stream": ("y = np.random.RandomState(rank).rand(3_000_000)\ny.sum()", 1),
    "sparse matrix": ("a = np.sparse.csr_array(scipy.sparse.eye_array(n) * (1 + last))\n(a @ x).sum()", 1),
}
ALLOWED = [
    "d, x = {}, x.cumsum()\nfor _ in 'ab': np.map_overlap(lambda p: p + 0 * d.setdefault(0, p[0]), x, depth=0).sum()",
    "assert np.map_overlap(lambda p: p * rank, x, depth=0, check_depth=False).min() == 0",
    "s = x.sum()\nif last: assert float(np.sqrt(s * 2 + rank)) > 0",
    "y = np.from_local(numpy.full(n, rank), copy=True)\nassert (y * 2).max() == 2 * np.comm.size - 2",
    "x.local[...] = rank\nassert (x + 1).max() == np.comm.size",
    "np.sync()\nif last: assert (np.asarray(own) * rank).sum() == 6 * rank",
    "y = x * float('nan')\nassert np.isnan(y).all()",
    "h = numpy.ones((n // 3, 3 + last))[:, :3]\nassert (grid + h).sum() == 2 * n",
    "numpy.full(9, rank)\nw = np.empty(9); w[:3] = 2\nassert (grid * w[:3]).sum() == 2 * n",
    "w = np.ones(900); numpy.full(900, rank + 0.5)\nw = np.add(w, 1, where=np.arange(900) < 3)\n(grid * w[:3]).sum()",
]


@pytest.mark.parametrize(("ranks", "jit"), [(2, None), (3, "always")])
def test_kinds_of_values(ranks, jit, tmp_path):
    pytest.importorskip("scipy")
    (tmp_path / "driver.py").write_text(f"REFUSED, ALLOWED = {REFUSED!r}, {ALLOWED!r}\n{DRIVER}")
    variables = {"GRANUM_JIT": jit, "GRANUM_SHARD_MIN": None, "GRANUM_STAND_INS": "on"}  # or a GPU waits for nvcc
    job = finish_job(start_job(["driver.py"], ranks, cwd=tmp_path, **variables))
    assert (job.returncode, job.stdout) == (0, ""), job.stderr
    assert not (tmp_path / "never.npy").exists()


@pytest.mark.parametrize("last_line", ["print('wrong', y.sum())", "pass"])
def test_the_job_ends_with_the_line(last_line):
    script = f"""\
        import granum as np
        y = np.ones(50) * np.comm.rank
        {last_line}
    """
    job = run_job(textwrap.dedent(script), 2, GRANUM_SHARD_MIN=0)
    assert job.returncode != 0 and "wrong" not in job.stdout
    assert "rank 0 and rank 1 have given different values to work on sharded arrays, at <string>:2" in job.stderr
