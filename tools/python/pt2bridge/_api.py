"""The commands as functions. Their keywords are the flags, with Python's types."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ._library import call
from .errors import DifferentError, UsageError

if TYPE_CHECKING:
    from torch.export import ExportedProgram

FilePath: TypeAlias = "str | os.PathLike[str]"
Model: TypeAlias = "FilePath | ExportedProgram"
Dims: TypeAlias = Mapping[str, int | tuple[int | None, int | None]]
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]]
Tolerance: TypeAlias = float | Mapping[str, float]


def _path_of(model: Model, folder: str, name: str = "program") -> FilePath:
    if isinstance(model, str | os.PathLike):
        return model
    torch = sys.modules.get("torch")  # whoever has a program has imported it
    if not torch or not isinstance(model, torch.export.ExportedProgram):
        raise TypeError(f"expected a path, or the ExportedProgram of torch.export.export, not {type(model).__name__}")
    path = Path(folder) / f"{name}.pt2"
    torch.export.save(model, path)
    return path


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _sizes(dims: Dims | None, shapes: Shapes | None) -> dict[str, list[str]]:
    def bounds(size: int | tuple[int | None, int | None]) -> str:
        return "..".join("" if end is None else str(end) for end in size) if isinstance(size, Sequence) else str(size)

    return {
        "dim": [f"{name}={bounds(size)}" for name, size in (dims or {}).items()],
        "shape": [f"{name}={','.join(map(str, shape))}" for name, shape in (shapes or {}).items()],
    }


def _tolerances(given: Tolerance | None) -> object:
    return [f"{output}={value}" for output, value in given.items()] if isinstance(given, Mapping) else given


def _runner(python: "FilePath | None", preload: Sequence[str]) -> dict[str, object]:
    return {"python": python or os.environ.get("PT2BRIDGE_PYTHON") or sys.executable, "preload": _listed(preload)}


def to_onnx(
    source: Model,
    target: FilePath,
    *,
    opset: int | None = None,
    weights: Literal["inline", "file", "archive"] | None = None,
    fold_limit: int | None = None,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    dim_names: Mapping[str, Mapping[int, str]] | None = None,
    rules: "FilePath | None" = None,
    assume_valid_inputs: bool = False,
    verify: bool = False,
    python: "FilePath | None" = None,
    preload: Sequence[str] = (),
) -> None:
    """Converts an archive or a live program to ONNX. With `verify`, the result is kept only if it is equivalent."""
    __tracebackhide__ = True
    if weights == "archive" and not isinstance(source, str | os.PathLike):
        raise UsageError('weights="archive" needs a saved archive, not a live program')
    options = {
        "opset": opset,
        "weights": weights,
        "fold-limit": fold_limit,
        "input-names": ",".join(_listed(input_names)) or None,
        "output-names": ",".join(_listed(output_names)) or None,
        "dim-name": [f"{key}:{axis}={name}" for key, axes in (dim_names or {}).items() for axis, name in axes.items()],
        "rules": rules,
        "assume-valid-inputs": int(assume_valid_inputs),
        "verify": int(verify),
    }
    with tempfile.TemporaryDirectory() as folder:
        differs, text = call("export", [_path_of(source, folder), target], options | _runner(python, preload))
    if differs:
        raise DifferentError(text)


def to_archive(
    source: FilePath,
    target: FilePath,
    *,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    verify: bool = False,
    python: "FilePath | None" = None,
    preload: Sequence[str] = (),
) -> None:
    """Converts an ONNX model to an archive that `torch.export.load` opens."""
    __tracebackhide__ = True
    options = {"verify": int(verify), **_sizes(dims, shapes), **_runner(python, preload)}
    differs, text = call("import", [source, target], options)
    if differs:
        raise DifferentError(text)


def verify(
    reference: Model,
    other: "Model | None" = None,
    *,
    inputs: "FilePath | None" = None,
    seed: int | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    rtol: Tolerance | None = None,
    atol: Tolerance | None = None,
    record: "FilePath | None" = None,
    junit: "FilePath | None" = None,
    python: "FilePath | None" = None,
    preload: Sequence[str] = (),
    runner: str | None = None,
    timeout: float | None = None,
) -> dict[str, Any]:
    """Runs both models. Returns the report if they are equivalent, and otherwise raises `DifferentError`."""
    __tracebackhide__ = True
    options = {"inputs": inputs, "seed": seed, "record": record, "junit": junit, "runner": runner, "timeout": timeout}
    settings = {"rtol": _tolerances(rtol), "atol": _tolerances(atol), **_sizes(dims, shapes)}
    with tempfile.TemporaryDirectory() as folder:
        written = Path(folder) / "report.json"
        paths = [_path_of(reference, folder, "reference"), None if other is None else _path_of(other, folder, "other")]
        differs, text = call("verify", paths, {**options, **settings, **_runner(python, preload), "json": written})
        report: dict[str, Any] = json.loads(written.read_bytes())
    if differs:
        raise DifferentError(text, report)
    return report


def diff(first: Model, second: Model, *, keys_only: bool = False) -> list[dict[str, Any]]:
    """The differences in inputs, outputs, ranges and state dict. Runs nothing."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [_path_of(first, folder, "first"), _path_of(second, folder, "second")]
        _, text = call("diff", paths, {"format": "json", "keys-only": int(keys_only)})
    return list(json.loads(text)["differences"])


def inspect(model: Model) -> dict[str, Any]:
    """A summary of a model, with whatever would be refused."""
    with tempfile.TemporaryDirectory() as folder:
        _, text = call("inspect", [_path_of(model, folder)], {"format": "json"})
    return dict(json.loads(text))
