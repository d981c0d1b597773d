"""Complex tensors, Fourier transforms, and views of another dtype."""

import json

import importing
import onnx
import pytest
import support
import torch
from differential import Family, Trial

SIZES = ({"n": 5, "m": 6}, {"n": 8, "m": 7})
full = pytest.mark.full

LAYOUT = Family(
    {"z": "n m", "w": "m", "i": "3 < 4", "mask": "n m ?"},
    """
    z.real, z.imag, z.conj(), z.conj().imag, z.mH, z.H, z.conj().resolve_conj(), torch.conj_physical(z)
    torch.view_as_complex(torch.view_as_real(z) * 2), torch.complex(z.imag, w.real), torch.polar(z.abs(), w.real)
    z.flatten(), z.T, z[None].expand(2, -1, -1), z.repeat(2, 1), z.flip(-1), z.roll(2, -1), z.unsqueeze(-1).squeeze(-1)
    z[1:, ::2], z[-1], z[i], z[:, i], z[i, i], z[mask], z.gather(-1, i[None]), z.diagonal(), z.unfold(-1, 3, 1)
    z.split([2, z.shape[1] - 2], -1), z[:2].unbind(), torch.cat([z, z.real], -1), torch.stack([z, z], -1), z.tril()
    torch.where(mask, z, 1j), torch.where(mask, z.real, w), z.masked_fill(mask, 2), F.pad(z, (1, 2), value=3)
    z.index_add(0, i, z[:3], alpha=2), z.index_put((i,), w, accumulate=True), z.as_strided((2, 2), (1, 2))
    z.sum(), z.sum(-1)
    z.mean(0, keepdim=True), z.diff(), z.cumsum(-1), z.real.sum(0, dtype=torch.complex64)  # static
    z[:4, :4].movedim(-1, 0), z[:4, :4].trace(), z.hsplit([2]), torch.block_diag(z, w), z.put(i[:1], w[:1])
    z.to(torch.complex128), z.real.to(z.dtype), (z * mask * 1j).bool(), i.to(z.dtype), z.real.type_as(z)
    torch.ones_like(z), z.new_zeros(3), torch.full((2,), 1 + 2j), torch.eye(2, dtype=z.dtype), torch.tensor([1j, 2])
    """,
    SIZES,
)

WRITES = Family(
    {"z": "n m", "w": "m"},
    """
    y = z.clone(); y.real.mul_(2); y.imag[1] = 5; y
    y = z.clone(); part = y.imag; y.mul_(w); part + 0
    y = z.clone(); torch.view_as_real(y)[0, :, 1] += 1; y
    y = z.clone(); y.conj()[1].add_(1j); y.mH[2].mul_(1j); y  # static
    y = torch.view_as_real(z).clone(); torch.view_as_complex(y).mul_(w); y
    y = torch.zeros_like(z); y[:, :2] = z[:, -2:] * 1j; y[0] = 2; y[1, 1:] = w.real[1:]; y.diagonal().neg_(); y
    y = z.clone(); y.add_(w.to(torch.complex128)); y
    """,
    SIZES,
)

ARITHMETIC = Family(
    {"z": "n m", "w": "m", "i": "m < 4"},
    """
    z + w, z - w.real, z.real - w, 2 - z, z + 1j, i + 2j, z.add(w, alpha=2 - 1j), -z, z + w.real.double()
    z * w, z * w.real, i * z, z.real * 1j, z[0, 0] * (1 + 1j), z.real.double() * w[0], z.addcmul(z, w, value=2)
    z / w, z / 3, 1 / z, z.real / w, z / (2 - 1j), z * 1e30 / (w * 1e30), z.abs(), z.angle(), z.real.angle(), z.sgn()
    z.exp(), z.log(), z.log10(), z.sqrt(), z.rsqrt(), (z * 0).sqrt(), z.square(), z**3, z**0, z**0.7, z**w, 2**z
    z.sin(), z.cos(), z.tan(), z.sinh(), z.cosh(), z.tanh(), z.sigmoid()
    z == z[0], z != z.conj(), (z * i).isreal(), (z / i).isinf(), (z / i).isfinite(), (z * i / i).isnan()
    z @ w, z @ z.mH, w @ w, torch.outer(w, w), F.linear(z, z, z[:, 0]), torch.addmm(z[:, 0], z, z.T, beta=2, alpha=1j)
    torch.einsum("ab,cb,b->ca", z, z, w), F.conv1d(z[None, :2], z[:4, :3].reshape(2, 2, 3), w[:2], padding=1)
    torch.linalg.vector_norm(z, dim=1), z.norm(), torch.linalg.norm(z), z.var(0), z.std()
    z.logical_and(i), (z * i).any(0), (z * i).all(), (z * i).count_nonzero(), (w * i).nonzero()
    torch.vdot(w, z[0]), torch.linalg.vecdot(z, w), torch.inner(z, w), torch.kron(w[:2], w[:3])
    torch.cond(z.real.sum() > 0, lambda a: a * w, lambda a: a + 1j, (z,))
    torch.while_loop(lambda k, a: k < 3, lambda k, a: (k + 1, a * w), (torch.tensor(0), z))
    """,
    SIZES,
)

