"""The examples are ordinary NumPy: each prints the same with `import numpy as np`."""

import re

import numpy
import pytest
from matplotlib.cbook import get_sample_data
from matplotlib.image import imread

from readers import frames_in
from support import ROOT, finish_job, run_job, start_job

EXAMPLES = {
    "cg.py": ["--size", "140", "--tolerance", "1e-5"],
    "black_scholes.py": ["--size", "45"],
    "logistic.py": ["--samples", "20000", "--features", "9", "--steps", "30"],
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_prints_what_numpy_prints(name):
    path, arguments = ROOT / "examples" / name, EXAMPLES[name]
    text = path.read_text().replace("import granum as np", "import numpy as np").replace("np.print(", "print(")
    ours, numpys = finish_job(start_job([path, *arguments], ranks=3)), finish_job(start_job(["-c", text, *arguments]))
    assert (ours.returncode, numpys.returncode) == (0, 0), ours.stderr + numpys.stderr
    assert ours.stdout == numpys.stdout != ""


def test_heat_on_a_real_elevation_grid(tmp_path):
    elevation = get_sample_data("jacksboro_fault_dem.npz")["elevation"]
    numpy.save(tmp_path / "dem.npy", elevation)
    job = finish_job(start_job([ROOT / "examples/heat.py", "dem.npy", "--steps", 40], ranks=4, cwd=tmp_path))
    assert job.returncode == 0, job.stderr
    u = elevation.astype(float)
    for _ in range(40):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    assert f"after 40 steps: min {u.min():.6f}, mean {u.mean():.6f}, max {u.max():.6f}" in job.stdout
    assert imread(tmp_path / "heat.png").shape[:2] == u.shape


def heat_by_elements(points, triangles, u, dt, steps):
    """Dense, and from the gradients of the shape functions. The rim is the unit circle."""
    corners = numpy.insert(points[triangles], 0, 1, axis=2)
    area, gradients = abs(numpy.linalg.det(corners))[:, None, None] / 2, numpy.linalg.inv(corners)[:, 1:]
    mass, stiffness = numpy.zeros((2, len(u), len(u)))
    numpy.add.at(mass, (triangles[:, :, None], triangles[:, None]), area * (1 + numpy.eye(3)) / 12)
    numpy.add.at(stiffness, (triangles[:, :, None], triangles[:, None]), area * gradients.mT @ gradients)
    inside, frames = numpy.hypot(*points.T) < 1 - 1e-9, numpy.tile(u, (steps + 1, 1))
    step = numpy.linalg.solve((mass + dt * stiffness)[inside][:, inside], mass[inside])
    for number in range(steps):
        frames[number + 1, inside] = step @ frames[number]
    return frames, frames @ mass.sum(0)


def test_finite_elements_go_on_from_a_checkpoint_on_other_ranks(tmp_path):
    """The first run leaves a frame beyond its last checkpoint, as a failure would."""
    pytest.importorskip("h5py")
    command = [ROOT / "examples/finite_elements.py", "--points=200", "--dt=0.01", "--frame-every=2"]
    for ranks, steps in [(2, 4), (1, 8)]:
        arguments = [*command, "--checkpoint-every=3", f"--steps={steps}"]
        job = finish_job(start_job(arguments, ranks, tmp_path, GRANUM_SHARD_MIN=16, GRANUM_GATHER="error"))
        assert job.returncode == 0, job.stderr
    assert "going on from step 3\n" in job.stdout
    found = frames_in(tmp_path / "plate.h5")
    frames, heat = heat_by_elements(found["points"], found["cells"], found["u"][0], 0.01, 8)
    assert found["time"].tolist() == [step * 0.01 for step in range(0, 9, 2)] and heat[-1] < 0.99 * heat[0]
    numpy.testing.assert_allclose(found["u"], frames[::2], atol=1e-8)
    numpy.testing.assert_allclose(found["heat"], heat[::2])


def test_the_readme_program_runs():
    program = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    ours = run_job(program, ranks=2)
    numpys = run_job(program.replace("import granum as np", "import numpy as np").replace("np.print(", "print("))
    assert ours.stdout == numpys.stdout != "", ours.stderr
