"""Checkpoints: a folder of .npy files, and a JSON manifest whose replacement commits them."""

import json
import math
import os
import re
import shutil
import signal
import stat
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy

from . import random
from ._core.array import ndarray
from ._core.forms import MOST_AXES, as_axes
from ._core.handle import host_scalar
from ._core.layouts import ArrayLayout, Split
from ._core.scalars import scalar
from ._core.sources import without_mask
from ._io import files
from ._io.checksums import checksum, host_checksum
from ._io.damage import as_value_error
from ._io.packs import Packer, Reference, Unpacker
from ._numpy.records.array import Column, Records
from .runtime.algorithms import storage
from .runtime.context import context

__all__ = ["save", "load", "exists", "StopRequest"]

_FORMAT, _VERSION = "granum-checkpoint", 3
_SEALED_VERSIONS = (2, 3)
_MANIFEST = "checkpoint.json"
_GENERATION = re.compile(r"granum-arrays-(\d+)")
_SEED_FIELDS = ("entropy", "spawn_key", "pool_size", "n_children_spawned")
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")


class _Damaged(ValueError):
    """A manifest that cannot be used, and that a save may replace."""


def _encode(value: Any, store: Callable[[Any], Reference]) -> Any:
    """JSON for a value. Whatever JSON lacks is an object with one key, which names the kind."""
    if isinstance(value, scalar | numpy.generic):
        return {"scalar" if isinstance(value, scalar) else "numpy_scalar": store(numpy.asarray(value))}
    if isinstance(value, ndarray | Records):
        return {"array": store(value[...] if isinstance(value, Records) else value)}
    if isinstance(value, numpy.ndarray):
        return {"numpy_array": store(numpy.asarray(without_mask(value)))}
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
        if type(bits).__name__ not in _BIT_GENERATORS:
            raise TypeError(f"a checkpoint holds NumPy's own bit generators, not {type(bits).__name__}")
        seeded = isinstance(bits.seed_seq, numpy.random.SeedSequence)
        seed = {name: getattr(bits.seed_seq, name) for name in _SEED_FIELDS} if seeded else None
        kind = "generator" if isinstance(value, random.Generator) else "numpy_generator"
        return {kind: _encode([bits.state, seed], store)}
    raise TypeError(
        f"a checkpoint holds arrays, numbers, strings, generators, and lists, tuples and dicts of those, "
        f"not {type(value).__name__}"
    )


def _decode(value: Any, fetch: Unpacker, split: Split) -> Any:
    if isinstance(value, list):
        return [_decode(item, fetch, split) for item in value]
    if not isinstance(value, dict):
        return value
    ((kind, content),) = value.items()
    if kind == "array":
        return fetch.array(content, split)
    if kind in ("numpy_array", "scalar", "numpy_scalar"):
        values = fetch.on_host(content)
        return values if kind == "numpy_array" else host_scalar(values[()]) if kind == "scalar" else values[()]
    content = _decode(content, fetch, split)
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
        raise ValueError(f"the checkpoint holds a value of the unknown kind {kind!r}")
    return makers[kind](content)


def _random_state(state: dict[str, Any]) -> random.RandomState:
    generator = random.RandomState(0)
    generator.set_state(state)
    return generator


class _Unseeded(numpy.random.bit_generator.ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = numpy.uint32) -> Any:
        return numpy.ones(n_words, dtype)


def _bits(state: dict[str, Any], seed: dict[str, Any] | None) -> Any:
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"the bit generator {state['bit_generator']!r} is not one of NumPy's")
    kind = getattr(numpy.random, state["bit_generator"])
    # One that had no seed sequence, such as Philox with a key, could not spawn, and still cannot.
    bits = kind(_Unseeded() if seed is None else numpy.random.SeedSequence(**seed))
    bits.state = state
    return bits


def _generations(folder: Path) -> dict[int, Path]:
    return {int(match[1]): path for path in folder.iterdir() if (match := _GENERATION.fullmatch(path.name))}


def _seal(manifest: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps({key: value for key, value in manifest.items() if key != "crc32"}).encode())


def _read_manifest(folder: Path) -> dict[str, Any]:
    file = folder / _MANIFEST
    try:
        manifest: dict[str, Any] = json.loads(file.read_bytes())
    except ValueError as error:
        raise _Damaged(f"{file} is damaged: {error}") from None
    ours = isinstance(manifest, dict) and manifest.get("format") == _FORMAT
    if not ours and not _generations(folder):
        raise ValueError(f"{file} is not the manifest of a Granum checkpoint")
    version = manifest.get("version") if ours else None
    # If the seal fits a version that we know, the number is damage and not a later format.
    is_later = isinstance(version, int) and version > _VERSION
    if is_later and all(manifest.get("crc32") != _seal(manifest | {"version": known}) for known in _SEALED_VERSIONS):
        raise ValueError(f"{folder} has version {version} of the format; this Granum reads up to {_VERSION}")
    if version == 1 and "crc32" not in manifest:
        whole = isinstance(manifest.get("arrays"), str) and isinstance(manifest.get("values"), dict)
    else:
        whole = ours and manifest.get("crc32") == _seal(manifest)
    if not whole:
        raise _Damaged(f"{file} is damaged: it is not as it was written")
    return manifest


def _stop_earlier_saves(folder: Path, number: int) -> list[Path]:
    """A save commits by moving the manifest out of its generation. Without it, one of another job can only fail."""
    earlier = [path for other, path in _generations(folder).items() if other < number and path.is_dir()]
    for path in earlier:
        (path / _MANIFEST).unlink(missing_ok=True)
    return earlier


