"""SmolLM2-135M at int4, from pt2bridge and from onnxruntime-genai's builder: size, fidelity and time per token."""

import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it as it loads

import numpy as np
import onnxruntime
import onnxruntime_genai as genai
import torch
import transformers
from huggingface_hub import constants
from measure import MIB, Command, heading, measure, row

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = Path(__file__).parents[2] / "LICENSE"
BUILDER_OPTIONS = ["hf_token=false", "shared_embeddings=true", "int4_op_types_to_quantize=MatMul/Gather"]
CONTEXTS, STEPS, ROUNDS, LOADS = (16, 1024), 16, 6, 4


def commands(ours: Path, theirs: Path) -> list[Command]:
    builder: Command = [
        sys.executable,
        "-m",
        "onnxruntime_genai.models.builder",
        "-m",
        NAME,
        "-o",
        theirs,
        "-p",
        "int4",
    ]
    return [
        [
            sys.executable,
            "-m",
            "pt2bridge",
            "transformers",
            NAME,
            "-o",
            ours,
            "--quantize=int4",
            "--target=onnxruntime",
        ],
        [*builder, "-p", "int4", "-e", "cpu", "-c", constants.HF_HUB_CACHE, "--extra_options", *BUILDER_OPTIONS],
    ]


def divergence(folder: Path, ids: torch.Tensor, expected: torch.Tensor) -> float:
    """The mean KL divergence of the next token from the float32 model's."""
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "position_ids": ids * 0 + torch.arange(ids.shape[1])}
    feed = {
        port.name: given[port.name].numpy()
        if port.name in given
        else np.zeros((len(ids), port.shape[1], 0, port.shape[3]), np.float32)
        for port in session.get_inputs()
    }
    got = torch.from_numpy(session.run(["logits"], feed)[0]).log_softmax(-1)
    return float((expected.exp() * (expected - got)).sum(-1).mean())


def step_times(folder: Path, prompt: list[int]) -> Iterator[float]:
    """For each round, the median time of the tokens after the prompt."""
    settings = genai.GeneratorParams(model := genai.Model(str(folder)))
    settings.set_search_options(do_sample=False, min_length=len(prompt) + STEPS, max_length=len(prompt) + STEPS + 1)
    generator = genai.Generator(model, settings)
    generator.append_tokens(prompt)
    for _ in range(ROUNDS):
        generator.rewind_to(len(prompt) - 1)
        generator.append_tokens(prompt[-1:])
        moments = []
        for _ in range(STEPS):
            generator.generate_next_token()
            moments.append(time.perf_counter())
        yield float(np.median(np.diff(moments)))


def milliseconds_per_token(folders: list[Path], prompt: list[int]) -> Iterator[float]:
    """Two loads of one file differ by up to 5%, so each is loaded several times, and all take turns."""
    order = [*folders, *folders[::-1]] * (LOADS // 2)
    times = np.median(list(zip(*(step_times(folder, prompt) for folder in order), strict=True)), 0)
    return (1000 * statistics.mean(times[[own == folder for own in order]]) for folder in folders)


def compare(folder: Path, scratch: Path) -> Iterator[bool]:
    folders = [folder / "language-ours", folder / "language-builder"]
    costs = [measure(command, scratch) for command in commands(*folders)]
    heading("SmolLM2-135M at int4", "pt2bridge", "The builder", "Ratio")
    yield row(True, "Exporting", *costs, f"{costs[0].seconds / costs[1].seconds:.2f}")

    def judged(title: str, most: float, ours: float, theirs: float) -> bool:
        return row(ours <= most * theirs, title, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}")

    yield judged("Size in MiB", 1.1, *(sum(f.stat().st_size for f in own.glob("model.onnx*")) / MIB for own in folders))
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(" ".join(TEXT.read_text().split())).input_ids
    ids = torch.tensor(tokens[:1792]).view(14, 128)
    with torch.no_grad():
        exact = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)(ids).logits.log_softmax(-1)
    yield judged("KL divergence", 1, *(divergence(own, ids, exact) for own in folders))
    for context in CONTEXTS:
        yield judged(f"ms per token after {context:,}", 1.05, *milliseconds_per_token(folders, tokens[:context]))
