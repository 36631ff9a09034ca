"""Seeing and choosing layouts."""

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from granum.runtime.context import context
from support import assert_same, counting, scrambled


@pytest.fixture(autouse=True)
def all_sharded(configure):
    configure(shard_min=0)


def cut(*axes):
    return axes if granum.comm.size > 1 else ()


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_resplit(axis):
    values = scrambled(7, 9, 5)
    x = granum.resplit(granum.asarray(values)[::-1], axis)
    seen = granum.layout(x)
    assert (seen.split, seen.replicated, seen.shape) == (cut(axis % 3), not cut(0), x.shape)
    assert granum.layout(x * 2) == seen == granum.layout(granum.resplit(values, seen))
    assert granum.layout(x.T).split == cut(2 - axis % 3)
    assert_same(
        context().space.to_host(x.local), values[::-1][seen.slices(granum.comm.rank) or (slice(0),) * 3], on_host=True
    )
    assert_same(x, values[::-1])


def test_resplit_is_a_copy_and_moves_nothing_needlessly():
    x = granum.resplit(scrambled(7, 9), 1)
    with counting() as growth:
        y = granum.resplit(x, 1)
        y += 1
    assert growth["bytes_sent"] == 0
    assert_same(x, scrambled(7, 9))
    whole = granum.resplit(x, ())
    assert granum.layout(whole).replicated
    assert_same(context().space.to_host(whole.local), scrambled(7, 9), on_host=True)


def test_odd_arrays_and_bad_requests():
    for x in (granum.zeros((0, 3)), granum.ones(3).sum()):
        assert granum.layout(x).replicated and granum.resplit(x, None).shape == x.shape
    thin = granum.layout(granum.resplit(scrambled(1, 8), 0))
    assert [thin.slices(rank) is None for rank in range(granum.comm.size)] == [False] + [True] * (granum.comm.size - 1)
    for split, error in [(2, numpy.exceptions.AxisError), ((0, 0), ValueError), ("x", TypeError), (thin, ValueError)]:
        with pytest.raises(error):
            granum.resplit(granum.zeros((7, 9)), split)


@pytest.mark.ranks(1, 2)
def test_the_description():
    lines = ["(7, 9) in 1 x 2 blocks of at most (7, 5)", "  rank 0: [0:7, 0:5]", "  rank 1: [0:7, 5:9]"]
    text = str(granum.layout(granum.resplit(scrambled(7, 9), 1)))
    assert text.splitlines() == (lines if cut(0) else ["(7, 9), whole on every rank"])


@pytest.mark.parametrize("axis", [0, 1])
def test_split_at_load(folder, axis):
    values = scrambled(7, 9)
    on_first_rank(numpy.save, folder / "f.npy", numpy.asfortranarray(values))
    granum.save(folder / "c.npy", values)
    granum.savez_compressed(folder / "x.npz", u=values)
    granum.save_hdf5(folder / "x.h5", {"u": values})
    granum.checkpoint.save(folder / "run", {"u": [granum.asarray(values), 3]})
    for x in (
        granum.load(folder / "c.npy", split=axis),
        granum.load(folder / "f.npy", split=axis),
        granum.load(folder / "x.npz", split=axis)["u"],
        granum.load_hdf5(folder / "x.h5", "u", split=axis),
        granum.checkpoint.load(folder / "run", split={"u": axis})["u"][0],
    ):
        assert granum.layout(x).split == cut(axis)
        assert_same(x, values)


def test_split_at_creation():
    values = scrambled(9, 7)
    for x, wanted in [
        (granum.zeros((9, 7), split=1), values * 0),
        (granum.ones((9, 7), split=-1), values * 0 + 1),
        (granum.full((9, 7), values[0], split=[1]), values[[0] * 9]),
        (granum.asarray(values, split=1), values),
        (granum.array(values.tolist(), split=1), values),
        (granum.asarray(granum.asarray(values), "f4", split=1), values.astype("f4")),
        (granum.array([granum.asarray(row) for row in values], split=1), values),
    ]:
        assert granum.layout(x).split == cut(1)
        assert_same(x, wanted)
    assert granum.layout(granum.empty((9, 7), split=1)).split == cut(1)


@pytest.mark.parametrize("split", [1, ()])
def test_the_like_functions_keep_the_layout(split):
    def models():
        x = granum.asarray(scrambled(9, 7), split=split)
        return [x, x.T, x[2:, 1:], granum.ones((9, 7), split=split), *[x + 1] * bool(split)]

    for make, value in [(granum.zeros_like, 0), (granum.ones_like, 1), (lambda x: granum.full_like(x, 5, "i2"), 5)]:
        for model, made in [(model, make(model)) for model in models()]:
            assert granum.layout(made) == granum.layout(model)
            assert (made.to_numpy() == value).all()
    for model, made in [(model, granum.empty_like(model)) for model in models()]:
        assert granum.layout(made) == granum.layout(model)
    assert granum.zeros_like(models()[0], shape=3).tolist() == [0, 0, 0]
