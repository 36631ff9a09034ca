"""Arrays of records, against NumPy's structured arrays."""

import copy
import io
import pickle

import numpy
import pytest
from folders import folder as folder
from folders import on_first_rank
from numpy.lib import recfunctions

import granum
from granum._numpy.records.array import Records
from support import assert_same, check_error, scrambled

pytestmark = pytest.mark.ranks(1, 3)

PLAIN = numpy.dtype([("u", "f8"), ("k", "i2"), ("on", "?")])
NESTED = numpy.dtype([("xy", "f8", 2), ("tag", "S3"), ("ж", [("a", "i2"), ("b", "f8", (1, 2))], 2)], align=True)


def sample(dtype, *shape):
    def fill(part, seed):
        for name in part.dtype.names or ():
            seed = fill(part[name], seed)
        if not part.dtype.names:
            part[...] = scrambled(*part.shape, seed=seed, dtype=part.dtype)
        return seed + 1

    fill(values := numpy.zeros(shape, dtype), 0)
    return values


def check(program):
    """Records must be Granum's where NumPy has them."""
    for ours, theirs in zip(program(granum), program(numpy), strict=True):
        if getattr(getattr(theirs, "dtype", None), "names", None):
            assert isinstance(ours, Records) and (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert (ours.to_numpy() == theirs).all()
        else:
            assert_same(ours, theirs)


def test_constructors():
    def program(xp):
        made = [xp.zeros((5, 7), [("u", "f8"), ("k", "i2")]), xp.ones(3, dtype=NESTED), xp.zeros((), "f8,i2")]
        made += [xp.full(20, 2.0, PLAIN), xp.array([(1.5, 2, True)], PLAIN, ndmin=2), xp.asarray(sample(NESTED, 0))]
        x = xp.asarray(sample(PLAIN, 5, 7))
        made += [xp.zeros_like(x), xp.full_like(x, 3), xp.ones_like(x, float), xp.zeros_like(x["u"], PLAIN)]
        made += [x.astype("f8,f8,i2"), xp.asarray(x["k"], PLAIN), xp.frombuffer(sample(PLAIN, 4).tobytes(), PLAIN)]
        made += [xp.array([x[0, 1], x[2, 3]]), xp.array([x, x]), pickle.loads(pickle.dumps(x)), copy.deepcopy(x)]
        return *made, xp.asarray(x) is x, xp.array(x) is x, xp.empty(4, PLAIN).shape, xp.shape(x), x.nbytes, repr(x[0])

    check(program)


def test_fields_are_sharded_alike(configure):
    configure(shard_min=0)
    wide = granum.asarray(sample(NESTED, 8, 9), split=1)
    for x in (granum.zeros((8, 9), NESTED, split=1), wide, granum.resplit(wide.T, 1)):
        cuts = [granum.layout(column).split for column in (x["xy"], x["ж"]["a"], x["ж"]["b"])]
        assert cuts == [(1,) * (granum.comm.size > 1)] * 3 and type(x["tag"]) is numpy.ndarray


def test_indexing_and_shapes():
    dtype = NESTED

    def program(xp):
        x, rows = xp.asarray(sample(dtype, 5, 7)), xp.asarray([4, 0, 4])
        picked = [x[1], x[::-2, 2:], x[..., 3], x[None, 2], x[1, 2], x[1, 2, ...], x[rows], x[rows, rows.argmin()]]
        picked += [x[xp.asarray(scrambled(5, 7)) > 50], x[list(dtype.names[::-2])], x.T, x.reshape(7, -1), xp.ravel(x)]
        picked += [xp.concatenate([x, sample(dtype, 5, 2)], -1), xp.stack([x, x], -1)]
        return *picked, x == x[2], x != sample(dtype, 7), len(x[0, 0]), [len(row) for row in x]

    check(program)


def test_shuffling_keeps_rows_together():
    values = sample(PLAIN, 30)
    x, wanted = granum.asarray(values), values.copy()
    granum.random.RandomState(1).shuffle(x)
    numpy.random.RandomState(1).shuffle(wanted)
    assert x.tolist() == wanted.tolist()
    granum.random.default_rng(1).shuffle(x)
    assert x.tolist() != wanted.tolist() and sorted(x.tolist()) == sorted(values.tolist())


def test_sorting_by_fields():
    def program(xp):
        x, words = xp.asarray(sample(PLAIN, 30)), xp.array([("b", 1.0), ("a", 2.0), ("b", 0.0)], "U1,f8")
        words.sort()
        return xp.sort(x, order=["on", "k"]), xp.argsort(x, order="on", stable=True), words

    check(program)


def test_assignment():
    dtype = NESTED

    def program(xp):
        x, states = xp.asarray(sample(dtype, 5, 7)), []
        for index, value in [
            (slice(1, None), x[:-1]),
            ((0, 0), x[4, 4]),
            ((1, 1), (1, 2, 3)),
            (([0, 3], 2), [(4, 5, 6), (7, 8, 9)]),
            ((..., 6), 0),
            (4, numpy.arange(7)),
            (slice(2, 4), sample(dtype, 7)),
            (dtype.names[0], 5),
        ]:
            x[index] = value
            states.append(x.copy())
        return states

    check(program)


def test_writes_go_through_views_and_rows():
    def program(xp):
        x = xp.asarray(sample(PLAIN, 20))
        for row in x[:4]:
            row["u"] *= 10
            row[1] += 1
        x["u"][5:] += 1
        x[::3][["k", "u"]] = 1, 2.5
        x[x["on"]] = 7, 7, False
        x[x["k"] > 50]["u"] = -1  # a copy
        pairs = xp.zeros(20, [("xy", "f8", 2), ("name", "U4")])
        pairs[3]["xy"][1], pairs[3]["name"] = 4, "Oslo"
        upright = xp.zeros((5, 4), PLAIN, "F")
        upright.T.reshape(-1)[3] = 1
        upright.reshape(-1)[3] = 2  # a copy
        u, k, _ = x[1]
        return x, pairs, upright, float(u), int(k), x[2].item(), pairs[3]["name"] == "Oslo", repr(x[1])

    check(program)
    x = granum.asarray(sample(numpy.dtype("f8,f8"), 20))
    x[["f0", "f1"]] = x[["f1", "f0"]]
    assert_same(x["f1"], scrambled(20))
    x.dtype.names = "f1", "f0"
    assert_same(x["f0"], scrambled(20))
    with pytest.raises(ValueError, match="read-only"):
        numpy.asarray(x)["f0"] = 0


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x["w"],
        lambda x: x[["xy", "w"]],
        lambda x: x[["xy"]][0, 0],
        lambda x: x[9],
        lambda x: x[0][3],
        lambda x: x + 1,
        lambda x: x.__setitem__(0, (1, 2)),
        lambda x: x.__setitem__(slice(None), numpy.zeros(4, "f8,f8")),
    ],
)
def test_errors(use):
    check_error(lambda xp: use(xp.zeros(4, NESTED)))


