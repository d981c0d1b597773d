"""Saves programs with PyTorch, converts them with the command, and runs the results in ONNX Runtime.

Wherever a module is wanted, a plain function does too. Files go below the current folder, which is the test's own.
"""

import copy
import ctypes
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import onnxruntime
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

ROOT = Path(__file__).resolve().parents[2]
TOOL = Path(os.environ.get("PT2BRIDGE_TOOL", ROOT / "build/pt2bridge")).resolve()
DIFFERENT, USAGE, UNSUPPORTED, INVALID, SYSTEM = 1, 2, 3, 4, 5
DTYPES = {
    onnx.TensorProto.BOOL: torch.bool,
    onnx.TensorProto.UINT8: torch.uint8,
    onnx.TensorProto.UINT16: torch.uint16,
    onnx.TensorProto.UINT32: torch.uint32,
    onnx.TensorProto.UINT64: torch.uint64,
    onnx.TensorProto.INT8: torch.int8,
    onnx.TensorProto.INT16: torch.int16,
    onnx.TensorProto.INT32: torch.int32,
    onnx.TensorProto.INT64: torch.int64,
    onnx.TensorProto.FLOAT8E4M3FN: torch.float8_e4m3fn,
    onnx.TensorProto.FLOAT8E5M2: torch.float8_e5m2,
    onnx.TensorProto.FLOAT16: torch.float16,
    onnx.TensorProto.BFLOAT16: torch.bfloat16,
    onnx.TensorProto.FLOAT: torch.float32,
    onnx.TensorProto.DOUBLE: torch.float64,
    onnx.TensorProto.COMPLEX64: torch.complex64,
}
ONNX_TYPES = {dtype: number for number, dtype in DTYPES.items()}
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2}


class Function(torch.nn.Module):
    """Its `dynamic_shapes` are a tuple with an item for each argument; `save` does the nesting."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def flat(function):
    """The function with a list of its results, since PyTorch cannot save the named tuples of its own operators."""
    return lambda *args: tree_leaves(function(*args))


def cloned(tree):
    return tree_map_only(torch.Tensor, torch.clone, tree)


def save(module, inputs, *, kwargs=None, dynamic_shapes=None, core_aten=False):
    """Returns the path of model.pt2 in a new folder."""
    if not isinstance(module, torch.nn.Module):
        module = Function(module)
        dynamic_shapes = dynamic_shapes and (tuple(dynamic_shapes),)
    program = torch.export.export(module, cloned(tuple(inputs)), cloned(kwargs), dynamic_shapes=dynamic_shapes)
    archive = Path(tempfile.mkdtemp(dir=Path.cwd())) / "model.pt2"
    torch.export.save(program.run_decompositions() if core_aten else program, archive)
    return archive


def command(*words, **options):
    """Runs the command. Any end but a documented exit code, a sanitizer's or the IR checker's too, fails the test."""
    done = subprocess.run(
        [TOOL, *map(str, words)], capture_output=True, text=True, errors="replace", timeout=300, check=False, **options
    )
    is_difference = done.returncode == DIFFERENT and done.stdout and "Sanitizer" not in done.stderr
    assert is_difference or done.returncode in (0, USAGE, UNSUPPORTED, INVALID, SYSTEM), done.stderr
    assert "the IR is broken" not in done.stderr, done.stderr
    assert "internal error" not in done.stderr, done.stderr
    return done


def from_bytes(data, dtype, shape):
    flat = torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.reshape(tuple(shape))


def to_tensor(proto):
    return from_bytes(onnx.numpy_helper.to_array(proto).tobytes(), DTYPES[proto.data_type], proto.dims)


def to_runtime(tensor):
    if tensor.dtype == torch.bfloat16:  # NumPy has none
        bits = tensor.view(torch.uint16).numpy()
        return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, ONNX_TYPES[tensor.dtype])
    return onnxruntime.OrtValue.ortvalue_from_numpy(tensor.numpy())


def from_runtime(value):
    size = value.tensor_size_in_bytes()
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return from_bytes(data, DTYPES[value.element_type()], value.shape())


def as_pairs(tensor):
    """A complex tensor as a model's inputs and outputs hold it."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor.resolve_neg()


def _boxed(leaf):
    return as_pairs(torch.as_tensor(leaf).detach())