FOURIER = Family(
    {"x": "n 3 m"},
    """
    f = torch.fft; f.fft(x), f.ifft(x, 4, 0, "ortho"), f.rfft(x, 9, norm="forward"), f.irfft(x), f.hfft(x), f.ihfft(x)
    f = torch.fft; z = f.fft2(x); f.ifft2(z * 1j), f.irfft(z, 5), f.hfft(z, 11, 1), f.irfft2(z), f.hfftn(z, (4, 5))
    f = torch.fft; f.rfftn(x, (4, -1), (2, 0)), f.ihfft2(x, norm="ortho")  # static
    f = torch.fft; f.fftn(x), f.ifftn(x, dim=1), f.fft(x > 0)
    f = torch.fft; f.irfftn(f.rfftn(x), x.shape), f.rfft(x).angle().abs(), f.fft(x, 1), f.rfft(x, 1024), f.ifft(x, 700)
    f = torch.fft; f.fftshift(x), f.ifftshift(f.fft(x), (0, -1)), f.fftfreq(5, 0.1), f.fftfreq(4), f.rfftfreq(7)
    """,
    SIZES,
)

SPECTROGRAMS = Family(
    {"x": "n m", "w": "12"},
    """
    torch.stft(x, 16, 4, 12, w, return_complex=True), torch.stft(x[0], 12, window=w, return_complex=False)
    torch.stft(x, 15, 5, 8, center=False, normalized=True, onesided=False, return_complex=True)
    torch.stft(x * 1j, 12, window=w, pad_mode="constant"), torch.stft(x, 12, window=w * 1j, pad_mode="circular")
    torch.stft(x, 16, 3, 12, w, center=False, align_to_window=True, return_complex=True)
    aten.stft.center(x, 16, 4, 12, w, True, "replicate", return_complex=True)
    z = torch.stft(x, 16, 4, 12, w, return_complex=True) * 1j; torch.istft(z, 16, 4, 12, w), torch.istft(z[0], 16)
    z = torch.stft(x, 12, 5, onesided=False, return_complex=True); torch.istft(z, 12, 5, None, w, False, True)
    z = torch.stft(x * 1j, 12, 5); torch.istft(z, 12, 5, window=w, return_complex=True), torch.istft(z, 12, length=9)
    z = torch.stft(x, 14, 5, return_complex=True); torch.istft(z, 14, 5, length=90)
    """,
    ({"n": 2, "m": 40}, {"n": 3, "m": 57}),
)

FAMILIES = {
    "layout": (LAYOUT, torch.complex64),
    "writes": (WRITES, torch.complex64),
    "arithmetic": (ARITHMETIC, torch.complex64),
    "fourier": (FOURIER, torch.float32),
    "spectrograms": (SPECTROGRAMS, torch.float32),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_static_sizes(name):
    Trial(*FAMILIES[name]).check()


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name == "fourier" else full) for name in FAMILIES])
def test_dynamic_sizes(name):
    Trial(*FAMILIES[name], is_dynamic=True, opsets=(13, 26)).check()


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name == "fourier" else full) for name in FAMILIES])
def test_core_aten(name):
    Trial(*FAMILIES[name], is_decomposed=True).check()


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.float64, 1e-10)], ids=str)
def test_long_transforms_are_accurate(dtype, error):
    def transforms(x):
        return [f(x, n, norm="ortho") for f in (torch.fft.rfft, torch.fft.ifft) for n in (400, 4096, 16001)]

    support.assert_same_answers(transforms, (torch.randn(16001, dtype=dtype),), tolerance=error)


class Rotary(torch.nn.Module):
    def __init__(self, is_state):
        super().__init__()
        turns = torch.polar(torch.ones(4, 9), torch.randn(4, 9))
        self.register_buffer("turns", turns.T[1:], persistent=is_state)

    def forward(self, x):
        return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * self.turns[: x.shape[1]]).flatten(2)


@pytest.mark.parametrize("is_state", [False, True])
def test_a_complex_buffer_stays_what_it_is(is_state):
    module, shapes = Rotary(is_state), ({1: torch.export.Dim("length", max=7)},)
    exported = support.assert_same_answers(
        module, (torch.randn(2, 5, 8),), dynamic_shapes=shapes, other_inputs=[(torch.randn(2, 7, 8),)]
    )
    state = {key: torch.view_as_real(x) for key, x in module.state_dict().items()}
    torch.testing.assert_close(exported.initializers, state, rtol=0, atol=0)
    assert not exported.warnings


