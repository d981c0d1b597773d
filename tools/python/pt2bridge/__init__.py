"""Converts PyTorch exported programs to ONNX and back, and checks that two models are equivalent."""

from ._api import diff, inspect, to_archive, to_onnx, verify
from ._library import version as _version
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
    "SystemFailureError",
    "UnsupportedError",
    "UsageError",
    "diff",
    "inspect",
    "to_archive",
    "to_onnx",
    "verify",
]
