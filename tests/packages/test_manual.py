"""The manual's examples, run as they stand, but for the pages that have their own tests."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import transformers
from installing import examples
from support import ROOT

PAGES = ["README.md", *(str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("docs/*.md")))]
TESTED_ELSEWHERE = {
    "docs/library.md",
    "docs/ci.md",
    "docs/custom-operators.md",
    "docs/fine-tuning.md",
    "docs/install.md",
}


def runnable(page):
    """Without the commands that build and test the project, of which this test is a part."""
    return [(kind, code) for kind, code in examples(page) if kind in ("sh", "python") and "tools/" not in code]


@pytest.mark.usefixtures("warm_python")
@pytest.mark.parametrize("page", [page for page in PAGES if runnable(page) and page not in TESTED_ELSEWHERE])
def test_examples(pt2bridge, page):
    shutil.copy(ROOT / "examples/tiny.pt2", "model.pt2")
    shutil.copy(ROOT / "tests/acceptance/archives/torch-2.4/constants.pt2", "old.pt2")
    pt2bridge.to_onnx("model.pt2", "model.onnx")
    sizes = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4}
    small = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, num_hidden_layers=1))
    small.save_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")  # a folder goes before the hub
    names = {}
    for kind, code in runnable(page):
        if kind == "python":
            exec(code, names)
        else:
            subprocess.run(["sh", "-ec", code], stdout=sys.stderr, check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / (target or os.path.basename(page))
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], target
