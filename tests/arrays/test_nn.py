"""The layers of granum.nn against their formulas in NumPy."""

import json
import math

import numpy
import pytest
from safetensors.numpy import save_file

import granum
from granum import nn
from granum.kernels.settings import settings
from granum.nn._hadamard import _TILES
from support import assert_same, counting


def normal(*shape, seed=0, dtype="f4"):
    return numpy.random.default_rng(seed).standard_normal(shape).astype(dtype)


def assert_close(pairs, dtype="f4", tolerance=1e-5):
    """Each Granum array against its reference. All are recorded by now, so they share a module."""
    for number, (actual, expected) in enumerate(pairs):
        assert (actual.shape, actual.dtype) == (expected.shape, dtype), number
        numpy.testing.assert_allclose(actual.to_numpy(), expected, tolerance, tolerance, err_msg=f"pair {number}")


def loaded(module, **parameters):
    module.load_state_dict(parameters)
    return module


def softmax(x, axis=-1):
    powers = numpy.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def attention(query, key, value, scale=None):
    scores = query.astype("f8") @ key.mT * (scale or query.shape[-1] ** -0.5)
    return softmax(numpy.where(numpy.tri(key.shape[-2], dtype=bool), scores, -numpy.inf)) @ value


@pytest.mark.ranks(1, 3)
def test_activations_also_far_out():
    x = numpy.append(3 * normal(20), numpy.float32([0, 100, -100, 1e30, -1e30, numpy.inf, numpy.nan]))
    y = x.astype("f8")
    with numpy.errstate(all="ignore"):
        pairs = [
            (nn.relu(x), numpy.maximum(y, 0)),
            (nn.silu(x), y / (1 + numpy.exp(-y))),
            (nn.gelu(x), y * (1 + numpy.vectorize(math.erf)(y / 2**0.5)) / 2),
            (nn.gelu(x, "tanh"), y * (1 + numpy.tanh((2 / math.pi) ** 0.5 * (y + 0.044715 * y**3))) / 2),
        ]
    assert_close(pairs)


def test_softmax_on_any_axis_with_large_and_masked_values():
    x = 1000 + 5 * normal(7, 11)
    x[2, 3] = -numpy.inf
    assert_close([(nn.softmax(x, 0), softmax(x, 0)), (nn.softmax(x), softmax(x)), (nn.softmax(x[2]), softmax(x[2]))])
    assert nn.softmax(numpy.empty((3, 0), "f4")).shape == (3, 0)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("shape", [(11,), (5, 11)])
def test_norms(shape):
    x, weight, bias = 100 + normal(2, 5, 11), normal(*shape, seed=1), normal(*shape, seed=2)
    y, axes = x.astype("f8"), tuple(range(-len(shape), 0))
    standard = (y - y.mean(axes, keepdims=True)) / numpy.sqrt(y.var(axes, keepdims=True) + 0.1)
    unit = y / numpy.sqrt((y * y).mean(axes, keepdims=True))
    pairs = [
        (loaded(nn.LayerNorm(shape, 0.1), weight=weight, bias=bias)(x), standard * weight + bias),
        (loaded(nn.RMSNorm(shape), weight=weight)(x), unit * weight),
        (nn.LayerNorm(shape, 0.1)(x[0]), standard[0]),
    ]
    assert_close(pairs, tolerance=1e-4)


@pytest.mark.ranks(1, 3)
def test_halves_are_worked_out_in_single_precision():
    x, weight = 300 * normal(1, 11, dtype="f2"), normal(7, 11, seed=1, dtype="f2")
    y = x.astype("f8")
    pairs = [(nn.RMSNorm(11)(x), y / numpy.sqrt((y * y).mean())), (nn.functional.linear(x, weight), y @ weight.T)]
    assert_close(pairs, "f2", 1e-3)
    assert_close([(nn.functional.linear(x.astype("f4"), weight), y @ weight.T)], tolerance=1e-4)


def test_linear_on_vectors_single_rows_and_batches():
    weight, bias = normal(7, 11), normal(7, seed=1)
    layer = loaded(nn.Linear(11, 7), weight=weight, bias=bias)
    inputs = [normal(*shape, 11, seed=2) for shape in [(), (1,), (5,), (2, 5), (4, 1), (0,)]]
    pairs = [(layer(x), x @ weight.T + bias) for x in inputs]
    assert_close([*pairs, (loaded(nn.Linear(11, 7, bias=False), weight=weight)(inputs[2]), inputs[2] @ weight.T)])


