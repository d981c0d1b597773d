"""The expressions that test_operators.py compares with PyTorch."""

import torch
from differential import Family
from torch import inf, nan

IMAGES = ({"n": 2, "h": 11, "w": 14}, {"n": 1, "h": 12, "w": 9}, {"n": 3, "h": 7, "w": 16})
ROWS = ({"n": 5, "m": 7}, {"n": 8, "m": 6}, {"n": 1, "m": 9})

POOLING = Family(
    {"x": "n 2 h w"},
    """
    F.max_pool2d(x, 3, 2, 1)
    F.max_pool2d(x, 3, 2, ceil_mode=True, return_indices=True)
    F.max_pool2d(x, 2, 3, 1, ceil_mode=True, return_indices=True)  # static
    F.max_pool2d(x, (2, 3), (3, 2), 1, (3, 2), ceil_mode=True, return_indices=True)
    F.max_pool1d(x[0], 3, 2, 1, 2, ceil_mode=True)  # static
    F.max_pool3d(x, 2, 2, 1, return_indices=True)
    F.max_pool2d(F.pad(x, (1, 1, 1, 1)), 3, 2)
    F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-inf), 3, 2)
    F.max_pool2d(F.pad(x, (0, 2, 0, 2)), 2, 1)
    F.avg_pool2d(x, 3, 2, 1)
    F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)
    F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)
    F.avg_pool2d(x, 2, 3, 1, ceil_mode=True, divisor_override=3)  # static
    F.avg_pool2d(F.pad(x, (1, 0, 1, 0)), 3, 2, 1, count_include_pad=False)
    F.avg_pool2d(F.pad(x, (2, 2, 2, 2)), 2)
    F.avg_pool1d(x[0], 4, 3, 2, ceil_mode=True)  # static
    F.avg_pool3d(x, 2, 2, 1, ceil_mode=True, count_include_pad=False)  # static
    F.adaptive_avg_pool2d(x, 1)
    F.adaptive_avg_pool2d(x, (3, 7))
    F.adaptive_avg_pool2d(x, (None, 20))
    F.adaptive_avg_pool1d(x[0], 4)
    F.adaptive_avg_pool3d(x, (1, 2, 3))
    F.adaptive_max_pool2d(x, (4, 5), return_indices=True)
    F.adaptive_max_pool2d(x, 1)
    """,
    IMAGES,
)

RESIZING = Family(
    {"x": "n 2 h w", "grid": "n 3 4 2"},
    """
    F.interpolate(x, scale_factor=2)
    F.interpolate(x, scale_factor=(1.7, 0.6))
    F.interpolate(x, scale_factor=(1.05, 2.04))
    F.interpolate(x, size=(5, 23))
    F.interpolate(x, size=(5, 23), mode="nearest-exact")
    F.interpolate(x, scale_factor=1.5, mode="nearest-exact")
    F.interpolate(x, scale_factor=2, mode="bilinear")
    F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)
    F.interpolate(x, scale_factor=(1.05, 0.6), mode="bilinear")
    F.interpolate(x, scale_factor=0.7, mode="bilinear", recompute_scale_factor=True)
    F.interpolate(x, size=(1, 9), mode="bilinear")
    F.interpolate(x, size=(1, 9), mode="bilinear", align_corners=True)
    F.interpolate(x[0], scale_factor=1.3, mode="linear")
    F.interpolate(x[0], size=5, mode="linear")
    F.interpolate(x[None], size=(3, 5, 20), mode="trilinear")
    F.interpolate(x, size=(3, 5), mode="area")
    F.grid_sample(x, grid, align_corners=False)  # wide
    F.grid_sample(x, grid, "nearest", "border", True)  # wide
    F.grid_sample(x, grid, "bilinear", "reflection", False)  # wide
    """,
    IMAGES,
)

