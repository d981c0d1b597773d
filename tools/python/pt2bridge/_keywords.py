"""Turns keywords into options, by the library's table of flags."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias, TypeVar

from ._library import LIST, REPEATED, SWITCH, Option, Setting, options_of

Flag: TypeAlias = "str | os.PathLike[str] | float | Sequence[str] | Mapping[str, float] | None"
Function = TypeVar("Function", bound=Callable[..., object])


def _keywords(command: str) -> dict[str, Option]:
    """Without `json`, since the functions return what that would write."""
    return {option.name.decode().replace("-", "_"): option for option in options_of(command) if option.name != b"json"}


def _values(kind: int, given: object) -> list[object]:
    if kind == SWITCH:
        return [int(given) if isinstance(given, int | str) else int(bool(given))]
    if kind == REPEATED and isinstance(given, Mapping):
        return [f"{key}={value}" for key, value in given.items()]
    if kind not in (LIST, REPEATED) or isinstance(given, str) or not isinstance(given, Iterable):
        return [given]
    items = list(given)
    return [",".join(items)] if kind == LIST and items else items


def settings(command: str, flags: Mapping[str, Flag]) -> Iterator[Setting]:
    known = _keywords(command)
    if "python" in known:
        flags = {**flags, "python": flags.get("python") or os.environ.get("PT2BRIDGE_PYTHON") or sys.executable}
    for keyword, given in flags.items():
        if keyword not in known:
            raise TypeError(f"unexpected keyword argument {keyword!r}: {command} has no such flag")
        if given is not None:
            yield from ((known[keyword].name.decode(), value) for value in _values(known[keyword].kind, given))


def lists_flags(command: str) -> Callable[[Function], Function]:
    """Adds the keywords to what `help()` shows."""

    def extend(function: Function) -> Function:
        lines = "".join(f"\n    {keyword}: {option.help.decode()}" for keyword, option in _keywords(command).items())
        function.__doc__ = f"{function.__doc__}\n{lines}"
        return function

    return extend