class Spectral(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.unused = (torch.nn.Parameter(torch.randn(3, dtype=torch.complex64)) for _ in range(2))
        self.tied = self.gain
        self.register_buffer("total", torch.randn(3, dtype=torch.complex128))

    def forward(self, x):
        self.total.add_(x)
        return (x * self.gain + self.tied).abs(), self.total * 2


def test_nodes_read_and_update_complex_state():
    module, x = Spectral(), torch.randn(3)
    archive = support.save(module, (x,))
    exported = support.convert(archive)
    assert "gain" not in support.command("diff", archive, exported.path).stdout

    module.gain.data.mul_(2j)
    (gain,) = (proto for proto in exported.model.graph.initializer if proto.name == "gain")
    gain.CopyFrom(importing.proto("gain", torch.view_as_real(module.gain)))
    onnx.save(exported.model, exported.path)
    support.assert_agrees(exported, module, (x,))

    imported = torch.export.load(importing.convert(exported.path).path).module()
    results = imported(x), module(x)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(imported.state_dict(), module.state_dict())
    for result in results:
        result[0].sum().backward()
    gradients = [sum(p.grad for p in each.parameters() if p.grad is not None) for each in (imported, module)]
    torch.testing.assert_close(*gradients)


def test_a_complex_initializer_of_an_earlier_release_imports():
    module, x = Spectral(), torch.randn(3)
    exported = support.export(module, (x,))
    notes = exported.metadata
    del next(weight for weight in notes["weights"] if weight["key"] == "unused")["is_complex"]
    onnx.helper.set_model_props(exported.model, {"pt2bridge": json.dumps(notes)})
    next(p for p in exported.model.graph.initializer if p.name == "unused").CopyFrom(
        importing.proto("unused", module.unused)
    )
    exported.model.graph.node.remove(next(node for node in exported.model.graph.node if "unused" in node.input))
    torch.testing.assert_close(
        torch.export.load(importing.convert(exported.model).path).state_dict, module.state_dict()
    )


def test_complex_inputs_and_outputs_are_pairs():
    exported = support.assert_same_answers(lambda z: (z.mul_(1j), z.abs()), (torch.randn(3, dtype=torch.complex128),))
    assert exported.metadata["inputs"][0]["is_complex"]
    assert [output.get("is_complex") for output in exported.metadata["outputs"]] == [True, None, True]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda z: z.prod(), "not supported for complex tensors"),
        (lambda z: (z.conj().resolve_conj().mul_(2), z), "unclear whether a written tensor shares memory"),
        (lambda z: z.real.as_strided((2,), (1,)), "both real and complex"),
    ],
)
def test_what_cannot_be_exact_is_refused(function, reason):
    assert reason in support.refusal(function, (torch.ones(3, dtype=torch.complex64),))


def test_complex_noise_has_unit_variance():
    (noise,) = support.export(torch.randn_like, (x := torch.ones(9999, dtype=torch.complex64),)).run(x)
    torch.testing.assert_close(noise.T.cov(), torch.eye(2) / 2, rtol=0, atol=0.05)


def test_views_of_another_dtype_keep_the_bits():
    reals = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.float8_e5m2, torch.float8_e4m3fn)
    integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
    patterns = []
    for dtype in reals:
        facts = torch.finfo(dtype)
        special = [0.0, -0.0, facts.max, facts.tiny, -facts.tiny / 4, torch.inf, -torch.inf, 1 - facts.eps / 2]
        bits = torch.randint(256, (4096,), dtype=torch.uint8)
        x = torch.cat([torch.tensor(special, dtype=torch.float64), bits.view(dtype).double()])
        patterns.append(torch.where(x.isnan(), 1.0, x).to(dtype).view(torch.uint8).view(2, -1))

    def views(*all_bytes):
        results = []
        for dtype, x in zip(reals, all_bytes, strict=True):
            y = x.view(dtype)
            results += [y.double(), y.view(integers[dtype.itemsize]), y.view(torch.uint8), x.view(torch.uint16)]
        x = all_bytes[2].clone()
        x.view(torch.float32)[0].neg_()
        return *results, x, x.view(torch.complex64), x.view(torch.complex64).view(torch.int64)

    archive = support.save(views, patterns)
    for flags in (), ("--opset", 26):
        exported = support.convert(archive, *flags)
        support.assert_agrees(exported, views, patterns, tolerance=0)
        assert not exported.warnings


def test_the_bits_of_a_nan_are_right_or_the_run_fails():
    bits = torch.tensor([0x7FC00001, -1, 0], dtype=torch.int32)
    archive = support.save(lambda x: x.view(torch.int32), (torch.ones(3),))
    assert support.convert(archive, "--opset", 26).run(bits.view(torch.float32))[0].equal(bits)
    with pytest.raises(Exception, match="no element is NaN"):
        support.convert(archive).run(bits.view(torch.float32))
    support.assert_same_answers(lambda x: x ^ torch.full((3,), torch.nan).view(torch.int32), (bits,))
