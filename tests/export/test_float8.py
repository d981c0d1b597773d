"""Casts to the float8 dtypes, and float8_e8m0fnu, which a model holds as its bits."""

import importing
import pytest
import support
import torch
from verifying import verify

E8M0 = torch.float8_e8m0fnu
EVERY_BFLOAT16 = torch.arange(2**16).to(torch.int16).view(torch.bfloat16).float()


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_a_cast_rounds_and_overflows_as_in_pytorch(name):
    dtype = getattr(torch, f"float8_{name}")

    def program(x):
        y = x.to(dtype)
        return y.float(), torch.cat([y[:9], y[1::2]]).double(), x.half().to(dtype).float()

    x = torch.cat([EVERY_BFLOAT16, *(EVERY_BFLOAT16.nextafter(torch.tensor(end)) for end in (0, torch.inf))])
    support.assert_same_answers(program, (x,), tolerance=0)


def test_numbers_and_products_overflow_as_in_pytorch():
    def program(x):
        wide, narrow = x.to(torch.float8_e5m2), x.to(torch.float8_e4m3fn)
        return torch.full_like(wide, torch.inf).float(), (wide * wide).float(), (narrow * narrow).float()

    support.assert_same_answers(program, (torch.tensor([3.0, -400.0]),), tolerance=0)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scales", torch.tensor([[0.25, 1], [8, 2]]).to(E8M0))
        self.register_buffer("latest", torch.ones(2).to(E8M0))

    def forward(self, x, shift):
        self.latest.copy_(x[0])
        scales = self.scales.t().repeat_interleave(2, 0)[:2]
        return x * scales.float() * shift.type_as(x), x.to(E8M0), (shift.view(torch.uint8) + 1).view(E8M0)


def bits(tensors):
    return [x.view(torch.uint8) if x.dtype == E8M0 else x for x in tensors]


def test_e8m0_is_held_as_its_bits_and_comes_back():
    module, inputs = Scaled(), (torch.randn(2, 2), torch.tensor([0.5, 4]).to(E8M0))
    archive = support.save(module, inputs)
    exported = support.convert(archive)
    assert exported.initializers["scales"].equal(module.scales.view(torch.uint8))
    assert [output.get("is_e8m0") for output in exported.metadata["outputs"]] == [None, True, True, True]
    assert verify(archive, exported.path)["equivalent"]
    assert "Float8_e8m0fnu(2, 2)" in support.command("print", archive).stdout

    expected = module(*inputs)
    support.assert_close(exported.run(*bits(inputs)), bits([*expected, module.latest]))
    path = importing.convert(exported.path).path
    imported = torch.export.load(path).module()
    results = *imported(*inputs), imported.latest, imported.scales
    assert [x.dtype for x in results] == [torch.float32, *[E8M0] * 4]
    support.assert_close(bits(results), bits([*expected, module.latest, module.scales]))
    support.assert_close(support.convert(path).run(*bits(inputs)), bits([*expected, module.latest]))


def test_arithmetic_on_e8m0_is_refused():
    assert "cast it to float32 first" in support.refusal(lambda x: x.to(E8M0) * x.to(E8M0), (torch.ones(2),))
