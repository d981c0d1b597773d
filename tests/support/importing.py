"""Builds ONNX models, imports them with the command, and compares what PyTorch loads with ONNX Runtime.

Wherever a model is wanted, a ModelProto, a path or ONNX's text syntax will do. A feed is a sequence with a tensor
for each input. Files go below the current folder, which is the test's own.
"""

import functools
import json
import operator
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import onnx
import onnxruntime
import support
import sympy
import torch
from torch.utils._pytree import tree_leaves

OPSET = 18
IR_VERSION = 10


def value(name, shape=None, dtype=torch.float32):
    """An input or an output. A size is a number, a name, or None; a shape of None leaves the rank open."""
    return onnx.helper.make_tensor_value_info(name, support.ONNX_TYPES[dtype], shape)


def proto(name, tensor):
    data = tensor.detach().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes() if tensor.numel() else b""
    return onnx.TensorProto(name=name, data_type=support.ONNX_TYPES[tensor.dtype], dims=tensor.shape, raw_data=data)


def node(operator, inputs, outputs, **attributes):
    """Names come as a list, or in one string between spaces."""
    inputs, outputs = (names.split() if isinstance(names, str) else names for names in (inputs, outputs))
    attributes = {key: proto("", x) if isinstance(x, torch.Tensor) else x for key, x in attributes.items()}
    return onnx.helper.make_node(operator, inputs, outputs, **attributes)


def graph(nodes, inputs, outputs, initializers=None):
    """An output may be a bare name, which leaves its type open. `initializers` maps names to tensors."""
    outputs = [onnx.ValueInfoProto(name=output) if isinstance(output, str) else output for output in outputs]
    tensors = [proto(name, tensor) for name, tensor in (initializers or {}).items()]
    return onnx.helper.make_graph(nodes, "graph", inputs, outputs, tensors)


def model(nodes, inputs, outputs, initializers=None, opset=OPSET):
    whole = graph(nodes, inputs, outputs, initializers)
    return onnx.helper.make_model(whole, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=IR_VERSION)


def parse(text, initializers=None, opset=OPSET):
    """A model in ONNX's text syntax, where the header in angle brackets may be left out."""
    header = "" if text.lstrip().startswith("<") else f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}]>'
    parsed = onnx.parser.parse_model(header + text)
    parsed.graph.initializer.extend(proto(name, tensor) for name, tensor in (initializers or {}).items())
    return parsed


def saved(source):
    """The path of a model; one that has no file yet becomes model.onnx in a new folder."""
    if isinstance(source, Path):
        return source
    path = Path(tempfile.mkdtemp(dir=Path.cwd())) / "model.onnx"
    path.write_bytes((parse(source) if isinstance(source, str) else source).SerializeToString())
    return path


