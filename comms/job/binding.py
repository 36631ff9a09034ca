"""The cores of a rank when OMP_PROC_BIND or OMP_PLACES is set.

An OpenMP library then pins the thread that loads it to the first of its places, and every rank's threads to the same
places. Any package may have loaded one before Granum starts.
"""

import ctypes
import os
import re
from pathlib import Path

_LIBRARY = re.compile(r"/\S*/lib(?:gomp|omp|iomp5)\b[^/\s]*$", re.MULTILINE)


def is_requested() -> bool:
    binding = os.environ.get("OMP_PROC_BIND", "").strip().lower()
    return binding != "false" and bool(binding or os.environ.get("OMP_PLACES"))


def _places(openmp: ctypes.CDLL) -> list[set[int]]:
    places = []
    for place in range(openmp.omp_get_num_places()):
        cores = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
        openmp.omp_get_place_proc_ids(place, cores)
        places.append(set(cores))
    return places


def own_cores() -> set[int]:
    """The cores that the launcher gave this process."""
    cores = os.sched_getaffinity(0)
    if is_requested():
        for path in set(_LIBRARY.findall(Path("/proc/self/maps").read_text())):
            cores = cores.union(*_places(ctypes.CDLL(path)))
    return cores


def spread(openmp: ctypes.CDLL, threads: int, seat: int, sharers: int) -> None:
    """Move this rank's threads to its own part of the places that it has in common with other ranks.

    The main thread keeps that whole part, since the threads of BLAS, FFTs and sorts inherit its cores.
    """
    if not is_requested() or not (places := _places(openmp)):
        return
    first = seat * len(places) // sharers
    own = places[first : max((seat + 1) * len(places) // sharers, first + 1)]

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def pin(_: object) -> None:
        os.sched_setaffinity(0, own[openmp.omp_get_thread_num() * len(own) // threads])

    if sharers > 1:
        openmp.GOMP_parallel(pin, None, threads, 0)  # LLVM's and Intel's libraries have GCC's entry points too
    os.sched_setaffinity(0, set().union(*own))
