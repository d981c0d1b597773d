"""Includes point up the table in docs/architecture.md."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PUBLIC_HEADER = "bridge/pt2bridge.h"
TABLE = (ROOT / "docs/architecture.md").read_text().split("\n## ")[0]
LAYERS = re.findall(r"^\| `([^`]+)` \|", TABLE, re.MULTILINE)


def layer_of(path):
    return max((layer for layer in LAYERS if path.startswith(layer)), key=len)


def includes():
    """Each source file with each of the project's files that it includes."""
    for folder in ("proto", "bridge", "exporters", "importers", "tools"):
        for path in sorted((ROOT / folder).rglob("*")):
            if path.suffix in (".c", ".h", ".def"):
                names = re.findall(r'^\s*#\s*include\s*["<](.+)[">]', path.read_text(), re.MULTILINE)
                yield from ((str(path.relative_to(ROOT)), name) for name in names if (ROOT / name).is_file())


def test_the_table_has_every_folder_of_the_library():
    assert {f"bridge/{path.name}/" for path in (ROOT / "bridge").iterdir() if path.is_dir()} <= set(LAYERS)


def test_a_folder_includes_only_those_above_it():
    assert not [(a, b) for a, b in includes() if LAYERS.index(layer_of(b)) > LAYERS.index(layer_of(a))]


def test_the_two_directions_are_apart():
    assert not [(a, b) for a, b in includes() if {layer_of(a), layer_of(b)} == {"exporters/", "importers/"}]


def test_the_command_includes_only_the_public_header():
    outside = {b for a, b in includes() if layer_of(a) == "tools/cli/" != layer_of(b)}
    assert outside == {PUBLIC_HEADER}
