"""Traces a module with the dynamic sizes that `dynamic_axes` or `dynamic_shapes` name."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import Dim, ExportedProgram
from torch.utils import _pytree as pytree

from .errors import UsageError

Axes = Mapping[int, str] | Sequence[int]
Names = dict[int, dict[int, str]]  # by the position among the tensors of the arguments, and by axis
SMALLEST_TRACED = 2  # PyTorch takes a size of 0 or 1 for fixed


@dataclass
class Call:
    """A module's example arguments, and what is dynamic in each of their tensors."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    dims: dict[int, dict[int, Any]] = field(default_factory=dict)
    names: Names = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A tensor that is passed twice is two inputs."""
        self.args, self.kwargs = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (self.args, self.kwargs))

    @property
    def tensors(self) -> list[torch.Tensor]:
        return tensors_in(self.args, self.kwargs)


def tensors_in(*arguments: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(arguments) if isinstance(leaf, torch.Tensor)]


def named_axes(port: str, axes: Axes) -> dict[int, str]:
    if isinstance(axes, Mapping):
        return dict(axes)
    return {axis: f"{port}_dynamic_axes_{count}" for count, axis in enumerate(axes, 1)}


def by_parameter(module: torch.nn.Module, call: Call) -> dict[str, Any]:
    """As `dynamic_shapes` lays the arguments out."""
    return dict(inspect.signature(module.forward).bind(*call.args, **call.kwargs).arguments)


def default_names(module: torch.nn.Module, call: Call) -> list[str]:
    """Of the tensors that are arguments themselves. Those inside a container get none."""
    names = {id(value): name for name, value in by_parameter(module, call).items()}
    keywords = {id(value): name for name, value in call.kwargs.items()}
    return [(names | keywords).get(id(tensor), "") for tensor in call.tensors]


def _walk(spec: Any, value: Any, change: Callable[[Any, torch.Tensor], Any]) -> Any:
    """`spec` with `change` made to the part for each tensor."""
    if isinstance(value, torch.Tensor):
        return change(spec, value)
    if spec is None or pytree.tree_is_leaf(value):
        return Dim.DYNAMIC if isinstance(spec, str) else spec
    if isinstance(spec, Mapping) and isinstance(value, Mapping):
        if unknown := spec.keys() - value.keys():
            raise UsageError(f"dynamic_shapes has the keys {sorted(unknown)}, but the arguments are {list(value)}")
        return {key: _walk(spec.get(key), part, change) for key, part in value.items()}
    parts = pytree.tree_leaves(value, is_leaf=lambda part: part is not value)
    if not isinstance(spec, list | tuple) or len(spec) != len(parts):
        raise UsageError(f"dynamic_shapes has {spec!r} for {len(parts)} arguments or items")
    changed = [_walk(own, part, change) for own, part in zip(spec, parts, strict=True)]
    return tuple(changed) if isinstance(spec, tuple) else changed


def note_dims(call: Call, position: int, dims: Mapping[int, Any]) -> None:
    rank = call.tensors[position].dim()
    for axis, dim in dims.items():
        if not -rank <= axis < rank:
            raise UsageError(f"input {position} has {rank} axes, so its axis {axis} cannot be dynamic")
        if dim is None or isinstance(dim, int) or dim is Dim.STATIC:
            continue
        call.dims.setdefault(position, {})[axis % rank] = dim
        if isinstance(dim, str) or type(dim) is Dim:
            call.names.setdefault(position, {})[axis % rank] = dim if isinstance(dim, str) else dim.__name__


def read_shapes(call: Call, arguments: dict[str, Any], dynamic_shapes: Any) -> None:
    positions = {id(tensor): position for position, tensor in enumerate(call.tensors)}

    def note(spec: Any, tensor: torch.Tensor) -> None:
        note_dims(call, positions[id(tensor)], spec if isinstance(spec, Mapping) else dict(enumerate(spec or ())))

    _walk(dynamic_shapes, arguments, note)


def _enlarged(tensor: torch.Tensor, axes: Mapping[int, Any]) -> torch.Tensor:
    for axis in axes:
        if tensor.shape[axis] == 1:
            tensor = torch.cat([tensor] * SMALLEST_TRACED, axis)
        elif not tensor.shape[axis]:
            tensor = tensor.new_zeros(*tensor.shape[:axis], SMALLEST_TRACED, *tensor.shape[axis + 1 :])
    return tensor


def _equate_namesakes(call: Call, tensors: list[torch.Tensor]) -> None:
    """Sizes of one name become one symbol, unless the examples show that they may differ."""
    firsts: dict[tuple[str, int], Any] = {}
    examples = call.tensors
    for position, names in call.names.items():
        for axis, name in names.items():
            size = tensors[position].shape[axis]
            torch._check(size == firsts.setdefault((name, examples[position].shape[axis]), size))


def _as_hint(dim: Any) -> Any:
    """A named Dim would fail on any bound that the model has and it does not state. This takes those as they come."""
    if isinstance(dim, str):
        return Dim.DYNAMIC
    bounds = {"min": dim.min or None, "max": dim.max if isinstance(dim.max, int) else None}
    return Dim.DYNAMIC(**bounds) if type(dim) is Dim else dim


def trace(module: torch.nn.Module, call: Call, dynamic_shapes: Any = None) -> ExportedProgram:
    """`dynamic_shapes`, if `call` was read from one, also has the integers that are dynamic."""
    larger = {id(x): _enlarged(x, call.dims.get(position, {})) for position, x in enumerate(call.tensors)}
    call.args, call.kwargs = pytree.tree_map_only(torch.Tensor, lambda x: larger[id(x)], (call.args, call.kwargs))
    roots = {dim.root for dims in call.dims.values() for dim in dims.values() if hasattr(dim, "root")}
    named = {root.__name__: root for root in roots}  # a Dim that others are derived from must stay itself
    specs = {
        id(x): {axis: named.get(getattr(dim, "__name__", ""), _as_hint(dim)) for axis, dim in dims.items()}
        for position, x in enumerate(call.tensors)
        if (dims := call.dims.get(position))
    }
    if dynamic_shapes is None:
        collection = torch.export.ShapesCollection()
        for x in call.tensors:
            collection[x] = specs.get(id(x))
        shapes = collection.dynamic_shapes(module, call.args, call.kwargs) if specs else None
    else:
        shapes = _walk(dynamic_shapes, by_parameter(module, call), lambda _, x: specs.get(id(x)))

    def equate(_: torch.nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        _equate_namesakes(call, tensors_in(args, {key: kwargs[key] for key in call.kwargs}))

    with module.register_forward_pre_hook(equate, with_kwargs=True):
        return torch.export.export(module, call.args, call.kwargs, dynamic_shapes=shapes)
