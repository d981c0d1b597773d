"""Each emulated platform writes what x86-64 Linux writes."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import suites
import torch
from emulation import ARM, NATIVE, WINDOWS, outcome, succeed
from support import ROOT, save

FULL = bool(os.environ.get("PT2BRIDGE_FULL"))
CACHE = Path.home() / f".cache/pt2bridge-acceptance/torch-{torch.__version__}"
SHRINKING = [
    "--optimize",
    "--precision float16",
    "--precision bfloat16 --target tensorrt",
    "--quantize int8",
    "--quantize int8 --symmetric --block-size 64 --threads 3",
    "--quantize int4 --weights file",
    "--quantize int4 --symmetric --block-size 16",
    "--quantize int4 --target onnxruntime --precision float16",
]


def assert_same(tools, commands):
    """Returns how many of them succeed."""

    def compare(words):
        expected = outcome(NATIVE, tools[NATIVE], *words)
        for platform in (ARM, WINDOWS):
            assert outcome(platform, tools[platform], *words) == expected, (platform, words)
        return expected[0] == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(compare, commands))


def cases_of(tools, suite, only):
    """The suite also shows that the bytes of x86-64 Linux are right."""
    only = "." if FULL else only
    judge = [sys.executable, ROOT / "tests/acceptance/judge.py", suite, "--tool", tools[NATIVE], "--only", only]
    subprocess.run(judge, check=True)
    folders = [ready.parent for ready in (CACHE / suites.SUITES[suite][0]).glob("*/ready")]
    return [folder for folder in sorted(folders) if re.search(only, folder.name)]


def test_models_with_every_kind_of_weights(tools):
    cases = cases_of(tools, "export-models", "^(squeezenet1_1|lstm|bert|llama)$")
    flags = ["", *SHRINKING]
    commands = [["export", case / "model.pt2", "-o", "m.onnx", *own.split()] for case in cases for own in flags]
    assert assert_same(tools, commands) >= 0.9 * len(commands) > 0


@pytest.mark.parametrize(
    "suite",
    ["export-pitfalls", "export-reports", "export-versions", pytest.param("export-ops", marks=pytest.mark.full)],
)
def test_export(tools, suite):
    commands = [["export", case / "model.pt2", "-o", "m.onnx"] for case in cases_of(tools, suite, ".")]
    assert assert_same(tools, commands) >= 0.9 * len(commands) > 0


@pytest.mark.parametrize(
    ("suite", "only"),
    [
        ("import-models", "^(squeezenet1_1-traced|lstm-traced|bert-dynamo)$"),
        ("import-reports", "."),
        pytest.param("import-ops", ".", marks=pytest.mark.full),
    ],
)
def test_import(tools, suite, only):
    cases = cases_of(tools, suite, only)
    commands = [["import", case / "model.onnx", "-o", target] for case in cases for target in ("m.pt2", "m.py")]
    assert assert_same(tools, commands) >= 0.9 * len(commands) > 0


def test_awkward_weights(tools):
    """Sizes that fill no vector, and numbers at which processors might part."""
    model = torch.nn.Sequential(torch.nn.Embedding(37, 203), torch.nn.Linear(203, 75), torch.nn.Linear(75, 9))
    with torch.no_grad():
        for weight in (model[0].weight, model[1].weight):
            weight[0], weight[1], weight[2, ::2], weight[2, 1::2] = 0.0, -0.0, 0.0, -0.0
            weight[3] *= 1e-40
            weight[4] *= 1e-6
            weight[5] = torch.arange(203) / 2
            weight[6], weight[7, 100] = -weight[6].abs(), 6e4
    archive = save(model, (torch.tensor([[1, 2]]),))
    commands = [["export", archive, "-o", "m.onnx", *flags.split()] for flags in SHRINKING]
    assert assert_same(tools, commands) == len(commands)


def test_folded_functions_and_their_nans(tools):
    names = "acos acosh asin asinh atan atanh cos cosh erf exp log sigmoid sin sinh sqrt tan tanh"
    special = "airy_ai bessel_j1 bessel_y0 erfcx i1e"

    def functions(x):
        steps = torch.arange(-500, 500, dtype=torch.float64)
        points = torch.cat([steps / 499, steps * 0.37])
        folded = [getattr(torch, name)(points) for name in names.split()]
        folded += [points**1.7, points / points, (points / 0).float() * 0, (points * 1e30).long(), points % 0]
        return [x + y for y in folded] + [getattr(torch.special, name)(x) for name in special.split()]

    archive = save(functions, (torch.ones(1, dtype=torch.float64),))
    succeed(NATIVE, tools[NATIVE], "export", archive, "-o", "m.onnx")
    assert "onnx::Acosh" not in succeed(NATIVE, tools[NATIVE], "print", "m.onnx")
    assert assert_same(tools, [["export", archive, "-o", "m.onnx"]]) == 1


def test_the_other_commands(tools):
    stored = ROOT / "tests/stored/version-1"
    commands = [
        ["print", stored / "imported.pt2", "--tensors"],
        ["print", stored / "exported.onnx", "--tensors"],
        ["parse", stored / "archive.ir", "-o", "m.pt2", "--random-tensors"],
        ["upgrade", ROOT / "tests/acceptance/archives/torch-2.4/constants.pt2", "-o", "m.pt2"],
        ["inspect", stored / "exported.onnx", "--json"],
        ["diff", stored / "exported.onnx", stored / "imported.pt2"],
        ["export", ROOT / "examples/tiny.pt2", "-o", "-"],
        ["export", ROOT / "examples/tiny.pt2", "-o", "模型 é 🙂.onnx", "--weights", "file", "--input-names", "图"],
        ["export", ROOT / "examples/tiny.pt2", "-o", "m.onnx", "--precision=float16", "--keep-float", "*[!a-s]"],
        ["ops"],
    ]
    assert assert_same(tools, commands) == len(commands)


@pytest.mark.full
def test_files_beyond_four_gibibytes(tools):
    Path("large.ir").write_text(
        "# pt2bridge text 1\n"
        "graph(%x : Float(1, 32768)):\n"
        '  %w : Float(32769, 32768) = prim::Parameter[key="weight", value=<Tensor>]()\n'
        '  %b : Float(32769) = prim::Parameter[key="bias", value=<Tensor>]()\n'
        "  %y : Float(1, 32769) = aten::linear(%x, %w, %b)\n"
        "  return (%y)\n"
    )
    archive, model = Path("large.pt2").resolve(), Path("large.onnx").resolve()
    succeed(NATIVE, tools[NATIVE], "parse", "large.ir", "-o", archive, "--random-tensors")
    succeed(NATIVE, tools[NATIVE], "export", archive, "-o", model)
    assert archive.stat().st_size > 1 << 32
    assert assert_same(tools, [["export", archive, "-o", "m.onnx"]]) == 1
    assert assert_same(tools, [["import", model, "-o", "m.pt2"]]) == 1