def _start_generation(folder: Path) -> int:
    """Also makes room by removing what killed saves have left. Where that is in doubt, all stays until the commit."""
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / _MANIFEST).exists():
        with suppress(_Damaged):
            _read_manifest(folder)  # refuses one that is not ours to replace
    number = max(_generations(folder), default=0) + 1
    (generation := folder / f"granum-arrays-{number}").mkdir()
    (generation / _MANIFEST).touch()
    earlier = _stop_earlier_saves(folder, number)
    with suppress(_Damaged):
        current = folder / _read_manifest(folder)["arrays"] if (folder / _MANIFEST).exists() else None
        for path in earlier if current is None or current.is_dir() else ():
            if path != current:
                shutil.rmtree(path, ignore_errors=True)
    return number


def _commit(folder: Path, number: int, manifest: dict[str, Any]) -> None:
    draft = folder / manifest["arrays"] / _MANIFEST
    with draft.open("r+") as stream:
        stream.write(json.dumps(manifest | {"crc32": _seal(manifest)}))
    storage.persist(draft)
    storage.persist(folder)
    earlier = _stop_earlier_saves(folder, number)
    draft.replace(folder / _MANIFEST)
    storage.persist(folder)
    for path in earlier:
        shutil.rmtree(path, ignore_errors=True)


def _require_same(what: str, texts: dict[str, str]) -> None:
    """For each key of the state, a text that stands for its value."""
    if not storage.are_same(what, repr(texts)):
        storage.require_same("the list of a checkpoint's keys", repr(list(texts)))
        for name, text in texts.items():
            storage.require_same(f"the value {name!r} of a checkpoint", text)


def save(path: storage.Name, state: Mapping[str, Any]) -> None:
    """Replace the checkpoint in the folder `path`. The older one stays whole until the new one is. Collective.

    A value that differs between the ranks is a ValueError on all of them, before anything is saved.
    """
    job, number = context().job, 0
    held: dict[str, list[tuple[Column, Reference]]] = {}  # by key of the state
    values: dict[str, Any] = {}

    def store(name: str, array: Column) -> Reference:
        if array.dtype.hasobject:
            raise TypeError(f"a checkpoint holds no array of objects, as {name!r} does, since it pickles nothing")
        reference: Reference = []  # the packer fills it in, once the ranks are known to agree
        held[name].append((array, reference))
        return reference

    def described(name: str) -> str:
        facts = [host_checksum(a) if isinstance(a, numpy.ndarray) else (a.shape, a.dtype) for a, _ in held[name]]
        return repr((values[name], facts))

    with job.together("encoding a checkpoint"):
        if not isinstance(state, Mapping) or not all(isinstance(name, str) for name in state):
            raise TypeError("the state of a checkpoint is a dict whose keys are strings")
        for name, value in state.items():
            held[name] = []
            values[name] = _encode(value, partial(store, name))
    if job.size > 1:
        _require_same("host values", {name: described(name) for name in state})
    packer = Packer()
    # Each rank has its own copy of a small array.
    _require_same("checksums", {name: repr([packer.add(*item) for item in held[name]]) for name in state})
    packer.finish()
    folder = storage.common_path(path)
    with job.together("starting a checkpoint"):
        if job.rank == 0:
            number = _start_generation(folder)
    generation = f"granum-arrays-{storage.from_first(number)}"
    for file, array in packer.arrays.items():
        files.save(folder / generation / file, array)
    manifest: dict[str, Any] = {"format": _FORMAT, "version": _VERSION, "arrays": generation, "values": values}
    manifest["checksums"] = packer.checksums
    with job.together("committing a checkpoint"):
        if job.rank == 0:
            _commit(folder, number, manifest)


def load(path: storage.Name, *, split: Mapping[str, Split] | None = None) -> dict[str, Any]:
    """The state that was saved, on any number of ranks and on either backend. Damage is a ValueError. Collective.

    `split` gives, for keys of the state, the axes along which their arrays are to be cut.
    """
    folder, job, splits = Path(os.fsdecode(path)), context().job, dict(split or {})
    with job.together("reading a manifest"):
        storage.to_read(folder / _MANIFEST)
        manifest = _read_manifest(folder)
    if unknown := sorted(splits.keys() - manifest["values"].keys()):
        raise KeyError(f"{folder} has no value {unknown[0]!r} to split")
    for axes in splits.values():
        if not isinstance(axes, ArrayLayout):
            as_axes(axes, MOST_AXES)  # so that a wrong type is not taken for damage below

    def fetch(name: str, axes: Split) -> Column:
        file = folder / Path(manifest["arrays"]).name / Path(name).name
        array = files.load(file, split=axes)
        # Each rank has read a small array for itself.
        if "checksums" in manifest and any(job.meet("a checksum", checksum(array) != manifest["checksums"][name])):
            raise ValueError(f"{file} is damaged: its checksum is not the one that was saved")
        return array

    # Damage may give an array any dtype, and in version 1, which has no seal, the manifest any content.
    with as_value_error(f"{folder} is damaged", (KeyError, TypeError, AttributeError)):
        unpacker = Unpacker(fetch)
        return {name: _decode(value, unpacker, splits.get(name)) for name, value in manifest["values"].items()}


def exists(path: storage.Name) -> bool:
    """Whether a save into the folder has finished. Collective, with one answer for all ranks."""
    job, there = context().job, False
    with job.together("looking for a checkpoint"), suppress(FileNotFoundError, NotADirectoryError):
        # Any other error must not pass for "none", with which a job would start afresh and save over its work.
        there = job.rank == 0 and stat.S_ISREG(os.stat(storage.to_read(Path(os.fsdecode(path), _MANIFEST))).st_mode)
    return storage.from_first(there)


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
