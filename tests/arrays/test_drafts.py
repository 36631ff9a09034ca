"""What killed saves leave behind, and what the next save does with it."""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from folders import folder as folder

import granum
from granum.runtime.algorithms import drafts

pytestmark = pytest.mark.ranks(1)


def test_only_the_drafts_of_dead_jobs_are_cleared(folder):
    def draft(seat, writer, age=0):
        (path := folder / f".partial-{seat}-{writer}-{age}-x.npy").touch()
        os.utime(path, (path.stat().st_mtime - age,) * 2)
        return path.name

    here, elsewhere, old = drafts._seat(), "0" * 12, 2 * int(drafts.PATIENCE_SECONDS)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        writer = drafts._living(str(other.pid))
        running, kept = draft(here, writer, old), [draft(elsewhere, writer), ".partial-notes", "u.npy"]
        draft(elsewhere, writer, old), draft(here, f"{other.pid}.1"), (folder / ".partial-notes").touch()
        granum.save(folder / "u", [1])
        assert sorted(os.listdir(folder)) == sorted([running, *kept])
        other.communicate(b"\n")
    granum.save(folder / "u", [1])
    assert sorted(os.listdir(folder)) == sorted(kept)


def test_a_store_is_old_or_new_after_a_kill_at_any_rename(folder, monkeypatch):
    pytest.importorskip("zarr")
    live, rename, numbers = folder / "live", Path.rename, itertools.count()

    def watched(path, target):
        shutil.copytree(live, folder / f"killed-{next(numbers)}")
        return rename(path, target)

    def values(path):
        return [granum.load_zarr(path / "x", name).item() for name in ("a", "g/b", "kept")]

    live.mkdir()
    granum.save_zarr(live / "x", {"a": [1], "g/b": [1], "kept": [0]})
    with monkeypatch.context() as patched:
        patched.setattr(Path, "rename", watched)
        granum.save_zarr(live / "x", {"a": [2], "g/b": [2]})
    monkeypatch.setattr(drafts, "_is_dead", lambda *_: True)
    outcomes = set()
    for killed in folder.glob("killed-*"):
        if (killed / "x/zarr.json").exists():  # otherwise opening would mend it
            assert values(killed) == [1, 1, 0]
        granum.save(killed / "next", [1])
        assert sorted(os.listdir(killed)) == ["next.npy", "x"]
        outcomes.add(tuple(values(killed)))
    assert outcomes == {(1, 1, 0), (2, 2, 0)}


@pytest.mark.parametrize("saved", ["x", "x/u"])
def test_opening_finds_the_data_after_a_kill_at_any_rename(folder, monkeypatch, saved):
    xarray, _ = pytest.importorskip("xarray"), pytest.importorskip("zarr")
    live, rename, numbers = folder / "live", Path.rename, itertools.count()
    readers = {
        "member": lambda store: granum.load_zarr(store, "u"),
        "path": lambda store: granum.load_zarr(store / "u"),
        "dataset": lambda store: granum.open_dataset(store)["u"].data,
    }

    def watched(path, target):
        number = next(numbers)
        for name in readers:
            shutil.copytree(live, folder / f"{name}-{number}")
        return rename(path, target)

    live.mkdir()
    granum.save_zarr(live / "x", xarray.Dataset({"u": ("t", [1]), "kept": ("t", [0])}))
    with monkeypatch.context() as patched:
        patched.setattr(Path, "rename", watched)
        granum.save_zarr(live / saved, xarray.Dataset({"u": ("t", [2])}) if saved == "x" else [2])
    monkeypatch.setattr(drafts, "_is_dead", lambda *_: True)
    for name, read in readers.items():
        assert {read(killed / "x").item() for killed in folder.glob(f"{name}-*")} == {1, 2}


def test_opening_leaves_the_renames_of_a_living_job_alone(folder, monkeypatch):
    pytest.importorskip("zarr")
    rename, refused = Path.rename, []

    def watched(path, target):
        if not (folder / "x").exists():
            with pytest.raises(OSError, match="middle of a save"):
                granum.load_zarr(folder / "x")
            refused.append(path)
        return rename(path, target)

    granum.save_zarr(folder / "x", [1])
    monkeypatch.setattr(drafts, "PATIENCE_WITH_RENAMES", -1)
    monkeypatch.setattr(Path, "rename", watched)
    granum.save_zarr(folder / "x", [2])
    assert refused and granum.load_zarr(folder / "x").item() == 2


def test_a_writer_that_was_taken_for_dead_does_not_commit(folder):
    (folder / "x").mkdir()
    with pytest.raises(OSError, match="dead"), drafts.replacing_in_folder(folder / "x") as draft:
        drafts._remove(draft.new.parent.parent)
        draft.new.mkdir(parents=True)
        draft.commit([draft.target])
    assert os.listdir(folder) == ["x"]
