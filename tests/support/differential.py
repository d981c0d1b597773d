"""Compares many small expressions with PyTorch at once, as the outputs of one exported module."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import support
import torch

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 3e-2, torch.float32: 3e-5, torch.float64: 1e-5}
NAMES = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten, "inf": torch.inf, "nan": torch.nan}
NAMES |= {"special": torch.special, "linalg": torch.linalg}
DROPPED = set(Path(__file__).with_name("dropped_lines.tsv").read_text().splitlines())

Inputs = dict[str, torch.Tensor]
Tolerances = Mapping[torch.dtype, float]


@dataclasses.dataclass(frozen=True)
class Family:
    """Lines of Python over named inputs. A line is an expression, or statements and then one, between semicolons.

    An input is a tensor, or sizes such as "n 4 h" for seeded random numbers. A letter takes its value from each of
    `sizes` in turn; the first is the example. "n 4 < 3" gives indices below 3, and "n 4 ?" a mask.
    """

    inputs: Mapping[str, str | torch.Tensor]
    text: str
    sizes: Sequence[Mapping[str, int]] = ({},)

    def make_inputs(self, sizes: Mapping[str, int], dtype: torch.dtype) -> Inputs:
        torch.manual_seed(0)
        return {
            name: _random(form, sizes, dtype) if isinstance(form, str) else _given(form, dtype)
            for name, form in self.inputs.items()
        }

    def dynamic_shapes(self) -> dict[str, Any]:
        return {
            name: {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(form.split()) if size.isalpha()}
            if isinstance(form, str)
            else None
            for name, form in self.inputs.items()
        }


def _given(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.to(dtype if tensor.is_floating_point() else tensor.dtype, copy=True)


def _random(form: str, sizes: Mapping[str, int], dtype: torch.dtype) -> torch.Tensor:
    axes, _, bound = form.rstrip("?").partition("<")
    shape = [sizes[size] if size.isalpha() else int(size) for size in axes.split()]
    if bound:
        return torch.randint(int(bound), shape)
    if form.endswith("?") or dtype == torch.bool:
        return torch.rand(shape) < 0.5
    if dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.randn(shape).to(dtype) if dtype.is_floating_point else torch.randint(-9, 10, shape).to(dtype)


def _fixed(like: torch.Tensor, *sizes: int) -> torch.Tensor:
    """A constant of the program: ONNX Runtime fuses more where it knows an operand."""
    return torch.tensor([math.sin(i * i + 1) for i in range(math.prod(sizes))], dtype=like.dtype).view(sizes)


def _evaluate(line: str, inputs: Inputs) -> list[torch.Tensor]:
    statements, _, expression = line.rpartition(";")
    names = NAMES | inputs | {"fixed": _fixed}
    exec(statements, names)
    return list(torch.utils._pytree.tree_leaves(eval(expression.strip(), names)))


def _expected(line: str, inputs: Inputs, dtype: torch.dtype) -> list[torch.Tensor]:
    """On some processors, PyTorch rounds each partial sum of a "sums" line to a half float. Ours rounds once."""
    if dtype.itemsize > 2 or not dtype.is_floating_point or not line.endswith("# sums"):
        return _evaluate(line, inputs)
    widened = {name: _given(value, torch.float64) for name, value in inputs.items()}
    return [result.to(dtype) for result in _evaluate(line, widened)]


def _runs(line: str, inputs: Inputs) -> bool:
    try:
        _evaluate(line, inputs)
    except (RuntimeError, TypeError, IndexError, ValueError):
        return False
    return True


class _Lines(torch.nn.Module):
    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__()
        self.lines = lines

    def forward(self, inputs: Inputs) -> list[torch.Tensor]:
        return [result for line in self.lines for result in _evaluate(line, inputs)]


def _difference(ours: torch.Tensor, theirs: torch.Tensor, dtype: torch.dtype, tolerances: Tolerances) -> str:
    tolerance = max(tolerances[theirs.dtype], tolerances.get(dtype, 0)) if theirs.is_floating_point() else 0
    finite = theirs.double().nan_to_num(0, 0, 0).abs().flatten()
    scale = max(finite.median().item(), 1) if finite.numel() else 1
    try:
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    return ""


@dataclasses.dataclass(frozen=True)
class Trial:
    """One family in one form."""

    family: Family
    dtype: torch.dtype = torch.float32
    is_dynamic: bool = False
    is_decomposed: bool = False
    opsets: Sequence[int] = ()  # without any, the default one
    tolerances: Tolerances = dataclasses.field(default_factory=TOLERANCES.copy)

    def lines(self) -> list[str]:
        """Tracing freezes sizes in a "static" one, and half floats spoil a "wide" one. All others must run in PyTorch,
        except those that dropped_lines.tsv names for the dtype, which must not."""
        lines = [line.strip() for line in self.family.text.strip().splitlines()]
        lines = [line for line in lines if not (self.is_dynamic and line.endswith("# static"))]
        lines = [line for line in lines if not (self.dtype.itemsize < 4 and line.endswith("# wide"))]
        example = self.family.make_inputs(self.family.sizes[0], self.dtype)
        dropped = [line for line in lines if self.dtype != torch.float32 and not _runs(line, example)]
        pinned = [line for line in lines if f"{self.dtype}\t{line}" in DROPPED]
        assert dropped == pinned, f"PyTorch cannot run {len(dropped)} lines, and {len(pinned)} are pinned: {dropped}"
        return [line for line in lines if line not in dropped]

    def save(self, lines: Sequence[str]) -> Path:
        example = self.family.make_inputs(self.family.sizes[0], self.dtype)
        shapes = (self.family.dynamic_shapes(),) if self.is_dynamic else None
        return support.save(_Lines(lines), (example,), dynamic_shapes=shapes, core_aten=self.is_decomposed)

    def faults(self, lines: Sequence[str]) -> Iterator[str]:
        """Each line that ONNX Runtime answers otherwise than PyTorch, and how."""
        archive = self.save(lines)
        for flags in [("--opset", opset) for opset in self.opsets] or [()]:
            yield from (f"{fault} {flags or ''}" for fault in self._compare(support.convert(archive, *flags), lines))

    def _compare(self, exported: support.Exported, lines: Sequence[str]) -> Iterator[str]:
        for sizes in self.family.sizes if self.is_dynamic else self.family.sizes[:1]:
            inputs = self.family.make_inputs(sizes, self.dtype)
            results = iter(exported.run(inputs))
            for line in lines:
                for index, expected in enumerate(_expected(line, inputs, self.dtype)):
                    if difference := _difference(
                        next(results), support.as_pairs(expected), self.dtype, self.tolerances
                    ):
                        yield f"{line} [{index}] at {sizes}: {difference}"

    def check(self) -> None:
        faults = list(self.faults(self.lines()))
        assert not faults, "\n".join(faults)