@pytest.mark.filterwarnings("ignore:Stored array in format", "ignore:The data type")
@pytest.mark.parametrize("dtype", [PLAIN, NESTED], ids=["plain", "nested"])
@pytest.mark.parametrize("shape", [(), (0,), (5, 7)])
def test_files(folder, dtype, shape):
    values = sample(dtype, *shape)
    x, stream = granum.asarray(values), io.BytesIO()
    on_first_rank(numpy.save, folder / "theirs", numpy.asarray(values, dtype.newbyteorder(">"), order="F"))
    granum.save(folder / "ours", x.T)
    granum.save(stream, x)
    granum.savez(folder / "all", x=x)
    granum.save_hdf5(folder / "x.h5", {"x": x})
    granum.checkpoint.save(folder / "run", {"x": x, "host": values})
    x.tofile(folder / "raw")
    stream.seek(0)
    restored = granum.checkpoint.load(folder / "run")
    for theirs in (numpy.load(folder / "ours.npy").T, numpy.load(folder / "all.npz")["x"], restored["host"]):
        assert_same(theirs, values, on_host=True)
    loaded = [granum.load(folder / "theirs.npy"), granum.load(stream), granum.load(folder / "all.npz")["x"]]
    loaded += [granum.load_hdf5(folder / "x.h5", "x"), granum.fromfile(folder / "raw", dtype).reshape(shape)]
    if dtype is PLAIN:
        granum.save_zarr(folder / "x.zarr", x, chunks=4)
        loaded.append(granum.load_zarr(folder / "x.zarr"))
    for ours in (*loaded, restored["x"]):
        assert isinstance(ours, Records)
        assert_same(ours.to_numpy(), values, on_host=True)


def test_columns_that_lie_differently_are_saved(folder):
    values = sample(numpy.dtype("f8,i2,f8"), 5, 7)
    splits = dict(zip(values.dtype.names, [(), 0, 1]))
    x = Records({name: granum.asarray(values[name], split=split) for name, split in splits.items()}, values.dtype)
    granum.save(folder / "x", x[::-1])
    granum.savetxt(folder / "x.txt", x[2], "%g")
    assert_same(numpy.load(folder / "x.npy"), values[::-1], on_host=True)
    assert granum.loadtxt(folder / "x.txt", values.dtype).tolist() == values[2].tolist()


@pytest.mark.parametrize("rows", [0, 7])
def test_a_frame_has_a_column_for_each_field(rows):
    pandas, values = pytest.importorskip("pandas"), sample(PLAIN, rows)
    for make in (pandas.DataFrame, pandas.DataFrame.from_records, lambda table: pandas.DataFrame(data=table)):
        pandas.testing.assert_frame_equal(make(granum.asarray(values)), make(values))


@pytest.mark.parametrize("dtype", [PLAIN, numpy.dtype("i1,f8", align=True)])
def test_numpys_functions_for_records_see_the_fields(dtype):
    table = granum.asarray(values := sample(dtype, 5))
    for extra in (numpy.arange(5.0), granum.arange(5.0)):
        wider = recfunctions.append_fields(table, "w", extra, usemask=False)
        assert wider.tolist() == [(*row, place) for place, row in enumerate(values.tolist())]
    assert_same(recfunctions.structured_to_unstructured(table), recfunctions.structured_to_unstructured(values))
    assert granum.rec.array(table).tolist() == values.tolist()


def test_a_write_to_numpys_view_of_records_is_not_lost():
    plain = recfunctions.structured_to_unstructured(granum.zeros(5, "f8,f8"))
    with pytest.raises(ValueError, match="read-only"):
        plain[0] = 1
