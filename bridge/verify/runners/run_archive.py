"""Runs an archive in PyTorch."""

from typing import TYPE_CHECKING, Any

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, TensorArgument
from torch.utils import _pytree as pytree

if TYPE_CHECKING:  # the library puts those scripts before this one
    from load_program import load_program
    from protocol import FOREIGN, Array, Request, Run, serve
    from weights import change_weight, shaken


def load_archive(path: str, _runtime: str) -> Run:
    program = load_program(path)
    module = program.module()
    specs = [spec.arg for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]

    def to_torch(array: Array) -> torch.Tensor:
        if array.dtype.names:
            return torch.from_numpy(array[array.dtype.names[0]].copy()).view(getattr(torch, array.dtype.names[0]))
        return torch.from_numpy(array.copy())

    def to_numpy(value: Any) -> Array:
        tensor = torch.as_tensor(value).detach().cpu().resolve_conj().resolve_neg()
        name = str(tensor.dtype).removeprefix("torch.")
        if name not in FOREIGN:
            return tensor.numpy().copy()
        bits = tensor.view(torch.uint16 if name == "bfloat16" else torch.uint8).numpy().copy()
        return bits.view([(name, FOREIGN[name][1])])

    class Watcher(torch.fx.Interpreter):
        def __init__(self, names: list[str]) -> None:
            super().__init__(module)
            self.seen: dict[str, Array | None] = dict.fromkeys(names)

        def run_node(self, node: torch.fx.Node) -> Any:
            value = super().run_node(node)
            if node.name in self.seen and isinstance(value, torch.Tensor | bool):
                self.seen[node.name] = to_numpy(value)
            return value

    def weight(key: str) -> torch.Tensor:
        owner, _, name = key.rpartition(".")
        found: torch.Tensor = getattr(module.get_submodule(owner), name)
        return found

    def run(request: Request, arrays: list[Array]) -> list[Array | None]:
        if "changes" in request:
            for change in request["changes"]:
                roles = change.keys() & {"values", "codes", "scales", "zeros"}
                change_weight(weight, change, {role: to_torch(arrays[change[role]]) for role in roles})
            return []
        fed = [to_torch(array) for array in arrays]
        waiting = iter(fed)
        leaves = [
            spec.value
            if isinstance(spec, ConstantArgument)
            else next(waiting)
            if isinstance(spec, TensorArgument)
            else next(waiting).item()
            for spec in specs
        ]
        args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
        updated = [weight(target) if isinstance(target, str) else fed[target] for target in request["updates"]]
        with torch.no_grad(), shaken([*module.parameters()], request.get("grain", 0), request.get("seed", 0)):
            before = [tensor.clone() for tensor in updated]
            try:
                if "values" in request:
                    watcher = Watcher(request["values"])
                    watcher.run(*leaves, enable_io_processing=False)
                    return [watcher.seen[name] for name in request["values"]]
                results = [x for x in pytree.tree_leaves(module(*args, **kwargs)) if not isinstance(x, str | None)]
                return [to_numpy(result) for result in results + updated]
            finally:
                for tensor, value in zip(updated, before, strict=True):
                    tensor.copy_(value)

    return run


serve(load_archive)
