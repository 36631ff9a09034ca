"""GRANUM_TRACE: one Perfetto file for the whole job, and a summary on the console."""

import json
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

from ..comms.job.ranks import Job
from ..kernels.errors import SetupError
from ..kernels.monitor import Span, timeline
from ..kernels.shutdown import at_shutdown
from ..kernels.spaces.host import Space

_TRACKS = ("compute", "boundary", "copies", "messages", "waits", "compiles")
_TOP_KERNELS = 10


def start(path: Path, job: Job, space: Space) -> None:
    with job.together("starting a trace"):
        try:
            if job.rank == 0:
                path.open("a").close()
        except OSError as error:
            raise SetupError(f"GRANUM_TRACE names a file that cannot be written: {error}") from None
    timeline.recording = True
    at_shutdown(partial(_write, path, job, space, time.perf_counter()))


def _write(path: Path, job: Job, space: Space, epoch: float) -> None:
    space.compute.finish()
    timeline.recording = False
    own = [s._replace(begin=space.seconds(s.begin) - epoch, end=space.seconds(s.end) - epoch) for s in timeline.spans]
    everyone = job.collect(own, "a trace")
    if everyone is not None:
        path.write_text(json.dumps({"traceEvents": [e for rank in enumerate(everyone) for e in _events(*rank)]}))
        sys.stderr.write(_summary(everyone) + f"granum: trace written to {path}\n")


def _events(rank: int, spans: list[Span]) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "pid": rank, "args": {"name": f"rank {rank}"}}]
    for track, name in enumerate(_TRACKS):
        events.append({"ph": "M", "name": "thread_name", "pid": rank, "tid": track, "args": {"name": name}})
    for span in spans:
        times = {"ts": span.begin * 1e6, "dur": (span.end - span.begin) * 1e6}
        place = {"pid": rank, "tid": _TRACKS.index(span.track), "cat": span.track}
        events.append({"ph": "X", "name": span.name, **place, **times, "args": {"bytes": span.nbytes}})
    return events


def _summary(everyone: list[list[Span]]) -> str:
    """Means over the ranks."""
    seconds, nbytes, calls = (defaultdict[tuple[str, str], float](float) for _ in range(3))
    for span in (span for spans in everyone for span in spans):
        key = ("kernel", span.name) if span.track in _TRACKS[:3] else (span.track, "")
        seconds[key] += (span.end - span.begin) / len(everyone)
        nbytes[key] += span.nbytes / len(everyone)
        calls[key] += 1 / len(everyone)
    lines = [f"{'ms a rank':>10} {'calls':>8} {'GB/s':>8}  kernel"]
    for key in sorted((key for key in seconds if key[0] == "kernel"), key=lambda key: -seconds[key])[:_TOP_KERNELS]:
        rate = nbytes[key] / max(seconds[key], 1e-9) / 1e9
        lines.append(f"{seconds[key] * 1e3:10.2f} {calls[key]:8.0f} {rate:8.1f}  {key[1]}")
    lines.append(f"{seconds['waits', ''] * 1e3:10.2f} {calls['waits', '']:8.0f} {'':8}  (waiting)")
    lines.append(f"{seconds['compiles', ''] * 1e3:10.2f} {calls['compiles', '']:8.0f} {'':8}  (compiling)")
    return "\n".join(lines) + "\n"
