"""What PyTorch needs to load and run on the CPU an archive that was saved on another device. It runs first."""

import sys
from functools import partial
from typing import Any

if sys.path[0] == "":
    del sys.path[0]  # a folder called `torch` beside the model must not stand in for the package

import torch


def move_to_cpu(record: Any, staying: tuple[str, ...]) -> bool:
    """Changes the devices in a part of an archive's JSON, and tells whether there were others."""
    if not isinstance(record, dict):
        return isinstance(record, list) and sum(move_to_cpu(part, staying) for part in record) > 0
    device = record.get("device") or record.get("as_device")
    is_elsewhere = isinstance(device, dict) and device.get("type", "cpu") not in staying
    if device and is_elsewhere:
        device.update(type="cpu", index=None)
    return move_to_cpu(list(record.values()), staying) or is_elsewhere


def cast_as_recorded(node: torch.fx.Node) -> None:
    """Autocast gave an operator all its real arguments in the dtype that the archive records for its result."""

    def real_dtype(value: torch.fx.Node) -> torch.dtype | None:
        recorded = value.meta.get("val")
        first = recorded[0] if isinstance(recorded, tuple | list) and recorded else recorded
        is_cast = isinstance(first, torch.Tensor) and first.is_floating_point() and first.dtype != torch.float64
        return first.dtype if is_cast else None  # type: ignore[union-attr]

    dtype = real_dtype(node)
    operator: Any = node.target
    if not dtype or not hasattr(operator, "overloadpacket"):
        return
    reals = [argument for argument in node.all_input_nodes if real_dtype(argument)]
    is_listed = operator.has_kernel_for_dispatch_key(torch.DispatchKey.AutocastCUDA)
    sets_dtype = any(argument.name == "dtype" for argument in operator._schema.arguments)
    if is_listed or not (sets_dtype or dtype in map(real_dtype, reals)):  # or it is made of listed ones
        with node.graph.inserting_before(node):
            for argument in reals:
                cast = node.graph.call_function(torch.ops.aten.to.dtype, (argument, dtype))
                node.replace_input_with(argument, cast)


def replace_autocast(root: torch.fx.GraphModule) -> None:
    """The CPU's autocast picks other operators than a GPU's, so casts take its place."""
    bodies: set[Any] = set()
    for module in root.modules():
        assert isinstance(module, torch.fx.GraphModule)
        for node in module.graph.nodes:
            if node.target is torch.ops.higher_order.wrap_with_autocast:
                if node.args[2]:
                    bodies.update(module.get_submodule(node.args[4].target).modules())
                node.args = ("cpu", torch.bfloat16, False, *node.args[3:])
            elif module in bodies:
                cast_as_recorded(node)
        module.recompile()


def fused_attention(operator: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """The results that only the backward pass reads are zeros."""
    names = [argument.name for argument in operator._schema.arguments]
    given = dict(zip(names, args, strict=False)) | kwargs
    query, key, value = (given[name].float() for name in names[:3])
    key, value = (x.repeat_interleave(query.shape[1] // x.shape[1], 1) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if given.get("scale") is None else given["scale"]
    scores = query @ key.mT * scale + (0 if given.get("attn_bias") is None else given["attn_bias"])
    if given.get("is_causal"):  # flash attention alone lines the last query up with the last key
        shift = key.shape[2] - query.shape[2] if "flash" in operator.name() else 0
        scores = scores.masked_fill(scores.new_ones(scores.shape[2:], dtype=torch.bool).triu(1 + shift), -torch.inf)
    weights = torch.dropout(torch.ops.aten._safe_softmax(scores, -1), given.get("dropout_p", 0.0), True)
    types = operator(**{name: x.to("meta") if isinstance(x, torch.Tensor) else x for name, x in given.items()})
    results = [torch.zeros_like(x, device="cpu") if isinstance(x, torch.Tensor) else x for x in types]
    results[0].copy_(weights @ value)
    if results[1].numel():
        results[1].flatten(2)[..., : query.shape[2]] = scores.logsumexp(-1)
    return tuple(results)


# The example inputs are a pickle, whose storages are read into the CPU's memory first.
torch.serialization.register_package(0, lambda _: None, lambda storage, _: storage)
for kernel in ("flash", "efficient", "cudnn"):
    overload = getattr(torch.ops.aten, f"_scaled_dot_product_{kernel}_attention").default
    torch.library.impl(overload.name(), "cpu", partial(fused_attention, overload))