SMOOTH_RESIZING = Family(
    {"x": "n 2 h w", "grid": "n 3 4 2"},
    """
    F.interpolate(x, size=(16, 5), mode="bicubic")
    F.interpolate(x, size=(16, 1), mode="bicubic", align_corners=True)
    F.interpolate(x, scale_factor=(1.05, 0.6), mode="bicubic")
    F.interpolate(x, size=(4, 5), mode="bilinear", antialias=True)
    F.interpolate(x, size=(12, 30), mode="bilinear", antialias=True)
    F.interpolate(x, size=(1, 9), mode="bilinear", antialias=True)
    F.interpolate(x, size=(4, 5), mode="bicubic", antialias=True)
    F.interpolate(x, size=(20, 9), mode="bicubic", antialias=True)
    F.interpolate(x, scale_factor=2, mode="bicubic", antialias=True)
    F.interpolate(x, scale_factor=(1.05, 0.6), mode="bicubic", antialias=True)
    F.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)
    F.interpolate(x, size=(4, 20), mode="bilinear", antialias=True, align_corners=True)
    F.grid_sample(x, grid, "bicubic", "zeros", False)  # wide
    F.grid_sample(x, grid, "bicubic", "border", True)  # wide
    F.grid_sample(x, grid, "bicubic", "reflection", False)  # wide
    F.affine_grid(grid[:, :, 0].mT, (x.shape[0], 1, 4, 5), align_corners=False)
    """,
    IMAGES,
)

CONVOLUTION = Family(
    {"x": "n 4 h w", "k": "4 2 3 2", "b": "4"},
    """
    F.conv2d(x, k, b, (2, 1), (1, 2), (1, 2), 2)
    F.conv2d(x, k, None, padding="same", groups=2)
    F.conv2d(x[0], k, b, padding="same", dilation=3, groups=2)
    F.conv2d(x, k, b, padding="valid", groups=2)
    F.conv2d(F.pad(x, (0, 1, 2, 0)), k, b, 2, 1, groups=2)
    F.conv2d(F.pad(x, (0, 1, 2, 0), value=1), k, b, groups=2)
    F.conv1d(x[:, :, 0], k[..., 0], b, 2, 3, groups=2)
    F.conv3d(x[:, None], k[:, None], b, padding=1)
    F.conv_transpose2d(x, k, b, (2, 3), (1, 0), (1, 2), 2)  # sums
    F.conv_transpose2d(x, k, None, 2, 2, 1, 1, 2)  # sums
    F.conv_transpose2d(x, k, None, 1, 0, 1, 1, 2)  # sums
    F.conv_transpose1d(x[0, :, 0], k[..., 0], b[:2], 4, 1, 2)  # sums
    F.unfold(x, (2, 3), (2, 1), 1, 2)
    F.fold(F.unfold(x, 3, padding=1, stride=2), x.shape[2:], 3, padding=1, stride=2)
    F.pixel_unshuffle(F.pixel_shuffle(x, 2) * 2, 2), F.channel_shuffle(x, 2)
    F.pad(x, (2, -1, -2, 3), value=3)
    F.pad(x, (2, 1, 0, 3), "reflect"), F.pad(x, (-2, 3, 1, -1), "reflect")
    F.pad(x, (20, 1, 0, 3), "replicate"), F.pad(x, (-2, 3, 1, -1, 1, 1), "replicate")
    F.pad(x, (2, 1, 0, 3), "circular"), F.pad(x[0], (-1, 2), "circular")
    """,
    IMAGES,
)

