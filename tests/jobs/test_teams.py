"""Teams of ranks, and the seismic example, which sums gradients over them."""

import re

from matplotlib.image import imread

from support import ROOT, finish_job, run_job, start_job

JOINS = """
    import numpy, pytest
    from mpi4py import MPI
    import granum as np

    with pytest.raises(ValueError, match="do not make up"):
        np.teams([1, 1])
    teams = np.teams(SIZES)
    assert teams.size == np.comm.size
    with pytest.raises(np.SetupError, match="already started"):
        np.teams(1)
    runs = dict(MPI.COMM_WORLD.allgather((teams.index, teams.share(range(7)))))
    assert sum(runs.values(), []) == list(range(7)) and list(map(len, runs.values())) == SHARES

    def of(team):
        rng = numpy.random.default_rng(team)
        shapes = [(7, 9), (3,), (40,), (1, 2, 30), (0, 4)]
        return {"arrays": [rng.normal(size=shape) for shape in shapes], "turned": rng.normal(size=(9, 5)).T * 1j}

    own, everyone = of(teams.index), [of(team) for team in range(teams.count)]
    own = {"arrays": list(map(np.asarray, own["arrays"])), "turned": np.asarray(own["turned"])}
    total, mean, last = teams.sum(own), teams.mean(own), teams.broadcast(own, teams.count - 1)
    assert np.stats()["bytes_gathered"] == 0
    for pick in [lambda tree: tree["turned"]] + [lambda tree, k=k: tree["arrays"][k] for k in range(5)]:
        numpy.testing.assert_allclose(pick(total).to_numpy(), sum(map(pick, everyone)), 1e-12)
        numpy.testing.assert_allclose(pick(mean).to_numpy(), sum(map(pick, everyone)) / teams.count, 1e-12)
        numpy.testing.assert_array_equal(pick(last).to_numpy(), pick(everyone[-1]))
        numpy.testing.assert_array_equal(pick(own).to_numpy(), pick(everyone[teams.index]))
        assert len(set(MPI.COMM_WORLD.allgather(pick(total).to_numpy().tobytes()))) == 1
    assert teams.sum((teams.index, True, 0.5)) == (sum(range(teams.count)), teams.count, teams.count / 2)

    with pytest.raises(ValueError, match=r"asks for the sum of float64.*but team"):
        teams.sum(np.zeros(3 + teams.index))
    with pytest.raises(np.GradientError):
        np.grad(teams.sum)(1.0)
    if teams.index == 1:
        with pytest.raises(RuntimeError, match="another team has ended"):
            teams.sum(1.0)
        np.print("done")
"""


def test_teams_of_uneven_sizes_join_their_arrays():
    for ranks, sizes, shares in [(5, 3, [5, 2]), (4, [1, 2, 1], [2, 4, 1])]:
        script = JOINS.replace("SIZES", str(sizes)).replace("SHARES", str(shares))
        job = run_job(script, ranks, GRANUM_SHARD_MIN=16, GRANUM_WHOLE_MAX=0)
        assert (job.returncode, job.stdout) == (0, "done\n"), job.stderr


def test_the_seismic_example_fits_its_data(tmp_path):
    arguments = [ROOT / "examples/seismic.py", "--size", 36, "--shots", 2, "--team", 2, "--iterations", 3]
    job = finish_job(start_job(arguments, ranks=3, cwd=tmp_path))
    assert job.returncode == 0, job.stderr
    first, last, error = map(float, re.findall(r"\d\.\d+(?:e.\d+)?", job.stdout))
    assert last < first / 2 and error < 1
    assert imread(tmp_path / "seismic.png").std() > 0.1
