"""Calls into the C library."""

import ctypes
import itertools
import numbers
import os
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import NamedTuple

from . import errors

OK, DIFFERENT, USAGE, UNSUPPORTED, INVALID, SYSTEM = range(6)
FAILURES = {USAGE: errors.UsageError, INVALID: errors.InvalidInputError, SYSTEM: errors.SystemFailureError}
Progress = ctypes.CFUNCTYPE(c_int, c_void_p, c_int64, c_int64)
VALUE, SWITCH, LIST, REPEATED, OUTPUT, PRINTS, FORMAT = range(7)
Setting = tuple[str, object]


class Option(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p), ("help", c_char_p), ("kind", c_int))


class Loan(NamedTuple):
    """A weight that the library reads where it lies."""

    key: str
    dtype: str
    sizes: Sequence[int]
    address: int
    owner: object  # keeps that memory


SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "version": (c_char_p, []),
    "option_of": (ctypes.POINTER(Option), [c_char_p, c_size_t]),
    "job_new": (c_void_p, []),
    "job_free": (None, [c_void_p]),
    "job_on_progress": (None, [c_void_p, Progress, c_void_p]),
    "job_output": (c_char_p, [c_void_p]),
    "job_message": (c_char_p, [c_void_p]),
    "job_unsupported": (c_char_p, [c_void_p, c_size_t]),
    "job_lend": (c_int, [c_void_p, c_char_p, c_char_p, c_int, ctypes.POINTER(c_int64), c_void_p]),
    "inspect": (c_int, [c_void_p, c_char_p]),
    **dict.fromkeys(("job_set", "export", "import", "verify", "diff"), (c_int, [c_void_p, c_char_p, c_char_p])),
}

SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")
library = ctypes.CDLL(str(Path(__file__).with_name("native") / f"libpt2bridge{SUFFIX}"))
for _name, (_result, _parameters) in SIGNATURES.items():
    _function = getattr(library, f"p2b_{_name}")
    _function.restype, _function.argtypes = _result, _parameters


def _encoded(value: object) -> bytes:
    if not isinstance(value, str | bytes | os.PathLike | numbers.Real):
        raise TypeError(f"expected a path, a text or a number, not {type(value).__name__}")
    data = os.fsencode(str(value) if isinstance(value, numbers.Real) else value)
    if b"\0" in data:  # C would stop reading there
        raise errors.UsageError(f"{value!r} holds a zero byte")
    return data


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def version() -> str:
    return _text(library.p2b_version())


def options_of(command: str) -> Iterator[Option]:
    pointers = (library.p2b_option_of(command.encode(), index) for index in itertools.count())
    return (pointer.contents for pointer in itertools.takewhile(bool, pointers))


def _raise_failure(job: int, status: int) -> None:
    __tracebackhide__ = True
    message = _text(library.p2b_job_message(job))
    if status == UNSUPPORTED:
        names = itertools.takewhile(bool, (library.p2b_job_unsupported(job, index) for index in itertools.count()))
        raise errors.UnsupportedError(message, list(dict.fromkeys(map(_text, names))))
    if status in FAILURES:
        raise FAILURES[status](message)


def _run(job: int, name: str, paths: list[bytes | None]) -> int:
    """On a thread of its own, so that Ctrl-C reaches this one, which then cancels the work."""
    is_over = threading.Event()
    progress = Progress(lambda *_: is_over.is_set())
    library.p2b_job_on_progress(job, progress, None)
    with ThreadPoolExecutor(1) as worker:
        try:
            return int(worker.submit(getattr(library, f"p2b_{name}"), job, *paths).result())
        finally:
            is_over.set()


def call(
    name: str, paths: Sequence[str | os.PathLike[str] | None], settings: Iterable[Setting], loans: Iterable[Loan] = ()
) -> tuple[bool, str]:
    """Whether a difference was found, and the output."""
    __tracebackhide__ = True
    job = library.p2b_job_new()
    if not job:
        raise MemoryError
    try:
        for option, value in settings:
            _raise_failure(job, library.p2b_job_set(job, option.encode(), _encoded(value)))
        for key, dtype, sizes, address, _ in loans:
            shape = len(sizes), (c_int64 * len(sizes))(*sizes)
            _raise_failure(job, library.p2b_job_lend(job, _encoded(key), dtype.encode(), *shape, address))
        status = _run(job, name, [None if path is None else _encoded(os.fspath(path)) for path in paths])
        _raise_failure(job, status)
        for line in _text(library.p2b_job_message(job)).splitlines():
            warnings.warn(line, errors.ConversionWarning, stacklevel=3)
        return status == DIFFERENT, _text(library.p2b_job_output(job))
    finally:
        library.p2b_job_free(job)
