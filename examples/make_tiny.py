"""Write tiny.pt2, the sample archive: a small image classifier with a dynamic batch size."""

import io
from pathlib import Path

import torch
from torch import nn


def tiny_model() -> nn.Module:
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 10)
    return nn.Sequential(*layers).eval()


def main() -> None:
    sizes = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(tiny_model(), (torch.zeros(2, 3, 8, 8),), dynamic_shapes=sizes)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it names this machine's folders
    archive = io.BytesIO()
    torch.export.save(program, archive)
    Path(__file__).with_name("tiny.pt2").write_bytes(archive.getvalue())


if __name__ == "__main__":
    main()
