#!/usr/bin/env python
"""Export every model type of the installed transformers at a tiny size, or the smallest model of each timm family.

A type that cannot be built small, run or traced is dropped. The others are compared with ONNX Runtime at two sizes.
Prints each that does not pass, the operators that block the most models, and the totals.
"""

import argparse
import collections
import functools
import inspect
import logging
import os
import re
import sys
import warnings
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")  # forking is only safe without a thread pool
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # some configurations would fetch a backbone

import checks
import corpus
import timm
import torch
import transformers
import zoo
from isolate import run_all
from judge import warm_up
from torch.utils._pytree import tree_leaves
from transformers.models.auto import modeling_auto

TARGET = 0.97
MOST_WEIGHTS = 40e6
SECONDS_TO_TRACE = 60
# A setting whose name matches gets this value, if its own is larger.
CEILINGS = {
    r"(num_)?(hidden_|encoder_|decoder_)?layers|n_layers?|depth": 1,
    r"(.*_)?(num_|n_)?(key_value|kv)_heads": 2,
    r"(.*_)?(attention_heads|num_heads)|n_heads?": 4,
    r"(.*_)?(num|n)_(local_|routed_)?experts": 4,
    r"num_experts_per_tok|moe_topk|top_k_experts": 2,
    r"n_group|topk_group": 1,
    r"head_dim|d_kv|d_head|v_head_dim": 16,
    r"qk_(rope|nope)_head_dim|rotary_dim": 8,
    r"(.*_)?(intermediate_size|ffn_dim|ffn_hidden_size|intermediate_size_mlp)|d_ff|n_inner|d_inner|dff|hidden_dim": 96,
    r"hidden_size|d_model|n_embd|dim|emb_dim|embedding_size|word_embed_proj_dim|(kv|q)_lora_rank": 64,
    r"(.*_)?vocab_size|vocab_size_per_layer_input": 211,
}
TOKEN_IDS = re.compile(r".*token_(id|index)|pad_index")


def shrink(config, is_bold):
    """Widths depend on each other in ways that nothing states, so the second attempt cuts only the depth."""
    for key, value in list(vars(config).items()):
        if isinstance(value, transformers.PreTrainedConfig):
            shrink(value, is_bold)
        elif key in ("depths", "num_blocks") and isinstance(value, list | tuple) and isinstance(value[0], int):
            setattr(config, key, [min(depth, 2) for depth in value])
        elif type(value) is int and TOKEN_IDS.fullmatch(key) and value > 200:
            setattr(config, key, 201 + value % 9)
        elif type(value) is int:
            patterns = [x for x in CEILINGS if is_bold or re.search("layers|vocab|experts|topk|intermediate", x)]
            setattr(config, key, min([value, *(CEILINGS[x] for x in patterns if re.fullmatch(x, key))]))
    if vars(config).get("layer_types") and hasattr(config, "num_hidden_layers"):
        config.layer_types = list(dict.fromkeys(config.layer_types))
        config.num_hidden_layers = len(config.layer_types)
    if getattr(config, "first_k_dense_replace", 0):
        config.first_k_dense_replace = 0
    if vars(config).get("mlp_layer_types"):
        config.mlp_layer_types = config.mlp_layer_types[-config.num_hidden_layers :]
    config.use_cache = False


def examples(model, batch, length):
    """Those of the usual inputs that it takes. A language model with optional images gets only text."""
    taken, config = inspect.signature(model.forward).parameters, model.config
    vision = getattr(config, "vision_config", None) or config
    size = getattr(vision, "image_size", None) or 64
    pixels = getattr(vision, "num_channels", 3), *(size if isinstance(size, list | tuple) else (size, size))
    bins = getattr(config, "num_mel_bins", None) or getattr(config, "input_feat_per_channel", 80)
    inputs = zoo.tokens(batch, length) if "input_ids" in taken else {}
    if "pixel_values" in taken and (not inputs or hasattr(model, "logit_scale")):
        inputs["pixel_values"] = torch.randn(batch, *pixels)
    if "input_values" in taken and not inputs:
        inputs["input_values"] = torch.randn(batch, 400 * length)
    if "input_features" in taken and not inputs:
        frames = 2 * config.max_source_positions if config.model_type == "whisper" else 8 * length
        inputs["input_features"] = torch.randn(
            (batch, bins, frames) if config.model_type == "whisper" else (batch, frames, bins)
        )
    if "decoder_input_ids" in taken:
        inputs["decoder_input_ids"] = torch.randint(3, 200, (batch, length - 2))
    return {name: x for name, x in inputs.items() if name in taken}


