"""Converts PyTorch exported programs to ONNX and back, and checks that two models are equivalent."""

import importlib as _importlib
from types import ModuleType as _ModuleType

from ._api import diff, inspect, to_archive, to_onnx, verify
from ._export import export
from ._library import version as _version
from ._program import OnnxProgram
from .errors import (
    ConversionWarning,
    DifferentError,
    Error,
    InvalidInputError,
    SystemFailureError,
    UnsupportedError,
    UsageError,
)

__version__: str = _version()
__all__ = [
    "ConversionWarning",
    "DifferentError",
    "Error",
    "InvalidInputError",
    "OnnxProgram",
    "SystemFailureError",
    "UnsupportedError",
    "UsageError",
    "diff",
    "export",
    "inspect",
    "to_archive",
    "to_onnx",
    "verify",
]


def __getattr__(name: str) -> _ModuleType:
    """`pt2bridge.transformers` needs that package, so it is imported when it is first used."""
    if name != "transformers":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _importlib.import_module(".transformers", __name__)
