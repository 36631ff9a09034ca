"""Eight ranks cut a cube along all three axes."""

from support import ROOT, run_job

SCRIPT = """
import granum
from support import check, counting, grid

cube = grid(granum, 9, 10, 11)
assert all(part.stop - part.start < extent for part, extent in zip(cube.local_slices, cube.shape))
with counting() as growth:
    corners = sum(cube[i : 7 + i, j : 8 + j, k : 9 + k] for i in (0, 1, 2) for j in (0, 1, 2) for k in (0, 1, 2))
assert 0 < granum.comm.allreduce(growth["messages"]) <= 8 * 7


def program(xp):
    a = grid(xp, 9, 10, 11)
    a[1:-1, 1:-1, 1:-1] = a[2:, 2:, 2:] - a[:-2, :-2, :-2] + a[2:, :-2, 1:-1]
    flat = a.reshape(90, 11)
    flat[40:50] += 1
    return (
        [a, flat, xp.roll(a, (1, -2, 3), (0, 1, 2)), a.T + 1, a.sum(), a.max(1), a.sum((0, 2))],
        [xp.cumsum(a, 1), a[[8, 0, 3], :, [1, 10, 5]], a[a > 90], xp.sort(a, 0), a @ a[0].T],
    )


check(program)
print("checked")
"""


def test_a_grid_of_three_dimensions(monkeypatch):
    monkeypatch.chdir(ROOT / "tests")
    job = run_job(SCRIPT, 8, GRANUM_SHARD_MIN=0, GRANUM_WHOLE_MAX=0)
    assert (job.returncode, job.stdout.count("checked")) == (0, 8), job.stderr