@pytest.mark.ranks(2, 4)
@pytest.mark.parametrize("tokens", [(1,), (3, 1)])
def test_weights_stay_where_they_are(tokens):
    weight, x = normal(400, 400), normal(*tokens, 400, seed=1)
    layer = loaded(nn.Linear(400, 400, bias=False), weight=weight)
    with counting() as counts:
        result = layer(x)
    assert counts["bytes_sent"] < weight.nbytes / 50
    assert_close([(result, x @ weight.T)], tolerance=1e-4)


def test_embedding():
    weight, ids = normal(7, 5), numpy.array([[6, 0, 6], [3, 1, 2]])
    layer = loaded(nn.Embedding(7, 5), weight=weight)
    assert_same([layer(ids), layer(granum.asarray(ids)), layer(4)], [weight[ids], weight[ids], weight[4]])
    for wrong in ([7], [-1], granum.asarray([0, -1]), -1):
        with pytest.raises(IndexError):
            layer(wrong)


@pytest.mark.ranks(1, 3)
@pytest.mark.parametrize("group", [1, 2])
def test_attention_in_pieces_equals_attention_at_once(group):
    """A group of query heads shares each head of the cache, and the pieces cross the end of a block of 64 tokens."""
    query, key, value = normal(3, group, 70, 8), normal(3, 1, 70, 8, seed=1), normal(3, 1, 70, 5, seed=2)
    expected, cache = attention(query, key, value), nn.KVCache(70)
    pairs = [(nn.causal_attention(query, key, value, scale=0.1), attention(query, key, value, 0.1))]
    for stop in (1, 63, 64, 65, 65, 70):
        new = numpy.s_[..., len(cache) : stop, :]
        pairs.append((nn.causal_attention(query[new], key[new], value[new], cache), expected[new]))
    assert_close(pairs)
    assert len(cache) == 70


@pytest.mark.ranks(1, 3)
def test_a_refused_call_leaves_the_cache_as_it_was():
    x, cache = normal(3, 3, 8), nn.KVCache(3)
    nn.causal_attention(*[x[:, :2]] * 3, cache)
    last = x[:, 2:]
    for message, arguments in {
        "capacity of 3": [x[:, :2]] * 3,
        "holds float32 of shape": [last, last, last[..., :4]],
        "not float64": [last.astype("f8")] * 3,
        "broadcast": [last[:2], last, last],
        "same number of tokens": [last, x, x],
    }.items():
        with pytest.raises(ValueError, match=message):
            nn.causal_attention(*arguments, cache)
    assert_close([(nn.causal_attention(last, last, last, cache), attention(x, x, x)[:, 2:])])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, r"\(2, 4\) does not fit", lambda: nn.Linear(3, 5)(normal(2, 4))),
        (ValueError, "bias must have", lambda: nn.functional.linear(normal(3), normal(5, 3), normal(1))),
        (ValueError, "negative", lambda: nn.Linear(-1, 5)),
        (ValueError, "normalized shape", lambda: nn.LayerNorm(3)(normal(3, 1))),
        (ValueError, "approximate", lambda: nn.gelu(normal(3), "fast")),
        (ValueError, "capacity", lambda: nn.KVCache(-1)),
        (ValueError, "seed", lambda: nn.HadamardLinear(3, 3, seed=-1)),
        (TypeError, "int64", lambda: nn.softmax([1, 2])),
        (TypeError, "integers", lambda: nn.Embedding(3, 2)([True, False, True])),
        (TypeError, "holds modules", lambda: nn.ModuleList([nn.relu])),
        (TypeError, "rotated already", lambda: nn.HadamardLinear.from_linear(nn.HadamardLinear(2, 2))),
        (numpy.exceptions.AxisError, "axis 1", lambda: nn.hadamard(normal(3), 1)),
        (NotImplementedError, "forward", lambda: nn.Module()()),
    ],
)
def test_bad_input(error, message, call):
    with pytest.raises(error, match=message):
        call()


class Tied(nn.Module):
    def __init__(self):
        self.table, self.head = nn.Embedding(7, 5), nn.Linear(5, 7, bias=False)
        self.head.weight = self.table.weight
        self.norms = nn.ModuleList([nn.RMSNorm(5), nn.LayerNorm(5)])


