"""Every entry of the operation table, on every dtype, with special values."""

import math
import operator
import platform

import numpy
import pytest

import granum
from granum.kernels.operations import UFUNCS
from support import DTYPES, assert_same, check, check_error, grid

REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -0.75, 2.0, -2.5, 3.0, 7.25, 1e-3, 40.0, -11.0, math.inf, -math.inf, math.nan]
ROUNDED = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2", "power", "float_power"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"),
    *("arctan2", "hypot", "cbrt", "degrees", "radians", "deg2rad", "rad2deg"),
}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "nextafter"}  # NumPy's sign varies with version and processor


def samples(dtype):
    if dtype.kind == "b":
        return numpy.array([True, False, True])
    if dtype.kind in "iu":
        info = numpy.iinfo(dtype)
        return numpy.array(
            [0, 1, 2, 3, 6, 7, 9, 63, 64, info.max, info.min, *([-1, -2, -7] * (dtype.kind == "i"))], dtype
        )
    if dtype.kind == "f":
        return numpy.array(REALS, dtype)
    return numpy.array([1, -1 + 0.5j, 0.5j, 2 + 3j, -0.25 - 1.5j, 3, 2 - 3j, 1e-3 + 4j], dtype)


def pairs(first, second):
    return [side.ravel() for side in numpy.meshgrid(samples(first), samples(second))]


def every_ufunc(hosts):
    """Granum's result and NumPy's, by name."""
    dtype = hosts[0].dtype
    arrays = [granum.asarray(host) for host in hosts]
    results = {}
    for name in UFUNCS:
        ufunc, operands, expected_operands = getattr(numpy, name), arrays, hosts
        if name == "power" and dtype.kind == "i":
            continue
        if dtype.kind in "iu" and name == "reciprocal":  # NumPy's 1 / 0 depends on the processor
            operands, expected_operands = [arrays[0] | 1], [hosts[0] | 1]
        try:
            with numpy.errstate(all="ignore"):
                expected = ufunc(*expected_operands[: ufunc.nin])
        except TypeError:
            with pytest.raises(TypeError):
                getattr(granum, name)(*operands[: ufunc.nin])
        else:
            with numpy.errstate(all="ignore"):
                results[name] = getattr(granum, name)(*operands[: ufunc.nin]), expected
    return results


def scattered(dtype, count=1003):
    """Special values, and then random ones of all magnitudes and of modest ones."""
    rng = numpy.random.default_rng(5)
    wild = numpy.frombuffer(rng.bytes(2 * count * dtype.itemsize), "u1" if dtype.kind == "b" else dtype)
    tame = rng.normal(0, 3, 2 * count) + (1j * rng.normal(0, 3, 2 * count) if dtype.kind == "c" else 0)
    with numpy.errstate(all="ignore"):
        parts = zip(pairs(dtype, dtype), wild.reshape(2, -1), tame.reshape(2, -1))
        return [numpy.concatenate([part.astype(dtype) for part in side]) for side in parts]


@pytest.mark.backend("openmp")
@pytest.mark.ranks(3)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_the_stand_in_has_the_kernels_bits_for_every_ufunc(dtype, both_ways):
    both_ways(lambda: [actual for actual, _ in every_ufunc(scattered(dtype)).values()])


@pytest.mark.backend("openmp")
@pytest.mark.ranks(3)
def test_the_stand_in_has_the_kernels_bits_for_every_cast(both_ways):
    def program():
        sources = [granum.asarray(scattered(dtype)[0]) for dtype in DTYPES]
        return [source.astype(target) for source in sources for target in DTYPES]

    both_ways(program)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_functions_keep_their_range_and_their_exact_points(dtype):
    tiny, turns = numpy.logspace(-40, 1.5, 20_000), numpy.arange(20_000) * (math.pi / 2)
    x = numpy.concatenate([[0, -0.0, math.pi / 2, math.pi], tiny, -tiny, turns, numpy.linspace(0, 1e-7, 20_000)])
    x = granum.asarray(x.astype(dtype))
    odd, even = ("sin", "tanh", "erf", "tan", "sinh", "arctan", "expm1", "log1p"), ("cos", "cosh", "exp", "erfc")
    results = {name: getattr(granum, name)(x) for name in odd + even} | {"log": granum.log(x + 1)}
    results = {name: result.to_numpy() for name, result in results.items()}
    for name in odd:
        assert results[name][:2].tobytes() == numpy.array([0, -0.0], dtype).tobytes(), name
    assert all((results[name][:2] == 1).all() for name in even) and results["log"][0] == 0
    assert all(abs(results[name]).max() <= 1 for name in ("sin", "cos", "tanh", "erf"))
    assert results["cosh"].min() >= 1 and 0 <= results["erfc"].min() <= results["erfc"].max() <= 2
    assert results["sin"][2] == 1 and results["cos"][3] == -1


