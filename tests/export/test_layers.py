"""Pools, convolutions, norms and their kin at the corners: NaN, float64, and inputs that are empty or too small."""

import dataclasses
from collections import Counter

import differential
import operator_families
import pytest
import torch
import torch.nn.functional as F
import torchvision
from differential import Family, Trial
from support import assert_agrees, assert_same_answers, command, convert, export
from torch import inf, nan, nn

AUTO = torch.export.Dim.AUTO


def with_special_numbers(dtype):
    """Among others, it has windows of only -inf, of only the lowest number, and with both infinities."""
    generator, limits = torch.Generator().manual_seed(0), torch.finfo(dtype)
    x = torch.randn(2, 16, 7, 9, generator=generator).to(dtype)
    for number in (nan, inf, -inf, limits.max, limits.min, limits.tiny, 0):
        x[torch.rand(x.shape, generator=generator) < 0.04] = number
    x[0, 0], x[0, 1], x[0, 2], x[0, 3], x[1, 0, :5], x[1, 1, :, 3:] = -inf, limits.min, limits.max, nan, -inf, -inf
    return x


def max_pools(x):
    pools = [
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.max_pool2d(x, 3, 2, 1),
        lambda x: F.max_pool2d(x, 3, 3, ceil_mode=True),
        lambda x: F.max_pool2d(x, 2, 1, 1, 3),
        lambda x: F.max_pool2d(x, x.shape[2:]),
        lambda x: F.max_pool2d(F.max_pool2d(x, 3, 1, 1), 2),
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        lambda x: F.max_pool1d(x.flatten(2), 3, 2, 1, return_indices=True),
        lambda x: F.max_pool3d(x, 2, 2, 1, return_indices=True),
        lambda x: F.adaptive_max_pool2d(x, (2, 4), return_indices=True),
        lambda x: F.adaptive_max_pool2d(x, 1),
    ]
    return [pool(y) for y in (x, x.relu()) for pool in pools]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_max_pools_are_exact_for_special_numbers(dtype):
    assert_same_answers(max_pools, (with_special_numbers(dtype),), tolerance=0)


class Pooled(nn.Module):
    """ONNX Runtime runs this in its blocked layout, which has other kernels."""

    def __init__(self, activation):
        super().__init__()
        self.scale, self.activation = nn.Conv2d(16, 16, 1, groups=16), activation
        nn.init.ones_(self.scale.weight)

    def forward(self, x):
        return F.max_pool2d(self.activation(self.scale(x)), 3, 2, 1)


ACTIVATIONS = pytest.mark.parametrize("activation", [nn.Identity(), nn.ReLU(), nn.ReLU6()], ids=str)


@ACTIVATIONS
def test_a_max_pool_after_a_convolution_keeps_special_numbers(activation):
    assert_same_answers(Pooled(activation), (with_special_numbers(torch.float32),), tolerance=1e-6)


@ACTIVATIONS
def test_a_max_pool_is_plain_for_valid_inputs(activation):
    operators = export(Pooled(activation), (torch.randn(1, 16, 5, 5),), "--assume-valid-inputs").operators
    assert [name for name in operators if name not in ("Relu", "Clip")] == ["Conv", "MaxPool"]


@pytest.mark.parametrize(
    "layer",
    [
        Pooled(nn.Identity()),
        Pooled(nn.ReLU()),
        nn.MaxPool2d(2, 1, 1, 3),
        nn.Sequential(nn.ReLU(), nn.MaxPool3d(2)),
        nn.LayerNorm(9),
    ],
    ids=["pool", "rectified pool", "dilated pool", "volume", "layer norm"],
)
def test_repairs_do_not_grow_on_a_round_trip(layer, tmp_path):
    inputs = (with_special_numbers(torch.float32).clamp(-1e3, 1e3),)
    first = export(layer, inputs)
    assert command("import", first.path, "-o", "back.pt2").returncode == 0
    second = convert(tmp_path / "back.pt2")
    assert Counter(second.operators) <= Counter(first.operators)
    assert_agrees(second, layer, inputs)


