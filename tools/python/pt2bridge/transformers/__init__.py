"""Exports a model of transformers to a folder that optimum-onnx and onnxruntime-genai load."""

import contextlib
import importlib.util
import os
import secrets
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

if not importlib.util.find_spec("transformers"):
    raise ModuleNotFoundError('pt2bridge.transformers needs its extra: pip install "pt2bridge[transformers]"')

import torch

from .._export import naming_flags
from .._keywords import Flag, lists_flags, settings
from .._library import call
from .._saving import save_and_lend, save_without_weights
from .._shapes import Call, note_dims, trace
from ..errors import ConversionWarning, DifferentError, UnsupportedError
from . import _configs, _graphs
from ._loading import Source, load

__all__ = ["export"]


class _Runner(torch.nn.Module):
    """It has the model's own keys."""

    def __init__(
        self, model: torch.nn.Module, run: Callable[[_graphs.Tensors], _graphs.Tensors], names: list[str]
    ) -> None:
        super().__init__()
        for part in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
            self.__dict__[part] = model.__dict__[part]
        self.run, self.names = run, names

    def forward(self, inputs: list[torch.Tensor]) -> _graphs.Tensors:
        return self.run(dict(zip(self.names, inputs, strict=True)))


def _write(source: Source, graph: _graphs.Graph, folder: Path, flags: dict[str, Flag]) -> str:
    examples = Call(([tensor for tensor, _ in graph.inputs.values()],), {})
    for position, (_, axes) in enumerate(graph.inputs.values()):
        note_dims(examples, position, axes)
    with torch.no_grad():
        program = trace(_Runner(source.model, graph.run, list(graph.inputs)), examples)
    own = naming_flags(program, examples, list(graph.inputs), (), {})
    own |= {"optimize": True, "weights": "file"}
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        archive, loans = Path(scratch) / "program.pt2", []
        if source.checkpoint:
            warnings.filterwarnings("ignore", ".* that the model lacks", ConversionWarning)  # those of other heads
            save_without_weights(program, archive)
            own |= {
                "state": source.checkpoint,
                "state_key": [f"{key}={stored}" for key, stored in source.stored_keys.items()],
            }
        else:
            loans = save_and_lend(program, archive)
        differs, report = call("export", [archive, folder / graph.file], settings("export", own | flags), loans)
    if differs:
        raise DifferentError(report)
    return report


def _write_decoder(source: Source, folder: Path, flags: dict[str, Flag]) -> str:
    is_grouped = flags["target"] == "onnxruntime"
    flags = {"symmetric": bool(is_grouped and flags["quantize"])} | flags  # zero points cost a seventh of each token
    try:
        report = _write(source, graph := _graphs.decoder(source.model, is_grouped), folder, flags)
    except _graphs.Ungroupable:
        warnings.warn("the model's attention does not fit GroupQueryAttention", ConversionWarning, stacklevel=3)
        report = _write(source, graph := _graphs.decoder(source.model, is_grouped := False), folder, flags)
    is_cast = flags["precision"] == "bfloat16" or (flags["precision"] == "float16" and flags.get("keep_io_types"))
    _configs.write_genai_config(source.model, graph, is_grouped and not is_cast, folder)
    return report


@contextlib.contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """Not a private folder, as tempfile's are: on Windows its files would stay private when they move out."""
    draft = folder / f".pt2bridge-{secrets.token_hex(8)}"
    draft.mkdir(parents=True)
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_graphs(source: Source, folder: Path, flags: dict[str, Flag]) -> str:
    model = source.model
    if not model.can_generate():
        return _write(source, _graphs.encoder(model), folder, flags)
    if model.config.is_encoder_decoder:
        return "".join(_write(source, graph, folder, flags) for graph in _graphs.encoder_and_decoders(model))
    return _write_decoder(source, folder, flags)


@lists_flags("export")
def export(
    model_or_name: torch.nn.Module | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    quantize: str | None = None,
    target: str | None = None,
    task: str | None = None,
    tokenizer: Any = None,
    trust_remote_code: bool = False,
    **flags: Flag,
) -> str:
    """Takes a model, a folder or a name on the hub. Returns the table of errors, if it quantises.

    The files are float32 unless `precision` says otherwise. They reach the folder only once all have been made.
    """
    __tracebackhide__ = True
    if isinstance(model_or_name, torch.nn.Module):
        source = Source(model_or_name)
    else:
        source = load(os.fspath(model_or_name), task, trust_remote_code)
    is_wide = source.model.dtype == torch.float32
    flags = {"quantize": quantize, "target": target, "precision": None if is_wide else "float32"} | flags
    was_training = source.model.training
    with _draft_in(Path(folder)) as draft:
        try:
            source.model.eval()
            report = _write_graphs(source, draft, flags)
        except RuntimeError as error:
            raise UnsupportedError(f"PyTorch cannot trace {type(source.model).__name__}: {error}", []) from error
        finally:
            source.model.train(was_training)
        _configs.write_configs(source.model, tokenizer, draft, trust_remote_code)
        for file in draft.iterdir():
            file.replace(Path(folder) / file.name)
    return report
