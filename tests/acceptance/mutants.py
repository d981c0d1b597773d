"""Break the acceptance models and the published files in seeded ways, and count what `verify` catches.

A mutant counts if `verify` catches it, or if a search with many more inputs exposes it: a change of more than the
model's tolerance times an output's largest magnitude. Run `judge.py export-models` first, for its cases.
"""

import argparse
import collections
import csv
import functools
import itertools
import os
import re
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import mutations
import numpy as np
import onnx
import onnxruntime
import published
import torch
from isolate import run_all

TARGET = 0.98
SCALES = (1, 1e-3, 0.03, 0.3, 3, 30, 300)
ATTEMPTS = 6  # to find a mutant that loads, and that runs on the example


def opened(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(feed):
        try:
            return session.run(None, feed)
        except Exception:  # noqa: BLE001 - the runtime's errors share no base class
            return None

    return run


def value_of(model, feed, name):
    probing = onnx.ModelProto()
    probing.CopyFrom(model)
    probing.graph.output.append(onnx.ValueInfoProto(name=name))
    return opened(probing)(feed)[-1]


def searched_feeds(feeds, random, description):
    """The examples, and others of their sizes: at many scales, and with each id that a changed row could have."""
    yield from feeds
    row = re.search(r" row (\d+)$", description)
    for feed, scale, is_positive in itertools.product(feeds, SCALES, (False, True)):

        def varied(x, scale=scale, is_positive=is_positive):
            if x.dtype.kind != "f" or np.all(x == np.floor(x)):
                return random.permutation(x.ravel()).reshape(x.shape)
            return ((random.random(x.shape) if is_positive else random.standard_normal(x.shape)) * scale).astype(
                x.dtype
            )

        yield {name: varied(x) for name, x in feed.items()}
    for feed in feeds if row else ():
        for name in (name for name, x in feed.items() if x.dtype.kind == "i" and x.ndim > 1):
            yield feed | {name: np.full_like(feed[name], row[1])}


def differ(expected, actual, tolerance):
    def far(want, got):
        scale = max(np.abs(want[np.isfinite(want)]).max(initial=0), published.FLOOR)
        return want.shape != got.shape or not np.allclose(got, want, 0, tolerance * scale, equal_nan=True)

    return expected is not None and (actual is None or any(map(far, expected, actual)))


def judge(args, name, kind, source, feeds, tolerance):
    original = onnx.load(source)
    random = np.random.default_rng([args.seed, zlib.crc32(f"{name} {kind.__name__}".encode())])
    for _ in range(ATTEMPTS):
        model = onnx.load(source)
        for graph in mutations.graphs(model.graph):
            del graph.value_info[:]
        description = kind(model, random, functools.partial(value_of, original, feeds[0]))
        if description is None:
            return "none", ""
        try:
            run = opened(model)
        except Exception:  # noqa: BLE001 - as above
            continue
        if (actual := run(feeds[0])) is not None:
            break
    else:
        return "none", ""
    right = opened(original)
    pairs = zip(actual, right(feeds[0]), strict=True)
    plain = not all(a.shape == b.shape and np.allclose(a, b, 1e-3, 1e-5, equal_nan=True) for a, b in pairs)
    with tempfile.TemporaryDirectory() as scratch:
        onnx.save(model, mutant := Path(scratch) / "mutant.onnx")
        done = subprocess.run(
            [args.tool, "verify", source, mutant, "--python", args.python], capture_output=True, check=False
        )
    if done.returncode == 1:
        return "caught", f"{plain:d} {description}"
    is_exposed = any(differ(right(feed), run(feed), tolerance) for feed in searched_feeds(feeds, random, description))
    return "missed" if is_exposed else "hidden", f"{plain:d} {description} (exit {done.returncode})"


def models(args, scratch):
    """Each has a name, an ONNX file, some inputs and a tolerance."""
    for folder in sorted((args.cache / f"pt2bridge-acceptance/torch-{torch.__version__}/models").iterdir()):
        if re.search(args.only, folder.name) and (folder / "ready").exists():
            subprocess.run(
                [args.tool, "export", folder / "model.pt2", "-o", source := scratch / f"{folder.name}.onnx"], check=True
            )
            names = [port.name for port in onnx.load(source).graph.input]
            feeds = [
                dict(zip(names, map(torch.Tensor.numpy, inputs), strict=True))
                for inputs, _ in torch.load(folder / "runs.pt")
            ]
            yield folder.name, source, feeds, 1e-3
    with Path(__file__).with_name("published.tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", restval=""):
            if re.search(args.only, row["name"]) and row["path"]:
                feeds = [published.make_feed(text, seed) for seed, text in enumerate(row["inputs"].split(" | "))]
                source = published.obtain(row, feeds, args.cache / "pt2bridge-published")
                yield row["name"], source, feeds, float(row["tolerance"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=Path("build/pt2bridge"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--only", default="", help="regular expression on the models' names")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache")
    args = parser.parse_args()
    counts = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {
            f"{name} {kind.__name__}": functools.partial(judge, args, name, kind, *rest)
            for name, *rest in models(args, Path(scratch))
            for kind in mutations.KINDS
        }
        for name, (outcome, detail) in run_all(jobs, os.cpu_count()):
            if outcome not in ("none", "caught"):
                print(outcome, name, detail, sep="\t", flush=True)
            for group in name.split()[1], "all":
                counts[group].update([outcome, *["plain"] * (outcome in ("caught", "missed") and detail[0] == "1")])
    print("\n| Fault | Mutants | Exposed | Caught by `verify` | By `allclose` on one input |\n" + "| --- " * 5 + "|")
    for group in *(kind.__name__ for kind in mutations.KINDS), "all":
        own = counts[group]
        exposed = own["caught"] + own["missed"]
        print(
            f"| {group.replace('_', ' ')} | {exposed + own['hidden']} | {exposed} | {own['caught']} | {own['plain']} |"
        )
    return int(counts["all"]["caught"] < TARGET * (counts["all"]["caught"] + counts["all"]["missed"]))


if __name__ == "__main__":
    sys.exit(main())