NORMALIZATION = Family(
    {"x": "n 4 h w", "k": "4", "b": "4"},
    """
    F.batch_norm(x, b, k.abs() + 1, k, b, eps=0.1)
    F.batch_norm(x[:, :, 0, 0], b, k.abs() + 1)
    F.batch_norm(x, b.float(), k.float().abs() + 1, k.float(), b.float())
    F.batch_norm(k[:0], b[:0], b[:0]), F.batch_norm(k[:0], None, None, training=True)
    F.batch_norm(x, None, None, k, b, training=True)
    u, v = b.clone(), k.abs(); F.batch_norm(x, u, v, k, None, True, 0.3), u, v
    F.layer_norm(x.movedim(1, -1), [4], k, b, 1e-3)
    F.layer_norm(x.movedim(1, -1), [4], None, b)
    F.layer_norm(x, x.shape[2:])
    F.layer_norm(x + 3, x.shape[2:])
    F.rms_norm(x.movedim(1, -1), [4], k, 1e-3)
    F.rms_norm(x.movedim(1, -1) / 100, [4])
    y = x.movedim(1, -1); y / (y.pow(2).mean(-1, keepdim=True) + 0.25).sqrt() * k
    y = x.mT - x.mT.mean(-1, True); y / (y.pow(2).mean(-1, True) + 0.25).sqrt() * x[0, 0, :, 0] + x[0, 1, :, 0]
    F.group_norm(x, 2, k, b), F.group_norm(x, 1)
    F.instance_norm(x, weight=k, bias=b)
    F.instance_norm(x, b, k.abs() + 1, k, b, False)
    F.normalize(x, dim=1), F.normalize(x, 1, -1)
    F.local_response_norm(x, 3)
    torch._weight_norm(x, k[None, :, None, None], 1)  # static
    """,
    IMAGES,
)

ATTENTION = Family(
    {"q": "n 4 l 8", "k": "n 4 s 8", "mask": "l s ?", "bias": "n 1 l s"},
    """
    F.scaled_dot_product_attention(q, k, k + 1)
    F.scaled_dot_product_attention(q, k, k[..., :3], is_causal=True, scale=0.2)
    F.scaled_dot_product_attention(q, k, k, mask)
    F.scaled_dot_product_attention(q, k, k, mask & mask[:, :1])
    F.scaled_dot_product_attention(q, k, k, bias.masked_fill(mask[:, :1], -inf))
    F.scaled_dot_product_attention(q, k, k, bias.masked_fill(mask, torch.finfo(q.dtype).min))
    F.scaled_dot_product_attention(q, k[:, :2], k[:, 2:], enable_gqa=True)
    F.scaled_dot_product_attention(q[0, 0], k[0, 0], k[0, 1])
    torch.einsum("bhld,bhsd->bhls", q, k), torch.einsum("...ld,...sd", q, k[:, :1])
    torch.einsum("bhld,bhsd,bxls->hb", q, k, bias), torch.einsum("bili->l", q[..., :4])
    torch.tensordot(q, k, ([0, 3], [0, 3]))
    torch.baddbmm(bias[0], q[0], k[0].mT, beta=2, alpha=3), q @ k[0, 0, 0], q[0, 0, 0] @ k.mT
    F.linear(q, k[0, 0], bias[0, 0, 0]), F.linear(q[0, 0], k[0, 0], bias[0, 0, 0])
    """,
    ({"n": 2, "l": 5, "s": 7}, {"n": 1, "l": 1, "s": 3}, {"n": 3, "l": 6, "s": 1}),
)

RECURRENT = Family(
    {"x": "3 n 4", "h": "4 n 2", "k": "8 4", "b": "8"},
    """
    torch.lstm(x, (h, -h), [k, k[:, :2], b, -b, -k, k[:, 2:], b, b] * 2, True, 2, 0.0, False, True, False)
    torch.lstm(x.transpose(0, 1), (h[:1], h[1:2]), [k, k[:, :2]], False, 1, 0.0, False, False, True)
    torch.lstm(x, (h[:1, :, :1], h[1:2]), [k, k[:, :1], b, b, k[:1, :2]], True, 1, 0.0, False, False, False)
    torch.gru(x, h[:2], [k[:6], k[2:, :2], b[:6], b[2:]] * 2, True, 1, 0.0, False, True, False)
    torch.rnn_tanh(x, h[:1], [k[:2], k[2:4, :2]], False, 1, 0.0, False, False, False)
    torch.rnn_relu(x, h[:2], [k[:2], k[2:4, :2], b[:2], b[2:4]] * 2, True, 1, 0.0, False, True, False)
    torch.lstm_cell(x[0], (h[0], h[1]), k, k[:, :2], b, b), torch.gru_cell(x[0], h[0], k[:6], k[2:, :2])
    """,
    ({"n": 5}, {"n": 1}),
)

