"""Checkpoints: a folder of .npy files, and a JSON manifest whose replacement commits them."""

import json
import math
import os
import re
import shutil
import signal
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy

from . import random
from ._core.array import host_scalar, ndarray, scalar
from ._core.convert import as_dtype
from ._io import files
from .runtime.algorithms import storage
from .runtime.context import context

__all__ = ["save", "load", "exists", "StopRequest"]

_FORMAT, _VERSION = "granum-checkpoint", 1
_MANIFEST = "checkpoint.json"
_GENERATION = re.compile(r"granum-arrays-(\d+)")
_SEED_FIELDS = ("entropy", "spawn_key", "pool_size", "n_children_spawned")
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


def _encode(value: Any, store: Callable[[Any], str]) -> Any:
    """JSON for a value. Whatever JSON lacks is an object with one key, which names the kind."""
    if isinstance(value, scalar | numpy.generic):
        return {"scalar" if isinstance(value, scalar) else "numpy_scalar": store(numpy.asarray(value))}
    if isinstance(value, ndarray | numpy.ndarray):
        return {"array" if isinstance(value, ndarray) else "numpy_array": store(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, complex):
        return {"complex": _encode([value.real, value.imag], store)}
    if isinstance(value, list | tuple):
        items = [_encode(item, store) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [_encode(list(pair), store) for pair in value.items()]}
    if isinstance(value, random.RandomState):
        return {"random_state": _encode(value.get_state(), store)}
    if isinstance(value, random.Generator | numpy.random.Generator):
        bits = value.bit_generator
        seed = {name: getattr(bits.seed_seq, name) for name in _SEED_FIELDS}
        kind = "generator" if isinstance(value, random.Generator) else "numpy_generator"
        return {kind: _encode([bits.state, seed], store)}
    raise TypeError(
        f"a checkpoint holds arrays, numbers, strings, generators, and lists, tuples and dicts of those, "
        f"not {type(value).__name__}"
    )


def _decode(value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_decode(item, folder) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind in ("array", "numpy_array", "scalar", "numpy_scalar"):
        array = files.load(folder / Path(content).name)
        if kind.endswith("array"):
            return array if kind == "array" else array.to_numpy()
        return host_scalar(array.to_numpy()[()]) if kind == "scalar" else array.to_numpy()[()]
    content = _decode(content, folder)
    makers: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "complex": lambda parts: complex(*parts),
        "tuple": tuple,
        "dict": dict,
        "random_state": _random_state,
        "generator": lambda parts: random.Generator(_bits(*parts)),
        "numpy_generator": lambda parts: numpy.random.Generator(_bits(*parts)),
    }
    if kind not in makers:
        raise ValueError(f"{folder.parent} holds a value of the unknown kind {kind!r}")
    return makers[kind](content)


def _random_state(state: dict[str, Any]) -> random.RandomState:
    generator = random.RandomState(0)
    generator.set_state(state)
    return generator


def _bits(state: dict[str, Any], seed: dict[str, Any]) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"the bit generator {state['bit_generator']!r} is not one of NumPy's")
    bits = getattr(numpy.random, state["bit_generator"])(numpy.random.SeedSequence(**seed))
    bits.state = state
    return bits


def _generations(folder: Path) -> dict[int, Path]:
    return {int(match[1]): path for path in folder.iterdir() if (match := _GENERATION.fullmatch(path.name))}


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest: dict[str, Any] = json.loads((folder / _MANIFEST).read_bytes())
    except ValueError as error:
        raise ValueError(f"{folder / _MANIFEST} is damaged: {error}") from None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise ValueError(f"{folder / _MANIFEST} is not the manifest of a Granum checkpoint")
    if manifest.get("version") != _VERSION:
        raise ValueError(f"{folder} has version {manifest.get('version')} of the format; this Granum reads {_VERSION}")
    return manifest


def _keep_only(folder: Path, name: str | None) -> None:
    for path in _generations(folder).values():
        if path.name != name:
            shutil.rmtree(path)


def save(path: str | os.PathLike[str], state: Mapping[str, Any]) -> None:
    """Replace the checkpoint in the folder `path`. The older one stays whole until the new one is. Collective.

    Values other than Granum arrays must be the same on all ranks.
    """
    if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
        raise TypeError("the state of a checkpoint is a dict whose keys are strings")
    job, number = context().job, 0
    arrays: list[Any] = []

    def store(array: Any) -> str:
        as_dtype(array.dtype)
        arrays.append(array)
        return f"{len(arrays) - 1}.npy"

    values = {name: _encode(value, store) for name, value in state.items()}
    folder = storage.common_path(path)
    with job.together("starting a checkpoint"):
        if job.rank == 0:
            folder.mkdir(parents=True, exist_ok=True)
            number = max(_generations(folder), default=0) + 1
            _keep_only(folder, _read_manifest(folder)["arrays"] if (folder / _MANIFEST).exists() else None)
            (folder / f"granum-arrays-{number}").mkdir()
    name = f"granum-arrays-{job.meet('a generation', number)[0]}"
    for index, array in enumerate(arrays):
        files.save(folder / name / f"{index}.npy", array)
    with job.together("committing a checkpoint"):
        if job.rank == 0:
            draft = folder / name / _MANIFEST
            draft.write_text(json.dumps({"format": _FORMAT, "version": _VERSION, "arrays": name, "values": values}))
            storage.persist(draft)
            storage.persist(folder)
            draft.replace(folder / _MANIFEST)
            storage.persist(folder)
            _keep_only(folder, name)


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The state that was saved, on any number of ranks and on either backend. Collective."""
    with context().job.together("reading a manifest"):
        manifest = _read_manifest(Path(path))
        folder = Path(path) / Path(manifest["arrays"]).name
    return {name: _decode(value, folder) for name, value in manifest["values"].items()}


def exists(path: str | os.PathLike[str]) -> bool:
    """Whether the folder holds a whole checkpoint. Collective, with one answer for all ranks."""
    return bool(context().job.meet("looking for a checkpoint", os.path.isfile(Path(path) / _MANIFEST))[0])


class StopRequest:
    """Catches signals, by default SIGUSR1, so that all ranks can stop at the same step."""

    def __init__(self, *signals: int) -> None:
        self._caught = False
        context()  # MPI may install handlers of its own when it starts
        for number in signals or (signal.SIGUSR1,):
            signal.signal(number, self._catch)

    def _catch(self, *_: object) -> None:
        self._caught = True

    def received(self) -> bool:
        """Whether any rank has got a signal since this was last true. Collective; it runs no pending operation."""
        caught = any(context().job.meet("asking for a stop", self._caught))
        if caught:
            self._caught = False
        return caught
