"""Archives that torch.export.load does not open here: those of a GPU, of old versions, and of other program names."""

import io
import json
import re
import zipfile
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import INVALID, ROOT, UNSUPPORTED, command, convert, save
from test_any_file import ARCHIVE_READERS, READERS, assert_all_fail, results_of, zipped
from torch import nn
from torch.export.pt2_archive._package import package_pt2
from verifying import verify

pytestmark = pytest.mark.usefixtures("warm_python")
ARCHIVES = ROOT / "tests/acceptance/archives"


def entries_of(archive):
    with zipfile.ZipFile(archive) as file:
        return {name: file.read(name) for name in file.namelist()}


def on_gpu(name, content):
    """An entry as PyTorch writes it for cuda:0: in records of tensors, device arguments, autocast and pickles."""
    if name.endswith(".pt") and content:
        inner = entries_of(io.BytesIO(content))
        return zipped({name: x.replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0") for name, x in inner.items()}, "")
    if name.endswith(".json"):
        content = re.sub(rb'"type": "cpu"(, "index": null)?', b'"type": "cuda", "index": 0', content)
        return content.replace(b'"as_string": "cpu"', b'"as_string": "cuda"')
    return content


def saved_on_gpu(archive):
    data = zipped({name: on_gpu(name, content) for name, content in entries_of(archive).items()}, "")
    assert b'"cuda"' in data and b"cuda:0" in data and b'"cpu"' not in data
    Path("gpu.pt2").write_bytes(data)
    return Path("gpu.pt2").resolve()


class Placed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.register_buffer("calls", torch.zeros(1))
        self.offset = torch.rand(4)

    def forward(self, x):
        self.calls.add_(1)
        y = self.linear(x) + self.offset + torch.arange(4, device=x.device) + torch.ones(2).to(x.device).sum()
        return torch.cond(y.sum() > 0, lambda z: z + torch.ones_like(z, device=z.device), torch.sin, (y.double(),))


@pytest.mark.parametrize("core_aten", [False, True])
def test_an_archive_of_a_gpu_runs_on_the_cpu(core_aten):
    archive = save(Placed(), (torch.randn(3, 4),), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},), core_aten=core_aten)
    gpu = saved_on_gpu(archive)
    assert verify(gpu, convert(gpu).path)["equivalent"]
    assert verify(archive, gpu, "--rtol=0", "--atol=0")["equivalent"]


def test_a_fault_is_located_against_an_archive_of_a_gpu():
    gpu = saved_on_gpu(save(lambda x: (x + torch.arange(3, device=x.device)).sin(), (torch.randn(3),)))
    other = save(lambda x: (x + torch.arange(3, device=x.device)).cos(), (torch.randn(3),))
    assert verify(gpu, other)["first_divergence"]["node"] == "cos"


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.conv = nn.Linear(4, 4), nn.Conv1d(3, 3, 3, padding="same")

    def forward(self, x):
        with torch.autocast("cpu", torch.float16):
            low, same = self.linear(x), self.conv(x)
            with torch.autocast("cpu", enabled=False):
                full = self.linear(x)
            return low, same, full, low + x, F.mse_loss(low, same), x.view(torch.float16)[:, ::2] * 0 == 1


def test_the_autocast_of_a_gpu_gives_the_recorded_dtypes():
    archive = save(Mixed(), (torch.randn(3, 4),))
    assert verify(archive, saved_on_gpu(archive), "--rtol=0", "--atol=0")["equivalent"]


@pytest.mark.parametrize("kernel", ["flash", "efficient", "cudnn"])
def test_the_attention_kernels_of_a_gpu_run(kernel):
    bias = lambda q, k: q[..., :1] * k[..., :1].mT  # noqa: E731

    def fused(q, k, v):
        operator = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention")
        return operator(q, k, v, *([] if kernel == "flash" else [bias(q, k), False]), 0.0, True, scale=0.3)[0]

    def plain(q, k, v):
        mask = torch.full((3, 5), -torch.inf).triu(3 if kernel == "flash" else 1)
        return F.scaled_dot_product_attention(q, k, v, mask if kernel == "flash" else mask + bias(q, k), scale=0.3)

    inputs = tuple(torch.randn(1, 2, length, 8) for length in (3, 5, 5))
    assert verify(saved_on_gpu(save(fused, inputs)), save(plain, inputs))["equivalent"]


@pytest.mark.parametrize("version", ["2.1", "2.4", "2.5", "2.6", "2.7", "2.8"])
@pytest.mark.parametrize("name", ["cond", "constants", "item"])
def test_an_archive_of_an_old_version_runs(version, name):
    assert "Equivalent" in command("export", ARCHIVES / f"torch-{version}/{name}.pt2", "-o", "out", "--verify").stdout


@pytest.mark.parametrize("version", ["2.4", "2.8"])
def test_an_old_archive_of_a_gpu_runs(version):
    old = ARCHIVES / f"torch-{version}/constants.pt2"
    assert verify(old, saved_on_gpu(old), "--rtol=0", "--atol=0")["equivalent"]


def packaged(path, **modules):
    programs = {name: torch.export.export(module, (torch.ones(3, 4),)) for name, module in modules.items()}
    package_pt2(path, exported_programs=programs)
    return Path(path)


@pytest.mark.parametrize("name", ["encoder", "model_v2.json"])
def test_a_lone_program_may_have_any_name(name):
    module = Placed()
    usual, named = packaged("good.pt2", model=module), packaged("named.pt2", **{name: module})
    lines = ["export {} -o out", "inspect {} --json", "print {} --tensors", "diff {} good.pt2", "verify {} good.pt2"]
    assert results_of(named, *lines) == results_of(usual, *lines)
    assert command("upgrade", named, "-o", "new.pt2").returncode == 0
    torch.testing.assert_close(torch.export.load("new.pt2").state_dict, dict(module.state_dict()))
    entries = entries_of(named)
    del entries[f"named/data/weights/{name}_weights_config.json"]
    named.write_bytes(zipped(entries, ""))
    assert_all_fail(INVALID, f"no data/weights/{name}_weights_config", ARCHIVE_READERS, named)


def test_a_lone_program_of_version_2_8_may_have_any_name():
    old = ARCHIVES / "torch-2.8/constants.pt2"
    Path("named.pt2").write_bytes(zipped({k.replace("/model.", "/net."): x for k, x in entries_of(old).items()}, ""))
    assert results_of("named.pt2", *ARCHIVE_READERS) == results_of(old, *ARCHIVE_READERS)


def test_of_several_programs_the_one_called_model_counts():
    packaged("good.pt2", model=(module := nn.Linear(4, 2)))
    several = packaged("several.pt2", encoder=nn.Linear(4, 3), model=module)
    assert json.loads(command("inspect", several, "--json").stdout)["outputs"][0]["shape"] == [3, 2]
    assert verify(several, convert(Path("good.pt2")).path)["equivalent"]
    packaged("several.pt2", encoder=module, decoder=module)
    assert_all_fail(UNSUPPORTED, "2 programs.*`decoder`, `encoder`", READERS + ARCHIVE_READERS, several)