def reference(source):
    """ONNX Runtime, unoptimised, as a function from a feed to the list of outputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(saved(source), options, ["CPUExecutionProvider"])

    def run(feed):
        pairs = zip(session.get_inputs(), feed, strict=True)
        values = {port.name: support.to_runtime(tensor.contiguous().clone()) for port, tensor in pairs}
        return [support.from_runtime(result) for result in session.run_with_ort_values(None, values)]

    return run


class _TypeCheck(torch.fx.Interpreter):
    """Runs a graph, and compares each result with what the archive recorded for it."""

    def __init__(self, module, ranges):
        super().__init__(module)
        self.ranges = ranges
        self.symbols = {}
        self.pending = []

    def run_node(self, n):
        result = super().run_node(n)
        if n.op in ("placeholder", "call_function") and n.meta.get("val") is not None:
            self.compare(f"{n.name} = {n.target}", n.meta["val"], result)
        return result

    def compare(self, label, recorded, actual):
        if isinstance(recorded, torch.Tensor):
            assert (recorded.dtype, recorded.dim()) == (actual.dtype, actual.dim()), f"{label}: {recorded} is recorded"
            self.compare(label, tuple(recorded.shape), tuple(actual.shape))
        elif isinstance(recorded, (list, tuple)):
            for pair in zip(recorded, actual, strict=True):
                self.compare(label, *pair)
        elif isinstance(recorded, torch.SymInt):
            expression = recorded.node._expr
            if expression.is_Symbol:
                self.symbols.setdefault(expression, actual)
            self.pending.append((label, expression, actual))
        elif isinstance(recorded, int):
            assert recorded == actual, f"{label}: {recorded} is recorded for {actual}"

    def finish(self):
        for label, expression, actual in self.pending:
            size = expression.xreplace({symbol: sympy.Integer(n) for symbol, n in self.symbols.items()})
            assert size.free_symbols or size == actual, f"{label}: {expression} is recorded for {actual}"
        for symbol, size in self.symbols.items():
            assert symbol in self.ranges, f"{symbol} has no range"
            assert size <= self.ranges[symbol].upper, f"{symbol} is {size}"
            assert max(size, 2) >= self.ranges[symbol].lower, f"{symbol} is {size}"


@dataclass
class Imported:
    source: Path
    path: Path
    warnings: str

    @functools.cached_property
    def program(self):
        return torch.export.load(self.path)

    @functools.cached_property
    def module(self):
        return self.program.module()

    @property
    def operators(self):
        """The ATen operators of the main graph in order, as in "add.Tensor"."""
        targets = (str(n.target) for n in self.program.graph.nodes if n.op == "call_function")
        return [target.removeprefix("aten.") for target in targets if target.startswith("aten.")]

    def run(self, *args, **kwargs):
        """All the results, as a flat list."""
        with torch.no_grad():
            return tree_leaves(self.module(*support.cloned(args), **support.cloned(kwargs)))

    def check_types(self, *args, **kwargs):
        """Every dtype, size and range that the main graph records must hold in a real run."""
        check = _TypeCheck(self.program.graph_module, self.program.range_constraints)
        stored = {**self.program.state_dict, **self.program.constants}
        weights = [stored[spec.target] for spec in self.program.graph_signature.input_specs if spec.target]
        with torch.no_grad():
            check.run(*support.cloned(weights + tree_leaves((args, kwargs))), enable_io_processing=False)
        check.finish()


def _check_argument_names(record):
    """PyTorch's loader drops an argument that the operator does not have."""
    if str(record.get("target")).startswith("torch.ops.aten."):
        schema = operator.attrgetter(record["target"].removeprefix("torch."))(torch)._schema
        assert {given["name"] for given in record["inputs"]} <= {known.name for known in schema.arguments}, record
    return record


def convert(source, *flags):
    """Imports a model, which must succeed."""
    source = saved(source)
    path = Path(tempfile.mkdtemp(dir=Path.cwd())) / "model.pt2"
    done = support.command("import", source, "-o", path, *flags)
    assert done.returncode == 0, done.stderr
    assert not done.stdout
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("model/models/model.json"), object_hook=_check_argument_names)
    return Imported(source, path, done.stderr)


def failure(status, source, *flags):
    """Imports a model, which must end in `status` and leave no new file. Returns the message."""
    source = saved(source)
    before = set(source.parent.iterdir())
    done = support.command("import", source, "-o", source.parent / "failed.pt2", *flags)
    assert done.returncode == status, done.stderr
    assert set(source.parent.iterdir()) == before
    assert not done.stdout
    return done.stderr


def refusal(source, *flags):
    return failure(support.UNSUPPORTED, source, *flags)


def assert_same_answers(source, feeds, *flags, tolerance=None):
    """Imports, then compares with ONNX Runtime on each feed, and checks the recorded types there."""
    imported = convert(source, *flags)
    expected = reference(imported.source)
    for feed in feeds:
        support.assert_close(imported.run(*feed), expected(feed), tolerance)
        imported.check_types(*feed)
    return imported
