"""Writes one small file of each format that pt2bridge stores: `make.py TOOL FOLDER`.

Run it once for each new version of a format, with the first release that writes it. Never write a folder again:
tests/commands/test_stored.py shows with them that users' older files still open.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn


class Stored(nn.Module):
    """Has each kind of weight, a tie, a dynamic size, a guard, assertions, and writes to a buffer and an input."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4, bias=False)
        self.first.weight.data = torch.arange(16.0).reshape(4, 4) / 16 - 0.5
        self.first.bias.data = torch.tensor([0.5, -0.25, 0.125, 1.0])
        self.second.weight = self.first.weight
        self.register_buffer("calls", torch.tensor([3.0]))
        self.register_buffer("unused", torch.tensor([7, 8]))
        self.register_buffer("scale", torch.tensor([1.0, 2.0, 3.0, 4.0]), persistent=False)
        self.offset = torch.tensor([0.25, 0.5, -0.75, 1.5])

    def forward(self, x, count, total):
        torch._check(x.shape[0] % 7 != 0)
        kept = count.item()
        torch._check(kept >= 0)
        torch._check(kept <= 4)
        torch._check(kept != 3)
        self.calls.add_(1)
        total.add_(x.sum(0))
        y = self.second(self.first(x).tanh()) * self.scale + self.offset * self.calls
        return {"scores": y, "kept": y.narrow(1, 0, kept)}


def inputs(rows=3, count=2):
    return torch.linspace(-1, 1, 4 * rows).reshape(rows, 4), torch.tensor(count), torch.ones(4)


def make(tool, folder):
    def run(*words):
        return subprocess.run([tool, *words], cwd=folder, stdout=subprocess.PIPE, check=True).stdout

    sizes = ({0: torch.export.Dim.DYNAMIC(min=3, max=20)}, None, None)
    folder.mkdir()
    with tempfile.NamedTemporaryFile(suffix=".pt2") as archive:
        torch.export.save(torch.export.export(Stored(), inputs(), dynamic_shapes=sizes), archive.name)
        run("export", archive.name, "-o", "exported.onnx", "--input-names=x.1,count,total", "--dim-name=x.1:0=rows")
        (folder / "archive.ir").write_bytes(run("print", archive.name, "--tensors"))
    run("import", "exported.onnx", "-o", "imported.pt2")
    (folder / "onnx.ir").write_bytes(run("print", "exported.onnx", "--tensors"))
    run("verify", "imported.pt2", "--record", "recording.npz")


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