def test_a_float_that_does_not_fit_has_one_integer_at_every_place():
    values = [3e9, -3e9, 3e10, -3e10, 1e19, -1e19, 2e19, 300.5, -1.5, 70000.0, math.inf, -math.inf, math.nan]

    def truncated(value, bits):
        return int(value) if abs(value) < 2.0 ** (bits - 1) else -(2 ** (bits - 1))

    def wanted(value, dtype):
        if dtype == "u8" and value >= 2.0**63:
            return truncated(value - 2.0**63, 64) ^ 2**63
        return truncated(value, 64 if dtype.itemsize == 8 or dtype == "u4" else 32)

    x = granum.asarray(numpy.tile(values, 3001))
    integers = [dtype for dtype in DTYPES if dtype.kind in "iu"]
    for dtype, actual in zip(integers, [x.astype(dtype) for dtype in integers]):
        expected = numpy.array([wanted(value, dtype) % 2**64 for value in values], "u8").astype(dtype)
        assert_same(actual, numpy.tile(expected, 3001), where=str(dtype))
        if platform.machine() == "x86_64" and dtype != "u4":  # NumPy's own uint32 depends on the place
            with numpy.errstate(all="ignore"):
                assert (numpy.array(values).astype(dtype) == expected).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_ufunc(dtype):
    for name, (actual, expected) in every_ufunc(pairs(dtype, dtype)).items():
        assert_same(actual, expected, 32 if dtype.kind == "c" or "addexp" in name else 4 * (name in ROUNDED), name)
        if expected.dtype.kind == "f" and name not in EITHER_ZERO:
            zeros = expected == 0
            assert_same(
                numpy.signbit(actual.to_numpy()[zeros]),
                numpy.signbit(expected[zeros]),
                where=f"{name} of zero",
                on_host=True,
            )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exp_and_log_over_their_whole_range(dtype, configure):
    configure(jit="always")
    info, rng = numpy.finfo(dtype), numpy.random.default_rng(0)
    reach = -math.log(float(info.smallest_subnormal)) + 3
    exponents = numpy.append(rng.uniform(-reach, reach, 70_000), [info.max, info.min]).astype(dtype)
    with numpy.errstate(all="ignore"):
        positives = numpy.append(numpy.exp(exponents), rng.uniform(0.5, 2, 20_000).astype(dtype))
        exact = [f(x.astype("g")).astype(dtype) for f, x in ((numpy.exp, exponents), (numpy.log, positives))]
    assert_same([granum.exp(exponents), granum.log(positives)], exact, ulps=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_and_angles_over_their_whole_range(dtype):
    rng, reach = numpy.random.default_rng(2), math.log(numpy.finfo(dtype).max) + 20
    with numpy.errstate(all="ignore"):
        wide = numpy.exp(rng.uniform(-reach, reach, (2, 20_000))) * rng.choice([-1, 1], (2, 20_000))
        x, y = numpy.hstack([wide, rng.uniform(-1, 1, (2, 20_000)), wide[:1] * rng.normal(size=(2, 20_000))]).astype(
            dtype
        )
        exponents = (rng.uniform(-reach, reach, x.size) / numpy.log(abs(x))).astype(dtype)
        calls = {"power": (abs(x), exponents), "hypot": (x, y), "arctan2": (x, y), "arcsin": (x,), "arccos": (x,)}
        for name, operands in (calls | {"log2": (x,), "log10": (x,), "exp2": (exponents,)}).items():
            exact = getattr(numpy, name)(*[operand.astype("g") for operand in operands]).astype(dtype)
            assert_same(getattr(granum, name)(*map(granum.asarray, operands)), exact, 3, name)


@pytest.mark.backend("openmp")
@pytest.mark.parametrize(("dtype", "digits"), [("float32", 24), ("float64", 53)])
def test_results_that_a_float_can_hold_are_exact(dtype, digits):
    def large(values):
        return granum.asarray(numpy.resize(numpy.array(values, dtype), 40_000))

    bases, powers = zip(
        *[(b, n) for b in range(-999, 1000) for n in range(digits) if abs(b) > 1 > abs(b) ** n >> digits]
    )
    assert_same(large(bases) ** large(powers), large([b**n for b, n in zip(bases, powers)]).to_numpy())
    twos, tens = range(-149, 128), range(10 if digits == 24 else 23)
    assert_same(granum.log2(granum.exp2(large(twos))), large(twos).to_numpy())
    assert_same(granum.exp2(large(twos)), large([2.0**n for n in twos]).to_numpy())
    assert_same(granum.log10(large([10.0**n for n in tens])), large(tens).to_numpy())
    assert_same(granum.hypot(large([3, 5, 20, 0]), large([4, -12, 21, 0.1])), large([5, 13, 29, 0.1]).to_numpy())
    assert_same(granum.arccos(large([1, 0, -1])), large([0, math.pi / 2, math.pi]).to_numpy())


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_exp_at_its_edges(dtype):
    z = numpy.empty((len(REALS) + 1, len(REALS) * 150), dtype)
    z.real, z.imag = numpy.c_[[*REALS, math.log(numpy.finfo(dtype).max) + 0.2]], numpy.tile(REALS, 150)
    with numpy.errstate(all="ignore"):
        actual, expected = granum.exp(granum.asarray(z)), numpy.exp(z)
    assert_same([actual.real, actual.imag], [expected.real, expected.imag], 8)


def test_an_element_does_not_depend_on_its_place(configure):
    configure(jit="always")
    x = granum.asarray(numpy.random.default_rng(1).uniform(0.1, 30, 203))
    for function in (granum.exp, granum.log, granum.sin, granum.tanh):
        assert_same(function(x[3:]), function(x).to_numpy()[3:])


def test_casts_between_all_dtypes():
    def program(xp):
        sources = [xp.asarray((numpy.arange(23) * 5.25).astype(dtype)) for dtype in DTYPES]
        return [[source.astype(target) for target in DTYPES] for source in sources]

    check(program)


def test_every_float16_widens_and_every_neighbourhood_rounds():
    halves = numpy.arange(2**16, dtype="u2").view("f2")
    finite = numpy.sort(halves[numpy.isfinite(halves)]).astype("f8")
    ties = (finite[1:] + finite[:-1]) / 2
    near = numpy.concatenate([ties, ties * (1 + 1e-12), ties * (1 - 1e-12), [65519.9, 65520, 1e300, 1e-300, math.nan]])
    check(
        lambda xp: (
            xp.asarray(halves).astype("f4"),
            xp.asarray(near).astype("f2"),
            xp.asarray(near).astype("f4").astype("f2"),
        )
    )


def test_promotion_of_arrays_and_python_numbers():
    def program(xp):
        arrays = [grid(xp, 7, dtype=dtype) for dtype in ("?", "i1", "u1", "i8", "u8", "f2", "f4", "c8")]
        mixed = [a + b for a in arrays for b in arrays[::3]]
        weak = [a * number for a in arrays for number in (True, 2, 0.1, 1j)]
        strong = [a + number for a in arrays[1::3] for number in (numpy.float64(0.1), numpy.int16(300))]
        return mixed, weak, strong

    check(program)


def test_comparisons_across_signedness_and_beyond_the_dtype():
    def program(xp):
        signed, unsigned = map(xp.asarray, pairs(numpy.dtype("i8"), numpy.dtype("u8")))
        small = grid(xp, 5, dtype="u1")
        tests = (operator.lt, operator.ge, operator.eq, operator.ne)
        return [
            (t(signed, unsigned), t(unsigned, signed), t(small, -1), t(300, small), t(signed, 2**70)) for t in tests
        ]

    check(program)


def test_operators_plain_reflected_and_in_place():
    def program(xp):
        results = []
        for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
            a, b = grid(xp, 9, dtype="i4") - 40, grid(xp, 9, dtype="i4", seed=1) % 5
            plain = getattr(operator, f"__{name}__")
            results += [plain(a, b), plain(3, b), plain(numpy.arange(9), b), getattr(operator, f"i{name}")(a, b)]
        x = grid(xp, 9) + 1
        return results, -x, +x, abs(-x), ~(x > 9), x / 3, 3 / x, divmod(x, 7), divmod(700, x), x**2, x**0.5, x**-1

    check(program)


def test_where_clip_out_and_dtype():
    def program(xp):
        a, out, masked = grid(xp, 5, 7), xp.zeros((5, 7), "f4"), xp.ones((5, 7))
        assert xp.add(a, 1, out=out) is out
        xp.negative(a, out=masked, where=a > 50)
        return xp.where(a > 50, a, 0), xp.where(a[0], 1, 2.5), xp.clip(a, 20, 70), out, masked, xp.add(a, a, dtype="f4")

    check(program)


def test_real_and_imaginary_parts_are_views():
    def program(xp):
        z = grid(xp, 6, 5, dtype="c16")
        before = z * 1
        z.real[1:] *= 2
        z[::2].imag = 7
        return before, z, z.real, z.T.imag, z.conj(), grid(xp, 3).imag

    check(program)


def test_erf():
    x = numpy.linspace(-6, 6, 31)
    expected = [numpy.array([f(value) for value in x]) for f in (math.erf, math.erfc)]
    assert_same([granum.erf(x), granum.erfc(x)], expected, ulps=8)


@pytest.mark.parametrize(
    "program",
    [
        lambda xp: xp.ones(3) + xp.ones(4),
        lambda xp: xp.ones((2, 3)) * xp.ones((3, 2)),
        lambda xp: xp.ones(3) & xp.ones(3),
        lambda xp: -xp.ones(3, bool),
        lambda xp: xp.ones(3, bool) - xp.ones(3, bool),
        lambda xp: xp.ones(3, "u1") + 300,
        lambda xp: xp.ones(3, "u1") + -1,
        lambda xp: xp.arange(3) ** -1,
        lambda xp: 2 ** (xp.arange(5) - 1),
        lambda xp: operator.iadd(xp.arange(3), 0.5),
        lambda xp: operator.iadd(xp.ones(3), xp.ones((2, 3))),
        lambda xp: operator.iadd(xp.broadcast_to(xp.ones(3), (2, 3)), 1),
        lambda xp: xp.where(xp.ones(3, bool), xp.ones(4), 0),
        lambda xp: xp.sin(),
        lambda xp: bool(xp.ones(3)),
        lambda xp: float(xp.ones(3)),
    ],
)
def test_errors_are_numpys(program):
    check_error(program)
