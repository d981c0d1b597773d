"""Single nodes of the standard domain or of ONNX Runtime's own, many to a model."""

import importing
import onnx
import pytest
import support
import torch

DOMAIN = "com.microsoft"


def first_then_full(first, *others):
    """Parameters of a test, of which only the first runs by default."""
    return [first, *(pytest.param(other, marks=pytest.mark.full) for other in others)]


class Stored:
    """Marks an operand as an initializer. With an ONNX type of 2 or 4 bits, the tensor holds its numbers."""

    def __init__(self, tensor, packed_as=None):
        self.tensor, self.packed_as = torch.as_tensor(tensor), packed_as

    def proto(self, name):
        if not self.packed_as:
            return importing.proto(name, self.tensor)
        numbers = self.tensor.numpy().astype(onnx.helper.tensor_dtype_to_np_dtype(self.packed_as))
        return onnx.numpy_helper.from_array(numbers, name)


class Sheet:
    """A model that grows by a node at a time. Results that no later node takes are its outputs."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes, self.inputs, self.makers, self.initializers, self.unused = [], [], [], [], []

    def input(self, shape, make=None, dtype=torch.float32):
        """A size is a number or a name. `make` gives the tensor, from its shape and the named sizes."""
        self.inputs.append(importing.value(f"x{len(self.inputs)}", shape, dtype))
        self.makers.append((shape, make or (lambda sizes, _: draw(sizes, dtype))))
        return self.inputs[-1].name

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            self.unused = [name for name in self.unused if name != operand]
            return operand or ""
        stored = operand if isinstance(operand, Stored) else Stored(operand)
        self.initializers.append(stored.proto(f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def add(self, operator, *operands, outputs=(0,), **attributes):
        """An operator that starts with a dot is ONNX Runtime's. `outputs` are the positions of the wanted results."""
        stem = f"{operator.lstrip('.')}{len(self.nodes)}"
        names = [f"{stem}_{i}" if i in outputs else "" for i in range(max(outputs) + 1)]
        self.nodes.append(importing.node(operator.lstrip("."), [*map(self._name, operands)], names, **attributes))
        self.nodes[-1].domain = DOMAIN if operator.startswith(".") else ""
        self.unused += filter(None, names)
        return names[0] if len(names) == 1 else names

    def model(self):
        model = importing.model(self.nodes, self.inputs, self.unused, opset=self.opset)
        model.graph.initializer.extend(self.initializers)
        model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
        return model

    def feed(self, **sizes):
        return [make([sizes.get(size, size) for size in shape], sizes) for shape, make in self.makers]

    def check(self, *settings, tolerance=None, steps=0):
        """Compares with ONNX Runtime for each dict of named sizes. A few integers may be off by `steps`."""
        imported = importing.convert(self.model())
        reference = importing.reference(imported.source)
        faults = []
        for sizes in settings or [{}]:
            feed = self.feed(**sizes)
            for name, got, want in zip(self.unused, imported.run(*feed), reference(feed), strict=True):
                if fault := difference(got, want, tolerance, steps):
                    faults.append(f"{name} at {sizes}: {fault}")
            imported.check_types(*feed)
        assert not faults, "\n".join(faults)
        return imported


def difference(got, want, tolerance=None, steps=0):
    """None if the two agree."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype} {list(got.shape)} in place of {want.dtype} {list(want.shape)}"
    if want.is_floating_point():
        bound = tolerance if tolerance is not None else support.TOLERANCES.get(want.dtype, 1e-4)
        wrong = ~torch.isclose(got, want, rtol=bound, atol=bound, equal_nan=True)
    else:
        gaps = (got.long() - want.long()).abs()
        wrong = gaps > (steps if gaps.count_nonzero() <= 1 + want.numel() // 100 else 0)
    if not wrong.any():
        return None
    first = tuple(wrong.nonzero()[0].tolist())
    return f"{int(wrong.sum())} of {want.numel()} differ, as {got[first].item()} for {want[first].item()} at {first}"


def draw(shape, dtype):
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    if dtype == torch.bool:
        return torch.rand(shape) < 0.5
    return torch.randint(torch.iinfo(dtype).min, torch.iinfo(dtype).max + 1, shape).to(dtype)