INDEXING = Family(
    {"x": "n 4 m", "i": "3 < 4", "j": "2 1 < 4", "mask": "n 4 ?", "at": "n 3 m < 4"},
    """
    x[:, i], x[:, i - 4, j - 4], x[j * 0, :, i], x[..., None, j]
    x[mask], x[:, mask[0]], x.masked_select(mask[..., None]), mask.nonzero()
    x.gather(1, at), x.index_select(2, i), F.embedding(j, x[0])
    x.take_along_dim(at[:, :, :1], 1)  # static
    x.index_put((j * 0, i), x[0, 0], accumulate=True)
    y = x.clone(); y[:, torch.tensor([-1, 1])] = x[:, :2]; y
    y = x.clone(); y[torch.tensor([0]), :, torch.tensor([1, -1])] = x[0, :, 0]; y
    y = x.clone(); y[mask] = 1; y
    y = x.clone(); y[mask] = x[0, 0]; y
    x.scatter(1, at[:, :1], 1), x.scatter(1, at[:, :1], x), x.scatter_add(1, at, x)
    [x.scatter_reduce(1, at, x, how) for how in ("sum", "prod", "amax")]
    [x.scatter_reduce(1, at, x, how, include_self=False) for how in ("mean", "prod", "amin")]
    x.index_add(1, i, x[:, :3], alpha=2), x.index_fill(2, i, 1), x.masked_scatter(mask[..., None], x.flip(0))
    x[:, -3:9:2, :-2], x.flip(0, 2), x.roll((1, -9), (0, 2)), x.repeat(2, 1, 1, 2), x.unfold(2, 3, 2)
    x.repeat_interleave(2, 2), x[:, :3].repeat_interleave(i, 1), x.tril(1), x.triu(-1), x.diagonal(1, 1, 2)
    x.sort(dim=2, descending=True, stable=True), x.topk(2, 2, largest=False).values, F.one_hot(at, 4)
    """,
    ROWS,
)

REDUCTIONS = Family(
    {"x": "n 3 m"},
    """
    x.sum(), x.sum((0, -1), True), x.prod(1), x.cumsum(2), x.cumprod(1), x.sum(1, dtype=torch.float64)
    x.mean(), x.mean(-1), x.var(2), x.std((0, 2), correction=0), torch.var_mean(x, 1, keepdim=True)
    x.amax((0, 2)), x.amin(), x.max(1), x.min(2, True)
    x.argmax(), x.argmin(1)
    x.any(1), x.all(), x.count_nonzero(2), x.diff()
    x.logsumexp(2)
    x.softmax(0), x.log_softmax(-1), x.softmax(1, torch.float32)
    x.norm(), x.norm(1, 2), x.norm(inf, 0), x.norm(3, 1), F.cosine_similarity(x, x + 1), torch.cdist(x, x + 1)
    """,
    ROWS,
)

EMPTY = Family(
    {"x": "n 3", "k": "3 3", "mask": "n ?"},
    """
    y = x[mask & ~mask]; y.sum(0), y.sum(1), y.sum(), y.prod(0), y.mean(0), y.any(0), y.all(), y.cumsum(0), y.amax(1)
    y = x[mask & ~mask]; y @ k, y.T @ y, F.linear(y, k, k[0]), y.softmax(1), y.softmax(0), y.argmax(1)
    y = x[mask & ~mask]; y.flip(0), torch.cat([y, x]), y.reshape(-1), F.layer_norm(y, [3])
    y = x[mask & ~mask]; F.pad(y, (1, 1, 1, 1)), y[:, None].expand(-1, 2, 3), y.max(1)
    k[:1].expand(0, 3), k[0, 0].expand(0), x.repeat(0, 2), x[:, None].expand(2, -1, 0, 3), k[0].tile(0)
    (torch.ones(0, 3) * k[:1]).sin(), (x[:, :1] + torch.zeros(0)).sin(), k[:0].long() ** k[:0].long()
    y = x[:0]; y.sum(0), y.prod(0), y.mean(0), y.any(0), y.all(), y.amax(1), y.logsumexp(0), y.T @ y, y.softmax(1)
    """,
    ROWS,
)