class FirstReal(zoo.FirstOutput):
    def forward(self, *inputs):
        outputs = self.model(**dict(zip(self.keywords, inputs, strict=True)))
        return next(x for x in tree_leaves(outputs) if isinstance(x, torch.Tensor) and x.is_floating_point())


def tiny(kind, is_bold):
    config = transformers.AutoConfig.for_model(kind)
    shrink(config, is_bold)
    automatic = (
        transformers.AutoModel if kind in modeling_auto.MODEL_MAPPING_NAMES else transformers.AutoModelForCausalLM
    )
    with torch.device("meta"):
        if sum(x.numel() for x in automatic.from_config(config).parameters()) > MOST_WEIGHTS:
            raise ValueError("it is not small")
    model = automatic.from_config(config, dtype=torch.float32).eval()
    first, other = examples(model, 2, 9), examples(model, 3, 14)
    module = FirstReal(model, list(first)).eval()
    for weight in module.parameters():  # zeroed layers would hide wrong results
        if weight.is_floating_point() and (weight.numel() < 2 or weight.std() < 1e-4):
            weight.data.add_(0.05 * torch.randn_like(weight))
    return module, [(list(x.values()), corpus.run_torch(module, list(x.values()))) for x in (first, other)]


def write_type(folder, kind):
    try:
        module, runs = tiny(kind, True)
    except Exception:  # noqa: BLE001 - models fail in every way
        module, runs = tiny(kind, False)
    inputs, expected = runs[0]
    if not expected[0].isfinite().all() or corpus.mismatch(corpus.run_torch(module, inputs), expected):
        raise ValueError("its result is random, or not finite")
    shapes = (tuple(dict.fromkeys(range(2 if x.dim() == 2 else 1), zoo.AUTO) for x in inputs),)
    program = torch.export.export(module, tuple(inputs), dynamic_shapes=shapes)
    torch.export.save(program, folder / "model.pt2")
    traced = functools.partial(corpus.run_torch, program.module())
    if corpus.mismatch(traced(inputs), expected):
        raise ValueError("the traced program disagrees with the model")
    takes_other = (again := corpus.answer_or_none(traced, runs[1][0])) and not corpus.mismatch(again, runs[1][1])
    torch.save(runs if takes_other else runs[:1], folder / "runs.pt")


def transformers_recipes():
    kinds = sorted({*modeling_auto.MODEL_MAPPING_NAMES, *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES})
    return {kind: functools.partial(write_type, kind=kind) for kind in kinds}


def write_family(folder, family):
    def cost(name):
        with torch.device("meta"):
            return sum(x.numel() for x in timm.create_model(name).parameters())

    names = timm.list_models(module=family)
    small = [
        name
        for name in names
        if re.search(r"atto|femto|pico|nano|tiny|xx?s|_t$|_s\d?$|b0|small|test_|18|26|_0\d\d", name)
    ]
    corpus.write_program(folder, zoo.from_timm(min((small or names)[:3], key=cost)))


def timm_recipes():
    return {family: functools.partial(write_family, family=family) for family in timm.list_modules()}


def check(convert, folder, scratch):
    convert("export", folder / "model.pt2", scratch / "model.onnx")
    checks.expect_answers(corpus.open_onnx(scratch / "model.onnx"), folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=("transformers", "timm"))
    parser.add_argument("--tool", type=Path, default=Path("build/pt2bridge"))
    parser.add_argument("--only", default="", help="regular expression on the names")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/pt2bridge-acceptance")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    every = transformers_recipes() if args.library == "transformers" else timm_recipes()
    recipes = {name: recipe for name, recipe in every.items() if re.search(args.only, name)}
    warm_up()
    tiny("llama", True)  # for the imports that all types share
    cases = corpus.build(
        recipes, args.cache / f"torch-{torch.__version__}/sweep-{args.library}", args.workers, SECONDS_TO_TRACE
    )
    convert = checks.command_line(args.tool.resolve())
    jobs = {name: functools.partial(checks.outcome, check, convert, folder) for name, folder in cases.items()}
    counts, blockers = collections.Counter(), collections.Counter()
    for name, (outcome, detail) in run_all(jobs, args.workers):
        counts[outcome] += 1
        blockers.update(set(re.findall(r"(\S+) \(\d+ uses?\)", detail)))
        if outcome != "pass":
            print(f"{outcome}\t{name}\t{' '.join(detail.split())[:300]}", flush=True)
    print(*(f"{operator} blocks {count}\n" for operator, count in blockers.most_common()), sep="", end="")
    print(f"{args.library}: of {len(recipes)}, {len(cases)} are traceable: {dict(counts)}")
    return int(counts["wrong"] > 0 or counts["pass"] < TARGET * len(cases))


if __name__ == "__main__":
    sys.exit(main())
