"""Saves a live program for the library, without copying its weights."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from ._library import Loan


def _is_plain(tensor: Any) -> bool:
    is_dense = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_dense and not (tensor.is_meta or tensor.is_quantized)


def _view_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _can_lend(state: dict[str, Any]) -> bool:
    """Only an archive tells of different views that share a storage, where a write to one changes the other."""
    if not all(map(_is_plain, state.values())):
        return False
    tensors = [tensor for tensor in state.values() if tensor.numel()]
    return len({tensor.untyped_storage().data_ptr() for tensor in tensors}) == len(set(map(_view_of, tensors)))


def _loans(state: dict[str, torch.Tensor]) -> list[Loan]:
    views = {_view_of(tensor): tensor.detach() for tensor in state.values()}
    dense = {view: tensor.cpu().resolve_conj().resolve_neg().contiguous() for view, tensor in views.items()}
    lent = {key: dense[_view_of(tensor)] for key, tensor in state.items()}
    return [Loan(key, str(x.dtype).removeprefix("torch."), x.shape, x.data_ptr(), x) for key, x in lent.items()]


def _register_named_tuples(spec: pytree.TreeSpec) -> None:
    """PyTorch saves one only under a name that it has been told."""
    kind = spec.context
    if pytree.is_namedtuple_class(kind) and kind not in pytree.SUPPORTED_SERIALIZED_TYPES:
        pytree._register_namedtuple(kind, serialized_type_name=f"{kind.__module__}.{kind.__qualname__}.{id(kind)}")
    for child in spec.children():
        _register_named_tuples(child)


def save(program: ExportedProgram, path: Path) -> None:
    _register_named_tuples(program.call_spec.in_spec)
    _register_named_tuples(program.call_spec.out_spec)
    torch.export.save(program, path)


def save_without_weights(program: ExportedProgram, path: Path) -> None:
    bare = copy.copy(program)
    bare._state_dict = {
        key: torch.nn.Parameter(x.to("meta"), x.requires_grad) if isinstance(x, torch.nn.Parameter) else x.to("meta")
        for key, x in program.state_dict.items()
    }
    save(bare, path)


def save_and_lend(program: ExportedProgram, path: Path) -> list[Loan]:
    """The weights that the archive lacks."""
    if _can_lend(program.state_dict):
        save_without_weights(program, path)
        return _loans(program.state_dict)
    save(program, path)
    return []
