"""One exception for each of the command's exit codes."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """The base of all that pt2bridge raises."""


class DifferentError(Error, AssertionError):
    """The models are not equivalent. `report` is the JSON report of `verify`, where that call raised it."""

    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.report = report


class UsageError(Error, ValueError):
    """An argument is wrong, or does not fit the model."""


class UnsupportedError(Error):
    """The model is valid, but cannot be converted. `operators` names those that were refused."""

    def __init__(self, message: str, operators: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.operators = list(operators)


class InvalidInputError(Error):
    """A file is damaged, of another kind, or past a limit."""


class SystemFailureError(Error, OSError):
    """Reading, writing or the runner failed."""


class ConversionWarning(UserWarning):
    """The call worked, with a reservation."""