def test_state_is_named_loaded_and_checked():
    model = Tied()
    names = ["table.weight", "head.weight", "norms.0.weight", "norms.1.weight", "norms.1.bias"]
    assert list(model.state_dict()) == names
    before = model.state_dict()
    state = {name: granum.asarray(normal(*array.shape, dtype="f2")) for name, array in model.named_parameters()}
    assert len(state) == 4
    for message, wrong in {
        r"norms.1.bias has the shape \(6,\), but the module needs \(5,\)": state | {"norms.1.bias": normal(6)},
        "norms.1.bias is missing": {name: state[name] for name in list(state)[:-1]},
        "norms.2.bias is unexpected": state | {"norms.2.bias": normal(5)},
    }.items():
        with pytest.raises(RuntimeError, match=message):
            model.load_state_dict(wrong)
    with pytest.raises(TypeError, match=r"norms\.1\.bias"):
        model.load_state_dict(state | {"norms.1.bias": list("hello")})
    assert all(array is before[name] for name, array in model.state_dict().items())
    assert model.load_state_dict({"head.weight": normal(7, 5), "other": 1}, strict=False) == (names[2:], ["other"])
    assert model.load_state_dict(state) == ([], [])
    assert model.head.weight is model.table.weight is state["table.weight"]
    assert model.norms[-1].bias is state["norms.1.bias"]
    assert list(model.norms[1:]) == [model.norms[1]]


def test_files_give_their_tensors_as_they_are(tmp_path):
    tensors = {
        "single": normal(7, 5),
        "half": normal(2, 9, 3, dtype="f2"),
        "bytes": numpy.arange(250, dtype="u1"),
        "point": numpy.array(3.5, "f4"),
        "nothing": numpy.empty((0, 3), "f4"),
    }
    save_file(tensors, path := tmp_path / "aligned.safetensors")
    # Old files do not pad their headers.
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    (tmp_path / "odd.safetensors").write_bytes((end - 7).to_bytes(8, "little") + data[8:end] + b" " + data[end:])
    for name in ("aligned", "odd"):
        arrays = nn.load_file(tmp_path / f"{name}.safetensors", mmap=True)
        assert_same({name: arrays[name] for name in tensors}, tensors)
        with pytest.raises(ValueError, match="read-only"):
            arrays["single"][0] = 1
        # The last use of an array may lend its memory to the result, but not memory that is mapped.
        assert_same(arrays.pop("single") + 1, tensors["single"] + 1)
    assert path.read_bytes() == data


def test_a_rank_takes_its_rows_only_and_on_the_host_maps_them(tmp_path):
    weight, ranks = normal(240, 100), granum.comm.size
    assert weight.size >= settings().shard_min
    save_file({"weight": weight}, path := tmp_path / "model.safetensors")
    array, read = nn.load_file(path, mmap=True)["weight"], nn.load_file(path)["weight"]
    assert array.local.shape == (240 // ranks, 100)
    assert_same(array, weight)
    if array.device == "cpu":
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)
        with path.open("r+b") as file:
            file.seek(-weight.nbytes, 2)
            file.write((-weight).tobytes())
        assert_same((array, read), (-weight, weight))


def save_bits(path, dtype, bits):
    """By hand, since the library's way to write a type that NumPy lacks differs between its releases."""
    header = json.dumps({"w": {"dtype": dtype, "shape": bits.shape, "data_offsets": [0, bits.nbytes]}}).encode()
    header += b" " * (-len(header) % 8)
    path.write_bytes(len(header).to_bytes(8, "little") + header + bits.tobytes())


def test_every_bfloat16_is_widened_exactly(tmp_path):
    bits = numpy.arange(1 << 16, dtype="u2").reshape(-1, 64)
    save_bits(path := tmp_path / "model.safetensors", "BF16", bits)
    for _ in range(2):  # interpreted, then compiled
        widened = nn.load_file(path)["w"].to_numpy()
        assert widened.dtype == "f4"
        assert_same(widened.view("u4"), bits.astype("u4") << 16, on_host=True)


def test_bad_files(tmp_path):
    save_bits(path := tmp_path / "model.safetensors", "F8_E5M2", numpy.zeros(4, "u1"))
    with pytest.raises(TypeError, match=r"w in .* F8_E5M2"):
        nn.load_file(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"model\.safetensors is not a valid"):
        nn.load_file(path)
    with pytest.raises(FileNotFoundError):
        nn.load_file(tmp_path / "absent")