_SPECIAL = torch.tensor([nan, -inf, inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 3, 100, -100])
SPECIAL_ELEMENTS = Family(
    {"x": _SPECIAL, "y": _SPECIAL[:, None]},
    """
    x.clamp(-1, 2), x.clamp(min=0), x.clamp(max=0), x.clamp(-inf, inf), x.clamp(2, 1)
    x.clamp(y, y + 1), x.clamp(nan, 1)
    x.maximum(y), x.minimum(y), x.fmax(y), x.sign(), x.nan_to_num(), x.isinf(), x.isfinite(), x.bool()
    x.relu(), F.relu6(x), F.leaky_relu(x), F.elu(x), F.selu(x), F.celu(x, 2), F.hardtanh(x), F.prelu(x[3:], x[7:8])
    x.sigmoid(), x.tanh(), x.erf(), F.hardsigmoid(x), F.hardswish(x), F.softplus(x), F.logsigmoid(x)
    F.silu(x), F.mish(x), F.gelu(x[3:]), F.gelu(x, approximate="tanh"), F.softshrink(x), F.threshold(x, 0.5, 2)
    x.exp(), x.expm1(), x.log(), x.log1p(), x.sqrt(), x.rsqrt(), x.reciprocal(), x.sin(), x.round(), x.trunc()
    x ** y, x ** 2, x ** 3, x ** -1, 2 ** x, x % y, x.fmod(y), x // y, x.atan2(y), x.logaddexp(y), x.copysign(y[1:])
    x <= y, x >= y, x != y, ~(x < y), x * 0, x + 0, x / 1, (1 / x) * y
    """,
)

_ROWS = torch.tensor([[nan, 1, 2, 0], [1, nan, inf, 0], [-inf] * 4, [inf] * 4, [1, -inf, 2, 0], [2, inf, 1, nan]])
SPECIAL_ROWS = Family(
    {"x": _ROWS},
    """
    x.amax(1), x.amin(1), x.amax(0), x[2].max(), x[3].min(), x[2:3].amax(0), x[2].repeat(9, 9).amax(0)
    x.max(1), x.min(1), x.argmax(), x.sum(1), x.cumsum(1), x.logsumexp(1), x.norm(inf, 1)
    x.softmax(1), x.log_softmax(1), x.softmax(0), aten._safe_softmax(x, 1)
    x.sort(stable=True), x.sort(descending=True, stable=True), x.topk(2).values
    F.max_pool1d(x[3:5], 2), F.max_pool2d(x[None, 3:5], (1, 2), return_indices=True)
    F.max_pool1d(x, 2, return_indices=True)[1], F.max_pool1d(x, 3, 2, 1, ceil_mode=True, return_indices=True)[1]
    F.adaptive_max_pool1d(x, 3, return_indices=True), F.avg_pool1d(x, 2), F.adaptive_avg_pool1d(x, 3)
    """,
)

_LARGE = torch.tensor([2**62 + 1, -(2**62) - 3, 2**53 + 1, 2**32 + 5, 2**31 + 1, 2**31 - 1, -(2**31) - 7, 3, -1, 7])
LARGE_INTEGERS = Family(
    {"x": _LARGE, "y": _LARGE[:, None]},
    """
    x.sum(), x[2:].sum(), (x + y).sum(0), (x + y).sum(1), x.cumsum(0), x[3:].prod(), (x + y).prod(0), x[None] @ y
    x.max(), x.min(), x[3:].max(), x[4:].max(), (x + y).amax(0), (x + y).amax(1), (x + y).amin(1), (x + y).argmax(1)
    x.maximum(y), x.minimum(y), x.clamp(0, 2**53 + 3), x.clamp(min=5), x.clamp(max=5), x.relu(), x.abs(), x.sign()
    x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), x * y, x ** 3, x >> 3, x << 5, x < y, x == y
    x.sort(), x.topk(3), x.int(), x.float(), x.to(torch.uint8), F.pad(x, (1, 1), value=2**53 + 1)
    """,
)

