"""What earlier releases stored still loads, and what they offered is still there.

A folder of tests/released holds what that commit wrote: `state()` as a checkpoint and as a pickle, and from dbcd216 on
a Zarr store. e0c9107 has a series of each format, from three ranks. Never write those files again. names.json has the
names that the latest release's docs show or that are NumPy's, with their parameters.
"""

import inspect
import json
import pickle
import shutil
from functools import reduce

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum.runtime.algorithms import storage
from readers import frames_in
from support import ROOT, assert_same

RELEASED = ROOT / "tests/released"
RELEASES = pytest.mark.parametrize("release", [RELEASED / "e791061", RELEASED / "dbcd216"], ids=lambda path: path.name)


def state(xp):
    u = xp.arange(35.0).reshape(5, 7) / 3
    return {"u": u, "view": u[::-2, 1], "mask": u > 4, "z": u.astype("complex64") * 1j, "total": u[2, 2]}


def assert_is_the_stored_state(loaded):
    wanted = state(numpy)
    assert_same({name: loaded[name] for name in wanted}, wanted)
    assert type(loaded["u"]) is granum.ndarray and isinstance(loaded["total"], granum.scalar)
    assert type(loaded["host"]) is numpy.ndarray and loaded["host"].tolist() == [0, 1, 2]
    assert loaded["rest"] == {1: (None, "é", float("inf"), 2j, [7])}
    # Each generator had drawn three numbers.
    assert_same(loaded["rng"].random(4), numpy.random.default_rng(5).random(7)[3:])
    assert loaded["legacy"].rand(4).tolist() == numpy.random.default_rng(6).random(7)[3:].tolist()


@RELEASES
def test_checkpoints_load(release):
    assert_is_the_stored_state(granum.checkpoint.load(release / "checkpoint"))


@RELEASES
def test_pickles_load(release):
    assert_is_the_stored_state(pickle.loads((release / "state.pickle").read_bytes()))


def test_a_zarr_store_loads():
    pytest.importorskip("zarr")
    assert_same(granum.load_zarr(RELEASED / "dbcd216/u.zarr"), state(numpy)["u"])


def test_a_checkpoint_with_packs_loads():
    assert_same(granum.checkpoint.load(RELEASED / "e0c9107/checkpoint"), state(numpy))


@pytest.mark.ranks(1, 4)
@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize(("name", "library"), [("run.h5", "h5py"), ("run.nc", "netCDF4"), ("run.zarr", "zarr")])
def test_a_series_is_resumed(folder, monkeypatch, name, library):
    pytest.importorskip(library)
    monkeypatch.setattr(storage, "SLAB_BYTES", 1 << 20)
    on_first_rank(shutil.copytree, RELEASED / "e0c9107", folder, dirs_exist_ok=True)
    u, times = state(numpy)["u"], numpy.array([0, 0.5, 0.75])
    with granum.series(folder / name, spacing=(0.5, 0.25), resume=True) as out:
        assert out.times.tolist() == [0, 0.5, 1]
        out.append(0.75, u=granum.asarray(u + 0.75), mask=u > 4, energy=1.5)
    if granum.comm.rank == 0:
        wanted = {"time": times, "u": u + times[:, None, None], "energy": 2 * times, "y": numpy.arange(7) / 4}
        found = frames_in(folder / name)
        assert_same({key: found[key] for key in wanted}, wanted, on_host=True)
        assert (found["mask"] == (u > 4)).all()


def lost(names):
    """The dotted names that are gone, or that no longer take one of their parameters by keyword."""

    def is_kept(name, parameters):
        try:
            value = reduce(getattr, name.split(".")[1:], granum)
        except AttributeError:
            return False
        now = inspect.signature(value).parameters.values() if parameters else ()
        return set(parameters) <= {p.name for p in now if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}

    return [name for name, parameters in names.items() if not is_kept(name, parameters)]


def test_no_name_or_parameter_is_lost():
    names = json.loads((RELEASED / "names.json").read_text())
    assert len(names) > 1000 and lost(names) == []


def test_a_loss_is_found():
    names = {"granum.sum": ["a", "axis"], "granum.linalg.solved": [], "granum.mean": ["a", "dim"]}
    assert lost(names) == ["granum.linalg.solved", "granum.mean"]


def test_a_reduction_is_still_a_scalar():
    total = granum.ones(50_000).sum() * 2
    assert isinstance(total, granum.scalar) and total.to_numpy() == 100_000
