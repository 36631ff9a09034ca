"""Seeing and choosing layouts."""

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank

import granum
from support import assert_same, counting, scrambled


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
    assert_same(x.local, values[::-1][seen.slices(granum.comm.rank)])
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
    assert_same(whole.local, scrambled(7, 9))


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
