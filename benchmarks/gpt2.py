"""GPT-2 on Granum against the transformers library: logits, tokens, memory, compiles and speed.

Start it without mpirun; it starts its own jobs. The exit status is 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy

sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))

PROMPT = (
    "Alan Turing theorized that computers would one day become the most powerful machines on the planet. In a paper "
    "of 1950, which opens with a question, he proposed"
)
WARM_TOKENS = 4  # before compiles are counted

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--model", default="openai-community/gpt2", help="a name on the Hugging Face hub, or a folder")
parser.add_argument("--peer-python", default=sys.executable, help="a Python that has torch and transformers")
parser.add_argument("--cores", type=int, default=2)
parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 3, 4])
parser.add_argument("--tokens", type=int, default=64, help="tokens to compare and to time")
parser.add_argument("--repeats", type=int, default=3, help="timed runs, of which the median counts")
parser.add_argument("--longest", type=int, default=1024, help="length up to which compiles are counted")
parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
options = parser.parse_args()


def timed(generate):
    """The tokens, and how many come in a second once the prompt is read."""
    rates = []
    for _ in range(options.repeats):
        tokens, times = zip(*((token, time.perf_counter()) for token in generate()))
        rates.append((len(tokens) - 1) / (times[-1] - times[0]))
    return {"tokens": tokens, "rate": numpy.median(rates)}


def run_transformers(output):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.set_grad_enabled(False)
    prompt = AutoTokenizer.from_pretrained(options.model)(PROMPT).input_ids
    model = AutoModelForCausalLM.from_pretrained(options.model).eval()
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # aligned, as Granum's are

    @torch.inference_mode()
    def generate():
        tokens, cache = prompt, None
        for _ in range(options.tokens):
            result = model(torch.tensor([tokens]), past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = [int(result.logits[0, -1].argmax())], result.past_key_values
            yield tokens[0]

    text = prompt + list(generate())
    results, logits = timed(generate), model(torch.tensor([text])).logits[0].numpy()
    exact = model.double()(torch.tensor([text])).logits[0].numpy()
    numpy.savez(output, prompt=prompt, logits=logits, exact=exact, **results)


def run_granum(output):
    from gpt2 import GPT2, find_model

    import granum
    from granum.kernels.build.modules import Kernel

    reference = numpy.load(Path(output).with_name("transformers.npz"))
    prompt = reference["prompt"].tolist()
    model = GPT2.from_folder(find_model(options.model))
    model.end_of_text = None
    weights = sum(parameter.nbytes for parameter in model.parameters())

    # Every kernel that is new to the process counts, also one that an earlier job left in the cache on disk.
    with mock.patch.object(Kernel, "__init__", autospec=True, side_effect=Kernel.__init__) as made:
        kernels = [made.call_count for _ in model.generate(prompt, options.longest - len(prompt))]
    results = timed(lambda: model.generate(prompt, options.tokens))

    # The prompt at once, then token by token through the caches.
    text = prompt + reference["tokens"].tolist()
    caches = model.new_caches(len(text))
    pieces = [prompt, *([token] for token in text[len(prompt) :])]
    logits = numpy.concatenate([model.logits(model(piece, caches)).to_numpy() for piece in pieces])

    held = sum(parameter.local.nbytes for parameter in model.parameters())
    held, peak, late = numpy.max(
        granum.comm.allgather([held, granum.stats()["peak_bytes"], kernels[-1] - kernels[WARM_TOKENS - 1]]), axis=0
    )
    if granum.comm.rank == 0:
        numpy.savez(output, logits=logits, share=held / weights, peak=peak / weights, late=late, **results)


def start(worker, python, ranks, folder):
    threads, output = str(max(options.cores // ranks, 1)), folder / f"{worker}.npz"
    launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
    variables = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), threads)
    command = [*launcher, *python, __file__, *sys.argv[1:], "--worker", worker, output]
    subprocess.run(command, env=os.environ | variables, stdin=subprocess.DEVNULL, check=True)
    return dict(numpy.load(output))


def rounding(logits, peer):
    """Each position's largest distance from the model in float64, over the positions."""
    errors = abs(logits - peer["exact"]).max(axis=1)
    return f"{numpy.median(errors):.1e}, {errors.max():.1e}"


def compare(folder):
    """Prints the table, and returns the targets that were missed."""
    # Without PYTHONPATH, where transformers would take this repository's kernels/ for a package of its own.
    peer = start("transformers", [options.peer_python, "-E"], 1, folder)
    print(
        "| | largest logit difference | positions above 1e-3 | from float64: median, largest | same tokens | weights "
        f"| peak | late kernels | tokens/s | of PyTorch |\n{'|---' * 10}|"
    )
    print(f"| PyTorch, {options.cores} threads | | | {rounding(peer['logits'], peer)} | | | | | {peer['rate']:.1f} | |")
    missed, ratios = [], []
    for ranks in options.ranks:
        ours = start("granum", [sys.executable], ranks, folder)
        same, ratio = numpy.array_equal(ours["tokens"], peer["tokens"]), ours["rate"] / peer["rate"]
        errors = abs(ours["logits"] - peer["logits"]).max(axis=1)
        print(
            f"| Granum, {ranks} x {max(options.cores // ranks, 1)} threads | {errors.max():.1e} "
            f"| {(errors > 1e-3).sum()} of {len(errors)} | {rounding(ours['logits'], peer)} | {same} "
            f"| {ours['share']:.0%} | {ours['peak']:.0%} | {ours['late']} | {ours['rate']:.1f} | {ratio:.2f} |",
            flush=True,
        )
        targets = {
            "logits within 1e-3": errors.max() <= 1e-3,
            "the same tokens": same,
            "at most 40% of the weights on a rank": ranks < 4 or ours["share"] <= 0.4,
            "no late kernels": ours["late"] == 0,
        }
        missed += [f"{target} on {ranks} ranks" for target, met in targets.items() if not met]
        ratios.append(ratio)
    return missed + ["0.7 of PyTorch's tokens a second"] * bool(max(ratios) < 0.7)


if options.worker:
    {"transformers": run_transformers, "granum": run_granum}[options.worker[0]](options.worker[1])
else:
    with tempfile.TemporaryDirectory() as name:
        misses = compare(Path(name))
    sys.exit(f"missed: {'; '.join(misses)}" if misses else 0)
