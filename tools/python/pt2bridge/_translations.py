"""Turns a `custom_translation_table` of ONNX Script functions into a file for `rules`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnx
import onnx_ir
import torch

from .errors import UsageError

OPSET = 18  # that ONNX Script functions for PyTorch are written in


def _function_for(node: torch.fx.Node, translate: Callable[..., Any]) -> onnx.FunctionProto:
    """PyTorch's exporter runs the function, on a program that is this one call."""
    operator: Any = node.target
    given = dict(zip((argument.name for argument in operator._schema.arguments), node.args, strict=False)) | node.kwargs
    tensors = {name: value for name, value in given.items() if isinstance(value, torch.fx.Node)}
    values = [value.meta["val"] for value in tensors.values()]
    if len(tensors) < len(node.all_input_nodes) or not all(isinstance(value, torch.Tensor) for value in values):
        raise UsageError(f"custom_translation_table: {operator} takes a list or a dynamic number; use `rules` for it")

    class OneCall(torch.nn.Module):
        def forward(self, *inputs: torch.Tensor) -> Any:
            merged = given | dict(zip(tensors, inputs, strict=True))
            return operator(*list(merged.values())[: len(node.args)], **{key: merged[key] for key in node.kwargs})

    examples = tuple(
        torch.zeros([n.node.hint if isinstance(n, torch.SymInt) else n for n in x.shape], dtype=x.dtype) for x in values
    )
    shapes = tuple(
        {i: torch.export.Dim.AUTO for i, n in enumerate(x.shape) if isinstance(n, torch.SymInt)} for x in values
    )
    traced = torch.onnx.export(
        OneCall().eval(),
        examples,
        dynamic_shapes=(shapes,),
        custom_translation_table={operator: translate},
        input_names=list(tensors),
        opset_version=OPSET,
        verbose=False,
    )
    assert traced is not None
    model = onnx_ir.to_proto(traced.model)
    constants = [onnx.helper.make_node("Constant", [], [x.name], value=x) for x in model.graph.initializer]
    namespace, _, name = str(operator).partition(".")
    return onnx.helper.make_function(
        namespace,
        name,
        list(tensors),
        [output.name for output in model.graph.output],
        [*constants, *model.graph.node],
        model.opset_import,
        attributes=[argument.name for argument in operator._schema.arguments if argument.name not in tensors],
    )


def _settings_of(node: torch.fx.Node) -> str:
    """What the function can see of a call, and build into its nodes."""

    def describe(operand: torch.fx.Node) -> Any:
        value = operand.meta["val"]
        sizes = [n if isinstance(n, int) else None for n in getattr(value, "shape", ())]
        return getattr(value, "dtype", None), sizes

    return repr(torch.fx.map_arg((node.args, node.kwargs), describe))


def _nodes_of(function: onnx.FunctionProto) -> list[Any]:
    return [(node.op_type, node.input, node.attribute) for node in function.node]


def write_rules(program: torch.export.ExportedProgram, table: Mapping[Any, Callable[..., Any]], path: Path) -> None:
    graphs = [module.graph for module in program.graph_module.modules() if isinstance(module, torch.fx.GraphModule)]
    functions = []
    for operator, translate in table.items():
        overload = getattr(operator, "default", operator)
        calls = {_settings_of(node): node for graph in graphs for node in graph.nodes if node.target == overload}
        found = [_function_for(node, translate) for node in calls.values()]
        if any(_nodes_of(function) != _nodes_of(found[0]) for function in found):
            raise UsageError(f"custom_translation_table: the calls of {overload} need different nodes; use `rules`")
        functions += found[:1]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "unused", [], []), functions=functions)
    onnx.save(model, path)