ELEMENTS = Family(
    {"x": "n m", "y": "m"},
    """
    x + y, x * y, x * 0.3, x + 2, x / 3, x == y, x > 0.5, torch.where(x > y, x, y), x.masked_fill(x > y, 1)
    x - y, 1 - x, -x, x.abs(), x.sign(), x ** 2, x // 3, x % 3, x.add(y, alpha=2)
    x.maximum(y), x.minimum(y), x.logical_xor(y), x.exp(), x.sigmoid(), torch.cat([x, x > 0]), x.double(), x.bool()
    x.relu(), (x * 2).relu().clamp(1, 5), x.clamp(1, 3), x.clamp(min=0.5), x.floor(), x.round()
    F.gelu(x), F.silu(x), F.hardswish(x), F.softplus(x, 2, 1), F.leaky_relu(x, 0.2), F.glu(x[:, :4]), x.lerp(y, 0.3)
    torch.arange(x.shape[1], dtype=x.dtype), torch.full_like(x, 1), x.new_ones(x.shape[0]) * x.shape[1]
    """,
    ROWS,
)

FLOAT8 = Family(
    {"x": torch.tensor([0.0, 0.3, -1.7, 447, 460, 500, 1e6, -inf, nan, 1e-3])},
    """
    x.to(torch.float8_e4m3fn).float()
    x.to(torch.float8_e5m2).float()
    x.to(torch.float8_e4m3fnuz).float(), x.to(torch.float8_e5m2fnuz).float()
    x.to(torch.float8_e5m2)[None, 1:].T.to(x.dtype) * 2
    """,
)

WRITES = Family(
    {"x": "n 4 m"},
    """
    y = x.clone(); y[:, 1:3] += 1; y[..., ::2] *= 2; y[0, -1] = 5; y
    y = x.clone(); v = y[:, 1]; y.mul_(2); v.add_(1); y, v
    y = x.clone(); y.transpose(0, 2)[1:].relu_(); y.permute(1, 2, 0)[0].zero_(); y
    y = x.clone(); y.view(-1)[1::3] = 0; y.flatten(1)[:, 2].fill_(3); y.unsqueeze(1).neg_(); y
    y = x.clone(); a, b = y.chunk(2, 1); a.copy_(b); b.add_(a); y.unbind(1)[2].mul_(3); y, a  # static
    y = x.clone(); y.diagonal(0, 1, 2).add_(1); y.narrow(2, 1, 2).sub_(1); y.mT[:, 0] = 2; y
    y = x.clone(); v = y.mT.reshape(-1); v.add_(1); u = y.contiguous(); u.add_(2); y, v
    y = x.clone(); v = y[:, :1].expand(-1, 3, -1); y.add_(1); v * 1
    y = x.clone(); y.to(y.dtype).add_(1); y.double().add_(1); y.detach().mul_(2); y
    y = x.clone(); v = y[:, 0]; y.transpose_(0, 1); v.add_(1); y[0].mul_(2); y, v
    y = x.clone(); v = y[:, 0]; v.unsqueeze_(0); v.add_(1); y.squeeze_(); y, v
    y = torch.zeros(x.shape, dtype=torch.float16); y[:, 1] = x[:, 0]; y += x; y[:, 2:].masked_fill_(x[:, :2] > 0, 1); y
    y = x.clone(); y[:, 0][x[:, 1] > 0] = 0; y[:, 1:].clamp_(0, 1); y[:, 3:1] = 7; y
    y = x.clone(); torch.add(x[:, 0], 1, out=y[:, 1]); y
    """,
    ROWS[:2],
)

