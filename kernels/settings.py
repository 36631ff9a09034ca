"""The environment variables, read and checked once."""

import math
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .errors import SetupError

BACKENDS = {"openmp": "openmp", "cpu": "openmp", "cuda": "cuda", "gpu": "cuda"}
_SWITCH = ("auto", "on", "off")


@dataclass(slots=True)
class Settings:
    backend: str
    cache_dir: Path
    cache_size: int
    kokkos_root: Path | None
    shard_min: int
    whole_max: int
    jit: str
    gpu_direct: str
    overlap: str
    stand_ins: str
    graphs: str
    blocking: str
    loops: str
    pool_reserve: int
    debug: int
    trace: Path | None
    profile: bool
    timeout: float  # seconds; 0 for none
    reproducible: bool
    independent: bool
    io_hints: dict[str, str]
    gather: str


def choice(name: str, values: tuple[str, ...]) -> str:
    """One of `values` in any letter case; the first is the default."""
    given = os.environ.get(name, "").strip()
    if given and given.lower() not in values:
        raise SetupError(f"{name}={given!r} is not known: set it to one of {', '.join(values)}")
    return given.lower() or values[0]


def number(name: str, default: float) -> float:
    given = os.environ.get(name, "").strip()
    try:
        value = float(given or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise SetupError(f"{name}={given!r} is not valid: set it to a number, 0 or more")
    return value


def _path(name: str) -> Path | None:
    given = os.environ.get(name)
    return Path(given).expanduser().absolute() if given else None


def _pairs(name: str) -> dict[str, str]:
    given = os.environ.get(name, "")
    pairs = [[word.strip() for word in pair.split("=")] for pair in given.split(",") if pair.strip()]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise SetupError(f"{name}={given!r} is not valid: set it to pairs such as striping_factor=16,cb_nodes=4")
    return {pair[0]: pair[1] for pair in pairs}


@cache
def settings() -> Settings:
    reproducible = choice("GRANUM_REPRODUCIBLE", ("0", "1", "off", "on")) in ("1", "on")
    jit = choice("GRANUM_JIT", ("auto", "always"))
    return Settings(
        backend=BACKENDS[choice("GRANUM_BACKEND", tuple(BACKENDS))],
        cache_dir=_path("GRANUM_CACHE_DIR") or (_path("XDG_CACHE_HOME") or Path.home() / ".cache") / "granum",
        cache_size=int(number("GRANUM_CACHE_SIZE", 4e9)),
        kokkos_root=_path("Kokkos_ROOT"),
        shard_min=int(number("GRANUM_SHARD_MIN", 16384)),
        # Who says from which size arrays are sharded means it.
        whole_max=int(number("GRANUM_WHOLE_MAX", 0 if os.environ.get("GRANUM_SHARD_MIN", "").strip() else 1 << 23)),
        jit="always" if reproducible else jit,  # NumPy and a kernel may differ in the last bit
        gpu_direct=choice("GRANUM_GPU_DIRECT", (*_SWITCH, "nccl")),
        overlap=choice("GRANUM_OVERLAP", _SWITCH),
        stand_ins=choice("GRANUM_STAND_INS", _SWITCH),
        graphs=choice("GRANUM_GRAPHS", _SWITCH),
        blocking=choice("GRANUM_BLOCKING", _SWITCH),
        loops=choice("GRANUM_LOOPS", _SWITCH),
        pool_reserve=int(number("GRANUM_POOL_RESERVE", 0)),
        debug=int(number("GRANUM_DEBUG", 0)),
        trace=_path("GRANUM_TRACE"),
        profile=choice("GRANUM_PROFILE", ("0", "1", "off", "on")) in ("1", "on"),
        timeout=number("GRANUM_TIMEOUT", 0),
        reproducible=reproducible,
        independent=choice("GRANUM_INDEPENDENT", ("0", "1", "off", "on")) in ("1", "on"),
        io_hints=_pairs("GRANUM_IO_HINTS"),
        gather=choice("GRANUM_GATHER", ("warn", "allow", "error")),
    )