@dataclass
class Exported:
    path: Path
    model: onnx.ModelProto
    warnings: str
    level: onnxruntime.GraphOptimizationLevel = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL

    @property
    def metadata(self):
        return json.loads({entry.key: entry.value for entry in self.model.metadata_props}["pt2bridge"])

    @property
    def initializers(self):
        return {proto.name: to_tensor(proto) for proto in self.model.graph.initializer}

    @property
    def constants(self):
        nodes = (node for node in self.model.graph.node if node.op_type == "Constant")
        return {node.output[0]: to_tensor(node.attribute[0].t) for node in nodes}

    @property
    def operators(self):
        """In order, without the Constant nodes."""
        return [node.op_type for node in self.model.graph.node if node.op_type != "Constant"]

    def at_every_level(self):
        """The same model, for each of the settings of ONNX Runtime's optimiser."""
        return [replace(self, level=level) for level in type(self.level).__members__.values()]

    def optimized(self):
        """The model with ONNX Runtime's fusions, short of its layouts for this processor."""
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(self.path.with_name("optimized.onnx"))
        onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)

    def run(self, *args, **kwargs):
        """Takes the module's own arguments, and returns all the graph's outputs."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.graph_optimization_level = self.level
        session = onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])
        pairs = zip(self.metadata["inputs"], tree_leaves((args, kwargs)), strict=True)
        feed = {spec["value"]: _boxed(leaf).contiguous().clone() for spec, leaf in pairs if "value" in spec}
        outputs = session.run_with_ort_values(None, {name: to_runtime(x) for name, x in feed.items()})
        return [from_runtime(value) for value in outputs]


def convert(archive, *flags, target=None):
    """Converts an archive, which must succeed and give a valid model."""
    path = Path(target or archive.with_suffix(".onnx"))
    done = command("export", archive, "-o", path, *flags)
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model(path, full_check=True)
    return Exported(path, onnx.load(path), done.stderr)


def export(module, inputs, *flags, **options):
    """`options` are those of `save`: kwargs, dynamic_shapes and core_aten."""
    return convert(save(module, inputs, **options), *flags)


def failure(status, archive, *flags):
    """Converts an archive, which must end in `status` and leave no new file. Returns the message."""
    before = set(archive.parent.iterdir())
    done = command("export", archive, "-o", archive.parent / "failed.onnx", *flags)
    assert done.returncode == status, done.stderr
    assert set(archive.parent.iterdir()) == before
    assert not done.stdout
    return done.stderr


def refusal(module, inputs, *flags, **options):
    """The message with which the command refuses a program."""
    return failure(UNSUPPORTED, save(module, inputs, **options), *flags)


def assert_close(actual, expected, tolerance=None):
    assert len(actual) == len(expected)
    for got, want in zip(actual, expected, strict=True):
        bound = tolerance if tolerance is not None else TOLERANCES.get(want.dtype, 1e-4)
        bound = bound if want.is_floating_point() or want.is_complex() else 0
        torch.testing.assert_close(got, want, rtol=bound, atol=bound, equal_nan=True)


def assert_agrees(exported, module, inputs, kwargs=None, tolerance=None):
    """Compares one call with eager PyTorch: the results, then the new values of mutated buffers and inputs."""
    module = copy.deepcopy(module)  # the call may change its buffers
    args, keywords = cloned((tuple(inputs), kwargs or {}))
    with torch.no_grad():
        expected = [_boxed(leaf) for leaf in tree_leaves(module(*args, **keywords)) if leaf is not None]
    for output in exported.metadata["outputs"]:
        if "updates_weight" in output:
            expected.append(module.get_buffer(output["updates_weight"]))
        elif "updates_input" in output:
            expected.append(tree_leaves((args, keywords))[output["updates_input"]])
    assert_close(exported.run(*inputs, **(kwargs or {})), list(map(as_pairs, expected)), tolerance)


def assert_same_answers(module, inputs, *flags, other_inputs=(), tolerance=None, **options):
    """Exports, then compares with eager PyTorch on `inputs` and on each tuple in `other_inputs`."""
    exported = export(module, inputs, *flags, **options)
    for arguments in (inputs, *other_inputs):
        assert_agrees(exported, module, arguments, options.get("kwargs"), tolerance)
    return exported
