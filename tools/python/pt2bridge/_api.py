"""The commands as functions. Their keywords are the flags, with Python's types."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ._keywords import Flag, lists_flags, settings
from ._library import Setting, call
from .errors import DifferentError, UsageError

if TYPE_CHECKING:
    from torch.export import ExportedProgram

FilePath: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "FilePath | ExportedProgram"
Dims: TypeAlias = Mapping[str, int | tuple[int | None, int | None]]
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]


def _path_of(model: Model, folder: str, name: str = "program") -> FilePath:
    if isinstance(model, str | os.PathLike):
        return model
    torch = sys.modules.get("torch")  # whoever has a program has imported it
    if not torch or not isinstance(model, torch.export.ExportedProgram):
        raise TypeError(f"expected a path, or the ExportedProgram of torch.export.export, not {type(model).__name__}")
    path = Path(folder) / f"{name}.pt2"
    torch.export.save(model, path)
    return path


def _sizes(dims: Dims | None, shapes: Shapes | None) -> list[Setting]:
    def bounds(size: int | tuple[int | None, int | None]) -> str:
        return "..".join("" if end is None else str(end) for end in size) if isinstance(size, Sequence) else str(size)

    return [
        *(("dim", f"{name}={bounds(size)}") for name, size in (dims or {}).items()),
        *(("shape", f"{name}={','.join(map(str, shape))}") for name, shape in (shapes or {}).items()),
    ]


@lists_flags("export")
def to_onnx(
    source: Model,
    target: "FilePath | None" = None,
    *,
    runtime: str | None = None,
    dim_names: Mapping[str, Mapping[int, str]] | None = None,
    **flags: Flag,
) -> str | None:
    """Converts an archive or a live program to ONNX. With `dump_after` and no target, returns the text.

    With `quantize`, returns the table of errors. `target` is the path here, so that flag is called `runtime`.
    """
    __tracebackhide__ = True
    if flags.get("weights") == "archive" and not isinstance(source, str | os.PathLike):
        raise UsageError('weights="archive" needs a saved archive, not a live program')
    names = [f"{key}:{axis}={name}" for key, axes in (dim_names or {}).items() for axis, name in axes.items()]
    options = [*settings("export", flags | {"target": runtime}), *(("dim-name", name) for name in names)]
    with tempfile.TemporaryDirectory() as folder:
        differs, text = call("export", [_path_of(source, folder), target], options)
    if differs:
        raise DifferentError(text)
    return text if target is None or flags.get("quantize") else None


@lists_flags("import")
def to_archive(
    source: FilePath, target: FilePath, *, dims: Dims | None = None, shapes: Shapes | None = None, **flags: Flag
) -> None:
    """Converts an ONNX model to an archive that `torch.export.load` opens."""
    __tracebackhide__ = True
    differs, text = call("import", [source, target], [*settings("import", flags), *_sizes(dims, shapes)])
    if differs:
        raise DifferentError(text)


@lists_flags("verify")
def verify(
    reference: Model,
    other: "Model | None" = None,
    *,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    **flags: Flag,
) -> dict[str, Any]:
    """Runs both models. Returns the report if they are equivalent, and otherwise raises `DifferentError`."""
    __tracebackhide__ = True
    options = [*settings("verify", flags), *_sizes(dims, shapes)]
    with tempfile.TemporaryDirectory() as folder:
        written = Path(folder) / "report.json"
        paths = [_path_of(reference, folder, "reference"), None if other is None else _path_of(other, folder, "other")]
        differs, text = call("verify", paths, [*options, ("json", written)])
        report: dict[str, Any] = json.loads(written.read_bytes())
    if differs:
        raise DifferentError(text, report)
    return report


@lists_flags("diff")
def diff(first: Model, second: Model, **flags: Flag) -> list[dict[str, Any]]:
    """The differences in inputs, outputs, ranges and state dict. Runs nothing."""
    options = [*settings("diff", flags), ("format", "json")]
    with tempfile.TemporaryDirectory() as folder:
        _, text = call("diff", [_path_of(first, folder, "first"), _path_of(second, folder, "second")], options)
    return list(json.loads(text)["differences"])


@lists_flags("inspect")
def inspect(model: Model, **flags: Flag) -> dict[str, Any]:
    """A summary of a model, with whatever would be refused."""
    with tempfile.TemporaryDirectory() as folder:
        _, text = call("inspect", [_path_of(model, folder)], [*settings("inspect", flags), ("format", "json")])
    return dict(json.loads(text))
