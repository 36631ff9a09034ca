"""GRANUM_TRACE, and what Kokkos Tools see."""

import json
import subprocess

from granum.kernels.settings import settings
from support import finish_job, run_job, start_job

SCRIPT = """\
import granum as np
u = np.ones((400, 400))
for _ in range(3):
    u = u * 0.5 + np.roll(u, 1, 0)
    np.sync()
float(u.sum())
"""


def test_a_trace_has_kernels_and_messages_of_every_rank(tmp_path):
    script = tmp_path / 'a "quoted" \\name.py'
    script.write_text(SCRIPT)
    job = finish_job(start_job([script], ranks=2, GRANUM_TRACE=tmp_path / "run.json", GRANUM_JIT="always"))
    assert job.returncode == 0, job.stderr
    events = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    for rank in range(2):
        spans = [event for event in events if event["pid"] == rank and event["ph"] == "X"]
        sends = [span["args"]["bytes"] for span in spans if span["name"] == f"to rank {1 - rank}"]
        assert sends == [400 * 8] * 3
        for track in ("compute", "boundary"):
            assert any(span["cat"] == track and span["name"].startswith(f"{script.name}:4 ") for span in spans)
        assert all(span["dur"] >= 0 for span in spans)
    assert "GB/s" in job.stderr and "(waiting)" in job.stderr


def test_kokkos_tools_see_labelled_kernels(tmp_path):
    (tmp_path / "tool.c").write_text(
        """
        #include <stdio.h>
        void kokkosp_begin_parallel_for(const char* name) { printf("for %s\\n", name); }
        void kokkosp_begin_parallel_reduce(const char* name) { printf("reduce %s\\n", name); }
        """
    )
    subprocess.run(["g++", "-x", "c", "-shared", "-fPIC", "tool.c", "-o", "tool.so"], cwd=tmp_path, check=True)
    job = run_job(SCRIPT, KOKKOS_PROFILE_LIBRARY=tmp_path / "tool.so", GRANUM_JIT="always")
    assert "for granum::fused_multiply_add\n" in job.stdout
    pattern = "for" if settings().backend == "cuda" else "reduce"  # a GPU's reductions fix their own order
    assert f"{pattern} granum::fused_reduce_add\n" in job.stdout
