"""An assertion for pytest and unittest."""

import os
import tempfile
from pathlib import Path
from typing import Any

from ._api import Model, verify
from .errors import DifferentError


def assert_equivalent(
    reference: Model, other: Model, evidence: str | os.PathLike[str] | None = None, **flags: Any
) -> dict[str, Any]:
    """As `pt2bridge.verify`. A failure leaves its inputs and a page that plots the error in the folder `evidence`.

    That is a new temporary folder by default.
    """
    __tracebackhide__ = True
    try:
        return verify(reference, other, **flags)
    except DifferentError:
        folder = Path(evidence or tempfile.mkdtemp(prefix="pt2bridge-"))
    folder.mkdir(parents=True, exist_ok=True)
    try:  # only now, since the page costs a run of every layer
        return verify(reference, other, **flags, html=folder / "report.html", save_inputs=folder / "inputs.npz")
    except DifferentError as error:
        raise DifferentError(f"{error}The errors are plotted in {folder / 'report.html'}", error.report) from None
