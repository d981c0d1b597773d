"""Changes a loaded archive's weights, for a checkpoint's, for B's quantised ones, or by a little noise."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

LEAST_HALF = 2.0**-24


def unpacked(packed: torch.Tensor, bits: int, shape: tuple[int, int], is_transposed: bool) -> torch.Tensor:
    """Rows may end in padding. Two numbers of 4 bits share a byte, the first in its low half."""
    numbers = packed.flatten().view(torch.uint8)
    if bits == 4:
        numbers = torch.stack([numbers & 15, numbers >> 4], 1).flatten()
    rows, length = shape[::-1] if is_transposed else shape
    pitch = length if len(numbers) - rows * length < 2 else len(numbers) // rows
    numbers = numbers[: rows * pitch].view(rows, pitch)[:, :length]
    return numbers.T if is_transposed else numbers


def dequantized(change: dict[str, Any], part: Callable[[str], torch.Tensor]) -> torch.Tensor:
    (rows, length), bits, is_transposed = change["sizes"], change["bits"], change["is_transposed"]
    block, middle = change["block"] or length, 1 << (bits - 1)
    blocks = -(-length // block)
    codes = unpacked(part("codes"), bits, (rows, length), is_transposed)
    codes = codes ^ middle if change["is_signed"] else codes
    scales = part("scales").float()
    scales = scales.view(blocks, rows).T if is_transposed else scales.view(rows, blocks)
    zeros = unpacked(part("zeros"), bits, (rows, blocks), is_transposed) if "zeros" in change else torch.tensor(middle)
    zeros, scales = (x.expand(rows, blocks).repeat_interleave(block, 1)[:, :length] for x in (zeros, scales))
    return (codes.float() - zeros) * scales


def check_rounding(change: dict[str, Any], exact: torch.Tensor, rounded: torch.Tensor) -> None:
    """No row may be further off than if each number were half a step off, on a grid that spans its block."""
    rows, length = exact.shape
    block, steps = change["block"] or length, (1 << change["bits"]) - 2
    largest = torch.nn.functional.pad(exact.abs(), (0, -length % block)).view(rows, -1, block).amax(2)
    allowed = (largest.double() / steps + steps * LEAST_HALF).norm(dim=1) * block**0.5
    wrong = ~((rounded - exact).double().norm(dim=1) <= allowed)
    if wrong.any():
        raise ValueError(f"`{change['key']}` is off by more than rounding in {int(wrong.sum())} of {rows} rows")


def change_weight(weight: Callable[[str], torch.Tensor], change: dict[str, Any], parts: Mapping[str, Any]) -> None:
    if "values" in change:
        weight(change["key"]).data = parts["values"]
        return
    whole = weight(change["key"]).data.contiguous()
    matrix = whole.as_strided(change["sizes"], change["strides"], whole.storage_offset() + change["offset"])
    rounded = dequantized(change, parts.__getitem__)
    check_rounding(change, matrix.float(), rounded)
    matrix.copy_(rounded)
    for key in change["tied"]:
        weight(key).data = whole


class TiesInOrder(torch.overrides.TorchFunctionMode):
    """PyTorch leaves the order of equal elements open. This takes the one that ONNX prescribes."""

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        aten, kwargs = torch.ops.aten, kwargs or {}
        if function not in (aten.topk.default, aten.sort.default, aten.argsort.default) or not args[0].dim():
            return function(*args, **kwargs)
        given = dict(zip((argument.name for argument in function._schema.arguments), args, strict=False)) | kwargs
        axis, is_descending = given.get("dim", -1), given.get("descending", given.get("largest", "k" in given))
        both = args[0].sort(stable=True, dim=axis, descending=is_descending)
        results = tuple(x.narrow(axis, 0, given.get("k", x.shape[axis])).contiguous() for x in both)
        return results[1] if function == aten.argsort.default else results


@contextmanager
def shaken(tensors: list[torch.Tensor], grain: float, seed: int) -> Iterator[None]:
    """Each real number is off by about `grain` of its size, and ties may fall another way."""
    random = torch.Generator().manual_seed(seed)
    moved = {id(x): (x, x.data) for x in tensors if grain and type(x.data) is torch.Tensor and x.is_floating_point()}
    try:
        for x, exact in moved.values():
            wide = exact if exact.dtype == torch.float64 else exact.float()
            x.data = wide.addcmul(wide, 4 * torch.rand(x.shape, generator=random) - 2, value=grain).to(x.dtype)
        with TiesInOrder() if grain else nullcontext():
            yield
    finally:
        for x, exact in moved.values():
            x.data = exact
