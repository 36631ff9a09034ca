"""What a save does to a Zarr store that exists: it replaces the arrays that it names, and keeps all else.

One rank does all of this. `new` is a folder of the draft, and `old` the folder that it is meant for.
"""

import errno
import itertools
import json
import os
import re
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..runtime.algorithms import storage
from ..runtime.algorithms.drafts import FolderDraft
from .damage import as_value_error
from .libraries import library

MARKS = ("zarr.json", ".zarray", ".zgroup")
DIMENSIONS = "_ARRAY_DIMENSIONS"  # the attribute in which format 2 has the names of the axes
METADATA = (*MARKS, ".zattrs", ".zmetadata")
_CHUNKS = re.compile(r"(c|\d+)(\.\d+)*")
_WAY_OUT = "remove the store first, or choose another"


@contextmanager
def quietly() -> Iterator[None]:
    """Zarr warns of files in a store that are not its own, and that consolidated metadata extends its format."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized|Consolidated metadata")
        yield


def node(folder: Path, mode: str = "r") -> Any:
    """The array or the group in a folder, if there is one."""
    if not any((folder / mark).exists() for mark in MARKS):
        return None
    with as_value_error(f"{folder} is not a whole Zarr store"):
        return library("zarr").open(folder, mode=mode, use_consolidated=False)


def is_array(member: Any) -> bool:
    return hasattr(member, "shape")


def is_group(member: Any) -> bool:
    return member is not None and not is_array(member)


def dimensions(array: Any) -> tuple[str, ...] | None:
    """The names of the axes, if all have one."""
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get(DIMENSIONS) or ()
    return tuple(names) if len(names) == array.ndim and all(names) else None


def format_for(target: Path, asked: int | None) -> int:
    """A member has the format of its group."""
    around = node(target.parent)
    if is_array(around):
        raise NotADirectoryError(errno.ENOTDIR, "A Zarr array has no members", str(target.parent))
    group = around if around is not None else node(target)
    if not is_group(group):
        return int(asked or library("zarr").config.get("default_zarr_format"))
    if asked not in (None, present := int(group.metadata.zarr_format)):
        raise ValueError(f"{target} belongs to a store of format {present}, which cannot mix with {asked}: {_WAY_OUT}")
    return present


def _decoded(array: Any) -> Any:
    xarray = library("xarray")
    labels = {key: array.attrs[key] for key in ("units", "calendar") if key in array.attrs}
    return xarray.decode_cf(xarray.Dataset({"values": (dimensions(array), array[...], labels)})).variables["values"]


def _check_fit(arrays: dict[str, Any], old: Path, labelled: bool) -> None:
    """A group that xarray is to open needs names for all axes, and one length for each name."""
    kept = {name: array for name, array in node(old).arrays() if name not in arrays and array.ndim}
    if not kept or not (labelled or all(map(dimensions, kept.values()))):
        return
    lengths: dict[str, int] = {}
    for name, array in (kept | arrays).items():
        if (names := dimensions(array)) is None:
            raise ValueError(
                f"xarray could not open {old}, since {name!r} would lack the names of axes that its other arrays "
                f"have: give `dimension_names`, {_WAY_OUT}"
            )
        for axis, length in zip(names, array.shape):
            if lengths.setdefault(axis, length) != length:
                raise ValueError(
                    f"{name!r} has {length} elements along {axis!r}, and others in {old} {lengths[axis]}: {_WAY_OUT}"
                )


def _check_coordinates(new: Path, old: Path) -> None:
    """Arrays that stay must not get other labels."""
    arrays, present = dict(node(new).arrays()), dict(node(old).arrays())
    users = {
        label: name
        for name, array in present.items()
        if name not in arrays
        for label in (*(dimensions(array) or ()), *str(array.attrs.get("coordinates", "")).split())
    }
    for label in sorted(users.keys() & arrays.keys() & present.keys()):
        if not _decoded(arrays[label]).equals(_decoded(present[label])):
            raise ValueError(f"{users[label]!r} in {old} lies on other values of {label!r}: {_WAY_OUT}")


def _keep_attributes(new: Path, old: Path) -> None:
    group, before = node(new, "r+"), node(old).attrs.asdict()
    merged = before | group.attrs.asdict()
    if isinstance(before.get("coordinates"), str):  # xarray's list of those that no variable names
        merged["coordinates"] = " ".join(dict.fromkeys(f"{before['coordinates']} {merged['coordinates']}".split()))
    group.attrs.update(merged)
    for name in METADATA:
        if (new / name).exists():
            storage.persist(new / name)


def _keep_other_files(new: Path, old: Path) -> None:
    """Those in an array's folder that are not Zarr's."""
    for path in old.iterdir():
        if path.name in METADATA or _CHUNKS.fullmatch(path.name) or os.path.lexists(new / path.name):
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, new / path.name, symlinks=True)
        else:
            shutil.copy2(path, new / path.name, follow_symlinks=False)


def _replaced(new: Path, old: Path, labelled: bool, is_named: bool) -> Iterator[Path]:
    """A group's metadata comes before its members, so that it cannot be opened while only some of them are new."""
    made, there = node(new), node(old)
    if is_group(made) and is_group(there):
        _check_fit(dict(made.arrays()), old, labelled)
        _keep_attributes(new, old)
        yield from (old / name for name in METADATA if (new / name).exists())
        for member in sorted(filter(Path.is_dir, new.iterdir())):
            yield from _replaced(member, old / member.name, False, False)
        return
    if is_array(there):
        if not (is_named or is_array(made)):
            raise FileExistsError(errno.EEXIST, "An array is not replaced by a group", str(old))
        _keep_other_files(new, old)
    elif old.exists() and set(os.listdir(old)) - set(METADATA if there is not None else ()):
        raise FileExistsError(errno.EEXIST, "A folder or group with other content is not replaced", str(old))
    yield old