CONTROL = Family(
    {"x": "n m", "y": "m"},
    """
    torch.cond(x.sum() > 0, lambda a: a.sin(), lambda a: a + y, (x,))
    torch.cond(x.sum() < 0, lambda a: (a.sum(0), a * 2), lambda a: (y * a.shape[0], a.clone()), (x,))
    torch.cond(x.shape[0] > 6, lambda a: a[:, :2].clone(), lambda a: a[:, -2:] * 2, (x,))
    torch.while_loop(lambda i, a: i < 3, lambda i, a: (i + 1, a * y), (torch.tensor(0), x))
    torch.while_loop(lambda a: a.sum() > 1e3, lambda a: (a / 2,), (x,))
    """,
    ROWS,
)

FUSIONS = Family(
    {"x": "n 16 h w"},
    """
    (x * 1000).half().to(x.dtype) - (x * 1000).floor()  # wide
    (x * 9).int().to(x.dtype), x.bool().to(x.dtype), (x * 900).long().to(torch.uint8).long()  # wide
    (x * 100).bfloat16().to(x.dtype) - (x * 100).floor()  # wide
    x.relu().clamp(-1, 2), x.relu().clamp(-3, -1), F.relu6(x.relu()), x.clamp(0, 1).relu()
    k = fixed(x, 16, 16, 3, 3) / 9; F.conv2d(x, k, padding=1) * fixed(x, 16, 1, 1) + fixed(x, 1, 16, 1, 1) + x
    k = fixed(x, 16, 1, 3, 3); F.hardswish(F.batch_norm(F.conv2d(x, k, groups=16), fixed(x, 16), fixed(x, 16).abs()))
    y = F.conv2d(x, fixed(x, 16, 16, 1, 1)); F.avg_pool2d(y, 3, 2, 1, True), F.max_pool2d(y, 3, 2, 1, 2, True)
    y = F.conv2d(x, fixed(x, 32, 16, 1, 1)); F.interpolate(y, scale_factor=(2, 3), mode="bilinear"), y.mean((2, 3))
    y = F.conv2d(x, fixed(x, 32, 16, 1, 1)); y + F.adaptive_avg_pool2d(y, 1), y * y[:, :1], y + y[:1]
    F.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), fixed(x, 2, 16, 3, 3))
    F.max_pool2d(F.pad(x, (1, 1, 1, 1)) + 0, 2), F.max_pool2d(F.pad(x, (1, 1, 1, 2)) / 1, 2)
    F.max_pool2d(F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).permute(0, 3, 1, 2), 2)
    F.max_pool1d(F.pad(x[0, :, :, :4], (1, 1)), 2), F.max_pool2d(F.pad(x[0], (1, 1, 1, 1)), 2)
    y = x.movedim(1, -1); y @ fixed(x, 16, 3) / 7 + fixed(x, 3), (y * 3) @ y.mT, 2 / (y @ fixed(x, 16, 3)).exp()
    y = x[:, :, 0, 0]; y @ fixed(x, 16, 3) + fixed(x, 1), y.T @ y + fixed(x, 16, 1), F.linear(y, y).T + 1
    y = x[:, :, 0, 0]; F.linear(y, fixed(x, 3, 16), fixed(x, 3)).relu(), F.silu(F.linear(y, fixed(x, 2, 16)))
    y = x[:, :, 0, 0]; F.relu(F.batch_norm(y @ fixed(x, 16, 3), fixed(x, 3), fixed(x, 3).abs()))
    y = x.flatten(2).mT; F.layer_norm(y + y[:1], [16], fixed(x, 16)), F.layer_norm(y + y.flip(0), [16], eps=0.3)
    y = x.flatten(2).mT; F.layer_norm(y + y.flip(0), y.shape[1:])
    y = x.flatten(2).mT; F.layer_norm(y + y[:, :1], [16], fixed(x, 16), fixed(x, 16))
    y = x[:, :, 0]; y / (y.pow(2).mean(1, True) + 0.25).sqrt() * fixed(x, 16, 1)
    y = x[:, :4, :4, :4]; y / (y.pow(2).mean(-1, True) + 0.25).sqrt() * fixed(x, 4, 1)
    y = x[:, :4, :4, :4]; y / (y.pow(2).mean(-1, True) + fixed(x, 4).abs()).sqrt() * fixed(x, 4)
    y = x[:, :4, :4, :4]; y / (y.pow(4).mean(-1, True) + 0.1).sqrt() * fixed(x, 4)
    y = x[:, :4, :4, :4]; y / (y.pow(2).mean(1, True) + 0.1).sqrt() * fixed(x, 4)
    y = x - x.mean(1, True); y / (y.pow(2).mean(1, True) + 1e-6).sqrt() * fixed(x, 16, 1, 1) + fixed(x, 16, 1, 1)
    y = x - x.mean((2, 3), True); y / (y.pow(2).mean((2, 3), True) + 0.1).sqrt() * fixed(x, 16, 1, 1) + 1
    y = x - x.mean(-1, True); y / (y.pow(2).mean(-1, True) + 0.1).sqrt() * fixed(x, 1) + fixed(x, 1)
    F.rms_norm(x[..., :4, :4], [4, 4], fixed(x, 4, 4), 0.1), F.rms_norm(x[..., :4, :4], [4, 4], None, 0.1) * fixed(x, 4)
    F.rms_norm(x[..., :4], [4], None, 0.1) * x[..., :4], F.rms_norm(x[:, :1, :, :4], [4], None, 0.1) * x[..., :4]
    x * (1.702 * x).sigmoid(), x * 0.5 * (1 + (x / 1.4142135).erf()), F.gelu(x[..., :4] + fixed(x, 4))
    torch.where(~(x > 0), x, -x), x + torch.zeros(2, 1, 1, 1, 1), 1 / x.exp() * x[0], x[:, :3].unbind(1)
    x.flatten(2).mT.reshape(x.shape[0], x.shape[2], -1).flatten(), x.permute(0, 2, 3, 1).argmax(1).mT
    """,
    IMAGES,
)

