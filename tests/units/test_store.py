"""The cache's own rules: claims, publishing by rename, and its bound."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from granum.kernels.build import modules, store
from granum.kernels.build.crew import crew
from granum.kernels.build.toolchain import digest
from granum.kernels.settings import settings


@pytest.fixture
def family(tmp_path, monkeypatch):
    monkeypatch.setattr(settings(), "cache_dir", tmp_path)
    return tmp_path / "openmp-x86_64-0-0123456789ab"


def test_each_name_is_made_once(tmp_path):
    made = []

    def make(names):
        time.sleep(0.05)
        made.extend(names)

    def want(names):
        crew.share_out(tmp_path, names, lambda name: name not in made, make)
        return set(names) <= set(made)

    crew.folder()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(want, ["abc", "abc", "cd", "bde"]))
    assert sorted(made) == list("abcde") and not list(tmp_path.iterdir())


def test_what_another_node_has_made_but_this_one_cannot_see_yet_is_made_here(tmp_path):
    """NFS remembers for a minute that a file was missing."""
    made, claimed = [], threading.Event()

    def slowly(_):
        claimed.set()
        time.sleep(0.05)

    crew.folder()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(crew.share_out, tmp_path, "a", lambda _: True, slowly)
        claimed.wait()
        crew.share_out(tmp_path, "a", lambda _: True, made.extend)
    assert made == ["a"]


def test_a_whole_build_is_never_replaced_and_a_damaged_one_is(family):
    folder = family / "compiler" / "headers"

    def slower(draft):
        store.provide(folder, lambda other: (other / "lib.so").write_text("first"))
        (draft / "lib.so").write_text("second")

    store.provide(folder, slower)
    assert (folder / "lib.so").read_text() == "first"
    (folder / "lib.so").write_text("f")
    store.provide(folder, lambda draft: (draft / "lib.so").write_text("third"))
    assert (folder / "lib.so").read_text() == "third" and os.listdir(folder.parent) == ["headers"]


def test_a_build_that_arrives_just_after_a_look_stays(family, monkeypatch):
    folder, other, is_whole = family / "compiler" / "headers", family / "other" / "headers", store.is_whole
    store.provide(other, lambda draft: (draft / "lib.so").write_text("first"))

    def look(path):
        whole = is_whole(path)
        if not path.exists():
            other.rename(path)
        return whole

    def build(draft):
        (draft / "lib.so").write_text("second")
        monkeypatch.setattr(store, "is_whole", look)

    store.provide(folder, build)
    assert is_whole(folder) and (other.exists() or (folder / "lib.so").read_text() == "first")


def test_a_whole_module_is_never_replaced(tmp_path):
    modules._publish(tmp_path, b"first", ["ka"])
    inode = (tmp_path / "ka").stat().st_ino
    modules._publish(tmp_path, b"first", ["ka"])
    modules._publish(tmp_path, b"second", ["ka", "kb"])
    assert ((tmp_path / "ka").stat().st_ino, (tmp_path / "kb").read_bytes()) == (inode, b"second")


def test_the_least_recently_used_go_first_and_strangers_stay(family, monkeypatch):
    old, current = family / "old" / "headers", family / "new" / "headers"
    for folder in (old, old.with_name("kokkos"), current):
        store.provide(folder, lambda draft: (draft / "lib.so").write_bytes(bytes(10_000)))
    os.utime(old / store.SEAL, (1, 1))
    for age in (2, 3, 4):
        modules._publish(current / "kernels", content := bytes([age]) * 10_000, [f"k{age}"])
        os.utime(current / "kernels" / f"{digest(content)}.so", (age, age))
    (current / "kernels" / "building-killed").mkdir()
    os.utime(current / "kernels" / "building-killed", (1, 1))
    (stranger := family.with_name("thesis.tex")).write_bytes(bytes(100_000))
    monkeypatch.setattr(settings(), "cache_size", 35_000)
    store.grown(10_000, current)
    assert sorted(path.name for path in (current / "kernels").glob("*") if not path.suffix) == ["k3", "k4"]
    assert os.listdir(family) == ["new"] and store.is_whole(current)
    assert store.clear() > 30_000 and list(family.parent.iterdir()) == [stranger]