def plan(draft: FolderDraft, labelled: bool, overwrite: bool) -> list[Path]:
    """The paths that the draft replaces; or the error that says why it cannot. It needs only the draft's metadata."""
    if not overwrite and draft.target.exists() and os.listdir(draft.target):
        raise FileExistsError(errno.EEXIST, "A store is not changed with overwrite=False", str(draft.target))
    if is_array(made := node(draft.new)) and is_group(node(draft.target.parent)):
        _check_fit({draft.target.name: made}, draft.target.parent, False)
    return list(_replaced(draft.new, draft.target, labelled, True))


def _unconsolidate(group: Path, scratch: Path) -> bool:
    """Drop a group's copy of its members' metadata, by which new chunks would be misread. Tells if it had one."""
    if (group / ".zmetadata").exists():
        (group / ".zmetadata").unlink()
        return True
    file = group / "zarr.json"
    if not file.exists() or (metadata := json.loads(file.read_bytes())).pop("consolidated_metadata", None) is None:
        return False
    scratch.write_text(json.dumps(metadata))
    shutil.copymode(file, scratch)
    storage.persist(scratch)
    scratch.replace(file)
    return True


def commit(draft: FolderDraft, labelled: bool, overwrite: bool) -> None:
    replaced = plan(draft, labelled, overwrite)  # again, since another job may have added to the store
    if labelled and is_group(node(draft.target)):
        _check_coordinates(draft.new, draft.target)
    around = itertools.takewhile(lambda folder: is_group(node(folder)), draft.target.parents)
    groups = {*around, *(path.parent for path in replaced if path.name in METADATA)}
    consolidated = {group for group in groups if _unconsolidate(group, draft.scratch)}
    draft.commit(replaced)
    # xarray looks for consolidated metadata first.
    for group in sorted(consolidated | ({draft.target} if labelled else set()), reverse=True):
        library("zarr").consolidate_metadata(group)
        storage.persist(group / ("zarr.json" if (group / "zarr.json").exists() else ".zmetadata"))
