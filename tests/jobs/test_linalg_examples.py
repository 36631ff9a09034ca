import numpy
import pytest
import scipy.io
import scipy.sparse.linalg
from matplotlib.image import imread

from support import ROOT, finish_job, run_job, start_job


def test_navier_stokes_prints_what_numpy_prints(tmp_path):
    path, arguments = ROOT / "examples/navier_stokes.py", ["--size", 29, "--time", 1]
    ours = finish_job(start_job([path, *arguments], ranks=3, cwd=tmp_path, GRANUM_SHARD_MIN=100))
    assert ours.returncode == 0, ours.stderr
    assert imread(tmp_path / "vorticity.png").shape[:2] == (29, 29)
    text = path.read_text().replace("import granum as np", "import numpy as np").replace("np.print(", "print(")
    numpys = finish_job(
        start_job(["-c", text.replace("np.comm.rank", "0").replace(".to_numpy()", ""), *arguments], cwd=tmp_path)
    )
    assert ours.stdout == numpys.stdout != "", numpys.stderr


def test_poisson_solves_the_matrix_of_its_file(tmp_path):
    job = finish_job(
        start_job([ROOT / "examples/poisson.py", "--size", 23], ranks=2, cwd=tmp_path, GRANUM_SHARD_MIN=100)
    )
    assert job.returncode == 0, job.stderr
    expected = scipy.sparse.linalg.spsolve(scipy.io.mmread(tmp_path / "poisson.mtx").tocsc(), numpy.ones(23**2))
    numpy.testing.assert_allclose(numpy.load(tmp_path / "solution.npy"), expected, rtol=1e-6)


@pytest.mark.backend("openmp")
def test_products_need_no_scipy_and_the_rest_names_the_extra():
    script = """
        import sys
        sys.modules["scipy"] = None
        import numpy, granum
        a = numpy.random.default_rng(0).standard_normal((401, 401))
        numpy.testing.assert_allclose(numpy.asarray(granum.asarray(a) @ a), a @ a, atol=1e-11)
        try:
            granum.sparse.csr_array(a)
        except ModuleNotFoundError as error:
            granum.print(error)
    """
    job = run_job(script, ranks=2)
    assert job.returncode == 0, job.stderr
    assert "granum[linalg]" in job.stdout
