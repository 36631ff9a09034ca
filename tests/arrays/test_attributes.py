"""The methods and attributes of `ndarray`, and scalars in the places where scripts use NumPy's."""

import copy
import fractions
import json
import math
import numbers
import pickle

import numpy
import pytest

from support import check, check_error, grid


@pytest.mark.ranks(1, 3)
def test_methods_are_the_functions_of_their_name():
    def program(xp):
        a, written, ordered, parted = grid(xp, 5, 7), grid(xp, 7), grid(xp, 7), grid(xp, 7)
        assert (written.put([1, 5], -1), ordered.sort(), parted.partition(3)) == (None, None, None)
        return (
            [written, ordered, parted[3], written.argsort(kind="stable"), written[written.argpartition(3)[3]]],
            [a.take([4, 0], 0), a.compress([True, False, True], 0), (a > 50).astype(int).choose([a, -a])],
            [a.nonzero(), a.cumsum(0), (a % 3).cumprod(0), a.repeat(2, 0), a.diagonal(1), a.trace(), a.mT],
            ordered.searchsorted(written),
        )

    check(program)


def test_flat():
    def program(xp):
        a, b, c = grid(xp, 4, 4), grid(xp, 4, 4), grid(xp, 4, 4)
        taken = a.flat[3:11:2]
        a.flat[::5] = 0
        a.flat[-2] = 7
        b.T.flat[[1, 6, 9]] = [-1, -2]
        c[:, 1:].flat = [1, 2, 3, 4, 5]
        elements = list(a[:2, :2].flat), list(xp.ndenumerate(a[:1, :2]))
        return taken, a, b, c, a.T.flat[6], len(a.flat), elements, xp.asarray(a.T.flat)

    check(program)


def test_views_as_other_dtypes_write_through():
    def program(xp):
        a, z, pairs = grid(xp, 5, 6), grid(xp, 7, dtype="c16"), grid(xp, 14)
        bits, parts, joined, inner = a.T.view("u8"), z.view(float), pairs.view(complex), a[1:, 2:].view(complex)
        bits[0] ^= 1 << 63
        parts[3:9] += 1
        joined *= 1j
        pairs[0] = 5
        inner += 2j
        return a, bits, z, parts, pairs, joined, inner, a.view(), a[1, 1].view("i8"), a[:0].view("f4")

    check(program)


def test_shared_memory():
    def program(xp):
        a, z = grid(xp, 6, 4), grid(xp, 7, dtype="c16")
        views = [a, a[::2], a[1::2], a[:2].T, a[4:, 1], a.reshape(-1)[:4], a.reshape(3, 8)[2], a + 1, a[:0], a[0, 0]]
        views += [z.real, z.imag, z[2:], numpy.ones(3)]
        pairs = [(x, y) for x in views for y in views]
        return [xp.shares_memory(*pair) for pair in pairs], [xp.may_share_memory(*pair) for pair in pairs]

    check(program)


def test_flags_and_base():
    def program(xp):
        a = grid(xp, 6, 4)
        views = a, a.T, a[2:], a[:, 1], a[::-2].T
        frozen = a[1:]
        frozen.setflags(write=False)
        return (
            [(str(v.flags), v.flags["C"], v.flags.fnc, v.base, v.strides) for v in views],
            [frozen.flags.writeable, frozen[1:].flags["W"], a.flags.writeable],
        )

    check(program)


def test_changes_of_shape_in_place_and_bytes():
    def program(xp):
        a, grown, shrunk = grid(xp, 12), grid(xp, 3, 4), grid(xp, 3, 4)
        row = a[4:8]
        a.shape = 3, -1
        a[1] = 0
        grown.resize(5, 3, refcheck=False)
        shrunk.resize((5,), refcheck=False)
        return a, row, grown, shrunk, a.tobytes(), a.tobytes("F"), a[0, 0].tobytes(), a.to_device(a.device)

    check(program)


def test_a_reshape_to_none_is_a_view_of_the_same_shape(either_way):
    def program(xp):
        a = grid(xp, 5, 4)
        same, turned = a.reshape(None), xp.reshape(a.T, None, order="F")
        same[1] = -1
        turned[2] += 7
        return a, same, turned, a[:0].reshape(None), a.sum().reshape(None)

    check(program)


def test_scalars_pass_for_numpys():
    def program(xp):
        x, n = grid(xp, 7).sum() / 8, grid(xp, 7, dtype="i8").min() + 2
        kinds = float, int, numbers.Number, numbers.Real, numbers.Integral, numpy.floating, numpy.integer
        return (
            [math.sqrt(x), math.floor(x), math.ceil(x), math.trunc(x), math.factorial(n), round(x), round(x, 1)],
            [isinstance(value, kind) for value in (x, n, x > 1, x * 1j) for kind in kinds],
            [f"{x:8.2f} {n:03d} {x} {x!r} {[n]}", "%d %.1f %s" % (n, x, x > 1), hex(n)],  # noqa: UP031
            [
                {float(x): 1}[x],
                {n: 2}[int(n)],
                list(range(n)),
                list(range(99))[n],
                "abcdefghijkl"[:n],
                [0] * n,
                n * "a",
            ],
            [json.dumps([float(x), int(n), x.item(), x.tolist()]), fractions.Fraction(x), fractions.Fraction(n)],
            [x.is_integer(), x.as_integer_ratio(), n.bit_count(), sorted([x, n, 3]), sum([x, n]), divmod(n, 2)],
            [pickle.loads(pickle.dumps(x)), copy.deepcopy(n), numpy.array([x, n]), numpy.zeros(n), numpy.isscalar(x)],
        )

    check(program, on_host=True)


def frozen(xp):
    a = xp.ones(3)
    a.flags.writeable = False
    return a


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.ones(3).mT,
        lambda xp: xp.ones(3).flat[3],
        lambda xp: xp.ones(3, "f4").view("f8"),
        lambda xp: xp.ones((4, 4)).T.view("f4"),
        lambda xp: setattr(xp.ones(4), "shape", 3),
        lambda xp: setattr(xp.ones((2, 3)).T, "shape", 6),
        lambda xp: xp.ones(3).to_device("abacus"),
        lambda xp: xp.ones(3).sort(None),
        lambda xp: frozen(xp).fill(0),
        lambda xp: frozen(xp).flat.__setitem__(slice(None), 0),
        lambda xp: xp.add(1, 2, out=frozen(xp)),
        lambda xp: hash(xp.ones(3)),
        lambda xp: range(xp.ones(3).sum()),
    ],
)
def test_errors_are_numpys(program):
    check_error(program)