@pytest.mark.parametrize("opset", [13, 18])
def test_layer_norm_of_data_with_a_large_mean(opset):
    x = torch.randn(3, 64) + 3000
    (y,) = export(nn.LayerNorm(64), (x,), "--opset", opset).run(x)
    torch.testing.assert_close(y, F.layer_norm(x.double(), [64]).float(), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("opset", [13, 18])
def test_layer_norm_of_a_product_without_weights(opset):
    torch.manual_seed(0)
    inputs = torch.randn(8, 8) + 3000, torch.eye(8).flip(0)
    assert_same_answers(lambda x, y: F.layer_norm(x @ y, [8]), inputs, "--opset", opset, tolerance=1e-2)


def test_maxima_that_pass_over_nan():
    def maxima(x):
        indices, offsets = torch.arange(len(x)), torch.tensor([0, 3, 3, 4, 9])
        bags = [F.embedding_bag(indices, x, offsets, mode="max", padding_idx=padding) for padding in (None, 4)]
        return bags, torch.cdist(x, x, inf)

    assert_same_answers(maxima, (with_special_numbers(torch.float32)[1, 2:].flatten(0, 1)[:20],), tolerance=0)


def test_a_grid_is_sampled_in_float64_at_an_opset_without_the_operator():
    inputs = torch.randn(1, 2, 4, 5).double(), torch.randn(1, 3, 3, 2).double()
    assert_same_answers(
        lambda *given: F.grid_sample(*given, align_corners=True), inputs, "--opset", 13, tolerance=1e-12
    )


FLOAT64 = {
    name: getattr(operator_families, name.upper())
    for name in ("pooling", "resizing", "smooth_resizing", "convolution", "normalization", "recurrent")
}
FLOAT64["fourier"] = Family(
    {"x": "n 12"},
    """
    torch.fft.fft(x, norm="ortho"), torch.fft.ifft(x), torch.fft.irfft(x), torch.fft.rfft2(x, norm="forward")
    torch.fft.ifft(x, 600), torch.fft.rfft(x, 1024, norm="ortho")
    torch.stft(x, 6, 2, window=x[0, :6], normalized=True, return_complex=True)
    """,
    ({"n": 3},),
)


@pytest.mark.parametrize("name", FLOAT64)
def test_float64_keeps_its_digits(name, monkeypatch):
    monkeypatch.setitem(differential.TOLERANCES, torch.float64, 1e-11)
    family = FLOAT64[name]
    lines = [line for line in family.text.splitlines() if ".float()" not in line]
    Trial(dataclasses.replace(family, text="\n".join(lines)), torch.float64).check()


def test_detection_layers_keep_the_digits_of_float64():
    def layers(x, boxes, offsets, weight):
        aligned = [torchvision.ops.roi_align(x, boxes, (2, 3), 0.7, count, count > 0) for count in (-1, 3)]
        return aligned, torchvision.ops.deform_conv2d(x, offsets, weight)

    boxes = torch.tensor([[0, 0.1, 2.3, 7.7, 9.1], [1, -3.4, 3.2, 13.3, 6.4]], dtype=torch.float64)
    x, offsets, weight = (torch.randn(sizes).double() for sizes in ((2, 2, 6, 7), (2, 8, 5, 6), (3, 2, 2, 2)))
    assert_same_answers(layers, (x / 3, boxes, offsets / 3, weight / 3), tolerance=1e-11)


class Selecting(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.eval()

    def forward(self, x, keep):
        return self.layer(x[keep])


@pytest.mark.parametrize(
    "layer",
    [
        nn.GRU(4, 3, batch_first=True),
        nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
        nn.RNN(4, 3, batch_first=True),
        nn.GRU(4, 3, batch_first=True).double(),
        nn.LayerNorm(4),
        nn.MaxPool1d(2, return_indices=True),
    ],
    ids=str,
)
def test_an_empty_selection_gives_an_empty_batch(layer):
    x = torch.randn(4, 5, 4, dtype=next(layer.parameters(), torch.ones(1)).dtype)
    some, none = torch.tensor([True, False, True, True]), torch.zeros(4, dtype=torch.bool)
    assert_same_answers(Selecting(layer), (x, some), other_inputs=[(x, none)])


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_an_empty_input_does_not_end_the_process_in_a_recurrent_layer(kind):
    exported = assert_same_answers(kind(4, 3), (torch.randn(5, 2, 4),), dynamic_shapes=[{1: AUTO}])
    with pytest.raises(Exception, match="Reshape"):
        exported.run(torch.randn(5, 0, 4))


def test_group_norm_of_an_empty_selection_of_columns():
    def normalized(x, keep):
        chosen = x[..., keep]
        return torch.ops.aten.native_group_norm(chosen, None, None, 2, 4, chosen.shape[2], 2, 1e-5)[0]

    x, keep = torch.randn(2, 4, 5), torch.tensor([True, False, True, True, True])
    exported = assert_same_answers(normalized, (x, keep))
    assert exported.run(x, keep & ~keep)[0].shape == (2, 4, 0)


@pytest.mark.parametrize("opset", [13, 18])
def test_a_transform_of_an_empty_selection_fails(opset):
    def spectrum(x, keep):
        return torch.view_as_real(torch.ops.aten._fft_r2c(x[keep], [0], 0, True))

    x, keep = torch.randn(5), torch.tensor([True, False, True, True, True])
    exported = assert_same_answers(spectrum, (x, keep), "--opset", opset)
    with pytest.raises(Exception, match="checks: "):
        exported.run(x, keep & ~keep)


def images(*sizes):
    return (torch.randn(sizes[0], 4, *sizes[1:]),)


def convolved_in_float64(x):
    return F.conv2d(x.double(), torch.ones(2, 4, 3, 3).double())


def test_a_pool_drops_its_last_window_at_any_size():
    """Tracing guards on whether it is dropped, so only a model without checks takes the other sizes."""

    def pools(x):
        largest = F.max_pool2d(x, 2, 3, 1, ceil_mode=True, return_indices=True)
        return largest, F.avg_pool2d(x, 2, 3, 1, ceil_mode=True), F.avg_pool2d(x, 2, 2, 1, True, False)

    others, shapes = [images(1, 12, 9), images(3, 7, 16)], [{0: AUTO, 2: AUTO, 3: AUTO}]
    assert_same_answers(pools, images(2, 11, 14), "--assume-valid-inputs", dynamic_shapes=shapes, other_inputs=others)


# A layer, and the batch, height and width of an input that PyTorch rejects.
TOO_SMALL = {
    "max pool": (nn.MaxPool2d(3, 2), (2, 2, 9)),
    "average pool": (nn.AvgPool2d(3, 2), (2, 9, 2)),
    "padded pool": (nn.AvgPool2d(2, 2, 1), (2, 0, 9)),
    "adaptive pool": (nn.AdaptiveAvgPool2d((2, 3)), (2, 0, 9)),
    "convolution": (nn.Conv2d(4, 2, 3, 2), (2, 2, 9)),
    "float64 convolution": (convolved_in_float64, (2, 2, 9)),
    "reflection": (nn.ReflectionPad2d(2), (2, 2, 9)),
    "circular padding": (nn.CircularPad2d(3), (2, 2, 9)),
    "cut": (nn.ConstantPad2d((-3, 0, 0, 0), 1), (2, 9, 2)),
    "unfold": (nn.Unfold(3), (2, 2, 9)),
    "unique slices": (lambda x: x.unique(dim=0), (2, 0, 9)),
    "resizing": (nn.Upsample(scale_factor=2), (2, 0, 9)),
    "instance norm": (nn.InstanceNorm2d(4), (2, 1, 1)),
    "group norm": (nn.GroupNorm(4, 4), (1, 1, 1)),
}


@pytest.mark.parametrize("name", TOO_SMALL)
def test_an_input_that_is_too_small_fails_and_an_empty_batch_does_not(name):
    layer, sizes = TOO_SMALL[name]
    empty = [] if name in ("instance norm", "cut", "unfold") else [images(0, 8, 10)]
    shapes = [{0: AUTO, 2: AUTO, 3: AUTO}]
    exported = assert_same_answers(layer, images(2, 8, 10), dynamic_shapes=shapes, other_inputs=empty)
    with pytest.raises((RuntimeError, ValueError)):
        layer(*images(*sizes))
    with pytest.raises(Exception, match="Non-zero status"):
        exported.run(*images(*sizes))


def test_an_inverse_spectrogram_fails_where_the_windows_leave_a_gap():
    def inverse(pairs, window):
        return torch.istft(torch.view_as_complex(pairs), 8, 4, window=window)

    pairs, gapped = torch.randn(5, 6, 2), torch.tensor([0.0, 1, 1, 1] * 2)
    exported = assert_same_answers(inverse, (pairs, torch.hann_window(8)))
    with pytest.raises(RuntimeError, match="overlap add"):
        inverse(pairs, gapped)
    with pytest.raises(Exception, match="the windows cover each sample"):
        exported.run(pairs, gapped)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_nearest_resizing_follows_the_kernel_that_pytorch_takes(dtype):
    """Its kernels for small images and for channels that lie last pick other neighbours than the general one."""

    def resized(small, large):
        settings = [{"scale_factor": (1.01, 2.01)}, {"scale_factor": (1.7, 0.6)}, {"size": (46, 82)}]
        inputs = [small, large, large.contiguous(memory_format=torch.channels_last)]
        modes = ["nearest", "nearest-exact"]
        return [F.interpolate(x, mode=mode, **setting) for x in inputs for mode in modes for setting in settings]

    inputs = (torch.randn(1, 4, 14, 22, dtype=dtype), torch.randn(1, 4, 70, 45, dtype=dtype))
    assert_same_answers(resized, inputs, tolerance=0)
