"""`export`, in the place of `torch.onnx.export`."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ._keywords import Flag, lists_flags, settings
from ._program import OnnxProgram
from .errors import ConversionWarning, UsageError

if TYPE_CHECKING:
    import torch

    from ._shapes import Axes, Call

TORCH_OPSET = 20  # torch.onnx.export's default
# Arguments of torch.onnx.export that have one value here, and what to do instead of another.
FIXED = {
    "export_params": (True, "the weights are always written"),
    "keep_initializers_as_inputs": (False, "initializers are never inputs; a runtime can replace them by name"),
    "report": (False, "an error lists all that is unsupported, and verify=True compares the results"),
    "profile": (False, "use a profiler around the call"),
    "custom_opsets": (None, "the opsets follow from the nodes"),
    "export_modules_as_functions": (False, "modules are always inlined"),
    "autograd_inlining": (True, "an autograd function is always traced"),
}


def _reject_unsupported(flags: dict[str, Any]) -> None:
    for name, (only, reason) in FIXED.items():
        given = flags.pop(name, None)
        if given is not None and bool(given) != bool(only):
            raise UsageError(f"{name}={given!r} is not supported: {reason}")
    kind = flags.pop("operator_export_type", None)
    if kind is not None and kind.name != "ONNX":
        raise UsageError(f"operator_export_type={kind.name} is not supported: only ONNX operators are written")


@contextmanager
def _in_mode(module: "torch.nn.Module", is_training: bool | None) -> Iterator[None]:
    before = {part: part.training for part in module.modules()}
    try:
        if is_training is not None:
            module.train(is_training)
        elif module.training:
            warnings.warn("the model is in training mode: call eval() first, to deploy it", ConversionWarning, 5)
        yield
    finally:
        for part, was_training in before.items():
            part.training = was_training


def _read_axes(call: "Call", inputs: list[str], outputs: Sequence[str], axes: Mapping[str, "Axes"]) -> None:
    from ._shapes import named_axes, note_dims

    for port, own in axes.items():
        if port in inputs:
            note_dims(call, inputs.index(port), named_axes(port, own))
        elif port not in outputs:
            raise UsageError(f"dynamic_axes has `{port}`, but the inputs are {inputs} and output_names {outputs}")


def _first_few(given: Sequence[str], count: int, argument: str) -> list[str]:
    if isinstance(given, str) or any("," in name for name in given):
        raise UsageError(f"{argument} must be a list of names without commas")
    if len(given) > count:
        warnings.warn(f"{argument} has {len(given)} names for {count}: the rest are unused", ConversionWarning, 4)
    return list(given[:count])


def _size_names(ports: Sequence[tuple[str, Any, Mapping[int, str]]]) -> list[str]:
    """A size has one name, the first that it is given, and a name has one size."""
    import torch

    sizes: dict[Any, str] = {}
    flags = []
    for port, value, names in ports:
        for axis, name in names.items():
            size = value.shape[axis] if -value.dim() <= axis < value.dim() else None
            expression = size.node.expr if isinstance(size, torch.SymInt) else None
            if expression is None or expression.is_number:
                warnings.warn(f"axis {axis} of `{port}` is not dynamic, so it is not `{name}`", ConversionWarning, 4)
            elif expression not in sizes:
                sizes[expression] = f"{name}_{len(sizes)}" if name in sizes.values() else name
                flags.append(f"{port}:{axis}={sizes[expression]}")
    return flags


def _ports_of(program: "torch.export.ExportedProgram") -> tuple[dict[str, Any], list[Any]]:
    """The values that the ONNX model takes, by name, and those that it returns."""
    import torch

    values = {node.name: node.meta.get("val") for node in program.graph.nodes}
    signature = program.graph_signature
    names = [spec.arg.name for spec in signature.input_specs if spec.kind.name == "USER_INPUT"]
    results = [values.get(name, name) for name in signature.user_outputs]
    inputs = {name: values[name] for name in names if isinstance(values[name], torch.Tensor | torch.SymInt)}
    return inputs, [result for result in results if not isinstance(result, str | None)]


def naming_flags(
    program: "torch.export.ExportedProgram",
    call: "Call",
    input_names: Sequence[str],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, "Axes"],
) -> dict[str, Flag]:
    import torch

    from ._shapes import named_axes

    inputs, outputs = _ports_of(program)
    input_names = _first_few(input_names, len(inputs), "input_names")
    output_names = _first_few(output_names, len(outputs), "output_names")
    named_inputs = zip([*input_names, *list(inputs)[len(input_names) :]], inputs.values(), strict=True)
    tensors = [(name, value) for name, value in named_inputs if isinstance(value, torch.Tensor)]
    ports = [(name, value, call.names.get(position, {})) for position, (name, value) in enumerate(tensors)]
    ports += [
        (name, value, named_axes(name, dynamic_axes[name]))
        for name, value in zip(output_names, outputs, strict=False)
        if name in dynamic_axes
    ]
    return {
        "input_names": [*input_names, "..."],
        "output_names": [*output_names, "..."],
        "dim_name": _size_names(ports),
    }


def _traced(
    model: Any, call: "Call", names: tuple[Sequence[str], Sequence[str]], axes: Any, shapes: Any, mode: bool | None
) -> "torch.export.ExportedProgram":
    import torch

    from . import _shapes

    if isinstance(model, torch.jit.ScriptModule) or not isinstance(
        model, torch.nn.Module | torch.export.ExportedProgram
    ):
        raise TypeError(f"expected a torch.nn.Module or an ExportedProgram, not {type(model).__name__}")
    if isinstance(model, torch.export.ExportedProgram):
        examples = _shapes.Call(*model.example_inputs)
        call.args, call.kwargs = examples.args, examples.kwargs
        signature: Any = model.module_call_graph[0].signature
        arguments: dict[Any, Any] = (
            dict(zip(signature.forward_arg_names or range(len(call.args)), call.args, strict=False)) | call.kwargs
        )
        defaults = list(_ports_of(model)[0])
    else:
        arguments, defaults = _shapes.by_parameter(model, call), _shapes.default_names(model, call)
    if shapes is None:
        _read_axes(call, [*names[0], *defaults[len(names[0]) :]][: len(call.tensors)], names[1], axes)
    else:
        _shapes.read_shapes(call, arguments, shapes)
    if isinstance(model, torch.export.ExportedProgram):
        return model
    with _in_mode(model, mode):
        return _shapes.trace(model, call, shapes)


@lists_flags("export")
def export(
    model: "torch.nn.Module | torch.export.ExportedProgram",
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: dict[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, "Axes"] | None = None,
    dynamic_shapes: Any = None,
    opset_version: int | None = None,
    external_data: bool | None = None,
    optimize: bool = True,
    verify: bool = False,
    decompositions: Mapping[Any, Callable[..., Any]] | None = None,
    custom_translation_table: Mapping[Any, Callable[..., Any]] | None = None,
    dynamo: bool = True,
    training: Any = None,
    do_constant_folding: bool = True,
    verbose: bool | None = None,
    dump_exported_program: bool = False,
    artifacts_dir: str | os.PathLike[str] = ".",
    **flags: Any,
) -> OnnxProgram:
    """Takes the arguments of `torch.onnx.export`, and the flags of the command as further keywords."""
    __tracebackhide__ = True
    from ._saving import save, save_and_lend
    from ._shapes import Call

    _reject_unsupported(flags)
    args = args if isinstance(args, tuple) else (args,)
    if not dynamo and not kwargs and args and isinstance(args[-1], dict):  # the older way to give keywords
        args, kwargs = args[:-1], args[-1]
    mode = {"EVAL": False, "TRAINING": True}.get(training.name) if training else None if dynamo else False
    call, names = Call(args, kwargs or {}), (input_names or (), output_names or ())
    program = _traced(model, call, names, dynamic_axes or {}, dynamic_shapes, mode)
    if decompositions is not None:
        program = program.run_decompositions(dict(decompositions))
    if dump_exported_program:
        save(program, Path(artifacts_dir) / "exported_program.pt2")

    result = OnnxProgram(program)
    if custom_translation_table:
        from ._translations import write_rules

        if "rules" in flags:
            raise UsageError("give either custom_translation_table or rules")
        write_rules(program, custom_translation_table, flags.setdefault("rules", result._folder / "rules.onnx"))
    chooses_opset = flags.get("target") or flags.get("quantize")
    own = {
        "opset": opset_version or (None if chooses_opset else TORCH_OPSET),
        "optimize": optimize and do_constant_folding,
    }
    result._settings = list(settings("export", own | naming_flags(program, call, *names, dynamic_axes or {}) | flags))
    result._loans = save_and_lend(program, result._archive)
    if f is None and not verify:
        result._convert(None, ("dump-after", "names"))  # so that a refusal is raised here
        return result
    placement = result._placement(dynamo if external_data is None else external_data)
    report = result._write(result._folder / "verified.onnx" if f is None else f, *placement, ("verify", int(verify)))
    if verbose:
        print(report or "Exported.")
    return result