def rotated(x, axis=-1):
    """Sylvester's doubling, block by block."""
    x = numpy.moveaxis(x, axis, 0)
    length = len(x)
    sizes = [1 << bit for bit in range(length.bit_length()) if length >> bit & 1][::-1]

    def doubled(part):
        if part.shape[1] == 1:
            return part
        first, second = numpy.split(part, 2, 1)
        halves = numpy.stack([first + second, first - second], 1).reshape(-1, *first.shape[1:])
        return doubled(halves).reshape(part.shape) / 2**0.5

    blocks = [doubled(block[None])[0] for block in numpy.split(x, numpy.cumsum(sizes)[:-1])]
    return numpy.moveaxis(numpy.concatenate(blocks), 0, axis)


def test_hadamard_is_the_block_matrix():
    four = numpy.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]) / 2
    expected = numpy.zeros((7, 7))
    expected[:4, :4], expected[4:6, 4:6], expected[6, 6] = four, four[:2, :2] * 2**0.5, 1
    assert_close([(nn.hadamard(numpy.eye(7, dtype="f4")), expected)])
    assert nn.hadamard(numpy.empty((3, 0), "f4"), seed=1).shape == (3, 0)


@pytest.mark.parametrize(
    ("shape", "axis"), [((5, 1), 1), ((5, 8192 + 1023), 1), ((2, 100, 3), 1), ((75, 301), 0), ((16384 + 11,), 0)]
)
def test_hadamard_on_any_length_and_axis(shape, axis):
    x = normal(*shape)
    array = granum.asarray(x)
    there_and_back = nn.inverse_hadamard(nn.hadamard(array, axis, seed=5), axis, seed=5)
    assert_close([(nn.hadamard(array, axis), rotated(x.astype("f8"), axis)), (there_and_back, x), (array, x)])


@pytest.mark.ranks(1)
@pytest.mark.backend("openmp")
def test_hadamard_in_the_tiles_of_a_gpu(monkeypatch):
    monkeypatch.setitem(_TILES, "cpu", _TILES["gpu"])
    x = normal(77, 1023)
    assert_close([(nn.hadamard(x, axis), rotated(x.astype("f8"), axis)) for axis in (0, 1)])


@pytest.mark.ranks(1)
def test_hadamard_dtypes():
    x = numpy.arange(24).reshape(2, 12)
    assert_close([(nn.hadamard(x), rotated(x))], "f8", 1e-12)
    assert_close([(nn.hadamard(x.astype("f2")), rotated(x))], "f2", 1e-3)
    assert_close([(nn.hadamard(x.astype("c8") * (1 + 2j)), rotated(x) * (1 + 2j))], "c8")


def test_the_signs_of_a_seed_are_those_of_splitmix64():
    def signs(state):
        for _ in range(40):
            z = state = (state + 0x9E3779B97F4A7C15) % 2**64
            z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            yield -1 if (z ^ z >> 31) >= 2**63 else 1

    x = normal(5, 40)
    assert_close([(nn.hadamard(x, seed=seed), rotated(x * list(signs(seed)))) for seed in (0, 2**64 - 1)])


@pytest.mark.parametrize("seed", [None, 7])
@pytest.mark.parametrize("outputs", [10, 768])
def test_hadamard_linear_equals_linear(outputs, seed):
    weight, bias, x = normal(outputs, 33), normal(outputs, seed=1), normal(2, 5, 33, seed=2)
    plain = loaded(nn.Linear(33, outputs), weight=weight, bias=bias)
    state = nn.HadamardLinear.from_linear(plain, seed=seed).state_dict()
    assert not numpy.allclose(state["weight"].to_numpy(), weight, atol=0.1)
    layer = loaded(nn.HadamardLinear(33, outputs, seed=seed), **state)
    numpy.testing.assert_allclose(layer(x).to_numpy(), plain(x).to_numpy(), 0, 1e-4)
    assert_close([(layer(x), x @ weight.T + bias)], tolerance=1e-4)


@pytest.mark.parametrize(("saved", "made"), [(7, 8), (None, 0), (0, None)])
def test_a_state_of_another_rotation_is_refused(saved, made):
    state = nn.ModuleList([nn.HadamardLinear(2, 2, seed=saved)]).state_dict()
    model = nn.ModuleList([nn.HadamardLinear(2, 2, seed=made)])
    with pytest.raises(RuntimeError, match=r"0\.rotation"):
        model.load_state_dict(state, strict=False)
    del state["0.rotation"]  # as in weights that were rotated elsewhere
    assert model.load_state_dict(state) == ([], []) and len(list(model.parameters())) == 2
