"""`python -m granum run`, and `%load_ext granum`."""

import re
import textwrap

import pytest

from support import ROOT, finish_job, start_job

HELPER = """
import numpy as np
from numpy.linalg import norm

def walk(n):
    a = np.zeros(n)
    for i in range(1, n):
        a[i] = a[i - 1] + 1
    return a
"""
SCRIPT = """
import sys
import helper

print(__name__, sys.argv[1:], sys.modules["__main__"].__file__ == __file__)
a = helper.walk(400_000)
if sys.argv[1] == "exit":
    import granum
    compiled = granum.stats()["compiled_turns"] > 399_000
    print(f"{type(a).__module__} {helper.norm is granum.linalg.norm} {compiled} {int(a[-1])}", flush=True)
    granum.comm.Barrier()  # the first rank that fails ends the job
    sys.exit(7)
for i in range(400_000):
    a[i] = a[i + 1]
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    (tmp_path / "script.py").write_text(SCRIPT)
    return tmp_path / "script.py"


def python(*arguments, ranks=1):
    return finish_job(start_job(arguments, ranks))


def test_a_failing_script_ends_as_under_python(script):
    plain, ours = python(script, "--numpy", "-h"), python("-m", "granum", "run", script, "--numpy", "-h")
    assert "IndexError" in plain.stderr
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


@pytest.mark.backend("openmp")  # on GPUs a sharded array never becomes whole, so its serial loop stays with Python
def test_numpy_is_granum_on_two_ranks(script):
    job = python("-m", "granum", "run", "--numpy", script, "exit", ranks=2)
    assert job.returncode == 7
    assert job.stdout.count("granum True True 399999") == 2


def test_loops_on_numpys_arrays_need_no_library(tmp_path):
    """As on a GPU's host."""
    (tmp_path / "plain.py").write_text(
        textwrap.dedent("""
        import numpy as np
        import granum

        a, z = np.linspace(0.1, 0.9, 64), np.linspace(0.1, 0.9, 64) * 1j
        for i in range(50_000):
            b = np.sin(a) + np.tanh(a) % 0.3 + (a * i) // 7 + np.arcsinh(a) + abs(np.exp(z) ** z + np.sin(z))
        print(f"{b.sum():.6f}", granum.kernels.monitor.counters.compiled_turns > 49_000)
        """)
    )
    total = python(tmp_path / "plain.py").stdout.split()[0]
    assert python("-m", "granum", "run", tmp_path / "plain.py").stdout.split() == [total, "True"]


@pytest.mark.backend("openmp")
def test_the_examples_of_the_docs(tmp_path):
    storage, peaks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/loops.md").read_text(), re.DOTALL)
    (tmp_path / "both.py").write_text(f"{storage}{peaks}np.print(np.stats()['compiled_turns'] > 2_003_000)")
    job = python("-m", "granum", "run", "--numpy", tmp_path / "both.py", ranks=2)
    assert "40000.0 10.0\nTrue" in job.stdout, job.stderr


def test_a_missing_script(tmp_path):
    job = python("-m", "granum", "run", tmp_path / "none.py")
    assert job.returncode == 2
    assert "none.py" in job.stderr


def test_a_notebook():
    pytest.importorskip("IPython")
    text = f"""
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell()
        counted = "import granum; granum.stats()['compiled_turns']"
        for cell in ["%load_ext granum", {HELPER!r}, "walk(400_000)[-1]", counted]:
            shell.run_cell(cell).raise_error()
        """
    job = python("-c", textwrap.dedent(text))
    assert "399999.0" in job.stdout, job.stderr
    assert int(job.stdout.split()[-1]) > 399_000
