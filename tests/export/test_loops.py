"""scan and map become loops, which read their weights from outside."""

import pytest
import support
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.export import Dim


class Loops(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = torch.nn.Linear(3, 3)
        self.register_buffer("gain", torch.rand(3))
        self.register_buffer("shift", torch.rand(3), persistent=False)

    def step(self, state, row):
        state = torch.tanh(self.cell(state) + row * self.gain)
        return state, (state + self.shift, row.sum(-1) > 0)

    def forward(self, x):
        return (
            scan(self.step, torch.zeros_like(x[0]), x),
            scan(
                lambda total, row: (total + row, total * x.shape[0]), torch.ones_like(x[:, 0]), x, dim=1, reverse=True
            ),
            scan(lambda z, row: (z * 1j + row, z + 1), x[0] * 1j, x * (1 + 2j)),
            map_rows(lambda rows, gain: (rows[0] * gain, map_rows(torch.sum, rows[1])), (x, x.cos()), self.gain),
        )


@pytest.mark.parametrize("core_aten", [False, pytest.param(True, marks=pytest.mark.full)])
def test_scan_and_map(core_aten):
    module, shapes = Loops(), ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    with torch.no_grad():
        archive = support.save(module, (torch.randn(4, 2, 3),), dynamic_shapes=shapes, core_aten=core_aten)
    exported, program = support.convert(archive), torch.export.load(archive).module()  # eager scan compiles anew
    for sizes in (4, 2, 3), (2, 5, 3):
        support.assert_agrees(exported, program, (torch.randn(sizes),))
    assert exported.operators.count("Loop") == 4
    torch.testing.assert_close(exported.initializers, dict(module.state_dict()), rtol=0, atol=0)
