"""The model of examples/gpt2.py, tiny and with random weights, against the same model in NumPy."""

import json
import runpy

import numpy
import pytest
from safetensors.numpy import save_file

import granum
from granum.kernels.launch import Launch
from support import ROOT

GPT2 = runpy.run_path(ROOT / "examples" / "gpt2.py")["GPT2"]
WIDTH, HEADS, LAYERS, WORDS, LONGEST = 48, 6, 2, 101, 140
CONFIG = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": LAYERS, "vocab_size": WORDS, "n_positions": LONGEST}
PROMPT = [5, 100, 17, 0, 42]


def random_weights():
    shapes = {"wte.weight": (WORDS, WIDTH), "wpe.weight": (LONGEST, WIDTH), "ln_f.weight": WIDTH, "ln_f.bias": WIDTH}
    layers = {"ln_1": (1,), "ln_2": (1,), "attn.c_attn": (1, 3), "attn.c_proj": (1, 1)}
    for block in range(LAYERS):
        for name, widths in (layers | {"mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}).items():
            shapes[f"h.{block}.{name}.weight"] = [WIDTH * n for n in widths]
            shapes[f"h.{block}.{name}.bias"] = WIDTH * widths[-1]
    random = numpy.random.default_rng(0)
    return {
        name: random.normal("ln" in name and "weight" in name, 0.2, shape).astype("f4")
        for name, shape in shapes.items()
    }


WEIGHTS = random_weights()


def reference_logits(tokens):
    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / numpy.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return x * WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    def project(x, name):
        return x @ WEIGHTS[f"{name}.weight"] + WEIGHTS[f"{name}.bias"]

    x = WEIGHTS["wte.weight"][tokens].astype("f8") + WEIGHTS["wpe.weight"][: len(tokens)]
    for block in (f"h.{number}" for number in range(LAYERS)):
        parts = numpy.split(project(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn"), 3 * HEADS, 1)
        heads = []
        for query, key, value in zip(parts[:HEADS], parts[HEADS:], parts[2 * HEADS :]):
            powers = numpy.tril(numpy.exp(query @ key.T / (WIDTH / HEADS) ** 0.5))
            heads.append(powers / powers.sum(1, keepdims=True) @ value)
        x = x + project(numpy.hstack(heads), f"{block}.attn.c_proj")
        y = project(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        x = x + project(y / 2 * (1 + numpy.tanh((2 / numpy.pi) ** 0.5 * (y + 0.044715 * y**3))), f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ WEIGHTS["wte.weight"].T


def write_model(folder):
    (folder / "config.json").write_text(json.dumps(CONFIG | {"layer_norm_epsilon": 1e-5}))
    save_file(WEIGHTS, folder / "model.safetensors")


@pytest.fixture
def model(tmp_path):
    write_model(tmp_path)
    return GPT2.from_folder(tmp_path)


def test_logits_of_a_prompt_and_of_the_tokens_after_it(model):
    pieces, caches = [PROMPT, [7], [99], [7]], model.new_caches(LONGEST)
    logits = numpy.concatenate([model.logits(model(piece, caches)).to_numpy() for piece in pieces])
    numpy.testing.assert_allclose(logits, reference_logits([*PROMPT, 7, 99, 7]), 0, 1e-4)


@pytest.mark.ranks(3)
def test_greedy_tokens_need_no_new_kernel_as_the_sequence_grows(model, monkeypatch, configure):
    configure(jit="always")
    # Kernels are counted as they run, since the caches would hide a compile.
    kernels = set()

    def run(launch, table, stream, run=Launch.run):
        kernels.add(launch.kernel.symbol)
        run(launch, table, stream)

    monkeypatch.setattr(Launch, "run", run)
    tokens, counts = zip(*((token, len(kernels)) for token in model.generate(PROMPT, LONGEST - len(PROMPT))))
    assert list(tokens) == reference_logits([*PROMPT, *tokens])[len(PROMPT) - 1 : -1].argmax(1).tolist()
    assert len(set(tokens)) > 5
    assert counts[3] == counts[-1] > 0 or granum.comm.size > 4  # promised for up to four ranks


@pytest.mark.ranks(4)
def test_no_rank_holds_much_more_than_its_share(model):
    parameters = list(model.parameters())
    assert sum(p.local.nbytes for p in parameters) < 0.3 * sum(p.nbytes for p in parameters)