SIZES = Family(
    {"x": "n m", "y": "m"},
    """
    n, m = x.shape; x * n, x / m, x * m**-0.5, x + (m - 20) // 3, x + (m - 20) % 3, x * (n / m), x + torch.sym_max(n, 6)
    n, m = x.shape; torch.arange(n, 3 * m + n, 2), torch.arange(m, 0, -1), torch.arange(0, m, 0.5), torch.full((m,), n)
    n, m = x.shape; torch.eye(n, m), torch.ones(n, m).triu(m - n), torch.scalar_tensor(n)
    n, m = x.shape; F.pad(x, (0, -m % 4)), F.pad(x[None], (m // 2, 1), "reflect"), x.roll(m // 2, 1), x.repeat(n, 2)
    n, m = x.shape; x[:, m // 2 :], x[:, : m - 2 : 2], x[n - 1], x.split([2, m - 2], 1), x.narrow(1, m - 3, 2)
    n, m = x.shape; x.topk(m // 2), x.view(m, n), x.T.reshape(-1), y.expand(n, -1), y.diag(), x.cumprod(1)
    n, m = x.shape; F.interpolate(y[None, None], size=n + 3), F.adaptive_avg_pool2d(x[None], (1, m // 2))
    n, m = x.shape; F.interpolate(x[None, None], size=(2 * n, m // 2), mode="bilinear")
    k = (y > 0).sum().item(); torch._check(k >= 0); torch.arange(k), x.new_ones(k, 2), x * k, y[y > 0].sum()
    torch.bucketize(x, y.sort().values), torch.isin(x.round(), y.round()), x.as_strided((2, 2), (1, 2), 1)
    """,
    ROWS,
)
