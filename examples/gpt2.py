"""GPT-2 continues a text greedily, with its weight matrices split across the ranks.

Run it as `scripts/run -n 2 examples/gpt2.py --prompt "Alan Turing was" --tokens 20`.
"""

import argparse
import json
from pathlib import Path

import granum as np
from granum import nn


class Conv1D(nn.Linear):
    """GPT-2's linear layer, whose weight is stored as (inputs, outputs)."""

    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.weight = self.weight.T

    def forward(self, x):
        return nn.functional.linear(x, self.weight.T, self.bias)


class Attention(nn.Module):
    def __init__(self, width, heads):
        self.c_attn, self.c_proj, self.heads = Conv1D(width, 3 * width), Conv1D(width, width), heads

    def forward(self, x, cache):
        query, key, value = self.c_attn(x).reshape(len(x), 3, self.heads, -1).transpose(1, 2, 0, 3)
        mixed = nn.causal_attention(query, key, value, cache)
        return self.c_proj(mixed.transpose(1, 0, 2).reshape(x.shape, copy=True))


class MLP(nn.Module):
    def __init__(self, width, inner):
        self.c_fc, self.c_proj = Conv1D(width, inner), Conv1D(inner, width)

    def forward(self, x):
        return self.c_proj(nn.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config):
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.ln_1, self.attn = nn.LayerNorm(width, eps), Attention(width, config["n_head"])
        self.ln_2, self.mlp = nn.LayerNorm(width, eps), MLP(width, config.get("n_inner") or 4 * width)

    def forward(self, x, cache):
        x = x + self.attn(self.ln_1(x), cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    def __init__(self, config):
        self.wte = nn.Embedding(config["vocab_size"], config["n_embd"])
        self.wpe = nn.Embedding(config["n_positions"], config["n_embd"])
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])
        self.end_of_text = config.get("eos_token_id")

    @classmethod
    def from_folder(cls, folder):
        model = cls(json.loads((folder / "config.json").read_bytes()))
        tensors = nn.load_file(folder / "model.safetensors", mmap=True)
        # Some checkpoints also store the causal masks, and the output layer, which is the token embedding again.
        unused = (".attn.bias", ".attn.masked_bias", "lm_head.weight")
        model.load_state_dict({k.removeprefix("transformer."): v for k, v in tensors.items() if not k.endswith(unused)})
        return model

    def new_caches(self, capacity):
        return [nn.KVCache(capacity) for _ in self.h]

    def forward(self, tokens, caches):
        """The final states of tokens that follow those in the caches."""
        past = len(caches[0])
        # States are doubles: at some tokens the blocks magnify single-precision rounding to 1e-3 of a logit.
        x = self.wte(tokens).astype("f8") + self.wpe(range(past, past + len(tokens)))
        for block, cache in zip(self.h, caches):
            x = block(x, cache)
        return self.ln_f(x)

    def logits(self, states):
        return nn.functional.linear(states.astype(self.wte.weight.dtype), self.wte.weight)

    def generate(self, tokens, count):
        """Yields the likeliest next token `count` times, or until the text ends."""
        caches = self.new_caches(len(tokens) + count)
        for _ in range(count):
            tokens = [int(self.logits(self(tokens, caches)[-1]).argmax())]
            if tokens == [self.end_of_text]:
                return
            yield tokens[0]


def find_model(name):
    """A folder with the model's files. Those of a name on the hub are downloaded once."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=["config.json", "model.safetensors", "tokenizer.json"]))


def main():
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--prompt", required=True)
    parser.add_argument("--tokens", type=int, default=20, help="how many tokens to add")
    parser.add_argument("--model", default="openai-community/gpt2", help="a name on the Hugging Face hub, or a folder")
    options = parser.parse_args()
    if not options.prompt or options.tokens < 0:
        parser.error("the prompt must not be empty, and --tokens must not be negative")

    folder = find_model(options.model)
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
    model, prompt = GPT2.from_folder(folder), tokenizer.encode(options.prompt).ids
    if len(prompt) + options.tokens > (limit := model.wpe.num_embeddings):
        parser.error(f"the prompt's {len(prompt)} tokens and {options.tokens} more exceed the model's {limit}")
    np.print(tokenizer.decode(prompt + list(model.generate(prompt, options.tokens)), skip_special_tokens=False))


if __name__ == "__main__":
    main()
