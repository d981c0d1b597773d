"""A model as one line of Python, over named inputs and parameters."""

import math
import re

import support
import torch
import torch.ao.quantization.fx._decomposed  # registers the operators
from torch.export import Dim

NAMES = {"torch": torch, "F": torch.nn.functional, "Q": torch.ops.quantized_decomposed, "math": math, "inf": math.inf}


class Snippet(torch.nn.Module):
    """`declared` is like "x: n 4; W: 4 4; i: 3 < 4". A capital name is a parameter, and the others are inputs.

    A letter is a dynamic size, "< 4" gives integers below 4, and "+" positive numbers. `text` is statements and then an
    expression, between semicolons.
    """

    def __init__(self, declared, text, dtype=torch.float32):
        super().__init__()
        self.text, self.dtype = text, dtype
        forms = dict(item.strip().split(":") for item in declared.split(";"))
        self.inputs = {name: form for name, form in forms.items() if name.islower()}
        for name in forms:
            if name not in self.inputs:
                self.register_parameter(name, torch.nn.Parameter(self.draw(forms[name], 0), requires_grad=False))

    def draw(self, form, size):
        axes, _, bound = form.rstrip("+").partition("<")
        shape = [size + "nm".index(axis) if axis.isalpha() else int(axis) for axis in axes.split()]
        if bound:
            return torch.randint(int(bound), shape)
        return (torch.rand(shape) + 0.5 if form.endswith("+") else torch.randn(shape)).to(self.dtype)

    def example(self, size=3):
        return tuple(self.draw(form, size) for form in self.inputs.values())

    def forward(self, *inputs):
        statements, _, expression = self.text.rpartition(";")
        names = NAMES | dict(self.named_parameters()) | dict(zip(self.inputs, inputs, strict=True))
        exec(statements, names)
        return eval(expression.strip(), names)

    def save(self, **options):
        dims = {"n": Dim("n", max=99), "m": Dim("m", max=99)}
        shapes = tuple(
            {axis: dims[size] for axis, size in enumerate(re.sub("[<+].*", "", form).split()) if size in dims}
            for form in self.inputs.values()
        )
        return support.save(self, self.example(), dynamic_shapes=(shapes,), **options)

    def checked(self, *flags, **options):
        """Exports, and compares with PyTorch at two sizes."""
        exported = support.convert(self.save(**options), *flags)
        for size in (3, 5):
            support.assert_agrees(exported, self, self.example(size))
        return exported
